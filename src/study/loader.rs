//! Loads each workload of a study once, and hashes it.

use std::io;
use std::sync::{Arc, OnceLock};

use tracewind_parsers::LoadOptions;
use tracewind_workload::Workload;
use xxhash_rust::xxh3::Xxh3;

use crate::error::{Failure, Fault, Result};
use crate::input::{JobSpec, Source};
use crate::work::{Event, Listener};

/// A workload in memory, which every run that replays it shares.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub(crate) workload: Workload,
    fingerprint: OnceLock<u128>,
}

impl Loaded {
    /// A hash of all that the workload holds, wherever and in whatever format it is kept.
    pub(super) fn fingerprint(&self) -> u128 {
        *self.fingerprint.get_or_init(|| {
            let mut hashing = Hashing(Xxh3::new());
            tracewind_parsers::save(&self.workload, &mut hashing).expect("a hash takes any bytes");
            hashing.0.digest128()
        })
    }
}

/// Hashes what is written, so that a large trace is not held twice.
struct Hashing(Xxh3);

impl io::Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct Loader<'a> {
    listener: Listener<'a>,
    known: Vec<(Source, LoadOptions, Result<Arc<Loaded>, Failure>)>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(listener: Listener<'a>) -> Self {
        Self { listener, known: Vec::new() }
    }

    /// A workload that cannot complete fails only its own runs. Any other error is the user's to mend first.
    pub(super) fn load(
        &mut self,
        job: &JobSpec,
        options: &LoadOptions,
    ) -> Result<Result<Arc<Loaded>, Failure>> {
        if let Some((.., loaded)) =
            self.known.iter().find(|known| known.0 == job.source && known.1 == *options)
        {
            return Ok(loaded.clone());
        }
        (self.listener)(Event::Loading(&job.workload));
        let loaded = match job.source.load(options) {
            Ok(workload) => Ok(Arc::new(Loaded { workload, fingerprint: OnceLock::new() })),
            Err(error) if error.fault() == Fault::Stall => Err(error.into()),
            Err(error) => return Err(error.at(job.place.as_ref())),
        };
        self.known.push((job.source.clone(), options.clone(), loaded.clone()));
        Ok(loaded)
    }
}
