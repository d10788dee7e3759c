//! Reading the output of benchmarks.

use super::*;

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = USUAL.osu_latency();
    let tagged = |tag: fn(usize) -> String| -> String {
        clean.lines().enumerate().map(|(nth, line)| format!("{}{line}\n", tag(nth))).collect()
    };
    let imb = "# Benchmarking PingPong \n# #processes = 2 \n#-----\n #bytes #repetitions t[usec] Mbytes/sec\n";
    let forms = [
        tagged(|_| " 0: ".into()),
        tagged(|_| "[1,0]<stdout>:".into()),
        tagged(|nth| format!("[2024-03-01 10:00:{nth:02}] ")),
        clean.replace('\n', "\r\n").replace("  ", "\t"),
        clean.replace("v5.9\n", "v7.5\n# Datatype: MPI_CHAR.\n").replace("00\n", "00  1.2  Pass\n"),
        clean.replace("\n64 ", "\n[node7:123] UCX WARN slow\n3 more processes have sent help\n64 "),
        format!("2 nodes\n12 13\n{clean}# OSU MPI Barrier Latency Test\n 5.00\nreal 0m3.1s\n"),
        format!("{clean}2097152     21"),
        format!("{clean}12.5\n10.0.0.1\n"),
        imb.to_owned() + &rows(|bytes| format!("1000 {:.3} 1.00", USUAL.one_way(bytes))),
    ];
    let tables = |text: &str| read(text, Setup::default()).unwrap().tables;
    assert_eq!(tables(&clean)[0].times[&Bytes(1024)], Time::from_ns(1502));
    forms.iter().for_each(|form| assert_eq!(tables(form), tables(&clean), "{form}"));
}

#[test]
fn imb_tells_its_ranks_and_what_it_could_not_run() {
    let text = "# Benchmarking Alltoall\n# #processes = 4\n# ( 12 additional processes waiting in MPI_Barrier)\n\
                #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n\
                0 1000 0.07 0.36 0.08\n8 1000 2.00 4.00 3.00\n16 out-of-mem.; needed X= 2.001 GB\n\
                # Benchmarking Uniband\n# #processes = 4\n#bytes #repetitions Mbytes/sec Msg/sec\n\
                8 1000 61.04 8000000\n";
    let measurements = read(text, Setup { nodes: Some(8), ..Setup::default() }).unwrap();
    let times: Vec<_> =
        measurements.tables.iter().map(|it| Vec::from_iter(it.times.values().copied())).collect();
    assert_eq!(times, [[Time::from_ns(3000)], [Time::from_ns(16_000)]]);
    let fit = fit(&measurements, &Settings::default(), &[]).unwrap();
    let alltoall = fit
        .comparisons
        .iter()
        .find(|it| matches!(it.experiment.benchmark, Benchmark::Collective(_)));
    assert_eq!(alltoall.unwrap().experiment.node_ranks, 2);
    assert!(fit.remarks[0].starts_with("out:7: `16 out-of-mem."), "{:?}", fit.remarks);
}

#[test]
fn a_faulty_row_is_refused_with_its_line() {
    for row in [
        "8 1,5",
        "8 -1.5",
        "2 1.5",
        "8 1e99",
        "1,024 1.5",
        "8;1.5",
        "8 1.5 Fail",
        "9999999999999 1.5",
    ] {
        let error = read(&format!("# OSU MPI Latency Test\n4 1.5\n{row}\n"), Setup::default());
        assert!(matches!(error, Err(ReadError::Line { line: 3, .. })), "{row}: {error:?}");
    }
}

#[test]
fn one_sided_benchmarks_are_not_taken_for_two_sided_ones() {
    let put = LogGp { latency: 3.0, ..USUAL }.osu_latency().replace("MPI", "MPI_Put");
    let fit = fitted(&(USUAL.osu_latency() + &put));
    assert!(fit.comparisons.len() == 1 && fit.remarks[0].contains("is not one that is fitted"));
}

#[test]
fn figures_that_the_job_prints_after_a_table_are_not_its_rows() {
    let clean = fitted(&USUAL.osu_latency());
    for trailer in [
        "\n  JobID Elapsed\n------- -------\n8812345 12\n",
        "real 0m3.2s\n12 34\n",
        " #bytes #iterations BW peak[MB/sec]\n 8388608 5000 11800.00 11790.00 0.0014\n",
    ] {
        let fit = fitted(&(USUAL.osu_latency() + trailer));
        assert!(
            fit.settings == clean.settings
                && fit.remarks[0].contains("does not continue the table")
        );
    }
}

#[test]
fn addresses_after_a_table_do_no_harm_and_imb_may_list_its_sizes_in_any_order() {
    let tables = |text: &str| read(text, Setup::default()).unwrap().tables;
    assert_eq!(
        tables(&(USUAL.osu_latency() + "10.0.0.1 10.0.0.2\n")),
        tables(&USUAL.osu_latency())
    );
    let imb = |rows| format!("# Benchmarking PingPong\n#bytes #repetitions t[usec]\n{rows}");
    assert_eq!(tables(&imb("900 10 2.5\n8 10 1.5\n")), tables(&imb("8 10 1.5\n900 10 2.5\n")));
}

#[test]
fn the_title_tells_of_buffers_on_gpus_unless_a_line_puts_them_on_the_host() {
    for (line, is_on_host) in [
        ("# Datatype: MPI_CHAR.", false),
        ("# Send Buffer on MANAGED (M) and Receive Buffer on MANAGED (M)", false),
        ("# Send Buffer on HOST (H) and Receive Buffer on DEVICE (D)", false),
        ("# Send Buffer on HOST (H) and Receive Buffer on HOST (H)", true),
    ] {
        let text = format!("# OSU MPI-CUDA Latency Test v7.5\n{line}\n8 1.5\n");
        assert_eq!(
            read(&text, Setup::default()).unwrap().tables.len(),
            is_on_host.into(),
            "{line}"
        );
    }
}
