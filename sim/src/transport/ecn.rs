//! The senders' part in explicit congestion notification, in the style of InfiniBand.

use ahash::AHashMap;
use tracewind_workload::Time;

use crate::Settings;
use crate::ids::Address;

/// The further steps of a notified flow that credits already hold well below its paced rate. Without them
/// each of many senders would need hundreds of packets before pacing took effect at all.
const CATCH_UP: u32 = 16;

/// A flow that has been notified.
struct Slowed {
    /// Its place in the table of delays, as of its last notification or packet.
    steps: u32,
    /// When the timer last started.
    since: Time,
    /// When its next packet may go.
    next: Time,
    /// Whether a notification has come since its last packet.
    notified: bool,
}

/// The senders' rate control, for each pair of NICs.
///
/// A flow recovers by the packets that it sends, not by time alone. A timer short enough to keep the link
/// of three senders busy would undo the rare notifications that each of thirty senders gets.
pub(crate) struct Rates {
    step: f64,
    limit: u32,
    recovery: u32,
    timer: Time,
    slowed: AHashMap<(Address, Address), Slowed>,
    /// The size at which to forget the flows that have recovered.
    sweep_at: usize,
}

impl Rates {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            step: settings.ecn_step,
            limit: settings.ecn_limit,
            recovery: settings.ecn_recovery,
            timer: settings.ecn_timer,
            slowed: AHashMap::new(),
            sweep_at: 1024,
        }
    }

    pub(crate) fn notify(&mut self, from: Address, to: Address, now: Time) {
        let flow = self.slowed.entry((from, to)).or_insert(Slowed {
            steps: 0,
            since: now,
            next: now,
            notified: true,
        });
        let steps = flow.steps_at(now, self.timer);
        let next = if steps == 0 { now } else { flow.next };
        *flow = Slowed { steps: (steps + 1).min(self.limit), since: now, next, notified: true };
    }

    /// When a packet that takes `length` on the link may go, at `now` or later. It is then counted as gone.
    #[inline]
    pub(crate) fn reserve(&mut self, from: Address, to: Address, now: Time, length: Time) -> Time {
        let Some(flow) = self.slowed.get_mut(&(from, to)) else { return now };
        let steps = flow.steps_at(now, self.timer);
        if steps == 0 {
            return now;
        }
        let start = flow.next.max(now);
        let gap = length.scaled((f64::from(steps) * self.step).exp());
        let next = start + gap;
        let steps = if !flow.notified {
            steps.saturating_sub(self.recovery)
        } else if now > flow.next + gap.scaled(0.25) {
            (steps + CATCH_UP).min(self.limit)
        } else {
            steps
        };
        *flow = Slowed { steps, since: now, next, notified: false };
        start
    }

    #[inline]
    pub(crate) fn holds(&self, from: Address, to: Address, now: Time) -> bool {
        self.slowed.get(&(from, to)).is_some_and(|flow| flow.steps_at(now, self.timer) > 0)
    }

    /// Frees the memory of flows that had recovered by `time`. They behave the same without it.
    #[inline]
    pub(crate) fn forget(&mut self, time: Time) {
        if self.slowed.len() >= self.sweep_at {
            self.slowed.retain(|_, flow| flow.steps_at(time, self.timer) > 0);
            self.sweep_at = self.sweep_at.max(2 * self.slowed.len());
        }
    }
}

impl Slowed {
    /// Each time the timer runs out, half the steps go.
    #[inline]
    fn steps_at(&self, now: Time, timer: Time) -> u32 {
        let idle = now - self.since;
        if idle < timer { self.steps } else { self.steps >> (idle.0 / timer.0).min(31) }
    }
}
