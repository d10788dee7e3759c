//! No flow control at all: an output whose queue is full drops a packet, or trims it to its header.

use tracewind_workload::Time;

use super::{Buffered, FlowControl, Waiting};
use crate::network::{PacketId, PortId, Role, Switches};
use crate::queueing::Lane;

/// The queue of acknowledgements and trimmed packets holds so many times the bytes of one for data.
const CONTROL_QUEUE: u64 = 2;

#[derive(Clone, Copy, Default)]
pub(in crate::network) struct LossRules {
    /// The bytes that an output holds of each class.
    pub(in crate::network) queue: u64,
    /// The size of a trimmed packet, if packets are trimmed.
    pub(in crate::network) trimmed: Option<u32>,
}

pub(crate) struct Losses;

impl FlowControl for Losses {
    const QUEUES_AT_OUTPUT: bool = true;

    #[inline]
    fn stays(switches: &mut Switches, waiting: Waiting) -> Option<Lane> {
        let Waiting { packet: id, output, lane, unit, .. } = waiting;
        let class = switches.classes.of(&switches.queues, lane);
        let is_control = switches.classes.is_control(class);
        let bytes = switches.packets[id].bytes;
        let room = switches.loss.queue * if is_control { CONTROL_QUEUE } else { 1 };
        if switches.outputs.queued(&switches.arbiter, output, lane) + u64::from(bytes) <= room {
            return Some(lane);
        }
        // Were it always the arrival, a sender whose packets come just too late would lose them all.
        let last = switches.outputs.last_waiting(&switches.arbiter, output, lane);
        if let Some(last) = last.filter(|&last| switches.packets[last].bytes == bytes)
            && switches.toss(unit)
        {
            switches.swap_packets(id, last);
        }
        let Some(trimmed) = switches.loss.trimmed.filter(|_| !is_control) else {
            switches.drop_packet(id);
            return None;
        };
        let control = switches.classes.first_channel(switches.classes.control(class));
        let lane = switches.queues.first_lane(control);
        let packet = &mut switches.packets[id];
        packet.bytes = trimmed;
        packet.role = Role::Trimmed;
        let kept = Self::stays(switches, Waiting { lane, ..waiting });
        switches.counts.drops += u64::from(kept.is_some());
        kept
    }

    #[inline(always)]
    fn leaves(_: &mut Switches, _: PortId, _: Buffered, _: Time, _: Time) {}
}

impl Switches {
    pub(super) fn drop_packet(&mut self, id: PacketId) {
        self.counts.drops += 1;
        self.packets.remove(id);
    }

    fn swap_packets(&mut self, a: PacketId, b: PacketId) {
        let first = self.packets[a];
        self.packets[a] = std::mem::replace(&mut self.packets[b], first);
        self.headers.swap(a.index(), b.index());
    }
}
