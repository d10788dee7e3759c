//! The torus and the mesh. A router's ports lead to its NICs, then forward and back along each dimension.

use super::{
    Coordinates, FarEnd, Formula, LinkClass, Shape, Unaligned, Wiring, check_size, one_for_each,
    product,
};
use crate::ids::Address;
use crate::{RouterId, Settings, SetupError};

struct Dimension {
    width: u32,
    /// Two routers are joined by one link and have one port, so they are no ring.
    is_ring: bool,
    /// The difference between the numbers of neighbours.
    stride: u32,
    forward_port: u32,
    back_port: u32,
}

/// The next hop along a dimension.
#[derive(Clone, Copy)]
pub(crate) struct Stride {
    pub(crate) port: u32,
    /// Whether the link that closes the ring is still ahead.
    pub(crate) wraps: bool,
}

pub(crate) struct Torus {
    terminals: u32,
    ports: u32,
    dimensions: Vec<Dimension>,
    coordinates: Coordinates,
}

impl Torus {
    pub(super) fn new(settings: &mut Settings, nodes: u32) -> Result<Self, SetupError> {
        let per_router = *settings.nodes_per_router.get_or_insert(1);
        let widths = match (&settings.widths, settings.dimensions.take()) {
            (Some(widths), Some(count)) if widths.len() != count as usize => {
                return Err(SetupError::Machine(format!(
                    "topology.widths has {} entries, and topology.dimensions is {count}; give only one of the two",
                    widths.len()
                )));
            }
            (Some(widths), _) => widths.clone(),
            (None, count) => {
                let mut widths = vec![1; count.unwrap_or(3) as usize];
                for dimension in (0..widths.len()).cycle() {
                    let routers = product(widths.iter().copied());
                    if routers >= u64::from(nodes.div_ceil(per_router))
                        && routers.is_multiple_of(settings.rails.into())
                        || widths[dimension] == 4096
                    {
                        break;
                    }
                    widths[dimension] += 1;
                }
                widths
            }
        };
        let wrap = settings.wrap.as_deref().unwrap_or(&[true]);
        let wrap = one_for_each("topology.wrap", wrap, widths.len(), "dimension")?;
        let (terminals, routers) = (per_router * settings.nics, product(widths.iter().copied()));
        let ports_along = |width: u32| (width - 1).min(2);
        let ports = terminals + widths.iter().copied().map(ports_along).sum::<u32>();
        let nodes = routers.saturating_mul(per_router.into());
        check_size(settings, nodes, routers, terminals.into(), ports.into())?;

        let (mut dimensions, mut stride, mut forward_port) = (Vec::new(), 1, terminals);
        for (&width, wrap) in widths.iter().zip(wrap) {
            let (is_ring, back_port) = (wrap && width > 2, forward_port + u32::from(width > 2));
            dimensions.push(Dimension { width, is_ring, stride, forward_port, back_port });
            stride *= width;
            forward_port += ports_along(width);
        }
        let coordinates = Coordinates::new(&widths);
        settings.widths = Some(widths);
        Ok(Self { terminals, ports, dimensions, coordinates })
    }

    pub(crate) fn has_rings(&self) -> bool {
        self.dimensions.iter().any(|along| along.is_ring)
    }

    #[inline]
    pub(crate) fn unaligned(&self, a: RouterId, b: RouterId) -> Unaligned {
        self.coordinates.unaligned(a, b)
    }

    /// The lowest dimension in which two different routers differ.
    #[inline(always)]
    pub(crate) fn first_unaligned(&self, a: RouterId, b: RouterId) -> usize {
        self.coordinates.first_unaligned(a, b)
    }

    /// The links of a shortest route.
    pub(crate) fn distance(&self, a: RouterId, b: RouterId) -> u32 {
        let along = |dimension: usize| {
            let Dimension { width, is_ring, .. } = self.dimensions[dimension];
            let apart =
                self.coordinates.get(a, dimension).abs_diff(self.coordinates.get(b, dimension));
            if is_ring { apart.min(width - apart) } else { apart }
        };
        (0..self.dimensions.len()).map(along).sum()
    }

    /// The shorter way along an unaligned dimension. Halfway round a ring, `forward_if_tied` decides.
    #[inline(always)]
    pub(crate) fn stride(
        &self,
        [from, to]: [RouterId; 2],
        dimension: usize,
        forward_if_tied: bool,
    ) -> Stride {
        let along = &self.dimensions[dimension];
        let (own, target) =
            (self.coordinates.get(from, dimension), self.coordinates.get(to, dimension));
        let tie_wraps = forward_if_tied != (target > own);
        let wraps = along.is_ring & (2 * own.abs_diff(target) + u32::from(tie_wraps) > along.width);
        let forward = (target > own) != wraps;
        let port = std::hint::select_unpredictable(forward, along.forward_port, along.back_port);
        Stride { port, wraps }
    }
}

impl Wiring for Torus {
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
        self.ports
    }

    fn far_end(&self, router: RouterId, port: u32) -> Option<FarEnd> {
        let mut dimensions = self.dimensions.iter().enumerate();
        let (dimension, along) = dimensions.find(|(_, it)| it.width > 1 && port <= it.back_port)?;
        let own = self.coordinates.get(router, dimension);
        let (step, is_last, port) = if port == along.forward_port {
            (1, own + 1 == along.width, along.back_port)
        } else {
            (along.width - 1, own == 0, along.forward_port)
        };
        let far = router.0 - own * along.stride + (own + step) % along.width * along.stride;
        let is_wired = !is_last || along.is_ring || along.width == 2;
        is_wired.then_some(FarEnd { router: RouterId(far), port, class: LinkClass::Local })
    }

    fn bisection(&self) -> Option<(u64, LinkClass)> {
        let cut = |along: &Dimension| (along.width, 1 + u64::from(along.is_ring));
        Some((super::across_grid(self.dimensions.iter().map(cut).collect()), LinkClass::Local))
    }

    fn block(&self, router: RouterId) -> u32 {
        let widest = (0..self.dimensions.len()).max_by_key(|&it| self.dimensions[it].width);
        self.coordinates.get(router, widest.unwrap_or(0))
    }

    fn shape(&self, nodes_per_router: u32) -> Shape {
        Shape::Torus {
            widths: self.dimensions.iter().map(|along| along.width).collect(),
            rings: self.dimensions.iter().map(|along| along.is_ring).collect(),
            nodes_per_router,
        }
    }
}

impl Formula for Torus {
    fn direct_port(&self, router: RouterId, to: Address) -> u32 {
        self.stride([router, to.router()], self.first_unaligned(router, to.router()), true).port
    }

    fn diameter(&self) -> u32 {
        let farthest = |it: &Dimension| if it.is_ring { it.width / 2 } else { it.width - 1 };
        self.dimensions.iter().map(farthest).sum()
    }
}
