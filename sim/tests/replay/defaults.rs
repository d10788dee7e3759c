//! What the defaults have to get right: routing, the ideal bound, nodes, order, and the critical path.

use proptest::prelude::*;
use proptest::sample::select;
use tracewind_sim::{Family, Preset, routings};
use tracewind_workload::{Access, Call, CollectiveKind};

use super::*;

fn routings_of(family: Family) -> impl Iterator<Item = &'static str> {
    routings().filter(move |routing| routing.family == family).map(|routing| routing.name)
}

#[test]
fn adaptive_is_within_a_quarter_of_the_best_routing() {
    for (links, nodes) in [(2, 72), (3, 342)] {
        let group = 2 * links * links;
        let shifts = [links, group, group * links].into_iter().flat_map(|by| {
            ["16KiB", "256KiB"].map(|bytes| format!("shift,ranks={nodes},by={by},bytes={bytes}"))
        });
        let others = [
            format!("uniform,ranks={nodes},bytes=4KiB,messages=40"),
            format!("alltoall,ranks={},bytes=8KiB", 4 * group),
            format!("stencil,dims={}x6x6,bytes=200kB", nodes / 36),
        ];
        for spec in shifts.chain(others) {
            let workload = generate(&spec).unwrap();
            let time = |routing: &str| {
                let words = format!("topology.global_links_per_router={links} routing={routing}");
                run(&words, &workload).completion_time
            };
            let best = routings_of(Family::Dragonfly).map(time).min().unwrap();
            assert_within(ratio(time("auto"), best), 1.0..=1.25, &spec);
        }
    }
}

/// Sixteen NICs of one router send to the next, which one link joins, and 30 more by a detour.
#[test]
fn the_default_routing_detours_within_a_group() {
    let workload = generate("shift,ranks=512,by=16,bytes=1MiB").unwrap();
    let settings = Preset::SlingshotLike.settings().with("node.ranks", 4).unwrap();
    let outcome =
        Simulation::new(&settings, &[Job::new(&workload)]).unwrap().run(1, &mut ()).unwrap();
    let at_link_rate = Time(40 * 512 * (2048 + 60));
    assert_within(
        ratio(outcome.completion_time, at_link_rate),
        1.0..=1.4,
        "against 16 when minimal",
    );
}

const BOUNDED: &[&str] = &[
    "shift,ranks=2,bytes=1MiB",
    "shift,ranks=30,by=7,bytes=300kB",
    "shift,ranks=64,by=16,bytes=8",
    "incast,ranks=23,bytes=100kB",
    "alltoall,ranks=19,bytes=50kB",
    "allreduce,ranks=13,bytes=300kB",
    "allreduce,ranks=50,bytes=8,iterations=3",
    "stencil,dims=3x3x4,iterations=2,compute=3us",
    "upc-halo,ranks=12,iterations=2",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_ideal_model_is_at_most_two_percent_above_any_routing(
        family in select(&Family::ALL[..6]),
        spec in select(BOUNDED),
        links in select(&["", "link.local.bandwidth=25Gb/s", "link.global.bandwidth=25Gb/s", "link.node.bandwidth=400Gb/s"][..]),
        flaws in select(&["", "link.slow.share=0.2", "link.local.latency=3us", "node.nics=2"][..]),
        placement in select(&["linear", "random"][..]),
        seed in 1..100u32,
    ) {
        let workload = generate(spec).unwrap();
        let words = format!("topology.kind={family} {links} {flaws} placement={placement} seed={seed}");
        let ideal = run(&format!("{words} model=ideal"), &workload).completion_time;
        for routing in routings_of(family) {
            let packet = run(&format!("{words} routing={routing}"), &workload).completion_time;
            prop_assert!(ratio(ideal, packet) <= 1.02, "{routing}: {ideal} against {packet}");
        }
    }
}

#[test]
fn the_ideal_model_keeps_the_order_in_which_an_all_to_all_meets_no_other_message() {
    for spec in ["upc-alltoall,ranks=64,bytes=16KiB", "alltoall,ranks=64,bytes=32KiB,iterations=4"]
    {
        let [ideal, packet] = ["model=ideal", "routing=d-mod-k"].map(|words| {
            run_generated(&format!("topology.kind=fat-tree {words}"), spec).completion_time
        });
        assert_within(ratio(ideal, packet), 0.95..=1.02, spec);
    }
}

#[test]
fn one_node_of_eight_ranks_is_no_slower_than_eight_nodes() {
    for spec in
        ["shift,ranks=8,bytes=4MiB", "alltoall,ranks=8,bytes=1MiB", "allreduce,ranks=8,bytes=4MiB"]
    {
        let [together, apart] =
            ["node.ranks=8", ""].map(|words| run_generated(words, spec).completion_time);
        assert_within(ratio(together, apart), 0.4..=1.0, spec);
    }
}

#[test]
fn a_rank_copies_at_its_own_rate_whether_its_send_is_eager_or_not() {
    for (bytes, handshake) in [(60_000, 0), (600_000, 2 * 100)] {
        let outcome = run("node.ranks=2", &streams(&[(0, 1)], 1, bytes));
        let in_memory = ns(handshake + bytes / 15 + 100);
        assert_eq!(outcome.completion_time, ns(800) + in_memory);
        let path = outcome.critical_path.unwrap();
        assert_eq!(
            (path.memory, path.wire + path.queueing + path.nic_wait),
            (in_memory, Time::ZERO)
        );
    }
}

#[test]
fn a_long_message_uses_the_nics_that_its_ranks_have_to_themselves() {
    let one_router =
        "topology.kind=hyperx topology.widths=1 topology.nodes_per_router=2 node.nics=4";
    for binding in ["block", "round-robin"] {
        for (ranks, words, nics) in [
            (1, "", 4),
            (2, "", 2),
            (4, "", 1),
            (1, "node.stripe_above=none", 1),
            (1, "model=ideal", 4),
        ] {
            let pairs: Vec<_> = (0..ranks).map(|rank| (rank, ranks + rank)).collect();
            let words = format!("{one_router} node.ranks={ranks} node.binding={binding} {words}");
            let outcome = run(&words, &streams(&pairs, 1, 4 << 20));
            let handshake = (ns(160) + BYTE * 32) * 2;
            assert_eq!(
                outcome.completion_time,
                ns(800 + 160) + handshake + FULL_PACKET * (1024 / nics),
                "{words}"
            );
            assert_eq!(
                (outcome.messages, outcome.packets),
                (ranks.into(), u64::from(ranks) * (1024 + 2))
            );
        }
    }
}

#[test]
fn a_flag_is_seen_only_after_the_data_before_it() {
    let mut job = Builder::new(72);
    for (from, to) in (0..72).map(|rank| (Rank(rank), Rank((rank + 16) % 72))) {
        job.rank(from).iremote(Access::Put, to, Bytes(256 << 10));
    }
    let flags: Vec<_> = (0..72)
        .map(|rank| job.rank(Rank(rank)).iremote(Access::Put, Rank((rank + 16) % 72), Bytes(8)))
        .collect();
    for (flag, to) in flags.into_iter().zip((16..).map(|rank| Rank(rank % 72))) {
        let watch = job.rank(to).watch();
        job.link(flag, watch);
    }
    let workload = job.finish().unwrap();

    #[derive(Default)]
    struct Data(Vec<(Rank, Time)>);
    impl tracewind_sim::Observer for Data {
        fn wants_messages(&self) -> bool {
            true
        }

        fn messages(&mut self, messages: &[tracewind_sim::MessageRecord]) {
            let data = messages.iter().filter(|message| message.bytes > Bytes(8));
            self.0.extend(data.map(|message| (message.to, message.delivered)));
        }
    }
    for words in [
        "routing=adaptive",
        "routing=valiant",
        "node.nics=4",
        "model=ideal ideal.latency=1us ideal.bandwidth=1GB/s",
    ] {
        let mut data = Data::default();
        let outcome = Simulation::new(&settings(words), &[Job::new(&workload)])
            .unwrap()
            .run(1, &mut data)
            .unwrap();
        assert_eq!(data.0.len(), 72);
        for (rank, delivered) in data.0 {
            assert!(outcome.ranks[rank.index()].finish >= delivered, "{words}: rank {rank}");
        }
    }
}

#[test]
fn a_slowed_nic_on_a_slow_link_still_completes() {
    let words = "nic.overload.messages=1 link.bandwidth=1Gb/s node.ranks=8";
    for algorithm in ["auto", "linear"] {
        let outcome = run_generated(
            &format!("{words} collective.alltoall={algorithm}"),
            "alltoall,ranks=64,bytes=128KiB",
        );
        assert_eq!(outcome.messages, 64 * 63);
    }
}

#[test]
fn the_scales_act_on_every_link() {
    let time = |words| {
        let workload = streams(&[(0, 1)], 1, 4096);
        run_jobs(&format!("{DRAGONFLY_72} {words}"), &[on(&workload, &[0, 14])]).completion_time
    };
    let (fixed, links) = (ns(800 + 4 * 100), ns(4 * 30 + 300));
    assert_eq!(time("link.latency_scale=3"), fixed + links * 3 + FULL_PACKET);
    assert_eq!(time("link.bandwidth_scale=0.25"), fixed + links + FULL_PACKET * 4);
}

#[test]
fn a_lone_message_over_a_slow_link_is_wire_time_at_both_ends() {
    let words = format!("{DRAGONFLY_72} routing=minimal link.slow.between=0-1");
    for then_computes in [0, 1] {
        let mut job = Builder::new(2);
        job.rank(Rank(0)).send(Message::to(Rank(1), Bytes(4 << 20)));
        job.rank(Rank(1)).recv(Selector::from(Rank(0)));
        job.rank(Rank(then_computes)).compute(ns(1_000_000));
        let workload = job.finish().unwrap();
        let outcome = run_jobs(&words, &[Job { start: ns(777), ..on(&workload, &[0, 2]) }]);
        let path = outcome.critical_path.unwrap();
        assert_eq!(
            (path.start, path.compute, path.queueing + path.nic_wait),
            (ns(777), ns(1_000_000), Time::ZERO)
        );
        assert_within(ratio(path.wire, FULL_PACKET * 4096), 0.9..=1.01, "a quarter of the rate");
    }
}

#[test]
fn a_graph_holds_collectives_and_one_sided_operations() {
    let mut job = Builder::new(4);
    let mut puts = Vec::new();
    for rank in (0..4).map(Rank) {
        let mut graph = job.graph(rank);
        let beside = graph.compute(ns(1500), 1);
        let allreduce = graph.collective(Call::new(CollectiveKind::Allreduce, Bytes(0)), 0);
        let put = graph.remote(Access::Put, Rank((rank.0 + 1) % 4), Bytes(0), 0);
        graph.requires(put.op(), allreduce, false);
        graph.requires(put.op(), beside, false);
        puts.push(put);
    }
    let watch = job.graph(Rank(1)).watch();
    let after = job.graph(Rank(1)).compute(ns(5000), 0);
    job.graph(Rank(1)).requires(after, watch.op(), false);
    job.link(puts[0], watch);
    let workload = job.finish().unwrap();
    workload.check().unwrap();
    let outcome =
        run("model=ideal ideal.latency=1us ideal.bandwidth=inf node.overhead=0", &workload);
    // Two rounds, the put, and its acknowledgement or the computation.
    let finishes: Vec<_> = outcome.ranks.iter().map(|rank| rank.finish).collect();
    assert_eq!(finishes, [4000, 8000, 4000, 4000].map(ns));
}

#[test]
fn a_wildcard_is_not_bound_to_a_send_that_waits_behind_a_rendezvous() {
    let mut job = Builder::new(4);
    let small = |to| Message::to(Rank(to), Bytes(8));
    job.rank(Rank(0)).recv(Selector::ANY_SOURCE);
    job.rank(Rank(0)).send(small(3));
    job.rank(Rank(0)).recv(Selector::ANY_SOURCE);
    job.rank(Rank(1)).send(Message::to(Rank(3), Bytes(1_000_000)));
    job.rank(Rank(1)).send(small(0));
    job.rank(Rank(2)).compute(ns(50_000));
    job.rank(Rank(2)).send(small(0));
    job.rank(Rank(3)).recv(Selector::from(Rank(0)));
    job.rank(Rank(3)).recv(Selector::from(Rank(1)));
    let outcome = run("", &job.finish().unwrap());
    assert_within(
        ratio(outcome.completion_time, ns(50_000) + BYTE * 1_000_000),
        1.0..=1.05,
        "compute, then the data",
    );
}

#[test]
fn a_torus_shares_the_links_of_a_ring_evenly() {
    for routing in ["minimal", "adaptive"] {
        let words = format!("topology.kind=torus topology.widths=32 routing={routing}");
        let outcome = run_generated(&words, "shift,ranks=32,by=4,bytes=512KiB");
        // Four messages cross each link, unless some go the other way round.
        assert_within(
            ratio(outcome.completion_time, FULL_PACKET * (4 * 128)),
            0.85..=1.25,
            routing,
        );
    }
}

#[test]
fn mpich_pipelines_one_long_block_of_an_allgather_round_its_ring() {
    use tracewind_workload::{Call, CollectiveKind, Share};
    let mut job = Builder::new(16);
    for rank in 0..16 {
        let own = Share::Own(Bytes(if rank == 5 { 8 << 20 } else { 0 }));
        job.rank(Rank(rank)).collective(Call::new(CollectiveKind::Allgather, own));
    }
    let words = "topology.kind=fat-tree topology.down=16 mpi.library=mpich node.copy_bandwidth=inf";
    let outcome = run(words, &job.finish().unwrap());
    assert_eq!(outcome.messages, 15 * 256);
    // The first piece passes fifteen links, and the other 255 follow it, each after a send's overhead.
    assert_within(
        ratio(outcome.completion_time, (FULL_PACKET * 8 + ns(400)) * (255 + 15)),
        1.0..=1.05,
        "ring",
    );
}
