//! The routings of a torus or a mesh.
//!
//! In dimension order a packet takes class 0 while the link that closes its ring is ahead, and otherwise class 1.
//! Where a routing has intermediates, those are the classes of the way there, and the next two those of the last leg.

use std::sync::Arc;

use crate::network::MAX_HOPS;
use crate::policy::{Channels, Move, Route, Routing, View};
use crate::topology::{Formula, Torus, Wiring};
use crate::{RouterId, Settings};

/// How many intermediates a loaded router considers.
const INTERMEDIATES_DRAWN: u32 = 3;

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
    bias: u64,
}

fn build(wiring: Arc<Torus>, settings: &Settings, rule: Rule) -> Box<dyn Routing> {
    let (ordered, full_packet) = (1 + u8::from(wiring.has_rings()), settings.packets(1.0) as u32);
    Box::new(OnTorus {
        wiring,
        rule,
        ordered,
        full_packet,
        bias: settings.packets(settings.adaptive_bias),
    })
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
        let dimension = self.wiring.first_unaligned(view.router(), target);
        let stride = self.wiring.stride([view.router(), target], dimension, view.random(2) == 0);
        Move { port: stride.port, class: (self.ordered - 1) * u8::from(!stride.wraps) }
    }

    /// The emptiest output on a shortest route to another router.
    #[inline(always)]
    fn emptiest(&self, view: &mut View, target: RouterId) -> u32 {
        let (ends, ties) = ([view.router(), target], view.random(1 << 8));
        let ranked = self.wiring.unaligned(ends[0], ends[1]).map(|dimension| {
            let port = self.wiring.stride(ends, dimension, ties >> dimension & 1 == 0).port;
            view.occupancy(port) << 16 | u64::from(port)
        });
        ranked.fold(u64::MAX, u64::min) as u32 & 0xffff
    }

    /// The best port for a packet whose minimal one is loaded. A detour may be twice as long, and is taken to be.
    #[inline(never)]
    fn deviate(&self, view: &mut View, route: &mut Route, minimal: u32) -> u32 {
        let (wiring, here, to) = (&*self.wiring, view.router(), route.destination());
        let (mut least, mut best, direct) =
            (view.load(minimal), minimal, wiring.distance(here, to));
        for _ in 0..INTERMEDIATES_DRAWN {
            let via = RouterId(view.random(wiring.routers()));
            let length = wiring.distance(here, via) + wiring.distance(via, to);
            if length == direct || length > (2 * direct + 2).min(MAX_HOPS - 1) {
                continue;
            }
            let port = self.emptiest(view, via);
            let load = 2 * view.load(port) + self.bias;
            if load < least {
                (least, best) = (load, port);
                route.detour(via);
            }
        }
        best
    }

    /// The emptiest output, on a class of its own, if that is sure to take the packet. No packet waits for room on that
    /// class, so it cannot be part of a deadlock (Duato).
    #[inline(always)]
    fn adapt(&self, view: &mut View, route: &mut Route) -> Option<Move> {
        let mut port = self.emptiest(view, route.target());
        // A packet that has been on the last leg's classes must not go back to the first's.
        let may_deviate =
            route.hops() == 0 || route.hops() == 1 && route.state == 1 && !route.nonminimal;
        if may_deviate && view.load(port) > self.bias {
            port = self.deviate(view, route, port);
        }
        let step = Move { port, class: 2 * self.ordered };
        route.state = view.has_room(route, step, self.full_packet).into();
        (route.state == 1).then_some(step)
    }
}

impl Routing for OnTorus {
    fn channels(&self) -> Channels {
        Channels::local(u32::from(match self.rule {
            Rule::Minimal => self.ordered,
            Rule::Valiant => 2 * self.ordered,
            Rule::Adaptive => 2 * self.ordered + 1,
        }))
    }

    fn hop_bound(&self) -> u32 {
        let diameter = self.wiring.diameter();
        match self.rule {
            Rule::Minimal => diameter,
            Rule::Valiant => 2 * diameter,
            Rule::Adaptive => (2 * diameter + 1).min(MAX_HOPS).max(diameter),
        }
    }

    fn senses(&self) -> bool {
        self.rule == Rule::Adaptive
    }

    fn is_escape(&self, route: &Route) -> bool {
        self.rule != Rule::Adaptive || route.state == 0
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        if self.rule == Rule::Minimal {
            return self.in_order(view, route.destination());
        }
        if self.rule == Rule::Valiant && route.hops() == 0 {
            route.detour(RouterId(view.random(self.wiring.routers())));
        }
        route.pass_via_if(route.is_via(view.router()));
        if self.rule == Rule::Adaptive
            && let Some(step) = self.adapt(view, route)
        {
            return step;
        }
        let step = self.in_order(view, route.target());
        Move { class: step.class + self.ordered * u8::from(route.is_direct()), ..step }
    }
}
