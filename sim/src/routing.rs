//! The routings, and the registry that offers them by name.
//!
//! To add one, write its file and add a line to [`REGISTRY`]. That gives it a place in `tracewind list`,
//! in `--routing all` and in the shared tests.

mod dragonfly;
mod fat_tree;
mod hyperx;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::network::Routing;
use crate::topology::{Dragonfly, FatTree, HyperX, Topology};
use crate::{Family, Machine, Settings, SetupError};

/// A routing's constructor. Its argument tells which family it is for.
enum Build {
    Dragonfly(fn(Arc<Dragonfly>, &Settings) -> Box<dyn Routing>),
    FatTree(fn(Arc<FatTree>, &Settings) -> Box<dyn Routing>),
    HyperX(fn(Arc<HyperX>, &Settings) -> Box<dyn Routing>),
}

/// Name, constructor and description.
#[rustfmt::skip]
const REGISTRY: &[(&str, Build, &str)] = {
    use Build::*;
    &[
        ("adaptive", Dragonfly(dragonfly::adaptive), "At each hop, minimal or a detour within the group or by another, by load."),
        ("minimal", Dragonfly(dragonfly::minimal), "Local, global, local."),
        ("valiant", Dragonfly(dragonfly::valiant), "By way of a random router in a third group."),
        ("valiant-group", Dragonfly(dragonfly::valiant_group), "By way of a random third group."),
        ("ugal", Dragonfly(dragonfly::ugal), "Minimal or `valiant`, chosen at the source router by its own queues."),
        ("par", Dragonfly(dragonfly::par), "As `ugal`, and chosen again at the second router of the source group."),
        ("piggyback", Dragonfly(dragonfly::piggyback), "Minimal or `valiant-group`, with word of the group's congested global links."),
        ("olm", Dragonfly(dragonfly::olm), "At each hop, a local or global detour if one is free at once."),
        ("d-mod-k", FatTree(fat_tree::d_mod_k), "Up by the destination's digits."),
        ("s-mod-k", FatTree(fat_tree::s_mod_k), "Up by the source's digits."),
        ("random", FatTree(fat_tree::random), "Up by a random port for each packet."),
        ("most-credits", FatTree(fat_tree::most_credits), "Up by the port with the most room."),
        ("sadp", FatTree(fat_tree::sadp), "The `d-mod-k` port if it is free, else the next free one."),
        ("saop", FatTree(fat_tree::saop), "The `s-mod-k` port if it is free, else the next free one."),
        ("pattern-aware", FatTree(fat_tree::pattern_aware), "`saop` while a leaf reports a hot spot, else `sadp`."),
        ("dor", HyperX(hyperx::dor), "Dimensions in order."),
        ("valiant", HyperX(hyperx::valiant), "`dor` by way of a random router."),
        ("ugal", HyperX(hyperx::ugal), "`dor` or `valiant`, chosen at the source router by its own queues."),
        ("clos-ad", HyperX(hyperx::clos_ad), "The source router's best output in an unaligned dimension, then `dor`."),
        ("dimwar", HyperX(hyperx::dimwar), "Dimensions in order, with at most one deroute in each."),
        ("omniwar", HyperX(hyperx::omniwar), "Any unaligned dimension at each hop, with deroutes while classes last."),
    ]
};

fn default_of(family: Family) -> &'static str {
    match family {
        Family::Dragonfly => "adaptive",
        Family::FatTree => "d-mod-k",
        Family::HyperX => "omniwar",
    }
}

/// A routing that can be named in the `routing` setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoutingInfo {
    /// Its name, which is unique within its family.
    pub name: &'static str,
    /// The family that it is for.
    pub family: Family,
    /// Its rule, in a line.
    pub description: &'static str,
    /// Whether it is the family's default.
    pub default: bool,
}

/// Every routing.
pub fn routings() -> impl Iterator<Item = RoutingInfo> {
    REGISTRY.iter().map(|&(name, ref build, description)| {
        let family = match build {
            Build::Dragonfly(_) => Family::Dragonfly,
            Build::FatTree(_) => Family::FatTree,
            Build::HyperX(_) => Family::HyperX,
        };
        RoutingInfo { name, family, description, default: name == default_of(family) }
    })
}

/// Builds the machine's routing, after filling in its family's default.
pub(crate) fn resolve(machine: &mut Machine) -> Result<Box<dyn Routing>, SetupError> {
    let family = machine.settings.family;
    let name =
        machine.settings.routing.get_or_insert_with(|| default_of(family).to_owned()).clone();
    build(machine).ok_or_else(|| {
        let own: Vec<_> =
            routings().filter(|info| info.family == family).map(|info| info.name).collect();
        let home = routings().find(|info| info.name == name).map_or(family, |info| info.family);
        SetupError::Mismatch(format!(
            "routing `{name}` is for a {home}; on a {family}, use one of {}",
            own.join(", ")
        ))
    })
}

/// Another instance of a resolved machine's routing.
pub(crate) fn build(machine: &Machine) -> Option<Box<dyn Routing>> {
    let settings = &machine.settings;
    let mut named = REGISTRY.iter().filter(|entry| Some(entry.0) == settings.routing.as_deref());
    named.find_map(|(_, build, _)| match (build, machine.topology.clone()) {
        (Build::Dragonfly(build), Topology::Dragonfly(wiring)) => Some(build(wiring, settings)),
        (Build::FatTree(build), Topology::FatTree(wiring)) => Some(build(wiring, settings)),
        (Build::HyperX(build), Topology::HyperX(wiring)) => Some(build(wiring, settings)),
        _ => None,
    })
}
