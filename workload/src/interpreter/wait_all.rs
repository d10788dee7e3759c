//! A wait for several things, which are taken in the order in which they end.

use super::instants::Kept;
use super::{Awaited, Instant, Instants};
use crate::units::Time;

/// A wait for several things, whose ends become known in any order.
///
/// Each method calls `take` for those whose turn has come, with the end if that is later than the waiter's clock,
/// and with that clock. It has to move the clock on to such an end.
#[derive(Default)]
pub struct WaitAll {
    pending: u32,
    /// The ends that lie after the waiter's clock, before which another may yet come.
    known: Vec<(Time, Awaited, Kept)>,
}

impl WaitAll {
    /// Adds things whose ends are not known yet.
    #[inline]
    pub fn expect(&mut self, count: u32) {
        self.pending += count;
    }

    /// Learns one of the ends, and returns whether it was the last.
    #[inline(always)]
    pub fn end<I: Instant>(
        &mut self,
        awaited: Awaited,
        end: &I,
        clock: &mut I,
        instants: &mut Instants<I>,
        mut take: impl FnMut(Awaited, Option<&I>, &mut I),
    ) -> bool {
        self.pending -= 1;
        if end.time() <= clock.time() {
            take(awaited, None, clock);
        } else if self.pending == 0 && self.known.is_empty() {
            take(awaited, Some(end), clock);
        } else {
            self.keep(awaited, instants.keep(end), end.time(), instants);
        }
        self.settle(clock, instants, take)
    }

    /// Adds something whose end is known already. [`settle`](Self::settle) has to follow the last.
    #[inline(always)]
    pub(super) fn add<I: Instant>(
        &mut self,
        (awaited, kept): (Awaited, Kept),
        is_last: bool,
        clock: &mut I,
        instants: &mut Instants<I>,
        mut take: impl FnMut(Awaited, Option<&I>, &mut I),
    ) {
        let end = &instants[kept];
        let is_later = end.time() > clock.time();
        if !is_later || is_last && self.pending == 0 && self.known.is_empty() {
            take(awaited, is_later.then_some(end), clock);
            instants.free(kept);
        } else {
            self.keep(awaited, kept, end.time(), instants);
        }
    }

    /// Answers to one-sided operations cost the CPU nothing, so of several in a row only the latest counts.
    #[inline(always)]
    fn keep<I: Instant>(&mut self, awaited: Awaited, end: Kept, time: Time, all: &mut Instants<I>) {
        match self.known.last_mut() {
            Some(latest @ (_, Awaited::OneSided, _)) if awaited == Awaited::OneSided => {
                let earlier = if time > latest.0 {
                    std::mem::replace(latest, (time, awaited, end)).2
                } else {
                    end
                };
                all.free(earlier);
            }
            _ => self.known.push((time, awaited, end)),
        }
    }

    /// Ends the wait if every end is known, and returns whether that is so.
    #[inline(always)]
    pub(super) fn settle<I: Instant>(
        &mut self,
        clock: &mut I,
        instants: &mut Instants<I>,
        take: impl FnMut(Awaited, Option<&I>, &mut I),
    ) -> bool {
        if self.pending == 0 && !self.known.is_empty() {
            self.take_known(clock, instants, take);
        }
        self.pending == 0
    }

    #[inline(never)]
    fn take_known<I: Instant>(
        &mut self,
        clock: &mut I,
        instants: &mut Instants<I>,
        mut take: impl FnMut(Awaited, Option<&I>, &mut I),
    ) {
        self.known.sort_by_key(|&(time, ..)| time);
        for &(time, awaited, end) in &self.known {
            take(awaited, (time > clock.time()).then(|| &instants[end]), clock);
            instants.free(end);
        }
        self.known.clear();
    }
}
