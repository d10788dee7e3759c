//! `throttle` and `proxy`: limits on the messages that a rank and a node have in flight.
//!
//! A message passes three gates, each first come, first served: its rank must be active, be within its
//! window, and find one of the node's slots. Slots are freed by the network alone, never by a
//! matching receive, so that no limit can deadlock a replay.

use std::collections::VecDeque;

use tracewind_workload::Time;

use super::{Admission, HeldMessage, Mechanism};
use crate::Settings;

#[derive(Default)]
struct Sender {
    /// Messages that are outside the rank's window.
    pending: VecDeque<HeldMessage>,
    /// Messages that are inside: in flight, or waiting for one of the node's slots.
    claimed: u32,
    active: bool,
}

#[derive(Default)]
pub(super) struct Limits {
    per_rank: u32,
    per_node: u32,
    active_ranks: u32,
    handoff: Option<Time>,
    senders: Vec<Sender>,
    in_flight: u32,
    active: u32,
    /// Ranks that wait to become active.
    dormant: VecDeque<u32>,
    /// Messages that wait for a slot.
    queue: VecDeque<HeldMessage>,
}

impl Limits {
    pub(super) fn maker(settings: &Settings, handoff: Option<Time>) -> Mechanism {
        let [per_rank, per_node, active_ranks] =
            [settings.per_rank, settings.per_node, settings.active_ranks]
                .map(|limit| limit.unwrap_or(u32::MAX));
        Mechanism::Admission(Box::new(move || {
            Box::new(Self { per_rank, per_node, active_ranks, handoff, ..Self::default() })
        }))
    }

    /// A rank stays active until it has nothing in flight.
    fn open_window(&mut self, rank: u32) {
        let sender = &mut self.senders[rank as usize];
        if !sender.active {
            return;
        }
        while let Some(message) = sender.pending.pop_front_if(|_| sender.claimed < self.per_rank) {
            sender.claimed += 1;
            self.queue.push_back(message);
        }
        if sender.claimed == 0 {
            sender.active = false;
            self.active -= 1;
        }
    }
}

impl Admission for Limits {
    fn handoff(&self) -> Option<Time> {
        self.handoff
    }

    fn request(&mut self, message: HeldMessage) {
        let rank = message.rank;
        self.senders.resize_with(self.senders.len().max(rank as usize + 1), Sender::default);
        let sender = &mut self.senders[rank as usize];
        if !sender.active && sender.pending.is_empty() {
            self.dormant.push_back(rank);
        }
        sender.pending.push_back(message);
        self.open_window(rank);
    }

    fn completed(&mut self, rank: u32) {
        self.in_flight -= 1;
        self.senders[rank as usize].claimed -= 1;
        self.open_window(rank);
    }

    fn admit(&mut self) -> Option<HeldMessage> {
        while let Some(rank) = self.dormant.pop_front_if(|_| self.active < self.active_ranks) {
            self.active += 1;
            self.senders[rank as usize].active = true;
            self.open_window(rank);
        }
        let message = self.queue.pop_front_if(|_| self.in_flight < self.per_node)?;
        self.in_flight += 1;
        Some(message)
    }
}
