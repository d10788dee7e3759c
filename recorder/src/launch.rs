//! The user's command line, and the two ways to run it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use tracewind_workload::named_enum;

use crate::RecordError;
use crate::build::{CALIBRATOR, INTERPOSER};

named_enum! {
    /// What the time between two calls is measured by.
    pub enum Clock as "clock" {
        /// CPU time for a rank that shares its cores with more ranks than they are, and otherwise the wall.
        Auto = "auto",
        /// The time that passed.
        Wall = "wall",
        /// The time that the calling thread ran.
        Cpu = "cpu",
    }
}

/// A command that starts a job, such as `mpirun -np 8 ./app`, and the compiler of its MPI.
#[derive(Clone, Debug)]
pub struct Launch {
    program: PathBuf,
    arguments: Vec<OsString>,
    compiler: PathBuf,
}

impl Launch {
    /// The compiler is the one that is named like the launcher: `/opt/bin/mpicc.mpich` for
    /// `/opt/bin/mpirun.mpich`, and `oshcc` for `oshrun`. For any other command it is `mpicc`.
    pub fn new(
        program: impl Into<PathBuf>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let program: PathBuf = program.into();
        let name = program.file_name().and_then(OsStr::to_str).unwrap_or_default();
        let (stem, suffix) = name.split_at(name.find(['.', '-']).unwrap_or(name.len()));
        let compiler = match (stem, suffix) {
            ("mpirun" | "mpiexec", ".hydra") => program.with_file_name("mpicc"),
            ("mpirun" | "mpiexec", _) => program.with_file_name(format!("mpicc{suffix}")),
            ("oshrun", _) => program.with_file_name(format!("oshcc{suffix}")),
            _ => "mpicc".into(),
        };
        Self { program, arguments: arguments.into_iter().map(Into::into).collect(), compiler }
    }

    /// The same with another compiler.
    pub fn compiler(self, compiler: impl Into<PathBuf>) -> Self {
        Self { compiler: compiler.into(), ..self }
    }

    /// Runs the job with this process's input and output. Each rank writes a log into the folder
    /// `logs`, which must be empty, and which all hosts must see. A SIGTERM that comes meanwhile goes
    /// on to the launcher.
    pub fn record(&self, logs: &Path, clock: Clock) -> Result<ExitStatus, RecordError> {
        let library = INTERPOSER.build(&self.compiler)?;
        let mut setting = OsString::from(format!("{clock}:"));
        setting.push(std::path::absolute(logs).map_err(self.unstartable())?);
        let mut command = self.command();
        preload(command.env("TRACEWIND_RECORD", setting), &library)?;
        run_to_end(&mut command).map_err(self.unstartable())
    }

    /// Runs the measuring program, whose name is added to the command, and returns what the job printed.
    pub fn calibrate(&self) -> Result<String, RecordError> {
        let mut command = self.command();
        command.arg(CALIBRATOR.build(&self.compiler)?).stderr(Stdio::inherit());
        let output = command.output().map_err(self.unstartable())?;
        if !output.status.success() {
            return Err(RecordError::Failed(output.status));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }

    fn unstartable(&self) -> impl Fn(io::Error) -> RecordError {
        |error| RecordError::Launch(self.program.clone(), error)
    }
}

/// Were SIGTERM to end this process, the job would run on with nobody to collect its logs.
#[cfg(unix)]
fn run_to_end(command: &mut Command) -> io::Result<ExitStatus> {
    use nix::sys::signal::{Signal, kill};
    use nix::unistd::Pid;
    use signal_hook::consts::{SIGCHLD, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGCHLD])?;
    let mut launcher = command.spawn()?;
    loop {
        if let Some(status) = launcher.try_wait()? {
            return Ok(status);
        }
        if signals.forever().next() == Some(SIGTERM) {
            kill(Pid::from_raw(launcher.id() as i32), Signal::SIGTERM)?;
        }
    }
}

#[cfg(not(unix))]
fn run_to_end(command: &mut Command) -> io::Result<ExitStatus> {
    command.status()
}

/// The loader cuts `LD_PRELOAD` at spaces, so a library with one in its path is found by its name.
fn preload(command: &mut Command, library: &Path) -> Result<(), RecordError> {
    let has = |any: &[char]| library.to_string_lossy().contains(any);
    let mut prepend = |variable, first: &OsStr| {
        let rest = env::var_os(variable).filter(|rest| !rest.is_empty());
        let all: Vec<_> = [first].into_iter().chain(rest.as_deref()).collect();
        command.env(variable, all.join(OsStr::new(":")));
    };
    match (library.parent(), library.file_name()) {
        _ if has(&[':', ';']) => {
            let cause = io::Error::other("the loader takes no path with `:` or `;`");
            return Err(RecordError::Cache(library.into(), cause));
        }
        (Some(folder), Some(name)) if has(&[' ']) => {
            prepend("LD_LIBRARY_PATH", folder.as_os_str());
            prepend("LD_PRELOAD", name);
        }
        _ => prepend("LD_PRELOAD", library.as_os_str()),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compiler_is_named_like_the_launcher() {
        for (launcher, compiler) in [
            ("mpirun", "mpicc"),
            ("/opt/my mpi/bin/mpiexec.mpich", "/opt/my mpi/bin/mpicc.mpich"),
            ("/opt/bin/mpiexec.hydra", "/opt/bin/mpicc"),
            ("oshrun", "oshcc"),
            ("/usr/bin/srun", "mpicc"),
        ] {
            assert_eq!(Launch::new(launcher, ["app"]).compiler, Path::new(compiler));
        }
    }
}
