//! Short messages that pile up at a NIC, to leave or to arrive.
//!
//! By packets they would take turns with long ones. But a fluid waits for all of them at its own NIC, and for none
//! in the network.

use ahash::AHashMap;
use tracewind_workload::Time;

use crate::fabric::fast::LONG_MESSAGE;
use crate::fabric::packets::Outlet;
use crate::ids::Address;

#[derive(Default)]
pub(super) struct Backlog {
    /// When each NIC can have received the short messages that were sent to it.
    received: AHashMap<Address, Time>,
    /// No backlog that has been noted ends later.
    pub(super) until: Time,
}

impl Backlog {
    /// At `at`, a link is taken `until` then. That counts once it is a long message's time.
    pub(super) fn note(&mut self, at: Time, until: Time, outlet: Outlet) {
        if until > at + outlet.full * LONG_MESSAGE {
            self.until = self.until.max(until);
        }
    }

    pub(super) fn note_receiving(&mut self, at: Time, to: Address, outlet: Outlet) {
        let received = self.received.entry(to).or_default();
        *received = (*received).max(at) + outlet.leading_time() + outlet.last;
        let until = *received;
        self.note(at, until, outlet);
    }
}
