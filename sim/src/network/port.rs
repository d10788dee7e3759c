//! One output port, and the link that leaves it.

use tracewind_workload::{Bandwidth, Bytes, Time, id};

use super::arbiter::Ring;
use super::{Home, Key};
use crate::LinkClass;

id! {
    /// A port's position among those of one [`Outputs`](super::Outputs).
    pub(crate) PortId
}

impl PortId {
    /// A later port of the same router or node.
    #[inline]
    pub(crate) fn plus(self, ports: u32) -> Self {
        Self(self.0 + ports)
    }
}

/// A link's picoseconds per byte, with 32 bits of fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pace(u64);

impl Pace {
    pub(crate) fn new(bandwidth: Bandwidth) -> Self {
        Self(bandwidth.time_for(Bytes(1 << 32)).0)
    }

    /// The same for a packet on a link, which the plan has found to take under 2³² ps.
    #[inline]
    pub(crate) fn packet_time(self, bytes: u32) -> Time {
        Time((self.0 * u64::from(bytes) + (1 << 31)) >> 32)
    }

    #[inline]
    pub(crate) fn time_for(self, bytes: impl Into<u64>) -> Time {
        Time(((u128::from(self.0) * u128::from(bytes.into()) + (1 << 31)) >> 32) as u64)
    }
}

/// What many links have in common. A machine has only a few kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(32))]
pub(crate) struct Wire {
    pub(crate) class: LinkClass,
    pub(crate) pace: Pace,
    /// From a packet's start to its arrival at the far end, and likewise for a credit.
    pub(crate) delay: Time,
    /// The bytes under way while the link is busy and nothing queues behind it.
    pub(crate) in_flight: u32,
    /// The buffer of each lane at the far end.
    pub(crate) capacity: u32,
    /// A lane with more credits does not count its packets; see [`Plan::ample`](super::Plan::ample).
    pub(crate) ample: u32,
}

impl Wire {
    /// The capacity of a port that needs no credits. Each packet's are handed back at once.
    pub(crate) const UNLIMITED: u32 = u32::MAX;

    pub(crate) fn new(class: LinkClass, bandwidth: Bandwidth, delay: Time, capacity: u32) -> Self {
        Self {
            class,
            pace: Pace::new(bandwidth),
            delay,
            in_flight: 0,
            capacity,
            ample: Self::UNLIMITED,
        }
    }
}

/// A link's far end: a port of a router, or a NIC of a node.
#[derive(Clone, Copy, Default)]
pub(crate) struct Peer {
    pub(crate) home: Home,
    pub(crate) port: u32,
}

impl Peer {
    #[inline]
    pub(crate) fn key(self) -> Key {
        Key::new(self.home.unit(), self.port)
    }
}

/// What will next serve a port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    /// Whatever comes to wait for it.
    OnDemand,
    /// An event, when it falls idle.
    Scheduled,
    /// A credit, which all its packets wait for.
    Stalled,
}

/// What a hop touches of a port. Two share a cache line, since a hop's cost is mostly its misses.
#[repr(align(32))]
pub(crate) struct Port {
    /// When the last packet that was granted will have left.
    pub(crate) busy_until: Time,
    pub(crate) bytes: u64,
    /// Packets that wait for the port.
    pub(crate) waiting: u32,
    pub(super) ring: Ring,
    peer_home: Home,
    peer_port: u16,
    /// Its place among the kinds of wire.
    pub(super) wire: u8,
    pub(crate) service: Service,
}

const _: () = assert!(size_of::<Port>() == 32);

impl Port {
    pub(super) fn new(wire: u8, peer: Peer) -> Self {
        Self {
            busy_until: Time::ZERO,
            bytes: 0,
            waiting: 0,
            ring: Ring::EMPTY,
            peer_home: peer.home,
            peer_port: peer.port as u16,
            wire,
            service: Service::OnDemand,
        }
    }

    #[inline]
    pub(crate) fn peer(&self) -> Peer {
        Peer { home: self.peer_home, port: self.peer_port.into() }
    }
}
