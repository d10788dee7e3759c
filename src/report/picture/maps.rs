//! Maps, in which a cell stands for many links.

use std::ops::Range;

use super::{Link, NO_LINK, Picture, Side, level_of, raise};

/// The most cells along one side of a map.
const SIDE: u32 = 132;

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

/// Links by the sets of routers that they join. `set` tells a router's row and column among `labels`.
fn matrix(
    caption: &'static str,
    [from, to]: [&'static str; 2],
    labels: Vec<String>,
    set: impl Fn(u32) -> u32,
    links: &[Link],
) -> Picture {
    let nodes = labels.len() as u32 + 1;
    let columns = [labels.clone(), vec![String::new(), "nodes".to_owned()]].concat();
    map(caption, Side { name: to, labels: columns }, Side { name: from, labels }, links, |link| {
        let column = link.from.and(link.to).map_or(nodes, &set);
        (column..column + 1, set(home(link)))
    })
}

pub(super) fn dragonfly_map(groups: u32, group: impl Fn(u32) -> u32, links: &[Link]) -> Picture {
    let (width, labels) = bins(groups, SIDE);
    let caption = "Each cell has the busiest global link between two groups. The diagonal has \
        the local links, and the last column the nodes' links.";
    matrix(caption, ["from group", "to group"], labels, |router| group(router) / width, links)
}

pub(super) fn slim_fly_map(q: u32, links: &[Link]) -> Picture {
    let (width, labels) = bins(2 * q, SIDE);
    let caption = "A group is the q routers that share their half and their x. Each cell has the \
        busiest link between two groups, and the last column the nodes' links.";
    matrix(caption, ["from group", "to group"], labels, |router| router / q / width, links)
}

pub(super) fn named_map(names: &[String], links: &[Link]) -> Picture {
    let width = (names.len() as u32).div_ceil(SIDE).max(1);
    let label = |names: &[String]| match names {
        [first, .., last] => format!("{first} – {last}"),
        _ => names.concat(),
    };
    let labels = names.chunks(width as usize).map(label).collect();
    let caption = "Each cell has the busiest link between two switches or runs of switches, and \
        the last column the nodes' links. Switches with nodes come first.";
    matrix(caption, ["from", "to"], labels, |router| router / width, links)
}

pub(super) fn fat_tree_map(levels: &[u32], links: &[Link]) -> Picture {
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

pub(super) fn grid_map(widths: &[u32], links: &[Link]) -> Picture {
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
