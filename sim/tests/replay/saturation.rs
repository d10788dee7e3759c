//! Throughput against link-load bounds, Karol's limit, and BookSim 2.

use tracewind_sim::{LinkClass, LinkEnd};

use super::*;

#[track_caller]
fn assert_saturates_at(words: &str, pattern: &str, bound: f64) {
    let saturation = sweep(words, pattern).saturation(1).unwrap();
    assert_within(saturation / bound, 0.85..=1.02, &format!("{pattern} with {words}"));
}

/// With h global links on a router there are 2h² nodes in a group, and 2h² + 1 groups.
#[test]
fn dragonfly_shifts_saturate_at_their_bounds() {
    let (h, per_group, others) = (2.0, 8.0, 7.0);
    for (routing, groups, bound) in [
        ("minimal", 1, 1.0 / per_group),
        ("valiant-group", 1, others / (2.0 * per_group)),
        ("valiant-group", 2, others / ((h + 1.0) * per_group)),
        ("valiant", 2, others / (2.0 * per_group)),
        ("valiant-group topology.arrangement=absolute", 2, others / ((h + 1.0) * per_group)),
        ("valiant-group topology.arrangement=circulant", 2, 0.4375),
    ] {
        assert_saturates_at(
            &format!("{DRAGONFLY_72} routing={routing}"),
            &format!("adversarial,groups={groups}"),
            bound,
        );
    }
}

#[test]
fn a_shift_by_four_groups_of_1056_nodes_separates_the_routings() {
    let mut queueing = Vec::new();
    for (routing, bound) in
        [("minimal", 1.0 / 32.0), ("valiant-group", 31.0 / 160.0), ("valiant", 31.0 / 64.0)]
    {
        let outcome =
            run_generated(&format!("routing={routing}"), "shift,ranks=1056,by=128,bytes=1MiB");
        assert_within(
            ratio(FULL_PACKET * 256, outcome.completion_time) / bound,
            0.8..=1.0,
            routing,
        );
        queueing.push(outcome.critical_path.unwrap().queueing);
        if routing == "minimal" {
            assert!(ratio(queueing[0], outcome.completion_time) > 0.9);
            let mut links = outcome.links;
            links.sort_by_key(|link| std::cmp::Reverse(link.busy));
            assert!(links[..33].iter().all(|link| link.class == LinkClass::Global));
        }
    }
    assert!(queueing[2] * 10 < queueing[0]);
}

#[test]
fn hyperx_patterns_saturate_at_their_bounds() {
    for (routing, pattern, bound) in [
        ("dor", "bit-complement", 0.25),
        ("dor", "urb,dim=1", 0.25),
        ("dor", "s2", 0.5),
        ("dor", "dcr", 0.0625),
        ("dimwar", "dcr", 0.125),
        ("valiant", "bit-complement", 0.5),
        ("dimwar", "bit-complement", 0.5),
        ("omniwar", "bit-complement", 0.5),
        ("dimwar", "urb,dim=1", 0.5),
        ("omniwar", "urb,dim=0", 0.5),
        ("omniwar", "dcr", 0.5),
        ("dimwar", "s2", 1.0),
        ("omniwar", "s2", 1.0),
    ] {
        assert_saturates_at(&format!("{HYPERX_256} routing={routing}"), pattern, bound);
    }
}

/// With k leaves and spines in a group there are k² + 1 groups.
#[test]
fn dragonfly_plus_saturates_at_its_bounds() {
    for (routing, pattern, bound) in [
        ("minimal", "uniform", 1.0),
        ("adaptive", "uniform", 1.0),
        ("minimal", "adversarial", 1.0 / 16.0),
        ("valiant", "adversarial", 17.0 / 32.0),
        ("adaptive", "adversarial", 17.0 / 32.0),
    ] {
        let words =
            format!("topology.kind=dragonfly-plus topology.leaves_per_group=4 routing={routing}");
        assert_saturates_at(&words, pattern, bound);
    }
}

#[test]
fn tori_saturate_at_their_bounds() {
    for (widths, routing, pattern, bound) in [
        ("8x8", "minimal", "uniform", 0.984),
        ("8x8", "adaptive", "uniform", 0.984),
        ("8x8", "valiant", "uniform", 0.5),
        ("5x5x5 topology.nodes_per_router=2", "minimal", "uniform", 1.653 / 2.0),
        ("4x4x4 topology.nodes_per_router=3", "adaptive", "uniform", 1.969 / 3.0),
        ("8", "minimal", "shift,by=3", 1.0 / 3.0),
        ("8 switch.arbitration=round-robin", "valiant", "shift,by=3", 0.5),
    ] {
        let words = format!("topology.kind=torus topology.widths={widths} routing={routing}");
        assert_saturates_at(&words, pattern, bound);
    }
    // Eight senders that draw their paths differ by a per cent from seed to seed.
    let ring = |seed| format!("topology.kind=torus topology.widths=8 routing=valiant seed={seed}");
    let loads = (1..=4).map(|seed| sweep(&ring(seed), "shift,by=3").saturation(1).unwrap());
    assert_within(loads.sum::<f64>() / 4.0 / 0.5, 0.85..=1.02, "valiant on a ring");
}

#[test]
fn slim_flies_saturate_at_their_bounds() {
    for (q, bound) in [(5, 0.957), (7, 0.858)] {
        for routing in ["minimal", "adaptive"] {
            let words = format!("topology.kind=slim-fly topology.q={q} routing={routing}");
            assert_saturates_at(&words, "uniform", bound);
        }
    }
}

#[test]
fn a_full_fat_tree_carries_every_shift_at_link_rate() {
    let routings = ["d-mod-k", "s-mod-k", "shortest", "up-down"];
    let doubled = ["d-mod-k", "shortest"].map(|it| format!("{it} topology.parallel_links=2"));
    for routing in routings.into_iter().chain(doubled.iter().map(String::as_str)) {
        for by in 1..64 {
            let words = format!("{FAT_TREE_64} routing={routing} mpi.eager_limit=1MiB");
            let outcome = run_generated(&words, &format!("shift,ranks=64,by={by},bytes=256KiB"));
            assert!(
                outcome.completion_time <= ns(800 + 6 * 30 + 5 * 100) + FULL_PACKET * 64,
                "{routing}, by {by}"
            );
        }
    }
}

#[test]
fn an_incast_on_a_fat_tree_uses_the_links_that_its_digits_name() {
    for (routing, used) in [("d-mod-k", 15 + 3 + 1 + 1), ("s-mod-k", 60 + 48 + 16 + 4)] {
        let outcome = run_generated(
            &format!("{FAT_TREE_64} routing={routing}"),
            "incast,ranks=64,bytes=16KiB",
        );
        let between_switches = |link: &&tracewind_sim::LinkRecord| {
            matches!((link.from, link.to), (LinkEnd::Router(_), LinkEnd::Router(_)))
        };
        assert_eq!(
            outcome.links.iter().filter(between_switches).filter(|link| link.bytes.0 > 0).count(),
            used
        );
        assert!(outcome.completion_time > FULL_PACKET * 4 * 63);
    }
}

#[test]
fn fifo_inputs_stop_at_karols_limit_and_virtual_output_queues_lift_it() {
    for (senders, limit) in [(2, 0.750), (4, 0.654), (8, 0.618)] {
        let accepted = |voq| {
            let words = format!(
                "topology.kind=hyperx topology.widths=1 topology.nodes_per_router={} switch.voq={voq}",
                2 * senders
            );
            sweep(&words, "halves").at(1.0, 1).unwrap().accepted
        };
        assert_within(accepted(false), limit - 0.02..=limit + 0.02, &format!("{senders} senders"));
        assert!(accepted(true) > 0.95);
    }
}

/// A cycle is a nanosecond and a flit a byte. BookSim's 3 + 2 x routers are two node links and the flit itself.
#[test]
fn latencies_and_tight_throughputs_match_booksim() {
    let cycles = "packet.payload=1 packet.header=0 link.bandwidth=1GB/s switch.latency=2ns link.latency=1ns switch.buffer=512";
    let dragonfly = format!(
        "{cycles} link.local.latency=10ns link.global.latency=100ns topology.arrangement=absolute routing=minimal"
    );
    let df72 = format!("{dragonfly} {DRAGONFLY_72}");
    let df1056 = format!("{dragonfly} topology.global_links_per_router=4");
    let ft64 = format!("{cycles} {FAT_TREE_64} routing=random");
    let dor = format!("{cycles} topology.kind=hyperx topology.widths=4x4 routing=dor");
    let valiant = format!("{dor} routing=valiant");
    for (words, pattern, latency) in [
        (&df72, "uniform,self=true", 112.6),
        (&df72, "adversarial", 125.1),
        (&df1056, "uniform,self=true", 124.8),
        (&ft64, "uniform,self=true", 15.2),
        (&ft64, "bit-complement", 17.0),
        (&dor, "uniform,self=true", 9.5),
        (&dor, "bit-complement", 11.0),
        (&valiant, "uniform,self=true", 13.2),
        (&valiant, "bit-complement", 14.0),
    ] {
        let mean = sweep(words, pattern).at(0.02, 1).unwrap().latency.mean.as_ns();
        assert_within(mean / latency, 0.98..=1.02, &format!("{pattern} with {words}"));
    }
    for (words, pattern, accepted) in
        [(&df72, "adversarial", 0.125), (&dor, "bit-complement", 0.25)]
    {
        assert_within(
            sweep(words, pattern).at(0.5, 1).unwrap().accepted / accepted,
            0.995..=1.005,
            words,
        );
    }
}
