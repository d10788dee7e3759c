//! What the records of OpenSHMEM calls mean.

use tracewind_workload::{Access, Bytes};

use super::calls::Process;
use super::communicators::Communicators;
use super::record::{self, Kind, MISSHAPEN, Record, natural, size};
use super::waits::{Event, Links};
use crate::error::Parsed;
use crate::mpi::{Action, Recording, Scope};

/// All PEs expose their memory to all.
const MEMORY: Scope = Scope::World;

impl Process {
    pub(super) fn shmem(
        &mut self,
        record: &Record,
        recording: &mut Recording,
        communicators: &mut Communicators,
        links: &Links,
    ) -> Parsed<()> {
        let event = Event { rank: self.rank, position: record.position };
        match (record.kind, record.numbers) {
            (Kind::ShmemAccess, &[access, waits, target, bytes, ..]) => {
                let (access, target, bytes) =
                    (record::access(access)?, natural(target)?, size(bytes)?);
                let action = Action::Remote { scope: MEMORY, access, target, bytes };
                self.remote(action, waits != 0, links.awaiting(event).map(|_| event));
            }
            (Kind::ShmemQuiet, []) => self.log.flush(Some(MEMORY), None),
            (Kind::ShmemWait, _) => {}
            (Kind::ShmemLock, [0, _]) => {
                if let Some(next) = links.awaiting(event) {
                    let (access, target, bytes) = (Access::ActiveMessage, next.0, Bytes(8));
                    let action = Action::Remote { scope: MEMORY, access, target, bytes };
                    self.remote(action, true, Some(event));
                }
            }
            (Kind::ShmemLock, [_, _]) => {
                recording.job.assume("a lock lives on PE 0, and is taken in the recorded order", 1);
                let (access, bytes) = (Access::Atomic, Bytes(8));
                self.remote(Action::Remote { scope: MEMORY, access, target: 0, bytes }, true, None);
            }
            (Kind::ShmemCollective, &[first, stride, size, ref call @ ..]) => {
                let scope = communicators.active_set([first, stride, size], recording)?;
                self.log.call(Action::Collective(scope, record::collective(call)?));
            }
            _ => return Err(MISSHAPEN.into()),
        }
        links.awaited(event).iter().for_each(|write| self.log.call(Action::Watch(write.key())));
        Ok(())
    }

    /// One that the call does not wait for ends at the next quiet.
    fn remote(&mut self, action: Action, waits: bool, awaited_as: Option<Event>) {
        let part = waits.then(|| self.requests.part());
        match part {
            Some(part) => self.log.post(part, action),
            None => self.log.access(None, action),
        }
        awaited_as.into_iter().for_each(|event| self.log.call(Action::Watched(event.key())));
        part.into_iter().for_each(|part| self.log.complete(part, None));
    }
}
