//! A small map from operations to values, for those that are under way.
//!
//! Their numbers are nearly consecutive, so the low bits serve as the hash, and neighbours share cache lines.

use crate::ids::OpId;

const NONE: u32 = u32::MAX;

struct Entry<V> {
    op: OpId,
    /// The next entry of the same bucket, or the next free one.
    next: u32,
    value: V,
}

pub(super) struct OpTable<V> {
    /// Per bucket, its first entry. Their number is a power of two, or zero.
    buckets: Vec<u32>,
    entries: Vec<Entry<V>>,
    first_free: u32,
}

impl<V> Default for OpTable<V> {
    fn default() -> Self {
        Self { buckets: Vec::new(), entries: Vec::new(), first_free: NONE }
    }
}

/// Where a value is, until it is removed.
#[derive(Clone, Copy)]
pub(super) struct Place {
    entry: u32,
    before: u32,
}

impl<V> OpTable<V> {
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
    pub(super) fn get(&self, place: Place) -> &V {
        &self.entries[place.entry as usize].value
    }

    #[inline]
    pub(super) fn get_mut(&mut self, place: Place) -> &mut V {
        &mut self.entries[place.entry as usize].value
    }

    /// Adds an operation that is not in the table.
    #[inline(always)]
    pub(super) fn insert(&mut self, op: OpId, value: V) {
        if self.first_free == NONE && 2 * self.entries.len() >= self.buckets.len() {
            self.grow();
        }
        let bucket = self.bucket(op);
        let entry = Entry { op, next: self.buckets[bucket], value };
        if let Some(free) = self.entries.get_mut(self.first_free as usize) {
            self.buckets[bucket] = self.first_free;
            self.first_free = free.next;
            *free = entry;
        } else {
            self.buckets[bucket] = self.entries.len() as u32;
            self.entries.push(entry);
        }
    }

    /// The value stays readable until the next insertion.
    #[inline]
    pub(super) fn remove(&mut self, place: Place) -> &V {
        let Entry { op, next, .. } = self.entries[place.entry as usize];
        let bucket = self.bucket(op);
        match self.entries.get_mut(place.before as usize) {
            Some(before) => before.next = next,
            None => self.buckets[bucket] = next,
        }
        let entry = &mut self.entries[place.entry as usize];
        entry.next = std::mem::replace(&mut self.first_free, place.entry);
        &entry.value
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (OpId, &V)> {
        let entry = |index: u32| self.entries.get(index as usize);
        let chain =
            move |&first: &u32| std::iter::successors(entry(first), move |it| entry(it.next));
        self.buckets.iter().flat_map(chain).map(|entry| (entry.op, &entry.value))
    }

    /// No entry may be free.
    #[cold]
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
                    table.insert(op, value);
                    map.insert(op, value);
                }
            }
            prop_assert_eq!(table.iter().map(|(op, &value)| (op, value)).collect::<BTreeMap<_, _>>(), map);
        }
    }
}
