//! When the fast model skips, and how far.
//!
//! Where every long message has a steady rate, it skips to the next change. Elsewhere it repeats each short sample
//! several times, as often as leaves every message enough real packets to show what it meets.

use tracewind_workload::{Bytes, Time};

use super::FastFabric;
use super::ended::Ended;
use super::long::LongMessage;
use super::trend::{Span, Spreading, Trend};
use crate::congestion::Kind;
use crate::events::WindowId;
use crate::fabric::{Fabric, PacketFabric};
use crate::ids::Label;
use crate::network::{Counts, Extrapolation};

/// The events of a sample for each long message. They are those of about four packets.
const EVENTS_PER_MESSAGE: usize = 20;
/// Steady rates are sampled so often before a skip, which shows how they load the links.
const STEADY_SAMPLES: u32 = 4;
/// `fast.packets` suffices for messages with up to so many packets in the network each. More take longer to change.
const IN_FLIGHT: f64 = 64.0;
/// A message whose rate is yet to settle needs so many times the packets.
const UNSETTLED: f64 = 2.0;
/// Likewise where detours are drawn blindly, which makes each message's rate noisy.
const BLIND_DETOURS: f64 = 2.5;
/// Nothing is repeated while over this share of the messages is filling buffers.
const MOST_FILLING: f64 = 0.25;
/// Nor until the packets in the network have been replaced so often. Back-pressure takes that long to spread.
const WARM_UP: f64 = 3.0;
/// A steady state shows within that time, if the network is taken to hold so many packets of each message at least.
const FEWEST_IN_FLIGHT: f64 = 16.0;
/// A network that was slow to settle also changes slowly. This share of the packets that it took is simulated again.
const AFTER_SETTLING: f64 = 0.5;
/// The largest share of a message that one repeated sample may stand for.
const LARGEST_STEP: f64 = 1.0 / 16.0;
/// The time up to a message or a timer takes so many samples at least, since one is only exact to a packet.
const FEWEST_STEPS: f64 = 8.0;
/// However little of the time long messages take, this share of `fast.packets` is simulated.
const LEAST_EFFORT: f64 = 1.0 / 25.0;
/// The round trips in which congestion control shares the links out anew.
const ADAPTING: f64 = 25.0;
/// A smaller gain is not worth any error.
const LEAST_SPEEDUP: f64 = 2.0;

/// What the packet fabric has counted up to some time.
#[derive(Clone, Copy, Default)]
struct Reading {
    at: Time,
    counts: Counts,
    paced: Time,
    overloaded: Time,
}

impl Reading {
    fn of(packets: &PacketFabric<Label>) -> Self {
        Self {
            at: packets.now(),
            counts: packets.counts(),
            paced: packets.paced(),
            overloaded: packets.overloaded(),
        }
    }
}

/// The stretch of simulation that is being measured.
#[derive(Default)]
pub(super) struct Sample {
    start: Reading,
    events: usize,
    /// The samples and the checkpoints since a long message last began or ended.
    since_change: u32,
    checkpoints: u32,
    /// The sample with which the next checkpoint is made.
    next_checkpoint: u32,
    /// If the latest checkpoint has found every rate steady, the samples since the first that did.
    steady_for: Option<u32>,
    /// When a long message last began or ended, by the packet fabric's clock.
    latest_message: Time,
    trend: Trend,
    ended: Ended,
    /// How often the one before was repeated.
    pub(super) repeats: f64,
}

impl Sample {
    pub(super) fn count(&mut self, events: usize) {
        self.events += events;
    }

    /// Leaves out the idle time before a first long message, and the trend of the earlier ones.
    pub(super) fn start_at(&mut self, at: Time) {
        self.start.at = at;
        self.trend = Trend::default();
    }

    /// A long message has begun or ended.
    pub(super) fn note_message(&mut self, at: Time) {
        self.latest_message = at;
        self.trend.note_change();
        self.note_change();
    }

    /// A message of so many packets has ended, be it long or short.
    pub(super) fn note_end(&mut self, packets: f64) {
        self.ended.note(packets);
        self.note_change();
    }

    pub(super) fn note_change(&mut self) {
        self.since_change = 0;
        self.checkpoints = 0;
        self.next_checkpoint = 0;
        self.steady_for = None;
    }
}

impl<M: Copy + Send> FastFabric<'_, M> {
    /// Ends the sample, if it is long enough.
    pub(super) fn consider_skip(&mut self) {
        let is_complete = self.sample.events >= EVENTS_PER_MESSAGE * self.long.len();
        // A short message may end soon, and the sample is good until then.
        let waits =
            self.smallest_short().is_some_and(|data| self.packets_in(data) < self.least_packets())
                && self.sample.events < 4 * EVENTS_PER_MESSAGE * self.long.len();
        if !is_complete || waits {
            return;
        }
        let length = self.packets.now() - self.sample.start.at;
        for long in &mut self.long {
            long.observe(self.packets.progress(long.ticket, long.has_left()), length);
            if self.config.is_acknowledged {
                let envelope = &self.flights[long.label].envelope;
                self.packets.leave_out_of_sample(envelope, [long.latest_sent(), long.latest()]);
            }
        }
        self.packets.ports().samples().end(length, self.sample.steady_for.is_some());
        self.sample.steady_for.iter_mut().for_each(|samples| *samples += 1);
        self.sample.repeats = 0.0;
        let effort = self.effort();
        if length > Time::ZERO
            && let Some(settling) = self.follow_trend(length, effort)
            && !self.is_adapting(effort)
            && !self.skip_to_change()
        {
            let least = self.least_packets() * effort.max(LEAST_EFFORT);
            self.repeat_sample(length, least, settling);
        }
        self.packets.ports().samples().begin();
        self.sample.start = Reading::of(&self.packets);
        self.sample.events = 0;
    }

    /// The share of the usual packets that is needed. A rate's noise falls with the root of their number, so it is
    /// the square of the share of the time that long messages take.
    fn effort(&self) -> f64 {
        let Some(share) = &self.share else { return 1.0 };
        let remaining = self.long.iter().filter_map(LongMessage::remaining).reduce(f64::max);
        remaining.map_or(1.0, |remaining| share.after(self.now(), remaining).powi(2))
    }

    /// If the network has settled, returns the packets of a message that this took.
    fn follow_trend(&mut self, length: Time, effort: f64) -> Option<f64> {
        let begun = || self.long.iter().filter(|long| long.has_begun());
        let (count, time) = (begun().count() as f64, length.0 as f64);
        if count == 0.0 {
            return None;
        }
        let arrived = begun().map(LongMessage::latest).sum();
        let span = Span {
            message_time: time * count,
            packet_time: time * begun().map(LongMessage::in_flight).sum::<f64>(),
            arrived,
            length: arrived / count,
        };
        self.sample.ended.advance(span.length);
        let spreading =
            Spreading { is_blind: self.has_blind_detours(), is_uneven: self.has_uneven_paths };
        let (before, after, trend) =
            (self.sample.start.counts, self.packets.counts(), &mut self.sample.trend);
        let detours = |counts: Counts| counts.nonminimal + counts.retransmissions;
        trend.count(after.packets - before.packets, detours(after) - detours(before));
        trend.add(span, &mut self.long, spreading);
        trend.settled_after(effort)
    }

    /// Whether windows may still be adapting to the latest long message's start or end.
    fn is_adapting(&self, effort: f64) -> bool {
        self.config.machine.settings.congestion.kind() == Kind::Control
            && self.packets.now() - self.sample.latest_message
                < self.config.idle_round_trip().scaled(ADAPTING * effort)
    }

    fn has_blind_detours(&self) -> bool {
        !self.config.sensed && self.packets.counts().nonminimal > 0
    }

    fn least_packets(&self) -> f64 {
        self.config.machine.settings.fast_packets.into()
    }

    pub(super) fn packets_in(&self, data: Bytes) -> f64 {
        data.0 as f64 / self.config.payload.0 as f64
    }

    /// The least data that a short message in the network carries or speaks of, to a power of two.
    fn smallest_short(&self) -> Option<Bytes> {
        let bits = self.short.iter().position(|&count| count > 0)?;
        Some(Bytes(((1u128 << bits) / 2) as u64))
    }

    /// Skips to the next change if every rate is steady, and returns whether it has.
    fn skip_to_change(&mut self) -> bool {
        let sample = &mut self.sample;
        sample.since_change += 1;
        if sample.since_change < sample.next_checkpoint {
            return false;
        }
        // The spans grow, so that a longer pattern, or some jitter, shows as steady in the end.
        sample.next_checkpoint = sample.since_change + sample.since_change.div_ceil(3);
        sample.checkpoints += 1;
        // A routing that watches the network over time may yet change its mind.
        let may_be_steady = sample.checkpoints > 2
            && !self.packets.routing_observes()
            && self.smallest_short().is_none();
        let rates: Option<Vec<f64>> = may_be_steady
            .then(|| self.long.iter().map(LongMessage::steady_rate).collect())
            .flatten();
        self.long.iter_mut().for_each(LongMessage::checkpoint);
        let steady_for = &mut self.sample.steady_for;
        *steady_for = rates.as_ref().and(steady_for.or(Some(0)));
        let Some(rates) = rates.filter(|_| *steady_for >= Some(STEADY_SAMPLES)) else {
            return false;
        };

        let moving = self.long.iter().zip(&rates).filter(|(_, rate)| **rate > 0.0);
        let Some(first_end) =
            moving.map(|(long, rate)| Time((long.skippable() / rate) as u64)).min()
        else {
            return false;
        };
        let windows = self.windows_within(first_end, f64::INFINITY);
        if windows == 0 {
            return false;
        }
        let time = (self.config.grid.width * windows).0 as f64;
        let removed =
            self.long.iter_mut().zip(rates).map(|(long, rate)| long.extrapolate(rate * time));
        let removed: Vec<_> = removed.collect();
        self.skip(windows, &removed, Extrapolation::Regular);
        self.sample.next_checkpoint = 0;
        true
    }

    /// Counts the sample several times, as far as leaves each message its `least` packets.
    fn repeat_sample(&mut self, length: Time, least: f64, settling: f64) {
        let begun = || self.long.iter().filter(|long| long.has_begun());
        let count = begun().count() as f64;
        if begun().filter(|long| long.is_filling()).count() as f64 > MOST_FILLING * count {
            return;
        }
        let in_flight = begun().map(LongMessage::in_flight).sum::<f64>() / count;
        let warm_up = WARM_UP * in_flight.max(FEWEST_IN_FLIGHT);
        if begun().map(LongMessage::arrived).sum::<f64>() / count < warm_up {
            return;
        }
        // On uneven paths the slowest messages have far more than the mean, and they decide the end.
        let deepest = begun().map(LongMessage::in_flight).filter(|_| self.has_uneven_paths);
        let least = least * (deepest.fold(in_flight, f64::max) / IN_FLIGHT).max(1.0);
        let least = if self.has_blind_detours() { BLIND_DETOURS * least } else { least };
        let least = least.max(AFTER_SETTLING * settling);
        let short = self.smallest_short().map(|data| self.packets_in(data) / (UNSETTLED * least));
        let ended = self.sample.ended.smallest(warm_up).map(|packets| packets / least);
        let long = self.long.iter().map(|long| {
            let needed = if long.is_filling() { UNSETTLED * least } else { least };
            long.packets() / needed.max(long.latest() / LARGEST_STEP)
        });
        let speedup = long.chain(short).chain(ended).fold(f64::INFINITY, f64::min);
        if speedup <= LEAST_SPEEDUP {
            return;
        }
        let most =
            self.long.iter().filter_map(LongMessage::most_repeats).fold(speedup - 1.0, f64::min);
        let windows = self.windows_within(length.scaled(most * FEWEST_STEPS), speedup * least);
        let windows = (windows as f64 / FEWEST_STEPS) as u64;
        let repeats = (self.config.grid.width * windows).0 as f64 / length.0 as f64;
        self.senders.book(&self.long, repeats, repeats * length.0 as f64);
        let remove = |long: &mut LongMessage| {
            let packets = self.senders.repeats_of(long) * long.latest();
            long.extrapolate(packets) + long.advance(speedup - 1.0)
        };
        let removed: Vec<_> = self.long.iter_mut().map(remove).collect();
        self.sample.repeats = repeats;
        self.skip(windows, &removed, Extrapolation::Proportional);
    }

    /// A node's link carries just the packets that are skipped in this `time`, where others go by the sample.
    fn load_node_links(&mut self, time: Time) {
        let now = self.now();
        for long in &mut self.long {
            let envelope = &self.flights[long.label].envelope;
            self.packets.carry_at_ends(envelope, long.uncarried(0.0), now..now + time);
        }
    }

    /// The windows that can be skipped in `time`. What is dated in them may be late only if its data has so many `packets`.
    fn windows_within(&self, time: Time, packets: f64) -> u64 {
        let end = WindowId(self.unopened.0 + self.config.grid.window(time.min(Time::LIMIT)).0);
        let mut passed = self.dated.range(..(end, 0));
        let urgent = passed.find(|(_, dated)| self.packets_in(dated.data) < packets);
        urgent.map_or(end, |(key, _)| key.0).0.saturating_sub(self.unopened.0)
    }

    /// Moves the clock on, takes so many packets off each long message, and counts them like those of the sample.
    fn skip(&mut self, windows: u64, removed: &[u64], extrapolation: Extrapolation) {
        let (before, after) = (self.sample.start, Reading::of(&self.packets));
        let (length, time) = (after.at - before.at, self.config.grid.width * windows);
        let mut packets = 0;
        for (long, &removed) in self.long.iter().zip(removed).filter(|(_, removed)| **removed > 0) {
            self.packets.shorten(long.ticket, removed);
            packets += if self.flights[long.label].envelope.within_node { 0 } else { removed };
        }
        if self.config.is_acknowledged {
            let far =
                self.long.iter().filter(|long| !self.flights[long.label].envelope.within_node);
            let data: f64 = far.map(LongMessage::latest).sum();
            let with_answers =
                (after.counts.packets - before.counts.packets) as f64 / data.max(1.0);
            packets = (packets as f64 * with_answers.max(1.0)).round() as u64;
        }
        self.load_node_links(time);
        let (end, has_answers) = (after.at + self.config.skew, self.config.is_acknowledged);
        self.packets.ports().skip(end, time, extrapolation, has_answers);

        let skipped = &mut self.skipped;
        let sampled = after.counts.packets - before.counts.packets;
        let (before_counts, sampled) = if sampled > 0 {
            (before.counts, sampled)
        } else {
            (Counts::default(), after.counts.packets.max(1))
        };
        let like = |after: u64, before: u64| {
            ((after - before) as f64 * packets as f64 / sampled as f64).round() as u64
        };
        skipped.counts.packets += packets;
        skipped.counts.hops += like(after.counts.hops, before_counts.hops);
        skipped.counts.nonminimal += like(after.counts.nonminimal, before_counts.nonminimal);
        skipped.counts.marked += like(after.counts.marked, before_counts.marked);
        skipped.counts.drops += like(after.counts.drops, before_counts.drops);
        skipped.counts.retransmissions +=
            like(after.counts.retransmissions, before_counts.retransmissions);
        let factor = time.0 as f64 / length.0 as f64;
        skipped.paced += (after.paced - before.paced).scaled(factor);
        skipped.overloaded += (after.overloaded - before.overloaded).scaled(factor);
        skipped.windows += windows;
        skipped.time += time;
        self.unopened.0 += windows;
    }
}
