//! The ranking over all workloads, and what machines cost.

use crate::support::{Scratch, assert_close, assert_mentions, ping};

/// One message of 1,000 bytes or of 9,000, on a network that is quick or one that is wide.
const STUDY: &str = r#"
workloads = [{ workload = "short.goal", weight = 3 }, "long.goal"]
model = "ideal"
seeds = 2
set.node.overhead = "0 ns"
variant = [
    { name = "wide", ideal = { latency = "3.5 us", bandwidth = "2 GB/s" } },
    { name = "quick", ideal = { latency = "1 us", bandwidth = "1 GB/s" } },
]
"#;

#[test]
fn workloads_count_by_their_weights_in_a_geometric_mean() {
    let scratch = Scratch::new();
    scratch.write("short.goal", ping(1000)).write("long.goal", ping(9000)).write("s.toml", STUDY);
    assert_mentions(&scratch.ok("study s.toml --out out"), &["Over all 2 workloads"]);
    // The quick one takes 2 and 10 us, and the wide one 4 and 8.
    let [quick, wide] = &scratch.table("out/overall")[..] else { panic!("there are two variants") };
    assert_eq!((&quick["label"], &quick["worst_workload"]), (&"quick".into(), &"long.goal".into()));
    assert_close(&quick["completion_time_ns"], 1e3 * 80f64.powf(0.25), 1e-6);
    assert_close(&quick["worst_ratio"], 1.25, 1e-9);
    for column in ["ratio_to_best", "ratio_low", "ratio_high"] {
        assert_close(&wide[column], 6.4f64.powf(0.25), 1e-9);
    }
    assert_close(&wide["worst_ratio"], 2.0, 1e-9);
    scratch.write("s.toml", STUDY.replace("weight = 3", "weight = 0"));
    scratch.refuses("study s.toml", 2, &["s.toml:2", "weight"]);
}

#[test]
fn rows_that_tie_are_shown_without_places() {
    let scratch = Scratch::new();
    let tie = STUDY.replace("3.5 us", "1 us").replace("2 GB/s", "1 GB/s");
    scratch.write("short.goal", ping(1000)).write("long.goal", ping(9000)).write("s.toml", tie);
    let printed = scratch.ok("study s.toml");
    assert!(!printed.split_once("Over all").unwrap().1.contains('#'), "{printed}");
}

#[test]
fn the_ranking_counts_the_runs_that_failed() {
    let scratch = Scratch::new();
    let study = "workloads = ['gen:alltoall,ranks=16', 'gen:shift,ranks=16,by=8']\nmachines = ['fat-tree']\n\
                 seeds = 8\n[vary]\nlink.failed.share = [0, 0.35]\n";
    let output = scratch.write("s.toml", study).command("study s.toml --out out").output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&output.stdout), &["failed runs"]);
    let failed = scratch.table("out/runs").iter().filter(|run| run["status"] == "failed").count();
    let counted =
        scratch.table("out/overall").iter().map(|row| row["failed"].as_u64().unwrap()).sum::<u64>();
    assert!(failed > 0 && counted == failed as u64, "{counted} of {failed}");
}

#[test]
fn a_machine_costs_what_its_parts_do() {
    let scratch = Scratch::new();
    let study = "workloads = 'gen:shift,ranks=72,by=8'\nmachines = ['dragonfly', 'fat-tree']\n\
                 [prices]\nswitch = 1000\nnic = 10\nlocal_cable = 1\n[prices.dragonfly]\nswitch = 2000\nglobal_cable = 5\n";
    assert_mentions(
        &scratch.write("s.toml", study).ok("study s.toml --out out"),
        &["global cables", "72,954"],
    );
    // Nine groups of four routers: six cables within each group, and one between any two.
    let run = &scratch.table("out/runs")[0];
    for (column, count) in [
        ("switches", 36),
        ("nics", 72),
        ("node_cables", 72),
        ("local_cables", 54),
        ("global_cables", 36),
    ] {
        assert_eq!(run[column], count, "{column}");
    }
    assert_eq!(run["cost"], 36.0 * 2000.0 + 720.0 + 54.0 + 36.0 * 5.0);
    let tapers = "workloads = 'gen:shift,ranks=40'\nmachines = ['fat-tree']\n[vary]\ntopology.taper = [1, 4]\n";
    let printed = scratch.write("t.toml", tapers).ok("study t.toml");
    assert_mentions(printed.split("global cables").last().unwrap(), &["taper=1", "taper=4"]);
    scratch.write("s.toml", study.replace("prices.dragonfly", "prices.torus"));
    scratch.refuses("study s.toml", 2, &["s.toml:7", "torus"]);
}
