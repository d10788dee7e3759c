//! Sends runs to Slurm as a job array. The tasks save into the same store as local runs do.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Replay;
use super::loader::Loader;
use super::local::run_here;
use super::store::{Ending, Slot, Store};
use crate::error::{Error, Failure, Fault, Result};
use crate::input::{Config, JobSpec};
use crate::work::{Event, Listener};

/// How a study is handed to Slurm.
#[derive(Clone, Debug, Default)]
pub struct Slurm {
    /// Options for `sbatch`, one word each, such as `--time=10:00`.
    pub options: Vec<String>,
    /// The most tasks in the array, where that is less than the cluster allows. Runs are dealt out among them.
    pub tasks: Option<NonZeroUsize>,
}

/// What one task of the array is to do. It does not read the study file, which may change while it waits.
#[derive(Serialize, Deserialize)]
struct Task {
    store: PathBuf,
    messages: bool,
    runs: Vec<Recipe>,
}

#[derive(Serialize, Deserialize)]
struct Recipe {
    jobs: Vec<String>,
    settings: Vec<(String, String)>,
}

impl Recipe {
    fn new(replay: &Replay) -> Self {
        let settings =
            replay.config.values().into_iter().map(|(key, value)| (key.to_owned(), value));
        Self {
            jobs: replay.jobs.iter().map(JobSpec::absolute).collect(),
            settings: settings.collect(),
        }
    }

    fn replay(&self, loader: &mut Loader) -> Result<Replay> {
        let mut config = Config::default();
        self.settings.iter().try_for_each(|(key, value)| config.set(key, value))?;
        let jobs: Result<Vec<_>> = self.jobs.iter().map(|job| job.parse()).collect();
        Replay::new(&jobs?, config, loader)
    }
}

/// Carries out one task of a study's job array, from the file that the study wrote for it.
pub fn run_task(file: &Path, threads: Option<NonZeroUsize>, listener: Listener) -> Result<()> {
    let task: Task = fs::read(file)
        .and_then(|json| Ok(serde_json::from_slice(&json)?))
        .map_err(Error::reading(file))?;
    let (store, mut loader) = (Store::new(task.store, task.messages), Loader::new(listener));
    // One at a time: the user sized the task's memory for one run.
    for recipe in &task.runs {
        let replay = recipe.replay(&mut loader)?;
        run_here(&[(&replay, Some(&store.slot(&replay)))], Some(&store), threads, None, listener)?;
    }
    Ok(())
}

fn folder(store: &Store) -> PathBuf {
    store.folder().join("slurm")
}

/// Waits for the array of a command that was interrupted, so that no run is submitted twice.
pub(super) fn await_earlier(store: &Store, listener: Listener) -> Result<()> {
    match fs::read_to_string(folder(store).join("job")) {
        Ok(job) if is_queued(&job)? => {
            listener(Event::Note(&format!(
                "Slurm job {job} is still at work on this study; waiting for it"
            )));
            wait(&job, || ())
        }
        _ => Ok(()),
    }
}

impl Slurm {
    /// Submits the replays and waits for them.
    pub(super) fn run(
        &self,
        replays: &[(&Replay, Option<&Slot>)],
        store: &Store,
        listener: Listener,
    ) -> Result<Vec<Ending>> {
        let ready = replays.iter().filter(|(replay, _)| replay.setup.is_ok());
        let ready: Vec<_> = ready.filter_map(|&(replay, slot)| Some((replay, slot?))).collect();
        let mut logs = Vec::new();
        if !ready.is_empty() {
            let tasks = ready
                .len()
                .min(array_limit()?)
                .min(self.tasks.map_or(usize::MAX, NonZeroUsize::get));
            ready.iter().for_each(|(_, slot)| slot.forget());
            let job = self.submit(&ready, tasks, store)?;
            listener(Event::Note(&format!(
                "Slurm job {job} has {} runs in {tasks} tasks. It goes on if this command is \
                 stopped; `scancel {job}` ends it",
                ready.len()
            )));
            let mut waiting: Vec<_> = ready.iter().map(|&(_, slot)| slot).collect();
            wait(&job, || {
                waiting.retain(|slot| slot.ending().is_none());
                let (finished, runs) = (ready.len() - waiting.len(), ready.len());
                listener(Event::Progress {
                    finished,
                    runs,
                    done: finished as f64 / runs as f64,
                    now: None,
                });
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

    /// Returns the job's number.
    fn submit(&self, replays: &[(&Replay, &Slot)], tasks: usize, store: &Store) -> Result<String> {
        let folder = folder(store);
        let script = folder.join("job.sh");
        let prepare = || {
            fs::create_dir_all(&folder)?;
            for index in 0..tasks {
                let runs = replays
                    .iter()
                    .skip(index)
                    .step_by(tasks)
                    .map(|(replay, _)| Recipe::new(replay));
                let task = Task {
                    store: store.folder().canonicalize()?,
                    messages: store.messages,
                    runs: runs.collect(),
                };
                fs::write(folder.join(format!("task-{index}.json")), serde_json::to_vec(&task)?)?;
            }
            let quoted = |path: PathBuf| {
                shlex::try_quote(&path.to_string_lossy())
                    .map(String::from)
                    .map_err(std::io::Error::other)
            };
            let (program, folder) =
                (quoted(std::env::current_exe()?)?, quoted(folder.canonicalize()?)?);
            // The script opens its own log, since sbatch would read `%` and `\` in a path as patterns.
            let text = format!(
                "#!/bin/sh\n\
                 exec >{folder}/\"${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID.log\" 2>&1\n\
                 exec {program} task {folder}/\"task-$SLURM_ARRAY_TASK_ID.json\" --threads \"${{SLURM_CPUS_PER_TASK:-1}}\"\n"
            );
            fs::write(&script, text)?;
            script.canonicalize()
        };
        let script = prepare().map_err(Error::writing(&folder))?;

        let mut sbatch = Command::new("sbatch");
        // Later options win: the user's replace the first two, and not the last two.
        sbatch.args(["--job-name=tracewind", "--output=/dev/null"]).args(&self.options);
        sbatch.args(["--parsable", &format!("--array=0-{}", tasks - 1)]).arg(script);
        let answer = output(&mut sbatch)?;
        let job = answer.trim().split(';').next().unwrap_or_default().to_owned();
        if job.parse::<u64>().is_err() {
            return Err(Error::Slurm(format!(
                "sbatch gave no job number, but `{}`",
                answer.trim()
            )));
        }
        fs::write(folder.join("job"), &job).map_err(Error::writing(&folder))?;
        Ok(job)
    }
}

/// The most tasks that the cluster allows in one array.
fn array_limit() -> Result<usize> {
    let config = output(Command::new("scontrol").args(["show", "config"]))?;
    let limit = |key: &str| {
        let value = config.split_once(key)?.1.trim_start_matches([' ', '=']);
        value.split(|it: char| !it.is_ascii_digit()).next()?.parse::<usize>().ok()
    };
    match ["MaxArraySize", "max_array_tasks"].into_iter().filter_map(limit).min() {
        Some(limit @ 1..) => Ok(limit),
        _ => Err(Error::Slurm(
            "this cluster allows no job arrays (see MaxArraySize in `scontrol show config`)"
                .to_owned(),
        )),
    }
}

fn is_queued(job: &str) -> Result<bool> {
    // Asking for the job itself would be an error once Slurm has forgotten it.
    let queued =
        output(Command::new("squeue").args(["--me", "--all", "--noheader", "--format=%F"]))?;
    Ok(queued.lines().any(|line| line.trim() == job))
}

/// Calls `look` now and then, until the job has left the queue.
fn wait(job: &str, mut look: impl FnMut()) -> Result<()> {
    let mut pause = Duration::from_millis(500);
    loop {
        std::thread::sleep(pause);
        // A long study must not keep the cluster's controller busy.
        pause = pause.mul_f64(1.1).min(Duration::from_secs(30));
        let queued = is_queued(job)?;
        look();
        if !queued {
            return Ok(());
        }
    }
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .output()
        .map_err(|error| Error::Slurm(format!("cannot run Slurm's `{name}`: {error}")))?;
    if !output.status.success() {
        return Err(Error::Slurm(format!(
            "`{name}` failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
