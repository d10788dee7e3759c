//! The bytes of a log, as `recorder/c/log.c` writes them.
//!
//! After the magic come lists of numbers, each ended by a zero byte: first the header, and then the
//! records. A number is stored in LEB128, as its zigzag code plus one.

use tracewind_workload::{Access, Bytes, Call, CollectiveKind, Share, Time, leb128};

use crate::error::Parsed;

/// A byte with the version follows. Version 2 has more kinds of record, and more numbers in some. Version 3 has sites.
pub(super) const MAGIC: &[u8] = b"\x89TWLOG\r\n";

macro_rules! kinds {
    ($($kind:ident)+) => {
        /// The kinds of record, numbered from 1 as in `recorder/c/log.h`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Kind { $($kind),+ }
        const KINDS: &[Kind] = &[$(Kind::$kind),+];
    };
}
kinds! {
    End Note Spin Thread
    Messages Neighbours Collective Start Complete Free Rename
    Communicator Window Access Flush Fence Epoch
    ShmemAccess ShmemQuiet ShmemWait ShmemLock ShmemCollective
    Slept Packing Received Probe Detach Forget
    Partitioned Ready Arrived
    Fetched Sync Lock Unlock TeamCollective
    NewSite Site Phase TestedBefore
}

impl Kind {
    /// Whether a job that has such records needs the logs of all ranks to tell what one waited for.
    pub(super) fn may_wait_for_others(self) -> bool {
        use Kind::*;
        matches!(self, ShmemWait | ShmemLock | Probe | Arrived | Fetched | Flush | Sync | Lock)
    }
}

/// The kinds of a log's records, without reading the rest: a kind is the one byte after a zero.
pub(super) fn kinds(log: &[u8]) -> impl Iterator<Item = Kind> {
    let firsts = memchr::memchr_iter(0, log).filter_map(|end| log.get(end + 1));
    firsts.filter_map(|&code| KINDS.get(usize::from(code / 2).checked_sub(1)?).copied())
}

pub(super) struct Header {
    pub(super) rank: u32,
    pub(super) ranks: u32,
    /// Whether computation is CPU time, rather than time on the wall.
    pub(super) by_cpu: bool,
    pub(super) host: String,
}

pub(super) struct Record<'a> {
    pub(super) kind: Kind,
    pub(super) position: u32,
    /// The computation before the call.
    pub(super) gap: Time,
    pub(super) numbers: &'a [i64],
}

pub(super) struct Records<'a> {
    rest: &'a [u8],
    numbers: Vec<i64>,
    /// How many have been read.
    pub(super) position: u32,
}

impl<'a> Records<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Parsed<(Header, Self)> {
        let Some([1..=3, rest @ ..]) = bytes.strip_prefix(MAGIC) else {
            return Err("it is no log that this version can read".into());
        };
        let mut records = Self { rest, numbers: Vec::new(), position: 0 };
        let (true, &[rank, ranks, by_cpu @ 0..=1, ref host @ ..]) =
            (records.list()?, &records.numbers[..])
        else {
            return Err("the header is damaged".into());
        };
        let (rank, ranks) = (natural(rank)?, natural(ranks)?);
        if rank >= ranks {
            return Err(format!("a job of {ranks} ranks has no rank {rank}"));
        }
        Ok((Header { rank, ranks, by_cpu: by_cpu == 1, host: text(host) }, records))
    }

    /// The next record, unless the bytes end before it does.
    pub(super) fn next(&mut self) -> Parsed<Option<Record<'_>>> {
        if !self.list()? {
            return Ok(None);
        }
        self.position = self.position.checked_add(1).ok_or("there are too many records")?;
        let &[kind @ 1..=i64::MAX, gap, ref numbers @ ..] = &self.numbers[..] else {
            return Err(MISSHAPEN.into());
        };
        let (kind, gap) = (choose(KINDS, kind - 1)?, time(gap)?);
        Ok(Some(Record { kind, position: self.position, gap, numbers }))
    }

    pub(super) fn finish(self) -> Parsed<()> {
        if self.rest.is_empty() { Ok(()) } else { Err("more follows the end of the log".into()) }
    }

    /// Reads a list into `numbers`, and returns whether it is whole.
    fn list(&mut self) -> Parsed<bool> {
        self.numbers.clear();
        while let Some(code) = leb128::read(&mut self.rest) {
            let Some(zigzag) = code.checked_sub(1) else { return Ok(true) };
            self.numbers.push((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
        if self.rest.is_empty() { Ok(false) } else { Err("a number is too long".into()) }
    }
}

pub(super) const MISSHAPEN: &str = "it does not have the numbers of its kind";

pub(super) fn natural<T: TryFrom<i64>>(number: i64) -> Parsed<T> {
    number.try_into().map_err(|_| format!("{number} is out of range"))
}

pub(super) fn size(number: i64) -> Parsed<Bytes> {
    natural(number).map(Bytes)
}

pub(super) fn choose<T: Copy>(choices: &[T], number: i64) -> Parsed<T> {
    let choice = usize::try_from(number).ok().and_then(|at| choices.get(at));
    choice.copied().ok_or_else(|| format!("the code {number} has no meaning"))
}

pub(super) fn text(numbers: &[i64]) -> String {
    numbers.iter().map(|&byte| char::from((byte as u8).clamp(b' ', b'~'))).collect()
}

pub(super) fn access(number: i64) -> Parsed<Access> {
    choose(&[Access::Put, Access::Get, Access::Atomic], number)
}

pub(super) fn time(nanoseconds: i64) -> Parsed<Time> {
    natural(nanoseconds).map(Time::from_ns)
}

/// A collective's kind, its root, what the member knows of the sizes, and those.
pub(super) fn collective(numbers: &[i64]) -> Parsed<Box<Call>> {
    let (kind, root, share) = collective_parts(numbers)?;
    Ok(call(kind, share).root(natural(root)?).into())
}

/// Only a v-form has members say their own size.
pub(super) fn call(kind: CollectiveKind, share: Share) -> Call {
    let is_varying = matches!(share, Share::Own(_));
    Call::new(kind, share).varying(is_varying)
}

pub(super) fn collective_parts(numbers: &[i64]) -> Parsed<(CollectiveKind, i64, Share)> {
    let &[kind, root, ref share @ ..] = numbers else { return Err(MISSHAPEN.into()) };
    let share = match *share {
        [0] => Share::Unknown,
        [1, bytes] => Share::Same(size(bytes)?),
        [2, bytes] => Share::Own(size(bytes)?),
        [3, ref sizes @ ..] => Share::Each(sizes.iter().copied().map(size).collect::<Parsed<_>>()?),
        _ => return Err(MISSHAPEN.into()),
    };
    Ok((choose(CollectiveKind::ALL, kind)?, root, share))
}
