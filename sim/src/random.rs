//! Random streams. Each belongs to one part of the machine, so that no result depends on the order of work.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// What a stream is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Router,
    Source,
    Placement,
    SlowLinks,
    Exit,
    FailedLinks,
    FailedRouters,
}

#[derive(Clone)]
pub(crate) struct Stream(Pcg64Mcg);

impl Stream {
    pub(crate) fn new(seed: u64, purpose: Purpose, owner: u32) -> Self {
        let run = Pcg64Mcg::seed_from_u64(seed).next_u64();
        Self(Pcg64Mcg::seed_from_u64(run ^ ((purpose as u64) << 32 | u64::from(owner))))
    }

    /// A number below `bound`, which is far too small for the bias of one multiplication to show.
    #[inline]
    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        ((u128::from(self.0.next_u64()) * u128::from(bound)) >> 64) as u32
    }

    #[inline]
    pub(crate) fn generator(&mut self) -> &mut Pcg64Mcg {
        &mut self.0
    }
}

/// A hash that is the same on every computer. It is SplitMix64's finaliser, applied to each word in turn.
#[inline]
pub(crate) fn mix<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(0, |hash: u64, word| {
        let mixed = (hash ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}
