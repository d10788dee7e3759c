//! What follows from a machine for a transport that acknowledges, and for switches that pause or lose packets.

use tracewind_workload::{Bytes, Time};

use super::NetworkConfig;
use crate::{FlowControlKind, LinkClass};

/// Without trimming, a loss costs a time-out, so queues are this many times as deep.
const DEEPER_WITHOUT_TRIMMING: u64 = 5;
/// What a time-out has beyond the time that full queues can hold a packet.
const TIMEOUT_MARGIN: Time = Time::from_ns(15_000);
/// Under `pfc` a packet can wait for long and not be lost. This is the least time-out that RoCE is commonly given.
const TIMEOUT_WITH_PAUSES: Time = Time::from_ns(4_000_000);

impl NetworkConfig {
    /// The links of the longest minimal route, those of the two NICs too.
    fn longest_route(&self) -> impl Iterator<Item = LinkClass> + use<> {
        let between = self.machine.routes().longest() as usize;
        let globals = self.machine.classes().filter(|&class| class == LinkClass::Global).count();
        let classes = [
            (LinkClass::Node, 2),
            (LinkClass::Global, globals),
            (LinkClass::Local, between.saturating_sub(globals)),
        ];
        let present: Vec<_> = self.machine.classes().collect();
        let classes = classes.into_iter().filter(move |(class, _)| present.contains(class));
        classes.flat_map(|(class, count)| std::iter::repeat_n(class, count))
    }

    /// What a full packet and its acknowledgement take on that route when it is idle.
    pub(crate) fn idle_round_trip(&self) -> Time {
        let settings = &self.machine.settings;
        let both = Bytes(u64::from(self.full_packet) + settings.header.0);
        let lengths =
            self.longest_route().map(|class| self.machine.bandwidth(class).time_for(both));
        let length = if settings.store_and_forward {
            lengths.sum()
        } else {
            lengths.max().unwrap_or_default()
        };
        let delay: Time = self.longest_route().map(|class| self.hop_delay(class)).sum();
        length + (delay - settings.switch_latency) * 2
    }

    /// What a NIC sends in that time.
    pub(crate) fn bandwidth_delay(&self) -> u64 {
        (self.idle_round_trip().as_ns()
            * 1e-9
            * self.machine.bandwidth(LinkClass::Node).bytes_per_second()) as u64
    }

    /// The bytes of one class that an output holds under `drop` and `trim`.
    pub(super) fn output_queue(&self) -> u64 {
        let (settings, packet) = (&self.machine.settings, u64::from(self.full_packet));
        let depth = if settings.flow_control == FlowControlKind::Trim {
            1
        } else {
            DEEPER_WITHOUT_TRIMMING
        };
        let usual = || (depth * self.bandwidth_delay()).next_multiple_of(packet);
        settings.output_queue.map_or_else(usual, |bytes| bytes.0)
    }

    /// What the smallest queue holds before its flow control acts.
    pub(crate) fn smallest_queue(&self) -> u64 {
        let of = |class: LinkClass| match self.machine.settings.flow_control {
            FlowControlKind::Credits => self.capacity(class).into(),
            FlowControlKind::Pfc => self.thresholds[class as usize].xoff,
            FlowControlKind::Drop | FlowControlKind::Trim => self.output_queue(),
        };
        self.machine.classes().map(of).min().unwrap_or(0)
    }

    /// How long a packet may go unanswered, if it can be lost at all.
    pub(crate) fn timeout(&self) -> Option<Time> {
        let settings = &self.machine.settings;
        let is_lossless = |class: LinkClass| self.thresholds[class as usize].is_lossless;
        let usual = match settings.flow_control {
            FlowControlKind::Credits => return None,
            FlowControlKind::Pfc if self.machine.classes().all(is_lossless) => return None,
            FlowControlKind::Pfc => TIMEOUT_WITH_PAUSES,
            FlowControlKind::Drop | FlowControlKind::Trim => {
                let drain =
                    |class| self.machine.bandwidth(class).time_for(Bytes(self.output_queue()));
                self.longest_route().map(drain).sum::<Time>()
                    + TIMEOUT_MARGIN.max(self.idle_round_trip())
            }
        };
        Some(settings.timeout.unwrap_or(usual))
    }
}
