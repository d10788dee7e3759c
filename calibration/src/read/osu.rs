//! The headings of the OSU micro-benchmarks, from release 3 to 7.

use tracewind_workload::CollectiveKind::*;

use super::{Heading, LARGEST_WINDOW, MOST_RANKS, Unit, count_after};
use crate::Benchmark;

/// Only `osu_mbw_mr` prints its window.
const WINDOW: u32 = 64;

/// Reads a title such as `OSU MPI-CUDA Latency Test v7.2`. The inner value is `None` for other benchmarks.
pub(super) fn title(comment: &str) -> Option<Option<Heading>> {
    let (library, rest) = comment.strip_prefix("OSU ")?.split_once(' ')?;
    let (name, after) = rest.split_once(" Test").unwrap_or((rest, ""));
    let benchmark = match name {
        // The one-sided benchmarks have the same names, after `MPI_Put` or `MPI_Get`.
        _ if library.split('-').next() != Some("MPI") || after.contains("Persistent") => {
            return Some(None);
        }
        "Latency" => Benchmark::PingPong,
        "Bandwidth" | "Multiple Bandwidth / Message Rate" => Benchmark::Stream(WINDOW),
        "Bi-Directional Bandwidth" => Benchmark::TwoWayStream(WINDOW),
        "Allreduce Latency" => Benchmark::Collective(Allreduce),
        "Allgather Latency" => Benchmark::Collective(Allgather),
        "All-to-All Personalized Exchange Latency" => Benchmark::Collective(Alltoall),
        "Broadcast Latency" => Benchmark::Collective(Broadcast),
        "Reduce Latency" => Benchmark::Collective(Reduce),
        "Gather Latency" => Benchmark::Collective(Gather),
        "Scatter Latency" => Benchmark::Collective(Scatter),
        _ => return Some(None),
    };
    let is_rate = benchmark.streamed(2).is_some();
    Some(Some(Heading {
        benchmark,
        ranks: benchmark.is_of_pairs().then_some(2),
        waiting: 0,
        column: Some(1),
        unit: if is_rate { Unit::MegabytesPerSecond } else { Unit::Microseconds },
        is_on_gpus: ["-CUDA", "-ROCM", "-OPENACC", "-SYCL"].iter().any(|it| library.ends_with(it)),
        is_unsorted: false,
    }))
}

/// Reads `[ pairs: 4 ] [ window size: 64 ]`, and where the buffers were. Collectives and release 7.5 do not say that.
pub(super) fn amend(heading: &mut Heading, comment: &str) -> Result<(), String> {
    if comment.contains("Buffer on") {
        heading.is_on_gpus = comment.contains("DEVICE") || comment.contains("MANAGED");
    }
    if let Some(pairs) = count_after(comment, "[ pairs:", MOST_RANKS / 2)? {
        if comment.contains("varied") {
            return Err("the window varies: run osu_mbw_mr without -V".to_owned());
        }
        heading.ranks = Some(2 * pairs);
    }
    if let Some(window) = count_after(comment, "[ window size:", LARGEST_WINDOW)? {
        heading.benchmark = Benchmark::Stream(window);
    }
    Ok(())
}
