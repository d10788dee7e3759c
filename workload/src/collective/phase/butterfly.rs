//! Phases in which members whose numbers differ in one bit work together.
//!
//! Most need a power of two. The surplus members then rest, and the others are the survivors.

use super::{Message, Payload, Traffic};

/// Who survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::collective) enum Survivors {
    /// The first members pair up, and the odd one of each pair.
    Odd,
    /// Likewise the even one.
    Even,
    /// The first power of two.
    First,
}

/// Which parts of the data a survivor comes to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::collective) enum Holding {
    /// Its own block and its resting partner's.
    Own,
    /// The blocks of the survivor with its bits mirrored, so that the largest messages go to the nearest peers.
    MirroredBlocks,
    /// Likewise, where the data has one part for each survivor.
    MirroredPart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::collective) enum Butterfly {
    /// Those who rest hand over all their data.
    Fold,
    /// They hand over their own block.
    FoldBlock,
    /// They swap halves with their partner, and then hand over the half that they have combined.
    FoldHalves,
    /// Those who rest get all the data.
    Unfold,
    /// They get their own block.
    UnfoldBlock,
    /// Recursive doubling of the whole vector.
    Exchange,
    /// Recursive halving, after which each holds its share of the result.
    Halving(Holding),
    /// Recursive doubling of the shares.
    Doubling(Holding),
    /// Mirrored blocks go to their owners.
    Unmirror,
    /// Mirrored parts go up a binomial tree to this member.
    Collect(u32),
}

/// A butterfly among `count` members.
#[derive(Clone, Copy)]
pub(super) struct Cube {
    survivors: Survivors,
    levels: u32,
    resting: u32,
}

impl Cube {
    #[inline]
    pub(super) fn new(survivors: Survivors, count: u32) -> Self {
        Self { survivors, levels: count.ilog2(), resting: count - (1 << count.ilog2()) }
    }

    pub(super) fn rounds(self, phase: Butterfly) -> u32 {
        use Butterfly::*;
        match phase {
            Fold | FoldBlock | Unfold | UnfoldBlock => u32::from(self.resting > 0),
            FoldHalves => 2 * u32::from(self.resting > 0),
            Exchange | Halving(_) | Doubling(_) => self.levels,
            Unmirror => 1,
            Collect(_) => self.levels + 1,
        }
    }

    #[inline]
    pub(super) fn traffic(self, phase: Butterfly, member: u32, round: u32) -> Traffic {
        use Butterfly::*;
        let survivor = self.survivor(member);
        let (rests, hosts) = (survivor.is_none(), survivor.is_some_and(|own| own < self.resting));
        match phase {
            FoldHalves if round == 0 => Traffic::of(rests || hosts, rests || hosts),
            Fold | FoldBlock | FoldHalves => Traffic::of(rests, hosts),
            Unfold | UnfoldBlock => Traffic::of(hosts, rests),
            Exchange | Halving(_) | Doubling(_) => Traffic::of(!rests, !rests),
            Unmirror => Traffic {
                sends: survivor.map_or(0, |_| self.owners(member).count() as u32),
                receives: survivor.is_none_or(|own| self.mirror(own) != own).into(),
            },
            Collect(root) if round == 0 => {
                let moves = self.survivor(root).is_none();
                Traffic::of(moves && member == 0, moves && member == root)
            }
            Collect(root) => {
                let level = self.levels - round;
                let distance = self.distance(member, root).map(|distance| distance >> level);
                Traffic::of(distance == Some(1), distance == Some(0))
            }
        }
    }

    #[inline]
    pub(super) fn message(self, phase: Butterfly, member: u32, round: u32, nth: u32) -> Message {
        use Butterfly::*;
        let own = self.survivor(member).unwrap_or(0);
        let partner = match self.survivors {
            Survivors::First => member ^ (1 << self.levels),
            Survivors::Odd | Survivors::Even => member ^ 1,
        };
        let (to, payload) = match phase {
            Fold | Unfold => (partner, Payload::All),
            FoldBlock => (partner, Payload::part(member)),
            UnfoldBlock => (partner, Payload::part(partner)),
            FoldHalves => {
                let count = 1 << (self.levels - 1);
                let first = if round == 0 && self.survivor(member).is_none() { 0 } else { count };
                (partner, Payload::Parts { first, count })
            }
            Exchange => (self.member(own ^ (1 << round)), Payload::All),
            Halving(holding) => {
                let span = 1 << (self.levels - 1 - round);
                let other = self.share(holding, own) ^ span;
                (self.member(self.share(holding, other)), self.shares(holding, other, span))
            }
            Doubling(holding) => {
                let (share, span) = (self.share(holding, own), 1 << round);
                (self.member(self.share(holding, share ^ span)), self.shares(holding, share, span))
            }
            Unmirror => {
                let owner = self.owners(member).nth(nth as usize).unwrap_or(member);
                (owner, Payload::part(owner))
            }
            Collect(root) if round == 0 => (root, Payload::part(0)),
            Collect(root) => {
                let other = own ^ (1 << (self.levels - round));
                let to = if other == self.survivor(root).unwrap_or(0) {
                    root
                } else {
                    self.member(other)
                };
                (to, self.shares(Holding::MirroredPart, self.mirror(own), 1 << (round - 1)))
            }
        };
        Message { to, round, payload }
    }

    /// The bits in which a member differs from the root of a gather. A root that rested takes survivor 0's place.
    fn distance(self, member: u32, root: u32) -> Option<u32> {
        if member == root {
            return Some(0);
        }
        Some(self.survivor(member)? ^ self.survivor(root).unwrap_or(0)).filter(|&bits| bits != 0)
    }

    /// The other members whose blocks this survivor holds when they are mirrored.
    fn owners(self, member: u32) -> impl Iterator<Item = u32> {
        let share = self.mirror(self.survivor(member).unwrap_or(0));
        (self.first_block(share)..self.first_block(share + 1)).filter(move |&owner| owner != member)
    }

    /// The share that a survivor holds, and equally the survivor that holds a share.
    fn share(self, holding: Holding, survivor: u32) -> u32 {
        if holding == Holding::Own { survivor } else { self.mirror(survivor) }
    }

    /// The aligned run of `span` shares that has `share` in it.
    fn shares(self, holding: Holding, share: u32, span: u32) -> Payload {
        let start = share & !(span - 1);
        if holding == Holding::MirroredPart {
            return Payload::Parts { first: start, count: span };
        }
        let first = self.first_block(start);
        Payload::Parts { first, count: self.first_block(start + span) - first }
    }

    fn first_block(self, share: u32) -> u32 {
        share + share.min(self.resting)
    }

    fn mirror(self, survivor: u32) -> u32 {
        survivor.reverse_bits().unbounded_shr(u32::BITS - self.levels)
    }

    #[inline]
    fn survivor(self, member: u32) -> Option<u32> {
        match self.survivors {
            Survivors::First => (member >> self.levels == 0).then_some(member),
            _ if member >= 2 * self.resting => Some(member - self.resting),
            kept => (member % 2 == u32::from(kept == Survivors::Odd)).then_some(member / 2),
        }
    }

    #[inline]
    fn member(self, survivor: u32) -> u32 {
        match self.survivors {
            Survivors::First => survivor,
            _ if survivor >= self.resting => survivor + self.resting,
            kept => 2 * survivor + u32::from(kept == Survivors::Odd),
        }
    }
}

/// A round of recursive doubling in which nobody rests. Where the upper of two groups is incomplete,
/// those of the lower one that had a partner pass its data on to those that had none.
pub(super) struct OpenCube {
    count: u32,
    /// The size of each of the two groups.
    span: u32,
    /// Once the groups have swapped, the distance over which data is passed on; 0 if no longer.
    relay: Option<u32>,
}

impl OpenCube {
    /// The rounds that each level takes.
    fn stride(count: u32) -> u32 {
        if count.is_power_of_two() { 1 } else { count.ilog2() + 1 }
    }

    pub(super) fn rounds(count: u32) -> u32 {
        count.next_power_of_two().ilog2() * Self::stride(count)
    }

    pub(super) fn new(count: u32, round: u32) -> Self {
        let (span, step) = (1 << (round / Self::stride(count)), round % Self::stride(count));
        Self { count, span, relay: (step > 0).then_some(span >> step) }
    }

    pub(super) fn traffic(&self, member: u32) -> Traffic {
        let Some(distance) = self.relay else {
            let swaps = member ^ self.span < self.count;
            return Traffic::of(swaps, swaps);
        };
        let served = self.count.saturating_sub((member & !(self.span - 1)) + self.span);
        let in_lower = distance > 0 && member & self.span == 0;
        let giver = member & distance.saturating_sub(1);
        let passes = in_lower && giver < served && served <= giver + distance;
        Traffic::of(passes && member & distance == 0, passes && member & distance != 0)
    }

    /// The receiver, and the first member and the size of the group that the data comes from.
    pub(super) fn message(&self, member: u32) -> (u32, u32, u32) {
        let (to, source) = match self.relay {
            None => (member ^ self.span, member),
            Some(distance) => (member ^ distance, member ^ self.span),
        };
        let first = source & !(self.span - 1);
        (to, first, self.span.min(self.count - first))
    }
}
