//! The transport layer: cuts messages into packets, keeps each flow in order, and obeys congestion control.

mod connections;
mod flows;
mod notifying;
mod outgoing;
mod outstanding;
mod receiver;
mod receiving;
mod recovery;
mod reps;
mod sending;

use std::collections::VecDeque;

use tracewind_workload::{Bytes, Time};

use connections::Connections;
use flows::Flows;
use notifying::Rates;
pub(crate) use outgoing::{Departure, Order, Outgoing};

use crate::Model;
use crate::congestion::{Mechanism, Path};
use crate::ids::{Address, Label, NicId, ShardId, TimerId, TrafficClass, TransferId};
use crate::network::{Layout, NetworkConfig, NodeEvent, Packet, PacketId, Role, Route};
use crate::nic::{Nics, Offer, Slot};
use crate::queueing::Lane;
use crate::slab::{Maybe, Slab};

/// The bytes that a rank copies through shared memory in one turn.
pub(crate) const MEMORY_CHUNK: u64 = 16 << 10;
/// The most packets that a message sends in one turn in the ideal model.
const IDEAL_BURST: u32 = 16;

/// A message that has not wholly left.
#[derive(Clone, Copy)]
struct Transfer {
    message: Outgoing,
    /// Whether a packet has left.
    begun: bool,
    /// The next message of its flow.
    behind: Maybe<TransferId>,
    /// What to take from the NIC's work to get the time that the message has lost to others and to rate control.
    baseline: Time,
    /// When its latest packet will have left.
    latest_sent: Time,
}

/// Why the transport has stopped within a window.
pub(crate) enum Stop {
    Timer(TimerId),
    Departed(Departure),
}

/// Its times are the network's.
pub(crate) struct Transport<'a> {
    pub(crate) nics: Nics<'a>,
    pub(crate) now: Time,
    /// The time that rate control has held messages back.
    pub(crate) paced: Time,
    config: &'a NetworkConfig,
    layout: &'a Layout,
    shard: ShardId,
    is_ideal: bool,
    skew: Time,
    payload: u64,
    transfers: Slab<TransferId, Transfer>,
    /// In the [open loop](Self::open_loop), when each transfer was submitted.
    submitted: Option<Vec<Time>>,
    /// Those that the layer above has not heard of yet.
    departures: VecDeque<Departure>,
    flows: Flows,
    rates: Option<Rates>,
    connections: Option<Box<Connections>>,
    /// Whether there are `rates` or `connections`.
    is_controlled: bool,
}

impl<'a> Transport<'a> {
    pub(crate) fn new(config: &'a NetworkConfig, layout: &'a Layout, shard: ShardId) -> Self {
        let (settings, mut nics) = (&config.machine.settings, Nics::new(config, layout, shard));
        let mechanism = Mechanism::of(config);
        if let Some(rule) = mechanism.marking(Path::new(config)) {
            nics.network.mark_by(rule);
        }
        let (rates, control) = match mechanism {
            Mechanism::Pacing(make) => (Some(Rates::new(make)), None),
            Mechanism::Control(make) => (None, Some(make)),
            Mechanism::None | Mechanism::Admission(_) => (None, None),
        };
        Self {
            now: Time::ZERO,
            departures: VecDeque::new(),
            paced: Time::ZERO,
            config,
            layout,
            shard,
            is_ideal: settings.model == Model::Ideal,
            skew: config.skew,
            payload: config.payload.0,
            transfers: Slab::default(),
            submitted: None,
            flows: Flows::new(nics.len()),
            connections: config
                .is_acknowledged
                .then(|| Box::new(Connections::new(config, nics.len(), control))),
            is_controlled: config.is_acknowledged || rates.is_some(),
            rates,
            nics,
        }
    }

    /// One that reports no departures, and whose packets are born when their message is submitted.
    pub(crate) fn open_loop(config: &'a NetworkConfig, layout: &'a Layout, shard: ShardId) -> Self {
        Self { submitted: Some(Vec::new()), ..Self::new(config, layout, shard) }
    }

    /// Simulates the open window until the layer above is needed. `None` is the window's end.
    #[inline(always)]
    pub(crate) fn run(&mut self) -> Option<Stop> {
        loop {
            if let Some(departure) = self.departures.pop_front() {
                return Some(Stop::Departed(departure));
            }
            let (now, key, event) = self.nics.network.run()?;
            self.now = now;
            let nic = match event {
                NodeEvent::Timer(timer) => return Some(Stop::Timer(timer)),
                NodeEvent::Submit(id) => {
                    let message = self.transfers[id].message;
                    let Some(departure) = self.send_alone(&message) else {
                        self.queue(id);
                        continue;
                    };
                    self.transfers.remove(id);
                    return Some(Stop::Departed(departure));
                }
                NodeEvent::Idle(nic) => {
                    self.nics.wake(nic);
                    nic
                }
                NodeEvent::Credit(credit) => self.nics.take_credit(credit),
                NodeEvent::Paced(id) => self.offer(id),
                NodeEvent::Resume(id) => self.resume(id),
                NodeEvent::Timeout(id) => self.time_out(id),
                NodeEvent::Answer(id) => self.send_answer(id),
                NodeEvent::Answered(id) => self.read_answer(id),
                NodeEvent::Marked(_) | NodeEvent::Notified(_) => {
                    self.react(key, event);
                    continue;
                }
            };
            self.serve(nic);
        }
    }

    /// Fetches what the open window's events will need, and tells the messages that they submit.
    #[inline(never)]
    pub(crate) fn prefetch(&self, mut submitted: impl FnMut(Label)) {
        for event in self.nics.network.upcoming() {
            match event {
                NodeEvent::Submit(id) => self.transfers.prefetch(id),
                NodeEvent::Idle(nic) => self.nics.prefetch(nic),
                _ => {}
            }
        }
        for event in self.nics.network.upcoming() {
            match event {
                NodeEvent::Submit(id) => {
                    self.nics.prefetch(self.transfers[id].message.nic);
                    submitted(self.transfers[id].message.label);
                }
                NodeEvent::Idle(nic) => {
                    self.nics.upcoming(nic).into_iter().for_each(|id| self.transfers.prefetch(id))
                }
                _ => {}
            }
        }
    }

    #[inline(always)]
    fn insert(&mut self, message: Outgoing) -> TransferId {
        let new = || Transfer {
            message,
            begun: false,
            behind: Maybe::NONE,
            baseline: Time::ZERO,
            latest_sent: Time::ZERO,
        };
        let id = self.transfers.reuse(new);
        self.transfers[id].message = message;
        id
    }

    /// The same for a packet of the transport's own, which joins no flow.
    fn insert_own(&mut self, packet: Outgoing) -> TransferId {
        let id = self.insert(packet);
        self.transfers[id].behind = Maybe::NONE;
        id
    }

    /// Hands a message to its NIC at a later time.
    #[inline(always)]
    pub(crate) fn submit_at(&mut self, at: Time, message: Outgoing) -> TransferId {
        let id = self.insert(message);
        self.nics.schedule(at, message.nic, NodeEvent::Submit(id));
        id
    }

    /// Forgets what a NIC has learnt and counted for earlier jobs.
    pub(crate) fn renew(&mut self, nic: NicId) {
        self.nics.restart_entropy(nic);
        self.connections.iter_mut().for_each(|connections| connections.renew(nic));
    }

    /// The most data in a packet, or in one turn of a copy within a node.
    #[inline(always)]
    pub(crate) fn payload(&self, within_node: bool) -> u64 {
        if within_node { MEMORY_CHUNK } else { self.payload }
    }

    /// What a transfer has yet to send, and when its latest packet will have left.
    pub(crate) fn unsent(&self, id: TransferId) -> (Bytes, Time) {
        (self.transfers[id].message.left, self.transfers[id].latest_sent)
    }

    pub(crate) fn shorten(&mut self, id: TransferId, by: Bytes) {
        self.transfers[id].message.left.0 -= by.0;
    }

    /// Hands a message to its NIC, at an event of that node. Its departure need not be reported.
    #[inline(always)]
    pub(crate) fn submit(&mut self, message: Outgoing) {
        if self.send_alone(&message).is_none() {
            let id = self.insert(message);
            self.queue(id);
        }
    }

    /// Sends a message at once, if it is one packet and the NIC has nothing else to do.
    #[inline(always)]
    fn send_alone(&mut self, message: &Outgoing) -> Option<Departure> {
        let (&Outgoing { nic, left, .. }, now) = (message, self.now);
        if left.0 > self.payload
            || !self.flows.is_idle(nic)
            || self.nics.is_memory(nic)
            || self.is_slowed(message)
        {
            return None;
        }
        let bytes = self.config.with_headers(left.0) as u32;
        let slot = self.nics.claim(now, nic, self.lane_of(message), bytes)?;
        let packet = self.packet(message, true, bytes, now);
        let (at, length) = self.nics.transmit(now, nic, slot, packet, message.is_data());
        Some(message.departure(at, Time(at.0 - now.0 - length.0), Time::ZERO))
    }

    #[inline(never)]
    fn queue(&mut self, id: TransferId) {
        let mut message = self.transfers[id].message;
        let nic = message.nic;
        // Rate control works on flows, so a packet that may be held back needs one.
        if message.order == Order::Fifo && self.is_slowed(&message) {
            message.order = Order::Flow;
        }
        let baseline = self.nics.work(nic) - (self.nics.busy_until(nic) - self.now);
        let transfer = &mut self.transfers[id];
        transfer.message.order = message.order;
        transfer.begun = false;
        transfer.behind = Maybe::NONE;
        transfer.baseline = baseline;
        if let Some(submitted) = &mut self.submitted {
            submitted.resize(submitted.len().max(id.index() + 1), Time::ZERO);
            submitted[id.index()] = self.now;
        }
        if let Some(connections) = &mut self.connections {
            connections.recovery.begin(nic, id);
        }
        if message.order != Order::Flow || self.flows.join(&mut self.transfers, id) {
            self.offer_when_due(id);
            self.serve(nic);
        }
    }

    /// The bytes that wait in the queue that a packet for `to` would join.
    #[inline]
    pub(crate) fn queued(&self, nic: NicId, to: Address) -> u64 {
        self.nics.offered(nic, self.lane(nic, to, TrafficClass::default()))
    }

    #[inline(always)]
    fn is_slowed(&self, message: &Outgoing) -> bool {
        let holds =
            |rates: &Rates| rates.holds(self.nics.address(message.nic), message.to, self.now);
        self.is_controlled && self.rates.as_ref().is_none_or(holds)
    }

    #[inline(always)]
    fn lane(&self, nic: NicId, to: Address, class: TrafficClass) -> Lane {
        let from = self.nics.address(nic);
        self.config.queues.lane(
            self.config.classes.first_channel(class),
            from,
            to,
            from.router(),
            || from.router(),
        )
    }

    /// The ideal model has a lane for each destination. Control packets take the NIC's own, or they would upset the order of the data.
    #[inline(always)]
    fn lane_of(&self, message: &Outgoing) -> Lane {
        let is_apart = self.is_ideal && !message.is_data();
        let class = if message.order == Order::Answer {
            self.config.classes.control(message.class)
        } else {
            message.class
        };
        self.lane(
            message.nic,
            if is_apart { self.nics.address(message.nic) } else { message.to },
            class,
        )
    }

    /// The payload of a message's next packet, and its size on the wire.
    #[inline(always)]
    fn next_size(&self, message: &Outgoing) -> (u64, u32) {
        let is_memory = self.nics.is_memory(message.nic);
        let payload = message.left.0.min(self.payload(is_memory));
        (payload, if is_memory { payload } else { self.config.with_headers(payload) } as u32)
    }

    /// The packets that a message has after its next.
    #[inline(always)]
    fn following(&self, message: &Outgoing) -> u32 {
        if message.left.0 <= self.payload {
            0
        } else {
            ((message.left.0 - 1) / self.payload) as u32
        }
    }

    /// Makes a message's next packet, in its place.
    #[inline(always)]
    fn packet(&mut self, message: &Outgoing, is_first: bool, bytes: u32, born: Time) -> PacketId {
        let (from, following) = (self.nics.address(message.nic), self.following(message));
        let packets = &mut self.nics.network.switches.packets;
        let id = packets.reuse(Packet::default);
        let packet = &mut packets[id];
        packet.route = Route::new(from, message.to);
        packet.bytes = bytes;
        packet.born = Time(born.0 - self.skew.0);
        packet.latency = Time::ZERO;
        packet.label = message.label;
        packet.following = following;
        packet.role = match () {
            _ if message.order == Order::Answer => Role::Answer,
            _ if is_first => Role::First,
            _ => Role::Later,
        };
        packet.marked = false;
        id
    }

    #[inline(always)]
    fn depart(&mut self, id: TransferId, message: &Outgoing, at: Time, nic_wait: Time) {
        if self.submitted.is_none() && !matches!(message.order, Order::Answer | Order::Again) {
            let recovery = self.connections.as_ref().map(|it| it.recovery.since(message.nic, id));
            self.departures.push_back(message.departure(
                at,
                nic_wait,
                recovery.unwrap_or_default(),
            ));
        }
    }

    /// Lets a transfer's next packet compete for the link, now or when rate control allows.
    #[inline(always)]
    fn offer_when_due(&mut self, id: TransferId) {
        if !self.is_controlled {
            self.offer(id);
        } else if self.connections.is_some() {
            self.join_connection(id);
        } else if !self.pace(id) {
            self.offer(id);
        }
    }

    /// Notes time that a transfer loses to congestion control while its link is idle.
    #[inline]
    fn count_as_paced(&mut self, id: TransferId, lost: Time) {
        self.paced += lost;
        let baseline = &mut self.transfers[id].baseline;
        baseline.0 = baseline.0.wrapping_sub(lost.0);
    }

    #[inline(always)]
    fn offer(&mut self, id: TransferId) -> NicId {
        let message = &self.transfers[id].message;
        let lane = if self.nics.is_memory(message.nic) { Lane(0) } else { self.lane_of(message) };
        let sender = message.is_data().then_some(message.sender);
        let nic = message.nic;
        let keeps_turn = self.is_ideal && self.keeps_turn(id);
        let bytes = self.next_size(message).1;
        self.nics.offer(nic, Offer { transfer: id, lane, bytes, sender, keeps_turn });
        nic
    }

    /// Whether a message that is nearly through may finish before its only rival. That costs a longer rival nothing.
    #[inline(never)]
    fn keeps_turn(&self, id: TransferId) -> bool {
        let Transfer { ref message, begun, .. } = self.transfers[id];
        let is_longer = |rival| self.transfers[rival].message.left >= message.left;
        begun
            && !self.nics.is_memory(message.nic)
            && self.following(message) < IDEAL_BURST
            && self.nics.only_waiting(message.nic).is_some_and(is_longer)
    }

    /// Sends what a NIC can take now.
    #[inline(never)]
    fn serve(&mut self, nic: NicId) {
        while let Some((id, slot)) = self.nics.grant(self.now, nic) {
            if self.connections.is_some() {
                self.emit_with_header(id, slot);
            } else {
                self.emit(id, slot);
            }
            self.nics.next_in_line(nic).into_iter().for_each(|id| self.transfers.prefetch(id));
        }
    }

    /// Sends a transfer's next packet, and returns it unless it is a copy within the node.
    #[inline(always)]
    fn emit(&mut self, id: TransferId, slot: Slot) -> Option<PacketId> {
        let (now, Transfer { message, begun, .. }) = (self.now, self.transfers[id]);
        let (nic, (payload, bytes)) = (message.nic, self.next_size(&message));
        let (packet, (at, length)) = if self.nics.is_memory(nic) {
            (None, self.nics.copy(now, nic, bytes))
        } else {
            let born = self.submitted.as_ref().map_or(now, |submitted| submitted[id.index()]);
            let packet = self.packet(&message, !begun, bytes, born);
            (Some(packet), self.nics.transmit(now, nic, slot, packet, !begun && message.is_data()))
        };

        let transfer = &mut self.transfers[id];
        transfer.begun = true;
        transfer.latest_sent = at;
        transfer.message.left.0 -= payload;
        transfer.baseline.0 = transfer.baseline.0.wrapping_add(length.0);
        if transfer.message.left > Bytes(0) {
            self.offer_when_due(id);
            return packet;
        }
        let nic_wait = Time(self.nics.work(nic).0.wrapping_sub(transfer.baseline.0));
        let next = transfer.behind.get();
        if message.order == Order::Flow && next.is_none() {
            self.flows.close(&self.transfers, id);
        }
        self.transfers.remove(id);
        self.depart(id, &message, at, nic_wait);
        if let Some(next) = next {
            self.offer_when_due(next);
        }
        packet
    }

    /// Takes a packet out of the network, and returns it if it brings new data of a message.
    #[inline(always)]
    pub(crate) fn receive(&mut self, id: PacketId) -> Option<&Packet> {
        let is_new = !self.is_controlled
            || if self.connections.is_some() {
                self.receive_with_header(id)
            } else {
                self.receive_marked(id)
            };
        if !is_new {
            self.nics.network.switches.counts.without_news += 1;
        }
        Some(self.nics.network.switches.packets.remove(id)).filter(|_| is_new)
    }
}
