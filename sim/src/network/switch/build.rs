//! Lays out one shard's routers and ports from the port graph.

use super::{Counts, DesignName, Mail, Router, Switches};
use crate::events::{EventQueue, Key};
use crate::ids::{Address, ShardId};
use crate::machine::RouterPort;
use crate::network::classes::Scheduler;
use crate::network::event::kind;
use crate::network::fifo::Fifos;
use crate::network::flow_control::{LossRules, OPEN, ReturningCredits};
use crate::network::port::{ColdPort, Peer, Port};
use crate::network::{Arbiter, Layout, Network, NetworkConfig, Outputs, PortId};
use crate::random::{Purpose, Stream};
use crate::slab::Slab;
use crate::{Arbitration, FlowControlKind, LinkClass, Model, RouterId};

/// The capacity of a far end that takes everything.
const UNLIMITED: u32 = u32::MAX;

impl Switches {
    pub(crate) fn new(config: &NetworkConfig, layout: &Layout, shard: ShardId) -> Self {
        let (machine, settings) = (&config.machine, &config.machine.settings);
        let (ids, ideal) = (layout.routers(shard), settings.model == Model::Ideal);
        let pauses = settings.flow_control == FlowControlKind::Pfc;
        let exit_offset = if config.fifo || pauses { 0 } else { layout.widest() };
        let router = |purpose, unit: u32| {
            // Units between the last router and the first exit have no events.
            let (id, first_port) = ids
                .get(unit as usize)
                .map_or((RouterId(0), PortId(0)), |&id| (id, layout.port(id, 0)));
            Router { id, first_port, random: Stream::new(settings.seed, purpose, id.0) }
        };
        let leaves = ids.partition_point(|id| id.0 < machine.wiring().leaves()) as u32;
        let routers: Vec<_> = (0..exit_offset.max(ids.len() as u32))
            .map(|unit| router(Purpose::Router, unit))
            .chain((0..leaves.min(exit_offset)).map(|unit| router(Purpose::Exit, unit)))
            .collect();
        let outputs = outputs(config, layout, shard, exit_offset);
        let first_nic_port = layout.first_nic_port(shard);
        let node_links = config.machine.extremes(LinkClass::Node);
        Self {
            scheduler: Scheduler::new(
                &config.classes,
                &config.queues,
                outputs.ports.len(),
                config.full_packet,
            ),
            classes: config.classes.clone(),
            store_and_forward: settings.store_and_forward,
            thresholds: config.thresholds,
            held: vec![Default::default(); if pauses { outputs.credits.len() } else { 0 }],
            loss: LossRules {
                queue: config.output_queue(),
                trimmed: (settings.flow_control == FlowControlKind::Trim)
                    .then_some(settings.header.0 as u32),
            },
            outputs,
            headers: Vec::new(),
            packets: Slab::default(),
            deliveries: Vec::new(),
            counts: Counts::default(),
            events: EventQueue::new(config.grid, routers.len() as u32),
            credits: ReturningCredits::new(config.window_demand()),
            arbiter: Arbiter::new(if ideal { 1 } else { machine.graph.radix() }),
            shard: shard.0 as u8,
            outboxes: layout.shards().map(|_| Mail::default()).collect(),
            first_nic_port,
            design: match config.queues.per_class() {
                _ if ideal => DesignName::Ideal,
                _ if config.fifo => DesignName::Fifo,
                _ if pauses => DesignName::Pauses,
                _ if settings.flow_control.is_lossy() => DesignName::Losses,
                _ if settings.store_and_forward || config.classes.are_several() => {
                    DesignName::GeneralCredits
                }
                None => DesignName::PerDestination,
                Some(_) => DesignName::Common,
            },
            first_draws: routers.iter().map(|router| router.random.clone()).collect(),
            routers,
            own_routers: ids.len(),
            routes: machine.routes().clone(),
            exit_offset,
            queues: Box::new(config.queues.clone()),
            ahead: config.ahead,
            favours_ends: node_links.slowest == node_links.fastest,
            oldest_first: settings.arbitration == Some(Arbitration::OldestFirst) && !ideal,
            fifos: Fifos::new(if config.fifo { first_nic_port.index() } else { 0 }),
            marker: None,
        }
    }
}

/// What follows from a class of links for the ports that send into its buffers.
#[derive(Clone, Copy)]
struct Buffers {
    capacity: u32,
    counting_threshold: u32,
}

fn outputs(config: &NetworkConfig, layout: &Layout, shard: ShardId, exit_offset: u32) -> Outputs {
    let (machine, settings) = (&config.machine, &config.machine.settings);
    let buffers: Vec<_> = (LinkClass::ALL.iter())
        .map(|&class| match settings.flow_control {
            FlowControlKind::Credits => Buffers {
                capacity: config.capacity(class),
                counting_threshold: config.counting_threshold(class),
            },
            FlowControlKind::Pfc => Buffers { capacity: OPEN, counting_threshold: 1 },
            FlowControlKind::Drop | FlowControlKind::Trim => {
                Buffers { capacity: UNLIMITED, counting_threshold: 0 }
            }
        })
        .collect();
    let nics = layout.nics(shard).count();
    let nodes = layout.nodes(shard).len();
    let mut outputs = Outputs::new(config, layout.first_nic_port(shard).index() + nics + nodes);
    let cold = |key, capacity| ColdPort { key, capacity, ..ColdPort::default() };

    for &router in layout.routers(shard) {
        for number in 0..machine.graph.ports(router) {
            let key = Key::new(layout.unit(router), kind::CREDIT, number);
            let Some(link) = machine.graph.link(router, number) else {
                outputs.push(
                    Port::new(LinkClass::Local, settings.local_bandwidth),
                    cold(key, 0),
                    0,
                );
                continue;
            };
            let mut port = Port::new(link.kind.class, link.kind.bandwidth);
            port.delay = settings.switch_latency + link.kind.latency;
            let Some(RouterPort { router: far, port: far_port }) = link.far else {
                port.delay += config.skew;
                port.peer =
                    Peer { key, port: layout.nic_port(Address::new(router, number)), router };
                port.peer_shard = shard.0 as u8;
                outputs.push(port, cold(key.plus_units(exit_offset), UNLIMITED), 0);
                continue;
            };
            let far_key = Key::new(layout.unit(far), kind::ARRIVAL, far_port);
            port.peer = Peer { key: far_key, port: layout.port(far, far_port), router: far };
            port.peer_shard = layout.shard(far).0 as u8;
            let Buffers { capacity, counting_threshold } = buffers[link.kind.class as usize];
            port.counting_threshold = counting_threshold;
            let on_wire = (port.delay * 2).as_ns() * 1e-9 * link.kind.bandwidth.bytes_per_second();
            // Only credits tell a port what is on the wire.
            let in_flight = if config.has_credits() {
                (on_wire as u32).saturating_add(config.full_packet)
            } else {
                0
            };
            outputs.push(port, cold(key, capacity), in_flight);
        }
    }
    let Buffers { capacity, counting_threshold } = buffers[LinkClass::Node as usize];
    for nic in layout.nics(shard) {
        let port = Port {
            counting_threshold,
            ..Port::new(LinkClass::Node, machine.graph.nic_link(nic).bandwidth)
        };
        outputs.push(port, cold(Network::key(layout, nic), capacity), 0);
    }
    for _ in 0..nodes {
        outputs.push(
            Port::new(LinkClass::Node, settings.memory_bandwidth),
            cold(Key::default(), UNLIMITED),
            0,
        );
    }
    outputs
}
