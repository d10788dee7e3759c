//! What the interpreter's operations cost a rank, and the messages that they start.

use tracewind_workload::{
    Access, Awaited, Bytes, CallId, Op, OpId, Rank, Runtime, SendMode, Started, Time,
};

use super::message::{Flags, Message, Purpose};
use super::{Chain, GlobalRank, LocalRank, Protocol, Timer};
use crate::fabric::Fabric;
use crate::slab::Maybe;
use crate::{Activity, MessageKind};

/// The protocol as one rank sees it.
pub(crate) struct RankRuntime<'p, 'a, F> {
    pub(crate) protocol: &'p mut Protocol<'a, F>,
    pub(crate) rank: LocalRank,
}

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
    fn work(&mut self, _: OpId, op: &Op, clock: &mut Chain) {
        let (protocol, settings) = (&*self.protocol, self.protocol.settings);
        let (activity, time) = match *op {
            Op::Compute(time) => (Activity::Compute, time.scaled(settings.compute_scale)),
            Op::Flops(time) => (Activity::Compute, time.scaled(protocol.flops_scale)),
            Op::Kernel { flops, bytes } => (Activity::Compute, settings.roofline(flops, bytes)),
            Op::Sleep(time) => (Activity::Idle, time),
            Op::Until(time) => {
                let until =
                    protocol.ranks[self.rank.index()].origin + time.scaled(settings.compute_scale);
                (Activity::Idle, until - clock.time)
            }
            Op::Send { bytes, mode, .. } => (Activity::Overhead, protocol.send_cost(bytes, mode)),
            Op::Remote { .. } => (Activity::Overhead, settings.overhead),
            Op::Collective { .. } => (Activity::Overhead, settings.collective_cost),
            Op::Recv { .. } | Op::Watch { .. } | Op::Wait { .. } => return,
        };
        if activity == Activity::Overhead {
            clock.pay(time)
        } else {
            clock.compute(time)
        }
        self.protocol.spend_until(self.rank, clock.time, activity);
        self.protocol.step(self.rank, clock);
    }

    #[inline(always)]
    fn enter(&mut self, id: OpId) {
        let state = &mut self.protocol.ranks[self.rank.index()];
        state.call = CallId(state.first_call.0 + state.calls[id.index()].0);
        tracewind_workload::hints::prefetch(state.calls, id.index() + 16);
    }

    #[inline(always)]
    fn leave(&mut self, clock: &mut Chain) {
        if std::mem::take(&mut self.protocol.ranks[self.rank.index()].has_waited) {
            self.protocol.step(self.rank, clock);
        }
    }

    #[inline(always)]
    fn start(&mut self, id: OpId, op: &Op, clock: &Chain) -> Started {
        let (protocol, rank) = (&mut *self.protocol, self.rank);
        let own;
        let op = if protocol.has_scaled_jobs {
            own = protocol.own_op(rank, id);
            &own
        } else {
            op
        };
        match *op {
            Op::Send { to, recv, bytes, mode, .. } => {
                let purpose =
                    Purpose::Operation { origin: id, target: recv.get().into(), position: 0 };
                protocol.send(rank, to, bytes, mode, purpose, clock)
            }
            Op::Remote { access, target, watcher, bytes, .. } => {
                protocol.access(rank, id, access, target, watcher.get().into(), bytes, clock)
            }
            Op::Collective { id: collective, member, .. } => {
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
    fn take_in(&mut self, clock: &mut Chain) {
        clock.pay(self.protocol.receive_cost(self.rank, clock.time));
        self.protocol.spend_until(self.rank, clock.time, Activity::Overhead);
        self.protocol.ranks[self.rank.index()].has_waited = true;
    }

    #[inline(always)]
    fn waited(&mut self, awaited: Awaited, since: &Chain, until: &Chain) {
        let activity = match awaited {
            Awaited::Send => Activity::Send,
            Awaited::Receive => Activity::Receive,
            Awaited::Collective => Activity::Collective,
            Awaited::OneSided => Activity::OneSided,
            Awaited::Admission => Activity::Throttled,
        };
        let state = &mut self.protocol.ranks[self.rank.index()];
        state.has_waited = true;
        // However fast the network, the rank would have waited for the computation that the other chain has more of.
        let lateness = until.computes_beyond(since);
        let work =
            if awaited == Awaited::Collective { until.pays_beyond(since) } else { Time::ZERO };
        self.protocol.ledger.calls.wait(state.call, until.time - state.accounted, lateness, work);
        self.protocol.spend_until(self.rank, until.time, activity);
    }

    fn finish(&mut self, clock: &Chain) {
        self.protocol.ranks[self.rank.index()].finished = true;
        self.protocol.note_end(self.rank, clock, true);
    }
}

impl<F: Fabric<Message>> Protocol<'_, F> {
    /// Notes that the rank's chain has been in its present call since its last step.
    #[inline(always)]
    fn step(&mut self, rank: LocalRank, clock: &mut Chain) {
        let state = &self.ranks[rank.index()];
        if state.has_steps {
            self.ledger.calls.step(state.call, clock);
        }
    }

    /// An operation with the far ends that it has for this rank, which may share its program with others.
    #[inline(never)]
    fn own_op(&self, rank: LocalRank, id: OpId) -> Op {
        let state = &self.ranks[rank.index()];
        self.jobs[state.job.index()].workload.op(state.rank(), id)
    }

    /// The CPU time of a send.
    #[inline(always)]
    pub(super) fn send_cost(&self, bytes: Bytes, mode: SendMode) -> Time {
        let settings = self.settings;
        let copy = settings.eager_cost.of(bytes);
        settings.overhead + if settings.is_eager(bytes, mode) { copy } else { Time::ZERO }
    }

    /// The CPU time to take in a message from `clock` on.
    #[inline(always)]
    pub(super) fn receive_cost(&self, rank: LocalRank, clock: Time) -> Time {
        self.settings.overhead + (self.ranks[rank.index()].turning_until - clock)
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
            issued: *issued,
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
        let ends_on_leaving =
            mode == SendMode::Unposted && bytes > settings.eager_limit && settings.hold_large_sends;
        message.flags.set(Flags::EAGER, settings.is_eager(bytes, mode));
        message.flags.set(Flags::ENDS_ON_LEAVING, ends_on_leaving);
        Started {
            ended: !handshake && !ends_on_leaving,
            held: self.issue(rank, &mut message, true),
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
        let mut message = self.message(rank, to, kind, bytes, purpose, issued);
        Started {
            ended: access == Access::ActiveMessage,
            held: self.issue(rank, &mut message, true),
        }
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
