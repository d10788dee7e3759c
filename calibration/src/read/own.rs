//! The lines of the program that `tracewind calibrate` launches, `recorder/c/calibrate.c`.

use tracewind_workload::Bytes;

use super::{LARGEST_WINDOW, MOST_RANKS, insert};
use crate::{Benchmark, Distance, Measurements, Setup, Table};

/// What begins each line. A launcher may put a tag before it.
pub(super) const MARK: &str = "tracewind-calibrate ";

pub(super) fn read(
    into: &mut Measurements,
    source: &str,
    report: &str,
    setup: Setup,
) -> Result<(), String> {
    let unknown = || format!("`{report:.80}` is not a report of the measuring program");
    let count = |word: &str, most| {
        word.parse::<u32>().ok().filter(|it| (1..=most).contains(it)).ok_or_else(unknown)
    };
    let distance = |path: &str| match path {
        "memory" => Ok(Distance::Node),
        "network" => {
            Ok(setup.distance.filter(|it| *it > Distance::Node).unwrap_or(Distance::Switch))
        }
        _ => Err(unknown()),
    };
    match report.split_whitespace().collect::<Vec<_>>()[..] {
        ["library", name] => into.library = Some(name.parse().map_err(|_| unknown())?),
        ["ranks", ranks] => into.node_ranks = Some(count(ranks, MOST_RANKS)?),
        [path, "eager", size] => {
            into.eager_limits.insert(distance(path)?, Bytes(size.parse().map_err(|_| unknown())?));
        }
        [path, what, ranks, size, seconds] => {
            let benchmark = match (what, what.strip_prefix("stream-")) {
                ("ping-pong", _) => Benchmark::PingPong,
                ("ring", _) => Benchmark::Ring,
                (_, Some(window)) => Benchmark::Stream(count(window, LARGEST_WINDOW)?),
                _ => Benchmark::Collective(what.parse().map_err(|_| unknown())?),
            };
            let ranks = Some(count(ranks, MOST_RANKS)?);
            let setup = Setup { ranks, nodes: None, distance: Some(distance(path)?) };
            let (size, seconds) =
                size.parse().ok().zip(seconds.parse().ok()).ok_or_else(unknown)?;
            // A table's sizes come one after another, and rise.
            let goes_on = into.tables.last().is_some_and(|it| {
                (&*it.source, it.benchmark, it.setup) == (source, benchmark, setup)
                    && it.times.keys().next_back() < Some(&Bytes(size))
            });
            if !goes_on {
                let (source, times) = (source.to_owned(), Default::default());
                into.tables.push(Table { source, benchmark, ranks, setup, times });
            }
            let last = into.tables.len() - 1;
            insert(&mut into.tables[last].times, size, seconds)?;
        }
        _ => return Err(unknown()),
    }
    Ok(())
}
