//! A machine: a topology whose links have rates and latencies, and may have failed.

mod describe;
mod faults;
mod forwarding;
mod graph;
mod names;
mod nodes;
mod paths;
mod routes;

use std::collections::BTreeMap;
use std::sync::Arc;

use tracewind_workload::{Bandwidth, Hardware, Time};

pub use describe::{Facts, Parts};
use faults::Failures;
pub(crate) use forwarding::Forwarding;
pub(crate) use graph::{Extremes, LinkKind, PortGraph, RouterPort};
pub(crate) use names::Names;
pub(crate) use nodes::Nodes;
pub(crate) use paths::{
    GLOBAL_COST, Metric, PathCache, Paths, PortSet, Remainder, Request, SHORT_PATH, has_slow_links,
};
pub(crate) use routes::Routes;

use crate::ids::Address;
use crate::topology::{Topology, Wiring};
use crate::{Family, LinkClass, NodeId, RouterId, Settings, SetupError, Shape};

/// A machine with every size decided.
#[derive(Clone)]
pub struct Machine {
    pub(crate) settings: Settings,
    pub(crate) topology: Topology,
    pub(crate) graph: Arc<PortGraph>,
    pub(crate) nodes: Arc<Nodes>,
    pub(crate) failures: Arc<Failures>,
    /// They follow from the routing, and are there once that has been resolved.
    pub(crate) routes: Option<Routes>,
}

impl Machine {
    /// Builds the machine. Sizes that `settings` leaves open are the smallest balanced ones whose working nodes hold `ranks`.
    pub fn new(settings: &Settings, ranks: u32) -> Result<Self, SetupError> {
        Self::with_working_nodes(settings, ranks.div_ceil(settings.node_ranks))
    }

    pub(crate) fn with_working_nodes(settings: &Settings, needed: u32) -> Result<Self, SetupError> {
        let mut machine = Self::with_nodes(settings, needed)?;
        // Where most routers fail, no size would do.
        let most = machine.nodes().saturating_mul(4);
        while machine.working_nodes() < needed && machine.nodes() < most {
            match Self::with_nodes(settings, machine.nodes() + 1) {
                Ok(larger) if larger.nodes() > machine.nodes() => machine = larger,
                _ => break,
            }
        }
        Ok(machine)
    }

    pub(crate) fn working_nodes(&self) -> u32 {
        self.nodes.all().filter(|&node| self.is_working(node)).count() as u32
    }

    pub(crate) fn with_nodes(settings: &Settings, nodes: u32) -> Result<Self, SetupError> {
        let mut settings = settings.clone();
        let topology = Topology::new(&mut settings, nodes)?;
        let wiring = topology.wiring();
        let nodes = match topology.imported() {
            Some(imported) => Nodes::new(imported.attached()),
            None => {
                Nodes::on_rails(wiring.leaves(), wiring.terminals(), settings.nics, settings.rails)
            }
        };
        let mut graph = PortGraph::new(wiring, &nodes, &settings);
        let failures = Arc::new(faults::apply(&mut graph, &Names::new(&topology), &settings)?);
        let (graph, nodes) = (Arc::new(graph), Arc::new(nodes));
        Ok(Self { settings, topology, graph, nodes, failures, routes: None })
    }

    /// The settings, with every size filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The machine's outline.
    pub fn shape(&self) -> Shape {
        self.wiring().shape(self.nodes_per_router())
    }

    /// How many ranks it has room for.
    pub fn ranks(&self) -> u64 {
        u64::from(self.nodes()) * u64::from(self.settings.node_ranks)
    }

    /// How many nodes it has.
    pub fn nodes(&self) -> u32 {
        self.nodes.count()
    }

    /// The router of each of a node's NICs.
    pub fn routers_of(&self, node: NodeId) -> impl ExactSizeIterator<Item = RouterId> {
        self.nodes.nics_of(node).iter().map(|nic| nic.router())
    }

    /// The largest set of working nodes that have paths to each other, and as many NICs of the same rates.
    pub fn usual_nodes(&self) -> Vec<NodeId> {
        let (components, mut kinds) = (self.graph.components(), BTreeMap::<_, Vec<_>>::new());
        for node in self.nodes.all().filter(|&node| self.is_working(node)) {
            let nics = self.nodes.nics_of(node).iter().map(|&nic| {
                let rate = self.graph.nic_link(nic).bandwidth.bytes_per_second();
                (rate as u64, components[nic.router().index()])
            });
            kinds.entry(nics.collect::<Vec<_>>()).or_default().push(node);
        }
        kinds.into_values().max_by_key(Vec::len).unwrap_or_default()
    }

    /// NCCL plans by the rates that links are sold with, so neither `link.bandwidth_scale` nor a fault changes its choices.
    /// On a site's fabric, the one of these `nodes` with the fewest NICs decides.
    pub(crate) fn hardware(&self, nodes: &[NodeId]) -> Hardware {
        let settings = &self.settings;
        let own = self.topology.imported().and_then(|_| {
            nodes.iter().map(|&node| self.nodes.nics_of(node)).min_by_key(|nics| nics.len())
        });
        let Some(nics) = own else {
            return settings.hardware(settings.nics, settings.node_bandwidth);
        };
        let rates = nics.iter().map(|&nic| self.graph.nic_link(nic).bandwidth.bytes_per_second());
        let rate = rates.fold(0.0, f64::max) / settings.bandwidth_scale;
        settings.hardware(nics.len() as u32, Bandwidth::from_bytes_per_second(rate))
    }

    pub(crate) fn wiring(&self) -> &dyn Wiring {
        self.topology.wiring()
    }

    pub(crate) fn names(&self) -> Names<'_> {
        Names::new(&self.topology)
    }

    pub(crate) fn routes(&self) -> &Routes {
        self.routes.as_ref().expect("the routing was resolved")
    }

    pub(crate) fn routers(&self) -> impl ExactSizeIterator<Item = RouterId> + use<> {
        self.graph.routers()
    }

    fn nodes_per_router(&self) -> u32 {
        self.wiring().terminals() / self.settings.nics
    }

    /// Whether none of a node's routers has failed.
    pub(crate) fn is_working(&self, node: NodeId) -> bool {
        let has_failed = |nic: &Address| self.failures.routers.binary_search(&nic.router()).is_ok();
        !self.nodes.nics_of(node).iter().any(has_failed)
    }

    /// Takes each job by its name and its nodes, and refuses one among whose NICs some have no path.
    pub(crate) fn check_joined(&self, jobs: &[(String, Vec<NodeId>)]) -> Result<(), SetupError> {
        if self.failures.is_empty() && self.topology.formula().is_some() {
            return Ok(());
        }
        let (components, names) = (self.graph.components(), self.names());
        for (who, nodes) in jobs {
            if let Some(&node) = nodes.iter().find(|&&node| !self.is_working(node)) {
                let node = names.of_node(node);
                return Err(SetupError::Traffic(format!(
                    "{who} uses node {node}, whose router has failed"
                )));
            }
            // Ranks of one node need no network.
            if nodes.iter().all(|&node| node == nodes[0]) {
                continue;
            }
            let own =
                |&node: &NodeId| self.nodes.nics_of(node).iter().map(move |it| (node, it.router()));
            let mut nics = nodes.iter().flat_map(own);
            let Some(first) = nics.next() else { continue };
            if let Some(other) =
                nics.find(|it| components[it.1.index()] != components[first.1.index()])
            {
                let [first, other] = [first, other].map(|(node, router)| {
                    format!("node {} on router {}", names.of_node(node), names.of_router(router))
                });
                let cause = match self.settings.family() {
                    _ if self.failures.is_empty() => "the wiring cuts",
                    crate::Family::Graph => "the wiring and the faults cut",
                    _ => "the faults cut",
                };
                let is_drawn = self.settings.failed_share > 0.0;
                let seed = format!(" with seed {}", self.settings.seed);
                let seed = if is_drawn { &seed } else { "" };
                return Err(SetupError::Traffic(format!(
                    "{cause} {who} in two{seed}: no path joins {first} and {other}"
                )));
            }
        }
        Ok(())
    }

    /// The nodes of the first group.
    pub(crate) fn nodes_per_group(&self) -> u32 {
        let leaves = self.wiring().leaves_per_group();
        self.nodes.all().filter(|&node| self.nodes.home(node).0 < leaves).count().max(1) as u32
    }

    /// Routers of one block are simulated by the same thread, as all those of one node must be.
    pub(crate) fn block(&self, router: RouterId) -> u32 {
        let rail =
            if router.0 < self.wiring().leaves() { router.0 % self.settings.rails } else { 0 };
        self.wiring().block(RouterId(router.0 - rail))
    }

    /// For a class without links, those of its settings.
    pub(crate) fn extremes(&self, class: LinkClass) -> Extremes {
        self.graph.extremes(class).unwrap_or_else(|| {
            let (rate, latency) = (self.settings.bandwidth(class), self.settings.latency(class));
            Extremes { fastest: rate, slowest: rate, shortest: latency, longest: latency }
        })
    }

    /// The highest rate in a class of links.
    pub(crate) fn bandwidth(&self, class: LinkClass) -> Bandwidth {
        self.extremes(class).fastest
    }

    /// The highest latency in a class of links.
    pub(crate) fn latency(&self, class: LinkClass) -> Time {
        self.extremes(class).longest
    }

    /// The classes of which the machine has links.
    pub(crate) fn classes(&self) -> impl Iterator<Item = LinkClass> {
        LinkClass::ALL.iter().copied().filter(|&class| self.graph.extremes(class).is_some())
    }

    /// Whether links between routers differ in rate within a class.
    pub(crate) fn has_mixed_rates(&self) -> bool {
        let classes = self.classes().filter(|&class| class != LinkClass::Node);
        classes.map(|class| self.extremes(class)).any(|links| links.slowest < links.fastest)
    }

    /// Whether it is a family's whole graph, with no links that are slower or scarcer than the others of their class.
    pub(crate) fn is_even(&self) -> bool {
        let is_narrow = |(links, _): (u64, _)| links < u64::from(self.nodes.nic_count()) / 2;
        let is_tapered = self.settings.family() == Family::FatTree
            && self.wiring().bisection().is_some_and(is_narrow);
        self.settings.family() != Family::Graph
            && self.failures.is_empty()
            && !self.has_mixed_rates()
            && !is_tapered
    }

    /// The links between routers on one fixed route without a detour.
    pub(crate) fn direct_route(
        &self,
        from: RouterId,
        to: Address,
    ) -> impl Iterator<Item = &LinkKind> {
        let mut here = from;
        std::iter::from_fn(move || {
            let port = (here != to.router()).then(|| self.routes().direct_port(here, to))?;
            let link = self.graph.link(here, port)?;
            here = link.far?.router;
            Some(link.kind)
        })
    }
}
