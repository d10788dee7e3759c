//! What a graph has yet to do, by the time at which it became possible.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use super::Awaited;
use super::instants::Kept;
use crate::ids::OpId;
use crate::units::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Start,
    /// A receive's message has come.
    TakeIn,
}

/// The last thing that the rank waited for on the way to some instant.
pub(super) type After = (Awaited, OpId);

/// When something became possible. The instant may be shared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ready {
    pub(super) time: Time,
    pub(super) at: Kept,
    pub(super) after: After,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Task {
    pub(super) op: OpId,
    pub(super) stage: Stage,
    pub(super) ready: Ready,
}

/// The task whose turn comes first is the greatest. Ties go by the operations' order in the trace.
impl Ord for Task {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.ready.time, other.op).cmp(&(self.ready.time, self.op))
    }
}

impl PartialOrd for Task {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Default)]
pub(super) struct Tasks {
    /// Most tasks come in order, and need no heap. That holds nothing once this is empty.
    in_order: VecDeque<Task>,
    others: BinaryHeap<Task>,
}

impl Tasks {
    #[inline(always)]
    pub(super) fn push(&mut self, task: Task) {
        if self.in_order.back().is_none_or(|last| *last >= task) {
            self.in_order.push_back(task);
        } else {
            self.others.push(task);
        }
    }

    #[inline]
    pub(super) fn first_time(&self) -> Option<Time> {
        let first = self.in_order.front()?.ready.time;
        Some(self.others.peek().map_or(first, |other| first.min(other.ready.time)))
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Task> {
        let first = self.in_order.front()?;
        if self.others.peek().is_some_and(|other| other > first) {
            return self.others.pop();
        }
        let task = self.in_order.pop_front();
        // Starting at the front again keeps to few cache lines.
        if self.in_order.is_empty() {
            self.in_order.clear();
        }
        task
    }

    #[inline(always)]
    pub(super) fn prefetch(&self) {
        let first = self.in_order.as_slices().0;
        crate::hints::prefetch(first, 0);
        crate::hints::prefetch(first, first.len());
    }
}
