//! Collective calls, and the algorithms that turn them into messages.
//!
//! A library's `rules` choose an `algorithm` for a call. Its `plan` is a list of steps, each of which
//! runs one `phase` in a group of members. A `schedule` walks one member through those steps.
//! NCCL's algorithms run on `channels` instead.

mod algorithm;
mod channels;
mod data;
mod hardware;
mod nodes;
mod phase;
mod pieces;
mod plan;
mod rules;
mod schedule;
mod shape;
mod work;

pub use algorithm::{Algorithm, Algorithms};
pub use channels::{Channels, StepCosts};
pub use hardware::Hardware;
pub use rules::Library;
pub use schedule::{AlgorithmUse, Round, Rounds, Schedules, Sends};
pub use work::{Copies, Work};

use crate::ids::{CommId, Rank};
use crate::names::named_enum;
use crate::units::Bytes;

named_enum! {
    /// What a collective does.
    pub enum CollectiveKind as "collective" {
        /// Nobody leaves before everybody has entered.
        Barrier = "barrier",
        /// The root's vector goes to all.
        Broadcast = "broadcast" | "bcast",
        /// Everybody's vector is combined at the root.
        Reduce = "reduce",
        /// Everybody's vector is combined, for all.
        Allreduce = "allreduce",
        /// Everybody's block goes to the root.
        Gather = "gather",
        /// The root has a block for everybody.
        Scatter = "scatter",
        /// Everybody's block goes to all.
        Allgather = "allgather",
        /// Everybody has a block for everybody.
        Alltoall = "alltoall",
        /// Everybody's vector is combined, and each gets one block of the result.
        ReduceScatter = "reduce_scatter",
        /// Each gets the vectors of the members before it combined, with or without its own.
        Scan = "scan" | "exscan",
    }
}

/// The sizes of a collective: of the whole vector for a broadcast, a reduction or a scan, and
/// otherwise of one member's block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sizes {
    /// The same for everybody.
    Uniform(Bytes),
    /// The block of each member; in an all-to-all, what that member sends to every other.
    /// This and [`Self::PerPair`] stand for MPI's v-forms, even where the sizes are all equal.
    PerMember(Box<[Bytes]>),
    /// An all-to-all of `n` members in which `from` sends entry `from * n + to`. Zero is no message.
    PerPair(Box<[Bytes]>),
}

/// One collective call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collective {
    /// What it does.
    pub kind: CollectiveKind,
    /// Who takes part.
    pub comm: CommId,
    /// The root's member number; 0 where there is no root.
    pub root: u32,
    /// How much data there is.
    pub sizes: Sizes,
}

impl Sizes {
    /// What `from` has for `to` in an all-to-all of so many members.
    #[inline]
    fn block(&self, from: u32, to: u32, members: u32) -> Bytes {
        match self {
            Self::Uniform(block) => *block,
            Self::PerMember(blocks) => blocks[from as usize],
            Self::PerPair(blocks) => blocks[from as usize * members as usize + to as usize],
        }
    }
}

impl CollectiveKind {
    /// Whether one member has a part of its own.
    pub fn is_rooted(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce | Self::Gather | Self::Scatter)
    }
}

/// A message of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The receiver, as a rank of the job.
    pub to: Rank,
    /// The number of the round in which it is received. The sender's may be another.
    pub round: u32,
    /// The size.
    pub bytes: Bytes,
}
