//! Runs a rank whose operations come in order.

use tracewind_workload::{Op, OpId, Time};

use super::ledger::Strand;
use super::{DONE, Event, POSTED, Replay};
use crate::Activity;
use crate::slab::prefetch;

impl Replay<'_> {
    /// How long an operation computes on this machine.
    #[inline]
    pub(super) fn compute_time(&self, op: Op) -> Time {
        match op {
            Op::Compute(time) => time.scaled(self.settings.compute_scale),
            Op::Flops(time) => time.scaled(self.settings.compute_scale / self.settings.speed.0),
            _ => Time::ZERO,
        }
    }

    /// Runs a rank until it blocks or ends.
    pub(super) fn run(&mut self, rank: u32) {
        // While the rank runs it counts as waiting for itself, so that nothing that ends at once runs it twice.
        self.ranks[rank as usize].pending = 1;
        loop {
            let state = &mut self.ranks[rank as usize];
            if state.pending > 1 {
                state.pending -= 1;
                return;
            }
            let id = OpId(state.next_op);
            let op = state.ops.get(id.index()).copied();
            let issues = matches!(op, Some(Op::Send { .. } | Op::Remote { .. }));
            if let Some(op) = op.filter(|_| issues && !std::mem::replace(&mut state.paid, true)) {
                self.work(rank, self.cost(op), Activity::Overhead);
            }
            let state = &mut self.ranks[rank as usize];
            let strand = state.strand;
            if strand.clock > self.nics.now
                && (issues || matches!(op, None | Some(Op::Recv { .. })))
            {
                // Other ranks will have pushed this one's next operations out of the cache by then.
                prefetch(state.ops, id.index() + 3);
                return self.timer(rank, strand.clock, Event::Resume(rank));
            }
            let Some(op) = op else { return self.finish(rank) };
            (state.next_op, state.paid) = (id.0 + 1, false);

            match op {
                Op::Compute(_) | Op::Flops(_) => {
                    self.work(rank, self.compute_time(op), Activity::Compute)
                }
                Op::Sleep(time) => self.work(rank, time, Activity::Idle),
                Op::Until(time) => {
                    let until = state.origin + time.scaled(self.settings.compute_scale);
                    self.work(rank, until - strand.clock, Activity::Idle);
                }
                Op::Send { blocking, .. } | Op::Remote { blocking, .. } => {
                    let issued = self.issue_op(rank, id, strand);
                    let state = &mut self.ranks[rank as usize];
                    state.pending += u32::from(issued.held);
                    if issued.ended {
                        state.states[id.index()] |= DONE;
                    } else if blocking {
                        self.wait(rank, id, 1);
                    }
                }
                Op::Recv { blocking, .. } => {
                    self.post_receive(rank, id, strand);
                    self.wait(rank, id, blocking.into());
                }
                Op::Watch { .. } => self.wait(rank, id, 1),
                Op::Collective { id: collective, member, blocking, .. } => {
                    self.work(rank, self.settings.collective_cost, Activity::Overhead);
                    self.wait(rank, id, blocking.into());
                    self.enter(rank, id, collective, member, blocking);
                }
                Op::Wait { first, count, .. } => self.wait(rank, first, count),
            }
        }
    }

    /// Begins to wait for `count` operations. They are taken as they end, as in a wait for all.
    #[inline]
    fn wait(&mut self, rank: u32, first: OpId, count: u32) {
        let state = &mut self.ranks[rank as usize];
        state.awaited = first.0..first.0 + count;
        let mut received = 0;
        for op in first.index()..first.index() + count as usize {
            let done = state.states[op] & DONE != 0;
            state.pending += u32::from(!done);
            received += u32::from(done && state.states[op] & POSTED != 0);
        }
        if received > 0 {
            self.take_in(rank, received);
        }
    }

    #[inline]
    fn take_in(&mut self, rank: u32, messages: u32) {
        let cost = self.receive_cost(rank, self.ranks[rank as usize].strand.clock, messages);
        self.work(rank, cost, Activity::Overhead);
    }

    #[inline]
    pub(super) fn complete_in_program(&mut self, rank: u32, op: OpId, strand: Strand) {
        let state = &mut self.ranks[rank as usize];
        state.states[op.index()] |= DONE;
        if state.awaited.contains(&op.0) {
            // Only receives are posted. To ask the state spares a cache miss in a long program.
            let activity =
                match (state.states[op.index()] & POSTED == 0).then(|| state.ops[op.index()]) {
                    None => Activity::Receive,
                    Some(Op::Send { .. }) => Activity::Send,
                    Some(Op::Collective { .. }) => Activity::Collective,
                    _ => Activity::OneSided,
                };
            self.wake(rank, strand, activity);
        }
    }

    /// One of the things that a rank waits for has ended.
    #[inline]
    pub(super) fn wake(&mut self, rank: u32, cause: Strand, activity: Activity) {
        self.wait_for(rank, cause, activity);
        if activity == Activity::Receive {
            self.take_in(rank, 1);
        }
        let state = &mut self.ranks[rank as usize];
        state.pending -= 1;
        if state.pending == 0 {
            self.run(rank);
        }
    }
}
