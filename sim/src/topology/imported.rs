//! Turns a [`Graph`] into routers, ports and nodes.

mod outline;

use std::sync::Arc;

use petgraph::unionfind::UnionFind;

use super::listed::{Joint, Listed, Outline};
use super::{LinkClass, LinkSpec, MAX_RADIX, Shape, Wiring, check_size, levels};
use crate::ids::Address;
use crate::{Adapter, Graph, NodeId, RouterId, Settings, SetupError, SwitchPort};

/// The most NICs of one node.
const MAX_NICS: usize = 64;

pub(crate) struct Imported {
    pub(crate) wiring: Listed,
    /// With every host and cable spelt out, and the adapters in the order of their hosts.
    pub(crate) graph: Arc<Graph>,
    /// By router, its switch.
    pub(crate) switches: Vec<usize>,
    /// By adapter.
    pub(crate) nics: Vec<Address>,
    /// By switch.
    routers: Vec<RouterId>,
}

impl Imported {
    pub(super) fn new(settings: &mut Settings) -> Result<Self, SetupError> {
        let graph = spelt_out(settings)?;
        let mut has_hosts = vec![false; graph.switches.len()];
        graph.adapters.iter().for_each(|adapter| has_hosts[adapter.end.switch] = true);
        let mut switches: Vec<_> = (0..graph.switches.len()).collect();
        switches.sort_by_key(|&switch| !has_hosts[switch]);
        let mut routers = vec![RouterId(0); switches.len()];
        (0..).zip(&switches).for_each(|(router, &switch)| routers[switch] = RouterId(router));

        // What the user sets for all links counts for more than the file.
        let own = |spec: LinkSpec| LinkSpec {
            bandwidth: spec.bandwidth.filter(|_| settings.link_bandwidth.is_none()),
            latency: spec.latency.filter(|_| settings.link_latency.is_none()),
        };
        let mut nic_links = vec![Vec::new(); has_hosts.iter().filter(|&&has| has).count()];
        let mut nics = Vec::new();
        for adapter in &graph.adapters {
            let router = routers[adapter.end.switch];
            nics.push(Address::new(router, nic_links[router.index()].len() as u32));
            nic_links[router.index()].push(own(adapter.spec));
        }
        let joints = graph.cables.iter().map(|cable| Joint {
            ends: cable.ends.map(|end| routers[end.switch]),
            class: if cable.is_global { LinkClass::Global } else { LinkClass::Local },
            spec: own(cable.spec),
        });
        let level_of = levels_of(&graph);
        let outline = Outline {
            shape: Shape::Graph {
                routers: switches.iter().map(|&it| graph.switches[it].name.clone()).collect(),
                levels: switches.iter().map(|&it| level_of[it].unwrap_or(0)).collect(),
                nodes: graph.hosts.clone(),
            },
            nic_links,
            blocks: blocks(&graph, &routers)?,
            leaves_per_group: 1,
            bisection: None,
        };
        let wiring = Listed::new(outline, joints.collect());
        let radix = routers.iter().map(|&router| wiring.ports(router)).max().unwrap_or(0);
        let [nodes, count] = [graph.hosts.len(), routers.len()].map(|count| count as u64);
        check_size(settings, nodes, count, 0, 0)?;
        // One wide switch does not make the others wide.
        check_size(settings, 0, 1, wiring.terminals().into(), radix.into())?;
        Ok(Self { wiring, graph, switches, nics, routers })
    }

    /// Every NIC, node by node.
    pub(crate) fn attached(&self) -> impl Iterator<Item = (NodeId, Address)> {
        let hosts = self.graph.adapters.iter().map(|adapter| NodeId(adapter.host as u32));
        hosts.zip(self.nics.iter().copied())
    }

    /// The router and the port that each end of a cable has become.
    pub(crate) fn ports(&self) -> impl Iterator<Item = (SwitchPort, RouterId, u32)> {
        let ends = self.graph.cables.iter().flat_map(|cable| cable.ends);
        let between = ends.zip(self.wiring.ports.iter().flatten().copied());
        let adapters = self.graph.adapters.iter().zip(&self.nics);
        let all = between.chain(adapters.map(|(adapter, nic)| (adapter.end, nic.port())));
        all.map(|(end, port)| (end, self.routers[end.switch], port))
    }
}

/// The graph of the settings, with all that it leaves to them.
fn spelt_out(settings: &mut Settings) -> Result<Arc<Graph>, SetupError> {
    let refuse = |cause: &str| Err(SetupError::Machine(cause.to_owned()));
    let Some(given) = settings.graph.clone() else {
        return refuse("a topology of the kind `graph` needs topology.file");
    };
    let mut graph = Graph::clone(&given);
    let switches = graph.switches.len();
    let is_stray = |it: &Adapter| it.host >= graph.hosts.len() || it.end.switch >= switches;
    let mut ends = graph.cables.iter().map(|cable| cable.ends.map(|end| end.switch));
    if graph.adapters.iter().any(is_stray) || ends.any(|[a, b]| a == b || a.max(b) >= switches) {
        return refuse("every cable of a graph must join two of its switches, or one and a host");
    }
    if switches == 0 {
        return refuse("the graph has no switch");
    }
    if settings.taper.is_some() && !graph.is_outline {
        return refuse("topology.taper has no meaning for a graph that has all its cables");
    }
    let chooses_nics = graph.hosts.is_empty() || graph.is_outline;
    if graph.hosts.is_empty() {
        let each = *settings.nodes_per_router.get_or_insert(1) as usize;
        check_size(settings, (switches * each) as u64, switches as u64, each as u64, 0)?;
        for (host, switch) in (0..switches * each).map(|host| (host, host / each)) {
            graph.hosts.push(format!("{}.{}", graph.switches[switch].name, host % each));
            let end = SwitchPort { switch, port: None };
            graph.adapters.push(Adapter { host, end, ..Adapter::default() });
        }
    } else if settings.nodes_per_router.is_some() {
        return refuse("topology.nodes_per_router has no meaning for a graph that has its hosts");
    }
    if chooses_nics {
        let nics = settings.nics as usize;
        outline::check_links(graph.adapters.len() * nics)?;
        graph.adapters = graph.adapters.iter().flat_map(|&it| vec![it; nics]).collect();
    }
    if graph.is_outline {
        graph.cables = outline::cables(&graph, *settings.taper.get_or_insert(1.0))?;
    }
    graph.adapters.sort_by_key(|adapter| adapter.host);
    let mut nics = vec![0; graph.hosts.len()];
    graph.adapters.iter().for_each(|adapter| nics[adapter.host] += 1);
    match graph.hosts.iter().zip(nics).find(|(_, nics)| !(1..=MAX_NICS).contains(nics)) {
        Some((host, nics)) => {
            refuse(&format!("host `{host}` has {nics} NICs, and a node needs 1 to {MAX_NICS}"))
        }
        None => Ok(Arc::new(graph)),
    }
}

/// By switch, its links from the nearest one with hosts.
fn levels_of(graph: &Graph) -> Vec<Option<u32>> {
    let cables = graph.cables.iter().map(|cable| cable.ends.map(|end| end.switch));
    levels(graph.switches.len(), cables, graph.adapters.iter().map(|adapter| adapter.end.switch))
}

/// By router, its block. Routers that share a node share a block.
fn blocks(graph: &Graph, routers: &[RouterId]) -> Result<Vec<u32>, SetupError> {
    let (mut sets, mut homed) = (UnionFind::<u32>::new(routers.len()), vec![0; routers.len()]);
    for own in graph.adapters.chunk_by(|a, b| a.host == b.host) {
        let attached = own.iter().map(|adapter| routers[adapter.end.switch]);
        let home = attached.clone().min().unwrap_or_default();
        for router in attached {
            sets.union(home.0, router.0);
        }
        homed[home.index()] += own.len() as u32;
    }
    if let Some(nics) = homed.into_iter().find(|&nics| nics > MAX_RADIX) {
        return Err(SetupError::Machine(format!(
            "the hosts of one switch have {nics} NICs in all, and the limit is {MAX_RADIX}"
        )));
    }
    // Blocks are dealt out to the shards in turn, so their numbers have no gaps.
    let labels = sets.into_labeling();
    let mut distinct = labels.clone();
    distinct.sort_unstable();
    distinct.dedup();
    Ok(labels.iter().map(|label| distinct.partition_point(|other| other < label) as u32).collect())
}
