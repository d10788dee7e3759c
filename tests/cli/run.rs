//! One replay, and its tables.

use std::fs::File;

use tracewind::polars::prelude::{ParquetReader, SerReader};

use crate::support::{SHIFT, SMALL_SHIFT, Scratch, assert_close, assert_mentions, number, ping};

#[test]
fn a_message_on_an_idle_machine_takes_the_closed_form() {
    let scratch = Scratch::new();
    scratch.write("ping.goal", ping(1000));
    // Overhead at both ends, two links, one router, and 1,032 bytes at 80 ps each.
    let row = scratch.json("run ping.goal --set topology.nodes_per_router=2");
    assert_close(&row["completion_time_ns"], 2.0 * 400.0 + 2.0 * 30.0 + 100.0 + 82.56, 1e-6);
    assert_eq!((&row["packets"], &row["packet_hops"]), (&1.into(), &1.into()));

    let ideal = "run ping.goal --model ideal --set node.overhead=0 --set 'ideal.latency=1 us' --set ideal.bandwidth=10GB/s";
    assert_close(&scratch.json(ideal)["completion_time_ns"], 1000.0 + 100.0, 1e-6);
    assert_mentions(&scratch.ok(ideal), &["1.100 us", "dragonfly of"]);
}

#[test]
fn the_tables_agree_with_each_other_and_with_the_workload() {
    let scratch = Scratch::new();
    let row = scratch.json(&format!("run {SMALL_SHIFT} --routing minimal --out out --messages"));
    assert_eq!(scratch.table("out/runs"), [row.as_object().unwrap().clone()]);

    let ranks = scratch.table("out/ranks");
    assert_eq!(ranks.len(), 72);
    for rank in &ranks {
        let activities =
            rank.iter().filter(|(name, _)| name.ends_with("_ns") && *name != "finish_ns");
        assert_close(&rank["finish_ns"], activities.map(|(_, time)| number(time)).sum(), 1e-6);
        assert_eq!(rank["node"], rank["rank"]);
    }

    // Each rank's 32 KiB are 8 packets with 32 bytes of header, and cross one global link.
    let links = scratch.table("out/links");
    for (class, crossings) in [("node", 2.0), ("global", 1.0)] {
        let bytes =
            links.iter().filter(|link| link["class"] == class).map(|link| number(&link["bytes"]));
        assert_eq!(bytes.sum::<f64>(), crossings * 72.0 * 8.0 * 4128.0, "{class}");
    }
    assert!(links.iter().all(|link| (0.0..=1.0).contains(&number(&link["utilisation"]))));

    // The 72 global links carry the same bytes when they are summed over time.
    let load = scratch.table("out/load");
    let intervals = load.iter().filter(|it| it["class"] == "global");
    let busy = intervals.map(|it| {
        72.0 * number(&it["utilisation"]) * (number(&it["end_ns"]) - number(&it["start_ns"]))
    });
    assert_close(&busy.sum::<f64>().into(), 72.0 * 8.0 * 4128.0 * 0.08, 0.1);

    let messages = scratch.table("out/messages");
    assert_eq!(messages.len(), 72);
    assert!(
        messages.iter().all(|it| number(&it["to_rank"]) == (number(&it["from_rank"]) + 8.0) % 72.0)
    );
    let latencies =
        messages.iter().map(|it| number(&it["delivered_ns"]) - number(&it["issued_ns"]));
    assert_close(&row["latency_mean_ns"], latencies.sum::<f64>() / 72.0, 0.01);
}

#[test]
fn the_load_is_right_however_long_the_run() {
    let scratch = Scratch::new();
    scratch.write("ping.goal", ping(1000));
    scratch.ok("run ping.goal@start=3000000s --set topology.nodes_per_router=4 --out out");
    // 1,032 bytes at 80 ps each, on two of the 2,112 links to and from nodes.
    let load = scratch.table("out/load");
    let busy = load.iter().filter(|it| it["class"] == "node").map(|it| {
        2112.0 * number(&it["utilisation"]) * (number(&it["end_ns"]) - number(&it["start_ns"]))
    });
    assert_close(&busy.sum::<f64>().into(), 2.0 * 82.56, 0.01);
}

#[test]
fn every_table_records_its_schema_version() {
    let scratch = Scratch::new();
    scratch.ok(&format!("run {SMALL_SHIFT} --out out"));
    for name in ["runs", "jobs", "ranks", "links", "summary", "load", "latency", "traffic"] {
        let mut reader =
            ParquetReader::new(File::open(scratch.path(&format!("out/{name}.parquet"))).unwrap());
        let metadata = reader.get_metadata().unwrap().key_value_metadata().clone().unwrap();
        let version = metadata.iter().find(|pair| pair.key == "tracewind.schema_version").unwrap();
        assert_eq!(version.value.as_deref(), Some("1"), "{name}");
    }
}

#[test]
fn a_result_is_made_again_by_the_command_that_heads_its_settings() {
    let scratch = Scratch::new();
    scratch.write("a b/ping.goal", ping(100_000)).write("nodes.txt", "70\n71\n");
    let line = "compare gen:alltoall,ranks=40,bytes=8KiB --job 'a b/ping.goal@start=1.5us@placement=nodes.txt' \
                --routing valiant,ugal --placement random --set link.latency=55ns --seeds 2 --out out";
    let rows = scratch.rows(line);
    let settings = scratch.read("out/settings/run-3.toml");
    let command = settings.lines().nth(1).unwrap().strip_prefix("# tracewind ").unwrap();
    let again = crate::support::succeed(
        scratch.command(command).arg("--json").current_dir(scratch.path("out")),
    );
    let again: serde_json::Value = serde_json::from_str(&again).unwrap();
    for column in ["routing", "seed", "completion_time_ns", "packet_hops", "slowdown"] {
        assert_eq!(again[column], rows[3][column], "{column}");
    }
}

#[test]
fn the_tables_are_the_same_at_any_thread_count() {
    let scratch = Scratch::new();
    for threads in [1, 3] {
        scratch.ok(&format!(
            "compare {SHIFT} --routing valiant,ugal --messages --threads {threads} --out {threads}"
        ));
    }
    scratch.assert_same_tables("1", "3");
}

#[test]
fn results_are_replaced_only_when_asked_and_other_files_never() {
    let scratch = Scratch::new();
    scratch.ok(&format!("run {SMALL_SHIFT} --routing minimal --out out --messages --report"));
    scratch.write("out/notes.txt", "mine").write("deadlock.goal", crate::support::DEADLOCK);
    scratch.refuses(
        &format!("run {SMALL_SHIFT} --routing valiant --out out"),
        2,
        &["not empty", "--force"],
    );
    scratch.refuses("run deadlock.goal --out out --force", 3, &["rank 0"]);
    assert_eq!(scratch.table("out/runs")[0]["routing"], "minimal");

    scratch.ok(&format!("run {SMALL_SHIFT} --routing valiant --out out --force"));
    assert_eq!(scratch.table("out/runs")[0]["routing"], "valiant");
    assert_eq!(scratch.read("out/notes.txt"), "mine");
    assert!(
        !scratch.path("out/messages.parquet").exists() && !scratch.path("out/report.html").exists()
    );

    scratch.refuses("run deadlock.goal --out new", 3, &["rank 0"]);
    assert!(!scratch.path("new").exists());
    scratch.refuses(
        &format!("run {SMALL_SHIFT} --out out/notes.txt/below"),
        2,
        &["cannot be the results folder"],
    );
}

#[test]
fn results_say_which_algorithms_ran() {
    let scratch = Scratch::new();
    let line = "run gen:allreduce,ranks=2048,bytes=8,iterations=3 --set node.ranks=32";
    let run = scratch.json(&format!("{line} --out out"));
    // 64 leaders, in 6 rounds each.
    assert_eq!(
        (&run["collectives"], &run["packets"]),
        (&"allreduce by leaders (3)".into(), &(3 * 64 * 6).into())
    );
    let row = &scratch.table("out/collectives")[0];
    assert_eq!((&row["algorithm"], &row["calls"]), (&"leaders".into(), &3.into()));
    let chosen = scratch
        .ok(&format!("{line} --set mpi.library=openmpi --set collective.allreduce=binomial"));
    assert!(chosen.contains("allreduce by binomial (3)"), "{chosen}");
}
