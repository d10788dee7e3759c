//! The messages that have ended a short while ago.
//!
//! Their packets are in the latest sample, or the queues that they built still are. So a sample may not be repeated
//! more often than they would have allowed.

use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Ended {
    /// The simulated packets of an average long message, since the run began.
    clock: f64,
    /// A message's packets, and the clock at its end. Each is smaller than those after it.
    messages: VecDeque<(f64, f64)>,
}

impl Ended {
    pub(super) fn note(&mut self, packets: f64) {
        while self.messages.pop_back_if(|earlier| earlier.0 >= packets).is_some() {}
        self.messages.push_back((packets, self.clock));
    }

    /// Takes in a sample, in which so many packets of an average long message have arrived.
    pub(super) fn advance(&mut self, packets: f64) {
        self.clock += packets;
    }

    /// The packets of the smallest that ended within the latest `span` packets.
    pub(super) fn smallest(&mut self, span: f64) -> Option<f64> {
        while self.messages.pop_front_if(|first| first.1 + span < self.clock).is_some() {}
        self.messages.front().map(|first| first.0)
    }
}
