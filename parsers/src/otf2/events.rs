//! One rank's events. The library call that an event belongs to is the region around it.

use std::sync::Arc;

use tracewind_workload::{Access, Builder, Bytes, Rank, SendMode, Time};

use super::collectives::Part;
use super::definitions::{Anchor, Context, Global, Local, Mapped};
use super::stream::{Fields, TIMESTAMP, UNDEFINED, records};
use crate::error::Parsed;
use crate::mpi::{Action, Handle, Log, Scope};

const ATTRIBUTES: u8 = 6;
const BUFFER_FLUSH: u8 = 10;
const MEASUREMENT: u8 = 11;
const ENTER: u8 = 12;
const LEAVE: u8 = 13;
const SEND: u8 = 14;
const ISEND: u8 = 15;
const ISEND_COMPLETE: u8 = 16;
const IRECV_REQUEST: u8 = 17;
const RECV: u8 = 18;
const IRECV: u8 = 19;
const CANCELLED: u8 = 21;
const COLLECTIVE_END: u8 = 23;
const RMA_COLLECTIVE_END: u8 = 38;
const RMA_GROUP_SYNC: u8 = 39;
const RMA_WAIT_CHANGE: u8 = 45;
const PUT: u8 = 46;
const GET: u8 = 47;
const ATOMIC: u8 = 48;
const RMA_COMPLETE_BLOCKING: u8 = 49;
const RMA_COMPLETE_NONBLOCKING: u8 = 50;
const RMA_COMPLETE_REMOTE: u8 = 52;
const COLLECTIVE_REQUEST: u8 = 85;
const COLLECTIVE_COMPLETE: u8 = 86;

/// The mode of a [`MEASUREMENT`] event that stops the recording.
const OFF: u8 = 2;

/// The send of an `MPI_Sendrecv`, which has no request of its own.
const EXCHANGE: Handle = UNDEFINED;

fn is_communication(kind: u8) -> bool {
    matches!(kind, SEND..=IRECV | CANCELLED | COLLECTIVE_END | RMA_COLLECTIVE_END | PUT..=RMA_COMPLETE_NONBLOCKING)
        || matches!(kind, RMA_COMPLETE_REMOTE | COLLECTIVE_REQUEST | COLLECTIVE_COMPLETE)
}

/// One-sided operations are numbered apart from MPI's requests.
fn rma_handle(id: u64) -> Handle {
    id ^ 1 << 63
}

/// A location's messages and collectives, and its one-sided operations.
pub(super) fn count_communication(bytes: &[u8], anchor: &Anchor) -> Parsed<(u64, u64)> {
    let (mut calls, mut accesses) = (0, 0);
    records(bytes, anchor.event_chunk, true, |kind, _| {
        calls += u64::from(matches!(kind, SEND..=IRECV | COLLECTIVE_END | COLLECTIVE_COMPLETE));
        accesses += u64::from(matches!(kind, PUT..=ATOMIC));
        Ok(())
    })?;
    Ok((calls, accesses))
}

pub(super) struct Location<'a> {
    rank: Rank,
    anchor: &'a Anchor,
    global: &'a Global,
    local: Local,
    job: &'a mut Builder,
    log: Log,
    position: u32,
    /// The first and the latest timestamp.
    ticks: Option<(u64, u64)>,
    /// The library call in progress, and how many regions are open in it.
    call: &'a str,
    depth: u32,
    has_events: bool,
    finalised: bool,
}

impl<'a> Location<'a> {
    pub(super) fn new(
        rank: u32,
        file: Arc<str>,
        anchor: &'a Anchor,
        global: &'a Global,
        local: Local,
        job: &'a mut Builder,
    ) -> Self {
        let (position, ticks, call, depth, has_events, finalised) = Default::default();
        let (rank, log) = (Rank(rank), Log::new(file));
        Self {
            rank,
            anchor,
            global,
            local,
            job,
            log,
            position,
            ticks,
            call,
            depth,
            has_events,
            finalised,
        }
    }

    pub(super) fn read(mut self, bytes: &[u8]) -> Parsed<Log> {
        let read =
            records(bytes, self.anchor.event_chunk, true, |kind, fields| self.record(kind, fields));
        read.map_err(|cause| format!("record {}: {cause}", self.position))?;
        if !self.finalised {
            self.log.enter(self.position, self.now());
        }
        Ok(self.log)
    }

    fn now(&self) -> Time {
        self.time(self.ticks.unwrap_or_default().1)
    }

    fn time(&self, ticks: u64) -> Time {
        let (origin, _) = self.ticks.unwrap_or_default();
        self.local.elapsed(origin, ticks, self.global.ticks_per_second)
    }

    /// Ends the computation, unless a call has done so.
    fn interrupt(&mut self) {
        self.log.enter(self.position, if self.depth == 0 { self.now() } else { Time::ZERO });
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
        match kind {
            _ if self.finalised => {}
            ENTER => self.enter(fields.packed()?),
            LEAVE => self.leave(),
            BUFFER_FLUSH => {
                self.interrupt();
                self.log.leave(self.time(fields.fixed()?));
                self.job.ignore("pauses in which the tracer wrote out its buffer", 1);
            }
            MEASUREMENT => self.job.assume(
                "measurement was switched off for a while; what that hid counts as computation",
                (fields.byte()? == OFF).into(),
            ),
            RMA_GROUP_SYNC => {
                self.job.assume("a window's post, start, complete and wait hold nobody up", 1)
            }
            RMA_WAIT_CHANGE => self.job.assume(
                "a wait on a remotely written value, whose writer is not recorded, ends at once",
                1,
            ),
            _ if is_communication(kind) && !self.is_starting() => {
                self.interrupt();
                if !std::mem::replace(&mut self.has_events, true) && self.is_poll() {
                    self.log.poll(true);
                }
                self.event(kind, fields)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn enter(&mut self, region: u64) {
        if self.depth > 0 {
            self.depth += 1;
            return;
        }
        let name = self
            .global
            .regions
            .get(&self.local.global(Mapped::Region, region))
            .map_or("", |name| name);
        if ["MPI_", "shmem_", "start_pes"].iter().any(|start| name.starts_with(start)) {
            (self.call, self.depth, self.has_events) = (name, 1, false);
            self.finalised = matches!(name, "MPI_Finalize" | "shmem_finalize");
            self.log.enter(self.position, self.now());
        }
    }

    fn leave(&mut self) {
        self.depth = self.depth.saturating_sub(1);
        if self.depth > 0 || self.call.is_empty() {
            return;
        }
        self.log.complete(EXCHANGE, None);
        if self.is_starting() {
            self.log.start(Some(self.now()));
        } else if matches!(self.call, "shmem_quiet" | "shmem_ctx_quiet") {
            self.log.flush(None, None);
        } else if !self.has_events && self.is_poll() {
            self.log.poll(false);
        } else if !self.has_events {
            self.job.ignore(self.call, 1);
        }
        // File access is not modelled, so its time stays.
        if !self.call.starts_with("MPI_File_") {
            self.log.leave(self.now());
        }
        self.call = "";
    }

    fn event(&mut self, kind: u8, mut fields: Fields) -> Parsed<()> {
        match kind {
            SEND | ISEND | RECV | IRECV => {
                let [peer, comm, tag, bytes] = fields.several()?;
                let action = self.message(kind, peer, comm, tag as u32, Bytes(bytes))?;
                match kind {
                    ISEND => self.log.post(fields.packed()?, action),
                    SEND if self.call.starts_with("MPI_Sendrecv") => {
                        self.log.post(EXCHANGE, action)
                    }
                    IRECV => self.complete(fields.packed()?, action),
                    _ => self.log.call(action),
                }
            }
            IRECV_REQUEST | COLLECTIVE_REQUEST => {
                self.log.post(fields.packed()?, Action::Undescribed)
            }
            ISEND_COMPLETE if self.call == "MPI_Request_free" => self.log.free(fields.packed()?),
            ISEND_COMPLETE => self.log.complete(fields.packed()?, None),
            CANCELLED => {
                let request = fields.packed()?;
                self.log.cancel(request);
                self.log.free(request);
            }
            COLLECTIVE_END | COLLECTIVE_COMPLETE => {
                let operation = fields.byte()?;
                let comm = Scope::Comm(self.local.global(Mapped::Comm, fields.packed()?));
                let action = self.collective(operation, comm, fields.several()?)?;
                match kind {
                    COLLECTIVE_END => self.log.call(action),
                    _ => self.complete(fields.packed()?, action),
                }
            }
            RMA_COLLECTIVE_END => {
                let (operation, _level, window) =
                    (fields.byte()?, fields.packed()?, self.window(&mut fields)?);
                let action = self.collective(operation, window, fields.several()?)?;
                // A SHMEM barrier completes the puts to every window.
                let flushed =
                    self.global.contexts.get(&window).filter(|_| !self.call.starts_with("shmem_"));
                self.log.flush(flushed.map(|context| context.scope), None);
                self.log.call(action);
            }
            PUT | GET | ATOMIC => self.access(kind, fields)?,
            _ => {
                let [_window, id] = fields.several()?;
                // A SHMEM put returns once its buffer is free; a quiet or a barrier waits for the rest.
                let is_put = self.call.starts_with("shmem_")
                    && (self.call.contains("put") || self.call.ends_with("_p"));
                match kind {
                    RMA_COMPLETE_BLOCKING if is_put => self.log.free(rma_handle(id)),
                    _ => self.log.complete(rma_handle(id), None),
                }
            }
        }
        Ok(())
    }

    /// Ends a request that is described only now. One whose start is not recorded blocks here.
    fn complete(&mut self, request: Handle, action: Action) {
        if self.log.describe(request, action.clone()) {
            self.log.complete(request, None);
        } else {
            self.job.assume("a request whose start is not recorded starts where it ends", 1);
            self.log.call(action);
        }
    }

    fn message(&self, kind: u8, peer: u64, comm: u64, tag: u32, bytes: Bytes) -> Parsed<Action> {
        let context = self.context(Scope::Comm(self.local.global(Mapped::Comm, comm)))?;
        let (scope, Some(peer)) = (context.scope, self.peer(context, peer)?) else {
            return Ok(Action::Nothing);
        };
        let mode = match self.call {
            "MPI_Ssend" | "MPI_Issend" => SendMode::Synchronous,
            "MPI_Bsend" | "MPI_Ibsend" => SendMode::Buffered,
            _ => SendMode::Standard,
        };
        Ok(match kind {
            SEND | ISEND => Action::Send { scope, to: peer, tag, bytes, mode },
            _ => Action::Recv { scope, from: Some(peer), tag: Some(tag) },
        })
    }

    fn access(&mut self, kind: u8, mut fields: Fields) -> Parsed<()> {
        let context = self.context(self.window(&mut fields)?)?;
        let target = self.peer(context, fields.packed()?)?;
        let (access, bytes) = match kind {
            PUT => (Access::Put, fields.packed()?),
            GET => (Access::Get, fields.packed()?),
            _ => match (fields.byte()?, fields.several()?) {
                // An accumulate brings nothing back, so it travels as a put does.
                (_, [sent, 0]) if sent > 8 => (Access::Put, sent),
                (_, [sent, received]) => (Access::Atomic, sent.max(received)),
            },
        };
        if let Some(target) = target {
            let action =
                Action::Remote { scope: context.scope, access, target, bytes: Bytes(bytes) };
            self.log.access(Some(rma_handle(fields.packed()?)), action);
        }
        Ok(())
    }

    fn collective(
        &mut self,
        operation: u8,
        scope: Scope,
        [root, sent, received]: [u64; 3],
    ) -> Parsed<Action> {
        let context = match self.context(scope) {
            Err(_) if operation >= 17 => return Ok(Action::Nothing),
            context => context?,
        };
        let seat = context.comm.map_or(Some(0), |comm| self.job.seat(comm, self.rank));
        let is_rooted = matches!(operation, 1..=5 | 12);
        let part = Part {
            operation,
            members: context.comm.map_or(1, |comm| self.job.size(comm).into()),
            member: seat.ok_or("the rank is not in the collective's communicator")?,
            root: if is_rooted {
                self.peer(context, root)?.ok_or("the collective has no root")?
            } else {
                0
            },
            sent,
            received,
            counts_per_member: self.anchor.counts_per_member,
        };
        let Some(call) = part.call(self.job) else {
            self.job.ignore(
                if self.call.is_empty() { "collectives that free a handle" } else { self.call },
                1,
            );
            return Ok(Action::Nothing);
        };
        Ok(Action::Collective(context.scope, call.into()))
    }

    fn window(&self, fields: &mut Fields) -> Parsed<Scope> {
        Ok(Scope::Window(self.local.global(Mapped::Window, fields.packed()?)))
    }

    fn context(&self, scope: Scope) -> Parsed<Context> {
        self.global.contexts.get(&scope).copied().ok_or_else(|| {
            let call = if self.call.is_empty() { "the event" } else { self.call };
            format!("{call} of rank {} uses an inter-communicator or an undefined one, which is not supported", self.rank)
        })
    }

    /// The member that an event names; `None` for the null process.
    fn peer(&self, context: Context, peer: u64) -> Parsed<Option<u32>> {
        let Ok(peer) = i32::try_from(peer).map(i32::unsigned_abs) else { return Ok(None) };
        match context.comm {
            Some(comm) if context.has_global_peers => {
                let outside = || format!("rank {peer} is not in the communicator");
                self.job.seat(comm, Rank(peer)).map(Some).ok_or_else(outside)
            }
            Some(_) => Ok(Some(peer)),
            None => Ok(Some(0)),
        }
    }
}
