//! Valiant routing: every packet that leaves its group goes by way of a third.

use std::sync::Arc;

use super::{Detour, intermediate};
use crate::Settings;
use crate::policy::{Channels, Move, Route, Routing, View};
use crate::topology::Dragonfly;

struct Valiant {
    wiring: Arc<Dragonfly>,
    detour: Detour,
}

pub(crate) fn valiant(wiring: Arc<Dragonfly>, _: &Settings) -> Box<dyn Routing> {
    Box::new(Valiant { wiring, detour: Detour::ROUTER })
}

pub(crate) fn valiant_group(wiring: Arc<Dragonfly>, _: &Settings) -> Box<dyn Routing> {
    Box::new(Valiant { wiring, detour: Detour::GROUP })
}

impl Routing for Valiant {
    fn channels(&self) -> Channels {
        self.detour.channels()
    }

    fn senses(&self) -> bool {
        false
    }

    fn hop_bound(&self) -> u32 {
        self.detour.hop_bound()
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        if route.hops() == 0
            && let Some(via) = intermediate(&self.wiring, view, route)
        {
            route.detour(via);
        }
        self.detour.step(&self.wiring, view, route)
    }
}
