//! `tracewind calibrate`

use std::path::PathBuf;

use tracewind::{Result, write_file};

use super::print;
use super::record::Job;

/// Measure this machine's MPI, and write a machine file
#[derive(clap::Args)]
#[command(after_help = "\
The command is a launcher without a program. Give it a core for each rank, on one host or two.

Examples:
  tracewind calibrate -o here.toml -- mpirun -np 2
  tracewind calibrate -o cluster.toml --cc mpicc -- srun --nodes 2 --ntasks-per-node 32")]
pub(super) struct Args {
    /// The machine file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "out")]
    force: bool,
    #[command(flatten)]
    job: Job,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        self.out.iter().try_for_each(|out| self.job.check_output(out, self.force))?;
        let machine = self.job.launch().calibrate()?.to_string();
        let Some(out) = self.out else { return print::out(machine.trim_end()) };
        write_file(&out, |file| file.write_all(machine.as_bytes()))?;
        print::note(format_args!("Wrote {}", out.display()));
        Ok(())
    }
}
