//! The output of nccl-tests, made up from closed forms.

use tracewind_calibration::{Benchmark, Measurements, Setup, fit};
use tracewind_sim::{Preset, Settings};
use tracewind_workload::CollectiveKind::*;
use tracewind_workload::{Bandwidth, Bytes, Time};

fn read(text: &str) -> Measurements {
    let mut measured = Measurements::default();
    measured.read("job.out", text, Setup::default()).unwrap();
    measured
}

fn output(ranks: u32, on_each: u32, rows: impl IntoIterator<Item = String>) -> String {
    let device = |rank| {
        format!(
            "#  Rank {rank:2} Group  0 Pid  4711 on  gpu{} device  0 [0x07] NVIDIA A100",
            rank / on_each
        )
    };
    let head =
        ["# nThread 1 nGpus 1 minBytes 8".to_owned()].into_iter().chain((0..ranks).map(device));
    head.chain(rows).map(|line| format!("0: {line}\r\n")).collect()
}

/// An allreduce with this bus bandwidth in GB/s.
fn allreduce(ranks: u32, on_each: u32, rate: f64) -> String {
    allreduce_of([2 << 30, 4 << 30], ranks, on_each, (0.0, rate))
}

/// The same with these sizes, and a latency in microseconds.
fn allreduce_of(
    sizes: impl IntoIterator<Item = u64>,
    ranks: u32,
    on_each: u32,
    (latency, rate): (f64, f64),
) -> String {
    let row = |size: u64| {
        let time =
            latency + size as f64 * 2.0 * f64::from(ranks - 1) / f64::from(ranks) / rate / 1e3;
        format!("{size} {} float sum -1 {time:.1} 1.00 2.00 0 {time:.1} 1.00 2.00 0", size / 4)
    };
    output(ranks, on_each, sizes.into_iter().map(row))
}

#[test]
fn bus_bandwidths_give_the_rates_of_nvlink_and_of_the_nics() {
    let measured = read(&(allreduce(4, 4, 200.0) + &allreduce(12, 4, 4.0 * 24.0)));
    let settings = fit(&measured, &Preset::FatTree.settings(), &[]).unwrap().settings;
    let get = |key| settings.get(key).unwrap();
    assert_eq!([get("gpu.fabric"), get("node.ranks"), get("node.nics")], ["switched", "4", "4"]);
    let inner = get("gpu.bandwidth").parse::<Bandwidth>().unwrap().bytes_per_second();
    let nic = get("link.bandwidth_scale").parse::<f64>().unwrap() * 12.5 * 4096.0 / 4128.0;
    assert!(
        (inner / 200e9 - 1.0).abs() < 0.02 && (nic / 24.0 - 1.0).abs() < 0.03,
        "{inner} and {nic}"
    );
}

#[test]
fn cycles_are_runs_of_their_own() {
    let [quick, slow] = [200.0, 90.0].map(|rate| allreduce(4, 4, rate));
    let rows = |text: &str| text.lines().skip(5).map(|row| format!("{row}\n")).collect::<String>();
    let cycles = read(&[quick.clone(), rows(&quick), rows(&slow)].concat());
    assert_eq!(cycles.nccl, read(&[&*quick, &quick, &slow].concat()).nccl);
    let remarks = fit(&cycles, &Preset::FatTree.settings(), &[]).unwrap().remarks;
    assert!(remarks.iter().any(|it| it.contains("disagree")), "{remarks:?}");
}

#[test]
fn a_row_that_nccls_log_has_split_is_whole() {
    let whole = allreduce(4, 4, 200.0);
    let log = "gpu0:4711:4711 [0] NCCL INFO AllReduce: opCount 1 count 2 datatype 7\n0: ";
    for before in ["sum -1", "2.00 0"] {
        let split = whole.replace(before, &format!("{before}{log}{log}"));
        assert_eq!(read(&split), read(&whole), "{split}");
    }
}

#[test]
fn a_latency_that_occupies_nothing_does_not_slow_the_middle_sizes() {
    let measured =
        read(&allreduce_of((3..=27).step_by(3).map(|power| 1 << power), 8, 4, (45.0, 90.0)));
    let fit = fit(&measured, &Preset::FatTree.settings(), &[]).unwrap();
    assert!(
        fit.settings.get("nccl.overhead").unwrap().parse::<Time>().unwrap() < Time::from_ns(2000)
    );
    // NCCL's own choice of protocols makes steps that a straight line does not have.
    assert!(
        fit.comparisons[0].rows.iter().all(|row| row.error().unwrap().abs() < 1.5),
        "{:?}",
        fit.comparisons
    );
}

#[test]
fn a_ping_pong_keeps_its_times_on_the_nodes_that_nccl_has_shown() {
    let row = |power: u32| format!("{} {:.2}\n", 1 << power, 1.0 + f64::from(1 << power) / 12e3);
    let ping_pong =
        format!("# OSU MPI Latency Test v5.9\n{}", (0..=22).map(row).collect::<String>());
    let fit = fit(&read(&(ping_pong + &allreduce(8, 4, 48.0))), &Preset::FatTree.settings(), &[])
        .unwrap();
    let errors =
        fit.comparisons.iter().flat_map(|it| &it.rows).map(|row| row.error().unwrap().abs());
    assert!(errors.fold(0.0, f64::max) < 0.1, "{:?}", fit.comparisons);
}

#[test]
fn links_are_not_made_faster_where_nvlink_is_the_limit() {
    let fit = fit(&read(&allreduce(16, 8, 480.0)), &Preset::DgxH100.settings(), &[]).unwrap();
    assert_eq!(fit.settings.get("link.bandwidth_scale").unwrap(), "1");
    assert!(fit.remarks.iter().any(|remark| remark.contains("check gpu.bandwidth")));
}

#[test]
fn a_test_without_a_name_is_told_by_its_columns() {
    for (row, benchmark) in [
        ("64 16 float sum -1 9.5 0.01 0.02 0 9.5 0.01 0.02 0", Benchmark::Collective(Allreduce)),
        (
            "64 16 float sum 9.5 0.01 0.02 2e-07 9.5 0.01 0.02 2e-07",
            Benchmark::Collective(Allreduce),
        ),
        ("64 4 float none -1 9.5 0.01 0.02 0 9.5 0.01 0.02 0", Benchmark::Collective(Allgather)),
        ("64 4 float sum -1 9.5 0.01 0.02 0 9.5 0.01 0.02 0", Benchmark::Collective(ReduceScatter)),
        ("64 4 float none -1 9.5 0.01 0.02 0 9.5 0.01 0.02 N/A", Benchmark::Collective(Alltoall)),
        ("64 8 double none 0 9.5 0.01 0.01 0 9.5 0.01 0.01 0", Benchmark::Collective(Broadcast)),
        ("64 32 half sum 0 9.5 0.01 0.01 0 9.5 0.01 0.01 0", Benchmark::Collective(Reduce)),
        ("64 16 float sum -1 9.5 0.01 0.01 0 9.5 0.01 0.01 N/A", Benchmark::Ring),
    ] {
        let table = read(&output(4, 2, [row.to_owned()])).nccl.remove(0);
        assert_eq!(
            (table.benchmark, table.ranks, table.setup.nodes),
            (benchmark, Some(4), Some(2)),
            "{row}"
        );
        assert_eq!(table.times[&Bytes(64)], Time::from_ns(9500));
    }
}

#[test]
fn an_allreduce_without_checks_is_never_taken_for_a_ring_of_sends() {
    let row = |rates| format!("64 16 float sum -1 9.5 {rates} N/A 9.5 {rates} N/A");
    for (ranks, rates, expected) in [
        (2, "9.00 9.00", None),
        (16, "0.01 0.01", None),
        (4, "9.00 9.00", Some(Benchmark::Ring)),
        (4, "6.00 9.00", Some(Benchmark::Collective(Allreduce))),
    ] {
        let tables = read(&output(ranks, 1, [row(rates)])).nccl;
        assert_eq!(tables.first().map(|it| it.benchmark), expected, "{ranks}: {rates}");
    }
    let named = "# Collective test starting: all_reduce_perf\n".to_owned();
    let tables = read(&(named + &output(2, 1, [row("9.00 9.00")]))).nccl;
    assert_eq!(tables[0].benchmark, Benchmark::Collective(Allreduce));
}

#[test]
fn several_types_are_runs_whose_median_counts() {
    let row = |(kind, time)| format!("4096 1024 {kind} sum -1 {time} 1 2 0 {time} 1 2 0");
    let text = output(4, 4, [("int32", 30), ("float", 20), ("uint32", 10)].map(row));
    let fit = fit(&read(&text), &Preset::DgxH100.settings(), &[]).unwrap();
    assert_eq!(fit.comparisons[0].rows[0].measured, Time::from_ns(20_000));
}

#[test]
fn a_collective_of_mpi_does_not_keep_nccl_from_giving_the_links_their_rate() {
    let mut measured = read(&allreduce(8, 4, 4.0 * 24.0));
    let setup = Setup { ranks: Some(8), nodes: Some(2), distance: None };
    measured.read("sums", "# OSU MPI Allreduce Latency Test\n4 9.0\n8 9.1\n", setup).unwrap();
    let fit = fit(&measured, &Preset::FatTree.settings(), &[]).unwrap();
    assert!(fit.comparisons[1].median_error().unwrap() < 0.02, "{:?}", fit.comparisons);
}

#[test]
fn links_are_slowed_only_where_they_are_the_limit() {
    let scale = |text: String, base: &Settings| {
        let settings = fit(&read(&text), base, &[]).unwrap().settings;
        let inner = settings.get("gpu.bandwidth").unwrap().parse::<Bandwidth>().unwrap();
        (
            settings.get("link.bandwidth_scale").unwrap().parse::<f64>().unwrap(),
            inner.bytes_per_second() / 1e9,
        )
    };
    let dgx = Preset::DgxH100.settings();
    assert_eq!(scale(allreduce(8, 8, 120.0) + &allreduce(16, 8, 110.0), &dgx).0, 1.0);
    // Eight NICs carry 397 GB/s.
    let slowed = scale(allreduce(8, 8, 120.0) + &allreduce(16, 8, 90.0), &dgx).0;
    assert!((slowed * 397.0 / 90.0 - 1.0).abs() < 0.05, "{slowed}");
    let (links, inner) = scale(allreduce(16, 8, 560.0), &dgx.with("gpu.domain_nodes", 2).unwrap());
    assert!(links == 1.0 && (inner / 560.0 - 1.0).abs() < 0.02, "{links} and {inner}");
}

#[test]
fn long_sizes_alone_leave_ll128_on() {
    let fit = fit(&read(&allreduce(8, 4, 90.0)), &Preset::FatTree.settings(), &[]).unwrap();
    assert_eq!(fit.settings.get("nccl.ll128").unwrap(), "true");
}

#[test]
fn the_rate_comes_from_the_longest_size_however_many_packets_that_has() {
    let measured = read(&allreduce_of([4 << 30], 128, 8, (0.0, 8.0 * 23.0)));
    let fit = fit(&measured, &Preset::DgxH100.settings(), &[]).unwrap();
    let nic = fit.settings.get("link.bandwidth_scale").unwrap().parse::<f64>().unwrap() * 50.0;
    assert!((nic / 23.0 - 1.0).abs() < 0.05, "{nic}");
}

#[test]
fn a_count_of_wrong_values_is_refused_in_any_notation() {
    for (wrong, is_refused) in [("7", true), ("1.67772e+07", true), ("2e-07", false)] {
        let text =
            output(2, 1, [format!("1024 256 float sum -1 9.0 1.0 1.0 {wrong} 9.0 1.0 1.0 0")]);
        let outcome = Measurements::default().read("job.out", &text, Setup::default());
        assert_eq!(outcome.is_err(), is_refused, "{wrong}");
    }
}
