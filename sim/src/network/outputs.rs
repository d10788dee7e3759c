//! Output ports, of routers and NICs alike: their links, credits and counters.

mod credits;
mod lookahead;
mod meter;

pub(crate) use lookahead::Lookahead;

use ahash::AHashMap;
use tracewind_workload::{Bandwidth, Bytes, Time};

use super::arbiter::{Arbiter, Turn};
use super::{Peer, Plan, Port, PortId, Series, Service, Waiting, Wire};
use crate::LinkClass;
use crate::queueing::Lane;
use crate::slab::NONE;

/// More than the classes of link, each at two rates, and an unused port.
const KINDS_OF_WIRE: usize = 8;

/// What a port needs only when it stalls.
#[derive(Clone, Copy, Default)]
struct Cold {
    stalled_since: Time,
    stalled: Time,
}

/// A packet that has won its port.
pub(crate) struct Grant {
    pub(crate) waiting: Waiting,
    pub(crate) lane: Lane,
    /// The bytes that still wait for the same lane.
    pub(crate) behind: u64,
    /// The credits that the lane has left.
    pub(crate) credits: u32,
    pub(crate) counted: bool,
}

/// What is known of the lanes when the code is compiled.
pub(crate) trait Lanes {
    /// Every port is known to have a fixed number of them.
    const FIXED: bool = false;
}

/// Nothing is known.
pub(crate) struct General;

impl Lanes for General {}

pub(crate) struct Outputs {
    pub(crate) ports: Vec<Port>,
    /// Per port, the bytes that wait for it or hold its credits. It is empty unless a routing reads it.
    pub(crate) used: Vec<u64>,
    /// Per unit, its first port.
    first_ports: Vec<u32>,
    wires: [Wire; KINDS_OF_WIRE],
    cold: Vec<Cold>,
    /// Per lane, the free bytes in the queue at the far end.
    credits: Vec<u32>,
    /// Per lane, its backlog if it has one.
    backlogs: Vec<u32>,
    /// Lanes per port, or 0 where they are opened as needed and found in `open_lanes`.
    stride: usize,
    open_lanes: AHashMap<(PortId, u32), u32>,
    closed_lanes: Vec<u32>,
    arbiter: Arbiter,
    /// Load over time, in a row per port or per class.
    pub(crate) series: Option<Box<Series>>,
    /// Time on links that ends by then lies in one interval of the series. It is summed by class, and added later.
    settled_until: Time,
    busy_so_far: [Time; 3],
    per_port_series: bool,
}

impl Outputs {
    /// `units` gives the ports of each router or node.
    pub(crate) fn new<P: Iterator<Item = (Wire, Peer)>>(
        plan: &Plan,
        classes: u32,
        sensed: bool,
        units: impl Iterator<Item = P>,
    ) -> Self {
        let stride = plan.queues.per_class().map_or(0, |queues| queues * classes) as usize;
        let (mut ports, mut first_ports, mut wires, mut credits) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for unit in units {
            first_ports.push(ports.len() as u32);
            for (wire, peer) in unit {
                let kind = wires.iter().position(|&known| known == wire).unwrap_or_else(|| {
                    wires.push(wire);
                    wires.len() - 1
                });
                ports.push(Port::new(kind as u8, peer));
                credits.extend(std::iter::repeat_n(wire.capacity, stride));
            }
        }
        let unused = Wire::new(LinkClass::Local, Bandwidth::INFINITE, Time::ZERO, 0);
        let settings = &plan.machine.settings;
        let rows = if settings.link_series { ports.len() } else { LinkClass::ALL.len() };
        Self {
            used: vec![0; if sensed { ports.len() } else { 0 }],
            cold: vec![Cold::default(); ports.len()],
            wires: std::array::from_fn(|kind| wires.get(kind).copied().unwrap_or(unused)),
            ports,
            first_ports,
            backlogs: vec![NONE; credits.len()],
            credits,
            stride,
            open_lanes: AHashMap::new(),
            closed_lanes: Vec::new(),
            arbiter: Arbiter::default(),
            series: (settings.load_statistics || settings.link_series).then(|| {
                Box::new(Series::new(
                    rows,
                    settings.bandwidth(LinkClass::Node).time_for(Bytes(plan.full_packet.into())),
                ))
            }),
            settled_until: Time::ZERO,
            busy_so_far: Default::default(),
            per_port_series: settings.link_series,
        }
    }

    /// Gives each unit's first port anew, so that two can share theirs.
    pub(super) fn set_units(&mut self, first_ports: impl Iterator<Item = PortId>) {
        self.first_ports = first_ports.map(|port| port.0).collect();
    }

    #[inline]
    pub(crate) fn port_id(&self, unit: u32, port: u32) -> PortId {
        PortId(self.first_ports[unit as usize] + port)
    }

    #[inline(always)]
    pub(crate) fn wire(&self, port: PortId) -> &Wire {
        &self.wires[usize::from(self.ports[port.index()].wire) % KINDS_OF_WIRE]
    }

    /// The bytes that wait for a lane.
    pub(crate) fn queued(&self, port: PortId, lane: Lane) -> u64 {
        let backlog = self
            .find(port, lane)
            .map(|slot| self.backlogs[slot])
            .filter(|&backlog| backlog != NONE);
        backlog.map_or(0, |backlog| self.arbiter.backlogs[backlog].bytes)
    }

    /// Takes the credits for a packet if nothing waits for the port and it falls idle by `deadline`.
    /// Returns whether it counted them.
    #[inline(always)]
    pub(crate) fn claim<L: Lanes>(
        &mut self,
        port: PortId,
        lane: Lane,
        bytes: u32,
        deadline: Time,
    ) -> Option<bool> {
        let (slot, ample) = (self.slot::<L>(port, lane), self.wire(port).ample);
        let (state, credits) = (&self.ports[port.index()], &mut self.credits[slot]);
        if state.waiting > 0 || state.busy_until > deadline {
            return None;
        }
        let counted = *credits <= ample;
        if counted {
            *credits = credits.checked_sub(bytes)?;
            self.count_used(port, i64::from(bytes));
        }
        Some(counted)
    }

    #[inline(always)]
    pub(crate) fn enqueue<L: Lanes>(&mut self, port: PortId, lane: Lane, waiting: Waiting) {
        let slot = self.slot::<L>(port, lane);
        let (state, backlog) = (&mut self.ports[port.index()], &mut self.backlogs[slot]);
        let new = *backlog == NONE;
        if new {
            *backlog = self.arbiter.open(lane, slot as u32);
        }
        self.arbiter.push(*backlog, waiting);
        // A control packet may fit where the data before it does not.
        if new || waiting.input == super::URGENT {
            self.arbiter.join(&mut state.ring, *backlog);
        }
        state.waiting += 1;
        self.count_used(port, i64::from(waiting.packet.bytes));
    }

    /// Takes the next packet that has credit, and its credits. Round-robin order holds unless `score`
    /// is given, and then among the inputs that it rates highest.
    #[inline(always)]
    pub(super) fn grant(
        &mut self,
        port: PortId,
        now: Time,
        mut score: Option<impl FnMut(&mut Turn) -> Option<u32>>,
    ) -> Option<Grant> {
        let (ample, state) = (self.wire(port).ample, &mut self.ports[port.index()]);
        while !state.ring.is_empty() {
            if score.as_mut().is_some_and(|score| !self.arbiter.prefer(&mut state.ring, score)) {
                return None;
            }
            let (backlog, bytes) = self.arbiter.peek(state.ring);
            let (lane, slot) = (backlog.lane, backlog.slot as usize);
            let Some(credits) = self.credits[slot].checked_sub(bytes) else {
                self.arbiter.leave(&mut state.ring);
                continue;
            };
            let counted = self.credits[slot] <= ample;
            self.credits[slot] = if counted { credits } else { self.credits[slot] };
            let (waiting, behind) = self.arbiter.pop(&mut state.ring, score.is_some());
            if behind.is_none() {
                self.backlogs[slot] = NONE;
            }
            state.waiting -= 1;
            if state.service == Service::Stalled {
                self.end_stall(port, now);
            }
            self.count_used(port, if counted { 0 } else { -i64::from(bytes) });
            return Some(Grant { waiting, lane, behind: behind.unwrap_or(0), credits, counted });
        }
        if state.waiting > 0 && state.service == Service::OnDemand {
            state.service = Service::Stalled;
            self.cold[port.index()].stalled_since = state.busy_until.max(now);
        }
        None
    }

    /// [`grant`](Self::grant) for a NIC, where control packets go first if there are any.
    #[inline]
    pub(crate) fn grant_urgent_first(
        &mut self,
        port: PortId,
        now: Time,
        any_urgent: bool,
    ) -> Option<Grant> {
        self.grant(
            port,
            now,
            any_urgent.then_some(|turn: &mut Turn| Some(u32::from(turn.input == super::URGENT))),
        )
    }

    /// Whether packets wait for the port, and no event will come for them.
    #[inline]
    pub(crate) fn needs_service(&self, port: PortId) -> bool {
        let state = &self.ports[port.index()];
        state.waiting > 0 && state.service != Service::Scheduled
    }
}
