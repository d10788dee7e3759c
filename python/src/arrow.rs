//! Dataframes to and from Python, by Arrow's C stream interface. Their buffers are shared, not copied.

use std::ffi::CStr;

use polars_arrow::array::{Array, StructArray, new_empty_array};
use polars_arrow::datatypes::{ArrowDataType, Field};
use polars_arrow::ffi::{ArrowArrayStream, ArrowArrayStreamReader, export_iterator};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tracewind::Error;
use tracewind::polars::prelude::{CompatLevel, DataFrame, PolarsError, PolarsResult, Series};

use crate::exception;

const STREAM: &CStr = c"arrow_array_stream";

/// A capsule that holds the frame as a stream of one batch.
pub(crate) fn export(py: Python, frame: &DataFrame) -> PyResult<Py<PyAny>> {
    let arrays = frame.rechunk_to_arrow(CompatLevel::newest());
    let fields = frame.columns().iter().zip(&arrays);
    let fields =
        fields.map(|(it, array)| Field::new(it.name().clone(), array.dtype().clone(), true));
    let dtype = ArrowDataType::Struct(fields.collect());
    let batch = StructArray::new(dtype.clone(), frame.height(), arrays, None).boxed();
    let stream =
        export_iterator(Box::new([Ok(batch)].into_iter()), Field::new("".into(), dtype, false));
    Ok(PyCapsule::new_with_value(py, stream, STREAM)?.into_any().unbind())
}

/// The records of a Python dataframe.
pub(crate) fn import(frame: &Bound<PyAny>) -> PyResult<DataFrame> {
    let capsule = frame.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(STREAM))?.cast::<ArrowArrayStream>();
    // SAFETY: a capsule of this name holds a stream, which its consumer takes by leaving a released one.
    let stream = unsafe { pointer.replace(ArrowArrayStream::empty()) };
    read(stream).map_err(|error| exception(Error::Invalid(format!("cannot read a frame: {error}"))))
}

fn read(mut stream: ArrowArrayStream) -> PolarsResult<DataFrame> {
    let no_table = || PolarsError::SchemaMismatch("it is not a table".into());
    // SAFETY: the stream comes from Polars, which keeps to the interface.
    let mut reader = unsafe { ArrowArrayStreamReader::try_new(&mut stream) }?;
    let ArrowDataType::Struct(fields) = reader.field().dtype.clone() else {
        return Err(no_table());
    };
    let mut chunks: Vec<Vec<Box<dyn Array>>> = vec![Vec::new(); fields.len()];
    let mut height = 0;
    // SAFETY: as above.
    while let Some(batch) = unsafe { reader.next() }.transpose()? {
        let batch: &StructArray = batch.as_any().downcast_ref().ok_or_else(no_table)?;
        chunks.iter_mut().zip(batch.values()).for_each(|(own, array)| own.push(array.clone()));
        height += batch.len();
    }
    let columns = fields.into_iter().zip(chunks).map(|(field, mut chunks)| {
        chunks.extend(chunks.is_empty().then(|| new_empty_array(field.dtype)));
        Series::from_arrow_chunks(field.name, chunks).map(Into::into)
    });
    DataFrame::new(height, columns.collect::<PolarsResult<_>>()?)
}
