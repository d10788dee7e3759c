//! The routers of one shard.
//!
//! A packet is routed when its first byte arrives (in a FIFO, when it becomes the head) and is granted
//! its output and credits. It starts on the link, and leaves its buffer, `switch.latency` later. Times
//! here are those of the grant; the switch's latency is part of each port's delay.

use tracewind_workload::Time;

use super::arbiter::Turn;
use super::fifo::Fifos;
use super::outputs::Grant;
use super::post::{Arrival, kind};
use super::{
    Agenda, Credit, Delivery, Key, Layout, Outputs, Pace, Packet, Plan, Port, PortId, Post, Route,
    Routing, View, Waiting, Window,
};
use crate::congestion::Marker;
use crate::ids::Address;
use crate::queueing::{Lane, Queues};
use crate::random::{Purpose, Stream};
use crate::{Arbitration, LinkClass, Model, RouterId};

/// An output keeps itself for a head that it has passed over this often because its input was busy.
const PATIENCE: u32 = 3;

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

pub(crate) struct Switches {
    pub(crate) outputs: Outputs,
    pub(crate) tally: Tally,
    routers: Vec<Router>,
    /// Per port, the router at its far end.
    neighbours: Vec<RouterId>,
    queues: Queues,
    fifos: Option<Fifos>,
    marker: Option<Marker>,
    oldest_first: bool,
    /// In the ideal model, where packets come straight from their sender, the NICs on a router.
    ideal: Option<u32>,
    /// An output grants its next packet this long before it falls idle, as it has a stage for one.
    ahead: Time,
    /// More credits than a lane can use in one window.
    plenty: u32,
    agenda: Agenda<Arrival>,
    credits: Vec<Credit>,
    window: Window,
}

impl Switches {
    pub(crate) fn new(plan: &Plan, layout: &Layout, shard: u8) -> Self {
        let (machine, settings) = (&plan.machine, &plan.machine.settings);
        let (wiring, ids) = (machine.wiring(), layout.routers(shard));
        let capacities =
            LinkClass::ALL.iter().map(|&class| plan.capacity(class)).collect::<Vec<_>>();
        let per_router = machine.nodes_per_router();
        let port = |unit: u32, router: RouterId, number: u32| {
            let Some(link) = machine.link(router, number) else {
                return (
                    Port::new(
                        LinkClass::Local,
                        settings.local_bandwidth,
                        Time::ZERO,
                        (shard, Key::default()),
                    ),
                    0,
                );
            };
            let (peer, capacity) = match link.far {
                Some(far) => {
                    let (shard, unit) = layout.home(far.router);
                    ((shard, Key::new(unit, far.port)), capacities[link.class as usize])
                }
                None => {
                    let nic = Key::new(
                        unit * per_router + number / settings.nics,
                        number % settings.nics,
                    );
                    ((shard, nic), Outputs::UNLIMITED)
                }
            };
            let mut port = Port::new(link.class, link.bandwidth, plan.hop_delay(link.class), peer);
            let on_wire =
                plan.round_trip(link.class).as_ns() * 1e-9 * link.bandwidth.bytes_per_second();
            port.in_flight = (on_wire as u32).saturating_add(plan.full_packet);
            (port, capacity)
        };
        let units = ids.iter().zip(0..).map(|(&router, unit)| {
            (0..wiring.ports(router)).map(move |number| port(unit, router, number))
        });
        let outputs = Outputs::new(plan, plan.channels.local.max(plan.channels.global), units);

        let ideal = settings.model == Model::Ideal;
        let fifo = !settings.voq && !ideal;
        let fastest = machine
            .classes()
            .map(|class| Pace::new(machine.bandwidth(class)))
            .min()
            .unwrap_or_default();
        let ahead = if fifo { Time::ZERO } else { fastest.time_for(plan.full_packet) };
        let far_router = |router, port| {
            machine.link(router, port).and_then(|link| link.far).map_or(router, |far| far.router)
        };
        Self {
            tally: Tally::default(),
            routers: (ids.iter().zip(0..))
                .map(|(&id, unit)| Router {
                    id,
                    first_port: outputs.port_id(unit, 0),
                    random: Stream::new(settings.seed, Purpose::Router, id.0),
                })
                .collect(),
            neighbours: (ids.iter().filter(|_| settings.queueing == crate::Queueing::Obqa))
                .flat_map(|&router| {
                    (0..wiring.ports(router)).map(move |port| far_router(router, port))
                })
                .collect(),
            queues: plan.queues.clone(),
            fifos: fifo.then(|| Fifos::new(outputs.ports.len())),
            marker: Marker::new(
                settings,
                plan.full_packet,
                machine.classes().map(|class| plan.capacity(class)).min().unwrap_or(0),
            ),
            oldest_first: settings.arbitration == Arbitration::OldestFirst && !ideal,
            ideal: ideal.then(|| wiring.terminals()),
            ahead,
            plenty: plan.plenty(ahead),
            agenda: Agenda::new(ids.len(), plan.clock),
            credits: Vec::new(),
            window: Window::default(),
            outputs,
        }
    }

    /// Simulates one window, and returns its number of events.
    #[inline]
    pub(crate) fn simulate(
        &mut self,
        routing: &mut dyn Routing,
        post: &mut Post,
        window: Window,
    ) -> usize {
        if post.events.next().min(post.credits.next()) != window {
            0
        } else if self.fifos.is_some() {
            self.step::<dyn Routing, true>(routing, post, window)
        } else {
            routing.forward(self, post, window)
        }
    }

    pub(super) fn step<R: Routing + ?Sized, const FIFO: bool>(
        &mut self,
        routing: &mut R,
        post: &mut Post,
        window: Window,
    ) -> usize {
        self.window = window;
        self.return_credits(post);
        self.agenda.open(&mut post.events);
        let start = post.clock.start(window);
        while let Some((key, event)) = self.agenda.pop() {
            let now = Time(start.0 + key.offset());
            if key.kind() != kind::ARRIVAL {
                if let Some(head) = self.attend::<FIFO>(post, now, key, event) {
                    self.route::<R, FIFO>(routing, post, now, key, head);
                }
            } else if !FIFO || self.buffer(now, key, event) {
                self.route::<R, FIFO>(routing, post, now, key, event);
            }
        }
        self.agenda.len()
    }

    #[inline(never)]
    fn return_credits(&mut self, post: &mut Post) {
        post.credits.take(&mut self.credits);
        for &Credit { key, lane, bytes } in &self.credits {
            let port = self.outputs.port_id(key.unit(), key.port());
            if !self.outputs.refund_early(port, lane, bytes, self.plenty) {
                let event = Arrival { lane, packet: Packet { bytes, ..Packet::default() } };
                post.events.push(self.window, (key.of_kind(kind::CREDIT), event));
            }
        }
    }

    /// Handles an event that is not an arrival. It may bring a packet to the head of a FIFO.
    #[inline(never)]
    fn attend<const FIFO: bool>(
        &mut self,
        post: &mut Post,
        now: Time,
        key: Key,
        event: Arrival,
    ) -> Option<Arrival> {
        let port = self.outputs.port_id(key.unit(), key.port());
        match (key.kind(), &mut self.fifos) {
            (kind::CREDIT, _) => self.outputs.refund(port, event.lane, event.packet.bytes),
            (kind::WAKE, _) => self.outputs.ports[port.index()].will_wake = false,
            (kind::ADVANCE, Some(fifos)) => {
                let (packet, tail) = fifos.advance(port, event.lane);
                return Some(Arrival {
                    packet: Packet { lag: (tail - now).0 as u32, ..packet },
                    ..event
                });
            }
            _ => {}
        }
        self.serve::<FIFO>(post, now, key.unit(), key.port());
        None
    }

    fn buffer(&mut self, now: Time, key: Key, Arrival { packet, lane }: Arrival) -> bool {
        let input = self.outputs.port_id(key.unit(), key.port());
        self.fifos
            .as_mut()
            .is_none_or(|fifos| fifos.arrive(input, lane, (packet, now + Time(packet.lag.into()))))
    }

    #[inline(always)]
    fn route<R: Routing + ?Sized, const FIFO: bool>(
        &mut self,
        routing: &mut R,
        post: &mut Post,
        now: Time,
        key: Key,
        event: Arrival,
    ) {
        let Arrival { mut packet, lane: held } = event;
        let router = &mut self.routers[key.unit() as usize];
        let first_port = router.first_port;
        let input_busy = FIFO
            && self
                .fifos
                .as_ref()
                .is_some_and(|fifos| fifos.busy_until(first_port.plus(key.port())) > now);
        let deadline = Time(now.0 + self.ahead.0);

        let (output, lane) = if packet.route.to.router() == router.id {
            routing.arrived(&packet.route, packet.bytes);
            (
                packet.route.to.port(),
                Lane(self.ideal.map_or(0, |terminals| packet.route.from.number(terminals))),
            )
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
            debug_assert!(u32::from(packet.route.hops) < routing.hop_bound());
            packet.route.class = step.class;
            (step.port, view.lane(&packet.route, step))
        };

        let port = first_port.plus(output);
        let waiting =
            Waiting { packet, input: key.port(), held, tail: Time(now.0 + u64::from(packet.lag)) };
        if !input_busy && self.outputs.claim(port, lane, packet.bytes, deadline) {
            self.forward::<FIFO>(post, now, key.unit(), port, lane, waiting);
        } else {
            self.hold::<FIFO>(post, now, key.unit(), output, lane, waiting);
        }
    }

    #[inline(never)]
    fn hold<const FIFO: bool>(
        &mut self,
        post: &mut Post,
        now: Time,
        unit: u32,
        output: u32,
        lane: Lane,
        waiting: Waiting,
    ) {
        self.outputs.enqueue(self.outputs.port_id(unit, output), lane, waiting);
        self.serve::<FIFO>(post, now, unit, output);
    }

    /// Grants what an output can take now, and arranges to come back for the rest.
    #[inline]
    fn serve<const FIFO: bool>(&mut self, post: &mut Post, now: Time, unit: u32, output: u32) {
        let port = self.outputs.port_id(unit, output);
        if self.outputs.ports[port.index()].will_wake {
            return;
        }
        while self.outputs.ports[port.index()].busy_until.0 <= now.0 + self.ahead.0 {
            let Some(Grant { mut waiting, lane, behind, credits }) =
                self.arbitrate::<FIFO>(post, now, unit, output)
            else {
                return;
            };
            let packet = &mut waiting.packet;
            if let Some(marker) = &self.marker {
                let in_fifo = self.fifos.as_ref().map_or(0, |fifos| {
                    fifos.behind(self.outputs.port_id(unit, waiting.input), waiting.held)
                });
                let queued = behind + in_fifo as u64 * u64::from(packet.bytes);
                if !packet.route.has(Route::NOTIFICATION)
                    && marker.marks(queued, credits, &mut self.routers[unit as usize].random)
                {
                    packet.route.flags |= Route::MARKED;
                }
            }
            self.forward::<FIFO>(post, now, unit, port, lane, waiting);
        }
        let state = &mut self.outputs.ports[port.index()];
        if state.waiting > 0 {
            state.will_wake = true;
            let idle = state.busy_until;
            self.schedule(post, idle, Key::new(unit, output).of_kind(kind::WAKE), Lane::default());
        }
    }

    #[inline(always)]
    fn arbitrate<const FIFO: bool>(
        &mut self,
        post: &mut Post,
        now: Time,
        unit: u32,
        output: u32,
    ) -> Option<Grant> {
        let (port, stamp, oldest_first) =
            (self.outputs.port_id(unit, output), Packet::stamp(now), self.oldest_first);
        let age = |turn: &Turn| if oldest_first { stamp.wrapping_sub(turn.born) } else { 0 };
        let Some(fifos) = self.fifos.as_ref().filter(|_| FIFO) else {
            return self.outputs.grant(
                port,
                now,
                oldest_first.then_some(|turn: &mut Turn| Some(age(turn))),
            );
        };
        let first_port = self.outputs.port_id(unit, 0);
        let mut retry = None;
        let score = |turn: &mut Turn| {
            let free = fifos.busy_until(first_port.plus(turn.input));
            if free > now && turn.skipped < PATIENCE {
                turn.skipped += 1;
                retry = Some(free.min(retry.unwrap_or(free)));
                return None;
            }
            Some(age(turn))
        };
        let grant = self.outputs.grant(port, now, Some(score));
        if let (None, Some(free)) = (&grant, retry) {
            self.schedule(post, free, Key::new(unit, output).of_kind(kind::RETRY), Lane::default());
        }
        grant
    }

    /// Sends on a packet that has its output and credits, and frees its buffer.
    #[inline(always)]
    fn forward<const FIFO: bool>(
        &mut self,
        post: &mut Post,
        mut now: Time,
        unit: u32,
        port: PortId,
        lane: Lane,
        waiting: Waiting,
    ) {
        let Waiting { mut packet, input: input_number, held, tail } = waiting;
        let input = self.outputs.port_id(unit, input_number);
        if FIFO && let Some(fifos) = &self.fifos {
            now = now.max(fifos.busy_until(input));
        }
        let start = self.outputs.transmit(port, now, tail, &mut packet);
        let freed = Time(start.0 + u64::from(packet.lag));
        if FIFO && self.fifos.as_mut().is_some_and(|fifos| fifos.depart(input, held, freed) > 0) {
            self.schedule(post, freed, Key::new(unit, input_number).of_kind(kind::ADVANCE), held);
        }

        let output = &self.outputs.ports[port.index()];
        packet.route.hops += 1;
        if output.class != LinkClass::Node {
            packet.route.globals += u8::from(output.class == LinkClass::Global);
            post.send(output.peer_shard, output.peer, Time(start.0 + output.delay.0), lane, packet);
            post.credit(&self.outputs.ports[input.index()], freed, held, packet.bytes);
            return;
        }

        post.deliveries.push(Delivery {
            at: Time(freed.0 + output.delay.0),
            nic: output.peer,
            packet,
        });
        self.outputs.refund(port, lane, packet.bytes);
        self.tally.packets += 1;
        self.tally.hops += u64::from(packet.route.hops);
        self.tally.nonminimal += u64::from(packet.route.has(Route::NONMINIMAL));
        self.tally.marked += u64::from(packet.route.has(Route::MARKED));
        let input = if self.ideal.is_some() { self.port_of(packet.route.from) } else { input };
        post.credit(&self.outputs.ports[input.index()], freed, held, packet.bytes);
    }

    /// The port that leads to a NIC. The ideal model runs in one shard, which has them all.
    fn port_of(&self, nic: Address) -> PortId {
        self.outputs.port_id(nic.router().0, nic.port())
    }

    fn schedule(&mut self, post: &mut Post, at: Time, key: Key, lane: Lane) {
        let (window, key) = post.clock.locate(at, key);
        let event = Arrival { lane, ..Arrival::default() };
        if window == self.window {
            self.agenda.add(key, event)
        } else {
            post.events.push(window, (key, event))
        }
    }

    /// A port of one of this shard's routers.
    pub(crate) fn port(&self, router: RouterId, port: u32) -> PortId {
        let unit = self
            .routers
            .binary_search_by_key(&router, |router| router.id)
            .expect("the router is in this shard");
        self.outputs.port_id(unit as u32, port)
    }
}
