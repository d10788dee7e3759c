//! What the interpreter's operations cost a rank, and the messages that they start.

use tracewind_workload::{
    Access, Awaited, Bytes, CollectiveId, Library, Op, OpId, Partner, Rank, Runtime, SendMode,
    Started, Time,
};

use super::message::{Flags, Message, Purpose};
use super::{Account, Chain, GlobalRank, LocalRank, Protocol, Timer};
use crate::fabric::Fabric;
use crate::slab::Maybe;
use crate::{Activity, MessageKind};

/// The protocol as one rank sees it.
pub(crate) struct RankRuntime<'p, 'a, F> {
    pub(crate) protocol: &'p mut Protocol<'a, F>,
    pub(crate) account: &'p mut Account<'a>,
    pub(crate) rank: LocalRank,
}

/// A library's collective sends a longer block from the caller's buffer, and goes on only when that has left.
/// Without that, ranks would run ahead and crowd their NICs with the blocks of many rounds.
const LONGEST_COPIED: Bytes = Bytes(192);

impl<F: Fabric<Message>> Runtime for RankRuntime<'_, '_, F> {
    type Instant = Chain;

    #[inline(always)]
    fn now(&self) -> Time {
        self.protocol.fabric.now()
    }

    #[inline(always)]
    fn horizon(&self) -> Time {
        self.protocol.horizon
    }

    #[inline]
    fn resume_at(&mut self, time: Time) {
        self.protocol.set_timer(self.rank, time, Timer::Resume);
    }

    #[inline(always)]
    fn work(&mut self, id: OpId, op: &Op, clock: &mut Chain) {
        let (protocol, settings) = (&*self.protocol, self.protocol.settings);
        let (activity, time) = match *op {
            Op::Compute(time) => (Activity::Compute, time.scaled(settings.compute_scale)),
            Op::Flops(time) => (Activity::Compute, time.scaled(protocol.flops_scale)),
            Op::Kernel { flops, bytes } => (Activity::Compute, settings.roofline(flops, bytes)),
            Op::Sleep(time) => (Activity::Idle, time),
            Op::Until(time) => {
                let until = self.account.origin + time.scaled(settings.compute_scale);
                (Activity::Idle, until - clock.time)
            }
            Op::Send { to, bytes, mode, .. } => {
                let to = || protocol.far_end(self.rank, id, (to, Partner::NONE)).0;
                (Activity::Overhead, protocol.cost_of_sending(self.rank, to, Some((bytes, mode))))
            }
            Op::Remote { target, .. } => {
                let to = || protocol.far_end(self.rank, id, (target, Partner::NONE)).0;
                (Activity::Overhead, protocol.cost_of_sending(self.rank, to, None))
            }
            Op::Collective { .. } => (Activity::Overhead, settings.collective_cost),
            Op::Recv { .. } | Op::Watch { .. } | Op::Wait { .. } => return,
        };
        if activity == Activity::Overhead {
            clock.pay(time)
        } else {
            clock.compute(time)
        }
        self.note_work(clock, activity);
    }

    #[inline(always)]
    fn enter(&mut self, id: OpId) {
        self.account.enter(id);
    }

    #[inline(always)]
    fn leave(&mut self, clock: &mut Chain) {
        self.end_waiting(clock);
    }

    /// Only a message that is sent whatever the rank does can come before it is asked for.
    #[inline(always)]
    fn needs_start(&self, op: &Op, clock: &Chain) -> bool {
        matches!(op, Op::Recv { .. } | Op::Watch { .. }) && clock.time > self.now()
    }

    #[inline(always)]
    fn start(&mut self, id: OpId, op: &Op, clock: &Chain) -> Started {
        let (protocol, rank) = (&mut *self.protocol, self.rank);
        match *op {
            Op::Send { to, recv, bytes, mode, .. } => {
                let (to, recv) = protocol.far_end(rank, id, (to, recv));
                let purpose =
                    Purpose::Operation { origin: id, target: recv.get().into(), position: 0 };
                protocol.send(rank, to, bytes, mode, purpose, clock)
            }
            Op::Remote { access, target, watcher, bytes, .. } => {
                let (target, watcher) = protocol.far_end(rank, id, (target, watcher));
                protocol.access(rank, id, access, target, watcher.get().into(), bytes, clock)
            }
            Op::Collective { id: collective, member, .. } => {
                let (collective, member) = protocol.membership(rank, id, (collective, member));
                protocol.enter(rank, id, collective, member, clock);
                Started::PENDING
            }
            _ => {
                if protocol.ranks[rank.index()].early_requests > 0 {
                    protocol.post_receive(rank, id, clock);
                }
                Started::PENDING
            }
        }
    }

    #[inline(always)]
    fn take_in(&mut self, awaited: Awaited, clock: &mut Chain) {
        let turning_until = self.protocol.ranks[self.rank.index()].turning_until;
        clock.pay(self.protocol.overheads.of_receiving(awaited) + (turning_until - clock.time));
        self.note_taking_in(clock.time);
    }

    #[inline(always)]
    fn waited(&mut self, awaited: Awaited, since: &Chain, until: &Chain) {
        let activity = match awaited {
            Awaited::Send => Activity::Send,
            Awaited::Receive | Awaited::ReceiveWithinNode => Activity::Receive,
            Awaited::Collective => Activity::Collective,
            Awaited::OneSided => Activity::OneSided,
            Awaited::Admission => Activity::Throttled,
        };
        self.note_wait(activity, since, until);
    }

    fn finish(&mut self, clock: &Chain) {
        self.account.finished = true;
        self.protocol.note_end(self.rank, clock, true);
    }
}

impl<F: Fabric<Message>> Protocol<'_, F> {
    /// A message's far end for this rank, given that in its program.
    #[inline(always)]
    fn far_end(&self, rank: LocalRank, id: OpId, recorded: (Rank, Partner)) -> (Rank, Partner) {
        match self.has_scaled_jobs.then(|| self.own_op(rank, id)) {
            Some(Op::Send { to, recv, .. } | Op::Remote { target: to, watcher: recv, .. }) => {
                (to, recv)
            }
            _ => recorded,
        }
    }

    /// Likewise a collective, and the rank's number in it.
    #[inline(always)]
    fn membership(
        &self,
        rank: LocalRank,
        id: OpId,
        recorded: (CollectiveId, u32),
    ) -> (CollectiveId, u32) {
        match self.has_scaled_jobs.then(|| self.own_op(rank, id)) {
            Some(Op::Collective { id, member, .. }) => (id, member),
            _ => recorded,
        }
    }

    /// An operation with the far ends that it has for this rank, which may share its program with others.
    #[inline(never)]
    fn own_op(&self, rank: LocalRank, id: OpId) -> Op {
        let state = &self.ranks[rank.index()];
        self.jobs[state.job.index()].workload.op(state.rank(), id)
    }

    /// A message of a rank to another of its job.
    #[inline(always)]
    pub(super) fn message(
        &self,
        rank: LocalRank,
        to: Rank,
        kind: MessageKind,
        bytes: Bytes,
        purpose: Purpose,
        issued: &Chain,
    ) -> Message {
        let state = &self.ranks[rank.index()];
        let to = GlobalRank(state.first_rank.0 + to.0);
        Message {
            issued: issued.copied(),
            bytes,
            purpose,
            from: state.id,
            to,
            serial: 0,
            kind,
            stripes: 1,
            flags: Flags::default(),
        }
    }

    /// Starts a two-sided send, whose overhead has been spent.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        rank: LocalRank,
        to: Rank,
        bytes: Bytes,
        mode: SendMode,
        purpose: Purpose,
        issued: &Chain,
    ) -> Started {
        let settings = self.settings;
        let handshake = settings.needs_handshake(bytes, mode);
        let kind = if handshake { MessageKind::Request } else { purpose.data_kind() };
        let mut message = self.message(rank, to, kind, bytes, purpose, issued);
        let is_far =
            || self.ranks[rank.index()].site.node != self.locations[message.to.index()].site.node;
        let ends_on_ack = settings.awaits_ack(bytes, mode) && is_far();
        let ends_on_leaving = match purpose {
            Purpose::Operation { .. } => {
                mode == SendMode::Unposted
                    && bytes > settings.eager_limit
                    && settings.hold_large_sends
            }
            Purpose::Round { .. } => {
                let library =
                    || self.jobs[self.ranks[rank.index()].job.index()].schedules.library();
                bytes > LONGEST_COPIED
                    && !handshake
                    && !ends_on_ack
                    && library() != Library::Textbook
                    && is_far()
            }
        };
        message.flags.set(Flags::EAGER, settings.is_eager(bytes, mode));
        message.flags.set(Flags::ENDS_ON_LEAVING, ends_on_leaving);
        message.flags.set(Flags::ENDS_ON_ACK, ends_on_ack);
        Started {
            ended: !handshake && !ends_on_leaving && !ends_on_ack,
            held: self.issue(rank, message, true),
        }
    }

    /// Starts a one-sided operation, whose overhead has been spent.
    #[allow(clippy::too_many_arguments, reason = "they are the fields of one operation")]
    #[inline(never)]
    fn access(
        &mut self,
        rank: LocalRank,
        origin: OpId,
        access: Access,
        to: Rank,
        watcher: Maybe<OpId>,
        bytes: Bytes,
        issued: &Chain,
    ) -> Started {
        let kind = match access {
            Access::Put => MessageKind::Put,
            Access::Get => MessageKind::Get,
            Access::Atomic => MessageKind::Atomic,
            Access::ActiveMessage => MessageKind::ActiveMessage,
        };
        let position = if access == Access::Get { 0 } else { self.number_write(rank, to) };
        let purpose = Purpose::Operation { origin, target: watcher, position };
        let message = self.message(rank, to, kind, bytes, purpose, issued);
        Started { ended: access == Access::ActiveMessage, held: self.issue(rank, message, true) }
    }
}

impl Purpose {
    /// The kind of the message that carries the data of a two-sided send.
    #[inline(always)]
    pub(super) fn data_kind(&self) -> MessageKind {
        match self {
            Self::Operation { .. } => MessageKind::Send,
            Self::Round { .. } => MessageKind::Collective,
        }
    }
}
