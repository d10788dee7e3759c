//! What a routing sees of one router.

use tracewind_workload::Time;

use super::{Move, Outputs, PortId, Route};
use crate::RouterId;
use crate::queueing::{Lane, Queues};
use crate::random::Stream;

/// One router's congestion, read-only, and its random stream.
pub struct View<'a> {
    pub(super) router: RouterId,
    pub(super) now: Time,
    pub(super) random: &'a mut Stream,
    pub(super) outputs: &'a Outputs,
    pub(super) queues: &'a Queues,
    pub(super) first_port: PortId,
    pub(super) entropy: u8,
    /// The first virtual channel of the packet's traffic class, and a mask that is 0 if that has only one.
    pub(super) first_channel: u8,
    pub(super) channel_mask: u8,
    /// The packet's size.
    pub(super) bytes: u32,
    /// An output that falls idle by then grants at once. `None` while the packet's input is busy.
    pub(super) deadline: Option<Time>,
}

impl View<'_> {
    /// The router at which the packet is.
    #[inline]
    pub fn router(&self) -> RouterId {
        self.router
    }

    /// The time of the decision.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// A number below `bound` from the router's own random stream, which follows the setting `seed`.
    #[inline]
    pub fn random(&mut self, bound: u32) -> u32 {
        self.random.below(bound)
    }

    /// What the packet's sender has chosen for a routing that hashes. It counts its packets, unless it [recycles](super::Spread::Recycled).
    #[inline]
    pub fn entropy(&self) -> u8 {
        self.entropy
    }

    #[inline]
    fn id(&self, port: u32) -> PortId {
        self.first_port.plus(port)
    }

    /// The bytes that wait for `port` or hold its credits.
    #[inline]
    pub fn occupancy(&self, port: u32) -> u64 {
        self.outputs.used[self.id(port).index()]
    }

    /// The occupancy less what a busy link has on the wire, so that a long link does not look congested.
    #[inline]
    pub fn load(&self, port: u32) -> u64 {
        self.outputs.load(self.id(port))
    }

    /// One of these ports, at random.
    #[inline]
    pub fn any(&mut self, ports: std::ops::Range<u32>) -> u32 {
        ports.start + self.random.below(ports.end - ports.start)
    }

    /// The port with the least occupancy, and that occupancy. Ties go to a random one.
    #[inline]
    pub fn emptiest(&mut self, ports: std::ops::Range<u32>) -> (u32, u64) {
        let used = &self.outputs.used[self.id(ports.start).index()..self.id(ports.end).index()];
        if let [only] = used {
            return (ports.start, *only);
        }
        // Ranking by occupancy, then by distance from a random port, needs no branch.
        let (count, first) = (used.len() as u32, self.random.below(used.len() as u32));
        let distance =
            |index: u32| if index < first { index + count - first } else { index - first };
        let best = used
            .iter()
            .zip(0..)
            .map(|(used, index)| used << 16 | u64::from(distance(index)))
            .min()
            .unwrap_or(0);
        let index = first + (best & 0xffff) as u32;
        (ports.start + if index >= count { index - count } else { index }, best >> 16)
    }

    /// Whether the packet would be granted this move without waiting.
    #[inline]
    pub fn is_free(&self, route: &Route, step: Move) -> bool {
        let (id, port) = (self.id(step.port), &self.outputs.ports[self.id(step.port).index()]);
        port.waiting == 0
            && self.deadline.is_some_and(|deadline| port.busy_until <= deadline)
            && self.outputs.room(id, self.lane(route, step)) >= self.bytes
    }

    /// Whether the packet has room at the far end, even if all that wait for the port are `full_packet`s of its lane.
    #[inline]
    pub fn has_room(&self, route: &Route, step: Move, full_packet: u32) -> bool {
        let id = self.id(step.port);
        let ahead = u64::from(self.outputs.ports[id.index()].waiting) * u64::from(full_packet);
        u64::from(self.outputs.room(id, self.lane(route, step))) >= ahead + u64::from(self.bytes)
    }

    #[inline(always)]
    pub(super) fn lane(&self, route: &Route, step: Move) -> Lane {
        let next = || self.outputs.ports[self.id(step.port).index()].peer.router;
        self.queues.lane(
            self.first_channel + (step.class & self.channel_mask),
            route.from,
            route.to,
            self.router,
            next,
        )
    }
}
