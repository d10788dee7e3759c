//! The value of a setting, as a program can give it.

use std::path::Path;
use std::sync::Arc;

use super::config::{Change, Config, Origin, TABLES_KEY};
use super::fabric::read_edges;
use super::frame::NextHops;
use super::{Frame, Placing};
use crate::error::{Result, refuse};

/// One value for [`Grid::vary_with`](crate::Grid::vary_with).
#[derive(Clone, Debug)]
pub enum Value {
    /// Anything that the command takes.
    Text(String),
    /// For `machine`, a list of edges. For `placement`, nodes or hosts. For `topology.tables`, next hops.
    Frame(Frame),
    /// For `machine`, what a machine file holds.
    Machine(Box<MachineSpec>),
}

/// A machine that is described in code.
#[derive(Clone, Debug, Default)]
pub struct MachineSpec {
    /// What results call it.
    pub name: String,
    /// Its settings, and perhaps the `preset` that they are laid over.
    pub settings: Vec<(String, Value)>,
    /// Its links, if it is a graph.
    pub edges: Option<Frame>,
    /// Which ends of those are hosts; by default those with one link.
    pub hosts: Option<Vec<String>>,
}

impl Value {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Frame(frame) => &frame.name,
            Self::Machine(machine) => &machine.name,
        }
    }

    pub(super) fn change(&self, key: &str) -> Result<Change> {
        match (key, self) {
            (_, Self::Text(text)) => Change::new(key, text, Path::new("")),
            ("machine", Self::Machine(machine)) => machine.change(),
            ("machine", Self::Frame(edges)) => {
                MachineSpec { edges: Some(edges.clone()), ..MachineSpec::default() }.change()
            }
            ("placement", Self::Frame(frame)) => Placing::of_frame(frame).map(Change::Placement),
            (TABLES_KEY, Self::Frame(frame)) => Ok(Change::NextHops(NextHops(frame.clone()))),
            _ => refuse!("`{key}` takes a text or a number, and not a table"),
        }
    }
}

impl MachineSpec {
    fn change(&self) -> Result<Change> {
        let (presets, settings): (Vec<_>, Vec<_>) =
            self.settings.iter().partition(|(key, _)| key == "preset");
        let read = || {
            let mut config = match presets.first() {
                Some((_, preset)) => Config::of_preset(preset.name().parse()?),
                None => Config::default(),
            };
            match (&self.edges, &self.hosts) {
                (Some(edges), hosts) => {
                    let graph = Arc::new(read_edges(edges, hosts.as_deref())?);
                    config.apply(&Change::Graph(Origin::in_memory(&edges.name, &graph), graph))?;
                }
                (None, Some(_)) => refuse!("`hosts` go with `edges`"),
                (None, None) => {}
            }
            settings.iter().try_for_each(|(key, value)| config.apply(&value.change(key)?))?;
            Ok(Change::Machine(Box::new(config)))
        };
        read().map_err(|error| error.within(&self.name))
    }
}
