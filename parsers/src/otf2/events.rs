//! One rank's events. The library call that an event belongs to is the region around it.

mod messages;
mod neighbours;
mod one_sided;
mod threads;

use std::cell::OnceCell;

use ahash::{AHashMap, AHashSet};
use tracewind_workload::{Call, ContextId, Rank, Time};

use super::collectives::Evidence;
use super::definitions::{Context, Local, Mapped, Tracer};
use super::kinds::*;
use super::regions::{Region, is_collective};
use super::stream::{Fields, TIMESTAMP, UNDEFINED};
use super::{Archive, Job, Location};
use crate::error::{LoadError, Parsed};
use crate::mpi::{Action, Handle, Log, Scope};
use one_sided::Locks;

/// The mode of a [`MEASUREMENT`] event that stops the recording.
const OFF: u8 = 2;
/// The send of an `MPI_Sendrecv`, which has no request of its own.
const EXCHANGE: Handle = UNDEFINED;

/// The region of a call, and the region around it.
type CallWithin = (Option<u64>, Option<u64>);

pub(super) struct Process<'a> {
    rank: Rank,
    archive: &'a Archive<'a>,
    job: &'a mut Job,
    /// The rank's main thread, whose clock all share, and the thread that is being read.
    main: &'a Location,
    local: &'a Local,
    log: Log,
    position: u32,
    /// The first and the latest timestamp.
    ticks: Option<(u64, u64)>,
    /// The library call in progress, when it began, and how many regions are open in it.
    call: &'a str,
    entered: u64,
    depth: u32,
    /// The open regions outside calls, and the context of each call within each. A rank with several threads has
    /// no sites, since their records have no common order.
    enclosing: Vec<u64>,
    sites: Option<AHashMap<CallWithin, ContextId>>,
    has_events: bool,
    finalised: bool,
    evidence: &'a OnceCell<Evidence>,
    locks: Locks,
    /// How many one-sided operations are pending under each handle.
    accesses: AHashMap<Handle, u64>,
    /// The pending requests of neighbourhood collectives.
    neighbourhoods: AHashSet<Handle>,
}

/// The log of a rank, from its main thread and those `others` that communicate.
pub(super) fn read(
    rank: Rank,
    main: &Location,
    others: &[Location],
    archive: &Archive,
    job: &mut Job,
) -> Result<Log, LoadError> {
    let evidence = OnceCell::new();
    let mut process = Process {
        rank,
        archive,
        job,
        main,
        local: &main.local,
        log: Log::new(main.file.name()),
        position: 0,
        ticks: None,
        call: "",
        entered: 0,
        depth: 0,
        enclosing: Vec::new(),
        sites: others.is_empty().then(AHashMap::new),
        has_events: false,
        finalised: false,
        evidence: &evidence,
        locks: Locks::default(),
        accesses: AHashMap::new(),
        neighbourhoods: AHashSet::new(),
    };
    if !others.is_empty() {
        return threads::read(process, others);
    }
    let read = archive.events(main, |kind, fields| process.record(kind, fields));
    read.map_err(|cause| {
        LoadError::at(&main.file, format!("record {}: {cause}", process.position))
    })?;
    if !process.finalised {
        process.log.enter(process.position, process.now());
    }
    Ok(process.log)
}

impl Process<'_> {
    fn now(&self) -> Time {
        self.time(self.ticks.unwrap_or_default().1)
    }

    fn time(&self, ticks: u64) -> Time {
        let (origin, _) = self.ticks.unwrap_or_default();
        self.main.local.elapsed(origin, ticks, self.archive.global.ticks_per_second)
    }

    /// Ends the computation, unless a call has done so. A call's events all have its position, and so count as one call.
    fn interrupt(&mut self) {
        if self.depth == 0 {
            self.log.enter(self.position, self.now());
        }
    }

    fn is_starting(&self) -> bool {
        matches!(
            self.call,
            "MPI_Init" | "MPI_Init_thread" | "shmem_init" | "shmem_init_thread" | "start_pes"
        )
    }

    fn is_poll(&self) -> bool {
        ["MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Win_test"]
            .iter()
            .any(|start| self.call.starts_with(start))
    }

    fn record(&mut self, kind: u8, mut fields: Fields) -> Parsed<()> {
        if kind == TIMESTAMP {
            let ticks = fields.fixed()?;
            if self.ticks.is_none() {
                self.log.start(Some(Time::ZERO));
            }
            self.ticks = Some((self.ticks.map_or(ticks, |(origin, _)| origin), ticks));
            return Ok(());
        }
        self.position = self.position.saturating_add((kind != ATTRIBUTES).into());
        let job = &mut self.job.recording.job;
        match kind {
            _ if self.finalised => {}
            ENTER | CONTEXT_ENTER => self.enter(self.archive.entered(self.local, kind, fields)?),
            LEAVE | CONTEXT_LEAVE => self.leave(),
            BUFFER_FLUSH => {
                job.ignore("pauses in which the tracer wrote out its buffer", 1);
                self.interrupt();
                self.log.leave(self.time(fields.fixed()?));
            }
            MEASUREMENT => job.assume(
                "measurement was switched off for a while; what that hid counts as computation",
                (fields.byte()? == OFF).into(),
            ),
            RMA_WAIT_CHANGE => job.assume(
                "a wait on a remotely written value, whose writer is not recorded, ends at once",
                1,
            ),
            _ if self.is_starting() => {}
            _ if is_two_sided(kind) => {
                self.begin_event();
                self.two_sided(kind, fields)?;
            }
            _ if is_one_sided(kind) && self.archive.is_of_device(self.local, kind, fields)? => {
                self.job.ignore_copy(kind);
            }
            _ if is_one_sided(kind) => {
                self.begin_event();
                self.one_sided(kind, fields)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives what follows the name of a `call`, if it is in one, and the enclosing region for its site.
    fn locate(&mut self, call: Option<u64>) {
        let Some(sites) = &mut self.sites else { return };
        let (job, around) = (&mut self.job.recording.job, self.enclosing.last().copied());
        let context = *sites.entry((call, around)).or_insert_with(|| {
            let names = &self.archive.global.region_names;
            job.context(tracewind_workload::Context {
                operation: call.map(|_| tracewind_workload::Context::operation_of(self.call)),
                site: around.and_then(|id| names.get(&id).cloned()),
                phase: None,
            })
        });
        job.locate(self.rank, self.position, context);
    }

    fn begin_event(&mut self) {
        if self.depth == 0 {
            self.locate(None);
        }
        self.interrupt();
        if !std::mem::replace(&mut self.has_events, true) && self.is_poll() {
            self.log.poll(true);
        }
    }

    fn enter(&mut self, region: u64) {
        if self.depth > 0 {
            self.depth += 1;
        } else if let Region::Call(name) = self.archive.region(region) {
            self.call = name;
            self.depth = 1;
            self.has_events = false;
            self.entered = self.ticks.unwrap_or_default().1;
            self.finalised = matches!(self.call, "MPI_Finalize" | "shmem_finalize");
            self.locate(Some(region));
            self.log.enter(self.position, self.now());
        } else {
            self.enclosing.push(region);
        }
    }

    fn leave(&mut self) {
        if self.depth == 0 {
            self.enclosing.pop();
        }
        self.depth = self.depth.saturating_sub(1);
        if self.depth > 0 || self.call.is_empty() {
            return;
        }
        self.log.complete(EXCHANGE, None);
        self.end_locking();
        // File access and packing are not modelled, so their time stays.
        let mut stays = is_work(self.call);
        if self.is_starting() {
            self.log.start(Some(self.now()));
        } else if matches!(self.call, "shmem_quiet" | "shmem_ctx_quiet") {
            self.log.flush(None, None);
        } else if self.call == "MPI_Buffer_detach" && self.archive.tracer != Tracer::Tau {
            self.log.detach(None);
        } else if self.has_events {
        } else if self.is_poll() {
            self.log.poll(false);
        } else {
            stays |= self.call_without_events();
        }
        if !stays {
            self.log.leave(self.now());
        }
        self.call = "";
    }

    /// Returns whether its time stays, as computation.
    fn call_without_events(&mut self) -> bool {
        let job = &mut self.job.recording.job;
        if self.archive.tracer != Tracer::Tau {
            job.ignore(self.call, 1);
        } else if !self.call.strip_prefix("MPI_").is_some_and(is_collective) {
            job.ignore(
                self.call,
                (!self.call.starts_with("MPI_Wait") && self.call != "MPI_Irecv").into(),
            );
        } else if self.archive.collectives_agree {
            job.assume("TAU records no size or communicator of a collective, so it is a barrier of all ranks", 1);
            self.log.call(Action::Collective(Scope::World, Call::barrier().into()));
        } else {
            job.assume("TAU records no communicators and the ranks' collectives differ, so each takes its recorded time", 1);
            return true;
        }
        false
    }

    fn context(&self, scope: Scope) -> Parsed<Context> {
        self.archive.global.contexts.get(&scope).copied().ok_or_else(|| {
            let call = if self.call.is_empty() { "the event" } else { self.call };
            format!(
                "{call} of rank {} uses a communicator or window that the archive does not define",
                self.rank
            )
        })
    }

    fn comm(&self, id: u64) -> Parsed<Context> {
        self.context(Scope::Comm(self.local.global(Mapped::Comm, id)))
    }

    /// The member that an event names, of an inter-communicator in the remote group; `None` for the null process.
    fn peer(&self, context: Context, peer: u64) -> Parsed<Option<u32>> {
        let Ok(peer) = i32::try_from(peer).map(i32::unsigned_abs) else { return Ok(None) };
        let recording = &self.job.recording;
        match context.comm {
            Some(comm) if context.has_global_peers => {
                let first =
                    recording.sides(comm, self.rank).map_or(0, |sides| sides.remote().start);
                let member = recording
                    .job
                    .member_number(comm, Rank(peer))
                    .and_then(|it| it.checked_sub(first));
                member.map(Some).ok_or_else(|| format!("rank {peer} is not in the communicator"))
            }
            Some(_) => Ok(Some(peer)),
            None => Ok(Some(0)),
        }
    }
}

/// Whether a call's time is the program's own work.
fn is_work(call: &str) -> bool {
    call.strip_prefix("MPI_").is_some_and(crate::mpi::is_work)
}
