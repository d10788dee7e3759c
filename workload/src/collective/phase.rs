//! The communication patterns that algorithms are made of: who sends what to whom in each round.
//!
//! Members are numbered from the root. Each numbers its own rounds, and a message names the round in
//! which it is received, so that nobody has to step through the rounds of others.

mod butterfly;
mod tree;

pub(super) use butterfly::{Butterfly, Holding, Survivors};
use butterfly::{Cube, OpenCube};
pub(super) use tree::Tree;

/// A stretch of rounds with one pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Data goes down a tree.
    Down(Tree, Flow),
    /// Data is combined or gathered up a tree.
    Up(Tree, Flow),
    /// A phase among a power of two.
    Butterfly(Survivors, Butterfly),
    /// Recursive doubling among any number, of the parts that each group has.
    OpenDoubling,
    /// Likewise of the parts that it does not need itself.
    OpenReduce,
    /// Each member swaps the vector with those that differ from it in one bit.
    OpenExchange,
    /// The two sides of a binary tree swap the halves that came down them.
    SwapHalves,
    /// The root asks each member in turn for its block.
    Poll,
    /// Parts are combined round a ring, and each ends at its owner.
    RingReduce,
    /// Each owner's part goes round a ring.
    RingGather,
    /// Among an even number, pairs of blocks go to either neighbour in turn.
    NeighborExchange,
    /// A signal to the member 1, 2, 4... ahead.
    Dissemination,
    /// Bruck's allgather.
    BruckGather,
    /// Bruck's all-to-all.
    BruckExchange,
    /// Each member sends straight to every other.
    Direct(Direct),
    /// The running result goes to the member 1, 2, 4... ahead.
    Prefix,
    /// Each member sends the vector to the next, all at once.
    Shift,
    /// One member sends the vector to another.
    Single { from: u32, to: u32 },
}

/// How data moves through a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    /// The vector, with one child at a time.
    Serial,
    /// The vector in so many segments, with all children at once.
    Segments(u32),
    /// Each subtree's blocks; one child at a time, unless the tree is flat.
    Blocks,
    /// The first half on the side of the odd members, and the second on the other.
    Halves,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Direct {
    pub(super) order: Order,
    /// The peers in a round. In the first, the member itself counts as one.
    pub(super) batch: u32,
    pub(super) content: Content,
}

/// The order in which a member sends to its peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Ascending,
    Descending,
    /// Only among a power of two.
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    SendersPart,
    ReceiversPart,
    /// What the sender has for this receiver in an all-to-all.
    PairsBlock,
}

/// What a message carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Payload {
    All,
    /// `count` parts of the data from `first` on, wrapping round.
    Parts {
        first: u32,
        count: u32,
    },
    /// The sender's block for the receiver.
    Block,
    /// In Bruck's all-to-all, the blocks that have this bit set in their distance.
    Bit(u32),
}

impl Payload {
    fn part(first: u32) -> Self {
        Self::Parts { first, count: 1 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    pub(super) to: u32,
    /// The receiver's round.
    pub(super) round: u32,
    pub(super) payload: Payload,
}

/// The numbers of messages that a member has in a round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Traffic {
    pub(super) sends: u32,
    pub(super) receives: u32,
}

impl Traffic {
    fn of(sends: bool, receives: bool) -> Self {
        Self { sends: sends.into(), receives: receives.into() }
    }
}

/// Arithmetic on the member numbers of a group of this size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ring(pub(super) u32);

impl Ring {
    /// `distance` is at most the number of members.
    #[inline]
    pub(super) fn ahead(self, member: u32, distance: u32) -> u32 {
        let sum = member + distance;
        if sum >= self.0 { sum - self.0 } else { sum }
    }

    #[inline]
    pub(super) fn behind(self, member: u32, distance: u32) -> u32 {
        self.ahead(member, self.0 - distance)
    }
}

impl Flow {
    /// `None` where children take turns.
    fn segments(self, tree: Tree) -> Option<u32> {
        match self {
            Self::Segments(segments) => Some(segments),
            Self::Blocks if tree == Tree::Flat => Some(1),
            Self::Serial | Self::Blocks | Self::Halves => None,
        }
    }

    /// What goes between `child` and its parent.
    fn payload(self, tree: Tree, count: u32, child: u32, segment: u32) -> Payload {
        match self {
            Self::Serial => Payload::All,
            Self::Segments(_) => Payload::part(segment),
            Self::Blocks => Payload::Parts { first: child, count: tree.subtree(count, child) },
            Self::Halves => Payload::part(1 - child % 2),
        }
    }
}

impl Direct {
    /// The distances of the peers in a round.
    fn distances(self, count: u32, round: u32) -> std::ops::Range<u32> {
        (round * self.batch).max(1)..count.min((round + 1) * self.batch)
    }

    fn target(self, count: u32, member: u32, distance: u32) -> u32 {
        match self.order {
            Order::Ascending => Ring(count).ahead(member, distance),
            Order::Descending => Ring(count).behind(member, distance),
            Order::Xor => member ^ distance,
        }
    }

    /// The members that send to `member` in a round.
    pub(super) fn sources(self, count: u32, member: u32, round: u32) -> impl Iterator<Item = u32> {
        self.distances(count, round).map(move |distance| {
            let back = if self.order == Order::Xor { distance } else { count - distance };
            self.target(count, member, back)
        })
    }
}

impl Phase {
    /// The rounds of `member` among `count`, of which some may be empty. Nobody has more than member 0.
    #[inline]
    pub(super) fn rounds(self, count: u32, member: u32) -> u32 {
        use Phase::*;
        match self {
            Down(tree, flow) | Up(tree, flow) => {
                1 + flow.segments(tree).unwrap_or_else(|| tree.children(count, member))
            }
            Butterfly(survivors, phase) => Cube::new(survivors, count).rounds(phase),
            OpenDoubling | OpenReduce => OpenCube::rounds(count),
            SwapHalves | Shift | Single { .. } => 1,
            Poll => {
                if member == 0 {
                    count
                } else {
                    2
                }
            }
            RingReduce | RingGather => count - 1,
            NeighborExchange => count / 2,
            OpenExchange | Dissemination | BruckGather | BruckExchange | Prefix => {
                count.next_power_of_two().ilog2()
            }
            Direct(direct) => count.div_ceil(direct.batch),
        }
    }

    #[inline]
    pub(super) fn traffic(self, count: u32, member: u32, round: u32) -> Traffic {
        use Phase::*;
        let has_parent = member > 0;
        match self {
            Down(tree, flow) => match flow.segments(tree) {
                None => Traffic::of(round > 0, round == 0 && has_parent),
                Some(segments) => Traffic {
                    sends: if round > 0 { tree.children(count, member) } else { 0 },
                    receives: (round < segments && has_parent).into(),
                },
            },
            Up(tree, flow) => {
                let children = tree.children(count, member);
                match flow.segments(tree) {
                    None => Traffic::of(round == children && has_parent, round < children),
                    Some(segments) => Traffic {
                        sends: (round > 0 && has_parent).into(),
                        receives: if round < segments { children } else { 0 },
                    },
                }
            }
            Butterfly(survivors, phase) => {
                Cube::new(survivors, count).traffic(phase, member, round)
            }
            OpenDoubling | OpenReduce => OpenCube::new(count, round).traffic(member),
            OpenExchange => {
                let swaps = member ^ (1 << round) < count;
                Traffic::of(swaps, swaps)
            }
            // Of an even number, the last member has nobody to swap with, and gets its half from the root.
            SwapHalves if count % 2 == 1 => Traffic::of(has_parent, has_parent),
            SwapHalves => Traffic::of(member < count - 1, has_parent),
            Poll if has_parent => Traffic::of(round == 1, round == 0),
            Poll => Traffic::of(round > 0, round > 0),
            RingReduce | RingGather | NeighborExchange | Dissemination | BruckGather
            | BruckExchange => Traffic::of(true, true),
            Direct(direct) => {
                let peers = direct.distances(count, round).len() as u32;
                Traffic { sends: peers, receives: peers }
            }
            Prefix => Traffic::of(member + (1 << round) < count, member >= 1 << round),
            Shift => Traffic::of(member + 1 < count, member > 0),
            Single { from, to } => Traffic::of(member == from, member == to),
        }
    }

    /// The `nth` of the sends that [`traffic`](Self::traffic) counts.
    #[inline]
    pub(super) fn message(self, count: u32, member: u32, round: u32, nth: u32) -> Message {
        use Phase::*;
        let ring = Ring(count);
        let (to, payload) = match self {
            Down(tree, flow) => {
                let (nth, segment) =
                    if flow.segments(tree).is_some() { (nth, round - 1) } else { (round - 1, 0) };
                let to = tree.child(count, member, nth);
                return Message {
                    to,
                    round: segment,
                    payload: flow.payload(tree, count, to, segment),
                };
            }
            Up(tree, flow) => {
                let round = match flow.segments(tree) {
                    Some(_) => round - 1,
                    None => tree.later_siblings(count, member),
                };
                let payload = flow.payload(tree, count, member, round);
                return Message { to: tree.parent(count, member), round, payload };
            }
            Butterfly(survivors, phase) => {
                return Cube::new(survivors, count).message(phase, member, round, nth);
            }
            Poll if member == 0 => {
                return Message {
                    to: round,
                    round: 0,
                    payload: Payload::Parts { first: 0, count: 0 },
                };
            }
            Poll => return Message { to: 0, round: member, payload: Payload::part(member) },
            OpenDoubling => {
                let (to, first, count) = OpenCube::new(count, round).message(member);
                (to, Payload::Parts { first, count })
            }
            OpenReduce => {
                let (to, first, size) = OpenCube::new(count, round).message(member);
                (to, Payload::Parts { first: ring.ahead(first, size), count: count - size })
            }
            OpenExchange => (member ^ (1 << round), Payload::All),
            SwapHalves if member % 2 == 1 => (member + 1, Payload::part(0)),
            SwapHalves => (ring.behind(member, 1), Payload::part(1)),
            RingReduce => (ring.ahead(member, 1), Payload::part(ring.behind(member, round + 1))),
            RingGather => (ring.ahead(member, 1), Payload::part(ring.behind(member, round))),
            NeighborExchange if round == 0 => (member ^ 1, Payload::part(member)),
            // A member passes on the pair that it got last, in the direction in which that was going.
            NeighborExchange => {
                let (pair, travelled) = (member & !1, round & !1);
                let (to, first) = if (member + round).is_multiple_of(2) {
                    (ring.ahead(member, 1), ring.behind(pair, travelled))
                } else {
                    (ring.behind(member, 1), ring.ahead(pair, travelled))
                };
                (to, Payload::Parts { first, count: 2 })
            }
            Dissemination => (ring.ahead(member, 1 << round), Payload::All),
            BruckGather => {
                let count = (count - (1 << round)).min(1 << round);
                (ring.behind(member, 1 << round), Payload::Parts { first: member, count })
            }
            BruckExchange => (ring.ahead(member, 1 << round), Payload::Bit(round)),
            Direct(direct) => {
                let to = direct.target(count, member, direct.distances(count, round).start + nth);
                let payload = match direct.content {
                    Content::SendersPart => Payload::part(member),
                    Content::ReceiversPart => Payload::part(to),
                    Content::PairsBlock => Payload::Block,
                };
                (to, payload)
            }
            Prefix => (member + (1 << round), Payload::All),
            Shift => (member + 1, Payload::All),
            Single { to, .. } => (to, Payload::All),
        };
        Message { to, round, payload }
    }
}
