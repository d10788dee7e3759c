//! Gloo's calls run on worker threads, and name neither their caller nor their group.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use ahash::AHashMap;
use tracewind_workload::CollectiveKind::{Allreduce, ReduceScatter};

use super::Nanoseconds;
use super::arguments::{Arguments, elements};
use super::calls::{Call, Operation, operation};
use super::events::{Event, Kind};
use crate::error::Parsed;

/// A call is looked for among so many entries at a time. If it is not there, the older half are given up.
const MOST_QUEUED: usize = 1024;
/// The worker threads of a group.
const WORKERS: usize = 2;
/// By so much their numbers can differ, since other processes start threads too.
const WORKER_GAP: u64 = 4;

/// Gives each call its entry, and returns when the program made it. Two workers may start out of order.
pub(super) fn pair<'a>(events: &'a [Event], calls: &mut [Call<'a>]) -> Vec<Nanoseconds> {
    let entry = |event: &'a Event| match &event.kind {
        Kind::Entry(args) => Some((&**args, &event.span)),
        _ => None,
    };
    let (mut entries, mut queued) = (events.iter().filter_map(entry).peekable(), VecDeque::new());
    let made = |call: &mut Call<'a>| {
        let found = loop {
            let begun = std::iter::from_fn(|| entries.next_if(|it| it.1.start <= call.span.start));
            queued.extend(begun.take(MOST_QUEUED - queued.len()));
            match queued.iter().position(|(entry, _)| leads_to(entry, call)) {
                None if queued.len() == MOST_QUEUED => drop(queued.drain(..MOST_QUEUED / 2)),
                position => break position.and_then(|it| queued.remove(it)),
            }
        };
        call.entry = found.map(|it| it.0);
        found.map_or(call.span.start, |(_, span)| span.end.min(call.span.start))
    };
    calls.iter_mut().map(made).collect()
}

fn leads_to(entry: &Arguments, call: &Call) -> bool {
    let own = operation(&entry.name).ok().flatten();
    let is_like = own == Some(call.operation)
        || own == Some(Operation::Collective(ReduceScatter))
            && call.operation == Operation::Collective(Allreduce);
    let size = call
        .annotation
        .and_then(|annotation| annotation.shapes.get(0).and(elements(&annotation.shapes)));
    let sizes = || {
        entry
            .shapes
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it.get(0).is_some())
            .filter_map(elements)
    };
    let is_rooted = matches!(call.operation, Operation::Collective(kind) if kind.is_rooted());
    is_like
        && (is_rooted
            || size.is_none()
            || sizes().next().is_none()
            || sizes().any(|it| Some(it) == size))
}

/// The group of each worker thread. Groups start their workers as they are made, so the threads' numbers rise with them.
pub(super) fn groups_of_workers(
    workers: &BTreeSet<i64>,
    groups: &[usize],
) -> Parsed<AHashMap<i64, usize>> {
    let workers: Vec<_> = workers.iter().copied().collect();
    let mut firsts: Vec<_> = (1..workers.len()).collect();
    if workers.len() == WORKERS * groups.len() {
        firsts.retain(|first| first % WORKERS == 0);
    } else {
        firsts.sort_by_key(|&first| std::cmp::Reverse(workers[first].abs_diff(workers[first - 1])));
        firsts.truncate(groups.len() - 1);
        firsts.sort_unstable();
    }
    let group_of = |nth: usize| firsts.partition_point(|&first| first <= nth);
    // So few workers could also be those of fewer groups.
    let least_gap = if workers.len() + WORKERS <= WORKERS * groups.len() { WORKER_GAP } else { 0 };
    if workers.len() < groups.len()
        || firsts.iter().any(|&first| workers[first].abs_diff(workers[first - 1]) <= least_gap)
        || (WORKERS..workers.len()).any(|nth| group_of(nth) == group_of(nth - WORKERS))
    {
        return Err(format!(
            "Gloo's calls name no group, and its {} threads do not tell this rank's {} groups apart; profile steps that use every group",
            workers.len(),
            groups.len()
        ));
    }
    Ok(workers.iter().enumerate().map(|(nth, &thread)| (thread, groups[group_of(nth)])).collect())
}

/// The spans in which the program's own threads run operators. It waits for Gloo in the gaps, and within operators that
/// call a collective or wait for one.
pub(super) struct Busy(Vec<Range<Nanoseconds>>);

impl Busy {
    pub(super) fn new(events: &[Event], workers: &BTreeSet<i64>) -> Self {
        let calls = events.iter().filter(|it| matches!(it.kind, Kind::Entry(_) | Kind::TensorWait));
        let calls: BTreeSet<_> = calls.map(|it| (it.thread, it.span.start)).collect();
        let is_work = |Event { kind, thread, span, .. }: &&Event| {
            matches!(kind, Kind::Operator)
                && !workers.contains(thread)
                && calls.range((*thread, span.start)..(*thread, span.end)).next().is_none()
        };
        let mut spans = Vec::<Range<Nanoseconds>>::new();
        for event in events.iter().filter(is_work) {
            match spans.last_mut().filter(|last| event.span.start <= last.end) {
                Some(last) => last.end = last.end.max(event.span.end),
                None => spans.push(event.span.clone()),
            }
        }
        Self(spans)
    }

    /// The start of the gap that holds this time, if one does.
    pub(super) fn idle_since(&self, time: Nanoseconds) -> Option<Nanoseconds> {
        let before = &self.0[..self.0.partition_point(|span| span.start < time)];
        Some(before.last().map_or(0, |span| span.end)).filter(|&end| end <= time)
    }
}
