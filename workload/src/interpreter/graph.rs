//! A program whose operations are ordered by dependencies, and take turns on their CPUs.
//!
//! A CPU serves operations in the order in which they became ready. So an operation can be given its turn, however
//! far ahead that lies, as soon as no other can become ready before it.

use super::requests::{Found, Requests};
use super::table::OpTable;
use super::tasks::{After, Ready, Stage, Task, Tasks};
use super::{Awaited, Instant, Instants, OPS_AHEAD, Runtime, later};
use crate::dag::{Op, Program};
use crate::graph::Graph;
use crate::hints::prefetch;
use crate::ids::OpId;
use crate::units::Time;

pub(super) struct GraphRun<I> {
    /// Per operation, the dependencies whose time is not known yet.
    missing: Vec<u32>,
    /// For operations that know some of their dependencies, the latest of those.
    latest: OpTable<Ready>,
    tasks: Tasks,
    /// Per CPU, the end of the work that it has been given.
    cpus: Vec<I>,
    /// The one whose work ends last. The rank as a whole waits from there.
    last_cpu: u8,
    /// Communications whose end is not known yet.
    pending: u32,
    ended: u32,
    last_end: Ready,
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

/// Charges the time `since` the rank's last work to the operation that it waited for.
#[inline(always)]
fn wait<I: Instant>(
    since: &I,
    ready: &mut I,
    (awaited, op): After,
    runtime: &mut impl Runtime<Instant = I>,
) {
    runtime.enter(op);
    runtime.waited(awaited, since, ready);
    runtime.leave(ready);
}

/// It has one holder, who has to leave it.
#[inline(always)]
fn keep<I: Instant>(at: &I, after: After, instants: &mut Instants<I>) -> Ready {
    Ready { time: at.time(), at: instants.keep(at), after }
}

impl<I: Instant> GraphRun<I> {
    pub(super) fn new(graph: &Graph, start: I, instants: &mut Instants<I>) -> Self {
        let ready = keep(&start, (Awaited::Receive, OpId(0)), instants);
        let mut run = Self {
            missing: graph.in_degrees(),
            latest: OpTable::default(),
            tasks: Tasks::default(),
            cpus: vec![start; usize::from(graph.last_cpu()) + 1],
            last_cpu: 0,
            pending: 0,
            ended: 0,
            last_end: ready,
            urgency: Urgency::default(),
            alarm: None,
            finished: false,
        };
        for op in graph.ops() {
            if run.missing[op.index()] == 0 {
                instants.share(ready.at);
                run.make_ready(op, ready);
            }
        }
        run
    }

    /// Whether [`resume`](Self::resume) has anything to do after a message has come.
    #[inline(always)]
    pub(super) fn may_go_on(&self, now: Time) -> bool {
        self.pending == 0
            || self.urgency.starts > 0
            || self.urgency.may_free
            || self.tasks.first_time().is_some_and(|time| time <= now)
    }

    #[inline(never)]
    pub(super) fn resume(
        &mut self,
        program: &Program,
        requests: &mut Requests,
        instants: &mut Instants<I>,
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
                self.perform(program, task, requests, instants, runtime);
            }
        }
        if self.ended as usize == program.ops.len() && !self.finished {
            let Ready { time, at: kept, after } = self.last_end;
            if time > runtime.horizon() {
                return self.set_alarm(time, runtime);
            }
            let mut at = instants[kept];
            instants.leave(kept);
            self.finished = true;
            if time > self.cpus[0].time() {
                wait(&self.cpus[usize::from(self.last_cpu)], &mut at, after, runtime);
            }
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
        Task { op: id, stage, ready }: Task,
        requests: &mut Requests,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        let (graph, op, after) = (graph_of(program), &program.ops[id.index()], ready.after);
        // A receive is posted at once, and needs its CPU only when the message has come.
        if stage == Stage::Start && matches!(op, Op::Recv { .. } | Op::Watch { .. }) {
            let mut at = instants[ready.at];
            instants.leave(ready.at);
            let since = &self.cpus[usize::from(self.last_cpu)];
            if ready.time > since.time() {
                wait(since, &mut at, after, runtime);
            }
            self.begin(graph, id, &at, after, instants, runtime);
            runtime.work(id, op, &mut at);
            return self.start(program, (id, op), (&at, after), requests, instants, runtime);
        }
        let cpu = graph.cpu(id);
        let mut at = self.cpus[usize::from(cpu)];
        if ready.time > at.time() {
            at = instants[ready.at];
            wait(&self.cpus[usize::from(self.last_cpu)], &mut at, after, runtime);
        }
        instants.leave(ready.at);
        if stage == Stage::TakeIn {
            runtime.enter(id);
            runtime.take_in(after.0, &mut at);
            runtime.leave(&mut at);
            self.book(cpu, &at);
            let edges = self.end(graph, id, &at, after, instants);
            self.urgency.edges -= edges;
            self.urgency.may_free &= self.urgency.edges > 0;
            return;
        }
        prefetch(&program.ops, id.index() + OPS_AHEAD);
        self.begin(graph, id, &at, after, instants, runtime);
        runtime.work(id, op, &mut at);
        self.book(cpu, &at);
        if op.communicates() {
            self.start(program, (id, op), (&at, after), requests, instants, runtime);
        } else {
            self.end(graph, id, &at, after, instants);
        }
    }

    #[inline(always)]
    fn book(&mut self, cpu: u8, until: &I) {
        if until.time() > self.cpus[usize::from(self.last_cpu)].time() {
            self.last_cpu = cpu;
        }
        self.cpus[usize::from(cpu)] = *until;
    }

    #[inline(always)]
    fn begin(
        &mut self,
        graph: &Graph,
        id: OpId,
        at: &I,
        after: After,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        runtime.enter(id);
        self.urgency.starts -= 1;
        if graph.has_edges_on_start() {
            let ready = keep(at, after, instants);
            self.follow_edges(graph, id, true, ready, instants);
            instants.leave(ready.at);
        }
    }

    /// Starts a communication.
    #[inline(always)]
    fn start(
        &mut self,
        program: &Program,
        (id, op): (OpId, &Op),
        (at, after): (&I, After),
        requests: &mut Requests,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        let started = runtime.start(id, op, at);
        if started.ended && !started.held {
            self.end(graph_of(program), id, at, after, instants);
            return;
        }
        self.pending += 1;
        let start = runtime.needs_start(op, at).then_some(at);
        if let Found::Ended(awaited, kept) = requests.open_and_wait(id, start, instants) {
            let end = *later(at, &instants[kept]);
            instants.free(kept);
            self.end_pending(program, id, awaited, &end, instants);
        }
    }

    /// Learns when a communication ends.
    #[inline(always)]
    pub(super) fn end_pending(
        &mut self,
        program: &Program,
        op: OpId,
        awaited: Awaited,
        end: &I,
        instants: &mut Instants<I>,
    ) {
        let graph = graph_of(program);
        self.pending -= 1;
        if !awaited.is_receive() {
            self.end(graph, op, &{ *end }, (awaited, op), instants);
            return;
        }
        let ready = keep(end, (awaited, op), instants);
        self.tasks.push(Task { op, stage: Stage::TakeIn, ready });
        let mut fewest_missing = u32::MAX;
        for edge in graph.successors(op) {
            if !edge.on_start {
                self.urgency.edges += 1;
                fewest_missing = fewest_missing.min(self.missing[edge.to.index()]);
            }
        }
        self.urgency.may_free |= fewest_missing <= self.urgency.edges;
    }

    /// Returns the edges that it has followed.
    #[inline(never)]
    fn end(&mut self, graph: &Graph, op: OpId, at: &I, after: After, all: &mut Instants<I>) -> u32 {
        self.ended += 1;
        let mut end = keep(at, after, all);
        let edges = self.follow_edges(graph, op, false, end, all);
        if end.time > self.last_end.time {
            std::mem::swap(&mut self.last_end, &mut end);
        }
        all.leave(end.at);
        edges
    }

    /// Tells the operations that wait for the start, or the end, of `op`. Returns how many those are.
    #[inline(always)]
    fn follow_edges(
        &mut self,
        graph: &Graph,
        op: OpId,
        on_start: bool,
        ready: Ready,
        instants: &mut Instants<I>,
    ) -> u32 {
        let mut edges = 0;
        for edge in graph.successors(op) {
            if edge.on_start != on_start {
                continue;
            }
            edges += 1;
            let missing = &mut self.missing[edge.to.index()];
            *missing -= 1;
            let missing = *missing;
            let latest = match self.latest.get(edge.to) {
                Some(earlier) if earlier.time > ready.time => earlier,
                earlier => {
                    earlier.into_iter().for_each(|earlier| instants.leave(earlier.at));
                    instants.share(ready.at);
                    if earlier.is_none() && missing == 0 {
                        self.make_ready(edge.to, ready);
                        continue;
                    }
                    ready
                }
            };
            *self.latest.entry(edge.to) = (missing > 0).then_some((edge.to, latest));
            if missing == 0 {
                self.make_ready(edge.to, latest);
            }
            self.urgency.may_free |= (1..=self.urgency.edges).contains(&missing);
        }
        edges
    }

    #[inline(always)]
    fn make_ready(&mut self, op: OpId, ready: Ready) {
        self.urgency.starts += 1;
        self.tasks.push(Task { op, stage: Stage::Start, ready });
    }

    pub(super) fn blocked_on(&self, requests: &Requests) -> Option<OpId> {
        let unreached = || self.missing.iter().position(|&missing| missing > 0);
        requests.first_blocking().or_else(|| unreached().map(|op| OpId(op as u32)))
    }

    pub(super) fn progress(&self) -> u32 {
        self.ended
    }

    /// Fetches what the end of `op` will need. The second step follows from the first.
    #[inline(always)]
    pub(super) fn prefetch(&self, program: &Program, op: OpId, is_second: bool) {
        graph_of(program).prefetch(op, is_second);
        if is_second {
            self.tasks.prefetch();
            prefetch(&self.missing, op.index());
            prefetch(&self.cpus, 0);
        } else {
            prefetch(std::slice::from_ref(self), 0);
        }
    }
}
