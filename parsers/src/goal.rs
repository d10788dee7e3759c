//! GOAL: per rank, a graph of sends, receives and computations.

mod binary;
mod numbers;

use std::sync::Arc;

use ahash::AHashMap;
use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::character::complete::{char, space0};
use nom::combinator::{value, verify};
use nom::sequence::terminated;
use tracewind_workload::{Builder, Bytes, Message, OpId, Rank, Selector, Time, Workload};

use crate::error::{LoadError, Parsed};
use crate::input::File;
use crate::text::{Fields, Lines, Miss, excerpt, run, u32, u64};
pub(crate) use binary::recognises as recognises_binary;
use numbers::{Cpus, Tags};

pub(crate) fn recognises(head: &[String]) -> bool {
    let mut in_comment = false;
    let mut statements = head.iter().map(|line| uncomment(line.as_bytes(), &mut in_comment).0);
    match statements.find(|statement| !statement.is_empty()) {
        Some(first) => first.starts_with(b"num_ranks"),
        None => head.first().is_some_and(|line| line.starts_with('/')),
    }
}

pub(crate) fn read(file: &File, job: Builder) -> Result<Workload, LoadError> {
    if recognises_binary(&file.head()?) {
        return binary::read(file, job);
    }
    let mut lines = Lines::open(file)?;
    let mut reader = Reader { job, name: file.name(), ..Reader::default() };
    let mut in_comment = false;
    while let Some((number, mut line)) = lines.next()? {
        let mut outcome = Ok(());
        while outcome.is_ok() && !line.is_empty() {
            let statement;
            (statement, line) = uncomment(line, &mut in_comment);
            outcome = reader.statement(number, Fields(statement));
        }
        outcome.map_err(|cause| lines.error(cause))?;
        reader.job.status().map_err(|error| lines.error(error))?;
    }
    // A file that ends with the last rank is whole, whichever ranks it leaves out before.
    let missing = reader.seen.iter().position(|&seen| !seen).filter(|_| !reader.at_last_rank);
    let idle = reader.seen.iter().filter(|&&seen| !seen).count();
    reader.job.assume("ranks without a block do nothing", idle as u64);
    match (reader.rank, missing) {
        (Some(rank), _) => Err(lines.error(format!("the file is cut off inside rank {rank}"))),
        (_, Some(rank)) => Err(lines.error(format!(
            "the file is cut off, or lacks `rank {rank} {{` and `}}` for a rank that does nothing"
        ))),
        _ => Ok(reader.job.finish()?),
    }
}

/// Splits off the first text outside comments. The rest begins with the next comment.
#[inline]
fn uncomment<'a>(mut line: &'a [u8], in_comment: &mut bool) -> (&'a [u8], &'a [u8]) {
    loop {
        if *in_comment {
            let Some(end) = memchr::memmem::find(line, b"*/") else { return (&[], &[]) };
            line = line[end + 2..].trim_ascii_start();
            *in_comment = false;
        }
        return match line {
            [b'/', b'/', ..] | [b'#', ..] => (&[], &[]),
            [b'/', b'*', rest @ ..] => {
                line = rest;
                *in_comment = true;
                continue;
            }
            _ => {
                let opens =
                    |&at: &usize| line[at] == b'#' || matches!(line.get(at + 1), Some(b'/' | b'*'));
                let end = memchr::memchr2_iter(b'/', b'#', line).find(opens).unwrap_or(line.len());
                (line[..end].trim_ascii_end(), &line[end..])
            }
        };
    }
}

#[derive(Default)]
struct Reader {
    job: Builder,
    name: Arc<str>,
    seen: Vec<bool>,
    rank: Option<Rank>,
    at_last_rank: bool,
    labels: Labels,
    tags: Tags,
    cpus: Cpus,
}

fn label<'a>() -> impl Parser<&'a [u8], Output = &'a [u8], Error = Miss> {
    let word = run(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    verify(word, |word: &[u8]| word[0].is_ascii_alphabetic())
}

/// A number, or `None` for the wildcard. That is -1, which Schedgen prints without its sign.
fn wild<'a>() -> impl Parser<&'a [u8], Output = Option<u64>, Error = Miss> {
    let number = u64.map(|number| (number != u64::from(u32::MAX)).then_some(number));
    alt((number, value(None, alt((tag("-1"), tag("18446744073709551615"))))))
}

/// What may follow an operation.
struct Options {
    /// `None` is the wildcard.
    tag: Option<u32>,
    cpu: u8,
    nic: u8,
}

impl Reader {
    fn statement(&mut self, line: u32, mut fields: Fields) -> Parsed<()> {
        let Some(rank) = self.rank else { return self.outside(fields) };
        if let b"" | b"}" = fields.0 {
            if !fields.is_empty() {
                let what = "a rank's CPUs beyond 256 share the others";
                self.job.assume(what, std::mem::take(&mut self.cpus).sharing);
                self.job.close(rank);
                self.rank = None;
            }
            return Ok(());
        }
        let (rest, first) =
            label().parse_complete(fields.0).map_err(|_| fields.expected("a statement"))?;
        if let [b':', rest @ ..] = rest.trim_ascii_start() {
            let op = self.operation(rank, line, Fields(rest.trim_ascii_start()))?;
            return self.labels.define(first, op);
        }
        let mut after = Fields(rest.trim_ascii_start());
        let Some(on_start) =
            after.try_take(alt((value(false, tag("requires")), value(true, tag("irequires")))))
        else {
            return self.operation(rank, line, fields).map(drop);
        };
        fields = after;
        let (op, required) =
            (self.labels.find(first)?, self.labels.find(fields.take("a label", label())?)?);
        self.job.graph(rank).at(line).requires(op, required, on_start);
        fields.end()
    }

    fn outside(&mut self, mut fields: Fields) -> Parsed<()> {
        if fields.is_empty() {
            return Ok(());
        }
        if self.seen.is_empty() {
            fields.take("`num_ranks`", tag("num_ranks"))?;
            let ranks = fields.take("a number of ranks", u64.map_opt(|n| (n > 0).then_some(n)))?;
            self.job.grow(ranks);
            self.seen.resize(self.job.ranks() as usize, false);
            return fields.end();
        }
        fields.take("`rank`", tag("rank"))?;
        let rank = fields.take("a rank and `{`", terminated(u32, (space0, char('{'))))?;
        match self.seen.get_mut(rank as usize) {
            Some(seen @ false) => *seen = true,
            Some(true) => return Err(format!("rank {rank} is given twice")),
            None => return Err(format!("there is no rank {rank} among {}", self.seen.len())),
        }
        self.at_last_rank = rank as usize + 1 == self.seen.len();
        self.job.file(Rank(rank), &self.name);
        self.labels = Labels::default();
        self.rank = fields.try_take(char('}')).is_none().then_some(Rank(rank));
        fields.end()
    }

    fn operation(&mut self, rank: Rank, line: u32, mut fields: Fields) -> Parsed<OpId> {
        let verb = fields.take(
            "`send`, `recv`, `calc` or a dependency",
            verify(label(), |verb: &[u8]| matches!(verb, b"send" | b"recv" | b"calc")),
        )?;
        if verb == b"calc" {
            let time = Time::from_ns(fields.natural("a time in nanoseconds")?);
            let Options { cpu, .. } = self.options(fields)?;
            return Ok(self.job.graph(rank).at(line).compute(time, cpu));
        }
        let bytes = Bytes(fields.take("a size such as 64b", terminated(u64, char('b')))?);
        if verb == b"send" {
            fields.take("`to`", tag("to"))?;
            let message = Message::to(Rank(fields.natural("a rank")?), bytes);
            let Options { tag, cpu, nic } = self.options(fields)?;
            let tag = tag.ok_or("a send cannot have tag -1")?;
            let mut graph = self.job.graph(rank).at(line);
            let op = graph.send(message.tag(tag), cpu);
            graph.through_nic(nic);
            return Ok(op);
        }
        fields.take("`from`", tag("from"))?;
        let source = fields.take("a rank or -1", wild())?;
        let selector = source.map_or(Selector::ANY_SOURCE, |source| {
            Rank(source.min(Rank::LIMIT.into()) as u32).into()
        });
        let Options { tag, cpu, nic } = self.options(fields)?;
        let selector = tag.map_or(selector.any_tag(), |tag| selector.tag(tag));
        let mut graph = self.job.graph(rank).at(line);
        let op = graph.recv(selector, cpu);
        graph.through_nic(nic);
        Ok(op)
    }

    fn options(&mut self, mut fields: Fields) -> Parsed<Options> {
        let (mut tag, mut cpu, mut nic) = (Some(0), 0, 0);
        while !fields.is_empty() {
            match fields.take(
                "`tag`, `cpu` or `nic`",
                verify(label(), |key: &[u8]| matches!(key, b"tag" | b"cpu" | b"nic")),
            )? {
                b"tag" => tag = fields.take("a tag", wild())?,
                b"cpu" => cpu = fields.natural("a CPU")?,
                _ => nic = fields.natural("a NIC from 0 to 255")?,
            }
        }
        Ok(Options { tag: tag.map(|tag| self.tags.number(tag)), cpu: self.cpus.number(cpu), nic })
    }
}

/// One rank's labels. Generated schedules count `l1`, `l2` and so on, which need no hashing.
#[derive(Default)]
struct Labels {
    counted: Vec<Option<OpId>>,
    named: AHashMap<Box<[u8]>, OpId>,
}

impl Labels {
    fn number(label: &[u8]) -> Option<usize> {
        let [b'l', digits @ ..] = label else { return None };
        let (rest, number) = u32(digits).ok()?;
        (rest.is_empty() && digits[0] != b'0').then_some(number as usize)
    }

    fn get(&self, label: &[u8]) -> Option<OpId> {
        let counted = Self::number(label).and_then(|number| *self.counted.get(number)?);
        counted.or_else(|| self.named.get(label).copied())
    }

    fn find(&self, label: &[u8]) -> Parsed<OpId> {
        self.get(label)
            .ok_or_else(|| format!("label `{}` is not defined above in this rank", excerpt(label)))
    }

    fn define(&mut self, label: &[u8], op: OpId) -> Parsed<()> {
        if self.get(label).is_some() {
            return Err(format!("label `{}` is defined twice", excerpt(label)));
        }
        match Self::number(label).filter(|&number| number < 2 * op.index() + 16) {
            Some(number) => {
                self.counted.resize(self.counted.len().max(number + 1), None);
                self.counted[number] = Some(op);
            }
            None => drop(self.named.insert(label.into(), op)),
        }
        Ok(())
    }
}
