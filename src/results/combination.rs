//! Says which combinations of a grid some results come from.

use std::collections::HashSet;

use super::{Rows, table};
use crate::input::{Config, Grid, POLICIES};

/// The items in order, each once.
pub(crate) fn distinct(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// Each setting that a grid lays over its machines with one value, as `key = value`.
pub(crate) fn fixed_settings(grid: &Grid) -> Vec<String> {
    let fixed = grid.axes.iter().filter(|axis| axis.key != "machine" && axis.choices.len() == 1);
    fixed.map(|axis| format!("{} = {}", axis.key, axis.choices[0].name)).collect()
}

/// The columns that say which combination of a grid each row is: the machine, the policies and what varies.
pub(crate) fn setting_columns(grid: &Grid, rows: &[(&[usize], &Config, String)]) -> Rows {
    let mut table = table!((picks, ..) in rows => "machine": grid.machine(picks).to_owned());
    for key in POLICIES {
        let value = |config: &Config, placement: &String| {
            if key == "placement" { placement.clone() } else { config.get(key) }
        };
        table.push(key, rows.iter().map(|(_, config, placement)| value(config, placement)));
    }
    let has_column = |key: &str| key == "machine" || key == "seed" || POLICIES.contains(&key);
    for (index, axis) in grid.varied().filter(|(_, axis)| !has_column(&axis.key)) {
        table.push(
            axis.key.clone(),
            rows.iter().map(|(picks, ..)| axis.choices[picks[index]].name.clone()),
        );
    }
    table
}
