//! Work fits the memory that there is, or is refused with what it needs.
#![cfg(target_os = "linux")]

use std::process::{Command, Stdio};

use wait4::Wait4;

use crate::support::{Ended, PROGRAM, Scratch, assert_mentions, number};

/// Runs the command under `ulimit -v` of 1 GiB.
fn limited(scratch: &Scratch, line: &str) -> Ended {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -v 1048576; exec \"$0\" {line}"), PROGRAM]);
    // Each of Polars's threads reserves addresses, and a computer may have many cores.
    shell.env("POLARS_MAX_THREADS", "2").current_dir(scratch.path("")).output().unwrap().into()
}

/// The most bytes that the command held, and its seconds of CPU time.
fn cost(scratch: &Scratch, line: &str) -> (f64, f64) {
    let child = scratch.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let ended = child.wait4().unwrap();
    assert!(ended.status.success(), "{line}");
    (ended.rusage.maxrss as f64, (ended.rusage.utime + ended.rusage.stime).as_secs_f64())
}

#[test]
fn work_that_cannot_fit_is_refused_with_the_memory_that_it_needs() {
    let scratch = Scratch::new();
    for line in [
        "inspect gen:upc-alltoall,ranks=11000",
        "run gen:shift,ranks=1000000,messages=80",
        "run gen:shift,ranks=100000 --set statistics.link_series=true --out o",
        "timeline gen:shift,ranks=100000 --set statistics.link_series=true --out t.json",
        "run gen:alltoall,ranks=1000 --memory 2MiB",
    ] {
        let ended = limited(&scratch, line);
        assert_eq!(ended.code, Some(2), "{line}\n{}", ended.err);
        assert_mentions(&ended.err, &["it needs about", "iB of memory"]);
    }
    assert!(!scratch.path("o").exists());
}

#[test]
fn a_traffic_matrix_streams_to_its_file() {
    let scratch = Scratch::new();
    let (peak, _) = cost(&scratch, "inspect gen:alltoall,ranks=1500 --out o");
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
fn a_study_holds_a_workload_only_while_its_runs_need_it() {
    let scratch = Scratch::new();
    let peak = |workloads: u32| {
        let jobs: Vec<_> = (1..=workloads)
            .map(|it| format!("gen:shift,ranks=8,bytes={it},iterations=80000"))
            .collect();
        scratch.write("s.toml", format!("workloads = {jobs:?}\nmodel = 'ideal'"));
        cost(&scratch, "study s.toml --threads 1 --out o --force").0
    };
    let (one, five) = (peak(1), peak(5));
    assert!(five < 1.5 * one, "{five} against {one}");
    assert!(scratch.table("o/runs").iter().all(|run| run["messages"] == 640_000));
}
