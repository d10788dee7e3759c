//! The names of actions.

use tracewind_workload::{CollectiveKind, SendMode};

use crate::options::SimgridSyntax::{self, Tagged, Untagged};
use crate::text::{Fields, excerpt};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Init,
    Finalize,
    /// A line that asks for nothing.
    Note,
    Size,
    /// A call that is counted and left out.
    Unmodelled,
    Compute,
    Sleep,
    Send {
        mode: SendMode,
        blocking: bool,
    },
    Recv {
        blocking: bool,
    },
    SendRecv,
    Wait,
    Test,
    /// A test of several requests, which names none.
    Poll,
    WaitAll,
    WaitAny,
    /// With one count for all members.
    Collective(CollectiveKind),
    /// With a count for each member.
    Varying(CollectiveKind),
}

impl Verb {
    #[inline]
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Self::in_lower_case(name).or_else(|| Self::in_lower_case(&name.to_ascii_lowercase()))
    }

    #[inline(always)]
    fn in_lower_case(name: &[u8]) -> Option<Self> {
        use CollectiveKind::*;
        let send = |mode| Self::Send { mode, blocking: name[0] != b'i' };
        Some(match name {
            b"compute" => Self::Compute,
            b"send" | b"isend" | b"rsend" | b"irsend" => send(SendMode::Standard),
            b"ssend" | b"issend" => send(SendMode::Synchronous),
            b"bsend" | b"ibsend" => send(SendMode::Buffered),
            b"recv" | b"irecv" => Self::Recv { blocking: name[0] != b'i' },
            b"sendrecv" | b"sendRecv" => Self::SendRecv,
            b"wait" => Self::Wait,
            b"test" => Self::Test,
            b"testall" | b"testany" | b"testsome" | b"waitsome" => Self::Poll,
            b"waitall" => Self::WaitAll,
            b"waitany" => Self::WaitAny,
            b"sleep" => Self::Sleep,
            b"barrier" => Self::Collective(Barrier),
            b"bcast" => Self::Collective(Broadcast),
            b"reduce" => Self::Collective(Reduce),
            b"allreduce" => Self::Collective(Allreduce),
            b"scan" | b"exscan" => Self::Collective(Scan),
            b"gather" => Self::Collective(Gather),
            b"scatter" => Self::Collective(Scatter),
            b"allgather" => Self::Collective(Allgather),
            b"alltoall" => Self::Collective(Alltoall),
            b"gatherv" => Self::Varying(Gather),
            b"scatterv" => Self::Varying(Scatter),
            b"allgatherv" => Self::Varying(Allgather),
            b"alltoallv" => Self::Varying(Alltoall),
            b"reducescatter" => Self::Varying(ReduceScatter),
            b"init" => Self::Init,
            b"finalize" => Self::Finalize,
            b"comm_size" => Self::Size,
            b"location" => Self::Note,
            b"comm_split" | b"comm_dup" | b"probe" | b"iprobe" => Self::Unmodelled,
            _ => return None,
        })
    }
}

pub(super) fn unknown(word: &[u8]) -> String {
    let lower = word.to_ascii_lowercase();
    let lossy = ["start", "put", "get", "accumulate", "win_", "rput", "rget"];
    let is_lossy = lossy.iter().any(|start| lower.starts_with(start.as_bytes()))
        || matches!(
            lower.strip_prefix(b"i").and_then(Verb::named),
            Some(Verb::Collective(_) | Verb::Varying(_))
        );
    let word = excerpt(word);
    if is_lossy {
        format!("SimGrid records too little of `{word}` to replay it; record with DUMPI or Score-P")
    } else {
        format!("unknown action `{word}`")
    }
}

/// The syntax that a line, after its rank, proves.
pub(super) fn syntax_of(mut fields: Fields) -> Option<SimgridSyntax> {
    let name = fields.word("").ok()?;
    let count = std::iter::from_fn(|| fields.word("").ok()).take(5).count();
    match (Verb::named(name)?, count) {
        (Verb::Send { .. } | Verb::Recv { .. }, 2) | (Verb::Wait | Verb::Test, 0) => Some(Untagged),
        (Verb::Send { .. } | Verb::Recv { .. }, 4) | (Verb::Wait | Verb::Test, 3) => Some(Tagged),
        _ => match name {
            b"Isend" | b"Irecv" | b"waitAll" | b"allReduce" | b"allToAll" | b"allToAllV"
            | b"allGather" | b"allGatherV" | b"gatherV" | b"reduceScatter" => Some(Untagged),
            b"isend" | b"irecv" | b"waitall" | b"allreduce" | b"alltoall" | b"alltoallv"
            | b"allgather" | b"allgatherv" | b"gatherv" | b"reducescatter" => Some(Tagged),
            _ => None,
        },
    }
}
