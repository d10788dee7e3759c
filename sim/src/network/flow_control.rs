//! Flow control: what keeps a link from overrunning the buffer at its far end.

mod loss;
mod pause;

use tracewind_workload::Time;

pub(super) use loss::{LossRules, Losses};
pub(super) use pause::{Held, OPEN, Pauses, Thresholds};

use super::event::{CreditId, Event, NodeEvent};
use super::outputs::Lanes;
use super::port::Reserved;
use super::switch::Common;
use super::{AnyLanes, Arbiter, Outputs, Packet, PacketId, PortId, Switches};
use crate::events::{EventQueue, Wheel, WindowId};
use crate::queueing::Lane;
use crate::slab::Id;

/// A packet's place in a buffer.
#[derive(Clone, Copy)]
pub(crate) struct Buffered {
    pub(super) lane: Lane,
    pub(super) bytes: u32,
    counted: bool,
}

impl Buffered {
    #[inline(always)]
    pub(super) fn of(packet: &Packet) -> Self {
        Self { lane: packet.lane, bytes: packet.bytes, counted: packet.counted }
    }
}

/// A packet that cannot go on at once.
#[derive(Clone, Copy)]
pub(crate) struct Waiting {
    pub(super) now: Time,
    pub(super) packet: PacketId,
    pub(super) unit: u32,
    pub(super) input: PortId,
    pub(super) output: PortId,
    /// The one that it wants there.
    pub(super) lane: Lane,
}

/// A parameter of the switch, which is fixed when that is compiled.
pub(crate) trait FlowControl {
    /// Packets wait in the order of coming, whatever their input.
    const QUEUES_AT_OUTPUT: bool = false;
    /// An input keeps a count of its own, which packets that leave the fabric change too.
    const COUNTS_BY_INPUT: bool = false;

    /// Returns the lane in which a packet waits, or `None` if it is dropped.
    fn stays(switches: &mut Switches, waiting: Waiting) -> Option<Lane>;

    /// A packet has been granted its output `now`, and its last byte will leave the buffer of `input` at `freed`.
    fn leaves(switches: &mut Switches, input: PortId, packet: Buffered, now: Time, freed: Time);
}

impl Outputs {
    /// Whether a packet may enter a link for the lane at `slot`.
    #[inline(always)]
    pub(super) fn reserve(&mut self, port: PortId, slot: usize, bytes: u32) -> Option<Reserved> {
        let credits = &mut self.credits[slot];
        let counted = *credits <= self.ports[port.index()].counting_threshold;
        let room = credits.checked_sub(bytes)?;
        if counted {
            *credits = room;
            self.count_used(port, bytes.into());
        }
        Some(Reserved { counted, room })
    }

    /// Gives a lane credits, or takes them.
    #[inline(always)]
    fn credit(&mut self, port: PortId, slot: usize, bytes: i32) {
        self.credits[slot] = self.credits[slot].wrapping_add_signed(bytes);
        // A pause says nothing of the bytes at the far end.
        self.count_used(port, if self.pauses { 0 } else { (-bytes).into() });
    }
}

/// A sender keeps count of the room in each queue at the far end, and nothing is ever lost.
///
/// A lane with many credits does not count its packets; see
/// [`NetworkConfig::counting_threshold`](super::NetworkConfig::counting_threshold).
pub(crate) struct Credits;

impl FlowControl for Credits {
    #[inline(always)]
    fn stays(
        switches: &mut Switches,
        Waiting { now, packet, input, lane, .. }: Waiting,
    ) -> Option<Lane> {
        let packet = &mut switches.packets[packet];
        if !std::mem::replace(&mut packet.counted, true) {
            let (own, bytes) = (packet.lane, packet.bytes);
            switches.send_credit(input, now, own, -(bytes as i32));
        }
        Some(lane)
    }

    #[inline(always)]
    fn leaves(switches: &mut Switches, input: PortId, packet: Buffered, _: Time, freed: Time) {
        if packet.counted {
            switches.send_credit(input, freed, packet.lane, packet.bytes as i32);
        }
    }
}

/// Buffer space that has become free or, below zero, that an uncounted packet has taken.
#[derive(Clone, Copy)]
pub(super) struct Credit {
    port: PortId,
    lane: Lane,
    bytes: i32,
}

/// The credits that are on their way to one shard's ports.
pub(super) struct ReturningCredits {
    /// Each with the low bits of its time.
    wheel: Wheel<(Credit, u32)>,
    /// Those of the open window that have an event.
    due: Vec<Credit>,
    /// More credits than a lane can use in one window.
    window_demand: u32,
}

impl ReturningCredits {
    pub(super) fn new(window_demand: u32) -> Self {
        Self { wheel: Wheel::new(), due: Vec::new(), window_demand }
    }

    #[inline(always)]
    pub(super) fn next_window(&self) -> WindowId {
        self.wheel.next()
    }
}

impl Switches {
    /// Tells the far end of an input of a change in its buffer.
    #[inline(always)]
    fn send_credit(&mut self, input: PortId, at: Time, lane: Lane, bytes: i32) {
        let input = &self.outputs.ports[input.index()];
        let (at, credit) =
            (Time(at.0 + input.delay.0), Credit { port: input.peer.port, lane, bytes });
        if input.peer_shard == self.shard {
            self.expect_credit(at, credit);
        } else {
            self.outboxes[usize::from(input.peer_shard)].credits.push((at, credit));
        }
    }

    #[inline(always)]
    pub(super) fn expect_credit(&mut self, at: Time, credit: Credit) {
        self.credits.wheel.push(self.events.locate(at), (credit, at.0 as u32));
    }

    /// Returns the credits of the open window, and of any that were skipped since nothing waited.
    #[inline(always)]
    pub(super) fn return_credits(&mut self, window: WindowId, nodes: &mut EventQueue<NodeEvent>) {
        if self.credits.wheel.next() <= window {
            if self.outputs.opens_lanes::<AnyLanes>() {
                self.return_due_credits::<AnyLanes>(window, nodes);
            } else {
                self.return_due_credits::<Common>(window, nodes);
            }
        }
        self.credits.wheel.advance(window);
    }

    /// A lane that could not miss a credit within the window gets it at once. That spares most an event.
    #[inline(never)]
    fn return_due_credits<L: Lanes>(
        &mut self,
        window: WindowId,
        nodes: &mut EventQueue<NodeEvent>,
    ) {
        let ReturningCredits { wheel, due, window_demand } = &mut self.credits;
        let outputs = &mut self.outputs;
        due.clear();
        while let next = wheel.next()
            && next <= window
        {
            let demand = match next < window {
                true => 0,
                false if outputs.opens_lanes::<L>() || outputs.pauses => u32::MAX,
                false => *window_demand,
            };
            wheel.drain(
                next,
                #[inline(always)]
                |&(credit @ Credit { port, lane, bytes }, time)| {
                    let slot = outputs.slot::<L>(port, lane);
                    if outputs.credits[slot] >= demand || bytes < 0 && !outputs.pauses {
                        outputs.credit(port, slot, bytes);
                        outputs.close_if_unused::<L>(port, lane, slot);
                    } else {
                        let (id, key, start) = (
                            CreditId(due.len() as u32),
                            outputs.cold[port.index()].key,
                            nodes.start(),
                        );
                        let at = Time(start.0 + u64::from(time.wrapping_sub(start.0 as u32)));
                        due.push(credit);
                        if port < self.first_nic_port {
                            self.events.add(at, key, Event::Credit(id));
                        } else {
                            nodes.add(at, key, NodeEvent::Credit(id));
                        }
                    }
                },
            );
        }
    }

    /// Returns a credit whose time has come, and tells its port.
    #[inline(always)]
    pub(super) fn take_credit<L: Lanes>(&mut self, id: CreditId) -> PortId {
        self.credits.due[id.index()].give::<L, _>(&mut self.outputs, &mut self.arbiter)
    }

    /// The same for a NIC, which has its own arbiter.
    #[inline]
    pub(crate) fn take_nic_credit<I: Id>(
        &mut self,
        id: CreditId,
        arbiter: &mut Arbiter<I>,
    ) -> PortId {
        self.credits.due[id.index()].give::<AnyLanes, I>(&mut self.outputs, arbiter)
    }
}

impl Credit {
    #[inline(always)]
    fn give<L: Lanes, I: Id>(self, outputs: &mut Outputs, arbiter: &mut Arbiter<I>) -> PortId {
        let Self { port, lane, bytes } = self;
        let slot = outputs.slot::<L>(port, lane);
        outputs.credit(port, slot, bytes);
        outputs.retry::<L, I>(arbiter, port, lane);
        port
    }
}
