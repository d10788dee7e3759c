//! Carries out a plan: finds the runs that are saved, has the others made, and writes the tables.

use std::fs;
use std::num::NonZeroUsize;

use tracewind_workload::Bytes;

use super::local::run_here;
use super::store::{Ending, Slot, Store};
use super::{Plan, Results, slurm};
use crate::error::refuse;
use crate::{Error, Event, Listener, Output, Result};

/// Names the study file that began a folder.
const ORIGIN: &str = "study";

/// How to carry out a [`Plan`].
#[derive(Clone, Debug, Default)]
pub struct Execution {
    /// The most threads to use; by default one per core.
    pub threads: Option<NonZeroUsize>,
    /// The memory that the runs in progress may take together; by default most of what is free.
    pub memory: Option<Bytes>,
    /// Where to keep the results. Without it only the `runs`, `jobs` and `summary` tables are made.
    pub output: Option<Output>,
    /// Whether to write the `messages` table too.
    pub messages: bool,
    /// Whether to send the runs to Slurm. Its tasks start this very program, which must be `tracewind`.
    pub on_slurm: bool,
}

impl super::Study {
    /// Refuses a folder that cannot take the results, before any time is spent on loading.
    pub fn check_output(&self, output: &Output) -> Result<()> {
        self.claim(output).check()
    }

    /// A study may replace its own earlier results.
    fn claim(&self, output: &Output) -> Output {
        let began = fs::read(output.work().join(ORIGIN)).ok();
        let own = self
            .origin
            .as_ref()
            .is_some_and(|path| began.as_deref() == Some(path.as_os_str().as_encoded_bytes()));
        Output { force: output.force || own, ..output.clone() }
    }
}

impl Plan<'_> {
    /// Carries out the runs that the output folder does not hold yet.
    ///
    /// A run that fails is recorded in the results. If all do, that is an error, and no table is written.
    pub fn execute(&self, execution: &Execution, listener: Listener) -> Result<Results> {
        let Some(output) = &execution.output else {
            if execution.on_slurm || execution.messages {
                refuse!("Slurm and the table of messages need a results folder");
            }
            let replays: Vec<_> = self.runs.iter().map(|run| (&run.replay, None)).collect();
            return self.results(run_here(
                &replays,
                None,
                execution.threads,
                execution.memory,
                listener,
            )?);
        };
        let output = self.study.claim(output);
        output.check()?;
        let is_new = !output.folder.exists();
        let store = Store::new(output.work(), execution.messages);
        if let Some(origin) = &self.study.origin {
            let write =
                || fs::write(store.folder().join(ORIGIN), origin.as_os_str().as_encoded_bytes());
            fs::create_dir_all(store.folder())
                .and_then(|()| write())
                .map_err(Error::writing(store.folder()))?;
        }

        let slots: Vec<Slot> = self.runs.iter().map(|run| store.slot(&run.replay)).collect();
        let endings = self.complete(&store, &slots, execution, listener)?;
        let results = self.results(endings);
        if let Ok(results) = &results {
            self.write(results, &slots, execution.messages, &output)?;
        }
        // A study file's runs are kept for when the study grows.
        if self.study.origin.is_none() && !execution.on_slurm {
            output.discard_work();
            if is_new && results.is_err() {
                let _ = fs::remove_dir(&output.folder);
            }
        }
        results
    }

    /// The ending of every run: saved before, or made now.
    fn complete(
        &self,
        store: &Store,
        slots: &[Slot],
        execution: &Execution,
        listener: Listener,
    ) -> Result<Vec<Ending>> {
        if execution.on_slurm {
            slurm::await_earlier(store, listener)?;
        }
        let saved =
            |slot: &Slot| slot.ending()?.ok().filter(|_| !store.messages || slot.has_messages());
        let saved: Vec<_> = slots.iter().map(saved).collect();
        let all = self.runs.iter().zip(slots).zip(&saved);
        let missing: Vec<_> = all
            .filter(|(_, saved)| saved.is_none())
            .map(|((run, slot), _)| (&run.replay, Some(slot)))
            .collect();
        if missing.len() < slots.len() {
            let done = slots.len() - missing.len();
            listener(Event::Note(&format!("{done} of {} runs are saved already", slots.len())));
        }
        let fresh = if execution.on_slurm {
            self.study.slurm.run(&missing, store, listener)?
        } else {
            run_here(&missing, Some(store), execution.threads, execution.memory, listener)?
        };
        let mut fresh = fresh.into_iter();
        Ok(saved.into_iter().filter_map(|saved| saved.map(Ok).or_else(|| fresh.next())).collect())
    }
}
