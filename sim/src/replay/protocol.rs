//! What messages mean: eager and rendezvous sends, and one-sided operations.

use tracewind_workload::{Access, Bytes, Op, OpId, Partner, Rank, SendMode, Time};

use super::ledger::Strand;
use super::message::{Message, Waiter};
use super::{DONE, POSTED, REQUESTED, Replay};
use crate::MessageKind;

/// How an operation stands just after its issue.
#[derive(Clone, Copy)]
pub(super) struct Issued {
    /// It needs nothing more.
    pub(super) ended: bool,
    /// The throttle holds its issuer.
    pub(super) held: bool,
}

fn waiter(partner: Partner) -> Waiter {
    partner.get().map_or(Waiter::Nobody, Waiter::Op)
}

impl Replay<'_> {
    /// A message of a rank to another of its job.
    #[inline]
    pub(super) fn message(&self, rank: u32, to: Rank, bytes: Bytes, issued: Strand) -> Message {
        let state = &self.ranks[rank as usize];
        let to = self.jobs[state.job.index()].first_seat + to.0;
        Message { job: state.job, from: state.seat, to, bytes, issued, ..Message::BLANK }
    }

    /// The CPU time of a send.
    #[inline]
    pub(super) fn send_cost(&self, bytes: Bytes, mode: SendMode) -> Time {
        let settings = self.settings;
        let copy = settings.eager_cost.of(bytes);
        settings.overhead + if settings.is_eager(bytes, mode) { copy } else { Time::ZERO }
    }

    /// The CPU time to take in `count` messages from `clock` on.
    #[inline]
    pub(super) fn receive_cost(&self, rank: u32, clock: Time, count: u32) -> Time {
        let turning = self.ranks[rank as usize].turning_until - clock;
        self.settings.overhead * count.into() + if count > 0 { turning } else { Time::ZERO }
    }

    /// The CPU time of a send or a one-sided operation.
    #[inline]
    pub(super) fn cost(&self, op: Op) -> Time {
        if let Op::Send { bytes, mode, .. } = op {
            self.send_cost(bytes, mode)
        } else {
            self.settings.overhead
        }
    }

    /// Issues a send or a one-sided operation, whose overhead has been spent.
    #[inline]
    pub(super) fn issue_op(&mut self, rank: u32, id: OpId, issued: Strand) -> Issued {
        let origin = Waiter::Op(id);
        match self.ranks[rank as usize].ops[id.index()] {
            Op::Send { to, recv, bytes, mode, .. } => self.send(
                Message { origin, target: waiter(recv), ..self.message(rank, to, bytes, issued) },
                mode,
            ),
            Op::Remote { access, target, watcher, bytes, .. } => {
                let kind = match access {
                    Access::Put => MessageKind::Put,
                    Access::Get => MessageKind::Get,
                    Access::Atomic => MessageKind::Atomic,
                    Access::ActiveMessage => MessageKind::ActiveMessage,
                };
                let message = Message {
                    kind,
                    origin,
                    target: waiter(watcher),
                    ..self.message(rank, target, bytes, issued)
                };
                Issued { ended: access == Access::ActiveMessage, held: self.issue(message, true) }
            }
            _ => Issued { ended: true, held: false },
        }
    }

    /// Starts a two-sided send.
    #[inline]
    pub(super) fn send(&mut self, mut message: Message, mode: SendMode) -> Issued {
        let large = message.bytes > self.settings.eager_limit;
        let handshake = self.settings.needs_handshake(message.bytes, mode);
        if handshake {
            message.kind = MessageKind::Request;
        }
        message.eager = self.settings.is_eager(message.bytes, mode);
        message.ends_on_leaving =
            mode == SendMode::Unposted && large && self.settings.hold_large_sends;
        Issued { ended: !handshake && !message.ends_on_leaving, held: self.issue(message, true) }
    }

    /// Posts a receive at the present time, and returns whether its data has already come.
    #[inline]
    pub(super) fn post_receive(&mut self, rank: u32, op: OpId, posted: Strand) -> bool {
        let state = &mut self.ranks[rank as usize].states[op.index()];
        *state |= POSTED;
        let state = *state;
        if state & REQUESTED != 0
            && let Some(request) = self.requests.remove(&(rank, op))
        {
            self.clear(&request, posted);
        }
        state & DONE != 0
    }

    pub(super) fn clear(&mut self, request: &Message, mut issued: Strand) {
        if self.settings.rendezvous_cost > Time::ZERO {
            let rank = self.seats[request.to as usize].local;
            let busy = &mut self.ranks[rank as usize].copying_until;
            issued.pay(*busy - issued.clock + self.settings.rendezvous_cost);
            *busy = issued.clock;
        }
        self.issue(request.answer(MessageKind::Clear, issued), false);
    }

    pub(super) fn deliver(&mut self, label: u32) {
        let (message, rank, strand) = self.arrive(label);
        match (message.kind, message.target) {
            (MessageKind::Request, Waiter::Op(op)) => {
                let state = &mut self.ranks[rank as usize].states[op.index()];
                if *state & POSTED == 0 {
                    *state |= REQUESTED;
                    self.requests.insert((rank, op), message);
                } else {
                    self.clear(&message, strand);
                }
                return;
            }
            (MessageKind::Request, Waiter::Round(id, round)) => {
                return self.request_in_round(rank, id, round, message, strand);
            }
            // Nobody will ever receive it, so its sender is stuck.
            (MessageKind::Request, _) => return,
            (MessageKind::Clear, sender) => {
                let kind = if matches!(sender, Waiter::Running(_)) {
                    MessageKind::Collective
                } else {
                    MessageKind::Send
                };
                self.issue(
                    Message { ends_on_leaving: true, ..message.answer(kind, strand) },
                    false,
                );
                return;
            }
            (MessageKind::Put, _) => {
                _ = self.issue(message.answer(MessageKind::Ack, strand), false)
            }
            (MessageKind::Get | MessageKind::Atomic, _) => {
                _ = self.issue(message.answer(MessageKind::Reply, strand), false)
            }
            _ if !message.counted => {}
            (MessageKind::Ack | MessageKind::Reply, _) => self.release_slot(rank),
            _ => {
                _ = self.issue(
                    Message { target: Waiter::Nobody, ..message.answer(MessageKind::Ack, strand) },
                    false,
                )
            }
        }
        self.complete(rank, message.target, strand);
    }
}
