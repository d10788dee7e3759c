//! What every policy must do, on small machines of even and odd shapes.

mod load;
mod walk;

use std::sync::Arc;

pub(crate) use walk::walk;

use crate::network::Share;
use crate::{Family, Graph, Machine, Settings, SetupError, routings, setup};

const FAULTS: [&str; 3] = ["link.failed.share", "switch.failed.share", "link.slow.share"];

/// How a policy failed [`check`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("on {machine}: {cause}")]
pub struct Violation {
    /// The machine, with the settings that make it.
    pub machine: String,
    /// What went wrong, with the path or the cycle if there is one.
    pub cause: String,
}

/// Tests the routing, the queueing scheme and the congestion control that `settings` name.
///
/// The machines are small ones of each family that the routing is for, whole and with faults; for the routing `auto` they
/// are of `topology.kind`. On each that the policies accept, every pair has to be delivered within the hop bound, no
/// channels may wait in a cycle, saturating traffic has to drain through buffers of one packet and take the same time
/// on two threads, and no flow may starve. Returns the number of those machines.
pub fn check(settings: &Settings) -> Result<usize, Violation> {
    let own = routings().filter(|it| Some(it.name) == settings.routing.as_deref());
    let mut families: Vec<_> = own.map(|it| it.family).collect();
    families.extend(families.is_empty().then_some(settings.family));
    let (mut tried, mut seed) = (Tried::default(), 0);
    for family in families {
        for shape in shapes(family) {
            check_shape(settings, family, shape, &mut seed, &mut tried)?;
        }
    }
    match tried.refusals.pop() {
        Some(refusal) if tried.whole + tried.faulty == 0 => Err(refusal),
        _ => Ok(tried.whole + tried.faulty),
    }
}

/// The machines that have passed, and those that the policies have refused.
#[derive(Default)]
pub(crate) struct Tried {
    pub(crate) whole: usize,
    pub(crate) faulty: usize,
    pub(crate) refusals: Vec<Violation>,
}

/// Tests one shape whole and with faults, each with the next seed.
pub(crate) fn check_shape(
    given: &Settings,
    family: Family,
    shape: &str,
    seed: &mut u64,
    tried: &mut Tried,
) -> Result<(), Violation> {
    for is_faulty in [false, true] {
        *seed += 1;
        let sizes = shape.split(' ').filter_map(|pair| pair.split_once('='));
        let mut changes: Vec<_> =
            sizes.map(|(key, value)| (format!("topology.{key}"), value)).collect();
        changes.extend(
            is_faulty.then(|| (FAULTS[*seed as usize / 2 % FAULTS.len()].to_owned(), "0.1")),
        );
        let listed: String = changes.iter().map(|(key, value)| format!("{key}={value} ")).collect();
        let blame = |cause: String| Violation {
            machine: format!("a {family} with {listed}seed={seed}"),
            cause,
        };

        let mut settings = given.clone();
        (settings.family, settings.seed) = (family, *seed);
        if family == Family::Graph {
            settings.set_graph(Arc::new(Graph::drawn(*seed, 6 + *seed as u32 % 17, 24)));
        }
        changes.iter().for_each(|(key, value)| settings.set(key, value).expect("a shape is valid"));
        let machine = Machine::new(&settings, 1).map_err(|error| blame(error.to_string()))?;
        let nodes: Vec<_> = machine.nodes.all().filter(|&node| machine.is_working(node)).collect();
        if nodes.len() < 3 {
            continue;
        }
        match setup::configure(machine, &[(String::new(), nodes.clone())], &[Share::NORMAL]) {
            Ok((config, _)) => {
                walk(&config, &nodes).map_err(blame)?;
                let channels = config.channels.local.max(config.channels.global);
                load::saturate(&config.machine, channels, &nodes).map_err(blame)?;
                *if is_faulty { &mut tried.faulty } else { &mut tried.whole } += 1;
            }
            // The faults have cut the machine in two.
            Err(SetupError::Traffic(_)) => {}
            Err(error) if error.is_mismatch() => tried.refusals.push(blame(error.to_string())),
            Err(error) => return Err(blame(error.to_string())),
        }
    }
    Ok(())
}

pub(crate) fn shapes(family: Family) -> &'static [&'static str] {
    match family {
        Family::Dragonfly => &[
            "global_links_per_router=2",
            "global_links_per_router=2 arrangement=absolute",
            "nodes_per_router=1 routers_per_group=3 global_links_per_router=3 arrangement=circulant",
            "nodes_per_router=2 routers_per_group=5 global_links_per_router=2 groups=4",
            "nodes_per_router=3 routers_per_group=1 global_links_per_router=4",
            "nodes_per_router=2 routers_per_group=3 global_links_per_router=1 groups=2",
            "nodes_per_router=1 group_widths=3x2 parallel_links=1x2 global_links_per_router=1 groups=4",
            "nodes_per_router=2 routers_per_group=4 global_links_per_router=0",
        ],
        Family::FatTree => &[
            "down=3x3x3",
            "down=5x3x2 up=1x2x3",
            "down=2x2x2x3",
            "down=7",
            "down=3x1x4 up=1x2x1",
            "down=4x2x3 parallel_links=1x2x3",
        ],
        Family::HyperX => &[
            "widths=3x3x3 nodes_per_router=2",
            "widths=5 nodes_per_router=4",
            "widths=2x1x4x3 nodes_per_router=1",
            "widths=4x3 nodes_per_router=3 parallel_links=2x3",
        ],
        Family::DragonflyPlus => &[
            "leaves_per_group=2",
            "leaves_per_group=3 spines_per_group=2 groups=3 parallel_links=2",
            "leaves_per_group=3 groups=1",
        ],
        Family::Torus => &[
            "widths=4x5",
            "widths=9",
            "widths=3x2x1x4 wrap=true,true,true,false",
            "widths=4x4 wrap=false",
        ],
        Family::SlimFly => &["q=3 nodes_per_router=2", "q=4 nodes_per_router=1"],
        Family::Graph => &["", "", "", "", "", ""],
    }
}
