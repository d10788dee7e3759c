//! Means over seeds, intervals, and speed-ups against the baseline.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use super::Plan;
use super::plan::Run;
use super::store::Ending;
use crate::results::{Figures, PATH_PARTS, Table, table};

/// A mean, with the ends of its 95% interval if there was more than one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mean {
    pub(super) value: f64,
    interval: Option<(f64, f64)>,
}

impl Mean {
    /// By Student's t.
    fn of(values: &[f64]) -> Option<Self> {
        let (count, value) = (values.len() as f64, values.mean());
        let interval = StudentsT::new(0.0, 1.0, count - 1.0).ok().map(|student| {
            let half = student.inverse_cdf(0.975) * values.std_dev() / count.sqrt();
            (value - half, value + half)
        });
        (count > 0.0).then_some(Self { value, interval })
    }

    /// The geometric mean, so that the ratio of a to b is the inverse of that of b to a.
    fn of_ratios(ratios: &[f64]) -> Option<Self> {
        let logs = Self::of(&ratios.iter().map(|ratio| ratio.ln()).collect::<Vec<_>>())?;
        Some(Self {
            value: logs.value.exp(),
            interval: logs.interval.map(|(low, high)| (low.exp(), high.exp())),
        })
    }

    /// Whether a ratio cannot be told from 1. One seed cannot say.
    pub(super) fn within_noise(self) -> Option<bool> {
        self.interval.map(|(low, high)| low <= 1.0 && 1.0 <= high)
    }
}

/// `a / b`, where two times of zero are equal.
fn ratio(a: f64, b: f64) -> Option<f64> {
    if a == b { Some(1.0) } else { (a > 0.0 && b > 0.0).then(|| a / b) }
}

/// The runs that differ only by their seed.
pub(super) struct Entry<'a> {
    pub(super) name: String,
    /// The number of the first, and that run.
    first: (usize, &'a Run),
    runs: u32,
    /// By repetition, those that finished.
    finished: BTreeMap<usize, &'a Figures>,
    pub(super) time: Option<Mean>,
}

impl Entry<'_> {
    /// The mean of a figure, if every finished run has it.
    pub(super) fn mean(&self, figure: impl Fn(&Figures) -> Option<f64>) -> Option<f64> {
        let values: Vec<_> =
            self.finished.values().map(|figures| figure(figures)).collect::<Option<_>>()?;
        (!values.is_empty()).then(|| values.mean())
    }

    /// How many times faster this is than `other`, seed by seed.
    pub(super) fn speedup(&self, other: &Self) -> Option<Mean> {
        let pairs = self
            .finished
            .iter()
            .filter_map(|(seed, own)| ratio(other.finished.get(seed)?.completion, own.completion));
        Mean::of_ratios(&pairs.collect::<Vec<_>>())
    }
}

/// Entries that are ranked against each other: one workload, and one value on each axis that the baseline leaves open.
pub(super) struct Case<'a> {
    name: String,
    /// Fastest first, and those without a result last.
    pub(super) entries: Vec<Entry<'a>>,
    /// A position in `entries`.
    pub(super) baseline: usize,
}

impl Plan<'_> {
    pub(super) fn cases<'a>(&'a self, endings: &'a [Ending]) -> Vec<Case<'a>> {
        let compared = |axis: usize| {
            self.baseline.is_empty() || self.baseline.iter().any(|&(own, _)| own == axis)
        };
        let mut cases = BTreeMap::<_, BTreeMap<_, Entry>>::new();
        for (number, (run, ending)) in self.runs.iter().zip(endings).enumerate() {
            let fixed: Vec<_> =
                run.picks.iter().enumerate().filter(|&(axis, _)| !compared(axis)).collect();
            let entry =
                cases.entry((run.mix, fixed)).or_default().entry(&run.picks).or_insert_with(|| {
                    Entry {
                        name: self.name(run, compared),
                        first: (number, run),
                        runs: 0,
                        finished: BTreeMap::new(),
                        time: None,
                    }
                });
            entry.runs += 1;
            entry.finished.extend(ending.iter().map(|figures| (run.repetition, figures)));
        }

        let case = |entries: BTreeMap<_, Entry<'a>>| {
            let mut entries: Vec<_> = entries.into_values().collect();
            let named = |entry: &&Entry| {
                self.baseline.iter().all(|&(axis, pick)| entry.first.1.picks[axis] == pick)
            };
            // A baseline routing may be one of another machine's family.
            let (baseline, run) = entries.iter().find(named).unwrap_or(&entries[0]).first;
            for entry in &mut entries {
                entry.time =
                    Mean::of(&entry.finished.values().map(|it| it.completion).collect::<Vec<_>>());
            }
            let time = |entry: &Entry| entry.time.map_or(f64::INFINITY, |time| time.value);
            entries.sort_by(|a, b| time(a).total_cmp(&time(b)));
            let parts =
                [self.study.mixes[run.mix].name.clone(), self.label(run, |axis| !compared(axis))];
            Case {
                name: parts
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .collect::<Vec<_>>()
                    .join(" · "),
                baseline: entries
                    .iter()
                    .position(|entry| entry.first.0 == baseline)
                    .unwrap_or_default(),
                entries,
            }
        };
        cases.into_values().map(case).collect()
    }

    /// The `summary` table.
    pub(super) fn summary(&self, cases: &[Case]) -> Table {
        let mut rows = Vec::new();
        for (number, case) in (0u32..).zip(cases) {
            for (place, entry) in case.entries.iter().enumerate() {
                let against = |other: usize| entry.speedup(&case.entries[other]);
                let noise = |other: usize| {
                    against(other).filter(|_| other != place).and_then(Mean::within_noise)
                };
                rows.push((
                    number,
                    case,
                    place,
                    entry,
                    against(case.baseline),
                    [case.baseline, 0].map(noise),
                ));
            }
        }
        let names = table!(&(number, case, place, entry, ..) in rows =>
            "case": number,
            "case_name": case.name.clone(),
            "place": place as u32 + 1,
            "label": entry.name.clone(),
        );
        let mut figures = table!(&(_, case, _, entry, speedup, [noise, noise_of_best]) in rows =>
            "first_run": entry.first.0 as u32,
            "seeds": entry.finished.len() as u32,
            "failed": entry.runs - entry.finished.len() as u32,
            "completion_time_ns": entry.time.map(|time| time.value),
            "completion_time_low_ns": entry.time.and_then(|time| Some(time.interval?.0)),
            "completion_time_high_ns": entry.time.and_then(|time| Some(time.interval?.1)),
            "ratio_to_best": entry.time.zip(case.entries[0].time).and_then(|(own, best)| ratio(own.value, best.value)),
            "baseline": case.entries[case.baseline].name.clone(),
            "speedup": speedup.map(|it| it.value),
            "speedup_low": speedup.and_then(|it| Some(it.interval?.0)),
            "speedup_high": speedup.and_then(|it| Some(it.interval?.1)),
            "within_noise": noise,
            "within_noise_of_best": noise_of_best,
            "communication_share": entry.mean(Figures::communication_share),
            "nonminimal_share": entry.mean(|it| Some(it.nonminimal_share())),
            "slowdown": entry.mean(|it| entry.first.1.replay.slowdown(it)),
        );
        for (index, (name, _)) in PATH_PARTS.into_iter().enumerate() {
            figures.push(name, rows.iter().map(|row| row.3.mean(|it| Some(it.path?[index]))));
        }
        names
            .beside(self.identity(&rows.iter().map(|row| row.3.first.1).collect::<Vec<_>>()))
            .beside(figures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        // The standard deviation is the root of 2.5, and tables give t = 2.776 for four degrees of freedom.
        let Mean { value, interval } = Mean::of(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        let half = 2.776 * (2.5_f64 / 5.0).sqrt();
        let (low, high) = interval.unwrap();
        assert_eq!(value, 3.0);
        assert!((low - (3.0 - half)).abs() < 1e-3 && (high - (3.0 + half)).abs() < 1e-3);
        assert_eq!(Mean::of(&[7.0]), Some(Mean { value: 7.0, interval: None }));
        assert_eq!(Mean::of(&[]), None);
    }

    #[test]
    fn a_ratio_is_within_noise_when_its_interval_holds_one() {
        let noise = |ratios: &[f64]| Mean::of_ratios(ratios).unwrap().within_noise();
        assert_eq!(noise(&[2.0, 0.5]), Some(true));
        assert_eq!(noise(&[1.0, 1.0, 1.0]), Some(true));
        assert_eq!(noise(&[1.010, 1.011, 1.012]), Some(false));
        assert_eq!(noise(&[3.0]), None);
    }
}
