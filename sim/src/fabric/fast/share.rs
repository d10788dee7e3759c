//! The share of a job's time in which it has long messages in the network.
//!
//! An error in their rates moves its end by no more than that share of the error. So a job that mostly computes
//! needs fewer packets for the same accuracy.

use tracewind_workload::Time;

/// Its times are by the nodes' clock.
#[derive(Default)]
pub(super) struct TimeShare {
    start: Option<Time>,
    /// The spans with long messages that have ended, and when the latest began.
    ended: Time,
    since: Time,
}

impl TimeShare {
    /// The job is under way.
    pub(super) fn note_action(&mut self, at: Time) {
        self.start.get_or_insert(at);
    }

    /// There is a long message, after none.
    pub(super) fn begin(&mut self, at: Time) {
        self.since = at;
    }

    /// There is none left.
    pub(super) fn end(&mut self, at: Time) {
        self.ended += at - self.since;
    }

    /// What it will be once the present messages have ended, in so many picoseconds.
    pub(super) fn after(&self, now: Time, remaining: f64) -> f64 {
        let without = now - self.start.unwrap_or_default() - self.ended - (now - self.since);
        let with = (self.ended + (now - self.since)).0 as f64 + remaining;
        1.0 - without.0 as f64 / (without.0 as f64 + with).max(1.0)
    }
}
