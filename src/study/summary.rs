//! The summary: runs grouped over their seeds, paired with the baseline's and ranked, all on dataframes.
//!
//! A combination is the runs that differ only by their seed, and is known by its `first_run`. A case
//! is the combinations that are ranked against each other: those of one workload, and of one value
//! on each axis that the baseline leaves open.

use std::collections::HashMap;

use polars::prelude::{
    DataFrame, DataFrameJoinOps, JoinArgs, JoinType, MaintainOrderJoin, PolarsResult,
    SortMultipleOptions, UniqueKeepStrategy,
};

use super::Plan;
use super::plan::Run;
use super::remarks::remarks;
use super::statistics::{intervals, means};
use crate::results::{Figures, PATH_PARTS, Rows, ids, json_rows, reals, table};

const TIME: &str = "completion_time_ns";
/// The columns of `runs` whose means the summary has, beside the time and the critical path.
const AVERAGED: [&str; 5] =
    ["communication_share", "nonminimal_share", "slowdown", "packets", "packet_hops"];
/// Means that only the remarks need.
const FOR_REMARKS: [&str; 1] = ["computation_share"];

impl Plan<'_> {
    /// The `summary` of the table `runs`, and the remarks on each of its cases.
    pub(super) fn summary(
        &self,
        runs: &DataFrame,
        figures: &[Option<&Figures>],
    ) -> PolarsResult<(DataFrame, Vec<Vec<String>>)> {
        let computation =
            table!(run in figures => "computation_share": run.and_then(|it| it.computation_share));
        let runs = runs.hstack(computation.to_frame().columns())?;
        let runs = join(&runs, &self.groups()?, &["run"])?;
        let ranked = rank(&runs)?;
        let best = first_of_each(&ranked.select(["case", "first_run", "mean", "row"])?, &["case"])?;
        let best = renamed(best, &["case", "best_run", "best_mean", "best_row"])?;
        let ranked = join(&ranked, &best, &["case"])?;
        let runs = join(&runs, &best, &["case"])?;
        let [on_baseline, on_best] = ["baseline_run", "best_run"].map(|other| {
            join(&ranked.select(["first_run"])?, &log_speedups(&runs, other)?, &["first_run"])
        });

        let parts = PATH_PARTS.map(|(column, _)| column);
        let averages = means(&runs, "first_run", &[&AVERAGED[..], &parts, &FOR_REMARKS].concat())?;
        let averages = join(&ranked.select(["first_run"])?, &averages, &["first_run"])?;
        let summary = self.columns(&ranked, &on_baseline?, &on_best?)?.to_frame();
        let summary = summary.hstack(&averages.columns()[1..])?;

        let rows = json_rows(&summary);
        let mut combinations = HashMap::<_, Vec<&Figures>>::new();
        for (run, figures) in self.runs.iter().zip(figures) {
            combinations.entry((run.mix, &run.picks)).or_default().extend(figures);
        }
        let seeds_of = |first_run: usize| {
            &combinations[&(self.runs[first_run].mix, &self.runs[first_run].picks)][..]
        };
        let cases = rows.chunk_by(|a, b| a["case"] == b["case"]);
        let remarks = cases.map(|rows| remarks(rows, &seeds_of)).collect();
        Ok((summary.drop_many(FOR_REMARKS), remarks))
    }

    fn is_compared(&self, axis: usize) -> bool {
        self.baseline.is_empty() || self.baseline.iter().any(|&(own, _)| own == axis)
    }

    /// For each `run`: its `repetition`, its combination's `first_run`, its `case`, and the case's `baseline_run`.
    fn groups(&self) -> PolarsResult<DataFrame> {
        let is_named =
            |run: &Run| self.baseline.iter().all(|&(axis, pick)| run.picks[axis] == pick);
        let mut runs = table!(run in self.runs =>
            "repetition": run.repetition as u32,
            "mix": run.mix as u32,
            "unnamed": !is_named(run),
        );
        runs.push("run", 0..self.runs.len() as u32);
        let axes: Vec<_> =
            self.study.grid.varied().map(|(axis, _)| (axis, format!("axis {axis}"))).collect();
        for (axis, name) in &axes {
            runs.push(name.clone(), self.runs.iter().map(|run| run.picks[*axis] as u32));
        }
        let runs = runs.to_frame();
        let keys = |keep: &dyn Fn(usize) -> bool| -> Vec<&str> {
            let kept = axes.iter().filter(|(axis, _)| keep(*axis));
            std::iter::once("mix").chain(kept.map(|(_, name)| &**name)).collect()
        };
        let (combination, case) = (keys(&|_| true), keys(&|axis| !self.is_compared(axis)));

        let first = |runs: &DataFrame, keys: &[&str], name| {
            let firsts = first_of_each(&runs.select([keys, &["run"]].concat())?, keys)?;
            renamed(firsts, &[keys, &[name]].concat())
        };
        // A case that lacks the named baseline, as a routing of another machine's family, takes its first.
        let named_first = sorted(&runs, &[&case[..], &["unnamed"]].concat())?;
        let cases =
            first(&named_first, &case, "baseline_run")?.with_row_index("case".into(), None)?;
        let runs = join(&runs, &first(&runs, &combination, "first_run")?, &combination)?;
        join(&runs, &cases, &case)?.select([
            "run",
            "repetition",
            "first_run",
            "case",
            "baseline_run",
        ])
    }

    /// The summary's columns up to its plain means. The three frames have the same rows.
    fn columns(
        &self,
        ranked: &DataFrame,
        on_baseline: &DataFrame,
        on_best: &DataFrame,
    ) -> PolarsResult<Rows> {
        let id = |name| -> PolarsResult<Vec<u32>> {
            Ok(ids(ranked, name)?.into_iter().map(Option::unwrap_or_default).collect())
        };
        let (first, baseline, best) = (id("first_run")?, id("baseline_run")?, id("best_run")?);
        let (case, row, best_row) = (id("case")?, id("row")?, id("best_row")?);
        let (runs, finished) = (id("run_count")?, id("count")?);
        let ends = |frame| -> PolarsResult<Vec<_>> {
            ["mean", "low", "high"].into_iter().map(|name| reals(frame, name)).collect()
        };
        let (time, on_baseline, on_best) = (ends(ranked)?, ends(on_baseline)?, ends(on_best)?);
        let best_time = reals(ranked, "best_mean")?;

        let run = |number: u32| &self.runs[number as usize];
        let label = |number| self.name(run(number), |axis| self.is_compared(axis));
        let case_name = |run: &Run| {
            let fixed = self.label(run, |axis| !self.is_compared(axis));
            let separator = if fixed.is_empty() { "" } else { " · " };
            format!("{}{separator}{fixed}", self.study.mixes[run.mix].name)
        };
        // The interval is of a logarithm, so it holds a ratio of 1 if it holds 0.
        let noise = |logs: &[Vec<Option<f64>>], at: usize, other: u32| {
            Some(logs[1][at]? <= 0.0 && 0.0 <= logs[2][at]?).filter(|_| first[at] != other)
        };
        let rows: Vec<_> = (0..ranked.height()).collect();
        let names = table!(&at in rows =>
            "case": case[at],
            "case_name": case_name(run(first[at])),
            "place": row[at] - best_row[at] + 1,
            "label": label(first[at]),
        );
        let figures = table!(&at in rows =>
            "first_run": first[at],
            "seeds": finished[at],
            "failed": runs[at] - finished[at],
            "completion_time_ns": time[0][at],
            "completion_time_low_ns": time[1][at].map(|low| low.max(0.0)),
            "completion_time_high_ns": time[2][at],
            "ratio_to_best": ratio(time[0][at], best_time[at]),
            "baseline": label(baseline[at]),
            "speedup": on_baseline[0][at].map(f64::exp),
            "speedup_low": on_baseline[1][at].map(f64::exp),
            "speedup_high": on_baseline[2][at].map(f64::exp),
            "within_noise": noise(&on_baseline, at, baseline[at]),
            "within_noise_of_best": noise(&on_best, at, best[at]),
        );
        let identity = self.identity(&first.iter().copied().map(run).collect::<Vec<_>>());
        Ok(names.beside(identity).beside(figures))
    }
}

/// A numbered `row` for each combination, with the [`intervals`] of its time: by case, and within
/// a case fastest first and those without a result last.
fn rank(runs: &DataFrame) -> PolarsResult<DataFrame> {
    let keys = ["first_run", "case", "baseline_run"];
    let combinations = runs.group_by_stable(keys)?.select(["run"]).count()?;
    let timed = join(&combinations, &intervals(runs, "first_run", TIME)?, &["first_run"])?;
    sorted(&timed, &["case", "mean"])?.with_row_index("row".into(), None)
}

/// The [`intervals`] of the logarithm of each combination's speed-up on the combination in the column
/// `other`, seed by seed. With logarithms, the speed-up of a on b is the inverse of that of b on a.
fn log_speedups(runs: &DataFrame, other: &str) -> PolarsResult<DataFrame> {
    let others = runs.select(["first_run", "repetition", TIME])?;
    let others = renamed(others, &[other, "repetition", "other_time"])?;
    let own = runs.select(["first_run", other, "repetition", TIME])?;
    let pairs = join(&own, &others, &[other, "repetition"])?;
    let times: Vec<_> =
        reals(&pairs, "other_time")?.into_iter().zip(reals(&pairs, TIME)?).collect();
    let logs = table!(&(other, own) in times => "log": ratio(other, own).map(f64::ln));
    intervals(&pairs.hstack(logs.to_frame().columns())?, "first_run", "log")
}

/// `a / b`, where two times of zero are equal.
fn ratio(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    let (a, b) = (a?, b?);
    if a == b { Some(1.0) } else { (a > 0.0 && b > 0.0).then(|| a / b) }
}

/// A left join that keeps the order of the left side.
fn join(left: &DataFrame, right: &DataFrame, keys: &[&str]) -> PolarsResult<DataFrame> {
    let how = JoinArgs { maintain_order: MaintainOrderJoin::Left, ..JoinArgs::new(JoinType::Left) };
    left.join(right, keys, keys, how, None)
}

fn sorted(frame: &DataFrame, by: &[&str]) -> PolarsResult<DataFrame> {
    let how = SortMultipleOptions::default().with_maintain_order(true).with_nulls_last(true);
    frame.sort(by.iter().copied(), how)
}

fn first_of_each(frame: &DataFrame, keys: &[&str]) -> PolarsResult<DataFrame> {
    let keys: Vec<_> = keys.iter().map(|&key| key.to_owned()).collect();
    frame.unique_stable(Some(&keys), UniqueKeepStrategy::First, None)
}

fn renamed(mut frame: DataFrame, names: &[&str]) -> PolarsResult<DataFrame> {
    frame.set_column_names(names)?;
    Ok(frame)
}
