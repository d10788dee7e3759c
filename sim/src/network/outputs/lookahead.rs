//! Asks for memory ahead of the events that will need it.
//!
//! A large or congested machine outgrows the cache, and each hop would wait for a chain of misses: the
//! event, its port, that port's backlogs, their turns, a packet. A window's events are known in advance,
//! so each link of the chain is fetched one batch of events before the next.

use super::Outputs;
use crate::network::agenda::BATCH;
use crate::network::{Agenda, Key, Packet, PortId};
use crate::slab::prefetch;

/// Ports and waiting packets that the nearest caches hold.
pub(super) const CACHED: usize = 8192;
/// How many batches ahead an event is fetched.
const DEPTH: usize = 5;

/// For each batch on its way, the ports that may grant waiting packets.
#[derive(Default)]
pub(crate) struct Lookahead {
    batches: [([PortId; BATCH], usize); DEPTH],
    next: usize,
}

impl Outputs {
    /// Whether fetching ahead is worth its instructions.
    #[inline]
    pub(crate) fn outgrows_cache(&self) -> bool {
        self.ports.len() + self.arbiter.most_waiting() > CACHED
    }

    /// Fetches for the agenda's next batches, and begins the first.
    ///
    /// `grants` tells the events that may grant what waits at their port, `output` guesses the other port that
    /// an event will use, and `granting` sees packets that may soon be granted.
    #[inline(always)]
    pub(crate) fn prefetch<T>(
        &self,
        agenda: &mut Agenda<T>,
        ahead: &mut Lookahead,
        grants: impl Fn(Key) -> bool,
        output: impl Fn(Key, &T) -> u32,
        granting: impl Fn(&Packet),
    ) {
        agenda.prefetch(DEPTH);
        let (ports, count) = &mut ahead.batches[(ahead.next + DEPTH - 1) % DEPTH];
        *count = 0;
        for (key, event) in agenda.batch(DEPTH - 1) {
            let own = self.port_id(key.unit(), key.port());
            ports[*count] = own;
            *count += usize::from(grants(key));
            if self.ports.len() > CACHED {
                let port = self.port_id(key.unit(), output(key, event)).index();
                prefetch(&self.ports, own.index());
                prefetch(&self.ports, port);
                prefetch(&self.used, port);
                prefetch(&self.credits, port * self.stride);
            }
        }
        for batch in 0..DEPTH - 1 {
            let (ports, count) = &ahead.batches[(ahead.next + batch) % DEPTH];
            for ring in ports[..*count]
                .iter()
                .map(|port| self.ports[port.index()].ring)
                .filter(|ring| !ring.is_empty())
            {
                self.arbiter.prefetch(ring, batch, &granting);
            }
        }
        ahead.next += 1;
        agenda.begin_batch();
    }
}
