//! Weighted adaptive routing: at each hop, the allowed output with the least occupancy times hops to go.
//!
//! [`Route::state`] is 1 after a deroute.

use std::sync::Arc;

use crate::policy::{Channels, Move, Route, Routing, View};
use crate::topology::{Formula, HyperX, Unaligned};
use crate::{RouterId, Settings};

/// The dimension, port and occupancy of the emptiest minimal output in `dimensions`. The lowest dimension wins a tie.
#[inline(always)]
pub(super) fn best_minimal(
    wiring: &HyperX,
    view: &mut View,
    target: RouterId,
    dimensions: Unaligned,
) -> (usize, u32, u64) {
    let mut best = (0, 0, u64::MAX);
    for dimension in dimensions {
        let (port, occupancy) = view.emptiest(wiring.ports_to(
            view.router(),
            dimension,
            wiring.coordinate(target, dimension),
        ));
        best =
            std::hint::select_unpredictable(occupancy < best.2, (dimension, port, occupancy), best);
    }
    best
}

struct Weighted {
    wiring: Arc<HyperX>,
    bias: u64,
}

impl Weighted {
    fn new(wiring: Arc<HyperX>, settings: &Settings) -> Self {
        Self { wiring, bias: settings.packets(settings.war_bias) }
    }

    /// The best port in `dimensions` for a packet with `hops` to go. A deroute, if allowed, costs one more.
    #[inline(always)]
    fn choose(
        &self,
        view: &mut View,
        route: &mut Route,
        dimensions: Unaligned,
        hops: u32,
        may_deroute: bool,
    ) -> u32 {
        let (_, minimal, occupancy) =
            best_minimal(&self.wiring, view, route.destination(), dimensions);
        let score = |occupancy: u64| (occupancy + self.bias) * u64::from(hops + 1);
        let mut best = (occupancy * u64::from(hops), minimal);
        route.state = 0;
        if may_deroute && best.0 > score(0) {
            for dimension in dimensions {
                // If the emptiest port is a minimal one, its score as a deroute cannot win.
                let (port, occupancy) =
                    view.emptiest(self.wiring.dimensions[dimension].all_ports());
                if score(occupancy) < best.0 {
                    best = (score(occupancy), port);
                    route.nonminimal = true;
                    route.state = 1;
                }
            }
        }
        best.1
    }
}

/// A minimal hop takes class 0 and a deroute class 1, from which the next hop must be minimal.
struct DimWar(Weighted);

pub(crate) fn dimwar(wiring: Arc<HyperX>, settings: &Settings) -> Box<dyn Routing> {
    Box::new(DimWar(Weighted::new(wiring, settings)))
}

impl Routing for DimWar {
    fn channels(&self) -> Channels {
        Channels::local(2)
    }

    fn hop_bound(&self) -> u32 {
        2 * self.0.wiring.diameter()
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let unaligned = self.0.wiring.unaligned(view.router(), route.destination());
        let may_deroute = route.state == 0;
        let port =
            self.0.choose(view, route, unaligned.only_first(), unaligned.hops(), may_deroute);
        Move { port, class: route.state }
    }
}

/// Each hop takes the next class.
struct OmniWar {
    weighted: Weighted,
    classes: u32,
}

pub(crate) fn omniwar(wiring: Arc<HyperX>, settings: &Settings) -> Box<dyn Routing> {
    let classes = wiring.diameter() + settings.omniwar_deroutes.unwrap_or(wiring.diameter());
    Box::new(OmniWar { weighted: Weighted::new(wiring, settings), classes: classes.max(1) })
}

impl Routing for OmniWar {
    fn channels(&self) -> Channels {
        Channels::local(self.classes)
    }

    fn hop_bound(&self) -> u32 {
        self.classes
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let unaligned = self.weighted.wiring.unaligned(view.router(), route.destination());
        let may_deroute = self.classes - u32::from(route.hops()) > unaligned.hops();
        Move {
            port: self.weighted.choose(view, route, unaligned, unaligned.hops(), may_deroute),
            class: route.hops(),
        }
    }
}
