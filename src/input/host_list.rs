//! Slurm's host lists, such as `r[1-2]n[01-16],login`.

use crate::error::{Error, Result, refuse};

/// The most hosts of a list, which is the most nodes of a machine.
pub(super) const MAX_HOSTS: usize = 1 << 22;
const MAX_NAME_BYTES: usize = 255;

/// The hosts in order, with repeats. There may be at most `room` of them.
pub(super) fn expand(list: &str, room: usize) -> Result<Vec<String>> {
    let mut is_within = false;
    let items = list.split(|letter: char| {
        is_within = (is_within || letter == '[') && letter != ']';
        !is_within && (letter == ',' || letter.is_whitespace())
    });
    let patterns = items.filter(|item| !item.is_empty()).map(|item| {
        let shown: String = item.chars().take(60).collect();
        Pattern::new(item).map_err(|error| error.within(&format!("host list `{shown}`")))
    });
    let patterns = patterns.collect::<Result<Vec<_>>>()?;
    if patterns.iter().map(Pattern::count).fold(0, u64::saturating_add) > room as u64 {
        refuse!("the host lists name more than {MAX_HOSTS} hosts, which is the limit");
    }
    Ok(patterns.iter().flat_map(Pattern::hosts).collect())
}

/// Numbers from `first` to `last`, padded with zeros to `width`.
struct Span {
    first: u64,
    last: u64,
    width: usize,
}

impl Span {
    fn new(text: &str) -> Result<Self> {
        let (low, high) = text.split_once('-').unwrap_or((text, text));
        let number = |digits: &str| {
            let is_plain = digits.len() <= 18 && digits.bytes().all(|it| it.is_ascii_digit());
            digits.parse().ok().filter(|_| is_plain)
        };
        match number(low).zip(number(high)) {
            Some((first, last)) if first <= last => Ok(Self { first, last, width: low.len() }),
            Some(_) => refuse!("the range `{text}` runs backwards"),
            None => refuse!("brackets hold numbers and ranges, such as `[1,4-7]`"),
        }
    }
}

/// Texts, each with the bracket after it, and the text after the last.
struct Pattern<'a> {
    parts: Vec<(&'a str, Vec<Span>)>,
    tail: &'a str,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a str) -> Result<Self> {
        let (mut parts, mut tail) = (Vec::new(), text);
        while let Some((prefix, rest)) = tail.split_once('[') {
            let (spans, rest) =
                rest.split_once(']').ok_or_else(|| Error::Invalid("a `[` is not closed".into()))?;
            parts.push((prefix, spans.split(',').map(Span::new).collect::<Result<Vec<_>>>()?));
            tail = rest;
        }
        let texts = parts.iter().map(|part| part.0).chain([tail]);
        if texts.clone().any(|text| text.contains(']')) {
            refuse!("a `]` has no `[`");
        }
        if texts.map(str::len).sum::<usize>() + parts.len() > MAX_NAME_BYTES {
            refuse!("a host's name has at most {MAX_NAME_BYTES} bytes");
        }
        Ok(Self { parts, tail })
    }

    fn count(&self) -> u64 {
        let length = |spans: &[Span]| {
            spans.iter().map(|span| span.last - span.first + 1).fold(0, u64::saturating_add)
        };
        self.parts.iter().map(|part| length(&part.1)).fold(1, u64::saturating_mul)
    }

    /// As in Slurm the last bracket counts fastest, and then come the first, the second and so on.
    fn hosts(&self) -> impl Iterator<Item = String> {
        let numbers = |spans: &[Span]| -> Vec<String> {
            let padded = |&Span { first, last, width }| {
                (first..=last).map(move |number| format!("{number:0width$}"))
            };
            spans.iter().flat_map(padded).collect()
        };
        let numbers: Vec<_> = self.parts.iter().map(|part| numbers(&part.1)).collect();
        (0..self.count() as usize).map(move |host| {
            let fastest = numbers.last().map_or(1, Vec::len);
            let (mut name, mut rest) = (String::new(), host / fastest);
            for (bracket, ((prefix, _), own)) in self.parts.iter().zip(&numbers).enumerate() {
                let position = if bracket + 1 == numbers.len() { host } else { rest };
                name.extend([*prefix, &own[position % own.len()]]);
                rest /= own.len();
            }
            name + self.tail
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answers are those of Slurm 22.05, except that it refuses text after the last bracket.
    #[test]
    fn lists_expand_as_in_slurm() {
        for (list, hosts) in [
            ("n[3,1-2],m7", "n3 n1 n2 m7"),
            ("a1 a2,,a3", "a1 a2 a3"),
            ("n[08-11],n[8-10]", "n08 n09 n10 n11 n8 n9 n10"),
            ("n[001-2],n[1-002]", "n001 n002 n1 n2"),
            ("n[01,1,001]", "n01 n1 n001"),
            ("r[1-2]n[01-02]", "r1n01 r1n02 r2n01 r2n02"),
            ("r[1-2]c[1-2]n[1-2]", "r1c1n1 r1c1n2 r2c1n1 r2c1n2 r1c2n1 r1c2n2 r2c2n1 r2c2n2"),
            ("n[1-2]-ib", "n1-ib n2-ib"),
        ] {
            assert_eq!(expand(list, MAX_HOSTS).unwrap().join(" "), hosts);
        }
        for list in
            ["n[3-1]", "n[]", "n[a-c]", "n[1-5:2]", "n[1-2,]", "n[1-2", "n1]", "n[0-9999]m[0-9999]"]
        {
            assert!(expand(list, MAX_HOSTS).is_err(), "{list}");
        }
    }
}
