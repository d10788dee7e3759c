//! The events of messages, probes and collectives.

use tracewind_workload::{Bytes, CollectiveKind, SendMode};

use super::{EXCHANGE, Process};
use crate::error::Parsed;
use crate::mpi::{Action, Handle, Scope};
use crate::options::InPlace;
use crate::otf2::collectives::{Evidence, Part, kind_of};
use crate::otf2::definitions::{Context, Mapped, Tracer};
use crate::otf2::kinds::*;
use crate::otf2::stream::{Fields, UNDEFINED};

/// The messages of matched probes are numbered apart from requests.
fn message_handle(id: u64) -> Handle {
    id ^ 1 << 62
}

impl Process<'_> {
    pub(super) fn two_sided(&mut self, kind: u8, mut fields: Fields) -> Parsed<()> {
        match kind {
            SEND | ISEND | RECV | IRECV => {
                let [peer, comm, tag, bytes] = fields.several()?;
                let action = self.message(kind, peer, comm, tag as u32, Bytes(bytes))?;
                match kind {
                    ISEND => self.log.post(fields.packed()?, action),
                    SEND if self.call.starts_with("MPI_Sendrecv") => {
                        self.log.post(EXCHANGE, action)
                    }
                    // As TAU writes a non-blocking send. Nothing says which wait ends it.
                    SEND if self.call.starts_with("MPI_I")
                        || self.call.starts_with("MPI_Start") =>
                    {
                        self.log.begin([action]);
                    }
                    IRECV => self.complete(fields.packed()?, action),
                    _ => self.log.call(action),
                }
            }
            COLLECTIVE_REQUEST if self.is_in_neighbourhood_call() => {
                self.post_to_neighbours(fields.packed()?)
            }
            IRECV_REQUEST | COLLECTIVE_REQUEST => {
                self.log.post(fields.packed()?, Action::Undescribed)
            }
            ISEND_COMPLETE if self.call == "MPI_Request_free" => self.log.free(fields.packed()?),
            ISEND_COMPLETE | IMRECV => self.log.complete(fields.packed()?, None),
            CANCELLED => {
                let request = fields.packed()?;
                self.log.cancel(request);
                self.log.free(request);
            }
            PROBE => {
                let [peer, comm, tag, message] = fields.several()?;
                let receive = self.message(RECV, peer, comm, tag as u32, Bytes(0))?;
                if let Action::Recv { scope, from: Some(from), tag: Some(tag) } = receive {
                    self.job.waits_for_others = true;
                    self.log.call(Action::Probe { scope, from, tag });
                }
                // A matched probe takes its message out of the way of other receives.
                if message != UNDEFINED {
                    self.log.post(message_handle(message), receive);
                }
            }
            MRECV => self.log.complete(message_handle(fields.packed()?), None),
            IMRECV_REQUEST => self.log.rename(message_handle(fields.packed()?), fields.packed()?),
            _ => {
                let (operation, comm) = (fields.byte()?, fields.packed()?);
                let numbers @ [_, sent, _] = fields.several()?;
                match (kind != COLLECTIVE_END).then(|| fields.packed()).transpose()? {
                    None if self.is_in_neighbourhood_call() => {
                        let messages =
                            self.neighbours_messages(operation, self.comm(comm)?, sent)?;
                        let entries = self.log.begin(messages);
                        self.log.end(entries);
                    }
                    Some(request) if self.neighbourhoods.remove(&request) => {
                        let messages =
                            self.neighbours_messages(operation, self.comm(comm)?, sent)?;
                        self.log.describe_all(request, messages);
                        self.log.complete(request, None);
                    }
                    request => {
                        let action = self.collective(operation, self.comm(comm), numbers)?;
                        match request {
                            Some(request) => self.complete(request, action),
                            None => self.log.call(action),
                        }
                    }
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
            self.job
                .recording
                .job
                .assume("a request whose start is not recorded starts where it ends", 1);
            self.log.call(action);
        }
    }

    fn message(
        &mut self,
        kind: u8,
        peer: u64,
        comm: u64,
        tag: u32,
        bytes: Bytes,
    ) -> Parsed<Action> {
        let context = self.comm(comm)?;
        let (scope, is_receive) = (context.scope, matches!(kind, RECV | IRECV));
        // The converter leaves a wildcard as the program gave it, which is -1.
        let is_wild = |number: u32| self.archive.tracer == Tracer::Converter && number == u32::MAX;
        let peer = match self.peer(context, peer)? {
            from if is_receive && (from.is_some() || is_wild(peer as u32)) => {
                return Ok(Action::Recv { scope, from, tag: Some(tag).filter(|&it| !is_wild(it)) });
            }
            Some(peer) => peer,
            None => return Ok(Action::Nothing),
        };
        let mode = match self.call {
            _ if self.archive.tracer == Tracer::Tau => {
                let what =
                    "TAU does not record when a receive is posted, so no send waits for that";
                self.job.recording.job.assume(what, 1);
                SendMode::Buffered
            }
            "MPI_Ssend" | "MPI_Issend" => SendMode::Synchronous,
            "MPI_Bsend" | "MPI_Ibsend" => SendMode::Buffered,
            _ => SendMode::Standard,
        };
        Ok(Action::Send { scope, to: peer, tag, bytes, mode })
    }

    fn part(
        &self,
        operation: u8,
        context: Context,
        [root, sent, received]: [u64; 3],
    ) -> Parsed<Part> {
        use CollectiveKind::*;
        let recording = &self.job.recording;
        let sides = context.comm.and_then(|comm| recording.sides(comm, self.rank));
        let root = match kind_of(operation) {
            Some(Broadcast | Reduce | Gather | Scatter) => match self.peer(context, root)? {
                None if sides.is_none() => return Err("the collective has no root".into()),
                root => root,
            },
            _ => None,
        };
        let member =
            context.comm.map_or(Some(0), |comm| recording.job.member_number(comm, self.rank));
        let members = context.comm.map_or(1, |comm| recording.job.size(comm));
        Ok(Part {
            operation,
            members: sides.map_or(members, |sides| sides.remote().len() as u32).max(1).into(),
            member: member.ok_or("the rank is not in the collective's communicator")?,
            root,
            sent,
            received,
        })
    }

    /// What the main thread's collectives tell. Errors are left for the real reading.
    fn gather_evidence(&self) -> Evidence {
        let mut evidence = Evidence::default();
        let _ = self.archive.events(self.main, |kind, mut fields| {
            if let COLLECTIVE_END | COLLECTIVE_COMPLETE = kind {
                let (operation, comm) =
                    (fields.byte()?, self.main.local.global(Mapped::Comm, fields.packed()?));
                let context = self.context(Scope::Comm(comm));
                let part = context.and_then(|it| self.part(operation, it, fields.several()?));
                part.iter().for_each(|part| evidence.add(part));
            }
            Ok(())
        });
        evidence
    }

    pub(super) fn collective(
        &mut self,
        operation: u8,
        context: Parsed<Context>,
        numbers: [u64; 3],
    ) -> Parsed<Action> {
        let context = match context {
            Err(_) if kind_of(operation).is_none() => return Ok(Action::Nothing),
            context => context?,
        };
        let part = self.part(operation, context, numbers)?;
        if context.comm.is_some_and(|comm| self.job.recording.sides(comm, self.rank).is_some()) {
            let action =
                kind_of(operation).map(|_| Action::Across(context.scope, part.across().into()));
            return Ok(action.unwrap_or(Action::Nothing));
        }
        // Other tools, and windows, may have no totals at all.
        let has_totals = self.archive.anchor.creator.starts_with("Score-P")
            && matches!(context.scope, Scope::Comm(_));
        if has_totals && part.is_empty() {
            return Ok(Action::EmptyCollective);
        }
        let (tracer, in_place) = (self.archive.tracer, self.archive.options.otf2_in_place);
        let evidence =
            (tracer == Tracer::ScoreP && in_place == InPlace::Auto && part.is_doubtful())
                .then(|| self.evidence.get_or_init(|| self.gather_evidence()));
        let job = &mut self.job.recording.job;
        let block = |total, job: &mut _| match tracer {
            Tracer::EzTrace => total,
            Tracer::ScoreP => part.block(total, in_place, evidence, job),
            Tracer::Tau | Tracer::Converter => total / part.members,
        };
        let Some(call) = part.call(tracer, job, block) else {
            job.ignore(
                if self.call.is_empty() { "collectives that free a handle" } else { self.call },
                1,
            );
            return Ok(Action::Nothing);
        };
        Ok(Action::Collective(context.scope, call.into()))
    }
}
