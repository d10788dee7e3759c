//! A machine: a topology whose links have rates and latencies.

use std::fmt;

use ahash::AHashSet;
use rand::seq::SliceRandom;
use tracewind_workload::{Bandwidth, Time};

use crate::ids::Address;
use crate::random::{Purpose, Stream};
use crate::topology::{FarEnd, Topology, Wiring};
use crate::{LinkClass, NodeId, RouterId, Settings, SetupError, Shape};

/// A machine with every size decided.
#[derive(Clone)]
pub struct Machine {
    pub(crate) settings: Settings,
    pub(crate) topology: Topology,
    /// Both ends of every slow cable.
    slow: AHashSet<(RouterId, u32)>,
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

/// One direction of a link that leaves a router.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    /// `None` for a NIC.
    pub(crate) far: Option<FarEnd>,
    pub(crate) class: LinkClass,
    pub(crate) slow: bool,
    pub(crate) bandwidth: Bandwidth,
}

impl Machine {
    /// Builds the machine. Sizes that `settings` leaves open are the smallest balanced ones that hold `ranks`.
    pub fn new(settings: &Settings, ranks: u32) -> Result<Self, SetupError> {
        Self::with_nodes(settings, ranks.div_ceil(settings.node_ranks))
    }

    pub(crate) fn with_nodes(settings: &Settings, nodes: u32) -> Result<Self, SetupError> {
        let mut settings = settings.clone();
        let topology = Topology::new(&mut settings, nodes)?;
        let mut machine = Self { settings, topology, slow: AHashSet::new() };
        machine.slow = machine.slow_cables()?;
        Ok(machine)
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
            radix: self.routers().map(|router| wiring.ports(router)).max().unwrap_or(0),
            links: self.cables().count() as u64,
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
        (0..self.wiring().routers()).map(RouterId)
    }

    pub(crate) fn nodes_per_router(&self) -> u32 {
        self.wiring().terminals() / self.settings.nics
    }

    pub(crate) fn nodes(&self) -> u32 {
        self.wiring().leaves() * self.nodes_per_router()
    }

    pub(crate) fn address(&self, node: NodeId, nic: u32) -> Address {
        let per_router = self.nodes_per_router();
        Address::new(RouterId(node.0 / per_router), node.0 % per_router * self.settings.nics + nic)
    }

    /// The node that has this NIC, and the NIC's position there.
    pub(crate) fn owner(&self, address: Address) -> (NodeId, u32) {
        let number = address.number(self.wiring().terminals());
        (NodeId(number / self.settings.nics), number % self.settings.nics)
    }

    pub(crate) fn bandwidth(&self, class: LinkClass) -> Bandwidth {
        self.settings.bandwidth(class)
    }

    pub(crate) fn latency(&self, class: LinkClass) -> Time {
        self.settings.latency(class)
    }

    /// The classes of which the machine has links.
    pub(crate) fn classes(&self) -> impl Iterator<Item = LinkClass> + use<> {
        let (local, global) = match &self.topology {
            Topology::Dragonfly(dragonfly) => (dragonfly.members > 1, dragonfly.groups > 1),
            other => (other.wiring().routers() > 1, false),
        };
        LinkClass::ALL
            .iter()
            .zip([true, local, global])
            .filter_map(|(&class, present)| present.then_some(class))
    }

    /// The link that leaves `port`, unless that is unused.
    pub(crate) fn link(&self, router: RouterId, port: u32) -> Option<Link> {
        let wiring = self.wiring();
        let to_nic = router.0 < wiring.leaves() && port < wiring.terminals();
        let far = if to_nic { None } else { Some(wiring.far_end(router, port)?) };
        let class = far.map_or(LinkClass::Node, |far| far.class);
        let slow = self.slow.contains(&(router, port));
        let rate = self.bandwidth(class).bytes_per_second()
            * if slow { self.settings.slow_rate } else { 1.0 };
        Some(Link { far, class, slow, bandwidth: Bandwidth::from_bytes_per_second(rate) })
    }

    pub(crate) fn has_slow_links(&self) -> bool {
        !self.slow.is_empty()
    }

    /// Every cable between routers, once.
    fn cables(&self) -> impl Iterator<Item = [(RouterId, u32); 2]> {
        self.routers().flat_map(move |router| {
            self.cables_of(router).filter(move |[_, (far, _)]| router < *far)
        })
    }

    fn cables_of(&self, router: RouterId) -> impl Iterator<Item = [(RouterId, u32); 2]> {
        (0..self.wiring().ports(router)).filter_map(move |port| {
            let far = self.link(router, port)?.far?;
            Some([(router, port), (far.router, far.port)])
        })
    }

    fn slow_cables(&self) -> Result<AHashSet<(RouterId, u32)>, SetupError> {
        let mut slow = Vec::new();
        if self.settings.slow_share > 0.0 {
            slow.extend(self.cables());
            slow.shuffle(Stream::new(self.settings.seed, Purpose::SlowLinks, 0).generator());
            slow.truncate(((slow.len() as f64 * self.settings.slow_share).round() as usize).max(1));
        }
        let routers = self.wiring().routers();
        for &(a, b) in &self.settings.slow_between {
            if a.0.max(b.0) >= routers {
                return Err(SetupError::Machine(format!(
                    "link.slow.between names {a}-{b}, and the routers are numbered from 0 to {}",
                    routers - 1
                )));
            }
            let known = slow.len();
            slow.extend(self.cables_of(a).filter(|[_, (far, _)]| *far == b));
            if slow.len() == known {
                let neighbours: Vec<_> =
                    self.cables_of(a).map(|[_, (far, _)]| far.0).take(64).collect();
                return Err(SetupError::Machine(format!(
                    "link.slow.between names {a}-{b}, which no link joins; router {a} is linked to {neighbours:?}"
                )));
            }
        }
        Ok(slow.into_iter().flatten().collect())
    }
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
