//! The Dragonfly's routings, and the legs that their paths are made of.

mod adaptive;
mod minimal;
mod olm;
mod piggyback;
mod ugal;
mod valiant;

pub(super) use adaptive::adaptive;
pub(super) use minimal::minimal;
pub(super) use olm::olm;
pub(super) use piggyback::piggyback;
pub(super) use ugal::{par, ugal};
pub(super) use valiant::{valiant, valiant_group};

use std::hint::select_unpredictable;

use crate::RouterId;
use crate::policy::{Channels, Move, Route, View};
use crate::topology::{Dragonfly, GroupId, unskip};

/// The classes of one minimal leg, in the order in which it takes them.
#[derive(Clone, Copy)]
struct Leg {
    /// The local hop before the global one.
    near: u8,
    global: u8,
    /// The local hop in the target's group.
    far: u8,
}

impl Leg {
    /// The next move towards `target`, which is another router.
    #[inline(always)]
    fn step(self, wiring: &Dragonfly, view: &mut View, target: RouterId) -> Move {
        let hop = wiring.hop(view.router(), target, |copies| view.random(copies));
        let local = select_unpredictable(hop.last, self.far, self.near);
        Move { port: hop.port, class: select_unpredictable(hop.global, self.global, local) }
    }
}

/// A path by way of an intermediate. A packet that has none takes the second leg alone.
#[derive(Clone, Copy)]
struct Detour {
    /// Whether the first leg ends on entering the intermediate's group, rather than at its router.
    to_group: bool,
    first: Leg,
    second: Leg,
}

impl Detour {
    /// l0 g0 l1 g1 l2
    const GROUP: Self = Self {
        to_group: true,
        first: Leg { near: 0, global: 0, far: 0 },
        second: Leg { near: 1, global: 1, far: 2 },
    };
    /// l0 g0 l1 l2 g1 l3
    const ROUTER: Self = Self {
        to_group: false,
        first: Leg { near: 0, global: 0, far: 1 },
        second: Leg { near: 2, global: 1, far: 3 },
    };

    fn channels(self) -> Channels {
        Channels { local: u32::from(self.second.far) + 1, global: 2 }
    }

    /// Each class is taken at most once.
    fn hop_bound(self) -> u32 {
        self.channels().local + self.channels().global
    }

    #[inline(always)]
    fn step(self, wiring: &Dragonfly, view: &mut View, route: &mut Route) -> Move {
        let reached = if self.to_group { route.globals() > 0 } else { route.is_via(view.router()) };
        route.pass_via_if(reached);
        let leg = select_unpredictable(route.is_direct(), self.second, self.first);
        leg.step(wiring, view, route.target())
    }
}

/// A random router outside this group and the destination's. Traffic within a group gets none.
#[inline]
fn intermediate(wiring: &Dragonfly, view: &mut View, route: &Route) -> Option<RouterId> {
    let (own, target) = (wiring.group(view.router()).0, wiring.group(route.destination()).0);
    (own != target && wiring.groups > 2).then(|| {
        let group =
            unskip(own.max(target), unskip(own.min(target), view.random(wiring.groups - 2)));
        wiring.router(GroupId(group), view.random(wiring.members))
    })
}
