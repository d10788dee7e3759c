//! Tar and zip archives, and pipes, unpacked into one temporary file.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::is_hidden;
use super::unpack::Allowance;
use crate::error::{Cause, LoadError};

/// The most links that are followed on the way to one file, as in Linux.
const LINKS: usize = 40;

/// Members are read in place, so no name of theirs reaches the disk.
pub(super) struct Archive {
    pub(super) path: PathBuf,
    bytes: Arc<Mutex<fs::File>>,
    pub(super) length: u64,
    pub(super) members: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone)]
pub(super) enum Entry {
    /// At this offset, and of this length.
    Data(u64, u64),
    /// A symbolic link, as it is written.
    Link(PathBuf),
}

pub(super) fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

pub(super) fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04")
}

impl Archive {
    /// Keeps a stream that can be read only once. `head` is its start, and tells whether it is an archive.
    pub(super) fn spool(
        path: &Path,
        head: &[u8],
        stream: impl Read,
        allowance: &Allowance,
    ) -> Result<Self, LoadError> {
        let mut spool = Spool::new()?;
        let whole = spool.append(head.chain(stream))?;
        spool.file.rewind()?;
        if fs::metadata(path).is_ok_and(|on_disk| spool.length <= on_disk.len()) {
            // The archive was plain, and its members may be compressed.
            allowance.earn(spool.length);
        }
        let members = if is_tar(head) {
            tar_members(&spool.file, spool.length)?
        } else if is_zip(head) {
            let packed = std::mem::replace(&mut spool, Spool::new()?);
            unzip(packed.file, &mut spool, allowance)?
        } else {
            BTreeMap::from([(PathBuf::new(), whole)])
        };
        let bytes = Arc::new(Mutex::new(spool.file));
        Ok(Self { path: path.to_owned(), bytes, length: spool.length, members })
    }

    /// The offset and length of the file at `path`, through any links.
    pub(super) fn find(&self, path: &Path) -> Option<(u64, u64)> {
        let mut path = plain(path);
        for _ in 0..LINKS {
            let (entry, at) = path.ancestors().find_map(|at| Some((self.members.get(at)?, at)))?;
            match entry {
                Entry::Data(offset, length) => return (at == path).then_some((*offset, *length)),
                Entry::Link(target) => {
                    path = plain(&at.parent()?.join(target).join(path.strip_prefix(at).ok()?));
                }
            }
        }
        None
    }

    pub(super) fn open(&self, path: &Path) -> io::Result<impl Read + use<>> {
        let (offset, length) = self.find(path).ok_or_else(|| {
            io::Error::other(
                "it is a link to a file that is not in the archive; pack with `tar --dereference`",
            )
        })?;
        Ok(Member { bytes: self.bytes.clone(), offset }.take(length))
    }
}

/// A temporary file. Its errors are the computer's, and not the trace's.
struct Spool {
    file: fs::File,
    length: u64,
}

impl Spool {
    fn new() -> Result<Self, LoadError> {
        Ok(Self { file: tempfile::tempfile().map_err(Cause::Temporary)?, length: 0 })
    }

    fn append(&mut self, mut bytes: impl Read) -> Result<Entry, LoadError> {
        let (start, mut buffer) = (self.length, vec![0; 64 << 10]);
        loop {
            let count = bytes.read(&mut buffer)?;
            if count == 0 {
                return Ok(Entry::Data(start, self.length - start));
            }
            self.file.write_all(&buffer[..count]).map_err(Cause::Temporary)?;
            self.length += count as u64;
        }
    }
}

fn tar_members(tar: &fs::File, length: u64) -> io::Result<BTreeMap<PathBuf, Entry>> {
    let mut members = BTreeMap::new();
    let mut end = 0;
    for entry in tar::Archive::new(tar).entries_with_seek()? {
        let entry = entry?;
        end = entry.raw_file_position().saturating_add(entry.size());
        let (kind, path) = (entry.header().entry_type(), plain(&entry.path()?));
        let member = match entry.link_name()? {
            Some(target) if kind.is_symlink() => Entry::Link(target.into_owned()),
            // A hard link names its target from the archive's top.
            Some(target) if kind.is_hard_link() => Entry::Link(Path::new("/").join(target)),
            _ if kind.is_file() || kind.is_contiguous() => {
                Entry::Data(entry.raw_file_position(), entry.size())
            }
            _ if kind.is_gnu_sparse() => {
                let cause =
                    format!("{} is stored sparse; pack it without `--sparse`", path.display());
                return Err(io::Error::other(cause));
            }
            _ => continue,
        };
        members.insert(path, member);
    }
    // An archive that is cut between two members lacks only its closing blocks.
    if length.saturating_sub(end) < 512 {
        return Err(io::Error::other("the archive is cut off"));
    }
    Ok(members)
}

fn unzip(
    zip: fs::File,
    spool: &mut Spool,
    allowance: &Allowance,
) -> Result<BTreeMap<PathBuf, Entry>, LoadError> {
    let unreadable = |error| format!("the zip archive is cut off or cannot be read ({error})");
    let mut zip = zip::ZipArchive::new(io::BufReader::new(zip)).map_err(unreadable)?;
    let mut members = BTreeMap::new();
    for index in 0..zip.len() {
        let file = zip.by_index(index).map_err(unreadable)?;
        let (path, is_link) = (plain(&file.mangled_name()), file.is_symlink());
        if is_link {
            members.insert(path, Entry::Link(io::read_to_string(file.take(4096))?.into()));
        } else if file.is_file() && !path.iter().any(is_hidden) {
            members.insert(path, spool.append(allowance.spending(file))?);
        }
    }
    Ok(members)
}

/// The path without any root, `.` or `..`.
pub(super) fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => drop(plain.pop()),
            _ => {}
        }
    }
    plain
}

/// Reads an archive from a position of its own.
struct Member {
    bytes: Arc<Mutex<fs::File>>,
    offset: u64,
}

impl Read for Member {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.bytes.lock().unwrap();
        file.seek(SeekFrom::Start(self.offset))?;
        let count = file.read(buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}
