//! TOML in which every value knows its line, and keys keep their order.

use std::path::Path;

use toml::de::{DeTable, DeValue};
use tracewind_workload::UnknownName;

use super::text::read_text;
use crate::error::{Error, Place, Result};

/// A value of a TOML file, with the key that leads to it.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) key: String,
    pub(crate) place: Place,
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    Text(String),
    List(Vec<Item>),
    Table(Vec<Item>),
}

/// The file's outermost table.
pub(crate) fn read_document(path: &Path) -> Result<Item> {
    parse_document(path, &read_text(path)?)
}

/// The same for a file that has been read.
pub(super) fn parse_document(path: &Path, text: &str) -> Result<Item> {
    let breaks: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let file = path.into();
    let place = |offset: usize| Place {
        file: Clone::clone(&file),
        line: 1 + breaks.partition_point(|&end| end < offset),
    };
    let table = DeTable::parse(text).map_err(|error| {
        let place = place(error.span().map_or(0, |span| span.start));
        let line = text.lines().nth(place.line - 1).unwrap_or_default().trim();
        let line: String = line.chars().take(80).collect();
        let cause = format!("not valid TOML in `{}`: {}", line.escape_debug(), error.message());
        Error::Invalid(cause.replace("\\\"", "\"")).at(Some(&place))
    })?;
    Ok(Item::new("", 0, &DeValue::Table(table.into_inner()), &place))
}

impl Item {
    fn new(key: &str, offset: usize, value: &DeValue, place: &dyn Fn(usize) -> Place) -> Self {
        let value = match value {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(number) => Value::Text(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_string(), |number| number.to_string()),
            ),
            DeValue::Float(number) => Value::Text(number.to_string()),
            DeValue::Boolean(flag) => Value::Text(flag.to_string()),
            DeValue::Datetime(date) => Value::Text(date.to_string()),
            DeValue::Array(items) => Value::List(
                items
                    .iter()
                    .map(|it| Self::new(key, it.span().start, it.get_ref(), place))
                    .collect(),
            ),
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                let items = entries.into_iter().map(|(key, value)| {
                    Self::new(key.get_ref(), key.span().start, value.get_ref(), place)
                });
                Value::Table(items.collect())
            }
        };
        Self { key: key.to_owned(), place: place(offset), value }
    }

    /// The folder to which the file's paths are relative.
    pub(crate) fn folder(&self) -> &Path {
        self.place.file.parent().unwrap_or(Path::new(""))
    }

    /// Gives an error this item's line.
    pub(crate) fn blame<T>(&self, result: Result<T, impl Into<Error>>) -> Result<T> {
        result.map_err(|error| error.into().at(Some(&self.place)))
    }

    /// Refuses the item: it should have been `expected`.
    pub(crate) fn expected(&self, expected: &str) -> Error {
        Error::Invalid(format!("`{}` must be {expected}", self.key)).at(Some(&self.place))
    }

    /// Refuses the item's key, which is none of `valid`.
    pub(crate) fn unknown(&self, valid: &[&str]) -> Error {
        Error::from(UnknownName::new("key", &self.key, valid.iter().copied())).at(Some(&self.place))
    }

    /// A single value: a string, a number or a boolean.
    pub(crate) fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.expected("a single value")),
        }
    }

    /// A single value of some type, which `expected` describes.
    pub(crate) fn parse<T: std::str::FromStr>(&self, expected: &str) -> Result<T> {
        self.text()?.parse().map_err(|_| self.expected(expected))
    }

    /// The value as a setting takes it, which may be a list.
    pub(crate) fn setting(&self) -> Result<String> {
        match &self.value {
            Value::List(items) => {
                let items: Result<Vec<_>> = items.iter().map(Self::text).collect();
                Ok(format!("[{}]", items?.join(", ")))
            }
            _ => self.text().map(str::to_owned),
        }
    }

    /// The items of a list; anything else is a list of one.
    pub(crate) fn list(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The entries of a table.
    pub(crate) fn entries(&self) -> Result<&[Self]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.expected("a table")),
        }
    }

    /// The entries of a table and of the tables in it, under dotted keys.
    pub(crate) fn flattened(&self) -> Result<Vec<Self>> {
        let mut flat = Vec::new();
        for entry in self.entries()? {
            match entry.flattened() {
                Ok(inner) => flat.extend(inner.into_iter().map(|mut item| {
                    item.key = format!("{}.{}", entry.key, item.key);
                    item
                })),
                Err(_) => flat.push(entry.clone()),
            }
        }
        Ok(flat)
    }
}
