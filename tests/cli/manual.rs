//! Runs the README's and the manual's examples.
//!
//! A page's blocks run in order in an empty folder that has `traces`, `studies` and `fixtures`.
//! Blocks marked `sh` or `python` run, one marked `toml file=NAME` becomes that file, and `sh no-run` is only shown.
//! A block marked `text output` has lines that the block before it prints. Every block that prints anything has one.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{PROGRAM, Scratch, repository, succeed};

/// The program is built already, and the tests are running.
const CARGO: &str =
    r#"cargo() { if [ "${*:1:3}" = "run --release --" ]; then shift 3; tracewind "$@"; fi; }"#;

#[test]
#[cfg(unix)]
#[ignore = "needs Python with Polars, pandas and DuckDB"]
fn the_manuals_examples_run() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages
        .filter(|page| page.extension().is_some_and(|it| it == "md"))
        .chain([repository().join("README.md")]);
    let path = format!(
        "{}:{}",
        Path::new(PROGRAM).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut blocks = 0;
    for page in pages {
        let scratch = Scratch::new();
        for name in ["traces", "studies", "fixtures"] {
            std::os::unix::fs::symlink(repository().join(name), scratch.path(name)).unwrap();
        }
        let (mut printed, mut is_unchecked) = (String::new(), false);
        for block in fs::read_to_string(&page).unwrap().split("\n```").skip(1).step_by(2) {
            let (kind, text) = block.split_once('\n').unwrap_or_default();
            assert!(
                !is_unchecked || kind == "text output",
                "{}: nothing checks\n{printed}",
                page.display()
            );
            is_unchecked = false;
            if kind == "text output" {
                let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
                let mut lines = printed.lines().map(words);
                for line in text.lines().map(words).filter(|line| line != "...") {
                    assert!(
                        lines.any(|it| it == line),
                        "{}: `{line}` is not in\n{printed}",
                        page.display()
                    );
                }
            }
            let (program, script) = match (kind, kind.split_once(" file=")) {
                (_, Some((_, name))) => {
                    scratch.write(name, format!("{text}\n"));
                    continue;
                }
                ("sh", _) => ("bash", format!("set -euo pipefail\n{CARGO}\n{text}")),
                ("python", _) => ("python3", text.to_owned()),
                _ => continue,
            };
            println!("{}:\n{text}", page.display());
            printed = succeed(
                Command::new(program)
                    .args(["-c", &script])
                    .current_dir(scratch.path(""))
                    .env("PATH", &path),
            );
            is_unchecked = !printed.trim().is_empty();
            blocks += 1;
        }
        assert!(!is_unchecked, "{}: nothing checks\n{printed}", page.display());
    }
    assert!(blocks > 10, "only {blocks} blocks were found");
}

#[test]
fn the_manual_has_every_column_of_every_table() {
    let scratch = Scratch::new();
    scratch.ok("run gen:alltoall,ranks=4 --out run --messages");
    scratch.ok("curve uniform --loads 0.1 --nodes 4 --out curve");
    let manual = fs::read_to_string(repository().join("docs/results.md")).unwrap();
    for entry in
        ["run", "curve"].into_iter().flat_map(|folder| fs::read_dir(scratch.path(folder)).unwrap())
    {
        let path = entry.unwrap().path();
        let Some(table) = path.to_str().unwrap().strip_suffix(".parquet") else { continue };
        for column in scratch.frame(table).get_column_names() {
            assert!(
                manual.contains(&format!("`{column}`")),
                "`{column}` of {table} is not in docs/results.md"
            );
        }
    }
}
