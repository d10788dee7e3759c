//! When each of the host's threads runs operators.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Nanoseconds;
use super::events::{Event, Kind};

/// Only so many threads are asked, those with the most operators.
const MOST: usize = 8;

/// A thread's innermost operators, each with the time of those before it. An outer one may only wait for other threads.
type Spans = Vec<(Range<Nanoseconds>, Nanoseconds)>;

pub(super) struct Threads(Vec<(i64, Spans)>);

impl Threads {
    pub(super) fn new(events: &[Event]) -> Self {
        let mut threads = BTreeMap::<_, Spans>::new();
        for Event { thread, span, .. } in
            events.iter().filter(|it| matches!(it.kind, Kind::Operator))
        {
            let spans = threads.entry(*thread).or_default();
            spans.pop_if(|(last, _)| last.end > span.start);
            spans.push((span.clone(), worked(spans, span.start)));
        }
        let mut threads = Vec::from_iter(threads);
        threads.sort_by_key(|(_, spans)| std::cmp::Reverse(spans.len()));
        threads.truncate(MOST);
        Self(threads)
    }

    /// Whether another thread runs operators for a quarter of this call, and has more of them than the call's own.
    pub(super) fn is_another_at_work(&self, Event { thread, span, .. }: &Event) -> bool {
        let during = |spans| worked(spans, span.end) - worked(spans, span.start);
        let mut busier = self.0.iter().take_while(|(other, _)| other != thread);
        busier.any(|(_, spans)| 4 * during(spans) > span.end - span.start)
    }
}

/// The time in operators up to then.
fn worked(spans: &Spans, until: Nanoseconds) -> Nanoseconds {
    let begun = &spans[..spans.partition_point(|(span, _)| span.start < until)];
    begun.last().map_or(0, |(span, before)| before + span.end.min(until) - span.start)
}
