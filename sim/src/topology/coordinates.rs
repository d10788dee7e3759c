//! The places of routers on a grid. The first dimension counts fastest.

use crate::RouterId;

const MAX_DIMENSIONS: usize = 8;

/// By router.
pub(super) struct Coordinates(Vec<[u16; MAX_DIMENSIONS]>);

impl Coordinates {
    pub(super) fn new(widths: &[u32]) -> Self {
        let place = |mut router: u32| {
            let mut place = [0; MAX_DIMENSIONS];
            for (coordinate, width) in place.iter_mut().zip(widths) {
                *coordinate = (router % width) as u16;
                router /= width;
            }
            place
        };
        Self((0..widths.iter().product()).map(place).collect())
    }

    pub(super) fn routers(&self) -> u32 {
        self.0.len() as u32
    }

    #[inline]
    pub(super) fn get(&self, router: RouterId, dimension: usize) -> u32 {
        self.0[router.index()][dimension].into()
    }

    /// The dimensions in which two routers differ, lowest first.
    #[inline]
    pub(super) fn unaligned(&self, a: RouterId, b: RouterId) -> Unaligned {
        let (a, b) = (&self.0[a.index()], &self.0[b.index()]);
        Unaligned((0..MAX_DIMENSIONS).map(|index| u32::from(a[index] != b[index]) << index).sum())
    }

    /// The lowest dimension in which two different routers differ.
    #[inline(always)]
    pub(super) fn first_unaligned(&self, a: RouterId, b: RouterId) -> usize {
        // As one number, a router's coordinates are compared at a stroke.
        let packed = |router: RouterId| {
            let coordinates = self.0[router.index()].iter().rev();
            coordinates.fold(0, |high, &coordinate| high << u16::BITS | u128::from(coordinate))
        };
        ((packed(a) ^ packed(b)).trailing_zeros() / u16::BITS) as usize
    }
}

/// A set of dimensions.
#[derive(Clone, Copy)]
pub(crate) struct Unaligned(u32);

impl Unaligned {
    #[inline]
    pub(crate) fn first(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    #[inline]
    pub(crate) fn only_first(self) -> Self {
        Self(self.0 & self.0.wrapping_neg())
    }

    /// The hops of a shortest route.
    #[inline]
    pub(crate) fn hops(self) -> u32 {
        self.0.count_ones()
    }
}

impl Iterator for Unaligned {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let first = (self.0 != 0).then(|| self.first());
        self.0 &= self.0.wrapping_sub(1);
        first
    }
}
