//! Real traces against the counts and times of other tools, from the `samples/truth.csv` beside the repository.

mod fabrics;
mod training;

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use serde_json::Value;
use tracewind::polars::prelude::{CsvReadOptions, SerReader};

use crate::support::{Ended, Scratch, number, repository};

const COUNTS: [&str; 7] =
    ["ranks", "p2p_messages", "p2p_bytes", "puts", "put_bytes", "gets", "get_bytes"];
/// For each cause that a note gives for a refusal, a word that the error must have.
const CAUSES: [(&str, &str); 2] =
    [("sub-communicators", "communicator"), ("overwrote one file", "%")];

type Row = HashMap<String, String>;

fn rows() -> Vec<Row> {
    let file = File::open(repository().join("../shared/samples/truth.csv")).unwrap();
    let frame = CsvReadOptions::default()
        .with_infer_schema_length(Some(0))
        .into_reader_with_file_handle(file)
        .finish()
        .unwrap();
    let row = |row| {
        let cells = frame
            .columns()
            .iter()
            .filter_map(|it| Some((it.name().to_string(), it.str().unwrap().get(row)?.to_owned())));
        cells.collect()
    };
    (0..frame.height()).map(row).collect()
}

fn sample(row: &Row) -> PathBuf {
    repository().join("../shared/samples").join(&row["path"])
}

fn json(ended: Ended) -> Result<Value, String> {
    if ended.code == Some(0) {
        Ok(serde_json::from_str(&ended.out).unwrap())
    } else {
        Err(ended.err)
    }
}

fn check(row: &Row) -> Result<(), String> {
    let scratch = Scratch::new();
    let path = sample(row);
    let run =
        |line: &str| Ended::from(scratch.command(line).arg(&path).arg("--json").output().unwrap());
    let note = row.get("note").map_or("", String::as_str);
    let expect = |holds: bool, otherwise: String| if holds { Ok(()) } else { Err(otherwise) };

    let inspected = run("inspect");
    if note.contains("must be refused") {
        let (_, word) = CAUSES
            .iter()
            .find(|(cause, _)| note.contains(cause))
            .ok_or("the note has an unknown cause")?;
        for ended in [inspected, run("run")] {
            expect(
                matches!(ended.code, Some(2 | 3)) && ended.err.contains(word),
                format!("not refused for its cause: {}", ended.err),
            )?;
        }
        return Ok(());
    }
    if note.contains("or refuse") && matches!(inspected.code, Some(2 | 3)) {
        return Ok(());
    }

    let summary = json(inspected)?;
    expect(summary["format"] == row["format"], format!("the format is {}", summary["format"]))?;
    for (name, count) in COUNTS.into_iter().filter_map(|name| Some((name, row.get(name)?))) {
        expect(
            summary[name].as_u64() == count.parse().ok(),
            format!("{name} is {}, not {count}", summary[name]),
        )?;
    }
    if note.contains("repair reported") {
        expect(
            summary["assumed"].as_object().is_some_and(|it| !it.is_empty()),
            "no repair is reported".to_owned(),
        )?;
    }

    let Some(reference) = row.get("reference_ns") else {
        return json(run(if note.contains("replay") { "run" } else { "run --model ideal" }))
            .map(drop);
    };
    let (latency, bandwidth) = (&row["latency"], &row["bandwidth"]);
    let eager =
        if note.contains("every message eager") { "--set mpi.eager_limit=1TiB" } else { "" };
    let line = format!(
        "run --model ideal --set mpi.library=textbook --set node.sum_bandwidth=inf --set node.copy_bandwidth=inf --set node.overhead=0 --set 'ideal.latency={latency}' --set 'ideal.bandwidth={bandwidth}' {eager}"
    );
    let time = number(&json(run(&line))?["completion_time_ns"]);
    let error = (time / reference.parse::<f64>().unwrap() - 1.0).abs();
    expect(
        error <= row["tolerance"].parse().unwrap(),
        format!("it takes {time} ns, not {reference}"),
    )
}

#[test]
#[ignore = "needs the samples in ../shared"]
fn every_row_of_the_truth_holds() {
    let rows = rows();
    assert!(rows.len() > 40);
    let faults: Vec<_> = rows
        .iter()
        .filter_map(|row| Some(format!("{}: {}", row["path"], check(row).err()?.trim_end())))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs the samples in ../shared"]
fn every_sample_replays_the_same_from_the_native_format() {
    let mut compared = 0;
    for row in rows() {
        let (scratch, path) = (Scratch::new(), sample(&row));
        let path = shlex::try_quote(path.to_str().unwrap()).unwrap();
        if scratch.run(&format!("inspect {path}")).code != Some(0) {
            continue;
        }
        scratch.ok(&format!("convert {path} native"));
        let replay = |trace: &str, out: &str| {
            let mut run = scratch.json(&format!("run {trace} --model ideal --out {out}"));
            (run["completion_time_ns"].take(), scratch.table(&format!("{out}/ranks")))
        };
        assert!(replay(&path, "original") == replay("native", "converted"), "{path} differs");
        compared += 1;
    }
    assert!(compared > 40);
}
