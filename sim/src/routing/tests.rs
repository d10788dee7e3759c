//! What every registered routing must do, on small machines of even and odd shapes.

use std::collections::{BTreeMap, BTreeSet};

use tracewind_workload::{Time, generate};

use super::*;
use crate::network::{Layout, NetworkConfig, Route, Share, Switches};
use crate::{Graph, Job, NodeId, RouterId, Simulation};

fn shapes(family: Family) -> &'static [&'static str] {
    match family {
        Family::Dragonfly => &[
            "global_links_per_router=2",
            "global_links_per_router=2 arrangement=absolute",
            "nodes_per_router=1 routers_per_group=3 global_links_per_router=3 arrangement=circulant",
            "nodes_per_router=2 routers_per_group=5 global_links_per_router=2 groups=4",
            "nodes_per_router=3 routers_per_group=1 global_links_per_router=4",
            "nodes_per_router=2 routers_per_group=3 global_links_per_router=1 groups=2",
            "nodes_per_router=1 group_widths=3x2 parallel_links=1x2 global_links_per_router=1 groups=4",
            "nodes_per_router=2 routers_per_group=4 global_links_per_router=0",
        ],
        Family::FatTree => &[
            "down=3x3x3",
            "down=5x3x2 up=1x2x3",
            "down=2x2x2x3",
            "down=7",
            "down=3x1x4 up=1x2x1",
            "down=4x2x3 parallel_links=1x2x3",
        ],
        Family::HyperX => &[
            "widths=3x3x3 nodes_per_router=2",
            "widths=5 nodes_per_router=4",
            "widths=2x1x4x3 nodes_per_router=1",
            "widths=4x3 nodes_per_router=3 parallel_links=2x3",
        ],
        Family::DragonflyPlus => &[
            "leaves_per_group=2",
            "leaves_per_group=3 spines_per_group=2 groups=3 parallel_links=2",
            "leaves_per_group=3 groups=1",
        ],
        Family::Torus => &[
            "widths=4x5",
            "widths=9",
            "widths=3x2x1x4 wrap=true,true,true,false",
            "widths=4x4 wrap=false",
        ],
        Family::SlimFly => &["q=3 nodes_per_router=2", "q=4 nodes_per_router=1"],
        Family::Graph => &["", "", "", "", "", ""],
    }
}

/// Each routing on each shape of its family, whole and with faults. Those for any graph get one shape of every family.
fn for_each_machine(check: impl Fn(Machine, &str)) {
    const FAULTS: [&str; 3] = ["link.failed.share", "switch.failed.share", "link.slow.share"];
    let mut seed = 0;
    for RoutingInfo { name, family: own, default, .. } in routings().filter(|it| it.name != "table")
    {
        let others = Family::ALL.iter().filter(|&&family| own == Family::Graph && family != own);
        let cases = shapes(own).iter().map(|shape| (own, shape));
        let cases = cases.chain(others.map(|&family| (family, &shapes(family)[0])));
        let mut faulty = 0;
        for ((family, shape), fault) in cases.flat_map(|case| [(case, false), (case, true)]) {
            seed += 1;
            let mut settings = Settings::default().with("topology.kind", family).unwrap();
            settings.routing = Some(name.to_owned());
            settings.seed = seed;
            if name == "reps" {
                settings.congestion = crate::Congestion::Nscc;
            }
            if family == Family::Graph {
                settings.set_graph(Arc::new(Graph::drawn(seed, 6 + seed as u32 % 17, 24)));
            }
            for (key, value) in shape.split(' ').filter_map(|pair| pair.split_once('=')) {
                settings.set(&format!("topology.{key}"), value).unwrap();
            }
            let fault = fault.then(|| FAULTS[seed as usize / 2 % FAULTS.len()]);
            fault.iter().for_each(|key| settings.set(key, "0.1").unwrap());
            let mut machine = Machine::new(&settings, 1).unwrap();
            let nodes = working_nodes(&machine);
            if nodes.len() < 3 || machine.check_joined(&[(String::new(), nodes)]).is_err() {
                continue;
            }
            let leaves = |machine: &Machine| (0..machine.wiring().leaves()).map(RouterId).collect();
            match resolve(&mut machine, leaves) {
                Ok(_) => check(
                    machine,
                    &format!("{name} on a {family} with {shape}, {fault:?}, seed {seed}"),
                ),
                Err(error) => assert!(error.is_mismatch() && !default, "{name}: {error}"),
            }
            faulty += u32::from(fault.is_some());
        }
        assert!(faulty > 0, "{name} on a {own} met no faults");
    }
}

fn working_nodes(machine: &Machine) -> Vec<NodeId> {
    machine.nodes.all().filter(|&node| machine.is_working(node)).collect()
}

/// A router, its output port, and a class.
type Channel = (RouterId, u32, u8);

/// Routes every pair many times under random congestion, and returns which channels wait for which.
fn dependencies(machine: Machine, case: &str) -> BTreeMap<Channel, BTreeSet<Channel>> {
    let mut routing = build(&machine);
    let config = NetworkConfig::new(machine, &*routing, &[Share::NORMAL]).unwrap();
    let machine = &config.machine;
    let mut switches = Switches::new(&config, &Layout::new(machine, 1), Default::default());
    let mut waits: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    let nics: Vec<_> = working_nodes(machine)
        .into_iter()
        .flat_map(|it| machine.nodes.nics_of(it))
        .copied()
        .collect();
    for (&from, &to) in
        (0..12).flat_map(|_| &nics).flat_map(|from| nics.iter().map(move |to| (from, to)))
    {
        let (mut router, mut route, mut held) = (from.router(), Route::new(from, to), None);
        while router != to.router() {
            assert!(u32::from(route.hops) < routing.hop_bound(), "{case}: past the hop bound");
            let step = routing.route(
                &mut switches.congested_view(router, machine.wiring().ports(router)),
                &mut route,
            );
            let link = machine
                .graph
                .link(router, step.port)
                .unwrap_or_else(|| panic!("{case}: an unused port"));
            let far = link.far.unwrap_or_else(|| panic!("{case}: a NIC's port"));
            let back = machine.graph.link(far.router, far.port).and_then(|link| link.far).unwrap();
            assert_eq!(
                (back.router, back.port),
                (router, step.port),
                "{case}: a cable has two ends"
            );
            assert!(
                u32::from(step.class) < routing.channels().on(link.kind.class),
                "{case}: an undeclared class"
            );

            let channel = (router, step.port, step.class);
            if let Some(held) = held.replace(channel).filter(|_| routing.is_escape(&route)) {
                waits.entry(held).or_default().insert(channel);
            }
            router = far.router;
            route.hops += 1;
            route.globals += u8::from(link.kind.class == crate::LinkClass::Global);
        }
    }
    waits
}

#[test]
fn every_pair_is_delivered_within_the_hop_bound_and_no_channels_wait_in_a_cycle() {
    for_each_machine(|machine, case| {
        let mut waits = dependencies(machine, case);
        // Channels that wait for none of the rest are peeled off. What remains is on, or leads to, a cycle.
        while !waits.is_empty() {
            let waiting: BTreeSet<_> = waits.keys().copied().collect();
            waits.retain(|_, next| !next.is_disjoint(&waiting));
            assert!(waits.len() < waiting.len(), "{case}: a cycle among {waiting:?}");
        }
    });
}

#[test]
fn saturation_drains_through_one_packet_buffers_and_no_flow_starves() {
    for_each_machine(|machine, case| {
        let channels = build(&machine).channels();
        let working = working_nodes(&machine);
        let (nodes, buffer) =
            (working.len() as u32, (4096 + 32) * channels.local.max(channels.global));
        let saturating = [
            format!("alltoall,ranks={nodes},bytes=8KiB"),
            format!("shift,ranks={nodes},by={},bytes=60kB", nodes / 3),
        ];
        let (probe, workloads) = (
            generate(&format!("alltoall,ranks={nodes},bytes=300")).unwrap(),
            saturating.map(|spec| generate(&spec).unwrap()),
        );
        let flood = generate(&format!("shift,ranks={nodes},by={},bytes=1GB", nodes / 3)).unwrap();
        for (voq, arbitration) in [
            (true, "round-robin"),
            (false, "round-robin"),
            (true, "oldest-first"),
            (false, "oldest-first"),
        ] {
            let mut settings = machine.settings.clone();
            // Thresholds are lowered to where such small buffers can reach them.
            for (key, value) in [
                ("adaptive.bias", "0"),
                ("ugal.bias", "0"),
                ("olm.threshold", "0"),
                ("war.bias", "0"),
                ("piggyback.bias", "0"),
                ("switch.arbitration", arbitration),
            ] {
                settings.set(key, value).unwrap();
            }
            let settings =
                settings.with("switch.buffer", buffer).unwrap().with("switch.voq", voq).unwrap();
            for (workload, messages) in workloads.iter().zip([nodes * (nodes - 1), nodes]) {
                let outcome =
                    Simulation::new(&settings, &[Job::new(workload)]).unwrap().run(1, &mut ());
                assert_eq!(
                    outcome.map(|outcome| outcome.messages).ok(),
                    Some(messages.into()),
                    "{case}, voq {voq}"
                );
            }

            // On its one channel, `up-down` has chains of waiting so long that turns among inputs are no guarantee.
            if settings.routing.as_deref() == Some("up-down") && arbitration == "round-robin" {
                continue;
            }
            // Every pair gets a packet through long before a flood on the same nodes is over.
            let everywhere = Some(crate::Placement::Nodes(working.clone()));
            let jobs = [
                Job {
                    placement: everywhere.clone(),
                    start: Time::from_ns(20_000),
                    ..Job::new(&probe)
                },
                Job { placement: everywhere, background: true, ..Job::new(&flood) },
            ];
            let outcome = Simulation::new(&settings.with("node.ranks", 2).unwrap(), &jobs)
                .unwrap()
                .run(1, &mut ())
                .unwrap();
            // Round a ring the chains are long too. The flood takes 80 ms even where it has its links to itself.
            let milliseconds = if machine.settings.family == Family::Torus { 30 } else { 8 };
            assert!(
                outcome.completion_time < Time::from_ns(milliseconds * 1_000_000),
                "{case}, voq {voq}: {}",
                outcome.completion_time
            );
        }
    });
}
