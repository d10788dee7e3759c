//! How a machine is divided into shards, each of which one thread can simulate.

use super::Key;
use crate::{Machine, NodeId, RouterId};

/// The shard of a router or a node, and its number there.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Home(u32);

impl Home {
    #[inline]
    pub(crate) fn new(shard: u8, unit: u32) -> Self {
        Self(unit << (Key::UNIT - 32) | u32::from(shard))
    }

    #[inline]
    pub(crate) fn shard(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub(crate) fn unit(self) -> u32 {
        self.0 >> (Key::UNIT - 32)
    }
}

pub(crate) struct Layout {
    /// By router.
    pub(super) homes: Vec<Home>,
    /// Per shard, its routers in rising order. Those with nodes thus come first.
    routers: Vec<Vec<RouterId>>,
}

impl Layout {
    /// Blocks are dealt out in turn, so that a job on part of the machine still loads every shard.
    pub(crate) fn new(machine: &Machine, shards: usize) -> Self {
        let wiring = machine.wiring();
        let mut routers = vec![Vec::new(); shards];
        let homes = machine.routers().map(|router| {
            let shard = wiring.block(router) as usize % shards;
            routers[shard].push(router);
            Home::new(shard as u8, routers[shard].len() as u32 - 1)
        });
        Self { homes: homes.collect(), routers }
    }

    pub(crate) fn shards(&self) -> usize {
        self.routers.len()
    }

    /// The most routers in a shard.
    pub(super) fn widest(&self) -> u32 {
        self.routers.iter().map(Vec::len).max().unwrap_or(0) as u32
    }

    #[inline]
    pub(crate) fn home(&self, router: RouterId) -> (u8, u32) {
        let home = self.homes[router.index()];
        (home.shard(), home.unit())
    }

    /// A node's shard, and its number there.
    pub(crate) fn node_home(&self, machine: &Machine, node: NodeId) -> (u8, u32) {
        let per_router = machine.nodes_per_router();
        let (shard, router) = self.home(RouterId(node.0 / per_router));
        (shard, router * per_router + node.0 % per_router)
    }

    pub(crate) fn routers(&self, shard: u8) -> &[RouterId] {
        &self.routers[usize::from(shard)]
    }
}
