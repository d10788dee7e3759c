//! A network that is given switch by switch and cable by cable, and the forwarding tables of its switches.

use std::collections::BTreeMap;

use tracewind_workload::{Bandwidth, Time};

/// The wiring of a machine whose `topology.kind` is `graph`. Switches and hosts are known by their positions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    /// What results call it.
    pub name: String,
    /// Those with hosts become the first routers, in this order, and the others follow.
    pub switches: Vec<Switch>,
    /// The names of the nodes, in order. If there are none, every switch gets `topology.nodes_per_router`.
    pub hosts: Vec<String>,
    /// A host's NICs are numbered in this order.
    pub adapters: Vec<Adapter>,
    /// The cables between switches.
    pub cables: Vec<Cable>,
    /// It tells only who is next to whom. `node.nics` and `topology.taper` then decide how many links there are.
    /// Where switches form a tree, each cable's first end should be the child.
    pub is_outline: bool,
    /// What was assumed or left out in making it.
    pub notes: Vec<String>,
}

/// A switch of a [`Graph`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Switch {
    /// No other switch has it.
    pub name: String,
    /// What [`ForwardingTables`] know it by.
    pub guid: Option<u64>,
}

/// Where a cable is plugged in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SwitchPort {
    /// The switch.
    pub switch: usize,
    /// What [`ForwardingTables`] call the port.
    pub port: Option<u8>,
}

/// What a link has of its own. The rest is that of its class.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkSpec {
    /// Its rate in each direction.
    pub bandwidth: Option<Bandwidth>,
    /// Its latency.
    pub latency: Option<Time>,
}

/// A cable between two switches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cable {
    /// Its ends.
    pub ends: [SwitchPort; 2],
    /// Its rate and latency.
    pub spec: LinkSpec,
    /// Whether it is of the class `global`.
    pub is_global: bool,
}

/// A host's NIC, with its cable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Adapter {
    /// The host.
    pub host: usize,
    /// The cable's other end.
    pub end: SwitchPort,
    /// The cable's rate and latency.
    pub spec: LinkSpec,
    /// What [`ForwardingTables`] know it by.
    pub lid: Option<u16>,
}

impl Graph {
    /// A connected graph with parallel links, mixed rates and latencies, switches without hosts, and hosts on several.
    pub(crate) fn drawn(seed: u64, switches: u32, hosts: u32) -> Self {
        let mut random = crate::random::Stream::new(seed, crate::random::Purpose::Placement, 0);
        let mut below = |bound: u32| random.below(bound) as usize;
        let spec = |kind: usize| LinkSpec {
            bandwidth: [None, Some(25e9), Some(4e9)][kind % 6 / 2]
                .map(Bandwidth::from_bytes_per_second),
            latency: (kind >= 9).then_some(Time::from_ns(20 * kind as u64 - 170)),
        };
        let end = |switch| SwitchPort { switch, port: None };
        let mut graph = Self::default();
        for switch in 0..switches {
            graph.switches.push(Switch { name: format!("s{switch}"), guid: None });
            for _ in 0..(1 + below(3)).min(switch as usize) {
                let ends = [end(switch as usize), end(below(switch))];
                graph.cables.push(Cable { ends, spec: spec(below(12)), is_global: below(8) == 0 });
            }
        }
        for host in 0..hosts as usize {
            graph.hosts.push(format!("h{host}"));
            for _ in 0..1 + below(6) / 5 {
                let end = end(below(switches * 3 / 4));
                graph.adapters.push(Adapter { host, end, spec: spec(below(12)), lid: None });
            }
        }
        graph
    }
}

/// The routes that a subnet manager has set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForwardingTables {
    /// By the GUID of their switch.
    pub tables: BTreeMap<u64, ForwardingTable>,
}

/// The routes of one switch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForwardingTable {
    /// Where the user can find it.
    pub place: String,
    /// Each destination's LID with its output port, by rising LID.
    pub entries: Vec<(u16, u8)>,
}

impl ForwardingTable {
    pub(crate) fn port(&self, lid: u16) -> Option<u8> {
        let position = self.entries.binary_search_by_key(&lid, |entry| entry.0).ok()?;
        Some(self.entries[position].1)
    }
}
