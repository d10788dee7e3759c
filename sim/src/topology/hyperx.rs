//! The HyperX. A router's ports lead to its NICs, then along each dimension in turn.

use std::ops::Range;

use super::{
    Coordinates, FarEnd, Formula, LinkClass, Shape, Unaligned, Wiring, across_grid, across_halves,
    check_size, parallel_links, product, skip, smallest, unskip,
};
use crate::ids::Address;
use crate::{RouterId, Settings, SetupError};

pub(crate) struct Dimension {
    pub(crate) width: u32,
    parallel: u32,
    /// The difference between the numbers of neighbours.
    stride: u32,
    first_port: u32,
}

impl Dimension {
    /// Every port along the dimension.
    #[inline]
    pub(crate) fn all_ports(&self) -> Range<u32> {
        self.first_port..self.first_port + (self.width - 1) * self.parallel
    }
}

pub(crate) struct HyperX {
    terminals: u32,
    pub(crate) dimensions: Vec<Dimension>,
    coordinates: Coordinates,
}

impl HyperX {
    pub(super) fn new(settings: &mut Settings, nodes: u32) -> Result<Self, SetupError> {
        // Balanced means as many NICs on a router as routers along a dimension.
        let per_router =
            |width: u32| settings.nodes_per_router.unwrap_or((width / settings.nics).max(1));
        let widths = settings.widths.clone().unwrap_or_else(|| {
            vec![
                smallest(2, |width| product([width, width, width, per_router(width)])
                    >= u64::from(nodes)
                    && width.is_multiple_of(settings.rails));
                3
            ]
        });
        let per_router = per_router(widths.iter().copied().min().unwrap_or(1));
        let parallel = parallel_links(settings, widths.len(), "dimension")?;
        let terminals = per_router * settings.nics;
        let routers = product(widths.clone());
        let radix = terminals
            + widths.iter().zip(&parallel).map(|(width, links)| (width - 1) * links).sum::<u32>();
        check_size(
            settings,
            routers.saturating_mul(per_router.into()),
            routers,
            terminals.into(),
            radix.into(),
        )?;

        let mut dimensions: Vec<Dimension> = Vec::new();
        for (&width, &parallel) in widths.iter().zip(&parallel) {
            let (stride, first_port) = dimensions
                .last()
                .map_or((1, terminals), |last| (last.stride * last.width, last.all_ports().end));
            dimensions.push(Dimension { width, parallel, stride, first_port });
        }
        let coordinates = Coordinates::new(&widths);
        settings.nodes_per_router = Some(per_router);
        settings.widths = Some(widths);
        settings.parallel_links = Some(parallel);
        Ok(Self { terminals, dimensions, coordinates })
    }

    #[inline]
    pub(crate) fn coordinate(&self, router: RouterId, dimension: usize) -> u32 {
        self.coordinates.get(router, dimension)
    }

    pub(crate) fn has_parallel_links(&self) -> bool {
        self.dimensions.iter().any(|dimension| dimension.parallel > 1)
    }

    /// The dimensions in which two routers differ, lowest first.
    #[inline]
    pub(crate) fn unaligned(&self, a: RouterId, b: RouterId) -> Unaligned {
        self.coordinates.unaligned(a, b)
    }

    /// The parallel ports from `router` to the router that has `coordinate` in `dimension` instead.
    #[inline]
    pub(crate) fn ports_to(
        &self,
        router: RouterId,
        dimension: usize,
        coordinate: u32,
    ) -> Range<u32> {
        let along = &self.dimensions[dimension];
        let first = along.first_port
            + skip(self.coordinate(router, dimension), coordinate) * along.parallel;
        first..first + along.parallel
    }

    /// The parallel ports of the next hop in dimension order, between two different routers.
    #[inline(always)]
    pub(crate) fn next_in_order(&self, from: RouterId, to: RouterId) -> Range<u32> {
        let dimension = self.coordinates.first_unaligned(from, to);
        self.ports_to(from, dimension, self.coordinate(to, dimension))
    }

    /// The router that has `coordinate` in `dimension`, and otherwise those of `router`.
    #[inline]
    pub(crate) fn moved(&self, router: RouterId, dimension: usize, coordinate: u32) -> RouterId {
        let stride = self.dimensions[dimension].stride;
        RouterId(router.0 - self.coordinate(router, dimension) * stride + coordinate * stride)
    }

    /// The router at the far end of `port`, which runs along `dimension`.
    pub(crate) fn neighbour(&self, router: RouterId, dimension: usize, port: u32) -> RouterId {
        let along = &self.dimensions[dimension];
        let position = (port - along.first_port) / along.parallel;
        self.moved(router, dimension, unskip(self.coordinate(router, dimension), position))
    }
}

impl Wiring for HyperX {
    fn routers(&self) -> u32 {
        self.coordinates.routers()
    }

    fn terminals(&self) -> u32 {
        self.terminals
    }

    fn leaves_per_group(&self) -> u32 {
        self.dimensions[0].width
    }

    fn ports(&self, _: RouterId) -> u32 {
        self.dimensions.last().map_or(self.terminals, |last| last.all_ports().end)
    }

    fn far_end(&self, router: RouterId, port: u32) -> Option<FarEnd> {
        let dimension =
            self.dimensions.iter().position(|along| along.all_ports().contains(&port))?;
        let along = &self.dimensions[dimension];
        let far = self.neighbour(router, dimension, port);
        let back = self.ports_to(far, dimension, self.coordinate(router, dimension));
        Some(FarEnd {
            router: far,
            port: back.start + (port - along.first_port) % along.parallel,
            class: LinkClass::Local,
        })
    }

    fn bisection(&self) -> Option<(u64, LinkClass)> {
        let cut = |along: &Dimension| {
            (along.width, u64::from(along.parallel) * across_halves(along.width))
        };
        Some((across_grid(self.dimensions.iter().map(cut).collect()), LinkClass::Local))
    }

    fn block(&self, router: RouterId) -> u32 {
        self.coordinate(router, self.dimensions.len() - 1)
    }

    fn shape(&self, nodes_per_router: u32) -> Shape {
        Shape::HyperX {
            widths: self.dimensions.iter().map(|along| along.width).collect(),
            nodes_per_router,
        }
    }
}

impl Formula for HyperX {
    fn direct_port(&self, router: RouterId, to: Address) -> u32 {
        self.next_in_order(router, to.router()).start
    }

    fn diameter(&self) -> u32 {
        self.dimensions.iter().filter(|along| along.width > 1).count() as u32
    }
}
