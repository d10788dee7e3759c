//! Reads the cells of a dataframe.

use polars::prelude::{AnyValue, Column, DataFrame, PolarsResult};
use serde_json::{Map, Value};

macro_rules! readers {
    ($($name:ident: $type:ty = $view:ident;)+) => {
        $(pub(crate) fn $name(frame: &DataFrame, name: &str) -> PolarsResult<Vec<Option<$type>>> {
            Ok(frame.column(name)?.$view()?.iter().collect())
        })+
    };
}

readers! {
    ids: u32 = u32;
    counts: u64 = u64;
    reals: f64 = f64;
    flags: bool = bool;
}

pub(crate) fn texts<'a>(frame: &'a DataFrame, name: &str) -> PolarsResult<Vec<Option<&'a str>>> {
    Ok(frame.column(name)?.str()?.iter().collect())
}

/// Each row as a JSON object. A cell of a type that results do not have, which a user may have added, is null.
pub fn json_rows(frame: &DataFrame) -> Vec<Map<String, Value>> {
    let cell = |column: &Column, row| match column.get(row) {
        Ok(AnyValue::UInt32(id)) => id.into(),
        Ok(AnyValue::UInt64(count)) => count.into(),
        Ok(AnyValue::Float64(real)) => real.into(),
        Ok(AnyValue::Boolean(flag)) => flag.into(),
        Ok(other) => other.get_str().into(),
        Err(_) => Value::Null,
    };
    let row =
        |row| frame.columns().iter().map(|it| (it.name().to_string(), cell(it, row))).collect();
    (0..frame.height()).map(row).collect()
}
