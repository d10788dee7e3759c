//! The headings of the Intel MPI Benchmarks.

use tracewind_workload::CollectiveKind::*;

use super::{Heading, MOST_RANKS, Unit, count_after};
use crate::Benchmark;

const WINDOW: u32 = 64;

/// Reads a title such as `Benchmarking PingPong`. The inner value is `None` for other benchmarks.
pub(super) fn title(comment: &str) -> Option<Option<Heading>> {
    let benchmark = match comment.strip_prefix("Benchmarking ")? {
        "PingPong" | "PingPongSpecificSource" | "PingPongAnySource" => Benchmark::PingPong,
        "PingPing" | "PingPingSpecificSource" | "PingPingAnySource" | "Sendrecv" => Benchmark::Ring,
        "Uniband" => Benchmark::Stream(WINDOW),
        "Biband" => Benchmark::TwoWayStream(WINDOW),
        "Allreduce" => Benchmark::Collective(Allreduce),
        "Allgather" => Benchmark::Collective(Allgather),
        "Alltoall" => Benchmark::Collective(Alltoall),
        "Bcast" => Benchmark::Collective(Broadcast),
        "Reduce" => Benchmark::Collective(Reduce),
        "Gather" => Benchmark::Collective(Gather),
        "Scatter" => Benchmark::Collective(Scatter),
        _ => return Some(None),
    };
    let is_rate = benchmark.streamed(2).is_some();
    // Its megabyte has 2²⁰ bytes in old releases and 10⁶ in new ones, so that column is not read.
    let unit = if is_rate { Unit::MessagesPerSecond } else { Unit::Microseconds };
    Some(Some(Heading {
        benchmark,
        ranks: None,
        waiting: 0,
        column: None,
        unit,
        is_on_gpus: false,
        is_unsorted: true,
    }))
}

/// Reads `#processes = 2`, `( 46 additional processes waiting in MPI_Barrier)`, and the names of the columns.
pub(super) fn amend(heading: &mut Heading, comment: &str) -> Result<(), String> {
    heading.ranks = count_after(comment, "#processes =", MOST_RANKS)?.or(heading.ranks);
    if comment.contains("additional process") {
        heading.waiting = count_after(comment, "(", MOST_RANKS)?.unwrap_or(0);
    }
    if comment.starts_with("bytes ") {
        let names: &[&str] = match heading.unit {
            Unit::Microseconds => &["t[usec]", "t_avg[usec]"],
            _ => &["Msg/sec"],
        };
        let column = comment.split(' ').position(|name| names.contains(&name));
        heading.column =
            Some(column.ok_or_else(|| format!("there is no column `{}`", names.join("` or `")))?);
    }
    Ok(())
}
