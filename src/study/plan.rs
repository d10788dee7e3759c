//! The runs of a study, each checked before any starts.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use polars::prelude::DataFrame;
use tracewind_sim::Estimate;

use super::loader::{Loaded, Loader};
use super::prices::{PARTS, counts};
use super::replay::{Replay, Setup};
use super::{Execution, Study};
use crate::error::{Error, Failure, Result, refuse};
use crate::input::{Grid, label};
use crate::results::{Rows, distinct, setting_columns, spare_inputs, table};
use crate::work::{Event, Listener};

/// About what one core simulates on a machine whose links fit in its cache, and on a larger one.
const PACKETS_IN_A_MINUTE: [u64; 2] = [150_000_000, 50_000_000];
const CACHED_LINKS: u64 = 20_000;
/// If faults cut a job in two with so many further seeds, the study is refused.
const SEEDS_TRIED: u64 = 16;

/// A study with its workloads loaded and its runs listed.
#[derive(Debug)]
pub struct Plan<'a> {
    pub(super) study: &'a Study,
    pub(super) runs: Vec<Run>,
    /// The baseline's choice on each axis that it names.
    pub(super) baseline: Vec<(usize, usize)>,
    /// What was left out of the grid, or has had no effect.
    notes: Vec<String>,
    trace_files: Vec<PathBuf>,
}

#[derive(Debug)]
pub(super) struct Run {
    pub(super) mix: usize,
    /// The choice on each axis, with 0 for a list of seeds: runs that differ only by seed are alike here.
    pub(super) picks: Vec<usize>,
    /// Which of the seeds it has. Runs pair up by this.
    pub(super) repetition: usize,
    pub(super) replay: Replay,
}

impl Study {
    /// Loads the workloads and checks every combination.
    pub fn plan(&self, listener: Listener) -> Result<Plan<'_>> {
        let seeds = self.seeds.get();
        let size = self.grid.size().saturating_mul(self.mixes.len()).saturating_mul(seeds as usize);
        if size > Grid::LIMIT {
            refuse!("the study has {size} runs, and the limit is {}; split it", Grid::LIMIT);
        }
        let seed_axis =
            self.grid.varied().find(|(_, axis)| axis.key == "seed").map(|(index, _)| index);
        if seed_axis.is_some() && seeds > 1 {
            refuse!("give either a list for `seed` or a number of `seeds`, not both");
        }
        let other_seeds = if seed_axis.is_some() || seeds > 1 { SEEDS_TRIED } else { 0 };
        if self.grid.varied().any(|(_, axis)| axis.key == "placement")
            && self.mixes.iter().flat_map(|mix| &mix.jobs).all(|job| job.placement.is_some())
        {
            refuse!(
                "every job has a placement of its own, so a list of placements changes nothing; remove one of the two"
            );
        }
        let baseline = self
            .baseline
            .iter()
            .map(|it| it.resolve(&self.grid).map_err(|error| error.at(it.place.as_ref())));
        let baseline = baseline.collect::<Result<Vec<_>>>()?.concat();

        let (mut runs, mut notes, mut loader) = (Vec::new(), Vec::new(), Loader::new(listener));
        let mut last_use = HashMap::new();
        for (index, mix) in self.mixes.iter().enumerate() {
            last_use.extend(mix.jobs.iter().map(|job| (&job.source, index)));
        }
        for (index, mix) in self.mixes.iter().enumerate() {
            let ready = self.grid.expand(&mut notes, |point| {
                Ok((
                    point.picks,
                    Replay::of_any_seed(&mix.jobs, point.config, other_seeds, &mut loader)?,
                ))
            });
            let ready = ready.map_err(|error| match error {
                Error::At(..) => error,
                _ => error.at(mix.jobs.first().and_then(|job| job.place.as_ref())),
            });
            for (mut picks, replay) in ready? {
                let listed = seed_axis.map_or(0, |axis| std::mem::take(&mut picks[axis]));
                for step in 0..seeds {
                    let (repetition, replay) = (listed + step as usize, replay.reseeded(step)?);
                    runs.push(Run { mix: index, picks: picks.clone(), repetition, replay });
                }
            }
            if self.mixes.len() > 1 {
                for job in mix.jobs.iter().filter(|job| last_use[&job.source] == index) {
                    loader.set_aside(&job.source)?;
                }
            }
        }
        Ok(Plan { study: self, runs, baseline, notes, trace_files: loader.files })
    }

    /// The only replay of a study that has one, which will be written to `out`.
    pub(crate) fn only_replay(&self, out: &Path, listener: Listener) -> Result<Replay> {
        self.grid.check_single()?;
        let plan = self.plan(listener)?;
        spare_inputs([out], plan.inputs())?;
        plan.notes().iter().for_each(|note| listener(Event::Note(note)));
        plan.into_only_replay()
    }
}

impl Plan<'_> {
    pub(crate) fn into_only_replay(mut self) -> Result<Replay> {
        if self.runs.len() > 1 {
            refuse!("the study has {} runs, where one is wanted", self.runs.len());
        }
        Ok(self.runs.swap_remove(0).replay)
    }

    pub(super) fn setups(&self) -> impl Iterator<Item = &Setup> {
        self.runs.iter().filter_map(|run| run.replay.setup.as_deref().ok())
    }

    /// Each workload that was loaded, with the name of its first use.
    pub(super) fn workloads(&self) -> Vec<(&str, &Loaded)> {
        let mut seen = HashSet::new();
        let jobs = self.runs.iter().flat_map(|run| {
            run.replay.jobs.iter().zip(run.replay.setup.iter().flat_map(|setup| &setup.workloads))
        });
        let first = jobs.filter(|(job, loaded)| seen.insert((&job.workload, Arc::as_ptr(loaded))));
        first.map(|(job, loaded)| (&*job.workload, &**loaded)).collect()
    }

    /// The files that the study reads.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        let jobs = self.study.mixes.iter().flat_map(|mix| &mix.jobs);
        let placements = jobs.filter_map(|job| job.placement.as_ref()?.file());
        let own = self.study.grid.files().chain(placements).chain(self.study.origin.as_deref());
        own.map(Path::to_owned).chain(self.trace_files.iter().cloned()).collect()
    }

    /// The machines that were picked, each in a line.
    pub fn machines(&self) -> Vec<String> {
        distinct(self.setups().map(|setup| setup.topology.clone()))
    }

    /// What a reader of the results should know: what was left out, assumed or ignored, and the engine's warnings.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.notes.clone();
        for (name, loaded) in self.workloads() {
            for (kind, remarks) in [("assumed", &loaded.assumed), ("ignored", &loaded.ignored)] {
                notes.extend(
                    remarks
                        .iter()
                        .map(|(remark, count)| format!("{kind} in {name}: {remark} ({count})")),
                );
            }
        }
        let assumptions = self.setups().flat_map(|setup| &setup.assumptions);
        notes.extend(assumptions.map(|text| format!("assumed in {text}")));
        notes.extend(
            self.setups().flat_map(|setup| &setup.warnings).map(|text| format!("warning: {text}")),
        );
        notes.extend(self.advice_on_model());
        distinct(notes)
    }

    /// Says so if a run will take minutes, and the fast model would spare most of them.
    fn advice_on_model(&self) -> Option<String> {
        let by_packets = self.runs.iter().filter(|run| run.replay.config.get("model") == "packet");
        let estimates = by_packets.filter_map(|run| Some(run.replay.setup.as_ref().ok()?.estimate));
        let is_long =
            |it: &Estimate| it.packets > PACKETS_IN_A_MINUTE[usize::from(it.links > CACHED_LINKS)];
        let helped = estimates.filter(is_long).filter(Estimate::may_gain_by_skipping);
        let (is_sure, millions) =
            helped.map(|it| (it.gains_by_skipping(), it.packets / 1_000_000)).max()?;
        let verb = if is_sure { "would" } else { "may" };
        Some(format!(
            "A run has about {millions} million packets, and may well take over a minute. Most belong to long \
             messages, so `--model fast` {verb} be quicker."
        ))
    }

    /// The runs that are known to fail before they start, by number.
    pub fn failures(&self) -> Vec<(usize, Failure)> {
        let runs = self.runs.iter().enumerate();
        runs.filter_map(|(number, run)| Some((number, run.replay.setup.as_ref().err()?.clone())))
            .collect()
    }

    /// The values of the varied axes that `keep` accepts, as a name.
    pub(super) fn label(&self, run: &Run, keep: impl Fn(usize) -> bool) -> String {
        let axes =
            self.study.grid.varied().filter(|&(index, axis)| axis.key != "seed" && keep(index));
        label(axes.map(|(index, axis)| (&*axis.key, &*axis.choices[run.picks[index]].name)))
    }

    /// What sets a run apart from the others of its workload; where nothing does, its routing.
    pub(super) fn name(&self, run: &Run, keep: impl Fn(usize) -> bool) -> String {
        Some(self.label(run, keep))
            .filter(|label| !label.is_empty())
            .unwrap_or_else(|| run.replay.config.get("routing"))
    }

    /// The columns that say what each of `runs` is, the seed aside.
    pub(super) fn identity(&self, runs: &[&Run]) -> Rows {
        let rows: Vec<_> = runs
            .iter()
            .map(|run| (&*run.picks, &run.replay.config, run.replay.placement()))
            .collect();
        let setups: Vec<_> = runs.iter().map(|run| run.replay.setup.as_deref().ok()).collect();
        let mut parts = Rows::default();
        for (part, (_, column)) in PARTS.into_iter().enumerate() {
            parts.push(
                column,
                setups.iter().map(|setup| setup.map(|setup| counts(setup.parts)[part])),
            );
        }
        let cost = |(run, setup): (&&Run, &Option<&Setup>)| {
            self.study.prices.cost(self.study.grid.machine(&run.picks), (*setup)?.parts)
        };
        parts.push("cost", runs.iter().zip(&setups).map(cost));
        table!(run in runs => "workload": self.study.mixes[run.mix].name.clone())
            .beside(setting_columns(&self.study.grid, &rows))
            .beside(table!(setup in setups =>
                "topology": setup.map(|setup| setup.topology.clone()),
                "nodes": setup.map(|setup| setup.nodes),
                "ranks": setup.map(|setup| setup.workloads.iter().map(|it| u64::from(it.ranks)).sum::<u64>()),
            )).beside(parts)
    }

    /// The columns of the `runs` table that are known before the runs.
    pub(super) fn run_columns(&self) -> Rows {
        let mut numbers = Rows::default();
        numbers.push("run", 0..self.runs.len() as u32);
        let names = table!(run in self.runs => "seed": run.replay.config.seed(), "label": self.name(run, |_| true));
        numbers.beside(self.identity(&self.runs.iter().collect::<Vec<_>>())).beside(names)
    }

    /// The runs, with estimates of the packets of each, and of the memory of a process that makes it.
    pub fn estimates(&self) -> DataFrame {
        self.estimates_for(&Execution::default())
    }

    /// The same, with the memory that saving a run takes if `execution` has an output.
    pub fn estimates_for(&self, execution: &Execution) -> DataFrame {
        let saves = execution.output.is_some();
        let ready: Vec<_> = self
            .runs
            .iter()
            .map(|run| Some((&run.replay, run.replay.setup.as_ref().ok()?)))
            .collect();
        let estimates = table!(run in ready =>
            "estimated_packets": run.map(|(_, setup)| setup.estimate.packets),
            "estimated_memory_bytes": run.map(|(replay, _)| replay.whole_memory(saves).0),
        );
        self.run_columns().beside(estimates).to_frame()
    }
}
