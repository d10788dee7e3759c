//! What a switch asks of a routing, and what it lets it see.

use tracewind_workload::Time;

use super::switch::Common;
use super::{Channels, NodeEvent, Outputs, PortId, Route, Switches};
use crate::events::Key;
use crate::queueing::{Lane, Queues};
use crate::random::Stream;
use crate::{RouterId, RoutingSwitch};

/// An output port and the deadlock class on its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// A port that leads to another router.
    pub port: u32,
    /// The virtual channel, from 0 to below what [`Routing::channels`] declares for that link.
    pub class: u8,
}

/// One router's congestion, read-only, and its random stream.
pub struct View<'a> {
    pub(crate) router: RouterId,
    pub(crate) now: Time,
    pub(crate) random: &'a mut Stream,
    pub(super) outputs: &'a Outputs,
    pub(super) queues: &'a Queues,
    pub(super) first_port: PortId,
    /// What the packet's sender has chosen for a routing that hashes.
    pub(crate) entropy: u8,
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

    #[inline]
    pub(crate) fn any(&mut self, ports: std::ops::Range<u32>) -> u32 {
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
    pub(crate) fn has_room(&self, route: &Route, step: Move, full_packet: u32) -> bool {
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

/// A routing's first wrong move. The least of all shards' does not depend on how the machine is divided.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WrongMove {
    pub(crate) at: Time,
    pub(crate) router: RouterId,
    pub(crate) cause: String,
}

/// A routing algorithm.
///
/// Each thread has an instance for its own routers. So that results do not depend on the threads, what a routing
/// remembers has to be in the packet's [`Route`], or be kept by router.
#[allow(
    private_interfaces,
    reason = "the hidden methods are the engine's, and cannot be named from outside"
)]
pub trait Routing: Send {
    /// The virtual channels that it uses. They share a port's buffer.
    fn channels(&self) -> Channels;

    /// The most links between routers that a packet crosses.
    fn hop_bound(&self) -> u32;

    /// Whether it reads occupancy or load. If not, the switches need not keep them.
    fn senses(&self) -> bool {
        true
    }

    /// The next move of a packet that is not yet at its destination's router.
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move;

    /// Whether a packet ever waits for this move. Only such moves count for deadlock.
    fn is_escape(&self, _route: &Route) -> bool {
        true
    }

    /// Notes a packet that has reached its destination's router.
    #[inline]
    fn arrived(&mut self, _route: &Route, _bytes: u32, _now: Time) {}

    /// Whether [`end_window`](Self::end_window) and [`alarm`](Self::alarm) are to be called.
    #[doc(hidden)]
    fn observes(&self) -> bool {
        false
    }

    /// A time whose window is to be simulated even if nothing happens in it.
    #[doc(hidden)]
    fn alarm(&self) -> Option<Time> {
        None
    }

    /// Looks at the shard once a window has been simulated, and returns the bit that it sends to all shards.
    #[doc(hidden)]
    fn end_window(&mut self, _switches: &Switches, _end: Time) -> bool {
        false
    }

    /// Learns that the OR of all shards' bits has changed, at the end of a window.
    #[doc(hidden)]
    fn signal(&mut self, _raised: bool, _at: Time) {}

    #[doc(hidden)]
    fn switches(&self) -> &[RoutingSwitch] {
        &[]
    }

    /// The first wrong move of a routing whose moves are checked.
    #[doc(hidden)]
    fn wrong_move(&self) -> Option<&WrongMove> {
        None
    }

    /// Runs the switches. As a provided method it is compiled anew for each routing, with `route` inlined.
    #[doc(hidden)]
    fn run(&mut self, switches: &mut Switches) -> Option<(Key, NodeEvent)> {
        switches.run_as::<Self, Common>(self)
    }
}
