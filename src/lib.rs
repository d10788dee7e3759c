//! Replays MPI, PGAS and GPU training traces on simulated supercomputer networks, and compares policies.
//!
//! A [`Study`] is a workload with lists of machines and settings. Running it gives [`Results`],
//! whose tables are Polars dataframes:
//!
//! ```
//! use tracewind::Study;
//!
//! // Every group of a 72-node Dragonfly sends to the next, over the one link between them.
//! let results = Study::new("gen:shift,ranks=72,by=8,bytes=256KiB")?
//!     .vary("routing", ["minimal", "valiant"])?
//!     .vary("link.global.latency", ["500 ns"])?
//!     .run()?;
//!
//! let ranking = results.summary;
//! assert_eq!(ranking.column("routing")?.str()?.get(0), Some("valiant"));
//! println!("{}", ranking.select(["routing", "completion_time_ns", "speedup"])?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An [`Execution`] adds progress, Parquet files and resuming. [`Curve`] measures latency against
//! load, and [`Timeline`] writes a replay for Perfetto. To build a workload in code, or to drive the
//! engine without tables, use [`workload`] and [`sim`]. [`policy`] has the traits for your own routing, queueing
//! scheme or congestion control, and [`main_with`] is the whole command with those added.

// The command uses the library as any other program does.
extern crate self as tracewind;

mod cli;
mod curve;
mod error;
mod input;
mod inspection;
mod memory;
mod program;
mod report;
mod results;
mod sensitivity;
mod study;
mod timeline;
mod work;

pub use cli::{command, main, main_with};
pub use curve::{Curve, Curves};
pub use error::{Error, Failure, Fault, Place, Result};
pub use input::{Built, Frame, Grid, JobSpec, MachineSpec, Operations, Source, Value};
pub use inspection::Inspection;
pub use program::Embedder;
pub use report::{report_page, write_report};
pub use results::{Output, SCHEMA_VERSION, Tables};
pub use sensitivity::{Sensitivities, Sensitivity, Tolerance};
pub use study::{Execution, Plan, Results, Slurm, Study};
pub use timeline::Timeline;
pub use tracewind_sim::policy;
pub use work::{Event, Interrupt, Listener};
pub use {
    polars, tracewind_calibration as calibration, tracewind_parsers as parsers,
    tracewind_recorder as recorder, tracewind_sim as sim, tracewind_workload as workload,
};

// What only the command needs. It may change in any release.
#[doc(hidden)]
pub use {
    input::{changed_settings_file, machine_file, read_measurements, split_list},
    results::{check_file, json_rows, spare_inputs, why_no_winner, write_file},
    study::run_task,
};
