//! Runs replays side by side, within the computer's memory, and saves each as it ends.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};

use tracewind_sim::{CallRecord, MessageRecord, Observer, Progress};
use tracewind_workload::{Bytes, OutOfMemory, Time};

use super::store::{Ending, Frames, Slot, Store};
use super::{Execution, Replay};
use crate::error::{Error, Result};
use crate::memory::{available_memory, release_freed_memory};
use crate::results::{Details, messages_table};
use crate::work::{Event, Interrupt, Listener, in_parallel, threads};

/// Runs that fit in this are not worth asking the system for its memory, which takes as long as one of them.
const SURELY_FREE: Bytes = Bytes(16 << 20);

/// Freed memory is released whenever the runs have used this much more. The next run has to fetch its pages again.
const RELEASE_EVERY: Bytes = Bytes(1 << 29);

/// What is kept of a run.
#[derive(Clone, Copy)]
pub(super) enum Keep<'a> {
    Figures,
    /// Its large tables too, in memory.
    Details,
    /// All of it, in its slot.
    Saved(&'a Store),
}

/// Runs the replays in this process.
pub(super) fn run_here(
    replays: &[(&Replay, Option<&Slot>)],
    keep: Keep,
    execution: &Execution,
    listener: Listener,
) -> Result<Vec<(Ending, Option<Details>)>> {
    let store = if let Keep::Saved(store) = keep { Some(store) } else { None };
    let (most_memory, has_details) = (execution.memory, !matches!(keep, Keep::Figures));
    let needs = replays.iter().map(|(replay, _)| replay.memory(has_details).0);
    let is_small = needs.fold(0, u64::saturating_add) < SURELY_FREE.0 / 2;
    let limit =
        most_memory.unwrap_or_else(|| if is_small { SURELY_FREE } else { available_memory() });
    replays.iter().try_for_each(|(replay, _)| replay.check_memory(has_details, limit))?;
    if let Keep::Details = keep {
        let tables = replays.iter().map(|(it, _)| it.memory(true).0 - it.memory(false).0);
        OutOfMemory::check(Bytes(tables.fold(0, u64::saturating_add)), limit).map_err(|error| {
            Error::from(error).within("without a results folder, every run's tables stay in memory")
        })?;
    }
    // Estimates are rough, so runs side by side leave some of the computer's memory free.
    let budget = most_memory.map_or(limit.0 / 5 * 4, |memory| memory.0);
    replays.iter().flat_map(|(replay, _)| replay.loaded()).for_each(|loaded| loaded.reserve());
    let memory = Budget { limit: budget, taken: Mutex::new(0), freed: Condvar::new() };
    let weight = |replay: &Replay| 1.0 + replay.packets().iter().sum::<f64>();
    let total: f64 = replays.iter().map(|(replay, _)| weight(replay)).sum();
    let tally = Tally {
        listener,
        runs: replays.len(),
        finished: 0.into(),
        done: 0.into(),
        stopped: false.into(),
        interrupt: &execution.interrupt,
    };

    let used = AtomicU64::new(0);
    in_parallel(replays, threads(execution.threads), |&(replay, slot), threads| {
        let need = replay.memory(has_details).0;
        let _share = memory.take(need);
        execution.interrupt.check()?;
        let messages = store.filter(|store| store.messages).map(Store::begin).transpose()?;
        let mut watch = Watch {
            tally: &tally,
            weight: weight(replay) / total,
            counted: 0,
            messages,
            wants_calls: has_details || !execution.without_calls,
            calls: Vec::new(),
            error: None,
        };
        let result = replay.run(threads, &mut watch);
        replay.loaded().iter().for_each(|loaded| loaded.release());
        watch.write(&[]);
        let (ending, details) = match result {
            Ok((figures, outcome)) => (Ok(figures), has_details.then(|| Details::new(&outcome))),
            Err(failure) => {
                execution.interrupt.check()?;
                (Err(failure), None)
            }
        };
        let saved = match (watch.error.take(), store.zip(slot)) {
            (Some(error), _) => Err(error),
            (None, Some((store, slot))) => {
                store.save(slot, &ending, details.as_ref(), watch.messages.take())
            }
            (None, None) => Ok(()),
        };
        // With a full disk the other runs' work would be lost too.
        tally.stopped.fetch_or(saved.is_err(), Relaxed);
        tally.finished.fetch_add(1, Relaxed);
        if used.fetch_add(need, Relaxed) % RELEASE_EVERY.0 + need >= RELEASE_EVERY.0 {
            release_freed_memory();
        }
        watch.report(1.0, None);
        saved.map(|()| (ending, details.filter(|_| store.is_none())))
    })
}

/// Memory that runs take turns at. A run that needs more than all of it runs alone.
struct Budget {
    limit: u64,
    taken: Mutex<u64>,
    freed: Condvar,
}

struct Share<'a>(&'a Budget, u64);

impl Budget {
    fn take(&self, bytes: u64) -> Share<'_> {
        let full = |taken: &mut u64| *taken > 0 && taken.saturating_add(bytes) > self.limit;
        *self.freed.wait_while(self.taken.lock().unwrap(), full).unwrap() += bytes;
        Share(self, bytes)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        *self.0.taken.lock().unwrap() -= self.1;
        self.0.freed.notify_all();
    }
}

/// The progress of all runs together.
struct Tally<'a> {
    listener: Listener<'a>,
    runs: usize,
    finished: AtomicUsize,
    /// In units of which [`Tally::WHOLE`] are all the work.
    done: AtomicU64,
    stopped: AtomicBool,
    interrupt: &'a Interrupt,
}

impl Tally<'_> {
    const WHOLE: f64 = 1e15;
}

/// Follows one run.
struct Watch<'a> {
    tally: &'a Tally<'a>,
    /// This run's share of all the work.
    weight: f64,
    counted: u64,
    messages: Option<Frames>,
    wants_calls: bool,
    calls: Vec<CallRecord>,
    error: Option<Error>,
}

impl Watch<'_> {
    fn report(&mut self, done: f64, now: Option<Time>) {
        let step = ((done * self.weight * Tally::WHOLE) as u64).saturating_sub(self.counted);
        self.counted += step;
        let done = (self.tally.done.fetch_add(step, Relaxed) + step) as f64 / Tally::WHOLE;
        let (finished, runs) = (self.tally.finished.load(Relaxed), self.tally.runs);
        (self.tally.listener)(Event::Progress { finished, runs, done, now });
    }

    fn write(&mut self, messages: &[MessageRecord]) {
        if let Some(file) = self.messages.as_mut().filter(|_| self.error.is_none()) {
            self.error = file.write(&messages_table(messages, &self.calls)).err();
        }
    }
}

impl Observer for Watch<'_> {
    fn progress(&mut self, progress: Progress) -> bool {
        self.report(progress.done, Some(progress.now));
        self.error.is_none()
            && !self.tally.stopped.load(Relaxed)
            && !self.tally.interrupt.is_raised()
    }

    fn wants_calls(&self) -> bool {
        self.wants_calls
    }

    fn wants_messages(&self) -> bool {
        self.messages.is_some()
    }

    fn calls(&mut self, calls: &[CallRecord]) {
        self.calls = calls.to_vec();
    }

    fn messages(&mut self, messages: &[MessageRecord]) {
        if !messages.is_empty() {
            self.write(messages);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_never_hold_more_than_the_budget_unless_one_is_alone() {
        let budget = Budget { limit: 10, taken: Mutex::new(0), freed: Condvar::new() };
        let needs: Vec<u64> = (0..400).map(|run| [6, 4, 25, 7, 3][run % 5]).collect();
        let held = in_parallel(&needs, 4, |&need, _| {
            let _share = budget.take(need);
            std::thread::yield_now();
            Ok(*budget.taken.lock().unwrap())
        });
        for (need, held) in needs.iter().zip(held.unwrap()) {
            assert!(
                if *need > 10 { held == *need } else { held <= 10 },
                "{held} held beside {need}"
            );
        }
    }
}
