//! The module `tracewind._native`: the library's calls, for the Python package to wrap.
//!
//! Each function takes keyword arguments only. `tracewind/_native.pyi` has their types.

mod arguments;
mod arrow;
mod calls;
mod worker;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple};

use arguments::Arguments;

type Function = fn(&Arguments) -> PyResult<Py<PyAny>>;

const FUNCTIONS: [(&str, Function); 9] = [
    ("command", calls::command),
    ("curve", calls::curve),
    ("declare_host", calls::declare_host),
    ("inspect", calls::inspect),
    ("open", calls::open),
    ("replay", calls::replay),
    ("sensitivity", calls::sensitivity),
    ("study", calls::study),
    ("workload", calls::workload),
];

/// Makes a Python function of a closure.
fn function(
    py: Python,
    body: impl Fn(&Arguments) -> PyResult<Py<PyAny>> + Send + Sync + 'static,
) -> PyResult<Bound<PyCFunction>> {
    let call = move |positional: &Bound<PyTuple>, named: Option<&Bound<PyDict>>| {
        if !positional.is_empty() {
            return Err(PyTypeError::new_err("the function takes only keyword arguments"));
        }
        body(&Arguments(named.cloned().unwrap_or_else(|| PyDict::new(positional.py()))))
    };
    PyCFunction::new_closure(py, None, None, call)
}

/// What the interpreter calls when it imports the module.
#[unsafe(no_mangle)]
pub extern "C" fn PyInit__native() -> *mut ffi::PyObject {
    let definition = Box::leak(Box::new(ffi::PyModuleDef {
        m_base: ffi::PyModuleDef_HEAD_INIT,
        m_name: c"_native".as_ptr(),
        m_doc: std::ptr::null(),
        m_size: -1,
        m_methods: std::ptr::null_mut(),
        m_slots: std::ptr::null_mut(),
        m_traverse: None,
        m_clear: None,
        m_free: None,
    }));
    Python::attach(|py| {
        // SAFETY: the definition is never freed, and the call returns a new reference or sets an exception.
        let module = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyModule_Create(definition)) };
        let filled = module.and_then(|module| {
            module.setattr("__version__", env!("CARGO_PKG_VERSION"))?;
            for (name, body) in FUNCTIONS {
                module.setattr(name, function(py, body)?)?;
            }
            Ok(module.into_ptr())
        });
        filled.unwrap_or_else(|error| {
            error.restore(py);
            std::ptr::null_mut()
        })
    })
}

/// The library's error as the exception of its kind.
fn exception(error: tracewind::Error) -> PyErr {
    let class = match error.fault() {
        tracewind::Fault::System => "ComputerError",
        tracewind::Fault::Input => "InputError",
        tracewind::Fault::Stall => "StallError",
    };
    Python::attach(|py| {
        let made = py
            .import("tracewind._errors")
            .and_then(|it| it.call_method1(class, (error.to_string(),)));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}
