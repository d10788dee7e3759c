//! The time that links spend busy and stalled.

use tracewind_workload::Time;

use super::Outputs;
use crate::Load;
use crate::network::port::{Port, later};
use crate::network::{PortId, Service};

impl Outputs {
    /// Notes that all that waits for a port lacks credits.
    #[inline]
    pub(crate) fn stall(&mut self, port: PortId, now: Time) {
        let state = &mut self.ports[port.index()];
        if state.service == Service::OnDemand {
            state.service = Service::Stalled;
            self.cold[port.index()].stalled_since = state.busy_until.max(now);
        }
    }

    pub(crate) fn end_stall(&mut self, port: PortId, now: Time) {
        let (row, skipped) = (self.row(port), self.skipped());
        let cold = &mut self.cold[port.index()];
        self.ports[port.index()].service = Service::OnDemand;
        if now > cold.stalled_since {
            cold.stalled += now - cold.stalled_since;
            if let Some(series) = &mut self.series {
                series.add(row, cold.stalled_since + skipped, now + skipped, |load| {
                    &mut load.stalled
                });
            }
            if let Some(samples) = &mut self.samples {
                samples.add_stall(port, now - cold.stalled_since);
            }
        }
    }

    /// When the oldest stall began that is still going on.
    pub(crate) fn oldest_stall(&self) -> Option<Time> {
        let stalled =
            self.ports.iter().zip(&self.cold).filter(|(port, _)| port.service == Service::Stalled);
        stalled.map(|(_, cold)| cold.stalled_since + self.skipped()).min()
    }

    /// The row of [`series`](Self::series) that counts a port.
    #[inline]
    pub(super) fn row(&self, port: PortId) -> usize {
        if self.per_port_series { port.index() } else { self.ports[port.index()].class as usize }
    }

    /// Puts a granted packet on the link. Returns the port, when the packet starts, and how long it takes.
    #[inline(always)]
    pub(crate) fn transmit(
        &mut self,
        id: PortId,
        now: Time,
        bytes: u32,
    ) -> (&mut Port, Time, Time) {
        let port = &mut self.ports[id.index()];
        let (start, length) = (later(port.busy_until, now), port.pace.packet_time(bytes));
        let end = Time(start.0 + length.0);
        port.busy_until = end;
        port.bytes += u64::from(bytes);
        if end <= self.settled_until {
            self.busy_so_far[port.class as usize].0 += length.0;
            return (&mut self.ports[id.index()], start, length);
        }
        (self.count_busy(id, start, end), start, length)
    }

    /// Counts time on a link that cannot be summed with that of its class.
    #[inline(never)]
    fn count_busy(&mut self, id: PortId, start: Time, end: Time) -> &mut Port {
        let (row, skipped) = (self.row(id), self.skipped());
        if let Some(series) = &mut self.series {
            series.add(row, start + skipped, end + skipped, |load| &mut load.busy);
        }
        if let Some(samples) = &mut self.samples {
            samples.add_busy(id, start, end - start);
        }
        &mut self.ports[id.index()]
    }

    /// Counts bytes that no packet has carried, evenly over a span that is dated as the series are.
    pub(crate) fn carry(&mut self, id: PortId, bytes: u64, start: Time, end: Time) {
        let (row, port) = (self.row(id), &mut self.ports[id.index()]);
        port.bytes += bytes;
        if let Some(series) = self.series.as_mut().filter(|_| end > start) {
            let load = Load { busy: port.pace.time_for(bytes), stalled: Time::ZERO };
            series.spread(row, start, end, load);
        }
    }

    /// How far the nodes' clock, which the series follow, is ahead of that of the ports.
    fn skipped(&self) -> Time {
        self.samples.as_ref().map_or(Time::ZERO, |samples| samples.skipped)
    }

    /// Readies the series for a window that begins at `start`.
    #[inline]
    pub(in crate::network) fn open(&mut self, start: Time) {
        if start >= self.settled_until && !self.per_port_series && self.samples.is_none() {
            self.settle();
            self.settled_until =
                self.series.as_mut().map_or(Time(u64::MAX), |series| series.interval_end(start));
        }
    }

    fn settle(&mut self) {
        for (row, busy) in std::mem::take(&mut self.busy_so_far).into_iter().enumerate() {
            let series = self.series.iter_mut().filter(|_| busy > Time::ZERO);
            series.for_each(|series| series.at(row, self.settled_until - Time(1)).busy += busy);
        }
    }

    /// Ends the stalls that are still going on when the run stops.
    pub(in crate::network) fn stop(&mut self, end: Time) {
        self.settle();
        let skipped = self.skipped();
        for port in (0..self.ports.len() as u32).map(PortId) {
            if self.ports[port.index()].service == Service::Stalled {
                self.end_stall(port, end - skipped);
            }
            self.ports[port.index()].busy_until += skipped;
        }
    }
}
