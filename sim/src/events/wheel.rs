//! A hierarchical timing wheel: unsorted entries by window.

use super::WindowId;

const BITS: u32 = 6;
const SLOTS: usize = 1 << BITS;
/// A list with more room than this is lent to whichever slot fills next, so that it stays in the cache.
const SMALL: usize = 32;

/// An entry lies at the level of the highest digit in which its window differs from the present one.
pub(crate) struct Wheel<T> {
    now: u64,
    /// A bit for each slot of `near` that has entries.
    occupied: u64,
    first_far: WindowId,
    near: Box<[Vec<T>; SLOTS]>,
    /// The levels from 1 up.
    far: Vec<Level<T>>,
    spare: Vec<Vec<T>>,
}

struct Level<T> {
    occupied: u64,
    slots: [Vec<(WindowId, T)>; SLOTS],
    /// Per occupied slot, its first window.
    firsts: [WindowId; SLOTS],
}

impl<T: Copy> Wheel<T> {
    pub(crate) fn new() -> Self {
        Self {
            now: 0,
            occupied: 0,
            first_far: WindowId::NEVER,
            near: Box::new(std::array::from_fn(|_| Vec::new())),
            far: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// Adds an entry to a window that has not been taken. No call takes the entry, so it stays in registers.
    #[inline(always)]
    pub(crate) fn push(&mut self, window: WindowId, entry: T) {
        if window.0 ^ self.now >= SLOTS as u64 {
            return self.far_list(window).push((window, entry));
        }
        let slot = window.0 as usize % SLOTS;
        self.occupied |= 1 << slot;
        let list = &mut self.near[slot];
        while list.len() == list.capacity() {
            Self::make_room(list, &mut self.spare);
        }
        list.push(entry);
    }

    #[cold]
    fn make_room(list: &mut Vec<T>, spare: &mut Vec<Vec<T>>) {
        if let Some(mut large) = spare.pop_if(|_| list.len() <= SMALL) {
            large.append(list);
            *list = large;
        }
        list.reserve(1);
    }

    /// The level above `near`, and the slot there, of a window that does not belong in `near`.
    #[inline]
    fn place(&self, window: WindowId) -> (usize, usize) {
        let level = (window.0 ^ self.now).ilog2() / BITS;
        (level as usize - 1, (window.0 >> (level * BITS)) as usize % SLOTS)
    }

    #[inline(never)]
    fn far_list(&mut self, window: WindowId) -> &mut Vec<(WindowId, T)> {
        let (level, slot) = self.place(window);
        while self.far.len() <= level {
            let slots = std::array::from_fn(|_| Vec::new());
            self.far.push(Level { occupied: 0, slots, firsts: [WindowId::NEVER; SLOTS] });
        }
        let level = &mut self.far[level];
        level.occupied |= 1 << slot;
        level.firsts[slot] = level.firsts[slot].min(window);
        self.first_far = self.first_far.min(window);
        &mut level.slots[slot]
    }

    /// The first window that has an entry.
    #[inline(always)]
    pub(crate) fn next(&self) -> WindowId {
        let near = self.now & !(SLOTS as u64 - 1) | u64::from(self.occupied.trailing_zeros());
        if self.occupied == 0 { self.first_far } else { WindowId(near) }
    }

    /// Moves on to `window`, before which nothing may be due.
    #[inline(always)]
    pub(crate) fn advance(&mut self, window: WindowId) {
        if window.0 ^ self.now >= SLOTS as u64 && self.first_far != WindowId::NEVER {
            self.cascade(window);
        }
        self.now = window.0;
    }

    /// The same, and replaces `entries` with those of the window.
    #[inline(always)]
    pub(crate) fn take(&mut self, window: WindowId, entries: &mut Vec<T>) {
        self.advance(window);
        let slot = window.0 as usize % SLOTS;
        entries.clear();
        if self.occupied & 1 << slot == 0 {
            return;
        }
        self.occupied &= !(1 << slot);
        if entries.capacity() > SMALL {
            self.spare.push(std::mem::take(entries));
        }
        std::mem::swap(entries, &mut self.near[slot]);
    }

    /// The same, and hands those to `each`.
    #[inline(always)]
    pub(crate) fn drain(&mut self, window: WindowId, each: impl FnMut(&T)) {
        self.advance(window);
        let slot = window.0 as usize % SLOTS;
        self.occupied &= !(1 << slot);
        let list = &mut self.near[slot];
        list.iter().for_each(each);
        list.clear();
        if list.capacity() > SMALL {
            self.spare.push(std::mem::take(list));
        }
    }

    /// Spreads over the lower levels the slot that `window` lies in.
    #[inline(never)]
    fn cascade(&mut self, window: WindowId) {
        let (level, slot) = self.place(window);
        self.now = window.0;
        let Some(own) = self.far.get_mut(level).filter(|level| level.occupied & 1 << slot != 0)
        else {
            return;
        };
        own.occupied &= !(1 << slot);
        own.firsts[slot] = WindowId::NEVER;
        let mut entries = std::mem::take(&mut own.slots[slot]);
        entries.drain(..).for_each(|(window, entry)| self.push(window, entry));
        if entries.capacity() <= 8 * SMALL {
            self.far[level].slots[slot] = entries;
        }
        let lowest = self.far.iter().find(|level| level.occupied != 0);
        self.first_far = lowest.map_or(WindowId::NEVER, |level| {
            level.firsts[level.occupied.trailing_zeros() as usize]
        });
    }
}
