//! What the ranks did, and whom they sent to, as the page draws it.

use std::collections::{BTreeMap, HashSet};

use polars::prelude::{DataFrame, PolarsResult};
use serde_json::{Value, json};
use tracewind_sim::Activity;

use crate::results::{counts, ids, reals, texts};

/// About the most bars in one figure.
const BARS: usize = 96;

/// The mean time in each activity, for groups of consecutive ranks of one job.
pub(super) fn by_rank(ranks: &DataFrame) -> PolarsResult<Value> {
    let (jobs, numbers) = (ids(ranks, "job")?, ids(ranks, "rank")?);
    let rows: Vec<usize> = (0..ranks.height()).collect();
    let width = rows.len().div_ceil(BARS).max(1);
    let bars: Vec<_> =
        rows.chunk_by(|&a, &b| jobs[a] == jobs[b]).flat_map(|job| job.chunks(width)).collect();

    let spans: Vec<_> = bars
        .iter()
        .map(|bar| [jobs[bar[0]], numbers[bar[0]], numbers[bar[bar.len() - 1]]])
        .collect();
    let mut series = Vec::new();
    for activity in Activity::ALL {
        let times = reals(ranks, &format!("{activity}_ns"))?;
        let mean = |bar: &&[usize]| {
            (bar.iter().filter_map(|&row| times[row]).sum::<f64>() / bar.len() as f64).round()
        };
        series.push(json!({"name": activity.name().replace('_', "-"), "ns": bars.iter().map(mean).collect::<Vec<_>>()}));
    }
    Ok(json!({"spans": spans, "series": series}))
}

/// For each of `workloads`, the size of a block of ranks and the bytes between any two blocks.
pub(super) fn traffic(table: &DataFrame, workloads: &HashSet<String>) -> PolarsResult<Value> {
    let [from, to, blocks] = ["from_rank", "to_rank", "block"].map(|name| ids(table, name));
    let (from, to, blocks) = (from?, to?, blocks?);
    let (own, collective) = (counts(table, "bytes")?, counts(table, "collective_bytes")?);
    let mut matrices = BTreeMap::<&str, (u32, Vec<[u64; 3]>)>::new();
    for (row, name) in texts(table, "workload")?.iter().enumerate() {
        let Some(name) = name.filter(|&name| workloads.contains(name)) else { continue };
        let block = blocks[row].unwrap_or_default().max(1);
        let [from, to] =
            [from[row], to[row]].map(|rank| u64::from(rank.unwrap_or_default() / block));
        let bytes =
            own[row].unwrap_or_default().saturating_add(collective[row].unwrap_or_default());
        matrices.entry(name).or_insert((block, Vec::new())).1.push([to, from, bytes]);
    }
    let matrix = |(name, (block, cells))| json!({"workload": name, "block": block, "cells": cells});
    Ok(matrices.into_iter().map(matrix).collect())
}
