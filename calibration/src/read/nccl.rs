//! The output of nccl-tests. It lists its ranks, and before release 2.16 does not name its test.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use tracewind_workload::CollectiveKind::*;
use tracewind_workload::{Bytes, Time};

use super::{MOST_RANKS, MOST_TABLES, insert, pattern};
use crate::{Benchmark, Measurements, Setup, Table};

/// The line that begins each test's own output.
pub(super) const MARK: &str = "nThread ";

static RANK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"#\s+Rank\s+([0-9]+)\s.*\bPid\s+[0-9]+\s+on\s+(\S+)"));
/// The size, the count and the type; the reduction and the root where a release has them; and the figures.
static ROW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|\s)([0-9]+)\s+([0-9]+)\s+(u?int8|u?int32|u?int64|half|float|double|bfloat16|f8e\w+)\s+(?:([a-z]+)\s+)?(?:(-1|[0-9]{1,3})\s+)?([0-9].*)",
    )
});

/// What follows the host's name in a line of NCCL's own log.
static LOG: LazyLock<Regex> = LazyLock::new(|| pattern(r":[0-9]+:[0-9]+ \[[0-9]+\] NCCL "));
static START_OF_ROW: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|\s)[0-9]+\s+[0-9]+\s+[a-z]"));

type Run = BTreeMap<Bytes, Time>;

#[derive(Default)]
pub(super) struct Test {
    /// The program, for the test that comes next and for this one.
    announced: Option<String>,
    program: Option<String>,
    line: usize,
    ranks: u32,
    hosts: BTreeSet<String>,
    /// Whether its ranks were divided into groups, each with a collective of its own.
    is_split: bool,
    /// What the rows show it to be.
    shown: Option<Benchmark>,
    /// By type and reduction, the run of the latest cycle.
    runs: BTreeMap<String, Run>,
    earlier_cycles: Vec<Run>,
    /// The part of a row that was printed before NCCL's log broke in.
    begun: String,
}

impl Test {
    pub(super) fn read(
        &mut self,
        into: &mut Measurements,
        name: &str,
        (number, line): (usize, &str),
    ) -> Result<(), String> {
        if let Some((_, program)) = line.split_once("Collective test starting:") {
            self.announced = Some(program.trim().to_owned());
        } else if line.contains(MARK) {
            let program = self.announced.take();
            std::mem::replace(self, Self { program, line: number, ..Self::default() })
                .close(into, name);
            if into.nccl.len() + into.remarks.len() > MOST_TABLES {
                return Err(format!("there are more than {MOST_TABLES} tables and faulty rows"));
            }
        } else if self.line == 0 {
        } else if let Some(found) = RANK.captures(line) {
            let rank = found[1].parse::<u32>().ok().filter(|&rank| rank < MOST_RANKS);
            self.ranks = self
                .ranks
                .max(1 + rank.ok_or_else(|| format!("a job can have at most {MOST_RANKS} ranks"))?);
            self.is_split |= line
                .split_once("Group")
                .is_some_and(|(_, rest)| !rest.trim_start().starts_with('0'));
            self.hosts.insert(found[2].to_owned());
        } else if let Some(row) = self.without_log(line).as_deref().and_then(|it| ROW.captures(it))
        {
            let figures: Vec<_> = row[6].split_whitespace().collect();
            if figures.len() < 3 {
                into.remarks.push(format!("{name}:{number}: the row is cut off, and is left out"));
                return Ok(());
            }
            // A large count has an exponent. Old versions print the largest error there, which is small.
            let mut wrong =
                [3, 7].into_iter().filter_map(|column| figures.get(column)?.parse::<f64>().ok());
            if wrong.any(|wrong| wrong >= 1.0) {
                return Err("the benchmark's own validation has failed".to_owned());
            }
            let figure = |word: &str| {
                word.parse::<f64>()
                    .map_err(|_| format!("`{word:.40}` is not a number such as `1.25`"))
            };
            let (size, count) = (figure(&row[1])?, figure(&row[2])?);
            if count > 0.0 {
                let is_summed = row.get(4).is_some_and(|reduction| reduction.as_str() != "none");
                let is_rooted = row.get(5).is_some_and(|root| root.as_str() != "-1");
                let is_in_blocks = size / count > width(&row[3]);
                let is_checked = [3, 7].map(|column| figures.get(column) != Some(&"N/A"));
                // The two rates of an allreduce differ unless it has two ranks, but low ones are rounded alike.
                let has_one_rate = figures[1] == figures[2];
                let can_tell = self.ranks > 2 && figure(figures[1])? >= 0.1;
                self.shown = match (is_rooted, is_summed, is_in_blocks, is_checked) {
                    (true, true, ..) => Some(Benchmark::Collective(Reduce)),
                    (true, false, false, _) => Some(Benchmark::Collective(Broadcast)),
                    (true, false, true, _) => Some(Benchmark::Collective(Gather)),
                    (false, true, true, _) => Some(Benchmark::Collective(ReduceScatter)),
                    (false, _, false, [false, false]) if has_one_rate => {
                        can_tell.then_some(Benchmark::Ring)
                    }
                    // Neither of these two is checked in place.
                    (false, _, false, [true, false]) if has_one_rate => Some(Benchmark::Ring),
                    (false, false, _, [true, false]) => Some(Benchmark::Collective(Alltoall)),
                    (false, true, false, _) => Some(Benchmark::Collective(Allreduce)),
                    (false, false, _, [false, false]) => None,
                    (false, false, ..) => Some(Benchmark::Collective(Allgather)),
                };
                let run = format!("{} {}", &row[3], row.get(4).map_or("", |it| it.as_str()));
                if self.runs.len() + self.earlier_cycles.len() >= MOST_TABLES {
                    return Err(format!(
                        "there are more than {MOST_TABLES} types, reductions and cycles"
                    ));
                }
                let (run, size) = (self.runs.entry(run).or_default(), size as u64);
                if run.last_key_value().is_some_and(|(last, _)| last.0 >= size) {
                    self.earlier_cycles.push(std::mem::take(run));
                }
                insert(run, size, figure(figures[0])? * 1e-6)?;
            }
        }
        Ok(())
    }

    /// A line with what was `begun` before it, unless NCCL's log breaks into it.
    fn without_log(&mut self, line: &str) -> Option<String> {
        let tag = START_OF_ROW.find(&self.begun).map_or("", |row| self.begun[..row.start()].trim());
        let rest = line.strip_prefix(tag).unwrap_or(line);
        let Some(log) = LOG.find(rest) else {
            let whole = format!("{} {rest}", self.begun);
            self.begun.clear();
            return Some(whole).filter(|_| !line.contains("NCCL "));
        };
        let before = &rest[..log.start()];
        let own = self.hosts.iter().filter_map(|host| before.strip_suffix(&**host));
        let begun =
            format!("{} {}", self.begun, own.min_by_key(|it| it.len()).unwrap_or("").trim());
        if START_OF_ROW.is_match(&begun) {
            self.begun = begun.trim().to_owned();
        }
        None
    }

    pub(super) fn close(self, into: &mut Measurements, name: &str) {
        let named = |program: &str| match program.strip_suffix("_perf").unwrap_or(program) {
            "sendrecv" => Some(Benchmark::Ring),
            "all_reduce" => Some(Benchmark::Collective(Allreduce)),
            "all_gather" => Some(Benchmark::Collective(Allgather)),
            other => other.parse().ok().map(Benchmark::Collective),
        };
        let benchmark = self.program.as_deref().map_or(self.shown, named);
        let nodes = self.hosts.len() as u32;
        let cause = match benchmark {
            _ if self.line == 0 => return,
            _ if self.runs.is_empty() => "has no rows",
            _ if self.is_split => "ran in several groups at once",
            None if self.program.is_none() => {
                "could be one of two without its checks, unless a line such as \
                 `# Collective test starting: all_reduce_perf` goes before it"
            }
            _ if self.ranks < 2 || !self.ranks.is_multiple_of(nodes) => {
                "does not list two or more ranks, and as many on each host"
            }
            None | Some(Benchmark::Collective(Gather | Scatter)) => "is not one that is fitted",
            Some(benchmark) => {
                let ranks = Some(self.ranks);
                let setup = Setup { ranks, nodes: Some(nodes), distance: None };
                let table =
                    |times| Table { source: name.to_owned(), benchmark, ranks, setup, times };
                let runs = self.earlier_cycles.into_iter().chain(self.runs.into_values());
                return into.nccl.extend(runs.map(table));
            }
        };
        into.remarks
            .push(format!("{name}:{}: this test of NCCL {cause}, and is left out", self.line));
    }
}

fn width(element: &str) -> f64 {
    match element {
        "half" | "bfloat16" => 2.0,
        "float" | "int32" | "uint32" => 4.0,
        "double" | "int64" | "uint64" => 8.0,
        _ => 1.0,
    }
}
