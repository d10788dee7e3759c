//! The tables in the programs that users open them with.

use std::process::Command;

use crate::support::{SMALL_SHIFT, Scratch, assert_mentions, repository, succeed};

#[test]
#[ignore = "needs Python with Polars, pandas and DuckDB"]
fn filters_and_joins_give_the_same_rows_in_polars_pandas_and_duckdb() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "compare {SMALL_SHIFT} --routing minimal,valiant --seeds 2 --set statistics.link_series=true --messages --out study"
    ));
    scratch.ok("curve uniform --loads 0.1,0.9 --out curve");
    scratch.ok("inspect gen:alltoall,ranks=200 --out inspection");

    // The changelog's recipe, on a folder of the first release.
    for entry in std::fs::read_dir(repository().join("tests/results-v1")).unwrap().flatten() {
        scratch.write(
            &format!("results/{}", entry.file_name().display()),
            std::fs::read(entry.path()).unwrap(),
        );
    }
    let changelog = std::fs::read_to_string(repository().join("CHANGELOG.md")).unwrap();
    let recipe = changelog.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    succeed(Command::new("python3").args(["-c", recipe]).current_dir(scratch.path("")));
    scratch.ok("report results");

    let mut check = Command::new("python3");
    check.arg(repository().join("tests/parquet_readers.py")).current_dir(scratch.path(""));
    let printed = succeed(check.args(["study", "curve", "inspection", "results"]));
    // Four runs of 72 messages each, and every pair of 200 ranks.
    assert_mentions(
        &printed,
        &["study/messages.parquet: 288 rows", "inspection/traffic.parquet: 39800 rows"],
    );
}
