//! Windows of simulated time, and what is due in each.

use std::collections::BTreeMap;

use strength_reduce::StrengthReducedU64;
use tracewind_workload::Time;

/// A window's number. Windows lie on a fixed grid from time zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Window(pub(crate) u64);

impl Window {
    pub(crate) const NEVER: Self = Self(u64::MAX);
}

/// An event's place in its window: by router or node, then time, kind and port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    const KIND: u32 = 16;
    const OFFSET: u32 = 20;
    const UNIT: u32 = 42;
    pub(crate) const LAST: Self = Self(u64::MAX);

    /// `unit` is a router or a node, numbered within its shard.
    #[inline]
    pub(crate) fn new(unit: u32, port: u32) -> Self {
        Self(u64::from(unit) << Self::UNIT | u64::from(port))
    }

    #[inline]
    pub(crate) fn of_kind(self, kind: u8) -> Self {
        Self(self.0 | u64::from(kind) << Self::KIND)
    }

    #[inline]
    pub(crate) fn unit(self) -> u32 {
        (self.0 >> Self::UNIT) as u32
    }

    /// The time since the window's start.
    #[inline]
    pub(crate) fn offset(self) -> u64 {
        self.0 >> Self::OFFSET & (Clock::WIDEST.0 - 1)
    }

    #[inline]
    pub(crate) fn kind(self) -> u8 {
        (self.0 >> Self::KIND & 0xf) as u8
    }

    #[inline]
    pub(crate) fn port(self) -> u32 {
        self.0 as u16 as u32
    }
}

/// Maps times to windows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock(StrengthReducedU64);

impl Clock {
    pub(crate) const WIDEST: Time = Time(1 << (Key::UNIT - Key::OFFSET));

    pub(crate) fn new(width: Time) -> Self {
        Self(StrengthReducedU64::new(width.min(Self::WIDEST).0))
    }

    #[inline]
    pub(crate) fn width(self) -> Time {
        Time(self.0.get())
    }

    #[inline]
    pub(crate) fn start(self, window: Window) -> Time {
        self.width() * window.0
    }

    /// The window that holds `time`, and `key` completed with the place in it.
    #[inline]
    pub(crate) fn locate(self, time: Time, key: Key) -> (Window, Key) {
        let (window, offset) = StrengthReducedU64::div_rem(time.0, self.0);
        (Window(window), Key(key.0 | offset << Key::OFFSET))
    }
}

const WHEEL: usize = u64::BITS as usize;

/// Unsorted events by window: a wheel for the near future, and a tree beyond.
pub(crate) struct Calendar<T> {
    now: Window,
    wheel: [Vec<T>; WHEEL],
    occupied: u64,
    far: BTreeMap<Window, Vec<T>>,
    first_far: Window,
    /// Emptied lists, the one most likely to be in cache last.
    spare: Vec<Vec<T>>,
}

impl<T> Default for Calendar<T> {
    fn default() -> Self {
        Self {
            now: Window(0),
            wheel: std::array::from_fn(|_| Vec::new()),
            occupied: 0,
            far: BTreeMap::new(),
            first_far: Window::NEVER,
            spare: Vec::new(),
        }
    }
}

impl<T> Calendar<T> {
    #[inline(always)]
    pub(crate) fn push(&mut self, window: Window, event: T) {
        debug_assert!(window >= self.now);
        let slot = &mut self.wheel[window.0 as usize % WHEEL];
        if window.0 - self.now.0 < WHEEL as u64 && slot.len() < slot.capacity() {
            slot.push(event);
        } else {
            self.open(window).push(event);
        }
    }

    #[cold]
    fn open(&mut self, window: Window) -> &mut Vec<T> {
        if window.0 - self.now.0 >= WHEEL as u64 {
            self.first_far = self.first_far.min(window);
            return self.far.entry(window).or_default();
        }
        let index = window.0 as usize % WHEEL;
        if self.occupied & 1 << index == 0 {
            self.occupied |= 1 << index;
            self.wheel[index] = self.spare.pop().unwrap_or_default();
        }
        &mut self.wheel[index]
    }

    /// The first window that has an event.
    #[inline]
    pub(crate) fn next(&self) -> Window {
        match self.occupied.rotate_right((self.now.0 % WHEEL as u64) as u32) {
            0 => self.first_far,
            ahead => Window(self.now.0 + u64::from(ahead.trailing_zeros())).min(self.first_far),
        }
    }

    /// Moves on to `window`, before which nothing may be due.
    #[inline]
    pub(crate) fn advance(&mut self, window: Window) {
        self.now = window;
    }

    /// Replaces `events` with those of the present window.
    #[inline]
    pub(crate) fn take(&mut self, events: &mut Vec<T>) {
        events.clear();
        let index = self.now.0 as usize % WHEEL;
        if self.occupied & 1 << index != 0 {
            self.occupied &= !(1 << index);
            self.spare.push(std::mem::replace(events, std::mem::take(&mut self.wheel[index])));
        }
        if self.first_far == self.now {
            events.extend(self.far.remove(&self.now).into_iter().flatten());
            self.first_far =
                self.far.first_key_value().map_or(Window::NEVER, |(&window, _)| window);
        }
    }
}
