//! Drawings that show every router and cable.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use super::{Cable, Heat, Link, NO_LINK, Picture, Router, level_of, middle, raise};

/// More cables or routers than these cannot be told apart.
const MOST_CABLES: usize = 400;
const MOST_ROUTERS: u32 = 100;

pub(super) struct Small<'a> {
    links: &'a [Link],
    routers: u32,
    cables: BTreeMap<[u32; 2], Heat>,
}

impl<'a> Small<'a> {
    /// `None` for a machine that is too large.
    pub(super) fn new(links: &'a [Link]) -> Option<Self> {
        let last = links.iter().filter_map(|link| link.from).max();
        let routers = last.map_or(0, |last| last.saturating_add(1));
        if routers > MOST_ROUTERS {
            return None;
        }
        let mut cables = BTreeMap::new();
        for link in links {
            if let Some((from, to)) = link.from.zip(link.to) {
                raise(cables.entry([from.min(to), from.max(to)]).or_insert(NO_LINK), link);
            }
        }
        (cables.len() <= MOST_CABLES).then_some(Self { links, routers, cables })
    }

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

    pub(super) fn dragonfly(self, per_group: u32) -> Picture {
        // A router's width of space parts the groups.
        let places = f64::from(self.routers + self.routers / per_group);
        let place = |router: u32| {
            let turns = f64::from(router + router / per_group) / places;
            (format!("group {}", router / per_group), on_circle(turns, 1.0))
        };
        let caption = "Groups stand clockwise from the top. Chords are global links, arcs are \
            local ones, and dots have their nodes' links.";
        self.graph(caption, place, |[a, b]| if a / per_group == b / per_group { 0.6 } else { 0.0 })
    }

    /// `place` tells a router's level, its group, and how far along the group it is.
    pub(super) fn dragonfly_plus(
        self,
        groups: u32,
        place: impl Fn(u32) -> (usize, u32, f64),
    ) -> Picture {
        let place = |router| {
            let (level, group, along) = place(router);
            let turns = (f64::from(group) + 0.8 * along) / f64::from(groups);
            let detail = format!("{} of group {group}", ["leaf", "spine"][level]);
            (detail, on_circle(turns, [1.0, 0.7][level]))
        };
        let caption = "Groups stand clockwise from the top, with their leaves outside and their \
            spines inside. Chords are global links, and dots have their nodes' links.";
        self.graph(caption, place, |_| 0.0)
    }

    pub(super) fn slim_fly(self, q: u32) -> Picture {
        let place = |router: u32| {
            let (side, x, y) = (router / q / q, router / q % q, router % q);
            let at = [middle(side * (q + 1) + x, 2 * q + 1), 0.6 * middle(y, q)];
            (format!("at {side}, {x}, {y}"), at)
        };
        let caption = "Each half has a column for every x. Links run within a column, and between \
            the halves. Dots have their nodes' links.";
        self.graph(caption, place, |[a, b]| if a / q == b / q && b - a > 1 { 0.25 } else { 0.0 })
    }

    pub(super) fn named(self, names: &[String], levels: &[u32]) -> Picture {
        let level = |router: u32| levels.get(router as usize).copied().unwrap_or(0);
        let (routers, top) = (self.routers, (0..self.routers).map(level).max().unwrap_or(0));
        let place = |router: u32| {
            let peers =
                |end| (0..end).filter(|&other| level(other) == level(router)).count() as u32;
            let along = middle(peers(router), peers(routers));
            let at = match top {
                0 => on_circle(along, 1.0),
                _ => [along, height(level(router) as usize, top as usize + 1)],
            };
            (names.get(router as usize).cloned().unwrap_or_default(), at)
        };
        let caption = match top {
            0 => "Switches stand clockwise from the top, and dots have their nodes' links.",
            _ => "Switches with nodes are at the bottom, and their dots have the nodes' links.",
        };
        self.graph(caption, place, |[a, b]| if top > 0 && level(a) == level(b) { 0.2 } else { 0.0 })
    }

    pub(super) fn fat_tree(self, levels: &[u32]) -> Picture {
        let place = |router| {
            let (level, index) = level_of(levels, router);
            let at = [middle(index, levels[level]), height(level, levels.len())];
            (format!("level {}", level + 1), at)
        };
        self.graph(
            "The leaves are at the bottom, and their dots have their nodes' links.",
            place,
            |_| 0.0,
        )
    }

    pub(super) fn grid(self, widths: &[u32]) -> Picture {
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

/// A place on a circle about the middle, so many turns clockwise from the top.
fn on_circle(turns: f64, diameter: f64) -> [f64; 2] {
    let (sin, cos) = (TAU * turns).sin_cos();
    [0.5 + sin * diameter / 2.0, 0.5 - cos * diameter / 2.0]
}

/// The height of a level among so many, of which the first is at the bottom.
fn height(level: usize, levels: usize) -> f64 {
    1.0 - level as f64 / (levels - 1).max(1) as f64 * 0.75
}
