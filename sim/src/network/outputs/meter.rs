//! The time that links spend busy and stalled.

use tracewind_workload::Time;

use super::Outputs;
use crate::network::{PortId, Service, Wire};

/// Which is later cannot be predicted, so it must not become a branch.
#[inline(always)]
fn later(a: Time, b: Time) -> Time {
    // A plain comparison would be seen as a maximum, which loses the hint.
    std::hint::select_unpredictable(a.0.wrapping_sub(b.0) as i64 > 0, a, b)
}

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
    pub(crate) fn row(&self, port: PortId) -> usize {
        if self.per_port_series { port.index() } else { self.wire(port).class as usize }
    }

    /// Puts a granted packet on the link, and returns when it starts and when its last byte, due in at `tail`, has left.
    #[inline(always)]
    pub(crate) fn transmit(
        &mut self,
        port: PortId,
        now: Time,
        tail: Time,
        bytes: u32,
    ) -> (Time, Time) {
        let (Wire { class, pace, .. }, state) = (*self.wire(port), &mut self.ports[port.index()]);
        let (start, length) = (later(state.busy_until, now), pace.packet_time(bytes));
        let end = Time(start.0 + length.0);
        state.busy_until = end;
        state.bytes += u64::from(bytes);
        if end <= self.settled_until {
            self.busy_so_far[class as usize].0 += length.0;
        } else if let Some(series) = &mut self.series {
            let row = if self.per_port_series { port.index() } else { class as usize };
            series.add(row, start, end, |load| &mut load.busy);
        }
        (start, later(end, tail))
    }

    /// Readies the series for a window that begins at `start`.
    #[inline]
    pub(crate) fn open(&mut self, start: Time) {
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
    pub(crate) fn stop(&mut self, end: Time) {
        self.settle();
        for port in (0..self.ports.len() as u32).map(PortId) {
            if self.ports[port.index()].service == Service::Stalled {
                self.end_stall(port, end);
            }
        }
    }

    pub(crate) fn stalled(&self, port: PortId) -> Time {
        self.cold[port.index()].stalled
    }
}
