//! A rank's communications between their start and the wait for them.

use super::instants::Kept;
use super::table::OpTable;
use super::{Awaited, Instant, Instants};
use crate::ids::OpId;

#[derive(Clone, Copy)]
enum Request {
    /// It has started, at this instant if the runtime needs to know.
    Pending(Option<Kept>),
    /// The same, and the rank waits for it.
    Blocking(Option<Kept>),
    /// It ends at this instant, and may not have started yet.
    Ended(Awaited, Kept),
}

/// What a rank finds when it waits for an operation.
pub(super) enum Found {
    /// It ended as it started.
    Nothing,
    Pending,
    /// The instant is the finder's to free.
    Ended(Awaited, Kept),
}

#[derive(Default)]
pub(super) struct Requests(OpTable<Request>);

impl Requests {
    /// Notes an operation that did not end as it started.
    #[inline(always)]
    pub(super) fn open<I: Instant>(&mut self, op: OpId, start: Option<&I>, all: &mut Instants<I>) {
        if let entry @ None = self.0.entry(op) {
            *entry = Some((op, Request::Pending(start.map(|start| all.keep(start)))));
        }
    }

    /// The same, and begins to wait for it.
    #[inline(always)]
    pub(super) fn open_and_wait<I: Instant>(
        &mut self,
        op: OpId,
        start: Option<&I>,
        all: &mut Instants<I>,
    ) -> Found {
        let entry = self.0.entry(op);
        if let Some((_, Request::Ended(awaited, end))) = entry.take() {
            return Found::Ended(awaited, end);
        }
        *entry = Some((op, Request::Blocking(start.map(|start| all.keep(start)))));
        Found::Pending
    }

    /// Begins to wait for an operation that has started.
    #[inline(always)]
    pub(super) fn wait(&mut self, op: OpId) -> Found {
        let Some(request) = self.0.get(op) else { return Found::Nothing };
        let entry = self.0.entry(op);
        match request {
            Request::Ended(awaited, end) => {
                *entry = None;
                Found::Ended(awaited, end)
            }
            Request::Pending(start) | Request::Blocking(start) => {
                *entry = Some((op, Request::Blocking(start)));
                Found::Pending
            }
        }
    }

    /// Notes an operation's end for later or, if the rank waits for it, returns what is kept of its start.
    #[inline(always)]
    pub(super) fn complete<I: Instant>(
        &mut self,
        op: OpId,
        awaited: Awaited,
        end: &I,
        all: &mut Instants<I>,
    ) -> Option<Option<Kept>> {
        let entry = self.0.entry(op);
        match entry.take() {
            Some((_, Request::Blocking(start))) => return Some(start),
            Some((_, Request::Pending(Some(kept)) | Request::Ended(_, kept))) => all.free(kept),
            Some((_, Request::Pending(None))) | None => {}
        }
        *entry = Some((op, Request::Ended(awaited, all.keep(end))));
        None
    }

    /// If it has started and its end is not known, what is kept of its start.
    #[inline]
    pub(super) fn pending(&self, op: OpId) -> Option<Option<Kept>> {
        match self.0.get(op)? {
            Request::Pending(start) | Request::Blocking(start) => Some(start),
            Request::Ended(..) => None,
        }
    }

    /// The first operation that the rank waits for.
    pub(super) fn first_blocking(&self) -> Option<OpId> {
        self.0.iter().filter(|(_, it)| matches!(it, Request::Blocking(_))).map(|(op, _)| op).min()
    }

    /// Frees what a program has left that has ended.
    pub(super) fn clear<I: Instant>(&mut self, all: &mut Instants<I>) {
        for (_, request) in std::mem::take(&mut self.0).iter() {
            match request {
                Request::Pending(kept) | Request::Blocking(kept) => {
                    kept.into_iter().for_each(|it| all.free(it))
                }
                Request::Ended(_, kept) => all.free(kept),
            }
        }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, op: OpId) {
        self.0.prefetch(op);
    }
}
