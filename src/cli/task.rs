//! `tracewind task`

use std::path::PathBuf;

use tracewind::{Result, run_task};

use super::options::Threads;
use super::progress;

/// Carry out one task of a study's Slurm array
#[derive(clap::Args)]
#[command(hide = true)]
pub(super) struct Args {
    /// The file that `study` wrote for the task
    file: PathBuf,
    #[command(flatten)]
    threads: Threads,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        progress::shown(|listener| run_task(&self.file, self.threads.limit(), listener))
    }
}
