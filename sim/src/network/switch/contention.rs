//! What happens to packets that cannot go at once: they wait for their output, for credit, or in a FIFO.

use tracewind_workload::Time;

use super::hop::Hop;
use super::{Design, Switches};
use crate::LinkClass;
use crate::events::Key;
use crate::network::event::{Event, kind};
use crate::network::flow_control::{FlowControl, Waiting};
use crate::network::ideal;
use crate::network::marker::Output;
use crate::network::outputs::Grant;
use crate::network::{PacketId, PortId, Reach, Request, Routing, Service};
use crate::queueing::Lane;

/// An output keeps itself for a head that it has passed over this often because its input was busy.
const PATIENCE: u16 = 3;
/// Ages count in steps of 2^10 ps, so that those of four seconds fit a priority.
const AGE_SHIFT: u32 = 10;

impl Switches {
    /// Handles an event that may let waiting packets go.
    #[inline(never)]
    pub(super) fn attend<D: Design>(&mut self, key: Key, event: Event) {
        let port = match event {
            Event::Credit(credit) => self.take_credit::<D>(credit),
            Event::Idle(port) => {
                self.outputs.ports[port.index()].service = Service::OnDemand;
                port
            }
            Event::Retry(port) => port,
            Event::Arrival(_) | Event::Advance(_) => return,
        };
        if self.outputs.needs_service(port) {
            self.serve::<D>(self.events.time_of(key), key.unit(), port);
        }
    }

    #[inline(never)]
    pub(super) fn hold<D: Design>(&mut self, key: Key, id: PacketId, output: PortId, lane: Lane) {
        let now = self.events.time_of(key);
        let input =
            self.input_port::<D>(id, self.routers[key.unit() as usize].first_port, key.port());
        let waiting = Waiting { now, packet: id, unit: key.unit(), input, output, lane };
        let Some(lane) = D::FlowControl::stays(self, waiting) else { return };
        let packet = &self.packets[id];
        let request = Request {
            item: id,
            bytes: packet.bytes,
            priority: match (D::IDEAL, self.oldest_first) {
                (true, _) if self.favours_ends => ideal::priority(packet.following),
                (_, true) => (packet.born.0 >> AGE_SHIFT) as u32,
                _ => 0,
            },
            input: if D::FlowControl::QUEUES_AT_OUTPUT { 0 } else { key.port() as u16 },
            passed_over: 0,
        };
        self.outputs.enqueue::<D, _>(&mut self.arbiter, output, lane, request);
        if self.outputs.needs_service(output) {
            if self.is_booked(output, now) {
                self.wake_when_idle(output);
            } else {
                self.serve::<D>(now, key.unit(), output);
            }
        }
    }

    /// Grants what an output can take now, and arranges to come back for the rest.
    #[inline(never)]
    fn serve<D: Design>(&mut self, now: Time, unit: u32, output: PortId) {
        let first_port = self.routers[unit as usize].first_port;
        let exits = self.outputs.ports[output.index()].class == LinkClass::Node;
        while !self.is_booked(output, now) {
            let Some(grant) = self.arbitrate::<D>(now, first_port, output) else { return };
            if let Some(next) = self.outputs.upcoming(&self.arbiter, output) {
                self.packets.prefetch(next);
            }
            if self.marker.is_some() {
                self.mark::<D>(unit, &grant, exits);
            }
            let input = u32::from(grant.request.input);
            let now =
                if D::FIFO { now.max(self.fifos.busy_until(first_port.plus(input))) } else { now };
            let hop = Hop {
                now,
                packet: grant.request.item,
                unit,
                input,
                output,
                lane: grant.lane,
                exits,
            };
            self.forward::<D>(hop, first_port, grant.reserved.counted);
        }
        if self.outputs.ports[output.index()].waiting > 0 {
            self.wake_when_idle(output);
        }
    }

    #[inline(always)]
    fn is_booked(&self, port: PortId, now: Time) -> bool {
        self.outputs.ports[port.index()].busy_until.0 > now.0 + self.ahead.0
    }

    #[inline(always)]
    fn wake_when_idle(&mut self, port: PortId) {
        let state = &mut self.outputs.ports[port.index()];
        state.service = Service::Scheduled;
        let key = self.outputs.cold[port.index()].key.of_kind(kind::IDLE);
        self.events.schedule(state.busy_until, key, Event::Idle(port));
    }

    #[inline(always)]
    fn arbitrate<D: Design>(
        &mut self,
        now: Time,
        first_port: PortId,
        port: PortId,
    ) -> Option<Grant<PacketId>> {
        if D::GENERAL
            && let Some(scheduler) = &mut self.scheduler
        {
            return self.outputs.grant_by_class(scheduler, &mut self.arbiter, port, now);
        }
        let (fifos, oldest_first, mut retry) = (&self.fifos, self.oldest_first, None);
        let mut has_free_input = |request: &mut Request<PacketId>| {
            let free = fifos.busy_until(first_port.plus(request.input.into()));
            let passed_over = free > now && request.passed_over < PATIENCE;
            if passed_over {
                request.passed_over += 1;
                retry = Some(free.min(retry.unwrap_or(free)));
            }
            !passed_over
        };
        let mut turn = self.outputs.ports[port.index()].ring;
        let grant = self.outputs.grant::<D, _>(&mut self.arbiter, port, now, |arbiter, ring| {
            if D::FIFO {
                arbiter.prefer(ring, Reach::ALL, &mut has_free_input)
            } else if D::IDEAL {
                let is_any = arbiter.prefer(ring, ideal::REACH, |_| true);
                turn = *ring;
                is_any
            } else {
                !oldest_first || arbiter.prefer(ring, Reach::HEADS, |_| true)
            }
        });
        let keeps_turn = |it: &Grant<_>| it.behind > 0 && ideal::is_ending(it.request.priority);
        if D::IDEAL && grant.as_ref().is_some_and(keeps_turn) {
            self.outputs.ports[port.index()].ring = turn;
        }
        if let (None, Some(free)) = (&grant, retry) {
            let key = self.outputs.cold[port.index()].key.of_kind(kind::RETRY);
            self.events.schedule(free, key, Event::Retry(port));
        }
        grant
    }

    #[inline(always)]
    fn mark<D: Design>(&mut self, unit: u32, grant: &Grant<PacketId>, is_last_hop: bool) {
        let (router, packet) =
            (&mut self.routers[unit as usize], &mut self.packets[grant.request.item]);
        let input = router.first_port.plus(grant.request.input.into());
        let in_fifo = if D::FIFO { self.fifos.behind(input, packet.lane) } else { 0 };
        let queued = grant.behind + in_fifo as u64 * u64::from(packet.bytes);
        let output = Output { queued, credits: grant.reserved.room, is_last_hop };
        let marker = self.marker.filter(|_| packet.role.has_data());
        packet.marked |= marker.is_some_and(|marker| marker.marks(output, &mut router.random));
    }

    /// Puts an arrival in its FIFO, and offers it if it is the head.
    pub(super) fn buffer<R: Routing + ?Sized, D: Design>(
        &mut self,
        routing: &mut R,
        key: Key,
        id: PacketId,
    ) {
        let input = self.routers[key.unit() as usize].first_port.plus(key.port());
        if self.fifos.arrive(input, self.packets[id].lane, id) {
            self.offer_head::<R, D>(routing, key, id);
        }
    }

    /// Offers the next packet of a FIFO whose head has left.
    pub(super) fn advance<R: Routing + ?Sized, D: Design>(
        &mut self,
        routing: &mut R,
        key: Key,
        lane: Lane,
    ) {
        let input = self.routers[key.unit() as usize].first_port.plus(key.port());
        let head = self.fifos.advance(input, lane);
        self.offer_head::<R, D>(routing, key, head);
    }

    /// Offers a packet whose event does not tell whether it leaves the fabric here.
    pub(super) fn offer_head<R: Routing + ?Sized, D: Design>(
        &mut self,
        routing: &mut R,
        key: Key,
        id: PacketId,
    ) {
        let exits = self.packets[id].route.to.router() == self.routers[key.unit() as usize].id;
        self.offer::<R, D>(routing, key, id, exits);
    }

    /// Lets a FIFO's head leave until `freed`, when the next moves up.
    pub(super) fn leave_fifo(&mut self, hop: &Hop, lane: Lane, freed: Time) {
        let input = self.routers[hop.unit as usize].first_port.plus(hop.input);
        if self.fifos.depart(input, lane, freed) > 0 {
            let key = Key::new(hop.unit, kind::ADVANCE, hop.input);
            self.events.schedule(freed, key, Event::Advance(lane));
        }
    }
}
