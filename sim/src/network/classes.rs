//! Traffic classes: which lanes each has, and whose turn it is at an output.

use std::cmp::Reverse;

use super::PortId;
use crate::ids::TrafficClass;
use crate::queueing::{Lane, Queues};

/// A class's claim on a link that several want.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Share {
    /// A higher one always goes first.
    pub(crate) priority: f64,
    /// Classes of one priority share by this.
    pub(crate) weight: f64,
}

impl Share {
    pub(crate) const NORMAL: Self = Self { priority: 0.0, weight: 1.0 };
    const CONTROL: Self = Self { priority: f64::INFINITY, weight: 1.0 };
}

/// The traffic classes of a run. Each has its own virtual channels, after those of the class before it.
#[derive(Clone, Debug)]
pub(crate) struct Classes {
    /// Those of the jobs, and last that of acknowledgements and trimmed packets if they have one.
    shares: Vec<Share>,
    has_control: bool,
    /// The virtual channels of each.
    channels: u8,
}

impl Classes {
    pub(super) fn new(of_jobs: &[Share], has_control: bool, channels: u8) -> Self {
        let shares = of_jobs.iter().copied().chain(has_control.then_some(Share::CONTROL));
        Self { shares: shares.collect(), has_control, channels }
    }

    pub(crate) fn of_jobs(&self) -> u32 {
        self.shares.len() as u32 - u32::from(self.has_control)
    }

    pub(super) fn are_several(&self) -> bool {
        self.shares.len() > 1
    }

    /// The virtual channels of all.
    pub(crate) fn channels(&self) -> u32 {
        self.shares.len() as u32 * u32::from(self.channels)
    }

    /// The class in which a packet of `data` is acknowledged.
    #[inline]
    pub(crate) fn control(&self, data: TrafficClass) -> TrafficClass {
        if self.has_control { TrafficClass(self.shares.len() as u8 - 1) } else { data }
    }

    #[inline]
    pub(super) fn is_control(&self, class: TrafficClass) -> bool {
        self.has_control && usize::from(class.0) + 1 == self.shares.len()
    }

    #[inline(always)]
    pub(crate) fn first_channel(&self, class: TrafficClass) -> u8 {
        class.0 * self.channels
    }

    #[inline]
    pub(super) fn of(&self, queues: &Queues, lane: Lane) -> TrafficClass {
        let channel = queues.channel_of(lane);
        TrafficClass(if self.channels == 1 { channel } else { channel / self.channels })
    }
}

/// Strict priority, and start-time fair queueing among the classes of one priority.
pub(super) struct Scheduler {
    classes: Classes,
    queues: Queues,
    /// Per port and class, the bytes that it has sent, divided by its weight.
    clocks: Vec<Clock>,
    /// Per port, the bytes of the control class that it has sent in a row.
    control_runs: Vec<u32>,
    /// After so many, data has a turn. Trimmed packets could otherwise fill a link, and be sent again for ever.
    longest_run: u32,
}

#[derive(Clone, Copy, Default)]
struct Clock {
    own: f64,
    /// That of the latest packet of the same priority. A class that was idle has no claim on the time before it.
    latest: f64,
}

impl Scheduler {
    /// `None` if there is only one class.
    pub(super) fn new(
        classes: &Classes,
        queues: &Queues,
        ports: usize,
        full_packet: u32,
    ) -> Option<Self> {
        // A single class of jobs has no rival of its priority.
        let clocks = if classes.of_jobs() > 1 { ports * classes.shares.len() } else { 0 };
        classes.are_several().then(|| Self {
            classes: classes.clone(),
            queues: queues.clone(),
            clocks: vec![Clock::default(); clocks],
            control_runs: vec![0; ports],
            longest_run: full_packet,
        })
    }

    /// A lane's place at a port. The least goes next.
    #[inline]
    pub(super) fn place(&self, port: PortId, lane: Lane) -> (Reverse<f64>, f64) {
        let class = self.classes.of(&self.queues, lane);
        if self.classes.is_control(class) && self.control_runs[port.index()] >= self.longest_run {
            return (Reverse(f64::NEG_INFINITY), 0.0);
        }
        let class = usize::from(class.0);
        let clock = self.clocks.get(port.index() * self.classes.shares.len() + class);
        (
            Reverse(self.classes.shares[class].priority),
            clock.map_or(0.0, |it| it.own.max(it.latest)),
        )
    }

    /// Charges a lane's class for a packet.
    #[inline]
    pub(super) fn charge(&mut self, port: PortId, lane: Lane, bytes: u32) {
        let (class, run) =
            (self.classes.of(&self.queues, lane), &mut self.control_runs[port.index()]);
        *run = if self.classes.is_control(class) { run.saturating_add(bytes) } else { 0 };
        if self.clocks.is_empty() {
            return;
        }
        let (shares, start) = (&self.classes.shares, self.place(port, lane).1);
        let class = usize::from(class.0);
        let clocks = &mut self.clocks[port.index() * shares.len()..][..shares.len()];
        clocks[class].own = start + f64::from(bytes) / shares[class].weight;
        for (clock, share) in clocks.iter_mut().zip(shares) {
            if share.priority == shares[class].priority {
                clock.latest = start;
            }
        }
    }
}
