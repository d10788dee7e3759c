//! The switches' tables of flowlets: the runs of a flow's packets that no pause parts.

use ahash::AHashMap;
use tracewind_workload::Time;

use crate::RouterId;
use crate::network::View;

/// The entries of a switch's table. Flows that share one move together.
const ENTRIES: u64 = 32_768;

pub(super) struct Flowlets {
    gap: Time,
    /// The port that a flow last took, and when.
    latest: AHashMap<(RouterId, u64), (u32, Time)>,
}

impl Flowlets {
    pub(super) fn new(gap: Time) -> Self {
        Self { gap, latest: AHashMap::new() }
    }

    /// The port for a packet of the flow with this `hash`. Only half of the flows move, or all would crowd the same port.
    pub(super) fn port(
        &mut self,
        view: &mut View,
        hash: u64,
        is_allowed: impl Fn(u32) -> bool,
        [hashed, emptiest]: [u32; 2],
    ) -> u32 {
        let (port, latest) =
            self.latest.entry((view.router(), hash % ENTRIES)).or_insert((hashed, view.now()));
        if !is_allowed(*port) {
            return hashed;
        }
        if view.now() - *latest > self.gap
            && view.random(2) == 0
            && view.occupancy(emptiest) < view.occupancy(*port)
        {
            *port = emptiest;
        }
        *latest = view.now();
        *port
    }
}
