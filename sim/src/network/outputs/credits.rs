//! Where each lane's credits are kept, and their return.

use super::{Lanes, Outputs, lookahead};
use crate::network::{Credit, Key, PortId};
use crate::queueing::Lane;
use crate::slab::{NONE, prefetch};

impl Outputs {
    #[inline(always)]
    pub(super) fn slot<L: Lanes>(&mut self, port: PortId, lane: Lane) -> usize {
        if !L::FIXED && self.stride == 0 {
            self.open_lane(port, lane)
        } else {
            port.index() * self.stride + lane.0 as usize
        }
    }

    fn open_lane(&mut self, port: PortId, lane: Lane) -> usize {
        let capacity = self.wire(port).capacity;
        *self.open_lanes.entry((port, lane.0)).or_insert_with(|| {
            let slot = self.closed_lanes.pop().unwrap_or_else(|| {
                self.credits.push(capacity);
                self.backlogs.push(NONE);
                self.credits.len() as u32 - 1
            });
            self.credits[slot as usize] = capacity;
            slot
        }) as usize
    }

    /// Where a lane is, unless it is closed.
    #[inline]
    pub(super) fn find(&self, port: PortId, lane: Lane) -> Option<usize> {
        if self.stride > 0 {
            return Some(port.index() * self.stride + lane.0 as usize);
        }
        self.open_lanes.get(&(port, lane.0)).map(|&slot| slot as usize)
    }

    #[inline]
    pub(crate) fn credits(&self, port: PortId, lane: Lane) -> u32 {
        self.find(port, lane).map_or_else(|| self.wire(port).capacity, |slot| self.credits[slot])
    }

    /// The bytes in use beyond those that a busy link has under way.
    #[inline]
    pub(crate) fn load(&self, port: PortId) -> u64 {
        self.used[port.index()].saturating_sub(self.wire(port).in_flight.into())
    }

    #[inline(always)]
    pub(super) fn count_used(&mut self, port: PortId, bytes: i64) {
        if let Some(used) = self.used.get_mut(port.index()) {
            *used = used.wrapping_add_signed(bytes);
        }
    }

    /// Returns a window's credits at its start to the lanes that have `plenty`, and so could not miss them.
    /// That spares most credits an event. The others stay in the list.
    #[inline(never)]
    pub(crate) fn refund_early(&mut self, credits: &mut Vec<(Key, Credit)>, plenty: u32) {
        let (lanes, used, first_ports, stride) =
            (&mut self.credits[..], &mut self.used[..], &self.first_ports[..], self.stride);
        if stride == 0 {
            return;
        }
        let port_of = |key: Key| (first_ports[key.unit() as usize] + key.port()) as usize;
        let (list, mut kept) = (&mut credits[..], 0);
        let prefetch_before =
            if self.ports.len() > lookahead::CACHED { list.len().saturating_sub(16) } else { 0 };
        for index in 0..list.len() {
            if index < prefetch_before {
                let port = port_of(list[index + 16].0);
                prefetch(lanes, port * stride);
                prefetch(used, port);
            }
            let (key, credit) = list[index];
            let port = port_of(key);
            let left = &mut lanes[port * stride + credit.lane.0 as usize];
            if *left >= plenty || credit.bytes < 0 {
                *left = left.wrapping_add_signed(credit.bytes);
                used.get_mut(port).into_iter().for_each(|used| *used -= credit.bytes as u64);
            } else {
                list[kept] = (key, credit);
                kept += 1;
            }
        }
        credits.truncate(kept);
    }

    /// Hands back the credits of a port that needs none.
    #[inline(always)]
    pub(crate) fn refund_at_once<L: Lanes>(&mut self, port: PortId, lane: Lane, bytes: u32) {
        if !L::FIXED {
            return self.refund::<L>(port, lane, bytes);
        }
        let slot = self.slot::<L>(port, lane);
        self.credits[slot] += bytes;
        self.count_used(port, -i64::from(bytes));
    }

    #[inline(always)]
    pub(crate) fn refund<L: Lanes>(&mut self, port: PortId, lane: Lane, bytes: u32) {
        let slot = self.slot::<L>(port, lane);
        self.credits[slot] += bytes;
        self.count_used(port, -i64::from(bytes));
        if self.backlogs[slot] != NONE {
            self.arbiter.join(&mut self.ports[port.index()].ring, self.backlogs[slot]);
        } else if !L::FIXED && self.stride == 0 && self.credits[slot] == self.wire(port).capacity {
            self.closed_lanes.extend(self.open_lanes.remove(&(port, lane.0)));
        }
    }
}
