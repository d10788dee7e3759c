//! A packet's way through a router when nothing holds it up.

use std::hint::select_unpredictable;

use tracewind_workload::Time;

use super::{Design, Switches};
use crate::LinkClass;
use crate::events::Key;
use crate::network::event::Event;
use crate::network::flow_control::{Buffered, FlowControl};
use crate::network::port::later;
use crate::network::{PacketId, PortId, Routing, View};
use crate::queueing::Lane;

/// A packet that has been routed.
#[derive(Clone, Copy)]
pub(super) struct Hop {
    pub(super) now: Time,
    pub(super) packet: PacketId,
    /// The router's unit, and the number there of the port that the packet came in by.
    pub(super) unit: u32,
    pub(super) input: u32,
    pub(super) output: PortId,
    pub(super) lane: Lane,
    /// Whether it leaves the fabric here.
    pub(super) exits: bool,
}

impl Switches {
    /// Routes a packet, and sends it on or lets it wait.
    #[inline(always)]
    pub(super) fn offer<R: Routing + ?Sized, D: Design>(
        &mut self,
        routing: &mut R,
        key: Key,
        id: PacketId,
        exits: bool,
    ) {
        let now = self.events.time_of(key);
        let (router, packet) = (&mut self.routers[key.unit() as usize], &mut self.packets[id]);
        let (first_port, bytes, route) = (router.first_port, packet.bytes, &mut packet.route);
        let input_is_free = !D::FIFO || self.fifos.busy_until(first_port.plus(key.port())) <= now;
        let deadline = input_is_free.then_some(Time(now.0 + self.ahead.0));
        let class = D::GENERAL.then(|| self.classes.of(&self.queues, packet.lane));
        let first_channel = class.map_or(0, |class| self.classes.first_channel(class));
        // Under credits, acknowledgements need the routing's channels as much as data does.
        let has_one_channel = D::FlowControl::QUEUES_AT_OUTPUT
            || D::FlowControl::COUNTS_BY_INPUT
                && class.is_some_and(|class| self.classes.is_control(class));
        let (port, lane) = if exits {
            routing.arrived(route, bytes, now);
            let lane = match () {
                _ if D::IDEAL => self.queues.lane_of(route.from),
                _ if D::GENERAL => self.queues.first_lane(first_channel),
                _ => Lane(0),
            };
            (route.to.port(), lane)
        } else {
            let mut view = View {
                router: router.id,
                now,
                random: &mut router.random,
                outputs: &self.outputs,
                queues: &self.queues,
                first_port,
                entropy: packet.entropy,
                first_channel,
                channel_mask: if has_one_channel { 0 } else { u8::MAX },
                bytes,
                deadline,
            };
            let step = routing.route(&mut view, route);
            debug_assert!(u32::from(route.hops) < routing.hop_bound());
            (step.port, view.lane(route, step))
        };
        let output = first_port.plus(port);
        let reserved = deadline.and_then(
            #[inline(always)]
            |deadline| self.outputs.claim::<D>(output, lane, bytes, deadline),
        );
        match reserved {
            Some(reserved) => {
                let hop = Hop {
                    now,
                    packet: id,
                    unit: key.unit(),
                    input: key.port(),
                    output,
                    lane,
                    exits,
                };
                self.forward::<D>(hop, first_port, reserved.counted)
            }
            None => self.hold::<D>(key, id, output, lane),
        }
    }

    /// The port by which a hop's packet came in, and whose far end keeps count of its buffer.
    #[inline(always)]
    pub(super) fn input_port<D: Design>(
        &self,
        packet: PacketId,
        first_port: PortId,
        input: u32,
    ) -> PortId {
        if D::IDEAL {
            let from = self.packets[packet].route.from;
            self.routers[from.router().index()].first_port.plus(from.port())
        } else {
            first_port.plus(input)
        }
    }

    /// Sends on a packet that has its output and room at the far end.
    #[inline(always)]
    pub(super) fn forward<D: Design>(&mut self, hop: Hop, first_port: PortId, counted: bool) {
        let Hop { now, packet: id, output, .. } = hop;
        let packet = &mut self.packets[id];
        let held = Buffered::of(packet);
        let (port, start, length) = self.outputs.transmit(output, now, held.bytes);
        let freed = later(Time(start.0 + length.0), packet.tail);
        packet.tail = Time(freed.0 + port.delay.0);
        packet.latency.0 += port.delay.0;
        let is_stored = D::GENERAL && self.store_and_forward;
        if is_stored {
            packet.latency.0 += length.0;
        }
        packet.slowest = packet.slowest.max(length.0 as u32);
        packet.route.hops += 1;
        if hop.exits {
            self.counts.packets += 1;
            self.counts.hops += u64::from(packet.route.hops);
            self.counts.nonminimal += u64::from(packet.route.nonminimal);
            self.counts.marked += u64::from(packet.marked);
            self.deliveries.push(id);
        } else {
            packet.route.globals += u8::from(port.class == LinkClass::Global);
            packet.lane = hop.lane;
            packet.counted = counted;
            let is_last = port.peer.router == packet.route.to.router();
            let key = port.peer.key.plus_units(select_unpredictable(is_last, self.exit_offset, 0));
            let at = if is_stored { packet.tail } else { Time(start.0 + port.delay.0) };
            let shard = port.peer_shard;
            if shard == self.shard {
                self.events.schedule_later(at, key, Event::Arrival(id));
            } else {
                self.export(shard, at, key, id);
            }
        }
        D::FlowControl::leaves(
            self,
            self.input_port::<D>(id, first_port, hop.input),
            held,
            now,
            freed,
        );
        if D::FIFO {
            self.leave_fifo(&hop, held.lane, freed);
        }
    }

    #[inline(never)]
    fn export(&mut self, shard: u8, at: Time, key: Key, id: PacketId) {
        let mail = &mut self.outboxes[usize::from(shard)];
        mail.arrivals.push((at, key));
        mail.headers.extend(self.headers.get(id.index()));
        mail.packets.push(*self.packets.remove(id));
    }
}
