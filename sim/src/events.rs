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
    reciprocal: u64,
}

impl Grid {
    pub(crate) const WIDEST: Time = Time(1 << (Key::UNIT - Key::TIME));
    /// Enough for a multiplication to divide exactly by the width, up to `NEAR` windows.
    const RECIPROCAL_BITS: u32 = 56;
    const NEAR: u64 = 64;

    pub(crate) fn new(width: Time) -> Self {
        let width = width.min(Self::WIDEST);
        Self { width, reciprocal: (1u64 << Self::RECIPROCAL_BITS).div_ceil(width.0) }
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

    /// The whole windows in `span`, and what is left.
    #[inline(always)]
    fn divide(self, span: u64) -> (u64, u32) {
        let windows = if span < Self::NEAR * self.width.0 {
            (span * self.reciprocal) >> Self::RECIPROCAL_BITS
        } else {
            span / self.width.0
        };
        (windows, (span - windows * self.width.0) as u32)
    }
}

/// Events with equal keys keep the order in which they were made. They always come from one unit, so
/// that order is the same however the machine is shared among threads.
pub(crate) struct EventQueue<E> {
    grid: Grid,
    /// The latest window that was opened.
    window: WindowId,
    start: Time,
    /// Its end; zero before the first.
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
            window: WindowId(0),
            start: Time::ZERO,
            end: Time::ZERO,
            shift: Key::UNIT - grid.width.0.next_power_of_two().ilog2(),
            wheel: Wheel::new(),
            agenda: Agenda::new(Key::new(units.max(1), 0, 0)),
        }
    }

    /// The window of a time that is not before the open one, and the picoseconds into it.
    #[inline(always)]
    pub(crate) fn locate(&self, at: Time) -> (WindowId, u32) {
        let (windows, offset) = self.grid.divide(at.0 - self.start.0);
        (WindowId(self.window.0 + windows), offset)
    }

    #[inline(always)]
    fn timed(&self, key: Key, offset: u64) -> Key {
        Key(key.0 | offset << self.shift)
    }

    /// Adds an event of a later window than the open one.
    #[inline(always)]
    pub(crate) fn schedule_later(&mut self, at: Time, key: Key, event: E) {
        let (window, offset) = self.locate(at);
        self.wheel.push(window, (self.timed(key, offset.into()), event));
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

    /// Makes an event of the present instant and unit the very next.
    #[inline(always)]
    pub(crate) fn schedule_next(&mut self, now: Time, key: Key, event: E) {
        let key = self.key_at(now, key);
        if !self.agenda.push_next(key, event) {
            self.agenda.push_late(key, event);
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
        self.window = window;
        self.start = Time(self.grid.width.0 * window.0);
        self.end = Time(self.start.0 + self.grid.width.0);
        self.wheel.take(window, self.agenda.list());
    }

    /// Adds an event, so many picoseconds into the open window, before that is sorted.
    #[inline]
    pub(crate) fn add(&mut self, offset: u32, key: Key, event: E) {
        let key = self.timed(key, offset.into());
        self.agenda.list().push((key, event));
    }

    #[inline(always)]
    pub(crate) fn sort(&mut self) {
        self.agenda.sort();
    }

    /// The open window's next event.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Key, E)> {
        let event = self.peek()?;
        self.pass();
        Some(event)
    }

    /// The same, which stays the next until it is [passed](Self::pass).
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Option<(Key, E)> {
        self.agenda.peek()
    }

    #[inline(always)]
    pub(crate) fn pass(&mut self) {
        self.agenda.pass();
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
        fn events_come_by_window_then_unit_then_time_and_ties_in_the_order_made(
            width in 1..300_000u64,
            events in prop::collection::vec((any::<u64>(), 4..60u32, 0..5u32), 1..300),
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
            prop_assert_eq!(popped, expected);
        }
    }
}
