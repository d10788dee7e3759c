//! The fabric in which nothing is shared: a message takes a latency and its bytes at a fixed rate.

use tracewind_workload::{Bandwidth, Bytes, Time};

use super::{Arrival, Envelope, Fabric, Leaving, Notice};
use crate::engine::Partition;
use crate::events::{EventQueue, Grid, Key, WindowId};
use crate::ids::{Address, Label, TimerId};
use crate::network::{Counts, Outputs};
use crate::slab::Slab;
use crate::{RoutingSwitch, Settings};

#[derive(Clone, Copy)]
enum Event {
    Timer(TimerId),
    Send(Label),
}

#[derive(Clone, Copy)]
struct Medium {
    latency: Time,
    bandwidth: Bandwidth,
}

/// Since a message can take no time at all, the whole machine is one unit in one shard.
pub(crate) struct UnsharedFabric<M> {
    events: EventQueue<Event>,
    now: Time,
    messages: Slab<Label, (M, Envelope)>,
    /// The arrival that follows the latest notice.
    arrival: Option<(Label, Arrival)>,
    network: Medium,
    memory: Medium,
}

impl<M> UnsharedFabric<M> {
    pub(crate) fn new(
        grid: Grid,
        settings: &Settings,
        latency: Time,
        bandwidth: Bandwidth,
    ) -> Self {
        Self {
            events: EventQueue::new(grid, 1),
            now: Time::ZERO,
            messages: Slab::default(),
            arrival: None,
            network: Medium { latency, bandwidth },
            memory: Medium {
                latency: settings.memory_latency,
                bandwidth: settings.memory_bandwidth,
            },
        }
    }

    /// A time past the limit ends the run, and must not overflow on the way.
    fn schedule(&mut self, at: Time, event: Event) {
        self.events.schedule(at.min(Grid::LATEST), Key::default(), event);
    }
}

impl<M: Copy + Send> Fabric<M> for UnsharedFabric<M> {
    const SHARES: bool = false;

    fn now(&self) -> Time {
        self.now
    }

    fn send(&mut self, at: Time, envelope: &Envelope, message: &M) {
        let label = self.messages.insert((*message, *envelope));
        self.schedule(at, Event::Send(label));
    }

    fn set_timer(&mut self, at: Time, _: Address, timer: TimerId) {
        self.schedule(at, Event::Timer(timer));
    }

    fn open(&mut self, window: WindowId) {
        self.events.open(window);
        self.events.sort();
    }

    #[inline]
    fn next(&mut self) -> Option<Notice> {
        if self.arrival.is_none() {
            let (key, event) = self.events.pop()?;
            self.now = self.events.time_of(key);
            let label = match event {
                Event::Timer(timer) => return Some(Notice::Timer(timer)),
                Event::Send(label) => label,
            };
            let envelope = &self.messages[label].1;
            let medium = if envelope.within_node { self.memory } else { self.network };
            let length = medium.bandwidth.time_for(envelope.bytes);
            let left = Leaving {
                at: envelope.earliest_end.max(self.now + length),
                nic_wait: envelope.held,
                recovery: Time::ZERO,
            };
            self.arrival = Some((
                label,
                Arrival { at: left.at + medium.latency, left, wire: medium.latency + length },
            ));
            if envelope.reports_leaving {
                return Some(Notice::Left(label, left));
            }
        }
        let (label, arrival) = self.arrival.take()?;
        self.messages.remove(label);
        Some(Notice::Arrived(label, arrival))
    }

    fn message(&self, label: Label) -> &M {
        &self.messages[label].0
    }

    fn time_to_leave(&self, _: Address, _: Address, bytes: Bytes) -> Time {
        self.network.bandwidth.time_for(bytes)
    }

    fn slow_down(&mut self, _: Address, _: f64) {}

    fn paced(&self) -> Time {
        Time::ZERO
    }

    fn overloaded(&self) -> Time {
        Time::ZERO
    }

    fn counts(&self) -> Counts {
        Counts::default()
    }

    fn outputs(&mut self) -> Option<&mut Outputs> {
        None
    }

    fn routing_switches(&self) -> &[RoutingSwitch] {
        &[]
    }
}

impl<M: Send> Partition for UnsharedFabric<M> {
    type Mail = ();

    fn next_window(&self) -> WindowId {
        self.events.next_window()
    }

    fn events(&self) -> usize {
        self.events.len()
    }

    fn is_raised(&self) -> bool {
        false
    }

    fn signal(&mut self, _: bool, _: Time) {}
}
