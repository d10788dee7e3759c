//! Compares what the readers of training traces count with the reference table of the samples.

use std::collections::HashMap;
use std::path::Path;

use crate::input::{File, Input};

/// Columns that describe `ctrl_deps`, which are not read, or that are zero if a file can be ordered at all.
const NOT_COUNTED: [&str; 5] =
    ["ctrl_deps", "dangling_data_deps", "dangling_ctrl_deps", "stuck_data", "stuck_data_and_ctrl"];

#[derive(Default)]
pub(crate) struct Counts(HashMap<String, f64>);

impl Counts {
    pub(crate) fn add(&mut self, column: &str, count: u64) {
        *self.0.entry(column.to_owned()).or_default() += count as f64;
    }

    pub(crate) fn raise(&mut self, column: &str, to: u64) {
        let value = self.0.entry(column.to_owned()).or_default();
        *value = value.max(to as f64);
    }

    pub(crate) fn timed(&mut self, column: &str, microseconds: &str, nanoseconds: u64) {
        self.add(column, 1);
        *self.0.entry(microseconds.to_owned()).or_default() += nanoseconds as f64 / 1e3;
    }

    pub(crate) fn call(&mut self, name: &str, bytes: u64) {
        let name = name.replace("alltoall", "allto_all").replacen("all", "all_", 1);
        self.add(
            &if ["send", "recv"].contains(&&*name) { format!("{name}s") } else { name.clone() },
            1,
        );
        self.add(&format!("{name}_bytes"), bytes);
    }
}

/// Checks each row whose sample is of this format.
pub(crate) fn check(
    format: &str,
    is_of: impl Fn(&File, &str) -> bool,
    count: impl Fn(&File, &mut Counts),
) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/samples/public/ai");
    let table = std::fs::read_to_string(root.join("truth.csv")).unwrap();
    let mut rows = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let (columns, mut checked) = (rows.next().unwrap(), 0);
    for row in rows.filter(|row| row[0].starts_with(format)) {
        let mut counts = Counts::default();
        for entry in std::fs::read_dir(root.join(row[0])).unwrap() {
            let files =
                match Input::open(&entry.unwrap().path(), &Default::default(), |_| true).unwrap() {
                    Input::File(file) => vec![file],
                    Input::Folder(files) => files,
                };
            for file in files.iter().filter(|file| is_of(file, row[1])) {
                counts.add("ranks", 1);
                count(file, &mut counts);
            }
        }
        for (column, expected) in
            columns.iter().zip(&row).skip(2).filter(|(column, _)| !NOT_COUNTED.contains(column))
        {
            let counted = counts.0.get(*column).map_or(0.0, |count| count.round());
            assert_eq!(counted.to_string(), *expected, "{column} of {} in {}", row[1], row[0]);
        }
        checked += 1;
    }
    assert!(checked >= 8);
}
