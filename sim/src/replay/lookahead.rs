//! Asks for the memory of ranks and messages ahead of their events, on machines that outgrow the cache.

use super::message::Waiter;
use super::{Event, Replay};
use crate::slab::prefetch;

impl Replay<'_> {
    /// An event leads to a message, that to a rank, and that to an operation: one step for each batch.
    #[inline(never)]
    pub(super) fn prefetch(&self) {
        for event in self.nics.upcoming(4) {
            match event {
                Event::Delivered(label) | Event::Sent(label) => self.messages.prefetch(label),
                Event::Progress(running) => self.running.prefetch(running),
                _ => {}
            }
        }
        for (rank, _) in self.nics.upcoming(3).filter_map(|event| self.concerns(event)) {
            prefetch(&self.ranks, rank as usize);
        }
        for (rank, waiter) in self.nics.upcoming(2).filter_map(|event| self.concerns(event)) {
            let state = &self.ranks[rank as usize];
            let op = if let Waiter::Op(op) = waiter { op.0 } else { state.next_op };
            prefetch(state.ops, op as usize);
            prefetch(&state.states, op as usize);
            state.collective.iter().for_each(|&(_, running)| self.running.prefetch(running));
        }
    }

    #[inline]
    fn concerns(&self, event: Event) -> Option<(u32, Waiter)> {
        let local = |seat: u32| self.seats[seat as usize].local;
        match event {
            Event::Resume(rank) => Some((rank, Waiter::Nobody)),
            Event::Progress(running) => {
                self.running[running].as_ref().map(|part| (part.rank, Waiter::Nobody))
            }
            Event::Delivered(label) => {
                Some((local(self.messages[label].to), self.messages[label].target))
            }
            Event::Sent(label) => {
                Some((local(self.messages[label].from), self.messages[label].origin))
            }
            _ => None,
        }
    }
}
