//! What is assumed of messages within a node, where they were not measured.
//!
//! The figures are medians of IMB's PingPong and Sendrecv on one full node of ARCHER, ARCHER2, Athena and Peta4.

use tracewind_sim::Settings;
use tracewind_workload::Bytes;

use super::Fitter;
use super::path::Path;
use crate::survey::Series;
use crate::{Distance, FitError};

/// Sizes, and the nanoseconds of their ping-pong. Longer messages follow the memory's rates.
const PING_PONG: [(u64, f64); 7] = [
    (0, 380.0),
    (64, 380.0),
    (256, 500.0),
    (1 << 10, 690.0),
    (4 << 10, 1280.0),
    (16 << 10, 2400.0),
    (LONGEST.0, 4400.0),
];
const LONGEST: Bytes = Bytes(64 << 10);
/// Up to that size, two ranks that swap messages take so many times a ping-pong.
const SWAP: f64 = 2.0;

fn series(times: impl Iterator<Item = (Bytes, f64)>) -> Series {
    Series { times: times.collect(), sources: Vec::new() }
}

impl Fitter<'_> {
    /// A network's overhead is far less than a message within a node takes, so the defaults alone would be too quick.
    pub(super) fn assume_usual_node(&mut self) -> Result<(), FitError> {
        let defaults = Settings::default();
        let keys = ["node.memory.latency", "node.memory.delay", "node.memory.turnaround"];
        if self.has_gpus() || keys.iter().any(|key| self.settings.get(key) != defaults.get(key)) {
            return Ok(());
        }
        self.remarks.push(
            "no ping-pong ran within a node, so messages there take at least what they do on a usual one".to_owned(),
        );
        let one_way = series(PING_PONG.into_iter().map(|(size, ns)| (Bytes(size), 1e3 * ns)));
        self.fit_delay(&Path {
            distance: Distance::Node,
            ping_pong: Some(&one_way),
            stream: None,
        })?;
        self.guess_turnaround(&one_way)
    }

    pub(super) fn guess_turnaround(&mut self, one_way: &Series) -> Result<(), FitError> {
        let short = one_way.points().filter(|&(size, _)| size <= LONGEST);
        let swaps = series(short.map(|(size, time)| (size, SWAP * time)));
        if swaps.times.is_empty() { Ok(()) } else { self.fit_turnaround(&swaps) }
    }
}
