//! What the records of OpenSHMEM calls mean.

use tracewind_workload::{Access, Bytes, Rank};

use super::Job;
use super::process::Process;
use super::record::{self, Kind, MISSHAPEN, natural, size};
use super::windows::COPIED;
use crate::error::Parsed;
use crate::mpi::{Action, Scope};
use crate::waits::{Mode, Region, Space, Test, Wait, Word};

/// All PEs expose their memory to all.
const PES: Scope = Scope::World;
const SYMMETRIC: Space = Space(0);
/// How a put waits that returns once its source can be used again.
const FOR_SOURCE: i64 = 2;

impl Process {
    pub(super) fn shmem(&mut self, kind: Kind, numbers: &[i64], job: &mut Job) -> Parsed<()> {
        if !matches!(kind, Kind::ShmemAccess | Kind::ShmemQuiet) {
            self.memory.interrupt();
        }
        match (kind, numbers) {
            (Kind::ShmemAccess, &[access, waits, target, bytes, ref rest @ ..]) => {
                let (access, target, entry) =
                    (record::access(access)?, natural(target)?, self.log.next_entry());
                if target >= job.recording.job.ranks() {
                    return Err(format!("the job has no PE {target}"));
                }
                let waits = if waits == FOR_SOURCE { size(bytes)? > COPIED } else { waits != 0 };
                self.remote(access, target, size(bytes)?, waits);
                self.accessed(
                    entry,
                    access,
                    Region { space: SYMMETRIC, home: Rank(target) },
                    rest,
                    job,
                )?;
            }
            (Kind::ShmemQuiet, []) => self.log.flush(Some(PES), None),
            (
                Kind::ShmemWait,
                &[ended, offset, width @ 1..=8, signed, outcomes, operand, before, after],
            ) => {
                let word =
                    Word { region: Region { space: SYMMETRIC, home: self.rank }, offset, width };
                let test = Test { outcomes, operand, signed: signed != 0 };
                job.history.wait(Wait { event: self.mark(), ended, word, test, before, after });
            }
            // No time is recorded, but the next holder took the lock later than this one did.
            (Kind::ShmemLock, &[0, lock]) => {
                let taken =
                    self.memory.locks.get(&(SYMMETRIC, Some(lock))).map_or(0, |held| held.asked);
                self.unlocked(SYMMETRIC, Some(lock), [taken; 2], true);
            }
            (Kind::ShmemLock, &[taken, lock]) => {
                job.recording
                    .job
                    .assume("a lock lives on PE 0, and is taken in the recorded order", 1);
                let first = self.log.next_entry();
                self.remote(Access::Atomic, 0, Bytes(8), true);
                self.locked(SYMMETRIC, Some(lock), Mode::Exclusive, first, [taken; 2]);
            }
            (Kind::ShmemCollective, &[first, log_stride @ 0..31, size, ref call @ ..]) => {
                self.join([first, 1 << log_stride, size], call, job)?
            }
            (Kind::TeamCollective, &[first, stride, size, ref call @ ..]) => {
                self.join([first, stride, size], call, job)?
            }
            _ => return Err(MISSHAPEN.into()),
        }
        Ok(())
    }

    /// One that the call does not wait for ends at the next quiet.
    fn remote(&mut self, access: Access, target: u32, bytes: Bytes, waits: bool) {
        let action = Action::Remote { scope: PES, access, target, bytes };
        if waits {
            let entries = self.log.begin([action]);
            self.log.end(entries);
        } else {
            self.log.access(None, action);
        }
    }

    fn join(&mut self, set: [i64; 3], call: &[i64], job: &mut Job) -> Parsed<()> {
        let scope = job.communicators.active_set(set, &mut job.recording)?;
        self.block(vec![Action::Collective(scope, record::collective(call)?)]);
        Ok(())
    }
}
