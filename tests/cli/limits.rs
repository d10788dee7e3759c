//! Work fits the memory that there is, or is refused with what it needs.
#![cfg(target_os = "linux")]

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Ended, PROGRAM, Scratch, assert_mentions, number};

/// Runs the command under `ulimit -v` of 1 GiB.
fn limited(scratch: &Scratch, line: &str) -> Ended {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -v 1048576; exec \"$0\" {line}"), PROGRAM]);
    // Each of Polars's threads reserves addresses, and a computer may have many cores.
    shell.env("POLARS_MAX_THREADS", "2").current_dir(scratch.path("")).output().unwrap().into()
}

/// The most bytes that the command holds. A run of a few milliseconds can end between two looks, and so is repeated.
fn peak(scratch: &Scratch, line: &str) -> f64 {
    let (started, mut peak) = (Instant::now(), 0.0f64);
    loop {
        peak = peak.max(peak_seen(scratch, line));
        if started.elapsed() > Duration::from_millis(400) {
            return peak;
        }
    }
}

/// What `wait` reports would include the peak of this test's own process.
fn peak_seen(scratch: &Scratch, line: &str) -> f64 {
    let mut child =
        scratch.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let field =
            status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        peak = field.map_or(peak, |kibibytes| kibibytes.parse::<f64>().unwrap() * 1024.0);
        std::thread::sleep(Duration::from_micros(200));
    }
    assert!(child.wait().unwrap().success(), "{line}");
    peak
}

#[test]
fn work_that_cannot_fit_is_refused_with_the_memory_that_it_needs() {
    let scratch = Scratch::new();
    for line in [
        "inspect gen:upc-alltoall,ranks=11000",
        "inspect gen:upc-alltoall,ranks=3000",
        "inspect gen:allreduce,ranks=1,iterations=10000000",
        "run gen:shift,ranks=1000000,messages=80",
        "run gen:shift,ranks=100000 --set statistics.link_series=true --out o",
        "timeline gen:shift,ranks=100000 --set statistics.link_series=true --out t.json",
        "run gen:alltoall,ranks=1000 --memory 2MiB",
        "run gen:alltoall,ranks=1000 --memory 2MiB --dry-run",
        "timeline gen:allreduce,ranks=1024,iterations=1000,bytes=8 --ranks 0 --model ideal --out t.json",
        "curve uniform --nodes 100000",
        "curve uniform --nodes 1000000 --loads 0.1 --no-saturation",
    ] {
        let ended = limited(&scratch, line);
        assert_eq!(ended.code, Some(2), "{line}\n{}", ended.err);
        assert_mentions(&ended.err, &["it needs about", "iB of memory"]);
    }
    assert!(!scratch.path("o").exists());
}

#[track_caller]
fn assert_estimated(scratch: &Scratch, job: &str) {
    let line = format!("run {job} --threads 1");
    let estimate = number(&scratch.rows(&format!("{line} --dry-run"))[0]["estimated_memory_bytes"]);
    let peak = peak(scratch, &line);
    assert!(
        peak <= 1.5 * estimate && estimate <= 3.0 * peak,
        "{job}: {peak} against an estimate of {estimate}"
    );
}

#[test]
fn the_estimate_of_memory_holds_the_messages_in_flight() {
    let scratch = Scratch::new();
    let of_rank = |rank: u32| {
        let pair = |step| {
            format!(
                "send 4096b to {} tag 0\nrecv 4096b from {} tag 0\n",
                (rank + step) % 512,
                (rank + 512 - step) % 512
            )
        };
        format!("rank {rank} {{\n{}}}\n", (1..512).map(pair).collect::<String>())
    };
    scratch
        .write("all.goal", format!("num_ranks 512\n{}", (0..512).map(of_rank).collect::<String>()));
    for job in [
        "all.goal",
        "gen:alltoall,ranks=768,bytes=1KiB --set collective.alltoall=linear --set node.ranks=32",
        "gen:upc-alltoall,ranks=768,bytes=8",
        "gen:upc-alltoall,ranks=400,bytes=8 --machine uec-fat-tree",
        "gen:incast,ranks=500,bytes=64,iterations=500",
        "gen:shift,ranks=1000,bytes=64KiB --set statistics.link_series=true --out o --force",
    ] {
        assert_estimated(&scratch, job);
    }
}

#[test]
#[ignore = "needs ../shared, and takes a minute"]
fn the_estimate_of_memory_holds_for_every_generator_and_sample() {
    let scratch = Scratch::new();
    tracewind::workload::generators()
        .for_each(|(name, ..)| assert_estimated(&scratch, &format!("gen:{name}")));
    let samples = crate::support::repository().join("../shared/samples");
    let truth = std::fs::read_to_string(samples.join("truth.csv")).unwrap_or_default();
    for name in truth.lines().skip(1).filter_map(|row| row.split(',').next()) {
        let job = shlex::try_quote(samples.join(name).to_str().unwrap()).unwrap().into_owned();
        // Some samples are there to be refused.
        if scratch.run(&format!("inspect {job}")).code == Some(0) {
            assert_estimated(&scratch, &job);
        }
    }
}

#[test]
fn the_estimate_of_packets_counts_the_repeats_of_a_background_job() {
    let scratch = Scratch::new();
    let line =
        "run gen:shift,ranks=2,bytes=8,compute=5ms --background gen:shift,ranks=2,bytes=256KiB";
    let estimate = number(&scratch.rows(&format!("{line} --dry-run"))[0]["estimated_packets"]);
    let packets = number(&scratch.json(line)["packets"]);
    assert!(
        packets > 20_000.0 && (0.5..2.0).contains(&(estimate / packets)),
        "{estimate} for {packets}"
    );
}

#[test]
fn a_traffic_matrix_streams_to_its_file() {
    let scratch = Scratch::new();
    let peak = peak(&scratch, "inspect gen:alltoall,ranks=1500 --out o --force");
    let pairs = 1500 * 1499;
    assert_eq!(scratch.frame("o/traffic").height(), pairs);
    // A row is 60 bytes.
    assert!(peak < 30.0 * pairs as f64, "{peak}");
    scratch.refuses(
        "inspect gen:alltoall,ranks=100000 --out huge",
        2,
        &["pairs of ranks", "limit"],
    );
}

#[test]
fn the_tables_of_brucks_all_to_all_cost_what_its_messages_do() {
    let scratch = Scratch::new();
    let line = "run gen:alltoall,ranks=16384,bytes=1KiB --set collective.alltoall=bruck --model ideal \
                --set ideal.latency=1us --set ideal.bandwidth=inf --out o";
    scratch.ok(line);
    let messages: f64 =
        scratch.table("o/traffic").iter().map(|it| number(&it["collective_messages"])).sum();
    assert_eq!(messages, 16384.0 * 14.0);
}

#[test]
fn memory_does_not_grow_with_the_number_of_runs() {
    let scratch = Scratch::new();
    let line = "compare gen:allreduce,ranks=64,bytes=8 --machine frontier-like --threads 1 --seeds";
    let [few, many] = [8, 300].map(|seeds| peak(&scratch, &format!("{line} {seeds}")));
    assert!(many < 4.0 * few, "{many} against {few}");
}

#[test]
fn a_study_holds_a_workload_only_while_its_runs_need_it() {
    let scratch = Scratch::new();
    let peak_of = |workloads: u32| {
        let jobs: Vec<_> = (1..=workloads)
            .map(|it| format!("gen:shift,ranks=8,bytes={it},iterations=80000"))
            .collect();
        scratch.write("s.toml", format!("workloads = {jobs:?}\nmodel = 'ideal'"));
        peak(&scratch, "study s.toml --threads 1 --out o --force")
    };
    let (one, five) = (peak_of(1), peak_of(5));
    assert!(five < 1.5 * one, "{five} against {one}");
    assert!(scratch.table("o/runs").iter().all(|run| run["messages"] == 640_000));
}
