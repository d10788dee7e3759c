//! Identifiers of the machine's parts.

use tracewind_workload::id;

id! {
    /// A job's position among those of a run.
    pub JobId
}

id! {
    /// A compute node.
    pub NodeId
}

id! {
    /// A router, or a switch of a fat-tree.
    pub RouterId
}

/// A NIC, as the router and port that it hangs on, so that routing needs no division to find either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Address(u32);

impl Address {
    const PORT_BITS: u32 = 12;
    pub(crate) const MAX_PORTS: u64 = 1 << Self::PORT_BITS;
    pub(crate) const MAX_ROUTERS: u64 = 1 << (32 - Self::PORT_BITS);

    pub(crate) fn new(router: RouterId, port: u32) -> Self {
        Self(router.0 << Self::PORT_BITS | port)
    }

    #[inline]
    pub(crate) fn router(self) -> RouterId {
        RouterId(self.0 >> Self::PORT_BITS)
    }

    #[inline]
    pub(crate) fn port(self) -> u32 {
        self.0 & ((1 << Self::PORT_BITS) - 1)
    }

    /// A key for the flow from this NIC to another.
    #[inline]
    pub(crate) fn pair(self, to: Self) -> u64 {
        u64::from(self.0) << 32 | u64::from(to.0)
    }

    /// The NIC's position among all, where each router has `terminals` of them.
    #[inline]
    pub(crate) fn number(self, terminals: u32) -> u32 {
        self.router().0 * terminals + self.port()
    }
}
