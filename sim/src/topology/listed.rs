//! A topology that is a list of cables. A router's ports lead to its NICs, then to each neighbour, then to each again.

use ahash::AHashMap;

use super::{FarEnd, LinkClass, LinkSpec, Shape, Wiring};
use crate::RouterId;

/// A cable between two routers.
#[derive(Clone, Copy)]
pub(super) struct Joint {
    pub(super) ends: [RouterId; 2],
    pub(super) class: LinkClass,
    pub(super) spec: LinkSpec,
}

impl Joint {
    pub(super) fn new(a: u32, b: u32, class: LinkClass) -> Self {
        Self { ends: [RouterId(a), RouterId(b)], class, spec: LinkSpec::default() }
    }
}

/// What the cables do not tell.
pub(super) struct Outline {
    pub(super) shape: Shape,
    /// The links to the NICs of each router that has any.
    pub(super) nic_links: Vec<Vec<LinkSpec>>,
    /// By router.
    pub(super) blocks: Vec<u32>,
    pub(super) leaves_per_group: u32,
    pub(super) bisection: Option<(u64, LinkClass)>,
}

pub(crate) struct Listed {
    outline: Outline,
    joints: Vec<Joint>,
    /// By cable, the ports at its ends.
    pub(super) ports: Vec<[u32; 2]>,
    /// By router, the cables at the ports after its NICs'.
    cables: Vec<Vec<u32>>,
}

impl Listed {
    pub(super) fn new(outline: Outline, joints: Vec<Joint>) -> Self {
        let mut ends = vec![Vec::new(); outline.blocks.len()];
        let mut copies = AHashMap::new();
        for (&Joint { ends: [a, b], .. }, cable) in joints.iter().zip(0u32..) {
            let copy = copies.entry((a.min(b), a.max(b))).or_insert(0u32);
            ends[a.index()].push((*copy, b, cable));
            ends[b.index()].push((*copy, a, cable));
            *copy += 1;
        }
        let ports = vec![[0; 2]; joints.len()];
        let mut listed = Self { outline, joints, ports, cables: Vec::new() };
        for (mut own, router) in ends.into_iter().zip((0..).map(RouterId)) {
            own.sort_unstable();
            for (&(_, _, cable), port) in own.iter().zip(listed.nic_links(router).len() as u32..) {
                let end = usize::from(listed.joints[cable as usize].ends[1] == router);
                listed.ports[cable as usize][end] = port;
            }
            listed.cables.push(own.into_iter().map(|(_, _, cable)| cable).collect());
        }
        listed
    }

    fn nic_links(&self, router: RouterId) -> &[LinkSpec] {
        self.outline.nic_links.get(router.index()).map_or(&[], Vec::as_slice)
    }

    fn cable_at(&self, router: RouterId, port: u32) -> usize {
        self.cables[router.index()][port as usize - self.nic_links(router).len()] as usize
    }
}

/// So many routers with so many NICs each, by links that have nothing of their own.
pub(super) fn plain_nic_links(leaves: u32, terminals: u32) -> Vec<Vec<LinkSpec>> {
    vec![vec![LinkSpec::default(); terminals as usize]; leaves as usize]
}

impl Wiring for Listed {
    fn routers(&self) -> u32 {
        self.cables.len() as u32
    }

    fn leaves(&self) -> u32 {
        self.outline.nic_links.len() as u32
    }

    fn terminals(&self) -> u32 {
        self.outline.nic_links.iter().map(Vec::len).max().unwrap_or(0) as u32
    }

    fn leaves_per_group(&self) -> u32 {
        self.outline.leaves_per_group
    }

    fn ports(&self, router: RouterId) -> u32 {
        (self.nic_links(router).len() + self.cables[router.index()].len()) as u32
    }

    fn far_end(&self, router: RouterId, port: u32) -> Option<FarEnd> {
        let cable = self.cable_at(router, port);
        let Joint { ends, class, .. } = self.joints[cable];
        let far = usize::from(ends[0] == router);
        Some(FarEnd { router: ends[far], port: self.ports[cable][far], class })
    }

    fn spec(&self, router: RouterId, port: u32) -> LinkSpec {
        let to_nic = self.nic_links(router).get(port as usize).copied();
        to_nic.unwrap_or_else(|| self.joints[self.cable_at(router, port)].spec)
    }

    fn bisection(&self) -> Option<(u64, LinkClass)> {
        self.outline.bisection
    }

    fn block(&self, router: RouterId) -> u32 {
        self.outline.blocks[router.index()]
    }

    fn shape(&self, _: u32) -> Shape {
        self.outline.shape.clone()
    }
}
