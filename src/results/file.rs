//! Writes a single file whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::refuse;
use crate::{Error, Result};

/// A file that goes away unless it is given a name. Unlike most such files it is as readable as any other.
pub(crate) fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

/// Makes the file `path` from what `write` writes. It is refused before `write` starts if it
/// cannot be made, or exists and `force` is not set.
pub fn write_file(
    path: &Path,
    force: bool,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    if path.exists() && !path.is_file() {
        refuse!("{} is not a file", path.display());
    }
    if path.exists() && !force {
        refuse!("{} exists; choose another name, or add --force to replace it", path.display());
    }
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = temporary_in(folder);
    let file = file.map_err(|error| {
        Error::Invalid(format!("cannot make {}: {}", path.display(), error.kind()))
    })?;
    let mut buffer = BufWriter::new(file.as_file());
    write(&mut buffer)?;
    buffer.flush().map_err(Error::writing(path))?;
    drop(buffer);
    file.persist(path).map(drop).map_err(|error| Error::Write(path.to_owned(), error.error))
}
