//! `tracewind completions`

use clap::CommandFactory;
use clap_complete::Shell;
use tracewind::Result;

use super::print;

/// Print the completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(tracewind completions bash)")]
pub(super) struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub(super) fn run<Cli: CommandFactory>(self) -> Result<()> {
        // The generator panics on a closed pipe, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tracewind", &mut script);
        print::out(String::from_utf8_lossy(&script))
    }
}
