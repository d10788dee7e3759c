//! What happens to packets that cannot go at once: they wait for their output, for credit, or in a FIFO.

use tracewind_workload::Time;

use super::crossbar::Hop;
use super::{Kind, Switches};
use crate::LinkClass;
use crate::network::arbiter::Turn;
use crate::network::outputs::Grant;
use crate::network::post::{Arrival, kind};
use crate::network::{Credit, Key, Packet, PortId, Post, Route, Routing, Service, Waiting};
use crate::queueing::Lane;

/// An output keeps itself for a head that it has passed over this often because its input was busy.
const PATIENCE: u32 = 3;

impl Switches {
    /// Returns the window's credits. Only those that a lane could miss become events.
    pub(super) fn return_credits(&mut self, post: &mut Post) {
        post.credits.take(&mut self.credits);
        self.crossbars.outputs.refund_early(&mut self.credits, self.plenty);
        for &(key, credit) in &self.credits {
            let event = Arrival {
                lane: credit.lane,
                packet: Packet { bytes: credit.bytes as u32, ..Packet::default() },
            };
            post.events.push_now(key, event);
        }
    }

    /// Handles an event that is not an arrival. It may bring a packet to the head of a FIFO.
    #[inline(always)]
    pub(super) fn attend<K: Kind>(
        &mut self,
        post: &mut Post,
        now: Time,
        key: Key,
        event: &Arrival,
    ) -> Option<Arrival> {
        let port = self.crossbars.outputs.port_id(key.unit(), key.port());
        match (key.kind(), &mut self.fifos) {
            (kind::CREDIT, _) => {
                self.crossbars.outputs.refund::<K>(port, event.lane, event.packet.bytes)
            }
            (kind::WAKE, _) => {
                self.crossbars.outputs.ports[port.index()].service = Service::OnDemand
            }
            (kind::ADVANCE, Some(fifos)) => {
                let (packet, tail) = fifos.advance(port, event.lane);
                return Some(Arrival {
                    packet: Packet { lag: (tail - now).0 as u32, ..packet },
                    lane: event.lane,
                });
            }
            _ => {}
        }
        if self.crossbars.outputs.needs_service(port) {
            self.serve::<K>(post, now, key.unit(), port);
        }
        None
    }

    /// Puts an arrival in its FIFO, and returns whether it is the head.
    pub(super) fn buffer(
        &mut self,
        now: Time,
        key: Key,
        &Arrival { packet, lane }: &Arrival,
    ) -> bool {
        let input = self.crossbars.outputs.port_id(key.unit(), key.port());
        self.fifos
            .as_mut()
            .is_none_or(|fifos| fifos.arrive(input, lane, (packet, now + Time(packet.lag.into()))))
    }

    /// Routes the packet that has come to the head of a FIFO.
    #[inline(always)]
    pub(super) fn offer_head<R: Routing + ?Sized, K: Kind>(
        &mut self,
        routing: &mut R,
        post: &mut Post,
        (now, key): (Time, Key),
        mut head: Arrival,
    ) {
        let input = self.crossbars.outputs.port_id(key.unit(), key.port());
        let busy = self.fifos.as_ref().is_some_and(|fifos| fifos.busy_until(input) > now);
        let exits = head.packet.route.to.router() == self.crossbars.routers[key.unit() as usize].id;
        let hop = self.crossbars.route::<R, K>(routing, (now, key), &mut head, exits, busy);
        match (!busy).then(|| self.crossbars.claim::<K>(&hop)).flatten() {
            Some(counted) => self.forward::<K>(post, &hop, counted),
            None => self.hold::<K>(post, &hop),
        }
    }

    /// Sends on a packet that has its output and credits. In a FIFO, the next then moves up.
    #[inline(always)]
    fn forward<K: Kind>(&mut self, post: &mut Post, hop: &Hop, counted: bool) {
        let freed = self.crossbars.forward::<K>(post, hop, counted);
        if K::FIFO
            && let Some(fifos) = &mut self.fifos
        {
            let (unit, port, held) = (hop.input.unit(), hop.input.port(), hop.arrival.lane);
            if fifos.depart(self.crossbars.outputs.port_id(unit, port), held, freed) > 0 {
                self.schedule(post, freed, Key::new(unit, port).of_kind(kind::ADVANCE), held);
            }
        }
    }

    #[inline(never)]
    pub(super) fn hold<K: Kind>(&mut self, post: &mut Post, hop: &Hop) {
        let &Hop { now, input, arrival: &Arrival { mut packet, lane: held }, output, lane, .. } =
            hop;
        if packet.route.take(Route::UNCOUNTED) {
            let input = self.crossbars.outputs.port_id(input.unit(), input.port());
            self.crossbars.credit(
                post,
                input,
                now,
                Credit { lane: held, bytes: -(packet.bytes as i32) },
            );
        }
        let tail = Time(now.0 + u64::from(packet.lag));
        self.crossbars.outputs.enqueue::<K>(
            output,
            lane,
            Waiting { packet, input: input.port(), held, tail },
        );
        if self.crossbars.outputs.needs_service(output) {
            if self.is_booked(output, now) {
                self.wake_when_idle(post, input.unit(), output);
            } else {
                self.serve::<K>(post, now, input.unit(), output);
            }
        }
    }

    /// Grants what an output can take now, and arranges to come back for the rest.
    #[inline(never)]
    fn serve<K: Kind>(&mut self, post: &mut Post, now: Time, unit: u32, port: PortId) {
        let first_port = self.crossbars.outputs.port_id(unit, 0);
        let key = Key::new(unit, port.0 - first_port.0);
        let exits = self.crossbars.outputs.wire(port).class == LinkClass::Node;
        while !self.is_booked(port, now) {
            let Some(mut grant) = self.arbitrate::<K>(post, now, key, port) else { return };
            if self.marker.is_some() {
                self.mark(unit, &mut grant);
            }
            let Grant { waiting: Waiting { packet, input, held, tail }, lane, counted, .. } = grant;
            let fifos = self.fifos.as_ref().filter(|_| K::FIFO);
            let now = fifos.map_or(now, |fifos| now.max(fifos.busy_until(first_port.plus(input))));
            let packet = Packet { lag: (tail - now).0 as u32, ..packet };
            let (input, arrival) = (Key::new(unit, input), &Arrival { packet, lane: held });
            self.forward::<K>(
                post,
                &Hop { now, input, arrival, output: port, lane, exits },
                counted,
            );
        }
        if self.crossbars.outputs.ports[port.index()].waiting > 0 {
            self.wake_when_idle(post, unit, port);
        }
    }

    #[inline(always)]
    fn is_booked(&self, port: PortId, now: Time) -> bool {
        self.crossbars.outputs.ports[port.index()].busy_until.0 > now.0 + self.crossbars.ahead.0
    }

    #[inline(always)]
    fn wake_when_idle(&mut self, post: &mut Post, unit: u32, port: PortId) {
        let key = Key::new(unit, port.0 - self.crossbars.outputs.port_id(unit, 0).0);
        let state = &mut self.crossbars.outputs.ports[port.index()];
        state.service = Service::Scheduled;
        let idle = state.busy_until;
        self.schedule(post, idle, key.of_kind(kind::WAKE), Lane::default());
    }

    #[inline(always)]
    fn arbitrate<K: Kind>(
        &mut self,
        post: &mut Post,
        now: Time,
        key: Key,
        port: PortId,
    ) -> Option<Grant> {
        let (stamp, oldest_first) = (Packet::stamp(now), self.oldest_first);
        let age = |turn: &Turn| if oldest_first { stamp.wrapping_sub(turn.born) } else { 0 };
        let Some(fifos) = self.fifos.as_ref().filter(|_| K::FIFO) else {
            return self.crossbars.outputs.grant(
                port,
                now,
                oldest_first.then_some(|turn: &mut Turn| Some(age(turn))),
            );
        };
        let first_port = self.crossbars.outputs.port_id(key.unit(), 0);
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
        let grant = self.crossbars.outputs.grant(port, now, Some(score));
        if let (None, Some(free)) = (&grant, retry) {
            self.schedule(post, free, key.of_kind(kind::RETRY), Lane::default());
        }
        grant
    }

    #[inline(always)]
    fn mark(&mut self, unit: u32, grant: &mut Grant) {
        let (input, packet) =
            (self.crossbars.outputs.port_id(unit, grant.waiting.input), &mut grant.waiting.packet);
        let in_fifo =
            self.fifos.as_ref().map_or(0, |fifos| fifos.behind(input, grant.waiting.held));
        let (queued, random) = (
            grant.behind + in_fifo as u64 * u64::from(packet.bytes),
            &mut self.crossbars.routers[unit as usize].random,
        );
        let marker = self.marker.as_ref().filter(|_| !packet.route.has(Route::NOTIFICATION));
        if marker.is_some_and(|marker| marker.marks(queued, grant.credits, random)) {
            packet.route.set(Route::MARKED);
        }
    }

    #[inline(always)]
    pub(super) fn schedule(&mut self, post: &mut Post, at: Time, key: Key, lane: Lane) {
        self.agenda.schedule(&mut post.events, at, key, Arrival { lane, ..Arrival::default() });
    }
}
