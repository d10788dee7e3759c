//! Where each lane's state is kept: at a fixed place, or wherever there was room when the lane was opened.

use super::Outputs;
use crate::network::PortId;
use crate::queueing::Lane;
use crate::slab::Maybe;

/// What is known of the lanes when the code is compiled.
pub(crate) trait Lanes {
    /// Every port is known to have a fixed number of them.
    const FIXED: bool = false;
}

/// Nothing is known.
pub(crate) struct AnyLanes;

impl Lanes for AnyLanes {}

impl Outputs {
    /// Whether lanes are opened as they are needed.
    #[inline(always)]
    pub(in crate::network) fn opens_lanes<L: Lanes>(&self) -> bool {
        !L::FIXED && self.stride == 0
    }

    /// A lane's position among all, which opens it if need be.
    #[inline(always)]
    pub(in crate::network) fn slot<L: Lanes>(&mut self, port: PortId, lane: Lane) -> usize {
        if self.opens_lanes::<L>() {
            self.open_lane(port, lane)
        } else {
            self.fixed_slot(port, lane)
        }
    }

    /// The same where every port has a fixed number of lanes.
    #[inline(always)]
    pub(in crate::network) fn fixed_slot(&self, port: PortId, lane: Lane) -> usize {
        port.index() * self.stride + lane.0 as usize
    }

    #[inline(never)]
    fn open_lane(&mut self, port: PortId, lane: Lane) -> usize {
        let capacity = self.cold[port.index()].capacity;
        *self.open_lanes.entry((port, lane)).or_insert_with(|| {
            let slot = self.closed_lanes.pop().unwrap_or_else(|| {
                self.credits.push(capacity);
                self.backlogs.push(Maybe::NONE);
                self.credits.len() as u32 - 1
            });
            self.credits[slot as usize] = capacity;
            slot
        }) as usize
    }

    /// Closes a lane that nothing waits for, if it has all its credits.
    #[inline(always)]
    pub(in crate::network) fn close_if_unused<L: Lanes>(
        &mut self,
        port: PortId,
        lane: Lane,
        slot: usize,
    ) {
        if self.opens_lanes::<L>() && self.credits[slot] == self.cold[port.index()].capacity {
            self.closed_lanes.extend(self.open_lanes.remove(&(port, lane)));
        }
    }

    /// Where a lane is, unless it is closed.
    #[inline]
    pub(super) fn find(&self, port: PortId, lane: Lane) -> Option<usize> {
        if self.stride > 0 {
            return Some(self.fixed_slot(port, lane));
        }
        self.open_lanes.get(&(port, lane)).map(|&slot| slot as usize)
    }

    /// The free bytes in a lane's queue at the far end.
    #[inline]
    pub(in crate::network) fn room(&self, port: PortId, lane: Lane) -> u32 {
        self.find(port, lane)
            .map_or_else(|| self.cold[port.index()].capacity, |slot| self.credits[slot])
    }
}
