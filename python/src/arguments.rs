//! Turns what the Python package passes into the library's types.

use std::ffi::CStr;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyString};
use tracewind::workload::Workload;
use tracewind::{Error, Frame, Grid, JobSpec, MachineSpec, Output, Value, split_list};

use crate::{arrow, exception};

/// The name of a capsule that holds an `Arc<Workload>`.
pub(crate) const WORKLOAD: &CStr = c"tracewind.workload";

/// A call's keyword arguments, or a dict within them. One that is missing is `None`.
pub(crate) struct Arguments<'py>(pub(crate) Bound<'py, PyDict>);

impl<'py> Arguments<'py> {
    pub(crate) fn py(&self) -> Python<'py> {
        self.0.py()
    }

    pub(crate) fn item(&self, name: &str) -> PyResult<Bound<'py, PyAny>> {
        Ok(self.0.get_item(name)?.unwrap_or_else(|| self.py().None().into_bound(self.py())))
    }

    pub(crate) fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        let value = self.item(name)?.extract::<T>().map_err(Into::<PyErr>::into);
        value.map_err(|error| refusal(name, error.value(self.py())))
    }

    /// A value with a unit, such as a time.
    pub(crate) fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        let text = self.get::<Option<String>>(name)?;
        text.map(|text| text.parse().map_err(|error| refusal(name, error))).transpose()
    }

    fn nested(item: Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(Self(item.cast_into()?))
    }

    pub(crate) fn output(&self) -> PyResult<Option<Output>> {
        let force = self.get("force")?;
        Ok(self.get::<Option<PathBuf>>("out")?.map(|folder| Output { folder, force }))
    }

    pub(crate) fn frame(&self, key: &str) -> PyResult<Frame> {
        Ok(Frame { name: self.get("name")?, records: arrow::import(&self.item(key)?)? })
    }

    /// A text is a list as on the command line.
    pub(crate) fn grid(&self) -> PyResult<Grid> {
        let mut grid = Grid::default();
        for (key, values) in self.get::<Vec<(String, Bound<PyAny>)>>("grid")? {
            let varied = match values.extract::<String>() {
                Ok(list) => grid.vary(&key, split_list(&key, &list)),
                Err(_) => {
                    let values = values.try_iter()?.map(|value| Self::value(value?));
                    grid.vary_with(&key, &values.collect::<PyResult<Vec<_>>>()?)
                }
            };
            varied.map_err(exception)?;
        }
        Ok(grid)
    }

    fn value(item: Bound<'py, PyAny>) -> PyResult<Value> {
        if item.is_instance_of::<PyString>() {
            return item.extract().map(Value::Text);
        }
        let given = Self::nested(item)?;
        if given.0.contains("frame")? {
            return given.frame("frame").map(Value::Frame);
        }
        let settings = given.get::<Vec<(String, Bound<PyAny>)>>("settings")?.into_iter();
        let settings = settings.map(|(key, value)| Ok((key, Self::value(value)?)));
        Ok(Value::Machine(Box::new(MachineSpec {
            name: given.get("name")?,
            settings: settings.collect::<PyResult<_>>()?,
            edges: given.0.contains("edges")?.then(|| given.frame("edges")).transpose()?,
            hosts: given.get("hosts")?,
        })))
    }

    pub(crate) fn jobs(&self) -> PyResult<Vec<JobSpec>> {
        self.item("jobs")?.try_iter()?.map(|job| Self::nested(job?)?.job()).collect()
    }

    fn job(&self) -> PyResult<JobSpec> {
        let name: String = self.get("name")?;
        let mut job = match self.item("built")?.cast_into::<PyCapsule>() {
            Ok(capsule) => {
                let pointer = capsule.pointer_checked(Some(WORKLOAD))?.cast::<Arc<Workload>>();
                // SAFETY: only `calls::workload` makes a capsule of this name, and the capsule is alive.
                JobSpec::built(&name, unsafe { pointer.as_ref() }.clone())
            }
            Err(_) => name.parse().map_err(exception)?,
        };
        for (key, value) in self.get::<Vec<(String, Bound<PyAny>)>>("options")? {
            job = match Self::value(value)? {
                Value::Text(text) => job.with(&key, &text),
                Value::Frame(frame) if key == "placement" => job.placed(&frame),
                _ => return Err(refusal(&key, "it takes a text or a number")),
            }
            .map_err(exception)?;
        }
        Ok(job)
    }
}

fn refusal(argument: &str, cause: impl Display) -> PyErr {
    exception(Error::Invalid(format!("{argument}: {cause}")))
}
