//! Why a command did not do its job.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracewind_calibration::{FitError, ReadError};
use tracewind_parsers::{LoadError, OptionError};
use tracewind_recorder::RecordError;
use tracewind_sim::{RunError, SettingError, SetupError};
use tracewind_workload::{GeneratorError, OutOfMemory, QuantityError, ScaleError, UnknownName};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A line of a file that a user wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file.
    pub file: Arc<Path>,
    /// The line, counted from 1.
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// Everything that can go wrong. The text of each names the cause in full.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A mistake on a line of a machine, study or placement file.
    #[error("{0}: {1}")]
    At(Place, Box<Error>),
    /// A mistake in what is named: a workload, or a combination of settings.
    #[error("{0}: {1}")]
    In(String, Box<Error>),
    /// Input that makes no sense, for a reason that has no type of its own.
    #[error("{0}")]
    Invalid(String),
    /// A name that does not exist.
    #[error(transparent)]
    Name(#[from] UnknownName),
    /// A time or size that cannot be read.
    #[error(transparent)]
    Quantity(#[from] QuantityError),
    /// A setting that was refused.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// A `trace.*` setting that was refused.
    #[error(transparent)]
    TraceOption(#[from] OptionError),
    /// A trace that cannot be loaded.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// A job that cannot be recorded or measured.
    #[error(transparent)]
    Record(#[from] RecordError),
    /// A benchmark's output that cannot be read.
    #[error(transparent)]
    Measurements(#[from] ReadError),
    /// Measurements that give no machine.
    #[error(transparent)]
    Fit(#[from] FitError),
    /// A generator's parameters were refused.
    #[error(transparent)]
    Generator(#[from] GeneratorError),
    /// A workload that cannot have the ranks that were asked for.
    #[error(transparent)]
    Scale(#[from] ScaleError),
    /// A machine that cannot be built, or cannot run the jobs.
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// Work that cannot fit in the memory that there is.
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
    /// A replay that did not end.
    #[error(transparent)]
    Run(#[from] RunError),
    /// A run of a study that gave no result.
    #[error(transparent)]
    Failed(#[from] Failure),
    /// A file that cannot be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// A file that cannot be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    /// Slurm refused, or cannot be reached.
    #[error("{0}")]
    Slurm(String),
}

/// The kinds of [`Error`] that a script tells apart. Each is the command's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Fault {
    /// The computer let us down: a full disk, or a Slurm task that was killed.
    System = 1,
    /// Bad usage or input.
    Input = 2,
    /// The workload cannot complete.
    Stall = 3,
}

impl Error {
    /// What kind of error this is.
    pub fn fault(&self) -> Fault {
        match self {
            Self::At(_, error) | Self::In(_, error) => error.fault(),
            Self::Load(error) if error.is_stall() => Fault::Stall,
            Self::Load(error) if error.is_system() => Fault::System,
            Self::Run(
                RunError::Stall { .. }
                | RunError::Policy(_)
                | RunError::Deadlock(_)
                | RunError::PauseDeadlock(_),
            ) => Fault::Stall,
            Self::Record(error) if error.is_system() => Fault::System,
            Self::Failed(failure) => failure.fault,
            Self::Write(..) | Self::Slurm(_) => Fault::System,
            _ => Fault::Input,
        }
    }

    /// The error, with the line that caused it if it came from a file.
    pub(crate) fn at(self, place: Option<&Place>) -> Self {
        match place {
            Some(place) => Self::At(place.clone(), Box::new(self)),
            None => self,
        }
    }

    /// The error, with the name of what it concerns unless that is empty.
    pub(crate) fn within(self, name: &str) -> Self {
        if name.is_empty() { self } else { Self::In(name.to_owned(), Box::new(self)) }
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        |error| Self::Read(path.to_owned(), error)
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        |error| Self::Write(path.to_owned(), error)
    }
}

/// Why one run gave no result, in the form that the `runs` table keeps.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{cause}")]
pub struct Failure {
    /// The kind of error.
    pub fault: Fault,
    /// Its text.
    pub cause: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { fault: error.fault(), cause: error.to_string() }
    }
}

/// Returns [`Error::Invalid`] with a formatted text.
macro_rules! refuse {
    ($($text:tt)+) => { return Err($crate::error::Error::Invalid(format!($($text)+))) };
}
pub(crate) use refuse;
