//! Real traces, against the counts of their own tools.

use std::fs;
use std::path::PathBuf;

use crate::*;

fn sample(name: &str) -> PathBuf {
    fixture("../../shared/samples").join(name)
}

fn entries(name: &str) -> Vec<PathBuf> {
    let paths: Vec<_> =
        fs::read_dir(sample(name)).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    paths
}

#[test]
#[ignore = "needs ../shared"]
fn every_row_of_the_truth_holds_and_survives_conversion() {
    let truth = fs::read_to_string(sample("truth.csv")).unwrap();
    for row in truth.lines().skip(1) {
        let cells: Vec<&str> = row.split(',').collect();
        let outcome = open(&sample(cells[0]));
        let cause = [
            ("sub-communicators", "sub-communicators"),
            ("overwrote", "overwrote"),
            ("defective", "completions"),
        ];
        if let Some((_, cause)) = cause.iter().find(|(note, _)| row.contains(note)) {
            assert!(!refused(outcome, &[cause]));
            continue;
        }
        let workload = outcome.unwrap();
        let s = workload.summary();
        let found =
            [s.ranks.into(), s.p2p_messages, s.p2p_bytes, s.puts, s.put_bytes, s.gets, s.get_bytes];
        assert_eq!(s.format, cells[1]);
        for (cell, found) in cells[2..].iter().zip(found).filter(|(cell, _)| !cell.is_empty()) {
            assert_eq!(*cell, found.to_string(), "{row}");
        }
        let again = parse(native(&workload)).unwrap();
        assert!(again.programs() == workload.programs(), "{row}");
        assert!(again.collectives() == workload.collectives(), "{row}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn gasnet_bytes_per_peer_are_those_the_programs_counted() {
    for folder in
        entries("own/gasnet").iter().filter(|path| !path.ends_with("g1-halo-4-sharedname"))
    {
        let workload = open(folder).unwrap();
        let csv = folder.join("truth/program.csv");
        if csv.exists() {
            assert_program_counts(
                &workload,
                &csv,
                if folder.ends_with("g1-pthreads-4x2") { 2 } else { 1 },
            );
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn lulesh_has_the_same_traffic_in_dumpi_simgrid_and_open_mpi() {
    let monitored =
        fs::read_to_string(sample("own/dumpi/lulesh-8/truth-openmpi-monitoring.csv")).unwrap();
    for name in ["own/dumpi/lulesh-8", "own/simgrid/lulesh-8"] {
        let traffic = open(&sample(name)).unwrap().traffic();
        let rows = traffic
            .iter()
            .map(|row| format!("{},{},{},{}", row.from, row.to, row.bytes, row.messages));
        assert_eq!(rows.collect::<Vec<_>>(), monitored.lines().skip(1).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs ../shared"]
fn simgrids_examples_mean_the_same_in_both_syntaxes() {
    assert_eq!(open(&sample("public/simgrid/examples-32-ranks")).unwrap().ranks(), 32);
    let old = entries("public/simgrid/examples-v3.19-old-syntax");
    for old in old.iter().filter(|path| path.to_string_lossy().contains("actions_")) {
        let name = old.file_name().unwrap().to_string_lossy().to_lowercase();
        let new = open(&sample("public/simgrid/examples-v4").join(&name)).unwrap();
        let old = open(old).unwrap();
        assert_eq!(
            (old.traffic(), old.collectives()),
            (new.traffic(), new.collectives()),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_defective_otf2_archive_replays_in_the_lenient_mode() {
    let workload =
        open_with(&sample("own/otf2/eztrace-lulesh-8"), &[("trace.lenient", "true")]).unwrap();
    assert_eq!(workload.assumed()["lenient: sends without a receive dropped"], 2216);
}
