//! What a member sends and receives in each round of a channel.

use std::ops::Range;

use super::layout::Layout;
use super::{Channels, Pattern};
use crate::collective::nodes::Place;
use crate::collective::{Sizes, Transfer};
use crate::ids::Rank;
use crate::units::Bytes;

/// The slices that can be under way between two members of a tree, on their way up and down again.
const TREE_WINDOW: u32 = 4;
/// A chain's receiver frees so many of its slots at a time, and has twice as many.
const FREED: u32 = 4;

/// One member's part in the channels.
#[derive(Clone, Copy, Debug)]
struct Part<'a> {
    channels: &'a Channels,
    members: &'a [Rank],
    sizes: &'a Sizes,
    member: u32,
}

#[derive(Clone, Debug)]
pub(in crate::collective) struct ChannelRounds<'a> {
    part: Part<'a>,
    numbers: Range<u32>,
}

#[derive(Clone, Debug)]
pub(in crate::collective) struct ChannelSends<'a> {
    part: Part<'a>,
    number: u32,
    left: Range<u32>,
}

/// The most rounds that a member has in one of `channels`.
pub(super) fn most(pattern: &Pattern, layout: &Layout, channels: u32) -> u32 {
    match *pattern {
        Pattern::Ring { slices, ahead } => slices + ahead - 1,
        Pattern::Chain { slices, .. } => slices + 1,
        Pattern::Tree { slices } => slices + 1 + TREE_WINDOW * (layout.depth() + 1),
        Pattern::Groups { ref distances, .. } => (distances.len() as u32).div_ceil(channels),
    }
}

impl Channels {
    /// A member's rounds in some channels, one channel after another.
    pub(in crate::collective) fn rounds<'a>(
        &'a self,
        channels: Range<u32>,
        (members, member): (&'a [Rank], u32),
        sizes: &'a Sizes,
    ) -> ChannelRounds<'a> {
        let numbers = channels.start * self.stride..channels.end * self.stride;
        ChannelRounds { part: Part { channels: self, members, sizes, member }, numbers }
    }
}

impl<'a> Iterator for ChannelRounds<'a> {
    /// A round's number, its receives and its sends.
    type Item = (u32, u32, ChannelSends<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let part = self.part;
        while let Some(number) = self.numbers.next() {
            let mut left = 0..part.most_sends();
            left.start =
                left.clone().find(|&nth| part.transfer(number, nth).is_some()).unwrap_or(left.end);
            let receives = part.receives(number);
            if receives > 0 || !left.is_empty() {
                return Some((number, receives, ChannelSends { part, number, left }));
            }
            self.numbers.start = part.after_idle(number);
        }
        None
    }
}

impl Iterator for ChannelSends<'_> {
    type Item = Transfer;

    fn next(&mut self) -> Option<Transfer> {
        self.left.find_map(|nth| self.part.transfer(self.number, nth))
    }
}

/// The round in which a member of a tree gets its first slice from above.
fn first_from_above(depth: u32) -> u32 {
    TREE_WINDOW * depth
}

/// Whether a chain's receiver frees slots once it has so many of the `slices`.
fn frees_slots(received: u32, slices: u32) -> bool {
    received > 0 && received.is_multiple_of(FREED) && received + FREED < slices
}

impl Part<'_> {
    fn most_sends(&self) -> u32 {
        match self.channels.pattern {
            Pattern::Ring { .. } => 1,
            Pattern::Chain { .. } => 2,
            Pattern::Tree { .. } => 4,
            Pattern::Groups { size, .. } => size,
        }
    }

    /// The next round that can have work after one that has none. In a deep tree, most rounds of a member have none.
    fn after_idle(&self, number: u32) -> u32 {
        let Channels { layout, pattern: Pattern::Tree { slices }, stride, .. } = self.channels
        else {
            return number + 1;
        };
        let (channel, round) = (number / stride, number % stride);
        let down = first_from_above(layout.family(channel, layout.place(self.member)).depth);
        let next = match round {
            _ if round < *slices => round + 1,
            _ if round < down + slices => down.max(round + 1),
            _ => *stride,
        };
        channel * stride + next
    }

    /// Whether the member is the first of its chain, and whether the last.
    fn ends(&self, channel: u32, root: u32, is_from_root: bool) -> [bool; 2] {
        let layout = &self.channels.layout;
        let (own, root) = (layout.place(self.member), layout.place(root));
        if is_from_root {
            [own == root, layout.next(channel, own) == root]
        } else {
            [layout.previous(channel, own) == root, own == root]
        }
    }

    fn receives(&self, number: u32) -> u32 {
        let Channels { layout, pattern, stride, .. } = self.channels;
        let (channel, round) = (number / stride, number % stride);
        match *pattern {
            Pattern::Ring { ahead, .. } => (round + 1 >= ahead).into(),
            Pattern::Chain { slices, root, is_from_root } => {
                let [is_first, is_last] = self.ends(channel, root, is_from_root);
                u32::from(!is_first && round < slices)
                    + u32::from(!is_last && frees_slots(round.saturating_sub(FREED), slices))
            }
            Pattern::Tree { slices } => {
                let family = layout.family(channel, layout.place(self.member));
                let from_below =
                    if round < slices { family.children.iter().flatten().count() } else { 0 };
                let slice = round.checked_sub(first_from_above(family.depth));
                from_below as u32
                    + u32::from(family.parent.is_some() && slice.is_some_and(|it| it < slices))
            }
            Pattern::Groups { size, .. } => {
                let sources = (0..size).filter_map(|nth| self.peer(channel, round, nth, false));
                sources.filter(|&from| self.block(from, self.member).is_some()).count() as u32
            }
        }
    }

    fn transfer(&self, number: u32, nth: u32) -> Option<Transfer> {
        let &Channels { ref layout, ref pattern, stride, slice, .. } = self.channels;
        let (channel, round, own) = (number / stride, number % stride, layout.place(self.member));
        let (to, round, bytes): (Place, _, _) = match *pattern {
            Pattern::Ring { slices, ahead } => {
                (round < slices).then(|| (layout.next(channel, own), round + ahead - 1, slice))?
            }
            Pattern::Chain { slices, root, is_from_root } => {
                match (nth, self.ends(channel, root, is_from_root)) {
                    (0, [_, false]) => (layout.next(channel, own), round.checked_sub(1)?, slice),
                    (1, [false, _]) if frees_slots(round, slices) => {
                        (layout.previous(channel, own), round + FREED, Bytes(0))
                    }
                    _ => return None,
                }
            }
            Pattern::Tree { slices } => {
                let family = layout.family(channel, own);
                let sent = |first| round.checked_sub(first + 1).filter(|&slice| slice < slices);
                match nth.checked_sub(1) {
                    None => (family.parent?, sent(0)?, slice),
                    Some(child) => {
                        let slice_number = sent(first_from_above(family.depth))?;
                        (
                            family.children[child as usize]?,
                            first_from_above(family.depth + 1) + slice_number,
                            slice,
                        )
                    }
                }
            }
            Pattern::Groups { .. } => {
                let to = self.peer(channel, round, nth, true)?;
                (layout.place(to), round, self.block(self.member, to)?)
            }
        };
        Some(Transfer { to: layout.rank(to, self.members), round: channel * stride + round, bytes })
    }

    /// In an all-to-all, the `nth` member that it sends to in a round, or receives from.
    fn peer(&self, channel: u32, round: u32, nth: u32, is_target: bool) -> Option<u32> {
        let Channels { layout, pattern: Pattern::Groups { size, distances }, count, .. } =
            self.channels
        else {
            return None;
        };
        let (distance, groups) =
            (*distances.get((round * count + channel) as usize)?, distances.len() as u32);
        let (distance, nth) =
            if is_target { (distance, nth) } else { (groups - distance, size - nth) };
        let own = layout.position(layout.place(self.member));
        let other = (own / size + distance) % groups * size + (own + nth) % size;
        (other != own).then(|| layout.member_at(other))
    }

    fn block(&self, from: u32, to: u32) -> Option<Bytes> {
        let block = self.sizes.block(from, to, self.members.len() as u32);
        (block > Bytes(0) || !matches!(self.sizes, Sizes::PerPair(_))).then_some(block)
    }
}
