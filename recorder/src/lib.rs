//! Runs a user's MPI or OpenSHMEM job to record it, or to measure the machine.
//!
//! The parts that need MPI are C, which the user's own compiler builds on first use. A recording
//! leaves a log for each rank, which `tracewind_parsers::load` reads like any other trace.
//!
//! ```no_run
//! use tracewind_recorder::{Clock, Launch};
//!
//! let launch = Launch::new("mpirun", ["-np", "8", "./app"]);
//! let logs = tempfile::tempdir()?;
//! let status = launch.record(logs.path(), Clock::Auto)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod build;
mod error;
mod launch;

pub use error::RecordError;
pub use launch::{Clock, Launch};
