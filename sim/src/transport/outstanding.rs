//! The packets of a connection that have not been acknowledged.

use std::collections::VecDeque;

use tracewind_workload::Time;

use crate::ids::Label;
use crate::network::{Answer, Role, Sequence};

/// What it takes to make a packet again.
#[derive(Clone, Copy)]
pub(super) struct Unanswered {
    pub(super) label: Label,
    pub(super) following: u32,
    pub(super) bytes: u32,
    pub(super) role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It was sent at this time.
    InFlight(Time),
    Lost,
    Acknowledged,
}

#[derive(Default)]
pub(super) struct Outstanding {
    /// The first that is not acknowledged, and it and all after it.
    first: Sequence,
    packets: VecDeque<(Unanswered, State)>,
    in_flight: u64,
    /// Those to send again, in order. Some may have been acknowledged since.
    lost: VecDeque<Sequence>,
    /// If packets can time out, each sending in order. Some are no longer in flight.
    by_age: VecDeque<(Sequence, Time)>,
}

impl Outstanding {
    /// Goes on from a packet, with nothing outstanding.
    pub(super) fn restart(&mut self, next: Sequence) {
        self.first = next;
        self.lost.clear();
        self.by_age.clear();
    }

    pub(super) fn next(&self) -> Sequence {
        self.first + self.packets.len() as u64
    }

    pub(super) fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    /// The bytes on the wire.
    pub(super) fn in_flight(&self) -> u64 {
        self.in_flight
    }

    fn get(&mut self, sequence: Sequence) -> Option<&mut (Unanswered, State)> {
        self.packets.get_mut(sequence.checked_sub(self.first)? as usize)
    }

    /// Notes that a new packet leaves.
    pub(super) fn send(&mut self, packet: Unanswered, now: Time, may_time_out: bool) -> Sequence {
        let sequence = self.next();
        self.packets.push_back((packet, State::InFlight(now)));
        self.in_flight += u64::from(packet.bytes);
        self.by_age.extend(may_time_out.then_some((sequence, now)));
        sequence
    }

    /// The same for a lost one, unless it has been acknowledged meanwhile.
    pub(super) fn send_again(&mut self, sequence: Sequence, now: Time, may_time_out: bool) {
        if let Some((packet, state @ State::Lost)) = self.get(sequence) {
            *state = State::InFlight(now);
            self.in_flight += u64::from(packet.bytes);
            self.by_age.extend(may_time_out.then_some((sequence, now)));
        }
    }

    /// The first packet to send again.
    pub(super) fn first_lost(&mut self) -> Option<(Sequence, Unanswered)> {
        loop {
            let sequence = *self.lost.front()?;
            if let Some(&mut (packet, State::Lost)) = self.get(sequence) {
                return Some((sequence, packet));
            }
            self.lost.pop_front();
        }
    }

    /// Returns the bytes that an answer is the first to acknowledge.
    pub(super) fn acknowledge(&mut self, answer: &Answer) -> u64 {
        let mut bytes: u64 =
            (self.first..answer.cumulative).map(|it| self.acknowledge_one(it)).sum();
        let mut bitmap = answer.bitmap;
        while bitmap != 0 {
            bytes += self.acknowledge_one(answer.end - 1 - u64::from(bitmap.trailing_zeros()));
            bitmap &= bitmap - 1;
        }
        if !answer.is_negative {
            bytes += self.acknowledge_one(answer.sequence);
        }
        while self.packets.pop_front_if(|(_, state)| *state == State::Acknowledged).is_some() {
            self.first += 1;
        }
        self.oldest();
        bytes
    }

    fn acknowledge_one(&mut self, sequence: Sequence) -> u64 {
        let Some((packet, state)) = self.get(sequence) else { return 0 };
        let bytes = u64::from(packet.bytes);
        match std::mem::replace(state, State::Acknowledged) {
            State::InFlight(_) => self.in_flight -= bytes,
            State::Lost => {}
            State::Acknowledged => return 0,
        }
        bytes
    }

    /// Takes a packet for lost, unless it has been sent again since `sent`. Returns its bytes.
    pub(super) fn lose(&mut self, sequence: Sequence, sent: Time) -> u64 {
        let Some((packet, state)) =
            self.get(sequence).filter(|(_, state)| *state == State::InFlight(sent))
        else {
            return 0;
        };
        *state = State::Lost;
        let bytes = u64::from(packet.bytes);
        self.in_flight -= bytes;
        self.lost.push_back(sequence);
        bytes
    }

    /// Takes all packets for lost. Returns the bytes of the first.
    pub(super) fn go_back(&mut self) -> u64 {
        self.packets.iter_mut().for_each(|(_, state)| *state = State::Lost);
        self.in_flight = 0;
        self.by_age.clear();
        self.lost.clear();
        self.lost.extend(self.first..self.next());
        self.packets.front().map_or(0, |(packet, _)| packet.bytes.into())
    }

    /// The packet that has been in flight for longest, and when it was sent.
    pub(super) fn oldest(&mut self) -> Option<(Sequence, Time)> {
        loop {
            let (sequence, sent) = *self.by_age.front()?;
            if self.get(sequence).is_some_and(|(_, state)| *state == State::InFlight(sent)) {
                return Some((sequence, sent));
            }
            self.by_age.pop_front();
        }
    }
}
