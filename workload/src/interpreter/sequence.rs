//! A program whose operations come in order, on one CPU.

use std::ops::Range;

use super::requests::{Found, Requests};
use super::{Awaited, Instant, Instants, OPS_AHEAD, Runtime, WaitAll, may_act};
use crate::dag::Op;
use crate::hints::prefetch;
use crate::ids::OpId;

pub(super) struct SequenceRun<I> {
    clock: I,
    next: u32,
    wait: WaitAll,
    /// The operations of the latest wait.
    awaited: Range<u32>,
}

/// Lets the rank wait for one end, and take in its message.
#[inline(always)]
fn taker<I: Instant>(
    runtime: &mut impl Runtime<Instant = I>,
) -> impl FnMut(Awaited, Option<&I>, &mut I) {
    #[inline(always)]
    move |awaited, end, clock| {
        if let Some(end) = end {
            runtime.waited(awaited, clock, end);
            *clock = *end;
        }
        if awaited.is_receive() {
            runtime.take_in(awaited, clock);
        }
    }
}

impl<I: Instant> SequenceRun<I> {
    pub(super) fn new(start: I) -> Self {
        Self { clock: start, next: 0, wait: WaitAll::default(), awaited: 0..0 }
    }

    #[inline(never)]
    pub(super) fn resume(
        &mut self,
        ops: &[Op],
        requests: &mut Requests,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        runtime.leave(&mut self.clock);
        while let Some(op) = ops.get(self.next as usize) {
            let id = OpId(self.next);
            prefetch(ops, id.index() + OPS_AHEAD);
            runtime.enter(id);
            // The common kinds have arms of their own, in which the runtime need not tell them apart again.
            let goes_on = match *op {
                Op::Compute(_) => self.compute(id, op, runtime),
                Op::Flops(_) => self.compute(id, op, runtime),
                Op::Kernel { .. } | Op::Sleep(_) | Op::Until(_) => self.compute(id, op, runtime),
                Op::Wait { first, count, .. } => {
                    self.wait_for(first.0..first.0 + count, requests, instants, runtime)
                }
                Op::Send { .. } => self.communicate(id, op, requests, instants, runtime),
                Op::Recv { .. } => self.communicate(id, op, requests, instants, runtime),
                _ => self.communicate(id, op, requests, instants, runtime),
            };
            if !goes_on {
                return;
            }
        }
        if may_act(self.clock.time(), runtime) {
            runtime.finish(&self.clock);
        }
    }

    /// Each of these three returns whether the rank may go on.
    #[inline(always)]
    fn compute(&mut self, id: OpId, op: &Op, runtime: &mut impl Runtime<Instant = I>) -> bool {
        runtime.work(id, op, &mut self.clock);
        self.next = id.0 + 1;
        true
    }

    #[inline(always)]
    fn communicate(
        &mut self,
        id: OpId,
        op: &Op,
        requests: &mut Requests,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) -> bool {
        if !may_act(self.clock.time(), runtime) {
            return false;
        }
        runtime.work(id, op, &mut self.clock);
        let started = runtime.start(id, op, &self.clock);
        self.next = id.0 + 1;
        self.wait.expect(started.held.into());
        if started.ended {
            return !started.held;
        }
        let start = runtime.needs_start(op, &self.clock).then_some(&self.clock);
        if op.is_request() {
            requests.open(id, start, instants);
            return !started.held;
        }
        let found = requests.open_and_wait(id, start, instants);
        self.add(found, true, instants, runtime);
        self.settle(id.0..id.0 + 1, instants, runtime)
    }

    #[inline(always)]
    fn wait_for(
        &mut self,
        awaited: Range<u32>,
        requests: &mut Requests,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) -> bool {
        self.next += 1;
        for id in awaited.clone() {
            self.add(requests.wait(OpId(id)), id + 1 == awaited.end, instants, runtime);
        }
        self.settle(awaited, instants, runtime)
    }

    #[inline(always)]
    fn add(
        &mut self,
        found: Found,
        is_last: bool,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        match found {
            Found::Nothing => {}
            Found::Pending => self.wait.expect(1),
            Found::Ended(awaited, end) => {
                self.wait.add((awaited, end), is_last, &mut self.clock, instants, taker(runtime))
            }
        }
    }

    #[inline(always)]
    fn settle(
        &mut self,
        awaited: Range<u32>,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) -> bool {
        let has_ended = self.wait.settle(&mut self.clock, instants, taker(runtime));
        if has_ended {
            runtime.leave(&mut self.clock);
        } else {
            self.awaited = awaited;
        }
        has_ended
    }

    /// Learns the end of something that the rank waits for, and returns whether it was the last.
    #[inline(always)]
    pub(super) fn end(
        &mut self,
        awaited: Awaited,
        end: &I,
        instants: &mut Instants<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) -> bool {
        self.wait.end(awaited, end, &mut self.clock, instants, taker(runtime))
    }

    pub(super) fn blocked_on(&mut self, requests: &Requests) -> Option<OpId> {
        let first = self.awaited.clone().map(OpId).find(|&op| requests.pending(op).is_some());
        self.awaited.start = first.map_or(self.awaited.end, |op| op.0);
        first
    }

    pub(super) fn progress(&self) -> u32 {
        self.next
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, ops: &[Op]) {
        prefetch(ops, self.next as usize);
        prefetch(ops, self.next as usize + 3);
    }
}
