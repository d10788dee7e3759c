//! Slurm's own commands, and what they answer.

use std::path::Path;
use std::process::Command;
use std::str::FromStr;

use crate::error::{Error, Result};

/// A job array, as `sbatch --parsable` names it: `NUMBER`, or `NUMBER;CLUSTER`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Array {
    pub(super) number: u64,
    pub(super) cluster: Option<String>,
}

impl FromStr for Array {
    type Err = Error;

    fn from_str(answer: &str) -> Result<Self> {
        // A site's wrapper may print a greeting first.
        let line = answer.trim().lines().last().unwrap_or_default();
        let (number, cluster) = line.split_once(';').map_or((line, None), |it| (it.0, Some(it.1)));
        let refused =
            |_| Error::Slurm(format!("sbatch gave no job number, but `{}`", answer.trim()));
        Ok(Self { number: number.parse().map_err(refused)?, cluster: cluster.map(str::to_owned) })
    }
}

impl Array {
    /// The option that leads a command to the array's cluster.
    pub(super) fn cluster_option(&self) -> Option<String> {
        self.cluster.as_ref().map(|cluster| format!("--clusters={cluster}"))
    }

    pub(super) fn is_queued(&self) -> Result<bool> {
        let mut squeue = Command::new("squeue");
        // These are the user's defaults for its filters, and could hide the job.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"SQUEUE_") {
                squeue.env_remove(name);
            }
        }
        // Asking for the job itself would be an error once Slurm has forgotten it.
        squeue.args(["--me", "--all", "--noheader", "--format=%F"]).args(self.cluster_option());
        Ok(output(&mut squeue)?.lines().any(|line| line.trim().parse() == Ok(self.number)))
    }
}

/// The last value that `options` give to a long option or its letter.
fn value_of<'a>(options: &'a [String], long: &str, short: &str) -> Option<&'a str> {
    options.iter().enumerate().rev().find_map(|(at, word)| {
        if word == long || word == short {
            return options.get(at + 1).map(String::as_str);
        }
        word.strip_prefix(long).and_then(|it| it.strip_prefix('=')).or(word.strip_prefix(short))
    })
}

/// The most tasks in one array, on every cluster that `options` may send it to.
pub(super) fn array_limit(options: &[String]) -> Result<usize> {
    let named = value_of(options, "--clusters", "-M").or(value_of(options, "--cluster", "-M"));
    let named = named.map(str::to_owned).or(std::env::var("SBATCH_CLUSTERS").ok());
    let named = named.filter(|names| names != "all").unwrap_or_default();
    let mut least = usize::MAX;
    for cluster in named.split(',') {
        let option = (!cluster.is_empty()).then(|| format!("--clusters={cluster}"));
        let config = output(Command::new("scontrol").args(option).args(["show", "config"]))?;
        let limit = |key: &str| {
            let value = config.split_once(key)?.1.trim_start_matches([' ', '=']);
            value.split(|it: char| !it.is_ascii_digit()).next()?.parse::<usize>().ok()
        };
        least = least.min(
            ["MaxArraySize", "max_array_tasks"].into_iter().filter_map(limit).min().unwrap_or(0),
        );
    }
    if least == 0 {
        let cause =
            "this cluster allows no job arrays (see MaxArraySize in `scontrol show config`)";
        return Err(Error::Slurm(cause.to_owned()));
    }
    Ok(least)
}

/// Submits `script` as an array, and returns what sbatch answers.
pub(super) fn submit(script: &Path, tasks: usize, options: &[String]) -> Result<String> {
    // Of the user's own `--array`, the limit on tasks that run at once still counts.
    let asked = value_of(options, "--array", "-a").map(str::to_owned);
    let asked = asked.or(std::env::var("SBATCH_ARRAY_INX").ok()).unwrap_or_default();
    let throttle = asked.find('%').map_or("", |at| &asked[at..]);
    let mut sbatch = Command::new("sbatch");
    // Later options win: the user's replace the first two, and not the last two.
    sbatch.args(["--job-name=tracewind", "--output=/dev/null"]).args(options);
    output(sbatch.args(["--parsable", &format!("--array=0-{}{throttle}", tasks - 1)]).arg(script))
}

/// Whether sbatch might have taken fewer tasks. Each counts against MaxSubmitJobs and GrpSubmitJobs, of which
/// only the controller knows how much is left.
pub(super) fn is_too_many(refusal: &Error) -> bool {
    let text = refusal.to_string();
    let is_of_another_limit =
        ["WallDuration", "Cpu", "Mem", "Node", "GRES"].iter().any(|it| text.contains(it));
    ["SubmitJob", "Invalid job array"].iter().any(|cause| text.contains(cause))
        || text.contains("job submit limit") && !is_of_another_limit
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .output()
        .map_err(|error| Error::Slurm(format!("cannot run Slurm's `{name}`: {error}")))?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Slurm(format!("`{name}` failed: {}", cause.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
