//! A small map from operations to a state and an instant, for those that are under way.
//!
//! Their numbers are nearly consecutive, so the low bits serve as the hash, and neighbours share cache lines.

use crate::ids::OpId;

const NONE: u32 = u32::MAX;

struct Entry<S> {
    op: OpId,
    /// The next entry of the same bucket, or the next free one.
    next: u32,
    state: S,
}

pub(super) struct OpTable<S, I> {
    /// Per bucket, its first entry. Their number is a power of two, or zero.
    buckets: Vec<u32>,
    entries: Vec<Entry<S>>,
    /// By entry. They are large, and a search does not need them.
    instants: Vec<I>,
    first_free: u32,
}

impl<S, I> Default for OpTable<S, I> {
    fn default() -> Self {
        Self { buckets: Vec::new(), entries: Vec::new(), instants: Vec::new(), first_free: NONE }
    }
}

/// Where a value is, until it is removed.
#[derive(Clone, Copy)]
pub(super) struct Place {
    entry: u32,
    before: u32,
}

impl<S: Copy, I: Copy> OpTable<S, I> {
    #[inline]
    fn bucket(&self, op: OpId) -> usize {
        // The higher bits part operations that lie a power of two apart.
        (op.index() + (op.index() >> 7)) & self.buckets.len().wrapping_sub(1)
    }

    #[inline]
    pub(super) fn find(&self, op: OpId) -> Option<Place> {
        let mut place = Place { entry: *self.buckets.get(self.bucket(op))?, before: NONE };
        loop {
            let entry = self.entries.get(place.entry as usize)?;
            if entry.op == op {
                return Some(place);
            }
            place = Place { entry: entry.next, before: place.entry };
        }
    }

    #[inline]
    pub(super) fn state(&self, place: Place) -> S {
        self.entries[place.entry as usize].state
    }

    #[inline]
    pub(super) fn instant(&self, place: Place) -> &I {
        &self.instants[place.entry as usize]
    }

    #[inline]
    pub(super) fn set_state(&mut self, place: Place, state: S) {
        self.entries[place.entry as usize].state = state;
    }

    #[inline]
    pub(super) fn set(&mut self, place: Place, state: S, instant: &I) {
        self.set_state(place, state);
        self.instants[place.entry as usize] = *instant;
    }

    /// Adds an operation that is not in the table.
    #[inline(always)]
    pub(super) fn insert(&mut self, op: OpId, state: S, instant: &I) {
        if self.first_free == NONE {
            self.add_entry(op, state, instant);
        }
        let (bucket, place) = (self.bucket(op), self.first_free);
        let next = std::mem::replace(&mut self.buckets[bucket], place);
        self.first_free =
            std::mem::replace(&mut self.entries[place as usize], Entry { op, next, state }).next;
        self.instants[place as usize] = *instant;
    }

    /// Adds a free entry where there is none.
    #[cold]
    fn add_entry(&mut self, op: OpId, state: S, instant: &I) {
        if 2 * self.entries.len() >= self.buckets.len() {
            self.grow();
        }
        self.first_free = self.entries.len() as u32;
        self.entries.push(Entry { op, next: NONE, state });
        self.instants.push(*instant);
    }

    /// The instant stays readable until the next insertion.
    #[inline]
    pub(super) fn remove(&mut self, place: Place) -> &I {
        let Entry { op, next, .. } = self.entries[place.entry as usize];
        let bucket = self.bucket(op);
        match self.entries.get_mut(place.before as usize) {
            Some(before) => before.next = next,
            None => self.buckets[bucket] = next,
        }
        self.entries[place.entry as usize].next =
            std::mem::replace(&mut self.first_free, place.entry);
        self.instant(place)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (OpId, S)> {
        let entry = |index: u32| self.entries.get(index as usize);
        let chain =
            move |&first: &u32| std::iter::successors(entry(first), move |it| entry(it.next));
        self.buckets.iter().flat_map(chain).map(|entry| (entry.op, entry.state))
    }

    /// No entry may be free.
    fn grow(&mut self) {
        self.buckets = vec![NONE; (2 * self.buckets.len()).max(16)];
        for index in 0..self.entries.len() {
            let bucket = self.bucket(self.entries[index].op);
            self.entries[index].next = std::mem::replace(&mut self.buckets[bucket], index as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_holds_what_a_map_would(steps in prop::collection::vec((0..40u32, 0..8u32), 0..400)) {
            let (mut table, mut map) = (OpTable::default(), BTreeMap::new());
            for (value, (number, shift)) in steps.into_iter().enumerate() {
                let op = OpId(number << shift);
                let removed = table.find(op).map(|place| *table.remove(place));
                prop_assert_eq!(removed, map.remove(&op));
                if removed.is_none() {
                    table.insert(op, value, &value);
                    map.insert(op, value);
                }
            }
            prop_assert_eq!(table.iter().collect::<BTreeMap<_, _>>(), map);
        }
    }
}
