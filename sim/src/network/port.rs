//! One output port, and the link that leaves it.

use tracewind_workload::{Bandwidth, Bytes, Time, id};

use super::arbiter::Ring;
use crate::events::Key;
use crate::{LinkClass, RouterId};

id! {
    /// A port's position among those of one [`Outputs`](super::Outputs).
    pub(crate) PortId
}

impl PortId {
    /// A later port of the same router.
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

    /// The same for a packet on a link, which the configuration has found to take under 2³² ps.
    #[inline]
    pub(crate) fn packet_time(self, bytes: u32) -> Time {
        Time((self.0 * u64::from(bytes) + (1 << 31)) >> 32)
    }

    /// How many times slower it is than `other`.
    #[inline]
    pub(crate) fn ratio(self, other: Self) -> f64 {
        self.0 as f64 / other.0.max(1) as f64
    }

    pub(super) fn bytes_in(self, time: Time) -> u64 {
        ((u128::from(time.0) << 32) / u128::from(self.0.max(1))) as u64
    }

    #[inline]
    pub(crate) fn time_for(self, bytes: impl Into<u64>) -> Time {
        Time(((u128::from(self.0) * u128::from(bytes.into()) + (1 << 31)) >> 32) as u64)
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

/// A link's far end.
#[derive(Clone, Copy, Default)]
pub(super) struct Peer {
    /// The key of an arrival there.
    pub(super) key: Key,
    /// The port that sends the other way, in the far end's shard.
    pub(super) port: PortId,
    pub(super) router: RouterId,
}

/// What a hop touches of a port, in one cache line.
#[repr(align(64))]
pub(crate) struct Port {
    /// When the last packet that was granted will have left.
    pub(crate) busy_until: Time,
    pub(super) bytes: u64,
    pub(crate) pace: Pace,
    /// From a packet's start to its arrival at the far end, and likewise for a credit.
    pub(super) delay: Time,
    pub(super) peer: Peer,
    /// Packets that wait for the port.
    pub(crate) waiting: u32,
    pub(super) ring: Ring,
    /// A lane with more credits does not count its packets. It is 0 where the far end takes everything.
    pub(super) counting_threshold: u32,
    pub(super) peer_shard: u8,
    pub(super) class: LinkClass,
    pub(crate) service: Service,
}

const _: () = assert!(size_of::<Port>() == 64);

/// What a port needs only when packets wait for it.
#[derive(Clone, Copy, Default)]
pub(super) struct ColdPort {
    /// The key of its own events.
    pub(super) key: Key,
    /// The buffer of each lane at the far end.
    pub(super) capacity: u32,
    pub(super) stalled_since: Time,
    pub(super) stalled: Time,
}

impl Port {
    /// One whose far end takes everything, and is yet to be given.
    pub(super) fn new(class: LinkClass, bandwidth: Bandwidth) -> Self {
        Self {
            busy_until: Time::ZERO,
            bytes: 0,
            pace: Pace::new(bandwidth),
            delay: Time::ZERO,
            peer: Peer::default(),
            waiting: 0,
            ring: Ring::default(),
            counting_threshold: 0,
            peer_shard: 0,
            class,
            service: Service::OnDemand,
        }
    }
}

/// Which is later cannot be predicted, so it must not become a branch.
#[inline(always)]
pub(super) fn later(a: Time, b: Time) -> Time {
    // A plain comparison would be seen as a maximum, which loses the hint.
    std::hint::select_unpredictable(a.0.wrapping_sub(b.0) as i64 > 0, a, b)
}

/// A packet's leave to enter a link.
#[derive(Clone, Copy)]
pub(crate) struct Reserved {
    /// Whether the packet took credits.
    pub(crate) counted: bool,
    /// The room that its lane has left.
    pub(crate) room: u32,
}

impl Reserved {
    pub(super) const UNLIMITED: Self = Self { counted: false, room: u32::MAX };
}
