//! Sends runs to Slurm as a job array. The tasks save into the same store as local runs do.

mod commands;

use std::ffi::OsString;
use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Replay;
use super::store::{Ending, Slot, Store};
use super::task::write_task;
use crate::error::{Error, Failure, Fault, Result};
use crate::program;
use crate::results::write_file;
use crate::work::{Event, Interrupt, Listener};
use commands::Array;

/// How long `squeue` may keep failing, as while its controller restarts, before the command gives up.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// How a study is handed to Slurm.
#[derive(Clone, Debug, Default)]
pub struct Slurm {
    /// Options for `sbatch`, one word each, such as `--time=10:00`.
    pub options: Vec<String>,
    /// The most tasks in the array, where that is less than the cluster allows. Runs are dealt out among them.
    pub tasks: Option<NonZeroUsize>,
}

fn folder(store: &Store) -> PathBuf {
    store.folder().join("slurm")
}

/// Names the array that may still be at work.
fn job_file(store: &Store) -> PathBuf {
    folder(store).join("job")
}

/// Waits for the array of a command that was interrupted, so that no run is submitted twice.
pub(super) fn await_earlier(
    store: &Store,
    interrupt: &Interrupt,
    listener: Listener,
) -> Result<()> {
    let Some(array) =
        fs::read_to_string(job_file(store)).ok().and_then(|it| it.parse::<Array>().ok())
    else {
        return Ok(());
    };
    let job = array.number;
    listener(Event::Note(&format!(
        "Slurm job {job} was begun for this study; waiting for it to end"
    )));
    wait(&array, store, interrupt, listener, || false)
}

impl Slurm {
    /// Submits the replays and waits for them.
    pub(super) fn run(
        &self,
        replays: &[(&Replay, Option<&Slot>)],
        store: &Store,
        interrupt: &Interrupt,
        listener: Listener,
    ) -> Result<Vec<Ending>> {
        let ready = replays.iter().filter(|(replay, _)| replay.setup.is_ok());
        let ready: Vec<_> = ready.filter_map(|&(replay, slot)| Some((replay, slot?))).collect();
        let mut logs = Vec::new();
        if !ready.is_empty() {
            let most = self.tasks.map_or(usize::MAX, NonZeroUsize::get);
            let tasks = ready.len().min(commands::array_limit(&self.options)?).min(most);
            ready.iter().for_each(|(_, slot)| slot.forget());
            let (array, tasks) = self.submit(&ready, tasks, store)?;
            let job = array.number;
            let cluster = array.cluster_option().map(|option| option + " ").unwrap_or_default();
            listener(Event::Note(&format!(
                "Slurm job {job} has {} runs in {tasks} tasks. It goes on if this command is \
                 stopped; `scancel {cluster}{job}` ends it",
                ready.len()
            )));
            let mut waiting: Vec<_> = ready.iter().map(|&(_, slot)| slot).collect();
            wait(&array, store, interrupt, listener, || {
                waiting.retain(|slot| slot.ending().is_none());
                let (finished, runs) = (ready.len() - waiting.len(), ready.len());
                listener(Event::Progress {
                    finished,
                    runs,
                    done: finished as f64 / runs as f64,
                    now: None,
                });
                waiting.is_empty()
            })?;
            logs.extend(
                (0..ready.len())
                    .map(|run| folder(store).join(format!("{job}_{}.log", run % tasks))),
            );
        }

        let mut logs = logs.into_iter();
        let ending = |&(replay, slot): &(&Replay, Option<&Slot>)| {
            replay.setup.as_ref().map_err(Clone::clone)?;
            let log = logs.next().unwrap_or_default();
            slot.and_then(Slot::ending).unwrap_or_else(|| {
                let cause = format!(
                    "its Slurm task ended without this result, and the same \
                    command tries again; see {}",
                    log.display()
                );
                Err(Failure { fault: Fault::System, cause })
            })
        };
        Ok(replays.iter().map(ending).collect())
    }

    /// Submits as many of `tasks` as the cluster takes, and returns the array with that number.
    fn submit(
        &self,
        replays: &[(&Replay, &Slot)],
        mut tasks: usize,
        store: &Store,
    ) -> Result<(Array, usize)> {
        let answer = loop {
            let script = prepare(replays, tasks, store).map_err(Error::writing(&folder(store)))?;
            match commands::submit(&script, tasks, &self.options) {
                Err(refusal) if tasks > 1 && commands::is_too_many(&refusal) => tasks /= 2,
                answer => break answer?,
            }
        };
        let array = answer.parse()?;
        write_file(&job_file(store), |file| file.write_all(answer.trim().as_bytes()))?;
        Ok((array, tasks))
    }
}

/// Writes the tasks' files, and the script whose path it returns.
fn prepare(replays: &[(&Replay, &Slot)], tasks: usize, store: &Store) -> std::io::Result<PathBuf> {
    fs::create_dir_all(folder(store))?;
    let folder = folder(store).canonicalize()?;
    for index in 0..tasks {
        let own = replays.iter().skip(index).step_by(tasks).map(|&(replay, _)| replay);
        write_task(&folder.join(format!("task-{index}.json")), store, own)?;
    }
    let script = folder.join("job.sh");
    let quoted = |word: OsString| {
        shlex::try_quote(&word.to_string_lossy()).map(String::from).map_err(std::io::Error::other)
    };
    let program: std::io::Result<Vec<_>> = program::command()?.into_iter().map(quoted).collect();
    let (program, folder) = (program?.join(" "), quoted(folder.into())?);
    // The script opens its own log, since sbatch would read `%` and `\` in a path as patterns.
    let text = format!(
        "#!/bin/sh\n\
         exec >{folder}/\"${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID.log\" 2>&1\n\
         exec {program} task {folder}/\"task-$SLURM_ARRAY_TASK_ID.json\" --threads \"${{SLURM_CPUS_PER_TASK:-1}}\"\n"
    );
    fs::write(&script, text)?;
    Ok(script)
}

/// Waits until the array has left the queue. `is_done` is asked now and then whether all its runs are saved.
fn wait(
    array: &Array,
    store: &Store,
    interrupt: &Interrupt,
    listener: Listener,
    mut is_done: impl FnMut() -> bool,
) -> Result<()> {
    let (mut pause, mut failing_since) = (Duration::from_millis(500), None);
    loop {
        interrupt.sleep(pause)?;
        // A long study must not keep the cluster's controller busy.
        pause = pause.mul_f64(1.1).min(Duration::from_secs(30));
        match (array.is_queued(), is_done()) {
            (Ok(true), _) => failing_since = None,
            (Ok(false), _) | (Err(_), true) => break,
            (Err(error), false) => {
                let since = failing_since.get_or_insert_with(|| {
                    listener(Event::Note(&format!("warning: {error}; trying again")));
                    Instant::now()
                });
                if since.elapsed() > PATIENCE {
                    let job = array.number;
                    return Err(Error::Slurm(format!(
                        "{error}\nJob {job} goes on, and the same command waits for it again"
                    )));
                }
            }
        }
    }
    fs::remove_file(job_file(store)).map_err(Error::writing(&job_file(store)))
}
