//! A pool of entries with typed ids. Released entries are kept whole, so that the buffers in them serve again.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use tracewind_workload::hints::{prefetch, use_huge_pages};

/// A number that indexes an array.
pub(crate) trait Id: Copy + From<u32> + Into<u32> {}

impl<I: Copy + From<u32> + Into<u32>> Id for I {}

/// An `Option` of an id in four bytes, for large tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Maybe<I>(u32, PhantomData<I>);

impl<I: Id> Maybe<I> {
    pub(crate) const NONE: Self = Self(u32::MAX, PhantomData);

    #[inline]
    pub(crate) fn some(id: I) -> Self {
        Self(id.into(), PhantomData)
    }

    #[inline]
    pub(crate) fn get(self) -> Option<I> {
        (self.0 != u32::MAX).then(|| self.0.into())
    }

    /// The id, or else `other`, without a branch.
    #[inline]
    pub(crate) fn or(self, other: I) -> I {
        std::hint::select_unpredictable(self.0 == u32::MAX, other.into(), self.0).into()
    }
}

impl<I: Id> From<Option<I>> for Maybe<I> {
    #[inline]
    fn from(id: Option<I>) -> Self {
        id.map_or(Self::NONE, Self::some)
    }
}

impl<I: Id> Default for Maybe<I> {
    fn default() -> Self {
        Self::NONE
    }
}

pub(crate) struct Slab<I, T> {
    entries: Vec<T>,
    free: Vec<I>,
}

impl<I, T> Default for Slab<I, T> {
    fn default() -> Self {
        Self { entries: Vec::new(), free: Vec::new() }
    }
}

impl<I: Id, T> Slab<I, T> {
    /// An entry as it was last left, or a `new` one.
    #[inline(always)]
    pub(crate) fn reuse(&mut self, new: impl FnOnce() -> T) -> I {
        self.free.pop().unwrap_or_else(|| self.append(new()))
    }

    #[inline(never)]
    fn append(&mut self, entry: T) -> I {
        if self.entries.len() == self.entries.capacity() {
            self.entries.reserve(1);
            use_huge_pages(&self.entries);
        }
        self.entries.push(entry);
        I::from(self.entries.len() as u32 - 1)
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, entry: T) -> I {
        let Some(id) = self.free.pop() else { return self.append(entry) };
        self[id] = entry;
        id
    }

    /// The entry stays readable until the next insertion.
    #[inline(always)]
    pub(crate) fn remove(&mut self, id: I) -> &T {
        self.free.push(id);
        &self[id]
    }

    /// The entries, released ones too.
    pub(crate) fn all(&self) -> &[T] {
        &self.entries
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, id: I) {
        prefetch(&self.entries, id.into() as usize);
    }
}

impl<I: Id, T> Index<I> for Slab<I, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: I) -> &T {
        &self.entries[id.into() as usize]
    }
}

impl<I: Id, T> IndexMut<I> for Slab<I, T> {
    #[inline(always)]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.entries[id.into() as usize]
    }
}
