//! Why a run is refused, or fails.

use tracewind_workload::{Stall, Time};

use crate::JobId;

/// A run that is refused before it starts. The message says what would mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    /// The machine cannot be built.
    #[error("{0}")]
    Machine(String),
    /// The policies make no sense together, or on this machine.
    #[error("{0}")]
    Mismatch(String),
    /// The jobs do not fit the machine, or the traffic is wrongly described.
    #[error("{0}")]
    Traffic(String),
}

impl SetupError {
    /// Whether only the combination is at fault, so that a sweep over policies may leave it out.
    pub fn is_mismatch(&self) -> bool {
        matches!(self, Self::Mismatch(_))
    }
}

/// A run that gave no completion time.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RunError {
    /// Ranks wait for something that will never happen.
    #[error("{stall}")]
    Stall {
        /// The job that cannot complete.
        job: JobId,
        /// Who waits for whom.
        stall: Stall,
    },
    /// Packets wait for each other's buffers.
    #[error("the network deadlocked at {0:.3}; that is a fault in Tracewind, not in the workload")]
    Deadlock(Time),
    /// Under `pfc`, links have paused each other.
    #[error(
        "a deadlock of pauses by {0:.3}: under `pfc`, links in a cycle have each paused the one before, and none can go on; \
         use a routing without cycles, such as `up-down`, or switch.flow_control `drop` or `trim`"
    )]
    PauseDeadlock(Time),
    /// A routing that is not built in has made a wrong move, or can deadlock.
    #[error("{0}")]
    Policy(String),
    /// The simulated time passed [`Time::LIMIT`].
    #[error("the run would last more than 53 days of simulated time, which is the limit")]
    TooLong,
    /// The observer asked to stop.
    #[error("the run was cancelled")]
    Cancelled,
}
