//! Lists on every axis, and the ranking.

use std::collections::BTreeSet;

use tracewind::sim::{Family, routings};

use crate::support::{
    Row, SHIFT, SMALL_SHIFT, Scratch, assert_close, assert_mentions, number, ping,
};

fn values<'a>(rows: &'a [Row], column: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[column].as_str().unwrap()).collect()
}

#[test]
fn an_adversarial_shift_ranks_minimal_last_and_says_why() {
    let scratch = Scratch::new();
    let text = scratch.ok(&format!("compare {SHIFT} --routing minimal,valiant --out out"));
    assert_mentions(
        &text,
        &["dragonfly of 72 nodes", "valiant gains", "on minimal, most in queueing"],
    );

    let summary = scratch.table("out/summary");
    assert_eq!(values(&summary, "label"), ["valiant", "minimal"]);
    // Eight nodes' 64 packets of 4,128 bytes each take turns on one link of 80 ps a byte.
    let bound = 8.0 * 64.0 * 4128.0 * 0.08;
    assert!((bound..bound * 1.05).contains(&number(&summary[1]["completion_time_ns"])));
    let ratio =
        number(&summary[1]["completion_time_ns"]) / number(&summary[0]["completion_time_ns"]);
    assert_close(&summary[1]["ratio_to_best"], ratio, 1e-9);
    assert_close(&summary[0]["speedup"], ratio, 1e-9);
    assert_eq!(summary[1]["nonminimal_share"], 0.0);
}

#[test]
fn all_means_the_routings_of_each_machine_and_lists_what_makes_no_sense() {
    let scratch = Scratch::new();
    let rows = scratch.rows("compare gen:alltoall,ranks=16,bytes=1KiB --machine dragonfly,fat-tree,hyperx,torus --routing all");
    for family in &[Family::Dragonfly, Family::FatTree, Family::HyperX, Family::Torus] {
        let ran = rows
            .iter()
            .filter(|row| row["machine"] == family.name())
            .map(|row| row["routing"].as_str().unwrap());
        let own =
            routings().filter(|routing| routing.family == *family).map(|routing| routing.name);
        assert_eq!(ran.collect::<BTreeSet<_>>(), own.collect());
    }

    let ended = scratch.run(&format!("compare {SMALL_SHIFT} --machine fat-tree --queueing all"));
    assert_eq!(ended.code, Some(0), "{}", ended.err);
    assert_mentions(&ended.err, &["left out h2lq", "Dragonfly"]);
    assert_mentions(&ended.out, &["vftree", "voq-net"]);
    scratch.refuses(
        &format!("compare {SMALL_SHIFT} --machine fat-tree --queueing single,h2lq"),
        2,
        &["h2lq"],
    );
    scratch.refuses(
        &format!("compare {SMALL_SHIFT} --machine dragonfly,fat-tree --routing minimal"),
        2,
        &["minimal"],
    );
}

#[test]
fn all_routings_include_the_one_that_a_preset_has() {
    let runs =
        Scratch::new().rows("compare gen:shift,ranks=16 --machine roce-fat-tree --routing all");
    let routings = values(&runs, "routing");
    assert!(
        routings.contains(&"ecmp") && routings.contains(&"d-mod-k") && !routings.contains(&"spray")
    );
}

#[test]
fn any_setting_takes_a_list_and_gets_a_column() {
    let scratch = Scratch::new();
    scratch.write("ping.goal", ping(0));
    let rows = scratch.rows(
        "compare ping.goal --set topology.nodes_per_router=2 --set 'link.latency=10 ns,110 ns'",
    );
    assert_eq!(values(&rows, "link.latency"), ["10 ns", "110 ns"]);
    assert_close(
        &rows[1]["completion_time_ns"],
        number(&rows[0]["completion_time_ns"]) + 2.0 * 100.0,
        1e-6,
    );

    let rows = scratch.rows("compare ping.goal --machine hyperx --set topology.nodes_per_router=1 --set topology.widths=[2,3],4x5");
    assert_eq!(rows.iter().map(|row| number(&row["nodes"])).collect::<Vec<_>>(), [6.0, 20.0]);
    let rows = scratch.rows("compare gen:alltoall,ranks=8 --set collective.alltoall=all");
    assert_eq!(
        values(&rows, "collective.alltoall"),
        ["bruck", "linear", "pairwise", "pairwise-xor", "throttled", "descending", "nccl-groups"]
    );
    scratch.refuses("run ping.goal --routing minimal,ugal", 2, &["`compare` takes lists"]);
}

#[test]
fn a_first_seed_whose_faults_cut_the_job_fails_only_its_own_run() {
    let scratch = Scratch::new();
    let case = "gen:shift,ranks=128 --machine tapered-fat-tree --set link.failed.share=0.05";
    scratch.refuses(&format!("run {case} --seed 2"), 2, &["in two"]);
    for seeds in ["--seed 2 --seeds 3", "--set seed=2,3,4"] {
        assert_mentions(
            &scratch.run(&format!("compare {case} {seeds}")).err,
            &["1 of 3 runs failed"],
        );
    }
}

#[test]
fn placements_that_no_job_would_take_are_refused() {
    let line = format!("compare {SHIFT}@placement=random --placement linear,random");
    Scratch::new().refuses(&line, 2, &["placement of its own"]);
}

#[test]
fn seeds_pair_up_and_differences_within_noise_are_marked() {
    let scratch = Scratch::new();
    // With minimal routing and fixed placement nothing is drawn, so every seed has the baseline's time.
    let line = format!(
        "compare {SHIFT} --routing valiant,minimal --set ugal.bias=1,2 --seeds 3 --baseline minimal,ugal.bias=1 --out out"
    );
    assert_mentions(&scratch.ok(&line), &["3 seeds", "within noise"]);
    let (runs, summary) = (scratch.table("out/runs"), scratch.table("out/summary"));
    assert_eq!(
        runs.iter().map(|run| number(&run["seed"])).collect::<Vec<_>>(),
        [1.0, 2.0, 3.0].repeat(4)
    );
    let noise: Vec<_> = summary.iter().map(|row| row["within_noise"].as_bool()).collect();
    assert_eq!(noise, [Some(false), Some(false), None, Some(true)]);

    let times: Vec<_> = runs[..3].iter().map(|run| number(&run["completion_time_ns"])).collect();
    let mean = times.iter().sum::<f64>() / 3.0;
    let deviation = (times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / 2.0).sqrt();
    assert!(deviation > 0.0);
    assert_close(&summary[0]["completion_time_ns"], mean, 1e-6);
    // Tables give t = 4.303 for two degrees of freedom.
    assert_close(
        &summary[0]["completion_time_high_ns"],
        mean + 4.303 * deviation / 3f64.sqrt(),
        deviation * 1e-3,
    );
}

#[test]
fn a_job_that_only_waits_is_not_called_compute_bound() {
    let scratch = Scratch::new();
    for job in
        ["gen:shift,ranks=8,bytes=8@start=1s", "gen:uniform,ranks=8,bytes=8,messages=9,gap=1ms"]
    {
        assert!(!scratch.ok(&format!("run {job}")).contains("compute-bound"), "{job}");
    }
    let pausing = scratch.ok("run gen:uniform,ranks=8,bytes=8,messages=9,gap=1ms");
    assert_mentions(&pausing, &["mostly computes or pauses here: no network"]);
    // The pauses of ranks that are off the critical path do not count against it.
    let trace = "0 compute 1e6\n0 send 1 1 8 6\n1 recv 0 1 8 6\n2 sleep 0.0005\n3 sleep 0.0005\n";
    scratch.write("sleepers.txt", trace);
    assert_mentions(&scratch.ok("run sleepers.txt"), &["could save more than 0.2%"]);
    scratch.write("alone.txt", "0 compute 1e6\n");
    assert_mentions(&scratch.ok("run alone.txt"), &["(1 rank)", "No rank sends a message"]);
    // Each rank's wait for the start is no pause within the job.
    let late = scratch.ok(&format!("run {SHIFT},compute=1ms@start=50us"));
    assert_mentions(&late, &["compute-bound here: no network"]);
    // One routing's critical path says nothing of how much another can lose.
    let job = format!("{SHIFT},compute=1ms");
    let text = scratch.ok(&format!("run {job} --routing valiant"));
    assert_mentions(&text, &["no network could save more than", "could still cost much more"]);
    let promised: f64 =
        text.split("more than ").nth(1).unwrap().split('%').next().unwrap().parse().unwrap();
    let time = number(&scratch.json(&format!("run {job} --routing valiant"))["completion_time_ns"]);
    assert_close(&promised.into(), 100.0 * (1.0 - 1e6 / time), 0.1);
}

#[test]
fn calls_of_different_jobs_are_not_set_side_by_side() {
    let line = "compare gen:alltoall,ranks=16@copies=3 --set link.latency=10ns,1us";
    let text = Scratch::new().ok(line);
    assert!(text.contains(" gains ") && !text.contains("of job 1: 0.00 ns"), "{text}");
}

#[test]
fn a_late_start_does_not_make_a_tie() {
    let out = Scratch::new().ok(&format!("compare {SHIFT}@start=1s --routing minimal,valiant"));
    assert_mentions(&out, &["valiant gains"]);
}

#[test]
fn a_comparison_that_tells_nothing_names_no_winner() {
    let scratch = Scratch::new();
    let in_both = |line: &str, cause: &str| {
        let ended = scratch.run(&format!("{line} --out out --force --report"));
        assert_mentions(&ended.out, &["No winner", cause]);
        assert!(!ended.out.contains(" gains ") && !ended.out.contains('#'), "{}", ended.out);
        let page = scratch.read("out/report.html");
        assert_mentions(
            page.split("\"noWinner\":").nth(1).unwrap().split(']').next().unwrap(),
            &[cause],
        );
    };
    let local = "no packet crosses between routers";
    in_both("compare gen:alltoall,ranks=8 --set node.ranks=8 --routing all", local);
    in_both(
        "compare gen:alltoall,ranks=4 --set topology.nodes_per_router=4 --routing minimal,ugal",
        local,
    );
    in_both(
        &format!("compare {SHIFT} --routing minimal --set ugal.bias=1,2"),
        "all tie to within 0.5%",
    );
    // Each rank sends before it receives, which stalls unless the send is eager.
    scratch.write(
        "eager.txt",
        "0 send 1 0 1000 2\n0 recv 1 0 1000 2\n1 send 0 0 1000 2\n1 recv 0 0 1000 2\n",
    );
    let line = "compare eager.txt --set topology.nodes_per_router=1 --routing minimal --set mpi.eager_limit=8B,2kB";
    in_both(line, "only mpi.eager_limit=2kB finished");
    in_both(&format!("{line},3kB"), "those that finished tie");
    // On one router a faster link still wins.
    let line = "compare gen:alltoall,ranks=4 --set topology.nodes_per_router=4 --set link.latency=10ns,1us";
    assert_mentions(&scratch.ok(line), &["link.latency=10ns gains"]);
}

#[test]
fn a_compute_bound_job_and_the_overload_model_are_remarked_on() {
    let scratch = Scratch::new();
    scratch.write(
        "slow.goal",
        ping(8)
            .replace("rank 0 {\n", "rank 0 {\nc: calc 1000000\n")
            .replace("0\n}\nrank", "0\na requires c\n}\nrank"),
    );
    assert_mentions(
        &scratch.ok("compare slow.goal --routing minimal,ugal"),
        &["compute-bound here: with its operations in this order"],
    );
    assert!(
        !scratch
            .ok("compare slow.goal --routing minimal,ugal --set compute.scale=0")
            .contains("compute-bound")
    );

    let mix = scratch.ok("run slow.goal --job gen:alltoall,ranks=4");
    assert_mentions(&mix, &["The job that ends last is compute-bound"]);
    let grown =
        "compare gen:shift,ranks=81,by=40 --machine hyperx --set switch.failed.share=0,0.01";
    assert_mentions(&scratch.ok(grown), &["differ in size: 256 nodes against 81"]);
    // No network shortens the wait for a start: it is a sixth of this run, whose messages take under 1% of it.
    let late = scratch.ok("run gen:allreduce,ranks=4,bytes=8,compute=1ms@start=200us");
    assert_mentions(&late, &["no network could save more than 0."]);
    let queued = "run gen:allreduce,ranks=4,bytes=8,compute=1ms@copies=2 --machine hyperx \
                  --set topology.widths=2 --set topology.nodes_per_router=2";
    let remarks = scratch.ok(queued);
    assert_mentions(&remarks, &["compute-bound here. But jobs waited for nodes"]);
    assert!(!remarks.contains("no network could"), "{remarks}");

    let line = "compare gen:upc-alltoall,ranks=64 --congestion none,throttle,proxy";
    assert_mentions(&scratch.ok(&format!("{line} --machine manycore")), &["overload model"]);
    assert!(!scratch.ok(&format!("{line} --set node.ranks=32")).contains("overload model"));
}

#[test]
fn no_routing_beats_the_ideal_model_on_the_nas_traces() {
    let scratch = Scratch::new();
    for name in ["ft-A-64", "is-A-64"] {
        let path = crate::support::repository().join(format!("traces/{name}.tar.zst"));
        let job = shlex::try_quote(path.to_str().unwrap()).unwrap();
        let words = format!("{job} --machine fat-tree --set compute.scale=0");
        let ideal = scratch.json(&format!("run {words} --model ideal"));
        for row in scratch.rows(&format!("compare {words} --routing all")) {
            let ratio = number(&ideal["completion_time_ns"]) / number(&row["completion_time_ns"]);
            assert!(ratio <= 1.02, "{name} under {}: {ratio}", row["routing"]);
        }
    }
}
