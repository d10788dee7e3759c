//! `tracewind record`

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use tracewind::parsers::{self, Cause, LoadOptions};
use tracewind::recorder::{Clock, Launch};
use tracewind::workload::Workload;
use tracewind::{Error, Failure, Fault, Result, check_file, spare_inputs, write_file};

use super::print;

/// Record an MPI or OpenSHMEM program, without recompiling it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind record -o app.tw -- mpirun -np 64 ./app
  tracewind record -o app.tw --cc mpicc.mpich -- srun -n 512 ./app

The exit code is the command's own, or 1 if that is 0 and there is no trace.")]
pub(super) struct Args {
    /// The trace to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Measure computation by `wall` or `cpu` time; `auto` takes CPU time if ranks outnumber cores
    #[arg(long, default_value = "auto")]
    clock: Clock,
    /// Keep the ranks' logs in this new folder [default: a passing one beside the trace]
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
    /// Replace the trace if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    job: Job,
}

/// The user's launcher.
#[derive(clap::Args)]
pub(super) struct Job {
    /// The compiler of the program's MPI or OpenSHMEM [default: the one named like the launcher, or mpicc]
    #[arg(long, value_name = "COMPILER")]
    cc: Option<PathBuf>,
    /// The command that starts the job
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Job {
    /// Refuses a file that cannot be written, or that the command names: its program, or that program's input.
    pub(super) fn check_output(&self, out: &Path, force: bool) -> Result<()> {
        spare_inputs([out], self.command.iter().map(Path::new).chain(self.cc.as_deref()))?;
        check_file(out, force)
    }

    pub(super) fn is_given(&self) -> bool {
        !self.command.is_empty()
    }

    pub(super) fn launch(&self) -> Launch {
        let launch = Launch::new(&self.command[0], &self.command[1..]);
        self.cc.iter().fold(launch, Launch::compiler)
    }
}

impl Args {
    pub(super) fn run(self) -> Result<u8> {
        self.job.check_output(&self.out, self.force)?;
        let mut logs = match &self.logs {
            Some(folder) => tempfile::Builder::new()
                .prefix(folder.file_name().unwrap_or_default())
                .rand_bytes(0)
                .tempdir_in(parent(folder)),
            None => {
                tempfile::Builder::new().prefix("tracewind-logs-").tempdir_in(parent(&self.out))
            }
        }
        .map_err(|error| Error::Invalid(format!("cannot make a folder for the logs: {error}")))?;

        // The terminal interrupts the launcher too, which then ends the job.
        let _ = ctrlc::set_handler(|| {});
        let status = self.job.launch().record(logs.path(), self.clock)?;

        let saved = save(logs.path(), &self.out, self.force);
        let is_worth_keeping = matches!(&saved, Err(Unsaved::Whole(_)));
        logs.disable_cleanup(is_worth_keeping || self.logs.is_some());
        let cause = match saved {
            Ok(()) => return Ok(exit_code(status)),
            Err(Unsaved::Partial(cause)) => cause,
            Err(Unsaved::Whole(error)) => {
                format!("{error}\nThe logs are kept in {}", logs.path().display())
            }
        };
        let ending = if status.success() {
            String::new()
        } else {
            format!("the command ended with {status}, and ")
        };
        let cause = format!("{ending}{} was not written: {cause}", self.out.display());
        if status.success() {
            return Err(Failure { fault: Fault::System, cause }.into());
        }
        print::note(format_args!("error: {cause}"));
        Ok(exit_code(status))
    }
}

/// Why there is no trace.
enum Unsaved {
    /// The logs do not cover the run.
    Partial(String),
    /// They do, so `tracewind convert` may yet make something of them.
    Whole(Error),
}

fn save(logs: &Path, out: &Path, force: bool) -> Result<(), Unsaved> {
    let mut files = fs::read_dir(logs).into_iter().flatten().flatten();
    if !files.any(|file| file.path().extension().is_some_and(|it| it == "log")) {
        return Err(Unsaved::Partial(
            "no rank left a log. Either none could be written, or none returned from MPI_Init or \
             shmem_init with the recorder loaded, as when MPI is linked statically, LD_PRELOAD is lost, or \
             the program has another MPI than the compiler (see --cc)"
                .into(),
        ));
    }
    let workload =
        parsers::load(logs, &LoadOptions::default()).map_err(|error| match error.cause() {
            Cause::Unfinished(_) => Unsaved::Partial(error.to_string()),
            _ => Unsaved::Whole(error.into()),
        })?;
    // The job may have run for hours, and the file have come since.
    check_file(out, force)
        .and_then(|()| write_file(out, |file| parsers::save(&workload, file)))
        .map_err(Unsaved::Whole)?;
    report(&workload, out);
    Ok(())
}

fn report(workload: &Workload, out: &Path) {
    print::note(format_args!("Wrote {} ranks to {}", workload.ranks(), out.display()));
    for (heading, notes) in [("assumed", workload.assumed()), ("not modelled", workload.ignored())]
    {
        notes
            .iter()
            .for_each(|(what, count)| print::note(format_args!("  {heading}: {what} ({count})")));
    }
    if let Err(stall) = workload.check() {
        print::note(format_args!("warning: {stall}"));
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// As a shell gives it.
fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().unwrap_or(1) as u8
}
