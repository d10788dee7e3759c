//! Says in a few lines why a case came out as it did.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use tracewind_workload::Time;

use crate::results::{COMPUTE_BOUND, CallKey, Figures, PATH_PARTS, ties, why_no_winner};

/// A remark names at most so many calls, each with at least this share of the gain.
const MOST_CALLS: usize = 3;
const LEAST_GAIN: f64 = 0.1;

type Row = Map<String, Value>;

/// `rows` are the case's rows of the summary, fastest first, with the columns that only remarks need.
/// `seeds_of` gives the runs of the combination that has some first run.
pub(super) fn remarks<'a>(
    rows: &[Row],
    seeds_of: &dyn Fn(usize) -> &'a [&'a Figures],
) -> Vec<String> {
    let finished: Vec<_> = rows.iter().filter(|row| time(row).is_some()).collect();
    let computation = finished.iter().map(|row| row["computation_share"].as_f64());
    let runs_of = |row: &Row| seeds_of(row["first_run"].as_u64().unwrap_or_default() as usize);
    let runs: Vec<_> = finished.iter().flat_map(|row| runs_of(row)).copied().collect();
    let ranking = match (why_no_winner(rows), rivals(&finished)) {
        (None, Some((best, other))) => {
            [gain(best, other), gain_by_call([best, other].map(runs_of)), sizes(best, other)]
        }
        (why, _) => [why, None, None],
    };
    ranking.into_iter().flatten().chain(caveats(computation, &runs)).collect()
}

/// What holds of runs whatever their order, given each one's share of computation.
pub(super) fn caveats(
    computation: impl Iterator<Item = Option<f64>>,
    runs: &[&Figures],
) -> Vec<String> {
    let overload = "These results rest on the NIC overload model (the nic.overload settings), which is a \
                    stated assumption and not a measurement.";
    let overload = runs.iter().any(|run| run.overloaded > 0.0).then(|| overload.to_owned());
    compute_bound(computation, runs).into_iter().chain(overload).collect()
}

fn time(row: &Row) -> Option<f64> {
    row["completion_time_ns"].as_f64()
}

fn shown(ns: f64) -> Time {
    Time::from_ns(1).scaled(ns)
}

/// The winner, and the baseline or, if those two tie, the slowest.
fn rivals<'a>(finished: &[&'a Row]) -> Option<(&'a Row, &'a Row)> {
    let best = finished.first()?;
    let baseline = finished.iter().find(|row| row["label"] == row["baseline"]);
    let other = baseline.into_iter().chain(finished.last()).find(|row| !ties(best, row))?;
    Some((best, other))
}

/// A setting such as a share of failed routers can make a machine size itself anew, which may be the real cause.
fn sizes(best: &Row, other: &Row) -> Option<String> {
    let [own, others] = [best, other].map(|row| row["nodes"].as_u64());
    (own? != others? && best.get("machine") == other.get("machine")).then(|| {
        format!(
            "The two machines also differ in size: {} nodes against {}.",
            best["nodes"], other["nodes"]
        )
    })
}

/// In which calls the winner gained, from the runs of the winner and those of its rival.
fn gain_by_call(seeds: [&[&Figures]; 2]) -> Option<String> {
    let (mut calls, mut times) = (BTreeMap::<&CallKey, [f64; 2]>::new(), [0.0; 2]);
    for (side, runs) in seeds.into_iter().enumerate() {
        for run in runs {
            times[side] += run.completion / runs.len() as f64;
            for call in &run.calls {
                calls.entry(&call.key).or_default()[side] += call.critical? / runs.len() as f64;
            }
        }
    }
    // Where the paths run through different jobs, their calls cannot be set side by side.
    let jobs = |side: usize| {
        let on_path = calls.iter().filter(move |(_, times)| times[side] > 0.0);
        on_path.map(|(key, _)| key.0).collect::<BTreeSet<_>>()
    };
    if jobs(0) != jobs(1) {
        return None;
    }
    let gained = |[own, other]: [f64; 2]| other - own;
    let mut calls: Vec<_> =
        calls.into_iter().filter(|it| gained(it.1) >= LEAST_GAIN * gained(times)).collect();
    calls.sort_by(|a, b| gained(b.1).total_cmp(&gained(a.1)));
    let has_jobs = seeds[0].first()?.jobs.len() > 1;
    let describe = |&((job, operation, site), [own, other]): &(&CallKey, [f64; 2])| {
        let site = site.as_ref().map_or(String::new(), |site| format!(" at {site}"));
        let job = if has_jobs { format!(" of job {job}") } else { String::new() };
        format!(
            "{operation}{site}{job}: {:.2} of the critical path against {:.2}",
            shown(own),
            shown(other)
        )
    };
    let named: Vec<_> = calls.iter().take(MOST_CALLS).map(describe).collect();
    let in_named: f64 = calls.iter().take(MOST_CALLS).map(|it| gained(it.1)).sum();
    let is_more = in_named > (1.0 + LEAST_GAIN) * gained(times);
    let moved = if is_more { " Some of that time moves elsewhere on the path." } else { "" };
    (!named.is_empty())
        .then(|| format!("Among the calls it gains most in {}.{moved}", named.join("; then in ")))
}

/// In which part of the critical path the winner gained.
fn gain(best: &Row, other: &Row) -> Option<String> {
    let parts = PATH_PARTS
        .iter()
        .map(|&(column, name)| Some((name, best[column].as_f64()?, other[column].as_f64()?)));
    let parts = parts.collect::<Option<Vec<_>>>()?.into_iter();
    let (part, own, others) = parts.max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)))?;
    Some(format!(
        "{} gains {:.2} on {}{}, most in {part}: {:.2} of the critical path against {:.2}.",
        best["label"].as_str()?,
        shown(time(other)? - time(best)?),
        other["label"].as_str()?,
        if other["within_noise_of_best"] == true { " (within noise)" } else { "" },
        shown(own),
        shown(others),
    ))
}

/// The computation on a critical path bounds what a network can gain, and not what it can lose.
fn compute_bound(shares: impl Iterator<Item = Option<f64>>, runs: &[&Figures]) -> Option<String> {
    let is_mix = runs.iter().any(|run| run.jobs.len() > 1);
    let has_graphs = runs.iter().any(|run| run.has_graphs);
    let has_queued = runs.iter().flat_map(|run| &run.jobs).any(|job| job.wait > 0.0);
    let order = if has_graphs { "with its operations in this order, " } else { "" };
    let least = shares.collect::<Option<Vec<_>>>()?.into_iter().reduce(f64::min)?;
    let (job, time) =
        if is_mix { ("The job that ends last", "the run's time") } else { ("The job", "its time") };
    if least < COMPUTE_BOUND {
        return None;
    }
    if runs.iter().all(|run| run.messages == 0) {
        return Some("No rank sends a message, so no network can matter.".to_owned());
    }
    let (verdict, advice) = match runs.iter().all(|run| run.is_compute_bound) {
        true => ("is compute-bound", " The setting compute.scale=0 leaves only the communication."),
        false => ("mostly computes or pauses", ""),
    };
    if has_queued {
        return Some(format!(
            "{job} {verdict} here. But jobs waited for nodes, which a quicker network may free earlier.{advice}"
        ));
    }
    let most = runs.iter().filter_map(|run| run.communication_share()).fold(0.0, f64::max);
    Some(format!(
        "{job} {verdict} here: {order}no network could save more than {:.1}% of {time}, though a slower or more \
         congested one could still cost much more.{advice}",
        (most * 1000.0).ceil() / 10.0
    ))
}
