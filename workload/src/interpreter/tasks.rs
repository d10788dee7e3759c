//! What a graph has yet to do, by the time at which it became possible.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::{Awaited, Instant};
use crate::ids::OpId;
use crate::units::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Start,
    /// A receive's message has come.
    TakeIn,
}

/// When something became possible, and the last thing that the rank waited for on the way.
#[derive(Clone, Copy)]
pub(super) struct Ready<I> {
    pub(super) at: I,
    pub(super) after: (Awaited, OpId),
}

#[derive(Clone, Copy)]
pub(super) struct Task<I> {
    pub(super) op: OpId,
    pub(super) stage: Stage,
    pub(super) ready: Ready<I>,
}

/// A task's place in the order, and in the list.
type Key = (Time, OpId, u32);

/// Ties go by the operations' order in the trace.
pub(super) struct Tasks<I> {
    list: Vec<Task<I>>,
    free: Vec<u32>,
    /// Most tasks come in order, and need no heap.
    in_order: VecDeque<Key>,
    others: BinaryHeap<Reverse<Key>>,
}

impl<I: Instant> Tasks<I> {
    pub(super) fn new() -> Self {
        Self {
            list: Vec::new(),
            free: Vec::new(),
            in_order: VecDeque::new(),
            others: BinaryHeap::new(),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, task: Task<I>) {
        let place = self.free.pop().unwrap_or(self.list.len() as u32);
        let key = (task.ready.at.time(), task.op, place);
        match self.list.get_mut(place as usize) {
            Some(free) => *free = task,
            None => self.list.push(task),
        }
        if self.in_order.back().is_none_or(|last| *last <= key) {
            self.in_order.push_back(key);
        } else {
            self.others.push(Reverse(key));
        }
    }

    /// The heap holds nothing once the list in order is empty, as that had the greatest key.
    #[inline]
    pub(super) fn first_time(&self) -> Option<Time> {
        let first = self.in_order.front()?.0;
        Some(self.others.peek().map_or(first, |other| first.min(other.0.0)))
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Task<I>> {
        let first = self.in_order.front()?;
        let (.., place) = match self.others.peek() {
            Some(Reverse(other)) if other < first => self.others.pop()?.0,
            _ => self.in_order.pop_front()?,
        };
        self.free.push(place);
        Some(self.list[place as usize])
    }
}
