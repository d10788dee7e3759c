//! A message's way from its issue to its delivery: admission, then shared memory, the NIC or the fixed ideal model.

use tracewind_workload::{Bytes, Rank, Time};

use super::ledger::Strand;
use super::message::{Assembly, Message, Waiter};
use super::{Event, Replay};
use crate::network::Packet;
use crate::node::{Departure, Nics, Order, Source, Transmission};
use crate::{Activity, Congestion, LinkClass, MessageId, MessageKind, MessageRecord};

/// Bits of a message's number that count its sender's messages.
const SERIAL_BITS: u32 = 36;

impl Replay<'_> {
    #[inline]
    fn sender(&self, message: &Message) -> u32 {
        self.seats[message.from as usize].local
    }

    #[inline]
    fn is_within_node(&self, message: &Message) -> bool {
        self.seats[message.from as usize].node == self.seats[message.to as usize].node
    }

    /// Sends a message at its time of issue. Returns whether its sender, if it `may_wait`, has to.
    #[inline]
    pub(super) fn issue(&mut self, mut message: Message, may_wait: bool) -> bool {
        let rank = self.sender(&message);
        let state = &mut self.ranks[rank as usize];
        state.messages_made += 1;
        message.number = u64::from(message.from) << SERIAL_BITS | state.messages_made;
        // Answers and handshakes are never held back, or a throttle could deadlock the replay.
        let limited = (self.admission.is_some() || self.overload.is_some())
            && !(message.is_control()
                || message.kind == MessageKind::Reply
                || self.is_within_node(&message));
        message.counted |= limited;
        message.held = limited && self.admission.is_some();
        self.live[message.job.index()] += 1;
        let label = self.messages.insert(message);

        if message.issued.clock > self.nics.now {
            self.timer(rank, message.issued.clock, Event::Issue(label));
        } else if !message.held {
            self.launch(label);
        } else if self.settings.congestion == Congestion::Proxy {
            self.timer(rank, self.nics.now + self.settings.proxy_handoff, Event::HandedOver(label));
        } else {
            self.request_slot(label);
            let message = &mut self.messages[label];
            message.holds_sender = message.held && may_wait;
            return message.holds_sender;
        }
        false
    }

    pub(super) fn request_slot(&mut self, label: u32) {
        let rank = self.sender(&self.messages[label]);
        let node = self.ranks[rank as usize].source.node;
        self.admission.iter_mut().for_each(|admission| admission.request(node, rank, label));
        self.admit(node);
    }

    /// One of a rank's messages has completed at its far end.
    pub(super) fn release_slot(&mut self, rank: u32) {
        self.count_in_flight(rank, -1);
        let node = self.ranks[rank as usize].source.node;
        self.admission.iter_mut().for_each(|admission| admission.release(node, rank));
        self.admit(node);
    }

    fn admit(&mut self, node: u32) {
        while let Some(label) = self.admission.as_mut().and_then(|admission| admission.admit(node))
        {
            let message = &mut self.messages[label];
            message.held = false;
            message.nic_wait = self.nics.now - message.issued.clock;
            let handoff = if self.settings.congestion == Congestion::Proxy {
                self.settings.proxy_handoff
            } else {
                Time::ZERO
            };
            self.throttled += message.nic_wait - handoff;
            if message.holds_sender {
                self.timer(
                    self.sender(&self.messages[label]),
                    self.nics.now,
                    Event::Admitted(label),
                );
            }
            self.launch(label);
        }
    }

    fn count_in_flight(&mut self, rank: u32, change: i32) {
        if let Some(overload) = &mut self.overload {
            let port = self.nics.port(self.ranks[rank as usize].source);
            self.nics.slow_down(port, overload.count(port, rank, change));
        }
    }

    /// Lets the sender of a message that was held back go on.
    pub(super) fn release_sender(&mut self, label: u32) {
        let message = self.messages[label];
        let (rank, now) = (self.sender(&message), self.nics.now);
        let strand = message.issued.travel(now, Time::ZERO, now);
        match message.origin {
            Waiter::Running(running) => self.resume_round(running, strand),
            origin if self.ranks[rank as usize].graph.is_some() => {
                self.complete(
                    rank,
                    if message.ends_on_leaving { Waiter::Nobody } else { origin },
                    strand,
                );
            }
            _ => self.wake(rank, strand, Activity::Throttled),
        }
    }

    #[inline]
    pub(super) fn launch(&mut self, label: u32) {
        let message = &self.messages[label];
        let (rank, bytes, within_node) =
            (self.sender(message), message.payload(), self.is_within_node(message));
        if self.settings.ideal_latency.is_some() {
            let at = self.nics.now + self.time_to_leave(message);
            return self.depart(Departure { label, at, nic_wait: Time::ZERO });
        }
        let mut source = self.ranks[rank as usize].source;
        source.nic = if within_node { self.settings.nics } else { source.nic };
        let order = if message.is_control() {
            Order::Urgent
        } else {
            Order::Flow(u64::from(message.from) << 32 | u64::from(message.to))
        };
        let (to, eager) = (self.seats[message.to as usize].address, message.eager);
        if message.counted && !message.is_control() && message.kind != MessageKind::Reply {
            self.count_in_flight(rank, 1);
        }
        if within_node && eager {
            self.ranks[rank as usize].turning_until =
                self.nics.now + self.settings.turnaround.of(bytes);
        } else if within_node && bytes.0 > 0 {
            let copied = &mut self.ranks[rank as usize].copying_until;
            *copied = self.nics.now.max(*copied) + self.settings.rank_bandwidth.time_for(bytes);
            self.messages[label].sent = *copied;
        }
        self.nics.send(Transmission { source, sender: rank, to, bytes, order, label });
    }

    /// What a message takes to leave an idle sender.
    #[inline]
    fn time_to_leave(&self, message: &Message) -> Time {
        match self.settings.ideal_bandwidth {
            _ if self.is_within_node(message) => {
                let copied = if message.eager { Bytes(0) } else { message.payload() };
                let shared = self.settings.memory_bandwidth.time_for(message.payload());
                shared.max(self.settings.rank_bandwidth.time_for(copied))
            }
            Some(bandwidth) => bandwidth.time_for(message.payload()),
            None => self.plan.wire_time(message.payload(), self.paces[LinkClass::Node as usize]),
        }
    }

    /// The latency of a message that does not cross the fabric.
    #[inline]
    fn fixed_latency(&self, message: &Message) -> Option<Time> {
        if self.is_within_node(message) {
            Some(self.settings.memory_latency)
        } else {
            self.settings.ideal_latency
        }
    }

    /// What a message would take on its last packet's path, were that idle.
    #[inline]
    fn idle_time(&self, message: &Message, assembly: &Assembly) -> Time {
        if let Some(latency) = self.fixed_latency(message) {
            return latency + self.time_to_leave(message);
        }
        let (_, routers, globals) = assembly.last;
        let links = [1, routers - 1 - globals, globals];
        let (mut latency, mut pace) = (self.settings.latency(LinkClass::Node), self.paces[0]);
        for ((&class, count), own) in LinkClass::ALL.iter().zip(links).zip(self.paces) {
            latency += self.plan.hop_delay(class) * count.into();
            pace = if count > 0 { pace.max(own) } else { pace };
        }
        latency + self.plan.wire_time(message.payload(), pace)
    }

    #[inline]
    pub(super) fn depart(&mut self, Departure { label, at: left, nic_wait }: Departure) {
        let message = &mut self.messages[label];
        // Within a node the sender's own copying may end later.
        let at = left.max(message.sent);
        message.sent = at;
        message.nic_wait += nic_wait + (at - left);
        let message = &self.messages[label];
        let (rank, receiver, latency) =
            (self.sender(message), self.seats[message.to as usize], self.fixed_latency(message));
        if message.ends_on_leaving {
            self.timer(rank, at, Event::Sent(label));
        }
        match latency {
            Some(latency) => {
                let place = Source {
                    nic: self.settings.nics,
                    ..self.ranks[receiver.local as usize].source
                };
                self.nics.schedule(
                    at + latency,
                    place,
                    Nics::<Event>::USER_KIND + 1,
                    Event::Delivered(label),
                );
            }
            None => self.messages.announce(label, receiver.shard),
        }
    }

    pub(super) fn sent(&mut self, label: u32) {
        let message = &self.messages[label];
        let strand =
            message.issued.travel(self.nics.now, self.time_to_leave(message), message.nic_wait);
        self.complete(self.sender(message), message.origin, strand);
    }

    /// Counts the packets that have left the fabric towards their messages.
    pub(super) fn reassemble(&mut self) {
        let mut deliveries = std::mem::take(&mut self.nics.post.deliveries);
        for (index, delivery) in deliveries.iter().enumerate() {
            if let Some(later) = deliveries.get(index + 16) {
                self.messages.prefetch_assembly(later.packet.label);
            }
            if !self.nics.receive(delivery) {
                continue;
            }
            let Packet { route, bytes, label, .. } = delivery.packet;
            let assembly = self.messages.assembly(label);
            if assembly.add(
                u64::from(bytes) - self.settings.header.0,
                (delivery.at, route.hops(), route.globals()),
            ) {
                let place = Source { node: delivery.nic.unit(), nic: delivery.nic.port() };
                self.nics.schedule(
                    assembly.last.0,
                    place,
                    Nics::<Event>::USER_KIND + 1,
                    Event::Delivered(label),
                );
            }
        }
        deliveries.clear();
        self.nics.post.deliveries = deliveries;
    }

    /// Ends a message's journey. Returns it, its receiver, and the chain that it has brought there.
    #[inline]
    pub(super) fn arrive(&mut self, label: u32) -> (Message, u32, Strand) {
        let (message, assembly) =
            self.messages.remove(label, self.seats[self.messages[label].from as usize].shard);
        let (rank, now) = (self.seats[message.to as usize].local, self.nics.now);
        let wire = if self.settings.critical_path {
            self.idle_time(&message, &assembly)
        } else {
            Time::ZERO
        };
        let mut strand = message.issued.travel(now, wire, message.nic_wait);
        strand.path.last_message = message.number;

        // An acknowledgement that only frees a slot is the NICs' business, not the job's.
        if message.kind == MessageKind::Ack && message.target == Waiter::Nobody {
            return (message, rank, strand);
        }
        self.note_end(rank, strand);
        if !message.is_control() {
            self.delivered += 1;
            if self.settings.load_statistics {
                self.latency.record(now - message.issued.clock);
            }
        }
        if let Some(records) = &mut self.log.messages {
            let first_seat = self.jobs[message.job.index()].first_seat;
            records.push(MessageRecord {
                id: MessageId(message.number),
                cause: message.issued.path.last_message(),
                job: message.job,
                from: Rank(message.from - first_seat),
                to: Rank(message.to - first_seat),
                kind: message.kind,
                bytes: message.payload(),
                issued: message.issued.clock,
                sent: message.sent,
                delivered: now,
            });
        }
        (message, rank, strand)
    }
}
