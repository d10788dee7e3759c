//! Fits a machine's settings to measured times. This crate does no I/O.
//!
//! [`Measurements`] reads the output of benchmarks, and [`fit`] replays the same benchmarks until they take as long.
//!
//! ```
//! use tracewind_calibration::{Measurements, Setup, fit};
//! use tracewind_sim::Preset;
//!
//! let output = "# OSU MPI Latency Test v7.5\n8 1.50\n4096 3.10\n1048576 90.00\n4194304 342.00";
//! let mut measurements = Measurements::default();
//! measurements.read("latency.out", output, Setup::default())?;
//! let fit = fit(&measurements, &Preset::FatTree.settings(), &[])?;
//! assert!(fit.comparisons[0].median_error().is_some_and(|error| error < 0.01));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod experiment;
mod fit;
mod measurements;
mod read;
mod replay;
mod survey;

pub use error::{FitError, ReadError};
pub use experiment::{Benchmark, Distance, Experiment};
pub use fit::{Comparison, Fit, Row, fit};
pub use measurements::{Measurements, Setup, Table};
pub use replay::nccl_time;

use statrs::statistics::{Data, Median};

/// `None` if there are no values.
fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values: Vec<_> = values.into_iter().collect();
    (!values.is_empty()).then(|| Data::new(values).median())
}
