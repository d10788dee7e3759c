//! The picture of a topology: every cable of a small machine, or a map of a large one.

mod cables;
mod maps;

use serde::Serialize;
use tracewind_sim::Shape;

use super::links::Link;
use cables::Small;

/// Of the links that share a mark, the one that was most busy, and the one that was most stalled. Each is its
/// thousandths of the run, and then its [ends](Link::ends).
type Heat = [[i64; 4]; 2];
const NO_LINK: Heat = [[-1, 0, 0, 0]; 2];

fn raise(heat: &mut Heat, link: &Link) {
    let [from, port, to] = link.ends();
    for (own, share) in heat.iter_mut().zip(link.load) {
        let share = (share * 1000.0).round() as i64;
        if share > own[0] {
            *own = [share, from, port, to];
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(super) enum Picture {
    /// Routers, with the heat of their nodes' links, and the cables between them.
    Graph { caption: &'static str, routers: Vec<Router>, cables: Vec<Cable> },
    /// Cells, row by row.
    Map { caption: &'static str, across: Side, down: Side, cells: Vec<Heat> },
}

#[derive(Serialize)]
pub(super) struct Router {
    name: String,
    /// Across and down, from 0 to 1.
    at: [f64; 2],
    heat: Heat,
}

#[derive(Serialize)]
pub(super) struct Cable {
    ends: [u32; 2],
    /// How far it is bent, so that it does not hide behind others.
    bend: f64,
    heat: Heat,
}

#[derive(Serialize)]
pub(super) struct Side {
    name: &'static str,
    labels: Vec<String>,
}

pub(super) fn draw(shape: &Shape, links: &[Link]) -> Picture {
    match (shape, Small::new(links)) {
        (&Shape::Dragonfly { routers_per_group, .. }, Some(small)) => {
            small.dragonfly(routers_per_group)
        }
        (&Shape::Dragonfly { groups, routers_per_group, .. }, None) => {
            maps::dragonfly_map(groups, |router| router / routers_per_group, links)
        }
        (&Shape::DragonflyPlus { groups, leaves_per_group, spines_per_group, .. }, small) => {
            let sizes = [leaves_per_group, spines_per_group];
            let place = |router| {
                let (level, index) = level_of(&sizes.map(|size| groups * size), router);
                (level, index / sizes[level], middle(index % sizes[level], sizes[level]))
            };
            match small {
                Some(small) => small.dragonfly_plus(groups, place),
                None => maps::dragonfly_map(groups, |router| place(router).1, links),
            }
        }
        (Shape::FatTree { routers_per_level, .. }, Some(small)) => {
            small.fat_tree(routers_per_level)
        }
        (Shape::FatTree { routers_per_level, .. }, None) => {
            maps::fat_tree_map(routers_per_level, links)
        }
        (Shape::HyperX { widths, .. } | Shape::Torus { widths, .. }, small) => match small {
            Some(small) if widths.len() <= 2 => small.grid(widths),
            _ => maps::grid_map(widths, links),
        },
        (&Shape::SlimFly { q, .. }, Some(small)) => small.slim_fly(q),
        (&Shape::SlimFly { q, .. }, None) => maps::slim_fly_map(q, links),
        (Shape::Graph { routers, levels, .. }, Some(small)) => small.named(routers, levels),
        (Shape::Graph { routers, .. }, None) => maps::named_map(routers, links),
    }
}

fn middle(index: u32, count: u32) -> f64 {
    (f64::from(index) + 0.5) / f64::from(count)
}

/// A fat-tree router's level, and its position there.
fn level_of(levels: &[u32], mut router: u32) -> (usize, u32) {
    let mut level = 0;
    while level + 1 < levels.len() && router >= levels[level] {
        router -= levels[level];
        level += 1;
    }
    (level, router)
}
