//! Why a job could not be recorded or measured.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

/// What went wrong before or around the job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The user's command cannot be started.
    #[error("cannot run {}: {}", .0.display(), .1)]
    Launch(PathBuf, io::Error),
    /// Nor can MPI's compiler.
    #[error(
        "cannot run {}: {}; install your MPI's development files, or name its compiler with --cc",
        .0.display(), .1
    )]
    NoCompiler(PathBuf, io::Error),
    /// The compiler refused, and said this.
    #[error("{} failed; --cc names another compiler for MPI or OpenSHMEM:\n{}", .0.display(), .1)]
    Compile(PathBuf, String),
    /// The cache is of no use.
    #[error("cannot use {}: {}; XDG_CACHE_HOME names another place", .0.display(), .1)]
    Cache(PathBuf, io::Error),
    /// The measuring job failed.
    #[error("the measurement ended with {0}")]
    Failed(ExitStatus),
}

impl RecordError {
    /// Whether the computer is at fault, rather than the command line.
    pub fn is_system(&self) -> bool {
        matches!(self, Self::Cache(..) | Self::Failed(_))
    }
}
