//! What the members of a collective do to its data themselves: sums and copies.

use super::phase::{Butterfly, Content, Direct, Flow, Phase};
use super::{Algorithm, Collective, CollectiveKind, Sizes};
use crate::units::Bytes;

/// What a member does with the bytes that it receives in a round, once the round's messages have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// They arrive where they belong.
    Nothing,
    /// It combines them with its own, while those who have sent their share rest.
    SumInTree,
    /// It combines them with its own, and so do the other members.
    Sum,
    /// It unpacks them, and has packed as many, and so do the other members.
    Shuffle,
}

impl Work {
    /// That of a round of `phase` in a collective of this kind.
    pub(super) fn of(kind: CollectiveKind, phase: Phase, round: u32) -> Self {
        use CollectiveKind::*;
        let reduces = matches!(kind, Reduce | Allreduce | ReduceScatter | Scan);
        match phase {
            Phase::BruckExchange => Self::Shuffle,
            _ if !reduces => Self::Nothing,
            Phase::Up(_, Flow::Serial | Flow::Segments(_)) => Self::SumInTree,
            Phase::Down(..) if kind == Scan => Self::SumInTree,
            Phase::Butterfly(_, Butterfly::FoldHalves) if round == 0 => Self::Sum,
            Phase::Butterfly(_, Butterfly::Fold | Butterfly::Exchange | Butterfly::Halving(_))
            | Phase::Direct(Direct { content: Content::ReceiversPart, .. })
            | Phase::OpenReduce
            | Phase::OpenExchange
            | Phase::RingReduce
            | Phase::Prefix => Self::Sum,
            _ => Self::Nothing,
        }
    }
}

/// The bytes that one of `members` copies from one of its buffers to another, whatever its rounds are.
pub(super) fn copied(call: &Collective, algorithm: Algorithm, members: u32, member: u32) -> Bytes {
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
    match (call.kind, algorithm) {
        // Bruck's algorithms rotate all blocks: the all-to-all before and after its rounds, the allgather after.
        (Alltoall, Algorithm::Bruck) => Bytes(all().saturating_mul(2)),
        (Allgather, Algorithm::Bruck) => Bytes(all().saturating_add(own.0)),
        (Barrier | Broadcast, _) => Bytes(0),
        (Gather | Scatter | Reduce, _) if member != call.root as usize => Bytes(0),
        _ => own,
    }
}
