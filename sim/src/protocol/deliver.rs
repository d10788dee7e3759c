//! What follows when a message has left, or has arrived.

use tracewind_workload::{Awaited, Bytes, OpId, Time};

use super::message::{Flags, Message, Purpose};
use super::{Chain, LocalRank, ParkedId, Programs, Protocol, Timer, Wakeup};
use crate::MessageKind;
use crate::fabric::{Arrival, Fabric, Leaving};
use crate::ids::Label;

impl<'a, F: Fabric<Message>> Protocol<'a, F> {
    /// Ends the send of a message that has left.
    #[inline(never)]
    pub(super) fn left(&mut self, label: Label, left: Leaving) {
        let message = *self.fabric.message(label);
        let left =
            if message.stripes > 1 { self.stripes.leave(&message, left) } else { Some(left) };
        let Some(left) = left else { return };
        let mut end = message.issued;
        if message.flags.has(Flags::WITHIN_NODE) {
            end.copy(left.at);
        } else {
            let [from, to] =
                [message.from, message.to].map(|rank| self.locations[rank.index()].site.nic);
            let stripe = Bytes(message.bytes.0.div_ceil(message.stripes.into()));
            end.travel(left.at, self.fabric.time_to_leave(from, to, stripe), &left);
        }
        self.end_send(&message, &end)
    }

    pub(super) fn end_send(&mut self, message: &Message, &end: &Chain) {
        match message.purpose {
            Purpose::Operation { origin: op, .. } => {
                let wakeup = Wakeup::Complete { op, awaited: Awaited::Send, end };
                self.wakeups.push_back((self.local(message.from), wakeup));
            }
            Purpose::Round { origin, .. } => self.end_in_round(origin, Awaited::Send, &end),
        }
    }

    #[inline(always)]
    pub(super) fn arrived(
        &mut self,
        label: Label,
        mut arrival: Arrival,
        programs: &mut impl Programs<'a, F>,
    ) {
        let message = *self.fabric.message(label);
        if message.stripes > 1 {
            let Some(whole) = self.stripes.arrive(&{ message }, arrival) else { return };
            arrival = whole;
        }
        let (rank, sent) = (self.local(message.to), arrival.left.at);
        let end = self.end_of(rank, &message, &arrival);
        let is_answered = message.flags.has(Flags::ACKNOWLEDGED);
        // The data of sends and collectives, which most messages are, needs no answer.
        match (message.kind, message.purpose) {
            (MessageKind::Send, Purpose::Operation { target, .. }) if !is_answered => {
                self.note_delivery(rank, &message, sent, &end);
                if let Some(op) = target.get() {
                    programs.complete(self, rank, (op, message.as_received()), &end);
                }
            }
            (MessageKind::Collective, Purpose::Round { collective, round, .. }) if !is_answered => {
                self.note_delivery(rank, &message, sent, &end);
                self.receive_in_round(rank, collective, round, &message, &end);
            }
            // The copies let the others stay in registers.
            _ => self.receive(rank, &{ message }, sent, &{ end }),
        }
    }

    /// The chain by which a message reaches its rank.
    #[inline(always)]
    pub(super) fn end_of(
        &mut self,
        rank: LocalRank,
        message: &Message,
        arrival: &Arrival,
    ) -> Chain {
        let mut end = message.issued;
        let has_delay = !message.flags.has(Flags::IN_CHANNEL);
        if message.flags.has(Flags::WITHIN_NODE) {
            let delay = if has_delay {
                self.settings.memory_delay.of(message.payload())
            } else {
                Time::ZERO
            };
            end.copy(arrival.at + delay);
        } else {
            // Where nothing is shared, the fabric's latency is all that a message has.
            // The send has had the delays of both hosts, and its acknowledgement comes from the NIC.
            let is_from_nic = message.flags.has(Flags::ENDS_ON_ACK) && message.is_control();
            let delay = if F::SHARES && has_delay && !is_from_nic {
                self.settings.nic_delay.of(message.payload())
            } else {
                Time::ZERO
            };
            let delay = delay + self.settings.added_latency;
            end.travel(arrival.at + delay, arrival.wire + delay, &arrival.left);
            if !has_delay {
                // The copies let the others stay in registers.
                end = self.receive_by_proxy(rank, &{ *message }, end);
            }
        }
        if self.ledger.log.messages.is_some() {
            end.end_with(message.id());
        }
        if self.activity.is_some() && !message.flags.has(Flags::SILENT) {
            self.count_activity(rank, -1);
            self.set_timer(rank, end.time, Timer::Linger);
        }
        end
    }

    /// [Delivers](Self::deliver) a message, once its turn has come.
    #[inline(always)]
    pub(super) fn receive(&mut self, rank: LocalRank, message: &Message, sent: Time, end: &Chain) {
        match (message.kind, message.purpose) {
            (
                MessageKind::Put | MessageKind::Atomic | MessageKind::ActiveMessage,
                Purpose::Operation { position: 1.., .. },
            ) => self.deliver_in_order(rank, message, sent, end),
            _ => self.deliver(rank, message, sent, end),
        }
    }

    /// Acts on a message that left at `sent`, and has reached `rank` by the end of a chain.
    #[inline(never)]
    pub(super) fn deliver(&mut self, rank: LocalRank, message: &Message, sent: Time, end: &Chain) {
        use MessageKind::*;
        let counted = message.flags.has(Flags::COUNTED);
        if !message.flags.has(Flags::SILENT) {
            self.note_delivery(rank, message, sent, end);
        }
        match message.kind {
            Request => return self.request_arrived(rank, message, end),
            Clear => return self.reply(rank, message, message.purpose.data_kind(), end),
            Put => self.reply(rank, message, Ack, end),
            Get | Atomic => self.reply(rank, message, Reply, end),
            Ack | Reply if counted => self.set_timer(rank, end.time, Timer::Release),
            Send | Collective | ActiveMessage if message.flags.has(Flags::ACKNOWLEDGED) => {
                self.reply(rank, message, Ack, end)
            }
            Ack | Reply | Send | Collective | ActiveMessage => {}
        }
        let awaited = match (message.kind, message.purpose) {
            _ if message.flags.has(Flags::SILENT) => return,
            (Ack, _) if message.flags.has(Flags::ENDS_ON_ACK) => {
                return self.end_send(&Message { from: message.to, ..*message }, end);
            }
            (_, Purpose::Round { collective, round, .. }) => {
                return self.receive_in_round(rank, collective, round, message, end);
            }
            (Send, _) => message.as_received(),
            _ => Awaited::OneSided,
        };
        if let Some(op) = message.awaited() {
            self.wakeups.push_back((rank, Wakeup::Complete { op, awaited, end: *end }));
        }
    }

    /// A request is kept with its arrival in the place of its issue, from which its answer follows.
    fn request_arrived(&mut self, rank: LocalRank, message: &Message, end: &Chain) {
        let request = Message { issued: *end, ..*message };
        match message.purpose {
            // If nobody will ever receive it, its sender is stuck.
            Purpose::Operation { target, .. } => {
                if let Some(op) = target.get() {
                    let request = self.parked.insert(request);
                    self.wakeups.push_back((rank, Wakeup::Offer { op, request }));
                }
            }
            Purpose::Round { collective, round, .. } => {
                let request = self.parked.insert(request);
                self.request_in_round(rank, collective, round, request);
            }
        }
    }

    /// Answers a request to send if its receive has been `posted`, and keeps it until then if not.
    /// Of a receive that was posted in the past, the time is not kept.
    pub(crate) fn answer(
        &mut self,
        rank: LocalRank,
        op: OpId,
        request: ParkedId,
        posted: Option<Option<&Chain>>,
    ) {
        match posted {
            Some(posted) => self.clear(rank, request, posted.unwrap_or(&Chain::default())),
            None => {
                self.ranks[rank.index()].early_requests += 1;
                self.requests.insert((rank, op), request);
            }
        }
    }

    #[inline(never)]
    pub(super) fn post_receive(&mut self, rank: LocalRank, op: OpId, posted: &Chain) {
        if let Some(request) = self.requests.remove(&(rank, op)) {
            self.ranks[rank.index()].early_requests -= 1;
            self.clear(rank, request, posted);
        }
    }

    /// Sends the clear-to-send for a request whose receive has been posted.
    pub(super) fn clear(&mut self, rank: LocalRank, id: ParkedId, posted: &Chain) {
        let request = &mut self.parked[id];
        request.issued = *request.issued.later(posted);
        let matched = request.issued.time;
        if self.settings.rendezvous_cost > Time::ZERO && self.has_mpi_costs(&self.parked[id]) {
            // A rank answers one request at a time, in the order of time.
            return self.set_timer(rank, matched, Timer::Match(id));
        }
        let request = *self.parked.remove(id);
        self.reply(rank, &request, MessageKind::Clear, &request.issued);
    }

    /// The same where that costs time.
    pub(super) fn pin_and_clear(&mut self, rank: LocalRank, id: ParkedId) {
        let mut request = *self.parked.remove(id);
        let busy = &mut self.ranks[rank.index()].copying_until;
        request.issued.pay(*busy - request.issued.time + self.settings.rendezvous_cost);
        *busy = request.issued.time;
        self.reply(rank, &request, MessageKind::Clear, &request.issued);
    }
}
