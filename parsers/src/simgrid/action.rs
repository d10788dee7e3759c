//! The arguments of each action.

use tracewind_workload::{Bytes, Call, Message, Rank, Selector, Time};

use super::Reader;
use super::verb::Verb;
use crate::error::Parsed;
use crate::options::SimgridSyntax::{self, Auto, Tagged, Untagged};
use crate::text::Fields;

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
            (Verb::Collective(kind) | Verb::Varying(kind), _) => {
                let read =
                    if let Verb::Varying(_) = verb { Self::varying } else { Self::collective };
                let call;
                (call, flops) = read(self, rank, kind, &numbers)?;
                Action::Collective(call.into())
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

    /// The size of `count` elements, unless the trace lost it.
    #[inline]
    pub(super) fn bytes(
        &mut self,
        rank: Rank,
        count: f64,
        type_id: Option<&f64>,
    ) -> Parsed<Option<Bytes>> {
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
pub(super) fn times(count: f64, element: u64) -> Parsed<Bytes> {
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
pub(super) fn natural(number: f64, what: &str) -> Parsed<u32> {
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

pub(super) fn miscount(numbers: &[f64]) -> String {
    format!("this action does not take {} argument(s)", numbers.len())
}
