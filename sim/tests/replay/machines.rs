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
        ("topology.kind=fat-tree topology.down=4x3", 1, [12, 7, 8, 12, 2, 4]),
        (
            "topology.kind=dragonfly-plus topology.groups=2 topology.leaves_per_group=4 topology.spines_per_group=2 \
             topology.nodes_per_router=4 topology.global_links_per_router=16",
            1,
            [32, 12, 20, 16 + 32, 3, 8],
        ),
        ("topology.kind=fat-tree", 1000, [1024, 320, 16, 2048, 4, 512]),
        // Every port of every switch is in use.
        ("topology.kind=fat-tree node.nics=8 topology.rails=8", 16, [16, 16 + 8, 16, 128, 2, 64]),
        (
            "topology.kind=fat-tree node.nics=8 topology.rails=8",
            32,
            [32, 32 + 32 + 16, 16, 512, 4, 128],
        ),
        ("topology.kind=fat-tree topology.down=8x4 topology.up=1x2", 1, [32, 6, 10, 8, 2, 4]),
        (
            "topology.kind=hyperx topology.widths=3x4 topology.nodes_per_router=1",
            1,
            [12, 12, 6, 30, 2, 12],
        ),
        ("topology.kind=hyperx", 4000, [4096, 512, 29, 512 * 21 / 2, 3, 64 * 16]),
        (
            "topology.kind=fat-tree topology.down=32x32 topology.parallel_links=2",
            1,
            [1024, 48, 64, 1024, 2, 512],
        ),
        ("topology.kind=fat-tree topology.taper=2", 1000, [1024, 224, 16, 1024, 4, 256]),
        ("topology.kind=fat-tree topology.taper=2", 250, [432, 126, 12, 432, 4, 108]),
        // A group of Aries has 720 green and 720 black links.
        (
            "topology.group_widths=16x6 topology.parallel_links=1x3",
            384,
            [384, 96, 34, 1440, 2, 6 * 64],
        ),
        ("topology.kind=dragonfly-plus", 20, [20, 20, 4, 30, 3, 6]),
        ("topology.kind=dragonfly-plus", 272, [272, 136, 8, 408, 3, 8 * 9]),
        ("topology.kind=dragonfly-plus", 105_300, [105_300, 11_700, 36, 157_950, 3, 162 * 163]),
        ("topology.kind=torus topology.dimensions=2", 64, [64, 64, 5, 128, 8, 16]),
        ("topology.kind=torus", 64, [64, 64, 7, 192, 6, 32]),
        ("topology.kind=torus", 125, [125, 125, 7, 375, 6, 50 + 10 + 2]),
        ("topology.kind=torus", 512, [512, 512, 7, 1536, 12, 128]),
        ("topology.kind=torus topology.wrap=false", 64, [64, 64, 7, 144, 9, 16]),
        ("topology.kind=slim-fly", 200, [200, 50, 11, 175, 2, 65]),
        ("topology.kind=slim-fly", 588, [588, 98, 17, 539, 2, 175]),
        ("topology.kind=slim-fly topology.q=11", 1, [2178, 242, 26, 2057, 2, 671]),
        ("topology.kind=slim-fly topology.q=13", 1, [3380, 338, 29, 3211, 2, 1105]),
        ("topology.kind=slim-fly topology.q=8", 1, [768, 128, 18, 768, 2, 256]),
        ("topology.kind=slim-fly topology.q=9", 1, [1134, 162, 20, 1053, 2, 369]),
        ("topology.kind=slim-fly topology.q=27", 1, [30_618, 1458, 62, 29_889, 2, 9855]),
    ] {
        let facts = Machine::new(&settings(words), ranks).unwrap().facts();
        let across = (facts.bisection.unwrap().bytes_per_second() / 12.5e9) as u32;
        assert_eq!(
            [
                facts.nodes,
                facts.routers,
                facts.radix,
                facts.links as u32,
                facts.diameter.unwrap(),
                across
            ],
            expected,
            "{words}"
        );
    }
}

#[test]
fn presets_have_the_published_sizes_of_their_systems() {
    let pairs = |count: u64| count * (count - 1) / 2;
    // Nodes, NICs, routers and cables.
    for (preset, expected) in [
        (Preset::FrontierLike, [9472, 4 * 9472, 74 * 32, 74 * pairs(32) + 4 * pairs(74)]),
        (Preset::AuroraLike, [10_624, 8 * 10_624, 166 * 32, 166 * pairs(32) + 2 * pairs(166)]),
        (Preset::LumiLike, [3072, 4 * 3072, 24 * 32, 24 * pairs(32) + 20 * pairs(24)]),
        (Preset::LeonardoLike, [19 * 180, 76 * 180, 19 * 36, 19 * 18 * 18 + 18 * pairs(19)]),
        (Preset::JupiterLike, [6000, 24_000, 25 * 31, 25 * 15 * 32 + 16 * pairs(25)]),
        (Preset::ThetaLike, [3456, 3456, 864, 6480 + 6480 + 1728]),
        (Preset::FugakuLike, [158_976, 158_976, 158_976, 5 * 158_976]),
        (Preset::DgxSuperpodLike, [128, 1024, 32 + 16, 1024]),
    ] {
        let facts = Machine::new(&preset.settings(), 1).unwrap().facts();
        let sizes = [facts.nodes.into(), facts.nics.into(), facts.routers.into(), facts.links];
        assert_eq!(sizes, expected, "{preset}");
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
fn the_gpus_of_a_preset_talk_over_their_own_fabric() {
    let workload = generate("allreduce,ranks=4,bytes=1GB").unwrap();
    let simulation = |preset: Preset| {
        let settings = preset.settings().with("mpi.library", "nccl").unwrap();
        Simulation::new(&settings.with("node.ranks", 4).unwrap(), &[Job::new(&workload)]).unwrap()
    };
    // A ring carries one and a half times the vector, at 240 GB/s.
    let time = simulation(Preset::LeonardoLike).run(1, &mut ()).unwrap().completion_time;
    assert_within(ratio(time, ns(6_250_000)), 1.0..=1.1, "ring");
    assert!(simulation(Preset::HdrFatTree).warnings()[0].contains("gpu.fabric"));
}

#[test]
fn slow_links_run_at_their_fraction() {
    let words = format!("{DRAGONFLY_72} routing=minimal link.slow.between=1-0 link.slow.rate=0.1");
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
        ("link.failed.between=0-1000", "numbered from 0 to 113"),
        ("link.failed.between=0-1 routing=ugal", "use one of adaptive, minimal, valiant, shortest"),
        ("topology.kind=slim-fly topology.q=6", "is 7"),
        ("topology.kind=torus topology.widths=600", "the limit is 254"),
        ("topology.kind=graph", "needs topology.file"),
        ("topology.kind=fat-tree topology.rails=2", "node.nics = 1"),
    ] {
        let error =
            Simulation::new(&settings(words), &[Job::new(&workload)]).err().unwrap().to_string();
        assert!(error.contains(mend), "{words}: {error}");
    }
}

#[test]
fn an_ideal_receiver_of_many_messages_works_on_some_while_the_others_come() {
    // A message takes as long on the wire as in the receiver's CPU.
    let outcome = run_generated("model=ideal node.overhead=660ns", "incast,ranks=513,bytes=8KiB");
    assert_within(ratio(outcome.completion_time, FULL_PACKET * 2 * 512), 1.0..=1.03, "incast");
}

#[test]
fn a_machine_that_sizes_itself_holds_its_ranks_despite_failed_routers() {
    let machine = Machine::new(&settings("topology.kind=fat-tree switch.failed.share=0.05"), 128);
    let workload = generate("allreduce,ranks=128").unwrap();
    assert!(Simulation::new(machine.unwrap().settings(), &[Job::new(&workload)]).is_ok());
}

#[test]
fn a_taper_leaves_a_tree_with_rails_its_size() {
    for taper in 1..=8 {
        let settings = Preset::DgxH100.settings().with("topology.taper", taper).unwrap();
        assert_eq!(Machine::new(&settings, 264).unwrap().nodes(), 40, "{taper}");
    }
}
