//! `tracewind example`

use std::fs;
use std::path::PathBuf;

use tracewind::{Error, Result, check_file, write_file};

use super::print;

const TRACE: &str = "ft-A-64.tar.zst";
const MACHINE: &str = "machine.toml";
const STUDY: &str = "study.toml";
const FILES: [(&str, &[u8]); 3] = [
    (TRACE, include_bytes!("../../traces/ft-A-64.tar.zst")),
    (MACHINE, include_bytes!("example/machine.toml")),
    (STUDY, include_bytes!("example/study.toml")),
];

/// Write a trace of NAS FT, a machine file and a study to a folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tracewind example demo")]
pub(super) struct Args {
    /// The folder
    #[arg(default_value = "example")]
    dir: PathBuf,
    /// Replace these files if the folder has them
    #[arg(long)]
    force: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        fs::create_dir_all(&self.dir).map_err(|error| Error::Write(self.dir.clone(), error))?;
        FILES.iter().try_for_each(|(name, _)| check_file(&self.dir.join(name), self.force))?;
        for (name, bytes) in FILES {
            write_file(&self.dir.join(name), |file| file.write_all(bytes))?;
        }
        let [trace, machine, study] = [TRACE, MACHINE, STUDY].map(|name| {
            shlex::try_quote(&self.dir.join(name).to_string_lossy())
                .unwrap_or_default()
                .into_owned()
        });
        print::out(format_args!(
            "Wrote a trace, a machine file and a study to {}. Try:\n\n  \
             tracewind compare {trace} --machine {machine} --routing all --out results --report\n  \
             tracewind study {study} --out study-results --report",
            self.dir.display()
        ))
    }
}
