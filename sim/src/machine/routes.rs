//! How the way from a router to a NIC is found.

use std::sync::Arc;

use super::{Forwarding, Nodes, Paths};
use crate::RouterId;
use crate::ids::Address;
use crate::topology::Formula;

#[derive(Clone)]
pub(crate) enum Routes {
    Formula(Arc<dyn Formula>),
    Paths(Arc<Paths>),
    Forwarding(Arc<Forwarding>, Arc<Nodes>),
}

impl Routes {
    /// The next port of one fixed route, without a detour, to a NIC on another router.
    #[inline]
    pub(crate) fn direct_port(&self, router: RouterId, to: Address) -> u32 {
        match self {
            Self::Formula(wiring) => wiring.direct_port(router, to),
            Self::Paths(paths) => paths.ports(router, to.router(), 0).pick(|_| 0),
            Self::Forwarding(tables, nodes) => tables.port(router, nodes.number(to)),
        }
    }

    /// The most links between routers on such a route.
    pub(crate) fn longest(&self) -> u32 {
        match self {
            Self::Formula(wiring) => wiring.diameter(),
            Self::Paths(paths) => paths.longest,
            Self::Forwarding(tables, _) => tables.longest,
        }
    }

    /// The memory of its tables.
    pub(crate) fn bytes(&self) -> u64 {
        match self {
            Self::Formula(_) => 0,
            Self::Paths(paths) => paths.bytes(),
            Self::Forwarding(tables, _) => tables.bytes(),
        }
    }
}
