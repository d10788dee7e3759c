//! What the records of MPI's messages, collectives, requests and communicators mean.

use std::ops::Range;

use ahash::AHashMap;
use tracewind_workload::{Bytes, Call, CollectiveKind, SendMode, Share, Time};

use super::Job;
use super::communicators::View;
use super::process::Process;
use super::record::{self, Kind, MISSHAPEN, choose, natural, size, time};
use crate::error::Parsed;
use crate::mpi::{Action, Handle, NEIGHBOUR_TAG, Scope, Status, creation};

const ANY: i64 = -1;
/// What the root of a collective on an inter-communicator gives for its root.
const IS_ROOT: i64 = -1;
/// How an operation is issued.
const BLOCKING: i64 = 0;
const POSTED: i64 = 1;
const PERSISTENT: i64 = 2;

/// The CPU time that an operation's derived types take.
#[derive(Clone, Copy, Default)]
struct Packing {
    pack: Time,
    unpack: Time,
    /// The bytes that `unpack` is for, where fewer may come.
    room: i64,
    received: Option<i64>,
}

/// A rank's communicators, and what its requests have beside their operations.
pub(super) struct Calls {
    communicators: AHashMap<i64, View>,
    inter_communicators: AHashMap<Scope, View>,
    /// That of the next record.
    packing: Option<Packing>,
    packings: AHashMap<i64, Packing>,
    /// The entries of the latest call that has ended requests.
    latest_waits: Range<usize>,
}

impl Default for Calls {
    fn default() -> Self {
        let communicators = [(0, View::of(Scope::World)), (1, View::of(Scope::Own))].into();
        let (inter_communicators, packing, packings, latest_waits) = Default::default();
        Self { communicators, inter_communicators, packing, packings, latest_waits }
    }
}

impl Process {
    pub(super) fn two_sided(&mut self, kind: Kind, numbers: &[i64], job: &mut Job) -> Parsed<()> {
        if !matches!(kind, Kind::Complete | Kind::Received | Kind::TestedBefore) {
            self.memory.interrupt();
        }
        match (kind, numbers) {
            (Kind::Start, requests) => {
                requests.iter().try_for_each(|&request| self.start(request))?
            }
            (Kind::Complete, numbers) if numbers.len() % 4 == 0 => {
                let first = self.log.next_entry();
                numbers.as_chunks().0.iter().for_each(|&ended| self.complete(ended));
                if !numbers.is_empty() {
                    self.calls.latest_waits = first..self.log.next_entry();
                }
            }
            (Kind::TestedBefore, []) => {
                let what = "a request that is tested on after a test has ended it is waited for only at its later wait";
                let moved = self.log.postpone(std::mem::take(&mut self.calls.latest_waits));
                job.recording.job.assume(what, moved.into());
            }
            (Kind::Free, &[request, 0]) => {
                self.log.free(request as Handle);
                self.calls.packings.remove(&request);
                self.partitions.free(request);
            }
            (Kind::Free, &[request, 1]) => self.log.cancel(request as Handle),
            (Kind::Free, &[request, 2]) => self.log.fail_to_cancel(request as Handle),
            (Kind::Rename, &[old, new]) => {
                self.log.rename(old as Handle, new as Handle);
                let packing = self.calls.packing.take().or(self.calls.packings.remove(&old));
                self.set_packing(new, packing);
            }
            (Kind::Packing, &[pack, unpack, room]) => {
                self.calls.packing =
                    Some(Packing { pack: time(pack)?, unpack: time(unpack)?, room, received: None })
            }
            (Kind::Received, &[request, bytes]) => {
                self.calls.packings.entry(request).and_modify(|it| it.received = Some(bytes));
            }
            (Kind::Probe, &[comm, from, tag]) => {
                let view = self.view(comm)?;
                let from = view.peer(from).ok_or(MISSHAPEN)?;
                self.log.call(Action::Probe { scope: view.scope, from, tag: natural(tag)? });
            }
            (Kind::Detach, []) => self.log.detach(None),
            (Kind::Detach, &[comm]) => self.log.detach(Some(self.view(comm)?.scope)),
            (Kind::Forget, [comm]) => drop(self.calls.communicators.remove(comm)),
            (
                Kind::Messages | Kind::Neighbours | Kind::Collective,
                &[how, request, comm, ref rest @ ..],
            ) => {
                let mut view = self.view(comm)?;
                if how == PERSISTENT && !matches!(kind, Kind::Messages) {
                    view = job.communicators.persistent(self.rank, view, &mut job.recording)?;
                }
                let parts = self.operation(kind, view, rest, job)?;
                self.issue(how, request, parts)?;
            }
            (Kind::Communicator, &[how, request, makers, made, ref groups @ ..]) => {
                let parent = (makers != made).then(|| self.view(makers)).transpose()?;
                if !groups.is_empty() {
                    let parent = parent.map(|view| view.scope);
                    let view =
                        job.communicators.join(self.rank, parent, groups, &mut job.recording)?;
                    self.calls.communicators.insert(made, view);
                    self.calls.inter_communicators.extend(view.sides.map(|_| (view.scope, view)));
                }
                let parts = vec![Action::Collective(self.view(makers)?.scope, creation().into())];
                self.issue(how, request, parts)?;
            }
            _ => return Err(MISSHAPEN.into()),
        }
        Ok(())
    }

    pub(super) fn view(&self, comm: i64) -> Parsed<View> {
        let unknown = "no recorded call made its communicator; those of spawned or connected \
                       processes, and those that a library's extensions make, are not supported";
        Ok(*self.calls.communicators.get(&comm).ok_or(unknown)?)
    }

    /// An operation blocks, is posted, or is persistent.
    fn issue(&mut self, how: i64, request: i64, parts: Vec<Action>) -> Parsed<()> {
        let packing = self.calls.packing.take();
        let Packing { pack, unpack, .. } = packing.unwrap_or_default();
        match how {
            BLOCKING => {
                self.log.work(pack);
                self.block(parts);
                self.log.work(unpack);
                return Ok(());
            }
            POSTED => {
                self.log.work(pack);
                self.log.post_all(request as Handle, parts);
            }
            PERSISTENT => self.log.prepare_all(request as Handle, parts),
            _ => return Err(MISSHAPEN.into()),
        }
        self.set_packing(request, packing);
        Ok(())
    }

    fn set_packing(&mut self, request: i64, packing: Option<Packing>) {
        match packing {
            Some(packing) => drop(self.calls.packings.insert(request, packing)),
            None if self.calls.packings.is_empty() => {}
            None => drop(self.calls.packings.remove(&request)),
        }
    }

    fn start(&mut self, request: i64) -> Parsed<()> {
        self.log.work(self.calls.packings.get(&request).map_or(Time::ZERO, |packing| packing.pack));
        let is_known =
            self.partitions.start(request, &mut self.log) || self.log.activate(request as Handle);
        if is_known { Ok(()) } else { Err("no recorded call made the persistent request".into()) }
    }

    /// Ends a request with its status. An inactive one is no error, nor is one for file access.
    fn complete(&mut self, [request, source, tag, cancelled]: [i64; 4]) {
        let inter = &self.calls.inter_communicators;
        let scope = if inter.is_empty() { None } else { self.log.scope_of(request as Handle) };
        let view =
            scope.and_then(|scope| inter.get(&scope).copied()).unwrap_or(View::of(Scope::World));
        let status = Status {
            source: view.peer(source),
            tag: tag.try_into().ok(),
            cancelled: cancelled != 0,
        };
        let before = self.log.next_entry();
        self.log.complete(request as Handle, Some(status));
        if scope.is_some() || !self.memory.ends_access(request) {
            self.memory.interrupt();
        }
        if let Some(packing) = self.calls.packings.get_mut(&request)
            && self.log.next_entry() > before
        {
            let received =
                packing.received.take().filter(|&bytes| (0..packing.room).contains(&bytes));
            self.log.work(
                packing
                    .unpack
                    .scaled(received.map_or(1.0, |bytes| bytes as f64 / packing.room as f64)),
            );
        }
    }

    /// What a call that can block, be posted or be persistent consists of.
    fn operation(
        &self,
        kind: Kind,
        view: View,
        numbers: &[i64],
        job: &mut Job,
    ) -> Parsed<Vec<Action>> {
        match kind {
            Kind::Collective if view.sides.is_some() => Ok(vec![self.across(view, numbers, job)?]),
            Kind::Collective => {
                Ok(vec![Action::collective(view.scope, record::collective(numbers)?)])
            }
            Kind::Neighbours => {
                job.recording
                    .job
                    .assume("a neighbourhood collective is a message to each neighbour", 1);
                messages(view, numbers, NEIGHBOUR_TAG)
            }
            _ => messages(view, numbers, 0),
        }
    }

    /// A collective on an inter-communicator.
    fn across(&self, view: View, numbers: &[i64], job: &mut Job) -> Parsed<Action> {
        use CollectiveKind::*;
        let (kind, root, mut share) = record::collective_parts(numbers)?;
        let (sides, recording) = (view.sides.ok_or(MISSHAPEN)?, &mut job.recording);
        match (kind, &mut share) {
            (Barrier, _) => {}
            (_, Share::Unknown) => {
                let what = "the data of collectives on inter-communicators, which become barriers";
                recording.job.ignore(what, 1);
                return Ok(Action::Collective(view.scope, Call::barrier().into()));
            }
            (Broadcast | Reduce | Gather | Scatter, _) => {
                let (root, members) = match view.peer(root) {
                    Some(root) => (recording.rank_of(self.rank, view.scope, root), sides.local()),
                    None if root == IS_ROOT => (Some(self.rank), sides.remote()),
                    None => return Ok(Action::Nothing),
                };
                let root = root.ok_or("the root is not in the remote group")?;
                let scope = job.communicators.rooted(view.scope, root, members, recording)?;
                return Ok(Action::Collective(scope, record::call(kind, share).into()));
            }
            (Alltoall, Share::Each(sizes)) if sizes.len() == sides.remote().len() => {
                sizes.splice(
                    ..0,
                    sides.local().filter(|&own| own < sides.remote().start).map(|_| Bytes(0)),
                );
                sizes.resize(sides.all as usize, Bytes(0));
            }
            _ => {
                let what = "an allreduce, allgather or reduce-scatter between two groups runs among both together";
                recording.job.assume(what, 1);
            }
        }
        Ok(Action::Collective(view.scope, record::call(kind, share).into()))
    }
}

/// The receives, and then the sends.
fn messages(view: View, numbers: &[i64], first_tag: u32) -> Parsed<Vec<Action>> {
    let &[mode, sends, ref rest @ ..] = numbers else { return Err(MISSHAPEN.into()) };
    let mode = choose(&[SendMode::Standard, SendMode::Synchronous, SendMode::Buffered], mode)?;
    let split = rest.split_at_checked(natural::<usize>(sends)?.saturating_mul(3));
    let Some((sends, (receives, []))) = split.map(|(a, b)| (a.as_chunks().0, b.as_chunks())) else {
        return Err(MISSHAPEN.into());
    };
    let (scope, tag) = (view.scope, |tag| natural(tag).map(|tag: u32| tag | first_tag));
    let receives = receives.iter().map(|&[from, number]| match from {
        ..ANY => Ok(Action::Nothing),
        _ => Ok(Action::Recv { scope, from: view.peer(from), tag: tag(number).ok() }),
    });
    let sends = sends.iter().map(|&[to, number, bytes]| match view.peer(to) {
        None => Ok(Action::Nothing),
        Some(to) => Ok(Action::Send { scope, to, tag: tag(number)?, bytes: size(bytes)?, mode }),
    });
    receives.chain(sends).collect()
}
