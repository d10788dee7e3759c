//! A small map from the operations that are under way.
//!
//! Their numbers are nearly consecutive, so the low bits are an operation's place, and neighbours share cache lines.

use ahash::AHashMap;

use crate::hints::prefetch;
use crate::ids::OpId;

const SMALLEST: usize = 16;
/// A table with fewer operations than one for so many places does not grow.
const SPARSEST: usize = 8;

pub(super) struct OpTable<V> {
    /// Their number is a power of two, or zero.
    places: Vec<Option<(OpId, V)>>,
    /// Those whose place another has taken, if there are any.
    displaced: Option<Box<AHashMap<OpId, V>>>,
    /// How often that has happened since the table was last considered for growth.
    collisions: u32,
}

impl<V> Default for OpTable<V> {
    fn default() -> Self {
        Self { places: Vec::new(), displaced: None, collisions: 0 }
    }
}

impl<V: Copy> OpTable<V> {
    #[inline(always)]
    fn place(&self, op: OpId) -> usize {
        op.index() & self.places.len().wrapping_sub(1)
    }

    /// The operation's place, which holds its value or nothing.
    #[inline(always)]
    pub(super) fn entry(&mut self, op: OpId) -> &mut Option<(OpId, V)> {
        let place = self.place(op);
        match self.places.get(place) {
            Some(Some((owner, _))) if *owner == op => {}
            Some(None) if self.displaced.is_none() => {}
            _ => return self.make_room(op),
        }
        &mut self.places[place]
    }

    #[inline(never)]
    fn make_room(&mut self, op: OpId) -> &mut Option<(OpId, V)> {
        if self.collisions as usize >= self.places.len() / 8 {
            self.collisions = 0;
            if self.places.len() <= SPARSEST * self.iter().count() {
                self.grow();
            }
        }
        let place = self.place(op);
        if self.places[place].is_none_or(|(owner, _)| owner != op) {
            let own = self.displaced.as_mut().and_then(|all| all.remove_entry(&op));
            self.put(place, own);
            self.displaced.take_if(|all| all.is_empty());
        }
        &mut self.places[place]
    }

    fn put(&mut self, place: usize, entry: Option<(OpId, V)>) {
        if let Some((other, value)) = std::mem::replace(&mut self.places[place], entry) {
            self.displaced.get_or_insert_default().insert(other, value);
            self.collisions += 1;
        }
    }

    #[cold]
    fn grow(&mut self) {
        let all: Vec<_> = self.iter().collect();
        self.places = vec![None; (2 * self.places.len()).max(SMALLEST)];
        self.displaced = None;
        all.into_iter().for_each(|entry| self.put(self.place(entry.0), Some(entry)));
    }

    #[inline(always)]
    pub(super) fn get(&self, op: OpId) -> Option<V> {
        match self.places.get(self.place(op))? {
            Some((owner, value)) if *owner == op => Some(*value),
            _ => self.displaced.as_ref()?.get(&op).copied(),
        }
    }

    /// In no order that a result may depend on.
    pub(super) fn iter(&self) -> impl Iterator<Item = (OpId, V)> {
        let displaced = self.displaced.iter().flat_map(|all| all.iter());
        self.places.iter().flatten().copied().chain(displaced.map(|(&op, &value)| (op, value)))
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, op: OpId) {
        prefetch(&self.places, self.place(op));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_holds_what_a_map_would(steps in prop::collection::vec((0..40u32, 0..12u32), 0..400)) {
            let (mut table, mut map) = (OpTable::default(), BTreeMap::new());
            for (value, (number, shift)) in steps.into_iter().enumerate() {
                let op = OpId(number << shift);
                prop_assert_eq!(table.get(op), map.get(&op).copied());
                let entry = table.entry(op);
                prop_assert_eq!(*entry, map.remove_entry(&op));
                *entry = entry.is_none().then_some((op, value));
                map.extend(*entry);
            }
            prop_assert!(table.places.len() <= 2 * SPARSEST * 400);
            prop_assert_eq!(table.iter().collect::<BTreeMap<_, _>>(), map);
        }
    }
}
