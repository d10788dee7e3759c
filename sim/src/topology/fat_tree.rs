//! The generalised fat-tree. A switch's ports lead down, child by child, and then up, to each parent in turn.

use std::ops::Range;

use strength_reduce::StrengthReducedU32;

use super::{
    FarEnd, Formula, LinkClass, Shape, Wiring, check_size, one_for_each, product, smallest,
};
use crate::ids::Address;
use crate::{RouterId, Settings, SetupError};

struct Level {
    first_router: u32,
    routers: u32,
    /// The ports down and up.
    down: u32,
    up: u32,
    /// The links to each child.
    parallel: u32,
    /// The leaves below one switch.
    span: u32,
    /// The switches above the same leaves.
    peers: u32,
    // The same, ready to divide by.
    by_child_span: StrengthReducedU32,
    by_peers: StrengthReducedU32,
    by_up: StrengthReducedU32,
}

pub(crate) struct FatTree {
    levels: Vec<Level>,
    /// Per switch, its level and the first leaf below it.
    places: Vec<(u32, u32)>,
}

impl FatTree {
    pub(super) fn new(settings: &mut Settings, nodes: u32) -> Result<Self, SetupError> {
        let nics = settings.nics;
        let full = |half: u32| vec![(half / nics).max(1), half, 2 * half];
        // A leaf gets so many ports that a taper such as 2 or 3 comes out exactly. With rails that could be many times more.
        let is_exact = |taper: &f64| taper.fract() == 0.0 && *taper <= 8.0 && settings.rails == 1;
        let taper = settings.taper.filter(is_exact).unwrap_or(1.0) as u32;
        let nodes_down = settings.down.clone().unwrap_or_else(|| {
            let half = smallest(2, |half| {
                product(full(half)) >= u64::from(nodes)
                    && half.is_multiple_of(settings.rails)
                    && (full(half)[0] * nics).is_multiple_of(taper)
            });
            let per_leaf = full(half)[0];
            // Rails ask for wide switches, whose full tree could be many times too large.
            match nodes.div_ceil(per_leaf * half).max(1) {
                _ if settings.rails == 1 => full(half),
                pods @ ..=2 => vec![per_leaf, half * pods],
                pods => {
                    // Few pods would leave most ports of the top switches unused.
                    let fits =
                        |links: &u32| half.is_multiple_of(*links) && links * pods <= 2 * half;
                    let links = (2..=half).rev().find(fits).filter(|_| settings.up.is_none());
                    if settings.parallel_links.is_none() {
                        settings.parallel_links = links.map(|links| vec![1, 1, links]);
                    }
                    vec![per_leaf, half, pods]
                }
            }
        });
        let mut down = nodes_down.clone();
        down[0] *= nics;
        let height = down.len();
        let parallel = match settings.parallel_links.as_deref() {
            Some(&[all]) => [vec![1], vec![all; height - 1]].concat(),
            each => one_for_each("topology.parallel_links", each.unwrap_or(&[1]), height, "level")?,
        };
        if parallel[0] != 1 {
            return Err(SetupError::Machine(
                "the first entry of topology.parallel_links must be 1; for more links from a node, set node.nics".into(),
            ));
        }
        let tapered = |taper: f64| {
            let parents = (1..height).map(|level| {
                let links = f64::from(down[level - 1] * parallel[level - 1]);
                let links = if level == 1 { links / taper } else { links };
                (links / f64::from(parallel[level])).ceil() as u32
            });
            [1].into_iter().chain(parents).collect::<Vec<_>>()
        };
        let up = match (settings.up.clone(), settings.taper.take()) {
            (Some(_), Some(_)) => {
                return Err(SetupError::Machine(
                    "topology.up and topology.taper both tell how the tree tapers; set one to `auto`".into(),
                ));
            }
            (up, taper) => up.unwrap_or_else(|| tapered(taper.unwrap_or(1.0))),
        };
        if up.len() != height || up[0] != 1 {
            return Err(SetupError::Machine(format!(
                "topology.up needs {height} entries, as topology.down = {nodes_down:?} has, and the first must be 1 \
                 (for more links from a node, set node.nics); without taper it is {:?}",
                tapered(1.0)
            )));
        }

        let count = |level: usize| product(down[level + 1..].iter().chain(&up[..=level]).copied());
        let ports_up = |level: usize| up.get(level + 1).map_or(0, |up| up * parallel[level + 1]);
        let routers = (0..height).map(count).fold(0, u64::saturating_add);
        let radix = (0..height)
            .map(|level| down[level] * parallel[level] + ports_up(level))
            .max()
            .unwrap_or(0);
        check_size(settings, product(nodes_down.clone()), routers, down[0].into(), radix.into())?;

        let mut tree = Self { levels: Vec::new(), places: Vec::new() };
        for level in 0..height {
            let span = product(down[1..=level].iter().copied()) as u32;
            let peers = product(up[..=level].iter().copied()) as u32;
            let routers = count(level) as u32;
            tree.levels.push(Level {
                first_router: tree.places.len() as u32,
                routers,
                down: down[level] * parallel[level],
                up: ports_up(level),
                parallel: parallel[level],
                span,
                peers,
                by_child_span: StrengthReducedU32::new((span / down[level]).max(1)),
                by_peers: StrengthReducedU32::new(peers),
                by_up: StrengthReducedU32::new(ports_up(level).max(1)),
            });
            tree.places.extend((0..routers).map(|switch| (level as u32, switch / peers * span)));
        }
        settings.down = Some(nodes_down);
        settings.up = Some(up);
        Ok(tree)
    }

    #[inline]
    fn level(&self, router: RouterId) -> &Level {
        &self.levels[self.places[router.index()].0 as usize]
    }

    /// The port down towards `leaf`, if that lies below `router`. Among parallel links, `choose` picks one.
    #[inline(always)]
    pub(crate) fn down_port(
        &self,
        router: RouterId,
        leaf: RouterId,
        choose: impl FnOnce(Range<u32>) -> u32,
    ) -> Option<u32> {
        let (level, offset) =
            (self.level(router), leaf.0.wrapping_sub(self.places[router.index()].1));
        (offset < level.span).then(|| match (offset / level.by_child_span, level.parallel) {
            (child, 1) => child,
            (child, links) => choose(child * links..(child + 1) * links),
        })
    }

    /// Among parallel links down, the one by which packets go up by the digits of `nic`.
    #[inline(never)]
    pub(crate) fn parallel_port(&self, router: RouterId, ports: Range<u32>, nic: Address) -> u32 {
        let level = self.level(router);
        ports.start + nic.number(self.terminals()) / level.by_peers % level.parallel
    }

    #[inline]
    pub(crate) fn up_ports(&self, router: RouterId) -> Range<u32> {
        let level = self.level(router);
        level.down..level.down + level.up
    }

    /// The port up that this level's digit of `nic` names.
    #[inline]
    pub(crate) fn up_port(&self, router: RouterId, nic: Address) -> u32 {
        let level = self.level(router);
        level.down + nic.number(self.terminals()) / level.by_peers % level.by_up
    }
}

impl Wiring for FatTree {
    fn routers(&self) -> u32 {
        self.places.len() as u32
    }

    fn leaves(&self) -> u32 {
        self.levels[0].routers
    }

    #[inline]
    fn terminals(&self) -> u32 {
        self.levels[0].down
    }

    fn leaves_per_group(&self) -> u32 {
        self.levels[self.levels.len().saturating_sub(2)].span
    }

    fn ports(&self, router: RouterId) -> u32 {
        self.up_ports(router).end
    }

    fn far_end(&self, router: RouterId, port: u32) -> Option<FarEnd> {
        let (height, level) = (self.places[router.index()].0 as usize, self.level(router));
        let switch = router.0 - level.first_router;
        let (subtree, peer) = (switch / level.peers, switch % level.peers);
        let (far, subtree, peer, port) = match port.checked_sub(level.down) {
            Some(up) => {
                let above = &self.levels[height + 1];
                let (parents, children) = (level.up / above.parallel, above.down / above.parallel);
                let port = subtree % children * above.parallel + up / parents;
                (above, subtree / children, peer + up % parents * level.peers, port)
            }
            None => {
                let below = &self.levels[height - 1];
                let (parents, children) = (below.up / level.parallel, level.down / level.parallel);
                let up = port % level.parallel * parents + peer / below.peers;
                (
                    below,
                    subtree * children + port / level.parallel,
                    peer % below.peers,
                    below.down + up,
                )
            }
        };
        let router = RouterId(far.first_router + subtree * far.peers + peer);
        Some(FarEnd { router, port, class: LinkClass::Local })
    }

    fn bisection(&self) -> Option<(u64, LinkClass)> {
        let below_top = self.levels.iter().take_while(|level| level.span < self.leaves());
        let cut = |level: &Level| product([self.leaves() / level.span / 2, level.peers, level.up]);
        Some((below_top.map(cut).min().unwrap_or(0), LinkClass::Local))
    }

    fn block(&self, router: RouterId) -> u32 {
        let is_root = self.level(router).up == 0;
        if is_root { router.0 } else { self.places[router.index()].1 / self.leaves_per_group() }
    }

    fn shape(&self, nodes_per_leaf: u32) -> Shape {
        Shape::FatTree {
            routers_per_level: self.levels.iter().map(|level| level.routers).collect(),
            nodes_per_leaf,
        }
    }
}

impl Formula for FatTree {
    fn direct_port(&self, router: RouterId, to: Address) -> u32 {
        self.down_port(router, to.router(), |ports| self.parallel_port(router, ports, to))
            .unwrap_or_else(|| self.up_port(router, to))
    }

    fn diameter(&self) -> u32 {
        2 * self.levels.iter().take_while(|level| level.span < self.leaves()).count() as u32
    }
}
