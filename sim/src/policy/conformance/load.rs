//! Runs a machine's policies under saturating traffic.

use tracewind_workload::{Time, Workload, generate};

use crate::{
    Family, Job, Machine, NodeId, Observer, Outcome, Placement, Progress, Queueing, RunError,
    Settings, Simulation,
};

/// Every design of a switch that has credits.
const SWITCHES: [(bool, &str); 4] = [
    (true, "round-robin"),
    (false, "round-robin"),
    (true, "oldest-first"),
    (false, "oldest-first"),
];
/// These are lowered to where the smallest buffers can reach them.
const THRESHOLDS: [&str; 5] =
    ["adaptive.bias", "ugal.bias", "olm.threshold", "war.bias", "piggyback.bias"];

/// Cancels a run that goes on beyond this time.
struct Deadline(Time);

impl Observer for Deadline {
    fn progress(&mut self, progress: Progress) -> bool {
        progress.now < self.0
    }
}

fn run(
    settings: &Settings,
    jobs: &[Job],
    shards: usize,
    deadline: Time,
) -> Result<Outcome, String> {
    let simulation = Simulation::new(settings, jobs).map_err(|error| error.to_string())?;
    match simulation.run_in_shards(shards, &mut Deadline(deadline)) {
        Ok(outcome) if outcome.completion_time < deadline => Ok(outcome),
        Ok(_) | Err(RunError::Cancelled) => Err(format!("it has not ended after {deadline}")),
        Err(error) => Err(error.to_string()),
    }
}

fn workload(spec: &str) -> Workload {
    generate(spec).expect("the generator takes any number of ranks from 3")
}

/// Saturating traffic drains through buffers of one packet, in any number of shards alike, and no flow starves.
pub(super) fn saturate(machine: &Machine, channels: u32, working: &[NodeId]) -> Result<(), String> {
    let (nodes, given) = (working.len() as u32, &machine.settings);
    let has_queues = ![Queueing::Single, Queueing::VoqNet].iter().any(|&it| given.queueing == it);
    let queues = channels * if has_queues { given.queues } else { 1 };
    let shift = |bytes| workload(&format!("shift,ranks={nodes},by={},bytes={bytes}", nodes / 3));
    let all_to_all = |bytes| workload(&format!("alltoall,ranks={nodes},bytes={bytes}"));
    let saturating = [
        ("an all-to-all", all_to_all("8KiB"), nodes * (nodes - 1)),
        ("a shift", shift("60kB"), nodes),
    ];
    let (probe, flood) = (all_to_all("300"), shift("1GB"));
    for (index, (voq, arbitration)) in SWITCHES.into_iter().enumerate() {
        let mut settings = given.clone();
        let buffer = (given.packets(1.0) * u64::from(queues)).to_string();
        let switch = [("switch.arbitration", arbitration), ("switch.buffer", &buffer)];
        for (key, value) in THRESHOLDS.map(|key| (key, "0")).into_iter().chain(switch) {
            settings.set(key, value).map_err(|error| error.to_string())?;
        }
        settings.voq = voq;
        let blame = |what: &str, cause: String| {
            format!(
                "{what}, with switch.voq = {voq}, {arbitration} and a buffer of {buffer} B: {cause}"
            )
        };
        for (name, workload, messages) in &saturating {
            let drain = |shards| {
                let outcome =
                    run(&settings, &[Job::new(workload)], shards, Time::from_ns(1_000_000_000));
                outcome
                    .map(|it| (it.messages, it.completion_time))
                    .map_err(|cause| blame(name, cause))
            };
            let (delivered, time) = drain(1)?;
            if delivered != u64::from(*messages) {
                return Err(blame(name, format!("{delivered} of {messages} messages arrived")));
            }
            if index == 0 && drain(2)?.1 != time {
                let cause = "its time depends on the threads; keep a routing's state by router";
                return Err(blame(name, cause.to_owned()));
            }
        }

        // On its one channel, `up-down` has chains of waiting so long that turns among inputs are no guarantee.
        if settings.routing.as_deref() == Some("up-down") && arbitration == "round-robin" {
            continue;
        }
        // Every pair gets a packet through long before a flood on the same nodes is over.
        let everywhere = Some(Placement::Nodes(working.to_vec()));
        let jobs = [
            Job { placement: everywhere.clone(), start: Time::from_ns(20_000), ..Job::new(&probe) },
            Job { placement: everywhere, background: true, ..Job::new(&flood) },
        ];
        settings.node_ranks = 2;
        // Round a ring the chains are long too. The flood takes 80 ms even where it has its links to itself.
        let milliseconds = if given.family == Family::Torus { 30 } else { 8 };
        run(&settings, &jobs, 1, Time::from_ns(milliseconds * 1_000_000))
            .map_err(|cause| blame("a flow starves in a small all-to-all beside a flood", cause))?;
    }
    Ok(())
}
