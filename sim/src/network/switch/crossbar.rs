//! A packet's way through a router when nothing holds it up.

use tracewind_workload::Time;

use super::{Kind, Tally};
use crate::network::post::Arrival;
use crate::network::{Credit, Delivery, Key, Outputs, Packet, PortId, Post, Route, Routing, View};
use crate::queueing::{Lane, Queues};
use crate::random::Stream;
use crate::{LinkClass, RouterId};

pub(super) struct Router {
    pub(super) id: RouterId,
    pub(super) first_port: PortId,
    pub(super) random: Stream,
}

/// A packet that has been routed.
pub(super) struct Hop<'a> {
    pub(super) now: Time,
    /// The router, and the port that the packet came in by.
    pub(super) input: Key,
    /// The packet, and the lane whose buffer it is in.
    pub(super) arrival: &'a Arrival,
    pub(super) output: PortId,
    pub(super) lane: Lane,
    /// Whether it leaves the fabric here.
    pub(super) exits: bool,
}

/// The routers' ports, and what routing a packet to one needs.
pub(crate) struct Crossbars {
    pub(crate) outputs: Outputs,
    pub(crate) tally: Tally,
    /// By unit: the shard's `own` routers, and from the first exit on those with nodes again.
    pub(super) routers: Vec<Router>,
    pub(super) own: usize,
    /// Per port, the router at its far end, if the queueing scheme looks ahead.
    pub(super) neighbours: Vec<RouterId>,
    pub(super) queues: Box<Queues>,
    /// In the ideal model, where packets come straight from their sender, the NICs on a router.
    pub(super) ideal: Option<u32>,
    /// An output grants packets until it is booked this far ahead.
    pub(super) ahead: Time,
}

impl Crossbars {
    /// Chooses a packet's output and lane. One whose input is `busy` cannot have them at once.
    #[inline(always)]
    pub(super) fn route<'a, R: Routing + ?Sized, K: Kind>(
        &mut self,
        routing: &mut R,
        (now, input): (Time, Key),
        arrival: &'a mut Arrival,
        exits: bool,
        busy: bool,
    ) -> Hop<'a> {
        let router = &mut self.routers[input.unit() as usize];
        let Packet { route, bytes, .. } = &mut arrival.packet;
        let first_port = router.first_port;
        let (port, lane) = if exits {
            routing.arrived(route, *bytes);
            let sender =
                self.ideal.filter(|_| !K::FIXED).map(|terminals| route.from.number(terminals));
            (route.to.port(), Lane(sender.unwrap_or(0)))
        } else {
            let mut view = View {
                router: router.id,
                now,
                random: &mut router.random,
                outputs: &self.outputs,
                queues: &self.queues,
                neighbours: &self.neighbours,
                first_port,
                bytes: *bytes,
                deadline: (!busy).then_some(Time(now.0 + self.ahead.0)),
            };
            let step = routing.route(&mut view, route);
            debug_assert!(u32::from(route.hops()) < routing.hop_bound());
            (step.port, view.lane(route, step))
        };
        Hop { now, input, arrival, output: first_port.plus(port), lane, exits }
    }

    /// Takes a hop's output and credits if it can have them at once. Returns whether the credits were counted.
    #[inline(always)]
    pub(super) fn claim<K: Kind>(&mut self, hop: &Hop) -> Option<bool> {
        let deadline = Time(hop.now.0 + self.ahead.0);
        self.outputs.claim::<K>(hop.output, hop.lane, hop.arrival.packet.bytes, deadline)
    }

    /// Sends on a packet that has its output and credits. Returns when it has left its buffer.
    #[inline(always)]
    pub(super) fn forward<K: Kind>(&mut self, post: &mut Post, hop: &Hop, counted: bool) -> Time {
        let &Hop { now, input, arrival: Arrival { packet, lane: held }, output, lane, exits } = hop;
        let tail = Time(now.0 + u64::from(packet.lag));
        let (start, freed) = self.outputs.transmit(output, now, tail, packet.bytes);
        let (port, route) = (&self.outputs.ports[output.index()], &packet.route);
        let wire = self.outputs.wire(output);
        if exits {
            let (at, nic) = (Time(freed.0 + wire.delay.0), port.peer().key());
            let route =
                &mut post.deliveries.push_mut(Delivery { at, nic, packet: *packet }).packet.route;
            route.count(1, 0);
            if counted {
                self.outputs.refund_at_once::<K>(output, lane, packet.bytes);
            }
            self.tally.packets += 1;
            self.tally.hops += u64::from(route.hops());
            if route.has(Route::NONMINIMAL | Route::MARKED) {
                self.tally.nonminimal += u64::from(route.has(Route::NONMINIMAL));
                self.tally.marked += u64::from(route.has(Route::MARKED));
            }
        } else {
            let sent = post.send(port.peer(), Time(start.0 + wire.delay.0), lane, packet);
            sent.lag = (freed.0 - start.0) as u32;
            sent.route.cross(route, wire.class == LinkClass::Global, counted);
        }
        if !route.has(Route::UNCOUNTED) {
            let input = match self.ideal.filter(|_| !K::FIXED) {
                // The ideal model runs in one shard, which numbers the routers as the machine does.
                Some(_) => self.outputs.port_id(route.from.router().0, route.from.port()),
                None => self.outputs.port_id(input.unit(), input.port()),
            };
            self.credit(post, input, freed, Credit { lane: *held, bytes: packet.bytes as i32 });
        }
        freed
    }

    #[inline(always)]
    pub(super) fn credit(&self, post: &mut Post, input: PortId, at: Time, credit: Credit) {
        post.credit(self.outputs.ports[input.index()].peer(), self.outputs.wire(input), at, credit);
    }

    /// A port of one of this shard's routers.
    pub(crate) fn port(&self, router: RouterId, port: u32) -> PortId {
        let unit = self.routers[..self.own]
            .binary_search_by_key(&router, |router| router.id)
            .expect("the router is in this shard");
        self.routers[unit].first_port.plus(port)
    }
}

#[cfg(test)]
impl Crossbars {
    /// A view of the only shard's `router`, whose `ports` ports are congested at random.
    pub(crate) fn congested_view(&mut self, router: RouterId, ports: u32) -> View<'_> {
        let Router { first_port, random, .. } = &mut self.routers[router.index()];
        for port in (0..ports).map(|port| first_port.plus(port).index()) {
            let packets = random.below(2) * random.below(100);
            self.outputs.ports[port].waiting = packets;
            self.outputs
                .used
                .get_mut(port)
                .into_iter()
                .for_each(|used| *used = 4096 * u64::from(packets));
        }
        View {
            router,
            now: Time::ZERO,
            random,
            outputs: &self.outputs,
            queues: &self.queues,
            neighbours: &self.neighbours,
            first_port: *first_port,
            bytes: 1,
            deadline: Some(Time::ZERO),
        }
    }
}
