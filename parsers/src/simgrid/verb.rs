//! The names of actions.

use tracewind_workload::{Builder, CollectiveKind, SendMode};

use super::types::{DERIVED, LAST_BASIC};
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
    SendRecv {
        blocking: bool,
    },
    Wait,
    Test,
    /// A test of several requests, which names none.
    Poll,
    WaitAll,
    WaitAny,
    Collective {
        kind: CollectiveKind,
        /// It has a count for each member, and not one for all.
        varying: bool,
        blocking: bool,
    },
}

impl Verb {
    #[inline]
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Self::in_lower_case(name).or_else(|| Self::of_rarer_name(&name.to_ascii_lowercase()))
    }

    fn of_rarer_name(name: &[u8]) -> Option<Self> {
        match name.strip_prefix(b"i").and_then(Self::in_lower_case) {
            Some(Self::Collective { kind, varying, .. }) => {
                Some(Self::Collective { kind, varying, blocking: false })
            }
            Some(Self::SendRecv { .. }) => Some(Self::SendRecv { blocking: false }),
            _ => Self::in_lower_case(name),
        }
    }

    #[inline(always)]
    fn in_lower_case(name: &[u8]) -> Option<Self> {
        use CollectiveKind::*;
        let send = |mode| Self::Send { mode, blocking: name[0] != b'i' };
        let plain = |kind| Self::Collective { kind, varying: false, blocking: true };
        let varying = |kind| Self::Collective { kind, varying: true, blocking: true };
        Some(match name {
            b"compute" => Self::Compute,
            b"send" | b"isend" | b"rsend" | b"irsend" => send(SendMode::Standard),
            b"ssend" | b"issend" => send(SendMode::Synchronous),
            b"bsend" | b"ibsend" => send(SendMode::Buffered),
            b"recv" | b"irecv" => Self::Recv { blocking: name[0] != b'i' },
            b"sendrecv" | b"sendRecv" => Self::SendRecv { blocking: true },
            b"wait" => Self::Wait,
            b"test" => Self::Test,
            b"testall" | b"testany" | b"testsome" | b"waitsome" => Self::Poll,
            b"waitall" => Self::WaitAll,
            b"waitany" => Self::WaitAny,
            b"sleep" => Self::Sleep,
            b"barrier" => plain(Barrier),
            b"bcast" => plain(Broadcast),
            b"reduce" => plain(Reduce),
            b"allreduce" => plain(Allreduce),
            b"scan" | b"exscan" => plain(Scan),
            b"gather" => plain(Gather),
            b"scatter" => plain(Scatter),
            b"allgather" => plain(Allgather),
            b"alltoall" => plain(Alltoall),
            b"gatherv" => varying(Gather),
            b"scatterv" => varying(Scatter),
            b"allgatherv" => varying(Allgather),
            b"alltoallv" => varying(Alltoall),
            b"reducescatter" => varying(ReduceScatter),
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
    let is_lossy = lossy.iter().any(|start| lower.starts_with(start.as_bytes()));
    let word = excerpt(word);
    if is_lossy {
        format!("SimGrid records too little of `{word}` to replay it; use `tracewind record`")
    } else {
        format!("unknown action `{word}`")
    }
}

/// What the lines of three numbers, which both syntaxes have, say for the untagged one.
#[derive(Default)]
pub(super) struct Hints {
    /// Of the second numbers, which are tags or counts.
    largest_second: f64,
    /// Of the third, which are counts or types.
    largest_third: f64,
}

impl Hints {
    /// Hand-written tags are seldom larger.
    const SMALL_TAG: f64 = 16.0;

    /// The syntax that a line, after its rank, proves.
    pub(super) fn syntax_of(&mut self, mut fields: Fields) -> Option<SimgridSyntax> {
        let name = fields.word("").ok()?;
        let words: Vec<_> = std::iter::from_fn(|| fields.word("").ok()).take(5).collect();
        let number = |word| Fields(word).number("").ok();
        let verb = Verb::named(name)?;
        let is_message = matches!(verb, Verb::Send { .. } | Verb::Recv { .. });
        match (verb, &words[..]) {
            (_, [_] | [_, _]) if is_message => return Some(Untagged),
            (_, [_, _, _, _]) if is_message => return Some(Tagged),
            (_, &[_, second, third]) if is_message => {
                let (second, third) = (number(second)?, number(third)?);
                self.largest_second = self.largest_second.max(second);
                self.largest_third = self.largest_third.max(third);
                if third == DERIVED {
                    return Some(Untagged);
                }
            }
            (Verb::Wait | Verb::Test, []) => return Some(Untagged),
            (Verb::Wait | Verb::Test, [_, _, _]) | (Verb::SendRecv { .. }, _) => {
                return Some(Tagged);
            }
            _ => {}
        }
        match name {
            b"Isend" | b"Irecv" | b"waitAll" | b"allReduce" | b"allToAll" | b"allToAllV"
            | b"allGather" | b"allGatherV" | b"gatherV" | b"reduceScatter" => Some(Untagged),
            b"isend" | b"irecv" | b"waitall" | b"allreduce" | b"alltoall" | b"alltoallv"
            | b"allgather" | b"allgatherv" | b"gatherv" | b"reducescatter" => Some(Tagged),
            _ => None,
        }
    }

    /// The syntax of a trace in which no line proves it.
    pub(super) fn likelier(&self, job: &mut Builder) -> SimgridSyntax {
        // The untagged syntax has no other types.
        if self.largest_third > LAST_BASIC {
            Tagged
        } else if self.largest_third == 0.0 && self.largest_second > 0.0
            || self.largest_second > Self::SMALL_TAG
        {
            job.assume("sends read as `PEER COUNT TYPE`; `trace.simgrid_syntax=tagged` reads `PEER TAG COUNT`", 1);
            Untagged
        } else {
            job.assume("sends read as `PEER TAG COUNT`; `trace.simgrid_syntax=untagged` reads `PEER COUNT TYPE`", 1);
            Tagged
        }
    }
}
