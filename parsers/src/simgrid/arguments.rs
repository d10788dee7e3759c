//! Reads the arguments of each action.

use tracewind_workload::{CollectiveKind, Message, Rank, Selector, Time};

use super::Reader;
use super::action::{ALLREDUCE, Action, BARRIER, Exchange, OTHER_COLLECTIVE, Tally};
use super::numbers::{miscount, natural};
use super::repeats::Meaning;
use super::types::DERIVED;
use super::verb::Verb;
use crate::error::Parsed;
use crate::options::SimgridSyntax::{self, Auto, Tagged, Untagged};
use crate::text::Fields;

/// Any source on a receive, and the null process on a send.
const NOBODY: f64 = -333.0;
const ANY_TAG: f64 = -444.0;

/// The most flops of one line, a day's work at 100 Tflop/s.
const MOST_FLOPS: f64 = 1e19;

impl Reader<'_> {
    pub(super) fn tally(&self) -> Tally {
        Tally {
            checksum: self.balance.checksum,
            may_be_bytes: self.counts.may_be_bytes,
            uncertain_collectives: self.uncertain_collectives,
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, tally: Tally) {
        self.balance.checksum = self.balance.checksum.wrapping_add(tally.checksum);
        self.counts.may_be_bytes += tally.may_be_bytes;
        self.uncertain_collectives += tally.uncertain_collectives;
    }

    pub(super) fn act(
        &mut self,
        rank: Rank,
        line: u32,
        verb: Verb,
        mut fields: Fields,
    ) -> Parsed<()> {
        let mut numbers = std::mem::take(&mut self.numbers);
        numbers.clear();
        if let Verb::Send { .. } | Verb::Recv { .. } = verb {
            numbers.extend(fields.try_take(super::rank).map(f64::from));
        }
        while !fields.is_empty() {
            numbers.push(fields.number("a number")?);
        }
        let (mut flops, mut own_call, before) = (0.0, None, self.tally());
        let action = match (verb, &numbers[..]) {
            (Verb::Compute, &[amount]) => {
                flops = amount;
                Action::Flops(Time::ZERO)
            }
            (Verb::Sleep, &[seconds]) => Action::Sleep(time(seconds, 1e12)?),
            (Verb::Send { .. } | Verb::Recv { .. }, [_, _] | [_, _, _] | [_, _, _, _])
            | (Verb::Recv { .. }, [_]) => self.message(rank, verb, &numbers)?,
            (Verb::SendRecv { blocking }, &[count, to, back, from, ref types @ ..])
                if types.len() <= 2 =>
            {
                self.losses.tags = true;
                let (to, selector, from) = (destination(to)?, source(from)?, destination(from)?);
                let bytes = self.bytes(rank, count, types.first())?;
                let is_needed = self.balance.pairs.is_some();
                let received =
                    if is_needed { self.bytes(rank, back, types.last())? } else { bytes };
                let at = self.ranks[rank.index()].backlog.actions.len();
                self.balance.exchange(Exchange { rank, at, to, from, received });
                let message = to.map(|to| Message::to(to, bytes));
                if blocking {
                    Action::SendRecv(message, selector)
                } else {
                    Action::IsendRecv(message, selector)
                }
            }
            (Verb::Wait | Verb::Test, [] | [_, _, _]) => {
                self.settle(if numbers.is_empty() { Untagged } else { Tagged })?;
                let key = match <[f64; 3]>::try_from(&numbers[..])
                    .ok()
                    .map(|key| key.map(|part| part as i32))
                {
                    Some([.., tag]) if tag < 0 && tag != ANY_TAG as i32 => {
                        let own = Some([i32::MIN, i32::MIN, tag]);
                        if own == BARRIER || own == ALLREDUCE { own } else { OTHER_COLLECTIVE }
                    }
                    key => key,
                };
                if verb == Verb::Wait { Action::Wait(key) } else { Action::Test(key) }
            }
            (Verb::Poll, _) => Action::Poll,
            (Verb::WaitAll, []) => Action::WaitSome(None),
            (Verb::WaitAll, &[count]) => {
                Action::WaitSome(Some(natural(count, "a number of requests")?))
            }
            (Verb::WaitAny, [] | [_]) => Action::WaitSome(Some(1)),
            (Verb::Collective { kind, varying, blocking }, _) => {
                self.uncertain_collectives += u64::from(rank.0 == 0 && !varying);
                let call;
                (call, flops) = if varying { Self::varying } else { Self::collective }(
                    self, rank, kind, &numbers,
                )?;
                own_call = Some(call);
                match kind {
                    _ if blocking => Action::Collective,
                    CollectiveKind::Barrier => Action::Icollective(BARRIER),
                    CollectiveKind::Allreduce => Action::Icollective(ALLREDUCE),
                    _ => Action::Icollective(OTHER_COLLECTIVE),
                }
            }
            _ => return Err(miscount(&numbers)),
        };
        if verb != Verb::Compute {
            // A second reading, and the size of a derived type, leave more behind than a tally.
            if let Some(text) = self.text
                && flops == 0.0
                && self.balance.pairs.is_none()
                && !(self.options.simgrid_derived_size.is_some() && numbers.contains(&DERIVED))
            {
                let (call, tally) = (own_call.clone().map(Box::new), self.tally().since(before));
                self.repeats.learn(text, Meaning { rank, action, call, tally });
            }
            self.ranks[rank.index()].backlog.calls.extend(own_call);
            self.push(rank, line, action);
        }
        if !(0.0..=MOST_FLOPS).contains(&flops) {
            return Err(format!(
                "{flops:e} flops are negative, or pass the limit of {MOST_FLOPS:e}"
            ));
        }
        // An operation holds flops as their time at 1 Gflop/s, which has a limit. A fast node needs more.
        while flops > 0.0 {
            let part = flops.min(4e15);
            self.push(rank, line, Action::Flops(time(part, 1e3)?));
            flops -= part;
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
            self.settle(if numbers.len() < 3 { Untagged } else { Tagged })?;
        }
        let tagged = self.syntax() == Tagged;
        let (peer, tag) = (numbers[0], if tagged { numbers[1] } else { 0.0 });
        let rest = &numbers[1 + usize::from(tagged)..];
        let key = |from: f64, to: f64| tagged.then_some([from as i32, to as i32, tag as i32]);
        if let Verb::Send { mode, blocking } = verb {
            let bytes = self.bytes(rank, rest[0], rest.get(1))?;
            self.balance.send(rank, destination(peer)?);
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
        self.balance.receive(destination(peer)?, rank);
        let selector = source(peer)?;
        let selector =
            if tag == ANY_TAG { selector.any_tag() } else { selector.tag(natural(tag, "a tag")?) };
        Ok(match verb {
            Verb::Recv { blocking: true } => Action::Recv(selector),
            _ => Action::Irecv(selector, key(peer, rank.0.into())),
        })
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
