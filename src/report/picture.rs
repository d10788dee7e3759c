//! The picture of a topology: every cable of a small machine, or a map of a large one.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::ops::Range;

use serde::Serialize;
use tracewind_sim::Shape;

use super::links::Link;

/// More cables or routers than these cannot be told apart.
const MOST_CABLES: usize = 400;
const MOST_ROUTERS: u32 = 100;
/// The most cells along one side of a map.
const SIDE: u32 = 132;

/// Thousandths of the run spent busy, and stalled. Where several links share a mark, it has the highest.
type Heat = [i16; 2];
const NO_LINK: Heat = [-1; 2];

fn raise(heat: &mut Heat, link: &Link) {
    for (own, share) in heat.iter_mut().zip(link.load) {
        *own = (*own).max((share * 1000.0).round() as i16);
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
    let mut cables = BTreeMap::new();
    for link in links {
        let Some((from, to)) = link.from.zip(link.to).filter(|_| cables.len() <= MOST_CABLES)
        else {
            continue;
        };
        raise(cables.entry([from.min(to), from.max(to)]).or_insert(NO_LINK), link);
    }
    let routers =
        links.iter().filter_map(|link| link.from).max().map_or(0, |last| last.saturating_add(1));
    let small = (cables.len() <= MOST_CABLES && routers <= MOST_ROUTERS).then_some(Small {
        links,
        routers,
        cables,
    });
    match (shape, small) {
        (&Shape::Dragonfly { routers_per_group, .. }, Some(small)) => {
            small.dragonfly(routers_per_group)
        }
        (&Shape::Dragonfly { groups, routers_per_group, .. }, None) => {
            dragonfly_map(groups, routers_per_group, links)
        }
        (Shape::FatTree { routers_per_level, .. }, Some(small)) => {
            small.fat_tree(routers_per_level)
        }
        (Shape::FatTree { routers_per_level, .. }, None) => fat_tree_map(routers_per_level, links),
        (Shape::HyperX { widths, .. }, Some(small)) if widths.len() <= 2 => small.hyperx(widths),
        (Shape::HyperX { widths, .. }, _) => hyperx_map(widths, links),
    }
}

struct Small<'a> {
    links: &'a [Link],
    routers: u32,
    cables: BTreeMap<[u32; 2], Heat>,
}

impl Small<'_> {
    fn graph(
        self,
        caption: &'static str,
        place: impl Fn(u32) -> (String, [f64; 2]),
        bend: impl Fn([u32; 2]) -> f64,
    ) -> Picture {
        let router = |number| {
            let (detail, at) = place(number);
            let mut heat = NO_LINK;
            let to_nodes = self.links.iter().filter(|link| link.from.xor(link.to) == Some(number));
            to_nodes.for_each(|link| raise(&mut heat, link));
            Router { name: format!("router {number} ({detail})"), at, heat }
        };
        let cables =
            self.cables.iter().map(|(&ends, &heat)| Cable { ends, bend: bend(ends), heat });
        Picture::Graph {
            caption,
            routers: (0..self.routers).map(router).collect(),
            cables: cables.collect(),
        }
    }

    fn dragonfly(self, per_group: u32) -> Picture {
        // A router's width of space parts the groups.
        let places = f64::from(self.routers + self.routers / per_group);
        let place = |router: u32| {
            let (sin, cos) = (TAU * f64::from(router + router / per_group) / places).sin_cos();
            (format!("group {}", router / per_group), [0.5 + sin / 2.0, 0.5 - cos / 2.0])
        };
        let caption = "Groups stand clockwise from the top. Chords are global links, arcs are \
            local ones, and dots have their nodes' links.";
        self.graph(caption, place, |[a, b]| if a / per_group == b / per_group { 0.6 } else { 0.0 })
    }

    fn fat_tree(self, levels: &[u32]) -> Picture {
        let place = |router| {
            let (level, index) = level_of(levels, router);
            let at = [
                middle(index, levels[level]),
                1.0 - level as f64 / (levels.len() - 1).max(1) as f64 * 0.75,
            ];
            (format!("level {}", level + 1), at)
        };
        self.graph(
            "The leaves are at the bottom, and their dots have their nodes' links.",
            place,
            |_| 0.0,
        )
    }

    fn hyperx(self, widths: &[u32]) -> Picture {
        let (across, down) = (widths[0], widths.get(1).copied().unwrap_or(1));
        let place = |router| {
            let (x, y) = (router % across, router / across);
            (format!("at {x}, {y}"), [middle(x, across), middle(y, down)])
        };
        let caption =
            "The first dimension runs across and the second down. Dots have their nodes' links.";
        self.graph(caption, place, |[a, b]| if b - a == 1 || b - a == across { 0.0 } else { 0.18 })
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

/// How many things share a cell if `count` of them are to fit in `most`, and the label of each cell.
fn bins(count: u32, most: u32) -> (u32, Vec<String>) {
    let width = count.div_ceil(most).max(1);
    let label = |first: u32| match (first + width).min(count) - 1 {
        last if last == first => first.to_string(),
        last => format!("{first}–{last}"),
    };
    (width, (0..count).step_by(width as usize).map(label).collect())
}

/// `place` gives the columns and the row of a link.
fn map(
    caption: &'static str,
    across: Side,
    down: Side,
    links: &[Link],
    place: impl Fn(&Link) -> (Range<u32>, u32),
) -> Picture {
    let mut cells = vec![NO_LINK; across.labels.len() * down.labels.len()];
    for link in links {
        let (columns, row) = place(link);
        let row = cells.iter_mut().skip(row as usize * across.labels.len());
        row.take(columns.end as usize)
            .skip(columns.start as usize)
            .for_each(|cell| raise(cell, link));
    }
    Picture::Map { caption, across, down, cells }
}

/// The router of a node's link, or the sending one of any other.
fn home(link: &Link) -> u32 {
    link.from.or(link.to).unwrap_or_default()
}

fn dragonfly_map(groups: u32, per_group: u32, links: &[Link]) -> Picture {
    let (width, labels) = bins(groups, SIDE);
    let nodes = labels.len() as u32 + 1;
    let across = Side {
        name: "to group",
        labels: [labels.clone(), vec![String::new(), "nodes".to_owned()]].concat(),
    };
    let caption = "Each cell has the busiest global link between two groups. The diagonal has \
        the local links, and the last column the nodes' links.";
    map(caption, across, Side { name: "from group", labels }, links, |link| {
        let column = link.from.and(link.to).map_or(nodes, |to| to / per_group / width);
        (column..column + 1, home(link) / per_group / width)
    })
}

fn fat_tree_map(levels: &[u32], links: &[Link]) -> Picture {
    let (_, labels) = bins(levels[0], SIDE);
    let columns = labels.len() as u64;
    let name =
        |level: usize| if level == 0 { "nodes".to_owned() } else { format!("level {level}") };
    let rows = (0..levels.len()).rev().flat_map(|lower| {
        [format!("up from {}", name(lower)), format!("down to {}", name(lower)), String::new()]
    });
    let caption = "Each row has one direction of the links between two levels, by the place of \
        their lower end. A cell shows its busiest link.";
    map(
        caption,
        Side { name: "leaf switch", labels },
        Side { name: "", labels: rows.collect() },
        links,
        |link| {
            let (router, tier, down) = match link.from.zip(link.to) {
                Some((from, to)) => (from.min(to), 1, to < from),
                None => (home(link), 0, link.to.is_none()),
            };
            // Levels differ in width, and each is stretched over the leaves'.
            let (level, index) = level_of(levels, router);
            let edge = |index: u32| (u64::from(index) * columns / u64::from(levels[level])) as u32;
            let row = 3 * (levels.len() - 1).saturating_sub(level + tier) as u32 + u32::from(down);
            (edge(index)..edge(index + 1).max(edge(index) + 1), row)
        },
    )
}

fn hyperx_map(widths: &[u32], links: &[Link]) -> Picture {
    let first = widths[0];
    let (row_width, xs) = bins(first, SIDE / 4);
    let (width, lines) = bins(widths[1..].iter().product(), SIDE);
    let bands = (1..=widths.len())
        .map(|dimension| format!("dimension {dimension}"))
        .chain(["nodes".to_owned()]);
    // An empty row parts the bands.
    let rows = bands
        .flat_map(|band| xs.iter().map(move |x| format!("{band}, x = {x}")).chain([String::new()]));
    let (across, down) = (
        Side { name: "line of routers (the other coordinates)", labels: lines },
        Side { name: "", labels: rows.collect() },
    );
    let caption = "Each band has a cell for every router, x being its first coordinate. The \
        cell shows its busiest link along that band's dimension.";
    map(caption, across, down, links, |link| {
        let band = link.from.zip(link.to).map_or(widths.len(), |(mut from, mut to)| {
            let same = |&&width: &&u32| {
                let same = from % width == to % width;
                from /= width;
                to /= width;
                same
            };
            widths.iter().take_while(same).count()
        });
        let column = home(link) / first / width;
        (column..column + 1, band as u32 * (xs.len() as u32 + 1) + home(link) % first / row_width)
    })
}
