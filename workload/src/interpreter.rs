//! The one interpreter of a rank's operations, for loading and for replay.
//!
//! It decides when each operation starts and what waits for it. What an operation costs, and when its
//! communication ends, is up to a [`Runtime`].
//!
//! A rank does not wait for simulated time. It runs on as soon as it knows when the operations that it waits
//! for end, and so its clock is usually ahead of [`Runtime::now`].

mod graph;
mod instants;
mod requests;
mod sequence;
mod table;
mod tasks;
mod wait_all;

use crate::dag::{Op, Program};
use crate::ids::OpId;
use crate::units::Time;
use graph::GraphRun;
pub use instants::Instants;
use requests::Requests;
use sequence::SequenceRun;
pub use wait_all::WaitAll;

/// How far ahead a rank fetches its operations. They have left the cache since they were loaded.
const OPS_AHEAD: usize = 16;

/// A point in time, with whatever a runtime wants to know of how it was reached.
pub trait Instant: Copy {
    /// The time itself.
    fn time(&self) -> Time;
}

impl Instant for Time {
    #[inline]
    fn time(&self) -> Time {
        *self
    }
}

/// What a rank can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// The end of a send.
    Send,
    /// A message, which the CPU then has to take in.
    Receive,
    /// The same, from a rank of the same node.
    ReceiveWithinNode,
    /// The end of a collective.
    Collective,
    /// The answer to a one-sided operation, or a remote write.
    OneSided,
    /// Leave to send a message that was held.
    Admission,
}

impl Awaited {
    /// Whether it is a message that the CPU has to take in.
    #[inline(always)]
    pub fn is_receive(self) -> bool {
        matches!(self, Self::Receive | Self::ReceiveWithinNode)
    }
}

/// How an operation stands just after its start.
#[derive(Clone, Copy, Debug)]
pub struct Started {
    /// It needs nothing more. Otherwise [`Process::complete`] will be called for it.
    pub ended: bool,
    /// The rank may not go on until [`Process::admit`] is called.
    pub held: bool,
}

impl Started {
    /// It has ended.
    pub(crate) const ENDED: Self = Self { ended: true, held: false };
    /// It ends later.
    pub const PENDING: Self = Self { ended: false, held: false };
}

/// What one rank's operations mean on some machine.
pub trait Runtime {
    /// Its points in time.
    type Instant: Instant;

    /// No operation that is still pending will end before this time.
    fn now(&self) -> Time;

    /// The rank may communicate or finish up to this time, which is not before [`now`](Self::now).
    fn horizon(&self) -> Time;

    /// Arranges for [`Process::resume`] to be called at this time.
    fn resume_at(&mut self, time: Time);

    /// Moves the clock on by the CPU's time for a computation, a pause, or the start of a communication.
    fn work(&mut self, id: OpId, op: &Op, clock: &mut Self::Instant);

    /// Starts a communication.
    fn start(&mut self, id: OpId, op: &Op, clock: &Self::Instant) -> Started;

    /// Whether a communication's start is to be kept: it may end before that, or be asked [since when](Process::pending) it is pending.
    #[inline(always)]
    fn needs_start(&self, _op: &Op, _clock: &Self::Instant) -> bool {
        true
    }

    /// Moves the clock on by the CPU's time to take in a message.
    fn take_in(&mut self, awaited: Awaited, clock: &mut Self::Instant);

    /// Notes that the rank has had nothing to do from `since` to `until`.
    fn waited(&mut self, awaited: Awaited, since: &Self::Instant, until: &Self::Instant);

    /// Notes the operation that the rank's time goes to from now on.
    #[inline(always)]
    fn enter(&mut self, _id: OpId) {}

    /// Notes that any waiting and taking in for that operation has ended at `clock`.
    #[inline(always)]
    fn leave(&mut self, _clock: &mut Self::Instant) {}

    /// Notes the end of the program.
    fn finish(&mut self, clock: &Self::Instant);
}

/// How far one rank has come in its program. Every call takes that same program, and the same [`Instants`].
pub struct Process<I> {
    requests: Requests,
    order: Order<I>,
}

/// What decides which operation is next.
enum Order<I> {
    Sequence(SequenceRun<I>),
    Graph(Box<GraphRun<I>>),
}

impl<I: Instant> Process<I> {
    /// A rank that begins at `start`, once it is [resumed](Self::resume).
    pub fn new(program: &Program, start: I, instants: &mut Instants<I>) -> Self {
        let order = match &program.graph {
            None => Order::Sequence(SequenceRun::new(start)),
            Some(graph) => Order::Graph(Box::new(GraphRun::new(graph, start, instants))),
        };
        Self { requests: Requests::default(), order }
    }

    /// The same for one that has finished, or has never run.
    pub fn restart(&mut self, program: &Program, start: I, instants: &mut Instants<I>) {
        self.requests.clear(instants);
        *self = Self::new(program, start, instants);
    }

    /// Runs until the rank has to wait, or has finished.
    #[inline]
    pub fn resume(
        &mut self,
        program: &Program,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        match &mut self.order {
            Order::Sequence(run) => run.resume(&program.ops, &mut self.requests, instants, runtime),
            Order::Graph(run) => run.resume(program, &mut self.requests, instants, runtime),
        }
    }

    /// Learns when an operation ends, and runs on if it can. A receive or a watch need not have started.
    #[inline(always)]
    pub fn complete(
        &mut self,
        program: &Program,
        (op, awaited): (OpId, Awaited),
        end: &I,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        let Some(start) = self.requests.complete(op, awaited, end, instants) else { return };
        start.into_iter().for_each(|start| instants.free(start));
        let may_go_on = match &mut self.order {
            Order::Sequence(run) => run.end(awaited, end, instants, runtime),
            Order::Graph(run) => {
                let end = match start {
                    Some(start) if instants[start].time() > end.time() => instants[start],
                    _ => *end,
                };
                run.end_pending(program, op, awaited, &end, instants);
                run.may_go_on(runtime.now())
            }
        };
        if may_go_on {
            self.resume(program, instants, runtime);
        }
    }

    /// Lets the rank go on after an operation was [held](Started::held), which may have `ended` otherwise.
    #[inline(never)]
    pub fn admit(
        &mut self,
        program: &Program,
        (op, ended): (OpId, bool),
        at: &I,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        match &mut self.order {
            Order::Sequence(run) => {
                if run.end(Awaited::Admission, at, instants, runtime) {
                    self.resume(program, instants, runtime);
                }
            }
            // In a graph only the operation's successors wait with it.
            Order::Graph(_) if ended => {
                self.complete(program, (op, Awaited::Admission), at, instants, runtime)
            }
            Order::Graph(_) => {}
        }
    }

    /// If an operation has started and its end is not known yet, its start, where the runtime [needs](Runtime::needs_start) that.
    #[inline]
    pub fn pending<'i>(&self, op: OpId, instants: &'i Instants<I>) -> Option<Option<&'i I>> {
        Some(self.requests.pending(op)?.map(|start| &instants[start]))
    }

    /// Fetches what the end of an operation will need. The second step follows from the first.
    #[inline(always)]
    pub fn prefetch(&self, program: &Program, op: OpId, is_second: bool) {
        match &self.order {
            Order::Sequence(run) if is_second => run.prefetch(&program.ops),
            Order::Sequence(_) => {}
            Order::Graph(run) => run.prefetch(program, op, is_second),
        }
        if !is_second {
            self.requests.prefetch(op);
        }
    }

    /// An operation that holds the rank up: a send, a receive, a watch or a collective, not the wait for it.
    pub fn blocked_on(&mut self) -> Option<OpId> {
        match &mut self.order {
            Order::Sequence(run) => run.blocked_on(&self.requests),
            Order::Graph(run) => run.blocked_on(&self.requests),
        }
    }

    /// How many operations the rank is through with.
    pub fn progress(&self) -> u32 {
        match &self.order {
            Order::Sequence(run) => run.progress(),
            Order::Graph(run) => run.progress(),
        }
    }
}

/// The first one wins a tie.
#[inline]
fn later<'a, I: Instant>(first: &'a I, second: &'a I) -> &'a I {
    if second.time() > first.time() { second } else { first }
}

/// Whether the rank may act at `time` now. If not, it is resumed then.
#[inline]
fn may_act(time: Time, runtime: &mut impl Runtime) -> bool {
    let may = time <= runtime.horizon();
    if !may {
        runtime.resume_at(time);
    }
    may
}
