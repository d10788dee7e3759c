//! One replay, checked and ready: its jobs with their workloads, and its resolved settings.

use std::collections::BTreeSet;
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tracewind_sim::{
    Estimate, Job, JobId, Observer, Outcome, Parts, Progress, RunError, SetupError, Shape,
    Simulation,
};
use tracewind_workload::{Bytes, OutOfMemory, Workload};
use xxhash_rust::xxh3::Xxh3;

use super::loader::{Loaded, Loader};
use crate::error::{Error, Failure, Fault, Result};
use crate::input::{Config, JobSpec, Placing};
use crate::results::Figures;

/// Up to so many jobs each get a new machine for their run alone, with up to so many links in all.
/// For more, building those would take longer than the runs.
const FEW_JOBS: u32 = 64;
const FEW_LINKS: u64 = 1 << 21;

/// What the program takes with no work to do, and if it also writes tables. Most of that is Polars's code.
const BYTES_OF_PROGRAM: u64 = 26 << 20;
const BYTES_OF_SAVING_PROGRAM: u64 = 42 << 20;
/// What a row of `links`, and one of `link_load`, take while a run is saved.
const BYTES_PER_LINK: u64 = 200;
const BYTES_PER_INTERVAL: u64 = 130;

/// What is known of a replay before it runs.
#[derive(Debug)]
pub(crate) struct Setup {
    /// One for each job.
    pub(crate) workloads: Vec<Arc<Loaded>>,
    pub(crate) topology: String,
    pub(crate) shape: Shape,
    pub(crate) nodes: u64,
    pub(crate) parts: Parts,
    pub(crate) assumptions: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) estimate: Estimate,
}

#[derive(Clone, Debug)]
pub(crate) struct Replay {
    pub(crate) jobs: Vec<JobSpec>,
    /// For each job, those that it waits for.
    after: Vec<Arc<[JobId]>>,
    pub(crate) config: Config,
    pub(crate) setup: Result<Arc<Setup>, Failure>,
}

impl Replay {
    /// The same as [`new`](Self::new), but a failure is left for the run if one of so many `others` has none.
    pub(super) fn of_any_seed(
        jobs: &[JobSpec],
        config: Config,
        others: u64,
        loader: &mut Loader,
    ) -> Result<Self> {
        let seed = config.seed();
        let error = match Self::new(jobs, config.clone(), loader) {
            Err(error @ Error::Setup(SetupError::Traffic(_))) => error,
            other => return other,
        };
        for step in 1..=others {
            let mut config = config.clone();
            config.set("seed", &seed.wrapping_add(step).to_string())?;
            if let Ok(mut replay) = Self::new(jobs, config, loader) {
                replay.config.set("seed", &seed.to_string())?;
                return Ok(replay);
            }
        }
        Err(error)
    }

    pub(crate) fn new(jobs: &[JobSpec], mut config: Config, loader: &mut Loader) -> Result<Self> {
        let mut jobs = JobSpec::expand(jobs);
        let after = JobSpec::predecessors(&jobs)?;
        match jobs.iter_mut().find(|job| job.placement.is_none()) {
            Some(job) => job.placement.clone_from(&config.placement_file),
            // It places no job, so the results must not name it.
            None => config.placement_file = None,
        }
        let loaded: Result<Vec<_>> =
            jobs.iter().map(|job| loader.load(job, &config.trace)).collect();
        let workloads: Vec<Arc<Loaded>> = match loaded?.into_iter().collect() {
            Ok(workloads) => workloads,
            Err(failure) => return Ok(Self { jobs, after, config, setup: Err(failure) }),
        };
        let held = workloads.iter().map(|loaded| loaded.workload()).collect::<Result<Vec<_>>>()?;
        let simulation = simulation(&jobs, &after, &held, &config).map_err(|error| {
            let files = jobs.iter().filter_map(|job| job.placement.as_ref());
            let files = files.filter(|it| matches!(it, Placing::Listed { .. })).map(Placing::name);
            let files = Vec::from_iter(files.collect::<BTreeSet<_>>());
            // The engine sees nodes, and not the files that they came from.
            match error {
                Error::Setup(SetupError::Traffic(_)) => error.within(&files.join(", ")),
                _ => error,
            }
        })?;
        for loaded in &workloads {
            loaded.algorithms.get_or_init(|| config.settings.algorithms());
        }
        let machine = simulation.machine();
        let setup = Setup {
            topology: machine.to_string(),
            shape: machine.shape().clone(),
            nodes: machine.nodes().into(),
            parts: machine.parts(),
            assumptions: machine.assumptions(),
            warnings: simulation.warnings().to_vec(),
            estimate: simulation.estimate(),
            workloads,
        };
        let config = Config { settings: simulation.settings().clone(), ..config };
        Ok(Self { jobs, after, config, setup: Ok(Arc::new(setup)) })
    }

    /// The same replay with a seed that is `step` higher.
    pub(crate) fn reseeded(&self, step: u32) -> Result<Self> {
        let mut replay = self.clone();
        replay.config.set("seed", &self.config.seed().wrapping_add(step.into()).to_string())?;
        Ok(replay)
    }

    /// The placement of one job.
    pub(crate) fn placement_of(&self, job: &JobSpec) -> String {
        job.placement
            .as_ref()
            .map_or_else(|| self.config.get("placement"), |own| own.name().to_owned())
    }

    /// The placement of the jobs that have none of their own, or else those of all jobs.
    pub(crate) fn placement(&self) -> String {
        match &self.config.placement_file {
            Some(file) => file.name().to_owned(),
            None if self.jobs.iter().any(|job| job.placement.is_none()) => {
                self.config.get("placement")
            }
            None => {
                self.jobs.iter().map(|job| self.placement_of(job)).collect::<Vec<_>>().join(" + ")
            }
        }
    }

    /// A hash of everything that decides the result. Names and paths do not.
    pub(crate) fn fingerprint(&self) -> Xxh3 {
        let mut hasher = Xxh3::new();
        for value in self.config.contents() {
            hasher.update(value.as_bytes());
            hasher.update(b"\n");
        }
        let mut latest = None;
        for ((job, after), loaded) in self.jobs.iter().zip(&self.after).zip(self.loaded()) {
            // Thousands of copies may share one long list.
            let is_new = latest.replace(after).is_none_or(|latest| !Arc::ptr_eq(latest, after));
            let placement = job.placement.as_ref().map(Placing::placement);
            let job = (
                loaded.fingerprint(),
                job.start,
                is_new.then_some(after),
                job.background,
                &job.class,
                placement,
            );
            hasher.update(format!("{job:?}").as_bytes());
        }
        hasher
    }

    /// One for each job, unless the replay is known to fail.
    pub(super) fn loaded(&self) -> &[Arc<Loaded>] {
        self.setup.as_ref().map_or(&[], |setup| &setup.workloads)
    }

    /// The jobs' workloads, loaded again if they were set aside.
    pub(crate) fn workloads(&self) -> Result<Vec<Arc<Workload>>> {
        self.setup.as_ref().map_err(Clone::clone)?;
        self.loaded().iter().map(|loaded| loaded.workload()).collect()
    }

    pub(crate) fn simulation<'a>(
        &'a self,
        workloads: &'a [Arc<Workload>],
    ) -> Result<Simulation<'a>> {
        let estimate = self.setup.as_ref().map_err(Clone::clone)?.estimate;
        Ok(simulation(&self.jobs, &self.after, workloads, &self.config)?.with_estimate(estimate))
    }

    /// The memory of the run itself, of its tables if it is `saved`, and of those workloads that `count`.
    fn memory_with(&self, saved: bool, counts: impl Fn(&Loaded) -> bool) -> Bytes {
        let Ok(setup) = &self.setup else { return Bytes(0) };
        let Estimate { memory, links, link_intervals, .. } = setup.estimate;
        let tables =
            if saved { links * BYTES_PER_LINK + link_intervals * BYTES_PER_INTERVAL } else { 0 };
        let mut seen = HashSet::new();
        let distinct =
            setup.workloads.iter().filter(|it| counts(it) && seen.insert(Arc::as_ptr(it)));
        Bytes(
            distinct
                .map(|loaded| loaded.memory().0)
                .chain([tables])
                .fold(memory.0, u64::saturating_add),
        )
    }

    /// The memory that the run will take beyond what the plan holds.
    pub(super) fn memory(&self, saved: bool) -> Bytes {
        self.memory_with(saved, Loaded::is_set_aside)
    }

    /// The peak of a process that makes only this run.
    pub(super) fn whole_memory(&self, saved: bool) -> Bytes {
        let program = if saved { BYTES_OF_SAVING_PROGRAM } else { BYTES_OF_PROGRAM };
        Bytes(self.memory_with(saved, |_| true).0.saturating_add(program))
    }

    /// Refuses a run that cannot fit in `limit`.
    pub(crate) fn check_memory(&self, saved: bool, limit: Bytes) -> Result<()> {
        let first = self.jobs.first().map_or("", JobSpec::name);
        OutOfMemory::check(self.memory(saved), limit)
            .map_err(|error| Error::from(error).within(first))
    }

    /// The packets of the run, with those of replaying each of several jobs alone.
    pub(super) fn packets(&self) -> [f64; 2] {
        let Ok(setup) = &self.setup else { return [0.0; 2] };
        let alone = if self.jobs.len() > 1 { setup.estimate.packets_of_one_pass } else { 0 };
        [setup.estimate.packets, alone].map(|packets| packets as f64)
    }

    /// Replays the jobs together, and then each alone if there are several.
    pub(crate) fn run(
        &self,
        threads: usize,
        observer: &mut dyn Observer,
    ) -> Result<(Figures, Outcome), Failure> {
        let mut run = || {
            let workloads = self.workloads()?;
            let simulation = self.simulation(&workloads)?;
            let jobs = self.jobs.len() as f64;
            let [together, alone] = self.packets();
            let first = if jobs > 1.0 { (together + 1.0) / (together + alone + 2.0) } else { 1.0 };
            let mut outcome = simulation
                .run(threads, &mut Part { observer, before: 0.0, share: first, has_calls: true })
                .map_err(|error| match error {
                    RunError::Stall { job, .. } => {
                        Error::from(error).within(self.jobs[job.index()].name())
                    }
                    _ => error.into(),
                })?;
            if observer.wants_messages() && outcome.critical_path.is_some() {
                // A replay follows the critical path either by its messages or by its calls.
                outcome.calls = simulation
                    .run(
                        threads,
                        &mut Part { observer, before: first, share: 0.0, has_calls: true },
                    )?
                    .calls;
            }
            let simulation = simulation.placed_as_in(&outcome);
            let mut times = |simulation: Simulation, before, share| {
                let outcome = simulation
                    .run(threads, &mut Part { observer, before, share, has_calls: false })?;
                Result::<Vec<_>>::Ok(outcome.jobs.iter().map(|job| job.completion_time).collect())
            };
            let share = (1.0 - first) / jobs;
            let has_no_pass = outcome.jobs.iter().any(|job| job.completion_time.is_none());
            let links = simulation.estimate().links;
            let alone = match self.jobs.len() as u32 {
                1 => vec![outcome.jobs[0].completion_time],
                count @ ..=FEW_JOBS if has_no_pass || u64::from(count) * links <= FEW_LINKS => (0
                    ..count)
                    .map(|job| {
                        // A background job without a whole pass has no slowdown, and its pass can be very long.
                        if outcome.jobs[job as usize].completion_time.is_none() {
                            return Ok(vec![None]);
                        }
                        times(simulation.alone(JobId(job)), first + share * f64::from(job), share)
                    })
                    .collect::<Result<Vec<_>>>()?
                    .concat(),
                _ => times(simulation.in_turn(), first, 1.0 - first)?,
            };
            Result::<_>::Ok((
                Figures::new(&outcome, &alone, &simulation.algorithms(), simulation.has_graphs()),
                outcome,
            ))
        };
        // A broken invariant in one run must not cost a study all its others.
        let broken = || Failure {
            fault: Fault::System,
            cause: "the engine or one of its policies stopped on a fault of its own".to_owned(),
        };
        catch_unwind(AssertUnwindSafe(&mut run)).map_err(|_| broken())?.map_err(Failure::from)
    }
}

fn simulation<'a>(
    jobs: &'a [JobSpec],
    after: &'a [Arc<[JobId]>],
    workloads: &'a [Arc<Workload>],
    config: &Config,
) -> Result<Simulation<'a>> {
    let jobs = jobs.iter().zip(after).zip(workloads).map(|((job, after), workload)| Job {
        workload,
        placement: job.placement.as_ref().map(Placing::placement),
        start: job.start,
        after,
        class: job.class.as_deref(),
        background: job.background,
    });
    Ok(Simulation::new(&config.settings, &jobs.collect::<Vec<_>>())?)
}

/// Shows an observer several replays as the parts of one. Only the first part has messages.
struct Part<'a> {
    observer: &'a mut dyn Observer,
    /// The shares of all the work that the earlier parts have, and this one.
    before: f64,
    share: f64,
    has_calls: bool,
}

impl Observer for Part<'_> {
    fn progress(&mut self, progress: Progress) -> bool {
        let done = self.before + self.share * progress.done;
        self.observer.progress(Progress { done, ..progress })
    }

    fn wants_calls(&self) -> bool {
        self.has_calls && self.observer.wants_calls()
    }

    fn wants_messages(&self) -> bool {
        self.before == 0.0 && self.observer.wants_messages()
    }

    fn calls(&mut self, calls: &[tracewind_sim::CallRecord]) {
        self.observer.calls(calls);
    }

    fn messages(&mut self, messages: &[tracewind_sim::MessageRecord]) {
        self.observer.messages(messages);
    }
}
