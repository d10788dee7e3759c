//! The transport under `ecn`: marks are answered, and the answers slow their flows.

use super::{Order, Outgoing, Transport};
use crate::events::Key;
use crate::ids::{TrafficClass, TransferId};
use crate::network::{NodeEvent, Packet, PacketId, Role};

impl Transport<'_> {
    /// Returns whether the transfer has to wait for an event.
    #[inline(never)]
    pub(super) fn pace(&mut self, id: TransferId) -> bool {
        let message @ Outgoing { nic, to, order, .. } = self.transfers[id].message;
        let length = self.nics.time_for(nic, self.next_size(&message).1);
        let Some(rates) =
            self.rates.as_mut().filter(|_| order == Order::Flow && !self.nics.is_memory(nic))
        else {
            return false;
        };
        let earliest = rates.reserve(self.nics.address(nic), to, self.now, length);
        self.count_as_paced(id, earliest - self.nics.busy_until(nic).max(self.now));
        if earliest > self.now {
            self.nics.schedule(earliest, nic, NodeEvent::Paced(id));
        }
        earliest > self.now
    }

    /// Has a marked packet answered, or an answer acted on. Returns whether it has data.
    #[inline(never)]
    pub(super) fn receive_marked(&mut self, id: PacketId) -> bool {
        let &Packet { marked, role, tail, route, .. } = &self.nics.network.switches.packets[id];
        if marked || role == Role::Answer {
            let event = if marked {
                NodeEvent::Marked(route.from)
            } else {
                NodeEvent::Notified(route.from)
            };
            self.nics.schedule(tail, self.layout.nic(route.to), event);
        }
        role.has_data()
    }

    /// Answers a marked packet, or slows a flow that has been notified.
    #[inline(never)]
    pub(super) fn react(&mut self, key: Key, event: NodeEvent) {
        let nic = self.layout.nic_at(self.shard, key.unit(), key.port());
        match (event, &mut self.rates) {
            (NodeEvent::Marked(to), _) => {
                self.submit(Outgoing::own(nic, to, TrafficClass::default(), Order::Answer))
            }
            (NodeEvent::Notified(to), Some(rates)) => {
                rates.forget(self.nics.network.window_start());
                rates.notify(self.nics.address(nic), to, self.now);
            }
            _ => {}
        }
    }
}
