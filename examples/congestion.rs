//! Congestion control by additive increase and multiplicative decrease of a window.
//!
//! `cargo run --release --example congestion -- compare gen:incast,ranks=32 --congestion none,aimd`

use std::process::ExitCode;

use tracewind::policy::{Control, Feedback, Path, Policies, Setting};
use tracewind::workload::Time;

const ROUND_TRIPS: Setting<f64> =
    Setting::new("aimd.round_trips", "2", "The largest window, in idle round trips.");

#[derive(Clone)]
struct Aimd {
    packet: f64,
    largest: f64,
    window: f64,
    /// Marks before this time are old news.
    next_cut: Time,
}

impl Aimd {
    fn new(path: Path, round_trips: f64) -> Result<Self, String> {
        if !(0.0..=1000.0).contains(&round_trips) {
            return Err("aimd.round_trips has to be from 0 to 1000".into());
        }
        let largest = (round_trips * path.bandwidth_delay).max(path.packet);
        Ok(Self { packet: path.packet, largest, window: largest, next_cut: Time::ZERO })
    }
}

impl Control for Aimd {
    fn window(&self) -> f64 {
        self.window
    }

    fn acknowledged(&mut self, feedback: &Feedback) {
        if feedback.marked {
            self.refused(feedback);
        } else {
            let step = self.packet * feedback.bytes as f64 / self.window;
            self.window = (self.window + step).min(self.largest);
        }
    }

    fn refused(&mut self, feedback: &Feedback) {
        if feedback.now >= self.next_cut {
            self.window = (self.window / 2.0).max(self.packet);
            self.next_cut = feedback.now + feedback.round_trip;
        }
    }

    fn is_at_rest(&self) -> bool {
        self.window >= self.largest
    }
}

pub(crate) fn add(policies: Policies) -> Policies {
    policies
        .congestion("aimd", "A window that a mark halves.", |path, settings| {
            Aimd::new(path, ROUND_TRIPS.get(settings))
        })
        .setting(ROUND_TRIPS)
}

pub(crate) fn main() -> ExitCode {
    tracewind::main_with(add(Policies::default()))
}
