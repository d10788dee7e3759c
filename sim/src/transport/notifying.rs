//! The transport under a [`Pacing`]: marks are answered, and the answers slow their flows.

use ahash::AHashMap;
use tracewind_workload::Time;

use super::{Order, Outgoing, Transport};
use crate::congestion::{Maker, Pacing};
use crate::events::Key;
use crate::ids::{Address, TrafficClass, TransferId};
use crate::network::{NodeEvent, Packet, PacketId, Role};

/// The pairs of NICs that have been notified.
pub(super) struct Rates {
    make: Maker<dyn Pacing>,
    slowed: AHashMap<(Address, Address), Box<dyn Pacing>>,
    /// The size at which to forget those that have recovered.
    sweep_at: usize,
}

impl Rates {
    pub(super) fn new(make: Maker<dyn Pacing>) -> Self {
        Self { make, slowed: AHashMap::new(), sweep_at: 1024 }
    }

    fn notify(&mut self, from: Address, to: Address, now: Time) {
        let pacing = self.slowed.entry((from, to)).or_insert_with(&self.make);
        if pacing.is_at_rest(now) {
            *pacing = (self.make)();
        }
        pacing.notified(now);
    }

    /// When a packet that takes `length` on the link may go. It is then counted as gone.
    fn reserve(&mut self, from: Address, to: Address, now: Time, length: Time) -> Time {
        let pacing = self.slowed.get_mut(&(from, to)).filter(|it| !it.is_at_rest(now));
        pacing.map_or(now, |pacing| pacing.reserve(now, length))
    }

    #[inline(never)]
    pub(super) fn holds(&self, from: Address, to: Address, now: Time) -> bool {
        self.slowed.get(&(from, to)).is_some_and(|pacing| !pacing.is_at_rest(now))
    }

    /// Frees the memory of those that had recovered by `time`.
    fn forget(&mut self, time: Time) {
        if self.slowed.len() >= self.sweep_at {
            self.slowed.retain(|_, pacing| !pacing.is_at_rest(time));
            self.sweep_at = self.sweep_at.max(2 * self.slowed.len());
        }
    }
}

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
