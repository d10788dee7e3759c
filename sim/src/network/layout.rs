//! How a machine is divided into shards, each of which one thread can simulate.

use super::PortId;
use crate::ids::{Address, NicId, ShardId};
use crate::{Machine, Model, RouterId};

/// Where a router is simulated.
#[derive(Clone, Copy)]
struct Place {
    shard: ShardId,
    /// Its position among the shard's routers.
    unit: u32,
    first_port: PortId,
}

/// A shard has its routers' ports, then those of its NICs, then one for each node's memory.
#[derive(Clone, Default)]
struct Share {
    /// In rising order. Those with nodes thus come first.
    routers: Vec<RouterId>,
    router_ports: u32,
}

pub(crate) struct Layout {
    /// By router.
    places: Vec<Place>,
    shards: Vec<Share>,
    /// The NICs on each router that has any.
    terminals: u32,
    leaves: u32,
}

impl Layout {
    /// Blocks are dealt out in turn, so that a job on part of the machine still loads every shard.
    pub(crate) fn new(machine: &Machine, shards: usize) -> Self {
        let wiring = machine.wiring();
        let mut shares = vec![Share::default(); shards];
        let places = machine.routers().map(|router| {
            let shard = ShardId(wiring.block(router) % shards as u32);
            let share = &mut shares[shard.index()];
            let place = Place {
                shard,
                unit: share.routers.len() as u32,
                first_port: PortId(share.router_ports),
            };
            share.routers.push(router);
            share.router_ports += machine.graph.ports(router);
            place
        });
        Self {
            places: places.collect(),
            shards: shares,
            terminals: wiring.terminals(),
            leaves: wiring.leaves(),
        }
    }

    pub(crate) fn shards(&self) -> impl ExactSizeIterator<Item = ShardId> + use<> {
        (0..self.shards.len() as u32).map(ShardId)
    }

    /// The most routers in a shard.
    pub(super) fn widest(&self) -> u32 {
        self.shards.iter().map(|share| share.routers.len()).max().unwrap_or(0) as u32
    }

    #[inline]
    pub(crate) fn shard(&self, router: RouterId) -> ShardId {
        self.places[router.index()].shard
    }

    #[inline]
    pub(super) fn unit(&self, router: RouterId) -> u32 {
        self.places[router.index()].unit
    }

    pub(super) fn port(&self, router: RouterId, port: u32) -> PortId {
        self.places[router.index()].first_port.plus(port)
    }

    pub(super) fn routers(&self, shard: ShardId) -> &[RouterId] {
        &self.shards[shard.index()].routers
    }

    /// A shard's NICs, by [`NicId`].
    pub(crate) fn nics(&self, shard: ShardId) -> impl Iterator<Item = Address> {
        let leaves = self.routers(shard).iter().take_while(|router| router.0 < self.leaves);
        leaves.flat_map(|&router| (0..self.terminals).map(move |port| Address::new(router, port)))
    }

    #[inline]
    pub(crate) fn nic(&self, address: Address) -> NicId {
        self.nic_at(self.unit(address.router()), address.port())
    }

    #[inline]
    pub(crate) fn nic_at(&self, unit: u32, port: u32) -> NicId {
        NicId(unit * self.terminals + port)
    }

    /// The port of a shard's first NIC.
    pub(crate) fn first_nic_port(&self, shard: ShardId) -> PortId {
        PortId(self.shards[shard.index()].router_ports)
    }

    pub(super) fn nic_port(&self, address: Address) -> PortId {
        self.first_nic_port(self.shard(address.router())).plus(self.nic(address).0)
    }
}

/// The shards for a run of about `packets` packets among `nodes` nodes, given at most `threads`.
pub(crate) fn shards_for(
    machine: &Machine,
    threads: usize,
    nodes: u64,
    packets: impl FnOnce() -> u64,
) -> usize {
    if threads < 2 || nodes < 512 || machine.settings.model != Model::Packet || packets() < 500_000
    {
        return 1;
    }
    // Threads wait for each other by spinning, so there must be a core for each.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    threads.min(cores).min(nodes as usize / 256).min(16)
}
