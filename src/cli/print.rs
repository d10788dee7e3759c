//! Results go to standard output and all else to standard error, as plain text.

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{CellAlignment, presets};
use serde_json::{Map, Value};
use tracewind::workload::Time;
use tracewind::{Error, Result};

/// A row of a result table.
pub(super) type Row = Map<String, Value>;

/// The text with the control characters that a name may hold spelt out, as JSON spells them.
pub(super) fn harmless(text: impl Display) -> String {
    let mut shown = String::new();
    for letter in text.to_string().chars() {
        match letter {
            '\n' | '\t' => shown.push(letter),
            _ if letter.is_control() => shown += &format!("\\u{:04x}", u32::from(letter)),
            _ => shown.push(letter),
        }
    }
    shown
}

/// Prints a result. A reader such as `head` may leave early, and the exit code still tells how the work went.
pub(super) fn out(text: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{}", harmless(text)) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Write("the output".into(), error))
        }
        _ => Ok(()),
    }
}

pub(super) fn json(value: impl Into<Value>) -> Result<()> {
    out(format_args!("{:#}", value.into()))
}

/// Prints progress or a warning. It is no reason to stop that nobody listens.
pub(super) fn note(text: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{}", harmless(text));
}

/// Lines up rows. The first `words` columns hold words and go to the left; the others hold numbers.
pub(super) fn columns(words: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(presets::NOTHING).force_no_tty().add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        column.set_cell_alignment(if index < words {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}

/// A column's heading, and how a row fills it.
pub(super) type Column<'a> = (&'a str, &'a dyn Fn(&Row) -> String);

/// A table with headings. A column that is empty in every row is left out.
pub(super) fn table(words: usize, rows: &[Row], wanted: &[Column]) -> String {
    let shown: Vec<_> =
        wanted.iter().filter(|(_, cell)| rows.iter().any(|row| !cell(row).is_empty())).collect();
    let headings = shown.iter().map(|(heading, _)| (*heading).to_owned()).collect();
    let cells = rows.iter().map(|row| shown.iter().map(|(_, cell)| cell(row)).collect());
    columns(words, std::iter::once(headings).chain(cells))
}

// Each of these gives an empty text for null.

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => harmless(text).replace('\n', "\\n").replace('\t', "\\t"),
        value => value.to_string(),
    }
}

pub(super) fn time(ns: &Value) -> String {
    ns.as_f64().map(|ns| format!("{:.3}", Time::from_ns(1).scaled(ns))).unwrap_or_default()
}

pub(super) fn percent(share: &Value) -> String {
    share.as_f64().map(|share| format!("{:.1}%", share * 100.0)).unwrap_or_default()
}

pub(super) fn decimal(number: &Value) -> String {
    number.as_f64().map(|number| format!("{number:.3}")).unwrap_or_default()
}

pub(super) fn size(bytes: &Value) -> String {
    bytes.as_u64().map(|bytes| indicatif::HumanBytes(bytes).to_string()).unwrap_or_default()
}

pub(super) fn count(number: &Value) -> String {
    number.as_u64().map(|number| indicatif::HumanCount(number).to_string()).unwrap_or_default()
}
