//! The varied settings whose values are numbers, so that the page can plot a curve along each.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use tracewind_workload::{Bandwidth, Bytes, Time};

/// A kind of quantity, and how to read one in its smallest unit.
type Reader = (&'static str, fn(&str) -> Option<f64>);

const READERS: [Reader; 4] = [
    ("number", |text| text.parse().ok()),
    ("time", |text| text.parse().ok().map(Time::as_ns)),
    ("size", |text| text.parse().ok().map(|Bytes(bytes)| bytes as f64)),
    ("rate", |text| text.parse().ok().map(Bandwidth::bytes_per_second)),
];

/// For each such setting of the `summary`: its key, its kind of quantity, and the number that each value stands for.
pub(super) fn numeric(summary: &[Map<String, Value>]) -> Vec<Value> {
    // Only a setting's column has a dot in its name.
    let keys = summary.iter().take(1).flat_map(Map::keys).filter(|key| key.contains('.'));
    let axis = |key: &String| {
        let texts: BTreeSet<_> = summary.iter().filter_map(|row| row.get(key)?.as_str()).collect();
        READERS.into_iter().find_map(|(kind, read)| {
            let number = |&text: &&str| {
                Some((text.to_owned(), read(text).filter(|it| it.is_finite())?.into()))
            };
            let values: Map<_, _> = texts.iter().map(number).collect::<Option<_>>()?;
            Some(json!({"key": key, "kind": kind, "values": values}))
        })
    };
    keys.filter_map(axis).collect()
}
