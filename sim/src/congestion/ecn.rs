//! Explicit congestion notification, in the style of InfiniBand.

use ahash::AHashMap;
use rand::RngExt;
use tracewind_workload::Time;

use crate::ids::Address;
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

/// A flow that has been notified.
struct Slowed {
    steps: u32,
    /// When it last recovered a step, or was first slowed.
    since: Time,
    /// When its next packet may go.
    next: Time,
}

/// The senders' rate control, for each pair of NICs.
pub(crate) struct Rates {
    step: f64,
    limit: u32,
    recovery: Time,
    slowed: AHashMap<(Address, Address), Slowed>,
    /// The size at which to forget the flows that have recovered.
    sweep_at: usize,
}

impl Rates {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (step, limit, recovery) =
            (settings.ecn_step, settings.ecn_limit, settings.ecn_recovery);
        Self { step, limit, recovery, slowed: AHashMap::new(), sweep_at: 1024 }
    }

    pub(crate) fn notify(&mut self, from: Address, to: Address, now: Time) {
        let flow =
            self.slowed.entry((from, to)).or_insert(Slowed { steps: 0, since: now, next: now });
        flow.recover(now, self.recovery);
        if flow.steps == 0 {
            (flow.since, flow.next) = (now, now);
        }
        flow.steps = (flow.steps + 1).min(self.limit);
    }

    /// When a packet that takes `length` on the link may go, at `now` or later. It is then counted as gone.
    #[inline]
    pub(crate) fn reserve(&mut self, from: Address, to: Address, now: Time, length: Time) -> Time {
        let Some(flow) = self.slowed.get_mut(&(from, to)) else { return now };
        flow.recover(now, self.recovery);
        if flow.steps == 0 {
            return now;
        }
        let start = flow.next.max(now);
        flow.next = start + length.scaled(1.0 + f64::from(flow.steps) * self.step);
        start
    }

    #[inline]
    pub(crate) fn holds(&self, from: Address, to: Address, now: Time) -> bool {
        self.slowed.get(&(from, to)).is_some_and(|flow| flow.recovered_at(self.recovery) > now)
    }

    /// Frees the memory of flows that had recovered by `time`. They behave the same without it.
    #[inline]
    pub(crate) fn forget(&mut self, time: Time) {
        if self.slowed.len() >= self.sweep_at {
            self.slowed.retain(|_, flow| flow.recovered_at(self.recovery) > time);
            self.sweep_at = self.sweep_at.max(2 * self.slowed.len());
        }
    }
}

impl Slowed {
    fn recovered_at(&self, recovery: Time) -> Time {
        self.since + recovery * self.steps.into()
    }

    fn recover(&mut self, now: Time, recovery: Time) {
        if now - self.since >= recovery {
            let steps = (now - self.since).0 / recovery.0;
            self.steps = u64::from(self.steps).saturating_sub(steps) as u32;
            self.since += recovery * steps;
        }
    }
}
