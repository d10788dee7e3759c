//! Reads the text files that users write or dump.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Error, Result, refuse};

/// Room for a placement file of several million ranks.
const LIMIT_MIB: u64 = 64;
/// Room for the forwarding tables of ten thousand nodes.
const DUMP_LIMIT_MIB: u64 = 1024;

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark, with its lines ending in `\n`. It may be packed.
pub(super) fn read_text(path: &Path) -> Result<String> {
    read_up_to(path, LIMIT_MIB)
}

/// The same for forwarding tables.
pub(super) fn read_dump(path: &Path) -> Result<String> {
    read_up_to(path, DUMP_LIMIT_MIB)
}

fn read_up_to(path: &Path, mebibytes: u64) -> Result<String> {
    let file =
        File::open(path).and_then(tracewind_parsers::unpacked).map_err(Error::reading(path))?;
    let mut bytes = Vec::new();
    DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(file)
        .take(mebibytes << 20)
        .read_to_end(&mut bytes)
        .map_err(Error::reading(path))?;
    if bytes.len() as u64 == mebibytes << 20 {
        refuse!("{} is too long: the limit is {mebibytes} MiB", path.display());
    }
    // A stray byte does no harm in a comment, and in a value it is refused with its line.
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}
