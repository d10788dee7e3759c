//! Ties each wait to the record that it names, which may come before or after it in the file.

use ahash::AHashMap;
use tracewind_workload::{Builder, Rank, Request};

use crate::error::Parsed;

/// What the lines so far have said of an id.
#[derive(Clone, Copy, Default)]
enum Slot {
    #[default]
    Unknown,
    /// This wait names it, and its record is yet to come.
    Expected(Request),
    /// A record of this task that is no message.
    Marker(Rank),
    /// A send that nobody has waited for.
    Sent(Request),
    Received {
        from: Rank,
        by: Rank,
    },
}

/// The point-to-point records, by id.
#[derive(Default)]
pub(super) struct Messages {
    /// Real ids count from 0 without gaps, in some order, and so need no hashing.
    pages: Vec<Box<[Slot]>>,
    /// The ids that lay too far beyond the pages when they were first met.
    sparse: AHashMap<u64, Slot>,
    /// How many records there are.
    pub(super) count: usize,
}

impl Messages {
    const PAGE: usize = 4096;

    /// Adds a record of `task`: a send, or else a marker.
    pub(super) fn add(
        &mut self,
        job: &mut Builder,
        id: u64,
        task: Rank,
        send: Option<Request>,
    ) -> Parsed<()> {
        self.count += 1;
        let slot = self.slot(id);
        match std::mem::replace(slot, send.map_or(Slot::Marker(task), Slot::Sent)) {
            Slot::Unknown => Ok(()),
            Slot::Expected(arrival) => self.wait(job, id, arrival),
            _ => Err(format!("an earlier line has id {id} already")),
        }
    }

    /// Makes `arrival` the wait for a record. A second wait, or one for a marker, ends at once.
    pub(super) fn wait(&mut self, job: &mut Builder, id: u64, arrival: Request) -> Parsed<()> {
        let (slot, task) = (self.slot(id), arrival.rank());
        match *slot {
            Slot::Unknown => *slot = Slot::Expected(arrival),
            Slot::Sent(send) => {
                job.link(send, arrival);
                *slot = Slot::Received { from: send.rank(), by: task };
            }
            Slot::Expected(first) if first.rank() == task => job.cancel(arrival),
            Slot::Marker(owner) | Slot::Received { by: owner, .. } if owner == task => {
                job.cancel(arrival)
            }
            Slot::Marker(_) => {
                return Err(format!("task {task} waits for {id}, which is another task's marker"));
            }
            _ => return Err(format!("task {task} waits for {id}, as another task does")),
        }
        Ok(())
    }

    /// The task that has a record with this id, so far.
    pub(super) fn sender(&mut self, id: u64) -> Option<Rank> {
        match *self.slot(id) {
            Slot::Unknown | Slot::Expected(_) => None,
            Slot::Sent(send) => Some(send.rank()),
            Slot::Marker(task) | Slot::Received { from: task, .. } => Some(task),
        }
    }

    #[inline]
    fn slot(&mut self, id: u64) -> &mut Slot {
        // The bound keeps the pages in proportion to the file, whatever its ids.
        let is_near = id < 16 * (self.count + Self::PAGE) as u64;
        if !is_near || self.sparse.contains_key(&id) {
            return self.sparse.entry(id).or_default();
        }
        let (page, at) = (id as usize / Self::PAGE, id as usize % Self::PAGE);
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, || vec![Slot::Unknown; Self::PAGE].into());
        }
        &mut self.pages[page][at]
    }
}
