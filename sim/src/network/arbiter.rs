//! The packets that wait for outputs, and whose turn it is.
//!
//! At a port, the lanes that have packets take turns; within a lane, the inputs do.

use std::collections::VecDeque;

use tracewind_workload::Time;

use super::Packet;
use crate::queueing::Lane;
use crate::slab::{NONE, Slab, prefetch};

/// The input of a NIC's control packets.
pub(crate) const URGENT: u32 = u32::MAX;

/// A packet in a buffer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waiting {
    pub(crate) packet: Packet,
    /// The port that it came in by or, in a NIC, the rank that sends it.
    pub(crate) input: u32,
    /// The lane whose buffer it is in.
    pub(crate) held: Lane,
    /// When its last byte is in.
    pub(crate) tail: Time,
}

/// The packets from one input, in order.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) input: u32,
    first: u32,
    last: u32,
    /// When the first of them entered the network.
    pub(super) born: u32,
    /// How often it has been passed over because its input was busy.
    pub(super) skipped: u32,
}

/// What waits for one lane.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Backlog {
    pub(super) turns: VecDeque<Turn>,
    pub(super) lane: Lane,
    /// The lane's position among all lanes.
    pub(super) slot: u32,
    pub(super) bytes: u64,
    /// The next backlog in its port's ring, or [`NONE`] while it is out of the ring for lack of credit.
    next: u32,
}

/// The backlogs of one port that may have credit, as the last of a circular list.
#[derive(Clone, Copy)]
pub(super) struct Ring(u32);

impl Ring {
    pub(super) const EMPTY: Self = Self(NONE);

    #[inline(always)]
    pub(super) fn is_empty(self) -> bool {
        self.0 == NONE
    }
}

/// A packet, and the one behind it.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Node(Waiting, u32);

#[derive(Default)]
pub(super) struct Arbiter {
    pub(super) backlogs: Slab<Backlog>,
    packets: Slab<Node>,
}

impl Arbiter {
    /// Starts an empty backlog, outside any ring.
    #[inline(always)]
    pub(super) fn open(&mut self, lane: Lane, slot: u32) -> u32 {
        let id = self.backlogs.reuse();
        let backlog = &mut self.backlogs[id];
        (backlog.lane, backlog.slot, backlog.next) = (lane, slot, NONE);
        id
    }

    #[inline(always)]
    pub(super) fn push(&mut self, backlog: u32, waiting: Waiting) {
        let backlog = &mut self.backlogs[backlog];
        backlog.bytes += u64::from(waiting.packet.bytes);
        let id = self.packets.insert(Node(waiting, NONE));
        match backlog.turns.iter_mut().rev().find(|turn| turn.input == waiting.input) {
            Some(turn) => self.packets[std::mem::replace(&mut turn.last, id)].1 = id,
            None => {
                let turn = Turn {
                    input: waiting.input,
                    first: id,
                    last: id,
                    born: waiting.packet.born,
                    skipped: 0,
                };
                backlog.turns.push_back(turn);
            }
        }
    }

    /// Puts a backlog at the end of the ring, unless it is in it.
    #[inline(always)]
    pub(super) fn join(&mut self, ring: &mut Ring, backlog: u32) {
        if self.backlogs[backlog].next == NONE {
            self.backlogs[backlog].next = if ring.is_empty() {
                backlog
            } else {
                std::mem::replace(&mut self.backlogs[ring.0].next, backlog)
            };
            ring.0 = backlog;
        }
    }

    /// The backlog whose turn it is, and the size of its next packet.
    #[inline(always)]
    pub(super) fn peek(&self, ring: Ring) -> (&Backlog, u32) {
        let backlog = &self.backlogs[self.backlogs[ring.0].next];
        (backlog, self.packets[backlog.turns[0].first].0.packet.bytes)
    }

    /// Takes the backlog whose turn it is out of the ring.
    #[inline(always)]
    pub(super) fn leave(&mut self, ring: &mut Ring) {
        let first = self.backlogs[ring.0].next;
        let second = std::mem::replace(&mut self.backlogs[first].next, NONE);
        if first == ring.0 { *ring = Ring::EMPTY } else { self.backlogs[ring.0].next = second }
    }

    /// Takes the packet whose turn it is. With it come the bytes left in its backlog, if that goes on.
    #[inline(always)]
    pub(super) fn pop(&mut self, ring: &mut Ring, aging: bool) -> (Waiting, Option<u64>) {
        let id = self.backlogs[ring.0].next;
        let backlog = &mut self.backlogs[id];
        let turn = backlog.turns.pop_front().expect("a backlog has a packet");
        let Node(waiting, behind) = self.packets[turn.first];
        self.packets.release(turn.first);
        backlog.bytes -= u64::from(waiting.packet.bytes);
        if behind != NONE {
            self.packets.prefetch(behind);
            backlog.turns.push_back(Turn {
                first: behind,
                born: if aging { self.packets[behind].0.packet.born } else { 0 },
                skipped: 0,
                ..turn
            });
        }
        if backlog.turns.is_empty() {
            self.leave(ring);
            self.backlogs.release(id);
            return (waiting, None);
        }
        ring.0 = id;
        (waiting, Some(backlog.bytes))
    }

    pub(super) fn most_waiting(&self) -> usize {
        self.packets.peak()
    }

    /// Fetches the link of the chain from a ring to its next packets that is `left` steps from the end.
    #[inline(always)]
    pub(super) fn prefetch(&self, ring: Ring, left: usize, granting: impl Fn(&Packet)) {
        let last = || &self.backlogs[ring.0];
        let first = || &self.backlogs[last().next];
        match left {
            3 => self.backlogs.prefetch(ring.0),
            2 => {
                self.backlogs.prefetch(last().next);
                prefetch(last().turns.as_slices().0, 0);
            }
            1 => {
                prefetch(first().turns.as_slices().0, 0);
                last().turns.iter().take(3).for_each(|turn| self.packets.prefetch(turn.first));
            }
            _ => granting(&self.packets[last().turns[0].first].0.packet),
        }
    }

    /// Gives the turn to the first of the inputs that `score` rates highest. Returns whether it rated any.
    pub(super) fn prefer(
        &mut self,
        ring: &mut Ring,
        mut score: impl FnMut(&mut Turn) -> Option<u32>,
    ) -> bool {
        let mut best: Option<(u32, u32, u32, usize)> = None;
        let mut before = ring.0;
        loop {
            let id = self.backlogs[before].next;
            for (position, turn) in self.backlogs[id].turns.iter_mut().enumerate() {
                let score = score(turn);
                if score > best.map(|(score, ..)| score) {
                    best = score.map(|score| (score, before, id, position));
                }
            }
            before = id;
            if id == ring.0 {
                break;
            }
        }
        let Some((_, before, id, position)) = best else { return false };
        ring.0 = before;
        let turns = &mut self.backlogs[id].turns;
        (0..position).rev().for_each(|earlier| turns.swap(earlier, earlier + 1));
        true
    }
}
