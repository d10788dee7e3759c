//! The chunks, records and packed integers that all of OTF2's files are made of.

use nom::Parser;
use nom::bytes::complete::{take, take_until};
use nom::character::complete::char;
use nom::number::{Endianness, complete as number};
use nom::sequence::terminated;

use crate::error::Parsed;
use crate::text::Miss;

/// The value of a reference to nothing.
pub(super) const UNDEFINED: u64 = u64::MAX;
pub(super) const TIMESTAMP: u8 = 5;

const CHUNK_HEADER: u8 = 3;
const END_OF_CHUNK: u8 = 0;
const END_OF_FILE: u8 = 2;

/// The fields of a record that are not read yet.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a> {
    bytes: &'a [u8],
    order: Endianness,
}

impl<'a> Fields<'a> {
    /// Reads the two bytes that open a file or a chunk.
    pub(super) fn open(bytes: &'a [u8]) -> Parsed<Self> {
        match bytes {
            [CHUNK_HEADER, 0x42, bytes @ ..] => Ok(Self { bytes, order: Endianness::Little }),
            [CHUNK_HEADER, 0x23, bytes @ ..] => Ok(Self { bytes, order: Endianness::Big }),
            _ => Err("the file is cut off or damaged: a chunk lacks its header".into()),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    fn parse<T>(
        &mut self,
        mut parser: impl Parser<&'a [u8], Output = T, Error = Miss>,
    ) -> Parsed<T> {
        let value;
        (self.bytes, value) =
            parser.parse_complete(self.bytes).map_err(|_| "the file is cut off or damaged")?;
        Ok(value)
    }

    pub(super) fn take(&mut self, count: u64) -> Parsed<Self> {
        let bytes = self.parse(take(usize::try_from(count).unwrap_or(usize::MAX)))?;
        Ok(Self { bytes, ..*self })
    }

    pub(super) fn byte(&mut self) -> Parsed<u8> {
        self.parse(number::u8)
    }

    pub(super) fn fixed(&mut self) -> Parsed<u64> {
        self.parse(number::u64(self.order))
    }

    pub(super) fn text(&mut self) -> Parsed<&'a [u8]> {
        self.parse(terminated(take_until("\0"), char('\0')))
    }

    /// An integer in as many bytes as its first byte says.
    #[inline]
    pub(super) fn packed(&mut self) -> Parsed<u64> {
        let digits = match self.byte()? {
            0xff => return Ok(UNDEFINED),
            count @ 0..=8 => self.take(count.into())?.bytes.iter(),
            _ => return Err("the file is damaged: an integer has more than 8 bytes".into()),
        };
        let push = |value: u64, &digit: &u8| value << 8 | u64::from(digit);
        Ok(if self.order == Endianness::Big {
            digits.fold(0, push)
        } else {
            digits.rev().fold(0, push)
        })
    }

    pub(super) fn several<const N: usize>(&mut self) -> Parsed<[u64; N]> {
        let mut values = [0; N];
        for value in &mut values {
            *value = self.packed()?;
        }
        Ok(values)
    }
}

/// Hands each record's type and fields to `visit`, and fails unless the file has its end mark.
pub(super) fn records<'a>(
    bytes: &'a [u8],
    chunk_size: usize,
    are_events: bool,
    mut visit: impl FnMut(u8, Fields<'a>) -> Parsed<()>,
) -> Parsed<()> {
    for chunk in bytes.chunks(chunk_size) {
        let mut chunk = Fields::open(chunk)?;
        chunk.take(16)?;
        while !chunk.is_empty() {
            let kind = chunk.byte()?;
            let fields = match kind {
                END_OF_CHUNK => break,
                END_OF_FILE => return Ok(()),
                TIMESTAMP if are_events => chunk.take(8)?,
                // These events have one field, and no length.
                12 | 13 | 16 | 17 | 20 | 21 | 24 | 28..=30 if are_events => {
                    let fields = chunk;
                    chunk.packed().map(|_| fields)?
                }
                _ => {
                    let length = match chunk.byte()? {
                        0xff => chunk.fixed()?,
                        length => length.into(),
                    };
                    chunk.take(length)?
                }
            };
            visit(kind, fields)?;
        }
    }
    Err("the file is cut off: its end mark is missing".into())
}
