//! Which packets a policy has the switches mark.

use super::Path;
use crate::Settings;

/// A switch's rule for marking a packet as congested. Lengths are the bytes that wait behind the packet.
///
/// The setting `ecn.marking` is the share of such packets that are marked, but for those at a last hop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marking {
    /// Above this length, at an output that has credits, and so is not itself held up.
    AtRoot(u64),
    /// Above this length, at an output that leads to a NIC.
    AtLastHop(u64),
    /// With a probability that rises between two lengths. `ecn.min_queue` and `ecn.max_queue` replace those.
    ByLength {
        /// Up to this length, none is marked.
        least: u64,
        /// Beyond this one, all are.
        most: u64,
    },
}

impl Marking {
    /// Ultra Ethernet's: from a fifth to four fifths of the bandwidth-delay product, or of a queue that is smaller.
    pub fn usual(path: Path) -> Self {
        let packets = (path.bandwidth_delay.min(path.queue) / path.packet).ceil();
        let [least, most] = [0.2, 0.8].map(|share| ((share * packets).ceil() * path.packet) as u64);
        Self::ByLength { least, most }
    }
}

/// The length that `ecn.threshold` names, unless the queues are too small to pass it.
pub(super) fn threshold(settings: &Settings, path: Path) -> u64 {
    settings.packets(settings.ecn_threshold).min((path.queue / 2.0).max(path.packet) as u64)
}
