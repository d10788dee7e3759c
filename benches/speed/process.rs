//! Runs a process, and takes its time and memory.

use std::ffi::OsStr;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use tracewind::parsers::{LoadOptions, load};
use tracewind::sim::{Job, Preset, Simulation};
use tracewind::workload::generate;
use wait4::Wait4;

use crate::Outcome;

/// Others' use of the machine only ever adds time, so each figure is the least of this many.
const REPEATS: usize = 5;

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// User and system seconds.
    pub(crate) cpu: f64,
    pub(crate) wall: f64,
    pub(crate) mebibytes: f64,
    /// As the process reported them, if it did.
    pub(crate) hops: f64,
    pub(crate) messages: f64,
    pub(crate) completion_ns: f64,
}

impl Cost {
    /// Millions of packet-hops per CPU second.
    pub(crate) fn rate(self) -> f64 {
        self.hops / self.cpu / 1e6
    }
}

pub(crate) fn once(command: &mut Command) -> Outcome<Cost> {
    let started = Instant::now();
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let (mut child, mut output) =
        (child.map_err(|error| format!("{command:?}: {error}"))?, String::new());
    child.stdout.take().ok_or("no output")?.read_to_string(&mut output)?;
    let usage = child.wait4()?;
    if !usage.status.success() {
        return Err(format!("{command:?} failed").into());
    }
    let rows = match serde_json::from_str(&output) {
        Ok(Value::Array(rows)) => rows,
        row => row.into_iter().collect(),
    };
    let total = |column| rows.iter().filter_map(|row| row[column].as_f64()).sum();
    Ok(Cost {
        cpu: (usage.rusage.utime + usage.rusage.stime).as_secs_f64(),
        wall: started.elapsed().as_secs_f64(),
        mebibytes: usage.rusage.maxrss as f64 / f64::from(1 << 20),
        hops: total("packet_hops"),
        messages: total("messages"),
        completion_ns: total("completion_time_ns"),
    })
}

/// Runs the commands in turn, several times over, and keeps each one's best.
pub(crate) fn back_to_back<const N: usize>(mut commands: [Command; N]) -> Outcome<[Cost; N]> {
    let mut best = [Cost { cpu: f64::INFINITY, wall: f64::INFINITY, ..Cost::default() }; N];
    for _ in 0..REPEATS {
        for (command, best) in commands.iter_mut().zip(&mut best) {
            let cost = once(command)?;
            *best = Cost { cpu: cost.cpu.min(best.cpu), wall: cost.wall.min(best.wall), ..cost };
        }
    }
    Ok(best)
}

pub(crate) fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// The files of the folders that `TRACES` lists as `PATH` does, by default traces/.
pub(crate) fn traces() -> Outcome<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in std::env::split_paths(&std::env::var_os("TRACES").unwrap_or("traces".into())) {
        for entry in std::fs::read_dir(folder)? {
            paths.push(entry?.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// The command with these words. One of the form `key=value` is a setting, or the machine.
pub(crate) fn tracewind(words: &str) -> Command {
    other_build(env!("CARGO_BIN_EXE_tracewind").as_ref(), words)
}

/// The same for the command at `program`.
pub(crate) fn other_build(program: &OsStr, words: &str) -> Command {
    let mut command = Command::new(program);
    for word in words.split_whitespace() {
        match word.split_once('=').filter(|(key, _)| !key.contains(',')) {
            Some(("machine", name)) => command.args(["--machine", name]),
            Some(_) => command.args(["--set", word]),
            None => command.arg(word),
        };
    }
    command
}

/// A workload and its settings, through the command on one thread.
pub(crate) fn run(case: &str) -> Command {
    tracewind(&format!("run {case} --json --threads 1"))
}

/// The same through the library.
pub(crate) fn library(case: &str) -> Outcome<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--library").args(case.split_whitespace());
    Ok(command)
}

/// Uniform traffic at `load` on at least `nodes` nodes, for `microseconds`.
pub(crate) fn uniform(load: f64, nodes: u32, microseconds: u32, settings: &str) -> Command {
    tracewind(&format!(
        "curve uniform --loads {load} --no-saturation --nodes {nodes} --warm-up 0 --measure {microseconds}us {settings} --json --threads 1"
    ))
}

/// What the process of [`library`] does. `seeds=N` repeats the replay.
pub(crate) fn replay_in_library(case: &[String]) -> Outcome {
    let (source, words) = case.split_first().ok_or("no workload")?;
    let workload = match source.strip_prefix("gen:") {
        Some(spec) => generate(spec)?,
        None => load(source.as_ref(), &LoadOptions::default())?,
    };
    let (mut settings, mut seeds, mut hops) = (Preset::Dragonfly.settings(), 1, 0);
    for (key, value) in words.iter().filter_map(|word| word.split_once('=')) {
        match key {
            "machine" => settings = value.parse::<Preset>()?.settings(),
            "seeds" => seeds = value.parse()?,
            _ => settings.set(key, value)?,
        }
    }
    for seed in 1..=seeds {
        hops += Simulation::new(&settings.clone().with("seed", seed)?, &[Job::new(&workload)])?
            .run(1, &mut ())?
            .packet_hops;
    }
    println!("{{\"packet_hops\": {hops}}}");
    Ok(())
}

/// Prints a replay's cost through the command and through the library.
pub(crate) fn both_ways(case: &str) -> Outcome {
    let [command, library] = [once(&mut run(case))?, once(&mut library(case)?)?];
    println!(
        "command {:7.3} s  library {:7.3} s  {:5.1} M hops/s  {:5.0} MiB  {case}",
        command.cpu,
        library.cpu,
        command.rate(),
        command.mebibytes
    );
    Ok(())
}
