//! The results folder. Files are drafted out of sight and moved in together, the manifest last.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use polars::prelude::{CsvWriter, ParquetReader, SerReader, SerWriter};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tracewind_sim::Shape;

use super::parquet::TableWriter;
use super::{Details, SCHEMA_VERSION, Table};
use crate::error::refuse;
use crate::{Error, Result};

const MANIFEST: &str = "results.json";
/// Holds work in progress: finished runs, and drafts.
const WORK: &str = ".saved";
/// Within that, files that are not whole yet.
pub(crate) const DRAFTS: &str = "drafts";
const SETTINGS: &str = "settings";
/// With [`Details::NAMES`], every table that a folder can hold.
const TABLES: [&str; 6] = ["runs", "jobs", "summary", "messages", "traffic", "curve"];

/// Where results go.
#[derive(Clone, Debug)]
pub struct Output {
    /// The folder. It is made if need be.
    pub folder: PathBuf,
    /// Whether results that the folder already holds may be replaced. Other files are never touched.
    pub force: bool,
}

/// Which command's results a folder holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Study,
    Curve,
    Inspection,
}

/// What `results.json` says about the tables beside it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    schema_version: u32,
    tracewind: String,
    pub(crate) kind: Kind,
    pub(crate) title: String,
    /// By the text of the `topology` column.
    pub(crate) shapes: BTreeMap<String, Shape>,
    /// Warnings, assumptions, and combinations that were left out.
    pub(crate) notes: Vec<String>,
    /// For each case of the summary, in order, what explains its ranking.
    pub(crate) remarks: Vec<Vec<String>>,
}

impl Manifest {
    pub(crate) fn new(kind: Kind, title: &str) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            tracewind: env!("CARGO_PKG_VERSION").to_owned(),
            kind,
            title: title.to_owned(),
            shapes: BTreeMap::new(),
            notes: Vec::new(),
            remarks: Vec::new(),
        }
    }
}

impl Output {
    /// The folder `folder`, which must be new or empty.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), force: false }
    }

    /// Where finished runs and drafts are kept.
    pub(crate) fn work(&self) -> PathBuf {
        self.folder.join(WORK)
    }

    /// Refuses a folder that holds something or cannot be written, before any time is spent. It leaves no trace.
    pub fn check(&self) -> Result<()> {
        let shown = self.folder.display();
        let mut entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        if !self.force && entries.any(|entry| entry.file_name() != WORK) {
            refuse!(
                "{shown} is not empty; choose another folder, or add --force to replace the results in it"
            );
        }
        let probe = std::path::absolute(&self.folder).and_then(|folder| {
            tempfile::tempfile_in(folder.ancestors().find(|path| path.exists()).unwrap_or(&folder))
        });
        if let Err(error) = probe {
            refuse!("{shown} cannot be the results folder: {}", error.kind());
        }
        Ok(())
    }

    /// Removes the finished runs.
    pub(crate) fn discard_work(&self) {
        // What stays behind costs only space.
        let _ = fs::remove_dir_all(self.work());
    }

    pub(crate) fn draft(&self) -> Result<Draft<'_>> {
        let work = self.work();
        // Drafts that a kill left behind.
        let _ = fs::remove_dir_all(work.join(DRAFTS));
        let folder =
            fs::create_dir_all(work.join(DRAFTS)).and_then(|()| TempDir::new_in(work.join(DRAFTS)));
        Ok(Draft {
            output: self,
            folder: folder.map_err(Error::writing(&work))?,
            files: Vec::new(),
        })
    }
}

/// Files on their way into an [`Output`]. Dropping the draft leaves that as it was.
pub(crate) struct Draft<'a> {
    output: &'a Output,
    folder: TempDir,
    files: Vec<String>,
}

impl Draft<'_> {
    fn create(&mut self, name: String) -> Result<(File, PathBuf)> {
        let shown = self.output.folder.join(&name);
        let file = File::create(self.folder.path().join(&name)).map_err(Error::writing(&shown))?;
        self.files.push(name);
        Ok((file, shown))
    }

    pub(crate) fn text(&mut self, name: &str, text: &str) -> Result<()> {
        let (mut file, shown) = self.create(name.to_owned())?;
        file.write_all(text.as_bytes()).map_err(Error::writing(&shown))
    }

    /// Keeps the settings of one run, as a machine file headed by the command that uses it.
    pub(crate) fn settings(
        &mut self,
        run: usize,
        command: &[String],
        settings: &str,
    ) -> Result<()> {
        if run == 0 {
            let folder = self.folder.path().join(SETTINGS);
            fs::create_dir(&folder).map_err(Error::writing(&folder))?;
        }
        let name = format!("{SETTINGS}/run-{run}.toml");
        let words = command.iter().map(String::as_str).chain(["--machine", &name]);
        let command = shlex::try_join(words).unwrap_or_default().replace(char::is_control, " ");
        self.text(
            &name,
            &format!(
                "# To make this run again, from the results folder:\n# {command}\n\n{settings}"
            ),
        )
    }

    /// Starts `NAME.parquet`, laid out like `columns`.
    pub(crate) fn start_table(&mut self, name: &str, columns: &Table) -> Result<TableWriter> {
        let (file, shown) = self.create(format!("{name}.parquet"))?;
        TableWriter::new(file, shown, columns)
    }

    pub(crate) fn table(&mut self, name: &str, table: &Table) -> Result<()> {
        let mut file = self.start_table(name, table)?;
        file.append(table.clone())?;
        file.finish()
    }

    pub(crate) fn csv(&mut self, name: &str, table: &Table) -> Result<()> {
        let (file, shown) = self.create(format!("{name}.csv"))?;
        let mut file = BufWriter::new(file);
        let written =
            CsvWriter::new(&mut file).finish(&mut table.clone().without_formulas().to_frame());
        written
            .map_err(io::Error::other)
            .and_then(|()| file.flush())
            .map_err(Error::writing(&shown))
    }

    /// Replaces the folder's results with the draft.
    pub(crate) fn publish(mut self, manifest: &Manifest) -> Result<()> {
        let json = serde_json::to_string_pretty(manifest).expect("a manifest is plain data");
        self.text(MANIFEST, &(json + "\n"))?;
        // Another command may have filled the folder since this one began.
        self.output.check()?;

        let folder = &self.output.folder;
        let parquet =
            TABLES.into_iter().chain(Details::NAMES).map(|name| format!("{name}.parquet"));
        let others = [MANIFEST, "summary.csv", "inspect.json", "report.html"].map(str::to_owned);
        let (draft, settings) = (self.folder.path(), folder.join(SETTINGS));
        let replace = || {
            // Removing a file takes far longer than moving it, so the old ones go away with the draft.
            let old = TempDir::new_in(draft)?.keep();
            for name in others.into_iter().chain(parquet).filter(|name| folder.join(name).is_file())
            {
                fs::rename(folder.join(&name), old.join(name))?;
            }
            let numbered = (0..).map(|run| format!("run-{run}.toml"));
            for name in numbered.take_while(|name| settings.join(name).is_file()) {
                fs::rename(settings.join(&name), old.join(name))?;
            }
            if draft.join(SETTINGS).exists() {
                fs::create_dir_all(&settings)?;
            }
            self.files.iter().try_for_each(|name| fs::rename(draft.join(name), folder.join(name)))
        };
        replace().map_err(Error::writing(folder))
    }
}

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
        use_table: impl FnOnce(Table) -> io::Result<T>,
    ) -> Result<T> {
        let path = self.folder.join(format!("{name}.parquet"));
        let read = || {
            let frame = ParquetReader::new(File::open(&path)?)
                .with_slice(rows.map(|rows| (rows.start, rows.len())))
                .with_columns(
                    columns.map(|names| names.iter().map(|&name| name.to_owned()).collect()),
                )
                .finish();
            use_table(Table::from_frame(&frame.map_err(io::Error::other)?))
        };
        read().map_err(Error::reading(&path))
    }

    pub(crate) fn table(&self, name: &str) -> Result<Table> {
        self.read(name, None, None, Ok)
    }
}
