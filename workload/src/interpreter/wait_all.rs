//! A wait for several things, which are taken in the order in which they end.

use super::{Awaited, Instant};

/// A wait for several things, whose ends become known in any order.
///
/// Each method calls `take` for those whose turn has come, with the waiter's clock. It has to move that
/// on to the end, if that is later.
pub struct WaitAll<I> {
    pending: u32,
    /// The ends that lie after the waiter's clock, before which another may yet come.
    known: Vec<(Awaited, I)>,
}

impl<I> Default for WaitAll<I> {
    fn default() -> Self {
        Self { pending: 0, known: Vec::new() }
    }
}

impl<I: Instant> WaitAll<I> {
    /// Adds things whose ends are not known yet.
    #[inline]
    pub fn expect(&mut self, count: u32) {
        self.pending += count;
    }

    /// Learns one of the ends, and returns whether it was the last.
    #[inline(always)]
    pub fn end(
        &mut self,
        awaited: Awaited,
        end: &I,
        clock: &mut I,
        mut take: impl FnMut(Awaited, &I, &mut I),
    ) -> bool {
        self.pending -= 1;
        if end.time() <= clock.time() || self.pending == 0 && self.known.is_empty() {
            take(awaited, end, clock);
        } else {
            self.keep(awaited, end);
        }
        self.settle(clock, take)
    }

    /// Adds something whose end is known already. [`settle`](Self::settle) has to follow.
    #[inline(always)]
    pub fn add(
        &mut self,
        awaited: Awaited,
        end: &I,
        clock: &mut I,
        mut take: impl FnMut(Awaited, &I, &mut I),
    ) {
        if end.time() <= clock.time() {
            take(awaited, end, clock);
        } else {
            self.keep(awaited, end);
        }
    }

    /// Answers to one-sided operations cost the CPU nothing, so of several in a row only the latest counts.
    #[inline(always)]
    fn keep(&mut self, awaited: Awaited, end: &I) {
        match self.known.last_mut() {
            Some((Awaited::OneSided, latest)) if awaited == Awaited::OneSided => {
                if end.time() > latest.time() {
                    *latest = *end;
                }
            }
            _ => self.known.push((awaited, *end)),
        }
    }

    /// Ends the wait if every end is known, and returns whether that is so.
    #[inline(always)]
    pub fn settle(&mut self, clock: &mut I, mut take: impl FnMut(Awaited, &I, &mut I)) -> bool {
        if self.pending == 0 && !self.known.is_empty() {
            if self.known.len() > 1 {
                self.known.sort_unstable_by_key(|(_, end)| end.time());
            }
            self.known.iter().for_each(|(awaited, end)| take(*awaited, end, clock));
            self.known.clear();
        }
        self.pending == 0
    }
}
