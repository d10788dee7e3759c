//! The event queue. Time is cut into windows, and only the events of the open window are put in order.

mod agenda;
mod wheel;

use tracewind_workload::Time;

use agenda::Agenda;
pub(crate) use wheel::Wheel;

/// A window's number. Windows lie on a fixed grid from time zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WindowId(pub(crate) u64);

impl WindowId {
    pub(crate) const NEVER: Self = Self(u64::MAX);
}

/// An event's place in its window: by unit, then time, kind, port and step.
///
/// A unit is whatever has its events in order of time: a router with its nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    const PORT: u32 = 3;
    const KIND: u32 = 17;
    const TIME: u32 = 20;
    const UNIT: u32 = 42;
    pub(crate) const LAST: Self = Self(u64::MAX);

    #[inline]
    pub(crate) fn new(unit: u32, kind: u8, port: u32) -> Self {
        Self(u64::from(unit) << Self::UNIT | u64::from(port) << Self::PORT).of_kind(kind)
    }

    /// Sets the kind of a key that has kind 0.
    #[inline]
    pub(crate) fn of_kind(self, kind: u8) -> Self {
        Self(self.0 | u64::from(kind) << Self::KIND)
    }

    /// Orders the events of one kind and port, in a key that has step 0.
    #[inline]
    pub(crate) fn at_step(self, step: u8) -> Self {
        Self(self.0 | u64::from(step))
    }

    /// The same in a later unit.
    #[inline]
    pub(crate) fn plus_units(self, units: u32) -> Self {
        Self(self.0 + (u64::from(units) << Self::UNIT))
    }

    #[inline]
    pub(crate) fn unit(self) -> u32 {
        (self.0 >> Self::UNIT) as u32
    }

    #[inline]
    pub(crate) fn port(self) -> u32 {
        (self.0 as u32 & ((1 << Self::KIND) - 1)) >> Self::PORT
    }
}

/// Maps times to windows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub(crate) width: Time,
    /// Multiplying by this and shifting divides exactly by the width, for times below 2⁶³ ps.
    reciprocal: u64,
    shift: u32,
}

impl Grid {
    pub(crate) const WIDEST: Time = Time(1 << (Key::UNIT - Key::TIME));
    /// Whatever is later than this is dated to it. It is past the limit of a run.
    pub(crate) const LATEST: Time = Time(Time::LIMIT.0 + Time::LIMIT.0 / 2);

    pub(crate) fn new(width: Time) -> Self {
        let width = width.min(Self::WIDEST);
        let shift = width.0.next_power_of_two().ilog2();
        Self { width, reciprocal: (1u128 << (63 + shift)).div_ceil(width.0.into()) as u64, shift }
    }

    #[inline]
    pub(crate) fn start(self, window: WindowId) -> Time {
        self.width * window.0
    }

    #[inline]
    pub(crate) fn end(self, window: WindowId) -> Time {
        self.start(window) + self.width
    }

    #[inline]
    pub(crate) fn window(self, time: Time) -> WindowId {
        WindowId(time.0 / self.width.0)
    }

    /// The same for a time that is not far past [`LATEST`](Self::LATEST).
    #[inline(always)]
    pub(crate) fn locate(self, time: Time) -> WindowId {
        WindowId(
            ((u128::from(time.0 << 1) * u128::from(self.reciprocal)) >> 64) as u64 >> self.shift,
        )
    }
}

/// A window's events come in the order of their keys.
///
/// Events with equal keys keep the order in which they were made. They always come from one router,
/// so that order is the same however the machine is shared among threads.
pub(crate) struct EventQueue<E> {
    grid: Grid,
    /// Those of the latest window that was opened. The end is zero before the first.
    start: Time,
    end: Time,
    /// Shifts a time up against the unit, so that the keys of a window spread evenly.
    shift: u32,
    wheel: Wheel<(Key, E)>,
    agenda: Agenda<E>,
}

impl<E: Copy> EventQueue<E> {
    pub(crate) fn new(grid: Grid, units: u32) -> Self {
        Self {
            grid,
            start: Time::ZERO,
            end: Time::ZERO,
            shift: Key::UNIT - grid.width.0.next_power_of_two().ilog2(),
            wheel: Wheel::new(),
            agenda: Agenda::new(Key::new(units.max(1), 0, 0)),
        }
    }

    #[inline(always)]
    pub(crate) fn locate(&self, at: Time) -> WindowId {
        self.grid.locate(at)
    }

    #[inline(always)]
    fn timed(&self, key: Key, offset: u64) -> Key {
        Key(key.0 | offset << self.shift)
    }

    /// Adds an event of a later window than the open one.
    #[inline(always)]
    pub(crate) fn schedule_later(&mut self, at: Time, key: Key, event: E) {
        let window = self.locate(at);
        self.wheel.push(window, (self.timed(key, at.0 - window.0 * self.grid.width.0), event));
    }

    /// Adds an event. One within the open window must not belong before the present one.
    #[inline(always)]
    pub(crate) fn schedule(&mut self, at: Time, key: Key, event: E) {
        if at < self.end {
            self.agenda.push_late(self.key_at(at, key), event);
        } else {
            self.schedule_later(at, key, event);
        }
    }

    /// `key` with a time of the open window.
    #[inline(always)]
    fn key_at(&self, at: Time, key: Key) -> Key {
        self.timed(key, at.0 - self.start.0)
    }

    /// The first window that has an event.
    #[inline(always)]
    pub(crate) fn next_window(&self) -> WindowId {
        self.wheel.next()
    }

    /// Moves on to `window`, before which nothing may be due. [`sort`](Self::sort) has to follow.
    #[inline(always)]
    pub(crate) fn open(&mut self, window: WindowId) {
        self.start = Time(self.grid.width.0 * window.0);
        self.end = Time(self.start.0 + self.grid.width.0);
        self.wheel.take(window, self.agenda.list());
    }

    /// Adds an event before the open window is sorted.
    #[inline(always)]
    pub(crate) fn add(&mut self, at: Time, key: Key, event: E) {
        if at < self.end {
            let key = self.key_at(at, key);
            self.agenda.list().push((key, event));
        } else {
            self.schedule_later(at, key, event);
        }
    }

    #[inline(always)]
    pub(crate) fn sort(&mut self) {
        self.agenda.sort();
    }

    /// The open window's next event.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Key, E)> {
        self.agenda.pop()
    }

    /// Most of the events that the open window has left, for fetching their memory.
    #[inline(always)]
    pub(crate) fn upcoming(&self) -> &[(Key, E)] {
        self.agenda.upcoming()
    }

    /// The time of one of the open window's events.
    #[inline(always)]
    pub(crate) fn time_of(&self, key: Key) -> Time {
        Time(self.start.0 + ((key.0 & ((1 << Key::UNIT) - 1)) >> self.shift))
    }

    #[inline]
    pub(crate) fn start(&self) -> Time {
        self.start
    }

    #[inline]
    pub(crate) fn end(&self) -> Time {
        self.end
    }

    /// The events that the open window began with.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.agenda.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn events_of_a_unit_come_by_window_then_time_and_ties_in_the_order_made(
            width in 1..300_000u64,
            events in prop::collection::vec((any::<u64>(), 2..60u32, 0..5u32), 1..300),
        ) {
            let grid = Grid::new(Time(width));
            let mut queue = EventQueue::new(grid, 5);
            let mut expected = Vec::new();
            for (number, (bits, shift, unit)) in events.into_iter().enumerate() {
                let at = Time(bits >> shift);
                queue.schedule(at, Key::new(unit, 0, 0), number);
                expected.push((grid.window(at), unit, at, number));
            }
            expected.sort_unstable();
            let mut popped = Vec::new();
            while let window = queue.next_window() && window != WindowId::NEVER {
                queue.open(window);
                queue.sort();
                while let Some((key, number)) = queue.pop() {
                    popped.push((window, key.unit(), queue.time_of(key), number));
                }
            }
            popped.sort_by_key(|&(window, unit, ..)| (window, unit));
            prop_assert_eq!(popped, expected);
        }
    }
}
