//! Runs a rank's part in a collective, round by round.
//!
//! Each part has its own clock, so that a non-blocking collective goes on while its rank computes.

use ahash::AHashMap;
use tracewind_workload::{
    Awaited, Bytes, CollectiveId, Instants, Library, OpId, Rounds, SendMode, Sends, StepCosts,
    Time, WaitAll, Work,
};

use super::early::{Early, RoundOf};
use super::message::{Message, Purpose};
use super::overheads::Overheads;
use super::{Chain, LocalRank, MemberId, ParkedId, Protocol, Timer, Wakeup};
use crate::fabric::Fabric;
use crate::slab::{Maybe, Slab};

struct Member<'a> {
    at: RoundOf,
    op: OpId,
    clock: Chain,
    /// The round's sends and receives, and while there are `sends` one more thing.
    wait: WaitAll,
    /// The round's sends that have yet to be posted. No message is taken in until they are.
    sends: Option<Sends<'a>>,
    /// When the round's receives were posted.
    entered: Chain,
    /// The bytes that have come in this round, and what it has to do with them.
    received: Bytes,
    work: Work,
    rounds: Rounds<'a>,
    /// Under NCCL each channel is a member of its own.
    channel: Option<(u32, StepCosts)>,
}

#[derive(Default)]
pub(super) struct Collectives<'a> {
    members: Slab<MemberId, Member<'a>>,
    /// By channel, those that have one or whose ranks were in another collective when they entered.
    overlapping: AHashMap<(LocalRank, CollectiveId, u32), MemberId>,
    /// The channels that have not ended, and the latest end of the others.
    open_channels: AHashMap<(LocalRank, CollectiveId), (u32, Chain)>,
    early_messages: Early<(Awaited, Bytes, Chain)>,
    early_requests: Early<ParkedId>,
    instants: Instants<Chain>,
}

impl Member<'_> {
    /// Moves its clock on to an end, and lets it take in a message. A GPU has no work with that.
    #[inline(always)]
    fn taker(
        &self,
        overheads: Overheads,
        turning_until: Time,
    ) -> impl Fn(Awaited, Option<&Chain>, &mut Chain) + Copy + use<> {
        let overheads = if self.channel.is_some() { Overheads::default() } else { overheads };
        move |awaited, end, clock| {
            if let Some(end) = end {
                *clock = *end;
            }
            if awaited.is_receive() {
                clock.pay(overheads.of_receiving(awaited) + (turning_until - clock.time));
            }
        }
    }
}

impl<'a, F: Fabric<Message>> Protocol<'a, F> {
    #[inline(never)]
    pub(super) fn enter(
        &mut self,
        rank: LocalRank,
        op: OpId,
        collective: CollectiveId,
        number: u32,
        clock: &Chain,
    ) {
        let schedules = self.jobs[self.ranks[rank.index()].job.index()].schedules;
        let (at, mut clock) = (RoundOf { rank, collective, round: 0 }, clock.copied());
        if let Some(channels) = schedules.channels(collective) {
            clock.pay(channels.costs().start);
            self.collectives.open_channels.insert((rank, collective), (channels.count(), clock));
            for channel in 0..channels.count() {
                let id = self.add_member(
                    at,
                    op,
                    &clock,
                    schedules.channel_rounds(collective, number, channel),
                );
                self.collectives.members[id].channel = Some((channel, channels.costs()));
                self.collectives.overlapping.insert((rank, collective, channel), id);
                self.advance_collective(id);
            }
            return;
        }
        let copies = schedules.copies(collective, number);
        clock.pay(self.rates.copies(copies, self.ranks[rank.index()].sharers));
        if copies.is_own_block {
            clock.pay(self.settings.own_block_cost.of(copies.bytes));
        }
        let id = self.add_member(at, op, &clock, schedules.rounds(collective, number));
        match &mut self.ranks[rank.index()].collective {
            own if own.1 == Maybe::NONE => *own = (collective, Maybe::some(id)),
            _ => _ = self.collectives.overlapping.insert((rank, collective, 0), id),
        }
        self.advance_collective(id);
    }

    #[inline(always)]
    fn add_member(&mut self, at: RoundOf, op: OpId, clock: &Chain, rounds: Rounds<'a>) -> MemberId {
        let id = self.collectives.members.reuse(|| Member {
            at,
            op,
            clock: *clock,
            wait: WaitAll::default(),
            sends: None,
            entered: *clock,
            received: Bytes(0),
            work: Work::Nothing,
            rounds: rounds.clone(),
            channel: None,
        });
        let member = &mut self.collectives.members[id];
        member.at = at;
        member.op = op;
        member.clock = clock.copied();
        member.rounds = rounds;
        member.channel = None;
        id
    }

    /// Takes a collective as far as it can go: on with its round's sends, or else to its next round.
    pub(super) fn advance_collective(&mut self, id: MemberId) {
        loop {
            if self.collectives.members[id].sends.is_none() && !self.begin_round(id) {
                return self.leave(id);
            }
            if !self.post_sends(id) || !self.take_in_early_messages(id) {
                return;
            }
        }
    }

    /// Works on what the last round has brought, and posts the receives of the next, if there is one.
    #[inline(always)]
    fn begin_round(&mut self, id: MemberId) -> bool {
        let member = &mut self.collectives.members[id];
        let (work, received) = (member.work, std::mem::take(&mut member.received));
        if work != Work::Nothing {
            let state = &self.ranks[member.at.rank.index()];
            // NCCL's kernels do that as the data passes.
            if self.gpus.is_none()
                || self.jobs[state.job.index()].schedules.library() != Library::Nccl
            {
                member.clock.pay(self.rates.work(work, received, state.sharers));
            }
        }
        let Some(round) = member.rounds.next() else { return false };
        member.work = round.work;
        member.at.round = round.number;
        member.sends = Some(round.sends);
        member.entered = member.clock.copied();
        member.wait.expect(round.receives + 1);
        let at = member.at;
        let mut requests = self.collectives.early_requests.take(at);
        while let Some(request) = self.collectives.early_requests.read(&mut requests) {
            self.clear(at.rank, request, &self.collectives.members[id].entered.copied());
        }
        true
    }

    /// Returns whether all are posted. If not, the member will be resumed.
    #[inline(always)]
    fn post_sends(&mut self, id: MemberId) -> bool {
        loop {
            let member = &mut self.collectives.members[id];
            let RoundOf { rank, collective, .. } = member.at;
            if member.clock.time > self.horizon {
                let at = member.clock.time;
                self.set_timer(rank, at, Timer::Post(id));
                return false;
            }
            let Some(transfer) = member.sends.as_mut().and_then(Sends::next) else {
                member.sends = None;
                return true;
            };
            let purpose = Purpose::Round { origin: id, collective, round: transfer.round };
            let started = if let Some((_, costs)) = member.channel {
                let clock = member.clock;
                self.send_in_channel(rank, transfer, costs, purpose, &clock)
            } else {
                let cost = self.cost_of_sending(
                    rank,
                    || transfer.to,
                    Some((transfer.bytes, SendMode::Standard)),
                );
                let member = &mut self.collectives.members[id];
                member.clock.pay(cost);
                let clock = member.clock.copied();
                self.send(rank, transfer.to, transfer.bytes, SendMode::Standard, purpose, &clock)
            };
            self.collectives.members[id].wait.expect((!started.ended).into());
            if started.held {
                return false;
            }
        }
    }

    /// Returns whether the round has ended.
    #[inline(always)]
    fn take_in_early_messages(&mut self, id: MemberId) -> bool {
        let Collectives { members, early_messages, instants, .. } = &mut self.collectives;
        let member = &mut members[id];
        let state = &mut self.ranks[member.at.rank.index()];
        let take = member.taker(self.overheads, state.turning_until);
        if state.early_messages > 0 {
            let mut list = early_messages.take(member.at);
            while let Some((awaited, bytes, end)) = early_messages.read(&mut list) {
                member.received.0 = member.received.0.saturating_add(bytes.0);
                state.early_messages -= 1;
                member.wait.end(awaited, &end, &mut member.clock, instants, take);
            }
        }
        member.wait.end(Awaited::Send, &member.entered, &mut member.clock, instants, take)
    }

    fn leave(&mut self, id: MemberId) {
        let &Member { at: RoundOf { rank, collective, .. }, op, ref clock, channel, .. } =
            self.collectives.members.remove(id);
        let mut end = clock.copied();
        let state = &mut self.ranks[rank.index()];
        if state.collective.1 == Maybe::some(id) {
            state.collective.1 = Maybe::NONE;
        } else {
            self.collectives.overlapping.remove(&(rank, collective, channel.map_or(0, |it| it.0)));
            if let Some((open @ 1.., latest)) =
                self.collectives.open_channels.remove(&(rank, collective))
            {
                end = *latest.later(&end);
                if open > 1 {
                    self.collectives.open_channels.insert((rank, collective), (open - 1, end));
                    return;
                }
            }
        }
        self.wakeups.push_back((rank, Wakeup::Complete { op, awaited: Awaited::Collective, end }));
    }

    #[inline(always)]
    pub(super) fn prefetch_member(&self, rank: LocalRank, is_second: bool) {
        match self.ranks[rank.index()].collective.1.get() {
            Some(id) if is_second => self.collectives.members[id].rounds.prefetch(),
            Some(id) => self.collectives.members.prefetch(id),
            None => {}
        }
    }

    /// The rank's part in a collective, if it is in this round.
    #[inline(always)]
    fn member_in(&self, at: RoundOf) -> Option<MemberId> {
        let id = match self.ranks[at.rank.index()].collective {
            (collective, id)
                if collective == at.collective
                    && let Some(id) = id.get() =>
            {
                id
            }
            _ if self.collectives.overlapping.is_empty() => return None,
            _ => {
                let channels = self.jobs[self.ranks[at.rank.index()].job.index()]
                    .schedules
                    .channels(at.collective);
                let channel = channels.map_or(0, |channels| channels.of_round(at.round));
                *self.collectives.overlapping.get(&(at.rank, at.collective, channel))?
            }
        };
        (self.collectives.members[id].at.round == at.round).then_some(id)
    }

    #[inline(always)]
    pub(super) fn receive_in_round(
        &mut self,
        rank: LocalRank,
        collective: CollectiveId,
        round: u32,
        message: &Message,
        end: &Chain,
    ) {
        let at = RoundOf { rank, collective, round };
        let (awaited, bytes) = (message.as_received(), message.bytes);
        match self.member_in(at).filter(|&id| self.collectives.members[id].sends.is_none()) {
            Some(id) => {
                let received = &mut self.collectives.members[id].received;
                received.0 = received.0.saturating_add(bytes.0);
                self.end_in_round(id, awaited, end);
            }
            None => {
                self.ranks[rank.index()].early_messages += 1;
                self.collectives.early_messages.push(at, (awaited, bytes, *end));
            }
        }
    }

    pub(super) fn request_in_round(
        &mut self,
        rank: LocalRank,
        collective: CollectiveId,
        round: u32,
        request: ParkedId,
    ) {
        let at = RoundOf { rank, collective, round };
        match self.member_in(at).map(|id| self.collectives.members[id].entered) {
            Some(entered) => self.clear(rank, request, &entered),
            None => self.collectives.early_requests.push(at, request),
        }
    }

    /// One of the round's sends or receives has ended.
    #[inline(always)]
    pub(super) fn end_in_round(&mut self, id: MemberId, awaited: Awaited, end: &Chain) {
        let member = &mut self.collectives.members[id];
        let take = member.taker(self.overheads, self.ranks[member.at.rank.index()].turning_until);
        let instants = &mut self.collectives.instants;
        if member.wait.end(awaited, end, &mut member.clock, instants, take) {
            self.advance_collective(id);
        } else if member.sends.is_none() {
            member.wait.catch_up(self.fabric.now(), &mut member.clock, instants, take);
        }
    }

    /// The throttle has let one of the round's sends go.
    pub(super) fn resume_collective(&mut self, id: MemberId, at: &Chain) {
        self.collectives.members[id].clock = *at;
        self.advance_collective(id);
    }
}
