//! A message's way from its issue to the fabric: through admission control, or its sender's copying.

use tracewind_workload::Time;

use super::message::{Flags, Message, Purpose};
use super::{Chain, LocalRank, ParkedId, Protocol, Site, Timer, Wakeup};
use crate::MessageKind;
use crate::congestion::HeldMessage;
use crate::fabric::{Envelope, Fabric, Leaving};
use crate::network::WrongMove;

impl<F: Fabric<Message>> Protocol<'_, F> {
    /// Sends a message at its time of issue. Returns whether its sender, if it `may_wait`, has to.
    #[inline(always)]
    pub(super) fn issue(&mut self, rank: LocalRank, mut message: Message, may_wait: bool) -> bool {
        self.budget = self.budget.saturating_sub(1);
        if self.budget == 0 {
            self.horizon = self.fabric.now();
        }
        if !message.flags.has(Flags::SILENT) {
            self.count_activity(rank, 1);
        }
        let state = &mut self.ranks[rank.index()];
        state.serial = state.serial.wrapping_add(1).max(1);
        message.serial = state.serial;
        if !self.is_plain || state.site.node == self.locations[message.to.index()].site.node {
            return self.issue_otherwise(rank, message, may_wait);
        }
        let envelope = self.envelope(rank, &message, message.issued.time, Time::ZERO);
        self.fabric.send(message.issued.time, &envelope, &message);
        false
    }

    /// The same for a message that may be held back, or may not take its rank's NIC.
    #[inline(never)]
    fn issue_otherwise(&mut self, rank: LocalRank, mut message: Message, may_wait: bool) -> bool {
        let (message, node) = (&mut message, self.ranks[rank.index()].site.node);
        let stays = node == self.locations[message.to.index()].site.node;
        if self.settings.memory_overhead.is_some() && (stays || self.is_inner(message)) {
            // A job from the queue may start up to `node.overhead` in the past.
            message.issued.pay(self.fabric.now() - message.issued.time);
        }
        if self.gpus.is_some() && self.issue_from_gpu(rank, message) {
            return false;
        }
        if stays {
            self.issue_within_node(rank, message);
            return false;
        }
        // Answers and handshakes are never held back, or a throttle could deadlock the replay.
        if self.counts_messages() && !message.is_control() && message.kind != MessageKind::Reply {
            return self.issue_counted(rank, message, may_wait);
        }
        self.launch(rank, message, message.issued.time, Time::ZERO);
        false
    }

    /// Whether anything depends on the messages in flight.
    #[inline(always)]
    pub(crate) fn counts_messages(&self) -> bool {
        self.admission.is_some() || self.overload.is_some()
    }

    /// [Issues](Self::issue) a handshake or an answer.
    #[inline(never)]
    pub(super) fn reply(
        &mut self,
        rank: LocalRank,
        to: &Message,
        kind: MessageKind,
        issued: &Chain,
    ) {
        self.issue(rank, to.answer(kind, issued), false);
    }

    #[inline(always)]
    fn issue_within_node(&mut self, rank: LocalRank, message: &mut Message) {
        message.flags.set(Flags::WITHIN_NODE, true);
        let issued = message.issued.time;
        if F::SHARES && (message.flags.has(Flags::EAGER) || message.kind == MessageKind::Request) {
            self.ranks[rank.index()].turning_until =
                issued + self.settings.turnaround.of(message.bytes);
        }
        let copy = self.copy_time(message);
        if F::SHARES && copy > Time::ZERO {
            // A rank's copies take turns in the order of time, and it may have run ahead of some.
            let parked = self.parked.insert(*message);
            self.set_timer(rank, issued, Timer::Issue(parked));
        } else {
            self.launch(rank, message, issued, issued + copy);
        }
    }

    /// What a rank's own copying takes. An eager send has paid for some of it, or all.
    fn copy_time(&self, message: &Message) -> Time {
        self.whole_copy_time(message) - self.paid_copy_time(message)
    }

    fn whole_copy_time(&self, message: &Message) -> Time {
        self.settings.rank_bandwidth.time_for(message.payload())
    }

    fn paid_copy_time(&self, message: &Message) -> Time {
        let has_paid = message.flags.has(Flags::EAGER) && self.has_mpi_costs(message);
        if has_paid { self.settings.eager_cost.of(message.bytes) } else { Time::ZERO }
    }

    #[inline(never)]
    pub(super) fn issue_counted(
        &mut self,
        rank: LocalRank,
        message: &mut Message,
        may_wait: bool,
    ) -> bool {
        let holds_sender =
            may_wait && self.admission.as_ref().is_some_and(|gates| gates.handoff.is_none());
        message.flags.set(Flags::COUNTED, true);
        message.flags.set(Flags::HOLDS_SENDER, holds_sender);
        let parked = self.parked.insert(*message);
        self.set_timer(rank, message.issued.time + self.handoff(), Timer::Issue(parked));
        holds_sender
    }

    fn handoff(&self) -> Time {
        self.admission.as_ref().and_then(|gates| gates.handoff).unwrap_or_default()
    }

    /// The time has come for a message that has to take its turn.
    pub(super) fn issue_parked(&mut self, rank: LocalRank, id: ParkedId) {
        if self.parked[id].flags.has(Flags::WITHIN_NODE) {
            let mut message = *self.parked.remove(id);
            let now = message.issued.time;
            // The part that is paid for has to take its turn too.
            let (begun, copy) =
                (now - self.paid_copy_time(&message), self.whole_copy_time(&message));
            let copied = &mut self.ranks[rank.index()].copying_until;
            *copied = begun.max(*copied) + copy;
            let copied = *copied;
            self.launch(rank, &mut message, now, copied);
        } else if let Some(gates) = &mut self.admission {
            let (site, message) = (self.ranks[rank.index()].site, &self.parked[id]);
            gates.of(site.node).request(HeldMessage {
                rank: site.slot.into(),
                to: self.locations[message.to.index()].site.node,
                bytes: message.bytes,
                id,
            });
            self.admit_waiting(rank);
        } else {
            self.admit(id);
        }
    }

    /// One of a rank's messages has completed at its far end.
    pub(super) fn release(&mut self, rank: LocalRank) {
        self.count_in_flight(rank, -1);
        let site = self.ranks[rank.index()].site;
        self.admission.iter_mut().for_each(|gates| gates.of(site.node).release(site.slot));
        self.admit_waiting(rank);
    }

    /// Admits what can go from the rank's node.
    fn admit_waiting(&mut self, rank: LocalRank) {
        let Site { node, nic, .. } = self.ranks[rank.index()].site;
        while let Some(id) = self.admission.as_mut().and_then(|gates| gates.of(node).admit()) {
            self.admit(id);
        }
        if self.admission.as_mut().is_some_and(|gates| gates.of(node).is_stuck()) {
            let cause = format!(
                "congestion `{}` admitted none of the messages that wait at node {node}, though it has none in flight",
                self.settings.congestion
            );
            let wrong = WrongMove { at: self.fabric.now(), router: nic.router(), cause };
            self.wrong_admission = self.wrong_admission.take().into_iter().chain([wrong]).min();
        }
    }

    fn admit(&mut self, id: ParkedId) {
        let mut message = *self.parked.remove(id);
        let (rank, now) = (self.local(message.from), self.fabric.now());
        self.ledger.throttled += now - message.issued.time - self.handoff();
        self.count_in_flight(rank, 1);
        self.launch(rank, &mut message, now, Time::ZERO);
        if message.flags.has(Flags::HOLDS_SENDER) {
            let mut at = message.issued;
            at.travel(now, Time::ZERO, &Leaving { nic_wait: now, ..Leaving::default() });
            match message.purpose {
                Purpose::Operation { origin: op, .. } => {
                    let ended =
                        matches!(message.kind, MessageKind::Send | MessageKind::ActiveMessage)
                            && !message.flags.has(Flags::ENDS_ON_LEAVING)
                            && !message.flags.has(Flags::ENDS_ON_ACK);
                    self.wakeups.push_back((rank, Wakeup::Admit { op, ended, at }));
                }
                Purpose::Round { origin, .. } => self.resume_collective(origin, &at),
            }
        }
    }

    fn count_in_flight(&mut self, rank: LocalRank, change: i32) {
        if let Some(overload) = &mut self.overload {
            let nic = self.ranks[rank.index()].site.nic;
            self.fabric.slow_down(nic, overload.count(nic, rank, change));
        }
    }

    #[inline(always)]
    fn envelope(
        &self,
        rank: LocalRank,
        message: &Message,
        at: Time,
        earliest_end: Time,
    ) -> Envelope {
        let (from, to) = (self.ranks[rank.index()].site, self.locations[message.to.index()].site);
        Envelope {
            from: from.nic,
            to: to.nic,
            sender: from.slot,
            receiver: message.to.0,
            bytes: message.payload(),
            data: message.bytes,
            class: self.ranks[rank.index()].class,
            is_control: message.is_control(),
            within_node: message.flags.has(Flags::WITHIN_NODE),
            reports_leaving: message.flags.has(Flags::ENDS_ON_LEAVING),
            earliest_end,
            held: Time(at.0 - message.issued.time.0),
            chain_time: message.issued.in_messages(),
        }
    }

    /// Hands a message to the fabric `at` this time.
    #[inline(never)]
    pub(super) fn launch(
        &mut self,
        rank: LocalRank,
        message: &mut Message,
        mut at: Time,
        earliest_end: Time,
    ) {
        let (from, to) = (self.ranks[rank.index()].site, self.locations[message.to.index()].site);
        let mut envelope = self.envelope(rank, message, at, earliest_end);
        if F::SHARES
            && self.nodes.nic_count() > self.nodes.count()
            && !self.use_named_nics(rank, &mut envelope, message)
        {
            if self.gpus.is_some() {
                at = self.relay(rank, at, &mut envelope, message);
            }
            if self.stripe(at, &envelope, message, [Site { nic: envelope.from, ..from }, to]) {
                return;
            }
        }
        self.fabric.send(at, &envelope, message);
    }
}
