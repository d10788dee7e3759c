//! What is assumed where a ping-pong or a swap was not measured.
//!
//! The figures within a node are medians of IMB's PingPong and Sendrecv on one full node of ARCHER, ARCHER2, Athena and Peta4.

use tracewind_sim::Settings;
use tracewind_workload::Bytes;

use super::path::Path;
use super::{Fitter, interpolate, nanoseconds};
use crate::replay::Replayer;
use crate::survey::{SHORT, Series, Survey};
use crate::{Benchmark, Distance, Experiment, FitError};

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
/// The picoseconds of a short message on the slowest of those nodes.
const SLOWEST: f64 = 770e3;
/// Up to that size, two ranks that swap messages take so many times a ping-pong.
const SWAP: f64 = 2.0;
/// A ping-pong that begins with a longer message does not tell the latency.
const NEARLY_SHORT: Bytes = Bytes(1 << 10);
/// The longest message whose time is kept where only the CPU's times are fitted.
const LONGEST_KEPT: Bytes = Bytes(4 << 20);

fn series(times: impl Iterator<Item = (Bytes, f64)>) -> Series {
    Series { times: times.collect(), sources: Vec::new() }
}

/// It has the sizes on both sides of the machine's eager limit, since that of the usual node lies elsewhere.
fn usual_ping_pong(eager_limit: Bytes) -> Series {
    let points = PING_PONG.map(|(size, nanoseconds)| (Bytes(size), 1e3 * nanoseconds));
    let around = [0, 1].map(|more| Bytes(eager_limit.0.saturating_add(more)));
    let around = around.into_iter().filter(|&size| size < LONGEST);
    series(around.map(|size| (size, interpolate(&points, size))).chain(points))
}

/// The survey, in which the nearest ping-pong within a node and between nodes has a short message. If none was
/// measured, that takes what it does on the machine.
pub(super) fn with_short_messages(
    survey: &Survey,
    replayer: &Replayer,
    settings: &Settings,
    remarks: &mut Vec<String>,
) -> Result<Survey, FitError> {
    let mut survey = survey.clone();
    for distances in [&Distance::ALL[..1], &Distance::ALL[1..]] {
        let mut pings = distances.iter().map(|&it| Experiment::pair(Benchmark::PingPong, it));
        let Some(ping) = pings.find(|ping| survey.contains_key(ping)) else { continue };
        let Some(series) = survey.get_mut(&ping).filter(|it| it.smallest().0 > NEARLY_SHORT) else {
            continue;
        };
        let (size, time) = series.smallest();
        remarks.push(format!(
            "the {ping} begins at {size}, so short messages keep the latency of the machine"
        ));
        let latency = replayer.time(settings, &ping, Bytes(0))?;
        series.times.insert(Bytes(0), latency.unwrap_or(time).min(time));
    }
    Ok(survey)
}

impl Fitter<'_> {
    /// The machine's ping-pongs between nodes as they are now, if it has two nodes. Unless it has delays by size,
    /// only those of short messages count.
    pub(super) fn present_latency(&self) -> Option<Series> {
        let ping = Experiment::pair(Benchmark::PingPong, Distance::Switch);
        let longest = if self.is_default("nic.delay") { SHORT } else { LONGEST_KEPT };
        let sizes = [0].into_iter().chain((3..=longest.0.ilog2()).map(|power| 1 << power));
        let time = |size| Some((size, self.replay(&ping, size).ok()??));
        let times: Option<Vec<_>> = sizes.map(Bytes).map(time).collect();
        times.map(|times| series(times.into_iter()))
    }

    /// Makes up by delay for what other times of the CPU have taken from them.
    pub(super) fn keep_latency(
        &mut self,
        latency: &Series,
        is_streamed: bool,
    ) -> Result<(), FitError> {
        if is_streamed {
            self.remarks
                .push("no ping-pong ran between nodes, so their latency is not fitted".to_owned());
        }
        let path = Path { distance: Distance::Switch, ping_pong: Some(latency), stream: None };
        self.fit_delay(&path).map(drop)
    }

    /// Whether the machine says what a message within a node takes.
    fn knows_node(&self) -> bool {
        let keys = ["node.memory.latency", "node.memory.delay", "node.memory.turnaround"];
        self.has_gpus() || !keys.iter().all(|key| self.is_default(key))
    }

    /// Keeps that from following the network's CPU times, which are about to be fitted.
    pub(super) fn keep_memory_overhead(&mut self) -> Result<(), FitError> {
        if self.knows_node() && self.is_default("node.memory.overhead") {
            self.set("node.memory.overhead", self.settings.get("node.overhead")?)?;
        }
        Ok(())
    }

    /// Fits swaps within a node, and fills in what was not measured there. A network's overhead is far less than
    /// a message within a node takes, so the defaults alone would be too quick.
    pub(super) fn complete_node(&mut self, has_network: bool) -> Result<(), FitError> {
        let usual = usual_ping_pong(self.size_of("mpi.eager_limit"));
        let mut one_way = self.of_pair(Benchmark::PingPong, Distance::Node);
        if one_way.is_none() && has_network && !self.knows_node() {
            self.remarks.push(
                "no ping-pong ran within a node, so messages there take at least what they do on a usual one".to_owned(),
            );
            let most = (SLOWEST - self.time_of("node.memory.latency")) / 2.0;
            if self.is_default("node.memory.overhead")
                && self.time_of("node.overhead") > SLOWEST / 2.0
            {
                self.set("node.memory.overhead", nanoseconds(most))?;
            }
            one_way = Some(&usual);
            self.fit_delay(&Path { distance: Distance::Node, ping_pong: one_way, stream: None })?;
        }
        if let Some(swaps) = self.of_pair(Benchmark::Ring, Distance::Node) {
            return self.fit_turnaround(swaps);
        }
        let short =
            one_way.into_iter().flat_map(Series::points).filter(|&(size, _)| size <= LONGEST);
        let swaps = series(short.map(|(size, time)| (size, SWAP * time)));
        if swaps.times.is_empty() || self.has_gpus() {
            return Ok(());
        }
        self.remarks.push(
            "no Sendrecv of two ranks ran within a node, so a swap there is taken to last twice a ping-pong"
                .to_owned(),
        );
        self.fit_turnaround(&swaps)
    }

    pub(super) fn is_default(&self, key: &str) -> bool {
        self.settings.get(key) == Settings::default().get(key)
    }
}
