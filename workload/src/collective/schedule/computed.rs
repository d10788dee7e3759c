//! Works out a member's rounds and messages from the steps of a plan.

use std::slice;

use either::Either::{Left, Right};

use super::{Plan, Round, Sends, Transfer, Work};
use crate::collective::Sizes;
use crate::collective::nodes::Nodes;
use crate::collective::phase::{Message, Payload, Phase, Ring, Traffic, Tree};
use crate::collective::plan::{Group, Step};
use crate::ids::Rank;
use crate::units::Bytes;

#[derive(Clone, Debug)]
pub(super) struct ComputedRounds<'a> {
    steps: slice::Iter<'a, Step>,
    nodes: Option<&'a Nodes>,
    members: &'a [Rank],
    sizes: &'a Sizes,
    member: u32,
    /// The member's part in the present step, and the rounds of it that are left.
    present: Option<(Part<'a>, std::ops::Range<u32>)>,
}

#[derive(Clone, Debug)]
pub(super) struct ComputedSends<'a> {
    part: Part<'a>,
    round: u32,
    left: std::ops::Range<u32>,
}

/// A member's part in a step.
#[derive(Clone, Copy, Debug)]
struct Part<'a> {
    step: &'a Step,
    group: &'a [Rank],
    sizes: &'a Sizes,
    /// The member's number as the phase counts.
    place: u32,
}

impl<'a> ComputedRounds<'a> {
    #[inline(always)]
    pub(super) fn new(plan: &'a Plan, members: &'a [Rank], sizes: &'a Sizes, member: u32) -> Self {
        let (steps, nodes) = (plan.steps.iter(), plan.nodes.as_deref());
        Self { steps, nodes, members, sizes, member, present: None }
    }

    #[inline]
    fn part_in(&self, step: &'a Step) -> Option<Part<'a>> {
        let (group, number) = match (step.group, self.nodes) {
            (Group::All, _) | (_, None) => (self.members, self.member),
            (group, Some(nodes)) => {
                let place = nodes.places[self.member as usize];
                let neighbours = &nodes.ranks[place.node as usize][..];
                match group {
                    Group::Leaders if place.local == 0 => (&nodes.leaders[..], place.node),
                    Group::Node(node) if node == place.node => (neighbours, place.local),
                    Group::Nodes { except }
                        if except != Some(place.node)
                            && neighbours.len() == step.count as usize =>
                    {
                        (neighbours, place.local)
                    }
                    _ => return None,
                }
            }
        };
        Some(Part { step, group, sizes: self.sizes, place: step.place_of(number) })
    }
}

impl<'a> Iterator for ComputedRounds<'a> {
    type Item = Round<'a>;

    #[inline(never)]
    fn next(&mut self) -> Option<Round<'a>> {
        loop {
            if let Some((part, rounds)) = &mut self.present
                && let Some(round) = rounds.find_map(|round| part.round(round))
            {
                return Some(round);
            }
            let step = self.steps.next()?;
            self.present = self.part_in(step).map(|part| (part, 0..step.rounds(part.place)));
        }
    }
}

impl Iterator for ComputedSends<'_> {
    type Item = Transfer;

    #[inline]
    fn next(&mut self) -> Option<Transfer> {
        self.left.find_map(|nth| self.part.transfer(self.round, nth))
    }
}

impl Step {
    #[inline]
    fn place_of(&self, member: u32) -> u32 {
        match self.phase {
            Phase::Up(Tree::InOrder, _) => self.count - 1 - member,
            _ => Ring(self.count).behind(member, self.root),
        }
    }

    #[inline]
    fn member_at(&self, place: u32) -> u32 {
        match self.phase {
            Phase::Up(Tree::InOrder, _) => self.count - 1 - place,
            _ => Ring(self.count).ahead(place, self.root),
        }
    }
}

impl<'a> Part<'a> {
    #[inline]
    fn round(&self, round: u32) -> Option<Round<'a>> {
        let step = self.step;
        let Traffic { sends, mut receives } = match &step.pieces {
            Some(pieces) => pieces.traffic(&step.data, self.place, round),
            None => step.phase.traffic(step.count, self.place, round),
        };
        let mut left = 0..sends;
        if step.sparse {
            receives = self.nonempty_receives(round, receives);
            left.start =
                (0..sends).find(|&nth| self.transfer(round, nth).is_some()).unwrap_or(sends);
        }
        (receives > 0 || !left.is_empty()).then(|| Round {
            number: step.first_round + round,
            receives,
            work: Work::of(step, round),
            sends: Sends(Right(Left(ComputedSends { part: *self, round, left }))),
        })
    }

    /// Of `all` messages that the phase has for this member.
    fn nonempty_receives(&self, round: u32, all: u32) -> u32 {
        let (step, place) = (self.step, self.place);
        let is_sent = |from, payload| self.size(from, place, payload).is_some();
        let block = |first| Payload::Parts { first, count: 1 };
        (match step.phase {
            _ if all == 0 => 0,
            Phase::Direct(direct) => {
                let sources = direct.sources(step.count, place, round);
                sources.filter(|&from| is_sent(from, Payload::Block)).count()
            }
            Phase::Up(..) => (1..step.count).filter(|&from| is_sent(from, block(from))).count(),
            Phase::Down(..) => is_sent(0, block(place)).into(),
            _ => all as usize,
        }) as u32
    }

    #[inline]
    fn message(&self, round: u32, nth: u32) -> Message {
        match &self.step.pieces {
            Some(pieces) => pieces.message(&self.step.data, self.place, round),
            None => self.step.phase.message(self.step.count, self.place, round, nth),
        }
    }

    #[inline]
    fn transfer(&self, round: u32, nth: u32) -> Option<Transfer> {
        let Message { to, round, payload } = self.message(round, nth);
        Some(Transfer {
            bytes: self.size(self.place, to, payload)?,
            to: self.group[self.step.member_at(to) as usize],
            round: self.step.first_round + round,
        })
    }

    /// `None` if the message is left out.
    #[inline]
    fn size(&self, from: u32, to: u32, payload: Payload) -> Option<Bytes> {
        let step = self.step;
        let bytes = match (payload, self.sizes) {
            (Payload::All, _) => step.data.total,
            (Payload::Parts { first, count }, _) => {
                Some(step.data.size(first, count)).filter(|&bytes| bytes > 0 || !step.sparse)?
            }
            (Payload::Block, Sizes::PerPair(_)) => {
                Some(self.block(from, to)).filter(|&bytes| bytes > 0)?
            }
            (Payload::Block, _) => self.block(from, to),
            (Payload::Bit(bit), Sizes::Uniform(block)) => {
                let (count, span) = (step.count, 1 << bit);
                let blocks =
                    (count >> (bit + 1)) * span + (count & (2 * span - 1)).saturating_sub(span);
                u128::from(block.0) * u128::from(blocks)
            }
            (Payload::Bit(bit), _) => {
                forwarded(step.count, from, bit).map(|(from, to)| self.block(from, to)).sum()
            }
        };
        Some(Bytes(bytes.try_into().unwrap_or(u64::MAX)))
    }

    #[inline]
    fn block(&self, from: u32, to: u32) -> u128 {
        self.sizes.block(from, to, self.step.count).0.into()
    }
}

/// The blocks that `holder` forwards in round `bit` of Bruck's all-to-all, as source and destination.
fn forwarded(count: u32, holder: u32, bit: u32) -> impl Iterator<Item = (u32, u32)> {
    (1..count).filter(move |distance| distance >> bit & 1 == 1).map(move |distance| {
        let source = Ring(count).behind(holder, distance & ((1 << bit) - 1));
        (source, Ring(count).ahead(source, distance))
    })
}

#[cfg(test)]
mod tests;
