//! The routings, and the registry that offers them by name.
//!
//! To add one, write its file and add a line to [`REGISTRY`]. That gives it a place in `tracewind list`,
//! in `--routing all` and in the shared tests.

mod dragonfly;
mod fat_tree;
mod flowlets;
mod graph;
mod hyperx;
mod table;
#[cfg(test)]
mod tests;
mod torus;

use std::sync::Arc;

use graph::{Choice, Detours, OnGraph, Policy};

use crate::machine::{Forwarding, Metric, Paths, Request, Routes, has_slow_links};
use crate::network::Routing;
use crate::policy::{OwnRouting, installed};
use crate::topology::{Dragonfly, FatTree, HyperX, Topology, Torus};
use crate::{Family, Machine, RouterId, Settings, SetupError};

/// Paths are worked out to every router with nodes, as intermediates, while that makes no more pairs than this.
const MOST_PAIRS: usize = 1 << 24;

/// A routing's constructor, for a topology that has a formula.
#[derive(Clone, Copy)]
enum Build {
    Dragonfly(fn(Arc<Dragonfly>, &Settings) -> Box<dyn Routing>),
    FatTree(fn(Arc<FatTree>, &Settings) -> Box<dyn Routing>),
    HyperX(fn(Arc<HyperX>, &Settings) -> Box<dyn Routing>),
    Torus(fn(Arc<Torus>, &Settings) -> Box<dyn Routing>),
    /// It has none, and always goes by its policy.
    Listed(Family),
    /// It goes by the user's tables.
    Table,
}

const fn policy(metric: Metric, choice: Choice, detours: Detours) -> Option<Policy> {
    Some(Policy { metric, choice, detours })
}

const ADAPTIVE: Option<Policy> = policy(Metric::Quickest, Choice::Emptiest, Detours::ByLoad);
const MINIMAL_PATHS: Policy =
    Policy { metric: Metric::Minimal, choice: Choice::Random, detours: Detours::Never };
const MINIMAL: Option<Policy> = Some(MINIMAL_PATHS);
const VALIANT: Option<Policy> = policy(Metric::Minimal, Choice::Random, Detours::Always);
const D_MOD_K: Option<Policy> = policy(Metric::Quickest, Choice::ByDestination, Detours::Never);
const S_MOD_K: Option<Policy> = policy(Metric::Minimal, Choice::BySource, Detours::Never);
const MOST_CREDITS: Option<Policy> = policy(Metric::Quickest, Choice::Emptiest, Detours::Never);
const SHORTEST: Option<Policy> = policy(Metric::Hops, Choice::ByDestination, Detours::Never);
const UP_DOWN: Option<Policy> = policy(Metric::UpDown, Choice::ByDestination, Detours::Never);

const fn balancing(choice: Choice) -> Option<Policy> {
    policy(Metric::Minimal, choice, Detours::Never)
}

/// The entropy values among which `spray` takes turns.
const SPRAYED: Choice = Choice::Hashed { entropies: 64 };

/// Name, constructor, what it does where no formula holds, and description.
type Entry = (&'static str, Build, Option<Policy>, &'static str);

#[rustfmt::skip]
const REGISTRY: &[Entry] = {
    use Build::*;
    use Family::{DragonflyPlus, Graph, SlimFly};
    &[
        ("adaptive", Dragonfly(dragonfly::adaptive), ADAPTIVE, "At each hop, minimal or a detour within the group or by another, by load."),
        ("minimal", Dragonfly(dragonfly::minimal), MINIMAL, "Local, global, local."),
        ("valiant", Dragonfly(dragonfly::valiant), VALIANT, "By way of a random router in a third group."),
        ("valiant-group", Dragonfly(dragonfly::valiant_group), None, "By way of a random third group."),
        ("ugal", Dragonfly(dragonfly::ugal), None, "Minimal or `valiant`, chosen at the source router by its own queues."),
        ("par", Dragonfly(dragonfly::par), None, "As `ugal`, and chosen again at the second router of the source group."),
        ("piggyback", Dragonfly(dragonfly::piggyback), None, "Minimal or `valiant-group`, with word of the group's congested global links."),
        ("olm", Dragonfly(dragonfly::olm), None, "At each hop, a local or global detour if one is free at once."),
        ("d-mod-k", FatTree(fat_tree::d_mod_k), D_MOD_K, "Up by the destination's digits."),
        ("s-mod-k", FatTree(fat_tree::s_mod_k), S_MOD_K, "Up by the source's digits."),
        ("random", FatTree(fat_tree::random), MINIMAL, "Up by a random port for each packet."),
        ("most-credits", FatTree(fat_tree::most_credits), MOST_CREDITS, "Up by the port with the most room."),
        ("sadp", FatTree(fat_tree::sadp), None, "The `d-mod-k` port if it is free, else the next free one."),
        ("saop", FatTree(fat_tree::saop), None, "The `s-mod-k` port if it is free, else the next free one."),
        ("pattern-aware", FatTree(fat_tree::pattern_aware), None, "`saop` while a leaf reports a hot spot, else `sadp`."),
        ("dor", HyperX(hyperx::dor), None, "Dimensions in order."),
        ("valiant", HyperX(hyperx::valiant), VALIANT, "`dor` by way of a random router."),
        ("ugal", HyperX(hyperx::ugal), None, "`dor` or `valiant`, chosen at the source router by its own queues."),
        ("clos-ad", HyperX(hyperx::clos_ad), None, "The source router's best output in an unaligned dimension, then `dor`."),
        ("dimwar", HyperX(hyperx::dimwar), None, "Dimensions in order, with at most one deroute in each."),
        ("omniwar", HyperX(hyperx::omniwar), ADAPTIVE, "Any unaligned dimension at each hop, with deroutes while classes last."),
        ("adaptive", Listed(DragonflyPlus), ADAPTIVE, "The emptiest minimal output, or a detour by a spine or a leaf, by load."),
        ("minimal", Listed(DragonflyPlus), MINIMAL, "Up, global, down."),
        ("valiant", Listed(DragonflyPlus), VALIANT, "By way of a random leaf."),
        ("adaptive", Torus(torus::adaptive), ADAPTIVE, "The emptiest minimal output, or a detour by another router, by load."),
        ("minimal", Torus(torus::minimal), MINIMAL, "Dimensions in order, each the shorter way round."),
        ("valiant", Torus(torus::valiant), VALIANT, "`minimal` by way of a random router."),
        ("adaptive", Listed(SlimFly), ADAPTIVE, "The minimal output, or a detour by another router, by load."),
        ("minimal", Listed(SlimFly), MINIMAL, "One or two links."),
        ("valiant", Listed(SlimFly), VALIANT, "By way of a random router."),
        ("adaptive", Listed(Graph), ADAPTIVE, "The emptiest output on a shortest path, or a detour, by load. For any topology."),
        ("shortest", Listed(Graph), SHORTEST, "One shortest path to each destination. For any topology."),
        ("up-down", Listed(Graph), UP_DOWN, "One shortest path that never goes up after down. For any topology."),
        ("ecmp", Listed(Graph), balancing(Choice::Hashed { entropies: 1 }), "One of the equal paths for each pair of NICs, by a hash. For any topology."),
        ("spray", Listed(Graph), balancing(SPRAYED), "Each packet by the next of 64 hashed paths. For any topology."),
        ("flowlet", Listed(Graph), balancing(Choice::Flowlet), "As `ecmp`, but after a pause a flow may move to the emptiest output. For any topology."),
        ("reps", Listed(Graph), balancing(Choice::Recycled), "Each packet by a path on which an earlier one met no congestion. For any topology."),
        ("table", Table, None, "The forwarding tables of topology.tables."),
    ]
};

impl Build {
    fn family(self) -> Family {
        match self {
            Self::Dragonfly(_) => Family::Dragonfly,
            Self::FatTree(_) => Family::FatTree,
            Self::HyperX(_) => Family::HyperX,
            Self::Torus(_) => Family::Torus,
            Self::Listed(family) => family,
            Self::Table => Family::Graph,
        }
    }
}

fn default_of(family: Family) -> &'static str {
    match family {
        Family::FatTree => "d-mod-k",
        Family::HyperX => "omniwar",
        _ => "adaptive",
    }
}

/// A routing that can be named in the `routing` setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoutingInfo {
    /// Its name, which is unique within its family.
    pub name: &'static str,
    /// The family that it is for. Those for a graph can be named on any other too.
    pub family: Family,
    /// Its rule, in a line.
    pub description: &'static str,
    /// Whether it is the family's default.
    pub default: bool,
}

/// Every routing.
pub fn routings() -> impl Iterator<Item = RoutingInfo> {
    let built_in = REGISTRY.iter().map(|&(name, build, _, description)| {
        let family = build.family();
        RoutingInfo { name, family, description, default: name == default_of(family) }
    });
    built_in.chain(installed().routings.iter().flat_map(|OwnRouting { entry, families }| {
        let (name, description) = (entry.name, entry.description);
        families.iter().map(move |&family| RoutingInfo {
            name,
            family,
            description,
            default: false,
        })
    }))
}

/// The routings that can be named on a family: its own, and then those for any graph.
fn offered(family: Family) -> impl Iterator<Item = &'static Entry> {
    let own = move || REGISTRY.iter().filter(move |entry| entry.1.family() == family);
    let general = REGISTRY.iter().filter(move |(name, build, ..)| {
        matches!(build, Build::Listed(Family::Graph)) && own().all(|entry| entry.0 != *name)
    });
    own().chain(general)
}

fn listed<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    entries.map(|entry| entry.0).collect::<Vec<_>>().join(", ")
}

/// Fills in the family's default routing, finds the routes between the routers that are `used`, and builds it.
pub(crate) fn resolve(
    machine: &mut Machine,
    used: impl FnOnce(&Machine) -> Vec<RouterId>,
) -> Result<Box<dyn Routing>, SetupError> {
    let family = machine.settings.family;
    let name =
        machine.settings.routing.get_or_insert_with(|| default_of(family).to_owned()).clone();
    if let Some(own) =
        installed().routing_called(Some(&name)).filter(|it| it.families.contains(&family))
    {
        return resolve_installed(machine, own);
    }
    let Some(&(_, constructor, policy, _)) = offered(family).find(|entry| entry.0 == name) else {
        let home = routings().find(|info| info.name == name).map_or(family, |info| info.family);
        return Err(SetupError::Mismatch(format!(
            "routing `{name}` is for a {home}; on a {family}, use one of {}",
            listed(offered(family))
        )));
    };
    let avoids_slow_links = policy.is_some_and(|policy| policy.metric == Metric::Quickest);
    let formula = machine.topology.formula().filter(|_| {
        !matches!(constructor, Build::Listed(_))
            && machine.failures.is_empty()
            && !(avoids_slow_links && has_slow_links(&machine.graph))
    });
    machine.routes = Some(match (constructor, formula, policy) {
        (Build::Table, ..) => {
            Routes::Forwarding(Arc::new(Forwarding::new(machine)?), machine.nodes.clone())
        }
        (_, Some(formula), _) => Routes::Formula(formula),
        (_, None, Some(policy)) => Routes::Paths(paths(machine, policy, used(machine))?),
        (_, None, None) => {
            let limit = if machine.failures.is_empty() {
                "needs groups that are fully connected"
            } else {
                "cannot go around failed links or routers"
            };
            let able = listed(offered(family).filter(|entry| entry.2.is_some()));
            return Err(SetupError::Mismatch(format!(
                "routing `{name}` {limit}; use one of {able}"
            )));
        }
    });
    Ok(build(machine))
}

/// Any router with nodes may be its intermediate.
fn resolve_installed(
    machine: &mut Machine,
    own: &OwnRouting,
) -> Result<Box<dyn Routing>, SetupError> {
    machine.routes =
        Some(match machine.topology.formula().filter(|_| machine.failures.is_empty()) {
            Some(formula) => Routes::Formula(formula),
            None => {
                let leaves = (0..machine.wiring().leaves()).map(RouterId).collect();
                Routes::Paths(paths(machine, MINIMAL_PATHS, leaves)?)
            }
        });
    let refuse = |cause| SetupError::Mismatch(format!("routing `{}`: {cause}", own.entry.name));
    (own.entry.build)(machine).map_err(refuse)
}

fn paths(
    machine: &Machine,
    policy: Policy,
    mut used: Vec<RouterId>,
) -> Result<Arc<Paths>, SetupError> {
    let leaves = machine.wiring().leaves();
    if policy.detours != Detours::Never {
        let step = (leaves as usize * machine.routers().len()).div_ceil(MOST_PAIRS);
        used.extend((0..leaves).step_by(step).map(RouterId));
    }
    used.sort_unstable();
    used.dedup();
    machine.settings.path_cache.get(Request {
        graph: machine.graph.clone(),
        leaves,
        destinations: used,
        metric: policy.metric,
        keep_remainders: policy.detours == Detours::ByLoad,
    })
}

/// Another instance of a resolved machine's routing.
pub(crate) fn build(machine: &Machine) -> Box<dyn Routing> {
    let settings = &machine.settings;
    if let Some(own) = installed().routing_called(settings.routing.as_deref()) {
        return (own.entry.build)(machine).expect("the routing was built when it was resolved");
    }
    let entry = offered(settings.family).find(|it| Some(it.0) == settings.routing.as_deref());
    let &(_, build, policy, _) = entry.expect("the routing was resolved");
    match (machine.routes().clone(), policy, build, machine.topology.clone()) {
        (Routes::Forwarding(tables, nodes), ..) => Box::new(table::ByTable { tables, nodes }),
        (Routes::Paths(paths), Some(policy), ..) => {
            Box::new(OnGraph::new(paths, machine.nodes.clone(), policy, settings))
        }
        (.., Build::Dragonfly(build), Topology::Dragonfly(wiring)) => build(wiring, settings),
        (.., Build::FatTree(build), Topology::FatTree(wiring)) => build(wiring, settings),
        (.., Build::HyperX(build), Topology::HyperX(wiring)) => build(wiring, settings),
        (.., Build::Torus(build), Topology::Torus(wiring)) => build(wiring, settings),
        _ => unreachable!("a routing is resolved only for a topology that suits it"),
    }
}
