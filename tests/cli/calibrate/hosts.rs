//! Measuring and recording across two hosts, which are network namespaces with a slow link between them.

use std::process::Command;

use tracewind::parsers::{LoadOptions, load};
use tracewind::workload::Bandwidth;

use super::fitted;
use crate::record::{Bench, program};
use crate::support::{PROGRAM, assert_mentions, succeed};

/// `tracewind` on the first host, with a link of 400 Mb/s to the second.
fn across_hosts(bench: &Bench, line: &str) -> String {
    let mut command = Command::new(program("hosts.sh"));
    command.args(["400mbit", PROGRAM]).args(line.split(' '));
    succeed(bench.prepare(&mut command))
}

#[test]
#[ignore = "needs Open MPI, MPICH and root"]
fn two_hosts_are_measured_and_recorded() {
    // The path of the tests' cache has a space, which takes the third variable.
    for (library, launcher, variables) in [
        (
            "openmpi",
            "mpirun.openmpi -np 2 -map-by node -bind-to none",
            " -x LD_PRELOAD -x TRACEWIND_RECORD -x LD_LIBRARY_PATH",
        ),
        ("mpich", "mpirun.mpich -np 2 -ppn 1", ""),
    ] {
        let bench = Bench::new();
        let table = across_hosts(&bench, &format!("calibrate -o machine.toml -- {launcher}"));
        assert_mentions(&table, &["ping-pong between nodes", "stream between nodes"]);
        // The kernel lets no more through. On a busy computer it may be much less.
        let rate = fitted::<Bandwidth>(&bench, "link", "bandwidth").bytes_per_second() * 8.0;
        assert!((40e6..=420e6).contains(&rate), "{library}: {rate}");

        let mut compile = Command::new(format!("mpicc.{library}"));
        succeed(bench.prepare(compile.arg(program("swap.c")).args(["-o", "app"])));
        across_hosts(&bench, &format!("record -o trace -- {launcher}{variables} ./app"));
        let trace = load(&bench.0.path("trace"), &LoadOptions::default()).unwrap();
        // Each rank sends 256 KiB in each of eight steps.
        assert_eq!(trace.summary().p2p_bytes, 2 * 8 * (256 << 10));
        assert_eq!(trace.hosts(), Some(&[0, 1][..]));
        bench.0.ok("run trace --machine machine.toml --placement recorded");
    }
}
