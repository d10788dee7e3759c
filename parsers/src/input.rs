//! A file, a folder or a tar archive, as files that can each be opened any number of times.

mod unpack;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use walkdir::WalkDir;

use crate::error::LoadError;
use unpack::Allowance;

/// How many bytes of a file tell its format.
const HEAD: u64 = 8192;
/// How far below a folder its trace may lie.
const DEPTH: usize = 6;

/// What a path holds.
pub(crate) enum Input {
    File(File),
    Folder(Vec<File>),
}

/// A file on disk or in an archive.
#[derive(Clone)]
pub(crate) struct File {
    path: PathBuf,
    archive: Option<Rc<Archive>>,
    allowance: Allowance,
}

/// An unpacked tar stream. Its members are read in place, so no name of theirs reaches the disk.
struct Archive {
    path: PathBuf,
    bytes: Rc<RefCell<fs::File>>,
    /// Each member's offset and length.
    members: BTreeMap<PathBuf, (u64, u64)>,
}

impl Input {
    /// A pipe may never end, so it is read past its head only if that is `promising`.
    pub(crate) fn open(path: &Path, promising: impl Fn(&[u8]) -> bool) -> Result<Self, LoadError> {
        let allowance = Allowance::default();
        let on_disk = |path| File { path, archive: None, allowance: allowance.clone() };
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            let walk = WalkDir::new(path).follow_links(true).max_depth(DEPTH).sort_by_file_name();
            let mut files = Vec::new();
            for entry in
                walk.into_iter().filter_entry(|e| e.depth() == 0 || !is_hidden(e.file_name()))
            {
                let entry = entry.map_err(|error| error.to_string())?;
                files.extend(entry.file_type().is_file().then(|| on_disk(entry.into_path())));
            }
            return Ok(Self::Folder(files));
        }
        let file = on_disk(path.to_owned());
        if metadata.is_file() && !is_tar(&file.head()?) {
            return Ok(Self::File(file));
        }

        // A pipe or a compressed stream can be read only once, and in order.
        let mut spool = tempfile::tempfile()?;
        let (mut stream, mut head) = (file.open()?, Vec::new());
        stream.by_ref().take(HEAD).read_to_end(&mut head)?;
        let rest = if is_tar(&head) || promising(&head) { u64::MAX } else { 0 };
        let length = io::copy(&mut head.as_slice().chain(stream.take(rest)), &mut spool)?;
        if length <= metadata.len() {
            // The archive was plain, and its members may be compressed.
            allowance.earn(length);
        }
        spool.rewind()?;
        let members = if is_tar(&head) {
            members(&spool, length)?
        } else {
            BTreeMap::from([(PathBuf::new(), (0, length))])
        };
        let bytes = Rc::new(RefCell::new(spool));
        let archive = Rc::new(Archive { path: path.to_owned(), bytes, members });
        let member = |path: &PathBuf| File {
            path: path.clone(),
            archive: Some(archive.clone()),
            allowance: allowance.clone(),
        };
        let mut files: Vec<File> = archive.members.keys().map(member).collect();
        Ok(if files.len() == 1 { Self::File(files.remove(0)) } else { Self::Folder(files) })
    }
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}

pub(crate) fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

fn members(tar: &fs::File, length: u64) -> io::Result<BTreeMap<PathBuf, (u64, u64)>> {
    let mut members = BTreeMap::new();
    let mut end = 0;
    for entry in tar::Archive::new(tar).entries_with_seek()? {
        let entry = entry?;
        let mut span = (entry.raw_file_position(), entry.size());
        end = span.0.saturating_add(span.1);
        let kind = entry.header().entry_type();
        if kind.is_hard_link() {
            let original = entry.link_name()?.and_then(|name| members.get(&plain(&name)).copied());
            span = original.unwrap_or(span);
        }
        let path = plain(&entry.path()?);
        if (kind.is_file() || kind.is_hard_link()) && !path.iter().any(is_hidden) {
            members.insert(path, span);
        }
    }
    // An archive that is cut between two members lacks only its closing blocks.
    if length.saturating_sub(end) < 512 {
        return Err(io::Error::other("the archive is cut off"));
    }
    Ok(members)
}

/// The path without any root, `.` or `..`.
fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

impl File {
    /// The bytes, decompressed.
    pub(crate) fn open(&self) -> Result<Box<dyn Read>, LoadError> {
        let reader = match &self.archive {
            None => fs::File::open(&self.path).and_then(|file| self.allowance.unpack(file, true)),
            Some(archive) => {
                let (offset, length) = archive.members[&self.path];
                let member = Member { bytes: archive.bytes.clone(), offset };
                self.allowance.unpack(member.take(length), false)
            }
        };
        reader.map_err(|error| LoadError::at(self, error))
    }

    /// The first bytes.
    pub(crate) fn head(&self) -> Result<Vec<u8>, LoadError> {
        self.read(HEAD)
    }

    /// All the bytes.
    pub(crate) fn bytes(&self) -> Result<Vec<u8>, LoadError> {
        self.read(u64::MAX)
    }

    fn read(&self, limit: u64) -> Result<Vec<u8>, LoadError> {
        let mut bytes = Vec::with_capacity(HEAD as usize);
        let read = self.open()?.take(limit).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| LoadError::at(self, error))
    }

    /// The name without its folder, and without `.gz` or `.zst`.
    pub(crate) fn name(&self) -> Arc<str> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name).into()
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The file that this one refers to as `name`, perhaps compressed since. Folders get moved, so
    /// ever shorter ends of the name are tried beside this file, and only then the name itself.
    pub(crate) fn refer(&self, name: &str) -> Option<Self> {
        let name = PathBuf::from(name.replace('\\', "/"));
        let parts = plain(&name);
        let parts: Vec<_> = parts.iter().collect();
        let ends = (parts.len().saturating_sub(DEPTH)..parts.len())
            .map(|start| self.folder().join(parts[start..].iter().collect::<PathBuf>()));
        let upwards = name.starts_with("..").then(|| self.folder().join(&name));
        upwards.into_iter().chain(ends).chain([name.clone()]).find_map(|path| self.at(&path))
    }

    /// The file at this path from this one's folder.
    pub(crate) fn beside(&self, name: &str) -> Option<Self> {
        self.at(&self.folder().join(name))
    }

    fn at(&self, path: &Path) -> Option<Self> {
        ["", ".gz", ".zst"].into_iter().find_map(|suffix| {
            let mut path = path.to_owned();
            path.as_mut_os_string().push(suffix);
            let exists = match &self.archive {
                None => path.is_file(),
                Some(archive) => archive.members.contains_key(&path),
            };
            exists.then(|| Self { path, ..self.clone() })
        })
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.archive {
            Some(archive) if self.path.as_os_str().is_empty() => archive.path.display().fmt(f),
            Some(archive) => archive.path.join(&self.path).display().fmt(f),
            None => self.path.display().fmt(f),
        }
    }
}

/// Reads an archive from a position of its own.
struct Member {
    bytes: Rc<RefCell<fs::File>>,
    offset: u64,
}

impl Read for Member {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.bytes.borrow_mut();
        file.seek(SeekFrom::Start(self.offset))?;
        let count = file.read(buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}
