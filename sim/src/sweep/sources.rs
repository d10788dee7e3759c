//! The open-loop sources and sinks of one shard.

use std::ops::Range;

use rand::RngExt;
use rand_distr::Exp1;
use tracewind_workload::{Pattern, Time};

use crate::NodeId;
use crate::engine::Hosts;
use crate::ids::Address;
use crate::latency::LatencyLog;
use crate::network::{Layout, Packet, Plan};
use crate::node::{Happening, Nics, Order, Source, Transmission};
use crate::random::{Purpose, Stream};
use crate::slab::prefetch;

/// The packets that a source's queue keeps. Any more count as offered and are never sent, which bounds
/// the memory of an overloaded run.
const SOURCE_QUEUE: u64 = 256;

struct Sender {
    source: Source,
    node: u32,
    /// The empty slots after its next packet. They are drawn ahead, so that nothing waits for the draw.
    gap: u32,
    random: Stream,
}

pub(super) struct Sources<'a> {
    plan: &'a Plan,
    pattern: &'a Pattern,
    /// An event is a sender's turn to make a packet.
    nics: Nics<'a, u32>,
    senders: Vec<Sender>,
    /// Per node, its first NIC.
    addresses: Vec<Address>,
    slot: Time,
    /// The mean of the exponential whose whole part is the number of empty slots before a full one.
    mean_gap: f64,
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
        plan: &'a Plan,
        layout: &Layout,
        shard: u8,
        pattern: &'a Pattern,
        (slot, load): (Time, f64),
        period: Range<Time>,
    ) -> Self {
        let (machine, settings) = (&plan.machine, &plan.machine.settings);
        let mut sources = Self {
            plan,
            pattern,
            nics: Nics::new(plan, layout, shard),
            senders: Vec::new(),
            addresses: (0..machine.nodes()).map(|node| machine.address(NodeId(node), 0)).collect(),
            slot,
            mean_gap: -(-load).ln_1p().recip(),
            period,
            created: [0; 2],
            delivered: [0; 2],
            latency: LatencyLog::new(),
        };
        for node in (0..machine.nodes()).filter(|&node| pattern.sends(node)) {
            let (home, unit) = layout.node_home(machine, NodeId(node));
            for nic in (0..settings.nics).filter(|_| home == shard) {
                let mut random =
                    Stream::new(settings.seed, Purpose::Source, node * settings.nics + nic);
                // The NICs' slots are not aligned, as their clocks would not be.
                let phase = Time(random.generator().random_range(0..slot.0));
                let gap = draw_gap(&mut random, sources.mean_gap);
                sources.senders.push(Sender {
                    source: Source { node: unit, nic },
                    node,
                    gap,
                    random,
                });
                sources.plan_packet(sources.senders.len() as u32 - 1, phase);
            }
        }
        sources
    }

    /// Finds the sender's next full slot, from the one at `first` on.
    #[inline(always)]
    fn plan_packet(&mut self, id: u32, first: Time) {
        let sender = &mut self.senders[id as usize];
        let at = Time(first.0 + self.slot.0 * u64::from(sender.gap));
        sender.gap = draw_gap(&mut sender.random, self.mean_gap);
        if at < self.period.end {
            self.nics.schedule(at, sender.source, Nics::<u32>::USER_KIND, id);
        }
    }

    #[inline(always)]
    fn make_packet(&mut self, id: u32) {
        let (sender, now) = (&mut self.senders[id as usize], self.nics.now);
        let (source, node) =
            (sender.source, self.pattern.destination(sender.node, sender.random.generator()));
        let first = self.addresses[node as usize];
        let to = Address::new(first.router(), first.port() + source.nic);
        self.created[usize::from(now >= self.period.start)] += 1;
        if self.nics.queued(source, to) < SOURCE_QUEUE * u64::from(self.plan.full_packet) {
            // The label holds what the stamp leaves out of the time of creation.
            let (order, label) =
                (Order::Fifo(Packet::stamp(now)), now.0 as u32 % (1 << Packet::STAMP_SHIFT));
            self.nics.send(Transmission {
                source,
                sender: 0,
                to,
                bytes: self.plan.machine.settings.payload,
                order,
                label,
            });
        }
        self.plan_packet(id, Time(now.0 + self.slot.0));
    }
}

impl<'a> Hosts<'a> for Sources<'a> {
    type Event = u32;
    type Letter = ();

    fn nics(&self) -> &Nics<'a, u32> {
        &self.nics
    }

    fn nics_mut(&mut self) -> &mut Nics<'a, u32> {
        &mut self.nics
    }

    fn simulate(&mut self) {
        while let Some(happening) = self.nics.next() {
            match happening {
                Happening::Event(sender) => self.make_packet(sender),
                Happening::Batch => self
                    .nics
                    .upcoming(2)
                    .for_each(|sender| prefetch(&self.senders, sender as usize)),
                Happening::Departure(_) => {}
            }
        }
    }

    fn absorb(&mut self) {
        let mut deliveries = std::mem::take(&mut self.nics.post.deliveries);
        for delivery in deliveries.drain(..) {
            if self.nics.receive(&delivery) && delivery.at < self.period.end {
                let measured = delivery.at >= self.period.start;
                self.delivered[usize::from(measured)] += 1;
                if measured {
                    let created = u64::from(delivery.packet.born) << Packet::STAMP_SHIFT
                        | u64::from(delivery.packet.label);
                    self.latency.record(Time(
                        delivery.at.0.wrapping_sub(created) % (1 << (32 + Packet::STAMP_SHIFT)),
                    ));
                }
            }
        }
        self.nics.post.deliveries = deliveries;
    }
}
