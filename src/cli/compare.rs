//! `tracewind compare`

use std::num::NonZeroU32;

use tracewind::Result;

use super::options::{Choices, Jobs};
use super::replay::Replays;

/// Replay a workload under every combination of some lists, and rank the outcomes
///
/// Each option for the machine and the policies takes a list such as minimal,ugal or the word all.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind compare trace.tar.zst --routing all --out results --report
  tracewind compare trace.tar.zst --machine dragonfly,fat-tree,hyperx --placement random --seeds 5
  tracewind compare gen:alltoall,ranks=64 --machine hyperx --set topology.widths=4x4,2x2x4
  tracewind compare trace.tar.zst --background gen:incast,ranks=32 --queueing all --baseline single")]
pub(super) struct Args {
    #[command(flatten)]
    jobs: Jobs,
    /// Run each combination with this many seeds, and give intervals
    #[arg(long, value_name = "N", default_value = "1")]
    seeds: NonZeroU32,
    /// What speed-ups are measured against, such as minimal or routing=ugal,queueing=single [default: the first]
    #[arg(long, value_name = "VALUES")]
    baseline: Option<String>,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    replays: Replays,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let mut study = self.jobs.study(&self.choices)?;
        study.seeds = self.seeds;
        if let Some(baseline) = &self.baseline {
            study = study.against(baseline);
        }
        self.replays.rank(&study, false, self.baseline.is_some())
    }
}
