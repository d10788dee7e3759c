//! A job as users give it: a workload, and where and when it runs.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use tracewind_parsers::LoadOptions;
use tracewind_workload::{Time, UnknownName, Workload, generators};

use super::Placing;
use super::placement::absolute;
use crate::error::{Error, Place, Result, refuse};

/// Where a workload comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A trace: a file, a folder or an archive.
    Trace(PathBuf),
    /// A generator with its parameters: what follows `gen:`.
    Generator(String),
}

impl Source {
    /// A generator if `text` starts with `gen:`, and else a path relative to `folder`.
    pub fn new(text: &str, folder: &Path) -> Self {
        match text.strip_prefix("gen:") {
            Some(spec) => Self::Generator(spec.to_owned()),
            None => Self::Trace(folder.join(text)),
        }
    }

    /// Reads the trace, or runs the generator.
    pub fn load(&self, options: &LoadOptions) -> Result<Workload> {
        match self {
            Self::Trace(path) => {
                let text = path.file_name().unwrap_or_default().to_string_lossy();
                if generators().any(|(name, ..)| text.split(',').next() == Some(name))
                    && !path.exists()
                {
                    refuse!(
                        "there is no trace {}; for the generator, write gen:{text}",
                        path.display()
                    );
                }
                Ok(tracewind_parsers::load(path, options)?)
            }
            Self::Generator(spec) => tracewind_workload::generate(spec)
                .map_err(|error| Error::from(error).within(&format!("gen:{spec}"))),
        }
    }
}

/// One job of a run. It is read from `WORKLOAD`, followed by any of `@start=TIME`,
/// `@placement=NAME` (or a file), `@name=TEXT` and `@background`.
#[derive(Clone, Debug)]
pub struct JobSpec {
    /// The workload as the user wrote it.
    pub(crate) workload: String,
    pub(crate) source: Source,
    name: Option<String>,
    pub(crate) placement: Option<Placing>,
    pub(crate) start: Time,
    pub(crate) background: bool,
    pub(crate) place: Option<Place>,
}

impl JobSpec {
    pub(crate) const KEYS: [&str; 4] = ["name", "start", "placement", "background"];

    /// Paths in `text` are relative to `folder`.
    pub(crate) fn read(text: &str, folder: &Path) -> Result<Self> {
        let (mut workload, mut options) = (text.trim(), Vec::new());
        // A path may hold an `@` too.
        while let Some((rest, option)) = workload.rsplit_once('@') {
            if option.contains(['/', '.']) && !option.contains('=')
                || folder.join(workload).exists()
            {
                break;
            }
            options.push(option.split_once('=').unwrap_or((option, "true")));
            workload = rest;
        }
        if workload.is_empty() {
            refuse!("a job needs a workload: a trace, or a generator such as `gen:uniform`");
        }
        let mut job = Self {
            workload: workload.to_owned(),
            source: Source::new(workload, folder),
            name: None,
            placement: None,
            start: Time::ZERO,
            background: false,
            place: None,
        };
        for (key, value) in options.into_iter().rev() {
            job.set(key, value, folder).map_err(|error| error.within(text))?;
        }
        Ok(job)
    }

    pub(crate) fn set(&mut self, key: &str, value: &str, folder: &Path) -> Result<()> {
        match (key, value) {
            ("name", _) => self.name = Some(value.to_owned()),
            ("start", _) => self.start = value.parse()?,
            ("placement", _) => self.placement = Some(Placing::new(value, folder)?),
            ("background", "true" | "false") => self.background = value == "true",
            ("background", _) => refuse!("`background` must be `true` or `false`"),
            _ => return Err(UnknownName::new("job option", key, Self::KEYS).into()),
        }
        Ok(())
    }

    /// The same job, repeated until the others have ended.
    pub fn in_background(self) -> Self {
        Self { background: true, ..self }
    }

    pub(crate) fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.workload)
    }

    /// A text that reads back as this job from any folder.
    pub(crate) fn absolute(&self) -> String {
        let mut text = match &self.source {
            Source::Trace(path) => absolute(path),
            Source::Generator(spec) => format!("gen:{spec}"),
        };
        if self.start != Time::ZERO {
            text += &format!("@start={}ps", self.start.0);
        }
        if self.background {
            text += "@background";
        }
        if let Some(placing) = &self.placement {
            text += &format!("@placement={}", placing.absolute());
        }
        text
    }
}

impl FromStr for JobSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::read(text, Path::new(""))
    }
}
