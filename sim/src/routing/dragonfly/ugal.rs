//! UGAL with local information, and its progressive form, PAR.

use std::sync::Arc;

use super::{Detour, Leg, intermediate};
use crate::Settings;
use crate::policy::{Channels, Move, Route, Routing, View};
use crate::topology::Dragonfly;

pub(super) struct Ugal {
    pub(super) wiring: Arc<Dragonfly>,
    detour: Detour,
    bias: u64,
    progressive: bool,
}

pub(crate) fn ugal(wiring: Arc<Dragonfly>, settings: &Settings) -> Box<dyn Routing> {
    Box::new(Ugal::new(wiring, settings, Detour::ROUTER))
}

/// l0 l1 g0 l2 l3 g1 l4, where l0 is a minimal hop that the packet may regret.
pub(crate) fn par(wiring: Arc<Dragonfly>, settings: &Settings) -> Box<dyn Routing> {
    let detour = Detour {
        to_group: false,
        first: Leg { near: 1, global: 0, far: 2 },
        second: Leg { near: 3, global: 1, far: 4 },
    };
    Box::new(Ugal { progressive: true, ..Ugal::new(wiring, settings, detour) })
}

impl Ugal {
    pub(super) fn new(wiring: Arc<Dragonfly>, settings: &Settings, detour: Detour) -> Self {
        Self { wiring, detour, bias: settings.packets(settings.ugal_bias), progressive: false }
    }

    /// The next move. If the packet may `choose`, it detours when that is clearly lighter, or if it `must`.
    #[inline(always)]
    pub(super) fn decide(
        &self,
        view: &mut View,
        route: &mut Route,
        choose: bool,
        must: bool,
    ) -> Move {
        let step = self.detour.step(&self.wiring, view, route);
        if !choose {
            return step;
        }
        let load = view.load(step.port);
        if (must || load > self.bias)
            && let Some(via) = intermediate(&self.wiring, view, route)
        {
            let other = self.detour.first.step(&self.wiring, view, via);
            // A detour has twice the hops.
            if must || load > 2 * view.load(other.port) + self.bias {
                route.detour(via);
                return other;
            }
        }
        step
    }
}

impl Routing for Ugal {
    fn channels(&self) -> Channels {
        self.detour.channels()
    }

    fn hop_bound(&self) -> u32 {
        self.detour.hop_bound()
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let undecided = self.progressive && route.globals() == 0 && !route.nonminimal;
        let mut step = self.decide(view, route, route.hops() == 0 || undecided, false);
        if undecided && !route.nonminimal && step.class == self.detour.second.near {
            step.class = 0;
        }
        step
    }
}
