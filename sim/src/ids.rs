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
pub struct Address(u32);

impl Address {
    const PORT_BITS: u32 = 12;
    pub(crate) const MAX_PORTS: u64 = 1 << Self::PORT_BITS;
    pub(crate) const MAX_ROUTERS: u64 = 1 << (32 - Self::PORT_BITS);

    pub(crate) fn new(router: RouterId, port: u32) -> Self {
        Self(router.0 << Self::PORT_BITS | port)
    }

    /// Its router.
    #[inline]
    pub fn router(self) -> RouterId {
        RouterId(self.0 >> Self::PORT_BITS)
    }

    /// The router's port that leads to it.
    #[inline]
    pub fn port(self) -> u32 {
        self.0 & ((1 << Self::PORT_BITS) - 1)
    }

    /// A number that tells NICs apart, for hashing.
    #[inline]
    pub(crate) fn bits(self) -> u32 {
        self.0
    }

    /// The NIC's position among all, where each router has `terminals` of them.
    #[inline]
    pub fn number(self, terminals: u32) -> u32 {
        self.router().0 * terminals + self.port()
    }
}

id! {
    /// A part of the machine that one thread can simulate.
    pub(crate) ShardId
}

id! {
    /// A NIC's position among those of its shard. A node's shared memory counts as one more.
    pub(crate) NicId
}

id! {
    /// What a fabric knows a message by while it is in flight.
    pub(crate) Label
}

id! {
    /// A message that is due at a NIC or is leaving it.
    pub(crate) TransferId
}

id! {
    /// A timer that has been set. Only its owner knows what it stands for.
    pub(crate) TimerId
}

id! {
    /// The sending end of an open connection.
    pub(crate) ConnectionId
}

id! {
    /// An acknowledgement that is about to be sent, or to be read.
    pub(crate) AnswerId
}

/// A traffic class's position among those of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TrafficClass(pub(crate) u8);
