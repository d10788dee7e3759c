//! OTF2: an anchor file, global definitions, and per location its events and local definitions.

mod collectives;
mod definitions;
mod events;
mod kinds;
mod regions;
mod stream;

use std::hash::{DefaultHasher, Hash, Hasher};

use tracewind_workload::{Builder, Rank, Workload};

use crate::error::{LoadError, Parsed};
use crate::input::File;
use crate::mpi::{self, Recording, Scope};
use crate::options::LoadOptions;
use crate::waits::History;
use definitions::{Anchor, Global, Local, Mapped, Tracer};
use kinds::*;
use regions::{Region, is_collective};
use stream::{Fields, records};

pub(crate) fn recognises(head: &[u8]) -> bool {
    matches!(head, [3, _, b'O', b'T', b'F', b'2', 0, ..])
}

/// What is known before any event is read.
struct Archive<'a> {
    file: &'a File,
    options: &'a LoadOptions,
    anchor: Anchor,
    global: Global,
    tracer: Tracer,
    has_local_definitions: bool,
    /// Whether its collectives may be taken for those of all ranks, which is asked only of TAU.
    collectives_agree: bool,
}

/// A thread or a device.
struct Location {
    file: File,
    bytes: Vec<u8>,
    local: Local,
    is_main: bool,
}

/// What the ranks of a job have in common.
struct Job {
    recording: Recording,
    history: History,
    /// Whether a probe or a lock has been met, which change the logs of other ranks.
    waits_for_others: bool,
}

/// How a reading treats probes and locks.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// It gives up at the first. Until then it holds only one rank's calls at a time.
    Streaming,
    Linking,
    /// Only probes count, since the order of the locks is not to be trusted.
    WithoutLocks,
}

pub(crate) fn read(
    file: &File,
    new_job: &dyn Fn() -> Builder,
    options: &LoadOptions,
) -> Result<Workload, LoadError> {
    let read = |pass| {
        let (mut archive, recording) = Archive::open(file, new_job(), options)?;
        let workload = archive.read(recording, pass)?;
        // Calls of one name may have been in different communicators, and barriers of all ranks then make a cycle.
        if archive.collectives_agree && workload.as_ref().is_some_and(|it| it.check().is_err()) {
            let recording;
            (archive, recording) = Archive::open(file, new_job(), options)?;
            archive.collectives_agree = false;
            return archive.read(recording, pass);
        }
        Ok(workload)
    };
    if let Some(workload) = read(Pass::Streaming)? {
        return Ok(workload);
    }
    // Clocks that disagree can hand locks on in an order that makes a cycle.
    match read(Pass::Linking) {
        Ok(Some(workload)) if workload.check().is_ok() => Ok(workload),
        _ => Ok(read(Pass::WithoutLocks)?.expect("only streaming gives up")),
    }
}

impl<'a> Archive<'a> {
    fn open(
        file: &'a File,
        job: Builder,
        options: &'a LoadOptions,
    ) -> Result<(Self, Recording), LoadError> {
        let anchor = Anchor::parse(&file.bytes()?).map_err(|cause| LoadError::at(file, cause))?;
        let definitions = beside(file, ".def")?;
        let in_definitions = |cause| LoadError::at(&definitions, cause);
        let mut global = Global::parse(&definitions.bytes()?, &anchor).map_err(in_definitions)?;
        let mut recording = Recording::new(job, global.ranks.len() as u64)?;
        global.define(&mut recording).map_err(in_definitions)?;

        let has_local_definitions =
            global.ranks.iter().any(|id| beside(file, &format!("/{id}.def")).is_ok());
        let tracer = Tracer::of(&anchor, &global);
        let mut archive = Self {
            file,
            options,
            anchor,
            global,
            tracer,
            has_local_definitions,
            collectives_agree: false,
        };
        if tracer == Tracer::Tau {
            let sequences = archive.global.ranks.iter().map(|&id| archive.hash_collectives(id));
            let sequences = sequences.collect::<Result<Vec<_>, _>>()?;
            archive.collectives_agree = sequences.iter().all(|sequence| *sequence == sequences[0]);
        }
        Ok((archive, recording))
    }

    /// `None` if a streaming pass gives up.
    fn read(&self, recording: Recording, pass: Pass) -> Result<Option<Workload>, LoadError> {
        let mut job = Job { recording, history: History::default(), waits_for_others: false };
        let mut logs = Vec::new();
        for (rank, (&main, others)) in
            (0..).map(Rank).zip(self.global.ranks.iter().zip(&self.global.threads))
        {
            let mut threads = Vec::new();
            for &id in others {
                threads.extend(self.communicating(id, &mut job)?);
            }
            let log = events::read(rank, &self.location(main, true)?, &threads, self, &mut job)?;
            match pass {
                Pass::Streaming if job.waits_for_others => return Ok(None),
                Pass::Streaming => job.recording.add(log)?,
                _ => logs.push(log),
            }
        }
        for &id in &self.global.strays {
            let what = "threads that communicate and belong to no rank";
            let is_lost = self.communicating(id, &mut job)?.is_some();
            job.recording.job.ignore(what, is_lost.into());
        }

        let Job { mut recording, history, .. } = job;
        let mut links = recording.resolve_probes(&mut logs);
        let locks = history.resolve(&mut recording.job);
        if pass == Pass::WithoutLocks {
            recording
                .job
                .assume("the ranks' clocks disagree, so locks hold nobody up", locks.len() as u64);
        } else {
            links.extend(locks);
        }
        if pass != Pass::Streaming {
            mpi::link(&mut logs, links);
        }
        logs.into_iter().try_for_each(|log| recording.add(log))?;

        // A receive that is never completed is harmless if nothing was sent to it.
        if let (lost @ 1.., 1.., false) =
            (recording.undescribed, recording.excess, self.options.lenient)
        {
            let cause = format!(
                "{lost} receives are posted but their completions, which name the senders, are not recorded: \
                 the tracer is defective, as EZTrace 2.0 is"
            );
            return Err(LoadError::from(cause)
                .hint("Record with Score-P; `trace.lenient=true` drops these messages."));
        }
        if self.tracer == Tracer::Converter {
            recording.drop_surplus_wildcards();
        }
        recording.finish().map(Some)
    }

    fn location(&self, id: u64, is_main: bool) -> Result<Location, LoadError> {
        let local = match beside(self.file, &format!("/{id}.def")) {
            Ok(file) => Local::parse(&file.bytes()?, &self.anchor)
                .map_err(|cause| LoadError::at(&file, cause))?,
            Err(error) if is_main && self.has_local_definitions => return Err(error),
            Err(_) => Local::default(),
        };
        let file = beside(self.file, &format!("/{id}.evt"))?;
        Ok(Location { bytes: file.bytes()?, file, local, is_main })
    }

    /// A location other than a rank's main thread, if it communicates with other ranks.
    fn communicating(&self, id: u64, job: &mut Job) -> Result<Option<Location>, LoadError> {
        if beside(self.file, &format!("/{id}.evt")).is_err() && self.global.is_silent(id) {
            return Ok(None);
        }
        let (location, mut communicates, mut copies) =
            (self.location(id, false)?, false, Vec::new());
        let read = self.events(&location, |kind, fields| {
            if is_one_sided(kind) && self.is_of_device(&location.local, kind, fields)? {
                copies.push(kind);
            } else {
                communicates |= is_one_sided(kind) || is_two_sided(kind);
            }
            Ok(())
        });
        read.map_err(|cause| LoadError::at(&location.file, cause))?;
        if !communicates {
            copies.into_iter().for_each(|kind| job.ignore_copy(kind));
        }
        Ok(communicates.then_some(location))
    }

    fn hash_collectives(&self, id: u64) -> Result<u64, LoadError> {
        let (location, mut hasher) = (self.location(id, true)?, DefaultHasher::new());
        let read = self.events(&location, |kind, fields| {
            if let ENTER | CONTEXT_ENTER = kind
                && let Region::Call(name) =
                    self.region(self.entered(&location.local, kind, fields)?)
                && name.strip_prefix("MPI_").is_some_and(is_collective)
            {
                name.hash(&mut hasher);
            }
            Ok(())
        });
        read.map(|()| hasher.finish()).map_err(|cause| LoadError::at(&location.file, cause))
    }

    fn events<'b>(
        &self,
        location: &'b Location,
        visit: impl FnMut(u8, Fields<'b>) -> Parsed<()>,
    ) -> Parsed<()> {
        records(&location.bytes, self.anchor.event_chunk, true, visit)
    }

    /// The global id of the region that an event enters.
    fn entered(&self, local: &Local, kind: u8, mut fields: Fields) -> Parsed<u64> {
        if kind == ENTER {
            return Ok(local.global(Mapped::Region, fields.packed()?));
        }
        let context = local.global(Mapped::CallingContext, fields.packed()?);
        let undefined = || format!("the archive does not define calling context {context}");
        self.global.calling_contexts.get(&context).copied().ok_or_else(undefined)
    }

    fn region(&self, id: u64) -> &Region {
        self.global.regions.get(&id).unwrap_or(&Region::Other)
    }

    /// Whether a one-sided event is on a window that joins a rank with its devices or threads.
    fn is_of_device(&self, local: &Local, kind: u8, mut fields: Fields) -> Parsed<bool> {
        if kind == RMA_COLLECTIVE_END {
            fields.byte()?;
        }
        if let RMA_COLLECTIVE_END | RMA_GROUP_SYNC = kind {
            fields.packed()?;
        }
        Ok(self
            .global
            .internal
            .contains(&Scope::Window(local.global(Mapped::Window, fields.packed()?))))
    }
}

impl Job {
    fn ignore_copy(&mut self, kind: u8) {
        self.recording
            .job
            .ignore("copies to and from devices", matches!(kind, PUT..=ATOMIC).into());
    }
}

/// The file whose name is the anchor's with `end` in place of `.otf2`.
fn beside(anchor: &File, end: &str) -> Result<File, LoadError> {
    let name = anchor.name();
    let name = format!("{}{end}", name.strip_suffix(".otf2").unwrap_or(&name));
    anchor
        .beside(&name)
        .ok_or_else(|| LoadError::at(anchor, format!("{name} is missing beside it")))
}
