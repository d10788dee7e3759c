//! The subcommands, one in each file, and the exit code.

mod calibrate;
mod compare;
mod completions;
mod convert;
mod curve;
mod example;
mod inspect;
mod list;
mod machine;
mod options;
mod print;
mod progress;
mod ranking;
mod record;
mod replay;
mod report;
mod run;
mod sensitivity;
mod study;
mod task;
mod timeline;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracewind::Error;
use tracewind::policy::Policies;

/// Replays MPI, PGAS and training traces on simulated supercomputer networks, and compares policies.
#[derive(Parser)]
#[command(
    name = "tracewind",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  tracewind example demo
  tracewind compare demo/ft-A-64.tar.zst --machine demo/machine.toml --routing all
  tracewind run gen:alltoall,ranks=256 --machine fat-tree --json

Exit codes: 0 done, 1 the computer failed, 2 bad usage or input, 3 the workload cannot complete."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Compare(compare::Args),
    Study(study::Args),
    Curve(curve::Args),
    Sensitivity(sensitivity::Args),
    Inspect(inspect::Args),
    Convert(convert::Args),
    Record(record::Args),
    Calibrate(calibrate::Args),
    Report(report::Args),
    Timeline(timeline::Args),
    Machine(machine::Args),
    List(list::Args),
    Example(example::Args),
    Completions(completions::Args),
    Task(task::Args),
}

/// The whole `tracewind` command, on this process's arguments.
pub fn main() -> ExitCode {
    ExitCode::from(command(std::env::args_os()))
}

/// The same, with your own policies beside the built-in ones.
pub fn main_with(policies: Policies) -> ExitCode {
    match policies.install() {
        Ok(()) => main(),
        Err(error) => ExitCode::from(fail(Error::Invalid(error.to_string()))),
    }
}

/// The whole `tracewind` command on these words, of which the first is the program's name. Returns the exit code.
pub fn command(words: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let words: Vec<OsString> = words.into_iter().map(Into::into).collect();
    let cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(error) => {
            // A usage error repeats the word that it refuses.
            if words.iter().any(|word| word.to_string_lossy().contains(char::is_control)) {
                print::note(error.render());
            } else {
                // A reader such as `head` may leave early.
                let _ = error.print();
            }
            return error.exit_code() as u8;
        }
    };
    let result = match cli.command {
        Command::Run(args) => args.run(),
        Command::Compare(args) => args.run(),
        Command::Study(args) => args.run(),
        Command::Curve(args) => args.run(),
        Command::Sensitivity(args) => args.run(),
        Command::Inspect(args) => args.run(),
        Command::Convert(args) => args.run(),
        Command::Record(args) => return args.run().unwrap_or_else(fail),
        Command::Calibrate(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::Timeline(args) => args.run(),
        Command::Machine(args) => args.run(),
        Command::List(args) => args.run(),
        Command::Example(args) => args.run(),
        Command::Completions(args) => args.run::<Cli>(),
        Command::Task(args) => args.run(),
    };
    result.map_or_else(fail, |()| 0)
}

fn fail(error: Error) -> u8 {
    print::note(format_args!("error: {error}"));
    error.fault() as u8
}
