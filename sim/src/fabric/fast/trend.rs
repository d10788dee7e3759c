//! Whether a network in which packets take detours, or are spread over unequal paths, has settled.
//!
//! Its queues can grow for thousands of packets while every rate stays the same. Once they are full, detours
//! take more of the links, and the rates fall. So nothing is skipped until neither queues nor rates change.
//! A packet that is sent again counts as a detour, since losses too may last only until senders have found their rates.
//! On unequal paths a routing finds the narrow ones only when their queues are full, which a few messages' packets may take as long to do.

use super::long::LongMessage;

/// With a smaller share of detours, the network counts as settled from the start.
const FEW_DETOURS: f64 = 0.01;
/// The share of the recent samples' weight that stays with each new one.
const MEMORY: f64 = 0.98;
/// Lengths, in the packets of one message: of the first span, and of the longest wait.
const FIRST_SPAN: f64 = 50.0;
const LONGEST: f64 = 25_000.0;
/// The shortest wait where detours are drawn blindly. Such a network can hold a rate this long, and then lose a third of it.
const SHORTEST_IF_BLIND: f64 = 3_000.0;
/// From one span to the next, a message's packets in the network may grow by this share and this number.
const GROWTH: (f64, f64) = (0.01, 0.5);
/// The share by which its rate may change.
const DRIFT: f64 = 0.03;

/// How the routing spreads a message's packets.
#[derive(Clone, Copy)]
pub(super) struct Spreading {
    /// It draws detours without a look at the load.
    pub(super) is_blind: bool,
    /// It uses paths that differ in what they carry.
    pub(super) is_uneven: bool,
}

/// What the long messages did in some stretch of simulation.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    /// Its picoseconds, summed over the messages that have begun.
    pub(super) message_time: f64,
    /// The same, summed over their packets in the network.
    pub(super) packet_time: f64,
    pub(super) arrived: f64,
    /// The same for one message, on average.
    pub(super) length: f64,
}

impl Span {
    fn is_like(&self, earlier: &Self) -> bool {
        let in_flight = |span: &Self| span.packet_time / span.message_time;
        let rate = |span: &Self| span.arrived / span.message_time;
        in_flight(self) <= (1.0 + GROWTH.0) * in_flight(earlier) + GROWTH.1
            && (rate(self) / rate(earlier) - 1.0).abs() <= DRIFT
    }
}

/// Compares spans, each of which is as long as all before it together.
#[derive(Default)]
pub(super) struct Trend {
    previous: Span,
    present: Span,
    /// The length of the spans before the present one.
    before: f64,
    /// The same when the network as a whole had settled, and when no message was filling buffers any more.
    settled: Option<f64>,
    filled: Option<f64>,
    /// The messages that have begun or ended since the first span began.
    changes: usize,
    /// The recent detours, less [`FEW_DETOURS`] of the recent packets.
    excess_detours: f64,
}

impl Trend {
    pub(super) fn note_change(&mut self) {
        self.changes += 1;
    }

    /// Takes in how many of a sample's packets took a detour.
    pub(super) fn count(&mut self, packets: u64, detours: u64) {
        self.excess_detours =
            MEMORY * self.excess_detours + detours as f64 - FEW_DETOURS * packets as f64;
    }

    /// Takes in a sample, at whose end there are these messages.
    pub(super) fn add(&mut self, sample: Span, messages: &mut [LongMessage], spreading: Spreading) {
        if self.changes > messages.len() {
            *self = Self { excess_detours: self.excess_detours, ..Self::default() };
        }
        if !spreading.is_uneven {
            self.filled = Some(0.0);
        }
        if self.settled.and(self.filled).is_some() {
            return;
        }
        let present = &mut self.present;
        present.message_time += sample.message_time;
        present.packet_time += sample.packet_time;
        present.arrived += sample.arrived;
        present.length += sample.length;
        if present.length >= self.before.max(FIRST_SPAN) {
            self.before += present.length;
            let is_early = spreading.is_blind && self.before < SHORTEST_IF_BLIND;
            if !is_early && present.is_like(&self.previous) {
                self.settled.get_or_insert(self.before);
            }
            if messages.iter_mut().map(LongMessage::end_span).filter(|&has_grown| has_grown).count()
                == 0
            {
                self.filled.get_or_insert(self.before);
            }
            self.previous = std::mem::take(present);
        }
    }

    /// The packets of a message that it took to settle, if it has. The wait costs far more packets than the
    /// samples after it, so it shrinks with the square of the `effort`.
    pub(super) fn settled_after(&self, effort: f64) -> Option<f64> {
        let (waited, longest) = (self.before + self.present.length, LONGEST * effort * effort);
        let settled = if self.excess_detours <= 0.0 { Some(0.0) } else { self.settled };
        match settled.zip(self.filled) {
            Some((settled, filled)) => Some(settled.max(filled).min(longest)),
            None => (waited > longest).then_some(longest),
        }
    }
}
