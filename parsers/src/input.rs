//! A file, a folder or an archive, as files that can each be opened any number of times.

mod archive;
mod monitor;
mod unpack;

use std::fmt;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use crate::error::LoadError;
use archive::{Archive, plain};
use monitor::Counted;
pub use monitor::Monitor;
use unpack::Allowance;
pub use unpack::unpacked;

/// What the name of a compressed file may end in.
const SUFFIXES: [&str; 3] = [".gz", ".zst", ".xz"];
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
    archive: Option<Arc<Archive>>,
    allowance: Allowance,
    monitor: Arc<Monitor>,
}

impl Input {
    /// A pipe may never end, so it is read past its head only if that is `promising`.
    pub(crate) fn open(
        path: &Path,
        monitor: &Arc<Monitor>,
        promising: impl Fn(&[u8]) -> bool,
    ) -> Result<Self, LoadError> {
        let allowance = Allowance::default();
        let file =
            File { path: path.to_owned(), archive: None, allowance, monitor: monitor.clone() };
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            let files = file.within(path, DEPTH)?;
            File::expect(&files);
            return Ok(Self::Folder(files));
        }
        monitor.expect(metadata.len());
        if metadata.is_file() && !is_archive(&file.head()?) {
            return Ok(Self::File(file));
        }

        // A pipe or a compressed stream can be read only once, and in order.
        let (mut stream, mut head) = (file.open()?, Vec::new());
        stream.by_ref().take(HEAD).read_to_end(&mut head)?;
        let rest = if is_archive(&head) || promising(&head) { u64::MAX } else { 0 };
        let archive = Arc::new(Archive::spool(path, &head, stream.take(rest), &file.allowance)?);
        monitor.expect(archive.length);
        let mut files =
            File { archive: Some(archive), ..file }.within(Path::new(""), usize::MAX)?;
        Ok(if files.len() == 1 { Self::File(files.remove(0)) } else { Self::Folder(files) })
    }
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}

pub(crate) fn is_archive(head: &[u8]) -> bool {
    archive::is_tar(head) || archive::is_zip(head)
}

impl File {
    /// The files in a folder on this one's disk or in its archive. A link that leads nowhere is among
    /// them: it matters only if it is part of the trace, and then fails to open.
    fn within(&self, folder: &Path, depth: usize) -> Result<Vec<Self>, LoadError> {
        let at = |path| Self { path, ..self.clone() };
        if let Some(archive) = &self.archive {
            let is_within = |path: &&PathBuf| {
                let below = path.strip_prefix(folder);
                below.is_ok_and(|it| it.iter().count() <= depth && !it.iter().any(is_hidden))
            };
            return Ok(archive.members.keys().filter(is_within).cloned().map(at).collect());
        }
        let top = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let walk = WalkDir::new(top).follow_links(true).max_depth(depth).sort_by_file_name();
        let mut files = Vec::new();
        for entry in walk.into_iter().filter_entry(|e| e.depth() == 0 || !is_hidden(e.file_name()))
        {
            let path = match &entry {
                Ok(entry) => entry.file_type().is_file().then(|| entry.path()),
                Err(error) if error.loop_ancestor().is_some() => None,
                Err(error) if error.path().is_some_and(Path::is_symlink) => error.path(),
                Err(error) => return Err(error.to_string().into()),
            };
            files.extend(path.map(|path| at(folder.join(path.strip_prefix(top).unwrap_or(path)))));
        }
        Ok(files)
    }

    /// The files in this one's folder, with itself, or none if that cannot be listed.
    pub(crate) fn siblings(&self) -> Vec<Self> {
        self.within(self.folder(), 1).unwrap_or_default()
    }

    /// Tells the monitor that these files are about to be read.
    pub(crate) fn expect(files: &[Self]) {
        if let Some(first) = files.first() {
            first.monitor.expect(files.iter().filter_map(Self::length).sum());
        }
    }

    /// Its bytes as it is stored.
    pub(crate) fn length(&self) -> Option<u64> {
        match &self.archive {
            Some(archive) => archive.find(&self.path).map(|(_, length)| length),
            None => fs::metadata(&self.path).ok().map(|metadata| metadata.len()),
        }
    }

    /// The bytes, decompressed.
    pub(crate) fn open(&self) -> Result<Box<dyn Read>, LoadError> {
        self.monitor.note(self.archive.as_ref().map_or(&self.path, |archive| &archive.path));
        self.reader(self.monitor.clone())
    }

    fn reader(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Read>, LoadError> {
        let reader = match &self.archive {
            None => fs::File::open(&self.path)
                .and_then(|it| self.allowance.unpack(Counted(it, monitor), true)),
            Some(archive) => archive
                .open(&self.path)
                .and_then(|it| self.allowance.unpack(Counted(it, monitor), false)),
        };
        reader.map_err(|error| LoadError::at(self, error))
    }

    /// The first bytes.
    pub(crate) fn head(&self) -> Result<Vec<u8>, LoadError> {
        self.read(self.reader(Arc::default())?.take(HEAD))
    }

    /// All the bytes.
    pub(crate) fn bytes(&self) -> Result<Vec<u8>, LoadError> {
        self.read(self.open()?)
    }

    fn read(&self, mut reader: impl Read) -> Result<Vec<u8>, LoadError> {
        let mut bytes = Vec::with_capacity(HEAD as usize);
        let read = reader.read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| LoadError::at(self, error))
    }

    /// The name without its folder, and without the suffix of a compressed file.
    pub(crate) fn name(&self) -> Arc<str> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name).into()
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
        [""].into_iter().chain(SUFFIXES).find_map(|suffix| {
            let mut path = path.to_owned();
            path.as_mut_os_string().push(suffix);
            let exists = match &self.archive {
                None => path.is_file(),
                Some(archive) => archive.find(&path).is_some(),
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
