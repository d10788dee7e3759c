//! The NICs of one shard: whose packet goes next, and its way onto the link.
//!
//! Each node's shared memory is one more, since it takes turns among messages in the same way.

mod line;

use tracewind_workload::Time;
use tracewind_workload::hints::prefetch;

use line::Line;

use crate::Model;
use crate::events::Key;
use crate::ids::{Address, NicId, ShardId, TransferId};
use crate::network::{
    AnyLanes, Arbiter, CreditId, Layout, Network, NetworkConfig, NodeEvent, PacketId, PortId,
    Reach, Request, Service,
};
use crate::queueing::Lane;

/// A transfer's bid to send its next packet.
#[derive(Clone, Copy)]
pub(crate) struct Offer {
    pub(crate) transfer: TransferId,
    pub(crate) lane: Lane,
    pub(crate) bytes: u32,
    /// The rank's position on its node. Control packets have none, and go first.
    pub(crate) sender: Option<u16>,
    /// Whether it goes before the other lanes, since its message keeps the turn.
    pub(crate) keeps_turn: bool,
}

/// Leave to send one packet.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    lane: Lane,
    counted: bool,
}

#[repr(align(64))]
struct Nic {
    address: Address,
    key: Key,
    /// The only offer, which needs no arbiter.
    sole: Option<Offer>,
    /// The offers in its line. There is then no sole one, and the arbiter has none.
    lined: u32,
    /// That of its latest packet. It counts them.
    entropy: u8,
    /// The control packets in the arbiter.
    urgent: u32,
    /// The earliest start of the next message, by the message rate.
    next_message: Time,
    /// All the time that it has been, or is booked to be, at work.
    work: Time,
    /// The overload model's factor.
    slowdown: f64,
}

pub(crate) struct Nics<'a> {
    pub(crate) network: Network<'a>,
    /// The time that the overload model has added.
    pub(crate) overloaded: Time,
    nics: Vec<Nic>,
    /// By NIC. There are none where turns depend on more than the order of coming.
    lines: Vec<Line>,
    arbiter: Arbiter<TransferId>,
    first_port: PortId,
    first_memory: NicId,
    /// By NIC, the memory of its node.
    memories: Vec<NicId>,
    /// The arbiter's input for control packets.
    control: u16,
    message_cost: Time,
    /// The least time between the starts of two messages.
    message_gap: Time,
}

impl<'a> Nics<'a> {
    pub(crate) fn new(config: &'a NetworkConfig, layout: &Layout, shard: ShardId) -> Self {
        let settings = &config.machine.settings;
        let memories = layout.nodes(shard).map(|nics| nics[0]);
        let first_memory = NicId(layout.nics(shard).count() as u32);
        let nodes = layout.nodes(shard).zip((first_memory.0..).map(NicId));
        let nics = layout.nics(shard).chain(memories).map(|address| Nic {
            address,
            key: Network::key(layout, address),
            sole: None,
            lined: 0,
            entropy: 0,
            urgent: 0,
            next_message: Time::ZERO,
            work: Time::ZERO,
            slowdown: 1.0,
        });
        let nics: Vec<_> = nics.collect();
        let network = Network::new(config, layout, shard, crate::routing::build(&config.machine));
        let has_lines = settings.model != Model::Ideal && !network.switches.has_rival_classes();
        Self {
            network,
            lines: nics.iter().filter(|_| has_lines).map(|_| Line::default()).collect(),
            overloaded: Time::ZERO,
            nics,
            arbiter: Arbiter::new(settings.node_ranks + 1),
            first_port: layout.first_nic_port(shard),
            first_memory,
            memories: nodes.flat_map(|(nics, memory)| nics.iter().map(move |_| memory)).collect(),
            control: settings.node_ranks as u16,
            message_cost: settings.message_cost,
            message_gap: settings
                .message_rate
                .map_or(Time::ZERO, |rate| Time((1e12 / rate).round() as u64)),
        }
    }

    /// The NICs and the memories.
    pub(crate) fn len(&self) -> usize {
        self.nics.len()
    }

    /// The shared memory of the node that has this NIC.
    #[inline]
    pub(crate) fn memory_beside(&self, nic: NicId) -> NicId {
        self.memories[nic.index()]
    }

    #[inline(always)]
    pub(crate) fn is_memory(&self, nic: NicId) -> bool {
        nic >= self.first_memory
    }

    #[inline(always)]
    pub(crate) fn address(&self, nic: NicId) -> Address {
        self.nics[nic.index()].address
    }

    #[inline(always)]
    pub(crate) fn port(&self, nic: NicId) -> PortId {
        self.first_port.plus(nic.0)
    }

    /// Makes something happen at a NIC.
    #[inline(always)]
    pub(crate) fn schedule(&mut self, at: Time, nic: NicId, event: NodeEvent) {
        self.network.schedule(at, self.nics[nic.index()].key, event);
    }

    pub(crate) fn slow_down(&mut self, nic: NicId, factor: f64) {
        self.nics[nic.index()].slowdown = factor;
    }

    pub(crate) fn restart_entropy(&mut self, nic: NicId) {
        self.nics[nic.index()].entropy = 0;
    }

    /// When the link will fall idle, which may be in the past.
    #[inline(always)]
    pub(crate) fn busy_until(&self, nic: NicId) -> Time {
        self.network.switches.outputs.ports[self.port(nic).index()].busy_until
    }

    /// The time that a packet takes on the link.
    #[inline]
    pub(crate) fn time_for(&self, nic: NicId, bytes: u32) -> Time {
        self.network.switches.outputs.ports[self.port(nic).index()].pace.time_for(bytes)
    }

    /// All the time that it has been, or is booked to be, at work.
    #[inline(always)]
    pub(crate) fn work(&self, nic: NicId) -> Time {
        self.nics[nic.index()].work
    }

    /// The bytes of the packets that are on offer for a lane.
    #[inline]
    pub(crate) fn offered(&self, nic: NicId, lane: Lane) -> u64 {
        let outputs = &self.network.switches.outputs;
        if outputs.ports[self.port(nic).index()].waiting > 0 {
            return outputs.queued(&self.arbiter, self.port(nic), lane);
        }
        if self.nics[nic.index()].lined > 0 {
            return self.lines[nic.index()].bytes_for(lane);
        }
        self.nics[nic.index()]
            .sole
            .filter(|sole| sole.lane == lane)
            .map_or(0, |sole| sole.bytes.into())
    }

    /// Takes the link for a packet, if that can go now and none is on offer.
    #[inline(always)]
    pub(crate) fn claim(&mut self, now: Time, nic: NicId, lane: Lane, bytes: u32) -> Option<Slot> {
        let own = &self.nics[nic.index()];
        if own.sole.is_some() || own.lined > 0 {
            return None;
        }
        self.reserve(now, nic, lane, bytes)
    }

    #[inline(always)]
    fn reserve(&mut self, now: Time, nic: NicId, lane: Lane, bytes: u32) -> Option<Slot> {
        let port = self.port(nic);
        let reserved = self.network.switches.outputs.claim::<AnyLanes>(port, lane, bytes, now)?;
        Some(Slot { lane, counted: reserved.counted })
    }

    /// Lets a transfer compete for the link.
    #[inline(always)]
    pub(crate) fn offer(&mut self, nic: NicId, offer: Offer) {
        let waiting = self.network.switches.outputs.ports[self.port(nic).index()].waiting;
        let own = &mut self.nics[nic.index()];
        if own.lined > 0 && self.lines[nic.index()].join(offer) {
            own.lined += 1;
        } else if own.lined == 0 && waiting == 0 && own.sole.is_none() {
            own.sole = Some(offer);
        } else {
            own.sole.take().into_iter().chain([offer]).for_each(|offer| self.line_up(nic, offer));
        }
    }

    /// Puts an offer in the line or, with all that are there, in the arbiter.
    #[inline(never)]
    fn line_up(&mut self, nic: NicId, offer: Offer) {
        let port = self.port(nic);
        let outputs = &mut self.network.switches.outputs;
        if let Some(line) =
            self.lines.get_mut(nic.index()).filter(|_| outputs.ports[port.index()].waiting == 0)
        {
            if line.join(offer) {
                self.nics[nic.index()].lined += 1;
                return;
            }
            outputs.count_outside(-isize::from(std::mem::take(&mut line.is_stalled)));
            self.nics[nic.index()].lined = 0;
            while let Some(earlier) = self.lines[nic.index()].first() {
                self.lines[nic.index()].pass();
                self.enqueue(nic, earlier);
            }
        }
        self.enqueue(nic, offer);
    }

    #[inline(never)]
    fn enqueue(&mut self, nic: NicId, Offer { transfer, lane, bytes, sender, keeps_turn }: Offer) {
        let (port, input) = (self.port(nic), sender.unwrap_or(self.control));
        let request = Request {
            item: transfer,
            bytes,
            priority: sender.is_some().into(),
            input,
            passed_over: 0,
        };
        let outputs = &mut self.network.switches.outputs;
        if keeps_turn {
            outputs.enqueue_first::<AnyLanes, _>(&mut self.arbiter, port, lane, request);
        } else {
            outputs.enqueue::<AnyLanes, _>(&mut self.arbiter, port, lane, request);
        }
        if sender.is_none() {
            self.nics[nic.index()].urgent += 1;
            // A control packet may fit where the data before it does not.
            outputs.retry::<AnyLanes, _>(&mut self.arbiter, port, lane);
        }
    }

    /// The transfer that may send a packet now. If the link is busy, there will be an event when it is not.
    #[inline(always)]
    pub(crate) fn grant(&mut self, now: Time, nic: NicId) -> Option<(TransferId, Slot)> {
        let port = self.port(nic);
        let (state, own) =
            (&mut self.network.switches.outputs.ports[port.index()], &mut self.nics[nic.index()]);
        if state.service == Service::Scheduled
            || state.waiting | own.lined == 0 && own.sole.is_none()
        {
            return None;
        }
        if state.busy_until > now {
            state.service = Service::Scheduled;
            let idle = state.busy_until;
            self.schedule(idle, nic, NodeEvent::Idle(nic));
            return None;
        }
        if let Some(offer) = own.sole.take() {
            if let Some(slot) = self.reserve(now, nic, offer.lane, offer.bytes) {
                return Some((offer.transfer, slot));
            }
            self.line_up(nic, offer);
        }
        if self.nics[nic.index()].lined > 0 {
            self.take_from_line(now, nic)
        } else {
            self.arbitrate(now, nic)
        }
    }

    #[inline(always)]
    fn take_from_line(&mut self, now: Time, nic: NicId) -> Option<(TransferId, Slot)> {
        let (port, offer) = (self.port(nic), self.lines[nic.index()].first()?);
        let slot = self.reserve(now, nic, offer.lane, offer.bytes);
        let (line, outputs) = (&mut self.lines[nic.index()], &mut self.network.switches.outputs);
        if std::mem::replace(&mut line.is_stalled, slot.is_none()) != slot.is_none() {
            outputs.count_outside(if slot.is_none() { 1 } else { -1 });
            if slot.is_none() { outputs.stall(port, now) } else { outputs.end_stall(port, now) }
        }
        let slot = slot?;
        line.pass();
        self.nics[nic.index()].lined -= 1;
        Some((offer.transfer, slot))
    }

    #[inline(never)]
    fn arbitrate(&mut self, now: Time, nic: NicId) -> Option<(TransferId, Slot)> {
        let (port, urgent) = (self.port(nic), &mut self.nics[nic.index()].urgent);
        let switches = &mut self.network.switches;
        let grant = if switches.has_rival_classes() && *urgent == 0 {
            switches.grant_by_class(&mut self.arbiter, port, now)?
        } else {
            switches.outputs.grant::<AnyLanes, _>(
                &mut self.arbiter,
                port,
                now,
                |arbiter, ring| *urgent == 0 || arbiter.prefer(ring, Reach::HEADS, |_| true),
            )?
        };
        *urgent -= u32::from(grant.request.input == self.control);
        Some((grant.request.item, Slot { lane: grant.lane, counted: grant.reserved.counted }))
    }

    /// The transfer that will probably be granted next, for fetching its memory.
    #[inline(always)]
    pub(crate) fn upcoming(&self, nic: NicId) -> Option<TransferId> {
        let own = &self.nics[nic.index()];
        let offer = if own.lined > 0 { self.lines[nic.index()].first() } else { own.sole };
        offer
            .map(|offer| offer.transfer)
            .or_else(|| self.network.switches.outputs.upcoming(&self.arbiter, self.port(nic)))
    }

    /// The same only where that is cheap to tell.
    #[inline(always)]
    pub(crate) fn next_in_line(&self, nic: NicId) -> Option<TransferId> {
        let line = self.lines.get(nic.index()).filter(|_| self.nics[nic.index()].lined > 1)?;
        line.first().map(|offer| offer.transfer)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, nic: NicId) {
        prefetch(&self.nics, nic.index());
        self.network.switches.outputs.prefetch(self.port(nic));
    }

    /// The transfer that waits for the link, if there is exactly one.
    pub(crate) fn only_waiting(&self, nic: NicId) -> Option<TransferId> {
        let waiting = self.network.switches.outputs.ports[self.port(nic).index()].waiting;
        self.upcoming(nic).filter(|_| waiting == 1)
    }

    /// The link has fallen idle.
    #[inline(always)]
    pub(crate) fn wake(&mut self, nic: NicId) {
        let port = self.port(nic);
        self.network.switches.outputs.ports[port.index()].service = Service::OnDemand;
    }

    /// Takes in a credit, and tells whose it is.
    #[inline]
    pub(crate) fn take_credit(&mut self, credit: CreditId) -> NicId {
        NicId(
            self.network.switches.take_nic_credit(credit, &mut self.arbiter).0 - self.first_port.0,
        )
    }

    /// Puts a packet on the link. Returns when its last byte leaves, and its time at the link's rate.
    #[inline(always)]
    pub(crate) fn transmit(
        &mut self,
        now: Time,
        nic: NicId,
        slot: Slot,
        id: PacketId,
        starts_message: bool,
    ) -> (Time, Time) {
        let (port, own) = (self.port(nic), &mut self.nics[nic.index()]);
        let mut start = now;
        if starts_message && self.message_cost.0 | self.message_gap.0 > 0 {
            start = start.max(own.next_message);
            own.next_message = start + self.message_gap.scaled(own.slowdown);
            start += self.message_cost.scaled(own.slowdown);
            self.overloaded += self.message_cost.scaled(own.slowdown - 1.0);
        }
        let switches = &mut self.network.switches;
        let packet = &mut switches.packets[id];
        let (port, _, length) = switches.outputs.transmit(port, start, packet.bytes);
        let end = &mut port.busy_until;
        if own.slowdown > 1.0 {
            let extra = length.scaled(own.slowdown - 1.0);
            *end += extra;
            self.overloaded += extra;
        }
        let end = *end;
        own.work.0 += end.0 - now.0;
        packet.tail = end;
        packet.slowest = length.0 as u32;
        packet.lane = slot.lane;
        packet.counted = slot.counted;
        own.entropy = own.entropy.wrapping_add(1);
        packet.entropy = own.entropy;
        let arrival = if switches.store_and_forward { end } else { start };
        self.network.inject(arrival, own.key, id);
        (end, length)
    }

    /// Copies bytes through shared memory. Returns the same as [`transmit`](Self::transmit).
    #[inline]
    pub(crate) fn copy(&mut self, now: Time, memory: NicId, bytes: u32) -> (Time, Time) {
        let (port, length) = (self.port(memory), self.time_for(memory, bytes));
        self.network.switches.outputs.ports[port.index()].busy_until = now + length;
        self.nics[memory.index()].work += length;
        (now + length, length)
    }
}
