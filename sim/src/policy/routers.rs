//! What a policy may know of a machine's wiring.

use std::sync::Arc;

use super::{Dragonfly, Route};
use crate::ids::Address;
use crate::machine::{Nodes, PortGraph, Routes};
use crate::topology::Topology;
use crate::{LinkClass, Machine, RouterId};

/// A machine's routers and the links between them. Routers are numbered from 0, and those with nodes come first.
#[derive(Clone)]
pub struct Routers {
    graph: Arc<PortGraph>,
    routes: Routes,
    leaves: u32,
    nodes: Arc<Nodes>,
    /// By router, a number that it shares with those that it has a path to.
    components: Arc<[u32]>,
    dragonfly: Option<Arc<Dragonfly>>,
}

/// One direction of a link between two routers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The port by which it leaves.
    pub port: u32,
    /// The router that it leads to.
    pub to: RouterId,
    /// `Local` or `Global`.
    pub class: LinkClass,
}

impl Routers {
    pub(crate) fn new(machine: &Machine) -> Self {
        let dragonfly = match (&machine.topology, machine.routes()) {
            (Topology::Dragonfly(wiring), Routes::Formula(_)) => Some(wiring.clone()),
            _ => None,
        };
        Self {
            graph: machine.graph.clone(),
            routes: machine.routes().clone(),
            leaves: machine.wiring().leaves(),
            nodes: machine.nodes.clone(),
            components: machine.graph.components().into(),
            dragonfly,
        }
    }

    /// How many routers there are.
    pub fn count(&self) -> u32 {
        self.graph.routers().len() as u32
    }

    /// How many of them have nodes.
    pub fn leaves(&self) -> u32 {
        self.leaves
    }

    /// How many NICs there are.
    pub fn nics(&self) -> u32 {
        self.nodes.nic_count()
    }

    /// A NIC's number, below that.
    #[inline]
    pub fn number(&self, nic: Address) -> u32 {
        self.nodes.number(nic)
    }

    /// The working links from `router` to other routers.
    pub fn links(&self, router: RouterId) -> impl Iterator<Item = Link> {
        (0..self.graph.ports(router)).filter_map(move |port| {
            let link = self.graph.link(router, port)?;
            Some(Link { port, to: link.far?.router, class: link.kind.class })
        })
    }

    /// Whether `via` can be an intermediate from `router`: it has nodes, and faults have not cut it off.
    #[inline]
    pub fn reaches(&self, router: RouterId, via: RouterId) -> bool {
        via.0 < self.leaves && self.components[via.index()] == self.components[router.index()]
    }

    /// The next port of one fixed minimal path from `router` to the packet's [`target`](Route::target).
    /// If that is `router` itself or cannot be reached, it is a port that no router has.
    #[inline]
    pub fn minimal_port(&self, router: RouterId, route: &Route) -> u32 {
        match route.target() {
            _ if route.is_direct() => self.routes.direct_port(router, route.to),
            via if via == router || !self.reaches(router, via) => u32::MAX,
            via => self.routes.direct_port(router, Address::new(via, 0)),
        }
    }

    /// The most links on such a path.
    pub fn diameter(&self) -> u32 {
        self.routes.longest()
    }

    /// The arithmetic of a Dragonfly whose groups are fully connected, if this is one and nothing has failed.
    pub fn dragonfly(&self) -> Option<Arc<Dragonfly>> {
        self.dragonfly.clone()
    }
}
