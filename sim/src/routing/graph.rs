//! The routings that follow a graph's [`Paths`]. [`Route::state`] is the packet's stage,
//! and tells its class.
//!
//! Where paths are short and turn often, each hop takes the next class in place of its stage's. Long chains of channels
//! that wait for each other on one class would be very unfair to the packets at their far end.

use std::sync::Arc;

use super::flowlets::Flowlets;
use crate::machine::{GLOBAL_COST, Metric, Nodes, Paths, PortSet, Remainder, SHORT_PATH};
use crate::policy::{Channels, Move, Route, Routing, Spread, View};
use crate::random::mix;
use crate::{FlowControlKind, RouterId, Settings};

/// How many links and how many intermediates a loaded router considers for a detour.
const NEIGHBOURS_DRAWN: u32 = 4;
const INTERMEDIATES_DRAWN: u32 = 3;
/// The most classes that detours may add to those of the best paths.
const SPARE_CLASSES: u32 = 3;

/// Which of several equal ports a packet takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    ByDestination,
    BySource,
    Random,
    Emptiest,
    /// By the two NICs, and one of so many values from the sender.
    Hashed {
        entropies: u16,
    },
    Flowlet,
    /// By a hash with whatever entropy the sender has chosen.
    Recycled,
}

/// When a packet leaves the best paths.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detours {
    Never,
    Always,
    ByLoad,
}

/// A routing, as the few things in which these differ.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub(super) metric: Metric,
    pub(super) choice: Choice,
    pub(super) detours: Detours,
}

pub(super) struct OnGraph {
    paths: Arc<Paths>,
    nodes: Arc<Nodes>,
    choice: Choice,
    detours: Detours,
    classes: u32,
    by_hop: bool,
    bias: u64,
    full_packet: u64,
    seed: u64,
    flowlets: Flowlets,
}

impl OnGraph {
    pub(super) fn new(
        paths: Arc<Paths>,
        nodes: Arc<Nodes>,
        Policy { choice, mut detours, .. }: Policy,
        settings: &Settings,
    ) -> Self {
        // In a tree every way up is minimal already, so there is nothing for a detour to gain.
        if detours == Detours::ByLoad && paths.is_tree && !paths.has_slow_links {
            detours = Detours::Never;
        }
        let turns = paths.last_stage > 1 || detours == Detours::ByLoad && !paths.is_tree;
        let by_hop = turns && paths.longest <= SHORT_PATH;
        let (for_one_leg, for_two) = match by_hop {
            true => (paths.longest, 2 * paths.longest),
            false => (paths.last_stage / 2 + 1, paths.last_stage + 1),
        };
        let classes = match detours {
            Detours::Always => for_two,
            Detours::ByLoad if !paths.is_tree => for_two.min(for_one_leg + SPARE_CLASSES),
            _ => for_one_leg,
        };
        // Ethernet has no channels that change along a path, so under `pfc` these can deadlock as they really do.
        let is_ethernet = matches!(choice, Choice::Hashed { .. } | Choice::Flowlet)
            && settings.flow_control != FlowControlKind::Credits;
        let classes = if is_ethernet { 1 } else { classes };
        let (bias, full_packet) = (settings.packets(settings.adaptive_bias), settings.packets(1.0));
        Self {
            paths,
            nodes,
            choice,
            detours,
            classes,
            by_hop,
            bias,
            full_packet,
            seed: settings.seed,
            flowlets: Flowlets::new(settings.flowlet_gap),
        }
    }

    /// Whether there are classes enough for a packet that has come so far to take these legs.
    fn has_classes_for(&self, hops: u8, stage: u8, legs: &[Remainder]) -> bool {
        if self.by_hop {
            legs.iter().fold(hops.into(), |hops: u32, leg| hops + u32::from(leg.hops))
                <= self.classes
        } else {
            legs.iter().fold(stage.into(), |stage, leg| leg.last_stage(stage)) < 2 * self.classes
        }
    }

    #[inline(always)]
    fn choose(&self, view: &mut View, route: &Route, ports: PortSet) -> u32 {
        if let Some(port) = ports.only() {
            return port;
        }
        let router = view.router();
        let by_nic =
            |nic| ports.pick(|count| self.paths.digits(router, self.nodes.number(nic)) % count);
        match self.choice {
            Choice::ByDestination => by_nic(route.destination_nic()),
            Choice::BySource => by_nic(route.source_nic()),
            Choice::Random => ports.pick(|count| view.random(count)),
            Choice::Hashed { entropies } => {
                let entropy = u16::from(view.entropy()) & (entropies - 1);
                ports.pick(|count| scaled(self.hash(view, route, entropy), count))
            }
            Choice::Recycled => {
                ports.pick(|count| scaled(self.hash(view, route, view.entropy().into()), count))
            }
            Choice::Emptiest | Choice::Flowlet => {
                // Ties go to a random port: the salt orders the ports anew for each packet.
                let salt = view.random(u32::MAX) | 1;
                let rank = |port: u32| {
                    let lot = (port + 1).wrapping_mul(salt).wrapping_mul(salt ^ port) >> 22;
                    view.occupancy(port) << 24 | u64::from(lot << 14 | port)
                };
                ports.min_of(rank) as u32 & ((1 << 14) - 1)
            }
        }
    }

    /// Each switch has its own salt, or the levels of a tree would all choose alike and leave links idle.
    #[inline]
    fn hash(&self, view: &View, route: &Route, entropy: u16) -> u64 {
        let pair = route.flow();
        mix([
            self.seed.rotate_left(32) ^ pair,
            u64::from(view.router().0) << 16 | u64::from(entropy),
        ])
    }

    fn intermediate(&self, view: &mut View) -> RouterId {
        let all = &self.paths.destinations;
        all[view.random(all.len() as u32) as usize]
    }

    /// The bytes that a packet would wait for at a port, in terms of a link of the usual rate.
    #[inline]
    fn delay(&self, view: &View, port: u32) -> u64 {
        let slowdown = u64::from(self.paths.edge(view.router(), port).slowdown.max(1));
        (view.load(port) + self.full_packet) * slowdown - self.full_packet
    }

    /// The best port for a packet whose minimal one is loaded. A detour is taken to be twice as long.
    #[inline(never)]
    fn adapt(&self, view: &mut View, route: &mut Route, minimal: PortSet, first: u32) -> u32 {
        let (paths, here, to) = (&*self.paths, view.router(), route.destination());
        let (cost, stage) = (u32::from(paths.remainder(here, to).cost), route.state);
        let (mut least, mut best, mut through) = (self.delay(view, first), first, None);
        // A local detour on the way to the first global link would end at that same link.
        let must_leave =
            paths.has_global_links && route.globals() == 0 && cost >= GLOBAL_COST.into();
        for _ in 0..NEIGHBOURS_DRAWN {
            let port = view.any(paths.link_ports(here));
            let (edge, delay) = (paths.edge(here, port), 2 * self.delay(view, port) + self.bias);
            if delay >= least || edge.cost == 0 || must_leave && !edge.is_global {
                continue;
            }
            // A neighbour whose own best path leads back here is no help.
            let onward = paths.remainder(edge.next, to);
            if u32::from(onward.cost) < cost + u32::from(edge.cost.min(edge.usual_cost()))
                && self.has_classes_for(route.hops() + 1, edge.stage_after(stage), &[onward])
            {
                (least, best) = (delay, port);
            }
        }
        let draws = if route.hops() <= 1 && !route.nonminimal { INTERMEDIATES_DRAWN } else { 0 };
        let slack = 2 * u32::from(if paths.has_global_links { GLOBAL_COST } else { 1 });
        for _ in 0..draws {
            let via = self.intermediate(view);
            let ports = paths.ports(here, via, 0);
            if ports.is_empty() {
                continue;
            }
            let port = ports.pick(|count| view.random(count));
            let delay = 2 * self.delay(view, port) + self.bias;
            if delay >= least || minimal.contains(port) {
                continue;
            }
            let (there, onward) = (paths.remainder(here, via), paths.remainder(via, to));
            if u32::from(there.cost) + u32::from(onward.cost) <= 2 * cost + slack
                && self.has_classes_for(route.hops(), stage, &[there, onward])
            {
                (least, best, through) = (delay, port, Some(via));
            }
        }
        route.nonminimal |= !minimal.contains(best);
        if let Some(via) = through {
            route.go_via(via);
        }
        best
    }
}

/// A hash as a number below `count`.
#[inline]
fn scaled(hash: u64, count: u32) -> u32 {
    (((hash >> 32) * u64::from(count)) >> 32) as u32
}

impl Routing for OnGraph {
    fn channels(&self) -> Channels {
        Channels { local: self.classes, global: self.classes }
    }

    fn hop_bound(&self) -> u32 {
        let longest = self.paths.longest;
        if self.detours == Detours::Never { longest } else { 2 * longest + 1 }
    }

    fn senses(&self) -> bool {
        matches!(self.choice, Choice::Emptiest | Choice::Flowlet)
    }

    fn spread(&self) -> Spread {
        match (self.choice, self.detours) {
            (Choice::Recycled, _) => Spread::Recycled,
            (
                Choice::ByDestination | Choice::BySource | Choice::Hashed { entropies: 1 },
                Detours::Never,
            ) => Spread::OnePath,
            _ => Spread::Several,
        }
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let (paths, here) = (&*self.paths, view.router());
        if self.detours == Detours::Always && route.hops() == 0 {
            let via = self.intermediate(view);
            if !paths.ports(here, via, 0).is_empty() {
                route.detour(via);
            }
        }
        route.pass_via_if(route.is_via(here));
        let ports = paths.ports(here, route.target(), route.state);
        let mut port = self.choose(view, route, ports);
        if self.choice == Choice::Flowlet && ports.only().is_none() {
            let hash = self.hash(view, route, 0);
            let hashed = ports.pick(|count| scaled(hash, count));
            port = self.flowlets.port(view, hash, |port| ports.contains(port), [hashed, port]);
        }
        if self.detours == Detours::ByLoad
            && view.load(port) > self.bias
            && route.is_direct()
            && u32::from(route.hops()) < paths.longest
        {
            port = self.adapt(view, route, ports, port);
        }
        if self.by_hop && self.classes > 1 {
            return Move { port, class: route.hops() };
        }
        route.state = paths.edge(here, port).stage_after(route.state);
        Move { port, class: if self.classes > 1 { route.state / 2 } else { 0 } }
    }
}
