//! A NIC that sends all its messages at once: equal shares for its ranks, and within each for its flows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tracewind_workload::Time;

use super::FluidId;

struct Sender {
    slot: u16,
    /// The picoseconds of the link that each of its flows has had.
    served: f64,
    /// What `served` will be at each message's end.
    ends: BinaryHeap<Reverse<(u64, FluidId)>>,
}

impl Sender {
    /// The link's time for all its flows, until the first ends.
    fn until_end(&self) -> f64 {
        let first = self.ends.peek().map_or(0, |end| end.0.0);
        (first as f64 - self.served).max(0.0) * self.ends.len() as f64
    }
}

pub(super) struct Nic {
    senders: Vec<Sender>,
    /// Its link is booked up to this time.
    booked: Time,
    /// All the time that its link has been at work.
    work: Time,
    /// How many times slower than its link the network lets it send.
    pub(super) slowdown: f64,
}

impl Default for Nic {
    fn default() -> Self {
        Self { senders: Vec::new(), booked: Time::ZERO, work: Time::ZERO, slowdown: 1.0 }
    }
}

impl Nic {
    pub(super) fn is_idle(&self) -> bool {
        self.senders.is_empty()
    }

    pub(super) fn work(&self) -> Time {
        self.work
    }

    /// Sends until `to`, and returns when the link is free for something else.
    pub(super) fn advance(&mut self, to: Time) -> Time {
        if to > self.booked && !self.is_idle() {
            let work = (to - self.booked).scaled(self.slowdown.recip());
            let each = work.0 as f64 / self.senders.len() as f64;
            self.senders.iter_mut().for_each(|it| it.served += each / it.ends.len() as f64);
            self.work += work;
        }
        self.booked = self.booked.max(to);
        self.booked
    }

    /// Gives the link to packets that are simulated, for so long.
    pub(super) fn pause(&mut self, time: Time) {
        self.booked += time;
        self.work += time;
    }

    /// Begins a message that needs the link for `time`.
    pub(super) fn begin(&mut self, slot: u16, id: FluidId, time: Time) {
        let position = self.senders.iter().position(|it| it.slot == slot).unwrap_or_else(|| {
            self.senders.push(Sender { slot, served: 0.0, ends: BinaryHeap::new() });
            self.senders.len() - 1
        });
        let sender = &mut self.senders[position];
        sender.ends.push(Reverse(((sender.served as u64).saturating_add(time.0), id)));
    }

    fn first_to_end(&self) -> Option<(usize, f64)> {
        self.senders.iter().map(Sender::until_end).enumerate().min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// When its next message ends, at the present shares.
    pub(super) fn next_end(&self) -> Option<Time> {
        let time = self.first_to_end()?.1 * self.senders.len() as f64 * self.slowdown;
        Some(self.booked + Time(time.round() as u64).min(Time::LIMIT * 2))
    }

    /// Takes away that message.
    pub(super) fn end(&mut self) -> Option<FluidId> {
        let position = self.first_to_end()?.0;
        let Reverse((_, id)) = self.senders[position].ends.pop()?;
        if self.senders[position].ends.is_empty() {
            self.senders.remove(position);
        }
        Some(id)
    }

    /// Each message with its share of the link, and the link's time that it still needs.
    pub(super) fn messages(&self) -> impl Iterator<Item = (FluidId, f64, Time)> {
        self.senders.iter().flat_map(|sender| {
            let share = ((self.senders.len() * sender.ends.len()) as f64).recip();
            let left = |end: u64| Time(end) - Time(sender.served as u64);
            sender.ends.iter().map(move |&Reverse((end, id))| (id, share, left(end)))
        })
    }
}
