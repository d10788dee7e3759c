//! Gathers a study's runs into its tables, and writes them.

use std::collections::HashSet;
use std::path::PathBuf;

use polars::prelude::DataFrame;

use super::remarks::caveats;
use super::store::{Ending, Slot};
use super::{Plan, Replay};
use crate::error::{Error, Failure, Result};
use crate::input::settings_file;
use crate::results::{
    CallFigures, Details, Draft, Figures, Kind, Lock, Manifest, Rows, Tables, fixed_settings,
    messages_table, table,
};

/// The small tables of a study. The large ones are only ever on disk.
#[derive(Clone, Debug)]
pub struct Results {
    /// One row per run.
    pub runs: DataFrame,
    /// One row per job of each run that finished.
    pub jobs: DataFrame,
    /// One row per job of each such run, kind of collective and algorithm.
    pub collectives: DataFrame,
    /// For each such run, the calls of the library in which its ranks spent most time, over all phases.
    pub costliest_calls: DataFrame,
    /// One row per combination, over its seeds: by case, and within a case fastest first.
    pub summary: DataFrame,
    /// One row per combination of machine and settings, over all workloads and seeds, fastest first.
    pub overall: DataFrame,
    /// For each case of the summary, what explains its ranking.
    pub remarks: Vec<Vec<String>>,
    /// The runs that gave no result, by number.
    pub failures: Vec<(usize, Failure)>,
    /// For each run, when `pattern-aware` switched (in nanoseconds), and whether that was for a hot spot.
    pub switches: Vec<Vec<(f64, bool)>>,
}

impl Replay {
    /// Keeps its settings as those of run `number`, with the `subcommand` that makes it again.
    pub(crate) fn write_settings(
        &self,
        draft: &mut Draft,
        number: usize,
        subcommand: &str,
    ) -> Result<()> {
        let mut command = vec!["tracewind".to_owned(), subcommand.to_owned()];
        let waits = self.jobs.iter().any(|job| !job.after.is_empty());
        let texts: Vec<_> =
            self.jobs.iter().map(|job| (job.absolute(waits), job.is_copy)).collect();
        for (index, copies) in texts.chunk_by(|a, b| b.1 && a.0 == b.0).enumerate() {
            command.extend((index > 0).then(|| "--job".to_owned()));
            command.push(match copies {
                [(text, _)] => text.clone(),
                _ => format!("{}@copies={}", copies[0].0, copies.len()),
            });
        }
        draft.settings(number, &command, &settings_file(&self.config.values()))
    }

    /// The worst slowdown of a job that is not a background job.
    fn slowdown(&self, figures: &Figures) -> Option<f64> {
        let foreground = self.jobs.iter().zip(&figures.jobs).filter(|(job, _)| !job.background);
        foreground.filter_map(|(_, job)| job.slowdown()).reduce(f64::max)
    }
}

impl Results {
    pub(super) fn tables(&self) -> Vec<(&'static str, &DataFrame)> {
        vec![
            ("runs", &self.runs),
            ("jobs", &self.jobs),
            ("collectives", &self.collectives),
            ("summary", &self.summary),
            ("overall", &self.overall),
            ("costliest_calls", &self.costliest_calls),
        ]
    }
}

impl Plan<'_> {
    pub(super) fn results(&self, endings: Vec<Ending>, with_summary: bool) -> Result<Results> {
        let failures = endings
            .iter()
            .enumerate()
            .filter_map(|(run, ending)| Some((run, ending.as_ref().err()?.clone())));
        let mut failures: Vec<_> = failures.collect();
        if failures.len() == endings.len() {
            return Err(Error::Failed(failures.swap_remove(0).1));
        }
        let figures: Vec<_> = endings.iter().map(|ending| ending.as_ref().ok()).collect();
        let rows: Vec<_> = self.runs.iter().zip(&endings).collect();
        let verdicts = table!(&(run, ending) in rows =>
            "slowdown": ending.as_ref().ok().and_then(|figures| run.replay.slowdown(figures)),
            "status": if ending.is_ok() { "ok" } else { "failed" },
            "error": ending.as_ref().err().map(Failure::to_string),
        );
        let runs =
            self.run_columns().beside(Figures::columns(&figures)).beside(verdicts).to_frame();
        let (summary, remarks) = if with_summary {
            self.summary(&runs, &figures).expect("the runs have these columns")
        } else {
            let finished: Vec<_> = figures.iter().flatten().copied().collect();
            let remarks = caveats(finished.iter().map(|it| it.computation_share), &finished);
            (DataFrame::empty(), vec![remarks])
        };
        let calls = (0..).zip(&figures).filter_map(|(run, it)| Some((run, &(*it)?.calls[..])));
        Ok(Results {
            costliest_calls: CallFigures::costliest(calls).to_frame(),
            runs,
            jobs: self.jobs(&figures).to_frame(),
            collectives: collectives(&figures).to_frame(),
            summary,
            overall: match with_summary {
                true => self.overall(&figures).expect("the table has these columns"),
                false => DataFrame::empty(),
            },
            remarks,
            switches: figures
                .iter()
                .map(|it| it.map(|it| it.switches.clone()).unwrap_or_default())
                .collect(),
            failures,
        })
    }

    fn jobs(&self, figures: &[Option<&Figures>]) -> Rows {
        let mut rows = Vec::new();
        for ((number, run), figures) in (0u32..).zip(&self.runs).zip(figures) {
            let (Some(figures), Ok(setup)) = (figures, &run.replay.setup) else { continue };
            for (index, job) in run.replay.jobs.iter().enumerate() {
                rows.push((
                    number,
                    &run.replay,
                    index,
                    job,
                    &setup.workloads[index],
                    &figures.jobs[index],
                ));
            }
        }
        table!(&(run, replay, index, job, loaded, figures) in rows =>
            "run": run,
            "job": index as u32,
            "name": job.name().to_owned(),
            "workload": job.workload.clone(),
            "ranks": loaded.ranks,
            "placement": replay.placement_of(job),
            "class": job.class.clone().unwrap_or_else(|| "normal".to_owned()),
            "background": job.background,
            "start_ns": figures.start,
            "wait_ns": figures.wait,
            "completion_time_ns": figures.completion,
            "alone_time_ns": figures.alone,
            "slowdown": figures.slowdown(),
            "passes": figures.passes,
            "last_rank": figures.last_rank,
        )
    }

    /// Writes every table, and the settings of every run. Returns where earlier tables went, if any did.
    pub(super) fn write(
        &self,
        results: &Results,
        slots: &[Slot],
        messages: bool,
        lock: &Lock,
    ) -> Result<Option<PathBuf>> {
        let mut draft = Draft::new(lock)?;
        results.tables().into_iter().try_for_each(|(name, frame)| draft.table(name, frame))?;
        draft.csv("summary", &results.summary)?;

        let failed: HashSet<_> = results.failures.iter().map(|&(run, _)| run as u32).collect();
        let finished: Vec<_> =
            (0u32..).zip(slots).filter(|(run, _)| !failed.contains(run)).collect();
        write_details(&mut draft, &finished)?;
        if messages {
            let mut file =
                draft.start_table("messages", &messages_table(&[], &[]).keyed("run", 0u32))?;
            for &(run, slot) in &finished {
                slot.messages(|batch| file.append(batch.keyed("run", run)))?;
            }
            file.finish()?;
        }

        draft.table("traffic", &self.traffic()?.to_frame())?;

        for (number, run) in self.runs.iter().enumerate() {
            run.replay.write_settings(&mut draft, number, "run")?;
        }

        draft.publish(&self.manifest(results), self.study.origin.as_deref())
    }

    /// The tables that [`write`](Self::write) would write. A run that failed has no `details`.
    pub(super) fn in_memory(
        &self,
        results: &Results,
        details: Vec<Option<Details>>,
    ) -> Result<Tables> {
        let mut tables = Tables::in_memory(self.manifest(results));
        results.tables().into_iter().for_each(|(name, frame)| tables.hold(name, frame.clone()));
        let mut large = Details::NAMES.map(|_| Rows::default());
        for (run, details) in (0u32..).zip(details) {
            let own = details.into_iter().flat_map(|details| details.0);
            large.iter_mut().zip(own).for_each(|(all, rows)| all.append(rows.keyed("run", run)));
        }
        Details::NAMES.into_iter().zip(large).for_each(|(name, rows)| tables.hold_rows(name, rows));
        tables.hold_rows("traffic", self.traffic()?);
        Ok(tables)
    }

    fn traffic(&self) -> Result<Rows> {
        let (mut traffic, mut drawn) = (Rows::default(), HashSet::new());
        for (name, loaded) in self.workloads().into_iter().filter(|&(name, _)| drawn.insert(name)) {
            traffic.append(loaded.traffic()?.keyed("workload", name.to_owned()));
        }
        Ok(traffic)
    }

    fn manifest(&self, results: &Results) -> Manifest {
        let mut manifest = Manifest::new(Kind::Study, &self.study.title);
        manifest.shapes =
            self.setups().map(|setup| (setup.topology.clone(), setup.shape.clone())).collect();
        manifest.notes = self.notes();
        manifest.settings = fixed_settings(&self.study.grid);
        manifest.remarks = results.remarks.clone();
        manifest
    }
}

fn collectives(runs: &[Option<&Figures>]) -> Rows {
    let mut rows = Vec::new();
    for (run, figures) in (0u32..).zip(runs) {
        for (job, figures) in (0u32..).zip(figures.iter().flat_map(|it| &it.jobs)) {
            rows.extend(figures.collectives.iter().map(|used| (run, job, used)));
        }
    }
    table!(&(run, job, (kind, algorithm, calls)) in rows =>
        "run": run,
        "job": job,
        "collective": kind.clone(),
        "algorithm": algorithm.clone(),
        "calls": *calls,
    )
}

/// Streams the large tables from the saved runs, one run in memory at a time.
fn write_details(draft: &mut Draft, runs: &[(u32, &Slot)]) -> Result<()> {
    let mut files = Vec::new();
    for (name, columns) in Details::NAMES.into_iter().zip(Details::new(&Default::default()).0) {
        files.push(draft.start_table(name, &columns.keyed("run", 0u32))?);
    }
    for &(run, slot) in runs {
        let tables = slot.details()?.into_iter().flat_map(|details| details.0);
        files
            .iter_mut()
            .zip(tables)
            .try_for_each(|(file, rows)| file.append(rows.keyed("run", run)))?;
    }
    files.into_iter().try_for_each(|file| file.finish())
}
