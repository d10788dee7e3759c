//! How a message gets from a NIC's queues onto its link.

use tracewind_workload::{Bytes, Time};

use super::{Departure, Event, Nics, Order, Source, Transmission};
use crate::RouterId;
use crate::ids::Address;
use crate::network::{General, Key, Packet, PortId, Route, Service, URGENT, Waiting};
use crate::node::flow::Sending;
use crate::node::shortcut::Shortcut;
use crate::queueing::Lane;

/// Within a NIC a packet's `via` is its flow, or one of these for a packet that is a whole message.
const REPORTED: RouterId = Route::DIRECT;
const UNREPORTED: RouterId = RouterId(Route::DIRECT.0 - 1);

/// The bytes that a rank copies through shared memory in one turn.
const MEMORY_CHUNK: u64 = 16 << 10;

impl<E: Copy> Nics<'_, E> {
    /// Queues a message, and sends what can go at once.
    #[inline(always)]
    pub(crate) fn send(&mut self, transmission: Transmission) {
        let Transmission { source, sender, to, bytes, order, label } = transmission;
        let port = self.port(source);
        let (nic, (payload, header)) = (&self.nics[port.index()], self.packet_sizes(source));
        let slowed =
            self.rates.as_ref().is_some_and(|rates| rates.holds(nic.address, to, self.now));
        let mut packet = Packet {
            route: Route::new(nic.address, to),
            bytes: (bytes.0.min(payload) + header) as u32,
            lag: 0,
            born: Packet::stamp(self.now),
            label,
        };
        match order {
            Order::Urgent => self.send_alone(source, URGENT, packet),
            // Rate control works on flows, so a packet that may be held back needs one.
            Order::Fifo(born) if slowed => {
                self.join_flow(nic.address.pair(to), Some(born), &transmission);
            }
            Order::Fifo(born) => {
                (packet.born, packet.route.via) = (born, UNREPORTED);
                self.send_alone(source, sender, packet);
            }
            Order::Flow(key) => {
                let lane = self.lane(source, &packet.route);
                let lone = nic.flows == 0 && bytes.0 <= payload && !slowed;
                if lone && self.claim(port, lane, &mut packet) {
                    self.emit_alone(
                        source,
                        lane,
                        Waiting { packet, input: sender, held: lane, tail: self.now },
                    );
                } else {
                    self.join_flow(key, None, &transmission);
                }
            }
        }
    }

    /// The bytes that wait in the queue that a packet for `to` would join.
    #[inline]
    pub(crate) fn queued(&self, source: Source, to: Address) -> u64 {
        let port = self.port(source);
        if self.outputs.ports[port.index()].waiting == 0 {
            return 0;
        }
        self.outputs.queued(port, self.lane(source, &Route::new(self.address(source), to)))
    }

    /// Answers a marked packet.
    pub(super) fn notify(&mut self, source: Source, to: Address) {
        let mut route = Route::new(self.address(source), to).through(UNREPORTED);
        route.set(Route::NOTIFICATION);
        let bytes = self.packet_sizes(source).1 as u32;
        self.send_alone(
            source,
            URGENT,
            Packet { route, bytes, born: Packet::stamp(self.now), ..Packet::default() },
        );
    }

    #[inline]
    fn is_memory(&self, source: Source) -> bool {
        source.nic == self.per_node
    }

    /// The payload and the header.
    #[inline]
    fn packet_sizes(&self, source: Source) -> (u64, u64) {
        let settings = &self.plan.machine.settings;
        if self.is_memory(source) {
            (MEMORY_CHUNK, 0)
        } else {
            (settings.payload.0, settings.header.0)
        }
    }

    #[inline]
    fn lane(&self, source: Source, route: &Route) -> Lane {
        let router = route.from.router();
        if self.is_memory(source) {
            Lane(0)
        } else {
            self.plan.queues.lane(0, route.from, route.to, router, || router)
        }
    }

    /// Takes a packet's port and credits if it can have them now.
    #[inline(always)]
    fn claim(&mut self, port: PortId, lane: Lane, packet: &mut Packet) -> bool {
        let counted = self.outputs.claim::<General>(port, lane, packet.bytes, self.now);
        packet.route.set(if counted == Some(false) { Route::UNCOUNTED } else { 0 });
        counted.is_some()
    }

    #[inline(always)]
    fn send_alone(&mut self, source: Source, input: u32, packet: Packet) {
        let (port, lane) = (self.port(source), self.lane(source, &packet.route));
        self.end_streaming(port);
        // `tail` has no other use in a NIC, and keeps the time of issue.
        let mut waiting = Waiting { packet, input, held: lane, tail: self.now };
        if self.claim(port, lane, &mut waiting.packet) {
            self.emit_alone(source, lane, waiting);
        } else {
            self.nics[port.index()].urgent += u32::from(input == URGENT);
            self.outputs.enqueue::<General>(port, lane, waiting);
            self.serve(source);
        }
    }

    fn join_flow(&mut self, key: u64, born: Option<u32>, transmission: &Transmission) {
        let &Transmission { source, sender, to, bytes, label, .. } = transmission;
        let (port, (id, new)) = (self.port(source), self.flows.find(key));
        let work =
            self.nics[port.index()].work - (self.outputs.ports[port.index()].busy_until - self.now);
        let message = Sending { label, born, left: bytes, begun: false, work, paced: Time::ZERO };
        if !new {
            return self.flows.slab[id].later.push_back(message);
        }
        let (shortcut, flow) = (self.shortcut(source, to), &mut self.flows.slab[id]);
        (flow.key, flow.source, flow.sender, flow.to) = (key, source, sender, to);
        (flow.shortcut, flow.message) = (shortcut, message);
        self.end_streaming(port);
        self.nics[port.index()].flows += 1;
        self.offer_next(id, self.now);
        self.serve(source);
    }

    #[inline]
    fn shortcut(&self, source: Source, to: Address) -> Option<Shortcut> {
        (self.ideal && !self.is_memory(source))
            .then(|| Shortcut::new(self.plan, self.address(source), to))
    }

    /// The size of a flow's next packet on the wire.
    #[inline]
    fn next_size(&self, id: u32) -> u32 {
        let flow = &self.flows.slab[id];
        let (payload, header) = self.packet_sizes(flow.source);
        (flow.message.left.0.min(payload) + header) as u32
    }

    /// Lets a flow's next packet compete for the port from `earliest` on, or when rate control allows.
    #[inline]
    fn offer_next(&mut self, id: u32, mut earliest: Time) {
        let (source, to) = (self.flows.slab[id].source, self.flows.slab[id].to);
        if self.rates.is_some() && !self.is_memory(source) {
            let (port, from) =
                (&self.outputs.ports[self.port(source).index()], self.address(source));
            let (length, idle) = (
                self.outputs.wire(self.port(source)).pace.time_for(self.next_size(id)),
                port.busy_until.max(self.now),
            );
            earliest = self
                .rates
                .as_mut()
                .map_or(earliest, |rates| rates.reserve(from, to, self.now, length));
            self.flows.slab[id].message.paced += earliest - idle;
            self.paced += earliest - idle;
        }
        let port = self.port(source);
        let (state, nic) = (&self.outputs.ports[port.index()], &mut self.nics[port.index()]);
        if earliest > self.now {
            self.plan_event(earliest, Key::new(source.node, source.nic), Event::Resume(id));
        } else if nic.flows == 1 && state.waiting == 0 && state.busy_until > self.now {
            nic.streaming = Some(id);
            self.wake_when_idle(source);
        } else {
            self.enqueue_next(id);
        }
    }

    #[inline]
    fn end_streaming(&mut self, port: PortId) {
        if let Some(flow) = self.nics[port.index()].streaming.take() {
            self.enqueue_next(flow);
        }
    }

    /// Sends a streaming flow's next packet on a port that has fallen idle, or queues it if it has no credit.
    #[inline]
    pub(super) fn stream(&mut self, port: PortId) {
        let Some(id) = self.nics[port.index()].streaming.take() else { return };
        let (lane, mut packet) = self.next_packet(id);
        if self.claim(port, lane, &mut packet) {
            self.emit_from_flow(id, lane, packet);
        } else {
            self.enqueue_next(id);
        }
    }

    #[inline(always)]
    fn next_packet(&self, id: u32) -> (Lane, Packet) {
        let flow = &self.flows.slab[id];
        let route = Route::new(self.address(flow.source), flow.to).through(RouterId(id));
        (
            self.lane(flow.source, &route),
            Packet { route, bytes: self.next_size(id), ..Packet::default() },
        )
    }

    pub(super) fn enqueue_next(&mut self, id: u32) {
        let (flow, (lane, packet)) = (&self.flows.slab[id], self.next_packet(id));
        let waiting = Waiting { packet, input: flow.sender, held: lane, tail: self.now };
        self.outputs.enqueue::<General>(self.port(flow.source), lane, waiting);
    }

    /// Sends what a port can take now, and arranges to come back for the rest.
    pub(super) fn serve(&mut self, source: Source) {
        let port = self.port(source);
        if self.outputs.ports[port.index()].service == Service::Scheduled {
            return;
        }
        while self.outputs.ports[port.index()].busy_until <= self.now {
            let nic = &mut self.nics[port.index()];
            let Some(mut grant) = self.outputs.grant_urgent_first(port, self.now, nic.urgent > 0)
            else {
                return;
            };
            nic.urgent -= u32::from(grant.waiting.input == URGENT);
            grant.waiting.packet.route.set(if grant.counted { 0 } else { Route::UNCOUNTED });
            match grant.waiting.packet.route.via {
                REPORTED | UNREPORTED => self.emit_alone(source, grant.lane, grant.waiting),
                RouterId(flow) => self.emit_from_flow(flow, grant.lane, grant.waiting.packet),
            }
        }
        if self.outputs.ports[port.index()].waiting > 0 {
            self.wake_when_idle(source);
        }
    }

    #[inline]
    fn wake_when_idle(&mut self, source: Source) {
        let port = self.port(source);
        let state = &mut self.outputs.ports[port.index()];
        if std::mem::replace(&mut state.service, Service::Scheduled) != Service::Scheduled {
            let idle = state.busy_until;
            self.plan_event(idle, Key::new(source.node, source.nic).of_kind(1), Event::Wake);
        }
    }

    #[inline(always)]
    fn emit_alone(
        &mut self,
        source: Source,
        lane: Lane,
        Waiting { packet, input, tail: issued, .. }: Waiting,
    ) {
        let (at, length) = self.emit(
            source,
            lane,
            packet,
            input != URGENT,
            self.shortcut(source, packet.route.to),
        );
        if packet.route.via == REPORTED {
            self.departures.push(Departure {
                label: packet.label,
                at,
                nic_wait: at - issued - length,
            });
        }
    }

    #[inline]
    fn emit_from_flow(&mut self, id: u32, lane: Lane, mut packet: Packet) {
        let flow = &mut self.flows.slab[id];
        let (source, shortcut, message) = (flow.source, flow.shortcut, &mut flow.message);
        let first = !std::mem::replace(&mut message.begun, true);
        (packet.label, packet.born) =
            (message.label, message.born.unwrap_or(Packet::stamp(self.now)));
        let (at, length) = self.emit(source, lane, packet, first, shortcut);

        let (port, payload) = (self.port(source), self.packet_sizes(source).0);
        let (work, flow) = (self.nics[port.index()].work, &mut self.flows.slab[id]);
        let message = &mut flow.message;
        message.left = Bytes(message.left.0.saturating_sub(payload));
        message.work += length;
        let ended = message.left == Bytes(0);
        if ended && message.born.is_none() {
            self.departures.push(Departure {
                label: message.label,
                at,
                nic_wait: work - message.work + message.paced,
            });
        }
        if ended && flow.later.pop_front().map(|next| *message = next).is_none() {
            self.nics[port.index()].flows -= 1;
            self.flows.close(id);
        } else {
            // In the ideal model a flow keeps to the rate of its path's slowest link.
            let slowest = shortcut
                .map(|shortcut| shortcut.pace.time_for(packet.bytes))
                .filter(|&slowest| slowest > length);
            self.offer_next(id, slowest.map_or(self.now, |slowest| at - length + slowest));
        }
    }

    /// Puts a packet that has its credits on the link. Returns when its last byte leaves, and its time at link rate.
    #[inline(always)]
    fn emit(
        &mut self,
        source: Source,
        lane: Lane,
        mut packet: Packet,
        starts_message: bool,
        shortcut: Option<Shortcut>,
    ) -> (Time, Time) {
        let port = self.port(source);
        if self.is_memory(source) {
            self.outputs.refund::<General>(port, lane, packet.bytes);
            let length = self.outputs.wire(port).pace.time_for(packet.bytes);
            let busy_until = &mut self.outputs.ports[port.index()].busy_until;
            *busy_until = self.now.max(*busy_until) + length;
            self.nics[port.index()].work += length;
            return (*busy_until, length);
        }

        let (nic, cost) = (&mut self.nics[port.index()], self.plan.machine.settings.message_cost);
        let mut start = self.now;
        if starts_message && cost + self.message_gap > Time::ZERO {
            start = start.max(nic.next_message);
            nic.next_message = start + self.message_gap.scaled(nic.slowdown);
            start += cost.scaled(nic.slowdown);
            self.overloaded += cost.scaled(nic.slowdown - 1.0);
        }
        let (_, end) = self.outputs.transmit(port, start, start, packet.bytes);
        let (state, length) = (&mut self.outputs.ports[port.index()], Time(end.0 - start.0));
        packet.lag = length.0 as u32;
        if nic.slowdown > 1.0 {
            let extra = length.scaled(nic.slowdown - 1.0);
            state.busy_until += extra;
            packet.lag = (length + extra).0.min(u32::MAX.into()) as u32;
            self.overloaded += extra;
        }

        nic.work.0 += state.busy_until.0 - self.now.0;
        packet.route.via = Route::DIRECT;
        let (peer, delay) = shortcut.map_or(
            (state.peer(), self.plan.machine.latency(crate::LinkClass::Node)),
            |shortcut| (shortcut.take(&mut packet), shortcut.delay),
        );
        self.post.send(peer, Time(start.0 + delay.0), lane, &packet);
        (state.busy_until, length)
    }
}
