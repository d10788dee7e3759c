//! The switches' part in explicit congestion notification.

use rand::RngExt;

use crate::random::Stream;
use crate::{Congestion, Settings};

/// A switch's rule for marking.
pub(crate) struct Marker {
    threshold: u64,
    share: f64,
    full_packet: u32,
}

impl Marker {
    /// `capacity` is that of the machine's smallest queue.
    pub(crate) fn new(settings: &Settings, full_packet: u32, capacity: u32) -> Option<Self> {
        (settings.congestion == Congestion::Ecn).then(|| Self {
            threshold: settings
                .packets(settings.ecn_threshold)
                .min((capacity / 2).max(full_packet).into()),
            share: settings.ecn_marking,
            full_packet,
        })
    }

    /// Whether to mark a packet that leaves `queued` bytes behind it and `credits` to its lane.
    /// A port without credits is a victim of congestion further on, not its root.
    #[inline]
    pub(crate) fn marks(&self, queued: u64, credits: u32, random: &mut Stream) -> bool {
        queued > self.threshold
            && credits >= self.full_packet
            && random.generator().random_bool(self.share)
    }
}
