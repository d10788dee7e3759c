//! NCCL's collectives: the data is divided among channels, each of which runs a pipeline of its own.

mod layout;
mod rounds;
#[cfg(test)]
mod tests;
mod tuning;

use std::sync::Arc;

use layout::Layout;
pub(super) use rounds::{ChannelRounds, ChannelSends};
use tuning::Protocol;
pub use tuning::StepCosts;
pub(super) use tuning::tree_is_quicker;

use super::nodes::Nodes;
use super::shape::Shape;
use super::{Algorithm, CollectiveKind};
use crate::units::{Bandwidth, Bytes};

const KIB: u128 = 1 << 10;
const MOST_CHANNELS: u32 = 64;
/// Beyond so many slices in a channel, they grow instead.
const MOST_SLICES: u128 = 1 << 16;
/// The most members that an all-to-all treats as one group.
const LARGEST_GROUP: u32 = 8;

/// How one collective runs on its channels.
#[derive(Debug)]
pub struct Channels {
    layout: Layout,
    pattern: Pattern,
    count: u32,
    /// The round numbers that each has.
    stride: u32,
    /// What each message has on the wire, unless it is one of an all-to-all.
    slice: Bytes,
    /// The data in that, without the protocol's flags.
    slice_data: Bytes,
    costs: StepCosts,
}

#[derive(Debug)]
enum Pattern {
    /// Each member sends so many slices, and `ahead` of them before it has received any.
    Ring { slices: u32, ahead: u32 },
    /// So many slices go once along the ring, from the root or towards it.
    Chain { slices: u32, root: u32, is_from_root: bool },
    /// So many slices go up a tree, and down again.
    Tree { slices: u32 },
    /// Groups of this size send to those at each of these distances.
    Groups { size: u32, distances: Vec<u32> },
}

impl Channels {
    /// `None` if the algorithm is not one of NCCL's.
    pub(super) fn new(
        algorithm: Algorithm,
        shape: &Shape,
        root: u32,
        nodes: Option<Arc<Nodes>>,
    ) -> Option<Self> {
        if !algorithm.has_channels() || shape.members == 1 {
            return None;
        }
        let (layout, is_tree) =
            (Layout::new(shape.members, nodes, *shape.hardware), algorithm == Algorithm::NcclTree);
        let (protocol, _) = tuning::quickest(shape, is_tree);
        let most = layout.paths().min(MOST_CHANNELS);
        let least_share = protocol.least_share(is_tree, shape.members);
        let count = (shape.data.total / least_share).clamp(1, most.into()) as u32;
        let share = shape.data.total.div_ceil(count.into());
        let (pattern, count, slice) = match shape.kind {
            CollectiveKind::Alltoall => {
                let (size, distances) = groups(&layout);
                let count = most.min(distances.len() as u32);
                (Pattern::Groups { size, distances }, count, 0)
            }
            _ if is_tree => {
                let slices = slices_of(share, protocol.tree_slice(share, &layout));
                (Pattern::Tree { slices }, count, share.div_ceil(slices.into()))
            }
            kind @ (CollectiveKind::Broadcast | CollectiveKind::Reduce) => {
                let slices = slices_of(share, protocol.slot());
                let is_from_root = kind == CollectiveKind::Broadcast;
                (
                    Pattern::Chain { slices, root, is_from_root },
                    count,
                    share.div_ceil(slices.into()),
                )
            }
            _ => {
                let (pattern, slice) = ring(shape, protocol, share);
                (pattern, count, slice)
            }
        };
        let stride = rounds::most(&pattern, &layout, count);
        // A chain or a tree passes a slice on while it is still arriving. A ring's steps follow each other.
        let channel_rate = match pattern {
            Pattern::Ring { .. } => tuning::channel_rate(shape.hardware, most),
            _ => Bandwidth::INFINITE,
        };
        let is_all_to_all = shape.kind == CollectiveKind::Alltoall;
        Some(Self {
            count: count.min(u32::MAX / stride),
            stride,
            slice: protocol.on_the_wire(slice),
            slice_data: Protocol::Simple.on_the_wire(slice),
            costs: if is_all_to_all {
                StepCosts { is_paired: true, ..StepCosts::OF_SENDS }
            } else {
                protocol.costs(is_tree, channel_rate)
            },
            layout,
            pattern,
        })
    }

    /// How many there are.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The one that has the round with this number.
    #[inline]
    pub fn of_round(&self, round: u32) -> u32 {
        round / self.stride
    }

    /// The data in one of its messages, without the flags that the protocol adds.
    pub fn data_in(&self, message: Bytes) -> Bytes {
        if message == self.slice { self.slice_data } else { message }
    }

    /// What NCCL's own work takes.
    #[inline]
    pub fn costs(&self) -> StepCosts {
        self.costs
    }
}

fn slices_of(bytes: u128, slice: u128) -> u32 {
    bytes.div_ceil(slice).clamp(1, MOST_SLICES) as u32
}

/// The pattern and the slice of a ring that carries `share` of the data.
fn ring(shape: &Shape, protocol: Protocol, share: u128) -> (Pattern, u128) {
    let halves = if matches!(shape.kind, CollectiveKind::Allreduce | CollectiveKind::Barrier) {
        2
    } else {
        1
    };
    let (steps, block) = (halves * (shape.members - 1), share.div_ceil(shape.members.into()));
    let (chunk, ahead) = protocol.ring_chunk(block);
    let loops = block.div_ceil(chunk).clamp(1, (MOST_SLICES / u128::from(steps)).max(1)) as u32;
    let (ahead, loops) = match shape.hardware.has_unlimited_buffers && loops > 1 {
        // Long slices wait longer for each other, which only more of them can hide.
        true => (2 * ahead, 1),
        false => (ahead, loops),
    };
    let in_step = ahead * loops;
    (Pattern::Ring { slices: steps * in_step, ahead }, block.div_ceil(in_step.into()))
}

/// The size of an all-to-all's groups, and their distances in NCCL's order: the triangular numbers, modulo a power of two.
fn groups(layout: &Layout) -> (u32, Vec<u32>) {
    let fits = |size: &u32| layout.sizes().iter().all(|node| node % size == 0);
    let size = (1..=LARGEST_GROUP).rev().find(fits).unwrap_or(1);
    let groups = layout.members() / size;
    let modulus = u64::from(groups.next_power_of_two());
    let distances = (0..modulus).map(|nth| (nth * (nth + 1) / 2 % modulus) as u32);
    (size, distances.filter(|&distance| distance < groups).collect())
}
