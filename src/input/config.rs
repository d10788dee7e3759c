//! Everything that `--set` can change, in one value.

use std::path::{Path, PathBuf};

use tracewind_parsers::LoadOptions;
use tracewind_sim::Settings;

use super::Placing;
use crate::error::{Error, Result};

/// The settings of the machine, of the trace readers, and a placement file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub(crate) settings: Settings,
    pub(crate) trace: LoadOptions,
    /// Set where `placement` names a file, which the engine's settings cannot hold.
    pub(crate) placement_file: Option<Placing>,
    /// The machine file that it starts from.
    pub(crate) machine_file: Option<PathBuf>,
}

/// One key with a value that has been checked.
#[derive(Clone, Debug)]
pub(super) enum Change {
    /// Starts over from this machine.
    Machine(Box<Config>),
    Setting {
        key: String,
        value: String,
    },
    Placement(Placing),
}

impl Change {
    /// A path in `value` is relative to `folder`.
    pub(super) fn new(key: &str, value: &str, folder: &Path) -> Result<Self> {
        if key == "placement" {
            return Placing::new(value, folder).map(Self::Placement);
        }
        Config::default().set(key, value)?;
        Ok(Self::Setting { key: key.to_owned(), value: value.to_owned() })
    }

    /// The files that it was read from.
    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        let (machine, placing) = match self {
            Self::Machine(config) => {
                (config.machine_file.as_deref(), config.placement_file.as_ref())
            }
            Self::Setting { .. } => (None, None),
            Self::Placement(placing) => (None, Some(placing)),
        };
        machine.into_iter().chain(placing.and_then(Placing::file))
    }
}

impl Config {
    pub(super) fn apply(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::Machine(machine) => self.clone_from(machine),
            Change::Setting { key, value } => self.set(key, value)?,
            Change::Placement(Placing::Policy(policy)) => {
                self.placement_file = None;
                self.set("placement", policy.name())?;
            }
            Change::Placement(file) => self.placement_file = Some(file.clone()),
        }
        Ok(())
    }

    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if key.starts_with("trace.") {
            return self.trace.set(key, value).map_err(|error| Error::from(error).within(key));
        }
        Ok(self.settings.set(key, value)?)
    }

    /// The value of one of the engine's keys; empty for any other key.
    pub(crate) fn get(&self, key: &str) -> String {
        self.settings.get(key).unwrap_or_default()
    }

    pub(crate) fn seed(&self) -> u64 {
        self.get("seed").parse().expect("the seed is a number")
    }

    /// Every key with its value, in a form that [`set`](Self::set) reads back.
    pub(crate) fn values(&self) -> Vec<(&'static str, String)> {
        let trace = LoadOptions::KEYS.iter().map(|&(key, _)| (key, self.trace.get(key)));
        Settings::keys().map(|(key, _)| (key, self.get(key))).chain(trace).collect()
    }
}
