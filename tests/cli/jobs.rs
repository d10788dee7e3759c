//! Jobs that share a machine.

use crate::support::{Scratch, assert_close, number, ping};

const MACHINE: &str = "--set topology.nodes_per_router=2 --set topology.routers_per_group=4 --set topology.global_links_per_router=2 --routing minimal";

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
