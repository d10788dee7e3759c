//! Knows the lines that have come before. A program's loops write the same few hundred over and over,
//! with only the flops between them changing, so most lines need no parsing.

use tracewind_workload::{Call, Rank};
use wide::u8x32;

use super::action::{Action, Tally};
use crate::text::first_control;

const MOST_KNOWN: usize = 1 << 12;
const SLOTS: usize = 4 * MOST_KNOWN;
const ONES: u64 = u64::from_le_bytes([1; 8]);
/// From position 32 - n on, what keeps the first n of 32 bytes.
const MASKS: &[u8] = [[u8::MAX; 32], [0; 32]].as_flattened();

/// A short line as the file has it, with its ending, and zeros after that.
#[derive(Clone, Copy)]
pub(super) struct Text(u8x32);

impl Text {
    /// The first line of these bytes, and its length.
    #[inline(always)]
    pub(super) fn of(ahead: &[u8; 32]) -> Option<(Self, usize)> {
        let end = first_control(ahead)?;
        let length = end + ending(&ahead[end..])?;
        let mask = u8x32::from_array(*MASKS[32 - length..].first_chunk()?);
        Some((Self(u8x32::from_array(*ahead) & mask), length))
    }

    #[inline(always)]
    fn slot(&self) -> usize {
        let bytes = self.0.to_array();
        let words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let mixed = words.fold(0, |mixed: u64, word| mixed.rotate_left(13) ^ word);
        ((mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % SLOTS
    }
}

/// The length of the line's ending that the text begins with.
#[inline(always)]
fn ending(text: &[u8]) -> Option<usize> {
    match text {
        [b'\n', ..] => Some(1),
        [b'\r', b'\n', ..] => Some(2),
        _ => None,
    }
}

#[inline(always)]
fn word(text: &[u8]) -> u64 {
    text.first_chunk().copied().map_or(0, u64::from_le_bytes)
}

/// All that a line has done.
pub(super) struct Meaning {
    pub(super) rank: Rank,
    pub(super) action: Action,
    pub(super) call: Option<Box<Call>>,
    pub(super) tally: Tally,
}

pub(super) struct Repeats {
    known: Vec<(Text, Meaning)>,
    /// For each slot, the position in `known` of the last text that hashed to it.
    positions: Box<[u16; SLOTS]>,
    /// How the latest `compute` line began.
    compute: Option<Compute>,
}

impl Default for Repeats {
    fn default() -> Self {
        Self { known: Vec::new(), positions: Box::new([0; SLOTS]), compute: None }
    }
}

impl Repeats {
    /// For when the same text may come to mean something else.
    pub(super) fn forget(&mut self) {
        self.known.clear();
        self.compute = None;
    }

    pub(super) fn learn(&mut self, text: Text, meaning: Meaning) {
        if self.known.len() == MOST_KNOWN {
            self.known.clear();
        }
        self.positions[text.slot()] = self.known.len() as u16;
        self.known.push((text, meaning));
    }

    #[inline(always)]
    pub(super) fn meaning(&self, text: &Text) -> Option<&Meaning> {
        let (known, meaning) = self.known.get(usize::from(self.positions[text.slot()]))?;
        (known.0 == text.0).then_some(meaning)
    }

    #[inline]
    pub(super) fn learn_compute(&mut self, start: &[u8], rank: Rank) {
        self.compute = Compute::new(start, rank);
    }

    #[inline(always)]
    pub(super) fn compute(&self) -> Option<Compute> {
        self.compute
    }
}

/// A rank's `compute` line up to its number, in 8 to 16 bytes.
#[derive(Clone, Copy)]
pub(super) struct Compute {
    pub(super) rank: Rank,
    /// Its first and its last eight bytes, which may overlap.
    words: [u64; 2],
    /// Where the last eight begin.
    last: usize,
}

impl Compute {
    fn new(start: &[u8], rank: Rank) -> Option<Self> {
        let last = start.len().checked_sub(8).filter(|&last| last <= 8)?;
        Some(Self { rank, words: [word(start), word(&start[last..])], last })
    }

    /// If the text begins with such a line and up to eight digits, the line's length and its flops.
    #[inline(always)]
    pub(super) fn flops(&self, text: &[u8; 32]) -> Option<(usize, u64)> {
        let rest = &text[self.last.min(8)..];
        if [word(text), word(rest)] != self.words {
            return None;
        }
        let digits = word(&rest[8..]) ^ (u64::from(b'0') * ONES);
        let others = (digits.wrapping_add(0x76 * ONES) | digits) & (0x80 * ONES);
        let count = others.trailing_zeros() as usize / 8;
        let ending = ending(&rest[8 + count..]).filter(|_| count > 0)?;
        Some((self.last + 8 + count + ending, number(digits << (64 - 8 * count))))
    }
}

/// The number that has a digit in each byte. It takes no loop, whose length could not be predicted.
#[inline(always)]
fn number(digits: u64) -> u64 {
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000).wrapping_add(fours >> 32) & 0xffff_ffff
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn flops_are_those_that_the_standard_library_reads(
            rank in 0..2_000_000u32,
            number in "[0-9]{1,8}|[0-9/:. é]{0,10}",
            ending in "\r?\n",
        ) {
            let start = format!("{rank} compute ");
            let compute = Compute::new(start.as_bytes(), Rank(rank)).unwrap();
            let expected = number.parse().ok().filter(|_| number.len() <= 8);
            let flops = |line: &str| compute.flops(format!("{line:32}").as_bytes().first_chunk()?);
            let line = start + &number + &ending;
            prop_assert_eq!(flops(&line), expected.map(|it| (line.len(), it)));
            prop_assert_eq!(flops(&format!("{} compute {number}\n", rank + 1)), None);
        }

        #[test]
        fn texts_are_equal_if_their_first_lines_are(
            lines in prop::array::uniform2("[ab]{0,2}|a{28}[ab]{0,2}"),
            rests in prop::array::uniform2("[ab\n]{32}"),
        ) {
            let text = |nth: usize| {
                let ahead = format!("{}\n{}", lines[nth], rests[nth]);
                Text::of(ahead.as_bytes().first_chunk().unwrap()).unwrap()
            };
            prop_assert_eq!(text(0).0.0 == text(1).0.0, lines[0] == lines[1]);
            prop_assert_eq!(text(0).1, lines[0].len() + 1);
        }
    }
}
