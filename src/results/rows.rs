//! Rows on their way into a dataframe.
//!
//! A study makes and saves a few small batches for every run. Each call into Polars costs more than
//! such a batch does, so they are plain vectors until they are needed, or are many.

use std::borrow::Cow;

use polars::prelude::{self as pl, DataFrame, IntoColumn};
use polars_arrow::array::{ArrayFromIter, BooleanArray, PrimitiveArray, Utf8ViewArray};
use serde::{Deserialize, Serialize};

/// A text cell. Most are names that the program holds anyway.
type Text = Cow<'static, str>;

macro_rules! columns {
    ($($variant:ident($type:ty): $chunked:ident, $array:ty, $borrow:expr;)+) => {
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

            fn to_polars(&self, name: &str) -> pl::Column {
                match self {
                    $(Self::$variant(cells) => {
                        // An Arrow array's builder is generic, and so is optimised with this crate. A column's is not.
                        let cells = cells.iter().map(|cell| cell.as_ref().map($borrow));
                        pl::$chunked::with_chunk(name.into(), <$array>::arr_from_iter(cells)).into_column()
                    })+
                }
            }
        }
    };
}

columns! {
    Id(u32): UInt32Chunked, PrimitiveArray<u32>, u32::clone;
    Count(u64): UInt64Chunked, PrimitiveArray<u64>, u64::clone;
    Real(f64): Float64Chunked, PrimitiveArray<f64>, f64::clone;
    Flag(bool): BooleanChunked, BooleanArray, bool::clone;
    Text(Text): StringChunked, Utf8ViewArray, |text| &**text;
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

/// Some rows of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rows {
    columns: Vec<(Text, Column)>,
}

/// Makes [`Rows`], one for each item of a slice: `table!(row in rows => "name": cell, ...)`.
macro_rules! table {
    ($row:pat in $rows:expr => $($name:literal: $cell:expr),+ $(,)?) => {{
        let mut table = $crate::results::Rows::default();
        $(table.push($name, $rows.iter().map(|#[allow(unused_variables)] $row| $cell));)+
        table
    }};
}
pub(crate) use table;

impl Rows {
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

    pub(crate) fn height(&self) -> usize {
        self.columns.first().map_or(0, |(_, column)| column.len())
    }

    pub(crate) fn to_frame(&self) -> DataFrame {
        let columns = self.columns.iter().map(|(name, column)| column.to_polars(name)).collect();
        DataFrame::new(self.height(), columns).expect("columns have one length and distinct names")
    }
}
