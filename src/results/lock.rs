//! Gives a results folder to one command at a time.

use std::fs::{self, File, TryLockError};
use std::path::Path;

use super::{DRAFTS, Output};
use crate::error::{Error, Result, refuse};

/// The locked file, among the work in progress.
const LOCK: &str = "lock";

/// The right to write to an [`Output`]. The system releases it however the command ends.
pub(crate) struct Lock<'a> {
    pub(crate) output: &'a Output,
    is_new: bool,
    _file: File,
}

impl Output {
    /// Makes the folder if need be, and refuses if another command is writing to it.
    pub(crate) fn lock(&self) -> Result<Lock<'_>> {
        let (is_new, path) = (!self.folder.exists(), self.work().join(LOCK));
        let file = fs::create_dir_all(self.work()).and_then(|()| File::create(&path));
        let file = file.map_err(Error::writing(&self.folder))?;
        self.try_lock(&file, &path)?;
        Ok(Lock { output: self, is_new, _file: file })
    }

    /// Refuses a folder that another command is writing to, and changes nothing.
    pub(super) fn check_unlocked(&self) -> Result<()> {
        let path = self.work().join(LOCK);
        File::options().write(true).open(&path).map_or(Ok(()), |file| self.try_lock(&file, &path))
    }

    fn try_lock(&self, file: &File, path: &Path) -> Result<()> {
        // A command that ends removes the file. Some cluster file systems have no locks, and must still work.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !path.exists() {
            refuse!(
                "{} is in use by another Tracewind command; wait for it, or choose another folder",
                self.folder.display()
            );
        }
        Ok(())
    }
}

impl Lock<'_> {
    /// Removes the saved runs, and gives the folder up.
    pub(crate) fn discard_work(self) {
        // What stays behind costs only space. The lock goes last.
        let entries = fs::read_dir(self.output.work()).into_iter().flatten().flatten();
        for path in entries.filter(|entry| entry.file_name() != LOCK).map(|entry| entry.path()) {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
    }
}

impl Drop for Lock<'_> {
    /// Leaves no folder that holds nothing.
    fn drop(&mut self) {
        let work = self.output.work();
        let _ = fs::remove_dir_all(work.join(DRAFTS));
        let _ = fs::remove_file(work.join(LOCK));
        if fs::remove_dir(work).is_ok() && self.is_new {
            let _ = fs::remove_dir(&self.output.folder);
        }
    }
}
