//! The program that this library is part of.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs, io};

static EMBEDDER: OnceLock<Embedder> = OnceLock::new();

/// An interpreter that has loaded this library, and whose own executable therefore says nothing about it.
#[derive(Clone, Debug)]
pub struct Embedder {
    /// The shared library that holds this code.
    pub library: PathBuf,
    /// The words that start the `tracewind` command, such as `python -m tracewind`.
    pub command: Vec<OsString>,
}

impl Embedder {
    /// Makes saved runs belong to this library, and Slurm's tasks start this command. Only the first call counts.
    pub fn declare(self) {
        EMBEDDER.get_or_init(|| self);
        // The file may be replaced while the interpreter lives on.
        build();
    }
}

/// The words that start this program.
pub(crate) fn command() -> io::Result<Vec<OsString>> {
    match EMBEDDER.get() {
        Some(host) => Ok(host.command.clone()),
        None => Ok(vec![env::current_exe()?.into()]),
    }
}

/// A text that tells one build of the program from another.
pub(crate) fn build() -> &'static str {
    static BUILD: OnceLock<String> = OnceLock::new();
    BUILD.get_or_init(|| {
        let file = EMBEDDER.get().map_or_else(env::current_exe, |host| Ok(host.library.clone()));
        let stamp = file.and_then(fs::metadata).ok().map(|it| (it.len(), it.modified().ok()));
        format!("{} {stamp:?}", env!("CARGO_PKG_VERSION"))
    })
}
