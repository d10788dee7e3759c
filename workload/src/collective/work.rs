//! What the members of a collective do to its data themselves: sums and copies.

use super::phase::{Butterfly, Content, Direct, Flow, Phase};
use super::plan::{Group, Step};
use super::{Algorithm, Collective, CollectiveKind, Sizes};
use crate::units::Bytes;

/// What a member does with the bytes that it receives in a round, once the round's messages have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// They arrive where they belong.
    Nothing,
    /// It combines them with its own, while most others on its node rest: in a tree, or as the node's leader.
    SumAlone,
    /// It combines them with its own, and so do the other members.
    Sum,
    /// It unpacks them, and has packed as many, and so do the other members.
    Shuffle,
}

impl Work {
    pub(super) fn of(&Step { kind, phase, group, .. }: &Step, round: u32) -> Self {
        use CollectiveKind::*;
        let sum = if group == Group::Leaders { Self::SumAlone } else { Self::Sum };
        let reduces = matches!(kind, Reduce | Allreduce | ReduceScatter | Scan);
        match phase {
            Phase::BruckExchange => Self::Shuffle,
            _ if !reduces => Self::Nothing,
            Phase::Up(_, Flow::Serial | Flow::Segments(_)) => Self::SumAlone,
            Phase::Down(..) if kind == Scan => Self::SumAlone,
            Phase::Butterfly(_, Butterfly::FoldHalves) if round == 0 => sum,
            Phase::Butterfly(_, Butterfly::Fold | Butterfly::Exchange | Butterfly::Halving(_))
            | Phase::Direct(Direct { content: Content::ReceiversPart, .. })
            | Phase::OpenReduce
            | Phase::OpenExchange
            | Phase::RingReduce
            | Phase::Prefix => sum,
            _ => Self::Nothing,
        }
    }
}

/// What a member copies from one of its buffers to another, beside the [`Work`] of its rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copies {
    /// All of them together.
    pub bytes: Bytes,
    /// The blocks that it handles one by one, in its rounds too.
    pub blocks: u32,
    /// Whether it is the member's own block in an all-to-all, which a library may send like any other.
    pub is_own_block: bool,
}

impl Copies {
    pub(super) const NONE: Self = Self { bytes: Bytes(0), blocks: 0, is_own_block: false };
}

/// Those of one of `members`.
pub(super) fn copies(call: &Collective, algorithm: Algorithm, members: u32, member: u32) -> Copies {
    use CollectiveKind::*;
    let (count, member) = (members as usize, member as usize);
    let own = match &call.sizes {
        Sizes::Uniform(block) => *block,
        Sizes::PerMember(blocks) => blocks[member],
        Sizes::PerPair(blocks) => blocks[member * count + member],
    };
    let sum = |blocks: &[Bytes]| blocks.iter().map(|block| block.0).fold(0, u64::saturating_add);
    let all = || match &call.sizes {
        Sizes::PerMember(blocks) if call.kind == Allgather => sum(blocks),
        Sizes::PerPair(blocks) => sum(&blocks[member * count..][..count]),
        _ => own.0.saturating_mul(members.into()),
    };
    let copy = |bytes| Copies { bytes: Bytes(bytes), ..Copies::NONE };
    match (call.kind, algorithm) {
        // It rotates all blocks before its rounds, and puts each in its place after them. Each round picks half.
        (Alltoall, Algorithm::Bruck) => Copies {
            blocks: members + members / 2 * members.next_power_of_two().ilog2(),
            ..copy(all().saturating_mul(2))
        },
        (Alltoall, _) => Copies { is_own_block: own.0 > 0, ..copy(own.0) },
        (Allgather, Algorithm::Bruck) => copy(all().saturating_add(own.0)),
        (Barrier | Broadcast, _) => copy(0),
        (Gather | Scatter | Reduce, _) if member != call.root as usize => copy(0),
        _ => copy(own.0),
    }
}
