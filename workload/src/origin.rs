//! Where operations came from. No simulated time depends on this.

use std::sync::Arc;

use crate::context::Contexts;
use crate::ids::Rank;

/// What leads from an operation back to the trace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Per rank, the name of its file. The list may be short.
    pub files: Vec<Option<Arc<str>>>,
    /// Positions count records rather than lines.
    pub binary: bool,
    /// Per rank, the tags of its sends in order, other than unposted ones.
    pub tags: Vec<Vec<u32>>,
    /// The names, sites and phases of the calls.
    pub contexts: Contexts,
}

impl Origin {
    pub(crate) fn place(&self, rank: Rank, line: u32) -> String {
        let unit = if self.binary { "record" } else { "line" };
        match (self.files.get(rank.index()).and_then(Option::as_ref), line) {
            (None, 0) => format!("rank {rank}"),
            (None, _) => format!("rank {rank} ({unit} {line})"),
            (Some(file), 0) => format!("rank {rank} ({file})"),
            (Some(file), _) if self.binary => format!("rank {rank} ({file}, record {line})"),
            (Some(file), _) => format!("rank {rank} ({file}:{line})"),
        }
    }
}
