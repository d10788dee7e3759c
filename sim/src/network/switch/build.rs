//! Lays out one shard's routers and ports.

use tracewind_workload::Time;

use super::crossbar::Router;
use super::{Crossbars, Switches, Tally};
use crate::congestion::Marker;
use crate::network::fifo::Fifos;
use crate::network::{Agenda, Home, Key, Layout, Outputs, Peer, Plan, PortId, Wire};
use crate::random::{Purpose, Stream};
use crate::{Arbitration, LinkClass, Model, Queueing, RouterId};

impl Switches {
    pub(crate) fn new(plan: &Plan, layout: &Layout, shard: u8) -> Self {
        let (machine, settings) = (&plan.machine, &plan.machine.settings);
        let ids = layout.routers(shard);
        let ports = |router| (0..machine.wiring().ports(router)).map(move |port| (router, port));
        let capacities = [LinkClass::Node, LinkClass::Local, LinkClass::Global]
            .map(|class| plan.capacity(class));
        let units = ids
            .iter()
            .map(|&id| ports(id).map(|(id, number)| port(plan, layout, capacities, id, number)));
        let mut outputs =
            Outputs::new(plan, plan.channels.local.max(plan.channels.global), plan.sensed, units);

        let ideal = settings.model == Model::Ideal;
        let first_exit = plan.first_exit(layout);
        let smallest_queue =
            machine.classes().map(|class| capacities[class as usize]).min().unwrap_or(0);
        let router = |purpose, unit: u32| {
            // Units between the last router and the first exit have no events.
            let (id, first_port) = (ids.get(unit as usize))
                .map_or((RouterId(0), PortId(0)), |&id| (id, outputs.port_id(unit, 0)));
            Router { id, first_port, random: Stream::new(settings.seed, purpose, id.0) }
        };
        let leaves = ids.partition_point(|id| id.0 < machine.wiring().leaves()) as u32;
        let routers: Vec<_> = (0..first_exit.max(ids.len() as u32))
            .map(|unit| router(Purpose::Router, unit))
            .chain((0..leaves.min(first_exit)).map(|unit| router(Purpose::Exit, unit)))
            .collect();
        outputs.set_units(routers.iter().map(|router| router.first_port));
        let neighbour = |(id, port)| {
            machine.link(id, port).and_then(|link| link.far).map_or(id, |far| far.router)
        };
        let looks_ahead = ids.iter().filter(|_| settings.queueing == Queueing::Obqa);
        Self {
            topology: machine.topology.clone(),
            lookahead: Default::default(),
            fifos: plan.fifo.then(|| Fifos::new(outputs.ports.len())),
            marker: Marker::new(settings, plan.full_packet, smallest_queue),
            oldest_first: settings.arbitration == Arbitration::OldestFirst && !ideal,
            plenty: plan.plenty(plan.ahead),
            agenda: Agenda::new(routers.len()),
            exits: Key::new(first_exit, 0),
            credits: Vec::new(),
            crossbars: Crossbars {
                tally: Tally::default(),
                own: ids.len(),
                routers,
                neighbours: looks_ahead.flat_map(|&id| ports(id).map(neighbour)).collect(),
                queues: Box::new(plan.queues.clone()),
                ideal: ideal.then(|| machine.wiring().terminals()),
                ahead: plan.ahead,
                outputs,
            },
        }
    }
}

fn port(
    plan: &Plan,
    layout: &Layout,
    capacities: [u32; 3],
    router: RouterId,
    number: u32,
) -> (Wire, Peer) {
    let (machine, (shard, unit)) = (&plan.machine, layout.home(router));
    let Some(link) = machine.link(router, number) else {
        return (
            Wire::new(LinkClass::Local, machine.settings.local_bandwidth, Time::ZERO, 0),
            Peer::default(),
        );
    };
    let (peer, capacity) = match link.far {
        Some(far) => {
            let (shard, unit) = layout.home(far.router);
            (Peer { home: Home::new(shard, unit), port: far.port }, capacities[link.class as usize])
        }
        None => {
            let nics = machine.settings.nics;
            (
                Peer {
                    home: Home::new(shard, unit * machine.nodes_per_router() + number / nics),
                    port: number % nics,
                },
                Wire::UNLIMITED,
            )
        }
    };
    let on_wire = plan.round_trip(link.class).as_ns() * 1e-9 * link.bandwidth.bytes_per_second();
    let in_flight = (on_wire as u32).saturating_add(plan.full_packet);
    (
        Wire {
            in_flight,
            ample: plan.ample(link.class),
            ..Wire::new(link.class, link.bandwidth, plan.hop_delay(link.class), capacity)
        },
        peer,
    )
}
