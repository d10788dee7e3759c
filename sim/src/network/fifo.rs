//! The inputs of a switch without virtual output queues: only the head of each queue asks for an output.

use std::collections::VecDeque;

use tracewind_workload::Time;

use super::{PacketId, PortId};
use crate::queueing::Lane;

#[derive(Default)]
struct Input {
    busy_until: Time,
    /// The lanes whose head waits for an output or is leaving, each with the packets behind that.
    queues: Vec<(Lane, VecDeque<PacketId>)>,
}

#[derive(Default)]
pub(super) struct Fifos {
    inputs: Vec<Input>,
    spare: Vec<VecDeque<PacketId>>,
}

impl Fifos {
    pub(super) fn new(ports: usize) -> Self {
        Self { inputs: (0..ports).map(|_| Input::default()).collect(), spare: Vec::new() }
    }

    /// When the input has finished forwarding.
    pub(super) fn busy_until(&self, input: PortId) -> Time {
        self.inputs[input.index()].busy_until
    }

    /// Buffers a packet, and returns whether it is its queue's head.
    pub(super) fn arrive(&mut self, input: PortId, lane: Lane, packet: PacketId) -> bool {
        let queues = &mut self.inputs[input.index()].queues;
        match queues.iter_mut().find(|queue| queue.0 == lane) {
            Some((_, queue)) => {
                queue.push_back(packet);
                false
            }
            None => {
                queues.push((lane, self.spare.pop().unwrap_or_default()));
                true
            }
        }
    }

    /// Lets a queue's head leave until `until`, and returns the packets behind it.
    /// If there are any, [`advance`](Self::advance) is due then.
    pub(super) fn depart(&mut self, input: PortId, lane: Lane, until: Time) -> usize {
        let input = &mut self.inputs[input.index()];
        input.busy_until = until;
        let position =
            input.queues.iter().position(|queue| queue.0 == lane).expect("a head has its queue");
        let behind = input.queues[position].1.len();
        if behind == 0 {
            self.spare.push(input.queues.swap_remove(position).1);
        }
        behind
    }

    /// The packets behind a queue's head.
    pub(super) fn behind(&self, input: PortId, lane: Lane) -> usize {
        self.inputs[input.index()]
            .queues
            .iter()
            .find(|queue| queue.0 == lane)
            .map_or(0, |queue| queue.1.len())
    }

    /// The queue's next head.
    pub(super) fn advance(&mut self, input: PortId, lane: Lane) -> PacketId {
        let queue = self.inputs[input.index()].queues.iter_mut().find(|queue| queue.0 == lane);
        queue.and_then(|queue| queue.1.pop_front()).expect("a packet was behind the head")
    }
}
