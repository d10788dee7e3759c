//! Congestion control for one connection: a window of bytes in flight, a pace, or both.

mod dcqcn;
mod nscc;
mod pairwise;

use tracewind_workload::Time;

use crate::network::NetworkConfig;
use crate::{Congestion, LinkClass};

/// What an acknowledgement tells its sender.
#[derive(Clone, Copy)]
pub(super) struct Feedback {
    pub(super) now: Time,
    /// The bytes on the wire that it is the first to acknowledge, or that it reports as lost.
    pub(super) bytes: u64,
    /// Those that are still unanswered.
    pub(super) in_flight: u64,
    /// The round trip of the packet that led to it, and whether that was marked.
    pub(super) round_trip: Time,
    pub(super) marked: bool,
    /// The connections that are sending to the same receiver.
    pub(super) senders: u32,
}

/// By default nothing holds a sender back.
pub(super) trait Control: Send {
    /// The most bytes in flight. One packet may always be.
    fn window(&self) -> f64 {
        f64::INFINITY
    }

    /// Notes a packet that starts now, and returns how long after it the next may.
    fn sent(&mut self, _now: Time, _bytes: u32) -> Time {
        Time::ZERO
    }

    fn acknowledged(&mut self, _feedback: &Feedback) {}

    /// The receiver has reported a loss.
    fn refused(&mut self, _feedback: &Feedback) {}

    fn timed_out(&mut self, _bytes: u64) {}

    /// Whether it holds back no more than a new one would, so that an idle connection can be forgotten.
    fn is_at_rest(&self) -> bool {
        true
    }
}

struct Unlimited;

impl Control for Unlimited {}

/// The figures of a machine that a policy scales itself to.
#[derive(Clone, Copy)]
pub(super) struct Path {
    /// The idle round trip of the longest minimal route, in picoseconds.
    round_trip: f64,
    /// A NIC's bytes in that time.
    bandwidth_delay: f64,
    /// A full packet on the wire, and its data.
    packet: f64,
    payload: f64,
}

/// Makes the control of each new connection.
pub(super) type Policy = Box<dyn Fn() -> Box<dyn Control> + Send>;

pub(super) fn policy(config: &NetworkConfig) -> Policy {
    fn copies(fresh: impl Control + Clone + 'static) -> Policy {
        Box::new(move || Box::new(fresh.clone()))
    }
    let settings = &config.machine.settings;
    let path = Path {
        round_trip: config.idle_round_trip().0 as f64,
        bandwidth_delay: config.bandwidth_delay() as f64,
        packet: config.full_packet.into(),
        payload: settings.payload.0 as f64,
    };
    match settings.congestion {
        Congestion::Dcqcn => {
            copies(dcqcn::Dcqcn::new(settings, config.machine.bandwidth(LinkClass::Node)))
        }
        Congestion::Nscc => copies(nscc::Nscc::new(settings, path)),
        Congestion::Pairwise => copies(pairwise::Pairwise::new(settings, path)),
        _ => Box::new(|| Box::new(Unlimited)),
    }
}
