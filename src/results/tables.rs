//! Finished results, in a folder or in memory.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use polars::prelude::{DataFrame, ParquetReader, PolarsResult, SerReader};

use super::folder::WORK;
use super::manifest::MANIFEST;
use super::{Manifest, Output, Rows, SCHEMA_VERSION, distinct};
use crate::error::{Error, Result, refuse};

/// A table in memory, which becomes a dataframe when it is first needed.
type Held = LazyLock<DataFrame, Box<dyn FnOnce() -> DataFrame + Send>>;

/// Every table of finished results, by the names that the files of a results folder have.
#[derive(Debug)]
pub struct Tables {
    /// Where those are that it does not hold.
    folder: Option<PathBuf>,
    /// When they were written there.
    written: Option<SystemTime>,
    held: Vec<(&'static str, Held)>,
    pub(crate) manifest: Manifest,
}

fn written(manifest: &Path) -> Option<SystemTime> {
    fs::metadata(manifest).and_then(|it| it.modified()).ok()
}

impl Tables {
    pub(crate) fn in_memory(manifest: Manifest) -> Self {
        Self { folder: None, written: None, held: Vec::new(), manifest }
    }

    pub(crate) fn hold(&mut self, name: &'static str, frame: DataFrame) {
        self.held.push((name, Held::new(Box::new(|| frame))));
    }

    pub(crate) fn hold_rows(&mut self, name: &'static str, rows: Rows) {
        self.held.push((name, Held::new(Box::new(move || rows.to_frame()))));
    }

    /// The results in a folder. A table is read when it is asked for.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        if !path.exists() && folder.join(WORK).exists() {
            refuse!("{} holds unfinished work; repeat the command that began it", folder.display());
        }
        if !path.exists() {
            refuse!("{} is no folder of results: it has no {MANIFEST}", folder.display());
        }
        let bytes = fs::read(&path).map_err(Error::reading(&path))?;
        let damaged = |error: serde_json::Error| Error::Read(path.clone(), error.into());
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if json["schema_version"].as_u64() > Some(SCHEMA_VERSION.into()) {
            refuse!("{} was written by the later Tracewind {}", path.display(), json["tracewind"]);
        }
        let manifest = serde_json::from_value(json).map_err(damaged)?;
        let folder = Some(std::path::absolute(folder).map_err(Error::reading(folder))?);
        Ok(Self { folder, written: written(&path), held: Vec::new(), manifest })
    }

    /// The tables that there are.
    pub fn names(&self) -> Vec<String> {
        let files = self.folder.iter().flat_map(|folder| Output::new(folder).held());
        let saved = files.filter_map(|file| Some(file.strip_suffix(".parquet")?.to_owned()));
        distinct(self.held.iter().map(|(name, _)| (*name).to_owned()).chain(saved))
    }

    /// The name of the study, or of what was replayed.
    pub fn title(&self) -> &str {
        &self.manifest.title
    }

    /// Warnings, assumptions, and combinations that were left out.
    pub fn notes(&self) -> &[String] {
        &self.manifest.notes
    }

    /// For each case of the summary, what explains its ranking.
    pub fn remarks(&self) -> &[Vec<String>] {
        &self.manifest.remarks
    }

    /// Hands `use_table` some rows and columns of a table, by default all. Its errors are the file's.
    pub(crate) fn read<T>(
        &self,
        name: &str,
        rows: Option<Range<usize>>,
        columns: Option<&[&str]>,
        use_table: impl FnOnce(DataFrame) -> PolarsResult<T>,
    ) -> Result<T> {
        if let Some((_, frame)) = self.held.iter().find(|held| held.0 == name) {
            let rows = rows.unwrap_or(0..frame.height());
            let part = frame.slice(rows.start as i64, rows.len());
            let part = columns.map_or(Ok(part.clone()), |names| part.select(names.iter().copied()));
            return Ok(part.and_then(use_table).expect("a table in memory has all its columns"));
        }
        let Some(folder) = &self.folder else { refuse!("the results have no table `{name}`") };
        if written(&folder.join(MANIFEST)) != self.written {
            refuse!(
                "{} no longer holds these results, so their table `{name}` cannot be read",
                folder.display()
            );
        }
        let path = folder.join(format!("{name}.parquet"));
        let read = || {
            let frame = ParquetReader::new(File::open(&path)?)
                .with_slice(rows.map(|rows| (rows.start, rows.len())))
                .with_columns(
                    columns.map(|names| names.iter().map(|&name| name.to_owned()).collect()),
                )
                .finish();
            frame.and_then(use_table).map_err(io::Error::other)
        };
        read().map_err(Error::reading(&path))
    }

    /// A table that earlier releases did not write, and that is empty for their folders.
    pub(crate) fn later_table(&self, name: &str) -> Result<DataFrame> {
        if self.names().iter().any(|own| own == name) {
            self.table(name)
        } else {
            Ok(DataFrame::empty())
        }
    }

    /// One whole table.
    pub fn table(&self, name: &str) -> Result<DataFrame> {
        self.read(name, None, None, Ok)
    }
}
