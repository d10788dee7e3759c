//! `tracewind study`

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use tracewind::{Error, Result, Study};

use super::replay::Replays;

/// Run a comparison that is kept in a file, here or on Slurm
///
/// Each run is saved as it ends. The same command goes on after an interruption, and after a change to the
/// study or to a trace it makes only the runs that the change affects. Tables that it displaces move to
/// DIR/earlier, unless --force lets it delete them.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind study study.toml --dry-run
  tracewind study study.toml --seeds 10 --out results --report
  tracewind study study.toml --out results --executor slurm --sbatch \"--time=30 --mem=4G\"")]
pub(super) struct Args {
    /// The study file; `tracewind example` writes one
    study: PathBuf,
    /// The number of seeds, in place of the file's
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroU32>,
    /// Where the runs take place
    #[arg(long, default_value = "local", requires_if("slurm", "out"))]
    executor: Executor,
    /// Options for sbatch, after those in the file; repeatable
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The most tasks in the job array [default: as many as the cluster allows]
    #[arg(long, value_name = "N")]
    tasks: Option<NonZeroUsize>,
    #[command(flatten)]
    replays: Replays,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Executor {
    /// On this computer
    Local,
    /// As a job array, through sbatch
    Slurm,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let on_slurm = self.executor == Executor::Slurm;
        if !on_slurm && (self.tasks.is_some() || !self.sbatch.is_empty()) {
            return Err(Error::Invalid("--sbatch and --tasks need --executor slurm".to_owned()));
        }
        let mut study = Study::from_file(&self.study)?;
        study.seeds = self.seeds.unwrap_or(study.seeds);
        study.slurm.tasks = self.tasks.or(study.slurm.tasks);
        for options in &self.sbatch {
            let unclosed = || Error::Invalid(format!("--sbatch {options}: a quote is not closed"));
            study.slurm.options.extend(shlex::split(options).ok_or_else(unclosed)?);
        }
        self.replays.rank(&study, on_slurm, true)
    }
}
