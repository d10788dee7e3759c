//! The fast model: the packet fabric, with three ways to spare it most packets of long messages.
//!
//! They leave as a [fluid] while that is exact enough. Otherwise they go by packets, and the packet fabric's clock
//! [skips](skip): it stands still while they go on at the rates just measured. And tiny packets go in [trains].
//!
//! A skip changes nothing in the network. It takes packets off the messages at their senders, and moves the nodes'
//! clock on. So whatever is dated ahead waits here, and reaches the packet fabric only with its window.

mod ended;
mod fluid;
mod handover;
mod long;
mod senders;
mod share;
mod skip;
mod trains;
mod trend;

use std::collections::BTreeMap;

use tracewind_workload::{Bytes, Time};

use fluid::Fluid;
use long::LongMessage;
use senders::Senders;
use share::TimeShare;
use skip::Sample;
pub(crate) use trains::{LONGEST_TRAIN, in_trains};

use super::{Arrival, Envelope, Fabric, Leaving, Notice, PacketFabric};
use crate::RoutingSwitch;
use crate::engine::Partition;
use crate::events::WindowId;
use crate::ids::{Address, Label, NicId, ShardId, TimerId};
use crate::network::{Counts, Layout, NetworkConfig, Outputs, Spread, WrongMove};
use crate::slab::Slab;

/// A message of fewer packets is over before its rate is known.
pub(crate) const LONG_MESSAGE: u64 = 32;

struct Flight<M> {
    message: M,
    envelope: Envelope,
    /// Its position among the long messages, once it is one of them.
    long: Option<u32>,
    /// When it has left, once that has been settled.
    left: Option<Leaving>,
    /// The data that has left as a fluid, and is no longer in the envelope.
    as_fluid: Bytes,
    /// If it is long, its NIC and when it was sent.
    began: Option<(NicId, Time)>,
}

impl<M> Flight<M> {
    /// Whether it is data between nodes, and more than the last packet of a fluid, if it is short.
    fn is_short_data(&self, payload: Bytes) -> bool {
        let Envelope { bytes, is_control, within_node, .. } = self.envelope;
        (self.as_fluid == Bytes(0) || bytes > payload) && !is_control && !within_node
    }
}

/// What is dated for a later window.
#[derive(Clone, Copy)]
struct Dated {
    at: Time,
    /// The size of the data that it belongs to, which bounds how late it may be.
    data: Bytes,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    Send(Label),
    Timer(Address, TimerId),
}

/// The time and the packets that have been skipped, with their share of what the packet fabric counts.
#[derive(Default)]
struct Skipped {
    windows: u64,
    time: Time,
    counts: Counts,
    paced: Time,
    overloaded: Time,
}

impl Skipped {
    /// Uncounts packets that will be simulated after all, as if they were average ones.
    fn take_back(&mut self, packets: u64) {
        let Counts { packets: all, hops, nonminimal, marked, .. } = &mut self.counts;
        let share = packets as f64 / (*all).max(1) as f64;
        for count in [hops, nonminimal, marked] {
            *count = count.saturating_sub((*count as f64 * share).round() as u64);
        }
        *all -= packets;
    }
}

/// A skip concerns the whole machine, which is therefore one shard.
pub(crate) struct FastFabric<'a, M> {
    packets: PacketFabric<'a, Label>,
    config: &'a NetworkConfig,
    flights: Slab<Label, Flight<M>>,
    /// It is empty while there are `long` messages, which go by packets.
    fluid: Option<Fluid<'a>>,
    /// When the last fluid went on by packets. No later message may pass it.
    handed_over: Time,
    long: Vec<LongMessage>,
    /// The other messages in the network, by the bits in the size of their data.
    short: [u32; 65],
    /// Those of them that are [data](Flight::is_short_data).
    short_data: u32,
    /// By window, and in the order of coming.
    dated: BTreeMap<(WindowId, u64), Dated>,
    serial: u64,
    /// The first window that has not been opened or skipped.
    unopened: WindowId,
    /// Whether the open window has yet to be considered for a skip.
    may_skip: bool,
    /// The size of the data that the latest notice was about.
    latest_data: Bytes,
    /// By timer, the same when it was set.
    timer_data: Vec<Bytes>,
    /// The arrival that follows the latest notice.
    arrival: Option<(Label, Arrival)>,
    sample: Sample,
    /// Whether the routing spreads a message over paths that may differ in what they carry.
    has_uneven_paths: bool,
    senders: Senders,
    /// Of several jobs, each could have all its time in long messages.
    share: Option<TimeShare>,
    skipped: Skipped,
    /// Where packets go in trains.
    trains: Option<trains::Tally>,
    routing_switches: Vec<RoutingSwitch>,
}

fn bits(data: Bytes) -> usize {
    (u64::BITS - data.0.leading_zeros()) as usize
}

impl<'a, M: Copy + Send> FastFabric<'a, M> {
    pub(crate) fn new(
        config: &'a NetworkConfig,
        layout: &'a Layout,
        is_only_job: bool,
        has_background: bool,
        ranks: usize,
    ) -> Self {
        let mut packets = PacketFabric::new(config, layout, ShardId(0), ranks);
        packets.ports().samples().begin();
        // A fluid's bytes count at its end, which those of a background job may not reach.
        let may_be_fluid = !has_background && !packets.routing_observes();
        Self {
            fluid: Fluid::new(config, layout).filter(|_| may_be_fluid),
            packets,
            config,
            flights: Slab::default(),
            handed_over: Time::ZERO,
            long: Vec::new(),
            short: [0; 65],
            short_data: 0,
            dated: BTreeMap::new(),
            serial: 0,
            unopened: WindowId(0),
            may_skip: false,
            latest_data: Bytes(0),
            timer_data: Vec::new(),
            arrival: None,
            sample: Sample::default(),
            has_uneven_paths: config.spread != Spread::OnePath && !config.machine.is_even(),
            senders: Senders::default(),
            share: is_only_job.then(TimeShare::default),
            skipped: Skipped::default(),
            trains: (config.train_length() > 1).then(Default::default),
            routing_switches: Vec::new(),
        }
    }

    fn window_of(&self, at: Time) -> WindowId {
        self.config.grid.window(at.min(Time::LIMIT * 2) + self.config.skew)
    }

    fn date(&mut self, dated: Dated) {
        let window = self.window_of(dated.at);
        if window < self.unopened && dated.at >= self.now() {
            return self.hand_over(dated.at, dated);
        }
        // What a late timer has led to is late too.
        self.serial += 1;
        self.dated.insert((window.max(self.unopened), self.serial), dated);
    }

    fn hand_over(&mut self, at: Time, dated: Dated) {
        self.share.iter_mut().for_each(|share| share.note_action(at));
        match dated.action {
            Action::Timer(node, timer) => {
                self.timer_data.resize(self.timer_data.len().max(timer.index() + 1), Bytes(0));
                self.timer_data[timer.index()] = dated.data;
                self.packets.set_timer(at - self.skipped.time, node, timer);
            }
            Action::Send(label) => self.begin(at.max(self.handed_over), label),
        }
    }

    /// Gives the packet fabric a message, or what is left of it.
    fn submit(&mut self, at: Time, label: Label) {
        let flight = &mut self.flights[label];
        let envelope =
            Envelope { reports_leaving: true, earliest_end: Time::ZERO, ..flight.envelope };
        let ticket = self.packets.submit(at - self.skipped.time, &envelope, &label);
        let packets = self.packets.packets_of(ticket);
        if packets < LONG_MESSAGE {
            self.short[bits(envelope.data)] += 1;
            self.short_data += u32::from(flight.is_short_data(self.config.payload));
            return;
        }
        flight.long = Some(self.long.len() as u32);
        if self.long.is_empty() {
            self.sample.start_at(at - self.skipped.time);
            self.share.iter_mut().for_each(|share| share.begin(at));
        }
        self.long.push(LongMessage::new(
            label,
            ticket,
            self.packets.outlet(&envelope),
            packets,
            at,
        ));
        self.sample.note_message(at - self.skipped.time);
    }

    /// A message's last packet has left, at a time of the packet fabric.
    fn leave(&mut self, label: Label, left: Leaving) -> Option<Notice> {
        if let Some(long) = self.flights[label].long {
            self.sample.note_change();
            if !self.long[long as usize].leave() {
                return None;
            }
        }
        self.settle_leaving(label, Leaving { at: left.at + self.skipped.time, ..left })
    }

    fn settle_leaving(&mut self, label: Label, mut left: Leaving) -> Option<Notice> {
        let flight = &mut self.flights[label];
        left.at = left.at.max(flight.envelope.earliest_end);
        if let Some(long) = flight.long {
            let waited = left.nic_wait - flight.envelope.held;
            let long = &self.long[long as usize];
            left.nic_wait = flight.envelope.held + long.for_all_packets(waited);
            // Losses may have been at the start alone, which no skip has repeated.
            let [skipped, simulated] = [self.skipped.counts, self.packets.counts()]
                .map(|counts| counts.retransmissions as f64);
            let recovery = left.recovery.scaled(1.0 + skipped / simulated.max(1.0));
            left.recovery = recovery.min(long.for_all_packets(left.recovery));
        }
        flight.left = Some(left);
        self.latest_data = flight.envelope.data;
        flight.envelope.reports_leaving.then_some(Notice::Left(label, left))
    }

    /// Sends the packets again that were taken off a message ahead of time, and that no skip has stood for, if
    /// they are many. They would otherwise arrive without having taken any link's time.
    fn send_rest(&mut self, label: Label, left: Leaving) -> bool {
        let Flight { envelope, long, .. } = self.flights[label];
        let Some(long) = long.map(|position| &mut self.long[position as usize]) else {
            return false;
        };
        let Some(packets) = long.packets_to_send_again(self.sample.repeats) else { return false };
        let rest = Envelope {
            bytes: Bytes(packets * self.packets.payload(envelope.within_node)),
            // The next message of its flow may have begun, and it must not wait behind that.
            receiver: !envelope.receiver,
            held: left.nic_wait,
            reports_leaving: true,
            earliest_end: Time::ZERO,
            ..envelope
        };
        long.resume(self.packets.submit(self.packets.now(), &rest, &label), packets);
        self.skipped.take_back(if envelope.within_node { 0 } else { packets });
        true
    }

    /// A message's last packet has arrived, at a time of the packet fabric. Returns a notice that has to come first.
    fn arrive(&mut self, label: Label, mut arrival: Arrival) -> Option<Notice> {
        let Flight { envelope, long, left, as_fluid, .. } = self.flights[label];
        let mut not_simulated = as_fluid;
        let (transit, mut notice) = (arrival.at - arrival.left.at, None);
        arrival.at += self.skipped.time;
        match long {
            None => {
                self.short[bits(envelope.data)] -= 1;
                self.short_data -=
                    u32::from(self.flights[label].is_short_data(self.config.payload));
                self.sample.note_end(self.packets_in(envelope.data));
            }
            Some(position) => {
                let long = &mut self.long[position as usize];
                arrival.at += long.time_of_excess(arrival.at);
                let (rest, span) = (long.uncarried(f64::INFINITY), long.start..arrival.at);
                self.packets.carry_at_ends(&envelope, rest, span);
                not_simulated.0 += long.outside_last_part() * self.config.payload.0;
                if left.is_none() {
                    let at = (arrival.at - transit).max(self.now());
                    notice = self.settle_leaving(label, Leaving { at, ..arrival.left });
                }
                self.sample.note_end(self.long.swap_remove(position as usize).packets());
                if let Some(moved) = self.long.get(position as usize) {
                    self.flights[moved.label].long = Some(position);
                }
                if self.long.is_empty() {
                    self.share.iter_mut().for_each(|share| share.end(arrival.at));
                }
                self.sample.note_message(self.packets.now());
            }
        }
        if !envelope.within_node && not_simulated > Bytes(0) {
            arrival.wire += self.packets.time_to_leave(envelope.from, envelope.to, not_simulated);
        }
        arrival.left = self.flights[label].left.unwrap_or_default();
        let least_transit = if envelope.within_node { transit } else { Time::ZERO };
        arrival.at = arrival.at.max(arrival.left.at + least_transit);
        if let Some((share, (nic, sent))) = self.share.as_mut().zip(self.flights[label].began) {
            share.note_arrival(nic, sent, arrival.at);
        }
        self.arrival = Some((label, arrival));
        notice
    }

    fn end_window(&mut self) {
        self.latest_data = Bytes(0);
        self.sample.count(self.packets.events());
        self.consider_packets();
        if std::mem::take(&mut self.may_skip) {
            self.consider_skip();
        }
    }
}

impl<M: Copy + Send> Fabric<M> for FastFabric<'_, M> {
    const SHARES: bool = true;

    fn now(&self) -> Time {
        self.packets.now() + self.skipped.time
    }

    fn send(&mut self, at: Time, envelope: &Envelope, message: &M) {
        let flight = Flight {
            message: *message,
            envelope: *envelope,
            long: None,
            left: None,
            as_fluid: Bytes(0),
            began: None,
        };
        let label = self.flights.insert(flight);
        if let Some(trains) = self.trains.as_mut().filter(|_| !envelope.within_node) {
            trains.add(self.config, envelope.bytes);
        }
        self.date(Dated { at, data: envelope.data, action: Action::Send(label) });
    }

    fn set_timer(&mut self, at: Time, node: Address, timer: TimerId) {
        self.date(Dated { at, data: self.latest_data, action: Action::Timer(node, timer) });
    }

    fn open(&mut self, window: WindowId) {
        let start = self.config.grid.start(window) - self.config.skew;
        self.end_fluids(start, start + self.config.grid.width);
        while let Some(first) = self.dated.first_entry().filter(|first| first.key().0 <= window) {
            let dated = first.remove();
            self.hand_over(dated.at.max(start), dated);
        }
        self.packets.open(WindowId(window.0 - self.skipped.windows));
        self.unopened = WindowId(window.0 + 1);
        self.may_skip = true;
    }

    fn next(&mut self) -> Option<Notice> {
        loop {
            if let Some((label, arrival)) = self.arrival.take() {
                self.latest_data = self.flights.remove(label).envelope.data;
                return Some(Notice::Arrived(label, arrival));
            }
            let notice = match self.packets.next() {
                Some(Notice::Timer(timer)) => {
                    // A job may have ended, whose next pass starts with this window's end.
                    self.may_skip = false;
                    self.latest_data = self.timer_data[timer.index()];
                    Some(Notice::Timer(timer))
                }
                Some(Notice::Left(own, left)) => self.leave(*self.packets.message(own), left),
                Some(Notice::Arrived(own, arrival)) => {
                    let label = *self.packets.message(own);
                    if self.send_rest(label, arrival.left) {
                        None
                    } else {
                        self.arrive(label, arrival)
                    }
                }
                Some(Notice::Upcoming) => None,
                None => {
                    self.end_window();
                    return None;
                }
            };
            if notice.is_some() {
                return notice;
            }
        }
    }

    fn message(&self, label: Label) -> &M {
        &self.flights[label].message
    }

    fn time_to_leave(&self, from: Address, to: Address, bytes: Bytes) -> Time {
        self.packets.time_to_leave(from, to, bytes)
    }

    fn slow_down(&mut self, nic: Address, factor: f64) {
        self.packets.slow_down(nic, factor);
    }

    fn renew(&mut self, nic: Address) {
        self.packets.renew(nic);
    }

    fn restart_draws(&mut self) {
        self.packets.restart_draws();
    }

    fn paced(&self) -> Time {
        self.packets.paced() + self.skipped.paced
    }

    fn overloaded(&self) -> Time {
        self.packets.overloaded() + self.skipped.overloaded
    }

    fn counts(&self) -> Counts {
        let fluid = self.fluid.as_ref().map(|fluid| fluid.counts);
        let counts = [self.packets.counts(), self.skipped.counts].into_iter().chain(fluid).sum();
        self.trains.as_ref().map_or(counts, |trains| trains.in_packets(counts))
    }

    fn outputs(&mut self) -> Option<&mut Outputs> {
        self.packets.outputs()
    }

    fn oldest_waiting(&self) -> Option<Time> {
        self.packets.oldest_waiting().map(|born| born + self.skipped.time)
    }

    fn wrong_move(&self) -> Option<&WrongMove> {
        self.packets.wrong_move()
    }

    fn routing_switches(&self) -> &[RoutingSwitch] {
        &self.routing_switches
    }
}

impl<M: Copy + Send> Partition for FastFabric<'_, M> {
    type Mail = ();

    fn next_window(&self) -> WindowId {
        let dated = self.dated.first_key_value().map_or(WindowId::NEVER, |(key, _)| key.0);
        let network = WindowId(self.packets.next_window().0.saturating_add(self.skipped.windows));
        let fluid = self.next_of_fluid().map_or(WindowId::NEVER, |at| self.window_of(at));
        network.min(dated.min(fluid).max(self.unopened))
    }

    fn is_idle(&self) -> bool {
        self.dated.is_empty() && self.next_of_fluid().is_none() && self.packets.is_idle()
    }

    fn events(&self) -> usize {
        self.packets.events()
    }

    fn is_raised(&self) -> bool {
        self.packets.is_raised()
    }

    fn signal(&mut self, raised: bool, _: Time) {
        self.packets.signal(raised, self.packets.now() + self.config.skew);
        let new = &self.packets.routing_switches()[self.routing_switches.len()..];
        let shifted =
            |&switch: &RoutingSwitch| RoutingSwitch { at: switch.at + self.skipped.time, ..switch };
        self.routing_switches.extend(new.iter().map(shifted));
    }
}
