//! Admission control: limits on the messages that a rank and a node have in flight.
//!
//! A message passes three gates, each first come, first served: its rank must be active, be within its
//! window, and find one of the node's slots. Slots are freed by the network alone, never by a
//! matching receive, so that no limit can deadlock a replay.

use std::collections::VecDeque;

use ahash::AHashMap;

use super::{LocalRank, ParkedId};
use crate::{Congestion, NodeId, Settings};

#[derive(Default)]
struct Sender {
    /// Messages that are outside the rank's window.
    pending: VecDeque<ParkedId>,
    /// Messages that are inside: in flight, or waiting for one of the node's slots.
    claimed: u32,
    active: bool,
}

#[derive(Default)]
struct Node {
    in_flight: u32,
    active: u32,
    /// Ranks that wait to become active.
    dormant: VecDeque<LocalRank>,
    /// Messages that wait for a slot.
    queue: VecDeque<ParkedId>,
}

pub(super) struct Admission {
    per_rank: u32,
    per_node: u32,
    active_ranks: u32,
    senders: Vec<Sender>,
    nodes: AHashMap<NodeId, Node>,
}

impl Admission {
    pub(super) fn new(settings: &Settings, ranks: usize) -> Option<Self> {
        matches!(settings.congestion.built_in(), Some(Congestion::Throttle | Congestion::Proxy))
            .then(|| Self {
                per_rank: settings.per_rank.unwrap_or(u32::MAX),
                per_node: settings.per_node.unwrap_or(u32::MAX),
                active_ranks: settings.active_ranks.unwrap_or(u32::MAX),
                senders: (0..ranks).map(|_| Sender::default()).collect(),
                nodes: AHashMap::new(),
            })
    }

    pub(super) fn request(&mut self, node: NodeId, rank: LocalRank, message: ParkedId) {
        let sender = &mut self.senders[rank.index()];
        if !sender.active && sender.pending.is_empty() {
            self.nodes.entry(node).or_default().dormant.push_back(rank);
        }
        sender.pending.push_back(message);
        self.open_window(node, rank);
    }

    /// One of the rank's messages has completed at its far end.
    pub(super) fn release(&mut self, node: NodeId, rank: LocalRank) {
        self.nodes.entry(node).or_default().in_flight -= 1;
        self.senders[rank.index()].claimed -= 1;
        self.open_window(node, rank);
    }

    /// The next message of the node that may go. Call it until there is none after each request and release.
    pub(super) fn admit(&mut self, id: NodeId) -> Option<ParkedId> {
        while let node = self.nodes.get_mut(&id)?
            && node.active < self.active_ranks
            && let Some(rank) = node.dormant.pop_front()
        {
            node.active += 1;
            self.senders[rank.index()].active = true;
            self.open_window(id, rank);
        }
        let node = self.nodes.entry(id).or_default();
        let message = node.queue.pop_front_if(|_| node.in_flight < self.per_node)?;
        node.in_flight += 1;
        Some(message)
    }

    /// A rank stays active until it has nothing in flight.
    fn open_window(&mut self, node: NodeId, rank: LocalRank) {
        let (node, sender) = (self.nodes.entry(node).or_default(), &mut self.senders[rank.index()]);
        if !sender.active {
            return;
        }
        while let Some(message) = sender.pending.pop_front_if(|_| sender.claimed < self.per_rank) {
            sender.claimed += 1;
            node.queue.push_back(message);
        }
        if sender.claimed == 0 {
            sender.active = false;
            node.active -= 1;
        }
    }
}
