//! The time that links spend busy and stalled.

use tracewind_workload::Time;

use super::Outputs;
use crate::network::port::{Port, later};
use crate::network::{PortId, Service};

impl Outputs {
    pub(super) fn end_stall(&mut self, port: PortId, now: Time) {
        let row = self.row(port);
        let cold = &mut self.cold[port.index()];
        self.ports[port.index()].service = Service::OnDemand;
        if now > cold.stalled_since {
            cold.stalled += now - cold.stalled_since;
            if let Some(series) = &mut self.series {
                series.add(row, cold.stalled_since, now, |load| &mut load.stalled);
            }
        }
    }

    /// The row of [`series`](Self::series) that counts a port.
    #[inline]
    fn row(&self, port: PortId) -> usize {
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
        } else if let Some(series) = &mut self.series {
            let row = if self.per_port_series { id.index() } else { port.class as usize };
            series.add(row, start, end, |load| &mut load.busy);
        }
        (port, start, length)
    }

    /// Readies the series for a window that begins at `start`.
    #[inline]
    pub(in crate::network) fn open(&mut self, start: Time) {
        if start >= self.settled_until && !self.per_port_series {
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
        for port in (0..self.ports.len() as u32).map(PortId) {
            if self.ports[port.index()].service == Service::Stalled {
                self.end_stall(port, end);
            }
        }
    }
}
