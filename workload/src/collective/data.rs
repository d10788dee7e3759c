//! The data of a collective, as one vector that is cut into parts.

use std::sync::Arc;

use super::{CollectiveKind, Sizes};

/// A vector and the places at which it is cut. Sums of blocks can pass 64 bits.
#[derive(Clone, Debug)]
pub(super) struct Data {
    pub(super) total: u128,
    pub(super) parts: u32,
    pub(super) cut: Cut,
    /// The part that a phase calls its first.
    pub(super) rotation: u32,
}

#[derive(Clone, Debug)]
pub(super) enum Cut {
    /// As evenly as bytes allow.
    Even,
    /// Into parts of this size, until nothing is left.
    Fixed(u128),
    /// Between elements, with the spare ones in the first parts.
    Elements,
    /// Between elements, by halving again and again, with the spare one in the second half.
    Halves,
    /// At these offsets, which start with zero.
    Offsets(Arc<[u128]>),
}

impl Data {
    /// The whole vector, or else the members' blocks one after another. A matrix of sizes counts as empty.
    pub(super) fn of(kind: CollectiveKind, sizes: &Sizes, members: u32) -> Self {
        use CollectiveKind::*;
        let (total, cut) = match (sizes, kind) {
            (Sizes::Uniform(vector), Barrier | Broadcast | Reduce | Allreduce | Scan) => {
                (vector.0.into(), Cut::Even)
            }
            (Sizes::Uniform(block), _) => {
                (u128::from(block.0) * u128::from(members), Cut::Fixed(block.0.into()))
            }
            (Sizes::PerMember(blocks), _) => {
                let mut total = 0;
                let ends = blocks.iter().map(|block| {
                    total += u128::from(block.0);
                    total
                });
                let offsets = [0].into_iter().chain(ends).collect();
                (total, Cut::Offsets(offsets))
            }
            (Sizes::PerPair(_), _) => (0, Cut::Fixed(0)),
        };
        Self { total, parts: members, cut, rotation: 0 }
    }

    pub(super) fn vector(total: u128, parts: u32, cut: Cut) -> Self {
        Self { total, parts, cut, rotation: 0 }
    }

    /// Traces keep sizes and not types, so an element is taken for the largest of 8, 4, 2 and 1 bytes that fits.
    fn element(&self) -> u128 {
        1 << self.total.trailing_zeros().min(3)
    }

    pub(super) fn elements(&self) -> u128 {
        self.total / self.element()
    }

    /// The size of `count` parts from `first` on, wrapping round.
    #[inline]
    pub(super) fn size(&self, first: u32, count: u32) -> u128 {
        if count == self.parts {
            self.total
        } else {
            self.offset(first + count) - self.offset(first)
        }
    }

    /// Where a part starts. Offsets are counted on past the end, so that a wrapped range needs no special case.
    pub(super) fn offset(&self, part: u32) -> u128 {
        let (mut part, mut before) = (part + self.rotation, 0);
        while part >= self.parts {
            part -= self.parts;
            before += self.total;
        }
        let (nth, parts) = (u128::from(part), u128::from(self.parts));
        before
            + match &self.cut {
                Cut::Even => self.total * nth / parts,
                Cut::Fixed(size) => self.total.min(size * nth),
                Cut::Elements => {
                    let each = self.elements() / parts;
                    (each * nth + nth.min(self.elements() - each * parts)) * self.element()
                }
                Cut::Halves => {
                    let (mut start, mut length) = (0, self.elements());
                    for level in (0..self.parts.ilog2()).rev() {
                        let half = length / 2;
                        (start, length) = if part >> level & 1 == 0 {
                            (start, half)
                        } else {
                            (start + half, length - half)
                        };
                    }
                    start * self.element()
                }
                Cut::Offsets(offsets) => offsets[part as usize],
            }
    }
}
