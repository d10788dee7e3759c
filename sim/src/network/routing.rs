//! What a switch asks of a routing.

use tracewind_workload::Time;

use super::switch::Common;
use super::{Channels, Route, Survey, Switches, View};
use crate::{RouterId, RoutingSwitch};

/// An output port and the deadlock class on its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// A port that leads to another router.
    pub port: u32,
    /// The virtual channel, from 0 to below what [`Routing::channels`] declares for that link.
    pub class: u8,
}

/// How a routing spreads the packets from one NIC to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// They take one path, and so keep their order. Lost ones can then be recovered by `go-back-n`.
    OnePath,
    /// They may take several.
    Several,
    /// Their [entropy](View::entropy) decides, and the sender uses again those values that met no congestion.
    Recycled,
}

/// A policy's first wrong move. The least of all shards' does not depend on how the machine is divided.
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

    /// How it spreads the packets from one NIC to another.
    fn spread(&self) -> Spread {
        Spread::Several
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

    /// Whether it follows the network over time. Only then are the next three called.
    fn observes(&self) -> bool {
        false
    }

    /// A time whose window is to be simulated even if nothing happens in it. One in the past does not count, and none keeps a run going.
    fn alarm(&self) -> Option<Time> {
        None
    }

    /// Looks at its routers once a window has been simulated, and returns the bit that it sends to all instances.
    /// A window is as long as a switch's and a link's latency.
    fn end_window(&mut self, _survey: &Survey) -> bool {
        false
    }

    /// Learns that the OR of all instances' bits has changed, at the end of a window.
    fn signal(&mut self, _raised: bool, _at: Time) {}

    /// The changes that such signals have led to, for the results.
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
    fn run(&mut self, switches: &mut Switches) {
        switches.run_as::<Self, Common>(self)
    }
}
