//! Runs a rank's part in a collective, round by round.
//!
//! Each part has its own clock, so that a non-blocking collective goes on while its rank computes.

use tracewind_workload::{CollectiveId, OpId, Rounds, SendMode, Sends, Transfer};

use super::ledger::Strand;
use super::message::{Message, Waiter};
use super::{Event, Replay};
use crate::MessageKind;

pub(super) struct Running<'a> {
    pub(super) rank: u32,
    op: OpId,
    id: CollectiveId,
    blocking: bool,
    rounds: Rounds<'a>,
    /// The present round's number, and its later sends unless all rounds are over.
    number: u32,
    sends: Option<Sends<'a>>,
    /// When the round's receives were posted.
    entered: Strand,
    next_send: Option<Transfer>,
    /// Whether the next send's overhead has been spent.
    paid: bool,
    /// Whether the round's sends are still being posted.
    posting: bool,
    /// The round's sends and receives that have not ended.
    pending: u32,
    /// Messages that came before the sends were out, and whose overhead is still to be spent.
    unpaid: u32,
    strand: Strand,
}

/// What has come for a round ahead of its rank.
#[derive(Default)]
pub(super) struct Early {
    messages: u32,
    requests: Vec<Message>,
}

impl<'a> Replay<'a> {
    #[inline]
    fn part(&mut self, running: u32) -> &mut Running<'a> {
        self.running[running].as_mut().expect("the collective is running")
    }

    pub(super) fn owner_of(&mut self, running: u32) -> u32 {
        self.part(running).rank
    }

    pub(super) fn enter(
        &mut self,
        rank: u32,
        op: OpId,
        id: CollectiveId,
        member: u32,
        blocking: bool,
    ) {
        let state = &mut self.ranks[rank as usize];
        let schedules = self.jobs[state.job.index()].schedules;
        let running = self.running.insert(Some(Running {
            rank,
            op,
            id,
            blocking,
            rounds: schedules.rounds(id, member),
            number: 0,
            sends: None,
            entered: state.strand,
            next_send: None,
            paid: false,
            posting: true,
            pending: 0,
            unpaid: 0,
            strand: state.strand,
        }));
        if blocking {
            state.collective = Some((id, running));
        } else {
            self.in_background.insert((rank, id), running);
        }
        self.begin_round(running);
        self.progress(running);
    }

    /// Posts the receives of the next round.
    fn begin_round(&mut self, running: u32) {
        let part = self.running[running].as_mut().expect("the collective is running");
        let receives;
        (part.number, receives, part.sends) = match part.rounds.next() {
            Some(round) => (round.number, round.receives, Some(round.sends)),
            None => (u32::MAX, 0, None),
        };
        part.next_send = part.sends.as_mut().and_then(Sends::next);
        let early =
            if receives > 0 { self.early.remove(&(part.rank, part.id, part.number)) } else { None };
        let Early { messages, requests } = early.unwrap_or_default();
        (part.entered, part.posting) = (part.strand, true);
        (part.pending, part.unpaid) = (receives - messages, messages);
        let entered = part.entered;
        requests.iter().for_each(|request| self.clear(request, entered));
    }

    /// Takes a collective as far as it can go now.
    pub(super) fn progress(&mut self, running: u32) {
        let now = self.nics.now;
        while self.part(running).sends.is_some() {
            let part = self.part(running);
            if let Some(transfer) = part.next_send {
                let cost = self.send_cost(transfer.bytes, SendMode::Standard);
                let part = self.part(running);
                if !std::mem::replace(&mut part.paid, true) {
                    part.strand.pay(cost);
                }
                let (rank, strand) = (part.rank, part.strand);
                if strand.clock > now {
                    return self.timer(rank, strand.clock, Event::Progress(running));
                }
                (part.next_send, part.paid) = (part.sends.as_mut().and_then(Sends::next), false);
                let target = Waiter::Round(part.id, transfer.round);
                let message = self.message(rank, transfer.to, transfer.bytes, strand);
                let message = Message {
                    kind: MessageKind::Collective,
                    origin: Waiter::Running(running),
                    target,
                    ..message
                };
                let issued = self.send(message, SendMode::Standard);
                self.part(running).pending += u32::from(!issued.ended);
                if issued.held {
                    return;
                }
                continue;
            }
            part.posting = false;
            let unpaid = std::mem::take(&mut part.unpaid);
            let part = self.take_in_round(running, unpaid);
            if part.pending > 0 {
                return;
            }
            self.begin_round(running);
        }

        let &mut Running { rank, op, id, blocking, strand, .. } = self.part(running);
        if blocking {
            self.ranks[rank as usize].collective = None;
        } else if strand.clock > now {
            return self.timer(rank, strand.clock, Event::Progress(running));
        } else {
            self.in_background.remove(&(rank, id));
        }
        self.running.release(running);
        self.complete_in_program(rank, op, strand);
    }

    /// The rank's part in a collective, if it is in this round.
    #[inline]
    fn in_round(&mut self, rank: u32, id: CollectiveId, round: u32) -> Option<u32> {
        let blocking = self.ranks[rank as usize]
            .collective
            .filter(|current| current.0 == id)
            .map(|current| current.1);
        blocking
            .or_else(|| self.in_background.get(&(rank, id)).copied())
            .filter(|&running| self.part(running).number == round)
    }

    pub(super) fn receive_in_round(
        &mut self,
        rank: u32,
        id: CollectiveId,
        round: u32,
        strand: Strand,
    ) {
        match self.in_round(rank, id, round) {
            Some(running) => self.end_in_round(running, strand, true),
            None => self.early.entry((rank, id, round)).or_default().messages += 1,
        }
    }

    pub(super) fn request_in_round(
        &mut self,
        rank: u32,
        id: CollectiveId,
        round: u32,
        request: Message,
        strand: Strand,
    ) {
        match self.in_round(rank, id, round).map(|running| self.part(running).entered) {
            Some(entered) => {
                self.clear(&request, if entered.clock > strand.clock { entered } else { strand })
            }
            None => self.early.entry((rank, id, round)).or_default().requests.push(request),
        }
    }

    /// One of the round's sends or receives has ended.
    pub(super) fn end_in_round(&mut self, running: u32, cause: Strand, received: bool) {
        let part = self.part(running);
        part.pending -= 1;
        if part.posting {
            part.unpaid += u32::from(received);
            return;
        }
        if cause.clock > part.strand.clock {
            part.strand = cause;
        }
        if self.take_in_round(running, received.into()).pending == 0 {
            self.progress(running);
        }
    }

    #[inline]
    fn take_in_round(&mut self, running: u32, messages: u32) -> &mut Running<'a> {
        let &mut Running { rank, strand: Strand { clock, .. }, .. } = self.part(running);
        let (cost, part) = (self.receive_cost(rank, clock, messages), self.part(running));
        part.strand.pay(cost);
        part
    }

    /// The throttle has let one of the round's sends go.
    pub(super) fn resume_round(&mut self, running: u32, strand: Strand) {
        self.part(running).strand = strand;
        self.progress(running);
    }
}
