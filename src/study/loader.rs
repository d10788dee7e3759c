//! Loads a study's workloads, and holds a large one only while its runs need it.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use tracewind_parsers::LoadOptions;
use tracewind_workload::{Algorithms, Bytes, Notes, Workload};
use xxhash_rust::xxh3::Xxh3;

use crate::error::{Failure, Fault, Result, refuse};
use crate::input::{JobSpec, Source};
use crate::results::{Rows, traffic_blocks};
use crate::work::{Event, Listener};

/// Workloads stay in memory, which spares loading them twice, until they take this much together.
const KEPT: u64 = 32 << 20;

/// A workload that has been loaded, which every run that replays it shares.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub(super) ranks: u32,
    pub(super) assumed: Notes,
    pub(super) ignored: Notes,
    /// Those of its first run, which the `traffic` table follows.
    pub(super) algorithms: OnceLock<Algorithms>,
    job: JobSpec,
    options: LoadOptions,
    size: Bytes,
    held: Mutex<Option<Arc<Workload>>>,
    /// Whether it is in memory only while runs need it. The two below are then known.
    is_set_aside: AtomicBool,
    fingerprint: OnceLock<u128>,
    traffic: OnceLock<Rows>,
    /// The runs that have yet to end.
    users: AtomicUsize,
}

impl Loaded {
    fn new(workload: Arc<Workload>, job: JobSpec, options: LoadOptions) -> Self {
        let mut ignored = workload.ignored().clone();
        if !matches!(job.source, Source::Trace(_)) {
            let cuts = [("window", options.window.is_some()), ("phase", options.phase.is_some())];
            for (key, _) in cuts.into_iter().filter(|&(_, is_set)| is_set) {
                ignored.insert(
                    format!("the setting trace.{key}, which applies when a trace is read"),
                    1,
                );
            }
        }
        Self {
            ranks: workload.ranks(),
            assumed: workload.assumed().clone(),
            ignored,
            algorithms: OnceLock::new(),
            job,
            options,
            size: workload.footprint(),
            held: Mutex::new(Some(workload)),
            is_set_aside: false.into(),
            fingerprint: OnceLock::new(),
            traffic: OnceLock::new(),
            users: 0.into(),
        }
    }

    /// The workload, loaded again if it was set aside.
    pub(super) fn workload(&self) -> Result<Arc<Workload>> {
        let mut held = self.held.lock().unwrap();
        if let Some(workload) = &*held {
            return Ok(workload.clone());
        }
        let (workload, _) = self.job.share(&self.options, &|_| ())?;
        if let Source::Trace(path) = &self.job.source
            && hash(&workload) != self.fingerprint()
        {
            refuse!("{} has changed since the study began; repeat the command", path.display());
        }
        Ok(held.insert(workload).clone())
    }

    /// A hash of all that the workload holds, wherever and in whatever format it is kept.
    pub(super) fn fingerprint(&self) -> u128 {
        *self.fingerprint.get_or_init(|| hash(&self.workload().expect("it is still in memory")))
    }

    /// Its rows of the `traffic` table.
    pub(super) fn traffic(&self) -> Result<Rows> {
        match self.traffic.get() {
            Some(rows) => Ok(rows.clone()),
            None => Ok(traffic_blocks(
                &*self.workload()?,
                self.algorithms.get_or_init(Algorithms::default),
            )),
        }
    }

    /// About the memory that loading it takes. Matching its messages adds a third to what stays.
    pub(super) fn memory(&self) -> Bytes {
        Bytes(self.size.0 / 3 * 4)
    }

    pub(super) fn is_set_aside(&self) -> bool {
        self.is_set_aside.load(SeqCst)
    }

    /// Announces a run that will [`release`](Self::release) it.
    pub(super) fn reserve(&self) {
        self.users.fetch_add(1, SeqCst);
    }

    pub(super) fn release(&self) {
        if self.users.fetch_sub(1, SeqCst) == 1 && self.is_set_aside() {
            *self.held.lock().unwrap() = None;
        }
    }

    fn set_aside(&self) -> Result<()> {
        self.fingerprint();
        let traffic = self.traffic()?;
        self.traffic.get_or_init(|| traffic);
        self.is_set_aside.store(true, SeqCst);
        *self.held.lock().unwrap() = None;
        Ok(())
    }
}

fn hash(workload: &Workload) -> u128 {
    let mut hashing = Hashing(Xxh3::new());
    tracewind_parsers::save(workload, &mut hashing).expect("a hash takes any bytes");
    hashing.0.digest128()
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

/// A workload that cannot complete fails only its own runs.
type Outcome = Result<Arc<Loaded>, Failure>;

pub(crate) struct Loader<'a> {
    listener: Listener<'a>,
    known: HashMap<Source, Vec<(LoadOptions, Option<u32>, Outcome)>>,
    /// The size of the workloads that stay in memory.
    kept: u64,
    /// Every file that was read.
    pub(super) files: Vec<PathBuf>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(listener: Listener<'a>) -> Self {
        Self { listener, known: HashMap::new(), kept: 0, files: Vec::new() }
    }

    /// Any error but a stall is the user's to mend first.
    pub(super) fn load(&mut self, job: &JobSpec, options: &LoadOptions) -> Result<Outcome> {
        let known = self.known.entry(job.source.clone()).or_default();
        if let Some((.., outcome)) =
            known.iter().find(|known| known.0 == *options && known.1 == job.ranks)
        {
            return Ok(outcome.clone());
        }
        (self.listener)(Event::Loading(&job.workload));
        let outcome = match job.share(options, self.listener) {
            Ok((workload, files)) => {
                self.files.extend(files);
                Ok(Arc::new(Loaded::new(workload, job.clone(), options.clone())))
            }
            Err(error) if error.fault() == Fault::Stall => Err(error.into()),
            Err(error) => return Err(error.at(job.place.as_ref())),
        };
        known.push((options.clone(), job.ranks, outcome.clone()));
        Ok(outcome)
    }

    /// Frees the workloads of a source that planning has done with, unless they are small.
    pub(super) fn set_aside(&mut self, source: &Source) -> Result<()> {
        // A pipe can be read only once.
        let is_pipe = matches!(source, Source::Trace(path) if !path.is_file() && !path.is_dir());
        let known = self.known.remove(source).unwrap_or_default();
        for loaded in known.into_iter().filter_map(|(.., outcome)| outcome.ok()) {
            if is_pipe || self.kept + loaded.size.0 <= KEPT {
                self.kept += loaded.size.0;
            } else {
                loaded.set_aside()?;
            }
        }
        Ok(())
    }
}
