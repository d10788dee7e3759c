//! Progressive adaptive routing in the manner of Aries and Slingshot: l0 l1 g0 l2 l3 g1 l4 l5.
//!
//! A packet may detour by one other group, and takes at most two local hops in each group that it visits.
//! Its [`Route::state`] counts those of the present group.

use std::sync::Arc;

use crate::policy::{Channels, Move, Route, Routing, View};
use crate::topology::{Dragonfly, unskip};
use crate::{RouterId, Settings};

struct Adaptive {
    wiring: Arc<Dragonfly>,
    bias: u64,
}

pub(crate) fn adaptive(wiring: Arc<Dragonfly>, settings: &Settings) -> Box<dyn Routing> {
    Box::new(Adaptive { wiring, bias: settings.packets(settings.adaptive_bias) })
}

/// An output, and what speaks against it.
#[derive(Clone, Copy)]
struct Candidate {
    cost: u64,
    port: u32,
}

impl Candidate {
    /// The cheaper one. A tie goes to `self`.
    #[inline]
    fn or(self, other: Self) -> Self {
        std::hint::select_unpredictable(other.cost < self.cost, other, self)
    }
}

impl Adaptive {
    /// The lighter of two ports that `draw` gives. A detour is about twice as long as the path that it replaces.
    #[inline]
    fn detour(&self, view: &mut View, draw: impl Fn(&mut View) -> u32) -> Candidate {
        let (first, second) = (draw(view), draw(view));
        let candidate = |port| Candidate { cost: 2 * view.load(port) + self.bias, port };
        candidate(first).or(candidate(second))
    }

    /// The best port for a packet whose minimal one is loaded, or closed to it.
    #[inline(never)]
    fn choose(
        &self,
        view: &mut View,
        route: &mut Route,
        minimal: Candidate,
        detoured: bool,
    ) -> u32 {
        let (wiring, here, target) = (&*self.wiring, view.router(), route.destination());
        let elsewhere = wiring.group(here) != wiring.group(target);
        let mut best = minimal;
        if elsewhere && wiring.has_parallel_links() && !detoured {
            let port = wiring.hop(here, target, |copies| view.random(copies)).port;
            best = best.or(Candidate { cost: view.load(port), port });
        }
        if elsewhere && route.globals() == 0 {
            let own = wiring.wired_global_links(here);
            if own > 0 {
                best = best.or(self.detour(view, |view| wiring.global_port(view.random(own))));
            }
            if route.state < 2 {
                // Routers are drawn by their links, of which the last may have fewer.
                let links = wiring.global_links_of_group();
                let port = |view: &mut View| wiring.port_towards_link(here, view.random(links));
                best = best.or(self.detour(view, port));
            }
        } else if route.state == 0 && minimal.port < wiring.global_port(0) {
            let (own, others) = (wiring.member(here), wiring.members - 1);
            let port = |view: &mut View| wiring.local_port(here, unskip(own, view.random(others)));
            best = best.or(self.detour(view, port));
        }
        if !route.nonminimal
            && best.port != minimal.port
            && !self.is_minimal(here, best.port, target)
        {
            route.nonminimal = true;
        }
        best.port
    }

    fn is_minimal(&self, here: RouterId, port: u32, target: RouterId) -> bool {
        let wiring = &*self.wiring;
        let (next, group) = (|| wiring.neighbour(here, port), wiring.group(target));
        if wiring.group(here) == group {
            next() == target
        } else if port >= wiring.global_port(0) {
            wiring.group(next()) == group
        } else {
            !wiring.has_link_to(here, group) && wiring.has_link_to(next(), group)
        }
    }
}

impl Routing for Adaptive {
    fn channels(&self) -> Channels {
        Channels { local: 6, global: 2 }
    }

    fn hop_bound(&self) -> u32 {
        8
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let hop = self.wiring.hop(view.router(), route.destination(), |copies| view.random(copies));
        // A packet that has turned away from its minimal global link does not go back to it.
        let detoured = route.nonminimal & (route.globals() == 0) & !hop.last;
        let cost = if detoured & !hop.global { u64::MAX } else { view.load(hop.port) };
        let port = if cost > self.bias {
            self.choose(view, route, Candidate { cost, port: hop.port }, detoured)
        } else {
            hop.port
        };
        let (global, local_hops) = (port >= self.wiring.global_port(0), route.state);
        route.state = if global { 0 } else { local_hops + 1 };
        let class = if global { route.globals() } else { 2 * route.globals() + local_hops };
        Move { port, class }
    }
}
