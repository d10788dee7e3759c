//! A Dragonfly whose groups are HyperXs, as those of Cray Aries are.

use super::dragonfly::{check_groups, global_cables};
use super::listed::{Joint, Listed, Outline, plain_nic_links};
use super::{HyperX, LinkClass, Shape, Wiring, across_halves, check_size, product};
use crate::{RouterId, Settings, SetupError};

/// The nodes on an Aries router.
const NODES_PER_ROUTER: u32 = 4;

pub(super) fn dragonfly_grid(settings: &mut Settings, nodes: u32) -> Result<Listed, SetupError> {
    let per_router = *settings.nodes_per_router.get_or_insert(NODES_PER_ROUTER);
    let mut of_group = settings.clone();
    of_group.widths.clone_from(&settings.group_widths);
    let grid = HyperX::new(&mut of_group, 0)?;
    let (members, terminals) = (grid.routers(), grid.terminals());
    if let Some(given) = settings.routers_per_group.filter(|&given| given != members) {
        return Err(SetupError::Machine(format!(
            "topology.group_widths makes groups of {members} routers, and topology.routers_per_group is {given}; set that to `auto`"
        )));
    }
    let groups = *settings.groups.get_or_insert(nodes.div_ceil(members * per_router).max(1));
    let enough = terminals.max((groups - 1).div_ceil(members));
    let global_links = *settings.global_links_per_router.get_or_insert(enough);
    let radix = grid.ports(RouterId(0)) + global_links;
    let (nodes, routers) = (product([per_router, members, groups]), product([members, groups]));
    check_size(settings, nodes, routers, terminals.into(), radix.into())?;
    check_groups(members, global_links, groups)?;

    let mut joints: Vec<_> = global_cables(members, global_links, groups, settings.arrangement)
        .map(|[a, b]| Joint::new(a, b, LinkClass::Global))
        .collect();
    for router in 0..members * groups {
        let (first, member) = (router / members * members, RouterId(router % members));
        let ends = (terminals..grid.ports(member)).filter_map(|port| grid.far_end(member, port));
        let later = ends.filter(|far| far.router > member);
        joints.extend(later.map(|far| Joint::new(router, first + far.router.0, LinkClass::Local)));
    }
    let bisection = match (members * global_links).checked_div(groups - 1) {
        Some(between) => Some((across_halves(groups) * u64::from(between), LinkClass::Global)),
        None => grid.bisection(),
    };
    let outline = Outline {
        shape: Shape::Dragonfly {
            groups,
            routers_per_group: members,
            nodes_per_router: per_router,
        },
        nic_links: plain_nic_links(members * groups, terminals),
        blocks: (0..members * groups).map(|router| router / members).collect(),
        leaves_per_group: members,
        bisection,
    };
    Ok(Listed::new(outline, joints))
}
