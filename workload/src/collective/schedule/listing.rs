//! The rounds of a shape of collective that recurs, written out once. Reading them is far quicker than working them out.

use std::cmp::Reverse;
use std::slice;
use std::sync::Arc;

use either::Either::Left;

use super::{Round, Schedules, Sends, Transfer, Work};
use crate::hints::prefetch;
use crate::ids::CollectiveId;

/// A shape is listed from so many calls on.
const LEAST_CALLS: u64 = 8;
/// The most rounds and messages of one shape, and of all. A listing that leaves the processor's cache is no gain.
const MOST_OF_ONE: usize = 1 << 15;
const MOST_OF_ALL: usize = 1 << 17;

#[derive(Clone, Debug)]
struct ListedRound {
    number: u32,
    receives: u32,
    work: Work,
    sends: u32,
}

#[derive(Debug)]
pub(super) struct Listing {
    /// Per member, where its rounds and its transfers begin, and at last their numbers.
    firsts: Vec<(u32, u32)>,
    rounds: Vec<ListedRound>,
    transfers: Vec<Transfer>,
}

#[derive(Clone, Debug)]
pub(super) struct ListedRounds<'a> {
    rounds: slice::Iter<'a, ListedRound>,
    transfers: &'a [Transfer],
}

impl Listing {
    #[inline]
    pub(super) fn rounds(&self, member: u32) -> ListedRounds<'_> {
        let ((first, transfer), (end, _)) =
            (self.firsts[member as usize], self.firsts[member as usize + 1]);
        ListedRounds {
            rounds: self.rounds[first as usize..end as usize].iter(),
            transfers: &self.transfers[transfer as usize..],
        }
    }

    fn len(&self) -> usize {
        self.firsts.len() + self.rounds.len() + self.transfers.len()
    }
}

impl ListedRounds<'_> {
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch(self.rounds.as_slice(), 0);
        prefetch(self.transfers, 0);
    }
}

impl<'a> Iterator for ListedRounds<'a> {
    type Item = Round<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Round<'a>> {
        let &ListedRound { number, receives, work, sends } = self.rounds.next()?;
        let sends = self.transfers.split_off(..sends as usize)?.iter().copied();
        Some(Round { number, receives, work, sends: Sends(Left(sends)) })
    }
}

impl Schedules<'_> {
    /// Lists the shapes with the most calls, as far as there is room.
    pub(super) fn list_frequent(&mut self) {
        let mut shapes = self.distinct();
        shapes.retain(|&(_, calls)| calls >= LEAST_CALLS);
        shapes.retain(|&(id, _)| self.channels(id).is_none());
        shapes.sort_by_key(|&(_, calls)| Reverse(calls));
        let mut room = MOST_OF_ALL;
        for (id, _) in shapes {
            let limit = room.min(MOST_OF_ONE);
            let listing = self.list(id, limit);
            room -= listing.as_ref().map_or(limit, Listing::len);
            self.plans[self.plan_of[id.index()] as usize].listing = listing.map(Arc::new);
        }
    }

    fn list(&self, id: CollectiveId, limit: usize) -> Option<Listing> {
        let members = self.workload.members(self.workload.collectives()[id.index()].comm);
        let mut listing =
            Listing { firsts: vec![(0, 0)], rounds: Vec::new(), transfers: Vec::new() };
        for member in 0..members.len() as u32 {
            for Round { number, receives, work, sends } in self.rounds(id, member).take(limit) {
                let first = listing.transfers.len() as u32;
                listing.transfers.extend(sends);
                listing.rounds.push(ListedRound {
                    number,
                    receives,
                    work,
                    sends: listing.transfers.len() as u32 - first,
                });
            }
            listing.firsts.push((listing.rounds.len() as u32, listing.transfers.len() as u32));
            if listing.len() > limit {
                return None;
            }
        }
        Some(listing)
    }
}
