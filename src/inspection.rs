//! What a workload holds, apart from any machine.

use std::path::PathBuf;

use polars::prelude::DataFrame;
use serde_json::Value;
use tracewind_workload::{Algorithms, Stall, Workload};

use crate::error::Result;
use crate::input::{Grid, JobSpec};
use crate::results::{Output, exact_traffic, save_inspection};
use crate::work::{Event, Listener};

/// A workload that has been loaded and counted.
#[derive(Debug)]
pub struct Inspection {
    /// The counts, as `tracewind inspect --json` prints them.
    pub counts: Value,
    /// Who waits for ever, if the workload cannot complete.
    pub stall: Option<Stall>,
    name: String,
    workload: Workload,
    algorithms: Algorithms,
    inputs: Vec<PathBuf>,
}

impl Inspection {
    /// Loads the job's workload. The grid has the settings of the trace's reader and of the collectives.
    pub fn new(job: &JobSpec, grid: &Grid, listener: Listener) -> Result<Self> {
        let (settings, options) = grid.only()?;
        listener(Event::Loading(&job.workload));
        let (workload, inputs) = job.load(&options, listener)?;
        let stall = workload.check().err();
        let mut counts = serde_json::to_value(workload.summary()).expect("a summary is plain data");
        counts["can_complete"] = stall.is_none().into();
        let (name, algorithms) = (job.workload.clone(), settings.algorithms());
        Ok(Self { counts, stall, name, workload, algorithms, inputs })
    }

    /// The `traffic` table, with a row for each pair of ranks that communicate.
    pub fn traffic(&self) -> Result<DataFrame> {
        exact_traffic(&self.name, &self.workload, &self.algorithms)
    }

    /// Writes that table and the counts.
    pub fn save(&self, output: &Output) -> Result<()> {
        output.spare(&self.inputs)?;
        let counts = format!("{:#}\n", self.counts);
        save_inspection(&self.name, &self.workload, &self.algorithms, &counts, output)
    }
}
