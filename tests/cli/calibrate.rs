//! The command that fits a machine. The `calibration` crate has the tests of the fit itself.

mod hosts;

use crate::record::Bench;
use crate::support::{Scratch, assert_close, assert_mentions, ping};

/// In microseconds, on a made-up machine whose eager limit is 8 KiB.
fn one_way(bytes: u64) -> f64 {
    let size = bytes as f64;
    if bytes <= 8192 { 1.5 + size / 5000.0 } else { 7.0 + size / 10_000.0 }
}

fn osu_latency(time: impl Fn(u64) -> f64) -> String {
    let rows = (0..=22).map(|power| format!("{:<10}{:>18.2}\n", 1 << power, time(1 << power)));
    format!("# OSU MPI Latency Test v5.9\n# Size  Latency (us)\n{}", rows.collect::<String>())
}

#[test]
fn a_latency_table_gives_a_machine_on_which_a_message_takes_that_long() {
    let scratch = Scratch::new();
    let text =
        format!("\u{feff}srun: job 12 queued\n{}", osu_latency(one_way)).replace('\n', "\r\n");
    scratch
        .write("my\nlatency", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    scratch.write("base.toml", "preset = \"hyperx\"\nlink.latency = \"20 ns\"\nseed = 7");
    scratch.write("fabric", include_str!("../../fixtures/fabrics/cluster.txt"));
    for start in ["", "--machine slingshot-like", "--machine fabric", "--machine base.toml"] {
        let table =
            scratch.ok(&format!("calibrate --from 'my\nlatency' --force -o m.toml {start}"));
        assert_mentions(&table, &["measured", "fitted", "4194304", "426.43"]);
        for bytes in [8, 700, 8192, 8193, 20_000, 1 << 20, 1 << 24] {
            scratch.write("ping", ping(bytes));
            let time = &scratch.json("run ping --machine m.toml")["completion_time_ns"];
            assert_close(time, 1e3 * one_way(bytes), 10.0 * one_way(bytes));
        }
    }
    assert_mentions(&scratch.read("m.toml"), &["hyperx", "seed = 7", "eager_limit = \"8 KiB\""]);
}

#[test]
fn a_fabric_is_fitted_between_usual_hosts_of_one_switch() {
    let scratch = Scratch::new();
    // The first host has a slow cable, and the next two are on different leaves.
    let hosts =
        (1..=7).map(|n| format!("n{n} leaf{} {} Gb/s\n", n % 2, if n == 1 { 25 } else { 100 }));
    let edges = hosts.collect::<String>() + "leaf0 spine 100 Gb/s\nleaf1 spine 100 Gb/s\n";
    scratch.write("edges", edges).write("latency", osu_latency(one_way));
    scratch.ok("calibrate --from latency --machine edges -o m.toml");
    for bytes in [8, 1 << 24] {
        scratch.write("ping", ping(bytes));
        let time =
            &scratch.json("run ping --machine m.toml --placement n3,n5")["completion_time_ns"];
        assert_close(time, 1e3 * one_way(bytes), 10.0 * one_way(bytes));
    }
}

#[test]
fn a_setting_that_is_given_is_kept() {
    let scratch = Scratch::new();
    scratch.write("latency", osu_latency(one_way));
    let file =
        scratch.ok("calibrate --from latency --set mpi.eager_limit=16KiB --set node.overhead=90ns");
    assert_mentions(&file, &["eager_limit = \"16 KiB\"", "overhead = \"90 ns\"", "error 0.0%"]);
}

#[test]
fn a_ping_pong_within_a_node_leaves_the_network_alone() {
    let scratch = Scratch::new();
    scratch.write("latency", osu_latency(|bytes| one_way(bytes) / 5.0));
    let ended = scratch.run("calibrate --from latency");
    assert_mentions(&ended.err, &["same node", "network is not fitted"]);
    let machine: toml::Table = ended.out.parse().unwrap();
    assert!(["link", "topology"].iter().all(|&section| !machine.contains_key(section)));
    assert_mentions(&scratch.ok("calibrate --from latency@distance=switch"), &["[link"]);
}

#[test]
fn mistakes_are_named() {
    let scratch = Scratch::new();
    scratch.write("latency", osu_latency(one_way)).write("notes", "8 1.5\n");
    scratch.write("commas", osu_latency(one_way).replace("1.50", "1,50"));
    scratch.write("sums", osu_latency(one_way).replace("MPI Latency", "MPI Allreduce Latency"));
    for (line, parts) in [
        ("", &["--from"][..]),
        ("--from missing", &["missing"]),
        ("--from notes", &["notes", "# OSU MPI Latency Test"]),
        ("--from commas", &["commas:3", "1,50"]),
        ("--from sums", &["nothing to fit", "@ranks=N"]),
        ("--from latency@distance=grup", &["`group`"]),
        ("--from latency@nodes=0", &["`nodes` must be"]),
        ("--from latency --force -o latency", &["is an input"]),
    ] {
        scratch.refuses(&format!("calibrate {line}"), 2, parts);
    }
}

/// A value of the machine file that a calibration has written.
fn fitted<T: std::str::FromStr<Err: std::fmt::Debug>>(
    bench: &Bench,
    section: &str,
    key: &str,
) -> T {
    let machine: toml::Table = bench.0.read("machine.toml").parse().unwrap();
    machine[section][key].to_string().trim_matches('"').parse().unwrap()
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn calibration_finds_the_eager_limit_that_mpi_is_given() {
    let bench = Bench::new();
    // Each library's limit counts its own header.
    for launcher in [
        "mpirun.openmpi --mca btl_vader_eager_limit 2048",
        "mpirun.mpich -genv UCX_RNDV_THRESH 2048",
    ] {
        let ended = bench.run(&format!("calibrate --force -o machine.toml -- {launcher} -np 2"));
        assert_eq!(ended.code, Some(0), "{}", ended.err);
        assert_mentions(&ended.out, &["ping-pong within a node", "stream", "allreduce"]);
        bench.0.ok("run gen:alltoall,ranks=4 --machine machine.toml");
        assert_eq!(fitted::<u32>(&bench, "node", "ranks"), 2);
        let limit: tracewind::workload::Bytes = fitted(&bench, "mpi", "eager_limit");
        assert!((2048 - 128..=2048).contains(&limit.0), "{launcher}");
    }
    let alone = bench.run("calibrate -- mpirun.openmpi -np 1");
    assert_eq!((alone.code, &*alone.out), (Some(2), ""));
    assert_mentions(&alone.err, &["at least two ranks"]);
}
