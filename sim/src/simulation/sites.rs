//! Gives ranks their places and their NICs on a node.

use ahash::AHashMap;

use crate::protocol::Site;
use crate::{Binding, Machine, NodeId};

/// The sites of jobs that run at the same time, from the node of each rank.
pub(super) fn sites(machine: &Machine, nodes: &[Vec<NodeId>]) -> Vec<Vec<Site>> {
    let mut sharers = AHashMap::<NodeId, (u32, u32)>::new();
    nodes.iter().flatten().for_each(|node| sharers.entry(*node).or_default().1 += 1);
    let mut site = |node: NodeId| {
        let (taken, ranks) = sharers.entry(node).or_default();
        let (slot, ranks, nics) = (*taken, *ranks, machine.nodes.nics_of(node).len() as u32);
        *taken += 1;
        // A GPU keeps to its own NICs, even while others are idle.
        let ranks = if machine.settings.has_gpus() { machine.settings.node_ranks } else { ranks };
        // Where a node has more NICs than ranks, each rank has several.
        let (first, own, stride) = match machine.settings.binding {
            Binding::Block => {
                (slot * nics / ranks, (slot + 1) * nics / ranks - slot * nics / ranks, 1)
            }
            Binding::RoundRobin => {
                (slot % nics, nics.saturating_sub(slot).div_ceil(ranks), ranks.min(nics))
            }
        };
        let nic = machine.nodes.nic(node, first);
        Site { node, nic, slot: slot as u16, nics: own.max(1) as u8, nic_stride: stride as u8 }
    };
    nodes.iter().map(|job| job.iter().copied().map(&mut site).collect()).collect()
}

/// The same for a job that has its nodes to itself.
pub(super) fn own_sites(machine: &Machine, nodes: Vec<NodeId>) -> Vec<Site> {
    sites(machine, &[nodes]).concat()
}
