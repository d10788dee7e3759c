//! Pauses, loss, load balancing, congestion control and traffic classes, against closed forms and htsim.

use tracewind_sim::{LinkEnd, Preset, RunError};
use tracewind_workload::Access;

use super::*;

/// The network of htsim's examples: three levels, 128 nodes, and links of 100 Gb/s and 1 us.
const HTSIM: &str = "topology.kind=fat-tree topology.down=4x4x8 link.latency=1us switch.latency=0 \
                     switch.store_and_forward=true packet.header=64B node.overhead=0";
const UEC: &str = "switch.flow_control=trim congestion=nscc";
const PFC: &str = "switch.flow_control=pfc routing=ecmp pfc.xoff=62400B";
/// 2,000,000 bytes with their headers, at 80 ps each.
const FLOW: Time = Time(80 * (2_000_000 + 489 * 64));

/// Each pair puts so many bytes. A put ends with its acknowledgement, as a flow does in htsim.
fn puts(ranks: u32, pairs: impl IntoIterator<Item = (u32, u32)>, bytes: u64) -> Workload {
    let mut job = Builder::new(ranks);
    for (from, to) in pairs {
        job.rank(Rank(from)).remote(Access::Put, Rank(to), Bytes(bytes));
    }
    job.finish().unwrap()
}

fn microseconds(outcome: &Outcome) -> f64 {
    outcome.completion_time.as_ns() / 1e3
}

#[test]
fn a_lone_flow_is_stored_and_forwarded_on_six_links() {
    let expected = FLOW + BYTE * (5 * 4160 + 6 * 64) + ns(12_000);
    for words in [
        &format!("{UEC} routing=spray"),
        PFC,
        "switch.flow_control=drop routing=ecmp congestion=dcqcn",
        "routing=ecmp",
    ] {
        let outcome = run(&format!("{HTSIM} {words}"), &puts(128, [(127, 0)], 2_000_000));
        assert_within(ratio(outcome.completion_time, expected), 0.99..=1.001, words);
        assert_eq!((outcome.drops, outcome.retransmissions, outcome.paused), (0, 0, Time::ZERO));
    }
    let outcome = run(&format!("{HTSIM} {UEC} routing=ecmp"), &puts(128, [(127, 0)], 2_000_000));
    assert_within(microseconds(&outcome), 176.198..=176.21, "htsim");
}

#[test]
fn an_incast_takes_the_time_of_all_its_bytes_and_every_trimmed_packet_is_sent_once_more() {
    let incast = puts(128, (96..128).map(|from| (from, 0)), 2_000_000);
    for routing in ["ecmp", "spray", "reps"] {
        let outcome = run(&format!("{HTSIM} {UEC} routing={routing}"), &incast);
        assert_within(ratio(outcome.completion_time, FLOW * 32), 1.0..=1.05, routing);
        assert_eq!(outcome.retransmissions, outcome.drops);
        // htsim trims 2,229 to 2,286.
        assert_within(outcome.drops as f64, 1500.0..=3000.0, routing);
    }
    let paused = run(&format!("{HTSIM} {PFC}"), &incast);
    assert_within(ratio(paused.completion_time, FLOW * 32), 1.0..=1.01, "pfc");
    assert!(paused.drops == 0 && paused.paused > paused.completion_time);
}

#[test]
fn trimmed_packets_are_recovered_without_a_time_out() {
    let settings = Preset::UecFatTree.settings().with("transport.timeout", "1s").unwrap();
    for spec in ["incast,ranks=8", "incast,ranks=30", "uniform,ranks=64,messages=20,bytes=128KiB"] {
        let workload = tracewind_workload::generate(spec).unwrap();
        let simulation = Simulation::new(&settings, &[Job::new(&workload)]).unwrap();
        let outcome = simulation.run(1, &mut ()).unwrap();
        assert!(outcome.drops > 0 && outcome.retransmissions == outcome.drops, "{spec}");
        assert!(microseconds(&outcome) < 1000.0, "{spec}: {}", outcome.completion_time);
    }
}

#[test]
fn a_permutation_ends_when_it_does_in_htsim() {
    // Multiplying by an odd number permutes the nodes, and sends nearly all to other pods.
    let permutation = puts(128, (0..128).map(|from| (from, (from * 45 + 77) % 128)), 2_000_000);
    for (words, htsim, tolerance) in [
        (&*format!("{UEC} routing=spray"), 245.0, 0.15),
        (&format!("{UEC} routing=reps"), 216.0, 0.15),
        (&format!("{UEC} routing=ecmp"), 800.0, 0.3),
        (PFC, 891.0, 0.3),
    ] {
        let time = |seed| microseconds(&run(&format!("{HTSIM} {words} seed={seed}"), &permutation));
        assert_within(
            (1..=3).map(time).sum::<f64>() / 3.0 / htsim,
            1.0 - tolerance..=1.0 + tolerance,
            words,
        );
    }
}

#[test]
fn hashed_flows_use_the_share_of_the_links_that_chance_gives() {
    // Eight flows from each of 32 leaves, over its eight links up.
    let shift = generate("shift,ranks=256,by=8,bytes=1B").unwrap();
    let (mut used, mut busiest, seeds) = (0.0, 0.0, 20);
    for seed in 0..seeds {
        let outcome = run(
            &format!("topology.kind=fat-tree topology.down=8x32 routing=ecmp seed={seed}"),
            &shift,
        );
        for leaf in 0..32 {
            let up = outcome.links.iter().filter(|link| {
                matches!((link.from, link.to), (LinkEnd::Router(from), LinkEnd::Router(_)) if from.0 == leaf)
            });
            let flows: Vec<_> = up.map(|link| link.bytes.0 / 33).collect();
            used += flows.iter().filter(|&&flows| flows > 0).count() as f64 / 8.0;
            busiest += flows.into_iter().max().unwrap() as f64;
        }
    }
    assert_within(used / f64::from(32 * seeds), 0.64..=0.67, "1 - (7/8)^8 = 0.656");
    assert_within(busiest / f64::from(32 * seeds), 2.52..=2.68, "2.597");
}

#[test]
fn under_pauses_inputs_share_equally_and_not_flows() {
    // One sender shares the receiver's leaf, and three come in by the one link from the spine.
    let words = "topology.kind=fat-tree topology.down=4x2 topology.up=1x1 switch.flow_control=pfc";
    let outcome = run(words, &puts(8, [1, 4, 5, 6].map(|from| (from, 0)), 20 << 20));
    assert_within(
        ratio(outcome.ranks[1].finish, outcome.completion_time),
        0.48..=0.52,
        "the near one",
    );
    assert_eq!(outcome.drops, 0);
}

#[test]
fn too_little_headroom_loses_packets_and_they_are_recovered() {
    let incast = puts(128, (120..128).map(|from| (from, 0)), 500_000);
    for recovery in ["selective", "go-back-n"] {
        let outcome =
            run(&format!("{HTSIM} {PFC} pfc.headroom=0 transport.recovery={recovery}"), &incast);
        assert!(outcome.drops > 0 && outcome.retransmissions >= outcome.drops);
        assert_eq!(outcome.messages, 8);
    }
}

#[test]
fn dcqcn_keeps_long_flows_from_collapse_under_go_back_n() {
    let words = "topology.kind=fat-tree switch.flow_control=drop congestion=dcqcn";
    let outcome = run(words, &puts(8, (1..8).map(|from| (from, 0)), 32 << 20));
    assert!(outcome.drops > 0);
    assert_within(ratio(outcome.completion_time, FULL_PACKET * (7 * 8192)), 1.0..=1.25, "time");
}

#[test]
fn the_time_of_packets_that_are_sent_again_is_recovery() {
    let words = "topology.kind=fat-tree topology.down=3 switch.flow_control=trim";
    let outcome = run(words, &puts(3, [(1, 0), (2, 0)], 4 << 20));
    let path = outcome.critical_path.unwrap();
    // Both send all the time, and get half of the receiver's link.
    assert_within(ratio(path.recovery, FULL_PACKET * 1024), 0.8..=1.1, "recovery");
    assert!(path.nic_wait * 100 < path.recovery);
}

#[test]
fn trimmed_packets_leave_half_of_a_link_to_data() {
    let words = "topology.kind=fat-tree switch.flow_control=trim routing=spray";
    let outcome = run_generated(words, "incast,ranks=121,bytes=32KiB");
    assert_within(ratio(outcome.completion_time, FULL_PACKET * (120 * 8)), 1.0..=2.1, "incast");
}

#[test]
fn a_window_that_waits_for_a_shared_link_counts_as_queueing() {
    let words = format!("{DRAGONFLY_72} routing=minimal congestion=pairwise");
    let outcome = run_generated(&words, "shift,ranks=72,by=8,bytes=4MiB");
    let path = outcome.critical_path.unwrap();
    // Eight share the link between two groups.
    assert_within(ratio(path.queueing, outcome.completion_time), 0.83..=0.88, "queueing");
}

#[test]
fn a_lost_last_packet_puts_its_time_out_on_the_critical_path() {
    let words = "topology.kind=fat-tree topology.down=9 switch.flow_control=drop switch.output_queue=9kB transport.timeout=1ms";
    let outcome = run(words, &puts(9, (1..9).map(|from| (from, 0)), 4096));
    // The link and its output stage take three packets, and the queue two.
    assert_eq!((outcome.drops, outcome.retransmissions), (3, 3));
    assert_within(
        ratio(outcome.critical_path.unwrap().recovery, ns(1_000_000)),
        0.999..=1.13,
        "recovery",
    );
}

#[test]
fn a_ring_of_pauses_is_named_and_gives_no_time() {
    let (shift, idle) = (
        generate("shift,ranks=8,by=3,bytes=8MiB").unwrap(),
        generate("shift,ranks=2,bytes=64KiB").unwrap(),
    );
    let words = "topology.kind=torus topology.widths=8 topology.nodes_per_router=3 routing=ecmp";
    let ring: Vec<_> = (0..8).map(|router| 3 * router).collect();
    let jobs = [on(&shift, &ring), Job { background: true, ..on(&idle, &[1, 2]) }];
    for jobs in [&jobs[..1], &jobs] {
        let simulation =
            Simulation::new(&settings(&format!("{words} switch.flow_control=pfc")), jobs).unwrap();
        assert!(matches!(simulation.run(1, &mut ()), Err(RunError::PauseDeadlock(_))));
    }
    run_jobs(&format!("{words} switch.flow_control=pfc routing=up-down"), &jobs[..1]);
    run_jobs(words, &jobs[..1]);
}

/// A victim's speed beside a lasting incast, and how busy the incast's link is.
fn beside_an_incast(settings: &Settings, class: Option<&str>) -> [f64; 2] {
    let victim = generate("shift,ranks=16,by=8,bytes=8MiB").unwrap();
    let hot = generate("incast,ranks=48,bytes=1GiB").unwrap();
    let jobs = [
        Job { start: ns(500_000), class, ..Job::new(&victim) },
        Job { background: true, ..Job::new(&hot) },
    ];
    let simulation =
        Simulation::new(&settings.clone().with("placement", "random").unwrap(), &jobs).unwrap();
    let [shared, alone] = [simulation.clone(), simulation.alone(tracewind_sim::JobId(0))]
        .map(|it| it.run(1, &mut ()).unwrap());
    let target = LinkEnd::Node(shared.ranks[16].node);
    let link = shared.links.iter().find(|link| link.to == target).unwrap();
    let time = |outcome: &Outcome| outcome.jobs[0].completion_time.unwrap();
    [ratio(time(&alone), time(&shared)), ratio(link.busy, shared.completion_time)]
}

#[test]
fn congestion_control_or_a_higher_class_protects_a_victim_and_keeps_the_hot_link_busy() {
    assert!(beside_an_incast(&settings(""), None)[0] < 0.3);
    for (case, settings, class, least) in [
        ("pairwise", settings("congestion=pairwise"), None, 0.7),
        (
            "pairwise on a fat-tree",
            settings("congestion=pairwise topology.kind=fat-tree routing=most-credits"),
            None,
            0.7,
        ),
        ("nscc on credits", settings("congestion=nscc"), None, 0.7),
        ("nscc", Preset::UecFatTree.settings(), None, 0.7),
        ("a class", settings(""), Some("high"), 0.9),
        (
            "a class under pfc",
            Preset::RoceFatTree.settings().with("congestion", "none").unwrap(),
            Some("high"),
            0.9,
        ),
    ] {
        let [speed, busy] = beside_an_incast(&settings, class);
        assert!(
            speed >= least && busy >= 0.9,
            "{case}: the victim keeps {speed}, and the link is busy for {busy}"
        );
    }
}

#[test]
fn a_nic_sends_at_its_full_rate_whatever_it_receives() {
    let (out, incast) =
        (streams(&[(0, 1)], 1, 8 << 20), puts(16, (1..16).map(|from| (from, 0)), 8 << 20));
    let senders: Vec<u32> = [0].into_iter().chain((2..17).map(|nth| 3 * nth)).collect();
    for class in [None, Some("high")] {
        let jobs = [on(&out, &[0, 1]), Job { class, start: ns(20_000), ..on(&incast, &senders) }];
        let time = run_jobs("congestion=pairwise node.ranks=2", &jobs).jobs[0].completion_time;
        assert_within(
            ratio(time.unwrap(), FULL_PACKET * 2048),
            1.0..=1.05,
            class.unwrap_or("one class"),
        );
    }
}

#[test]
fn two_classes_share_a_link_by_their_weights_or_their_priority() {
    let (short, long) = (puts(2, [(0, 1)], 32 << 20), puts(2, [(0, 1)], 256 << 20));
    let shared =
        "topology.kind=fat-tree topology.down=2x2 topology.up=1x1 class.weight=[gold:3,bulk:1]";
    for fabric in [
        "",
        "queueing=voq-net",
        "congestion=pairwise",
        "switch.flow_control=pfc",
        UEC,
        "switch.flow_control=drop congestion=nscc",
    ] {
        for (own, other, share) in
            [("gold", "bulk", 0.75), ("bulk", "gold", 0.25), ("high", "gold", 1.0)]
        {
            let jobs = [
                Job { class: Some(own), ..on(&short, &[0, 2]) },
                Job { class: Some(other), ..on(&long, &[1, 3]) },
            ];
            let time =
                run_jobs(&format!("{shared} {fabric}"), &jobs).jobs[0].completion_time.unwrap();
            assert_within(
                ratio(FULL_PACKET * 8192, time) / share,
                0.97..=1.03,
                &format!("{own} {fabric}"),
            );
        }
    }
}

#[test]
fn dcqcn_spares_an_incast_most_of_its_pauses() {
    let incast = puts(16, (1..9).map(|from| (from, 0)), 256 << 20);
    let [free, controlled] = ["none", "dcqcn"].map(|congestion| {
        let settings = Preset::RoceFatTree.settings().with("congestion", congestion).unwrap();
        Simulation::new(&settings, &[Job::new(&incast)]).unwrap().run(1, &mut ()).unwrap()
    });
    assert_within(ratio(controlled.paused, free.paused), 0.0..=0.1, "pauses");
    assert_within(ratio(controlled.completion_time, free.completion_time), 0.999..=1.25, "time");
}

#[test]
fn what_makes_no_sense_is_refused_with_the_reason() {
    let workload = puts(2, [(0, 1)], 1);
    for (words, reason) in [
        ("routing=reps", "`nscc` or `dcqcn`"),
        ("switch.flow_control=pfc congestion=ecn", "use `dcqcn`"),
        ("switch.flow_control=drop routing=spray transport.recovery=go-back-n", "reorders"),
        ("switch.flow_control=trim routing=ecmp transport.recovery=go-back-n", "cannot use"),
        ("switch.flow_control=drop queueing=dbbm", "divides a port's credits"),
        ("switch.flow_control=pfc switch.buffer=16KiB", "headroom"),
    ] {
        let error = Simulation::new(&settings(words), &[Job::new(&workload)]).err().unwrap();
        assert!(error.to_string().contains(reason), "{words}: {error}");
    }
}
