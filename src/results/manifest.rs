//! What a results folder says about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracewind_sim::Shape;

use super::SCHEMA_VERSION;

pub(super) const MANIFEST: &str = "results.json";

/// Which command's results a folder holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Study,
    Curve,
    Sensitivity,
    Inspection,
}

/// What `results.json` says about the tables beside it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    schema_version: u32,
    tracewind: String,
    pub(crate) kind: Kind,
    pub(crate) title: String,
    /// By the text of the `topology` column.
    pub(crate) shapes: BTreeMap<String, Shape>,
    /// The settings that were given one value for all runs.
    #[serde(default)]
    pub(crate) settings: Vec<String>,
    /// Warnings, assumptions, and combinations that were left out.
    pub(crate) notes: Vec<String>,
    /// For each case of the summary, in order, what explains its ranking.
    pub(crate) remarks: Vec<Vec<String>>,
}

impl Manifest {
    pub(crate) fn new(kind: Kind, title: &str) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            tracewind: env!("CARGO_PKG_VERSION").to_owned(),
            kind,
            title: title.to_owned(),
            shapes: BTreeMap::new(),
            settings: Vec::new(),
            notes: Vec::new(),
            remarks: Vec::new(),
        }
    }
}
