//! The ideal model's way through the network: the least latency of any route, at the rate of the NICs' links.

use std::ops::Add;

use ahash::AHashMap;
use petgraph::algo::dijkstra;
use petgraph::graph::{NodeIndex, UnGraph};
use tracewind_workload::Time;

use super::{NetworkConfig, PacketId, Reach, Switches};
use crate::ids::Address;
use crate::machine::Routes;
use crate::topology::{Dragonfly, Topology};
use crate::{LinkClass, RouterId};

/// Messages take turns at their receiver, but one with fewer packets left than this goes first. Otherwise all would end
/// together, and the model would lose to an unfair network that ends some early.
const LAST_PACKETS: u32 = 8;
/// The messages among which such a one is looked for.
pub(super) const REACH: Reach = Reach { lanes: 32, turns: 1 };

/// The priority of a packet with so many of its message behind it. The lowest goes first.
#[inline]
pub(super) fn priority(following: u32) -> u32 {
    following.min(LAST_PACKETS)
}

/// Whether more of its last packets follow one of this priority. Among many senders they would be out of reach.
#[inline]
pub(super) fn is_ending(priority: u32) -> bool {
    (1..LAST_PACKETS).contains(&priority)
}

/// From the first router to the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    delay: Time,
    hops: u8,
}

impl Add for Distance {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let hops = self.hops.saturating_add(other.hops).min(u8::MAX - 1);
        Self { delay: self.delay + other.delay, hops }
    }
}

pub(super) struct IdealRoutes<'a> {
    config: &'a NetworkConfig,
    /// Per NIC, the router that it last sent to, and how far that is.
    latest: Vec<(Option<RouterId>, Distance)>,
    /// Where the routing may not know the quickest routes, the links, and for each router that was sent to how far every leaf is.
    links: Option<UnGraph<(), Distance>>,
    searched: AHashMap<RouterId, Vec<Distance>>,
}

impl<'a> IdealRoutes<'a> {
    pub(super) fn new(config: &'a NetworkConfig) -> Self {
        let latest = vec![Default::default(); config.machine.nodes.nic_count() as usize];
        let machine = &config.machine;
        let cables = || {
            machine.graph.cables().filter_map(|[near, far]| {
                let latency = machine.graph.link(near.router, near.port)?.kind.latency;
                let delay = machine.settings.switch_latency + latency;
                Some((near.router.0, far.router.0, Distance { delay, hops: 1 }))
            })
        };
        let knows_quickest = match machine.routes() {
            Routes::Formula(_) => true,
            Routes::Paths(paths) => {
                let local = config.hop_delay(LinkClass::Local);
                paths.are_shortest() && cables().all(|(.., cable)| cable.delay == local)
            }
            Routes::Forwarding(..) => false,
        };
        let links = (!knows_quickest).then(|| {
            let mut links = UnGraph::default();
            machine.routers().for_each(|_| _ = links.add_node(()));
            links.extend_with_edges(cables());
            links
        });
        Self { config, latest, links, searched: AHashMap::new() }
    }

    /// Takes a packet that reaches its first router `at` this time to its last.
    #[inline(never)]
    pub(super) fn carry(&mut self, switches: &mut Switches, at: Time, id: PacketId) {
        let packet = &mut switches.packets[id];
        let (from, to) = (packet.route.from, packet.route.to);
        let nic = self.config.machine.nodes.number(from) as usize;
        if self.latest[nic].0 != Some(to.router()) {
            self.latest[nic] = (Some(to.router()), self.distance(from.router(), to));
        }
        let Distance { delay, hops } = self.latest[nic].1;
        packet.route.hops = hops;
        packet.latency += delay;
        packet.tail += delay;
        switches.skip_to_exit(at + delay, id);
    }

    fn distance(&mut self, from: RouterId, to: Address) -> Distance {
        let machine = &self.config.machine;
        if let Some(links) = &self.links {
            let leaves = self.searched.entry(to.router()).or_insert_with(|| {
                let found = dijkstra(links, to.router().0.into(), None, |it| *it.weight());
                let distance = |leaf: u32| found.get(&NodeIndex::from(leaf)).copied();
                (0..machine.wiring().leaves()).map(|it| distance(it).unwrap_or_default()).collect()
            });
            return leaves[from.index()];
        }
        match (&machine.topology, machine.routes()) {
            (Topology::Dragonfly(wiring), Routes::Formula(_)) if from != to.router() => {
                self.across_dragonfly(wiring, from, to.router())
            }
            // Elsewhere the links are all alike, so no route beats a shortest one.
            _ => self.of(machine.direct_route(from, to).count() as u8, 0),
        }
    }

    fn of(&self, locals: u8, globals: u8) -> Distance {
        let [local, global] =
            [LinkClass::Local, LinkClass::Global].map(|class| self.config.hop_delay(class));
        Distance { delay: local * locals.into() + global * globals.into(), hops: locals + globals }
    }

    /// Where local links are slow, a second global link can be quicker than they are.
    fn across_dragonfly(&self, wiring: &Dragonfly, from: RouterId, to: RouterId) -> Distance {
        let graph = &self.config.machine.graph;
        let (own, target) = (wiring.group(from), wiring.group(to));
        let by_link = |(near, port)| {
            let far = graph.link(near, port).and_then(|link| link.far).map(|far| far.router);
            self.of(u8::from(near != from) + u8::from(far != Some(to)), 1)
        };
        let links = (own != target).then(|| wiring.links_between(own, target));
        let minimal = links.and_then(|links| links.map(by_link).min()).unwrap_or(self.of(1, 0));
        if own == target || wiring.groups < 3 || minimal <= self.of(0, 2) {
            return minimal;
        }
        let abroad = |router| {
            let ports = (0..wiring.wired_global_links(router)).map(|link| wiring.global_port(link));
            ports.filter_map(move |port| Some(graph.link(router, port)?.far?.router))
        };
        let is_two_away = abroad(from).flat_map(abroad).any(|router| router == to);
        minimal.min(self.of(u8::from(!is_two_away), 2))
    }
}
