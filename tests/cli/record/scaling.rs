//! Programs that are recorded small and scaled, against their recordings at the larger size.
//!
//! With `--nocapture` these print the rows of docs/validation.md. `SCALED_RANKS` replaces the larger size.

use super::{Bench, program};
use crate::support::number;

/// `command` gives the program's words for a cube of so many ranks a side.
fn check(bench: &Bench, name: &str, sides: &[u32], command: impl Fn(u32) -> String) {
    let ranks = std::env::var("SCALED_RANKS").map_or(216, |ranks| ranks.parse().unwrap());
    let record = |side: u32| {
        let ranks = side.pow(3);
        let ended = bench.run(&format!(
            "record --force -o {ranks}.tw -- mpirun.openmpi -np {ranks} {}",
            command(side)
        ));
        assert_eq!(ended.code, Some(0), "{}", ended.err);
        format!("{ranks}.tw")
    };
    let figures = |trace: &str| {
        let counts = bench.0.json(&format!("inspect {trace}"));
        let run = bench.0.json(&format!("run {trace} --set compute.scale=0"));
        [&counts["p2p_messages"], &counts["p2p_bytes"], &run["completion_time_ns"]].map(number)
    };
    let real = figures(&record(f64::from(ranks).cbrt().round() as u32));
    for &side in sides {
        let scaled = figures(&format!("{}@ranks={ranks}", record(side)));
        let [messages, bytes, time] = [0, 1, 2].map(|at| 100.0 * (scaled[at] / real[at] - 1.0));
        println!(
            "| {name} | {} to {ranks} | {messages:+.1}% | {bytes:+.1}% | {time:+.1}% |",
            side.pow(3)
        );
        assert!(
            messages.abs() <= 5.0 && bytes.abs() <= 5.0 && time.abs() <= 10.0,
            "{scaled:?} for {real:?}"
        );
    }
}

#[test]
#[ignore = "needs Open MPI and LAMMPS"]
fn scaled_programs_are_like_their_larger_recordings() {
    let bench = Bench::new();
    bench.compile("mpicc.openmpi", "halos.c");
    for words in ["faces periodic", "cube open"] {
        check(&bench, words, &[3, 4], |_| format!("'./my app' {words}"));
    }
    let input = program("melt.lammps");
    check(&bench, "LAMMPS", &[3, 4], |side| {
        format!("lmp -log none -screen none -var cells {} -var steps 40 -in '{input}'", 4 * side)
    });
}
