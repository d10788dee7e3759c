//! The ranking of a study's machines and policies over all its workloads.

use std::collections::BTreeMap;

use polars::prelude::{DataFrame, PolarsResult};

use super::Plan;
use super::plan::Run;
use super::statistics::intervals;
use crate::results::{Figures, ids, reals, table};

/// The runs that differ only by workload and seed.
struct Contender<'a> {
    /// One on the largest machine that it needed.
    largest: &'a Run,
    /// By workload, and then by repetition.
    times: BTreeMap<usize, BTreeMap<usize, f64>>,
    failed: u32,
}

impl Contender<'_> {
    fn mean_time(&self, workload: usize) -> Option<f64> {
        self.times.get(&workload).map(|times| times.values().sum::<f64>() / times.len() as f64)
    }

    /// The logarithm of the geometric mean of its times with one seed, if it has them all.
    fn log_mean(&self, weights: &BTreeMap<usize, f64>, repetition: usize) -> Option<f64> {
        let term = |(workload, weight): (&usize, &f64)| {
            Some(weight * self.times.get(workload)?.get(&repetition)?.ln())
        };
        Some(weights.iter().map(term).sum::<Option<f64>>()? / weights.values().sum::<f64>())
    }
}

/// For each contender, the geometric mean of the values whose logarithms it has, and the ends of its interval.
fn geometric_means(
    logs: &[(usize, Option<f64>)],
    contenders: usize,
) -> PolarsResult<Vec<[Option<f64>; 3]>> {
    let logs = table!(&(contender, log) in logs => "contender": contender as u32, "log": log);
    let (found, mut means) =
        (intervals(&logs.to_frame(), "contender", "log")?, vec![[None; 3]; contenders]);
    let contenders = ids(&found, "contender")?;
    for (end, name) in ["mean", "low", "high"].into_iter().enumerate() {
        for (&contender, log) in contenders.iter().flatten().zip(reals(&found, name)?) {
            means[contender as usize][end] = log.map(f64::exp);
        }
    }
    Ok(means)
}

impl Plan<'_> {
    fn contenders(&self, figures: &[Option<&Figures>]) -> Vec<Contender<'_>> {
        let nodes = |run: &Run| run.replay.setup.as_ref().map_or(0, |setup| setup.nodes);
        let mut contenders = BTreeMap::new();
        for (run, figures) in self.runs.iter().zip(figures) {
            let own = contenders.entry(&run.picks).or_insert_with(|| Contender {
                largest: run,
                times: BTreeMap::new(),
                failed: 0,
            });
            own.failed += u32::from(figures.is_none());
            if nodes(run) > nodes(own.largest) {
                own.largest = run;
            }
            // A time of zero has no ratio to any other.
            if let Some(figures) = figures.filter(|it| it.completion > 0.0) {
                own.times.entry(run.mix).or_default().insert(run.repetition, figures.completion);
            }
        }
        contenders.into_values().collect()
    }

    /// The `overall` table.
    pub(super) fn overall(&self, figures: &[Option<&Figures>]) -> PolarsResult<DataFrame> {
        let contenders = self.contenders(figures);
        // A workload that nothing finished says nothing of any.
        let mut best_times = BTreeMap::<usize, f64>::new();
        for contender in &contenders {
            for &workload in contender.times.keys() {
                let best = best_times.entry(workload).or_insert(f64::INFINITY);
                *best = best.min(contender.mean_time(workload).unwrap_or(f64::INFINITY));
            }
        }
        let weights = best_times.keys().map(|&at| (at, self.study.mixes[at].weight)).collect();
        let repetitions = self.runs.iter().map(|run| run.repetition + 1).max().unwrap_or_default();
        let means = |against: Option<&Contender>| {
            let log = |own: &Contender, seed| {
                let other = against.map_or(Some(0.0), |other| other.log_mean(&weights, seed))?;
                Some(own.log_mean(&weights, seed)? - other).filter(|log| log.is_finite())
            };
            let seeds = contenders
                .iter()
                .enumerate()
                .flat_map(|own| (0..repetitions).map(move |seed| (own, seed)));
            let logs: Vec<_> = seeds.map(|((at, own), seed)| (at, log(own, seed))).collect();
            geometric_means(&logs, contenders.len())
        };

        let times = means(None)?;
        let mut order: Vec<_> = (0..contenders.len()).collect();
        let key = |at: usize| times[at][0].unwrap_or(f64::INFINITY);
        order.sort_by(|&a, &b| key(a).total_cmp(&key(b)));
        let ratios = means(Some(&contenders[order[0]]))?;
        let worst = |at: usize| {
            let ratio =
                |(&workload, best)| Some((contenders[at].mean_time(workload)? / best, workload));
            times[at][0].and(
                best_times.iter().filter_map(ratio).max_by(|a: &(f64, _), b| a.0.total_cmp(&b.0)),
            )
        };
        let rows: Vec<_> = (1u32..).zip(order.iter().copied()).collect();
        let names = table!(&(place, at) in rows =>
            "place": times[at][0].map(|_| place),
            "label": self.name(contenders[at].largest, |_| true),
        );
        let figures = table!(&(place, at) in rows =>
            "workloads": contenders[at].times.len() as u32,
            "failed": contenders[at].failed,
            "completion_time_ns": times[at][0],
            "completion_time_low_ns": times[at][1],
            "completion_time_high_ns": times[at][2],
            "ratio_to_best": ratios[at][0],
            "ratio_low": ratios[at][1].filter(|_| place > 1),
            "ratio_high": ratios[at][2].filter(|_| place > 1),
            "worst_ratio": worst(at).map(|(ratio, _)| ratio),
            "worst_workload": worst(at).map(|(_, workload)| self.study.mixes[workload].name.clone()),
        );
        let largest: Vec<_> = order.iter().map(|&at| contenders[at].largest).collect();
        Ok(names
            .beside(self.identity(&largest))
            .beside(figures)
            .to_frame()
            .drop_many(["workload", "ranks"]))
    }
}
