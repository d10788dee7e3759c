//! A program whose operations are ordered by dependencies, and take turns on their CPUs.
//!
//! A CPU serves operations in the order in which they became ready. So an operation can be given its turn, however
//! far ahead that lies, as soon as no other can become ready before it.

use super::requests::{Found, Requests};
use super::table::OpTable;
use super::tasks::{Ready, Stage, Task, Tasks};
use super::{Awaited, Instant, OPS_AHEAD, Runtime, later};
use crate::dag::{Op, Program};
use crate::graph::Graph;
use crate::hints::prefetch;
use crate::ids::OpId;
use crate::units::Time;

pub(super) struct GraphRun<I> {
    /// Per operation, the dependencies whose time is not known yet.
    missing: Vec<u32>,
    /// For operations that know some of their dependencies, the latest of those.
    latest: OpTable<(Awaited, OpId), I>,
    tasks: Tasks<I>,
    /// Per CPU, the end of the work that it has been given.
    cpus: Vec<I>,
    /// Communications whose end is not known yet.
    pending: u32,
    ended: u32,
    last_end: Ready<I>,
    urgency: Urgency,
    /// The earliest time at which the rank will be resumed.
    alarm: Option<Time>,
    finished: bool,
}

/// Whether the tasks can lead to anything that others see. Until then they can be put off, which spares each
/// message that a rank takes in an event.
#[derive(Default)]
struct Urgency {
    /// Tasks that start an operation.
    starts: u32,
    /// The edges that leave the operations of the other tasks.
    edges: u32,
    /// Whether those edges may be all that some operation still lacks.
    may_free: bool,
}

fn graph_of(program: &Program) -> &Graph {
    program.graph.as_ref().expect("the process was made for a graph")
}

/// Charges a CPU's idle time, if it had any, to the operation that it waited for.
#[inline(always)]
fn wait<I: Instant>(
    free: &I,
    ready: &mut I,
    (awaited, op): (Awaited, OpId),
    runtime: &mut impl Runtime<Instant = I>,
) {
    if ready.time() > free.time() {
        runtime.enter(op);
        runtime.waited(awaited, free, ready);
        runtime.leave(ready);
    }
}

impl<I: Instant> GraphRun<I> {
    pub(super) fn new(graph: &Graph, start: I) -> Self {
        let ready = Ready { at: start, after: (Awaited::Receive, OpId(0)) };
        let mut run = Self {
            missing: graph.in_degrees(),
            latest: OpTable::default(),
            tasks: Tasks::new(),
            cpus: vec![start; usize::from(graph.last_cpu()) + 1],
            pending: 0,
            ended: 0,
            last_end: ready,
            urgency: Urgency::default(),
            alarm: None,
            finished: false,
        };
        for op in graph.ops() {
            if run.missing[op.index()] == 0 {
                run.make_ready(op, &ready);
            }
        }
        run
    }

    #[inline(never)]
    pub(super) fn resume(
        &mut self,
        program: &Program,
        requests: &mut Requests<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        let now = runtime.now();
        self.alarm = self.alarm.filter(|&alarm| alarm > now);
        while let Some(time) = self.tasks.first_time() {
            let could_be_overtaken = self.pending > 0;
            if time > if could_be_overtaken { now } else { runtime.horizon() } {
                if !could_be_overtaken || self.urgency.starts > 0 || self.urgency.may_free {
                    self.set_alarm(time, runtime);
                }
                return;
            }
            if let Some(task) = self.tasks.pop() {
                self.perform(program, &task, requests, runtime);
            }
        }
        if self.ended as usize == program.ops.len() && !self.finished {
            let Ready { mut at, after } = self.last_end;
            if at.time() > runtime.horizon() {
                return self.set_alarm(at.time(), runtime);
            }
            self.finished = true;
            wait(&self.cpus[0], &mut at, after, runtime);
            runtime.finish(&at);
        }
    }

    fn set_alarm(&mut self, time: Time, runtime: &mut impl Runtime) {
        if self.alarm.is_none_or(|alarm| time < alarm) {
            self.alarm = Some(time);
            runtime.resume_at(time);
        }
    }

    #[inline(always)]
    fn perform(
        &mut self,
        program: &Program,
        task: &Task<I>,
        requests: &mut Requests<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        let (graph, id, mut ready) = (graph_of(program), task.op, task.ready);
        let op = &program.ops[id.index()];
        prefetch(&program.ops, id.index() + OPS_AHEAD);
        // A receive is posted at once, and needs its CPU only when the message has come.
        let needs_cpu =
            task.stage == Stage::TakeIn || !matches!(op, Op::Recv { .. } | Op::Watch { .. });
        let cpu = usize::from(graph.cpu(id));
        if needs_cpu {
            ready.at = *later(&self.cpus[cpu], &ready.at);
            wait(&self.cpus[cpu], &mut ready.at, ready.after, runtime);
        }
        runtime.enter(id);
        if task.stage == Stage::TakeIn {
            runtime.take_in(&mut ready.at);
            runtime.leave(&mut ready.at);
            self.cpus[cpu] = ready.at;
            let edges = self.end(graph, id, &ready);
            self.urgency.edges -= edges;
            self.urgency.may_free &= self.urgency.edges > 0;
            return;
        }

        self.urgency.starts -= 1;
        if graph.has_edges_on_start() {
            self.follow_edges(graph, id, true, &ready);
        }
        runtime.work(id, op, &mut ready.at);
        if needs_cpu {
            self.cpus[cpu] = ready.at;
        }
        let started = op.communicates().then(|| runtime.start(id, op, &ready.at));
        if started.is_none_or(|started| started.ended && !started.held) {
            self.end(graph, id, &ready);
            return;
        }
        self.pending += 1;
        requests.open(id, &ready.at);
        if let Found::Ended(awaited, end) = requests.wait(id) {
            self.end_pending(program, id, awaited, later(&ready.at, end));
        }
    }

    /// Learns when a communication ends.
    #[inline(always)]
    pub(super) fn end_pending(&mut self, program: &Program, op: OpId, awaited: Awaited, end: &I) {
        let (graph, ready) = (graph_of(program), Ready { at: *end, after: (awaited, op) });
        self.pending -= 1;
        if awaited != Awaited::Receive {
            self.end(graph, op, &ready);
            return;
        }
        self.tasks.push(Task { op, stage: Stage::TakeIn, ready });
        let mut fewest_missing = u32::MAX;
        for edge in graph.successors(op).filter(|edge| !edge.on_start) {
            self.urgency.edges += 1;
            fewest_missing = fewest_missing.min(self.missing[edge.to.index()]);
        }
        self.urgency.may_free |= fewest_missing <= self.urgency.edges;
    }

    /// Returns the edges that it has followed.
    #[inline(always)]
    fn end(&mut self, graph: &Graph, op: OpId, end: &Ready<I>) -> u32 {
        self.ended += 1;
        if end.at.time() > self.last_end.at.time() {
            self.last_end = *end;
        }
        self.follow_edges(graph, op, false, end)
    }

    /// Tells the operations that wait for the start, or the end, of `op`. Returns how many those are.
    #[inline]
    fn follow_edges(&mut self, graph: &Graph, op: OpId, on_start: bool, ready: &Ready<I>) -> u32 {
        let mut edges = 0;
        for edge in graph.successors(op).filter(|edge| edge.on_start == on_start) {
            edges += 1;
            self.missing[edge.to.index()] -= 1;
            let missing = self.missing[edge.to.index()];
            let place = self.latest.find(edge.to);
            let is_latest =
                place.is_none_or(|place| ready.at.time() >= self.latest.instant(place).time());
            match place {
                None if missing == 0 => self.make_ready(edge.to, ready),
                Some(place) if missing == 0 => {
                    let earlier =
                        Ready { after: self.latest.state(place), at: *self.latest.remove(place) };
                    self.make_ready(edge.to, if is_latest { ready } else { &earlier });
                }
                None => self.latest.insert(edge.to, ready.after, &ready.at),
                Some(place) if is_latest => self.latest.set(place, ready.after, &ready.at),
                Some(_) => {}
            }
            self.urgency.may_free |= (1..=self.urgency.edges).contains(&missing);
        }
        edges
    }

    #[inline(always)]
    fn make_ready(&mut self, op: OpId, ready: &Ready<I>) {
        self.urgency.starts += 1;
        self.tasks.push(Task { op, stage: Stage::Start, ready: *ready });
    }

    pub(super) fn blocked_on(&self, requests: &Requests<I>) -> Option<OpId> {
        let unreached = || self.missing.iter().position(|&missing| missing > 0);
        requests.first_blocking().or_else(|| unreached().map(|op| OpId(op as u32)))
    }

    pub(super) fn progress(&self) -> u32 {
        self.ended
    }
}
