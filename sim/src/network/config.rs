//! What follows from a machine and its policies for the fabric: windows, lanes and buffers.

use tracewind_workload::{Bandwidth, Bytes, Time};

use super::classes::Classes;
use super::flow_control::Thresholds;
use super::{Pace, Routing, Share, Spread};
use crate::congestion::Kind;
use crate::events::Grid;
use crate::policy::installed;
use crate::queueing::Queues;
use crate::{FlowControlKind, LinkClass, Machine, Model, SetupError};

/// The full packets that a router's output holds beyond the one on the wire.
const OUTPUT_STAGE: u64 = 2;

/// A packet counts the routers that it has passed in a byte.
pub(crate) const MAX_HOPS: u32 = 254;

/// The deadlock classes that a routing needs on each class of link.
#[derive(Clone, Copy, Debug)]
pub struct Channels {
    /// On links within a group, and on all of a topology that has no groups.
    pub local: u32,
    /// On links between groups.
    pub global: u32,
}

impl Channels {
    /// For a topology without global links.
    pub const fn local(local: u32) -> Self {
        Self { local, global: 0 }
    }

    pub(crate) fn on(self, class: LinkClass) -> u32 {
        [1, self.local, self.global][class as usize]
    }
}

#[derive(Clone)]
pub(crate) struct NetworkConfig {
    pub(crate) machine: Machine,
    pub(crate) queues: Queues,
    pub(crate) channels: Channels,
    pub(crate) classes: Classes,
    /// Under `pfc`, by class of link.
    pub(super) thresholds: [Thresholds; LinkClass::ALL.len()],
    /// Whether packets go over connections, and are acknowledged.
    pub(crate) is_acknowledged: bool,
    /// Whether the routing reads its ports' occupancy.
    pub(crate) sensed: bool,
    pub(crate) spread: Spread,
    pub(crate) grid: Grid,
    /// How far the network's clock is ahead of the nodes'. It is the latency of the shortest node link, so that a
    /// packet leaves its NIC and reaches the first router at one time.
    pub(crate) skew: Time,
    /// A full packet's data, and its size on the wire. In the fast model a train of packets may stand for one.
    pub(crate) payload: Bytes,
    pub(crate) full_packet: u32,
    /// Whether only the head of a queue asks for an output.
    pub(crate) fifo: bool,
    /// A router's output grants packets until it is booked this far ahead.
    pub(crate) ahead: Time,
    /// Whether something reads the credits or may hold up any packet, so that every packet takes credits.
    pub(crate) counts_all: bool,
}

impl NetworkConfig {
    /// `shares` are those of the jobs' traffic classes.
    pub(crate) fn new(
        machine: Machine,
        routing: &dyn Routing,
        shares: &[Share],
    ) -> Result<Self, SetupError> {
        let settings = &machine.settings;
        if routing.hop_bound() > MAX_HOPS {
            return Err(SetupError::Mismatch(format!(
                "routing `{}` may take {} links on this machine, and the limit is {MAX_HOPS}",
                settings.routing.as_deref().unwrap_or_default(),
                routing.hop_bound()
            )));
        }
        // A node is simulated with its router, so only links that leave a router bound a window.
        let quickest = machine
            .classes()
            .map(|class| machine.extremes(class).shortest)
            .min()
            .unwrap_or_default();
        let width = if settings.ideal_latency.is_some() {
            Grid::WIDEST
        } else {
            settings.switch_latency + quickest
        };
        let (queues, full_packet) =
            (Queues::new(&machine)?, (settings.payload.0 + settings.header.0) as u32);
        let fastest = machine.classes().map(|class| Pace::new(machine.bandwidth(class))).min();
        let fifo = !settings.voq && settings.model != Model::Ideal;
        // A higher class could not pass the packets in an output stage.
        let stage = if fifo || shares.len() > 1 { 0 } else { OUTPUT_STAGE };
        let has_credits = settings.flow_control == FlowControlKind::Credits;
        // Where packets are lost, none can wait in a cycle.
        let channels =
            if settings.flow_control.is_lossy() { Channels::local(1) } else { routing.channels() };
        let most = channels.local.max(channels.global).max(1);
        let is_acknowledged = !has_credits || settings.congestion.kind() == Kind::Control;
        // Switches with FIFOs know no classes.
        let has_control = is_acknowledged && !fifo;
        if most as usize * (shares.len() + 1) > usize::from(u8::MAX)
            && (shares.len() > 1 || has_control)
        {
            return Err(SetupError::Mismatch(format!(
                "{} traffic classes of {most} virtual channels each pass the limit of 255 channels",
                shares.len()
            )));
        }
        let mut config = Self {
            classes: Classes::new(shares, has_control, most as u8),
            thresholds: Default::default(),
            is_acknowledged,
            ahead: fastest.unwrap_or_default().time_for(full_packet) * stage,
            counts_all: fifo
                || queues.per_class().is_none()
                || settings.congestion.kind() == Kind::Pacing
                || settings.store_and_forward
                || shares.len() > 1
                || settings.overload_messages.or(settings.overload_ranks).is_some(),
            fifo,
            queues,
            channels,
            sensed: routing.senses(),
            spread: routing.spread(),
            grid: Grid::new(width),
            skew: if settings.ideal_latency.is_some() {
                Time::ZERO
            } else {
                machine.extremes(LinkClass::Node).shortest
            },
            payload: settings.payload,
            full_packet,
            machine,
        };
        config.machine.classes().try_for_each(|class| config.check(class))?;
        if config.machine.settings.flow_control == FlowControlKind::Pfc {
            for class in config.machine.classes().collect::<Vec<_>>() {
                config.thresholds[class as usize] = Thresholds::new(&config, class)?;
            }
        }
        Ok(config)
    }

    /// The same with so many packets going as one, each with its header.
    pub(crate) fn with_trains_of(&self, packets: u32) -> Self {
        Self {
            payload: Bytes(self.payload.0 * u64::from(packets)),
            full_packet: self.full_packet * packets,
            ahead: self.ahead * packets.into(),
            ..self.clone()
        }
    }

    /// The packets that go as one.
    pub(crate) fn train_length(&self) -> u64 {
        self.payload.0 / self.machine.settings.payload.0
    }

    /// The size on the wire of a packet, or a train, with so much data.
    #[inline(always)]
    pub(crate) fn with_headers(&self, data: u64) -> u64 {
        let (payload, header) = (self.machine.settings.payload.0, self.machine.settings.header.0);
        if data <= payload { data + header } else { data + header * data.div_ceil(payload) }
    }

    /// Whether packets wait for credits under a routing that nobody has shown to be free of deadlock.
    pub(crate) fn may_deadlock(&self) -> bool {
        let settings = &self.machine.settings;
        self.has_credits()
            && settings.model != Model::Ideal
            && installed().routing_called(settings.routing.as_deref()).is_some()
    }

    pub(crate) fn has_credits(&self) -> bool {
        self.machine.settings.flow_control == FlowControlKind::Credits
    }

    fn check(&self, class: LinkClass) -> Result<(), SetupError> {
        let settings = &self.machine.settings;
        let full = Bytes(self.full_packet.into());
        if self.has_credits() && self.capacity(class) < self.full_packet {
            let lanes = self.lanes_on(class).unwrap_or(1);
            return Err(SetupError::Machine(format!(
                "switch.buffer = {} is too small: each queue on {class} links (the routing's channels: {}, times \
                 queues per channel: {}) needs a packet of {full}; set switch.buffer to at least {}, or lower packet.payload",
                settings.buffer,
                self.channels.on(class),
                lanes / self.channels.on(class),
                self.buffer_for(|_| self.full_packet.into()),
            )));
        }
        let longest = self.longest_packet(class);
        if longest > Time::from_ns(4_000_000) {
            return Err(SetupError::Machine(format!(
                "a packet would take {longest:.1} on a {class} link, and the limit is 4 ms; lower packet.payload"
            )));
        }
        Ok(())
    }

    fn longest_packet(&self, class: LinkClass) -> Time {
        self.machine.extremes(class).slowest.time_for(Bytes(self.full_packet.into()))
    }

    /// That of a full packet on the slowest link.
    pub(crate) fn longest_packet_time(&self) -> Time {
        self.machine.classes().map(|class| self.longest_packet(class)).max().unwrap_or_default()
    }

    /// Says so if a queue is too small to keep its link busy.
    pub(crate) fn warning(&self) -> Option<String> {
        let needed =
            |class| self.round_trip_bytes(self.round_trip(class), self.machine.bandwidth(class));
        let class = self
            .machine
            .classes()
            .find(|&class| self.has_credits() && u64::from(self.capacity(class)) < needed(class))?;
        Some(format!(
            "a queue on {class} links holds {}, less than the {} of one credit round trip, so one queue alone \
             cannot fill the link; switch.buffer = {} would be enough",
            Bytes(self.capacity(class).into()),
            Bytes(needed(class)),
            self.buffer_for(needed),
        ))
    }

    /// Whether one queue alone can keep any link busy, the longest too.
    pub(crate) fn keeps_links_busy(&self) -> bool {
        let fills = |class| {
            let links = self.machine.extremes(class);
            let longer = links.longest - self.machine.latency(class);
            let needed = self.round_trip_bytes(self.round_trip(class) + longer * 2, links.fastest);
            u64::from(self.capacity(class)) >= needed
        };
        !self.has_credits() || self.machine.classes().all(fills)
    }

    /// The full packets of a long message for each acknowledgement, if there are any.
    pub(crate) fn packets_per_answer(&self) -> Option<u64> {
        let bytes = self.machine.settings.acknowledge_every.0;
        self.is_acknowledged.then(|| bytes.div_ceil(self.full_packet.into()).max(1))
    }

    /// The port buffer that gives every queue `per_queue` bytes.
    fn buffer_for(&self, per_queue: impl Fn(LinkClass) -> u64) -> Bytes {
        let total = |class| per_queue(class) * u64::from(self.lanes_on(class).unwrap_or(1));
        Bytes(self.machine.classes().map(total).max().unwrap_or(0).next_multiple_of(1024))
    }

    /// Those of one traffic class, which has a buffer to itself.
    fn lanes_on(&self, class: LinkClass) -> Option<u32> {
        Some(self.queues.per_class()? * self.channels.on(class).max(1))
    }

    /// From a router's grant to the first byte's arrival at the far end.
    pub(crate) fn hop_delay(&self, class: LinkClass) -> Time {
        self.machine.settings.switch_latency + self.machine.latency(class)
    }

    /// From a grant to the return of its credit, less the packet's own length.
    pub(crate) fn round_trip(&self, class: LinkClass) -> Time {
        match class {
            LinkClass::Node => self.machine.latency(class) + self.hop_delay(class),
            _ => self.hop_delay(class) * 2,
        }
    }

    /// The whole packets that are under way when a link is kept busy.
    pub(crate) fn round_trip_bytes(&self, round_trip: Time, bandwidth: Bandwidth) -> u64 {
        let packet_time = Pace::new(bandwidth).time_for(self.full_packet);
        (round_trip.0.div_ceil(packet_time.0.max(1)) + 1).saturating_mul(self.full_packet.into())
    }

    /// The buffer of one queue at the far end of a link.
    pub(crate) fn capacity(&self, class: LinkClass) -> u32 {
        if let Some(lanes) = self.lanes_on(class) {
            return (self.machine.settings.buffer.0 / u64::from(lanes)) as u32;
        }
        let mut round_trip = self.round_trip(class);
        if self.machine.settings.model == Model::Ideal {
            // A credit then spans the whole path.
            let longest =
                self.machine.classes().map(|class| self.hop_delay(class)).max().unwrap_or_default();
            round_trip += longest * self.machine.routes().longest().into();
        }
        let bytes = self.round_trip_bytes(round_trip, self.machine.bandwidth(class));
        bytes.saturating_add(self.full_packet.into()).min(1 << 30) as u32
    }

    /// More credits than a lane can use in one window.
    pub(crate) fn window_demand(&self) -> u32 {
        let used = |class| {
            self.round_trip_bytes(self.grid.width + self.ahead, self.machine.bandwidth(class))
        };
        self.machine
            .classes()
            .map(used)
            .max()
            .unwrap_or(0)
            .saturating_add(self.full_packet.into())
            .min(u32::MAX.into()) as u32
    }

    /// The credits above which a lane need not count a packet.
    ///
    /// An uncounted packet that passes the next router at once sends no credit back. One that has to wait there sends
    /// a debit, and later its credit. So a lane's count is too high, by packets whose credit or debit would still be on
    /// its way. With room for those, and for all that the link can carry meanwhile, the true count is never short either.
    pub(crate) fn counting_threshold(&self, class: LinkClass) -> u32 {
        // A routing that senses reads the credits of links between routers.
        if self.counts_all || self.sensed && class != LinkClass::Node {
            return u32::MAX;
        }
        let span = self.round_trip(class) * 2
            + self.ahead * 3
            + self.longest_packet_time() * 2
            + self.grid.width;
        let bytes = self.round_trip_bytes(span, self.machine.bandwidth(class));
        bytes.saturating_add(self.full_packet.into()).min(u32::MAX.into()) as u32
    }

    /// What `bytes` take as packets that are sent back to back.
    #[inline]
    pub(crate) fn wire_time(&self, bytes: Bytes, pace: Pace) -> Time {
        let payload = self.payload.0;
        let full = if bytes.0 <= payload { 0 } else { (bytes.0 - 1) / payload };
        pace.time_for(self.full_packet) * full
            + pace.time_for(self.with_headers(bytes.0 - full * payload))
    }
}
