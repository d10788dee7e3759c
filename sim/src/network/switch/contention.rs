//! What happens to packets that cannot go at once: they wait for their output, for credit, or in a FIFO.

use tracewind_workload::Time;

use super::{Held, Kind, Switches};
use crate::network::arbiter::Turn;
use crate::network::outputs::Grant;
use crate::network::post::{Arrival, kind};
use crate::network::{Key, Packet, PortId, Post, Route, Service};
use crate::queueing::Lane;

/// An output keeps itself for a head that it has passed over this often because its input was busy.
const PATIENCE: u32 = 3;

impl Switches {
    /// Returns the window's credits. Only those that a lane could miss become events.
    pub(super) fn return_credits(&mut self, post: &mut Post) {
        post.credits.take(&mut self.credits);
        self.outputs.refund_early(&mut self.credits, self.plenty);
        for &(key, credit) in &self.credits {
            let event = Arrival {
                lane: credit.lane,
                packet: Packet { bytes: credit.bytes, ..Packet::default() },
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
        let port = self.outputs.port_id(key.unit(), key.port());
        match (key.kind(), &mut self.fifos) {
            (kind::CREDIT, _) => self.outputs.refund::<K>(port, event.lane, event.packet.bytes),
            (kind::WAKE, _) => self.outputs.ports[port.index()].service = Service::OnDemand,
            (kind::ADVANCE, Some(fifos)) => {
                let (packet, tail) = fifos.advance(port, event.lane);
                return Some(Arrival {
                    packet: Packet { lag: (tail - now).0 as u32, ..packet },
                    lane: event.lane,
                });
            }
            _ => {}
        }
        if self.outputs.needs_service(port) {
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
        let input = self.outputs.port_id(key.unit(), key.port());
        self.fifos
            .as_mut()
            .is_none_or(|fifos| fifos.arrive(input, lane, (packet, now + Time(packet.lag.into()))))
    }

    #[inline(never)]
    pub(super) fn hold<K: Kind>(&mut self, post: &mut Post, held: &Held) {
        self.outputs.enqueue::<K>(held.port, held.lane, held.waiting);
        if self.outputs.needs_service(held.port) {
            self.serve::<K>(post, held.now, held.unit, held.port);
        }
    }

    /// Grants what an output can take now, and arranges to come back for the rest.
    #[inline(never)]
    fn serve<K: Kind>(&mut self, post: &mut Post, now: Time, unit: u32, port: PortId) {
        let first_port = self.outputs.port_id(unit, 0);
        let key = Key::new(unit, port.0 - first_port.0);
        while self.outputs.ports[port.index()].busy_until.0 <= now.0 + self.ahead.0 {
            let Some(mut grant) = self.arbitrate::<K>(post, now, key, port) else { return };
            if self.marker.is_some() {
                self.mark(unit, &mut grant);
            }
            self.forward::<K>(
                post,
                first_port,
                Held { now, unit, port, lane: grant.lane, waiting: grant.waiting },
            );
        }
        let state = &mut self.outputs.ports[port.index()];
        if state.waiting > 0 {
            state.service = Service::Scheduled;
            let idle = state.busy_until;
            self.schedule(post, idle, key.of_kind(kind::WAKE), Lane::default());
        }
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
            return self.outputs.grant(
                port,
                now,
                oldest_first.then_some(|turn: &mut Turn| Some(age(turn))),
            );
        };
        let first_port = self.outputs.port_id(key.unit(), 0);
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
            self.schedule(post, free, key.of_kind(kind::RETRY), Lane::default());
        }
        grant
    }

    #[inline(always)]
    fn mark(&mut self, unit: u32, grant: &mut Grant) {
        let (input, packet) =
            (self.outputs.port_id(unit, grant.waiting.input), &mut grant.waiting.packet);
        let in_fifo =
            self.fifos.as_ref().map_or(0, |fifos| fifos.behind(input, grant.waiting.held));
        let (queued, random) = (
            grant.behind + in_fifo as u64 * u64::from(packet.bytes),
            &mut self.routers[unit as usize].random,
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
