//! Lowers all ranks' logs. A rank pauses at a new communicator until its other members get there.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use ahash::AHashMap;
use tracewind_workload::{
    Access, Builder, Bytes, Call, CollectiveKind, CommId, Message, Rank, Request, Selector, Time,
    Workload,
};

use super::groups::Groups;
use super::{Action, Creation, Entry, Handle, Log, Scope};
use crate::error::{LoadError, Parsed};

/// The logs of a job's ranks, and the communicators that its trace defines for all.
#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) job: Builder,
    processes: Vec<Process>,
    defined: AHashMap<Scope, CommId>,
    members: AHashMap<CommId, Rc<[Rank]>>,
    shapes: AHashMap<CommId, Rc<[u32]>>,
    /// Per parent communicator, those who wait to create another.
    creations: AHashMap<CommId, Vec<Applicant>>,
    /// Per sender, receiver, window and kind: the signals, and the waits for them.
    signals: AHashMap<(Rank, Rank, CommId, bool), [Vec<Request>; 2]>,
    /// By key, a one-sided operation and the wait for its delivery.
    watches: BTreeMap<Handle, [Option<Request>; 2]>,
    /// The ranks that have not begun: all from the first with a receive from any source, which
    /// [`drop_surplus_wildcards`](Self::drop_surplus_wildcards) may yet take back.
    held: Vec<Rank>,
    /// The ranks whose new communicator has been made.
    ready: VecDeque<Rank>,
    /// How many requests were never described.
    pub(crate) undescribed: u64,
    /// By how much sends outnumber receives.
    pub(crate) excess: i64,
}

#[derive(Default)]
struct Process {
    log: Log,
    /// Per entry lowered so far, its request until a wait has taken it.
    requests: Vec<Option<Request>>,
    scopes: AHashMap<Scope, CommId>,
    groups: Groups,
}

struct Applicant {
    colour: i64,
    key: i64,
    member: u32,
    rank: Rank,
    new: Option<Handle>,
    shape: Option<Rc<[u32]>>,
}

impl Recording {
    pub(crate) fn new(mut job: Builder, ranks: u64) -> Result<Self, LoadError> {
        job.grow(ranks);
        job.status()?;
        let defined = AHashMap::from([(Scope::World, CommId::WORLD)]);
        Ok(Self { job, defined, ..Self::default() })
    }

    /// Defines a communicator or a window for all ranks.
    pub(crate) fn define(&mut self, scope: Scope, comm: CommId) {
        self.defined.insert(scope, comm);
    }

    /// The rank of the job that `rank` means by a member of a scope that is defined for all.
    pub(crate) fn rank_of(&self, rank: Rank, scope: Scope, member: u32) -> Option<Rank> {
        match scope {
            Scope::Own => (member == 0).then_some(rank),
            _ => self.job.member(*self.defined.get(&scope)?, member),
        }
    }

    /// Adds the next rank's log, and lowers as much of it as can be, so that few are held at once.
    pub(crate) fn add(&mut self, mut log: Log) -> Result<(), LoadError> {
        let rank = Rank(self.processes.len() as u32);
        log.call(Action::Nothing);
        // Whatever is held lies in a list without spare room.
        log.entries = log.entries.split_off(0);
        self.job.file(rank, &log.file);
        self.job.assume("the time between a failed poll and the next is waiting", log.spins);
        let mut is_held = !self.held.is_empty();
        for entry in log.entries.iter().filter(|entry| !entry.cancelled) {
            match entry.action {
                Action::Undescribed => self.undescribed += 1,
                Action::Send { .. } => self.excess += 1,
                Action::Recv { from, .. } => {
                    self.excess -= 1;
                    is_held |= from.is_none();
                }
                _ => {}
            }
        }
        self.processes.push(Process { log, ..Process::default() });
        if is_held {
            self.held.push(rank);
            return Ok(());
        }
        self.advance(rank)
    }

    /// Takes the receives from any source for ones from the null process, if without them there
    /// are exactly as many receives as sends.
    pub(crate) fn drop_surplus_wildcards(&mut self) {
        let entries = self.processes.iter_mut().flat_map(|process| &mut process.log.entries);
        let is_wild = |entry: &&mut Entry| {
            !entry.cancelled && matches!(entry.action, Action::Recv { from: None, .. })
        };
        let wildcards: Vec<_> = entries.filter(is_wild).collect();
        if self.excess + wildcards.len() as i64 == 0 {
            let what = "receives from -1 that no send is left for are from the null process";
            self.job.assume(what, wildcards.len() as u64);
            wildcards.into_iter().for_each(|entry| entry.action = Action::Nothing);
        }
    }

    pub(crate) fn finish(mut self) -> Result<Workload, LoadError> {
        std::mem::take(&mut self.held).into_iter().try_for_each(|rank| self.advance(rank))?;
        while let Some(rank) = self.ready.pop_front() {
            self.advance(rank)?;
        }
        for [signals, waits] in self.signals.into_values() {
            signals.into_iter().zip(waits).for_each(|(signal, wait)| self.job.link(signal, wait));
        }
        for ends in self.watches.into_values() {
            if let [Some(write), Some(watch)] = ends {
                self.job.link(write, watch);
            }
        }
        let is_stuck = self.creations.values().any(|waiting| !waiting.is_empty());
        let workload = self.job.finish()?;
        if is_stuck {
            workload.check()?;
            return Err(
                "a member never enters the creation of a communicator, so the rest cannot be read"
                    .into(),
            );
        }
        Ok(workload)
    }

    /// Lowers a rank's log to its end, or to the next creation of a communicator.
    fn advance(&mut self, rank: Rank) -> Result<(), LoadError> {
        let mut process = std::mem::take(&mut self.processes[rank.index()]);
        let entries = std::mem::take(&mut process.log.entries);
        let mut parent = None;
        while let (Some(entry), None) = (entries.get(process.requests.len()), parent) {
            parent = self.lower(rank, &mut process, entry).map_err(|cause| {
                format!("rank {rank} ({}, record {}): {cause}", process.log.file, entry.position)
            })?;
        }
        self.job.status()?;
        if let Some(parent) = parent {
            process.log.entries = entries;
            self.processes[rank.index()] = process;
            self.create(parent);
        } else {
            self.job.close(rank);
        }
        Ok(())
    }

    /// Returns the parent communicator, if the rank must now wait for a creation.
    fn lower(
        &mut self,
        rank: Rank,
        process: &mut Process,
        entry: &Entry,
    ) -> Parsed<Option<CommId>> {
        let &Entry { compute, position, blocking, cancelled, ref action } = entry;
        if compute > Time::ZERO {
            self.job.rank(rank).at(position).compute(compute);
        }
        let mut waits_on = None;
        let mut request = None;
        match *action {
            _ if cancelled => self.job.ignore("cancelled requests", 1),
            Action::Nothing | Action::Probe { .. } => {}
            Action::Undescribed => {
                self.job.ignore("requests that never complete, and so are not described", 1)
            }
            Action::Send { scope, to, tag, bytes, mode } => {
                let comm = self.comm(rank, process, scope)?;
                let message =
                    Message::to(self.member(comm, to)?, bytes).tag(tag).comm(comm).mode(mode);
                let mut program = self.job.rank(rank).at(position);
                request =
                    Some(if blocking { program.send(message) } else { program.isend(message) });
            }
            Action::Recv { scope, from, tag } => {
                let comm = self.comm(rank, process, scope)?;
                let source = from.map(|from| self.member(comm, from)).transpose()?;
                let selector = source.map_or(Selector::ANY_SOURCE, Selector::from).comm(comm);
                let selector = tag.map_or(selector.any_tag(), |tag| selector.tag(tag));
                let mut program = self.job.rank(rank).at(position);
                request =
                    Some(if blocking { program.recv(selector) } else { program.irecv(selector) });
            }
            Action::Remote { scope, access, target, bytes } => {
                let comm = self.comm(rank, process, scope)?;
                let target = self.member(comm, target)?;
                request = Some(self.job.rank(rank).at(position).iremote(access, target, bytes));
            }
            Action::Collective(scope, ref call) => {
                let call = call.clone().comm(self.comm(rank, process, scope)?);
                let mut program = self.job.rank(rank).at(position);
                request = Some(if blocking {
                    program.collective(call)
                } else {
                    program.icollective(call)
                });
            }
            Action::Wait(at) => {
                self.job.rank(rank).at(position).wait_all(process.requests[at].take())
            }
            Action::Watched(key) => {
                self.watches.entry(key).or_default()[0] = process.requests.last().copied().flatten()
            }
            Action::Watch(key) => {
                self.watches.entry(key).or_default()[1] =
                    Some(self.job.rank(rank).at(position).watch())
            }
            Action::Expose { comm, window } => {
                let comm = self.comm(rank, process, comm)?;
                process.scopes.insert(Scope::Window(window), comm);
            }
            Action::Group(group, ref op) => {
                let mut groups = std::mem::take(&mut process.groups);
                groups.make(group, op, |scope| {
                    self.comm(rank, process, scope).map(|comm| self.members(comm))
                })?;
                process.groups = groups;
            }
            Action::Signal { window, group, opens } | Action::Await { window, group, opens } => {
                let comm = self.comm(rank, process, Scope::Window(window))?;
                let mut program = self.job.rank(rank).at(position);
                for &peer in process.groups.get(group).iter() {
                    let (ends, side, request) = match action {
                        Action::Signal { .. } => {
                            ((rank, peer), 0, program.remote(Access::ActiveMessage, peer, Bytes(0)))
                        }
                        _ => ((peer, rank), 1, program.watch()),
                    };
                    self.signals.entry((ends.0, ends.1, comm, opens)).or_default()[side]
                        .push(request);
                }
            }
            Action::Create { parent, new, ref how } => {
                let parent = self.comm(rank, process, parent)?;
                let applicant = self.apply(rank, process, parent, new, how)?;
                self.creations.entry(parent).or_default().push(applicant);
                self.job.rank(rank).at(position).collective(creation().comm(parent));
                waits_on = Some(parent);
            }
        }
        process.requests.push(request.filter(|_| !blocking));
        Ok(waits_on)
    }

    /// States any creation as a split.
    fn apply(
        &self,
        rank: Rank,
        process: &Process,
        parent: CommId,
        new: Option<Handle>,
        how: &Creation,
    ) -> Parsed<Applicant> {
        let member =
            self.job.seat(parent, rank).ok_or("the rank is not in the parent communicator")?;
        let shape = self.shapes.get(&parent);
        let (colour, key, shape) = match how {
            _ if new.is_none() => (0, 0, None),
            &Creation::Split { colour, key } => (colour, key, None),
            Creation::Duplicate => (0, 0, shape.cloned()),
            Creation::Cartesian(shape) => (0, 0, Some(shape[..].into())),
            &Creation::Group(group) => {
                let group = process.groups.get(group);
                let key = group
                    .iter()
                    .position(|&other| other == rank)
                    .ok_or("the rank is not in its new group")?;
                (group[0].0.into(), key as i64, None)
            }
            Creation::Slice(kept) => {
                let shape = shape.filter(|shape| shape.len() == kept.len() && !shape.contains(&0));
                let dimensions = shape.ok_or("the communicator is not Cartesian")?.iter().zip(kept);
                // The last dimension counts fastest. Those that go make up the colour.
                let (mut rest, mut colour) = (member, 0i64);
                for (&width, &kept) in dimensions.clone().rev() {
                    if !kept {
                        colour =
                            colour.wrapping_mul(width.into()).wrapping_add((rest % width).into());
                    }
                    rest /= width;
                }
                (
                    colour,
                    0,
                    Some(dimensions.filter(|(_, kept)| **kept).map(|(&width, _)| width).collect()),
                )
            }
        };
        Ok(Applicant { colour, key, member, rank, new, shape })
    }

    /// Makes the new communicators and frees their members, once all of `parent` are there.
    fn create(&mut self, parent: CommId) {
        let size = self.job.size(parent) as usize;
        let Some(applicants) = self.creations.get_mut(&parent).filter(|all| all.len() == size)
        else {
            return;
        };
        let mut applicants = std::mem::take(applicants);
        self.ready.extend(applicants.iter().map(|applicant| applicant.rank));
        applicants.retain(|applicant| applicant.new.is_some());
        applicants
            .sort_unstable_by_key(|applicant| (applicant.colour, applicant.key, applicant.member));
        for members in applicants.chunk_by(|a, b| a.colour == b.colour) {
            let comm = self.job.communicator(members.iter().map(|member| member.rank).collect());
            self.shapes.extend(members[0].shape.clone().map(|shape| (comm, shape)));
            for Applicant { rank, new, .. } in members {
                self.processes[rank.index()].scopes.extend(new.map(|new| (Scope::Comm(new), comm)));
            }
        }
    }

    fn comm(&mut self, rank: Rank, process: &mut Process, scope: Scope) -> Parsed<CommId> {
        match (process.scopes.get(&scope).or(self.defined.get(&scope)), scope) {
            (Some(&comm), _) => Ok(comm),
            (None, Scope::Comm(handle)) => Err(format!(
                "the trace does not say who is in communicator {handle}: it is an inter-communicator, \
                 or a call that was not recorded made it"
            )),
            (None, Scope::Window(handle)) => Err(format!("no recorded call made window {handle}")),
            (None, _) => {
                Ok(*process.scopes.entry(scope).or_insert(self.job.communicator(vec![rank])))
            }
        }
    }

    fn member(&self, comm: CommId, member: u32) -> Parsed<Rank> {
        let outside =
            || format!("there is no rank {member} in a communicator of {}", self.job.size(comm));
        self.job.member(comm, member).ok_or_else(outside)
    }

    fn members(&mut self, comm: CommId) -> Rc<[Rank]> {
        let all = || {
            (0..self.job.size(comm)).filter_map(|member| self.job.member(comm, member)).collect()
        };
        self.members.entry(comm).or_insert_with(all).clone()
    }
}

/// Creating a communicator has its members exchange colours and keys.
pub(crate) fn creation() -> Call {
    Call::new(CollectiveKind::Allgather, Bytes(8))
}
