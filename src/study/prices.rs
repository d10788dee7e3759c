//! What the parts of a study's machines cost.

use tracewind_sim::Parts;
use tracewind_workload::UnknownName;

use crate::error::Result;
use crate::input::{Grid, Item};

/// Each kind of part: its key under `[prices]`, and the column that counts it.
pub(super) const PARTS: [(&str, &str); 5] = [
    ("switch", "switches"),
    ("nic", "nics"),
    ("node_cable", "node_cables"),
    ("local_cable", "local_cables"),
    ("global_cable", "global_cables"),
];

/// How many a machine has of each of [`PARTS`].
pub(super) fn counts(parts: Parts) -> [u64; PARTS.len()] {
    [parts.switches, parts.nics, parts.nics, parts.local_cables, parts.global_cables]
}

/// A price for some of [`PARTS`].
type List = [Option<f64>; PARTS.len()];

/// The `[prices]` of a study file.
#[derive(Clone, Debug, Default)]
pub(super) struct Prices {
    common: List,
    by_machine: Vec<(String, List)>,
}

fn read_price(list: &mut List, entry: &Item) -> Result<()> {
    let keys = PARTS.map(|(key, _)| key);
    let part = keys.iter().position(|key| *key == entry.key).ok_or_else(|| entry.unknown(&keys))?;
    let expected = "a price: a number from 0 up";
    let price =
        Some(entry.parse::<f64>(expected)?).filter(|price| price.is_finite() && *price >= 0.0);
    list[part] = Some(price.ok_or_else(|| entry.expected(expected))?);
    Ok(())
}

impl Prices {
    /// A table within `table` has the prices of one of the grid's machines.
    pub(super) fn read(table: &Item, grid: &Grid) -> Result<Self> {
        let mut prices = Self::default();
        for entry in table.entries()? {
            let Ok(own) = entry.entries() else {
                read_price(&mut prices.common, entry)?;
                continue;
            };
            let machines = || grid.axes[0].choices.iter().map(|choice| &*choice.name);
            if !machines().any(|name| name == entry.key) {
                return entry.blame(Err(UnknownName::new("machine", &entry.key, machines())));
            }
            let mut list = List::default();
            own.iter().try_for_each(|entry| read_price(&mut list, entry))?;
            prices.by_machine.push((entry.key.clone(), list));
        }
        Ok(prices)
    }

    /// `None` if the machine has no price at all. A part without one is free.
    pub(super) fn cost(&self, machine: &str, parts: Parts) -> Option<f64> {
        let own = self
            .by_machine
            .iter()
            .find(|(name, _)| name == machine)
            .map_or(List::default(), |it| it.1);
        let prices = own.into_iter().zip(self.common).map(|(own, common)| own.or(common));
        let costs =
            prices.zip(counts(parts)).filter_map(|(price, count)| Some(price? * count as f64));
        costs.reduce(|a, b| a + b)
    }
}
