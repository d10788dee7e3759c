//! A program's requests. One of them can stand for several of the [`Log`]'s, as in an exchange.

use std::collections::VecDeque;
use std::ops::Range;

use ahash::AHashMap;

use super::communicators::View;
use super::record::MISSHAPEN;
use crate::error::Parsed;
use crate::mpi::{Action, Handle, Log, Status};

/// How a call issues its operation.
#[derive(Clone, Copy)]
pub(super) enum Issue {
    Blocking,
    Posted(i64),
    Persistent(i64),
}

impl Issue {
    pub(super) fn new(how: i64, request: i64) -> Parsed<Self> {
        match how {
            0 => Ok(Self::Blocking),
            1 => Ok(Self::Posted(request)),
            2 => Ok(Self::Persistent(request)),
            _ => Err(MISSHAPEN.into()),
        }
    }
}

struct Active {
    parts: Range<Handle>,
    view: View,
}

#[derive(Default)]
pub(super) struct Requests {
    /// A library may hand out one handle for several requests that are complete at birth.
    active: AHashMap<i64, VecDeque<Active>>,
    persistent: AHashMap<i64, (Vec<Action>, View)>,
    next_part: Handle,
}

impl Requests {
    pub(super) fn issue(&mut self, log: &mut Log, how: Issue, view: View, mut parts: Vec<Action>) {
        match how {
            Issue::Blocking if parts.len() == 1 => log.call(parts.remove(0)),
            Issue::Blocking => self.post(log, parts).for_each(|part| log.complete(part, None)),
            Issue::Posted(request) => {
                let parts = self.post(log, parts);
                self.active.entry(request).or_default().push_back(Active { parts, view });
            }
            Issue::Persistent(request) => drop(self.persistent.insert(request, (parts, view))),
        }
    }

    /// A handle for one operation that the caller posts.
    pub(super) fn part(&mut self) -> Handle {
        self.next_part += 1;
        self.next_part - 1
    }

    /// The same, as what `request` stands for.
    pub(super) fn part_of(&mut self, request: i64, view: View) -> Handle {
        let part = self.part();
        self.active.entry(request).or_default().push_back(Active { parts: part..part + 1, view });
        part
    }

    pub(super) fn start(&mut self, log: &mut Log, request: i64) -> Parsed<()> {
        let unknown = "no recorded call made the persistent request";
        let (parts, view) = self.persistent.get(&request).ok_or(unknown)?.clone();
        self.issue(log, Issue::Posted(request), view, parts);
        Ok(())
    }

    /// Ends a request with its status. An inactive one is no error, nor is one for file access.
    pub(super) fn complete(&mut self, log: &mut Log, [request, source, tag, cancelled]: [i64; 4]) {
        let Some(Active { parts, view }) = self.take(request) else { return };
        let status = Status {
            source: view.peer(source),
            tag: tag.try_into().ok(),
            cancelled: cancelled != 0,
        };
        // Libraries leave the status of a compound request undefined.
        let status = (parts.end - parts.start == 1).then_some(status);
        parts.for_each(|part| log.complete(part, status));
    }

    pub(super) fn cancel(&mut self, log: &mut Log, request: i64) {
        let oldest = self.active.get(&request).and_then(VecDeque::front);
        oldest.into_iter().flat_map(|it| it.parts.clone()).for_each(|part| log.cancel(part));
    }

    pub(super) fn free(&mut self, log: &mut Log, request: i64) {
        self.take(request).into_iter().flat_map(|it| it.parts).for_each(|part| log.free(part));
        self.persistent.remove(&request);
    }

    /// A probed message becomes a request.
    pub(super) fn rename(&mut self, message: i64, request: i64) {
        if let Some(active) = self.take(message) {
            self.active.entry(request).or_default().push_back(active);
        }
    }

    fn post(&mut self, log: &mut Log, parts: Vec<Action>) -> Range<Handle> {
        let first = self.next_part;
        parts.into_iter().for_each(|action| log.post(self.part(), action));
        first..self.next_part
    }

    fn take(&mut self, request: i64) -> Option<Active> {
        self.active.get_mut(&request)?.pop_front()
    }
}
