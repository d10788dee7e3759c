//! Explicit congestion notification, in the style of InfiniBand.

use tracewind_workload::Time;

use super::{Marking, Pacing, Path, marking};
use crate::Settings;

/// The further steps of a notified flow that credits already hold well below its paced rate. Without them
/// each of many senders would need hundreds of packets before pacing took effect at all.
const CATCH_UP: u32 = 16;

/// A flow recovers by the packets that it sends, not by time alone. A timer short enough to keep the link
/// of three senders busy would undo the rare notifications that each of thirty senders gets.
#[derive(Clone)]
pub(super) struct Ecn {
    threshold: u64,
    step: f64,
    limit: u32,
    recovery: u32,
    timer: Time,
    /// Its place in the table of delays, as of its last notification or packet.
    steps: u32,
    /// When the timer last started.
    since: Time,
    /// When its next packet may go.
    next: Time,
    /// Whether a notification has come since its last packet.
    notified: bool,
}

impl Ecn {
    pub(super) fn new(settings: &Settings, path: Path) -> Self {
        Self {
            threshold: marking::threshold(settings, path),
            step: settings.ecn_step,
            limit: settings.ecn_limit,
            recovery: settings.ecn_recovery,
            timer: settings.ecn_timer,
            steps: 0,
            since: Time::ZERO,
            next: Time::ZERO,
            notified: false,
        }
    }

    /// Each time the timer runs out, half the steps go.
    fn steps_at(&self, now: Time) -> u32 {
        let idle = now - self.since;
        if idle < self.timer { self.steps } else { self.steps >> (idle.0 / self.timer.0).min(31) }
    }
}

impl Pacing for Ecn {
    fn marking(&self, _: Path) -> Marking {
        Marking::AtRoot(self.threshold)
    }

    fn notified(&mut self, now: Time) {
        let steps = self.steps_at(now);
        if steps == 0 {
            self.next = now;
        }
        self.steps = (steps + 1).min(self.limit);
        self.since = now;
        self.notified = true;
    }

    fn reserve(&mut self, now: Time, length: Time) -> Time {
        let (steps, start) = (self.steps_at(now), self.next.max(now));
        let gap = length.scaled((f64::from(steps) * self.step).exp());
        self.steps = if !self.notified {
            steps.saturating_sub(self.recovery)
        } else if now > self.next + gap.scaled(0.25) {
            (steps + CATCH_UP).min(self.limit)
        } else {
            steps
        };
        self.since = now;
        self.next = start + gap;
        self.notified = false;
        start
    }

    fn is_at_rest(&self, now: Time) -> bool {
        self.steps_at(now) == 0
    }
}
