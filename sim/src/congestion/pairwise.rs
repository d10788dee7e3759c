//! A window for each pair of NICs, in the manner of Slingshot: only those that congest a receiver are held back.

use tracewind_workload::Time;

use super::{Control, Feedback, Marking, Path, marking};
use crate::Settings;

#[derive(Clone)]
pub(super) struct Pairwise {
    path: Path,
    threshold: u64,
    /// The window where nothing is congested. It lets a detour, which is twice as long, run at the full rate.
    open: f64,
    window: f64,
}

impl Pairwise {
    pub(super) fn new(settings: &Settings, path: Path) -> Self {
        let open = 2.0 * path.bandwidth_delay + settings.acknowledge_every.0 as f64 + path.packet;
        Self { path, threshold: marking::threshold(settings, path), open, window: open }
    }
}

impl Control for Pairwise {
    fn marking(&self, _: Path) -> Marking {
        Marking::AtLastHop(self.threshold)
    }

    fn window(&self) -> f64 {
        self.window
    }

    /// A window of less than a packet is one packet in several round trips.
    fn sent(&mut self, _: Time, bytes: u32) -> Time {
        let round_trips = f64::from(bytes) / self.window;
        if round_trips > 1.0 {
            Time((round_trips * self.path.round_trip) as u64)
        } else {
            Time::ZERO
        }
    }

    fn acknowledged(&mut self, feedback: &Feedback) {
        self.window = if feedback.marked {
            self.path.bandwidth_delay / f64::from(feedback.senders.max(1))
        } else {
            (self.window + self.window.min(feedback.bytes as f64)).min(self.open)
        };
    }

    fn is_at_rest(&self) -> bool {
        self.window >= self.open
    }
}
