//! The simulator against closed forms and other tools' results.

mod congestion;
mod defaults;
mod ethernet;
mod fast;
mod faults;
mod gpus;
mod graphs;
mod hosts;
mod jobs;
mod machines;
mod nodes;
mod saturation;
mod timing;

use tracewind_sim::{Job, NodeId, Outcome, Placement, Settings, Simulation, Sweep};
use tracewind_workload::{Builder, Bytes, Message, Rank, Selector, Time, Workload, generate};

/// At the default 100 Gb/s.
const BYTE: Time = Time(80);
const FULL_PACKET: Time = Time(80 * (4096 + 32));

const DRAGONFLY_72: &str = "topology.global_links_per_router=2";
const FAT_TREE_64: &str = "topology.kind=fat-tree topology.down=4x4x4";
const HYPERX_256: &str = "topology.kind=hyperx topology.widths=4x4x4";

/// Settings from `key=value` words.
fn settings(words: &str) -> Settings {
    let pairs = words.split_whitespace().map(|word| word.split_once('=').unwrap());
    pairs.fold(Settings::default(), |settings, (key, value)| settings.with(key, value).unwrap())
}

fn run_jobs(words: &str, jobs: &[Job]) -> Outcome {
    Simulation::new(&settings(words), jobs).unwrap().run(1, &mut ()).unwrap()
}

fn run(words: &str, workload: &Workload) -> Outcome {
    run_jobs(words, &[Job::new(workload)])
}

fn run_generated(words: &str, spec: &str) -> Outcome {
    run(words, &generate(spec).unwrap())
}

fn on<'a>(workload: &'a Workload, nodes: &[u32]) -> Job<'a> {
    Job {
        placement: Some(Placement::Nodes(nodes.iter().copied().map(NodeId).collect())),
        ..Job::new(workload)
    }
}

fn sweep(words: &str, pattern: &str) -> Sweep {
    Sweep::new(&settings(words), pattern, 2).unwrap()
}

/// Each of these pairs of ranks streams `count` messages of `bytes`.
fn streams(pairs: &[(u32, u32)], count: u32, bytes: u64) -> Workload {
    let mut job = Builder::new(pairs.iter().map(|&(from, to)| from.max(to) + 1).max().unwrap());
    let each =
        || pairs.iter().flat_map(|&(from, to)| (0..count).map(move |_| (Rank(from), Rank(to))));
    let mut requests: Vec<_> =
        each().map(|(from, to)| job.rank(to).irecv(Selector::from(from))).collect();
    requests.extend(each().map(|(from, to)| job.rank(from).isend(Message::to(to, Bytes(bytes)))));
    requests.into_iter().for_each(|request| job.rank(request.rank()).wait(request));
    job.finish().unwrap()
}

fn ns(nanoseconds: u64) -> Time {
    Time::from_ns(nanoseconds)
}

fn ratio(a: Time, b: Time) -> f64 {
    a.0 as f64 / b.0 as f64
}

#[track_caller]
fn assert_within(value: f64, range: std::ops::RangeInclusive<f64>, case: &str) {
    assert!(range.contains(&value), "{case}: {value} is outside {range:?}");
}
