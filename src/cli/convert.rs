//! `tracewind convert`

use std::path::PathBuf;

use tracewind::{Result, check_file, parsers, spare_inputs, write_file};

use super::options::Input;
use super::print;

/// Save a workload in the native format, which loads fastest
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind convert trace.tar.zst trace.tw
  tracewind convert gen:stencil,dims=16x16x16 stencil.tw")]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// The file to write
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        check_file(&self.out, self.force)?;
        let (workload, inputs) = self.input.load()?;
        spare_inputs([&self.out], inputs)?;
        write_file(&self.out, |file| parsers::save(&workload, file))?;
        print::note(format_args!("Wrote {}", self.out.display()));
        Ok(())
    }
}
