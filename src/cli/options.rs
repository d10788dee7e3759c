//! Options that several subcommands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tracewind::workload::Workload;
use tracewind::{
    Error, Event, Grid, Inspection, JobSpec, Output, Result, Study, split_list, write_report,
};

use super::{print, progress};

/// A workload that is read, and not replayed.
#[derive(clap::Args)]
pub(super) struct Input {
    /// A trace (file, folder or archive), or a generator such as gen:stencil,dims=16x16x16; @ranks=N scales it
    pub(super) workload: String,
    #[command(flatten)]
    overrides: Overrides,
}

impl Input {
    pub(super) fn inspect(&self) -> Result<Inspection> {
        let (grid, job) = (self.overrides.after(&[])?, JobSpec::of_workload(&self.workload)?);
        progress::shown(|listener| Inspection::new(&job, &grid, listener))
    }

    /// The workload, and the files that were read.
    pub(super) fn load(&self) -> Result<(Workload, Vec<PathBuf>)> {
        let (_, options) = self.overrides.after(&[])?.only()?;
        progress::shown(|listener| {
            listener(Event::Loading(&self.workload));
            JobSpec::of_workload(&self.workload)?.load(&options, listener)
        })
    }
}

/// The workloads of one run.
#[derive(clap::Args)]
pub(super) struct Jobs {
    /// A trace (file, folder or archive), or a generator such as gen:stencil,dims=16x16x16
    ///
    /// Any job may end in @ranks=N, @copies=N, @start=TIME, @after=NAME, @class=NAME, @placement=NAME|FILE, @name=TEXT and @background.
    /// Write @@ for an @ in a path or a name.
    workload: String,
    /// Another job on the same machine; repeatable
    #[arg(long, value_name = "WORKLOAD")]
    job: Vec<String>,
    /// A job that repeats until the others have ended; repeatable
    #[arg(long, value_name = "WORKLOAD")]
    background: Vec<String>,
}

impl Jobs {
    pub(super) fn study(&self, choices: &Choices) -> Result<Study> {
        let foreground = std::iter::once(&self.workload).chain(&self.job).map(|job| job.parse());
        let background = self.background.iter().map(|job| job.parse().map(JobSpec::in_background));
        let mut study = Study::of_jobs(foreground.chain(background).collect::<Result<_>>()?);
        study.grid = choices.grid()?;
        Ok(study)
    }
}

/// The machine and its policies.
#[derive(clap::Args)]
#[command(next_help_heading = "Machine and policies (see `tracewind list`)")]
pub(super) struct Choices {
    /// A preset, a machine file, or a file of your own cluster's fabric [default: dragonfly]
    #[arg(long, value_name = "NAME|FILE")]
    machine: Vec<String>,
    /// The routing [default: the topology's own]
    #[arg(long, value_name = "NAME")]
    routing: Vec<String>,
    /// The queueing scheme [default: single]
    #[arg(long, value_name = "NAME")]
    queueing: Vec<String>,
    /// The congestion policy [default: none]
    #[arg(long, value_name = "NAME")]
    congestion: Vec<String>,
    /// A placement, a Slurm host list, or a file of one node per rank [default: linear]
    #[arg(long, value_name = "NAME|FILE")]
    placement: Vec<String>,
    /// packet, fast or ideal [default: packet]
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// The seed of every random choice [default: 1]
    #[arg(long, value_name = "N")]
    seed: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Choices {
    pub(super) fn grid(&self) -> Result<Grid> {
        let options = [
            ("machine", &self.machine),
            ("routing", &self.routing),
            ("queueing", &self.queueing),
            ("congestion", &self.congestion),
            ("placement", &self.placement),
            ("model", &self.model),
            ("seed", &self.seed),
        ];
        self.overrides.after(&options)
    }
}

/// Settings by their keys.
#[derive(clap::Args)]
pub(super) struct Overrides {
    /// Any setting, as in --set "link.latency=50 ns"; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The format of the traces, if it is not to be recognised
    #[arg(long, value_name = "NAME")]
    format: Option<String>,
}

impl Overrides {
    /// Those of `--set`.
    pub(super) fn keys(&self) -> Vec<&str> {
        self.set.iter().filter_map(|pair| Some(pair.split_once('=')?.0.trim())).collect()
    }

    /// The grid of some options of their own, and these.
    pub(super) fn after(&self, options: &[(&str, &Vec<String>)]) -> Result<Grid> {
        let mut grid = Grid::default();
        let given: Vec<_> = options.iter().filter(|(_, lists)| !lists.is_empty()).collect();
        for (key, lists) in &given {
            grid.vary(key, lists.iter().flat_map(|list| split_list(key, list)))?;
        }
        for pair in &self.set {
            let refuse = |cause: &str| Error::Invalid(format!("--set {pair}: {cause}"));
            let (key, list) =
                pair.split_once('=').ok_or_else(|| refuse("write it as KEY=VALUE"))?;
            if given.iter().any(|(option, _)| *option == key.trim().trim_end_matches(".scheme")) {
                return Err(refuse("an option gives the same setting"));
            }
            grid.vary(key, split_list(key, list))?;
        }
        self.format.iter().try_for_each(|format| grid.vary("trace.format", [format]))?;
        Ok(grid)
    }
}

/// Where results go.
#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
pub(super) struct Destination {
    /// Write Parquet tables and the resolved settings to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the results that the folder holds
    #[arg(long, requires = "out")]
    force: bool,
    /// Write DIR/report.html too
    #[arg(long, requires = "out")]
    report: bool,
    /// Print JSON in place of text
    #[arg(long)]
    pub(super) json: bool,
}

impl Destination {
    pub(super) fn output(&self) -> Option<Output> {
        self.out.clone().map(|folder| Output { folder, force: self.force })
    }

    /// Adds the report, if asked, to a folder that has just been written.
    pub(super) fn finish(&self) -> Result<()> {
        let Some(folder) = &self.out else { return Ok(()) };
        print::note(format_args!("Wrote the tables to {}", folder.display()));
        if self.report {
            print::note(format_args!("Wrote {}", write_report(folder)?.display()));
        }
        Ok(())
    }
}

/// The cores to use.
#[derive(clap::Args)]
#[command(next_help_heading = "Resources")]
pub(super) struct Threads {
    /// The most threads to use; results do not depend on it [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Threads {
    /// The limit for runs. From now on loading, which uses Rayon's pool, keeps to it too.
    pub(super) fn limit(&self) -> Option<NonZeroUsize> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        if let Some(threads) = self.threads.map(usize::from).filter(|&it| it == 1 || it < cores()) {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
            // It fails only if the pool has begun, with the same limit.
            let _ = if threads == 1 { pool.use_current_thread() } else { pool }.build_global();
        }
        self.threads
    }
}
