//! Routings that go in dimension order, and decide only at the source whether by way of an intermediate.
//!
//! The leg to the intermediate takes class 0, and the leg to the destination the last class.

use std::hint::select_unpredictable;
use std::sync::Arc;

use crate::policy::{Channels, Move, Route, Routing, Spread, View};
use crate::topology::{Formula, HyperX, Wiring};
use crate::{RouterId, Settings};

struct InOrder<F> {
    wiring: Arc<HyperX>,
    legs: u8,
    senses: bool,
    /// Sets the packet's intermediate, if it is to have one.
    choose: F,
}

fn in_order<F>(wiring: Arc<HyperX>, legs: u8, adaptive: bool, choose: F) -> Box<dyn Routing>
where
    F: Fn(&HyperX, &mut View, &mut Route) + Send + 'static,
{
    Box::new(InOrder { senses: adaptive || wiring.has_parallel_links(), wiring, legs, choose })
}

impl<F: Fn(&HyperX, &mut View, &mut Route) + Send> Routing for InOrder<F> {
    fn channels(&self) -> Channels {
        Channels::local(self.legs.into())
    }

    fn hop_bound(&self) -> u32 {
        u32::from(self.legs) * self.wiring.diameter()
    }

    fn senses(&self) -> bool {
        self.senses
    }

    fn spread(&self) -> Spread {
        if self.legs == 1 && !self.senses { Spread::OnePath } else { Spread::Several }
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        if route.hops() == 0 {
            (self.choose)(&self.wiring, view, route);
        }
        route.pass_via_if(route.is_via(view.router()));
        let class = select_unpredictable(route.is_direct(), self.legs - 1, 0);
        let ports = self.wiring.next_in_order(view.router(), route.target());
        Move { port: if self.senses { view.emptiest(ports).0 } else { ports.start }, class }
    }
}

/// The hops from here to the destination by way of `via`.
#[inline]
fn hops_via(wiring: &HyperX, view: &View, route: &Route, via: RouterId) -> u32 {
    wiring.unaligned(view.router(), via).hops() + wiring.unaligned(via, route.destination()).hops()
}

/// Sends the packet by way of `via`, which may lie on a shortest path.
#[inline]
fn visit(wiring: &HyperX, view: &View, route: &mut Route, via: RouterId) {
    let shortest = wiring.unaligned(view.router(), route.destination()).hops();
    route.nonminimal = hops_via(wiring, view, route, via) > shortest;
    route.go_via(via);
}

pub(crate) fn dor(wiring: Arc<HyperX>, _: &Settings) -> Box<dyn Routing> {
    in_order(wiring, 1, false, |_, _, _| {})
}

pub(crate) fn valiant(wiring: Arc<HyperX>, _: &Settings) -> Box<dyn Routing> {
    in_order(wiring, 2, false, |wiring, view, route| {
        let via = RouterId(view.random(wiring.routers()));
        visit(wiring, view, route, via);
    })
}

pub(crate) fn ugal(wiring: Arc<HyperX>, settings: &Settings) -> Box<dyn Routing> {
    let bias = settings.packets(settings.ugal_bias);
    in_order(wiring, 2, true, move |wiring, view, route| {
        let (here, target) = (view.router(), route.destination());
        let load_towards = |view: &mut View, to| {
            let (port, _) = view.emptiest(wiring.next_in_order(here, to));
            view.load(port)
        };
        let direct = load_towards(view, target) * u64::from(wiring.unaligned(here, target).hops());
        if direct > bias {
            let via = RouterId(view.random(wiring.routers()));
            if via != here
                && direct
                    > load_towards(view, via) * u64::from(hops_via(wiring, view, route, via)) + bias
            {
                visit(wiring, view, route, via);
            }
        }
    })
}

pub(crate) fn clos_ad(wiring: Arc<HyperX>, settings: &Settings) -> Box<dyn Routing> {
    let bias = settings.packets(settings.ugal_bias);
    in_order(wiring, 2, true, move |wiring, view, route| {
        let (here, target) = (view.router(), route.destination());
        let unaligned = wiring.unaligned(here, target);
        let hops = u64::from(unaligned.hops());
        let (dimension, _, score) = super::weighted::best_minimal(wiring, view, target, unaligned);
        let mut best = (score * hops, dimension, None);
        if best.0 > bias {
            // A deroute's path also visits a random coordinate in each later unaligned dimension.
            for (dimension, extra) in unaligned.zip((1..=hops).rev()) {
                let (port, occupancy) = view.emptiest(wiring.dimensions[dimension].all_ports());
                best = best.min((occupancy * (hops + extra) + bias, dimension, Some(port)));
            }
        }
        let via = match best {
            (_, dimension, None) => {
                wiring.moved(here, dimension, wiring.coordinate(target, dimension))
            }
            (_, dimension, Some(port)) => unaligned
                .filter(|&later| later > dimension)
                .fold(wiring.neighbour(here, dimension, port), |via, later| {
                    wiring.moved(via, later, view.random(wiring.dimensions[later].width))
                }),
        };
        visit(wiring, view, route, via);
    })
}
