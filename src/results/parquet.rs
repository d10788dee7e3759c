//! Writes a Parquet file from rows that come a few at a time, with only one row group in memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use polars::prelude::{CompatLevel, PolarsResult, SchemaExt};
use polars_parquet::write::{
    CompressionOptions, Encoding, FileWriter, KeyValue, StatisticsOptions, Version, WriteOptions,
    row_group_iter,
};

use super::{SCHEMA_VERSION, Table};
use crate::error::{Error, Result};

const ROW_GROUP: usize = 1 << 15;

/// Polars is compiled without optimisation, and then the dictionaries and column statistics of its
/// own `ParquetWriter` cost more than short replays do. This one writes plain values, compressed.
pub(crate) struct TableWriter {
    writer: FileWriter<BufWriter<File>>,
    waiting: Table,
    /// The name that the file will have, for errors.
    shown: PathBuf,
}

impl TableWriter {
    /// The rows will be laid out like `columns`.
    pub(super) fn new(file: File, shown: PathBuf, columns: &Table) -> Result<Self> {
        let options = WriteOptions {
            statistics: StatisticsOptions { null_count: true, ..StatisticsOptions::empty() },
            version: Version::V1,
            compression: CompressionOptions::Snappy,
            data_page_size: None,
        };
        let schema = columns.to_frame().schema().to_arrow(CompatLevel::newest());
        let writer = blame(FileWriter::try_new(BufWriter::new(file), schema, options), &shown)?;
        Ok(Self { writer, waiting: Table::default(), shown })
    }

    pub(crate) fn append(&mut self, rows: Table) -> Result<()> {
        self.waiting.append(rows);
        if self.waiting.height() >= ROW_GROUP { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let frame = std::mem::take(&mut self.waiting).to_frame();
        for batch in
            frame.iter_chunks(CompatLevel::newest(), false).filter(|batch| !batch.is_empty())
        {
            let fields = self.writer.parquet_schema().fields().to_vec();
            let encodings = fields.iter().map(|_| vec![Encoding::Plain]).collect();
            let group = row_group_iter(batch, encodings, fields, self.writer.options());
            blame(self.writer.write(frame.height() as u64, group), &self.shown)?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.flush()?;
        let version = KeyValue {
            key: "tracewind.schema_version".to_owned(),
            value: Some(SCHEMA_VERSION.to_string()),
        };
        blame(self.writer.end(Some(vec![version])), &self.shown)?;
        self.writer.into_inner().flush().map_err(Error::writing(&self.shown))
    }
}

fn blame<T>(result: PolarsResult<T>, path: &Path) -> Result<T> {
    result.map_err(io::Error::other).map_err(Error::writing(path))
}
