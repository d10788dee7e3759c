//! Says in a few lines why a case came out as it did.

use tracewind_workload::Time;

use super::summary::{Case, Entry};
use crate::results::{Figures, PATH_PARTS};

/// With less communication than this on every critical path, a job is compute-bound.
const COMPUTE_BOUND: f64 = 0.2;
/// Times closer than this are a tie.
const TIE: f64 = 0.005;
/// The position of queueing in [`PATH_PARTS`].
const QUEUEING: usize = 4;

impl Case<'_> {
    pub(super) fn remarks(&self) -> Vec<String> {
        let finished: Vec<_> = self.entries.iter().filter(|entry| entry.time.is_some()).collect();
        let overloaded =
            finished.iter().any(|entry| entry.mean(|it| Some(it.overloaded)) > Some(0.0));
        let overload = "These results rest on the NIC overload model (the nic.overload settings), which is a \
                        stated assumption and not a measurement.";
        let remarks = [self.gain(&finished), compute_bound(&finished).or_else(|| tie(&finished))];
        remarks.into_iter().flatten().chain(overloaded.then(|| overload.to_owned())).collect()
    }

    /// Where on the critical path the winner gained on the baseline, or on the slowest if those two tie.
    fn gain(&self, finished: &[&Entry]) -> Option<String> {
        let best = finished.first()?;
        let other = [&self.entries[self.baseline], finished.last()?]
            .into_iter()
            .find(|it| differ(best, it))?;
        let gains = (0..PATH_PARTS.len())
            .map(|index| Some((index, part(other, index)? - part(best, index)?)));
        let (index, _) =
            gains.collect::<Option<Vec<_>>>()?.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let noise = best.speedup(other)?.within_noise() == Some(true);
        Some(format!(
            "{} gains {:.2} on {}{}, most in {}: {:.2} of the critical path against {:.2}.",
            best.name,
            time(other.time?.value - best.time?.value),
            other.name,
            if noise { " (within noise)" } else { "" },
            PATH_PARTS[index].1,
            time(part(best, index)?),
            time(part(other, index)?),
        ))
    }
}

fn time(ns: f64) -> Time {
    Time::from_ns(1).scaled(ns)
}

fn part(entry: &Entry, index: usize) -> Option<f64> {
    entry.mean(|figures| Some(figures.path?[index]))
}

fn differ(best: &Entry, other: &Entry) -> bool {
    best.time.zip(other.time).is_some_and(|(best, other)| other.value > best.value * (1.0 + TIE))
}

fn compute_bound(finished: &[&Entry]) -> Option<String> {
    let shares = finished.iter().map(|entry| entry.mean(Figures::communication_share));
    let most = shares.collect::<Option<Vec<_>>>()?.into_iter().reduce(f64::max)?;
    (most < COMPUTE_BOUND && finished[0].time?.value > 0.0).then(|| {
        format!(
            "The job is compute-bound: communication is at most {:.1}% of its critical path, so the network can \
             change little. The setting compute.scale=0 leaves only the communication.",
            most * 100.0
        )
    })
}

fn tie(finished: &[&Entry]) -> Option<String> {
    let [best, .., worst] = finished else { return None };
    let share = part(worst, QUEUEING)? / worst.time?.value.max(f64::MIN_POSITIVE);
    (!differ(best, worst)).then(|| {
        format!(
            "These tie to within {}%. Queueing in the network is {:.1}% of the critical path.",
            TIE * 100.0,
            share * 100.0
        )
    })
}
