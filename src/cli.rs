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

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracewind::Error;

/// Replays MPI and PGAS traces on simulated supercomputer networks, and compares policies.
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

pub(crate) fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        // A usage error repeats the word that it refuses.
        if std::env::args_os().any(|word| word.to_string_lossy().contains(char::is_control)) {
            print::note(error.render());
            std::process::exit(error.exit_code());
        }
        error.exit()
    });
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
    result.map_or_else(fail, |()| ExitCode::SUCCESS)
}

fn fail(error: Error) -> ExitCode {
    print::note(format_args!("error: {error}"));
    ExitCode::from(error.fault() as u8)
}
