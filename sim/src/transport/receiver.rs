//! The receiving end of a connection: which packets have come, and when to say so.

use std::collections::VecDeque;

use tracewind_workload::Time;

use crate::Recovery;
use crate::network::{Segment, Sequence};

/// The packets that one answer's bitmap tells of.
const BITMAP: u64 = u64::BITS as u64;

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
    /// When the latest packet that asked was sent.
    asked_at: Time,
    /// The end of the packets that came trimmed.
    trimmed: Sequence,
    /// The bytes since the last acknowledgement.
    unanswered: u32,
    /// The lowest and the highest packet since then.
    unreported: Option<[Sequence; 2]>,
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
        // The sender may wait for word of this packet, and a hole that only it can fill would hold that back.
        let is_overdue = segment.sent < self.asked_at
            && (self.next < self.trimmed || segment.sequence >= self.asked);
        self.note_request(segment);
        self.has_reported_gap = false;
        self.unanswered = self.unanswered.saturating_add(bytes);
        let closes_holes = was_waiting && self.next >= self.asked;
        // One that is too far from the others to share their bitmap is named by the answer itself.
        let [lowest, highest] = self.unreported.unwrap_or([segment.sequence; 2]);
        let span = [lowest.min(segment.sequence), highest.max(segment.sequence)];
        let is_apart = span[1] >= span[0].max(self.next) + BITMAP;
        self.unreported = Some(if is_apart { [lowest, highest] } else { span });
        let is_due = is_first || segment.asks || closes_holes || self.unanswered >= interval;
        Verdict::Accepted { answers: is_due || is_overdue || is_apart }
    }

    /// Only a packet's header has come.
    pub(super) fn take_trimmed(&mut self, segment: &Segment) -> Verdict {
        self.trimmed = self.trimmed.max(segment.sequence + 1);
        self.note_request(segment);
        Verdict::Refused { answers: true }
    }

    fn note_request(&mut self, segment: &Segment) {
        if segment.asks {
            self.asked = self.asked.max(segment.sequence + 1);
            self.asked_at = self.asked_at.max(segment.sent);
        }
    }

    /// The cumulative number, the end of the bitmap, and that. It has the latest packets that leave room for all news.
    pub(super) fn report(&mut self) -> (Sequence, Sequence, u64) {
        self.unanswered = 0;
        let news = self.unreported.take().filter(|[_, highest]| *highest >= self.next);
        let reach = news.map_or(u64::MAX, |[lowest, _]| lowest.saturating_sub(self.next) + BITMAP);
        let covered = reach.min(self.beyond.len() as u64);
        let latest = self.beyond.range(..covered as usize).rev().take(BITMAP as usize).zip(0..);
        let bitmap = latest.fold(0, |bitmap, (&has_come, bit)| bitmap | u64::from(has_come) << bit);
        (self.next, self.next + covered, bitmap)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_answer_leaves_the_sender_knowing_just_what_has_come(
            order in Just(Vec::from_iter(0..300u64)).prop_shuffle(),
            interval in 1..40u32,
        ) {
            let (mut receiver, mut come, mut known) = (Receiver::default(), [false; 300], [false; 300]);
            for sequence in order {
                come[sequence as usize] = true;
                let segment = Segment { sequence, sent: Time::ZERO, asks: false, has_more: true };
                let verdict = receiver.take(&segment, 1, Recovery::Selective, interval);
                if verdict == (Verdict::Accepted { answers: true }) {
                    let (cumulative, end, bitmap) = receiver.report();
                    let marked = (0..BITMAP).filter(|bit| bitmap >> bit & 1 == 1).map(|bit| end - 1 - bit);
                    (0..cumulative).chain(marked).chain([sequence]).for_each(|it| known[it as usize] = true);
                    prop_assert_eq!(known, come);
                }
            }
        }
    }
}
