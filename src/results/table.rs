//! A plain table of typed columns. It is cheap to make and to store, so that Polars sees rows only in bulk.

use std::borrow::Cow;
use std::io;

use polars::prelude::{self as pl, IntoColumn};
use polars_arrow::array::{ArrayFromIter, BooleanArray, PrimitiveArray, Utf8ViewArray};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A text cell. Most are names that the program holds anyway.
type Text = Cow<'static, str>;

macro_rules! columns {
    ($($variant:ident($type:ty): $getter:ident, $chunked:ident, $array:ty, $view:ident, $own:expr, $borrow:expr;)+) => {
        /// The cells of a column; `None` is null.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub(crate) enum Column {
            $($variant(Vec<Option<$type>>),)+
        }

        $(impl Cell for $type {
            fn column(cells: impl Iterator<Item = Option<Self>>) -> Column {
                Column::$variant(cells.collect())
            }
        })+

        impl Column {
            fn len(&self) -> usize {
                match self {
                    $(Self::$variant(cells) => cells.len(),)+
                }
            }

            fn append(&mut self, more: Self) {
                match (self, more) {
                    $((Self::$variant(cells), Self::$variant(more)) => cells.extend(more),)+
                    _ => unreachable!("a column has one type in every run"),
                }
            }

            fn json(&self, row: usize) -> Value {
                match self {
                    $(Self::$variant(cells) => cells[row].clone().into(),)+
                }
            }

            fn to_polars(&self, name: &str) -> pl::Column {
                match self {
                    $(Self::$variant(cells) => {
                        // An Arrow array's builder is generic, and so is optimised with this crate. A column's is not.
                        let cells = cells.iter().map(|cell| cell.as_ref().map($borrow));
                        pl::$chunked::with_chunk(name.into(), <$array>::arr_from_iter(cells)).into_column()
                    })+
                }
            }

            fn from_polars(column: &pl::Column) -> Option<Self> {
                $(if let Some(cells) = column.$view() {
                    return Some(Self::$variant(cells.iter().map(|cell| cell.map($own)).collect()));
                })+
                None
            }
        }

        impl Table {
            $(pub(crate) fn $getter(&self, name: &str) -> io::Result<&[Option<$type>]> {
                match self.columns.iter().find(|(own, _)| own == name) {
                    Some((_, Column::$variant(cells))) => Ok(cells),
                    _ => Err(io::Error::other(format!("the column `{name}` is missing, or has another type"))),
                }
            })+
        }
    };
}

columns! {
    Id(u32): ids, UInt32Chunked, PrimitiveArray<u32>, try_u32, u32::from, u32::clone;
    Count(u64): counts, UInt64Chunked, PrimitiveArray<u64>, try_u64, u64::from, u64::clone;
    Real(f64): reals, Float64Chunked, PrimitiveArray<f64>, try_f64, f64::from, f64::clone;
    Flag(bool): flags, BooleanChunked, BooleanArray, try_bool, bool::from, bool::clone;
    Text(Text): texts, StringChunked, Utf8ViewArray, try_str, |text| Text::from(text.to_owned()), |text| &**text;
}

/// A type that a column can hold.
pub(crate) trait Cell: Sized {
    fn column(cells: impl Iterator<Item = Option<Self>>) -> Column;
}

impl<T: Cell> Cell for Option<T> {
    fn column(cells: impl Iterator<Item = Option<Self>>) -> Column {
        T::column(cells.map(Option::flatten))
    }
}

impl Cell for &'static str {
    fn column(cells: impl Iterator<Item = Option<Self>>) -> Column {
        Text::column(cells.map(|cell| cell.map(Text::from)))
    }
}

impl Cell for String {
    fn column(cells: impl Iterator<Item = Option<Self>>) -> Column {
        Text::column(cells.map(|cell| cell.map(Text::from)))
    }
}

/// A time goes into a table as nanoseconds.
impl Cell for tracewind_workload::Time {
    fn column(cells: impl Iterator<Item = Option<Self>>) -> Column {
        f64::column(cells.map(|cell| cell.map(Self::as_ns)))
    }
}

/// One of the result tables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    columns: Vec<(Text, Column)>,
}

/// Makes a [`Table`] with one row for each item of a slice: `table!(row in rows => "name": cell, ...)`.
macro_rules! table {
    ($row:pat in $rows:expr => $($name:literal: $cell:expr),+ $(,)?) => {{
        let mut table = $crate::results::Table::default();
        $(table.push($name, $rows.iter().map(|#[allow(unused_variables)] $row| $cell));)+
        table
    }};
}
pub(crate) use table;

impl Table {
    /// Adds a column at the right.
    pub(crate) fn push<T: Cell>(&mut self, name: impl Into<Text>, cells: impl Iterator<Item = T>) {
        self.columns.push((name.into(), T::column(cells.map(Some))));
    }

    /// Adds the columns of `other` at the right.
    pub(crate) fn beside(mut self, other: Self) -> Self {
        self.columns.extend(other.columns);
        self
    }

    /// Adds a first column that holds `value` in every row.
    pub(crate) fn keyed<T: Cell + Clone>(self, name: &'static str, value: T) -> Self {
        let mut key = Self::default();
        key.push(name, std::iter::repeat_n(value, self.height()));
        key.beside(self)
    }

    /// Adds the rows of a table that has the same columns.
    pub(crate) fn append(&mut self, more: Self) {
        if self.columns.is_empty() {
            *self = more;
        } else {
            self.columns.iter_mut().zip(more.columns).for_each(|(own, more)| own.1.append(more.1));
        }
    }

    /// The table with a quote before each text that a spreadsheet would take for a formula.
    pub(crate) fn without_formulas(mut self) -> Self {
        for (_, column) in &mut self.columns {
            let Column::Text(cells) = column else { continue };
            for text in cells.iter_mut().flatten() {
                if text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
                    text.to_mut().insert(0, '\'');
                }
            }
        }
        self
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.columns.first().map_or(0, |(_, column)| column.len())
    }

    /// Each row as a JSON object.
    pub fn to_json(&self) -> Vec<Map<String, Value>> {
        let row = |row| {
            self.columns.iter().map(|(name, cells)| (name.to_string(), cells.json(row))).collect()
        };
        (0..self.height()).map(row).collect()
    }

    /// The table as a Polars dataframe.
    pub fn to_frame(&self) -> pl::DataFrame {
        let columns = self.columns.iter().map(|(name, column)| column.to_polars(name)).collect();
        pl::DataFrame::new(self.height(), columns)
            .expect("columns have one length and distinct names")
    }

    /// Columns of other types, which a user may have added, are left out.
    pub(crate) fn from_frame(frame: &pl::DataFrame) -> Self {
        let column =
            |it: &pl::Column| Some((it.name().to_string().into(), Column::from_polars(it)?));
        Self { columns: frame.columns().iter().filter_map(column).collect() }
    }
}
