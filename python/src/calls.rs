//! The module's functions.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use tracewind::{
    Curve, Embedder, Event, Execution, Inspection, Operations, Output, Sensitivity, Study, Tables,
    report_page,
};

use crate::arguments::WORKLOAD;
use crate::{Arguments, arrow, exception, function, worker};

pub(crate) fn declare_host(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    Embedder { library: arguments.get("library")?, command: arguments.get("command")? }.declare();
    Ok(arguments.py().None())
}

pub(crate) fn command(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    let (py, words) = (arguments.py(), arguments.get::<Vec<OsString>>("words")?);
    py.detach(|| tracewind::command(words)).into_py_any(py)
}

pub(crate) fn workload(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    let operations = Operations {
        frame: arguments.frame("frame")?,
        ranks: arguments.get("ranks")?,
        communicators: arguments.get("communicators")?,
    };
    let workload = worker::run(arguments, move |_, _| operations.build())?;
    let (py, ranks) = (arguments.py(), workload.ranks());
    (PyCapsule::new_with_value(py, Arc::new(workload), WORKLOAD)?, ranks).into_py_any(py)
}

/// `run`, or `compare` if the grid may have lists.
pub(crate) fn replay(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    let mut study = Study::of_jobs(arguments.jobs()?);
    study.grid = arguments.grid()?;
    if arguments.get("single")? {
        study.grid.check_single().map_err(exception)?;
    }
    if let Some(baseline) = arguments.get::<Option<String>>("baseline")? {
        study = study.against(&baseline);
    }
    carry_out(study, false, arguments)
}

pub(crate) fn study(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    let mut study = Study::from_file(arguments.get::<PathBuf>("file")?).map_err(exception)?;
    study.slurm.tasks = arguments.get::<Option<_>>("tasks")?.or(study.slurm.tasks);
    study.slurm.options.extend(arguments.get::<Vec<String>>("sbatch")?);
    carry_out(study, arguments.get("on_slurm")?, arguments)
}

fn carry_out(mut study: Study, on_slurm: bool, arguments: &Arguments) -> PyResult<Py<PyAny>> {
    study.seeds = arguments.get::<Option<NonZeroU32>>("seeds")?.unwrap_or(study.seeds);
    let execution = Execution {
        threads: arguments.get("threads")?,
        memory: arguments.parsed("memory")?,
        output: arguments.output()?,
        messages: arguments.get("messages")?,
        on_slurm,
        ..Execution::default()
    };
    let (results, tables) = worker::run(arguments, move |interrupt, listener| {
        execution.output.iter().try_for_each(|output| study.check_output(output))?;
        let plan = study.plan(listener)?;
        plan.notes().iter().for_each(|note| listener(Event::Note(note)));
        plan.tabulate(&Execution { interrupt: interrupt.clone(), ..execution }, listener)
    })?;
    let failures = results.failures.iter().map(|(run, failure)| format!("run {run}: {failure}"));
    described(arguments.py(), tables, failures.collect())
}

pub(crate) fn curve(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    let curve = Curve {
        pattern: arguments.get("pattern")?,
        grid: arguments.grid()?,
        loads: arguments.get("loads")?,
        nodes: arguments.get("nodes")?,
        warm_up: arguments.parsed("warm_up")?,
        measure: arguments.parsed("measure")?,
        saturation: arguments.get("saturation")?,
    };
    let (threads, output) = (arguments.get("threads")?, arguments.output()?);
    let tables = worker::run(arguments, move |interrupt, listener| {
        let curves = curve.run_until(interrupt, threads, output.as_ref(), listener)?;
        curves.notes.iter().for_each(|note| listener(Event::Note(note)));
        Ok(curve.tables(&curves))
    })?;
    described(arguments.py(), tables, Vec::new())
}

pub(crate) fn sensitivity(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    let mut study = Study::of_jobs(arguments.jobs()?);
    study.grid = arguments.grid()?;
    let (threads, output) = (arguments.get("threads")?, arguments.output()?);
    let tables = worker::run(arguments, move |interrupt, listener| {
        let sensitivity = Sensitivity { threads, output, interrupt: interrupt.clone() };
        let found = sensitivity.run(&study, listener)?;
        found.notes.iter().for_each(|note| listener(Event::Note(note)));
        Ok(found.tables(&study))
    })?;
    described(arguments.py(), tables, Vec::new())
}

pub(crate) fn open(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    let tables = Tables::open(&arguments.get::<PathBuf>("folder")?).map_err(exception)?;
    described(arguments.py(), tables, Vec::new())
}

/// The counts as JSON, the stall if there is one, and a function that gives the traffic.
pub(crate) fn inspect(arguments: &Arguments) -> PyResult<Py<PyAny>> {
    let (jobs, grid, output) = (arguments.jobs()?, arguments.grid()?, arguments.output()?);
    let inspection = Arc::new(worker::run(arguments, move |_, listener| {
        output.iter().try_for_each(Output::check)?;
        let inspection = Inspection::new(&jobs[0], &grid, listener)?;
        output.iter().try_for_each(|output| inspection.save(output))?;
        Ok(inspection)
    })?);
    let counts = inspection.counts.to_string();
    let stall = inspection.stall.as_ref().map(ToString::to_string);
    let traffic = function(arguments.py(), move |arguments| {
        let inspection = inspection.clone();
        arrow::export(arguments.py(), &worker::run(arguments, move |_, _| inspection.traffic())?)
    })?;
    (counts, stall, traffic).into_py_any(arguments.py())
}

/// What is known of results, with functions that give a table and the report.
fn described(py: Python, tables: Tables, failures: Vec<String>) -> PyResult<Py<PyAny>> {
    let facts = PyDict::new(py);
    facts.set_item("title", tables.title())?;
    facts.set_item("names", tables.names())?;
    facts.set_item("notes", tables.notes())?;
    facts.set_item("remarks", tables.remarks())?;
    facts.set_item("failures", failures)?;
    let tables = Arc::new(tables);
    let table = function(py, {
        let tables = tables.clone();
        move |arguments| {
            let (tables, name) = (tables.clone(), arguments.get::<String>("name")?);
            arrow::export(arguments.py(), &worker::run(arguments, move |_, _| tables.table(&name))?)
        }
    })?;
    facts.set_item("table", table)?;
    let report = function(py, move |arguments| {
        let tables = tables.clone();
        worker::run(arguments, move |_, _| report_page(&tables))?.into_py_any(arguments.py())
    })?;
    facts.set_item("report", report)?;
    facts.into_py_any(py)
}
