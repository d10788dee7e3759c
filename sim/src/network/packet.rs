//! The packet, kept small because every hop copies it.

use tracewind_workload::Time;

use crate::RouterId;
use crate::ids::Address;

/// What a routing reads, and keeps, in a packet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Route {
    pub(crate) from: Address,
    pub(crate) to: Address,
    /// The intermediate router that the packet still has to reach, or [`Route::DIRECT`].
    pub(crate) via: RouterId,
    /// The deadlock class of the last link.
    pub(crate) class: u8,
    /// Routers left behind.
    pub(crate) hops: u8,
    /// Global links crossed.
    pub(crate) globals: u8,
    pub(crate) flags: u8,
}

impl Route {
    pub(crate) const DIRECT: RouterId = RouterId(u32::MAX);

    pub(crate) const NONMINIMAL: u8 = 1;
    /// The last hop was a deroute.
    pub(crate) const DEROUTED: u8 = 2;
    /// A congestion root has marked the packet.
    pub(crate) const MARKED: u8 = 4;
    /// The packet is the answer to a mark.
    pub(crate) const NOTIFICATION: u8 = 8;

    pub(crate) fn new(from: Address, to: Address) -> Self {
        Self { from, to, via: Self::DIRECT, ..Self::default() }
    }

    #[inline]
    pub(crate) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub(crate) fn detour(&mut self, via: RouterId) {
        self.via = via;
        self.flags |= Self::NONMINIMAL;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Packet {
    pub(crate) route: Route,
    /// The size on the wire.
    pub(crate) bytes: u32,
    /// Picoseconds from the first byte to the last. A slow link stretches it for the rest of the path.
    pub(crate) lag: u32,
    /// When it entered the network, as a [`Packet::stamp`].
    pub(crate) born: u32,
    /// Tells the receiver which message it belongs to.
    pub(crate) label: u32,
}

const _: () = assert!(size_of::<Packet>() == 32);

impl Packet {
    pub(crate) const STAMP_SHIFT: u32 = 10;

    /// A time to about a nanosecond. It wraps after four seconds, so only differences count.
    #[inline]
    pub(crate) fn stamp(time: Time) -> u32 {
        (time.0 >> Self::STAMP_SHIFT) as u32
    }
}
