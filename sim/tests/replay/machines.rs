//! Machines' figures, slow links, and what is refused before a run.

use tracewind_sim::{Machine, Preset};

use super::*;

#[test]
fn machines_have_the_figures_of_their_formulas() {
    // Nodes, routers, radix, cables, diameter, and cables across the bisection.
    for (words, ranks, expected) in [
        ("", 1000, [1056, 264, 15, 33 * 28 + 33 * 16, 3, 16 * 17]),
        ("", 16_512, [16_512, 2064, 31, 129 * 120 + 129 * 64, 3, 64 * 65]),
        (
            "topology.global_links_per_router=4 topology.groups=5",
            1,
            [160, 40, 15, 5 * 28 + 10 * 8, 2, 6 * 8],
        ),
        ("topology.kind=fat-tree", 1000, [1024, 320, 16, 2048, 4, 512]),
        ("topology.kind=fat-tree topology.down=8x4 topology.up=1x2", 1, [32, 6, 10, 8, 2, 4]),
        ("topology.kind=hyperx", 4000, [4096, 512, 29, 512 * 21 / 2, 3, 64 * 16]),
    ] {
        let facts = Machine::new(&settings(words), ranks).unwrap().facts();
        let across = (facts.bisection.bytes_per_second() / 12.5e9) as u32;
        assert_eq!(
            [facts.nodes, facts.routers, facts.radix, facts.links as u32, facts.diameter, across],
            expected,
            "{words}"
        );
    }
}

#[test]
fn every_preset_runs_without_a_warning() {
    let workload = generate("alltoall,ranks=64").unwrap();
    for preset in Preset::ALL {
        let simulation = Simulation::new(&preset.settings(), &[Job::new(&workload)]).unwrap();
        assert_eq!(simulation.warnings(), [] as [String; 0], "{preset}");
        assert_eq!(simulation.run(1, &mut ()).unwrap().messages, 64 * 63);
    }
}

#[test]
fn slow_links_run_at_their_fraction() {
    let words = format!("{DRAGONFLY_72} link.slow.between=1-0 link.slow.rate=0.1");
    let outcome = run_jobs(&words, &[on(&streams(&[(0, 1)], 1, 8192), &[0, 2])]);
    assert_eq!(outcome.completion_time, ns(800 + 290) + FULL_PACKET * 20);
    let outcome = run_generated("link.slow.share=0.2", "shift,ranks=72,bytes=0");
    assert_eq!(outcome.links.iter().filter(|link| link.slow).count(), 2 * 90 / 5);
}

#[test]
fn a_queue_smaller_than_a_round_trip_is_reported_and_limits_the_rate() {
    let words = format!(
        "{DRAGONFLY_72} routing=minimal link.latency=1us switch.buffer=16512 mpi.eager_limit=1GiB"
    );
    let workload = streams(&[(0, 1)], 1, 4 << 20);
    let simulation = Simulation::new(&settings(&words), &[on(&workload, &[0, 2])]).unwrap();
    assert!(simulation.warnings()[0].contains("round trip"));
    // A local queue holds two packets, which come back after both delays and their own length.
    let outcome = simulation.run(1, &mut ()).unwrap();
    assert_within(
        ratio(outcome.completion_time, (ns(2200) + FULL_PACKET) * 512),
        1.0..=1.01,
        "two packets a round trip",
    );
    let stalled = outcome.links.iter().map(|link| link.stalled + link.busy).max().unwrap();
    assert_within(ratio(stalled, outcome.completion_time), 0.99..=1.0, "busy or stalled");
}

#[test]
fn impossible_machines_are_refused_with_their_mend() {
    let workload = generate("shift,ranks=100,bytes=0").unwrap();
    for (words, mend) in [
        ("topology.global_links_per_router=2 topology.groups=20", "at most 9"),
        ("switch.ports=8", "raise that to 11"),
        ("switch.buffer=8KiB routing=valiant", "at least 17 KiB"),
        (DRAGONFLY_72, "need 100 nodes"),
        ("routing=dor", "minimal, valiant"),
        ("topology.kind=hyperx queueing=h2lq", "`bbq`"),
        ("topology.widths=4x4", "topology.kind = hyperx"),
        ("topology.kind=fat-tree topology.down=16x8 topology.up=8", "[1, 16]"),
        ("topology.kind=hyperx topology.widths=4096x4096x4096", "the limit is"),
        ("model=ideal ideal.latency=1us", "set both"),
        ("link.slow.between=0-100", "linked to"),
    ] {
        let error =
            Simulation::new(&settings(words), &[Job::new(&workload)]).err().unwrap().to_string();
        assert!(error.contains(mend), "{words}: {error}");
    }
}
