//! Says in a few lines why a case came out as it did.

use serde_json::{Map, Value};
use tracewind_workload::Time;

use crate::results::{PATH_PARTS, TIE, why_no_winner};

/// With this much computation on every critical path, a job is compute-bound.
const COMPUTE_BOUND: f64 = 0.8;

type Row = Map<String, Value>;

/// `rows` are the case's rows of the summary, fastest first, with the columns that only remarks need.
pub(super) fn remarks(rows: &[Row]) -> Vec<String> {
    let finished: Vec<_> = rows.iter().filter(|row| time(row).is_some()).collect();
    let computation = finished.iter().map(|row| row["computation_share"].as_f64());
    let overloaded = finished.iter().any(|row| row["overloaded_ns"].as_f64() > Some(0.0));
    let ranking = why_no_winner(rows).or_else(|| gain(&finished));
    ranking.into_iter().chain(caveats(computation, overloaded)).collect()
}

/// What holds of runs whatever their order, given each one's share of computation.
pub(super) fn caveats(
    computation: impl Iterator<Item = Option<f64>>,
    overloaded: bool,
) -> impl Iterator<Item = String> {
    let overload = "These results rest on the NIC overload model (the nic.overload settings), which is a \
                    stated assumption and not a measurement.";
    compute_bound(computation).into_iter().chain(overloaded.then(|| overload.to_owned()))
}

fn time(row: &Row) -> Option<f64> {
    row["completion_time_ns"].as_f64()
}

/// Where on the critical path the winner gained on the baseline, or on the slowest if those two tie.
fn gain(finished: &[&Row]) -> Option<String> {
    let best = finished.first()?;
    let baseline = finished.iter().find(|row| row["label"] == row["baseline"]);
    let tied = time(best)? * (1.0 + TIE);
    let other = baseline.into_iter().chain(finished.last()).find(|row| time(row) > Some(tied))?;
    let parts = PATH_PARTS
        .iter()
        .map(|&(column, name)| Some((name, best[column].as_f64()?, other[column].as_f64()?)));
    let parts = parts.collect::<Option<Vec<_>>>()?.into_iter();
    let (part, own, others) = parts.max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)))?;
    let shown = |ns| Time::from_ns(1).scaled(ns);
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
fn compute_bound(shares: impl Iterator<Item = Option<f64>>) -> Option<String> {
    let least = shares.collect::<Option<Vec<_>>>()?.into_iter().reduce(f64::min)?;
    (least >= COMPUTE_BOUND).then(|| {
        format!(
            "The job is compute-bound here: no network could save more than {:.1}% of its time, though a \
             slower or more congested one could still cost much more. The setting compute.scale=0 leaves \
             only the communication.",
            ((1.0 - least) * 1000.0).ceil() / 10.0
        )
    })
}
