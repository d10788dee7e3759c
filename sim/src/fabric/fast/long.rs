//! One long message: how fast it goes, and how many of its packets are skipped.

use tracewind_workload::Time;

use crate::fabric::packets::{Outlet, Progress, Ticket};
use crate::ids::Label;

/// The share of the recent samples' weight that stays with each new one.
const MEMORY: f64 = 0.875;
/// A message fills buffers as long as fewer of its packets arrive than this share of those that it sends.
const FILLED: f64 = 0.9;
/// Over a long span, it does so if its most packets in the network rise by this share of those that it sends, and this number.
const GROWTH: (f64, f64) = (0.08, 2.0);
/// Rates that differ by less than this share are the same.
const TOLERANCE: f64 = 0.01;
/// The share of its packets by which skips may overshoot the end of a message.
const LATENESS: f64 = 0.01;
/// Of the packets that its last ones could stand for, the share that is counted on.
const COUNTED_IN_DRAINING: f64 = 0.9;
/// If at most this share of a message, or this number of packets, was taken off too early, only their time is added.
const SMALL_EXCESS: f64 = 0.005;
const FEWEST_SENT_AGAIN: f64 = 8.0;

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
    pub(super) outlet: Outlet,
    packets: u64,
    /// The packets that would have arrived in the skipped time, and those that have been taken off for them.
    extrapolated: f64,
    removed: u64,
    /// Those of them that have been counted on its two nodes' links.
    carried: u64,
    /// Whether its last packets were taken off ahead of their time, since skips go on while it drains.
    is_ahead: bool,
    /// Whether its sender has no more to take off.
    is_draining: bool,
    /// The packets before the part that the ticket is for.
    earlier: u64,
    /// Those of them that were simulated.
    simulated_earlier: u64,
    /// When it was sent, by the nodes' clock.
    pub(super) start: Time,
    has_left: bool,
    has_filled: bool,
    /// At the latest sample's end. Like the checkpoints, it leaves out the removed packets.
    progress: Progress,
    /// At the last two tests for a steady state, the older first.
    checkpoints: [Progress; 2],
    /// The packets that arrived in the latest sample, and those that were sent in it.
    latest: f64,
    latest_sent: f64,
    recent: Tally,
    /// The most packets that it has had in the network.
    most_in_flight: u64,
    /// The same, and the packets that it had sent, at the end of the trend's latest span.
    at_span_end: (u64, u64),
}

impl LongMessage {
    pub(super) fn new(
        label: Label,
        ticket: Ticket,
        outlet: Outlet,
        packets: u64,
        start: Time,
    ) -> Self {
        Self {
            label,
            ticket,
            outlet,
            packets,
            extrapolated: 0.0,
            removed: 0,
            carried: 0,
            is_ahead: false,
            is_draining: false,
            earlier: 0,
            simulated_earlier: 0,
            start,
            has_left: false,
            has_filled: false,
            progress: Progress::default(),
            checkpoints: Default::default(),
            latest: 0.0,
            latest_sent: 0.0,
            recent: Tally::default(),
            most_in_flight: 0,
            at_span_end: (0, 0),
        }
    }

    pub(super) fn packets(&self) -> f64 {
        self.packets as f64
    }

    /// The packets that the packet fabric does not count for its last part.
    pub(super) fn outside_last_part(&self) -> u64 {
        self.removed + self.simulated_earlier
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

    /// The packets that were sent in it.
    pub(super) fn latest_sent(&self) -> f64 {
        self.latest_sent
    }

    /// The removed packets that its nodes' links have yet to count, but for those more than `lead` ahead of their time.
    pub(super) fn uncarried(&mut self, lead: f64) -> u64 {
        let due = self.removed.min((self.extrapolated + lead) as u64).max(self.carried);
        due - std::mem::replace(&mut self.carried, due)
    }

    /// Notes that its last packet has left, and returns whether that counts as its leaving.
    pub(super) fn leave(&mut self) -> bool {
        self.has_left = true;
        !self.is_ahead
    }

    /// Takes in a sample of this length. The packet fabric counts removed packets as sent and as arrived.
    pub(super) fn observe(&mut self, progress: Progress, length: Time) {
        let sent = self.earlier + progress.sent - self.removed;
        let arrived = self.earlier + progress.arrived - self.removed;
        self.latest = (arrived - self.progress.arrived) as f64;
        self.latest_sent = (sent - self.progress.sent) as f64;
        self.recent = Tally {
            sent: MEMORY * self.recent.sent + self.latest_sent,
            arrived: MEMORY * self.recent.arrived + self.latest,
            picoseconds: MEMORY * self.recent.picoseconds + length.0 as f64,
        };
        self.progress = Progress { sent, arrived, ..progress };
        self.most_in_flight = self.most_in_flight.max(sent - arrived);
        self.has_filled |= arrived > 0 && self.recent.arrived >= FILLED * self.recent.sent;
    }

    /// Returns whether it has been filling buffers in that span.
    pub(super) fn end_span(&mut self) -> bool {
        let now = (self.most_in_flight, self.progress.sent);
        let (most, sent) = std::mem::replace(&mut self.at_span_end, now);
        (now.0 - most) as f64 > GROWTH.0 * (now.1 - sent) as f64 + GROWTH.1
    }

    pub(super) fn checkpoint(&mut self) {
        self.checkpoints = [self.checkpoints[1], self.progress];
    }

    /// Its packets in a picosecond, if it has sent as many in both spans since the checkpoints, and as many have arrived.
    pub(super) fn steady_rate(&self) -> Option<f64> {
        let ([first, second], last) = (self.checkpoints, self.progress);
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

    /// Whether a packet of its present part has left.
    fn is_sending(&self) -> bool {
        self.removed + self.progress.sent > self.earlier
    }

    /// The packets that can still be taken off. One whole packet and the last stay, since the NIC knows the next one's size.
    fn spare(&self) -> u64 {
        let unsent = self.packets - self.removed - self.progress.sent;
        if self.is_sending() { unsent.saturating_sub(2) } else { 0 }
    }

    /// The same, less those that would have arrived already.
    pub(super) fn skippable(&self) -> f64 {
        (self.spare() + self.removed) as f64 - self.extrapolated
    }

    /// Counts packets as having arrived in a skip, and returns how many to take off at its sender.
    pub(super) fn extrapolate(&mut self, packets: f64) -> u64 {
        self.extrapolated += packets;
        let removed = ((self.extrapolated - self.removed as f64).round() as u64).min(self.spare());
        self.removed += removed;
        removed
    }

    /// While each packet that arrives stands for `repeats` more, those in the network stand for the end of the message.
    /// If that is all that is left, it returns how many to take off now.
    pub(super) fn advance(&mut self, repeats: f64) -> u64 {
        let spare = self.spare();
        let ahead = COUNTED_IN_DRAINING * repeats * (self.in_flight() + self.latest);
        if self.is_draining
            || !self.is_sending()
            || self.recent.arrived == 0.0
            || spare as f64 > ahead
        {
            return 0;
        }
        self.removed += spare;
        self.is_ahead |= spare > 0;
        self.is_draining = true;
        spare
    }

    /// The packets that were taken off, less those that would have arrived in the skipped time.
    fn excess(&self) -> f64 {
        self.removed as f64 - self.extrapolated
    }

    /// Its simulated packets that had not arrived at the latest sample's end.
    fn to_come(&self) -> f64 {
        (self.packets - self.removed - self.progress.arrived) as f64
    }

    /// How often each sample may be repeated before its end is too late, if it drains.
    pub(super) fn most_repeats(&self) -> Option<f64> {
        let room = (self.excess() + LATENESS * self.packets()).max(0.0);
        self.is_draining.then(|| room / (self.to_come() + self.latest))
    }

    /// Once its last packet has arrived, its excess, unless that is small. The open sample would have had these `repeats`.
    pub(super) fn packets_to_send_again(&self, repeats: f64) -> Option<u64> {
        let excess = self.excess() - self.to_come() * repeats;
        let small = (SMALL_EXCESS * self.packets()).max(FEWEST_SENT_AGAIN);
        (self.is_ahead && excess > small).then_some(excess as u64)
    }

    /// Goes on with a further part, of so many packets.
    pub(super) fn resume(&mut self, ticket: Ticket, packets: u64) {
        self.ticket = ticket;
        self.simulated_earlier = self.packets - self.removed;
        self.removed -= packets;
        self.earlier = self.packets - packets;
        self.is_draining = false;
        self.has_left = false;
    }

    /// The picoseconds that it has to go at its recent rate, if it has one.
    pub(super) fn remaining(&self) -> Option<f64> {
        let packets = self.packets() - self.extrapolated - self.arrived();
        (self.recent.arrived > 0.0).then(|| packets * self.recent.picoseconds / self.recent.arrived)
    }

    /// What a small excess will take, if its last packet arrives `now`.
    pub(super) fn time_of_excess(&self, now: Time) -> Time {
        // The recent rate of a message that has been starved says nothing.
        let mean = (now - self.start).0 as f64 / self.packets();
        let pace = mean.min(self.recent.picoseconds / self.recent.arrived);
        if self.is_draining { Time((self.excess() * pace) as u64) } else { Time::ZERO }
    }

    /// What a time that its simulated packets took comes to for all of them.
    pub(super) fn for_all_packets(&self, time: Time) -> Time {
        time.scaled(self.packets as f64 / (self.packets - self.removed) as f64)
    }
}
