//! The rules by which a library chooses an algorithm.

mod cray;
mod mpich;
mod nccl;
mod openmpi;
mod openmpi3;
mod textbook;

use super::channels::tree_is_quicker;
use super::data::Cut;
use super::nodes::Nodes;
use super::shape::Shape;
use super::{Algorithm, CollectiveKind};
use crate::names::named_enum;

named_enum! {
    /// Whose rules choose the algorithms of collectives.
    pub enum Library as "MPI library" {
        /// MPICH's, which go through one leader on each node where that pays.
        Mpich = "mpich",
        /// Those of HPE Cray MPICH, as far as they are documented, and else MPICH's.
        Cray = "cray",
        /// Those of Open MPI's `tuned` and `libnbc` components.
        OpenMpi = "openmpi",
        /// Those of Open MPI before release 4.1.
        OpenMpi3 = "openmpi-3",
        /// NCCL's, which sum on GPUs and run on several channels at once.
        Nccl = "nccl",
        /// One or two algorithms for each collective, by size alone.
        Textbook = "textbook",
    }
}

/// The first table that has a rule for a call decides.
struct Table {
    kind: CollectiveKind,
    when: &'static [Condition],
    measure: Measure,
    rules: &'static [Rule],
}

/// For fewer members than the first number, algorithms for fewer bytes than the number beside each.
type Rule = (u64, &'static [(u64, Algorithm)]);

/// Stands for no limit in a [`Rule`].
const ANY: u64 = u64::MAX;
const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// The bytes that rules go by.
#[derive(Clone, Copy)]
enum Measure {
    /// The vector, or all blocks together.
    Total,
    /// The mean block.
    Block,
}

#[derive(Clone, Copy)]
enum Condition {
    Varying,
    Blocking,
    Nonblocking,
    /// The blocks are not known to be equal.
    Uneven,
    PowerOfTwo,
    NoPowerOfTwo,
    OddMembers,
    /// Fewer elements than members.
    FewerElements,
    /// Fewer elements than the largest power of two among the members.
    FewerElementsThanPowerOfTwo,
    SharedNodes,
    /// Shared nodes, and more than one.
    SeveralSharedNodes,
    /// Shared nodes, each with members that follow one another.
    ConsecutiveNodes,
    /// By NCCL's estimate for this hardware.
    TreeIsQuicker,
}

/// An algorithm that a library's rules choose, and that hands over to another under a condition.
type Fallback = (CollectiveKind, Algorithm, Condition, Algorithm);

impl Library {
    pub(super) fn choose(self, shape: &Shape) -> Algorithm {
        let (tables, fallbacks) = match self {
            Self::Mpich | Self::Cray => (mpich::TABLES, mpich::FALLBACKS),
            Self::OpenMpi | Self::OpenMpi3 => (openmpi::TABLES, openmpi::FALLBACKS),
            Self::Nccl => (nccl::TABLES, &[][..]),
            Self::Textbook => (textbook::TABLES, &[][..]),
        };
        let first_of = |tables: &[Table]| tables.iter().find_map(|table| table.choose(shape));
        let own = match self {
            Self::Cray => first_of(cray::TABLES),
            Self::OpenMpi3 => openmpi3::choose(shape),
            _ => None,
        };
        let chosen = own.or_else(|| first_of(tables)).expect("each kind's last rule has no limit");
        let applies = |&&(kind, algorithm, when, _): &&Fallback| {
            (kind, algorithm) == (shape.kind, chosen) && shape.meets(when)
        };
        fallbacks.iter().find(applies).map_or(chosen, |fallback| fallback.3)
    }
}

impl Table {
    fn choose(&self, shape: &Shape) -> Option<Algorithm> {
        if self.kind != shape.kind || !self.when.iter().all(|&when| shape.meets(when)) {
            return None;
        }
        let bytes = match self.measure {
            Measure::Total => shape.data.total,
            Measure::Block => shape.data.total / u128::from(shape.members),
        };
        let (_, sizes) = self.rules.iter().find(|rule| u64::from(shape.members) < rule.0)?;
        let fits = |limit: u64| limit == ANY || bytes < u128::from(limit);
        sizes.iter().find(|size| fits(size.0)).map(|size| size.1)
    }
}

impl Shape<'_> {
    fn meets(&self, condition: Condition) -> bool {
        use Condition::*;
        match condition {
            Varying => self.varying,
            Blocking => self.blocking,
            Nonblocking => !self.blocking,
            Uneven => match &self.data.cut {
                Cut::Offsets(at) => at.windows(2).any(|block| block[1] - block[0] != at[1]),
                _ => self.varying,
            },
            PowerOfTwo => self.members.is_power_of_two(),
            NoPowerOfTwo => !self.members.is_power_of_two(),
            OddMembers => self.members % 2 == 1,
            FewerElements => self.data.elements() < u128::from(self.members),
            FewerElementsThanPowerOfTwo => self.data.elements() < 1 << self.members.ilog2(),
            SharedNodes => self.nodes.is_some(),
            SeveralSharedNodes => self.nodes.is_some_and(|nodes| nodes.count() > 1),
            ConsecutiveNodes => self.nodes.is_some_and(Nodes::are_consecutive),
            TreeIsQuicker => self.members > 1 && tree_is_quicker(self),
        }
    }

    /// The nearest to `algorithm` that these members can run. `None` leaves the choice to the library.
    pub(super) fn suited(&self, algorithm: Algorithm) -> Option<Algorithm> {
        use {Algorithm::*, Condition::*};
        let by_nodes =
            if self.kind == CollectiveKind::Scan { ConsecutiveNodes } else { SharedNodes };
        match algorithm {
            Leaders | LeadersAndRoot if !self.meets(by_nodes) => None,
            PairwiseXor if self.meets(NoPowerOfTwo) => Some(Pairwise),
            NeighborExchange if self.meets(OddMembers) => Some(Ring),
            _ => Some(algorithm),
        }
    }
}

/// A table: `table!(kind if conditions, by measure; members => [(bytes, algorithm), ...]; ...)`.
macro_rules! table {
    ($kind:ident $(if $($when:ident)&+)?, by $measure:ident; $($members:expr => $sizes:expr;)+) => {
        super::Table {
            kind: super::CollectiveKind::$kind,
            when: &[$($(super::Condition::$when),+)?],
            measure: super::Measure::$measure,
            rules: &[$(($members, &$sizes)),+],
        }
    };
    ($kind:ident $(if $($when:ident)&+)? => $algorithm:ident) => {
        table!($kind $(if $($when)&+)?, by Total; ANY => [(ANY, $algorithm)];)
    };
}
use table;
