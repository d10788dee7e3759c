//! Lines and fields of text traces.

use std::io::Read;
use std::ops::Range;

use encoding_rs_io::DecodeReaderBytesBuilder;
use nom::number::complete::double;
use nom::{IResult, Parser};
use wide::u8x32;

use crate::error::{Cause, LoadError, Parsed};
use crate::input::File;

/// Room for two counts per rank at the limit of ranks.
const LINE_LIMIT: usize = 32 << 20;

/// The error type of our nom parsers. They say what they expected themselves.
pub(crate) type Miss = ();

/// A decimal number of up to 19 digits. With so few there is no overflow to check for at each one,
/// which makes it twice as fast as nom's own.
#[inline(always)]
pub(crate) fn u64(text: &[u8]) -> IResult<&[u8], u64, Miss> {
    let (mut length, mut number) = (0, 0u64);
    while let Some(digit @ 0..10) =
        text.get(length).map(|&it| u64::from(it).wrapping_sub(b'0'.into()))
    {
        length += 1;
        number = number.wrapping_mul(10).wrapping_add(digit);
    }
    if (1..=19).contains(&length) {
        Ok((&text[length..], number))
    } else {
        Err(nom::Err::Error(()))
    }
}

/// The same, for a number that fits 32 bits.
#[inline(always)]
pub(crate) fn u32(text: &[u8]) -> IResult<&[u8], u32, Miss> {
    let (rest, number) = u64(text)?;
    Ok((rest, number.try_into().map_err(|_| nom::Err::Error(()))?))
}

/// One or more bytes that `accept` accepts. nom's `take_while1` is not inlined across crates.
#[inline(always)]
pub(crate) fn run(accept: impl Fn(u8) -> bool) -> impl Fn(&[u8]) -> IResult<&[u8], &[u8], Miss> {
    move |text| match text.iter().position(|&byte| !accept(byte)).unwrap_or(text.len()) {
        0 => Err(nom::Err::Error(())),
        length => Ok((&text[length..], &text[..length])),
    }
}

/// Bytes as UTF-8, whatever byte-order mark they began with.
pub(crate) fn decode<'a>(bytes: impl Read + 'a) -> impl Read + 'a {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The lines in the head of a file that are not blank.
pub(crate) fn first_lines(head: &[u8]) -> Vec<String> {
    let mut bytes = Vec::new();
    let _cannot_fail_in_memory = decode(head).read_to_end(&mut bytes);
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| line.replace('\t', " ")).collect()
}

/// The line up to a `#` or `//`. Within a word, as in a file's name, these begin no comment.
pub(crate) fn uncommented(line: &[u8]) -> &[u8] {
    let is_blank = |at: usize| line.get(at).is_none_or(u8::is_ascii_whitespace);
    let begins = |&at: &usize| match line[at..] {
        [b'#', ..] => is_blank(at.wrapping_sub(1)) || is_blank(at + 1),
        [b'/', b'/', ..] => is_blank(at.wrapping_sub(1)),
        _ => false,
    };
    &line[..memchr::memchr2_iter(b'#', b'/', line).find(begins).unwrap_or(line.len())]
}

/// The lines of a file's head that are more than a comment, without it.
pub(crate) fn statements(head: &[String]) -> impl Iterator<Item = &str> {
    head.iter()
        .map(|line| line[..uncommented(line.as_bytes()).len()].trim_end())
        .filter(|line| !line.is_empty())
}

/// Streams the lines of a file that are not blank, trimmed, and with tabs as spaces.
pub(crate) struct Lines<'a> {
    file: &'a File,
    reader: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    number: u32,
    at_end: bool,
    has_comments: bool,
    /// Whether the buffer may hold a comment. Most never do, and their lines need no search.
    may_hold_comment: bool,
}

impl<'a> Lines<'a> {
    pub(crate) fn open(file: &'a File) -> Result<Self, LoadError> {
        Ok(Self {
            file,
            reader: Box::new(decode(file.open()?)),
            buffer: vec![0; 64 << 10],
            start: 0,
            end: 0,
            number: 0,
            at_end: false,
            has_comments: false,
            may_hold_comment: false,
        })
    }

    /// The same, with the lines [`uncommented`].
    pub(crate) fn without_comments(file: &'a File) -> Result<Self, LoadError> {
        Ok(Self { has_comments: true, ..Self::open(file)? })
    }

    /// The next line, with its number.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<(u32, &[u8])>, LoadError> {
        let start = self.start;
        let line = match plain_line(&self.buffer[start..self.end]) {
            Some(length) if !self.may_hold_comment => {
                self.pass(length + 1);
                Some(start..start + length)
            }
            _ => self.find_line()?,
        };
        Ok(line.map(|line| (self.number, &self.buffer[line])))
    }

    /// The next 32 bytes, if the buffer holds that many.
    #[inline(always)]
    pub(crate) fn ahead(&self) -> Option<&[u8; 32]> {
        self.buffer[self.start..self.end].first_chunk()
    }

    /// Skips a line that the caller has read through [`Self::ahead`]. The length includes its ending.
    #[inline(always)]
    pub(crate) fn pass(&mut self, length: usize) {
        self.start += length;
        self.number = self.number.saturating_add(1);
    }

    /// The number of the latest line.
    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    /// Where the next line lies in the buffer, whatever its blanks, comment and ending.
    #[inline(never)]
    fn find_line(&mut self) -> Result<Option<Range<usize>>, LoadError> {
        loop {
            let start = self.start;
            let stop = match memchr::memchr2(b'\n', b'\r', &self.buffer[start..self.end]) {
                // A line feed may follow a return.
                Some(length) if start + length + 1 < self.end || self.at_end => start + length,
                _ if !self.at_end => {
                    self.fill()?;
                    continue;
                }
                _ if start == self.end => return Ok(None),
                _ => self.end,
            };
            let ending = if self.buffer[stop..self.end].starts_with(b"\r\n") { 2 } else { 1 };
            self.start = self.end.min(stop + ending);
            self.number = self.number.saturating_add(1);
            let stop = if self.may_hold_comment {
                start + uncommented(&self.buffer[start..stop]).len()
            } else {
                stop
            };
            let rest = self.buffer[start..stop].trim_ascii_start();
            if !rest.is_empty() {
                let start = stop - rest.len();
                return Ok(Some(start..start + rest.trim_ascii_end().len()));
            }
            let blank = self.buffer[self.start..self.end].iter().take_while(|&&it| it == b'\n');
            let blank = blank.count();
            self.start += blank;
            self.number = self.number.saturating_add(blank as u32);
        }
    }

    #[cold]
    fn fill(&mut self) -> Result<(), LoadError> {
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= self.start;
        self.start = 0;
        if self.end == self.buffer.len() {
            if self.end >= LINE_LIMIT {
                self.number = self.number.saturating_add(1);
                return Err(
                    self.error(format!("the line passes the limit of {} MiB", LINE_LIMIT >> 20))
                );
            }
            self.buffer.resize(2 * self.end, 0);
        }
        // Filling the buffer whole keeps a long line from being searched again after every read.
        while self.end < self.buffer.len() && !self.at_end {
            let count = self.reader.read(&mut self.buffer[self.end..]);
            let count = count.map_err(|error| LoadError::at(self.file, error))?;
            for byte in &mut self.buffer[self.end..self.end + count] {
                *byte = if *byte == b'\t' { b' ' } else { *byte };
            }
            self.end += count;
            self.at_end = count == 0;
        }
        self.may_hold_comment =
            self.has_comments && memchr::memchr2(b'#', b'/', &self.buffer[..self.end]).is_some();
        Ok(())
    }

    /// An error in the latest line.
    #[cold]
    pub(crate) fn error(&self, cause: impl Into<Cause>) -> LoadError {
        LoadError::at(format_args!("{}:{}", self.file, self.number.max(1)), cause)
    }
}

/// The length of the first line if it is as a program writes it: with no blank at its ends, and a line feed.
/// Most are so short that a call to `memchr` would cost more than this search.
#[inline(always)]
fn plain_line(text: &[u8]) -> Option<usize> {
    let mut chunks = text.as_chunks().0.iter().enumerate();
    let length = chunks.find_map(|(nth, chunk)| Some(32 * nth + first_control(chunk)?))?;
    matches!(text[..=length], [first, .., last, b'\n'] if first != b' ' && last != b' ')
        .then_some(length)
}

/// The position of the first byte below a blank.
#[inline(always)]
pub(crate) fn first_control(bytes: &[u8; 32]) -> Option<usize> {
    let controls = u8x32::from_array(*bytes).simd_lt(u8x32::splat(b' ')).to_bitmask();
    (controls != 0).then(|| controls.trailing_zeros() as usize)
}

/// The rest of a line whose fields are separated by blanks.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next field, if `parser` takes all of it.
    #[inline(always)]
    pub(crate) fn try_take<T>(
        &mut self,
        mut parser: impl Parser<&'a [u8], Output = T, Error = Miss>,
    ) -> Option<T> {
        let (rest, value) = parser.parse_complete(self.0).ok()?;
        self.0 = match rest {
            [] => rest,
            [b' ', b'!'..=u8::MAX, ..] => &rest[1..],
            [blank, ..] if blank.is_ascii_whitespace() => rest.trim_ascii_start(),
            _ => return None,
        };
        Some(value)
    }

    /// The same, or an error saying `what` was expected.
    #[inline(always)]
    pub(crate) fn take<T>(
        &mut self,
        what: &str,
        parser: impl Parser<&'a [u8], Output = T, Error = Miss>,
    ) -> Parsed<T> {
        self.try_take(parser).ok_or_else(|| self.expected(what))
    }

    #[inline(always)]
    pub(crate) fn word(&mut self, what: &str) -> Parsed<&'a [u8]> {
        self.take(what, run(|byte| byte > b' ' || !byte.is_ascii_whitespace()))
    }

    /// A whole number that is not negative, and fits `T`.
    #[inline(always)]
    pub(crate) fn natural<T: TryFrom<u64>>(&mut self, what: &str) -> Parsed<T> {
        self.take(what, u64.map_opt(|number| T::try_from(number).ok()))
    }

    /// A finite number in any notation.
    #[inline(always)]
    pub(crate) fn number(&mut self, what: &str) -> Parsed<f64> {
        match self.try_take(u32) {
            Some(whole) => Ok(whole.into()),
            None => self.take(what, double.map_opt(|real: f64| real.is_finite().then_some(real))),
        }
    }

    /// Fails unless the line ends here.
    #[inline]
    pub(crate) fn end(&self) -> Parsed<()> {
        if self.is_empty() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    #[cold]
    pub(crate) fn expected(&self, what: &str) -> String {
        match self.0.split(u8::is_ascii_whitespace).next() {
            Some([]) | None => format!("expected {what}, but the line ends"),
            Some(found) => format!("expected {what}, but found `{}`", excerpt(found)),
        }
    }
}

/// The start of `bytes`, fit for a terminal.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(60)];
    if start.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count()
        > 4
    {
        return "(binary data)".to_owned();
    }
    let text = String::from_utf8_lossy(start);
    let shown = text.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}");
    if bytes.len() > 60 { shown + "..." } else { shown }
}
