//! `tracewind timeline`

use std::ops::RangeInclusive;
use std::path::PathBuf;

use tracewind::workload::Time;
use tracewind::{Result, Timeline};

use super::options::{Choices, Jobs, Threads};
use super::{print, progress};

/// Replay a workload once, and write a timeline that Perfetto opens
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind timeline trace.tar.zst --out timeline.json
  tracewind timeline trace.tar.zst --ranks 0-15,32 --from \"2 ms\" --to \"3 ms\" --out part.json")]
pub(super) struct Args {
    #[command(flatten)]
    jobs: Jobs,
    /// The JSON file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// The ranks to show, such as 0-15,32 [default: all]
    #[arg(long, value_delimiter = ',', value_parser = range)]
    ranks: Vec<RangeInclusive<u32>>,
    /// The simulated time at which the timeline begins
    #[arg(long, value_name = "TIME", default_value = "0")]
    from: Time,
    /// The simulated time at which it ends
    #[arg(long, value_name = "TIME")]
    to: Option<Time>,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    threads: Threads,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let study = self.jobs.study(&self.choices)?;
        let timeline = Timeline {
            ranks: self.ranks,
            from: self.from,
            to: self.to,
            threads: self.threads.limit(),
        };
        let arrows =
            progress::shown(|listener| timeline.write(&study, &self.out, self.force, listener))?;
        print::note(format_args!(
            "Wrote {} with {arrows} messages; open it at ui.perfetto.dev",
            self.out.display()
        ));
        Ok(())
    }
}

fn range(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("write a rank such as 7, or a range such as 0-15"),
    }
}
