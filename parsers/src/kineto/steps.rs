//! What the host does to the GPU and to other ranks, in the order of time.

use std::collections::BTreeSet;
use std::ops::Range;

use ahash::AHashMap;

use super::calls::{self, Call, Operation};
use super::events::{Event, Kind, Profile, Role};
use super::threads::Threads;
use super::{Nanoseconds, PROMPT, gloo};
use crate::error::Parsed;
use crate::training::{Group, RankGraph, Work, count};

/// A wait that blocks sleeps for a millisecond or more at a time. One that does not takes microseconds.
const BLOCKED: Nanoseconds = 500_000;

/// What runs one thing after another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Queue {
    Stream(i64),
    /// A group's calls that have no kernel.
    Group(usize),
    /// Gloo's sends and receives, which do not wait for each other.
    Unordered,
}

/// A kernel, a copy, or the calls that one kernel of NCCL's or one worker of Gloo's carries out.
pub(super) struct Task {
    pub(super) record: u32,
    pub(super) queue: Queue,
    /// Its launch's number, which rises with time.
    pub(super) correlation: i64,
    /// As it was recorded, where it was.
    pub(super) span: Option<Range<Nanoseconds>>,
    /// It is computation if it has none.
    pub(super) calls: Vec<(u32, Work)>,
    pub(super) host_wait: HostWait,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HostWait {
    Never,
    /// From the first time to the second.
    During(Nanoseconds, Nanoseconds),
    /// It started within a long call that began at this time, which may have waited for the work ahead of it.
    ForItsTurn(Nanoseconds),
    /// It ended while the host was busy, which would have waited for it by the next step.
    ByNextStep,
}

pub(super) enum Step {
    Launch(Task),
    /// The program waits for a collective of NCCL's, without saying which.
    WaitForCollective,
    /// Such a wait has held the host since then, as under `TORCH_NCCL_BLOCKING_WAIT`.
    BlockedInWait {
        since: Nanoseconds,
    },
    /// Later work on `waiter` waits for a stream's work before a call.
    StreamWait {
        record: u32,
        correlation: i64,
        waiter: i64,
        stream: i64,
        before: i64,
    },
    /// The next work on this stream waits, and the profile does not say for what.
    UnknownWait(i64),
    /// A call of the host that has blocked since then, for a stream's work before a call if that is known.
    Synchronize {
        record: u32,
        since: Nanoseconds,
        role: Role,
        target: Option<(i64, i64)>,
    },
    /// Another call of CUDA has taken long since then, as when the GPU's queue of launches is full.
    SlowCall {
        record: u32,
        since: Nanoseconds,
    },
    /// A step of the profiler or of the optimizer begins.
    Boundary,
}

/// Lists the steps with their times.
pub(super) fn find(
    Profile { events, gloo_groups, foreign_backend, .. }: &Profile,
    lenient: bool,
    graph: &mut RankGraph,
) -> Parsed<Vec<(Nanoseconds, Step)>> {
    let entries = events.iter().filter(|event| matches!(event.kind, Kind::Entry(_)));
    for (backend, entry) in
        foreign_backend.iter().flat_map(|it| std::iter::repeat(it).zip(entries.clone()))
    {
        if !lenient {
            return Err(format!(
                "record {}: the job communicates by `{backend:.60}`, and only the calls of NCCL and Gloo can be read; \
                 trace.lenient=true takes the others for computation",
                entry.record
            ));
        }
        count(&mut graph.ignored, "calls of a library other than NCCL and Gloo");
    }
    let (calls, waits) = calls::find(events, lenient, graph)?;
    let (gloo, nccl): (Vec<_>, Vec<_>) = calls.into_iter().partition(Call::is_gloo);
    for _ in gloo.iter().filter(|_| !nccl.is_empty()) {
        count(&mut graph.assumed, "a call of Gloo's in a job of NCCL's runs as NCCL would run it");
    }
    let mut steps = Vec::new();
    on_the_gpu(events, nccl, lenient, graph, &mut steps)?;
    on_workers(events, gloo, gloo_groups, graph, &mut steps)?;
    // A wait that begins as a launch ends comes after it.
    for Range { start, end } in waits {
        steps.push((start, Step::WaitForCollective));
        steps
            .extend((end - start > BLOCKED).then_some((end, Step::BlockedInWait { since: start })));
    }
    steps.sort_by_key(|(at, _)| *at);
    Ok(steps)
}

fn everyone(graph: &mut RankGraph) -> Parsed<usize> {
    let known = graph.groups.iter().position(|group| group.name == Group::world().name);
    known.map_or_else(|| graph.add_group(Group::world()), Ok)
}

fn work(call: &Call, group: Option<usize>, graph: &mut RankGraph) -> Parsed<(usize, Work)> {
    let mut work = || {
        let group = match group.or(call.group(graph)?) {
            Some(group) => group,
            None => {
                count(&mut graph.assumed, "a call that names no group is among all ranks");
                everyone(graph)?
            }
        };
        Ok((group, call.work(group, graph)?))
    };
    work().map_err(|cause: String| format!("record {}: {cause}", call.record))
}

fn on_the_gpu(
    events: &[Event],
    calls: Vec<Call>,
    lenient: bool,
    graph: &mut RankGraph,
    steps: &mut Vec<(Nanoseconds, Step)>,
) -> Parsed<()> {
    let (mut launched, mut waits) = (AHashMap::<i64, Vec<&Event>>::new(), AHashMap::new());
    let mut unknown_waits = AHashMap::new();
    for event in events {
        match event.kind {
            Kind::UnknownWait { correlation, waiter } => {
                _ = unknown_waits.insert(correlation, waiter)
            }
            Kind::Gpu { correlation, .. } => launched.entry(correlation).or_default().push(event),
            Kind::Wait { correlation, waiter, stream, before } => {
                _ = waits.insert(correlation, (waiter, stream, before))
            }
            _ => {}
        }
    }
    let mut unlaunched = Vec::new();
    let threads = Threads::new(events);
    // The calls that have begun, and whose kernel has not been launched.
    let (mut calls, mut open) = (calls.into_iter().peekable(), Vec::new());
    for event in events {
        let (correlation, role) = match event.kind {
            Kind::Runtime { correlation, role } => (correlation, role),
            Kind::Step => {
                steps.push((event.span.start, Step::Boundary));
                continue;
            }
            _ => continue,
        };
        let (record, Range { start, end }) = (event.record, event.span.clone());
        steps.extend(unknown_waits.get(&correlation).map(|&it| (start, Step::UnknownWait(it))));
        match (waits.get(&correlation), role) {
            (Some(&(Some(waiter), stream, Some(before))), _) => steps
                .push((start, Step::StreamWait { record, correlation, waiter, stream, before })),
            (_, Role::WaitsForDevice | Role::WaitsForStream | Role::WaitsForEvent)
                if threads.is_another_at_work(event) =>
            {
                count(&mut graph.ignored, "waits of a thread of the host while another works")
            }
            (wait, Role::WaitsForDevice | Role::WaitsForStream | Role::WaitsForEvent) => {
                let target =
                    wait.map(|&(_, stream, before)| (stream, before.unwrap_or(correlation)));
                steps.push((end, Step::Synchronize { record, since: start, role, target }));
            }
            (_, Role::Other) if end - start > PROMPT => {
                steps.push((end, Step::SlowCall { record, since: start }));
            }
            _ => {}
        }
        open.extend(std::iter::from_fn(|| calls.next_if(|call| call.span.start <= start)));
        let mut has_nccl = false;
        for gpu in launched.remove(&correlation).unwrap_or_default() {
            let Kind::Gpu { is_nccl, is_own_collective, is_to_pageable, is_from_pageable, .. } =
                gpu.kind
            else {
                continue;
            };
            if is_own_collective {
                let what = "messages of kernels that communicate without NCCL, whose time counts as computation";
                count(&mut graph.ignored, what);
            }
            let mut own = Vec::new();
            if is_nccl {
                // A call that holds the launch has the kernel to itself. Otherwise it is that of a batch.
                let batch = open
                    .last()
                    .filter(|call| call.thread == event.thread && end <= call.span.end)
                    .map_or(0, |_| open.len() - 1);
                unlaunched.extend(open.drain(..batch));
                for call in open.drain(..) {
                    own.push((call.record, work(&call, None, graph)?.1));
                }
                if own.is_empty() {
                    lose_kernel(gpu, has_nccl || lenient, graph)?;
                    continue;
                }
                has_nccl = true;
            }
            let blocks = role == Role::BlockingCopy || is_to_pageable;
            let at = if blocks { start } else { end.min(gpu.span.start).max(start) };
            let host_wait = if blocks {
                HostWait::During(start, end)
            } else if is_from_pageable && (start + PROMPT..=end).contains(&gpu.span.start) {
                HostWait::ForItsTurn(start)
            } else {
                HostWait::Never
            };
            let (queue, span) = (Queue::Stream(gpu.thread), Some(gpu.span.clone()));
            steps.push((
                at,
                Step::Launch(Task {
                    record: gpu.record,
                    queue,
                    correlation,
                    span,
                    calls: own,
                    host_wait,
                }),
            ));
        }
    }
    unlaunched.extend(open.into_iter().chain(calls));
    let kernels = launched.into_values().flatten().collect();
    without_launches(events, unlaunched, kernels, lenient, graph, steps)
}

/// Deals with the calls of NCCL's, and the work of the GPU, that no recorded launch joins.
///
/// ROCm 6.1 gives NCCL's kernels no launch's number. Their waiting would otherwise pass for a delay of the next kernel.
fn without_launches(
    events: &[Event],
    calls: Vec<Call>,
    mut kernels: Vec<&Event>,
    lenient: bool,
    graph: &mut RankGraph,
    steps: &mut Vec<(Nanoseconds, Step)>,
) -> Parsed<()> {
    let launches = events.iter().filter_map(|event| match event.kind {
        Kind::Runtime { correlation, .. } => Some((event.span.start, correlation)),
        _ => None,
    });
    let launches: Vec<_> = launches.collect();
    let first = launches.iter().map(|it| it.1).min().unwrap_or(i64::MAX);
    kernels.sort_unstable_by_key(|kernel| (kernel.span.start, kernel.record));
    kernels.retain(|kernel| {
        let what = match kernel.kind {
            Kind::Gpu { correlation, .. } if (1..first).contains(&correlation) => {
                "work of the GPU that was launched before the profile began"
            }
            Kind::Gpu { is_nccl: true, .. } => return true,
            _ => "work of the GPU whose launch is not in the profile",
        };
        count(&mut graph.ignored, what);
        false
    });
    let mut kernels = kernels.into_iter().peekable();
    for call in calls {
        // A kernel that began before the oldest call that is left has none.
        while let Some(kernel) = kernels.next_if(|kernel| kernel.span.start < call.span.start) {
            lose_kernel(kernel, lenient, graph)?;
        }
        let ((group, work), kernel) = (work(&call, None, graph)?, kernels.next());
        let what = match kernel {
            Some(_) => "kernels of NCCL's that name no launch are those of the calls, in order",
            None => {
                "a call of NCCL's whose kernel is not in the profile starts when the host makes it"
            }
        };
        count(&mut graph.assumed, what);
        let at = kernel.map_or(call.span.end, |kernel| call.span.end.min(kernel.span.start));
        let earlier = &launches[..launches.partition_point(|launch| launch.0 <= at)];
        let task = Task {
            record: kernel.map_or(call.record, |kernel| kernel.record),
            queue: kernel.map_or(Queue::Group(group), |kernel| Queue::Stream(kernel.thread)),
            correlation: kernel.and(earlier.last()).map_or(0, |launch| launch.1),
            span: kernel.map(|kernel| kernel.span.clone()),
            calls: vec![(call.record, work)],
            host_wait: HostWait::Never,
        };
        steps.push((at, Step::Launch(task)));
    }
    kernels.try_for_each(|kernel| lose_kernel(kernel, lenient, graph))
}

/// Refuses a kernel of NCCL's that no call describes, or counts it if that `is_tolerated`.
fn lose_kernel(kernel: &Event, is_tolerated: bool, graph: &mut RankGraph) -> Parsed<()> {
    if !is_tolerated {
        return Err(format!(
            "record {}: no call describes this kernel of NCCL's; profile the CPU too, and without CUDA graphs, or set trace.lenient=true",
            kernel.record
        ));
    }
    count(&mut graph.ignored, "kernels of NCCL without a call of their own");
    Ok(())
}

fn on_workers<'a>(
    events: &'a [Event],
    mut calls: Vec<Call<'a>>,
    candidates: &[usize],
    graph: &mut RankGraph,
    steps: &mut Vec<(Nanoseconds, Step)>,
) -> Parsed<()> {
    let made = gloo::pair(events, &mut calls);
    let is_collective = |call: &Call| matches!(call.operation, Operation::Collective(_));
    let workers: BTreeSet<_> =
        calls.iter().filter(|call| is_collective(call)).map(|call| call.thread).collect();
    let has_parts =
        !workers.is_empty() && !candidates.iter().all(|&group| graph.is_everyone(group));
    let groups = has_parts.then(|| gloo::groups_of_workers(&workers, candidates)).transpose()?;
    let busy = gloo::Busy::new(if calls.is_empty() { &[] } else { events }, &workers);
    for (call, at) in calls.iter().zip(made) {
        let group = match groups.as_ref().map(|groups| groups.get(&call.thread).copied()) {
            None => Some(everyone(graph)?),
            Some(group) => group.inspect(|_| {
                count(
                    &mut graph.assumed,
                    "a call of Gloo's is in the group that its thread suggests",
                )
            }),
        };
        let (group, work) = work(call, group, graph)?;
        let end = call.span.end;
        let host_wait = busy
            .idle_since(end)
            .map_or(HostWait::ByNextStep, |since| HostWait::During(since.max(at), end));
        let queue = if is_collective(call) { Queue::Group(group) } else { Queue::Unordered };
        let (record, calls) = (call.record, vec![(call.record, work)]);
        steps.push((
            at,
            Step::Launch(Task {
                record,
                queue,
                correlation: 0,
                span: Some(at..end),
                calls,
                host_wait,
            }),
        ));
    }
    Ok(())
}
