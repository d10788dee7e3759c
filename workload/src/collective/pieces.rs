//! MPICH's ring for an allgather of uneven blocks. Long ones go in pieces, so that the next member need not wait for the whole.

use std::sync::Arc;

use super::data::{Cut, Data};
use super::phase::{Message, Payload, Ring, Traffic};

/// The blocks, cut into pieces. An empty block is one piece, which takes a round and is not sent.
#[derive(Clone, Debug)]
pub(super) struct Pieces {
    /// By member, the first piece of its block, and at last their number.
    firsts: Arc<[u32]>,
}

impl Pieces {
    /// The pieces have the size of the shortest block, or else the `least`. Also returns the data with them as parts.
    pub(super) fn new(blocks: &Data, least: u128) -> (Self, Data) {
        let sizes = (0..blocks.parts).map(|block| blocks.size(block, 1));
        let piece = sizes.clone().min().unwrap_or(0).max(least);
        let (mut firsts, mut offsets) = (vec![0], vec![0]);
        for (block, size) in (0..).zip(sizes) {
            let ends = (1..=size.div_ceil(piece).max(1)).map(|nth| size.min(nth * piece));
            offsets.extend(ends.map(|end| blocks.offset(block) + end));
            firsts.push(offsets.len() as u32 - 1);
        }
        let parts = offsets.len() as u32 - 1;
        (
            Self { firsts: firsts.into() },
            Data::vector(blocks.total, parts, Cut::Offsets(offsets.into())),
        )
    }

    /// What a member sends in a round: its own pieces, and then those of each member further back, but for the next.
    fn sent(&self, data: &Data, member: u32, round: u32) -> Option<u32> {
        let next = self.ring().ahead(member, 1) as usize;
        let rounds = data.parts - (self.firsts[next + 1] - self.firsts[next]);
        let piece = || Ring(data.parts).behind(self.firsts[member as usize + 1] - 1, round);
        (round < rounds).then(piece).filter(|&piece| data.size(piece, 1) > 0)
    }

    fn ring(&self) -> Ring {
        Ring(self.firsts.len() as u32 - 1)
    }

    pub(super) fn traffic(&self, data: &Data, member: u32, round: u32) -> Traffic {
        let [sends, receives] = [member, self.ring().behind(member, 1)]
            .map(|sender| self.sent(data, sender, round).is_some().into());
        Traffic { sends, receives }
    }

    /// The send that [`traffic`](Self::traffic) has counted.
    pub(super) fn message(&self, data: &Data, member: u32, round: u32) -> Message {
        let first = self.sent(data, member, round).unwrap_or_default();
        Message {
            to: self.ring().ahead(member, 1),
            round,
            payload: Payload::Parts { first, count: 1 },
        }
    }
}
