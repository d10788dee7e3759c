//! The receiving end of a connection: which packets have come, and when to say so.

use std::collections::VecDeque;

use crate::Recovery;
use crate::network::{Segment, Sequence};

/// What becomes of a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It is new, and whether it is to be acknowledged now.
    Accepted { answers: bool },
    /// It has come before, so its acknowledgement may have been lost.
    Duplicate,
    /// It is of no use, and whether the sender is to be told.
    Refused { answers: bool },
}

#[derive(Default)]
pub(super) struct Receiver {
    /// The first packet that has not come, and for it and each after it whether that has.
    next: Sequence,
    beyond: VecDeque<bool>,
    /// The end of the packets that the sender has asked about.
    asked: Sequence,
    /// The bytes since the last acknowledgement.
    unanswered: u32,
    has_reported_gap: bool,
    /// Whether the sender had more when it sent the latest packet.
    pub(super) is_active: bool,
}

impl Receiver {
    /// An acknowledgement is due after `interval` bytes at the latest.
    pub(super) fn take(
        &mut self,
        segment: &Segment,
        bytes: u32,
        recovery: Recovery,
        interval: u32,
    ) -> Verdict {
        let Some(place) = segment.sequence.checked_sub(self.next).map(|place| place as usize)
        else {
            return Verdict::Duplicate;
        };
        if self.beyond.get(place) == Some(&true) {
            return Verdict::Duplicate;
        }
        if place > 0 && recovery == Recovery::GoBackN {
            return Verdict::Refused {
                answers: !std::mem::replace(&mut self.has_reported_gap, true),
            };
        }
        let is_first = !self.is_active && self.beyond.is_empty();
        if place >= self.beyond.len() {
            self.is_active = segment.has_more;
        }
        let was_waiting = self.next < self.asked;
        if place == 0 && self.beyond.is_empty() {
            self.next += 1;
        } else {
            self.beyond.resize(self.beyond.len().max(place + 1), false);
            self.beyond[place] = true;
            while self.beyond.pop_front_if(|has_come| *has_come).is_some() {
                self.next += 1;
            }
            if self.beyond.is_empty() && !self.is_active {
                self.beyond = VecDeque::new();
            }
        }
        if segment.asks {
            self.asked = self.asked.max(segment.sequence + 1);
        }
        self.has_reported_gap = false;
        self.unanswered = self.unanswered.saturating_add(bytes);
        let closes_holes = was_waiting && self.next >= self.asked;
        Verdict::Accepted {
            answers: is_first || segment.asks || closes_holes || self.unanswered >= interval,
        }
    }

    /// The cumulative number, the end of the packets that have come, and the bitmap of those before it.
    pub(super) fn report(&mut self) -> (Sequence, Sequence, u64) {
        self.unanswered = 0;
        let latest = self.beyond.iter().rev().take(u64::BITS as usize).zip(0..);
        let bitmap = latest.fold(0, |bitmap, (&has_come, bit)| bitmap | u64::from(has_come) << bit);
        (self.next, self.next + self.beyond.len() as u64, bitmap)
    }
}
