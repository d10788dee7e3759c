//! Windows of simulated time, and what is due in each.

use std::collections::BTreeMap;

use tracewind_workload::Time;

use crate::slab::prefetch;

/// A window's number. Windows lie on a fixed grid from time zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Window(pub(crate) u64);

impl Window {
    pub(crate) const NEVER: Self = Self(u64::MAX);
}

/// An event's place in its window: by router or node, then time, kind and port.
///
/// The time is shifted up against the unit, so that the keys of a window spread evenly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub(super) u64);

impl Key {
    const KIND: u32 = 16;
    const TIME: u32 = 20;
    pub(super) const UNIT: u32 = 42;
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
pub(crate) struct Clock {
    pub(crate) width: Time,
}

impl Clock {
    pub(crate) const WIDEST: Time = Time(1 << (Key::UNIT - Key::TIME));

    pub(crate) fn new(width: Time) -> Self {
        Self { width: width.min(Self::WIDEST) }
    }

    #[inline]
    pub(crate) fn start(self, window: Window) -> Time {
        self.width * window.0
    }

    #[inline]
    pub(crate) fn window(self, time: Time) -> Window {
        Window(time.0 / self.width.0)
    }
}

const WHEEL: u64 = u64::BITS as u64;
/// Enough for a multiplication to divide any time on the wheel exactly.
const RECIPROCAL_BITS: u32 = 56;

/// Unsorted events by window: a wheel for the near future, and a tree beyond.
pub(crate) struct Calendar<T> {
    clock: Clock,
    now: Window,
    start: Time,
    /// The time that the wheel spans.
    horizon: u64,
    reciprocal: u64,
    /// Where in a key the time goes, as a shift and as a factor.
    shift: u32,
    factor: u64,
    wheel: Box<Wheel<T>>,
}

type List<T> = Vec<(Key, T)>;

/// Boxed, so that the compiler knows that to fill it changes nothing else in the calendar.
struct Wheel<T> {
    slots: [List<T>; WHEEL as usize],
    occupied: u64,
    far: BTreeMap<Window, List<T>>,
    first_far: Window,
    /// Emptied lists, the one most likely to be in cache last.
    spare: Vec<List<T>>,
}

impl<T> Wheel<T> {
    /// The list of the window `ahead` of `now`.
    #[cold]
    fn open(&mut self, now: Window, ahead: u64) -> &mut List<T> {
        let window = Window(now.0 + ahead);
        if ahead >= WHEEL {
            self.first_far = self.first_far.min(window);
            return self.far.entry(window).or_insert_with(|| Vec::with_capacity(1));
        }
        let index = (window.0 % WHEEL) as usize;
        if self.occupied & 1 << index == 0 {
            self.occupied |= 1 << index;
            self.slots[index] = self.spare.pop().unwrap_or_default();
        }
        &mut self.slots[index]
    }
}

impl<T> Calendar<T> {
    pub(crate) fn new(clock: Clock) -> Self {
        let shift = Key::UNIT - clock.width.0.next_power_of_two().ilog2();
        let slots = std::array::from_fn(|_| Vec::new());
        Self {
            clock,
            now: Window(0),
            start: Time::ZERO,
            horizon: clock.width.0 * WHEEL,
            reciprocal: (1u64 << RECIPROCAL_BITS).div_ceil(clock.width.0),
            shift,
            factor: 1 << shift,
            wheel: Box::new(Wheel {
                slots,
                occupied: 0,
                far: BTreeMap::new(),
                first_far: Window::NEVER,
                spare: Vec::new(),
            }),
        }
    }

    /// Adds an event, at the start of the present window or later.
    #[inline(always)]
    pub(crate) fn push(&mut self, at: Time, key: Key, event: T) {
        self.push_with(at, key, || event);
    }

    /// The same with an event that is made in its place.
    #[inline(always)]
    pub(crate) fn push_with(&mut self, at: Time, key: Key, event: impl FnOnce() -> T) -> &mut T {
        let wait = at.0 - self.start.0;
        let ahead = wait.wrapping_mul(self.reciprocal) >> RECIPROCAL_BITS;
        let timed = |ahead| Key(key.0 | ((wait - ahead * self.clock.width.0) * self.factor));
        let slot = ((self.now.0 + ahead) % WHEEL) as usize;
        let list = &self.wheel.slots[slot];
        if wait >= self.horizon || list.len() == list.capacity() {
            std::hint::cold_path();
            let ahead = wait / self.clock.width.0;
            return &mut self.wheel.open(self.now, ahead).push_mut((timed(ahead), event())).1;
        }
        // On a large machine the list has left the cache since it last served.
        prefetch(list, list.len() + 8);
        &mut self.wheel.slots[slot].push_mut((timed(ahead), event())).1
    }

    /// Adds an event whose key already has its time in the present window.
    #[inline]
    pub(crate) fn push_now(&mut self, key: Key, event: T) {
        match &mut self.wheel.slots[(self.now.0 % WHEEL) as usize] {
            list if list.capacity() > 0 => list.push((key, event)),
            _ => self.wheel.open(self.now, 0).push((key, event)),
        }
    }

    /// `key` with its time, if that lies in the present window.
    #[inline]
    pub(super) fn key_now(&self, at: Time, key: Key) -> Option<Key> {
        let wait = at.0 - self.start.0;
        (wait < self.clock.width.0).then(|| Key(key.0 | (wait * self.factor)))
    }

    /// The time of one of the present window's events.
    #[inline]
    pub(crate) fn time_of(&self, key: Key) -> Time {
        Time(self.start.0 + ((key.0 & ((1 << Key::UNIT) - 1)) >> self.shift))
    }

    /// The first window that has an event.
    #[inline]
    pub(crate) fn next(&self) -> Window {
        match self.wheel.occupied.rotate_right((self.now.0 % WHEEL) as u32) {
            0 => self.wheel.first_far,
            ahead => {
                Window(self.now.0 + u64::from(ahead.trailing_zeros())).min(self.wheel.first_far)
            }
        }
    }

    /// Whether the present window has an event.
    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.wheel.occupied & 1 << (self.now.0 % WHEEL) != 0 || self.wheel.first_far == self.now
    }

    /// Moves on to `window`, before which nothing may be due.
    #[inline]
    pub(crate) fn advance(&mut self, window: Window) {
        (self.now, self.start) = (window, Time(self.clock.width.0 * window.0));
    }

    /// Replaces `events` with those of the present window.
    #[inline]
    pub(crate) fn take(&mut self, events: &mut List<T>) {
        events.clear();
        let (wheel, index) = (&mut *self.wheel, (self.now.0 % WHEEL) as usize);
        if wheel.occupied & 1 << index != 0 {
            wheel.occupied &= !(1 << index);
            wheel.spare.push(std::mem::replace(events, std::mem::take(&mut wheel.slots[index])));
        }
        if wheel.first_far == self.now {
            events.extend(wheel.far.pop_first().into_iter().flat_map(|(_, list)| list));
            wheel.first_far =
                wheel.far.first_key_value().map_or(Window::NEVER, |(&window, _)| window);
        }
    }
}
