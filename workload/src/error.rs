//! Why a workload could not be built.

use crate::ids::Rank;
use crate::origin::Origin;
use crate::stall::Stall;

/// Why a workload could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// An operation makes no sense, or passes a limit.
    #[error("{place}: {cause}")]
    Invalid {
        /// The rank, with file and line where known.
        place: String,
        /// What is wrong there.
        cause: String,
    },
    /// Two members of a communicator disagree on a collective.
    #[error("collectives do not match: {0}")]
    Mismatch(String),
    /// More ranks than [`Rank::LIMIT`], or none.
    #[error("a workload has 1 to {limit} ranks, not {0}", limit = Rank::LIMIT)]
    Ranks(u64),
    /// Somebody waits for what never happens.
    #[error(transparent)]
    Stall(#[from] Stall),
}

impl Origin {
    #[cold]
    pub(crate) fn invalid(&self, rank: Rank, line: u32, cause: impl Into<String>) -> BuildError {
        BuildError::Invalid { place: self.place(rank, line), cause: cause.into() }
    }
}
