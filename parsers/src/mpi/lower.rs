//! Lowers all ranks' logs. A rank pauses at a new communicator until its other members get there.

mod create;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use tracewind_workload::{
    Access, Builder, Bytes, Call, CollectiveKind, CommId, Losses, Message, Rank, Request, Selector,
    Time, Workload,
};

use super::groups::Groups;
use super::{Action, Entry, Handle, Log, Scope, Sides};
use crate::error::{LoadError, Parsed};
use create::{Applicant, Bridge};

/// The logs of a job's ranks, and the communicators that its trace defines for all.
#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) job: Builder,
    processes: Vec<Process>,
    defined: AHashMap<Scope, CommId>,
    members: AHashMap<CommId, Arc<[Rank]>>,
    shapes: AHashMap<CommId, Arc<[u32]>>,
    /// Per parent communicator, those who wait to create another.
    creations: AHashMap<CommId, Vec<Applicant>>,
    /// The groups that wait for the other half of an inter-communicator.
    halves: AHashMap<Bridge, Vec<Applicant>>,
    /// Per inter-communicator, the size of its first group.
    first_groups: AHashMap<CommId, u32>,
    /// By rank, the ranks of its host, once [`hosts`](Self::hosts) has told them.
    neighbours: Vec<Arc<[Rank]>>,
    /// The communicators of those, by their first rank.
    host_comms: AHashMap<Rank, CommId>,
    /// Per sender, receiver, window and kind: the signals, and the waits for them.
    signals: AHashMap<(Rank, Rank, CommId, bool), [Vec<Request>; 2]>,
    /// By key, a one-sided operation and the wait for its delivery.
    watches: BTreeMap<Handle, [Option<Request>; 2]>,
    /// The ranks that have not begun: all from the first with a receive from any source, which
    /// [`drop_surplus_wildcards`](Self::drop_surplus_wildcards) may yet take back, or that needs the hosts.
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
    /// The communicators that no recorded call made, and that are not those of its host.
    refuted: AHashSet<Handle>,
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
            _ => self.peer(*self.defined.get(&scope)?, rank, member).ok(),
        }
    }

    pub(crate) fn inter_communicator(&mut self, first: Vec<Rank>, second: Vec<Rank>) -> CommId {
        let size = first.len() as u32;
        let comm = self.job.communicator([first, second].concat());
        self.first_groups.insert(comm, size);
        comm
    }

    /// The groups of `comm` as `rank` sees them, if it is an inter-communicator.
    #[inline]
    pub(crate) fn sides(&self, comm: CommId, rank: Rank) -> Option<Sides> {
        let first = *self.first_groups.get(&comm)?;
        Some(Sides::new(first, self.job.size(comm), self.job.member_number(comm, rank)?))
    }

    /// Records the host of each rank.
    pub(crate) fn hosts(&mut self, hosts: &[Vec<u8>]) {
        self.job.hosts(hosts);
        let mut ranks = AHashMap::<_, Vec<_>>::new();
        (0..).zip(hosts).for_each(|(rank, host)| ranks.entry(host).or_default().push(Rank(rank)));
        let ranks: AHashMap<_, Arc<[Rank]>> =
            ranks.into_iter().map(|(host, all)| (host, all.into())).collect();
        self.neighbours = hosts.iter().map(|host| ranks[host].clone()).collect();
    }

    /// Adds the next rank's log, and lowers as much of it as can be, so that few are held at once.
    pub(crate) fn add(&mut self, mut log: Log) -> Result<(), LoadError> {
        let rank = Rank(self.processes.len() as u32);
        log.call(Action::Nothing);
        // Whatever is held lies in a list without spare room.
        log.entries = log.entries.split_off(0);
        self.job.file(rank, &log.file);
        self.job.assume(
            "a loop of polls with gaps under 1 us that ends in success is waiting",
            log.spins,
        );
        let mut is_held = !self.held.is_empty();
        for entry in log.entries.iter().filter(|entry| !entry.cancelled) {
            match entry.action {
                Action::Undescribed => self.undescribed += 1,
                Action::Describe { .. } => is_held = true,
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
    /// are exactly as many receives as sends. Otherwise matching drops those that no send is left for.
    pub(crate) fn drop_surplus_wildcards(&mut self) {
        let entries = self.processes.iter_mut().flat_map(|process| &mut process.log.entries);
        let is_wild = |entry: &&mut Entry| {
            !entry.cancelled && matches!(entry.action, Action::Recv { from: None, .. })
        };
        let wildcards: Vec<_> = entries.filter(is_wild).collect();
        let are_all_null = self.excess + wildcards.len() as i64 == 0;
        let null_sources = !are_all_null && self.excess < 0;
        self.job.repair(Losses { null_sources, pending_receives: true, ..Losses::default() });
        if are_all_null {
            let what = "receives from -1 that no send is left for are from the null process, or posted in vain";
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
        let is_stuck =
            self.creations.values().chain(self.halves.values()).any(|waiting| !waiting.is_empty());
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
            Action::EmptyCollective => {
                self.job.ignore("calls of collectives with a count of 0, which return at once", 1)
            }
            Action::Boundary => self.job.rank(rank).at(position).boundary(),
            Action::Undescribed => {
                self.job.ignore("requests that never complete, and so are not described", 1)
            }
            Action::Send { scope, to, tag, bytes, mode } => {
                let comm = self.comm(rank, process, scope)?;
                let message =
                    Message::to(self.peer(comm, rank, to)?, bytes).tag(tag).comm(comm).mode(mode);
                let mut program = self.job.rank(rank).at(position);
                request =
                    Some(if blocking { program.send(message) } else { program.isend(message) });
            }
            Action::Recv { scope, from, tag } => {
                let comm = self.comm(rank, process, scope)?;
                let source = from.map(|from| self.peer(comm, rank, from)).transpose()?;
                let selector = source.map_or(Selector::ANY_SOURCE, Selector::from).comm(comm);
                let selector = tag.map_or(selector.any_tag(), |tag| selector.tag(tag));
                let mut program = self.job.rank(rank).at(position);
                request =
                    Some(if blocking { program.recv(selector) } else { program.irecv(selector) });
            }
            Action::Remote { scope, access, target, bytes } => {
                let comm = self.comm(rank, process, scope)?;
                let target = self.peer(comm, rank, target)?;
                request = Some(self.job.rank(rank).at(position).iremote(access, target, bytes));
            }
            Action::Collective(scope, _) | Action::Across(scope, _) => {
                let comm = self.comm(rank, process, scope)?;
                let call = match (action, self.sides(comm, rank)) {
                    (Action::Across(_, across), Some(sides)) => across.call(sides, &mut self.job),
                    (Action::Collective(_, call), _) => (**call).clone(),
                    _ => return Err("the communicator has only one group".into()),
                };
                let call = call.comm(comm);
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
            Action::Describe { comm, size, member } => {
                self.guess(rank, process, comm, size, member)
            }
            Action::Free(comm) => {
                process.scopes.remove(&Scope::Comm(comm));
                process.refuted.remove(&comm);
            }
            Action::Expose { comm, window } => {
                let comm = self.comm(rank, process, comm)?;
                process.scopes.insert(Scope::Window(window), comm);
            }
            Action::Group(group, ref op) => {
                let mut groups = std::mem::take(&mut process.groups);
                groups.make(group, op, |scope, is_remote| {
                    let comm = self.comm(rank, process, scope)?;
                    let side = self
                        .sides(comm, rank)
                        .map(|it| if is_remote { it.remote() } else { it.local() });
                    let all = self.members(comm);
                    Ok(side.map_or(all.clone(), |side| {
                        all[side.start as usize..side.end as usize].into()
                    }))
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

    fn comm(&mut self, rank: Rank, process: &mut Process, scope: Scope) -> Parsed<CommId> {
        match (process.scopes.get(&scope).or(self.defined.get(&scope)), scope) {
            (Some(&comm), _) => Ok(comm),
            (None, Scope::Comm(handle)) => Err(format!(
                "no recorded call made communicator {handle}. DUMPI does not record MPI-3's, such as \
                 MPI_Comm_split_type and MPI_Comm_create_group; use `tracewind record`"
            )),
            (None, Scope::Window(handle)) => Err(format!("no recorded call made window {handle}")),
            (None, _) => {
                Ok(*process.scopes.entry(scope).or_insert(self.job.communicator(vec![rank])))
            }
        }
    }

    /// The rank of the job that `rank` means by `member`, which in an inter-communicator is a remote one.
    #[inline]
    fn peer(&self, comm: CommId, rank: Rank, member: u32) -> Parsed<Rank> {
        let peers = self.sides(comm, rank).map_or(0..self.job.size(comm), Sides::remote);
        let outside = || format!("there is no rank {member} in a communicator of {}", peers.len());
        peers
            .clone()
            .nth(member as usize)
            .and_then(|it| self.job.member(comm, it))
            .ok_or_else(outside)
    }

    fn members(&mut self, comm: CommId) -> Arc<[Rank]> {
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
