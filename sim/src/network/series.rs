//! Link load over time, in a fixed number of intervals that widen as the run goes on.

use tracewind_workload::Time;

use crate::Load;

const INTERVALS: usize = 64;

#[derive(Clone)]
pub(crate) struct Series {
    /// An interval is 2^`shift` picoseconds.
    shift: u32,
    rows: Vec<[Load; INTERVALS]>,
}

impl Series {
    pub(crate) fn new(rows: usize) -> Self {
        Self { shift: 10, rows: vec![[Load::default(); INTERVALS]; rows] }
    }

    /// Counts the time from `start` to `end` towards the `part` of a row's load.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        row: usize,
        start: Time,
        end: Time,
        part: fn(&mut Load) -> &mut Time,
    ) {
        let interval = (end.0 >> self.shift) as usize;
        if interval < INTERVALS && (start.0 >> self.shift) as usize == interval {
            part(&mut self.rows[row][interval]).0 += end.0 - start.0;
        } else {
            self.add_across(row, start, end, part);
        }
    }

    #[cold]
    fn add_across(&mut self, row: usize, start: Time, end: Time, part: fn(&mut Load) -> &mut Time) {
        self.cover(end);
        for interval in start.0 >> self.shift..=end.0 >> self.shift {
            let (from, to) = (Time(interval << self.shift), Time(1 << self.shift) * (interval + 1));
            *part(&mut self.rows[row][interval as usize]) += end.min(to) - start.max(from);
        }
    }

    /// Widens the intervals until they reach past `end`.
    pub(crate) fn cover(&mut self, end: Time) {
        let doublings =
            (u64::BITS - (end.0 >> self.shift).leading_zeros()).saturating_sub(INTERVALS.ilog2());
        if doublings == 0 {
            return;
        }
        self.shift += doublings;
        for row in &mut self.rows {
            for (interval, load) in
                std::mem::replace(row, [Load::default(); INTERVALS]).into_iter().enumerate()
            {
                row[interval >> doublings] += load;
            }
        }
    }

    /// The last instant that the intervals cover.
    pub(crate) fn reach(&self) -> Time {
        Time(u64::MAX >> (u64::BITS - INTERVALS.ilog2() - self.shift))
    }

    pub(crate) fn interval(&self) -> Time {
        Time(1 << self.shift)
    }

    pub(crate) fn row(&self, row: usize) -> &[Load] {
        &self.rows[row]
    }
}
