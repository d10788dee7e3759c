//! A packet. It stays in one place from its NIC to its destination, and events and queues hold its id.

use std::hint::select_unpredictable;

use tracewind_workload::{Time, id};

use crate::RouterId;
use crate::ids::{Address, Label};
use crate::queueing::Lane;
use crate::slab::Maybe;

id! {
    /// A packet in the network of one shard.
    pub(crate) PacketId
}

/// What a routing reads, and keeps, in a packet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Route {
    pub(crate) from: Address,
    pub(crate) to: Address,
    /// The intermediate router that the packet still has to reach.
    via: Maybe<RouterId>,
    /// Routers left behind.
    pub(crate) hops: u8,
    /// Global links crossed.
    pub(crate) globals: u8,
    /// Whether it has left the shortest paths.
    pub nonminimal: bool,
    /// The routing's own memory from one hop to the next. It begins as 0.
    pub state: u8,
}

impl Route {
    #[inline]
    pub(crate) fn new(from: Address, to: Address) -> Self {
        Self { from, to, ..Self::default() }
    }

    /// The router at which the packet entered.
    #[inline]
    pub fn source(&self) -> RouterId {
        self.from.router()
    }

    /// The router at which it leaves.
    #[inline]
    pub fn destination(&self) -> RouterId {
        self.to.router()
    }

    /// The NIC that sent it.
    #[inline]
    pub fn source_nic(&self) -> Address {
        self.from
    }

    /// The NIC that it is for.
    #[inline]
    pub fn destination_nic(&self) -> Address {
        self.to
    }

    /// A number that is the same for all packets from one NIC to another, and for no others.
    #[inline]
    pub fn flow(&self) -> u64 {
        u64::from(self.from.bits()) << 32 | u64::from(self.to.bits())
    }

    /// The links between routers that it has crossed.
    #[inline]
    pub fn hops(&self) -> u8 {
        self.hops
    }

    /// The global links among them.
    #[inline]
    pub fn globals(&self) -> u8 {
        self.globals
    }

    /// Whether it has no intermediate ahead.
    #[inline]
    pub fn is_direct(&self) -> bool {
        self.via == Maybe::NONE
    }

    /// Whether `router` is the intermediate.
    #[inline]
    pub fn is_via(&self, router: RouterId) -> bool {
        self.via == Maybe::some(router)
    }

    /// The intermediate if there is one, and else the destination's router.
    #[inline]
    pub fn target(&self) -> RouterId {
        self.via.or(self.to.router())
    }

    /// Forgets the intermediate if it has been `reached`, which cannot be predicted.
    #[inline]
    pub fn pass_via_if(&mut self, reached: bool) {
        self.via = select_unpredictable(reached, Maybe::NONE, self.via);
    }

    /// Makes a router that has nodes the intermediate.
    #[inline]
    pub fn go_via(&mut self, via: RouterId) {
        self.via = Maybe::some(via);
    }

    /// The same for an intermediate off the shortest paths.
    #[inline]
    pub fn detour(&mut self, via: RouterId) {
        self.go_via(via);
        self.nonminimal = true;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// Of a message's packets, one after the first.
    #[default]
    Later,
    First,
    /// The answer to a mark, or an acknowledgement. It belongs to no message.
    Answer,
    /// All but its header is lost.
    Trimmed,
}

impl Role {
    #[inline]
    pub(crate) fn has_data(self) -> bool {
        matches!(self, Self::Later | Self::First)
    }
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Packet {
    pub(crate) route: Route,
    /// The size on the wire.
    pub(crate) bytes: u32,
    /// Its queue at the far end of the link that it last entered.
    pub(crate) lane: Lane,
    /// When its last byte is there. A slow link stretches a packet for the rest of its path.
    pub(crate) tail: Time,
    /// When it was made, by the nodes' clock.
    pub(crate) born: Time,
    /// The latencies of the links and switches that it has crossed.
    pub(crate) latency: Time,
    /// Its picoseconds on the slowest of those links.
    pub(crate) slowest: u32,
    /// Its message, and the packets that follow it there. Only the low bits of that number are kept.
    pub(crate) label: Label,
    pub(crate) following: u32,
    pub(crate) role: Role,
    /// Whether it took credits for its present queue.
    pub(crate) counted: bool,
    /// A switch has marked it as congested.
    pub(crate) marked: bool,
    /// What its sender gives a routing that hashes, to spread packets over the paths.
    pub(crate) entropy: u8,
}

const _: () = assert!(size_of::<Packet>() == 64);
