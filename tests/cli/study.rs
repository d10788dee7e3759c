//! Study files: their product, resuming, staleness and failures.

use std::fs;
use std::process::Stdio;

use crate::support::{DEADLOCK, SMALL_SHIFT, Scratch, assert_close, assert_mentions, number, ping};

/// 24 runs of some tens of milliseconds each.
pub(crate) const STUDY: &str = r#"
    workloads = ["gen:shift,ranks=72,by=8,bytes=1MiB", "gen:alltoall,ranks=72,bytes=8KiB"]
    routing = ["minimal", "valiant"]
    seeds = 3
    baseline = "minimal"
    [vary]
    link.global.latency = ["300 ns", "1 us"]
"#;

fn saved_runs(scratch: &Scratch, folder: &str) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(scratch.path(folder).join(".saved")).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().len() == 32).map(|entry| entry.path()).collect()
}

#[test]
fn a_dry_run_lists_the_product_and_writes_nothing() {
    let scratch = Scratch::new();
    let rows = scratch.write("s.toml", STUDY).rows("study s.toml --dry-run --out out");
    assert_eq!(rows.len(), 2 * 2 * 2 * 3);
    assert_close(&rows[0]["estimated_packets"], 72.0 * 256.0, 72.0 * 4.0);
    assert_mentions(&scratch.ok("study s.toml --dry-run --seeds 1"), &["8 runs"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn each_case_is_measured_against_its_own_baseline() {
    let scratch = Scratch::new();
    scratch.write("s.toml", STUDY).ok("study s.toml --out out");
    let (runs, summary) = (scratch.table("out/runs"), scratch.table("out/summary"));
    assert_eq!(summary.len(), 8);
    for row in &summary {
        let times = |routing: &serde_json::Value| {
            let alike = runs.iter().filter(|run| {
                ["workload", "link.global.latency"].iter().all(|&key| run[key] == row[key])
            });
            alike
                .filter(|run| run["routing"] == *routing)
                .map(|run| number(&run["completion_time_ns"]))
                .product::<f64>()
        };
        assert_close(
            &row["speedup"],
            (times(&"minimal".into()) / times(&row["routing"])).cbrt(),
            1e-9,
        );
    }
    assert_eq!(scratch.read("out/summary.csv").lines().count(), 1 + 8);
}

#[test]
fn a_study_killed_again_and_again_gives_the_tables_of_an_unbroken_one() {
    let scratch = Scratch::new();
    scratch.write("s.toml", STUDY).ok("study s.toml --out whole --messages");
    // The last kill comes while the tables are written.
    for runs in [0, 1, 5, 6, 13, 22, 24] {
        let mut child = scratch
            .command("study s.toml --out broken --messages")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while saved_runs(&scratch, "broken").len() < runs && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }
    // As a full disk or a crash of the computer may leave them.
    let saved = saved_runs(&scratch, "broken");
    let bytes = fs::read(&saved[0]).unwrap();
    fs::write(&saved[0], &bytes[..bytes.len() / 2]).unwrap();
    fs::write(saved[1].with_extension("messages"), "").unwrap();

    let ended = scratch.run("study s.toml --out broken --messages");
    assert_mentions(&ended.err, &["22 of 24 runs are saved already"]);
    scratch.assert_same_tables("whole", "broken");
}

#[test]
fn a_change_to_a_trace_or_a_setting_is_never_served_an_old_result() {
    let scratch = Scratch::new();
    let study = "workloads = [\"ping.goal\"]\nmachines = [\"m.toml\"]\nplacement = \"nodes.txt\"\n";
    let machine = "[topology]\nkind = \"hyperx\"\nwidths = [2]\nnodes_per_router = 2\n";
    scratch
        .write("s.toml", study)
        .write("m.toml", machine)
        .write("ping.goal", ping(1000))
        .write("nodes.txt", "0\n1\n");
    let expect = |time: f64| {
        scratch.ok("study s.toml --out out");
        assert_close(&scratch.table("out/runs")[0]["completion_time_ns"], time, 1e-6);
    };
    expect(1042.56);
    scratch.write("ping.goal", ping(2000));
    expect(1042.56 + 80.0);
    scratch.write("m.toml", format!("{machine}[switch]\nlatency = \"101 ns\""));
    expect(1042.56 + 80.0 + 1.0);
    scratch.write("nodes.txt", "0\n2\n");
    expect(1042.56 + 80.0 + 1.0 + 131.0);
    scratch.write("s.toml", format!("{study}[set]\nnode.overhead = \"0 ns\""));
    expect(1042.56 + 80.0 + 1.0 + 131.0 - 800.0);

    // Each change has moved the tables before it aside, whole.
    assert_close(&scratch.table("out/earlier/1/runs")[0]["completion_time_ns"], 1042.56, 1e-6);
    assert_close(&scratch.table("out/earlier/2/runs")[0]["completion_time_ns"], 1122.56, 1e-6);
    scratch.ok("report out/earlier/4");

    scratch.write("another.toml", study).refuses("study another.toml --out out", 2, &["not empty"]);
}

#[test]
fn a_study_deletes_nothing_without_force() {
    let scratch = Scratch::new();
    scratch.write("s.toml", format!("workloads = \"{SMALL_SHIFT}\""));
    let exists = |name: &str| scratch.path("out").join(name).exists();
    scratch.ok("study s.toml --out out --messages --report");
    scratch.ok("study s.toml --out out --messages");
    assert!(exists("report.html") && !exists("earlier"));

    scratch.write("out/summary.csv", "annotated");
    assert_mentions(&scratch.run("study s.toml --out out").err, &["out/earlier/1"]);
    assert_eq!(scratch.read("out/earlier/1/summary.csv"), "annotated");
    assert_eq!(scratch.table("out/earlier/1/messages").len(), 72);
    assert!(exists("earlier/1/settings/run-0.toml") && !exists("report.html"));

    scratch.ok("study s.toml --out out --seeds 2 --force");
    assert!(exists("earlier/1/runs.parquet") && !exists("earlier/2"));
}

#[test]
fn the_runs_of_an_unfinished_study_are_safe_from_other_commands() {
    let scratch = Scratch::new();
    scratch
        .write("s.toml", format!("workloads = \"{SMALL_SHIFT}\""))
        .ok("study s.toml --out whole");
    // As an interruption leaves it.
    fs::create_dir(scratch.path("out")).unwrap();
    fs::rename(scratch.path("whole/.saved"), scratch.path("out/.saved")).unwrap();
    for line in ["run gen:shift,ranks=2", "inspect gen:shift,ranks=2", "curve uniform"] {
        scratch.refuses(&format!("{line} --out out"), 2, &["unfinished study", "s.toml"]);
    }
    scratch.write("cycle.goal", DEADLOCK).refuses("run cycle.goal --out out --force", 3, &[]);
    assert_mentions(&scratch.run("study s.toml --out out").err, &["1 of 1 runs are saved"]);
}

#[test]
fn a_failed_run_is_recorded_and_the_others_go_on() {
    let scratch = Scratch::new();
    scratch
        .write("cycle.goal", DEADLOCK)
        .write("s.toml", format!("workloads = [\"cycle.goal\", \"{SMALL_SHIFT}\"]"));
    let ended = scratch.run("study s.toml --out out --report");
    assert_eq!(ended.code, Some(3));
    assert_mentions(&ended.err, &["1 of 2 runs failed", "run 0 (cycle.goal", "rank 1"]);
    let runs = scratch.table("out/runs");
    assert_eq!([&runs[0]["status"], &runs[1]["status"]], ["failed", "ok"]);
    assert!(runs[0]["completion_time_ns"].is_null() && runs[0]["error"].is_string());
    assert!(scratch.table("out/ranks").iter().all(|rank| rank["run"] == 1));
}

#[test]
fn variants_change_settings_together_and_names_stay_text_in_csv() {
    let scratch = Scratch::new();
    scratch.write("ping.goal", ping(1000)).write(
        "s.toml",
        r#"
        workloads = [{ workload = "ping.goal", name = '=1+1, "quoted"' }]
        set.topology.nodes_per_router = 2
        [[variant]]
        name = "plain"
        [[variant]]
        name = "@bare"
        node.overhead = "0 ns"
        switch.latency = "0 ns""#,
    );
    scratch.ok("study s.toml --out out");
    let summary = scratch.table("out/summary");
    assert_eq!([&summary[0]["variant"], &summary[0]["workload"]], ["@bare", "=1+1, \"quoted\""]);
    assert_close(&summary[0]["completion_time_ns"], 142.56, 1e-6);
    assert_mentions(&scratch.read("out/summary.csv"), &[r#","'=1+1, ""quoted""","#, ",'@bare,"]);
}
