//! The fat-tree's routings. All climb to a common ancestor and come down, in one class; they differ in the way up.

mod pattern_aware;

use std::ops::Range;
use std::sync::Arc;

pub(super) use pattern_aware::pattern_aware;

use crate::Settings;
use crate::policy::Address;
use crate::policy::{Channels, Move, Route, Routing, Spread, View};
use crate::topology::{FatTree, Formula};

/// Which of several parallel links a packet takes down.
#[derive(Clone, Copy)]
enum Descent {
    ByDestination,
    BySource,
    Random,
    Emptiest,
}

impl Descent {
    #[inline(never)]
    fn port(self, wiring: &FatTree, view: &mut View, route: &Route, ports: Range<u32>) -> u32 {
        match self {
            Self::ByDestination => {
                wiring.parallel_port(view.router(), ports, route.destination_nic())
            }
            Self::BySource => wiring.parallel_port(view.router(), ports, route.source_nic()),
            Self::Random => view.any(ports),
            Self::Emptiest => view.emptiest(ports).0,
        }
    }
}

/// A routing that is no more than its choice of the port up.
struct Climb<F> {
    wiring: Arc<FatTree>,
    descent: Descent,
    spread: Spread,
    select: F,
}

fn climb<F>(wiring: Arc<FatTree>, descent: Descent, spread: Spread, select: F) -> Box<dyn Routing>
where
    F: Fn(&FatTree, &mut View, &Route) -> u32 + Send + 'static,
{
    Box::new(Climb { wiring, descent, spread, select })
}

impl<F: Fn(&FatTree, &mut View, &Route) -> u32 + Send> Routing for Climb<F> {
    fn channels(&self) -> Channels {
        Channels::local(1)
    }

    fn hop_bound(&self) -> u32 {
        self.wiring.diameter()
    }

    fn spread(&self) -> Spread {
        self.spread
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        down_or(&self.wiring, view, route, self.descent, &self.select)
    }
}

#[inline(always)]
fn down_or(
    wiring: &FatTree,
    view: &mut View,
    route: &Route,
    descent: Descent,
    up: impl Fn(&FatTree, &mut View, &Route) -> u32,
) -> Move {
    let (here, leaf) = (view.router(), route.destination());
    let down = wiring.down_port(here, leaf, |ports| descent.port(wiring, view, route, ports));
    let port = down.unwrap_or_else(|| up(wiring, view, route));
    Move { port, class: 0 }
}

/// The port that this level's digit of `nic` names if it is free, else the next free one, else that port after all.
#[inline]
fn first_free(wiring: &FatTree, view: &View, route: &Route, nic: Address) -> u32 {
    let (ports, preferred) = (wiring.up_ports(view.router()), wiring.up_port(view.router(), nic));
    let mut rotation = (preferred..ports.end).chain(ports.start..preferred);
    rotation.find(|&port| view.is_free(route, Move { port, class: 0 })).unwrap_or(preferred)
}

pub(super) fn d_mod_k(wiring: Arc<FatTree>, _: &Settings) -> Box<dyn Routing> {
    climb(wiring, Descent::ByDestination, Spread::OnePath, |wiring, view, route| {
        wiring.up_port(view.router(), route.destination_nic())
    })
}

pub(super) fn s_mod_k(wiring: Arc<FatTree>, _: &Settings) -> Box<dyn Routing> {
    climb(wiring, Descent::BySource, Spread::OnePath, |wiring, view, route| {
        wiring.up_port(view.router(), route.source_nic())
    })
}

pub(super) fn random(wiring: Arc<FatTree>, _: &Settings) -> Box<dyn Routing> {
    climb(wiring, Descent::Random, Spread::Several, |wiring, view, _| {
        view.any(wiring.up_ports(view.router()))
    })
}

pub(super) fn most_credits(wiring: Arc<FatTree>, _: &Settings) -> Box<dyn Routing> {
    climb(wiring, Descent::Emptiest, Spread::Several, |wiring, view, _| {
        view.emptiest(wiring.up_ports(view.router())).0
    })
}

pub(super) fn sadp(wiring: Arc<FatTree>, _: &Settings) -> Box<dyn Routing> {
    climb(wiring, Descent::ByDestination, Spread::Several, |wiring, view, route| {
        first_free(wiring, view, route, route.destination_nic())
    })
}

pub(super) fn saop(wiring: Arc<FatTree>, _: &Settings) -> Box<dyn Routing> {
    climb(wiring, Descent::ByDestination, Spread::Several, |wiring, view, route| {
        first_free(wiring, view, route, route.source_nic())
    })
}
