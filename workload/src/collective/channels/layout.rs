//! Who a member's neighbours are in each channel's ring and tree.
//!
//! A channel takes one path through each node's members. The paths are the rotations of a zigzag, forwards and backwards,
//! so that together they use every NIC equally. With a NIC for each member, the same holds for the links between members.

use std::sync::Arc;

use crate::collective::hardware::Hardware;
use crate::collective::nodes::{Nodes, Place};
use crate::ids::Rank;

#[derive(Debug)]
pub(super) struct Layout {
    members: u32,
    /// `None` if each member has a node of its own.
    nodes: Option<Arc<Nodes>>,
    /// The members on the nodes before each.
    before: Vec<u32>,
    hardware: Hardware,
}

/// A member's neighbours in a tree.
pub(super) struct Family {
    pub(super) parent: Option<Place>,
    pub(super) children: [Option<Place>; 3],
    pub(super) depth: u32,
}

impl Layout {
    pub(super) fn new(members: u32, nodes: Option<Arc<Nodes>>, hardware: Hardware) -> Self {
        let sizes = nodes.iter().flat_map(|nodes| &nodes.ranks).map(|ranks| ranks.len() as u32);
        let before = sizes.scan(0, |sum, size| Some(std::mem::replace(sum, *sum + size))).collect();
        Self { members, nodes, before, hardware }
    }

    pub(super) fn members(&self) -> u32 {
        self.members
    }

    pub(super) fn node_count(&self) -> u32 {
        self.nodes.as_ref().map_or(self.members, |nodes| nodes.count())
    }

    /// The sizes that nodes have, rising.
    pub(super) fn sizes(&self) -> &[u32] {
        self.nodes.as_ref().map_or(&[1], |nodes| &nodes.sizes)
    }

    fn largest(&self) -> u32 {
        self.sizes().last().copied().unwrap_or(1)
    }

    fn size(&self, node: u32) -> u32 {
        self.nodes.as_ref().map_or(1, |nodes| nodes.ranks[node as usize].len() as u32)
    }

    pub(super) fn place(&self, member: u32) -> Place {
        let alone = Place { node: member, local: 0 };
        self.nodes.as_ref().map_or(alone, |nodes| nodes.places[member as usize])
    }

    pub(super) fn rank(&self, Place { node, local }: Place, members: &[Rank]) -> Rank {
        match &self.nodes {
            Some(nodes) => nodes.ranks[node as usize][local as usize],
            None => members[node as usize],
        }
    }

    /// Its position if the members are counted node by node.
    pub(super) fn position(&self, Place { node, local }: Place) -> u32 {
        self.before.get(node as usize).map_or(node, |before| before + local)
    }

    pub(super) fn member_at(&self, position: u32) -> u32 {
        let Some(nodes) = &self.nodes else { return position };
        let node = self.before.partition_point(|&before| before <= position) - 1;
        nodes.members[node][(position - self.before[node]) as usize]
    }

    /// How many paths there are: no node has more than the one with the fewest members.
    pub(super) fn paths(&self) -> u32 {
        2 * self.rotations(self.sizes()[0])
    }

    /// Between nodes, NCCL finds one for each NIC.
    fn rotations(&self, size: u32) -> u32 {
        if self.node_count() == 1 { self.turning(size) } else { self.hardware.nics_of(size) }
    }

    /// The member at which a channel's zigzag begins: the first on one of the NICs.
    fn start(&self, channel: u32, size: u32) -> u32 {
        if self.hardware.shares_nics_in_blocks {
            (channel / 2 * self.turning(size)).div_ceil(self.rotations(size))
        } else {
            channel / 2
        }
    }

    /// About that of a tree.
    pub(super) fn depth(&self) -> u32 {
        self.largest() - 1 + self.node_count().ilog2()
    }

    /// The members that the zigzag goes through. A ring that closes within its node does so by way of the last.
    fn turning(&self, size: u32) -> u32 {
        if self.node_count() == 1 { size - 1 } else { size }
    }

    /// The member at this step of a channel's path through a node.
    fn at_step(&self, channel: u32, node: u32, step: u32) -> Place {
        let size = self.size(node);
        let (turning, step) =
            (self.turning(size), if channel % 2 == 1 { size - 1 - step } else { step });
        let offset = if step % 2 == 1 { step.div_ceil(2) } else { turning - step / 2 };
        let local = (self.start(channel, size) + offset) % turning;
        Place { node, local: if step == turning { step } else { local } }
    }

    fn step_of(&self, channel: u32, Place { node, local }: Place) -> u32 {
        let size = self.size(node);
        let turning = self.turning(size);
        let step = match (local + turning - self.start(channel, size)) % turning {
            _ if local == turning => local,
            0 => 0,
            offset if 2 * offset <= turning => 2 * offset - 1,
            offset => 2 * (turning - offset),
        };
        if channel % 2 == 1 { size - 1 - step } else { step }
    }

    pub(super) fn next(&self, channel: u32, place: Place) -> Place {
        match self.step_of(channel, place) + 1 {
            step if step < self.size(place.node) => self.at_step(channel, place.node, step),
            _ => self.at_step(channel, (place.node + 1) % self.node_count(), 0),
        }
    }

    pub(super) fn previous(&self, channel: u32, place: Place) -> Place {
        let earlier = (place.node + self.node_count() - 1) % self.node_count();
        match self.step_of(channel, place) {
            0 => self.at_step(channel, earlier, self.size(earlier) - 1),
            step => self.at_step(channel, place.node, step - 1),
        }
    }

    /// The path is a chain, whose first member stands for the node in one of two binary trees.
    pub(super) fn family(&self, channel: u32, place: Place) -> Family {
        let (step, node) = (self.step_of(channel, place), place.node);
        let tree = BinaryTree { nodes: self.node_count(), is_second: channel % 2 == 1 };
        let top = |node| self.at_step(channel, node, 0);
        let below = (step + 1 < self.size(node)).then(|| self.at_step(channel, node, step + 1));
        let depth =
            step + std::iter::successors(tree.parent(node), |&it| tree.parent(it)).count() as u32;
        if step > 0 {
            let parent = Some(self.at_step(channel, node, step - 1));
            return Family { parent, children: [below, None, None], depth };
        }
        let [left, right] = tree.children(node).map(|child| child.map(top));
        Family { parent: tree.parent(node).map(top), children: [left, right, below], depth }
    }
}

/// The leaves of the first are the inner nodes of the second.
#[derive(Clone, Copy)]
pub(super) struct BinaryTree {
    pub(super) nodes: u32,
    pub(super) is_second: bool,
}

impl BinaryTree {
    /// The second tree is the first mirrored, or for an odd number shifted by one. `shift` is that, or its inverse.
    fn renumbered(self, node: u32, shift: u32) -> u32 {
        match (self.is_second, self.nodes % 2) {
            (false, _) => node,
            (true, 0) => self.nodes - 1 - node,
            (true, _) => (node + shift) % self.nodes,
        }
    }

    pub(super) fn parent(self, node: u32) -> Option<u32> {
        let own = Some(self.renumbered(node, self.nodes - 1)).filter(|&own| own > 0)?;
        let bit = 1 << own.trailing_zeros();
        let above = (own - bit) | (2 * bit);
        Some(self.renumbered(if above < self.nodes { above } else { own - bit }, 1))
    }

    fn children(self, node: u32) -> [Option<u32>; 2] {
        let own = self.renumbered(node, self.nodes - 1);
        let half = if own == 0 { self.nodes } else { (1 << own.trailing_zeros()) / 2 };
        let farthest = half.min(self.nodes - 1 - own).checked_ilog2().map(|bits| own + (1 << bits));
        [(own > 0 && half > 0).then(|| own - half), farthest]
            .map(|child| Some(self.renumbered(child?, 1)))
    }
}
