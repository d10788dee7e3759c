//! Spreads work over threads, and tells a listener how far it has come.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tracewind_sim::RunError;
use tracewind_workload::Time;

use crate::error::Result;

/// Something that a user who waits would like to know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event<'a> {
    /// This workload is being read or generated.
    Loading(&'a str),
    /// A trace that is being loaded has advanced.
    Reading {
        /// The bytes of its files that have been read.
        bytes: u64,
        /// How many there are, where that is known.
        of: Option<u64>,
    },
    /// A fact about the work, such as how many runs were saved already.
    Note(&'a str),
    /// The runs have advanced.
    Progress {
        /// Runs that have ended.
        finished: usize,
        /// Runs in all.
        runs: usize,
        /// The share of all the work that is done, from 0 to 1.
        done: f64,
        /// The simulated time of the run that reports.
        now: Option<Time>,
    },
}

/// Hears [`Event`]s, from any thread. `&|_| ()` ignores them.
pub type Listener<'a> = &'a (dyn Fn(Event<'_>) + Sync);

/// Lets another thread stop work that is under way. Its clones are one and the same.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(pub(crate) Arc<AtomicBool>);

impl Interrupt {
    /// Makes the work end soon, with an error. Runs that have been saved stay.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_raised() { Err(RunError::Cancelled.into()) } else { Ok(()) }
    }

    /// Sleeps, unless it is raised meanwhile.
    pub(crate) fn sleep(&self, time: Duration) -> Result<()> {
        let step = Duration::from_millis(100);
        (0..time.div_duration_f64(step).ceil() as u32).try_for_each(|_| {
            thread::sleep(step);
            self.check()
        })
    }
}

/// The threads to use: as many as asked for, or else one per core.
pub(crate) fn threads(asked: Option<NonZeroUsize>) -> usize {
    asked.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
}

/// Does `work` on this thread, while another calls `tick` ten times a second.
pub(crate) fn with_ticks<T>(tick: impl Fn() + Sync, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        let tick = &tick;
        // Without a thread there is only no word of progress.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                tick();
            }
        });
        work()
    })
}

/// Maps `items`, starting them in order. `work` is told how many of the threads it may use itself.
/// After an error no further item is started.
pub(crate) fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T, usize) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let workers = threads.min(items.len()).max(1);
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return results };
            let result = work(item, threads / workers);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.push((index, result));
        }
    };
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..workers).map(|_| scope.spawn(worker)).collect();
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
