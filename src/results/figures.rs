//! What a run measured as a whole: its row of the `runs` table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracewind_sim::{Activity, Latencies, Outcome};
use tracewind_workload::{AlgorithmUse, Time};

use super::{CallFigures, Rows, table};

/// The parts of a critical path: the column of each, and what users call it.
pub(crate) const PATH_PARTS: [(&str, &str); 8] = [
    ("critical_compute_ns", "compute"),
    ("critical_overhead_ns", "software overhead"),
    ("critical_nic_wait_ns", "NIC wait"),
    ("critical_wire_ns", "wire time"),
    ("critical_queueing_ns", "queueing in the network"),
    ("critical_recovery_ns", "recovery from loss"),
    ("critical_memory_ns", "shared memory"),
    ("critical_start_ns", "waiting for the job's start"),
];

/// What one run measured as a whole. Times are in nanoseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub(crate) completion: f64,
    pub(crate) path: Option<[f64; PATH_PARTS.len()]>,
    /// The share of the completion time that is computation or pauses on the critical path.
    pub(crate) computation_share: Option<f64>,
    pub(crate) is_compute_bound: bool,
    /// Whether times can decide the order of a rank's operations.
    #[serde(default)]
    pub(crate) has_graphs: bool,
    pub(crate) overloaded: f64,
    /// When `pattern-aware` switched, and whether to the selection for a hot spot.
    pub(crate) switches: Vec<(f64, bool)>,
    pub(crate) jobs: Vec<JobFigures>,
    pub(crate) calls: Vec<CallFigures>,
    pub(crate) messages: u64,
    packets: u64,
    packet_hops: u64,
    nonminimal_packets: u64,
    marks: u64,
    drops: u64,
    retransmissions: u64,
    paused: f64,
    throttled: f64,
    stalled: f64,
    hottest_link: Option<f64>,
    latency: Option<Percentiles>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JobFigures {
    pub(crate) start: f64,
    pub(crate) wait: f64,
    pub(crate) completion: Option<f64>,
    pub(crate) alone: Option<f64>,
    pub(crate) passes: u32,
    pub(crate) last_rank: u32,
    /// Each kind of collective and algorithm, with its calls in one pass.
    #[serde(default)]
    pub(crate) collectives: Vec<(String, String, u64)>,
}

impl JobFigures {
    pub(crate) fn slowdown(&self) -> Option<f64> {
        let (shared, alone) = (self.completion?, self.alone?);
        if shared == alone { Some(1.0) } else { (alone > 0.0).then(|| shared / alone) }
    }
}

/// The mean and the percentiles of [`LATENCIES`].
type Percentiles = [f64; LATENCIES.len()];

const LATENCIES: [(&str, Option<f64>); 6] = [
    ("latency_mean_ns", None),
    ("latency_p50_ns", Some(0.5)),
    ("latency_p90_ns", Some(0.9)),
    ("latency_p99_ns", Some(0.99)),
    ("latency_p999_ns", Some(0.999)),
    ("latency_max_ns", Some(1.0)),
];

fn percentiles(latencies: &Latencies) -> Option<Percentiles> {
    let at =
        |quantile: Option<f64>| quantile.and_then(|it| latencies.at(it)).unwrap_or(latencies.mean);
    (!latencies.quantiles.is_empty()).then(|| LATENCIES.map(|(_, quantile)| at(quantile).as_ns()))
}

fn percentile_columns(rows: &[Option<Percentiles>]) -> Rows {
    let mut table = Rows::default();
    for (index, (name, _)) in LATENCIES.into_iter().enumerate() {
        table.push(name, rows.iter().map(|row| row.map(|times| times[index])));
    }
    table
}

/// The mean and the percentiles of each distribution.
pub(crate) fn latency_columns<'a>(rows: impl Iterator<Item = &'a Latencies>) -> Rows {
    percentile_columns(&rows.map(percentiles).collect::<Vec<_>>())
}

pub(super) fn share(part: Time, whole: Time) -> f64 {
    part.0 as f64 / whole.0.max(1) as f64
}

/// With this much computation, a job is compute-bound.
pub(crate) const COMPUTE_BOUND: f64 = 0.8;

/// The path counts pauses as computation, and a job that only waits is not compute-bound. So it has to have enough
/// without all ranks' pauses, or one rank has to compute that long.
fn is_compute_bound(outcome: &Outcome) -> bool {
    let on_path = outcome.critical_path.map_or(Time::ZERO, |path| path.compute);
    let pauses = outcome.ranks.iter().map(|rank| {
        rank.activities[Activity::Idle as usize] - outcome.jobs[rank.job.index()].start
    });
    let of_last_job = outcome.ranks.iter().filter(|rank| {
        let job = &outcome.jobs[rank.job.index()];
        job.completion_time.is_some_and(|time| job.start + time == outcome.completion_time)
    });
    let busiest = of_last_job.map(|rank| rank.activities[Activity::Compute as usize]).max();
    let certain = (on_path - pauses.sum()).max(busiest.unwrap_or_default());
    share(certain, outcome.completion_time) >= COMPUTE_BOUND
}

impl Figures {
    /// `alone` is the time of each job without the others.
    pub(crate) fn new(
        outcome: &Outcome,
        alone: &[Option<Time>],
        algorithms: &[Vec<AlgorithmUse>],
        has_graphs: bool,
    ) -> Self {
        let named = |it: &AlgorithmUse| (it.kind.to_string(), it.algorithm.to_string(), it.calls);
        let jobs =
            outcome.jobs.iter().zip(alone).zip(algorithms).map(|((job, alone), uses)| JobFigures {
                collectives: uses.iter().map(named).collect(),
                start: job.start.as_ns(),
                wait: job.wait.as_ns(),
                completion: job.completion_time.map(Time::as_ns),
                alone: alone.map(Time::as_ns),
                passes: job.passes,
                last_rank: job.last_rank.0,
            });
        let busiest = outcome.links.iter().map(|link| link.busy).max();
        Self {
            computation_share: (outcome.critical_path)
                .map(|path| share(path.compute, outcome.completion_time)),
            is_compute_bound: is_compute_bound(outcome),
            has_graphs,
            completion: outcome.completion_time.as_ns(),
            path: outcome.critical_path.map(|path| {
                [
                    path.compute,
                    path.overhead,
                    path.nic_wait,
                    path.wire,
                    path.queueing,
                    path.recovery,
                    path.memory,
                    path.start,
                ]
                .map(Time::as_ns)
            }),
            overloaded: outcome.overloaded.as_ns(),
            switches: outcome.switches.iter().map(|it| (it.at.as_ns(), it.hot_spot)).collect(),
            jobs: jobs.collect(),
            calls: CallFigures::condense(&outcome.calls),
            messages: outcome.messages,
            packets: outcome.packets,
            packet_hops: outcome.packet_hops,
            nonminimal_packets: outcome.nonminimal_packets,
            marks: outcome.marks,
            drops: outcome.drops,
            retransmissions: outcome.retransmissions,
            paused: outcome.paused.as_ns(),
            throttled: outcome.throttled.as_ns(),
            stalled: outcome.links.iter().map(|link| link.stalled).sum::<Time>().as_ns(),
            hottest_link: busiest.map(|busy| share(busy, outcome.completion_time)),
            latency: percentiles(&outcome.latency),
        }
    }

    /// The share of the critical path that is neither computation nor the wait for the job's start.
    pub(crate) fn communication_share(&self) -> Option<f64> {
        let [compute, .., start] = self.path?;
        Some(if self.completion > 0.0 { 1.0 - (compute + start) / self.completion } else { 0.0 })
    }

    pub(crate) fn nonminimal_share(&self) -> f64 {
        self.nonminimal_packets as f64 / self.packets.max(1) as f64
    }

    /// The algorithms of the collectives in words, for every whole pass of each job.
    fn collectives(&self) -> String {
        let mut calls = BTreeMap::<_, u64>::new();
        for job in self.jobs.iter().filter(|job| job.passes > 0) {
            for (kind, algorithm, count) in &job.collectives {
                *calls.entry((kind, algorithm)).or_default() += count * u64::from(job.passes);
            }
        }
        let words = calls
            .iter()
            .map(|((kind, algorithm), calls)| format!("{kind} by {algorithm} ({calls})"));
        words.collect::<Vec<_>>().join(", ")
    }

    /// The measured columns of the `runs` table. A run that failed has nulls.
    pub(crate) fn columns(runs: &[Option<&Self>]) -> Rows {
        let mut table = table!(run in runs =>
            "completion_time_ns": run.map(|it| it.completion),
            "communication_share": run.and_then(Self::communication_share),
            "messages": run.map(|it| it.messages),
            "packets": run.map(|it| it.packets),
            "packet_hops": run.map(|it| it.packet_hops),
            "nonminimal_share": run.map(Self::nonminimal_share),
            "max_link_utilisation": run.and_then(|it| it.hottest_link),
            "stalled_ns": run.map(|it| it.stalled),
            "marks": run.map(|it| it.marks),
            "drops": run.map(|it| it.drops),
            "retransmissions": run.map(|it| it.retransmissions),
            "paused_ns": run.map(|it| it.paused),
            "throttled_ns": run.map(|it| it.throttled),
            "overloaded_ns": run.map(|it| it.overloaded),
            "routing_switches": run.map(|it| it.switches.len() as u32),
            "collectives": run.map(Self::collectives),
        );
        for (index, (name, _)) in PATH_PARTS.into_iter().enumerate() {
            table.push(name, runs.iter().map(|run| Some((*run)?.path?[index])));
        }
        table
            .beside(percentile_columns(&runs.iter().map(|run| (*run)?.latency).collect::<Vec<_>>()))
    }
}
