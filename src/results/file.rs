//! Writes a single file whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Error, Result, refuse};

/// A file that goes away unless it is given a name. Unlike most such files it is as readable as any other.
pub(crate) fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

/// Refuses a file that cannot be made, or that exists unless `force` is set, before any time is spent on it.
pub fn check_file(path: &Path, force: bool) -> Result<()> {
    if path.exists() && !path.is_file() {
        refuse!("{} is not a file", path.display());
    }
    if path.exists() && !force {
        refuse!("{} exists; choose another name, or add --force to replace it", path.display());
    }
    match temporary_beside(path).map_err(|error| error.kind()) {
        Ok(_) => Ok(()),
        Err(ErrorKind::NotFound) => {
            refuse!("cannot make {}: there is no such folder", path.display())
        }
        Err(cause) => refuse!("cannot make {}: {cause}", path.display()),
    }
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    temporary_in(std::path::absolute(path)?.parent().unwrap_or(path))
}

/// Makes or replaces the file `path`, once `write` has succeeded.
pub fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let whole = || {
        let mut file = BufWriter::new(temporary_beside(path)?);
        write(&mut file)?;
        file.into_inner()?.persist(path)?;
        Ok(())
    };
    whole().map_err(Error::writing(path))
}
