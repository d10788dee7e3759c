//! Output ports, of routers and NICs alike: what waits for them, and who gets them.

mod lanes;
mod meter;
mod sample;

use ahash::AHashMap;
use tracewind_workload::hints::prefetch;
use tracewind_workload::{Bytes, Time};

pub(crate) use lanes::{AnyLanes, Lanes};
pub(crate) use sample::Extrapolation;
use sample::Samples;

use super::arbiter::{BacklogId, Head, Ring};
use super::classes::Scheduler;
use super::port::{ColdPort, Port, Reserved};
use super::series::Series;
use super::{Arbiter, NetworkConfig, PortId, Request, Service};
use crate::queueing::Lane;
use crate::slab::{Id, Maybe};
use crate::{FlowControlKind, LinkClass};

/// A request that has won its port.
pub(crate) struct Grant<I> {
    pub(crate) request: Request<I>,
    pub(crate) lane: Lane,
    pub(crate) reserved: Reserved,
    /// The bytes that still wait for the same lane.
    pub(crate) behind: u64,
}

pub(crate) struct Outputs {
    pub(crate) ports: Vec<Port>,
    pub(super) cold: Vec<ColdPort>,
    /// Per port, the bytes that wait for it or hold its credits. It is empty unless a routing reads it.
    pub(super) used: Vec<u64>,
    /// Likewise the bytes under way while the link is busy and nothing queues behind it.
    in_flight: Vec<u32>,
    /// The requests that wait for any port.
    pub(super) waiting: usize,
    /// Per lane, the free bytes in the queue at the far end.
    pub(super) credits: Vec<u32>,
    /// Per lane.
    backlogs: Vec<Maybe<BacklogId>>,
    /// Lanes per port, or 0 where they are opened as needed and found in `open_lanes`.
    stride: usize,
    open_lanes: AHashMap<(PortId, Lane), u32>,
    closed_lanes: Vec<u32>,
    sensed: bool,
    /// Whether credits stand for pauses.
    pub(super) pauses: bool,
    /// Load over time, in a row per port or per class.
    pub(super) series: Option<Box<Series>>,
    /// Time on links that ends by then lies in one interval of the series. It is summed by class, and added later.
    settled_until: Time,
    busy_so_far: [Time; LinkClass::ALL.len()],
    per_port_series: bool,
    /// Only the fast model has them.
    samples: Option<Box<Samples>>,
}

impl Outputs {
    /// Room for so many ports, which are then [pushed](Self::push).
    pub(super) fn new(config: &NetworkConfig, ports: usize) -> Self {
        let settings = &config.machine.settings;
        let classes = config.classes.channels();
        let stride = config.queues.per_class().map_or(0, |queues| queues * classes) as usize;
        let rows = if settings.link_series { ports } else { LinkClass::ALL.len() };
        let packet_time =
            settings.bandwidth(LinkClass::Node).time_for(Bytes(config.full_packet.into()));
        Self {
            ports: Vec::with_capacity(ports),
            cold: Vec::with_capacity(ports),
            used: vec![0; if config.sensed { ports } else { 0 }],
            in_flight: Vec::new(),
            waiting: 0,
            credits: Vec::with_capacity(ports * stride),
            backlogs: vec![Maybe::NONE; ports * stride],
            stride,
            open_lanes: AHashMap::new(),
            closed_lanes: Vec::new(),
            sensed: config.sensed,
            pauses: settings.flow_control == FlowControlKind::Pfc,
            series: (settings.load_statistics || settings.link_series)
                .then(|| Box::new(Series::new(rows, packet_time))),
            settled_until: Time::ZERO,
            busy_so_far: Default::default(),
            per_port_series: settings.link_series,
            samples: None,
        }
    }

    pub(super) fn push(&mut self, port: Port, cold: ColdPort, in_flight: u32) {
        self.ports.push(port);
        self.cold.push(cold);
        self.credits.extend(std::iter::repeat_n(cold.capacity, self.stride));
        self.in_flight.extend(self.sensed.then_some(in_flight));
    }

    /// The bytes in use beyond those that a busy link has under way.
    #[inline]
    pub(super) fn load(&self, port: PortId) -> u64 {
        self.used[port.index()].saturating_sub(self.in_flight[port.index()].into())
    }

    /// Shows a routing a link that is busy for this `share` of the time, and for which so many `packets` wait.
    pub(super) fn pretend(&mut self, port: PortId, share: f64, packets: u32, packet_bytes: u32) {
        self.ports[port.index()].waiting = packets;
        if let Some(used) = self.used.get_mut(port.index()) {
            let on_wire = share * f64::from(self.in_flight[port.index()]);
            *used = on_wire as u64 + u64::from(packets) * u64::from(packet_bytes);
        }
    }

    #[inline(always)]
    pub(super) fn count_used(&mut self, port: PortId, bytes: i64) {
        if let Some(used) = self.used.get_mut(port.index()) {
            *used = used.wrapping_add_signed(bytes);
        }
    }

    /// The bytes that wait for a lane.
    pub(crate) fn queued<I: Id>(&self, arbiter: &Arbiter<I>, port: PortId, lane: Lane) -> u64 {
        let backlog = self.find(port, lane).and_then(|slot| self.backlogs[slot].get());
        backlog.map_or(0, |backlog| arbiter.bytes(backlog))
    }

    /// The latest that has come to wait for a lane, where all share one input.
    pub(super) fn last_waiting<I: Id>(
        &self,
        arbiter: &Arbiter<I>,
        port: PortId,
        lane: Lane,
    ) -> Option<I> {
        arbiter.last(self.backlogs[self.find(port, lane)?].get()?)
    }

    /// Reserves room for a packet, if nothing waits for the port and it falls idle by `deadline`.
    #[inline(always)]
    pub(crate) fn claim<L: Lanes>(
        &mut self,
        port: PortId,
        lane: Lane,
        bytes: u32,
        deadline: Time,
    ) -> Option<Reserved> {
        let state = &self.ports[port.index()];
        if state.waiting > 0 || state.busy_until > deadline {
            return None;
        }
        if !L::FIXED && state.counting_threshold == 0 {
            return Some(Reserved::UNLIMITED);
        }
        let slot = self.slot::<L>(port, lane);
        self.reserve(port, slot, bytes)
    }

    /// Lets a request wait for a port.
    #[inline(always)]
    pub(crate) fn enqueue<L: Lanes, I: Id>(
        &mut self,
        arbiter: &mut Arbiter<I>,
        port: PortId,
        lane: Lane,
        request: Request<I>,
    ) {
        let slot = self.slot::<L>(port, lane);
        let state = &mut self.ports[port.index()];
        let backlog = self.backlogs[slot].get().unwrap_or_else(|| {
            let backlog = arbiter.open(lane, slot);
            arbiter.join(&mut state.ring, backlog);
            self.backlogs[slot] = Maybe::some(backlog);
            backlog
        });
        arbiter.push(backlog, request);
        state.waiting += 1;
        self.waiting += 1;
        self.count_used(port, request.bytes.into());
    }

    /// The same, but a lane that had nothing waiting gets the next turn and not the last.
    pub(crate) fn enqueue_first<L: Lanes, I: Id>(
        &mut self,
        arbiter: &mut Arbiter<I>,
        port: PortId,
        lane: Lane,
        request: Request<I>,
    ) {
        let before = self.ports[port.index()].ring;
        self.enqueue::<L, I>(arbiter, port, lane, request);
        if arbiter.peek(before).is_some() {
            self.ports[port.index()].ring = before;
        }
    }

    /// Lets a lane that had no room for its next packet compete again.
    #[inline(always)]
    pub(crate) fn retry<L: Lanes, I: Id>(
        &mut self,
        arbiter: &mut Arbiter<I>,
        port: PortId,
        lane: Lane,
    ) {
        let slot = self.slot::<L>(port, lane);
        match self.backlogs[slot].get() {
            Some(backlog) => arbiter.join(&mut self.ports[port.index()].ring, backlog),
            None => self.close_if_unused::<L>(port, lane, slot),
        }
    }

    /// Takes the next request that has room at the far end, and reserves that. Lanes and inputs take turns,
    /// unless `choose` gives the turn to another. If it returns `false`, none may go.
    #[inline(always)]
    pub(crate) fn grant<L: Lanes, I: Id>(
        &mut self,
        arbiter: &mut Arbiter<I>,
        port: PortId,
        now: Time,
        mut choose: impl FnMut(&mut Arbiter<I>, &mut Ring) -> bool,
    ) -> Option<Grant<I>> {
        loop {
            let ring = &mut self.ports[port.index()].ring;
            if !choose(arbiter, ring) {
                return None;
            }
            let Some(Head { lane, slot, bytes }) = arbiter.peek(*ring) else { break };
            let reserved = self.reserve(port, slot, bytes);
            let state = &mut self.ports[port.index()];
            let Some(reserved) = reserved else {
                arbiter.leave(&mut state.ring);
                continue;
            };
            let (request, behind) = arbiter.pop(&mut state.ring)?;
            state.waiting -= 1;
            if state.service == Service::Stalled {
                self.end_stall(port, now);
            }
            self.waiting -= 1;
            self.count_used(port, -i64::from(bytes));
            if behind.is_none() {
                self.backlogs[slot] = Maybe::NONE;
                self.close_if_unused::<L>(port, lane, slot);
            }
            return Some(Grant { request, lane, reserved, behind: behind.unwrap_or(0) });
        }
        if self.ports[port.index()].waiting > 0 {
            self.stall(port, now);
        }
        None
    }

    /// The same among traffic classes.
    #[inline]
    pub(super) fn grant_by_class<I: Id>(
        &mut self,
        scheduler: &mut Scheduler,
        arbiter: &mut Arbiter<I>,
        port: PortId,
        now: Time,
    ) -> Option<Grant<I>> {
        let grant = self.grant::<AnyLanes, I>(arbiter, port, now, |arbiter, ring| {
            arbiter.prefer_lane(ring, |lane| scheduler.place(port, lane));
            true
        })?;
        scheduler.charge(port, grant.lane, grant.request.bytes);
        Some(grant)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, port: PortId) {
        prefetch(&self.ports, port.index());
        prefetch(&self.credits, port.index() * self.stride);
    }

    /// Takes one step along the chain from a port to what it grants next, and at the last returns that.
    #[inline(always)]
    pub(super) fn prefetch_waiting<I: Id>(
        &self,
        arbiter: &Arbiter<I>,
        port: PortId,
        step: usize,
    ) -> Option<I> {
        if step == 0 {
            prefetch(&self.backlogs, port.index() * self.stride);
            prefetch(&self.cold, port.index());
        }
        arbiter.prefetch(self.ports[port.index()].ring, step)
    }

    /// What a port will probably grant next, for fetching its memory.
    #[inline(always)]
    pub(crate) fn upcoming<I: Id>(&self, arbiter: &Arbiter<I>, port: PortId) -> Option<I> {
        arbiter.upcoming(self.ports[port.index()].ring)
    }

    /// Counts requests that wait for credits outside an arbiter.
    pub(crate) fn count_outside(&mut self, change: isize) {
        self.waiting = self.waiting.wrapping_add_signed(change);
    }

    pub(crate) fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// Whether requests wait for the port, and no event will come for them.
    #[inline]
    pub(crate) fn needs_service(&self, port: PortId) -> bool {
        let state = &self.ports[port.index()];
        state.waiting > 0 && state.service != Service::Scheduled
    }
}
