//! The offers at a NIC while all are for one lane, and all data is from one rank. They then need no arbiter.

use std::collections::VecDeque;

use super::Offer;
use crate::ids::TransferId;
use crate::queueing::Lane;

#[derive(Default)]
pub(super) struct Line {
    lane: Lane,
    sender: u16,
    /// Whether its first offer has no credits.
    pub(super) is_stalled: bool,
    bytes: u64,
    /// Transfers with the size of their next packet. Control packets go first.
    data: VecDeque<(TransferId, u32)>,
    control: VecDeque<(TransferId, u32)>,
}

impl Line {
    /// Adds an offer if it is like the others, and returns whether it has.
    #[inline(always)]
    pub(super) fn join(&mut self, Offer { transfer, lane, bytes, sender, .. }: Offer) -> bool {
        let has_data = !self.data.is_empty();
        if lane != self.lane && (has_data || !self.control.is_empty()) {
            return false;
        }
        match sender {
            Some(sender) if has_data && sender != self.sender => return false,
            Some(sender) => {
                self.sender = sender;
                self.data.push_back((transfer, bytes));
            }
            None => self.control.push_back((transfer, bytes)),
        }
        self.lane = lane;
        self.bytes += u64::from(bytes);
        true
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<Offer> {
        let sender = self.control.is_empty().then_some(self.sender);
        let &(transfer, bytes) = self.control.front().or(self.data.front())?;
        Some(Offer { transfer, lane: self.lane, bytes, sender, keeps_turn: false })
    }

    #[inline(always)]
    pub(super) fn pass(&mut self) {
        let first = self.control.pop_front().or_else(|| self.data.pop_front());
        self.bytes -= first.map_or(0, |(_, bytes)| bytes.into());
    }

    pub(super) fn bytes_for(&self, lane: Lane) -> u64 {
        if lane == self.lane { self.bytes } else { 0 }
    }
}
