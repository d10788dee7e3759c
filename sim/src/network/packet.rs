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
    /// Three bytes in one word, since each field costs every hop a load and a store: from the lowest,
    /// the routers left behind, the global links crossed, and the flags.
    trail: u32,
}

impl Route {
    pub(crate) const DIRECT: RouterId = RouterId(u32::MAX);

    pub(crate) const NONMINIMAL: u32 = 1 << 16;
    /// The last hop was a deroute.
    pub(crate) const DEROUTED: u32 = 1 << 17;
    /// A congestion root has marked the packet.
    pub(crate) const MARKED: u32 = 1 << 18;
    /// The packet is the answer to a mark.
    pub(crate) const NOTIFICATION: u32 = 1 << 19;
    /// The packet took no credits for the link that it is on.
    pub(crate) const UNCOUNTED: u32 = 1 << 20;

    /// Where the two bits of [`hops_in_group`](Self::hops_in_group) begin.
    const IN_GROUP: u32 = 21;

    #[inline]
    pub(crate) fn new(from: Address, to: Address) -> Self {
        Self { from, to, via: Self::DIRECT, trail: 0 }
    }

    /// Routers left behind.
    #[inline]
    pub(crate) fn hops(&self) -> u8 {
        self.trail as u8
    }

    /// Global links crossed.
    #[inline]
    pub(crate) fn globals(&self) -> u8 {
        (self.trail >> 8) as u8
    }

    /// Local links crossed in the present Dragonfly group, if the routing counts them.
    #[inline]
    pub(crate) fn hops_in_group(&self) -> u8 {
        (self.trail >> Self::IN_GROUP & 3) as u8
    }

    #[inline]
    pub(crate) fn set_hops_in_group(&mut self, hops: u8) {
        self.trail = self.trail & !(3 << Self::IN_GROUP) | u32::from(hops) << Self::IN_GROUP;
    }

    #[inline]
    pub(crate) fn count(&mut self, hops: u8, globals: u8) {
        self.trail += u32::from(hops) | u32::from(globals) << 8;
    }

    /// Becomes `before`, one link on.
    #[inline]
    pub(crate) fn cross(&mut self, before: &Self, global: bool, counted: bool) {
        self.trail = before.trail & !Self::UNCOUNTED | if counted { 0 } else { Self::UNCOUNTED };
        self.count(1, global.into());
    }

    /// Whether any of the flags is set.
    #[inline]
    pub(crate) fn has(&self, flags: u32) -> bool {
        self.trail & flags != 0
    }

    #[inline]
    pub(crate) fn set(&mut self, flags: u32) {
        self.trail |= flags;
    }

    /// Clears a flag, and returns whether it was set.
    #[inline]
    pub(crate) fn take(&mut self, flag: u32) -> bool {
        let was_set = self.has(flag);
        self.trail &= !flag;
        was_set
    }

    #[inline]
    pub(crate) fn through(self, via: RouterId) -> Self {
        Self { via, ..self }
    }

    #[inline]
    pub(crate) fn detour(&mut self, via: RouterId) {
        self.via = via;
        self.set(Self::NONMINIMAL);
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
