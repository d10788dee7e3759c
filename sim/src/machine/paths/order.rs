//! The order of the routers, which tells whether a link leads up or down.

use std::cmp::Reverse;

use ahash::AHashSet;

use crate::RouterId;
use crate::machine::PortGraph;
use crate::topology::levels;

/// By router, its height. Of two at the same height, the one with the lower number is above.
pub(super) struct Order {
    heights: Vec<i64>,
    /// By router, its links from the nearest leaf.
    levels: Vec<u32>,
}

fn distances(graph: &PortGraph, from: impl Iterator<Item = usize>) -> Vec<u32> {
    let cables = graph.cables().map(|ends| ends.map(|end| end.router.index()));
    levels(graph.routers().len(), cables, from).into_iter().map(Option::unwrap_or_default).collect()
}

impl Order {
    /// The further from the first `leaves` routers, the higher.
    pub(super) fn from_leaves(graph: &PortGraph, leaves: u32) -> Self {
        let levels = distances(graph, 0..leaves as usize);
        Self { heights: levels.iter().map(|&level| level.into()).collect(), levels }
    }

    /// The nearer to the root, the higher. Each part of the graph has as its root the leaf with the most links.
    pub(super) fn from_root(graph: &PortGraph, leaves: u32) -> Self {
        let (components, mut seen) = (graph.components(), AHashSet::new());
        let mut roots: Vec<_> = (0..leaves).map(RouterId).collect();
        roots.sort_by_cached_key(|&leaf| Reverse(graph.cables_of(leaf).count()));
        roots.retain(|leaf| seen.insert(components[leaf.index()]));
        let depths = distances(graph, roots.iter().map(|root| root.index()));
        let heights = depths.into_iter().map(|depth| -i64::from(depth)).collect();
        Self { heights, ..Self::from_leaves(graph, leaves) }
    }

    pub(super) fn is_down(&self, from: RouterId, to: RouterId) -> bool {
        (self.heights[to.index()], Reverse(to)) < (self.heights[from.index()], Reverse(from))
    }

    /// Whether no link joins two routers of one level.
    pub(super) fn is_layered(&self, graph: &PortGraph) -> bool {
        let level = |router: RouterId| self.levels[router.index()];
        graph.cables().all(|[a, b]| level(a.router) != level(b.router))
    }

    /// By router, the product of the numbers of parents on the levels below it, as D-mod-K routing needs it.
    pub(super) fn digits(&self, graph: &PortGraph) -> Vec<u32> {
        let level = |router: RouterId| self.levels[router.index()];
        let mut upwards: Vec<_> = graph.routers().collect();
        upwards.sort_by_key(|&router| level(router));
        let mut digits = vec![1u32; upwards.len()];
        for router in upwards {
            let neighbours = graph.cables_of(router).map(|[_, far]| far.router);
            let mut parents: Vec<_> = neighbours.filter(|&it| level(it) > level(router)).collect();
            parents.sort_unstable();
            parents.dedup();
            let next = digits[router.index()].saturating_mul(parents.len() as u32);
            parents.iter().for_each(|it| digits[it.index()] = digits[it.index()].max(next));
        }
        digits
    }
}
