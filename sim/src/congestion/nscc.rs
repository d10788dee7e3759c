//! Ultra Ethernet's sender-based control, with the rules and constants of its authors' simulator, htsim.

use tracewind_workload::Time;

use super::{Control, Feedback, Path};
use crate::{FlowControlKind, Settings};

/// The network for which the gains were chosen: its bandwidth-delay product, and its round trip in picoseconds.
const REFERENCE_BYTES: f64 = 150_000.0;
const REFERENCE_TIME: f64 = 12e6;
/// A queueing delay below this, in picoseconds, is none.
const NO_DELAY: f64 = 1e6;
const DECREASE: f64 = 0.8;
const AVERAGING: f64 = 0.0125;
/// Increases are gathered over so many packets.
const SETTLING: f64 = 8.0;

/// Times are in picoseconds, and sizes in bytes.
#[derive(Clone)]
pub(super) struct Nscc {
    path: Path,
    /// The queueing delay that it aims for.
    target: f64,
    /// What a receiver takes before it answers.
    unanswered: f64,
    window: f64,
    /// The least round trip that it has seen.
    base: f64,
    average_delay: f64,
    /// The increase that has been earned, times the window, and the bytes that earned it.
    credit: f64,
    unsettled: f64,
    latest_settling: f64,
    latest_periodic_gain: f64,
    latest_cut: f64,
    /// The bytes in a row that came unmarked and without delay.
    undelayed: f64,
    quick_adapt: QuickAdapt,
}

/// A sender that gets very little through shrinks its window to just that.
#[derive(Clone, Default)]
struct QuickAdapt {
    period_end: Option<f64>,
    acknowledged: f64,
    has_lost: bool,
    /// The bytes that were in flight when it fired, and have not been answered. Their marks are old news.
    ignored: f64,
}

impl Nscc {
    pub(super) fn new(settings: &Settings, path: Path) -> Self {
        let usual = path.round_trip
            * if settings.flow_control == FlowControlKind::Trim { 0.75 } else { 1.0 };
        let mut fresh = Self {
            path,
            target: settings.nscc_target.map_or(usual, |time| time.0 as f64),
            unanswered: settings.acknowledge_every.0 as f64,
            window: 0.0,
            base: path.round_trip,
            average_delay: 0.0,
            credit: 0.0,
            unsettled: 0.0,
            latest_settling: 0.0,
            latest_periodic_gain: 0.0,
            latest_cut: 0.0,
            undelayed: 0.0,
            quick_adapt: QuickAdapt::default(),
        };
        fresh.window = fresh.largest_window();
        fresh
    }

    /// On a very short path, one and a half round trips would not cover the packets between two acknowledgements,
    /// and those of the other direction, behind which an acknowledgement waits.
    fn largest_window(&self) -> f64 {
        let bandwidth_delay = self.path.bandwidth_delay * self.base / self.path.round_trip;
        (1.5 * bandwidth_delay).max(bandwidth_delay + self.unanswered + 4.0 * self.path.packet)
    }

    fn scale(&self) -> f64 {
        self.path.bandwidth_delay / REFERENCE_BYTES
    }

    fn set_window(&mut self, window: f64) {
        self.window = window.min(self.largest_window()).max(self.path.packet);
    }

    fn average(&mut self, delay: f64) {
        self.average_delay += AVERAGING * (delay - self.average_delay);
    }

    /// Returns whether the answer is to have no other effect.
    fn adapts_quickly(&mut self, feedback: &Feedback, is_bad_news: bool, delay: f64) -> bool {
        let (now, little) = (feedback.now.0 as f64, self.largest_window() / 8.0);
        let state = &mut self.quick_adapt;
        state.ignored -= feedback.bytes as f64;
        if state.ignored > 0.0 && is_bad_news {
            return true;
        }
        if state.period_end.is_some_and(|end| now <= end) {
            return false;
        }
        let acknowledged = std::mem::take(&mut state.acknowledged);
        let is_whole = state.period_end.replace(now + self.base + self.target).is_some();
        let fires =
            is_whole && acknowledged < little && (state.has_lost || delay > 4.0 * self.target);
        if fires {
            state.has_lost = false;
            state.ignored = feedback.in_flight as f64;
            self.credit = 0.0;
            self.set_window(acknowledged);
        }
        fires
    }

    fn increase(&mut self, bytes: f64, delay: f64) {
        let gain = self.path.payload * self.scale();
        self.undelayed = if delay < NO_DELAY { self.undelayed + bytes } else { 0.0 };
        if delay >= self.target {
            self.credit += 5.0 * gain * bytes;
        } else if self.undelayed > self.window {
            let step = 0.25 * self.scale() * bytes;
            self.window += step;
        } else {
            self.credit += 4.0 * gain / REFERENCE_TIME * bytes * (self.target - delay);
        }
    }

    fn decrease(&mut self, now: f64) {
        self.undelayed = 0.0;
        if self.average_delay > self.target && now - self.latest_cut > self.base {
            let excess = (self.average_delay - self.target) / self.average_delay;
            self.window *= (1.0 - DECREASE * excess).max(0.5);
            self.latest_cut = now;
        }
    }

    fn settle(&mut self, now: f64) {
        let round_trip = self.path.round_trip;
        if self.unsettled > SETTLING * self.path.packet || now - self.latest_settling > round_trip {
            self.window += std::mem::take(&mut self.credit) / self.window;
            self.unsettled = 0.0;
            self.latest_settling = now;
            if now - self.latest_periodic_gain >= round_trip {
                self.window += 0.15 * self.path.payload * self.scale();
                self.latest_periodic_gain = now;
            }
        }
        self.set_window(self.window);
    }
}

impl Control for Nscc {
    fn window(&self) -> f64 {
        self.window
    }

    fn acknowledged(&mut self, feedback: &Feedback) {
        let &Feedback { now, round_trip, marked, .. } = feedback;
        let [now, round_trip] = [now, round_trip].map(|Time(picoseconds)| picoseconds as f64);
        let bytes = feedback.bytes as f64;
        self.base = self.base.min(round_trip);
        let delay = round_trip - self.base;
        // An unmarked packet that was slow met one bad path, which says little of the others.
        self.average(if !marked && delay > self.target { self.base / 4.0 } else { delay });
        self.quick_adapt.acknowledged += bytes;
        self.unsettled += bytes;
        if self.adapts_quickly(feedback, marked, delay) {
            return;
        }
        if !marked {
            self.increase(bytes, delay);
        } else if delay >= self.target {
            self.decrease(now);
        }
        self.settle(now);
    }

    fn refused(&mut self, feedback: &Feedback) {
        self.average(self.path.round_trip);
        self.quick_adapt.has_lost = true;
        if !self.adapts_quickly(feedback, true, 0.0) {
            self.timed_out(feedback.bytes);
        }
    }

    fn timed_out(&mut self, bytes: u64) {
        self.set_window(self.window - bytes as f64);
    }

    fn is_at_rest(&self) -> bool {
        self.window >= self.largest_window()
    }
}
