//! A rank's communications between their start and the wait for them.

use super::table::OpTable;
use super::{Awaited, Instant};
use crate::ids::OpId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It has started at the request's instant.
    Pending,
    /// The same, and the rank waits for it.
    Blocking,
    /// It ends at the request's instant, and may not have started yet.
    Ended(Awaited),
}

/// What a rank finds when it waits for an operation.
pub(super) enum Found<'a, I> {
    /// It ended as it started.
    Nothing,
    Pending,
    Ended(Awaited, &'a I),
}

pub(super) struct Requests<I>(OpTable<State, I>);

impl<I> Default for Requests<I> {
    fn default() -> Self {
        Self(OpTable::default())
    }
}

impl<I: Instant> Requests<I> {
    /// Notes an operation that did not end as it started.
    #[inline(always)]
    pub(super) fn open(&mut self, op: OpId, start: &I) {
        if self.0.find(op).is_none() {
            self.0.insert(op, State::Pending, start);
        }
    }

    /// Begins to wait for an operation that has started.
    #[inline(always)]
    pub(super) fn wait(&mut self, op: OpId) -> Found<'_, I> {
        let Some(place) = self.0.find(op) else { return Found::Nothing };
        match self.0.state(place) {
            State::Ended(awaited) => Found::Ended(awaited, self.0.remove(place)),
            _ => {
                self.0.set_state(place, State::Blocking);
                Found::Pending
            }
        }
    }

    /// Notes an operation's end for later or, if the rank waits for it, returns its start.
    #[inline(always)]
    pub(super) fn complete(&mut self, op: OpId, awaited: Awaited, end: &I) -> Option<&I> {
        match self.0.find(op) {
            Some(place) if self.0.state(place) == State::Blocking => {
                return Some(self.0.remove(place));
            }
            Some(place) => self.0.set(place, State::Ended(awaited), end),
            None => self.0.insert(op, State::Ended(awaited), end),
        }
        None
    }

    #[inline]
    pub(super) fn pending_since(&self, op: OpId) -> Option<&I> {
        let place = self.0.find(op)?;
        (!matches!(self.0.state(place), State::Ended(_))).then(|| self.0.instant(place))
    }

    /// The first operation that the rank waits for.
    pub(super) fn first_blocking(&self) -> Option<OpId> {
        self.0.iter().filter(|&(_, state)| state == State::Blocking).map(|(op, _)| op).min()
    }
}
