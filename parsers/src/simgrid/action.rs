//! The arguments of each action.

use tracewind_workload::{
    Bytes, Call, CollectiveKind, Message, Rank, Selector, SendMode, Share, Time,
};

use super::Reader;
use crate::SimgridSyntax::{self, Auto, Tagged, Untagged};
use crate::error::Parsed;
use crate::text::{Fields, excerpt};

/// Any source on a receive, and the null process on a send.
const NOBODY: f64 = -333.0;
const ANY_TAG: f64 = -444.0;

/// Bytes per element, by type id, as SimGrid has them on x86-64.
#[rustfmt::skip]
const TYPE_SIZES: [u8; 50] = [
    8, 4, 1, 2, 8, 4, 1, 8, 1, 1, 2, 4, 8, 8, 16, 4, 1, 1, 2, 4, 8, 1, 2, 4, 8,
    8, 16, 32, 8, 8, 8, 16, 16, 8, 8, 8, 16, 16, 4, 4, 8, 16, 8, 16, 16, 4, 2, 4, 8, 16,
];
const PACKED: f64 = 57.0;
const DERIVED: f64 = -1.0;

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

/// How a wait names its request: source, destination and tag. The old syntax has none.
pub(super) type Key = Option<[i32; 3]>;

pub(super) enum Action {
    Flops(Time),
    Sleep(Time),
    /// `None` goes to the null process.
    Send(Option<Message>),
    Recv(Selector),
    Isend(Option<Message>, Key),
    Irecv(Selector, Key),
    SendRecv(Option<Message>, Selector),
    Wait(Key),
    Test(Key),
    /// Tests every pending request.
    Poll,
    /// Ends this many requests, or all.
    WaitSome(Option<u32>),
    Collective(Box<Call>),
}

impl Reader<'_> {
    pub(super) fn act(
        &mut self,
        rank: Rank,
        line: u32,
        verb: Verb,
        mut fields: Fields,
    ) -> Parsed<()> {
        let mut numbers = std::mem::take(&mut self.numbers);
        numbers.clear();
        while !fields.is_empty() {
            numbers.push(fields.number("a number")?);
        }
        let mut flops = 0.0;
        let action = match (verb, &numbers[..]) {
            (Verb::Compute, &[flops]) => Action::Flops(time(flops, 1e3)?),
            (Verb::Sleep, &[seconds]) => Action::Sleep(time(seconds, 1e12)?),
            (Verb::Send { .. } | Verb::Recv { .. }, [_, _] | [_, _, _] | [_, _, _, _]) => {
                self.message(rank, verb, &numbers)?
            }
            (Verb::SendRecv, &[count, to, _, from, ref types @ ..]) if types.len() <= 2 => {
                self.losses.tags = true;
                let bytes = self.bytes(rank, count, types.first())?.unwrap_or_default();
                Action::SendRecv(destination(to)?.map(|to| Message::to(to, bytes)), source(from)?)
            }
            (Verb::Wait | Verb::Test, [] | [_, _, _]) => {
                self.settle(if numbers.is_empty() { Untagged } else { Tagged })?;
                let key =
                    <[f64; 3]>::try_from(&numbers[..]).ok().map(|key| key.map(|part| part as i32));
                if verb == Verb::Wait { Action::Wait(key) } else { Action::Test(key) }
            }
            (Verb::Poll, _) => Action::Poll,
            (Verb::WaitAll, []) => Action::WaitSome(None),
            (Verb::WaitAll, &[count]) => {
                Action::WaitSome(Some(natural(count, "a number of requests")?))
            }
            (Verb::WaitAny, [] | [_]) => Action::WaitSome(Some(1)),
            (Verb::Collective(kind), _) => {
                Action::Collective(self.collective(rank, kind, &numbers, &mut flops)?.into())
            }
            (Verb::Varying(kind), _) => {
                Action::Collective(self.varying(rank, kind, &numbers, &mut flops)?.into())
            }
            _ => return Err(miscount(&numbers)),
        };
        let backlog = &mut self.ranks[rank.index()].backlog;
        backlog.push(&mut self.job, rank, line, action);
        if flops != 0.0 {
            backlog.push(&mut self.job, rank, line, Action::Flops(time(flops, 1e3)?));
        }
        self.numbers = numbers;
        Ok(())
    }

    /// Holds the trace to the syntax that a line proves.
    fn settle(&mut self, proven: SimgridSyntax) -> Parsed<()> {
        if self.syntax != Auto && self.syntax != proven {
            let syntax = self.syntax;
            return Err(format!(
                "the line has {proven} syntax, but the trace is {syntax} (`trace.simgrid_syntax`)"
            ));
        }
        self.syntax = proven;
        Ok(())
    }

    fn message(&mut self, rank: Rank, verb: Verb, numbers: &[f64]) -> Parsed<Action> {
        if numbers.len() != 3 {
            self.settle(if numbers.len() == 2 { Untagged } else { Tagged })?;
        }
        let tagged = self.syntax() == Tagged;
        let (peer, tag) = (numbers[0], if tagged { numbers[1] } else { 0.0 });
        let rest = &numbers[1 + usize::from(tagged)..];
        let key = |from: f64, to: f64| tagged.then_some([from as i32, to as i32, tag as i32]);
        if let Verb::Send { mode, blocking } = verb {
            let bytes = self.bytes(rank, rest[0], rest.get(1))?.unwrap_or_default();
            let tag = natural(tag, "a tag")?;
            let message = destination(peer)?.map(|to| Message::to(to, bytes).tag(tag).mode(mode));
            // Only a program that sends to the null process is taken to receive from it.
            self.losses.null_sources |= message.is_none();
            return Ok(if blocking {
                Action::Send(message)
            } else {
                Action::Isend(message, key(rank.0.into(), peer))
            });
        }
        let selector = source(peer)?;
        let selector =
            if tag == ANY_TAG { selector.any_tag() } else { selector.tag(natural(tag, "a tag")?) };
        Ok(match verb {
            Verb::Recv { blocking: true } => Action::Recv(selector),
            _ => Action::Irecv(selector, key(peer, rank.0.into())),
        })
    }

    fn collective(
        &mut self,
        rank: Rank,
        kind: CollectiveKind,
        numbers: &[f64],
        flops: &mut f64,
    ) -> Parsed<Call> {
        use CollectiveKind::*;
        let optional = |at: usize| numbers.get(at);
        // The recorder leaves out a receive count of zero, which the number of fields gives away.
        let (sent, received, root) = match (kind, numbers) {
            (Barrier, []) => return Ok(Call::barrier()),
            (Broadcast, &[count, ..]) if numbers.len() <= 3 => {
                ((count, optional(2)), None, optional(1))
            }
            (Reduce, &[count, work, ..]) if numbers.len() <= 4 => {
                *flops = work;
                ((count, optional(3)), None, optional(2))
            }
            (Allreduce | Scan, &[count, work, ..]) if numbers.len() <= 3 => {
                *flops = work;
                ((count, optional(2)), None, None)
            }
            (Allgather | Alltoall, &[count, _, _]) => ((count, optional(1)), None, None),
            (Allgather | Alltoall, &[count, back] | &[count, back, _, _]) => {
                ((count, optional(2)), Some((back, optional(3))), None)
            }
            (Gather | Scatter, &[count, _, _, _]) => ((count, optional(2)), None, optional(1)),
            (Gather | Scatter, &[count, back, ..]) if numbers.len() <= 5 => {
                ((count, optional(3)), Some((back, optional(4))), optional(2))
            }
            _ => return Err(miscount(numbers)),
        };
        let root = natural(*root.unwrap_or(&0.0), "a root")?;
        // In place, the send side means nothing; nor does it away from the root of a scatter.
        let (count, type_id) = match received {
            Some(received) if sent.0 <= 0.0 && (kind != Gather || rank.0 == root) => received,
            _ => sent,
        };
        let share = match kind {
            Scatter if rank.0 != root => Share::Unknown,
            _ => self.bytes(rank, count, type_id)?.map_or(Share::Unknown, Share::Same),
        };
        Ok(Call::new(kind, share).root(root))
    }

    fn varying(
        &mut self,
        rank: Rank,
        kind: CollectiveKind,
        numbers: &[f64],
        flops: &mut f64,
    ) -> Parsed<Call> {
        use CollectiveKind::*;
        let ranks = self.size();
        // Reduce_scatter_block is written as one zero per element of the block, and then the type.
        if let (ReduceScatter, [zeros @ .., type_id]) = (kind, numbers)
            && zeros.len() != ranks + 1
            && zeros.iter().all(|&count| count == 0.0)
        {
            let block = self.bytes(rank, zeros.len() as f64, Some(type_id))?;
            return Ok(Call::new(kind, block.map_or(Share::Unknown, Share::Same)));
        }
        let (start, required) = match kind {
            Alltoall => (1, 2 * ranks + 2),
            Gather | Allgather => (1, ranks + 1),
            _ => (0, ranks + 1),
        };
        let rest = numbers.get(required..).filter(|rest| match kind {
            Gather | Scatter => rest.len() <= 3,
            Allgather => rest.len() <= 2 || (ranks..=ranks + 2).contains(&rest.len()),
            Alltoall => rest.len() <= 2,
            _ => rest.len() <= 1,
        });
        let Some(rest) = rest else {
            return Err(format!(
                "{} numbers do not make a list of counts for {ranks} ranks: the line is cut off, or \
                 the collective is on a sub-communicator, which SimGrid's format does not record",
                numbers.len()
            ));
        };
        let root = if let (Gather | Scatter, [root, ..]) = (kind, rest) {
            natural(*root, "a root")?
        } else {
            0
        };
        let type_id = match kind {
            Gather | Scatter => rest.get(1),
            Allgather if rest.len() > 2 => rest[..rest.len() - ranks].last(),
            Allgather => rest.last(),
            _ => rest.first(),
        };
        let share = match kind {
            Gather => self.bytes(rank, numbers[0], type_id)?.map_or(Share::Unknown, Share::Own),
            Scatter if rank.0 != root => Share::Unknown,
            _ => {
                let element = self.bytes(rank, 1.0, type_id)?.unwrap_or_default();
                let counts = numbers[start..start + ranks].iter();
                Share::Each(counts.map(|&count| times(count, element.0)).collect::<Parsed<_>>()?)
            }
        };
        if kind == ReduceScatter {
            *flops = numbers[ranks];
        }
        Ok(Call::new(kind, share).root(root))
    }

    /// The size of `count` elements, unless the trace lost it.
    #[inline]
    fn bytes(&mut self, rank: Rank, count: f64, type_id: Option<&f64>) -> Parsed<Option<Bytes>> {
        let element = match type_id.copied() {
            None if self.ranks[rank.index()].doubles => 8,
            None | Some(PACKED) => 1,
            Some(DERIVED) => {
                self.job
                    .assume("a derived datatype, whose size is not recorded, carries no bytes", 1);
                return Ok(None);
            }
            Some(id) => *TYPE_SIZES
                .get(natural(id, "a datatype")? as usize)
                .ok_or_else(|| format!("unknown datatype {id}"))?,
        };
        times(count, element.into()).map(Some)
    }
}

#[inline]
fn times(count: f64, element: u64) -> Parsed<Bytes> {
    let bytes = Bytes((count as u64).saturating_mul(element));
    if count < 0.0 {
        Err(format!("expected a count, but found {count}"))
    } else if bytes > Bytes::LIMIT {
        Err(format!("{count:e} elements pass the limit of {} for a message", Bytes::LIMIT))
    } else {
        Ok(bytes)
    }
}

#[inline]
fn natural(number: f64, what: &str) -> Parsed<u32> {
    let whole = number as u32;
    if f64::from(whole) == number {
        Ok(whole)
    } else {
        Err(format!("expected {what}, but found {number}"))
    }
}

#[inline]
fn time(amount: f64, picoseconds: f64) -> Parsed<Time> {
    let time = Time((amount * picoseconds + 0.5) as u64);
    if amount >= 0.0 && time <= Time::LIMIT {
        Ok(time)
    } else {
        Err(format!("{amount:e} is negative, or passes the limit of 53 days"))
    }
}

#[inline]
fn destination(peer: f64) -> Parsed<Option<Rank>> {
    if peer == NOBODY { Ok(None) } else { natural(peer, "a rank").map(|rank| Some(Rank(rank))) }
}

#[inline]
fn source(peer: f64) -> Parsed<Selector> {
    Ok(destination(peer)?.map_or(Selector::ANY_SOURCE, Selector::from))
}

fn miscount(numbers: &[f64]) -> String {
    format!("this action does not take {} argument(s)", numbers.len())
}
