//! Dragonfly+: each group is a tree of leaves and spines, and the spines have the global links.
//!
//! All groups' leaves are numbered first, and then their spines.

use super::dragonfly::{check_groups, global_cables};
use super::listed::{Joint, Listed, Outline, plain_nic_links};
use super::{LinkClass, Shape, across_halves, check_size, parallel_links, product, smallest};
use crate::{Settings, SetupError};

pub(super) fn dragonfly_plus(settings: &mut Settings, nodes: u32) -> Result<Listed, SetupError> {
    // Balanced means that every switch has as many ports up as down.
    let sizes = |scale: u32| {
        let leaves = settings.leaves_per_group.or(settings.spines_per_group);
        let leaves = leaves.unwrap_or(scale.next_multiple_of(settings.rails));
        let spines = settings.spines_per_group.unwrap_or(leaves);
        let global_links = settings.global_links_per_router.unwrap_or(leaves);
        let per_leaf = settings.nodes_per_router.unwrap_or((spines / settings.nics).max(1));
        let groups = settings.groups.unwrap_or(spines * global_links + 1);
        [per_leaf, leaves, spines, global_links, groups]
    };
    let [per_leaf, leaves, spines, global_links, groups] = sizes(smallest(2, |scale| {
        let [per_leaf, leaves, spines, global_links, groups] = sizes(scale);
        product([per_leaf, leaves, groups]) >= u64::from(nodes)
            && groups <= spines * global_links + 1
    }));
    check_groups(spines, global_links, groups)?;
    let parallel = parallel_links(settings, 1, "kind of local link")?[0];
    let terminals = per_leaf * settings.nics;
    let radix = (terminals + spines * parallel).max(leaves * parallel + global_links);
    let (nodes, routers) =
        (product([per_leaf, leaves, groups]), product([leaves + spines, groups]));
    check_size(settings, nodes, routers, terminals.into(), radix.into())?;
    settings.nodes_per_router = Some(per_leaf);
    settings.leaves_per_group = Some(leaves);
    settings.spines_per_group = Some(spines);
    settings.global_links_per_router = Some(global_links);
    settings.groups = Some(groups);

    let first_spine = groups * leaves;
    let mut joints: Vec<_> = global_cables(spines, global_links, groups, settings.arrangement)
        .map(|[a, b]| Joint::new(first_spine + a, first_spine + b, LinkClass::Global))
        .collect();
    let below_spines = (product([first_spine / 2, spines, parallel]), LinkClass::Local);
    let between_groups = (spines * global_links)
        .checked_div(groups - 1)
        .map(|between_two| (across_halves(groups) * u64::from(between_two), LinkClass::Global));
    let rate =
        |(links, class): (u64, _)| links as f64 * settings.bandwidth(class).bytes_per_second();
    let bisection =
        between_groups.filter(|&cut| rate(cut) <= rate(below_spines)).unwrap_or(below_spines);
    for leaf in 0..first_spine {
        let own_spines = (0..spines).map(|spine| first_spine + leaf / leaves * spines + spine);
        for spine in own_spines {
            joints.extend((0..parallel).map(|_| Joint::new(leaf, spine, LinkClass::Local)));
        }
    }
    let blocks = (0..first_spine).map(|leaf| leaf / leaves);
    let outline = Outline {
        shape: Shape::DragonflyPlus {
            groups,
            leaves_per_group: leaves,
            spines_per_group: spines,
            nodes_per_leaf: per_leaf,
        },
        nic_links: plain_nic_links(first_spine, terminals),
        blocks: blocks.chain((0..groups * spines).map(|spine| spine / spines)).collect(),
        leaves_per_group: leaves,
        bisection: Some(bisection),
    };
    Ok(Listed::new(outline, joints))
}
