//! The routings of a torus or a mesh.
//!
//! In dimension order a packet takes class 0 while the link that closes its ring is ahead, and otherwise class 1.

use std::sync::Arc;

use crate::network::{Channels, Move, Route, Routing, View};
use crate::topology::{Formula, Torus, Wiring};
use crate::{RouterId, Settings};

/// The three differ little, and as one type they share their packet loop.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Minimal,
    Valiant,
    /// [`Route::state`] is 1 after a hop on the adaptive class.
    Adaptive,
}

struct OnTorus {
    wiring: Arc<Torus>,
    rule: Rule,
    /// The classes that dimension order needs.
    ordered: u8,
    full_packet: u32,
}

fn build(wiring: Arc<Torus>, settings: &Settings, rule: Rule) -> Box<dyn Routing> {
    let (ordered, full_packet) = (1 + u8::from(wiring.has_rings()), settings.packets(1.0) as u32);
    Box::new(OnTorus { wiring, rule, ordered, full_packet })
}

pub(super) fn minimal(wiring: Arc<Torus>, settings: &Settings) -> Box<dyn Routing> {
    build(wiring, settings, Rule::Minimal)
}

pub(super) fn valiant(wiring: Arc<Torus>, settings: &Settings) -> Box<dyn Routing> {
    build(wiring, settings, Rule::Valiant)
}

pub(super) fn adaptive(wiring: Arc<Torus>, settings: &Settings) -> Box<dyn Routing> {
    build(wiring, settings, Rule::Adaptive)
}

impl OnTorus {
    #[inline(always)]
    fn in_order(&self, view: &mut View, target: RouterId) -> Move {
        let dimension = self.wiring.first_unaligned(view.router, target);
        let stride =
            self.wiring.stride([view.router, target], dimension, view.random.below(2) == 0);
        Move { port: stride.port, class: (self.ordered - 1) * u8::from(!stride.wraps) }
    }

    /// The emptiest minimal output, on a class of its own if that is sure to take the packet, and else dimension order.
    /// No packet waits for room on that class, so it cannot be part of a deadlock (Duato).
    #[inline(always)]
    fn adapt(&self, view: &mut View, route: &mut Route) -> Move {
        let (ends, ties) = ([view.router, route.to.router()], view.random.below(1 << 8));
        let ranked = self.wiring.unaligned(ends[0], ends[1]).map(|dimension| {
            let port = self.wiring.stride(ends, dimension, ties >> dimension & 1 == 0).port;
            view.occupancy(port) << 16 | u64::from(port)
        });
        let port = ranked.fold(u64::MAX, u64::min) as u32 & 0xffff;
        let step = Move { port, class: self.ordered };
        route.state = view.has_room(route, step, self.full_packet).into();
        if route.state == 1 { step } else { self.in_order(view, ends[1]) }
    }
}

impl Routing for OnTorus {
    fn channels(&self) -> Channels {
        Channels::local(u32::from(match self.rule {
            Rule::Minimal => self.ordered,
            Rule::Valiant => 2 * self.ordered,
            Rule::Adaptive => self.ordered + 1,
        }))
    }

    fn hop_bound(&self) -> u32 {
        self.wiring.diameter() << u32::from(self.rule == Rule::Valiant)
    }

    fn senses(&self) -> bool {
        self.rule == Rule::Adaptive
    }

    #[cfg(test)]
    fn is_escape(&self, route: &Route) -> bool {
        self.rule != Rule::Adaptive || route.state == 0
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        match self.rule {
            Rule::Minimal => self.in_order(view, route.to.router()),
            Rule::Adaptive => self.adapt(view, route),
            Rule::Valiant => {
                if route.hops == 0 {
                    route.detour(RouterId(view.random.below(self.wiring.routers())));
                }
                route.pass_via_if(route.is_via(view.router));
                let step = self.in_order(view, route.target());
                Move { class: step.class + self.ordered * u8::from(route.is_direct()), ..step }
            }
        }
    }
}
