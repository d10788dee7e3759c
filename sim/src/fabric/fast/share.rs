//! The share of a job's time that depends on rates which are not exact.
//!
//! An error in those rates moves its end by no more than that share of the error. So a job that mostly computes
//! needs fewer packets for the same accuracy, or none.
//!
//! There are two measures, and the smaller counts. One is the time in which any message has such a rate. But ranks
//! that are out of step fill all time with their messages. So the other is the most time in the network that one
//! NIC's messages have had, or one chain of messages that wait for each other.

use tracewind_workload::Time;

use crate::fabric::Envelope;
use crate::ids::NicId;

/// The time in which a NIC has had messages under way, and when the latest arrived.
#[derive(Clone, Copy, Default)]
struct Sending {
    total: Time,
    until: Time,
}

/// Its times are by the nodes' clock.
#[derive(Default)]
pub(super) struct TimeShare {
    start: Option<Time>,
    /// The spans with such rates that have ended, and when the present one began.
    ended: Time,
    since: Option<Time>,
    /// By NIC.
    sending: Vec<Sending>,
    /// The second measure, as of the latest message's start or end.
    longest: Time,
    latest: Time,
}

impl TimeShare {
    /// The job is under way.
    pub(super) fn note_action(&mut self, at: Time) {
        self.start.get_or_insert(at);
    }

    /// A message is sent that takes `time` at least.
    pub(super) fn note_sending(&mut self, at: Time, nic: NicId, envelope: &Envelope, time: Time) {
        self.latest = self.latest.max(at);
        self.sending.resize(self.sending.len().max(nic.index() + 1), Sending::default());
        let before = self.sending[nic.index()].total.max(envelope.chain_time);
        self.longest = self.longest.max(before + time);
    }

    /// It has arrived.
    pub(super) fn note_arrival(&mut self, nic: NicId, sent: Time, at: Time) {
        let sending = &mut self.sending[nic.index()];
        sending.total += at - sent.max(sending.until);
        sending.until = sending.until.max(at);
        self.longest = self.longest.max(sending.total);
        self.latest = self.latest.max(at);
    }

    /// A span with such rates begins, or goes on.
    pub(super) fn begin(&mut self, at: Time) {
        self.since.get_or_insert(at);
    }

    /// It is over, if there was one.
    pub(super) fn end(&mut self, at: Time) {
        self.ended += self.since.take().map_or(Time::ZERO, |since| at - since);
    }

    /// What it will be once the present messages have ended, in so many picoseconds.
    pub(super) fn after(&self, now: Time, remaining: f64) -> f64 {
        let any = self.ended + (now - self.since.unwrap_or(now));
        let so_far = any.min(self.longest + (now - self.latest));
        let without = now - self.start.unwrap_or_default() - so_far;
        let with = so_far.0 as f64 + remaining;
        1.0 - without.0 as f64 / (without.0 as f64 + with).max(1.0)
    }
}
