//! `tracewind report`

use std::path::PathBuf;

use tracewind::{Result, write_report};

use super::print;

/// Write DIR/report.html, one page that explains saved results and works offline
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tracewind report results")]
pub(super) struct Args {
    /// A folder that run, compare, study, sensitivity or curve wrote
    dir: PathBuf,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        print::out(write_report(&self.dir)?.display())
    }
}
