//! Writes a Parquet file from rows that come a few at a time, with only one row group in memory.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use polars::io::parquet::write::BatchedWriter;
use polars::prelude::{
    CompatLevel, DataFrame, KeyValueMetadata, ParquetCompression, ParquetWriter, PolarsResult,
    Schema, SchemaExt,
};
use polars_parquet::write::schema_to_metadata_key;

use super::{Rows, SCHEMA_VERSION};
use crate::error::{Error, Result};

const ROW_GROUP: usize = 1 << 15;

pub(crate) struct TableWriter {
    writer: BatchedWriter<File>,
    waiting: Rows,
    /// The name that the file will have, for errors.
    shown: PathBuf,
}

impl TableWriter {
    pub(super) fn new(file: File, shown: PathBuf, schema: &Schema) -> Result<Self> {
        let version = ("tracewind.schema_version".to_owned(), SCHEMA_VERSION.to_string());
        // Polars would declare texts as string views, which pandas cannot filter.
        let arrow = schema_to_metadata_key(&schema.to_arrow(CompatLevel::oldest()));
        let metadata = vec![(arrow.key, arrow.value.unwrap_or_default()), version];
        let writer = ParquetWriter::new(file)
            .with_compression(ParquetCompression::Snappy)
            .with_key_value_metadata(Some(KeyValueMetadata::from_static(metadata)))
            .batched(schema);
        Ok(Self { writer: blame(writer, &shown)?, waiting: Rows::default(), shown })
    }

    pub(crate) fn append(&mut self, rows: Rows) -> Result<()> {
        self.waiting.append(rows);
        if self.waiting.height() >= ROW_GROUP { self.flush() } else { Ok(()) }
    }

    /// Writes the frame as one row group.
    pub(super) fn write(&mut self, mut frame: DataFrame) -> Result<()> {
        blame(self.writer.write_batch(frame.rechunk_mut()), &self.shown)
    }

    fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting);
        if rows.height() > 0 { self.write(rows.to_frame()) } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.flush()?;
        blame(self.writer.finish(), &self.shown).map(drop)
    }
}

fn blame<T>(result: PolarsResult<T>, path: &Path) -> Result<T> {
    result.map_err(io::Error::other).map_err(Error::writing(path))
}
