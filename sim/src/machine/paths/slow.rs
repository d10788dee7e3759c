//! Which slow links are worth using all the same.

use super::{Edge, Row};

/// Gives a slow link the usual cost if the router at either end would lose more by leaving it idle.
///
/// A sender further back spreads its packets evenly, so with that link all like it go at its rate. Without it, the
/// quicker ones go at their own. In a tree only those in the same direction stand in for each other.
pub(super) fn keep_needed(rows: &[Row], edges: &mut [Edge], is_layered: bool) {
    let of = |router: usize| {
        let first = rows[router].first_edge as usize;
        first..first + rows[router].links as usize
    };
    let is_needed = |router: usize, link: Edge| {
        let like = edges[of(router)].iter().filter(|other| {
            other.cost > 0
                && other.is_global == link.is_global
                && (!is_layered || other.is_down == link.is_down)
                && other.slowdown <= link.slowdown
        });
        let quicker = like.clone().filter(|other| other.slowdown < link.slowdown);
        let without: f64 = quicker.map(|other| 1.0 / f64::from(other.slowdown)).sum();
        // With no quicker one, a higher cost only keeps other routers' traffic away.
        without > 0.0 && without <= like.count() as f64 / f64::from(link.slowdown)
    };
    let all = (0..rows.len()).flat_map(|router| of(router).map(move |at| (router, at)));
    let needed = all.filter(|&(router, at)| {
        let link = edges[at];
        let back = Edge { is_down: !link.is_down, ..link };
        link.slowdown > 1 && (is_needed(router, link) || is_needed(link.next.index(), back))
    });
    for (_, at) in needed.collect::<Vec<_>>() {
        edges[at].cost = edges[at].usual_cost();
    }
}
