//! `tracewind convert`

use std::path::{Path, PathBuf};

use tracewind::{Result, Source, check_file, parsers, write_file};

use super::options::Overrides;
use super::print;

/// Save a workload in the native format, which loads fastest
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind convert trace.tar.zst trace.twd
  tracewind convert gen:stencil,dims=16x16x16 stencil.twd")]
pub(super) struct Args {
    /// A trace (file, folder or archive), or a generator such as gen:stencil,dims=16x16x16
    workload: String,
    /// The file to write
    out: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let (_, options) = self.overrides.after(&[])?.only()?;
        check_file(&self.out, self.force)?;
        let workload = Source::new(&self.workload, Path::new("")).load(&options)?;
        write_file(&self.out, |file| parsers::save(&workload, file))?;
        print::note(format_args!("Wrote {}", self.out.display()));
        Ok(())
    }
}
