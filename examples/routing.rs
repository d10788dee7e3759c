//! Two routings for a Dragonfly: a copy of `minimal`, and one that sends a share of the packets by way of a random router.
//!
//! `cargo run --release --example routing -- compare gen:shift,ranks=72,by=8 --routing minimal,direct,mixed`

use std::process::ExitCode;
use std::sync::Arc;

use tracewind::policy::{
    Channels, Dragonfly, Move, Policies, Route, Routers, Routing, Setting, View,
};
use tracewind::sim::{Family, RouterId};

const PERCENT: Setting<u32> =
    Setting::new("mixed.percent", "50", "The packets that take a detour.");

struct Direct(Arc<Dragonfly>);

impl Routing for Direct {
    fn channels(&self) -> Channels {
        Channels { local: 2, global: 1 }
    }
    fn hop_bound(&self) -> u32 {
        3
    }
    fn senses(&self) -> bool {
        false
    }
    #[inline]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let hop = self.0.hop(view.router(), route.target(), |links| view.random(links));
        Move { port: hop.port, class: u8::from(hop.last) }
    }
}

struct Mixed(Direct, u32);

impl Routing for Mixed {
    fn channels(&self) -> Channels {
        Channels { local: 4, global: 2 }
    }
    fn hop_bound(&self) -> u32 {
        6
    }
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let Self(Direct(wiring), percent) = self;
        if route.hops() == 0 && view.random(100) < *percent {
            route.detour(RouterId(view.random(wiring.groups * wiring.members)));
        }
        route.pass_via_if(route.is_via(view.router()));
        // The leg after the intermediate has channels of its own, so that none wait in a cycle.
        let leg = u8::from(route.is_direct());
        let hop = wiring.hop(view.router(), route.target(), |links| view.random(links));
        Move { port: hop.port, class: if hop.global { leg } else { 2 * leg + u8::from(hop.last) } }
    }
}

fn direct(routers: Routers) -> Result<Direct, String> {
    routers.dragonfly().map(Direct).ok_or("it needs fully connected groups, and no faults".into())
}

pub(crate) fn add(policies: Policies) -> Policies {
    let dragonfly = &[Family::Dragonfly];
    policies
        .routing("direct", "Local, global, local.", dragonfly, |routers, _| direct(routers))
        .routing("mixed", "Some packets by a random router.", dragonfly, |routers, settings| {
            Ok(Mixed(direct(routers)?, PERCENT.get(settings)))
        })
        .setting(PERCENT)
}

pub(crate) fn main() -> ExitCode {
    tracewind::main_with(add(Policies::default()))
}
