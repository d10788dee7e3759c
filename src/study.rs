//! A study: job mixes times machines times settings times seeds. One replay is the smallest study.

mod baseline;
mod execute;
mod file;
mod loader;
mod local;
mod overall;
mod plan;
mod prices;
mod remarks;
mod replay;
mod results;
mod slurm;
mod statistics;
mod store;
mod summary;
mod task;

use std::num::NonZeroU32;
use std::path::PathBuf;

use baseline::Reference;
pub use execute::Execution;
pub use plan::Plan;
use prices::Prices;
pub(crate) use replay::Replay;
pub use results::Results;
pub use slurm::Slurm;
pub use task::run_task;

use crate::error::Result;
use crate::input::{Grid, JobSpec};

/// What to replay, on which machines and under which settings.
#[derive(Clone, Debug)]
pub struct Study {
    /// The machines and settings.
    pub grid: Grid,
    /// How often each combination runs, with seeds that count up from its `seed` setting.
    pub seeds: NonZeroU32,
    /// The options with which the study goes to Slurm, if it does.
    pub slurm: Slurm,
    title: String,
    mixes: Vec<Mix>,
    baseline: Vec<Reference>,
    prices: Prices,
    /// The study file. Only the study that began a folder may go on with it.
    origin: Option<PathBuf>,
}

/// Jobs that share the machine.
#[derive(Clone, Debug)]
struct Mix {
    name: String,
    jobs: Vec<JobSpec>,
    /// How much it counts in the ranking over all workloads.
    weight: f64,
}

impl Mix {
    fn new(jobs: Vec<JobSpec>) -> Self {
        Self {
            name: jobs.iter().map(JobSpec::name).collect::<Vec<_>>().join(" + "),
            jobs,
            weight: 1.0,
        }
    }
}

impl Study {
    /// One job on the default machine. See [`JobSpec`] for how it is written.
    pub fn new(job: &str) -> Result<Self> {
        Ok(Self::of_jobs(vec![job.parse()?]))
    }

    /// Jobs that share the default machine.
    pub fn of_jobs(jobs: Vec<JobSpec>) -> Self {
        let mix = Mix::new(jobs);
        let title = match &mix.jobs[..] {
            [first, others @ ..] if others.len() > 3 => {
                format!("{} and {} more jobs", first.name(), others.len())
            }
            [only] if only.copies() > 1 => format!("{} copies of {}", only.copies(), only.name()),
            _ => mix.name.clone(),
        };
        Self::of_mixes(title, vec![mix])
    }

    fn of_mixes(title: String, mixes: Vec<Mix>) -> Self {
        Self {
            grid: Grid::default(),
            seeds: NonZeroU32::MIN,
            slurm: Slurm::default(),
            title,
            mixes,
            baseline: Vec::new(),
            prices: Prices::default(),
            origin: None,
        }
    }

    /// Gives `machine` or any setting these values; see [`Grid::vary`].
    pub fn vary(
        mut self,
        key: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        self.grid.vary(key, values)?;
        Ok(self)
    }

    /// Names what speed-ups are measured against: one of the varied values, such as `minimal`, or
    /// several, as in `routing=minimal,queueing=single`. By default it is the first combination.
    pub fn against(self, baseline: &str) -> Self {
        Self { baseline: vec![Reference { text: baseline.to_owned(), place: None }], ..self }
    }

    pub(crate) fn title(&self) -> &str {
        &self.title
    }

    /// Runs the study on all cores, in silence, and writes nothing.
    pub fn run(&self) -> Result<Results> {
        self.plan(&|_| ())?.execute(&Execution::default(), &|_| ())
    }
}
