//! Keeps the instants that ranks have to remember for a while.
//!
//! A runtime's instants can be large. All ranks share one pool, so the room that was freed last, and is still in the
//! cache, serves next.

use std::num::NonZeroU32;
use std::ops::Index;

/// An instant's place in the pool, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Kept(NonZeroU32);

impl Kept {
    #[inline(always)]
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The instants of some ranks, or of some collectives.
pub struct Instants<I> {
    entries: Vec<I>,
    /// By entry, how many share it beyond the first.
    sharers: Vec<u32>,
    free: Vec<Kept>,
}

impl<I> Default for Instants<I> {
    fn default() -> Self {
        Self { entries: Vec::new(), sharers: Vec::new(), free: Vec::new() }
    }
}

impl<I: Copy> Instants<I> {
    #[inline(always)]
    pub(super) fn keep(&mut self, instant: &I) -> Kept {
        let kept = self.free.pop().unwrap_or_else(|| self.append(*instant));
        self.entries[kept.index()] = *instant;
        kept
    }

    #[cold]
    fn append(&mut self, instant: I) -> Kept {
        let kept = Kept(NonZeroU32::MIN.saturating_add(self.entries.len() as u32));
        self.entries.push(instant);
        self.sharers.push(0);
        kept
    }

    /// Frees one that is not shared. It stays readable until the next is kept.
    #[inline(always)]
    pub(super) fn free(&mut self, kept: Kept) {
        self.free.push(kept);
    }

    #[inline(always)]
    pub(super) fn share(&mut self, kept: Kept) {
        self.sharers[kept.index()] += 1;
    }

    /// Frees one once all who share it have left it.
    #[inline(always)]
    pub(super) fn leave(&mut self, kept: Kept) {
        match &mut self.sharers[kept.index()] {
            0 => self.free(kept),
            sharers => *sharers -= 1,
        }
    }
}

impl<I> Index<Kept> for Instants<I> {
    type Output = I;

    #[inline(always)]
    fn index(&self, kept: Kept) -> &I {
        &self.entries[kept.index()]
    }
}
