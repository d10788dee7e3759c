//! Opportunistic local misrouting.
//!
//! The escape path is l0 g0 l1 g1 l2. A local detour takes the class below the hop that it replaces, which
//! could close a cycle; so a detour is taken only if it is granted at once, and no packet ever waits for one.
//! [`Route::state`] is 1 after a local detour.

use std::sync::Arc;

use super::{Detour, Leg};
use crate::Settings;
use crate::policy::{Channels, Move, Route, Routing, View};
use crate::topology::Dragonfly;

struct Olm {
    wiring: Arc<Dragonfly>,
    threshold: u64,
    fraction: f64,
}

pub(crate) fn olm(wiring: Arc<Dragonfly>, settings: &Settings) -> Box<dyn Routing> {
    Box::new(Olm {
        wiring,
        threshold: settings.packets(settings.olm_threshold),
        fraction: settings.olm_fraction,
    })
}

impl Routing for Olm {
    fn channels(&self) -> Channels {
        Detour::GROUP.channels()
    }

    fn hop_bound(&self) -> u32 {
        Detour::GROUP.hop_bound() + 2
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let (wiring, target) = (&*self.wiring, route.destination());
        let escape = Leg { near: route.globals(), global: route.globals(), far: 2 }
            .step(wiring, view, target);
        let just_derouted = std::mem::take(&mut route.state) > 0;
        let load = view.load(escape.port);
        if load < self.threshold || view.is_free(route, escape) {
            return escape;
        }

        let first_global = wiring.global_port(0);
        let (ports, class) =
            if route.globals() == 0 && wiring.group(view.router()) != wiring.group(target) {
                (first_global..first_global + wiring.wired_global_links(view.router()), 0)
            } else if escape.port < first_global && !just_derouted {
                (first_global + 1 - wiring.members..first_global, escape.class - 1)
            } else {
                return escape;
            };
        let limit = (load as f64 * self.fraction) as u64;
        let first = view.any(ports.clone());
        let mut detours =
            (first..ports.end).chain(ports.start..first).map(|port| Move { port, class });
        let Some(detour) =
            detours.find(|&step| view.load(step.port) < limit && view.is_free(route, step))
        else {
            return escape;
        };
        route.nonminimal = true;
        route.state = u8::from(detour.port < first_global);
        detour
    }

    fn is_escape(&self, route: &Route) -> bool {
        route.state == 0
    }
}
