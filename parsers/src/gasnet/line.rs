//! The three kinds of line, and the small values inside them.

use memchr::memmem;
use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::character::complete::{char, digit1, satisfy, space0, space1};
use nom::combinator::{opt, value};
use nom::number::complete::hex_u32;
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};
use tracewind_workload::Time;

use crate::error::Parsed;
use crate::text::{Fields, Miss, excerpt, u32, u64};

const SECOND: u64 = 1_000_000_000_000;

pub(super) enum Line<'a> {
    /// `1> TEXT`, at the head or the foot of a file.
    Header { node: u32, text: &'a [u8] },
    /// `1(6b3ff6c0) 0.265981s> [app.c:109] (P) TEXT`
    Event { node: u32, token: u32, time: Time, source: &'a [u8], letter: u8, text: &'a [u8] },
    /// More of the message above, such as a hex dump.
    Continuation,
}

impl<'a> Line<'a> {
    #[inline]
    pub(super) fn parse(line: &'a [u8]) -> Parsed<Self> {
        let Ok((rest, node)) = u32(line) else { return Ok(Self::Continuation) };
        if let [b'>', text @ ..] = rest {
            return Ok(Self::Header { node, text: text.trim_ascii_start() });
        }
        let token = opt(delimited(char('('), hex_u32, char(')')));
        let Ok((rest, (token, _, time, _))) =
            (token, space1, decimal(SECOND), tag("s>")).parse_complete(rest)
        else {
            // A hex dump, `0x10: ...`, ends in any text. No other continuation looks like an event.
            let marks: [&[u8]; 3] = [b"s> ", b" (G) GET", b" (P) PUT"];
            let is_damaged = !line.starts_with(b"0x")
                && marks.iter().any(|mark| memmem::find(rest, mark).is_some());
            return if is_damaged { Err(torn(line)) } else { Ok(Self::Continuation) };
        };
        let mut rest = rest.trim_ascii_start();
        let tagged = rest;
        let mut category = delimited(
            char::<_, Miss>('('),
            satisfy(|c| c.is_ascii_uppercase()),
            (char(')'), space0),
        );
        loop {
            if let Ok((text, letter)) = category.parse_complete(rest) {
                let source = tagged[..tagged.len() - rest.len()].trim_ascii_end();
                return Ok(Self::Event {
                    source: source
                        .strip_prefix(b"[")
                        .and_then(|it| it.strip_suffix(b"]"))
                        .unwrap_or_default(),
                    node,
                    token: token.unwrap_or(0),
                    time,
                    letter: letter as u8,
                    text,
                });
            }
            // The source position before it may hold any character.
            let end = memchr::memchr(b']', rest).ok_or_else(|| torn(line))?;
            rest = rest[end + 1..].trim_ascii_start();
        }
    }
}

#[cold]
fn torn(line: &[u8]) -> String {
    format!("the line `{}` is torn, as when ranks overwrite one shared file", excerpt(line))
}

/// A number with decimals, counting units of `unit` picoseconds.
#[inline]
fn decimal(unit: u64) -> impl Fn(&[u8]) -> IResult<&[u8], Time, Miss> {
    move |text| {
        let (rest, (whole, fraction)) =
            (u64, opt(preceded(char('.'), digit1))).parse_complete(text)?;
        let digits = fraction.unwrap_or_default().iter().take(unit.ilog10() as usize);
        let (part, scale) = digits
            .fold((0, 1), |(part, scale), digit| (part * 10 + u64::from(digit - b'0'), scale * 10));
        Ok((rest, Time(unit) * whole + Time(part * (unit / scale))))
    }
}

/// `52.337us` or `0.371082s`.
#[inline]
pub(super) fn duration(text: &[u8]) -> Option<Time> {
    let micro = (decimal(1_000_000), tag("us")).map(|(time, _)| time);
    let seconds = (decimal(SECOND), char('s')).map(|(time, _)| time);
    // A timer that ran backwards prints a negative wait.
    let negative = value(Time::ZERO, char('-'));
    alt((micro, seconds, negative))
        .parse_complete(text.trim_ascii_start())
        .ok()
        .map(|(_, time)| time)
}

/// The text after the first `key`, without leading blanks.
pub(super) fn after<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    Some(text[memmem::find(text, key.as_bytes())? + key.len()..].trim_ascii_start())
}

pub(super) fn word_after<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    Fields(after(text, key)?).word("").ok()
}

/// The text after the first `=`.
#[inline]
pub(super) fn assigned(text: &[u8]) -> &[u8] {
    text.iter().position(|&byte| byte == b'=').map_or(&[], |at| text[at + 1..].trim_ascii_start())
}

/// The whole number that `text` begins with.
#[inline]
pub(super) fn natural(text: &[u8], what: &str) -> Parsed<u64> {
    let text = text.trim_ascii_start();
    u64(text).map(|(_, number)| number).map_err(|_| Fields(text).expected(what))
}
