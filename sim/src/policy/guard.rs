//! Keeps the mistakes of a user's policy from the engine, which trusts its own.

use tracewind_workload::Time;

use super::{
    Channels, Control, Feedback, Marking, Move, Pacing, Path, Route, Routers, Routing, Spread,
    Survey, View,
};
use crate::network::WrongMove;
use crate::{Machine, RouterId, RoutingSwitch};

/// The most channels on one class of link.
const MOST_CHANNELS: u32 = 64;
/// The longest pause after a packet.
const LONGEST_PAUSE: Time = Time::from_ns(1_000_000_000);

/// Checks each move. After a wrong one, packets go on by fixed routes until the run is stopped.
pub(super) struct GuardedRouting<R> {
    routing: R,
    hop_bound: u32,
    routers: Routers,
    /// By router, where its ports begin in `channels`, and how many it has.
    ports: Vec<(u32, u32)>,
    /// By port, the channels that it has: none unless it leads to a router.
    channels: Vec<u8>,
    machine: Machine,
    wrong_move: Option<WrongMove>,
}

impl<R: Routing> GuardedRouting<R> {
    pub(super) fn new(routing: R, machine: &Machine) -> Result<Self, String> {
        let declared = routing.channels();
        if declared.local.max(declared.global) > MOST_CHANNELS {
            return Err(format!("it asks for more than {MOST_CHANNELS} channels on a link"));
        }
        let (mut ports, mut channels) = (Vec::new(), Vec::new());
        for router in machine.routers() {
            ports.push((channels.len() as u32, machine.graph.ports(router)));
            channels.extend((0..machine.graph.ports(router)).map(|port| {
                let link = machine.graph.link(router, port).filter(|link| link.far.is_some());
                link.map_or(0, |link| declared.on(link.kind.class) as u8)
            }));
        }
        Ok(Self {
            hop_bound: routing.hop_bound(),
            routing,
            routers: Routers::new(machine),
            ports,
            channels,
            machine: machine.clone(),
            wrong_move: None,
        })
    }

    #[inline(always)]
    fn has_valid_target(&self, router: RouterId, route: &Route) -> bool {
        route.is_direct() || self.routers.reaches(router, route.target())
    }

    #[cold]
    fn refuse(&mut self, view: &View, route: &mut Route, step: Move) -> Move {
        let (machine, router, Move { port, class }) = (&self.machine, view.router(), step);
        let ports = self.ports[router.index()].1;
        let link = (port < ports).then(|| machine.graph.link(router, port));
        let flaw = match link {
            _ if !self.has_valid_target(router, route) => format!(
                "by way of router {}; an intermediate has to be a working one of the {} with nodes",
                route.target(),
                self.routers.leaves()
            ),
            None => format!("to port {port}, and the router has {ports} ports"),
            Some(None) => format!("to port {port}, which has no working link"),
            Some(Some(link)) if link.far.is_none() => {
                format!("to port {port}, which leads to a NIC")
            }
            _ if u32::from(route.hops) >= self.hop_bound => {
                format!("on past its hop bound of {}", self.hop_bound)
            }
            Some(Some(link)) => format!(
                "on channel {class} of port {port}, and it has declared {} on {} links",
                self.routing.channels().on(link.kind.class),
                link.kind.class
            ),
        };
        if self
            .wrong_move
            .as_ref()
            .is_none_or(|first| (view.now(), router) < (first.at, first.router))
        {
            let names = machine.names();
            let cause = format!(
                "at router {}, routing `{}` sent a packet from router {} to router {} {flaw}",
                names.of_router(router),
                machine.settings.routing.as_deref().unwrap_or_default(),
                names.of_router(route.from.router()),
                names.of_router(route.to.router()),
            );
            self.wrong_move = Some(WrongMove { at: view.now(), router, cause });
        }
        *route = Route::new(route.from, route.to);
        Move { port: self.machine.routes().direct_port(router, route.to), class: 0 }
    }
}

impl<R: Routing> Routing for GuardedRouting<R> {
    fn channels(&self) -> Channels {
        let Channels { local, global } = self.routing.channels();
        Channels { local: local.max(1), global: global.max(1) }
    }

    fn hop_bound(&self) -> u32 {
        self.hop_bound.max(1)
    }

    fn senses(&self) -> bool {
        self.routing.senses()
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let step = self.routing.route(view, route);
        let (first, count) = self.ports[view.router().index()];
        let is_right = step.port < count
            && step.class < self.channels[(first + step.port) as usize]
            && u32::from(route.hops) < self.hop_bound
            && self.has_valid_target(view.router(), route);
        if is_right { step } else { self.refuse(view, route, step) }
    }

    fn is_escape(&self, route: &Route) -> bool {
        self.routing.is_escape(route)
    }

    #[inline(always)]
    fn arrived(&mut self, route: &Route, bytes: u32, now: Time) {
        self.routing.arrived(route, bytes, now);
    }

    fn spread(&self) -> Spread {
        self.routing.spread()
    }

    fn observes(&self) -> bool {
        self.routing.observes()
    }

    fn alarm(&self) -> Option<Time> {
        self.routing.alarm()
    }

    fn end_window(&mut self, survey: &Survey) -> bool {
        self.routing.end_window(survey)
    }

    fn signal(&mut self, raised: bool, at: Time) {
        self.routing.signal(raised, at);
    }

    fn switches(&self) -> &[RoutingSwitch] {
        self.routing.switches()
    }

    fn wrong_move(&self) -> Option<&WrongMove> {
        self.wrong_move.as_ref()
    }
}

/// Keeps a sender from pausing for ever.
#[derive(Clone)]
pub(super) struct GuardedSender<C>(pub(super) C);

impl<C: Control> Control for GuardedSender<C> {
    fn marking(&self, path: Path) -> Marking {
        self.0.marking(path)
    }

    fn window(&self) -> f64 {
        self.0.window()
    }

    fn sent(&mut self, now: Time, bytes: u32) -> Time {
        self.0.sent(now, bytes).min(LONGEST_PAUSE)
    }

    fn acknowledged(&mut self, feedback: &Feedback) {
        self.0.acknowledged(feedback);
    }

    fn refused(&mut self, feedback: &Feedback) {
        self.0.refused(feedback);
    }

    fn timed_out(&mut self, bytes: u64) {
        self.0.timed_out(bytes);
    }

    fn is_at_rest(&self) -> bool {
        self.0.is_at_rest()
    }
}

impl<P: Pacing> Pacing for GuardedSender<P> {
    fn marking(&self, path: Path) -> Marking {
        self.0.marking(path)
    }

    fn notified(&mut self, now: Time) {
        self.0.notified(now);
    }

    fn reserve(&mut self, now: Time, length: Time) -> Time {
        self.0.reserve(now, length).clamp(now, now + LONGEST_PAUSE)
    }

    fn is_at_rest(&self, now: Time) -> bool {
        self.0.is_at_rest(now)
    }
}
