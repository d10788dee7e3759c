//! The fabric that carries messages as packets: through the switches, or in the ideal model past them.

mod progress;

use tracewind_workload::{Bytes, Time};

pub(super) use progress::{Outlet, Progress, Ticket};

use super::messages::{Letter, Messages};
use super::{Arrival, Envelope, Fabric, Leaving, Notice, Upcoming};
use crate::engine::Partition;
use crate::events::{Grid, WindowId};
use crate::ids::{Address, Label, NicId, ShardId, TimerId};
use crate::network::{self, Counts, Layout, NetworkConfig, NodeEvent, Outputs, Pace, WrongMove};
use crate::transport::{Departure, Order, Outgoing, Stop, Transport};
use crate::{LinkClass, Model, RoutingSwitch};

/// The deliveries whose memory is fetched together.
const BATCH: usize = 16;
/// With more messages in flight, or more ranks, what a notice needs has left the cache.
const CACHED_MESSAGES: usize = 8192;
const CACHED_RANKS: usize = 512;

/// How far the open window has come.
#[derive(Clone, Copy)]
enum Phase {
    Opened,
    Nodes,
    /// A message within a node has left, and its arrival is the next notice.
    Copied(Label),
    /// So many of its deliveries have been handled, and the memory of so many has been fetched.
    Deliveries {
        next: usize,
        fetched: usize,
    },
}

pub(crate) struct PacketFabric<'a, M> {
    transport: Transport<'a>,
    messages: Messages<M>,
    config: &'a NetworkConfig,
    layout: &'a Layout,
    shard: ShardId,
    skew: Time,
    phase: Phase,
    /// Those of this shard.
    ranks: usize,
    is_worth_fetching: bool,
    node_pace: Pace,
    /// Whether a route can have a link that is slower than the fastest NIC's.
    has_bottlenecks: bool,
}

pub(crate) struct Mail<M> {
    network: network::Mail,
    letters: Vec<Letter<M>>,
}

impl<M> Default for Mail<M> {
    fn default() -> Self {
        Self { network: Default::default(), letters: Vec::new() }
    }
}

impl<'a, M: Copy> PacketFabric<'a, M> {
    pub(crate) fn new(
        config: &'a NetworkConfig,
        layout: &'a Layout,
        shard: ShardId,
        ranks: usize,
    ) -> Self {
        let machine = &config.machine;
        let node_pace = Pace::new(machine.bandwidth(LinkClass::Node));
        Self {
            transport: Transport::new(config, layout, shard),
            messages: Messages::new(shard, layout.shards().len()),
            config,
            layout,
            shard,
            skew: config.skew,
            phase: Phase::Nodes,
            ranks,
            is_worth_fetching: false,
            node_pace,
            has_bottlenecks: machine
                .classes()
                .any(|class| Pace::new(machine.extremes(class).slowest) > node_pace),
        }
    }

    /// A time past the limit ends the run, and must not overflow on the way.
    #[inline(always)]
    fn in_network(&self, at: Time) -> Time {
        Time(at.0.min(Grid::LATEST.0) + self.skew.0)
    }

    #[inline(always)]
    fn nic_of(&self, envelope: &Envelope) -> NicId {
        let nic = self.layout.nic(envelope.from);
        if envelope.within_node { self.transport.nics.memory_beside(nic) } else { nic }
    }

    #[inline(always)]
    pub(super) fn submit(&mut self, at: Time, envelope: &Envelope, message: &M) -> Ticket {
        let label = self.messages.allocate(message);
        let flight = &mut self.messages[label];
        flight.message = *message;
        flight.left =
            Leaving { at: envelope.earliest_end, nic_wait: envelope.held, recovery: Time::ZERO };
        let message = Outgoing {
            label,
            nic: self.nic_of(envelope),
            to: envelope.to,
            receiver: envelope.receiver,
            left: envelope.bytes,
            sender: envelope.sender,
            order: if envelope.is_control { Order::Control } else { Order::Flow },
            class: envelope.class,
            reports_leaving: envelope.reports_leaving,
        };
        let transfer = self.transport.submit_at(self.in_network(at), message);
        Ticket { label, transfer, bytes: envelope.bytes, within_node: envelope.within_node }
    }

    #[inline(always)]
    fn depart(&mut self, departure: Departure) -> Option<Notice> {
        let Departure { label, nic, to, at, nic_wait, recovery, is_reported } = departure;
        let flight = &mut self.messages[label];
        flight.left.at = flight.left.at.max(Time(at.0 - self.skew.0));
        flight.left.nic_wait.0 += nic_wait.0;
        flight.left.recovery = recovery;
        let notice = is_reported.then_some(Notice::Left(label, flight.left));
        if self.transport.nics.is_memory(nic) {
            self.phase = Phase::Copied(label);
        } else {
            self.messages.announce(label, self.layout.shard(to.router()));
        }
        notice
    }

    /// The arrival of a message within a node.
    fn arrive_in_memory(&mut self, label: Label) -> Notice {
        let left = self.messages[label].left;
        self.messages.release(label, self.shard);
        let at = left.at + self.config.machine.settings.memory_latency;
        Notice::Arrived(label, Arrival { at, left, wire: Time::ZERO })
    }

    #[inline(never)]
    fn fetch_deliveries(&mut self, next: usize) -> Notice {
        let switches = &self.transport.nics.network.switches;
        let (batch, later) =
            switches.deliveries[next..].split_at(BATCH.min(switches.deliveries.len() - next));
        for &id in batch {
            self.messages.prefetch(&switches.packets[id]);
            tracewind_workload::hints::prefetch(&switches.headers, id.index());
        }
        later.iter().take(BATCH).for_each(|&id| switches.packets.prefetch(id));
        self.phase = Phase::Deliveries { next, fetched: next + batch.len() };
        Notice::Upcoming
    }

    /// Counts the packets that have left the network towards their messages, until one is complete.
    #[inline(always)]
    fn deliver(&mut self, mut next: usize, fetched: usize) -> Option<Notice> {
        loop {
            let switches = &mut self.transport.nics.network.switches;
            let Some(&id) = switches.deliveries.get(next) else {
                switches.deliveries.clear();
                return None;
            };
            if next == fetched {
                return Some(self.fetch_deliveries(next));
            }
            next += 1;
            if let Some(packet) = self.transport.receive(id)
                && let Some((at, serialisation)) = self.messages.assemble(packet)
            {
                self.phase = Phase::Deliveries { next, fetched };
                self.messages.release(packet.label, self.layout.shard(packet.route.from.router()));
                let (at, wire) =
                    (Time(at.0 - self.skew.0), Time(packet.latency.0 + serialisation.0));
                let mut left = self.messages[packet.label].left;
                // Only a packet that is sent again is born after its message has left.
                left.recovery.0 += (packet.born - left.at).0;
                return Some(Notice::Arrived(packet.label, Arrival { at, left, wire }));
            }
        }
    }
}

impl<M: Copy + Send> Fabric<M> for PacketFabric<'_, M> {
    const SHARES: bool = true;

    #[inline(always)]
    fn now(&self) -> Time {
        self.transport.now - self.skew
    }

    #[inline(always)]
    fn send(&mut self, at: Time, envelope: &Envelope, message: &M) {
        self.submit(at, envelope, message);
    }

    #[inline]
    fn set_timer(&mut self, at: Time, node: Address, timer: TimerId) {
        self.transport.nics.schedule(
            self.in_network(at),
            self.layout.nic(node),
            NodeEvent::Timer(timer),
        );
    }

    #[inline(always)]
    fn open(&mut self, window: WindowId) {
        self.transport.nics.network.open(window);
        self.is_worth_fetching =
            self.messages.peak() > CACHED_MESSAGES || self.ranks > CACHED_RANKS;
        self.phase = if self.is_worth_fetching { Phase::Opened } else { Phase::Nodes };
    }

    #[inline(always)]
    fn next(&mut self) -> Option<Notice> {
        loop {
            match self.phase {
                Phase::Deliveries { next, fetched } => return self.deliver(next, fetched),
                Phase::Nodes => {}
                Phase::Opened => {
                    self.phase = Phase::Nodes;
                    if self.transport.nics.network.upcoming().len() > 1 {
                        self.transport.prefetch(|label| self.messages.prefetch_label(label));
                        return Some(Notice::Upcoming);
                    }
                }
                Phase::Copied(label) => {
                    self.phase = Phase::Nodes;
                    return Some(self.arrive_in_memory(label));
                }
            }
            match self.transport.run() {
                Some(Stop::Timer(timer)) => return Some(Notice::Timer(timer)),
                Some(Stop::Departed(departure)) => {
                    if let Some(notice) = self.depart(departure) {
                        return Some(notice);
                    }
                }
                None => {
                    let fetched = if self.is_worth_fetching { 0 } else { usize::MAX };
                    self.phase = Phase::Deliveries { next: 0, fetched };
                    self.transport.now = self.transport.nics.network.window_end();
                }
            }
        }
    }

    #[inline(always)]
    fn message(&self, label: Label) -> &M {
        &self.messages[label].message
    }

    #[inline(always)]
    fn upcoming(&self, mut each: impl FnMut(Upcoming<M>)) {
        let network = &self.transport.nics.network;
        let Phase::Deliveries { next, fetched } = self.phase else {
            return network.upcoming().for_each(|event| {
                if let NodeEvent::Timer(timer) = event {
                    each(Upcoming::Timer(timer));
                }
            });
        };
        for &id in &network.switches.deliveries[next..fetched] {
            let packet = &network.switches.packets[id];
            if let Some(flight) = self
                .messages
                .get(packet.label)
                .filter(|_| packet.following == 0 && packet.role.has_data())
            {
                each(Upcoming::Message(&flight.message));
            }
        }
    }

    fn time_to_leave(&self, from: Address, to: Address, bytes: Bytes) -> Time {
        if !self.has_bottlenecks {
            return self.config.wire_time(bytes, self.node_pace);
        }
        let machine = &self.config.machine;
        let route = (machine.settings.model != Model::Ideal)
            .then(|| machine.direct_route(from.router(), to));
        let ends = [from, to].map(|nic| machine.graph.nic_link(nic));
        let links = route.into_iter().flatten().chain(ends);
        let paces = links.map(|link| Pace::new(link.bandwidth));
        self.config.wire_time(bytes, paces.fold(self.node_pace, Pace::max))
    }

    fn slow_down(&mut self, nic: Address, factor: f64) {
        self.transport.nics.slow_down(self.layout.nic(nic), factor);
    }

    fn renew(&mut self, nic: Address) {
        self.transport.renew(self.layout.nic(nic));
    }

    fn restart_draws(&mut self) {
        self.transport.nics.network.switches.restart_draws();
    }

    fn paced(&self) -> Time {
        self.transport.paced
    }

    fn overloaded(&self) -> Time {
        self.transport.nics.overloaded
    }

    fn counts(&self) -> Counts {
        self.transport.nics.network.switches.counts
    }

    fn outputs(&mut self) -> Option<&mut Outputs> {
        Some(self.ports())
    }

    fn oldest_waiting(&self) -> Option<Time> {
        self.transport.nics.network.switches.oldest_waiting()
    }

    fn wrong_move(&self) -> Option<&WrongMove> {
        self.transport.nics.network.wrong_move()
    }

    fn routing_switches(&self) -> &[RoutingSwitch] {
        self.transport.nics.network.routing_switches()
    }
}

impl<M: Copy + Send> Partition for PacketFabric<'_, M> {
    type Mail = Mail<M>;

    #[inline(always)]
    fn next_window(&self) -> WindowId {
        self.transport.nics.network.next_window()
    }

    fn is_idle(&self) -> bool {
        self.transport.nics.network.is_idle()
    }

    #[inline]
    fn events(&self) -> usize {
        self.transport.nics.network.events()
    }

    #[inline]
    fn has_mail(&self, to: ShardId) -> bool {
        self.transport.nics.network.has_mail(to) || !self.messages.letters[to.index()].is_empty()
    }

    fn post(&mut self, to: ShardId, mail: &mut Mail<M>) -> Option<Time> {
        std::mem::swap(&mut mail.letters, &mut self.messages.letters[to.index()]);
        self.transport.nics.network.post(to, &mut mail.network)
    }

    fn receive(&mut self, mail: &mut Mail<M>) {
        self.messages.read(&mut mail.letters);
        self.transport.nics.network.receive(&mut mail.network);
    }

    #[inline]
    fn is_raised(&self) -> bool {
        self.transport.nics.network.is_raised()
    }

    fn signal(&mut self, raised: bool, at: Time) {
        self.transport.nics.network.signal(raised, at);
    }
}
