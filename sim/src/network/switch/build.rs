//! Lays out one shard's routers and ports.

use tracewind_workload::Time;

use super::{Router, Switches, Tally};
use crate::congestion::Marker;
use crate::network::fifo::Fifos;
use crate::network::{Agenda, Layout, Outputs, Pace, Peer, Plan, Wire};
use crate::random::{Purpose, Stream};
use crate::{Arbitration, LinkClass, Model, Queueing, RouterId};

/// The full packets that an output holds beyond the one on the wire.
const OUTPUT_STAGE: u64 = 2;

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
        let outputs =
            Outputs::new(plan, plan.channels.local.max(plan.channels.global), plan.sensed, units);

        let ideal = settings.model == Model::Ideal;
        let fifo = !settings.voq && !ideal;
        let fastest = machine
            .classes()
            .map(|class| Pace::new(machine.bandwidth(class)))
            .min()
            .unwrap_or_default();
        let ahead =
            if fifo { Time::ZERO } else { fastest.time_for(plan.full_packet) * OUTPUT_STAGE };
        let smallest_queue =
            machine.classes().map(|class| capacities[class as usize]).min().unwrap_or(0);
        let router = |(&id, unit): (&RouterId, u32)| Router {
            id,
            first_port: outputs.port_id(unit, 0),
            random: Stream::new(settings.seed, Purpose::Router, id.0),
        };
        let neighbour = |(id, port)| {
            machine.link(id, port).and_then(|link| link.far).map_or(id, |far| far.router)
        };
        let looks_ahead = ids.iter().filter(|_| settings.queueing == Queueing::Obqa);
        Self {
            tally: Tally::default(),
            routers: ids.iter().zip(0..).map(router).collect(),
            neighbours: looks_ahead.flat_map(|&id| ports(id).map(neighbour)).collect(),
            queues: Box::new(plan.queues.clone()),
            topology: machine.topology.clone(),
            lookahead: Default::default(),
            fifos: fifo.then(|| Fifos::new(outputs.ports.len())),
            marker: Marker::new(settings, plan.full_packet, smallest_queue),
            oldest_first: settings.arbitration == Arbitration::OldestFirst && !ideal,
            ideal: ideal.then(|| machine.wiring().terminals()),
            ahead,
            plenty: plan.plenty(ahead),
            agenda: Agenda::new(ids.len()),
            credits: Vec::new(),
            outputs,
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
            (Peer { shard, unit, port: far.port }, capacities[link.class as usize])
        }
        None => {
            let nics = machine.settings.nics;
            (
                Peer {
                    shard,
                    unit: unit * machine.nodes_per_router() + number / nics,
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
            ..Wire::new(link.class, link.bandwidth, plan.hop_delay(link.class), capacity)
        },
        peer,
    )
}
