//! A job as users give it: a workload, and where and when it runs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use tracewind_parsers::LoadOptions;
use tracewind_sim::JobId;
use tracewind_workload::{Rank, Time, UnknownName, Workload};

use super::placement::absolute;
use super::{Built, Frame, Placing, Source};
use crate::error::{Error, Place, Result, refuse};
use crate::work::Listener;

/// The most copies of one job.
const MOST_COPIES: u32 = 10_000;

/// One job of a run. It is read from `WORKLOAD`, followed by any of `@ranks=N`, `@copies=N`, `@start=TIME`,
/// `@after=NAME`, `@class=NAME`, `@placement=NAME` (or a file), `@name=TEXT` and `@background`. `@@` stands for an `@` in a path or a name.
#[derive(Clone, Debug)]
pub struct JobSpec {
    /// The workload as the user wrote it.
    pub(crate) workload: String,
    pub(crate) source: Source,
    pub(crate) name: Option<String>,
    /// The size that it is scaled to.
    pub(crate) ranks: Option<u32>,
    copies: u32,
    /// Whether it is a further copy of the job before it.
    pub(crate) is_copy: bool,
    /// The names of the jobs that it waits for.
    pub(crate) after: Vec<String>,
    pub(crate) class: Option<String>,
    pub(crate) placement: Option<Placing>,
    pub(crate) start: Time,
    pub(crate) background: bool,
    pub(crate) place: Option<Place>,
}

impl JobSpec {
    pub(crate) const KEYS: [&str; 8] =
        ["name", "ranks", "copies", "start", "after", "class", "placement", "background"];

    /// A job without options. `workload` is what the results call its source.
    pub(crate) fn of(source: Source, workload: String) -> Self {
        Self {
            workload,
            source,
            name: None,
            ranks: None,
            copies: 1,
            is_copy: false,
            after: Vec::new(),
            class: None,
            placement: None,
            start: Time::ZERO,
            background: false,
            place: None,
        }
    }

    /// A job whose workload was built in code. Results call that `name`.
    pub fn built(name: &str, workload: Arc<Workload>) -> Self {
        Self::of(Source::Built(Built(workload)), name.to_owned())
    }

    /// The same job with one more option, such as `start`.
    pub fn with(mut self, key: &str, value: &str) -> Result<Self> {
        self.set(key, value, Path::new("")).map_err(|error| error.within(&self.workload))?;
        Ok(self)
    }

    /// The same job on the nodes or hosts of a frame.
    pub fn placed(self, frame: &Frame) -> Result<Self> {
        Ok(Self { placement: Some(Placing::of_frame(frame)?), ..self })
    }

    /// A workload outside any run, which may have `@ranks=N` and no other option.
    pub fn of_workload(text: &str) -> Result<Self> {
        let (_, options) = split(text, |path| Path::new(path).exists());
        let mut keys = options.iter().filter_map(|option| option.split('=').next());
        if let Some(key) = keys.find(|key| *key != "ranks" && Self::KEYS.contains(key)) {
            refuse!(
                "{text}: `@{key}` is for a job of a run; here a workload takes only `@ranks=N`"
            );
        }
        let scaled = text.rsplit_once("@ranks=").filter(|_| !Path::new(text).exists());
        let workload = scaled.map_or(text, |(workload, _)| workload);
        let mut job = Self::of(Source::new(workload, Path::new("")), workload.to_owned());
        if let Some((_, ranks)) = scaled {
            job.set("ranks", ranks, Path::new("")).map_err(|error| error.within(text))?;
        }
        Ok(job)
    }

    /// Paths in `text` are relative to `folder`.
    pub(crate) fn read(text: &str, folder: &Path) -> Result<Self> {
        let (workload, options) = split(text.trim(), |path| folder.join(path).exists());
        if workload.is_empty() {
            refuse!("a job needs a workload: a trace, or a generator such as `gen:uniform`");
        }
        let mut job = Self::of(Source::new(&workload, folder), workload);
        for option in &options {
            let (key, value) = option.split_once('=').unwrap_or((option, "true"));
            job.set(key, value, folder).map_err(|error| error.within(text))?;
        }
        Ok(job)
    }

    pub(crate) fn set(&mut self, key: &str, value: &str, folder: &Path) -> Result<()> {
        match (key, value) {
            ("name", _) => self.name = Some(value.to_owned()),
            ("ranks", _) if self.ranks.is_some() => refuse!("`ranks` is given twice"),
            ("ranks", _) => {
                let ranks = count(key, value, Rank::LIMIT)?;
                self.ranks = Some(ranks);
                // At another size it is another workload, in the results too.
                self.workload += &format!("@ranks={ranks}");
            }
            ("copies", _) => self.copies = count(key, value, MOST_COPIES)?,
            ("after", _) => self.after.push(value.to_owned()),
            ("class", _) => self.class = Some(value.to_owned()),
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

    /// Reads its trace or runs its generator, and scales that if asked. Also returns the files that were read.
    pub fn load(
        &self,
        options: &LoadOptions,
        listener: Listener,
    ) -> Result<(Workload, Vec<PathBuf>)> {
        let (workload, files) = self
            .source
            .load_watched(&LoadOptions { ranks: self.ranks, ..options.clone() }, listener)?;
        let Some(ranks) = self.ranks.filter(|&ranks| ranks != workload.ranks()) else {
            return Ok((workload, files));
        };
        let scaled =
            workload.scaled(ranks).map_err(|error| Error::from(error).within(&self.workload))?;
        Ok((scaled, files))
    }

    /// The same, without a second copy of a workload that is in memory.
    pub(crate) fn share(
        &self,
        options: &LoadOptions,
        listener: Listener,
    ) -> Result<(Arc<Workload>, Vec<PathBuf>)> {
        match (&self.source, self.ranks) {
            (Source::Built(built), None) => Ok((built.0.clone(), Vec::new())),
            _ => self.load(options, listener).map(|(workload, files)| (workload.into(), files)),
        }
    }

    /// The jobs with each copy as one of its own.
    pub(crate) fn expand(jobs: &[Self]) -> Vec<Self> {
        let copy = |job: &Self, nth| Self { copies: 1, is_copy: nth > 0, ..job.clone() };
        jobs.iter().flat_map(|job| (0..job.copies).map(move |nth| copy(job, nth))).collect()
    }

    pub(crate) fn copies(&self) -> u32 {
        self.copies
    }

    /// For each job, the earlier ones that it waits for. Consecutive jobs that wait for the same share their list.
    pub(crate) fn predecessors(jobs: &[Self]) -> Result<Vec<Arc<[JobId]>>> {
        let (mut lists, mut named) =
            (Vec::<Arc<[JobId]>>::new(), HashMap::<&str, Vec<JobId>>::new());
        for (id, job) in (0..).map(JobId).zip(jobs) {
            let is_like_latest = |latest: &Self| {
                latest.after == job.after && job.after.iter().all(|name| name != latest.name())
            };
            let list = match jobs[..id.index()].last().zip(lists.last()) {
                Some((latest, list)) if job.is_copy || is_like_latest(latest) => list.clone(),
                _ => {
                    let mut all = Vec::new();
                    for name in &job.after {
                        let lacking = || job.lacks(name, jobs, named.keys().copied().collect());
                        all.extend(named.get(&**name).ok_or_else(lacking)?);
                    }
                    all.sort_unstable();
                    all.dedup();
                    all.into()
                }
            };
            lists.push(list);
            named.entry(job.name()).or_default().push(id);
        }
        Ok(lists)
    }

    /// Why it cannot wait for `name`, which is not among the names of the `earlier` jobs.
    fn lacks(&self, name: &str, jobs: &[Self], mut earlier: Vec<&str>) -> Error {
        earlier.sort_unstable();
        let mut others = jobs.iter().filter(|job| job.name() == name && !std::ptr::eq(*job, self));
        let cause = match others.next() {
            Some(job) if job.background => "but a background job never ends".to_owned(),
            Some(_) => "which has to be given before it".to_owned(),
            None => match UnknownName::nearest(name, earlier) {
                Some(nearest) => format!("but no job has that name; did you mean `{nearest}`?"),
                None => "but no job has that name; @name=TEXT gives one".to_owned(),
            },
        };
        Error::Invalid(format!("{} is to run after `{name}`, {cause}", self.name()))
    }

    /// A text that reads back as this job from any folder. Its name counts only if jobs wait for others.
    pub(crate) fn absolute(&self, with_name: bool) -> String {
        let quoted = |text: &str| text.replace('@', "@@");
        let mut text = match &self.source {
            Source::Trace(path) => quoted(&absolute(path).to_string_lossy()),
            Source::Generator(spec) => format!("gen:{spec}"),
            Source::Built(_) => format!("<{}>", quoted(self.name())),
        };
        if let Some(ranks) = self.ranks {
            text += &format!("@ranks={ranks}");
        }
        if with_name {
            text += &format!("@name={}", quoted(self.name()));
        }
        for name in &self.after {
            text += &format!("@after={}", quoted(name));
        }
        if let Some(class) = &self.class {
            text += &format!("@class={}", quoted(class));
        }
        if self.start != Time::ZERO {
            text += &format!("@start={}ps", self.start.0);
        }
        if self.background {
            text += "@background";
        }
        if let Some(placing) = &self.placement {
            text += &format!("@placement={}", quoted(&placing.absolute()));
        }
        text
    }
}

fn count(key: &str, text: &str, most: u32) -> Result<u32> {
    match text.trim().replace([',', '_'], "").parse() {
        Ok(count) if (1..=most).contains(&count) => Ok(count),
        _ => refuse!("`{key}` must be a whole number from 1 to {most}, not `{text}`"),
    }
}

/// The workload of a job and its options, with each `@@` as `@`.
pub(super) fn split(text: &str, exists: impl Fn(&str) -> bool) -> (String, Vec<String>) {
    // A path that exists as it is typed needs no quoting.
    let ends = text.match_indices('@').map(|(at, _)| at).chain([text.len()]);
    let ends = ends.filter(|&at| text[..at].contains('@') && !text[at..].starts_with("@@"));
    let typed = ends.collect::<Vec<_>>().into_iter().rfind(|&at| exists(&text[..at])).unwrap_or(0);

    let (mut parts, mut rest) = (vec![text[..typed].to_owned()], &text[typed..]);
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        let key = rest.split(['=', '@']).next().unwrap_or_default();
        match (letter, rest.strip_prefix('@')) {
            ('@', Some(after)) => rest = after,
            // What goes on like a path is no option.
            ('@', None) if !key.contains(['/', '.']) => {
                parts.push(String::new());
                continue;
            }
            _ => {}
        }
        parts.last_mut().into_iter().for_each(|part| part.push(letter));
    }
    (parts.remove(0), parts)
}

impl FromStr for JobSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::read(text, Path::new(""))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::split;

    #[test]
    fn an_at_sign_in_a_path_is_no_option() {
        let (workload, options) =
            split("/home/a@b.org/t@placement=/home/a@b/n@background", |_| false);
        assert_eq!(workload, "/home/a@b.org/t");
        assert_eq!(options, ["placement=/home/a@b/n", "background"]);
        assert_eq!(
            split("t@2@start=1s", |path| path == "t@2"),
            ("t@2".into(), vec!["start=1s".into()])
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn quoted_texts_read_back(path in "[a@=/.]{1,8}", name in "[a@=/.]{0,8}") {
            let [quoted_path, quoted_name] = [&path, &name].map(|text| text.replace('@', "@@"));
            let job = split(&format!("{quoted_path}@name={quoted_name}@background"), |it| it == path && !it.contains('@'));
            prop_assert_eq!(job, (path, vec![format!("name={name}"), "background".to_owned()]));
        }
    }
}
