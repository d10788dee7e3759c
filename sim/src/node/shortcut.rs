//! The ideal model's way through the fabric: the idle time of a minimal route, in one step.

use tracewind_workload::Time;

use crate::LinkClass;
use crate::ids::Address;
use crate::network::{Home, Pace, Packet, Peer, Plan};

#[derive(Clone, Copy, Default)]
pub(super) struct Shortcut {
    /// From the sender to the last router.
    pub(super) delay: Time,
    /// That of the slowest link.
    pub(super) pace: Pace,
    hops: u8,
    globals: u8,
}

impl Shortcut {
    pub(super) fn new(plan: &Plan, from: Address, to: Address) -> Self {
        let machine = &plan.machine;
        let mut shortcut = Self { delay: machine.latency(LinkClass::Node), ..Self::default() };
        let mut router = from.router();
        while router != to.router() {
            let link = machine.link(router, machine.wiring().direct_port(router, to));
            let (link, far) =
                link.and_then(|link| Some((link, link.far?))).expect("a route follows cables");
            shortcut.delay += plan.hop_delay(link.class);
            shortcut.pace = shortcut.pace.max(Pace::new(link.bandwidth));
            shortcut.hops += 1;
            shortcut.globals += u8::from(link.class == LinkClass::Global);
            router = far.router;
        }
        shortcut
    }

    /// Makes the packet look as if it had taken the route, and returns where it arrives. The model has one shard.
    pub(super) fn take(&self, packet: &mut Packet) -> Peer {
        packet.route.count(self.hops, self.globals);
        packet.lag = packet.lag.max(self.pace.time_for(packet.bytes).0 as u32);
        Peer { home: Home::new(0, packet.route.to.router().0), port: 0 }
    }
}
