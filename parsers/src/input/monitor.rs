//! How far a load has come, and which files it has read.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Follows one load. Another thread may look at it meanwhile.
#[derive(Debug, Default)]
pub struct Monitor {
    read: AtomicU64,
    expected: AtomicU64,
    files: Mutex<BTreeSet<PathBuf>>,
}

impl Monitor {
    /// The bytes that have been read, and how many there are if that is known. An archive is gone
    /// through twice: to unpack it, and to read its files.
    pub fn progress(&self) -> (u64, Option<u64>) {
        let (read, expected) = (self.read.load(Relaxed), self.expected.load(Relaxed));
        (read, (expected > 0 && read <= expected).then_some(expected))
    }

    /// The files on disk that the trace was read from.
    pub fn files(&self) -> Vec<PathBuf> {
        self.files.lock().unwrap().iter().cloned().collect()
    }

    /// Starts counting anew.
    pub(super) fn expect(&self, bytes: u64) {
        self.read.store(0, Relaxed);
        self.expected.store(bytes, Relaxed);
    }

    pub(super) fn note(&self, file: &Path) {
        self.files.lock().unwrap().insert(file.to_owned());
    }
}

/// Tells a monitor of the bytes that pass.
pub(super) struct Counted<R>(pub(super) R, pub(super) Arc<Monitor>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| {
            self.1.read.fetch_add(count as u64, Relaxed);
        })
    }
}
