//! Flows: the messages from one rank to one receiver, of which only the first competes for the NIC.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::Transfer;
use crate::ids::{NicId, TransferId};
use crate::slab::{Maybe, Slab};

#[derive(Clone, Copy, Default)]
struct OfNic {
    open: u32,
    /// The last message of a flow that began on an idle NIC. Most do, and are spared the table.
    unlisted: Maybe<TransferId>,
}

pub(super) struct Flows {
    nics: Vec<OfNic>,
    /// The last message of every other flow.
    lasts: HashTable<TransferId>,
    hasher: ahash::RandomState,
}

fn flow(transfer: &Transfer) -> (NicId, u16, u32) {
    (transfer.message.nic, transfer.message.sender, transfer.message.receiver)
}

impl Flows {
    pub(super) fn new(nics: usize) -> Self {
        Self {
            nics: vec![OfNic::default(); nics],
            lasts: HashTable::new(),
            hasher: Default::default(),
        }
    }

    #[inline(always)]
    pub(super) fn is_idle(&self, nic: NicId) -> bool {
        self.nics[nic.index()].open == 0
    }

    /// Puts a message at the end of its flow, and returns whether it is the first.
    #[inline]
    pub(super) fn join(
        &mut self,
        transfers: &mut Slab<TransferId, Transfer>,
        id: TransferId,
    ) -> bool {
        let own = flow(&transfers[id]);
        let nic = &mut self.nics[own.0.index()];
        let last = if nic.open == 0
            || nic.unlisted.get().is_some_and(|last| flow(&transfers[last]) == own)
        {
            std::mem::replace(&mut nic.unlisted, Maybe::some(id)).get()
        } else {
            let hash = |id: &TransferId| BuildHasher::hash_one(&self.hasher, flow(&transfers[*id]));
            match self.lasts.entry(hash(&id), |&last| flow(&transfers[last]) == own, hash) {
                Entry::Occupied(mut last) => Some(std::mem::replace(last.get_mut(), id)),
                Entry::Vacant(place) => {
                    place.insert(id);
                    None
                }
            }
        };
        match last {
            Some(last) => transfers[last].behind = Maybe::some(id),
            None => nic.open += 1,
        }
        last.is_none()
    }

    /// Ends the flow whose last message has left.
    #[inline]
    pub(super) fn close(&mut self, transfers: &Slab<TransferId, Transfer>, id: TransferId) {
        let own = flow(&transfers[id]);
        let nic = &mut self.nics[own.0.index()];
        nic.open -= 1;
        if nic.unlisted == Maybe::some(id) {
            nic.unlisted = Maybe::NONE;
        } else if let Ok(entry) =
            self.lasts.find_entry(BuildHasher::hash_one(&self.hasher, own), |&last| last == id)
        {
            entry.remove();
        }
    }
}
