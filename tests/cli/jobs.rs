//! Jobs that share a machine.

use crate::support::{Scratch, assert_close, number, ping};

const MACHINE: &str = "--set topology.nodes_per_router=2 --set topology.routers_per_group=4 --set topology.global_links_per_router=2 --routing minimal";

#[test]
fn jobs_that_take_turns_do_not_slow_each_other() {
    let scratch = Scratch::new();
    for (job, machine) in [
        ("gen:incast,ranks=16,bytes=1MiB", "roce-fat-tree --set topology.down=4x4"),
        ("gen:alltoall,ranks=16,bytes=16KiB", "dragonfly --routing valiant"),
    ] {
        scratch.ok(&format!(
            "run {job}@name=a --job {job}@name=b@after=a --machine {machine} --out out --force"
        ));
        for row in scratch.table("out/jobs") {
            assert_close(&row["slowdown"], 1.0, 1e-3);
            assert_eq!(row["wait_ns"], 0.0);
        }
    }
}

#[test]
fn a_later_job_on_the_same_nodes_needs_no_larger_machine() {
    let (scratch, job) = (Scratch::new(), "gen:alltoall,ranks=2");
    scratch.write("low", "0\n30");
    scratch.write("high", "40\n70");
    let later = format!("--job {job}@placement=./high --job {job}@after=a@placement=./low");
    assert_eq!(scratch.json(&format!("run {job}@name=a@placement=./low {later}"))["nodes"], 72);
}

#[test]
fn the_same_trace_twice_on_separate_routers_has_no_slowdown() {
    let scratch = Scratch::new();
    scratch.write("ping.goal", ping(1000));
    let row = scratch
        .json(&format!("run ping.goal --job 'ping.goal@start=5 us@name=late' {MACHINE} --out out"));
    let jobs = scratch.table("out/jobs");
    assert_eq!([&jobs[0]["name"], &jobs[1]["name"]], ["ping.goal", "late"]);
    assert!(jobs.iter().all(|job| job["slowdown"] == 1.0 && job["completion_time_ns"] == 1042.56));
    assert_close(&row["completion_time_ns"], 5000.0 + 1042.56, 1e-6);
}

#[test]
fn two_flows_on_one_link_each_take_twice_as_long() {
    let scratch = Scratch::new();
    scratch
        .write("ping.goal", ping(10 << 20))
        .write("one.txt", "0\n2\n")
        .write("other.txt", "1\n3\n");
    for second in ["--job", "--background"] {
        scratch.ok(&format!("run ping.goal --placement one.txt {second} ping.goal@placement=other.txt {MACHINE} --out out --force"));
        assert_close(&scratch.table("out/jobs")[0]["slowdown"], 2.0, 0.03);
        let nodes: Vec<_> =
            scratch.table("out/ranks").iter().map(|rank| number(&rank["node"])).collect();
        assert_eq!(nodes, [0.0, 2.0, 1.0, 3.0]);
    }
}

#[test]
fn the_results_name_the_placement_that_was_used() {
    let scratch = Scratch::new();
    scratch.write("ping.goal", ping(8)).write("nodes.txt", "0\n5\n");
    let placement =
        |job: &str| scratch.json(&format!("run {job} --placement nodes.txt"))["placement"].clone();
    assert_eq!(
        [placement("ping.goal"), placement("ping.goal@placement=random")],
        ["nodes.txt", "random"]
    );
}

#[test]
fn a_mix_in_a_study_file_is_the_run_of_the_command_line() {
    let scratch = Scratch::new();
    scratch.write("in/a@b.goal", ping(1 << 20)).write("in/nodes.txt", "0\n40\n").write(
        "in/study.toml",
        r#"
        [[mix]]
        jobs = [
            { workload = "a@b.goal", placement = "nodes.txt", start = "2 us" },
            { workload = "gen:incast,ranks=60", placement = "random", background = true },
        ]"#,
    );
    let from_file = scratch.rows("study in/study.toml").remove(0);
    let typed = scratch.json("run in/a@b.goal@start=2us@placement=in/nodes.txt --background gen:incast,ranks=60@placement=random");
    for column in ["completion_time_ns", "packets", "slowdown"] {
        assert_eq!(from_file[column], typed[column], "{column}");
    }
}

#[test]
fn copies_run_side_by_side_and_a_later_job_waits_for_all_of_them() {
    let scratch = Scratch::new();
    scratch.write("ping.goal", ping(1000));
    let row = scratch.json(&format!(
        "run ping.goal@copies=40@name=first --job ping.goal@after=first@name=last {MACHINE} --out out"
    ));
    // The 72 nodes hold 36 copies at once.
    let (once, jobs) = (1042.56, scratch.table("out/jobs"));
    assert_close(&row["completion_time_ns"], 3.0 * once, 1e-6);
    for (job, start, wait) in [(35, 0.0, 0.0), (36, once, once), (40, 2.0 * once, 0.0)] {
        assert_close(&jobs[job]["start_ns"], start, 1e-6);
        assert_close(&jobs[job]["wait_ns"], wait, 1e-6);
    }
    assert!(jobs.len() == 41 && jobs.iter().all(|job| job["slowdown"] == 1.0));
    for names in ["a@after=b", "b@after=a"] {
        let jobs = "ping.goal@name=a@start=1ms --job ping.goal@name=b --job ping.goal@name=c";
        let row = scratch.json(&format!("run {jobs}@after={names} {MACHINE}"));
        assert_close(&row["completion_time_ns"], 1e6 + 2.0 * once, 1e-6);
    }
    let again = format!("run ping.goal --job ping.goal@after=ping.goal@copies=3 {MACHINE}");
    assert_close(&scratch.json(&again)["completion_time_ns"], 2.0 * once, 1e-6);
    scratch.refuses("run ping.goal@name=first --job ping.goal@after=frist", 2, &["`first`"]);
    scratch.refuses("run ping.goal@after=b --job ping.goal@name=b", 2, &["given before it"]);
    scratch.refuses("run ping.goal@copies=0", 2, &["from 1 to 10000"]);
}

#[test]
fn a_scaled_job_is_the_larger_job_in_every_command() {
    let scratch = Scratch::new();
    let (scaled, large) = ("gen:stencil,dims=3x3x3@ranks=125", "gen:stencil,dims=5x5x5");
    let ended = scratch.run(&format!("run {scaled} --out scaled"));
    assert!(ended.err.contains("scaled from a grid of 3x3x3 (periodic) to 5x5x5"), "{}", ended.err);
    scratch.ok(&format!("convert {scaled} scaled.tw"));
    let time =
        |workload: &str| scratch.json(&format!("run {workload}"))["completion_time_ns"].clone();
    assert_eq!([time(scaled), time("scaled.tw")], [time(large), time(large)]);
    assert_eq!(scratch.json(&format!("inspect {scaled}"))["p2p_messages"], 125 * 26);
    scratch.refuses("run gen:stencil,dims=3x3x3@ranks=127", 2, &["125 (5x5x5) and 128 (4x4x8)"]);
    scratch.refuses("run gen:incast@ranks=512", 2, &["cannot be scaled"]);
    scratch.refuses("inspect gen:incast@copies=3", 2, &["`@copies` is for a job of a run"]);
}

#[test]
fn a_long_run_is_told_of_the_fast_model_only_if_that_would_help() {
    let scratch = Scratch::new();
    let advises =
        |words: &str| scratch.run(&format!("run {words} --dry-run")).err.contains("--model fast");
    assert!(advises("gen:shift,bytes=16GiB"));
    assert!(!advises("gen:shift,bytes=16GiB --model fast") && !advises("gen:shift,bytes=16MiB"));
    assert!(!advises("gen:alltoall,ranks=4096,bytes=64KiB"));
    assert!(advises("gen:shift,ranks=1024,bytes=4MiB,iterations=2000"));
    assert!(!advises("gen:shift,bytes=16GiB --background gen:allreduce,ranks=32,bytes=8"));
}

#[test]
fn a_background_job_that_only_computes_changes_no_figure_of_the_links() {
    let scratch = Scratch::new();
    let run = "run gen:alltoall,ranks=16,bytes=64KiB --machine hdr-fat-tree";
    let beside = scratch.json(&format!("{run} --background gen:allreduce,ranks=16,compute=5ms"));
    for figure in ["max_link_utilisation", "collectives"] {
        assert_eq!(beside[figure], scratch.json(run)[figure], "{figure}");
    }
}
