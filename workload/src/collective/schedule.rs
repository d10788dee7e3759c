//! One collective call as rounds of messages, worked out on demand so that nothing is stored.

use super::phase::{Members, Payload, Phase};
use super::{Algorithms, Collective, CollectiveKind, Sizes};
use crate::units::Bytes;

/// The messages of one collective call.
///
/// A member posts all of a round's sends and receives, and goes on to the next round when they have
/// ended. A message is sent and received in the same round.
#[derive(Clone, Copy, Debug)]
pub struct Schedule<'a> {
    members: Members,
    phases: &'static [Phase],
    sizes: &'a Sizes,
}

/// A message of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The receiving member.
    pub to: u32,
    /// The size.
    pub bytes: Bytes,
}

/// One member's part in one round.
#[derive(Clone, Copy, Debug)]
pub struct Round<'a> {
    schedule: Schedule<'a>,
    phase: Phase,
    round: u32,
    member: u32,
}

impl<'a> Schedule<'a> {
    /// The schedule of `collective` among `members` members.
    pub fn new(collective: &'a Collective, members: u32, algorithms: &Algorithms) -> Self {
        let (kind, sizes) = (collective.kind, &collective.sizes);
        let root = if kind.is_rooted() { collective.root } else { 0 };
        let mut schedule = Self {
            members: Members { kind, count: members, root, parts: members },
            phases: &[],
            sizes,
        };
        let block = if let Sizes::Uniform(block) = sizes { Some(*block) } else { None };
        schedule.phases = algorithms.phases(kind, members, block, || schedule.parts(0, members));
        if kind == CollectiveKind::Allreduce && schedule.phases.contains(&Phase::Halving) {
            schedule.members.parts = 1 << members.ilog2();
        }
        schedule
    }

    /// What `member` does in round `round`, or `None` after the last.
    pub fn round(&self, member: u32, mut round: u32) -> Option<Round<'a>> {
        for &phase in self.phases {
            match round.checked_sub(self.members.rounds(phase)) {
                Some(later) => round = later,
                None => return Some(Round { schedule: *self, phase, round, member }),
            }
        }
        None
    }

    /// Every message that `member` sends.
    pub fn sends(self, member: u32) -> impl Iterator<Item = Transfer> {
        (0..)
            .map_while(move |round| self.round(member, round))
            .flat_map(|round| (0..round.peers()).filter_map(move |nth| round.send(nth)))
    }

    fn parts(&self, first: u32, count: u32) -> Bytes {
        use CollectiveKind::*;
        Bytes(match (self.sizes, self.members.kind) {
            (Sizes::Uniform(vector), Barrier | Broadcast | Reduce | Allreduce | Scan) => {
                // Edges are counted on past the end, so that a wrapped range needs no special case.
                let edge = |part: u32| {
                    u128::from(vector.0) * u128::from(part) / u128::from(self.members.parts)
                };
                if count == self.members.parts {
                    vector.0
                } else {
                    (edge(first + count) - edge(first)) as u64
                }
            }
            (Sizes::Uniform(block), _) => block.0.saturating_mul(count.into()),
            (Sizes::PerMember(blocks) | Sizes::PerPair(blocks), _) => {
                let owners = (0..count).map(|nth| self.members.ahead(first, nth));
                owners.fold(0, |sum, owner| blocks[owner as usize].0.saturating_add(sum))
            }
        })
    }

    fn block(&self, from: u32, to: u32) -> Bytes {
        match self.sizes {
            Sizes::Uniform(block) => *block,
            Sizes::PerMember(blocks) => blocks[from as usize],
            Sizes::PerPair(blocks) => {
                blocks[from as usize * self.members.count as usize + to as usize]
            }
        }
    }

    /// The blocks that `holder` forwards in round `bit` of Bruck's all-to-all, as source and destination.
    fn forwarded(&self, holder: u32, bit: u32) -> impl Iterator<Item = (u32, u32)> {
        (1..self.members.count).filter(move |distance| distance >> bit & 1 == 1).map(
            move |distance| {
                let source = self.members.behind(holder, distance & ((1 << bit) - 1));
                (source, self.members.ahead(source, distance))
            },
        )
    }

    fn size(&self, from: u32, to: u32, payload: Payload) -> Bytes {
        match (payload, self.sizes) {
            (Payload::Parts { first, count }, _) => self.parts(first, count),
            (Payload::Block, _) => self.block(from, to),
            (Payload::Bit(bit), Sizes::Uniform(block)) => {
                let (count, span) = (self.members.count, 1 << bit);
                let blocks =
                    (count >> (bit + 1)) * span + (count & (2 * span - 1)).saturating_sub(span);
                Bytes(block.0.saturating_mul(blocks.into()))
            }
            (Payload::Bit(bit), _) => Bytes(
                self.forwarded(from, bit)
                    .fold(0, |sum, (from, to)| self.block(from, to).0.saturating_add(sum)),
            ),
        }
    }
}

impl Round<'_> {
    /// One more than the highest `nth` for which [`send`](Self::send) can give a message.
    pub fn peers(&self) -> u32 {
        self.schedule.members.peers(self.phase, self.member)
    }

    /// The member's `nth` message of the round. There may be gaps.
    pub fn send(&self, nth: u32) -> Option<Transfer> {
        let (to, payload) = self.message(self.member, nth)?;
        Some(Transfer { to, bytes: self.schedule.size(self.member, to, payload) })
    }

    /// How many messages the member receives in the round.
    pub fn receives(&self) -> u32 {
        let arrives = |nth| {
            let (source, its_nth) =
                self.schedule.members.source(self.phase, self.round, self.member, nth)?;
            self.message(source, its_nth).filter(|&(to, _)| to == self.member)
        };
        (0..self.peers()).filter_map(arrives).count() as u32
    }

    fn message(&self, from: u32, nth: u32) -> Option<(u32, Payload)> {
        let (to, payload) = self.schedule.members.send(self.phase, self.round, from, nth)?;
        let absent = payload == Payload::Block
            && matches!(self.schedule.sizes, Sizes::PerPair(_))
            && self.schedule.block(from, to) == Bytes(0);
        (!absent).then_some((to, payload))
    }
}

#[cfg(test)]
mod tests;
