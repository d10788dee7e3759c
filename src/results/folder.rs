//! The results folder: whose it is, and which of its files are results.

use std::fs;
use std::path::{Path, PathBuf};

use super::Details;
use super::manifest::MANIFEST;
use crate::error::{Result, refuse};

/// Holds work in progress: finished runs, and drafts.
pub(super) const WORK: &str = ".saved";
/// Within that, files that are not whole yet.
pub(crate) const DRAFTS: &str = "drafts";
/// Within that too, the path of the study file that began the folder.
const OWNER: &str = "study";
/// Within that too, each saved run is named by a hash of this many digits.
pub(crate) const SAVED_NAME_LENGTH: usize = 32;
const ADVICE: &str = "choose another folder, or add --force to replace the results in it";
pub(super) const SETTINGS: &str = "settings";
pub(crate) const REPORT: &str = "report.html";
/// With [`Details::NAMES`], every table that a folder can hold.
const TABLES: [&str; 11] = [
    "runs",
    "jobs",
    "collectives",
    "summary",
    "overall",
    "costliest_calls",
    "messages",
    "traffic",
    "curve",
    "sensitivity",
    "tolerance",
];

/// Where results go.
#[derive(Clone, Debug)]
pub struct Output {
    /// The folder. It is made if need be.
    pub folder: PathBuf,
    /// Whether results that the folder already holds may be replaced. Other files are never touched.
    pub force: bool,
}

impl Output {
    /// The folder `folder`, which must be new or empty.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), force: false }
    }

    /// Refuses a folder that holds something, is in use or cannot be written, before any time is spent.
    /// It leaves no trace.
    pub fn check(&self) -> Result<()> {
        self.check_for(None)?;
        self.check_saved(|_| false)
    }

    /// The same, except that a study file may go on in a folder that it began, and saved runs are not looked at.
    pub(crate) fn check_for(&self, study: Option<&Path>) -> Result<()> {
        self.check_unlocked()?;
        self.check_contents(study)?;
        let probe = std::path::absolute(&self.folder).and_then(|folder| {
            tempfile::tempfile_in(folder.ancestors().find(|path| path.exists()).unwrap_or(&folder))
        });
        if let Err(error) = probe {
            refuse!("{} cannot be the results folder: {}", self.folder.display(), error.kind());
        }
        Ok(())
    }

    pub(crate) fn check_contents(&self, study: Option<&Path>) -> Result<()> {
        if self.force || self.belongs_to(study) {
            return Ok(());
        }
        let shown = self.folder.display();
        let mut entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        if entries.any(|entry| entry.file_name() != WORK) {
            refuse!("{shown} is not empty; {ADVICE}");
        }
        if let Ok(owner) = fs::read(self.work().join(OWNER)) {
            let owner = String::from_utf8_lossy(&owner);
            refuse!("{shown} holds the unfinished study {owner}; {ADVICE}");
        }
        Ok(())
    }

    /// Refuses a folder with saved runs that this command would discard without using them.
    pub(crate) fn check_saved(&self, is_used: impl Fn(&Path) -> bool) -> Result<()> {
        let entries = fs::read_dir(self.work()).into_iter().flatten().flatten();
        let runs = entries.filter(|entry| entry.file_name().len() == SAVED_NAME_LENGTH);
        let others = runs.filter(|entry| !is_used(&entry.path())).count();
        if others > 0 && !self.force {
            refuse!(
                "{} holds {others} saved run(s) of another, unfinished command; repeat that command, {ADVICE}",
                self.folder.display()
            );
        }
        Ok(())
    }

    /// Refuses to replace results that are among the command's `inputs`.
    pub fn spare(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        super::spare_inputs(self.held().iter().map(|name| self.folder.join(name)), inputs)
    }

    /// Whether this study file began the folder.
    pub(crate) fn belongs_to(&self, study: Option<&Path>) -> bool {
        let owner = fs::read(self.work().join(OWNER)).ok();
        study.is_some_and(|it| owner.as_deref() == Some(it.as_os_str().as_encoded_bytes()))
    }

    /// Makes the folder that of a study file.
    pub(crate) fn claim(&self, study: &Path) -> Result<()> {
        super::write_file(&self.work().join(OWNER), |file| {
            file.write_all(study.as_os_str().as_encoded_bytes())
        })
    }

    /// Where finished runs and drafts are kept.
    pub(crate) fn work(&self) -> PathBuf {
        self.folder.join(WORK)
    }

    /// The names of the results that the folder holds, the manifest first.
    pub(super) fn held(&self) -> Vec<String> {
        let is_there = |name: &String| self.folder.join(name).is_file();
        let tables = TABLES.into_iter().chain(Details::NAMES).map(|name| format!("{name}.parquet"));
        let others = [MANIFEST, REPORT, "summary.csv", "inspect.json"].map(str::to_owned);
        let settings: Vec<_> = (0..).map(settings_name).take_while(is_there).collect();
        // From the last, so that a kill while they are moved leaves no gap in their numbers.
        others
            .into_iter()
            .chain(tables)
            .filter(is_there)
            .chain(settings.into_iter().rev())
            .collect()
    }
}

pub(super) fn settings_name(run: usize) -> String {
    format!("{SETTINGS}/run-{run}.toml")
}
