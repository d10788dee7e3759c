//! Reads a folder of finished results.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;

use polars::prelude::{DataFrame, ParquetReader, PolarsResult, SerReader};

use super::folder::WORK;
use super::manifest::MANIFEST;
use super::{Manifest, SCHEMA_VERSION};
use crate::error::{Error, Result, refuse};

/// A folder of finished results.
pub(crate) struct Saved<'a> {
    folder: &'a Path,
    pub(crate) manifest: Manifest,
}

impl<'a> Saved<'a> {
    pub(crate) fn open(folder: &'a Path) -> Result<Self> {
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
        Ok(Self { folder, manifest: serde_json::from_value(json).map_err(damaged)? })
    }

    /// Hands `use_table` some rows and columns of a table, by default all. Its errors are the file's.
    pub(crate) fn read<T>(
        &self,
        name: &str,
        rows: Option<Range<usize>>,
        columns: Option<&[&str]>,
        use_table: impl FnOnce(DataFrame) -> PolarsResult<T>,
    ) -> Result<T> {
        let path = self.folder.join(format!("{name}.parquet"));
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

    pub(crate) fn table(&self, name: &str) -> Result<DataFrame> {
        self.read(name, None, None, Ok)
    }
}
