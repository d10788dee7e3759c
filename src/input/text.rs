//! Reads the small text files that users write by hand.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Error, Result, refuse};

/// Room for a placement file of several million ranks.
const LIMIT_MIB: u64 = 64;

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark, with its lines ending in `\n`.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let mut bytes = Vec::new();
    DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(file)
        .take(LIMIT_MIB << 20)
        .read_to_end(&mut bytes)
        .map_err(Error::reading(path))?;
    if bytes.len() as u64 == LIMIT_MIB << 20 {
        refuse!("{} is too long: the limit is {LIMIT_MIB} MiB", path.display());
    }
    // A stray byte does no harm in a comment, and in a value it is refused with its line.
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}
