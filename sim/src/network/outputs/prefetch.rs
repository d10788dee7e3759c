//! Asks for memory ahead of the events that will need it.
//!
//! A large machine outgrows the cache, and each hop would wait for several misses in a row. The window's
//! events are known in advance, so each link of such a chain can be fetched a few events before the next.

use prefetch_index::prefetch_index;

use super::{Outputs, PortId};
use crate::network::{Agenda, Key};

/// Ports and waiting packets that the nearest caches hold.
pub(super) const CACHED: usize = 8192;

impl Outputs {
    /// Whether fetching ahead is worth its instructions.
    #[inline]
    pub(crate) fn outgrows_cache(&self) -> bool {
        self.ports.len() + self.arbiter.most_waiting() > CACHED
    }

    /// Fetches for the next batches of the agenda. `serves` tells the events that may grant waiting packets.
    #[inline(never)]
    pub(crate) fn prefetch<T>(&self, agenda: &mut Agenda<T>, serves: impl Fn(Key) -> bool) {
        let port = |key: Key| self.port_id(key.unit(), key.port());
        let rings = |batch| {
            let keys = agenda.batch(batch).filter(|&key| serves(key));
            keys.map(|key| self.ports[port(key).index()].ring).filter(|ring| !ring.is_empty())
        };
        rings(0).for_each(|ring| self.arbiter.prefetch_packets(ring));
        rings(1).for_each(|ring| self.arbiter.prefetch_turns(ring));
        rings(2).for_each(|ring| self.arbiter.prefetch_backlog(ring));

        // An arrival's output is not known yet, so a router with several events is fetched whole.
        let (mut unit, mut count) = (u32::MAX, 0);
        for key in agenda.batch(3) {
            (unit, count) = (key.unit(), if key.unit() == unit { count + 1 } else { 1 });
            match count {
                1 => self.prefetch_ports(port(key), 1),
                2 => {
                    let first = self.first_ports[unit as usize];
                    let end = self
                        .first_ports
                        .get(unit as usize + 1)
                        .map_or(self.ports.len() as u32, |&end| end);
                    self.prefetch_ports(PortId(first), (end - first).min(64) as usize);
                }
                _ => {}
            }
        }
        agenda.prefetch(3);
    }

    #[inline]
    fn prefetch_ports(&self, first: PortId, count: usize) {
        let ports = first.index()..first.index() + count;
        ports.clone().for_each(|port| prefetch_index(&self.ports, port));
        // Eight of these share a cache line.
        ports.clone().step_by(8).for_each(|port| prefetch_index(&self.used, port));
        (ports.start * self.stride..ports.end * self.stride)
            .step_by(8)
            .take(count)
            .for_each(|slot| prefetch_index(&self.lanes, slot));
    }
}
