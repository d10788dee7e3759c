//! A replay that has been checked and is ready to run.

mod estimate;
mod run;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use tracewind_workload::{AlgorithmUse, Schedules, Time, Workload};

pub use estimate::Estimate;

use crate::network::{NetworkConfig, shards_for};
use crate::protocol::Site;
use crate::{
    Binding, JobId, Machine, NodeId, Observer, Outcome, Placement, RunError, Settings, SetupError,
    placement, setup,
};

/// The most ranks in one run.
const MAX_RANKS: u64 = 1 << 26;

/// A workload with its place and time in a run.
#[derive(Clone, Debug)]
pub struct Job<'a> {
    /// What it does.
    pub workload: &'a Workload,
    /// Where it runs; `None` follows the `placement` setting.
    pub placement: Option<Placement>,
    /// When it starts.
    pub start: Time,
    /// Whether it repeats until the other jobs have ended.
    pub background: bool,
}

impl<'a> Job<'a> {
    /// A job that starts at time zero and runs once.
    pub fn new(workload: &'a Workload) -> Self {
        Self { workload, placement: None, start: Time::ZERO, background: false }
    }
}

/// A job whose ranks have their nodes and NICs.
#[derive(Clone)]
struct Placed<'a> {
    workload: &'a Workload,
    schedules: Schedules<'a>,
    start: Time,
    background: bool,
    sites: Vec<Site>,
}

/// Jobs on a machine under given policies.
#[derive(Clone)]
pub struct Simulation<'a> {
    config: NetworkConfig,
    jobs: Vec<Placed<'a>>,
    /// Whether each job starts only when the one before it has left the machine idle.
    in_turn: bool,
    warnings: Vec<String>,
    estimate: OnceLock<Estimate>,
}

impl<'a> Simulation<'a> {
    /// Sizes the machine, places the jobs, and refuses whatever could not run.
    pub fn new(settings: &Settings, jobs: &[Job<'a>]) -> Result<Self, SetupError> {
        if jobs.iter().all(|job| job.background) {
            return Err(SetupError::Traffic(
                "a run needs a job that is not a background job, or it would never end".into(),
            ));
        }
        let ranks: u64 = jobs.iter().map(|job| u64::from(job.workload.ranks())).sum();
        if ranks > MAX_RANKS {
            return Err(SetupError::Traffic(format!(
                "the jobs have {ranks} ranks in all, and the limit is {MAX_RANKS}"
            )));
        }
        let by_setting = Placement::Policy(settings.placement);
        let wishes: Vec<_> = jobs
            .iter()
            .map(|job| (job.workload, job.placement.clone().unwrap_or(by_setting.clone())))
            .collect();
        let machine = placement::machine_for(settings, &wishes)?;
        let nodes = placement::place(&machine, &wishes)?;

        let mut sharers = vec![(0, 0); machine.nodes() as usize];
        nodes.iter().flatten().for_each(|node| sharers[node.index()].1 += 1);
        let mut site = |node: NodeId| {
            let (taken, ranks): &mut (u32, u32) = &mut sharers[node.index()];
            let (slot, ranks, nics) = (*taken, *ranks, machine.nodes.nics_of(node).len() as u32);
            *taken += 1;
            // Where a node has more NICs than ranks, each rank has several.
            let (first, own, stride) = match settings.binding {
                Binding::Block => {
                    (slot * nics / ranks, (slot + 1) * nics / ranks - slot * nics / ranks, 1)
                }
                Binding::RoundRobin => {
                    (slot % nics, nics.saturating_sub(slot).div_ceil(ranks), ranks.min(nics))
                }
            };
            let nic = machine.nodes.nic(node, first);
            Site { node, nic, slot: slot as u16, nics: own.max(1) as u8, nic_stride: stride as u8 }
        };
        let placed = jobs.iter().zip(&nodes).map(|(job, nodes)| Placed {
            workload: job.workload,
            schedules: Schedules::new(job.workload, &settings.algorithms, |rank| {
                nodes[rank.index()].0
            }),
            start: job.start,
            background: job.background,
            sites: nodes.iter().copied().map(&mut site).collect(),
        });
        let jobs = placed.collect();
        let named: Vec<_> = (0..).map(|job| format!("job {job}")).zip(nodes).collect();
        let (config, warnings) = setup::configure(machine, &named)?;
        Ok(Self { config, jobs, in_turn: false, warnings, estimate: OnceLock::new() })
    }

    /// The settings, with the machine's sizes and the routing filled in.
    pub fn settings(&self) -> &Settings {
        self.config.machine.settings()
    }

    /// The machine.
    pub fn machine(&self) -> &Machine {
        &self.config.machine
    }

    /// What the user should know before trusting the result.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// For each job, which algorithms its collectives run by in one pass, and how often.
    pub fn algorithms(&self) -> Vec<Vec<AlgorithmUse>> {
        self.jobs.iter().map(|job| job.schedules.uses()).collect()
    }

    /// One job by itself and once, on the same nodes and with the same start.
    ///
    /// # Panics
    /// If there is no such job.
    pub fn alone(&self, job: JobId) -> Self {
        self.once(std::slice::from_ref(&self.jobs[job.index()]), false)
    }

    /// Every job by itself and once, one after another, so that the machine is built only once.
    ///
    /// A job's completion time is as [`alone`](Self::alone), but that earlier jobs have drawn from the routers' random streams.
    pub fn in_turn(&self) -> Self {
        self.once(&self.jobs, true)
    }

    fn once(&self, jobs: &[Placed<'a>], in_turn: bool) -> Self {
        Self {
            config: self.config.clone(),
            jobs: jobs.iter().map(|job| Placed { background: false, ..job.clone() }).collect(),
            in_turn,
            warnings: self.warnings.clone(),
            estimate: OnceLock::new(),
        }
    }

    /// Replays the jobs. Up to `threads` threads are used while that pays; the outcome does not depend on them.
    pub fn run(&self, threads: usize, observer: &mut dyn Observer) -> Result<Outcome, RunError> {
        let nodes = self.jobs.iter().map(|job| job.sites.len() as u64).sum::<u64>()
            / u64::from(self.settings().node_ranks);
        let shards = shards_for(self.machine(), threads, nodes, || self.estimate().packets);
        self.run_in_shards(shards, observer)
    }
}
