//! Writes a single file whole or not at all.

use std::collections::HashSet;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::error::{Error, Result, refuse};

/// Refuses a file that cannot be made, or that exists unless `force` is set, before any time is spent on it.
pub fn check_file(path: &Path, force: bool) -> Result<()> {
    if path.exists() && !path.is_file() {
        refuse!("{} is not a file", path.display());
    }
    if path.exists() && !force {
        refuse!("{} exists; choose another name, or add --force to replace it", path.display());
    }
    match AtomicWriteFile::open(path).map_err(|error| error.kind()) {
        Ok(_) => Ok(()),
        Err(ErrorKind::NotFound) => {
            refuse!("cannot make {}: there is no such folder", path.display())
        }
        Err(cause) => refuse!("cannot make {}: {cause}", path.display()),
    }
}

/// Refuses to replace any of `outputs` that is one of the command's `inputs`, under whatever name.
pub fn spare_inputs(
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let replaced: HashSet<PathBuf> =
        outputs.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect();
    if replaced.is_empty() {
        return Ok(());
    }
    let is_replaced = |path: &Path| path.canonicalize().is_ok_and(|path| replaced.contains(&path));
    match inputs.into_iter().find(|path| is_replaced(path.as_ref())) {
        Some(input) => refuse!(
            "{} is an input of this command, and is never replaced; write to another place",
            input.as_ref().display()
        ),
        None => Ok(()),
    }
}

/// Makes or replaces the file `path`, once `write` has succeeded. Until then the new file has no name,
/// so a command that is killed leaves nothing behind.
pub fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let whole = || {
        let mut file = BufWriter::new(AtomicWriteFile::open(path)?);
        write(&mut file)?;
        file.into_inner()?.commit()
    };
    whole().map_err(Error::writing(path))
}
