//! Builds the C programs with the user's compiler, once for each MPI.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use xxhash_rust::xxh3::Xxh3;

use crate::RecordError;

/// Something to build from the sources that this crate carries.
pub(crate) struct Target {
    name: &'static str,
    sources: &'static [(&'static str, &'static str)],
    flags: &'static [&'static str],
}

macro_rules! sources {
    ($($name:literal)+) => { &[$(($name, include_str!(concat!("../c/", $name)))),+] };
}

pub(crate) const INTERPOSER: Target = Target {
    name: "libtracewind.so",
    sources: sources! {
        "log.h" "log.c" "wrap.h" "data.h" "data.c" "control.c" "unmodelled.c" "shmem.c" "comparison.c"
    },
    flags: &["-shared", "-fPIC", "-ldl", "-pthread"],
};

pub(crate) const CALIBRATOR: Target =
    Target { name: "calibrate", sources: sources! { "calibrate.c" }, flags: &[] };

/// Its expansion tells libraries and versions apart.
const PROBE: &str =
    "#if __has_include(<mpi.h>)\n#include <mpi.h>\n#else\n#include <shmem.h>\n#endif\n";

impl Target {
    /// The built file, from the cache if it is there.
    pub(crate) fn build(&self, compiler: &Path) -> Result<PathBuf, RecordError> {
        let cache = cache();
        let unusable = |error| RecordError::Cache(cache.clone(), error);
        let scratch = fs::create_dir_all(&cache).and_then(|()| tempfile::tempdir_in(&cache));
        let scratch = scratch.map_err(unusable)?;
        let within = |name| scratch.path().join(name);

        fs::write(within("probe.c"), PROBE).map_err(unusable)?;
        let headers = run(Command::new(compiler).args(["-E", "-dD"]).arg(within("probe.c")))?;
        let headers = headers.replace(&*scratch.path().to_string_lossy(), "");
        let mut key = Xxh3::new();
        let texts = self.sources.iter().map(|(_, text)| text).chain(self.flags);
        texts.chain([&&*headers]).for_each(|text| key.update(text.as_bytes()));
        let built = cache.join(format!("{:016x}-{}", key.digest(), self.name));
        if built.exists() {
            return Ok(built);
        }

        let mut command = Command::new(compiler);
        command.args(["-std=gnu11", "-O1", "-o"]).arg(within(self.name));
        for (name, text) in self.sources {
            fs::write(within(name), text).map_err(unusable)?;
            command.args(name.ends_with(".c").then(|| within(name)));
        }
        run(command.args(self.flags))?;
        // In one step, since another command may be doing the same.
        fs::rename(within(self.name), &built).map_err(unusable)?;
        Ok(built)
    }
}

/// In the home folder, which the hosts of a cluster share.
fn cache() -> PathBuf {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.unwrap_or_else(|| env::home_dir().unwrap_or("/".into()).join(".cache")).join("tracewind")
}

/// Runs the compiler, and returns its output.
fn run(command: &mut Command) -> Result<String, RecordError> {
    let compiler = PathBuf::from(command.get_program());
    match command.stdin(Stdio::null()).output() {
        Err(error) => Err(RecordError::NoCompiler(compiler, error)),
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(output) => {
            let said = String::from_utf8_lossy(&output.stderr);
            Err(RecordError::Compile(
                compiler,
                said.lines().take(20).collect::<Vec<_>>().join("\n"),
            ))
        }
    }
}
