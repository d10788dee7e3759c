//! A machine: a topology whose links have rates and latencies.

mod graph;
mod nodes;

use std::fmt;
use std::sync::Arc;

use rand::seq::SliceRandom;
use tracewind_workload::{Bandwidth, Time};

pub(crate) use graph::{Extremes, LinkKind, PortGraph, RouterPort};
pub(crate) use nodes::Nodes;

use crate::ids::Address;
use crate::random::{Purpose, Stream};
use crate::topology::{Topology, Wiring};
use crate::{LinkClass, RouterId, Settings, SetupError, Shape};

/// A machine with every size decided.
#[derive(Clone)]
pub struct Machine {
    pub(crate) settings: Settings,
    pub(crate) topology: Topology,
    pub(crate) graph: Arc<PortGraph>,
    pub(crate) nodes: Arc<Nodes>,
}

/// A machine in figures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Facts {
    /// Compute nodes.
    pub nodes: u32,
    /// Routers or switches.
    pub routers: u32,
    /// The most ports on one router.
    pub radix: u32,
    /// Cables between routers.
    pub links: u64,
    /// The most links between routers on a minimal route.
    pub diameter: u32,
    /// The rate in one direction across the narrowest even cut that follows the topology's structure.
    pub bisection: Bandwidth,
}

impl Machine {
    /// Builds the machine. Sizes that `settings` leaves open are the smallest balanced ones that hold `ranks`.
    pub fn new(settings: &Settings, ranks: u32) -> Result<Self, SetupError> {
        Self::with_nodes(settings, ranks.div_ceil(settings.node_ranks))
    }

    pub(crate) fn with_nodes(settings: &Settings, nodes: u32) -> Result<Self, SetupError> {
        let mut settings = settings.clone();
        let topology = Topology::new(&mut settings, nodes)?;
        let wiring = topology.wiring();
        let (nics, rails) = (settings.nics, settings.rails);
        let nodes = Nodes::on_rails(wiring.leaves(), wiring.terminals(), nics, rails);
        let mut graph = PortGraph::new(wiring, &nodes, &settings);
        for port in slow_cables(&graph, &settings)?.into_iter().flatten() {
            graph.slow_down(port);
        }
        Ok(Self { settings, topology, graph: Arc::new(graph), nodes: Arc::new(nodes) })
    }

    /// The settings, with every size filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The machine's outline.
    pub fn shape(&self) -> Shape {
        self.wiring().shape(self.nodes_per_router())
    }

    /// The machine in figures.
    pub fn facts(&self) -> Facts {
        let wiring = self.wiring();
        let (cables, class) = match wiring.bisection() {
            (0, _) => (u64::from(wiring.terminals() / 2), LinkClass::Node),
            cut => cut,
        };
        Facts {
            nodes: self.nodes(),
            routers: wiring.routers(),
            radix: self.graph.radix(),
            links: self.graph.cables().count() as u64,
            diameter: wiring.diameter(),
            bisection: Bandwidth::from_bytes_per_second(
                self.bandwidth(class).bytes_per_second() * cables as f64,
            ),
        }
    }

    pub(crate) fn wiring(&self) -> &dyn Wiring {
        self.topology.wiring()
    }

    pub(crate) fn routers(&self) -> impl Iterator<Item = RouterId> + use<> {
        self.graph.routers()
    }

    pub(crate) fn nodes_per_router(&self) -> u32 {
        self.wiring().terminals() / self.settings.nics
    }

    /// How many nodes it has.
    pub fn nodes(&self) -> u32 {
        self.nodes.count()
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

    /// The links between routers on one fixed shortest route.
    pub(crate) fn direct_route(
        &self,
        from: RouterId,
        to: Address,
    ) -> impl Iterator<Item = &LinkKind> {
        let mut here = from;
        std::iter::from_fn(move || {
            let port = (here != to.router()).then(|| self.wiring().direct_port(here, to))?;
            let link = self.graph.link(here, port)?;
            here = link.far?.router;
            Some(link.kind)
        })
    }
}

fn slow_cables(graph: &PortGraph, settings: &Settings) -> Result<Vec<[RouterPort; 2]>, SetupError> {
    let mut slow = Vec::new();
    if settings.slow_share > 0.0 {
        slow.extend(graph.cables());
        slow.shuffle(Stream::new(settings.seed, Purpose::SlowLinks, 0).generator());
        slow.truncate(((slow.len() as f64 * settings.slow_share).round() as usize).max(1));
    }
    let routers = graph.routers().count() as u32;
    for &(a, b) in &settings.slow_between {
        if a.0.max(b.0) >= routers {
            return Err(SetupError::Machine(format!(
                "link.slow.between names {a}-{b}, and the routers are numbered from 0 to {}",
                routers - 1
            )));
        }
        let known = slow.len();
        slow.extend(graph.cables_of(a).filter(|[_, far]| far.router == b));
        if slow.len() == known {
            let neighbours: Vec<_> =
                graph.cables_of(a).map(|[_, far]| far.router.0).take(64).collect();
            return Err(SetupError::Machine(format!(
                "link.slow.between names {a}-{b}, which no link joins; router {a} is linked to {neighbours:?}"
            )));
        }
    }
    Ok(slow)
}

fn counted(count: u32, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |sizes: Vec<u32>, joint| {
            sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(joint)
        };
        let routers = match self.shape() {
            Shape::Dragonfly { groups, routers_per_group, .. } => {
                format!(
                    "{} of {}",
                    counted(groups, "group", "groups"),
                    counted(routers_per_group, "router", "routers")
                )
            }
            _ if self.wiring().routers() == 1 => "1 switch".to_owned(),
            Shape::FatTree { routers_per_level, .. } => {
                format!("{} switches, the leaves", joined(routers_per_level, " + "))
            }
            Shape::HyperX { widths, .. } => format!("{} routers", joined(widths, "x")),
        };
        let [all, each] =
            [self.nodes(), self.nodes_per_router()].map(|count| counted(count, "node", "nodes"));
        let tail = if self.wiring().routers() == 1 { "" } else { " each" };
        write!(f, "{} of {all} ({routers} with {each}{tail})", self.settings.family)
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
