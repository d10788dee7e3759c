//! A machine in words and figures.

use std::fmt;

use tracewind_workload::Bandwidth;

use super::{Machine, Paths, PortGraph};
use crate::{LinkClass, LinkSpec, Settings, Shape};

/// The most pairs of a leaf and a link that are searched for a diameter.
const MOST_SEARCHED: u64 = 1 << 33;

/// A machine in figures.
#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    /// Compute nodes.
    pub nodes: u32,
    /// The NICs of all nodes.
    pub nics: u32,
    /// Routers or switches.
    pub routers: u32,
    /// The most ports on one router.
    pub radix: u32,
    /// Cables between routers that work.
    pub links: u64,
    /// Those that do not, with the cables of failed routers.
    pub failed_links: u64,
    /// The routers that have failed.
    pub failed_routers: u32,
    /// The parts between which there is no path, counting those with working nodes.
    pub parts: u32,
    /// The most links between routers on a minimal route between nodes. `None` if it is too hard to find.
    pub diameter: Option<u32>,
    /// The rate in one direction across the narrowest even cut that follows the topology's structure, if it has one.
    pub bisection: Option<Bandwidth>,
    /// How many working cables have each rate, with those to nodes. The fastest come first.
    pub rates: Vec<(Bandwidth, u64)>,
}

/// What a machine's network is built of, whether it works or has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    /// Routers or switches.
    pub switches: u64,
    /// The NICs of all nodes. Each has one cable.
    pub nics: u64,
    /// Cables between routers, other than between Dragonfly groups.
    pub local_cables: u64,
    /// Cables between Dragonfly groups.
    pub global_cables: u64,
}

impl Machine {
    /// What a buyer would have to order.
    pub fn parts(&self) -> Parts {
        let whole = (!self.failures.is_empty())
            .then(|| PortGraph::new(self.wiring(), &self.nodes, &self.settings));
        let graph = whole.as_ref().unwrap_or(&self.graph);
        let (switches, nics) = (self.wiring().routers().into(), self.nodes.nic_count().into());
        let mut parts = Parts { switches, nics, local_cables: 0, global_cables: 0 };
        for link in graph.cables().filter_map(|[near, _]| graph.link(near.router, near.port)) {
            match link.kind.class {
                LinkClass::Global => parts.global_cables += 1,
                _ => parts.local_cables += 1,
            }
        }
        parts
    }

    /// The machine in figures. For a large graph they take some work.
    pub fn facts(&self) -> Facts {
        let (wiring, graph) = (self.wiring(), &self.graph);
        let is_whole = self.failures.is_empty()
            && graph.cables().all(|[near, _]| {
                graph.link(near.router, near.port).is_none_or(|link| !link.kind.slow)
            });
        let cut = wiring.bisection().filter(|_| is_whole).map(|cut| match cut {
            (0, _) => (u64::from(wiring.terminals() / 2), LinkClass::Node),
            cut => cut,
        });
        let links = graph.cables().count() as u64;
        let diameter = match self.topology.formula().filter(|_| self.failures.is_empty()) {
            Some(formula) => Some(formula.diameter()),
            None if links * u64::from(wiring.leaves()) > MOST_SEARCHED => None,
            None => Paths::diameter(graph.clone(), wiring.leaves()),
        };
        let nics = self.nodes.all().flat_map(|node| self.nodes.nics_of(node));
        let between = graph.cables().filter_map(|[near, _]| graph.link(near.router, near.port));
        let kinds = nics.map(|&nic| graph.nic_link(nic)).chain(between.map(|link| link.kind));
        let mut rates: Vec<_> = kinds.map(|kind| kind.bandwidth).collect();
        rates.sort_by(|a, b| b.bytes_per_second().total_cmp(&a.bytes_per_second()));
        let components = graph.components();
        let working = self.nodes.all().filter(|&node| self.is_working(node));
        let nics = working.flat_map(|node| self.nodes.nics_of(node));
        let mut parts: Vec<_> = nics.map(|nic| components[nic.router().index()]).collect();
        parts.sort_unstable();
        parts.dedup();
        Facts {
            nodes: self.nodes(),
            nics: self.nodes.nic_count(),
            routers: wiring.routers(),
            radix: graph.radix(),
            links,
            failed_links: self.failures.links,
            failed_routers: self.failures.routers.len() as u32,
            parts: parts.len() as u32,
            diameter,
            bisection: cut.map(|(cables, class)| {
                let rate = self.bandwidth(class).bytes_per_second();
                Bandwidth::from_bytes_per_second(rate * cables as f64)
            }),
            rates: rates.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u64)).collect(),
        }
    }

    /// For a graph, what was left out in reading it, and which settings stand in for what it does not tell.
    pub fn assumptions(&self) -> Vec<String> {
        let Some(given) = self.settings.graph() else { return Vec::new() };
        let (mut keys, mut overruled) = (Vec::new(), Vec::new());
        if given.hosts.is_empty() {
            keys.extend(["topology.nodes_per_router", "node.nics"].map(str::to_owned));
        } else if given.is_outline {
            keys.extend(["topology.taper", "node.nics"].map(str::to_owned));
        } else {
            overruled.push("node.nics".to_owned());
        }
        let to_nodes = given.adapters.iter().map(|adapter| (LinkClass::Node, adapter.spec));
        let added = given.hosts.is_empty().then_some((LinkClass::Node, LinkSpec::default()));
        let between = given.cables.iter().map(|cable| {
            (if cable.is_global { LinkClass::Global } else { LinkClass::Local }, cable.spec)
        });
        let links = to_nodes.chain(added).chain(between);
        let (defaults, mut replaced) = (Settings::default(), Vec::new());
        let is_set = |key: &str| {
            self.settings.get(key) != defaults.get(key) || self.settings.named.contains(&key)
        };
        for &class in LinkClass::ALL {
            let specs = links.clone().filter(|link| link.0 == class).map(|link| link.1);
            let has_own = [
                ("bandwidth", specs.clone().all(|it| it.bandwidth.is_some())),
                ("latency", specs.clone().all(|it| it.latency.is_some())),
            ];
            for (quantity, has_own) in
                has_own.into_iter().filter(|_| specs.clone().next().is_some())
            {
                let (key, common) =
                    (format!("link.{class}.{quantity}"), format!("link.{quantity}"));
                match (has_own, is_set(&common)) {
                    (false, _) => keys.push(key),
                    (true, false) => overruled.push(key),
                    (true, true) if replaced.contains(&common) => {}
                    (true, true) => replaced.push(common),
                }
            }
        }
        keys.extend(["switch.latency", "switch.buffer", "node.ranks"].map(str::to_owned));
        let value =
            |key: &String| format!("{key} = {}", self.settings.get(key).unwrap_or_default());
        let values = |keys: &[String]| keys.iter().map(value).collect::<Vec<_>>().join(", ");
        let mut notes = given.notes.clone();
        notes.push(format!("what it does not tell is set: {}", values(&keys)));
        if !replaced.is_empty() {
            notes.push(format!("the values of its links are replaced by {}", values(&replaced)));
        }
        overruled.retain(|key| is_set(key));
        if !overruled.is_empty() {
            notes.push(format!("its own values stand in place of {}", values(&overruled)));
        }
        notes.iter().map(|note| format!("{}: {note}", given.name)).collect()
    }
}

fn counted(count: u32, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

fn joined(sizes: &[u32], joint: &str) -> String {
    sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(joint)
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (settings, count) = (&self.settings, self.wiring().routers());
        let all = counted(self.nodes(), "node", "nodes");
        let groups_of = |groups| format!("{} of", counted(groups, "group", "groups"));
        let mut family = settings.family.name();
        let routers = match self.shape() {
            Shape::Graph { .. } => {
                let name = settings.graph.as_ref().map_or("", |graph| &graph.name);
                let switches = counted(count, "switch", "switches");
                return write!(f, "graph of {all} ({switches}, from {name})");
            }
            Shape::Dragonfly { groups, routers_per_group, .. } => match &settings.group_widths {
                Some(widths) => format!("{} {} routers", groups_of(groups), joined(widths, "x")),
                None => {
                    let routers = counted(routers_per_group, "router", "routers");
                    format!("{} {routers}", groups_of(groups))
                }
            },
            _ if count == 1 => "1 switch".to_owned(),
            Shape::DragonflyPlus { groups, leaves_per_group, spines_per_group, .. } => format!(
                "{} {leaves_per_group} + {spines_per_group} switches, the leaves",
                groups_of(groups)
            ),
            Shape::FatTree { routers_per_level, .. } => {
                format!("{} switches, the leaves", joined(&routers_per_level, " + "))
            }
            Shape::HyperX { widths, .. } => format!("{} routers", joined(&widths, "x")),
            Shape::Torus { widths, rings, .. } => {
                if settings.wrap.is_some() && !rings.contains(&true) {
                    family = "mesh";
                }
                format!("{} routers", joined(&widths, "x"))
            }
            Shape::SlimFly { q, .. } => format!("q = {q}: {count} routers"),
        };
        let each = counted(self.nodes_per_router(), "node", "nodes");
        let tail = if count == 1 { "" } else { " each" };
        match settings.rails {
            1 => write!(f, "{family} of {all} ({routers} with {each}{tail})"),
            rails => {
                let nics = self.wiring().terminals();
                write!(f, "{family} of {all} on {rails} rails ({routers} with {nics} NICs each)")
            }
        }
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
