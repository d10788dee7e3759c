//! Congestion control for one connection: a window of bytes in flight, a pace, or both.

use tracewind_workload::Time;

use super::{Marking, Path};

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
    /// Which packets the switches mark.
    fn marking(&self, path: Path) -> Marking {
        Marking::usual(path)
    }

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
