//! The routers of one shard.
//!
//! A packet is routed when its first byte arrives (in a FIFO, when it becomes the head) and is granted
//! its output and credits. It starts on the link, and leaves its buffer, `switch.latency` later. Times
//! here are those of the grant; the switch's latency is part of each port's delay.

mod build;
mod contention;

use tracewind_workload::Time;

use super::fifo::Fifos;
use super::post::{Arrival, kind};
use super::{
    Agenda, Credit, Delivery, General, Key, Lanes, Lookahead, Outputs, Packet, PortId, Post, Route,
    Routing, View, Waiting,
};
use crate::congestion::Marker;
use crate::ids::Address;
use crate::queueing::{Lane, Queues};
use crate::random::Stream;
use crate::topology::Topology;
use crate::{LinkClass, RouterId};

/// What is known of the switches when their code is compiled.
pub(super) trait Kind: Lanes {
    const FIFO: bool = false;
}

/// Virtual output queues, with a fixed number of lanes.
pub(super) struct Common;
struct Fifo;

impl Lanes for Common {
    const FIXED: bool = true;
}

impl Lanes for Fifo {}
impl Kind for Common {}
impl Kind for General {}

impl Kind for Fifo {
    const FIFO: bool = true;
}

/// Counts of delivered packets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) packets: u64,
    pub(crate) hops: u64,
    pub(crate) nonminimal: u64,
    pub(crate) marked: u64,
}

struct Router {
    id: RouterId,
    first_port: PortId,
    random: Stream,
}

/// A packet that has been routed.
#[derive(Clone, Copy)]
struct Held {
    now: Time,
    unit: u32,
    port: PortId,
    lane: Lane,
    waiting: Waiting,
}

pub(crate) struct Switches {
    pub(crate) outputs: Outputs,
    pub(crate) tally: Tally,
    routers: Vec<Router>,
    /// Per port, the router at its far end, if the queueing scheme looks ahead.
    neighbours: Vec<RouterId>,
    queues: Box<Queues>,
    topology: Topology,
    lookahead: Lookahead,
    fifos: Option<Fifos>,
    marker: Option<Marker>,
    oldest_first: bool,
    /// In the ideal model, where packets come straight from their sender, the NICs on a router.
    ideal: Option<u32>,
    /// An output grants packets until it is booked this far ahead.
    ahead: Time,
    /// More credits than a lane can use in one window.
    plenty: u32,
    agenda: Agenda<Arrival>,
    credits: Vec<(Key, Credit)>,
}

impl Switches {
    /// Simulates the post's present window, and returns its number of events.
    #[inline]
    pub(crate) fn simulate(&mut self, routing: &mut dyn Routing, post: &mut Post) -> usize {
        if post.credits.is_due() {
            self.return_credits(post);
        }
        if !post.events.is_due() {
            return 0;
        }
        self.agenda.open(&mut post.events, self.outputs.outgrows_cache());
        match (self.fifos.is_some(), self.queues.per_class()) {
            (true, _) => self.step::<_, Fifo>(routing, post),
            (false, None) => self.step::<_, General>(routing, post),
            (false, Some(_)) => routing.forward(self, post),
        }
        self.agenda.len()
    }

    pub(super) fn step<R: Routing + ?Sized, K: Kind>(&mut self, routing: &mut R, post: &mut Post) {
        loop {
            while !K::FIFO
                && let Some(held) = self.pass_arrivals::<R, K>(routing, post)
            {
                self.hold::<K>(post, &held);
                self.prefetch();
            }
            while let Some((key, &event)) =
                self.agenda.pop_if(|key| K::FIFO || key.kind() != kind::ARRIVAL)
            {
                self.prefetch();
                let now = post.events.time_of(key);
                let head = match key.kind() {
                    kind::ARRIVAL if K::FIFO => self.buffer(now, key, &event).then_some(event),
                    _ => self.attend::<K>(post, now, key, &event),
                };
                if let Some(head) = head.filter(|_| K::FIFO)
                    && let Some(held) = self.route::<R, K>(routing, post, key, head)
                {
                    self.hold::<K>(post, &held);
                }
            }
            if self.agenda.is_done() {
                return;
            }
            self.prefetch();
        }
    }

    #[inline(always)]
    fn prefetch(&mut self) {
        if self.agenda.is_at_batch() {
            self.prefetch_batch();
        }
    }

    #[inline(never)]
    fn prefetch_batch(&mut self) {
        let wiring = self.topology.wiring();
        let guess = |key: Key, Arrival { packet: Packet { route, .. }, .. }: &Arrival| {
            let here = self.routers[key.unit() as usize].id;
            match key.kind() {
                kind::ARRIVAL if route.to.router() == here => route.to.port(),
                kind::ARRIVAL if route.via == here || route.via == Route::DIRECT => {
                    wiring.direct_port(here, route.to)
                }
                kind::ARRIVAL => wiring.direct_port(here, Address::new(route.via, 0)),
                _ => key.port(),
            }
        };
        self.outputs.prefetch(
            &mut self.agenda,
            &mut self.lookahead,
            |key| key.kind() != kind::ARRIVAL,
            guess,
            |_| (),
        );
    }

    /// Sends on arrivals until one has to wait, or something else is next.
    ///
    /// This is the hottest loop. It hands `self` to no other function, so the compiler need not reload its fields.
    #[inline(never)]
    fn pass_arrivals<R: Routing + ?Sized, K: Kind>(
        &mut self,
        routing: &mut R,
        post: &mut Post,
    ) -> Option<Held> {
        loop {
            let (key, &event) = self.agenda.pop_if(|key| key.kind() == kind::ARRIVAL)?;
            if let held @ Some(_) = self.route::<R, K>(routing, post, key, event) {
                return held;
            }
            if self.agenda.is_at_batch() {
                return None;
            }
        }
    }

    /// Routes a packet and sends it on, or returns it if something is in its way.
    #[inline(always)]
    fn route<R: Routing + ?Sized, K: Kind>(
        &mut self,
        routing: &mut R,
        post: &mut Post,
        key: Key,
        event: Arrival,
    ) -> Option<Held> {
        let (Arrival { mut packet, lane: held }, now) = (event, post.events.time_of(key));
        let router = &mut self.routers[key.unit() as usize];
        let first_port = router.first_port;
        let input_busy = K::FIFO
            && self
                .fifos
                .as_ref()
                .is_some_and(|fifos| fifos.busy_until(first_port.plus(key.port())) > now);
        let deadline = Time(now.0 + self.ahead.0);

        let (output, lane) = if packet.route.to.router() == router.id {
            routing.arrived(&packet.route, packet.bytes);
            let sender = self
                .ideal
                .filter(|_| !K::FIXED)
                .map(|terminals| packet.route.from.number(terminals));
            (packet.route.to.port(), Lane(sender.unwrap_or(0)))
        } else {
            let mut view = View {
                router: router.id,
                now,
                random: &mut router.random,
                outputs: &self.outputs,
                queues: &self.queues,
                neighbours: &self.neighbours,
                first_port,
                bytes: packet.bytes,
                deadline: (!input_busy).then_some(deadline),
            };
            let step = routing.route(&mut view, &mut packet.route);
            debug_assert!(u32::from(packet.route.hops()) < routing.hop_bound());
            (step.port, view.lane(&packet.route, step))
        };

        let waiting =
            Waiting { packet, input: key.port(), held, tail: Time(now.0 + u64::from(packet.lag)) };
        let routed = Held { now, unit: key.unit(), port: first_port.plus(output), lane, waiting };
        if input_busy || !self.outputs.claim::<K>(routed.port, lane, packet.bytes, deadline) {
            return Some(routed);
        }
        self.forward::<K>(post, first_port, routed);
        None
    }

    /// Sends on a packet that has its output and credits, and frees its buffer.
    #[inline(always)]
    fn forward<K: Kind>(&mut self, post: &mut Post, first_port: PortId, granted: Held) {
        let Held {
            mut now,
            unit,
            port,
            lane,
            waiting: Waiting { mut packet, input: input_number, held, tail },
        } = granted;
        let mut input = first_port.plus(input_number);
        if K::FIFO
            && let Some(fifos) = &self.fifos
        {
            now = now.max(fifos.busy_until(input));
        }
        let start = self.outputs.transmit(port, now, tail, &mut packet);
        let freed = Time(start.0 + u64::from(packet.lag));
        if K::FIFO && self.fifos.as_mut().is_some_and(|fifos| fifos.depart(input, held, freed) > 0)
        {
            self.schedule(post, freed, Key::new(unit, input_number).of_kind(kind::ADVANCE), held);
        }

        let (output, wire) = (&self.outputs.ports[port.index()], self.outputs.wire(port));
        packet.route.count(1, u8::from(wire.class == LinkClass::Global));
        if wire.class == LinkClass::Node {
            post.deliveries.push(Delivery {
                at: Time(freed.0 + wire.delay.0),
                nic: output.peer(),
                packet,
            });
            self.outputs.refund_at_once::<K>(port, lane, packet.bytes);
            self.tally.packets += 1;
            self.tally.hops += u64::from(packet.route.hops());
            if packet.route.has(Route::NONMINIMAL | Route::MARKED) {
                self.tally.nonminimal += u64::from(packet.route.has(Route::NONMINIMAL));
                self.tally.marked += u64::from(packet.route.has(Route::MARKED));
            }
            if !K::FIXED && self.ideal.is_some() {
                // The ideal model runs in one shard, which numbers the routers as the machine does.
                input =
                    self.outputs.port_id(packet.route.from.router().0, packet.route.from.port());
            }
        } else {
            post.send(
                output.peer_shard(),
                output.peer(),
                Time(start.0 + wire.delay.0),
                lane,
                packet,
            );
        }
        post.credit(
            &self.outputs.ports[input.index()],
            self.outputs.wire(input),
            freed,
            Credit { lane: held, bytes: packet.bytes },
        );
    }

    /// A port of one of this shard's routers.
    pub(crate) fn port(&self, router: RouterId, port: u32) -> PortId {
        let unit = self
            .routers
            .binary_search_by_key(&router, |router| router.id)
            .expect("the router is in this shard");
        self.routers[unit].first_port.plus(port)
    }
}

#[cfg(test)]
impl Switches {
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
