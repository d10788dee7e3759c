//! Results are written out of sight and moved into their folder together, the manifest last.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use polars::prelude::{CsvWriter, DataFrame, SerWriter};
use tempfile::TempDir;

use super::folder::{SETTINGS, settings_name};
use super::manifest::MANIFEST;
use super::parquet::TableWriter;
use super::{DRAFTS, Lock, Manifest, Output, REPORT, Rows, texts};
use crate::error::{Error, Result};

/// Holds a numbered folder for each set of results that a changed study has displaced.
const EARLIER: &str = "earlier";

/// Files on their way into an [`Output`]. Dropping the draft leaves that as it was.
pub(crate) struct Draft<'a> {
    output: &'a Output,
    folder: TempDir,
    files: Vec<String>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(lock: &'a Lock) -> Result<Self> {
        let output = lock.output;
        let drafts = output.work().join(DRAFTS);
        let folder = fs::create_dir_all(&drafts).and_then(|()| TempDir::new_in(&drafts));
        Ok(Self { output, folder: folder.map_err(Error::writing(&drafts))?, files: Vec::new() })
    }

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
        let name = settings_name(run);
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
    pub(crate) fn start_table(&mut self, name: &str, columns: &Rows) -> Result<TableWriter> {
        let (file, shown) = self.create(format!("{name}.parquet"))?;
        TableWriter::new(file, shown, columns.to_frame().schema())
    }

    pub(crate) fn table(&mut self, name: &str, table: &DataFrame) -> Result<()> {
        let (file, shown) = self.create(format!("{name}.parquet"))?;
        let mut file = TableWriter::new(file, shown, table.schema())?;
        file.write(table.clone())?;
        file.finish()
    }

    pub(crate) fn csv(&mut self, name: &str, table: &DataFrame) -> Result<()> {
        let (file, shown) = self.create(format!("{name}.csv"))?;
        let mut file = BufWriter::new(file);
        let written = CsvWriter::new(&mut file).finish(&mut without_formulas(table));
        written
            .map_err(io::Error::other)
            .and_then(|()| file.flush())
            .map_err(Error::writing(&shown))
    }

    /// Puts the draft in the place of the folder's results. Only `force` deletes those: a study file
    /// that goes on in its own folder moves them aside if they differ, and is told where to.
    pub(crate) fn publish(
        mut self,
        manifest: &Manifest,
        study: Option<&Path>,
    ) -> Result<Option<PathBuf>> {
        let json = serde_json::to_string_pretty(manifest).expect("a manifest is plain data");
        self.text(MANIFEST, &(json + "\n"))?;
        // The user may have filled the folder since this command began.
        self.output.check_contents(study)?;

        let (draft, folder, held) = (self.folder.path(), &self.output.folder, self.output.held());
        let differs =
            |name: &String| name != REPORT && !same_bytes(&folder.join(name), &draft.join(name));
        let kept = (!self.output.force && held.iter().any(differs))
            .then(|| unused_in(&folder.join(EARLIER)));
        // Removing a file takes far longer than moving it, so the old ones go away with the draft.
        let aside = kept.clone().or_else(|| self.output.force.then(|| draft.join(EARLIER)));
        aside
            .map_or(Ok(()), |aside| move_files(&held, folder, &aside))
            .and_then(|()| move_files(&self.files, draft, folder))
            .map_err(Error::writing(folder))?;
        Ok(kept)
    }
}

/// The table with a quote before each text that a spreadsheet would take for a formula.
fn without_formulas(table: &DataFrame) -> DataFrame {
    let mut quoted = Rows::default();
    for name in table.get_column_names() {
        let Ok(cells) = texts(table, name) else { continue };
        let quote = |text: &str| {
            let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']);
            format!("{}{text}", if is_formula { "'" } else { "" })
        };
        quoted.push(name.to_string(), cells.into_iter().map(|cell| cell.map(quote)));
    }
    let mut table = table.clone();
    for column in quoted.to_frame().into_columns() {
        table.with_column(column).expect("the column keeps its length");
    }
    table
}

/// The first of `folder/1`, `folder/2` and so on that does not exist.
fn unused_in(folder: &Path) -> PathBuf {
    let number = (1u32..).take_while(|number| folder.join(number.to_string()).exists()).count();
    folder.join((number + 1).to_string())
}

fn move_files(names: &[String], from: &Path, to: &Path) -> io::Result<()> {
    let has_settings = names.iter().any(|name| name.starts_with(SETTINGS));
    fs::create_dir_all(to.join(if has_settings { SETTINGS } else { "" }))?;
    names.iter().try_for_each(|name| fs::rename(from.join(name), to.join(name)))
}

fn same_bytes(one: &Path, other: &Path) -> bool {
    let bytes =
        |path| File::open(path).map(|file| BufReader::new(file).bytes().map_while(Result::ok));
    bytes(one).is_ok_and(|one| bytes(other).is_ok_and(|other| one.eq(other)))
}
