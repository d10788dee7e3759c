//! What has come for the rounds of collectives before their ranks were ready for it.

use ahash::AHashMap;
use tracewind_workload::{CollectiveId, id};

use super::LocalRank;
use crate::slab::{Maybe, Slab};

id! {
    /// One thing that has come early.
    pub(super) EarlyId
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RoundOf {
    pub(super) rank: LocalRank,
    pub(super) collective: CollectiveId,
    pub(super) round: u32,
}

/// A list for each round, in the order of coming.
pub(super) struct Early<T> {
    /// The first and the last.
    lists: AHashMap<RoundOf, (EarlyId, EarlyId)>,
    entries: Slab<EarlyId, (T, Maybe<EarlyId>)>,
}

impl<T> Default for Early<T> {
    fn default() -> Self {
        Self { lists: AHashMap::new(), entries: Slab::default() }
    }
}

impl<T: Copy> Early<T> {
    #[inline]
    pub(super) fn push(&mut self, round: RoundOf, entry: T) {
        let id = self.entries.insert((entry, Maybe::NONE));
        let (_, last) = self.lists.entry(round).or_insert((id, id));
        if *last != id {
            self.entries[std::mem::replace(last, id)].1 = Maybe::some(id);
        }
    }

    /// Takes out a round's list, which has then to be [read](Self::read) to its end.
    #[inline]
    pub(super) fn take(&mut self, round: RoundOf) -> Maybe<EarlyId> {
        if self.lists.is_empty() {
            Maybe::NONE
        } else {
            self.lists.remove(&round).map(|list| list.0).into()
        }
    }

    #[inline]
    pub(super) fn read(&mut self, list: &mut Maybe<EarlyId>) -> Option<T> {
        let (entry, next) = *self.entries.remove(list.get()?);
        *list = next;
        Some(entry)
    }
}
