//! Recorded calls are named by their lines, and for their true causes.

use super::{Bench, LIBRARIES, program};
use crate::support::{Row, assert_close, assert_mentions, number};

/// `FILE:LINE` of the line that ends in `mark`.
fn line_of(file: &str, mark: &str) -> String {
    let source = std::fs::read_to_string(program(file)).unwrap();
    format!("{file}:{}", 1 + source.lines().position(|line| line.ends_with(mark)).unwrap())
}

fn call<'a>(calls: &'a [Row], operation: &str, line: &str) -> &'a Row {
    let is_it = |call: &&Row| {
        call["operation"] == operation
            && call["site"].as_str().is_some_and(|it| it.ends_with(&format!("({line})")))
    };
    calls.iter().find(is_it).unwrap_or_else(|| panic!("no {operation} at {line} in {calls:#?}"))
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_slow_exchange_and_an_imbalance_are_each_named_by_line_and_cause() {
    let [slow, late, innocent] =
        ["/* slow */", "/* late */", "/* innocent */"].map(|mark| line_of("planted.c", mark));
    for library in LIBRARIES {
        let bench = Bench::new();
        bench.compile_with(&format!("mpicc.{library}"), "planted.c", &["-g", "-O1", "-o", "app"]);
        bench.record(&format!("--clock cpu -- mpirun.{library} -np 4 ./app"));
        let printed = bench.0.ok("run 'my trace' --out out");
        assert_mentions(&printed, &[&format!("exchange ({slow})"), &format!("main ({late})")]);

        let calls = bench.0.table("out/calls");
        let exchange = call(&calls, "sendrecv", &slow);
        assert_eq!((&exchange["phase"], &exchange["count"]), (&"1".into(), &16.into()));
        assert_eq!(exchange["bytes"], 16u64 << 25);
        // Sixteen times 32 MiB at 12.5 bytes a nanosecond.
        assert!(number(&exchange["network_ns"]) > f64::from(16 << 25) / 12.5);
        assert!(number(&exchange["late_peer_ns"]) < 0.1 * number(&exchange["network_ns"]));
        let waiting = call(&calls, "allreduce", &late);
        assert_eq!(waiting["phase"], "2");
        assert_close(&waiting["late_peer_ns"], 3.0 * 40e6, 12e6);
        assert!(number(&waiting["network_ns"]) < 0.05 * number(&waiting["late_peer_ns"]));
        assert_close(&call(&calls, "compute", &late)["critical_ns"], 40e6, 4e6);
        assert!(number(&call(&calls, "allreduce", &innocent)["time_ns"]) < 0.05 * 120e6);

        let alone = bench.0.json("run 'my trace' --set trace.phase=1");
        assert_eq!(alone["messages"], 16);
        assert!(number(&alone["critical_compute_ns"]) < 10e6);
        bench.0.refuses("run 'my trace' --set trace.phase=7", 2, &["phase", "7"]);
        let compared = bench.0.ok("compare 'my trace' --set link.bandwidth_scale=1,2");
        assert_mentions(&compared, &[&format!("gains most in sendrecv at exchange ({slow})")]);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH, with Fortran"]
fn a_fortran_call_has_the_programs_line_and_not_the_bindings() {
    for library in LIBRARIES {
        let bench = Bench::new();
        bench.compile_with(&format!("mpif90.{library}"), "sites.f90", &["-g", "-o", "app"]);
        bench.record(&format!("-- mpirun.{library} -np 2 ./app"));
        bench.0.ok("run 'my trace' --out out");
        let calls = bench.0.table("out/calls");
        for (mark, count) in [("! always", 10), ("! later", 6)] {
            assert_eq!(call(&calls, "barrier", &line_of("sites.f90", mark))["count"], count);
        }
    }
}
