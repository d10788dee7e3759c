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
    /// The first intervals are longer than `least`, since most time on a link should fall within one.
    pub(crate) fn new(rows: usize, least: Time) -> Self {
        Self { shift: least.0.max(1).ilog2() + 1, rows: vec![[Load::default(); INTERVALS]; rows] }
    }

    /// The end of the interval that holds `time`.
    pub(crate) fn interval_end(&mut self, time: Time) -> Time {
        self.cover(time);
        Time(((time.0 >> self.shift) + 1) << self.shift)
    }

    /// A row's load in the interval that holds `time`, which is covered.
    pub(crate) fn at(&mut self, row: usize, time: Time) -> &mut Load {
        &mut self.rows[row][(time.0 >> self.shift) as usize]
    }

    /// Counts the time from `start` to `end` towards the `part` of a row's load.
    #[inline(never)]
    pub(crate) fn add(
        &mut self,
        row: usize,
        start: Time,
        end: Time,
        part: impl Fn(&mut Load) -> &mut Time,
    ) {
        self.overlap(row, start, end, |load, time| *part(load) += time);
    }

    /// Adds a load to a row, evenly over the time from `start` to `end`.
    pub(crate) fn spread(&mut self, row: usize, start: Time, end: Time, whole: Load) {
        let part = |time: Time| {
            let share = time.0 as f64 / (end - start).0 as f64;
            Load { busy: whole.busy.scaled(share), stalled: whole.stalled.scaled(share) }
        };
        self.cover(end);
        let (interval, usual) = (self.interval(), part(self.interval()));
        self.overlap(row, start, end, |load, time| {
            *load += if time == interval { usual } else { part(time) };
        });
    }

    /// Visits each interval of a row with the part of a span that lies in it.
    #[inline(always)]
    fn overlap(&mut self, row: usize, start: Time, end: Time, visit: impl Fn(&mut Load, Time)) {
        self.cover(end);
        for interval in start.0 >> self.shift..=end.0 >> self.shift {
            let (from, to) = (Time(interval << self.shift), Time(1 << self.shift) * (interval + 1));
            visit(&mut self.rows[row][interval as usize], end.min(to) - start.max(from));
        }
    }

    /// Widens the intervals until they reach past `end`.
    #[inline]
    pub(crate) fn cover(&mut self, end: Time) {
        let doublings =
            (u64::BITS - (end.0 >> self.shift).leading_zeros()).saturating_sub(INTERVALS.ilog2());
        if doublings > 0 {
            self.widen(doublings);
        }
    }

    #[cold]
    fn widen(&mut self, doublings: u32) {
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
