//! A calibrated machine takes the times that were measured.

use tracewind::recorder::Calibration;

use crate::record::Bench;
use crate::support::{Scratch, assert_close, assert_mentions, ping};

/// In nanoseconds, on a made-up machine whose eager limit is 8,000 bytes.
fn one_way(bytes: u64) -> f64 {
    let size = bytes as f64;
    match bytes {
        ..=256 => 1500.0 + size / 8.0,
        257..=8000 => 2000.0 + size / 2.0,
        _ => 6000.0 + size / 8.0,
    }
}

fn both_ways(bytes: u64) -> f64 {
    one_way(bytes) * if bytes <= 8000 { 1.5 } else { 1.0 }
}

fn measurement(path: &str, ranks: u32) -> String {
    let sizes = (3..=22).map(|power| if power == 13 { 8000 } else { 1 << power });
    let trips = sizes.flat_map(|bytes| {
        [("trip", one_way(bytes)), ("swap", both_ways(bytes))]
            .map(|(what, time)| format!("{path} {what} {bytes} {}", time / 1e9))
    });
    let others = [
        format!("{path} eager 8000 0"),
        format!("{path} overhead 8 2e-7"),
        format!("{path} allreduce 8 {}", (both_ways(8) + 700.0) / 1e9),
        format!("host ring 1048576 {}", one_way(1 << 20) / 1e9),
        format!("host ranks {ranks} 0"),
    ];
    trips.chain(others).map(|line| format!("[0] tracewind-calibrate {line}\n")).collect()
}

#[test]
fn a_message_takes_its_measured_time() {
    for (path, ranks) in [("memory", 2), ("network", 1)] {
        let scratch = Scratch::new();
        let machine = measurement(path, ranks).parse::<Calibration>().unwrap().to_string();
        // On this fat-tree two nodes share a switch, as calibration assumes.
        scratch.write("machine.toml", format!("preset = \"fat-tree\"\n{machine}"));
        for bytes in [8, 256, 700, 8000, 8001, 1 << 20] {
            scratch.write("ping", ping(bytes));
            let time = &scratch.json("run ping --machine machine.toml")["completion_time_ns"];
            assert_close(time, one_way(bytes), one_way(bytes) / 100.0);
        }
    }
}

#[test]
fn messages_that_cross_within_a_node_take_their_measured_time() {
    let scratch = Scratch::new();
    scratch.write(
        "machine.toml",
        measurement("memory", 2).parse::<Calibration>().unwrap().to_string(),
    );
    for (generator, bytes, time) in [
        ("shift", 8, both_ways(8)),
        ("shift", 3000, both_ways(3000)),
        ("shift", 1 << 20, both_ways(1 << 20)),
        ("allreduce", 8, both_ways(8) + 700.0),
    ] {
        let line = format!("run gen:{generator},ranks=2,bytes={bytes} --machine machine.toml");
        assert_close(&scratch.json(&line)["completion_time_ns"], time, time / 100.0);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn calibration_finds_the_eager_limit_that_mpi_is_given() {
    let bench = Bench::new();
    let limit = |launcher: &str| {
        let ended = bench.run(&format!("calibrate --force -o machine.toml -- {launcher} -np 2"));
        assert_eq!(ended.code, Some(0), "{}", ended.err);
        bench.0.ok("run gen:alltoall,ranks=4 --machine machine.toml");
        let machine: toml::Table = bench.0.read("machine.toml").parse().unwrap();
        assert_eq!(machine["node"]["ranks"].as_integer(), Some(2));
        machine["mpi"]["eager_limit"].as_str().unwrap().replace(" B", "").parse::<u64>().unwrap()
    };
    // Each library's limit counts its own header.
    for launcher in [
        "mpirun.openmpi --mca btl_vader_eager_limit 2048",
        "mpirun.mpich -genv UCX_RNDV_THRESH 2048",
    ] {
        assert!((2048 - 128..=2048).contains(&limit(launcher)), "{launcher}");
    }
    let alone = bench.run("calibrate -- mpirun.openmpi -np 1");
    assert_eq!((alone.code, &*alone.out), (Some(2), ""));
    assert_mentions(&alone.err, &["at least two ranks"]);
}
