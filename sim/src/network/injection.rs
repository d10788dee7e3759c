//! A packet's step from its NIC to the first router, where that is more than the next event of the same unit.

use tracewind_workload::Time;

use super::event::kind;
use super::{Layout, Packet};
use crate::events::Key;
use crate::{LinkClass, Machine};

/// By a NIC's number, the key of its packets' arrival, and how much longer its link is than the shortest.
pub(super) struct Injection<'a> {
    machine: &'a Machine,
    arrivals: Vec<(Key, Time)>,
}

impl<'a> Injection<'a> {
    /// `None` if every node is on one router, by a link of the same latency.
    pub(super) fn new(machine: &'a Machine, layout: &Layout) -> Option<Self> {
        let links = machine.extremes(LinkClass::Node);
        if layout.nics_follow_ports() && links.shortest == links.longest {
            return None;
        }
        let nodes = &machine.nodes;
        let mut arrivals = vec![(Key::default(), Time::ZERO); nodes.nic_count() as usize];
        for &nic in nodes.all().flat_map(|node| nodes.nics_of(node)) {
            let key = Key::new(layout.unit(nic.router()), kind::ARRIVAL, nic.port());
            let longer = machine.graph.nic_link(nic).latency - links.shortest;
            arrivals[nodes.number(nic) as usize] = (key, longer);
        }
        Some(Self { machine, arrivals })
    }

    /// The time and key of the arrival of a packet that leaves `at` this time.
    #[inline(never)]
    pub(super) fn carry(&self, at: Time, packet: &mut Packet) -> (Time, Key) {
        let (key, longer) = self.arrivals[self.machine.nodes.number(packet.route.from) as usize];
        packet.tail += longer;
        packet.latency += longer;
        (at + longer, key)
    }
}
