//! A pool whose released entries are kept whole, so that the buffers in them serve again.

use std::ops::{Index, IndexMut};

/// No entry.
pub(crate) const NONE: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Slab<T> {
    entries: Vec<T>,
    free: Vec<u32>,
}

impl<T: Default> Slab<T> {
    /// An entry as it was last left.
    #[inline]
    pub(crate) fn reuse(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.entries.push(T::default());
            self.entries.len() as u32 - 1
        })
    }

    #[inline]
    pub(crate) fn insert(&mut self, entry: T) -> u32 {
        let id = self.reuse();
        self[id] = entry;
        id
    }

    #[inline]
    pub(crate) fn prefetch(&self, id: u32) {
        prefetch(&self.entries, id as usize);
    }

    /// The most entries that have been in use at once.
    #[inline]
    pub(crate) fn peak(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub(crate) fn release(&mut self, id: u32) {
        self.free.push(id);
    }
}

/// Asks the cache for every line of an entry, which need not exist.
#[inline(always)]
pub(crate) fn prefetch<T>(entries: &[T], index: usize) {
    // A large entry that is not aligned to lines reaches into one more.
    let lines =
        size_of::<T>().div_ceil(64) + usize::from(size_of::<T>() > 64 && align_of::<T>() < 64);
    for line in 0..lines {
        let line = entries.as_ptr().wrapping_add(index).cast::<u8>().wrapping_add(64 * line);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is a hint that never faults, whatever the address, and every x86-64 has it.
        // It doubles the speed on machines of many thousand nodes.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = line;
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.entries[id as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.entries[id as usize]
    }
}
