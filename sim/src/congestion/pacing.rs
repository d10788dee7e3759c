//! Congestion control without acknowledgements: a receiver answers each mark, and the sender slows down.

use tracewind_workload::Time;

use super::{Marking, Path};

/// The pace from one NIC to another. It is made at their first notification, and needs flow control by credits.
pub trait Pacing: Send {
    /// Which packets the switches mark.
    fn marking(&self, path: Path) -> Marking {
        Marking::usual(path)
    }

    /// The receiver has answered a mark.
    fn notified(&mut self, now: Time);

    /// When a packet that is ready `now`, and takes `length` on the link, may start. A second later is the most that counts.
    fn reserve(&mut self, now: Time, length: Time) -> Time;

    /// Whether the sender has recovered. It then stays so, and its next notification goes to a new one.
    fn is_at_rest(&self, now: Time) -> bool;
}
