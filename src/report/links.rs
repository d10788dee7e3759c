//! One run's links, read back from their table.

use polars::prelude::{DataFrame, PolarsResult};
use serde_json::{Value, json};

use crate::results::{flags, ids, reals, texts};

pub(super) const COLUMNS: [&str; 9] = [
    "from_node",
    "from_router",
    "port",
    "to_node",
    "to_router",
    "class",
    "slow",
    "stalled_ns",
    "utilisation",
];
const HOTTEST: usize = 12;

/// One direction of a link.
pub(super) struct Link {
    /// The sending router, unless a node sends.
    pub(super) from: Option<u32>,
    /// The receiving router, unless a node receives.
    pub(super) to: Option<u32>,
    node: u32,
    port: u32,
    global: bool,
    slow: bool,
    /// The shares of the run for which it was busy, and stalled.
    pub(super) load: [f64; 2],
}

impl Link {
    /// Its sender, the sender's port and its receiver. A router is its number, and node `n` is `-1 - n`.
    pub(super) fn ends(&self) -> [i64; 3] {
        let end = |router: Option<u32>| router.map_or(-1 - i64::from(self.node), i64::from);
        [end(self.from), self.port.into(), end(self.to)]
    }
}

/// `end` is the run's completion time in nanoseconds.
pub(super) fn read(table: &DataFrame, end: f64) -> PolarsResult<Vec<Link>> {
    let (from, to) = (ids(table, "from_router")?, ids(table, "to_router")?);
    let (from_node, to_node, port) =
        (ids(table, "from_node")?, ids(table, "to_node")?, ids(table, "port")?);
    let (class, slow) = (texts(table, "class")?, flags(table, "slow")?);
    let (busy, stalled) = (reals(table, "utilisation")?, reals(table, "stalled_ns")?);
    let link = |row: usize| Link {
        from: from[row],
        to: to[row],
        node: from_node[row].or(to_node[row]).unwrap_or_default(),
        port: port[row].unwrap_or_default(),
        global: class[row] == Some("global"),
        slow: slow[row] == Some(true),
        load: [busy[row], stalled[row].map(|ns| (ns / end.max(1e-3)).min(1.0))]
            .map(Option::unwrap_or_default),
    };
    Ok((0..table.height()).map(link).collect())
}

/// The busiest links, and those that stalled most.
pub(super) fn hottest(links: &[Link]) -> Value {
    let describe = |link: &Link| {
        let class = match (link.from.and(link.to), link.global) {
            (None, _) => "node",
            (_, true) => "global",
            (_, false) => "local",
        };
        json!({
            "ends": link.ends(),
            "class": class,
            "slow": link.slow,
            "load": link.load,
        })
    };
    let top = |measure: usize| {
        let mut used: Vec<_> = links.iter().filter(|link| link.load[measure] > 0.0).collect();
        used.sort_by(|a, b| b.load[measure].total_cmp(&a.load[measure]));
        used.into_iter().take(HOTTEST).map(describe).collect::<Vec<_>>()
    };
    json!([top(0), top(1)])
}
