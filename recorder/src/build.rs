//! Builds the C programs with the user's compiler, once for each MPI.

use std::collections::BTreeSet;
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
    /// Whether it wraps MPI's calls, and so may export only those that the library has.
    wraps: bool,
}

macro_rules! sources {
    ($($name:literal)+) => { &[$(($name, include_str!(concat!("../c/", $name)))),+] };
}

pub(crate) const INTERPOSER: Target = Target {
    name: "libtracewind.so",
    sources: sources! {
        "log.h" "log.c" "sites.c" "sleeps.c" "wrap.h" "control.c" "communicators.c" "requests.c" "data.h" "data.c"
        "packing.c" "windows.c" "unmodelled.c" "shmem.c" "shmem_header.c"
    },
    flags: &["-shared", "-fPIC", "-ldl", "-pthread"],
    wraps: true,
};

pub(crate) const CALIBRATOR: Target =
    Target { name: "calibrate", sources: sources! { "calibrate.c" }, flags: &[], wraps: false };

/// Its expansion tells libraries and versions apart.
const PROBE: &str = "#if __has_include(<mpi.h>)\n#include <mpi.h>\n#else\n#include <shmem.h>\n#endif\n\
                     #if __has_include(<mpi-ext.h>)\n#include <mpi-ext.h>\n#endif\n";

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
        let paths = run_paths(compiler);
        let mut key = Xxh3::new();
        paths.iter().for_each(|path| key.update(path.as_bytes()));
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
        if self.wraps {
            fs::write(within("exports"), exports(&headers)).map_err(unusable)?;
            command.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(within("exports"));
        }
        run(command.args(self.flags).args(paths))?;
        // In one step, since another command may be doing the same.
        fs::rename(within(self.name), &built).map_err(unusable)?;
        Ok(built)
    }
}

/// A version script that hides the wrappers of MPI calls that the headers do not declare. Bindings such
/// as mpi4py look calls up by name, and would take a wrapper for the call itself.
fn exports(headers: &str) -> String {
    let code = headers.lines().filter(|line| !line.starts_with('#'));
    let words = code.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let calls: BTreeSet<_> = words.filter_map(|word| word.strip_prefix("MPI")).collect();
    // Patterns, since some linkers refuse a plain name that is not defined.
    let patterns: String =
        calls.iter().map(|call| format!("[M]PI{call}; [P]MPI{call};\n")).collect();
    format!("{{ global: [!MP]*;\n{patterns} local: *; }};\n")
}

/// Flags that let the loader find the compiler's MPI. The recorder is loaded into the launcher and its
/// shells too, which may not.
fn run_paths(compiler: &Path) -> Vec<String> {
    let shown = run(Command::new(compiler).arg("-show")).unwrap_or_default();
    let folders = shown.split_whitespace().filter_map(|word| word.strip_prefix("-L"));
    folders.map(|folder| format!("-Wl,-rpath,{folder}")).collect()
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
