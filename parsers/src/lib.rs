//! Reads traces into a [`Workload`].
//!
//! ```
//! use tracewind_parsers::{LoadOptions, load};
//!
//! let workload = load("../traces/cg-A-16.tar.zst".as_ref(), &LoadOptions::default())?;
//! assert_eq!((workload.format(), workload.ranks()), ("simgrid", 16));
//! # Ok::<(), tracewind_parsers::LoadError>(())
//! ```

mod chakra;
mod dumpi;
mod error;
mod format;
mod gasnet;
mod goal;
mod input;
mod kineto;
mod mpi;
mod native;
mod options;
mod otf2;
mod parts;
mod recognise;
mod recorder;
mod simgrid;
mod text;
mod training;
#[cfg(test)]
mod truth;
mod vef;
mod waits;

use std::path::Path;
use std::sync::Arc;

pub use error::{Cause, LoadError};
pub use format::Format;
pub use input::{Monitor, unpacked};
pub use native::save;
pub use options::{GapRule, InPlace, LoadOptions, OptionError, SimgridSyntax};
use tracewind_workload::{Builder, Workload};

/// Loads the trace in a file, a folder, or a tar or zip archive, each plain or packed with gzip, zstd or xz.
///
/// Every receive is bound to its send. A cycle of waits may show only in [`Workload::check`].
pub fn load(path: &Path, options: &LoadOptions) -> Result<Workload, LoadError> {
    load_monitored(path, options, &Arc::default())
}

/// The same as [`load`], while a monitor follows.
pub fn load_monitored(
    path: &Path,
    options: &LoadOptions,
    monitor: &Arc<Monitor>,
) -> Result<Workload, LoadError> {
    read(path, options, monitor).map_err(|error| error.within(path.display()))
}

fn read(path: &Path, options: &LoadOptions, monitor: &Arc<Monitor>) -> Result<Workload, LoadError> {
    let promising = |head: &[u8]| options.format.is_some() || recognise::begins_trace(head);
    let (format, files) =
        recognise::find(input::Input::open(path, monitor, promising)?, options.format)?;
    let new_job = || {
        let mut job = Builder::new(0);
        job.format(
            format.name(),
            matches!(
                format,
                Format::Dumpi | Format::Otf2 | Format::Recorder | Format::Chakra | Format::Kineto
            ),
        );
        job.lenient(options.lenient);
        job
    };
    let job = new_job();
    let workload = match format {
        Format::Vef => vef::read(&files[0], job),
        Format::Simgrid => simgrid::read(&files, &new_job, options),
        Format::Goal => goal::read(&files[0], job),
        Format::Native => native::read(&files[0], options),
        Format::Gasnet => gasnet::read(&files, job, options),
        Format::Dumpi => dumpi::read(&files, job),
        Format::Otf2 => otf2::read(&files[0], &new_job, options),
        Format::Chakra => chakra::read(&files, job, options),
        Format::Kineto => kineto::read(&files, job, options),
        Format::Recorder => recorder::read(&files, job),
    }?;
    let workload = match options.phase {
        Some(phase) => workload.phase(&phase.to_string()).map_err(|error| error.to_string())?,
        None => workload,
    };
    Ok(match options.window {
        Some(window) => workload.window(window)?,
        None => workload,
    })
}
