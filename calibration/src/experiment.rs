//! What a benchmark does, and where.

use std::fmt;

use tracewind_workload::{
    BuildError, Builder, Bytes, Call, CollectiveKind, Message, Rank, RankBuilder, Selector,
    Workload, named_enum,
};

named_enum! {
    /// How far apart two ranks are.
    pub enum Distance as "distance" {
        /// within a node
        Node = "node",
        /// between nodes of one switch
        Switch = "switch",
        /// between switches of one group
        Group = "group",
        /// between groups
        Global = "global",
    }
}

/// A pattern of messages that is timed at several sizes. In those of pairs, the first half of the ranks
/// pairs up with the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Benchmark {
    /// One message in each pair: half a round trip.
    PingPong,
    /// Each pair has so many messages under way, and then one short reply.
    Stream(u32),
    /// Each pair has so many messages under way in each direction.
    TwoWayStream(u32),
    /// Each rank sends to the next. Two ranks swap.
    Ring,
    /// One call, with this size of vector or block.
    Collective(CollectiveKind),
}

/// A benchmark on some ranks, which fill some nodes in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Experiment {
    /// How far apart the nodes are, if there are two.
    pub distance: Distance,
    /// What runs.
    pub benchmark: Benchmark,
    /// The ranks that take part.
    pub ranks: u32,
    /// The most on one node.
    pub node_ranks: u32,
}

impl Experiment {
    /// A benchmark between two ranks.
    pub(crate) fn pair(benchmark: Benchmark, distance: Distance) -> Self {
        let node_ranks = if distance == Distance::Node { 2 } else { 1 };
        Self { distance, benchmark, ranks: 2, node_ranks }
    }

    pub(crate) fn nodes(&self) -> u32 {
        self.ranks.div_ceil(self.node_ranks)
    }

    /// The messages of one timed step, if it is a stream.
    pub fn streamed(&self) -> Option<u64> {
        self.benchmark.streamed(self.ranks)
    }

    /// One timed step, with messages of this size.
    pub fn workload(&self, bytes: Bytes) -> Result<Workload, BuildError> {
        let (mut job, ranks) = (Builder::new(self.ranks), self.ranks);
        for own in 0..ranks {
            let (mut rank, is_first) = (job.rank(Rank(own)), own < ranks / 2);
            let peer = Rank((own + ranks / 2) % ranks);
            match self.benchmark {
                Benchmark::PingPong if is_first => exchange(&mut rank, (0, peer), (1, peer), bytes),
                Benchmark::PingPong => exchange(&mut rank, (1, peer), (0, peer), bytes),
                Benchmark::Stream(window) if is_first => {
                    exchange(&mut rank, (0, peer), (window, peer), bytes);
                    rank.recv(Selector::from(peer));
                }
                Benchmark::Stream(window) => {
                    exchange(&mut rank, (window, peer), (0, peer), bytes);
                    rank.send(Message::to(peer, Bytes(4)));
                }
                Benchmark::TwoWayStream(window) => {
                    exchange(&mut rank, (window, peer), (window, peer), bytes);
                }
                Benchmark::Ring => {
                    let [before, next] = [own + ranks - 1, own + 1].map(|it| Rank(it % ranks));
                    exchange(&mut rank, (1, before), (1, next), bytes);
                }
                Benchmark::Collective(kind) => _ = rank.collective(Call::new(kind, bytes)),
            }
        }
        job.finish()
    }
}

impl Benchmark {
    /// The messages of one timed step among so many ranks, if it is a stream.
    pub fn streamed(self, ranks: u32) -> Option<u64> {
        match self {
            Self::Stream(window) => Some(u64::from(window) * u64::from(ranks / 2)),
            Self::TwoWayStream(window) => Some(u64::from(window) * u64::from(ranks)),
            _ => None,
        }
    }

    pub(crate) fn is_of_pairs(self) -> bool {
        matches!(self, Self::PingPong | Self::Stream(_) | Self::TwoWayStream(_))
    }
}

/// Posts so many receives from one rank and sends to another, and waits for all.
fn exchange(rank: &mut RankBuilder, from: (u32, Rank), to: (u32, Rank), bytes: Bytes) {
    let mut requests: Vec<_> = (0..from.0).map(|_| rank.irecv(Selector::from(from.1))).collect();
    requests.extend((0..to.0).map(|_| rank.isend(Message::to(to.1, bytes))));
    rank.wait_all(requests);
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PingPong => "ping-pong",
            Self::Stream(_) => "stream",
            Self::TwoWayStream(_) => "two-way stream",
            Self::Ring => "exchange",
            Self::Collective(kind) => kind.name(),
        })
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.benchmark)?;
        if self.ranks > 2 {
            write!(f, " of {} ranks", self.ranks)?;
        }
        match self.nodes() {
            ..=2 => write!(f, " {}", self.distance.description()),
            nodes => write!(f, " on {nodes} nodes"),
        }
    }
}
