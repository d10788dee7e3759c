//! The communication patterns that collective algorithms are made of: who sends what to whom in each round.

use super::CollectiveKind;

/// A stretch of rounds with one pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The vector goes down a binomial tree.
    TreeDown,
    /// The vector is combined up a binomial tree.
    TreeUp,
    /// Each subtree's blocks go down.
    TreeScatter,
    /// Each subtree's blocks go up.
    TreeGather,
    /// The root sends to everybody at once.
    FanOut,
    /// Everybody sends to the root at once.
    FanIn,
    /// Members pair up until a power of two remains; the even one of a pair hands over and rests.
    Fold,
    /// The resting members get their result.
    Unfold,
    /// Recursive doubling of the whole vector.
    Exchange,
    /// Recursive halving, after which each has one part of the result.
    Halving,
    /// Recursive doubling of the parts that each has.
    Doubling,
    /// Blocks are combined round a ring, and each ends at its owner.
    RingReduce,
    /// Each owner's block goes round a ring.
    RingGather,
    /// A signal to the member 1, 2, 4... ahead.
    Dissemination,
    /// Bruck's allgather.
    BruckGather,
    /// Bruck's all-to-all.
    BruckExchange,
    /// One peer in each round.
    Pairwise,
    /// Every peer in one round, starting with the next.
    AllAtOnce,
    /// The running result goes to the member 1, 2, 4... ahead.
    Prefix,
    /// The running result goes from each member to the next.
    Chain,
}

/// What a message carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Payload {
    /// `count` parts of the data from `first` on, wrapping round.
    Parts { first: u32, count: u32 },
    /// The sender's block for the receiver.
    Block,
    /// In Bruck's all-to-all, the blocks that have this bit set in their distance.
    Bit(u32),
}

/// The members of one collective call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Members {
    pub(super) kind: CollectiveKind,
    pub(super) count: u32,
    pub(super) root: u32,
    /// The parts that the data is cut into: one per member, or in Rabenseifner's allreduce one per survivor.
    pub(super) parts: u32,
}

impl Members {
    pub(super) fn rounds(&self, phase: Phase) -> u32 {
        use Phase::*;
        match phase {
            FanOut | FanIn | AllAtOnce => 1,
            Fold | Unfold => u32::from(self.pairs() > 0),
            Exchange | Halving | Doubling => self.count.ilog2(),
            RingReduce | RingGather | Pairwise | Chain => self.count - 1,
            TreeDown | TreeUp | TreeScatter | TreeGather | Dissemination | BruckGather
            | BruckExchange | Prefix => self.count.next_power_of_two().ilog2(),
        }
    }

    /// The peers that `member` may send to, and receive from, in a round of `phase`.
    pub(super) fn peers(&self, phase: Phase, member: u32) -> u32 {
        match phase {
            Phase::AllAtOnce => self.count - 1,
            Phase::FanOut | Phase::FanIn if member == self.root => self.count - 1,
            _ => 1,
        }
    }

    /// The only member whose message can be the `nth` that `member` receives in this round.
    pub(super) fn source(
        &self,
        phase: Phase,
        round: u32,
        member: u32,
        nth: u32,
    ) -> Option<(u32, u32)> {
        use Phase::*;
        let source = match phase {
            TreeDown | TreeScatter => self.behind(member, 1 << (self.rounds(phase) - 1 - round)),
            TreeUp | TreeGather | BruckGather => self.ahead(member, 1 << round),
            FanOut => {
                let nth_of_root = self.behind(member, self.root).checked_sub(1)?;
                return Some((self.root, nth_of_root));
            }
            FanIn => self.ahead(member, nth + 1),
            Fold | Unfold => Some(member ^ 1).filter(|&other| other < self.count)?,
            Exchange | Halving | Doubling => self.send(phase, round, member, 0)?.0,
            RingReduce | RingGather | Chain => self.behind(member, 1),
            Dissemination | BruckExchange | Prefix => self.behind(member, 1 << round),
            Pairwise => self.behind(member, round + 1),
            AllAtOnce => return Some((self.behind(member, nth + 1), nth)),
        };
        Some((source, 0))
    }

    /// The `nth` message of `member` in this round, if there is one.
    pub(super) fn send(
        &self,
        phase: Phase,
        round: u32,
        member: u32,
        nth: u32,
    ) -> Option<(u32, Payload)> {
        use Phase::*;
        let all = Payload::Parts { first: 0, count: self.parts };
        let block = |first| Payload::Parts { first, count: 1 };
        let own_or_all = |kind, owner| if self.kind == kind { block(owner) } else { all };
        let place = self.behind(member, self.root);
        let subtree = |top: u32, span: u32| Payload::Parts {
            first: self.ahead(top, self.root),
            count: span.min(self.count - top),
        };
        match phase {
            TreeDown | TreeScatter => {
                let span = 1 << (self.rounds(phase) - 1 - round);
                (place.is_multiple_of(2 * span) && place + span < self.count).then(|| {
                    let payload = if phase == TreeDown { all } else { subtree(place + span, span) };
                    (self.ahead(member, span), payload)
                })
            }
            TreeUp | TreeGather => (place.trailing_zeros() == round).then(|| {
                let payload = if phase == TreeUp { all } else { subtree(place, 1 << round) };
                (self.behind(member, 1 << round), payload)
            }),
            FanOut => (place == 0).then(|| {
                let to = self.ahead(member, nth + 1);
                (to, own_or_all(CollectiveKind::Scatter, to))
            }),
            FanIn => (place != 0).then(|| (self.root, own_or_all(CollectiveKind::Gather, member))),
            Fold => (member < 2 * self.pairs() && member.is_multiple_of(2))
                .then(|| (member + 1, own_or_all(CollectiveKind::Allgather, member))),
            Unfold => (member < 2 * self.pairs() && member % 2 == 1)
                .then(|| (member - 1, own_or_all(CollectiveKind::ReduceScatter, member - 1))),
            Exchange => Some((self.member_of(self.survivor(member)? ^ (1 << round)), all)),
            Halving | Doubling => self.butterfly(phase, round, self.survivor(member)?),
            RingReduce => Some((self.ahead(member, 1), block(self.behind(member, round + 1)))),
            RingGather => Some((self.ahead(member, 1), block(self.behind(member, round)))),
            Dissemination => Some((self.ahead(member, 1 << round), all)),
            BruckGather => {
                let count = (self.count - (1 << round)).min(1 << round);
                Some((self.behind(member, 1 << round), Payload::Parts { first: member, count }))
            }
            BruckExchange => Some((self.ahead(member, 1 << round), Payload::Bit(round))),
            Pairwise | AllAtOnce => {
                let to = self.ahead(member, round + nth + 1);
                Some((
                    to,
                    if self.kind == CollectiveKind::Alltoall { Payload::Block } else { block(to) },
                ))
            }
            Prefix => (member + (1 << round) < self.count).then(|| (member + (1 << round), all)),
            Chain => (member == round).then(|| (member + 1, all)),
        }
    }

    fn butterfly(&self, phase: Phase, round: u32, survivor: u32) -> Option<(u32, Payload)> {
        let levels = self.count.ilog2();
        let span = 1 << if phase == Phase::Halving { levels - 1 - round } else { round };
        // An allreduce may leave any part anywhere, so its largest messages go to the nearest peers.
        let free = self.kind == CollectiveKind::Allreduce;
        let part_of =
            |survivor: u32| if free { survivor.reverse_bits() >> (32 - levels) } else { survivor };
        let (own, other) = (part_of(survivor), part_of(survivor) ^ span);
        let start = (if phase == Phase::Halving { other } else { own }) & !(span - 1);
        let edge = |part: u32| if free { part } else { part + part.min(self.pairs()) };
        let payload =
            Payload::Parts { first: edge(start), count: edge(start + span) - edge(start) };
        Some((self.member_of(part_of(other)), payload))
    }

    /// How many members rest so that a power of two remains.
    fn pairs(&self) -> u32 {
        self.count - (1 << self.count.ilog2())
    }

    fn survivor(&self, member: u32) -> Option<u32> {
        match member.checked_sub(2 * self.pairs()) {
            Some(_) => Some(member - self.pairs()),
            None => (member % 2 == 1).then_some(member / 2),
        }
    }

    fn member_of(&self, survivor: u32) -> u32 {
        if survivor < self.pairs() { 2 * survivor + 1 } else { survivor + self.pairs() }
    }

    /// `distance` is at most the number of members.
    pub(super) fn ahead(&self, member: u32, distance: u32) -> u32 {
        let sum = member + distance;
        if sum >= self.count { sum - self.count } else { sum }
    }

    pub(super) fn behind(&self, member: u32, distance: u32) -> u32 {
        self.ahead(member, self.count - distance)
    }
}
