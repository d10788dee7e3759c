//! Where operations came from. The replay needs none of this; messages do.

use std::sync::Arc;

use crate::{BuildError, Op, OpId, Rank, SendMode, Workload};

/// What leads from an operation back to the trace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Per rank, the name of its file. The list may be short.
    pub files: Vec<Option<Arc<str>>>,
    /// Positions count records rather than lines.
    pub binary: bool,
    /// Per rank, the tags of its sends in order, other than [`SendMode::Unposted`] ones.
    pub tags: Vec<Vec<u32>>,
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

    #[cold]
    pub(crate) fn invalid(&self, rank: Rank, line: u32, cause: impl Into<String>) -> BuildError {
        BuildError::Invalid { place: self.place(rank, line), cause: cause.into() }
    }
}

impl Op {
    /// Where the trace has it; 0 if nowhere.
    pub(crate) fn line(&self) -> u32 {
        match *self {
            Self::Compute(_) | Self::Flops(_) | Self::Sleep(_) | Self::Until(_) => 0,
            Self::Send { line, .. }
            | Self::Recv { line, .. }
            | Self::Remote { line, .. }
            | Self::Watch { line, .. }
            | Self::Collective { line, .. }
            | Self::Wait { line, .. } => line,
        }
    }

    /// Whether only an [`Op::Wait`] makes its rank wait for it.
    #[inline]
    pub(crate) fn is_request(&self) -> bool {
        matches!(
            self,
            Self::Send { blocking: false, .. }
                | Self::Recv { blocking: false, .. }
                | Self::Remote { blocking: false, .. }
                | Self::Collective { blocking: false, .. }
        )
    }

    pub(crate) fn has_tag(&self) -> bool {
        matches!(self, Self::Send { mode, .. } if *mode != SendMode::Unposted)
    }
}

impl Workload {
    /// What leads from its operations back to the trace.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    #[inline]
    pub(crate) fn op(&self, rank: Rank, op: OpId) -> Op {
        self.programs[rank.index()].ops[op.index()]
    }

    #[inline]
    pub(crate) fn op_mut(&mut self, rank: Rank, op: OpId) -> &mut Op {
        &mut self.programs[rank.index()].ops[op.index()]
    }

    pub(crate) fn place(&self, rank: Rank, op: OpId) -> String {
        self.origin.place(rank, self.op(rank, op).line())
    }

    pub(crate) fn tag(&self, rank: Rank, send: OpId) -> Option<u32> {
        let (send, before) = self.programs[rank.index()].ops.get(..=send.index())?.split_last()?;
        let number = before.iter().filter(|op| op.has_tag()).count();
        self.origin.tags.get(rank.index())?.get(number).copied().filter(|_| send.has_tag())
    }
}
