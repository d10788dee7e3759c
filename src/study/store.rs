//! Finished runs on disk, each in a file named by a hash of all that decided it.
//!
//! The hash covers the program too, so these files need no version: another build never opens them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64;

use super::Replay;
use crate::error::{Error, Failure, Result};
use crate::program;
use crate::results::{DRAFTS, Details, Figures, Rows, SAVED_NAME_LENGTH};

/// How a run ended.
pub(super) type Ending = Result<Figures, Failure>;

pub(super) struct Store {
    folder: PathBuf,
    /// Tells one build of the program from another.
    build: String,
    /// Whether runs keep their messages.
    pub(super) messages: bool,
}

/// Where one run is kept, or will be.
pub(super) struct Slot {
    path: PathBuf,
}

impl Store {
    pub(super) fn new(folder: PathBuf, messages: bool) -> Self {
        Self { folder, build: format!("{} {messages}", program::build()), messages }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn slot(&self, replay: &Replay) -> Slot {
        let mut hasher = replay.fingerprint();
        hasher.update(self.build.as_bytes());
        Slot { path: self.folder.join(format!("{:0SAVED_NAME_LENGTH$x}", hasher.digest128())) }
    }

    /// A file that gets its name only when it is whole.
    pub(super) fn begin(&self) -> Result<Frames> {
        let drafts = self.folder.join(DRAFTS);
        // Unlike most temporary files it is as readable as any other.
        let create = || tempfile::Builder::new().make_in(&drafts, |path| File::create_new(path));
        let file = create().or_else(|_| fs::create_dir_all(&drafts).and_then(|()| create()));
        file.map(Frames).map_err(Error::writing(&self.folder))
    }

    /// The messages go first: a run counts as saved once its main file is there.
    pub(super) fn save(
        &self,
        slot: &Slot,
        ending: &Ending,
        details: Option<&Details>,
        messages: Option<Frames>,
    ) -> Result<()> {
        if let Some(messages) = messages.filter(|_| ending.is_ok()) {
            messages.keep(&slot.messages_path())?;
        }
        let mut file = self.begin()?;
        file.write(&(ending, details))?;
        file.keep(&slot.path)
    }
}

impl Slot {
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn messages_path(&self) -> PathBuf {
        self.path.with_extension("messages")
    }

    /// How the run ended, unless its file is missing or damaged.
    pub(super) fn ending(&self) -> Option<Ending> {
        read_frame(&mut File::open(&self.path).ok()?).ok()
    }

    /// Whether the messages are all there.
    pub(super) fn has_messages(&self) -> bool {
        self.messages(|_| Ok(())).is_ok()
    }

    pub(super) fn forget(&self) {
        // If it stays, the new result takes its place all the same.
        let _ = fs::remove_file(&self.path);
    }

    pub(super) fn details(&self) -> Result<Option<Details>> {
        let record =
            File::open(&self.path).and_then(|mut file| read_frame::<(Ending, _)>(&mut file));
        Ok(record.map_err(Error::reading(&self.path))?.1)
    }

    /// Hands over the run's messages, a batch at a time. An empty batch marks their end.
    pub(super) fn messages(&self, mut take: impl FnMut(Rows) -> Result<()>) -> Result<()> {
        let path = self.messages_path();
        let mut file = BufReader::new(File::open(&path).map_err(Error::reading(&path))?);
        loop {
            let batch: Rows = read_frame(&mut file).map_err(Error::reading(&path))?;
            let last =
                batch.height() == 0 && file.fill_buf().map_err(Error::reading(&path))?.is_empty();
            take(batch)?;
            if last {
                return Ok(());
            }
        }
    }
}

/// A file of values, each after its length and checksum.
pub(super) struct Frames(NamedTempFile);

impl Frames {
    pub(super) fn write(&mut self, value: &impl Serialize) -> Result<()> {
        let mut frame = postcard::to_extend(value, vec![0; 16]).expect("results are plain data");
        let (head, body) = frame.split_at_mut(16);
        head.copy_from_slice(
            [body.len() as u64, xxh3_64(body)].map(u64::to_le_bytes).as_flattened(),
        );
        self.0.as_file_mut().write_all(&frame).map_err(Error::writing(self.0.path()))
    }

    fn keep(self, path: &Path) -> Result<()> {
        self.0.persist(path).map(drop).map_err(|error| Error::Write(path.to_owned(), error.error))
    }
}

fn read_frame<T: DeserializeOwned>(file: &mut impl Read) -> io::Result<T> {
    let mut head = [[0; 8]; 2];
    file.read_exact(head.as_flattened_mut())?;
    let [length, checksum] = head.map(u64::from_le_bytes);
    let mut body = Vec::with_capacity(length.min(1 << 20) as usize);
    file.take(length).read_to_end(&mut body)?;
    if xxh3_64(&body) != checksum {
        return Err(io::Error::other("the file is damaged"));
    }
    postcard::from_bytes(&body).map_err(io::Error::other)
}
