//! Input that is given as a dataframe, and the cells of its columns.

mod next_hops;
mod operations;
mod placement;

use polars::prelude::{Column, DataFrame, DataType, Series};
use polars_arrow::array::{PrimitiveArray, StaticArray, Utf8ViewArray};
use tracewind_workload::UnknownName;

pub(super) use next_hops::NextHops;
pub use operations::Operations;
pub(super) use placement::read_placement;

use crate::error::{Error, Result, refuse};

/// A dataframe, with what results and errors call it.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Its name.
    pub name: String,
    /// Its records.
    pub records: DataFrame,
}

impl Frame {
    /// Gives an error the place of the record with this index. Messages count records from 1, as they do in traces.
    pub(super) fn blame(&self, index: usize, error: Error) -> Error {
        error.within(&format!("{}, record {}", self.name, index + 1))
    }

    /// Calls `read` with the index of each record.
    fn for_each(&self, mut read: impl FnMut(usize) -> Result<()>) -> Result<()> {
        (0..self.records.height())
            .try_for_each(|it| read(it).map_err(|error| self.blame(it, error)))
    }

    /// Refuses a frame that is empty, or has a column that nothing would read.
    fn check(&self, known: &[&str]) -> Result<()> {
        let mut names = self.records.columns().iter().map(|column| column.name().as_str());
        if let Some(name) = names.find(|name| !known.contains(name)) {
            let unknown = UnknownName::new("column", name, known.iter().copied());
            return Err(Error::from(unknown).within(&self.name));
        }
        if self.records.height() == 0 {
            refuse!("{} has no record", self.name);
        }
        Ok(())
    }

    /// A column that has any value.
    fn column(&self, name: &str) -> Option<&Column> {
        self.records.column(name).ok().filter(|column| column.null_count() < column.len())
    }

    fn wrong_type(&self, name: &str, found: &DataType, wanted: &str) -> Error {
        Error::Invalid(format!("the column `{name}` holds {found}, and not {wanted}"))
            .within(&self.name)
    }

    fn integers(&self, name: &'static str) -> Result<Cells<PrimitiveArray<i64>>> {
        let series = self.column(name).map(Column::as_materialized_series);
        Ok(Cells { name, array: series.map(|it| self.whole(name, it)).transpose()? })
    }

    /// pandas keeps whole numbers as floats where some are missing.
    fn whole(&self, name: &str, series: &Series) -> Result<PrimitiveArray<i64>> {
        let wrong = || self.wrong_type(name, series.dtype(), "whole numbers of up to 63 bits");
        let reals =
            series.dtype().is_float().then(|| series.cast(&DataType::Float64).ok()).flatten();
        let is_whole = reals.as_ref().and_then(|it| it.f64().ok()).map_or_else(
            || series.dtype().is_integer(),
            |reals| reals.iter().flatten().all(|real| real.fract() == 0.0),
        );
        let cast = series.strict_cast(&DataType::Int64).ok().filter(|_| is_whole);
        let cast = cast.ok_or_else(wrong)?.rechunk();
        Ok(cast.i64().map_err(|_| wrong())?.downcast_as_array().clone())
    }

    fn reals(&self, name: &'static str) -> Result<Cells<PrimitiveArray<f64>>> {
        let read = |column: &Column| {
            let cast = column.cast(&DataType::Float64).ok();
            let cast = cast.filter(|_| column.dtype().is_primitive_numeric());
            cast.and_then(|it| Some(it.f64().ok()?.rechunk().downcast_as_array().clone()))
                .ok_or_else(|| self.wrong_type(name, column.dtype(), "numbers"))
        };
        Ok(Cells { name, array: self.column(name).map(read).transpose()? })
    }

    fn texts(&self, name: &'static str) -> Result<Cells<Utf8ViewArray>> {
        Ok(Cells { name, array: self.column(name).map(|it| self.as_text(it)).transpose()? })
    }

    pub(super) fn as_text(&self, column: &Column) -> Result<Utf8ViewArray> {
        let cast = column.cast(&DataType::String).ok();
        cast.and_then(|it| Some(it.str().ok()?.rechunk().downcast_as_array().clone()))
            .ok_or_else(|| self.wrong_type(column.name(), column.dtype(), "text"))
    }
}

/// The cells of a column. If the frame lacks it, all are empty.
struct Cells<A> {
    name: &'static str,
    array: Option<A>,
}

impl<A: StaticArray> Cells<A> {
    #[inline]
    fn get(&self, index: usize) -> Option<A::ValueT<'_>> {
        self.array.as_ref()?.get(index)
    }

    #[inline]
    fn required(&self, index: usize) -> Result<A::ValueT<'_>> {
        self.get(index).ok_or_else(|| self.missing())
    }

    #[cold]
    fn missing(&self) -> Error {
        Error::Invalid(format!("it needs a value for `{}`", self.name))
    }
}

impl Cells<PrimitiveArray<i64>> {
    /// A number from 0 to below `bound`.
    #[inline]
    fn below(&self, index: usize, bound: u32) -> Result<Option<u32>> {
        match self.get(index) {
            Some(number) if !(0..bound.into()).contains(&number) => {
                refuse!("`{}` is {number}, and has to be from 0 to {}", self.name, bound - 1)
            }
            number => Ok(number.map(|number| number as u32)),
        }
    }

    #[inline]
    fn required_below(&self, index: usize, bound: u32) -> Result<u32> {
        self.below(index, bound)?.ok_or_else(|| self.missing())
    }
}
