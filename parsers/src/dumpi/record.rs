//! The sections of a rank's file, and the records in its body.

use nom::bytes::complete::take;
use nom::multi::length_data;
use nom::number::complete::{be_i32, be_i64, be_u16, be_u32, be_u64, u8};
use nom::{IResult, Parser};
use tracewind_workload::Time;

use super::layouts::LAYOUTS;
use crate::error::Parsed;
use crate::mpi::Status;
use crate::text::Miss;

pub(super) const MAGIC: &[u8] = b"\xff\xaa\xddDUMPI";
const END_OF_STREAM: u16 = 293;
const FOOTER_MAGIC: u64 = 0xf007_fee7;
/// The footer counts this many functions, and then their total.
const COUNTED: usize = 290;

type Step<'a, T> = IResult<&'a [u8], T, Miss>;

/// One call. Its arguments are sorted by shape, and otherwise in the order of the stream.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) id: usize,
    pub(super) thread: u16,
    /// When it began and returned, if times were recorded.
    pub(super) span: Option<(Time, Time)>,
    pub(super) numbers: Vec<i64>,
    /// Nested lists are flattened.
    pub(super) lists: Vec<Vec<i64>>,
    pub(super) statuses: Vec<Status>,
}

#[derive(Clone)]
pub(super) struct RankFile<'a> {
    pub(super) host: &'a [u8],
    /// Bytes per datatype, by id.
    pub(super) type_sizes: Vec<i64>,
    /// By function id, the calls made while recording was off.
    pub(super) unrecorded: Vec<u32>,
    /// The records read so far.
    pub(super) position: u32,
    version: [u8; 3],
    body: &'a [u8],
    /// The latest time in seconds, which the file holds in only 16 bits.
    seconds: u64,
    finalised: bool,
}

impl<'a> RankFile<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Parsed<Self> {
        if !bytes.starts_with(MAGIC) {
            return Err("it is not a DUMPI rank file".into());
        }
        // Old files lack up to three of the leading offsets.
        let index = [64, 56, 48, 40].into_iter().find_map(|length| {
            bytes
                .get(bytes.len().checked_sub(length).filter(|&start| start > 0)?..)?
                .strip_prefix(MAGIC)
        });
        let index = index.ok_or(
            "the file is cut off: the index that MPI_Finalize writes at its end is missing",
        )?;
        let offsets = index.as_chunks().0.iter().rev().map(|&offset| u64::from_be_bytes(offset));
        let offsets: Vec<usize> =
            offsets.map(|offset| offset.try_into().unwrap_or(usize::MAX)).collect();
        let offset = |from_end: usize| offsets.get(from_end).copied().filter(|&offset| offset > 0);
        Self::sections(bytes, [offset(3), offset(2), offset(1), offset(6)], &offsets)
            .ok_or_else(|| "the file is damaged: its index does not lead to its sections".into())
    }

    fn sections(
        bytes: &'a [u8],
        [header, body, footer, types]: [Option<usize>; 4],
        all: &[usize],
    ) -> Option<Self> {
        let (_, (version, _, host)) = (take::<_, _, Miss>(3usize), be_u64, length_data(be_u16))
            .parse_complete(bytes.get(header?..)?)
            .ok()?;
        let start = body?;
        let end = all.iter().copied().filter(|&offset| offset > start).min().unwrap_or(bytes.len());
        let mut type_sizes = Vec::new();
        if let Some(types) = types {
            list(bytes.get(types..)?, b"[i", &mut type_sizes).ok()?;
        }
        let counts = footer
            .and_then(|footer| bytes.get(footer..)?.strip_prefix(&FOOTER_MAGIC.to_be_bytes()));
        let unrecorded =
            counts.unwrap_or_default().as_chunks().0.iter().skip(COUNTED + 1).take(COUNTED);
        Some(Self {
            host,
            type_sizes,
            unrecorded: unrecorded.map(|&count| u32::from_be_bytes(count)).collect(),
            position: 0,
            version: version.try_into().ok()?,
            // The two clock offsets before the records cancel out of every difference.
            body: bytes.get(start.checked_add(8)?..end)?,
            seconds: 0,
            finalised: false,
        })
    }

    /// Fills `record` with the next call. Returns whether there was one.
    pub(super) fn next(&mut self, record: &mut Record) -> Parsed<bool> {
        self.parse(record).map_err(|cause| format!("record {}: {cause}", self.position))
    }

    fn parse(&mut self, record: &mut Record) -> Parsed<bool> {
        let (body, id) = match be_u16::<_, Miss>(self.body) {
            // Only newer files mark the end.
            Ok((_, END_OF_STREAM)) | Err(_) => return Ok(false),
            Ok((_, 0)) if self.finalised => return Ok(false),
            Ok(parsed) => parsed,
        };
        self.position = self.position.saturating_add(1);
        record.id = id.into();
        let known = LAYOUTS.get(record.id).filter(|(_, layout)| *layout != "!");
        let &(name, layout) =
            known.ok_or_else(|| format!("function {id} is unknown: the file is damaged"))?;
        let layout = match name {
            "Init" if self.version < [0, 6, 2] => "i[[b",
            "Type_struct" if self.version < [0, 6, 9] => "i[ii[hh",
            "Cart_get" if self.version < [0, 6, 8] => "ihi[i[ii",
            _ => layout,
        };
        self.finalised |= name == "Finalize";
        let parsed = self.fields(body, layout.as_bytes(), record);
        (self.body, ()) = parsed.map_err(|_| {
            format!("MPI_{name} runs past the end of the records: the file is damaged")
        })?;
        Ok(true)
    }

    fn fields(&mut self, input: &'a [u8], mut layout: &[u8], record: &mut Record) -> Step<'a, ()> {
        let (mut input, mask) = u8(input)?;
        if mask & 0x40 != 0 {
            (input, record.thread) = be_u16(input)?;
        }
        // The wall clock comes second, and so replaces the CPU's.
        let mut stamps = None;
        for _ in [0x04, 0x08].into_iter().filter(|clock| mask & clock != 0) {
            (input, stamps) =
                ((be_u16, be_u32), (be_u16, be_u32)).map(Some).parse_complete(input)?;
        }
        record.span = stamps.map(|(start, stop)| (self.time(start), self.time(stop)));
        if mask & 0x80 != 0 {
            (input, _) =
                length_data(u8.map(|counters| usize::from(counters) * 16)).parse_complete(input)?;
        }

        record.numbers.clear();
        record.lists.clear();
        record.statuses.clear();
        let (mut caller, mut root) = (0, 0);
        while !layout.is_empty() {
            let length = layout.iter().position(u8::is_ascii_alphabetic).unwrap_or(0) + 1;
            let (field, is_present) = match layout.split_off(..length).unwrap_or_default() {
                [b'?', field @ ..] => (field, caller == root),
                field => (field, true),
            };
            match *field {
                [b's'] if mask & 3 != 0 => {
                    (input, ()) = self.statuses(input, &mut record.statuses)?
                }
                [b's'] => {}
                [kind] => {
                    let value;
                    (input, value) = if is_present { number(input, kind)? } else { (input, 0) };
                    record.numbers.push(value);
                    match kind {
                        b'm' => caller = value,
                        b'r' => root = value,
                        _ => {}
                    }
                }
                _ => {
                    let mut values = Vec::new();
                    if is_present {
                        (input, ()) = list(input, field, &mut values)?;
                    }
                    record.lists.push(values);
                }
            }
        }
        Ok((input, ()))
    }

    fn statuses(&self, input: &'a [u8], statuses: &mut Vec<Status>) -> Step<'a, ()> {
        let (mut input, count) = be_i32(input)?;
        for _ in 0..count {
            let (source, cancelled);
            let mut tag = -1;
            (input, (_, source, cancelled, _)) = (be_i32, be_i32, u8, u8).parse_complete(input)?;
            if self.version >= [0, 6, 3] {
                (input, tag) = be_i32(input)?;
            }
            statuses.push(Status {
                source: source.try_into().ok(),
                tag: tag.try_into().ok(),
                cancelled: cancelled != 0,
            });
        }
        Ok((input, ()))
    }

    fn time(&mut self, (seconds, nanoseconds): (u16, u32)) -> Time {
        // Threads may log a little out of order; anything more is the counter going round.
        let ahead = u64::from(seconds.wrapping_sub(self.seconds as u16));
        self.seconds = if ahead > 0xf000 {
            (self.seconds + ahead).saturating_sub(0x1_0000)
        } else {
            self.seconds + ahead
        };
        Time::from_ns(1_000_000_000) * self.seconds + Time::from_ns(nanoseconds.into())
    }
}

fn number(input: &[u8], kind: u8) -> Step<'_, i64> {
    match kind {
        b'b' => u8.map(i64::from).parse_complete(input),
        b'h' => be_u16.map(i64::from).parse_complete(input),
        b'l' => be_i64(input),
        _ => be_i32.map(i64::from).parse_complete(input),
    }
}

/// Every item takes bytes from the input, so a wrong count ends at its end.
fn list<'a>(input: &'a [u8], layout: &[u8], values: &mut Vec<i64>) -> Step<'a, ()> {
    if let [kind] = *layout {
        return number(input, kind).map(|(input, value)| (input, values.push(value)));
    }
    let (mut input, count) = be_i32(input)?;
    for _ in 0..count {
        (input, ()) = list(input, &layout[1..], values)?;
    }
    Ok((input, ()))
}
