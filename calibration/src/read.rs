//! Finds the tables in a job's output, among whatever else it has printed.

mod imb;
mod nccl;
mod osu;
mod own;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use regex::Regex;
use tracewind_workload::{Bytes, Time};

use crate::{Benchmark, Measurements, ReadError, Setup, Table};

const MOST_TABLES: usize = 4096;
const MOST_SIZES: usize = 512;
/// The largest factor from one size to the next that is taken on trust.
const LONGEST_STEP: u64 = 16;
const MOST_RANKS: u32 = 1 << 20;
const LARGEST_WINDOW: u32 = 4096;
/// The longest that a launcher's tag is, in bytes.
const LONGEST_TAG: usize = 200;
/// The seconds that one step can take.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 1e-9..=1e4;

/// What the figures of a table are.
#[derive(Clone, Copy)]
enum Unit {
    Microseconds,
    /// Of 10⁶ bytes.
    MegabytesPerSecond,
    MessagesPerSecond,
}

/// What a table's first lines say.
#[derive(Clone, Copy)]
struct Heading {
    benchmark: Benchmark,
    ranks: Option<u32>,
    /// The job's other ranks.
    waiting: u32,
    /// The column of the figures, if it is known yet. The sizes are column 0.
    column: Option<usize>,
    unit: Unit,
    is_on_gpus: bool,
    /// Whether the sizes can come in any order, since a user may list them.
    is_unsorted: bool,
}

/// The table that is being read.
struct Open {
    title: String,
    line: usize,
    /// What the launcher puts before each line.
    tag: Option<Regex>,
    heading: Heading,
    times: BTreeMap<Bytes, Time>,
    /// The line of its latest row, and the words there.
    latest: usize,
    columns: usize,
}

impl Open {
    /// Whether a line of figures that comes after other lines is one of its rows. Those may be another program's.
    fn is_continued_by(&self, size: u64, columns: usize) -> bool {
        let mut sizes = self.times.keys().map(|size| size.0);
        let (Some(last), before) = (sizes.next_back(), sizes.next_back()) else { return true };
        let is_multiple =
            size > last && size <= LONGEST_STEP * last.max(1) && size.is_multiple_of(last.max(1));
        let is_again = self.times.keys().next() == Some(&Bytes(size));
        let is_next = before.is_none_or(|before| size == 2 * last - before);
        columns == self.columns && (is_multiple || is_again || is_next)
    }
}

struct Reader<'a> {
    into: &'a mut Measurements,
    name: &'a str,
    setup: Setup,
    line: usize,
    open: Option<Open>,
    titles: usize,
    /// Whether the line is the last, and has no end.
    is_cut_off: bool,
}

impl Measurements {
    /// Adds the tables in the output of the OSU benchmarks, of IMB, of nccl-tests, or of Tracewind's measuring program.
    pub fn read(&mut self, name: &str, text: &str, setup: Setup) -> Result<(), ReadError> {
        let earlier_tests = self.nccl.len();
        let mut reader =
            Reader { into: self, name, setup, line: 0, open: None, titles: 0, is_cut_off: false };
        let mut test = nccl::Test::default();
        for line in text.split_inclusive('\n') {
            reader.line += 1;
            reader.is_cut_off = !line.ends_with('\n');
            let place = reader.line;
            let blame = |cause| ReadError::Line { name: name.to_owned(), line: place, cause };
            if line.contains(nccl::MARK) {
                reader.close();
                reader.titles += 1;
            }
            test.read(reader.into, name, (place, line)).map_err(blame)?;
            reader.read_line(line.trim_end()).map_err(blame)?;
        }
        reader.close();
        test.close(reader.into, name);
        if reader.into.nccl.len() > earlier_tests && setup != Setup::default() {
            let remark = "nccl-tests lists its own ranks and hosts, so the options do not count for its tables";
            reader.into.remarks.push(format!("{name}: {remark}"));
        }
        if reader.titles == 0 { Err(ReadError::NoTable(name.to_owned())) } else { Ok(()) }
    }
}

impl Reader<'_> {
    fn read_line(&mut self, line: &str) -> Result<(), String> {
        if self.into.tables.len() + self.into.on_gpus.len() + self.into.remarks.len() > MOST_TABLES
        {
            return Err(format!("there are more than {MOST_TABLES} tables and faulty rows"));
        }
        if let Some((_, report)) = line.split_once(own::MARK) {
            self.titles += 1;
            return own::read(self.into, self.name, report, self.setup);
        }
        let (before, comment) = line.split_once('#').unwrap_or((line, ""));
        let comment = comment.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some(heading) = osu::title(&comment).or_else(|| imb::title(&comment)) {
            self.begin(before, comment, heading);
            return Ok(());
        }
        let Some(open) = &self.open else { return Ok(()) };
        let tagged = open.tag.as_ref().and_then(|tag| tag.find(before));
        let row = before[tagged.map_or(0, |tag| tag.end())..].trim();
        if row.is_empty() { self.read_comment(&comment) } else { self.read_row(row) }
    }

    /// `heading` is `None` for a benchmark that is not replayed.
    fn begin(&mut self, tag: &str, title: String, heading: Option<Heading>) {
        self.close();
        self.titles += 1;
        let Some(heading) = heading else {
            return self.remark(self.line, format!("`{title:.80}` is not one that is fitted"));
        };
        let (line, times) = (self.line, BTreeMap::new());
        let tag = tag_pattern(tag);
        self.open = Some(Open { title, line, tag, heading, times, latest: line, columns: 0 });
    }

    fn read_comment(&mut self, comment: &str) -> Result<(), String> {
        // OSU goes through the sizes again for each datatype.
        if comment.starts_with("Size") {
            self.save_rows();
        }
        let Some(open) = self.open.as_mut().filter(|open| open.times.is_empty()) else {
            return Ok(());
        };
        osu::amend(&mut open.heading, comment)?;
        imb::amend(&mut open.heading, comment)
    }

    fn read_row(&mut self, row: &str) -> Result<(), String> {
        let Some(open) = &mut self.open else { return Ok(()) };
        let words: Vec<_> = row.split_whitespace().collect();
        if let Ok(size) = words[0].parse() {
            if self.line > open.latest + 1 && !open.is_continued_by(size, words.len()) {
                self.remark(
                    self.line,
                    format!("`{row:.60}` does not continue the table, and is left out"),
                );
                return Ok(());
            }
            open.latest = self.line;
            open.columns = words.len();
        }
        let Open { heading, times, .. } = open;
        let (Ok(size), Some(column)) = (words[0].parse::<u64>(), heading.column) else {
            // A size with a thousands separator, or a row with others than spaces between its figures.
            let is_figures = row.chars().all(|it| !it.is_alphabetic() && !"/:-+=".contains(it));
            let is_several = row.contains([' ', '\t', ',', ';']);
            let is_host = words[0].trim_end_matches([',', ';']).parse::<Ipv4Addr>().is_ok();
            if is_figures
                && is_several
                && !is_host
                && row.starts_with(|it: char| it.is_ascii_digit())
            {
                return Err(format!("`{row:.80}` is not a row as the benchmark prints it"));
            }
            return Ok(());
        };
        // IMB leaves out the work for empty messages, but in its ping-pong.
        if size == 0 && heading.benchmark != Benchmark::PingPong {
            return Ok(());
        }
        if words.contains(&"Fail") {
            return Err("the benchmark's own validation has failed".to_owned());
        }
        let is_figure = |word: &&str| word.starts_with(|it: char| it.is_ascii_digit() || it == '-');
        let is_row = words.len() > column && words[..=column].iter().all(is_figure);
        // Times and rates have decimals, so the job was stopped while it printed this one.
        let is_cut = self.is_cut_off && words.len() == column + 1 && !words[column].contains('.');
        let figure = (is_row && !is_cut).then(|| words[column]).map(|word| {
            word.parse::<f64>().map_err(|_| format!("`{word:.40}` is not a number such as `1.25`"))
        });
        let Some(figure) = figure.transpose()?.filter(|&figure| figure != 0.0) else {
            self.remark(self.line, format!("`{row:.60}` has no figure, and is left out"));
            return Ok(());
        };
        let is_misplaced = !heading.is_unsorted || times.contains_key(&Bytes(size));
        if let Some((last, _)) = times.last_key_value().filter(|it| it.0.0 >= size && is_misplaced)
        {
            return Err(format!(
                "the size {size} follows {}; each run needs its own heading, and output of its own",
                last.0
            ));
        }
        let messages = heading.benchmark.streamed(heading.ranks.unwrap_or(2)).unwrap_or(1) as f64;
        let seconds = match heading.unit {
            Unit::Microseconds => figure * 1e-6,
            Unit::MegabytesPerSecond => messages * size as f64 / (figure * 1e6),
            Unit::MessagesPerSecond => messages / figure,
        };
        insert(times, size, seconds)
    }

    /// Keeps the rows so far as a table.
    fn save_rows(&mut self) {
        let Some(Open { heading, times, .. }) = &mut self.open else { return };
        if times.is_empty() {
            return;
        }
        let ranks = heading.ranks.or(self.setup.ranks);
        let all = ranks.map(|ranks| self.setup.ranks.unwrap_or(0).max(ranks + heading.waiting));
        let tables =
            if heading.is_on_gpus { &mut self.into.on_gpus } else { &mut self.into.tables };
        tables.push(Table {
            source: self.name.to_owned(),
            benchmark: heading.benchmark,
            ranks,
            setup: Setup { ranks: all, ..self.setup },
            times: std::mem::take(times),
        });
    }

    fn close(&mut self) {
        if let Some(open) = self.open.as_ref().filter(|open| open.times.is_empty()) {
            self.remark(open.line, format!("`{:.80}` has no rows", open.title));
        }
        self.save_rows();
        self.open = None;
    }

    fn remark(&mut self, line: usize, text: String) {
        self.into.remarks.push(format!("{}:{line}: {text}", self.name));
    }
}

/// What matches a launcher's `tag` on other lines too, where its rank or its time of day differs.
fn tag_pattern(tag: &str) -> Option<Regex> {
    let tag = Some(tag.trim()).filter(|tag| (1..=LONGEST_TAG).contains(&tag.len()))?;
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s*[0-9]+"));
    let parts: Vec<_> = NUMBER.split(tag).map(regex::escape).collect();
    Regex::new(&format!(r"^\s*{}", parts.join(NUMBER.as_str()))).ok()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn insert(times: &mut BTreeMap<Bytes, Time>, size: u64, seconds: f64) -> Result<(), String> {
    if size > Bytes::LIMIT.0 {
        return Err(format!("a message can have at most {}", Bytes::LIMIT));
    }
    if !PLAUSIBLE.contains(&seconds) {
        return Err(format!("{seconds:e} s is no time that a benchmark can have measured"));
    }
    if times.len() == MOST_SIZES {
        return Err(format!("a table can have at most {MOST_SIZES} sizes"));
    }
    times.insert(Bytes(size), Time((seconds * 1e12).round() as u64));
    Ok(())
}

/// The whole number that follows `label` in a comment, if that has the label.
fn count_after(comment: &str, label: &str, most: u32) -> Result<Option<u32>, String> {
    let Some((_, rest)) = comment.split_once(label) else { return Ok(None) };
    let digits = rest.trim_start().split(|it: char| !it.is_ascii_digit()).next();
    match digits.and_then(|digits| digits.parse().ok()).filter(|it| (1..=most).contains(it)) {
        None => Err(format!("`{label}` must be followed by a number from 1 to {most}")),
        count => Ok(count),
    }
}
