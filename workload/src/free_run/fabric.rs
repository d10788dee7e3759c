//! What operations mean when nothing is shared and the CPU's work for a message is free.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use ahash::{AHashMap, AHashSet};

use super::collectives::Collectives;
use super::network::{LATENCY, transfer};
use crate::dag::{Op, SendMode, Workload};
use crate::ids::{OpId, Rank};
use crate::interpreter::{Awaited, Runtime, Started};
use crate::units::{Bytes, Time};

#[derive(Clone, Copy)]
pub(super) enum Event {
    Resume(Rank),
    Ended {
        rank: Rank,
        op: OpId,
        awaited: Awaited,
        at: Time,
    },
    /// A send that waits for its receive has started, and knows which that is.
    Handshake {
        rank: Rank,
        send: OpId,
        at: Time,
    },
}

pub(crate) struct FreeFabric {
    /// If they are kept, per rank and operation, when it started.
    pub(crate) starts: Vec<Vec<Time>>,
    pub(crate) collectives: Collectives,
    /// The latest end of a rank so far.
    pub(crate) finish: Time,
    /// Nothing that is still unknown happens before this time.
    pub(crate) now: Time,
    /// A larger standard send waits for its receive.
    pub(crate) eager_limit: Bytes,
    /// Operations without a far end that hold nobody up.
    pub(crate) excused: AHashSet<(Rank, OpId)>,
    /// The sends and receives that have started without a far end.
    pub(crate) unbound: Vec<(Rank, OpId)>,
    /// If it is kept, the operations that have blocked for want of a far end.
    pub(crate) halts: Option<Vec<(Rank, OpId)>>,
    pub(super) events: VecDeque<Event>,
    pub(super) timers: BinaryHeap<Reverse<(Time, Rank)>>,
    /// The starts of the sends that wait for a receive to be posted, by that receive.
    pub(super) unposted: AHashMap<(Rank, OpId), Time>,
    /// The standard sends above the eager limit, by their start.
    pub(super) long_sends: BinaryHeap<Reverse<(Time, Rank, OpId)>>,
}

impl FreeFabric {
    pub(crate) fn new(workload: &Workload) -> Self {
        Self {
            starts: Vec::new(),
            collectives: Collectives::new(workload),
            finish: Time::ZERO,
            now: Time::ZERO,
            eager_limit: Bytes(u64::MAX),
            excused: AHashSet::new(),
            unbound: Vec::new(),
            halts: None,
            events: VecDeque::new(),
            timers: BinaryHeap::new(),
            unposted: AHashMap::new(),
            long_sends: BinaryHeap::new(),
        }
    }

    /// One that keeps [`starts`](Self::starts).
    pub(crate) fn keeping_starts(workload: &Workload) -> Self {
        let starts = workload.programs.iter().map(|program| vec![Time::ZERO; program.ops.len()]);
        Self { starts: starts.collect(), ..Self::new(workload) }
    }

    /// Carries a send that started without a far end, and now has one.
    pub(crate) fn bind(&mut self, workload: &Workload, rank: Rank, send: OpId) {
        self.carry(rank, send, &workload.op(rank, send), self.starts[rank.index()][send.index()]);
    }

    #[inline]
    fn waits_for_receive(&self, bytes: Bytes, mode: SendMode) -> bool {
        mode == SendMode::Synchronous || mode == SendMode::Standard && bytes > self.eager_limit
    }

    /// Takes the message of a send or a one-sided operation to its far end, if it has one.
    #[inline]
    fn carry(&mut self, rank: Rank, id: OpId, op: &Op, at: Time) {
        match *op {
            Op::Send { bytes, mode, .. } if self.waits_for_receive(bytes, mode) => {
                self.events.push_back(Event::Handshake { rank, send: id, at })
            }
            Op::Send { to, recv, bytes, .. } if let Some(recv) = recv.get() => {
                self.deliver(to, recv, Awaited::Receive, at, bytes)
            }
            Op::Remote { target, watcher, bytes, .. } if let Some(watch) = watcher.get() => {
                self.deliver(target, watch, Awaited::OneSided, at, bytes)
            }
            _ => {}
        }
    }

    #[inline]
    pub(super) fn deliver(
        &mut self,
        rank: Rank,
        op: OpId,
        awaited: Awaited,
        sent: Time,
        bytes: Bytes,
    ) {
        self.events.push_back(Event::Ended { rank, op, awaited, at: sent + transfer(bytes) });
    }

    /// Ends a send whose receive was posted, and which had started, by `matched`.
    pub(super) fn end_handshake(&mut self, rank: Rank, send: OpId, matched: Time, bytes: Bytes) {
        self.deliver(rank, send, Awaited::Send, matched, bytes);
    }
}

/// The fabric as one rank sees it.
pub(super) struct FreeRuntime<'a> {
    pub(super) fabric: &'a mut FreeFabric,
    pub(super) workload: &'a Workload,
    pub(super) rank: Rank,
}

impl Runtime for FreeRuntime<'_> {
    type Instant = Time;

    fn now(&self) -> Time {
        self.fabric.now
    }

    fn horizon(&self) -> Time {
        Time(u64::MAX)
    }

    fn resume_at(&mut self, time: Time) {
        self.fabric.timers.push(Reverse((time, self.rank)));
    }

    #[inline]
    fn work(&mut self, id: OpId, op: &Op, clock: &mut Time) {
        if let Some(starts) = self.fabric.starts.get_mut(self.rank.index()) {
            starts[id.index()] = *clock;
        }
        *clock = Time::LIMIT.min(match *op {
            Op::Compute(time) | Op::Flops(time) | Op::Sleep(time) => *clock + time,
            Op::Kernel { flops, bytes } => *clock + Op::nominal(flops, bytes),
            Op::Until(time) => time.max(*clock),
            _ => *clock,
        });
    }

    #[inline]
    fn start(&mut self, id: OpId, op: &Op, &at: &Time) -> Started {
        let Self { fabric, workload, rank } = self;
        let rank = *rank;
        let op = &if workload.is_scaled() { workload.op(rank, id) } else { *op };
        let is_unbound = op.is_unbound();
        if is_unbound {
            if fabric.excused.contains(&(rank, id)) {
                return Started::ENDED;
            }
            fabric.unbound.push((rank, id));
        }
        fabric.carry(rank, id, op, at);
        match *op {
            Op::Send { bytes, mode, .. } if !fabric.waits_for_receive(bytes, mode) => {
                return Started::ENDED;
            }
            Op::Send { mode: SendMode::Standard, .. } => {
                fabric.long_sends.push(Reverse((at, rank, id)))
            }
            Op::Remote { bytes, .. } => {
                fabric.deliver(rank, id, Awaited::OneSided, at + LATENCY, bytes)
            }
            Op::Recv { from, send, .. } if !fabric.unposted.is_empty() => {
                if let Some(sent) = fabric.unposted.remove(&(rank, id))
                    && let Op::Send { bytes, .. } = workload.op(from, send)
                {
                    fabric.end_handshake(from, send, sent.max(at), bytes);
                }
            }
            Op::Collective { id: collective, member, .. } => {
                let events = &mut fabric.events;
                fabric.collectives.enter(workload, collective, member, id, at, |rank, op, at| {
                    events.push_back(Event::Ended { rank, op, awaited: Awaited::Collective, at })
                });
            }
            _ => {}
        }
        // In a graph every pending operation holds up its successors.
        if is_unbound && workload.program(rank).graph.is_some() {
            fabric.halts.iter_mut().for_each(|halts| halts.push((rank, id)));
        }
        Started::PENDING
    }

    fn take_in(&mut self, _: Awaited, _: &mut Time) {}

    fn waited(&mut self, _: Awaited, _: &Time, _: &Time) {}

    fn finish(&mut self, clock: &Time) {
        self.fabric.finish = self.fabric.finish.max(*clock);
    }
}
