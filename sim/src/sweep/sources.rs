//! The open-loop sources and sinks of one shard. They use the transport directly, and their packets have no message.

use std::ops::Range;

use rand::RngExt;
use rand_distr::Exp1;
use tracewind_workload::{Pattern, Time};

use crate::NodeId;
use crate::engine::Shard;
use crate::events::WindowId;
use crate::ids::{Label, NicId, ShardId, TimerId};
use crate::latency::LatencyLog;
use crate::machine::Nodes;
use crate::network::{Counts, Layout, Network, NetworkConfig, NodeEvent, WrongMove};
use crate::random::{Purpose, Stream};
use crate::transport::{Order, Outgoing, Stop, Transport};

/// The packets that a source's queue keeps. Any more count as offered and are never sent, which bounds
/// the memory of an overloaded run.
pub(super) const SOURCE_QUEUE: u64 = 256;

/// Its timer has its position among the senders as its id.
struct Sender {
    nic: NicId,
    node: u32,
    /// The NIC's position on the node, and so that of the NICs that it sends to.
    rail: u32,
    /// The empty slots after its next packet. They are drawn ahead, so that nothing waits for the draw.
    gap: u32,
    random: Stream,
}

pub(super) struct Sources<'a> {
    config: &'a NetworkConfig,
    pattern: &'a Pattern,
    transport: Transport<'a>,
    senders: Vec<Sender>,
    nodes: &'a Nodes,
    slot: Time,
    /// The mean of the exponential whose whole part is the number of empty slots before a full one.
    mean_gap: f64,
    /// By the network's clock.
    period: Range<Time>,
    /// Packets during the warm-up, and during the period.
    pub(super) created: [u64; 2],
    pub(super) delivered: [u64; 2],
    pub(super) latency: LatencyLog,
}

#[inline(always)]
fn draw_gap(random: &mut Stream, mean: f64) -> u32 {
    (random.generator().sample::<f64, _>(Exp1) * mean) as u32
}

impl<'a> Sources<'a> {
    pub(super) fn new(
        config: &'a NetworkConfig,
        layout: &'a Layout,
        shard: ShardId,
        pattern: &'a Pattern,
        (slot, load): (Time, f64),
        period: Range<Time>,
    ) -> Self {
        let (machine, settings) = (&config.machine, &config.machine.settings);
        let mut sources = Self {
            config,
            pattern,
            transport: Transport::open_loop(config, layout, shard),
            senders: Vec::new(),
            nodes: &machine.nodes,
            slot,
            mean_gap: -(-load).ln_1p().recip(),
            period: period.start + config.skew..period.end + config.skew,
            created: [0; 2],
            delivered: [0; 2],
            latency: LatencyLog::new(),
        };
        for address in layout.nics(shard) {
            let (NodeId(node), rail) = machine.nodes.owner(address);
            if pattern.sends(node) {
                let mut random =
                    Stream::new(settings.seed, Purpose::Source, machine.nodes.number(address));
                // The NICs' slots are not aligned, as their clocks would not be.
                let phase = Time(random.generator().random_range(0..slot.0));
                let gap = draw_gap(&mut random, sources.mean_gap);
                sources.senders.push(Sender { nic: layout.nic(address), node, rail, gap, random });
                sources.plan_packet(TimerId(sources.senders.len() as u32 - 1), phase + config.skew);
            }
        }
        sources
    }

    pub(super) fn wrong_move(&self) -> Option<&WrongMove> {
        self.transport.nics.network.wrong_move()
    }

    pub(super) fn counts(&self) -> Counts {
        self.transport.nics.network.switches.counts
    }

    /// Finds the sender's next full slot, from the one at `first` on.
    #[inline(always)]
    fn plan_packet(&mut self, id: TimerId, first: Time) {
        let sender = &mut self.senders[id.index()];
        let at = Time(first.0 + self.slot.0 * u64::from(sender.gap));
        sender.gap = draw_gap(&mut sender.random, self.mean_gap);
        if at < self.period.end {
            self.transport.nics.schedule(at, sender.nic, NodeEvent::Timer(id));
        }
    }

    #[inline(always)]
    fn make_packet(&mut self, id: TimerId) {
        let (sender, now) = (&mut self.senders[id.index()], self.transport.now);
        let receiver = self.pattern.destination(sender.node, sender.random.generator());
        let (nic, to) = (sender.nic, self.nodes.nic(NodeId(receiver), sender.rail));
        self.created[usize::from(now >= self.period.start)] += 1;
        if self.transport.queued(nic, to) < SOURCE_QUEUE * u64::from(self.config.full_packet) {
            let left = self.config.machine.settings.payload;
            self.transport.submit(Outgoing {
                reports_leaving: false,
                label: Label::default(),
                nic,
                to,
                receiver,
                left,
                sender: 0,
                order: Order::Fifo,
                class: Default::default(),
            });
        }
        self.plan_packet(id, Time(now.0 + self.slot.0));
    }

    fn absorb(&mut self) {
        let mut deliveries = std::mem::take(&mut self.transport.nics.network.switches.deliveries);
        for id in deliveries.drain(..) {
            if let Some(packet) = self.transport.receive(id)
                && packet.tail < self.period.end
            {
                let measured = packet.tail >= self.period.start;
                self.delivered[usize::from(measured)] += 1;
                if measured {
                    self.latency.record(Time(packet.tail.0 - self.config.skew.0 - packet.born.0));
                }
            }
        }
        self.transport.nics.network.switches.deliveries = deliveries;
    }
}

impl<'a> Shard for Sources<'a> {
    type Fabric = Network<'a>;

    fn fabric(&self) -> &Network<'a> {
        &self.transport.nics.network
    }

    fn fabric_mut(&mut self) -> &mut Network<'a> {
        &mut self.transport.nics.network
    }

    fn simulate(&mut self, window: WindowId) {
        self.transport.nics.network.open(window);
        while let Some(stop) = self.transport.run() {
            if let Stop::Timer(sender) = stop {
                self.make_packet(sender);
            }
        }
        self.absorb();
    }
}
