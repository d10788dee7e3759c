//! A program whose operations come in order, on one CPU.

use std::ops::Range;

use super::requests::{Found, Requests};
use super::{Awaited, Instant, OPS_AHEAD, Runtime, WaitAll, may_act};
use crate::dag::Op;
use crate::hints::prefetch;
use crate::ids::OpId;

pub(super) struct SequenceRun<I> {
    clock: I,
    next: u32,
    wait: WaitAll<I>,
    /// The operations of the latest wait.
    awaited: Range<u32>,
}

/// Lets the rank wait for one end, and take in its message.
#[inline(always)]
fn taker<I: Instant>(runtime: &mut impl Runtime<Instant = I>) -> impl FnMut(Awaited, &I, &mut I) {
    #[inline(always)]
    move |awaited, end, clock| {
        if end.time() > clock.time() {
            runtime.waited(awaited, clock, end);
            *clock = *end;
        }
        if awaited == Awaited::Receive {
            runtime.take_in(clock);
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
        requests: &mut Requests<I>,
        runtime: &mut impl Runtime<Instant = I>,
    ) {
        while let Some(op) = ops.get(self.next as usize) {
            let id = OpId(self.next);
            prefetch(ops, id.index() + OPS_AHEAD);
            runtime.leave(&mut self.clock);
            runtime.enter(id);
            let awaited = match *op {
                Op::Compute(_) | Op::Flops(_) | Op::Kernel { .. } | Op::Sleep(_) | Op::Until(_) => {
                    runtime.work(id, op, &mut self.clock);
                    self.next += 1;
                    continue;
                }
                Op::Wait { first, count, .. } => first.0..first.0 + count,
                _ if !may_act(self.clock.time(), runtime) => return,
                _ => {
                    runtime.work(id, op, &mut self.clock);
                    let started = runtime.start(id, op, &self.clock);
                    self.wait.expect(started.held.into());
                    if !started.ended {
                        requests.open(id, &self.clock);
                    }
                    id.0..id.0 + u32::from(!started.ended && !op.is_request())
                }
            };
            self.next += 1;
            for id in awaited.clone().map(OpId) {
                match requests.wait(id) {
                    Found::Nothing => {}
                    Found::Pending => self.wait.expect(1),
                    Found::Ended(awaited, end) => {
                        self.wait.add(awaited, end, &mut self.clock, taker(runtime))
                    }
                }
            }
            if !self.wait.settle(&mut self.clock, taker(runtime)) {
                self.awaited = awaited;
                return;
            }
        }
        runtime.leave(&mut self.clock);
        if may_act(self.clock.time(), runtime) {
            runtime.finish(&self.clock);
        }
    }

    /// Learns the end of something that the rank waits for, and returns whether it was the last.
    #[inline]
    pub(super) fn end(
        &mut self,
        awaited: Awaited,
        end: &I,
        runtime: &mut impl Runtime<Instant = I>,
    ) -> bool {
        self.wait.end(awaited, end, &mut self.clock, taker(runtime))
    }

    pub(super) fn blocked_on(&mut self, requests: &Requests<I>) -> Option<OpId> {
        let mut awaited = self.awaited.clone().map(OpId);
        let first = awaited.find(|&op| requests.pending_since(op).is_some());
        self.awaited.start = first.map_or(self.awaited.end, |op| op.0);
        first
    }

    pub(super) fn progress(&self) -> u32 {
        self.next
    }
}
