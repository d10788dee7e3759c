//! Wiring: which port leads where. A topology knows nothing of time, buffers or policies.
//!
//! In every family the routers with nodes come first, and their first ports lead to NICs.

mod coordinates;
mod dragonfly;
mod dragonfly_grid;
mod dragonfly_plus;
mod fat_tree;
mod hyperx;
mod imported;
mod listed;
mod slim_fly;
mod torus;

use std::sync::Arc;

use petgraph::algo::dijkstra;
use petgraph::graph::{NodeIndex, UnGraph};
use serde::{Deserialize, Serialize};
use tracewind_workload::named_enum;

use coordinates::Coordinates;
pub(crate) use coordinates::Unaligned;
pub use dragonfly::{Dragonfly, GroupId, Hop};
pub(crate) use fat_tree::FatTree;
pub(crate) use hyperx::HyperX;
pub(crate) use imported::Imported;
use listed::Listed;
pub(crate) use torus::Torus;

use crate::ids::Address;
use crate::{Family, LinkSpec, RouterId, Settings, SetupError};

/// The most ports on a router, and the most NICs of the nodes that have one home.
const MAX_RADIX: u32 = 1 << 14;

named_enum! {
    /// A kind of link, which has its own rate and latency.
    pub enum LinkClass as "link class" {
        /// Between a NIC and its router.
        Node = "node",
        /// Between routers, other than between Dragonfly groups.
        Local = "local",
        /// Between Dragonfly groups.
        Global = "global",
    }
}

/// A machine's outline, enough to draw it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the settings of the same names")]
pub enum Shape {
    /// Router r is in group r / `routers_per_group`.
    Dragonfly { groups: u32, routers_per_group: u32, nodes_per_router: u32 },
    /// Routers are numbered level by level from the leaves.
    FatTree { routers_per_level: Vec<u32>, nodes_per_leaf: u32 },
    /// Routers are numbered with the first dimension fastest.
    HyperX { widths: Vec<u32>, nodes_per_router: u32 },
    /// The leaves of all groups are numbered first, and then their spines.
    DragonflyPlus { groups: u32, leaves_per_group: u32, spines_per_group: u32, nodes_per_leaf: u32 },
    /// Routers are numbered with the first dimension fastest. A dimension that is no ring is a line.
    Torus { widths: Vec<u32>, rings: Vec<bool>, nodes_per_router: u32 },
    /// Router (s, x, y) has the number s·q² + x·q + y.
    SlimFly { q: u32, nodes_per_router: u32 },
    /// The names of the routers and the nodes, and each router's links from the nearest one with nodes.
    Graph { routers: Vec<String>, levels: Vec<u32>, nodes: Vec<String> },
}

/// The far end of a cable between routers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FarEnd {
    pub(crate) router: RouterId,
    pub(crate) port: u32,
    pub(crate) class: LinkClass,
}

/// What every family tells.
pub(crate) trait Wiring: Send + Sync {
    fn routers(&self) -> u32;

    /// The routers that have nodes.
    fn leaves(&self) -> u32 {
        self.routers()
    }

    /// The most NICs on one of those.
    fn terminals(&self) -> u32;

    /// The leaves that placement treats as one group: a Dragonfly group, a pod, or a line of a HyperX.
    fn leaves_per_group(&self) -> u32;

    fn ports(&self, router: RouterId) -> u32;

    /// Where a port that has no NIC leads, unless it is unused.
    fn far_end(&self, router: RouterId, port: u32) -> Option<FarEnd>;

    /// The rate and the latency that a port's cable has of its own.
    fn spec(&self, _router: RouterId, _port: u32) -> LinkSpec {
        LinkSpec::default()
    }

    /// The cables that cross the narrowest even cut that follows the structure, if there is one.
    fn bisection(&self) -> Option<(u64, LinkClass)>;

    /// Routers of one block are closely tied, and are simulated by the same thread.
    fn block(&self, router: RouterId) -> u32;

    fn shape(&self, nodes_per_router: u32) -> Shape;
}

/// What a family tells whose routes can be worked out from the routers' numbers.
pub(crate) trait Formula: Wiring {
    /// The next port of one fixed shortest route to a NIC on another router.
    fn direct_port(&self, router: RouterId, to: Address) -> u32;

    /// The most router-to-router links on such a route.
    fn diameter(&self) -> u32;
}

#[derive(Clone)]
pub(crate) enum Topology {
    Dragonfly(Arc<Dragonfly>),
    FatTree(Arc<FatTree>),
    HyperX(Arc<HyperX>),
    Torus(Arc<Torus>),
    Listed(Arc<Listed>),
    Imported(Arc<Imported>),
}

/// The settings that only some families have.
pub(crate) const SIZES: &[(&str, &[Family])] = {
    use Family::*;
    &[
        ("topology.nodes_per_router", &[Dragonfly, HyperX, DragonflyPlus, Torus, SlimFly, Graph]),
        ("topology.routers_per_group", &[Dragonfly]),
        ("topology.leaves_per_group", &[DragonflyPlus]),
        ("topology.spines_per_group", &[DragonflyPlus]),
        ("topology.global_links_per_router", &[Dragonfly, DragonflyPlus]),
        ("topology.groups", &[Dragonfly, DragonflyPlus]),
        ("topology.down", &[FatTree]),
        ("topology.up", &[FatTree]),
        ("topology.taper", &[FatTree, Graph]),
        ("topology.widths", &[HyperX, Torus]),
        ("topology.group_widths", &[Dragonfly]),
        ("topology.parallel_links", &[HyperX, FatTree, DragonflyPlus, Dragonfly]),
        ("topology.dimensions", &[Torus]),
        ("topology.wrap", &[Torus]),
        ("topology.q", &[SlimFly]),
        ("topology.file", &[Graph]),
        ("topology.tables", &[Graph]),
    ]
};

impl Topology {
    /// Builds the topology, first filling in the sizes that `settings` leaves open so that it has `nodes` nodes.
    pub(crate) fn new(settings: &mut Settings, nodes: u32) -> Result<Self, SetupError> {
        use Family::*;
        for &(key, families) in SIZES {
            if !families.contains(&settings.family)
                && settings.get(key).is_ok_and(|value| value != "auto")
            {
                return Err(SetupError::Machine(format!(
                    "{key} has no meaning for a {}; remove it, or set topology.kind = {}",
                    settings.family, families[0]
                )));
            }
        }
        let topology = match settings.family {
            Dragonfly if settings.group_widths.is_some() => {
                Self::Listed(Arc::new(dragonfly_grid::dragonfly_grid(settings, nodes)?))
            }
            Dragonfly if settings.parallel_links.is_some() => {
                return Err(SetupError::Machine(
                    "on a dragonfly, topology.parallel_links needs topology.group_widths; fewer topology.groups give parallel global links".into(),
                ));
            }
            Dragonfly => Self::Dragonfly(Arc::new(dragonfly::Dragonfly::new(settings, nodes)?)),
            FatTree => Self::FatTree(Arc::new(fat_tree::FatTree::new(settings, nodes)?)),
            HyperX => Self::HyperX(Arc::new(hyperx::HyperX::new(settings, nodes)?)),
            Torus => Self::Torus(Arc::new(torus::Torus::new(settings, nodes)?)),
            DragonflyPlus => {
                Self::Listed(Arc::new(dragonfly_plus::dragonfly_plus(settings, nodes)?))
            }
            SlimFly => Self::Listed(Arc::new(slim_fly::slim_fly(settings, nodes)?)),
            Graph => Self::Imported(Arc::new(Imported::new(settings)?)),
        };
        check_rails(settings, &topology)?;
        Ok(topology)
    }

    pub(crate) fn wiring(&self) -> &dyn Wiring {
        match self {
            Self::Dragonfly(wiring) => &**wiring,
            Self::FatTree(wiring) => &**wiring,
            Self::HyperX(wiring) => &**wiring,
            Self::Torus(wiring) => &**wiring,
            Self::Listed(wiring) => &**wiring,
            Self::Imported(imported) => &imported.wiring,
        }
    }

    pub(crate) fn formula(&self) -> Option<Arc<dyn Formula>> {
        match self.clone() {
            Self::Dragonfly(wiring) => Some(wiring),
            Self::FatTree(wiring) => Some(wiring),
            Self::HyperX(wiring) => Some(wiring),
            Self::Torus(wiring) => Some(wiring),
            Self::Listed(_) | Self::Imported(_) => None,
        }
    }

    pub(crate) fn imported(&self) -> Option<&Imported> {
        if let Self::Imported(imported) = self { Some(imported) } else { None }
    }
}

fn check_rails(settings: &Settings, topology: &Topology) -> Result<(), SetupError> {
    let (rails, wiring) = (settings.rails, topology.wiring());
    let (routers, whose) = match settings.family {
        Family::Graph if rails > 1 => {
            return Err(SetupError::Machine(
                "topology.rails has no meaning for a graph; remove it".into(),
            ));
        }
        Family::Dragonfly | Family::DragonflyPlus => (wiring.leaves_per_group(), "a group"),
        _ => (wiring.leaves(), "the machine"),
    };
    if !settings.nics.is_multiple_of(rails) || !routers.is_multiple_of(rails) {
        return Err(SetupError::Machine(format!(
            "topology.rails = {rails} must divide both node.nics = {} and the {routers} routers with nodes in {whose}",
            settings.nics
        )));
    }
    if wiring.terminals() * rails > MAX_RADIX {
        return Err(SetupError::Machine(format!(
            "the {rails} routers that share their nodes would have {} NICs, and the limit is {MAX_RADIX}",
            wiring.terminals() * rails
        )));
    }
    Ok(())
}

/// A setting's entries for `count` things, where one entry stands for all.
fn one_for_each<T: Copy>(
    key: &str,
    entries: &[T],
    count: usize,
    thing: &str,
) -> Result<Vec<T>, SetupError> {
    match entries {
        &[all] => Ok(vec![all; count]),
        each if each.len() == count => Ok(each.to_vec()),
        each => Err(SetupError::Machine(format!(
            "{key} has {} entries; give one, or one for each {thing}, of which there are {count}",
            each.len()
        ))),
    }
}

fn parallel_links(settings: &Settings, count: usize, thing: &str) -> Result<Vec<u32>, SetupError> {
    let entries = settings.parallel_links.as_deref().unwrap_or(&[1]);
    one_for_each("topology.parallel_links", entries, count, thing)
}

/// For each of `count` routers, its links from the nearest of `sources`, if it has a path to one.
pub(crate) fn levels(
    count: usize,
    cables: impl Iterator<Item = [usize; 2]>,
    sources: impl Iterator<Item = usize>,
) -> Vec<Option<u32>> {
    // The search starts from one more router, which is next to all sources.
    let edges = cables.chain(sources.map(|source| [count, source])).chain([[count, count]]);
    let graph = UnGraph::<(), ()>::from_edges(edges.map(|[a, b]| (a as u32, b as u32)));
    let distances = dijkstra(&graph, NodeIndex::new(count), None, |_| 1u32);
    (0..count).map(|router| Some(distances.get(&NodeIndex::new(router))? - 1)).collect()
}

/// The product of `factors`, which cannot overflow.
fn product(factors: impl IntoIterator<Item = u32>) -> u64 {
    factors.into_iter().fold(1, |product, factor| product.saturating_mul(factor.into()))
}

/// The smallest size from `least` on that `holds` the job, or a huge one for [`check_size`] to refuse.
fn smallest(least: u32, holds: impl Fn(u32) -> bool) -> u32 {
    (least..4096).find(|&size| holds(size)).unwrap_or(4096)
}

/// Refuses a machine past the limits before anything of its size is allocated.
fn check_size(
    settings: &Settings,
    nodes: u64,
    routers: u64,
    terminals: u64,
    radix: u64,
) -> Result<(), SetupError> {
    let limits = [
        ("nodes", nodes, 1 << 22),
        ("routers", routers, Address::MAX_ROUTERS),
        ("NICs on a router", terminals, Address::MAX_PORTS),
        ("ports on a router", radix, MAX_RADIX.into()),
        ("router ports", routers.saturating_mul(radix), 1 << 24),
    ];
    if let Some((what, count, limit)) = limits.into_iter().find(|&(_, count, limit)| count > limit)
    {
        return Err(SetupError::Machine(format!(
            "the machine would have {count} {what}, and the limit is {limit}; make the topology smaller"
        )));
    }
    match settings.switch_ports {
        Some(ports) if radix > u64::from(ports) => Err(SetupError::Machine(format!(
            "this topology needs {radix} ports on a switch, and switch.ports is {ports}; \
             raise that to {radix}, or put fewer nodes or links on a switch"
        ))),
        _ => Ok(()),
    }
}

/// The position of `other` among everybody but `own`.
#[inline]
fn skip(own: u32, other: u32) -> u32 {
    other - u32::from(other > own)
}

/// The inverse of [`skip`].
#[inline]
pub(crate) fn unskip(own: u32, position: u32) -> u32 {
    position + u32::from(position >= own)
}

/// The links between the two halves of `count` fully connected things.
fn across_halves(count: u32) -> u64 {
    product([count / 2, count.div_ceil(2)])
}

/// The links that part a grid evenly, given each dimension's width and the links that part one of its lines.
/// An odd width leaves a slice in the middle, which has to be parted in turn.
fn across_grid(mut dimensions: Vec<(u32, u64)>) -> u64 {
    dimensions.retain(|&(width, _)| width > 1);
    dimensions.sort_by(|a, b| (b.1 * u64::from(a.0)).cmp(&(a.1 * u64::from(b.0))));
    let (mut routers, mut narrowest, mut even) = (1, 0, None::<u64>);
    for (width, links) in dimensions {
        let across = routers * links;
        even = [even.map(|it| it * u64::from(width)), (width % 2 == 0).then_some(across)]
            .into_iter()
            .flatten()
            .min();
        narrowest = even.unwrap_or(u64::MAX).min(across + narrowest);
        routers *= u64::from(width);
    }
    narrowest
}
