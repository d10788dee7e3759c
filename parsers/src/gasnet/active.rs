//! Pairs each active message with the run of its handler.
//!
//! The n-th run of a handler for some sender cannot come before that sender's n-th message to it.

use ahash::AHashMap;
use tracewind_workload::{Builder, Request, Time};

use super::{Awaited, Event, Kind, Node};

/// A thread that lets a message lie for longer than this was not polling.
const PROMPT: Time = Time::from_ns(500_000);

/// A sending node, a receiving one and a handler.
pub(super) type Channel = (u32, u32, u8);

/// A message and its handler's run, each by its node's clock.
#[derive(Default)]
struct Pair {
    sent: Option<Time>,
    handled: Option<Time>,
    /// The thread that ran the handler.
    thread: u32,
    ends: [Option<Request>; 2],
}

#[derive(Default)]
struct Queue {
    pairs: Vec<Pair>,
    /// How many sends and how many runs have been taken.
    taken: [usize; 2],
}

#[derive(Default)]
pub(super) struct Messages {
    queues: AHashMap<Channel, Queue>,
    /// By sender and receiver, what the receiver's clock less the sender's shows for a message that is handled at once.
    quickest: AHashMap<(u32, u32), i128>,
}

impl Queue {
    fn next(&mut self, side: usize) -> &mut Pair {
        self.taken[side] += 1;
        self.pairs.resize_with(self.pairs.len().max(self.taken[side]), Pair::default);
        &mut self.pairs[self.taken[side] - 1]
    }
}

fn difference(later: Time, earlier: Time) -> i128 {
    i128::from(later.0) - i128::from(earlier.0)
}

impl Messages {
    /// `channel` is that of a send or of a run on a node.
    pub(super) fn pair(nodes: &[Node], channel: impl Fn(u32, Kind) -> Option<Channel>) -> Self {
        let mut all = Self::default();
        for (number, node) in (0..).zip(nodes).filter(|(_, node)| node.has_messages) {
            for &Event { time, thread, kind, .. } in &node.events {
                let Some(channel) = channel(number, kind) else { continue };
                let queue = all.queues.entry(channel).or_default();
                match kind {
                    Kind::Message { is_replayed, .. } => {
                        queue.next(0).sent = is_replayed.then_some(time)
                    }
                    Kind::Handler { is_replayed, .. } => {
                        let pair = queue.next(1);
                        pair.handled = is_replayed.then_some(time);
                        pair.thread = thread;
                    }
                    _ => {}
                }
            }
        }
        // Nodes leave their first barrier together, which bounds the offset even where all messages lay about.
        let leaves =
            |event: &&Event| matches!(event.kind, Kind::Wait { awaited: Awaited::Barrier, .. });
        let origins: Vec<_> =
            nodes.iter().map(|node| Some(node.events.iter().find(leaves)?.time)).collect();
        let origin = |node: u32| *origins.get(node as usize)?;
        for (&(from, to, _), queue) in &mut all.queues {
            queue.taken = [0; 2];
            let flights = queue.pairs.iter().map(|pair| pair.handled.zip(pair.sent));
            for (later, earlier) in flights.chain([origin(to).zip(origin(from))]).flatten() {
                let quickest = all.quickest.entry((from, to)).or_insert(i128::MAX);
                *quickest = difference(later, earlier).min(*quickest);
            }
        }
        all
    }

    /// The next send of a channel. `send` issues it, given the thread that handles it if one does.
    pub(super) fn send(&mut self, channel: Channel, send: impl FnOnce(Option<u32>) -> Request) {
        let pair = self.queues.entry(channel).or_default().next(0);
        if pair.sent.is_some() {
            pair.ends[0] = Some(send(pair.handled.map(|_| pair.thread)));
        }
    }

    /// The next run of a channel's handler. If it and its message are replayed, `watch` waits for that.
    pub(super) fn handle(&mut self, channel: Channel, watch: impl FnOnce(Delay) -> Request) {
        let pair = self.queues.entry(channel).or_default().next(1);
        if let Some((handled, sent)) = pair.handled.zip(pair.sent) {
            let delay = difference(handled, sent) - self.quickest[&(channel.0, channel.1)];
            pair.ends[1] = Some(watch(Delay(Time(delay.try_into().unwrap_or(u64::MAX)))));
        }
    }

    pub(super) fn link(self, job: &mut Builder) {
        for pair in self.queues.into_values().flat_map(|queue| queue.pairs) {
            if let [Some(send), Some(watch)] = pair.ends {
                job.link(send, watch);
            }
        }
    }
}

/// How long a message lay at its receiver before it was handled.
#[derive(Clone, Copy)]
pub(super) struct Delay(Time);

impl Delay {
    /// The computation in the `gap` before the handler, where no line tells of polls.
    pub(super) fn computation(self, gap: Time) -> Time {
        if self.0 > PROMPT { gap } else { gap.min(self.0) }
    }
}
