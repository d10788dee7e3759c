//! Names the places from which a program made its calls, by the symbols and the debug information of its files.

use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use addr2line::{Loader, demangle_auto};
use ahash::AHashMap;
use tracewind_workload::{Builder, Context, ContextId, Rank};

use super::record::{Kind, MISSHAPEN, Record, natural, text};
use crate::error::Parsed;

/// A program or a library, as it was when it ran.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Object {
    path: String,
    size: u64,
    /// In seconds since 1970.
    modified: i64,
}

impl Object {
    /// Another build at the same path would name the wrong lines.
    fn open(&self) -> Option<Loader> {
        let file = std::fs::metadata(&self.path).ok()?;
        let modified = file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs() as i64;
        let is_same = file.is_file() && (file.len(), modified) == (self.size, self.modified);
        is_same.then(|| Loader::new(&self.path).ok())?
    }
}

/// The files of a job, each opened once for all ranks.
#[derive(Default)]
pub(super) struct Symbols {
    objects: AHashMap<Object, Option<Loader>>,
}

fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Symbols {
    /// `solve (cg.c:42)`, or without debug information `solve (app+0x1234)`, or without symbols `app+0x1234`.
    fn name(&mut self, object: Object, address: u64, job: &mut Builder) -> Option<Arc<str>> {
        if object.path.is_empty() {
            return None;
        }
        let offset = format!("{}+{address:#x}", file_name(&object.path));
        let loader = self.objects.entry(object).or_insert_with_key(|object| {
            let loader = object.open();
            let what =
                "a file of the program has changed or cannot be read, so its sites are addresses";
            job.assume(what, loader.is_none().into());
            loader
        });
        let Some(loader) = loader else { return Some(offset.into()) };
        let frame = loader.find_frames(address).ok().and_then(|mut frames| frames.next().ok()?);
        let (function, location) = frame.map_or((None, None), |it| (it.function, it.location));
        let function = function.and_then(|it| Some(it.demangle().ok()?.into_owned()));
        let symbol = || Some(demangle_auto(loader.find_symbol(address)?.into(), None).into_owned());
        let line = location.and_then(|it| Some(format!("{}:{}", file_name(it.file?), it.line?)));
        let place = line.unwrap_or(offset);
        Some(function.or_else(symbol).map_or(place.clone(), |it| format!("{it} ({place})")).into())
    }
}

/// One rank's sites, and the phase that it is in.
#[derive(Default)]
pub(super) struct Sites {
    /// From site 1 on, each with its number in the present phase once it has one.
    known: Vec<(Context, Option<ContextId>)>,
    phase: Option<Arc<str>>,
}

impl Sites {
    /// Takes note of a record. Returns whether it told of nothing but a site.
    pub(super) fn read(
        &mut self,
        record: &Record,
        rank: Rank,
        symbols: &mut Symbols,
        job: &mut Builder,
    ) -> Parsed<bool> {
        match (record.kind, record.numbers) {
            (Kind::NewSite, &[site, address, size, modified, length, ref texts @ ..])
                if site == self.known.len() as i64 + 1 =>
            {
                let (function, path) = texts.split_at_checked(natural(length)?).ok_or(MISSHAPEN)?;
                let path: Vec<_> = path.iter().map(|&byte| byte as u8).collect();
                let path = String::from_utf8_lossy(&path).into_owned();
                let object = Object { path, size: natural(size)?, modified };
                let function = text(function);
                let context = Context {
                    operation: Some(Context::operation_of(
                        function.trim_start_matches("our_").trim_start_matches('P'),
                    )),
                    site: symbols.name(object, natural(address)?, job),
                    phase: None,
                };
                self.known.push((context, None));
            }
            (Kind::Site, &[site]) if (0..=self.known.len() as i64).contains(&site) => {
                let id = self.context(site as usize, job);
                job.locate(rank, record.position, id);
            }
            (Kind::NewSite | Kind::Site, _) => return Err(MISSHAPEN.into()),
            // The call itself belongs to the phase that it ends. The next one names its site again.
            (Kind::Phase, &[level]) => {
                self.phase = Some(level.to_string().into());
                self.known.iter_mut().for_each(|(_, id)| *id = None);
                return Ok(false);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Site 0 is that of a call whose site is not known.
    fn context(&mut self, site: usize, job: &mut Builder) -> ContextId {
        let mut in_phase = |context: &Context| {
            job.context(Context { phase: self.phase.clone(), ..context.clone() })
        };
        match site.checked_sub(1).map(|at| &mut self.known[at]) {
            Some((context, id)) => *id.get_or_insert_with(|| in_phase(context)),
            None => in_phase(&Context::default()),
        }
    }
}
