//! Congestion control for one connection: a window of bytes in flight, a pace, or both.

mod dcqcn;
mod nscc;
mod pairwise;

use tracewind_workload::{Bandwidth, Time};

use crate::network::NetworkConfig;
use crate::policy::{Named, installed};
use crate::{Congestion, LinkClass};

/// What an acknowledgement tells its sender.
#[derive(Clone, Copy)]
pub struct Feedback {
    /// When it arrives.
    pub now: Time,
    /// The bytes on the wire that it is the first to acknowledge, or that it reports as lost.
    pub bytes: u64,
    /// Those that are still unanswered.
    pub in_flight: u64,
    /// The round trip of the packet that led to it.
    pub round_trip: Time,
    /// Whether a switch marked that packet as congested.
    pub marked: bool,
    /// The connections that are sending to the same receiver.
    pub senders: u32,
}

/// The congestion control of one connection between two NICs. By default nothing holds the sender back.
pub trait Control: Send {
    /// The most bytes in flight. One packet may always be.
    fn window(&self) -> f64 {
        f64::INFINITY
    }

    /// Notes a packet that starts now, and returns how long after it the next may. A second is the most that counts.
    fn sent(&mut self, _now: Time, _bytes: u32) -> Time {
        Time::ZERO
    }

    /// Packets have arrived.
    fn acknowledged(&mut self, _feedback: &Feedback) {}

    /// The receiver has reported a loss.
    fn refused(&mut self, _feedback: &Feedback) {}

    /// So many bytes have gone unanswered for too long.
    fn timed_out(&mut self, _bytes: u64) {}

    /// Whether it holds back no more than a new one would, so that an idle connection can be forgotten.
    fn is_at_rest(&self) -> bool {
        true
    }
}

#[derive(Clone)]
struct Unlimited;

impl Control for Unlimited {}

/// The figures of a machine that a policy scales itself to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Path {
    /// The idle round trip of the longest minimal route, in picoseconds.
    pub round_trip: f64,
    /// A NIC's bytes in that time.
    pub bandwidth_delay: f64,
    /// A NIC's rate.
    pub bandwidth: Bandwidth,
    /// The bytes of a full packet on the wire.
    pub packet: f64,
    /// Those of its data.
    pub payload: f64,
}

/// Makes the control of each new connection.
pub(crate) type ControlMaker = Box<dyn Fn() -> Box<dyn Control> + Send>;

pub(crate) fn copies(fresh: impl Control + Clone + 'static) -> ControlMaker {
    Box::new(move || Box::new(fresh.clone()))
}

/// That of the machine's policy, or why that refuses the machine.
pub(crate) fn control_maker(config: &NetworkConfig) -> Result<ControlMaker, String> {
    let settings = &config.machine.settings;
    let path = || Path {
        round_trip: config.idle_round_trip().0 as f64,
        bandwidth_delay: config.bandwidth_delay() as f64,
        bandwidth: config.machine.bandwidth(LinkClass::Node),
        packet: config.full_packet.into(),
        payload: settings.payload.0 as f64,
    };
    Ok(match settings.congestion {
        Named::BuiltIn(Congestion::Dcqcn) => copies(dcqcn::Dcqcn::new(settings, path().bandwidth)),
        Named::BuiltIn(Congestion::Nscc) => copies(nscc::Nscc::new(settings, path())),
        Named::BuiltIn(Congestion::Pairwise) => copies(pairwise::Pairwise::new(settings, path())),
        Named::BuiltIn(_) => copies(Unlimited),
        Named::Installed(name) => installed().build_control(name, path(), settings)?,
    })
}
