//! What the records of MPI's one-sided calls mean.

use ahash::AHashMap;
use tracewind_workload::{Access, Bytes, Call, Rank};

use super::Job;
use super::communicators::group;
use super::process::Process;
use super::record::{self, Kind, MISSHAPEN, choose, size};
use crate::error::Parsed;
use crate::mpi::{Action, GroupOp, Handle, Scope};
use crate::waits::{Mode, Region, Space};

/// The group of all ranks.
const EVERYBODY: Handle = 0;
/// Libraries copy a put of up to about this size, so that its buffer is free at once.
pub(super) const COPIED: Bytes = Bytes(8 << 10);

#[derive(Clone, Copy)]
struct Window {
    /// Its short puts, and apart from them all other accesses, since a local flush waits only for those.
    halves: [Handle; 2],
    comm: Scope,
    space: Space,
}

/// One rank's windows.
#[derive(Default)]
pub(super) struct Windows {
    open: AHashMap<i64, Window>,
    /// How many it has made on each communicator.
    made: AHashMap<Scope, u32>,
    /// Per window, the group that it accesses (`true`) or is exposed to.
    epochs: AHashMap<(Handle, bool), Handle>,
    handles: Handle,
    /// The length of the log after the latest flush that had nothing to end.
    idle_flush: Option<usize>,
}

impl Windows {
    fn handle(&mut self) -> Handle {
        self.handles += 1;
        self.handles
    }
}

impl Process {
    pub(super) fn one_sided(&mut self, kind: Kind, numbers: &[i64], job: &mut Job) -> Parsed<()> {
        if let Kind::Window | Kind::Fence | Kind::Epoch = kind {
            self.memory.interrupt();
        }
        match (kind, numbers) {
            (Kind::Window, &[comm, handle, ref unit @ ..]) => {
                let (comm, halves) =
                    (self.view(comm)?.scope, [(); 2].map(|()| self.windows.handle()));
                let made = self.windows.made.entry(comm).or_default();
                *made += 1;
                let window = Window { halves, comm, space: job.communicators.space(comm, *made) };
                self.windows.open.insert(handle, window);
                unit.iter().for_each(|&unit| job.history.set_unit(self.own(window), unit));
                halves
                    .into_iter()
                    .for_each(|window| self.log.call(Action::Expose { comm, window }));
                self.log.call(Action::Group(EVERYBODY, GroupOp::Of(Scope::World).into()));
                self.synchronise(window);
            }
            (Kind::Access, &[how, request, window, access, target, bytes, ref rest @ ..]) => {
                let Ok(target) = target.try_into() else { return Ok(()) };
                let (access, window) = (record::access(access)?, self.window(window)?);
                let region =
                    Region { space: window.space, home: self.target(window, target, job)? };
                let is_copied = access == Access::Put && size(bytes)? <= COPIED;
                let scope = Scope::Window(window.halves[usize::from(!is_copied)]);
                let (entry, request) = (self.log.next_entry(), (how != 0).then_some(request));
                self.memory.requests.extend(request);
                let action = Action::Remote { scope, access, target, bytes: size(bytes)? };
                // The request of a put only says that its buffer is free.
                self.log.access(request.filter(|_| !is_copied).map(|it| it as Handle), action);
                self.accessed(entry, access, region, rest, job)?;
            }
            (Kind::Flush, &[window, target, local, ref returned @ ..]) => {
                let (window, target) = (self.window(window)?, target.try_into().ok());
                let before = self.log.next_entry();
                self.flush(&window.halves[usize::from(local != 0)..], target);
                let is_idle = self.log.next_entry() == before;
                if let &[returned] = returned {
                    let lock = self.lock_of(window, target, job)?;
                    self.flushed(window.space, lock.unwrap_or(-1), returned);
                    // A loop that flushes nothing again and again only keeps the library going while it reads its window.
                    if is_idle && lock.is_none_or(|lock| lock == i64::from(self.rank.0)) {
                        if self.windows.idle_flush == Some(before) {
                            let region = self.own(window);
                            self.memory.polls.refresh(self.log.mark(), region, returned, false);
                        }
                        self.windows.idle_flush = Some(self.log.next_entry());
                    }
                }
            }
            (Kind::Sync, &[window, ended, count]) => {
                let region = self.own(self.window(window)?);
                self.memory.polls.refresh(self.log.mark(), region, ended, count > 1);
            }
            (Kind::Lock, &[window, target, mode, asked, returned]) => {
                let (window, target) = (self.window(window)?, target.try_into().ok());
                let (lock, first) = (self.lock_of(window, target, job)?, self.log.next_entry());
                if let Some(target) = target.filter(|_| lock != Some(self.rank.0.into())) {
                    let (scope, access) = (Scope::Window(window.halves[1]), Access::Atomic);
                    let entries =
                        self.log.begin([Action::Remote { scope, access, target, bytes: Bytes(0) }]);
                    self.log.end(entries);
                }
                self.locked(
                    window.space,
                    lock,
                    choose(&[Mode::Shared, Mode::Exclusive], mode)?,
                    first,
                    [asked, returned],
                );
            }
            (Kind::Unlock, &[window, target, entered, returned]) => {
                let (window, target) = (self.window(window)?, target.try_into().ok());
                self.flush(&window.halves, target);
                let (lock, region) = (self.lock_of(window, target, job)?, self.own(window));
                // An empty epoch on its own window is there for the rank's loads and stores.
                if let Some(held) = self.memory.locks.get_mut(&(window.space, lock))
                    && (lock, held.accesses) == (Some(self.rank.0.into()), 0)
                {
                    held.accesses = 1;
                    self.memory.polls.refresh(self.log.mark(), region, entered, false);
                }
                self.unlocked(window.space, lock, [entered, returned], false);
            }
            (Kind::Fence, &[window]) => {
                let window = self.window(window)?;
                self.flush(&window.halves, None);
                self.synchronise(window);
            }
            (Kind::Epoch, &[window, is_origin, ref members @ ..]) => {
                self.epoch(self.window(window)?.halves, is_origin != 0, members)?
            }
            _ => return Err(MISSHAPEN.into()),
        }
        Ok(())
    }

    fn window(&self, window: i64) -> Parsed<Window> {
        Ok(*self.windows.open.get(&window).ok_or("no recorded call made its window")?)
    }

    fn own(&self, window: Window) -> Region {
        Region { space: window.space, home: self.rank }
    }

    fn target(&self, window: Window, member: u32, job: &Job) -> Parsed<Rank> {
        let rank = job.recording.rank_of(self.rank, window.comm, member);
        rank.ok_or_else(|| format!("the window has no rank {member}"))
    }

    /// A window's locks are numbered by the ranks that they guard.
    fn lock_of(&self, window: Window, member: Option<u32>, job: &Job) -> Parsed<Option<i64>> {
        member.map(|member| Ok(self.target(window, member, job)?.0.into())).transpose()
    }

    fn synchronise(&mut self, window: Window) {
        self.block(vec![Action::Collective(
            Scope::Window(window.halves[0]),
            Call::barrier().into(),
        )]);
    }

    fn flush(&mut self, halves: &[Handle], target: Option<u32>) {
        halves.iter().for_each(|&half| self.log.flush(Some(Scope::Window(half)), target));
    }

    /// Post, start, complete and wait. The two that open an epoch have its members.
    fn epoch(&mut self, halves: [Handle; 2], is_origin: bool, mut members: &[i64]) -> Parsed<()> {
        let (window, opens) = (halves[0], !members.is_empty());
        let group = if opens {
            let run = |rank: Rank| [rank.0.into(), rank.0.into(), 1];
            let runs = group(&mut members)?.into_iter().map(run).collect();
            let group = self.windows.handle();
            self.log.call(Action::Group(group, GroupOp::Include(EVERYBODY, runs).into()));
            self.windows.epochs.insert((window, is_origin), group);
            group
        } else {
            if is_origin {
                self.flush(&halves, None);
            }
            self.windows
                .epochs
                .remove(&(window, is_origin))
                .ok_or("it closes an epoch that is not open")?
        };
        self.log.call(if is_origin == opens {
            Action::Await { window, group, opens }
        } else {
            Action::Signal { window, group, opens }
        });
        Ok(())
    }
}
