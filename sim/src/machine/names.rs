//! What users call routers and nodes: numbers, or the names that a graph has.

use ahash::{AHashMap, AHashSet};

use crate::topology::{Imported, Topology};
use crate::{NodeId, RouterId};

pub(crate) struct Names<'a> {
    imported: Option<&'a Imported>,
    pub(super) router_count: u32,
    by_name: AHashMap<&'a str, RouterId>,
    by_guid: AHashMap<u64, RouterId>,
    numbered_hosts: AHashSet<&'a str>,
}

impl<'a> Names<'a> {
    pub(crate) fn new(topology: &'a Topology) -> Self {
        let (imported, router_count) = (topology.imported(), topology.wiring().routers());
        let switches = imported.into_iter().flat_map(|imported| {
            imported.switches.iter().map(|&switch| &imported.graph.switches[switch])
        });
        let switches = switches.zip((0..).map(RouterId));
        let hosts = imported.into_iter().flat_map(|imported| &imported.graph.hosts);
        Self {
            numbered_hosts: hosts.map(|it| &**it).filter(|it| it.parse::<u32>().is_ok()).collect(),
            imported,
            router_count,
            by_name: switches.clone().map(|(switch, router)| (&*switch.name, router)).collect(),
            by_guid: switches.filter_map(|(switch, router)| Some((switch.guid?, router))).collect(),
        }
    }

    /// The router of this name, of this GUID as in `0x2c9` or `S-02c9`, or else of this number unless that is a host's name.
    pub(crate) fn router(&self, name: &str) -> Option<RouterId> {
        let by_guid = || {
            let digits = name.strip_prefix("0x").or_else(|| name.strip_prefix("S-"))?;
            self.by_guid.get(&u64::from_str_radix(digits, 16).ok()?).copied()
        };
        let by_number = || {
            let number = name.parse().ok().filter(|&it| it < self.router_count)?;
            (!self.numbered_hosts.contains(name)).then_some(RouterId(number))
        };
        self.by_name.get(name).copied().or_else(by_guid).or_else(by_number)
    }

    /// The routers' names, if they have any.
    pub(crate) fn routers(&self) -> impl Iterator<Item = &'a str> {
        let switches = self.imported.into_iter().flat_map(|imported| &imported.graph.switches);
        switches.map(|switch| &*switch.name)
    }

    /// The nodes' names, if they have any.
    pub(crate) fn hosts(&self) -> &'a [String] {
        self.imported.map_or(&[], |imported| &imported.graph.hosts)
    }

    /// For a message.
    pub(crate) fn of_router(&self, router: RouterId) -> String {
        match self.imported {
            Some(it) => format!("`{}`", it.graph.switches[it.switches[router.index()]].name),
            None => router.to_string(),
        }
    }

    /// For a message.
    pub(crate) fn of_node(&self, node: NodeId) -> String {
        self.hosts().get(node.index()).map_or_else(|| node.to_string(), |name| format!("`{name}`"))
    }
}
