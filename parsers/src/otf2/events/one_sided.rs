//! The events of one-sided operations, their epochs and their locks.

use ahash::AHashMap;
use tracewind_workload::{Access, Bytes, Time};

use super::Process;
use crate::error::Parsed;
use crate::mpi::{Action, GroupOp, Handle, Scope};
use crate::otf2::definitions::{Context, Mapped};
use crate::otf2::kinds::*;
use crate::otf2::stream::Fields;
use crate::waits::{CRITICAL, Event, Holding, Instant, Mode, Space};

/// The type of a lock that others may hold too.
const SHARED: u8 = 1;

/// A window, and one of its locks or all.
type Lock = (Space, Option<i64>);

#[derive(Default)]
pub(super) struct Locks {
    /// What the call in progress does: it takes a lock in some mode, or gives it up.
    changing: Option<(Lock, Option<Mode>)>,
    held: AHashMap<Lock, Held>,
}

struct Held {
    mode: Mode,
    asked: Instant,
    /// When the call that asked for it returned, on the shared clock and the rank's own, and the entry there.
    taken: (Instant, Time, usize),
}

impl Process<'_> {
    pub(super) fn one_sided(&mut self, kind: u8, mut fields: Fields) -> Parsed<()> {
        match kind {
            RMA_COLLECTIVE_END => {
                let (operation, _level) = (fields.byte()?, fields.packed()?);
                let context = self.context(Scope::Window(self.window(&mut fields)?));
                // A SHMEM barrier completes the puts to every window.
                let flushed = context.as_ref().ok().filter(|_| !self.call.starts_with("shmem_"));
                self.log.flush(flushed.map(|context| context.scope), None);
                let action = self.collective(operation, context, fields.several()?)?;
                self.log.call(action);
            }
            RMA_GROUP_SYNC => {
                let (_level, window) = (fields.packed()?, self.window(&mut fields)?);
                self.epoch(window, self.local.global(Mapped::Group, fields.packed()?))?;
            }
            RMA_REQUEST_LOCK | RMA_ACQUIRE_LOCK | RMA_RELEASE_LOCK => self.lock(kind, fields)?,
            PUT | GET | ATOMIC => self.access(kind, fields)?,
            _ => {
                let handle = handle(self.window(&mut fields)?, fields.packed()?);
                // A SHMEM put returns once its buffer is free; a quiet or a barrier waits for the rest.
                let is_put = self.call.starts_with("shmem_")
                    && (self.call.contains("put") || self.call.ends_with("_p"));
                // Score-P gives all accesses to a target one number, and completes it once.
                for _ in 0..self.accesses.remove(&handle).unwrap_or(0) {
                    match kind {
                        RMA_COMPLETE_BLOCKING if is_put => self.log.free(handle),
                        _ => self.log.complete(handle, None),
                    }
                }
            }
        }
        Ok(())
    }

    fn window(&self, fields: &mut Fields) -> Parsed<Handle> {
        Ok(self.local.global(Mapped::Window, fields.packed()?))
    }

    fn target(&self, window: Handle, fields: &mut Fields) -> Parsed<(Context, Option<u32>)> {
        let context = self.context(Scope::Window(window))?;
        Ok((context, self.peer(context, fields.packed()?)?))
    }

    fn access(&mut self, kind: u8, mut fields: Fields) -> Parsed<()> {
        let window = self.window(&mut fields)?;
        let (context, target) = self.target(window, &mut fields)?;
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
            let handle = handle(window, fields.packed()?);
            *self.accesses.entry(handle).or_default() += 1;
            let action =
                Action::Remote { scope: context.scope, access, target, bytes: Bytes(bytes) };
            self.log.access(Some(handle), action);
        }
        Ok(())
    }

    /// A post, start, complete or wait, with the group that it names.
    fn epoch(&mut self, window: Handle, group: Handle) -> Parsed<()> {
        let context = self.context(Scope::Window(window))?;
        let action = match self.call {
            "MPI_Win_post" => Action::Signal { window, group, opens: true },
            "MPI_Win_start" => Action::Await { window, group, opens: true },
            "MPI_Win_complete" => {
                self.log.flush(Some(context.scope), None);
                Action::Signal { window, group, opens: false }
            }
            "MPI_Win_wait" | "MPI_Win_test" => Action::Await { window, group, opens: false },
            _ => Action::Nothing,
        };
        match self.archive.global.ranks_of(group).filter(|_| !matches!(action, Action::Nothing)) {
            // On a window of the rank's own, there is nobody else to wait for.
            Some(_) if context.comm.is_none() => {}
            Some(ranks) => {
                self.log.call(Action::Group(group, GroupOp::Listed(ranks.into()).into()));
                self.log.call(action);
            }
            None => self
                .job
                .recording
                .job
                .assume("a synchronisation with an unknown group holds nobody up", 1),
        }
        Ok(())
    }

    fn lock(&mut self, kind: u8, mut fields: Fields) -> Parsed<()> {
        let window = self.window(&mut fields)?;
        let ((context, target), id) = (self.target(window, &mut fields)?, fields.packed()?);
        // A lock of MPI guards a target. One of SHMEM is known by its address, and guards no memory.
        let is_of_mpi = !self.call.starts_with("shmem_");
        let lock =
            (Space(window as u32), if is_of_mpi { target.map(i64::from) } else { Some(id as i64) });
        let mode = if kind == RMA_RELEASE_LOCK {
            self.log.flush(is_of_mpi.then_some(context.scope), target.filter(|_| is_of_mpi));
            None
        } else {
            Some(if fields.byte()? == SHARED { Mode::Shared } else { Mode::Exclusive })
        };
        self.job.waits_for_others |= mode == Some(Mode::Exclusive);
        self.locks.changing = context.comm.map(|_| (lock, mode));
        Ok(())
    }

    /// A call returns, which may have taken a lock or given one up.
    pub(super) fn end_locking(&mut self) {
        let Some((lock, mode)) = self.locks.changing.take() else { return };
        let instant = |ticks| self.main.local.instant(ticks, self.archive.global.ticks_per_second);
        let (entered, returned) =
            (instant(self.entered), instant(self.ticks.unwrap_or_default().1));
        let entry = self.log.mark();
        if let Some(mode) = mode {
            self.locks
                .held
                .insert(lock, Held { mode, asked: entered, taken: (returned, self.now(), entry) });
        } else if let Some(Held { mode, asked, taken }) = self.locks.held.remove(&lock) {
            self.job.history.hold(Holding {
                space: lock.0,
                lock: lock.1,
                mode,
                asked: Some(asked),
                waits: vec![(taken.0, taken.2), (returned, entry)],
                released: (entered, Event { rank: self.rank, entry }),
                is_long: self.call.starts_with("shmem_")
                    || self.time(self.entered) - taken.1 >= CRITICAL,
            });
        }
    }
}

/// One-sided operations are numbered for each window, and apart from requests.
fn handle(window: Handle, id: u64) -> Handle {
    id ^ window << 44 ^ 1 << 63
}
