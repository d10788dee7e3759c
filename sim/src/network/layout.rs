//! How a machine is divided into shards, each of which one thread can simulate.

use crate::{Machine, NodeId, RouterId};

pub(crate) struct Layout {
    /// Per router, its shard and its number there.
    homes: Vec<(u8, u32)>,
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
            (shard as u8, routers[shard].len() as u32 - 1)
        });
        Self { homes: homes.collect(), routers }
    }

    pub(crate) fn shards(&self) -> usize {
        self.routers.len()
    }

    #[inline]
    pub(crate) fn home(&self, router: RouterId) -> (u8, u32) {
        self.homes[router.index()]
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
