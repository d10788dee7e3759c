//! Why a workload could not be built.

use crate::{Rank, Stall};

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
