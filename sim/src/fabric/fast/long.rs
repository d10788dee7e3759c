//! One long message: how fast it goes, and how many of its packets are skipped.

use tracewind_workload::Time;

use crate::fabric::packets::{Progress, Ticket};
use crate::ids::Label;

/// The share of the recent samples' weight that stays with each new one.
const MEMORY: f64 = 0.875;
/// A message fills buffers as long as fewer of its packets arrive than this share of those that it sends.
const FILLED: f64 = 0.9;
/// Rates that differ by less than this share are the same.
const TOLERANCE: f64 = 0.01;
/// The share of its time by which skips may delay the end of a message.
const LATENESS: f64 = 0.01;
/// Of what its last packets could earn, the share that they do. A message that drains holds skips back.
const EARNED_IN_DRAINING: f64 = 0.8;

/// Packets over some time of the packet fabric.
#[derive(Clone, Copy, Default)]
struct Tally {
    sent: f64,
    arrived: f64,
    picoseconds: f64,
}

pub(super) struct LongMessage {
    pub(super) label: Label,
    pub(super) ticket: Ticket,
    packets: u64,
    /// The packets that would have arrived in the skipped time, and those that have been taken off for them.
    earned: f64,
    removed: u64,
    /// Whether its last packets were taken off before they were earned, since skips go on while it drains.
    is_ahead: bool,
    /// Once its sender has no more to take off, all the time that will have been skipped when they are earned.
    due: Option<Time>,
    /// The time that it has been simulated, and that which had been skipped before it began.
    age: Time,
    skipped_before: Time,
    has_left: bool,
    has_filled: bool,
    /// At the latest sample's end. Like the marks, it leaves out the removed packets.
    progress: Progress,
    /// At the last two tests for a steady state, the older first.
    marks: [Progress; 2],
    /// The packets that arrived in the latest sample.
    latest: f64,
    recent: Tally,
}

impl LongMessage {
    pub(super) fn new(label: Label, ticket: Ticket, packets: u64, skipped_before: Time) -> Self {
        Self {
            label,
            ticket,
            packets,
            earned: 0.0,
            removed: 0,
            is_ahead: false,
            due: None,
            age: Time::ZERO,
            skipped_before,
            has_left: false,
            has_filled: false,
            progress: Progress::default(),
            marks: Default::default(),
            latest: 0.0,
            recent: Tally::default(),
        }
    }

    pub(super) fn packets(&self) -> f64 {
        self.packets as f64
    }

    pub(super) fn removed(&self) -> u64 {
        self.removed
    }

    pub(super) fn has_left(&self) -> bool {
        self.has_left
    }

    pub(super) fn has_begun(&self) -> bool {
        self.progress.sent > 0
    }

    /// Whether it has begun, and the buffers on its way still take up what it sends.
    pub(super) fn is_filling(&self) -> bool {
        self.has_begun() && !self.has_filled
    }

    /// Its packets in the network.
    pub(super) fn in_flight(&self) -> f64 {
        (self.progress.sent - self.progress.arrived) as f64
    }

    /// Its simulated packets that have arrived.
    pub(super) fn arrived(&self) -> f64 {
        self.progress.arrived as f64
    }

    /// The packets that arrived in the latest sample.
    pub(super) fn latest(&self) -> f64 {
        self.latest
    }

    /// Notes that its last packet has left, and returns whether that counts as its leaving.
    pub(super) fn leave(&mut self) -> bool {
        self.has_left = true;
        !self.is_ahead
    }

    /// Takes in a sample of this length. The packet fabric counts removed packets as sent and as arrived.
    pub(super) fn observe(&mut self, progress: Progress, length: Time) {
        let sent = progress.sent - self.removed;
        let arrived = progress.arrived - self.removed;
        self.latest = (arrived - self.progress.arrived) as f64;
        self.recent = Tally {
            sent: MEMORY * self.recent.sent + (sent - self.progress.sent) as f64,
            arrived: MEMORY * self.recent.arrived + self.latest,
            picoseconds: MEMORY * self.recent.picoseconds + length.0 as f64,
        };
        self.age += length;
        self.progress = Progress { sent, arrived, ..progress };
        self.has_filled |= arrived > 0 && self.recent.arrived >= FILLED * self.recent.sent;
    }

    pub(super) fn mark(&mut self) {
        self.marks = [self.marks[1], self.progress];
    }

    /// Its packets in a picosecond, if it has sent as many in both spans since the marks, and as many have arrived.
    pub(super) fn steady_rate(&self) -> Option<f64> {
        let ([first, second], last) = (self.marks, self.progress);
        if self.has_left {
            return None;
        }
        if last.sent == first.sent && last.arrived == first.arrived {
            // It waits for its turn, behind an earlier message of its flow.
            return (last.sent == 0).then_some(0.0);
        }
        // From packet to packet, a regular stream's rate is exact however few they are.
        let rate = |packets: u64, span: Time| {
            (packets >= 2 && span > Time::ZERO).then(|| packets as f64 / span.0 as f64)
        };
        let sending = |from: Progress, to: Progress| {
            rate(to.sent - from.sent, to.latest_sent - from.latest_sent)
        };
        let whole = sending(first, last).filter(|_| first.arrived > 0)?;
        let arriving =
            rate(last.arrived - first.arrived, last.latest_arrival - first.latest_arrival)?;
        let agrees = |other: f64| (other - whole).abs() <= TOLERANCE * whole;
        (agrees(sending(first, second)?) && agrees(sending(second, last)?) && agrees(arriving))
            .then_some(whole)
    }

    /// The packets that can still be taken off. One whole packet and the last stay, since the NIC knows the next one's size.
    fn spare(&self) -> u64 {
        (self.packets - self.removed - self.progress.sent).saturating_sub(2)
    }

    /// The same, less those that it has earned already.
    pub(super) fn unearned(&self) -> f64 {
        (self.spare() + self.removed) as f64 - self.earned
    }

    /// Credits it with packets, and returns how many to take off at its sender.
    pub(super) fn earn(&mut self, packets: f64) -> u64 {
        self.earned += packets;
        let removed = ((self.earned - self.removed as f64).round() as u64).min(self.spare());
        self.removed += removed;
        removed
    }

    /// While each packet that arrives earns `factor` more, those in the network will earn the end of the message.
    /// If that is all that is left, it returns how many to take off now. `skipped` is all the time so far.
    pub(super) fn advance(&mut self, factor: f64, skipped: Time) -> u64 {
        let spare = self.spare();
        let ahead = EARNED_IN_DRAINING * factor * (self.in_flight() + self.latest);
        if self.due.is_some() || self.recent.arrived == 0.0 || spare as f64 > ahead {
            return 0;
        }
        self.removed += spare;
        self.is_ahead = spare > 0;
        self.due = Some(skipped + self.time_for(self.removed as f64 - self.earned));
        spare
    }

    fn time_for(&self, packets: f64) -> Time {
        Time((packets * self.recent.picoseconds / self.recent.arrived) as u64)
    }

    /// How much more time may be skipped before its end is too late, if its sender has no more to take off.
    pub(super) fn slack(&self, skipped: Time) -> Option<Time> {
        let lateness = (self.age + skipped - self.skipped_before).scaled(LATENESS);
        self.due.map(|due| due + lateness - skipped)
    }

    /// What the packets that it has not earned will take, once its last has arrived.
    pub(super) fn time_owed(&self, skipped: Time) -> Time {
        let unearned = self.time_for(self.removed as f64 - self.earned);
        self.due.map_or(Time::ZERO, |due| unearned.min(due - skipped))
    }

    /// What a time that its simulated packets took comes to for all of them.
    pub(super) fn for_all_packets(&self, time: Time) -> Time {
        time.scaled(self.packets as f64 / (self.packets - self.removed) as f64)
    }
}
