//! Minimal routing: l0 g0 l1.

use std::sync::Arc;

use super::Leg;
use crate::Settings;
use crate::policy::{Channels, Move, Route, Routing, View};
use crate::topology::Dragonfly;

struct Minimal(Arc<Dragonfly>);

pub(crate) fn minimal(wiring: Arc<Dragonfly>, _: &Settings) -> Box<dyn Routing> {
    Box::new(Minimal(wiring))
}

impl Routing for Minimal {
    fn channels(&self) -> Channels {
        Channels { local: 2, global: 1 }
    }

    fn senses(&self) -> bool {
        false
    }

    fn hop_bound(&self) -> u32 {
        3
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        Leg { near: 0, global: 0, far: 1 }.step(&self.0, view, route.destination())
    }
}
