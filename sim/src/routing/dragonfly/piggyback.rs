//! PiggyBack: UGAL, and a flag for each congested global link that the whole group hears of.

use std::sync::Arc;

use tracewind_workload::Time;

use super::Detour;
use super::ugal::Ugal;
use crate::policy::{Channels, Move, Route, Routing, Survey, View};
use crate::topology::{Dragonfly, Wiring};
use crate::{LinkClass, RouterId, Settings};

/// A global link's flag, which the group goes by once the news has reached it.
#[derive(Clone, Copy, Default)]
struct Flag {
    raised: bool,
    heard_at: Time,
}

struct Piggyback {
    ugal: Ugal,
    factor: f64,
    bias: u64,
    delay: Time,
    /// By router and global link.
    flags: Vec<Flag>,
    /// Routers that have a flag up, or have just loaded a global link past the bias. No other can change a flag.
    watched: Vec<RouterId>,
    is_watched: Vec<bool>,
}

pub(crate) fn piggyback(wiring: Arc<Dragonfly>, settings: &Settings) -> Box<dyn Routing> {
    Box::new(Piggyback {
        factor: settings.piggyback_factor,
        bias: settings.packets(settings.piggyback_bias),
        delay: settings.latency(LinkClass::Local),
        flags: vec![Flag::default(); (wiring.routers() * wiring.global_links) as usize],
        watched: Vec::new(),
        is_watched: vec![false; wiring.routers() as usize],
        ugal: Ugal::new(wiring, settings, Detour::GROUP),
    })
}

impl Routing for Piggyback {
    fn channels(&self) -> Channels {
        self.ugal.channels()
    }

    fn hop_bound(&self) -> u32 {
        self.ugal.hop_bound()
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let (wiring, here) = (&*self.ugal.wiring, view.router());
        let target = wiring.group(route.destination());
        let flagged = route.hops() == 0 && target != wiring.group(here) && {
            let exit = wiring.exit(here, target, |copies| view.random(copies));
            let owner = wiring.router(wiring.group(here), exit.member.into());
            let link = owner.index() * wiring.global_links as usize
                + (u32::from(exit.port) - wiring.global_port(0)) as usize;
            self.flags[link].raised == (self.flags[link].heard_at <= view.now())
        };
        let step = self.ugal.decide(view, route, route.hops() == 0, flagged);
        let may_flag =
            (step.port >= wiring.global_port(0)) & (view.occupancy(step.port) >= self.bias);
        if may_flag && !std::mem::replace(&mut self.is_watched[here.index()], true) {
            self.watched.push(here);
        }
        step
    }

    fn observes(&self) -> bool {
        true
    }

    fn end_window(&mut self, survey: &Survey) -> bool {
        let wiring = &self.ugal.wiring;
        self.watched.retain(|&router| {
            let links = wiring.wired_global_links(router);
            let loads = (0..links)
                .map(|link| survey.port(router, wiring.global_port(link)).unwrap_or_default().load);
            let limit = (self.factor * loads.clone().sum::<u64>() as f64 / f64::from(links)) as u64
                + self.bias;
            for (load, link) in loads.clone().zip(router.index() * wiring.global_links as usize..) {
                if self.flags[link].raised != (load > limit) {
                    self.flags[link] =
                        Flag { raised: load > limit, heard_at: survey.now() + self.delay };
                }
            }
            self.is_watched[router.index()] = loads.into_iter().any(|load| load > self.bias);
            self.is_watched[router.index()]
        });
        false
    }
}
