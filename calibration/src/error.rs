//! Why measurements give no machine.

use tracewind_sim::{RunError, SettingError, SetupError};
use tracewind_workload::BuildError;

/// Output that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// A mistake on one line.
    #[error("{name}:{line}: {cause}")]
    Line {
        /// The file.
        name: String,
        /// The line, counted from 1.
        line: usize,
        /// What is wrong.
        cause: String,
    },
    /// Nothing in it begins a table.
    #[error(
        "{0} has no benchmark's output: that begins with a line such as `# OSU MPI Latency Test`, \
         `# Benchmarking PingPong` or `# nThread 1 nGpus 1`"
    )]
    NoTable(String),
}

/// Measurements that cannot be fitted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FitError {
    /// No table is of use, for these reasons.
    #[error("there is nothing to fit{}", .0.iter().map(|it| format!("\n  {it}")).collect::<String>())]
    Nothing(Vec<String>),
    /// The measurements ask for a value that a setting cannot have.
    #[error("the measured times give no machine: {0}")]
    Setting(#[from] SettingError),
    /// The machine cannot hold a benchmark.
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// A benchmark cannot be written as a workload.
    #[error(transparent)]
    Build(#[from] BuildError),
    /// Its replay did not end.
    #[error(transparent)]
    Run(#[from] RunError),
}
