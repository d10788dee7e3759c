//! Asks for memory ahead of the events that will need it.
//!
//! A large or congested machine outgrows the cache, and each hop would wait for a chain of misses: a port, its
//! backlogs, their turns, a packet. A window's events are known in advance, so each link of the chain is
//! fetched for a whole batch of them at once.

use tracewind_workload::hints::prefetch;

use super::Switches;
use crate::ids::Address;
use crate::network::PortId;
use crate::network::event::Event;

const BATCH: usize = 48;
/// Ports and packets that the nearest caches hold.
const CACHED: usize = 8192;

impl Switches {
    #[inline(always)]
    pub(super) fn is_worth_fetching(&self) -> bool {
        self.events.len() >= 16 && self.outputs.ports.len() + self.outputs.waiting > CACHED
    }

    /// With fewer events left than it returns, the next batch is due.
    #[inline(never)]
    pub(super) fn fetch_ahead(&self) -> usize {
        let upcoming = self.events.upcoming();
        let batch = &upcoming[..upcoming.len().min(BATCH)];
        let (mut granting, mut count) = ([PortId(0); BATCH], 0);
        for &(key, event) in batch {
            let own = self.routers[key.unit() as usize].first_port.plus(key.port());
            self.outputs.prefetch(own);
            if let Event::Arrival(packet) = event {
                self.packets.prefetch(packet);
            }
            granting[count] = own;
            count += usize::from(matches!(event, Event::Credit(_) | Event::Idle(_)));
        }
        for step in 0..4 {
            for &port in &granting[..count] {
                if let Some(packet) = self.outputs.prefetch_waiting(&self.arbiter, port, step) {
                    self.packets.prefetch(packet);
                }
            }
        }
        if self.outputs.ports.len() > CACHED {
            for &(key, event) in batch {
                self.fetch_output(key.unit(), event);
            }
        }
        (upcoming.len() + 1).saturating_sub(BATCH)
    }

    /// Fetches the port that an event will probably send on.
    #[inline(always)]
    fn fetch_output(&self, unit: u32, event: Event) {
        let router = &self.routers[unit as usize];
        let port = match event {
            Event::Arrival(packet) => {
                let route = &self.packets[packet].route;
                let target = if route.is_via(router.id) || route.is_direct() {
                    route.to
                } else {
                    Address::new(route.target(), 0)
                };
                if route.to.router() == router.id {
                    router.first_port.plus(route.to.port())
                } else {
                    router.first_port.plus(self.routes.direct_port(router.id, target))
                }
            }
            _ => return,
        };
        self.outputs.prefetch(port);
        prefetch(&self.outputs.used, port.index());
    }
}
