//! A replay that has been checked and is ready to run.

mod estimate;
mod queue;
mod run;
mod sites;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use tracewind_workload::{AlgorithmUse, Program, Schedules, Time, Workload};

pub use estimate::Estimate;

use crate::events::Grid;
use crate::ids::TrafficClass;
use crate::network::{NetworkConfig, Share, shards_for};
use crate::protocol::Site;
use crate::settings::NORMAL;
use crate::{
    JobId, Machine, Model, NodeId, Observer, Outcome, Placement, RunError, Settings, SetupError,
    placement, setup,
};

/// The most ranks in one run.
const MAX_RANKS: u64 = 1 << 26;
/// The most traffic classes in one run, as in Ethernet.
const MAX_CLASSES: usize = 8;

/// A workload with its place and time in a run.
#[derive(Clone, Debug)]
pub struct Job<'a> {
    /// What it does.
    pub workload: &'a Workload,
    /// Where it runs; `None` follows the `placement` setting.
    pub placement: Option<Placement>,
    /// When it starts, unless it has to wait for other jobs or for nodes.
    pub start: Time,
    /// The earlier jobs that have to end before it starts.
    pub after: &'a [JobId],
    /// Whether it repeats until the other jobs have ended.
    pub background: bool,
    /// Its traffic class, which `class.priority` or `class.weight` names; by default `normal`.
    pub class: Option<&'a str>,
}

impl<'a> Job<'a> {
    /// A job that starts at time zero and runs once.
    pub fn new(workload: &'a Workload) -> Self {
        Self {
            workload,
            placement: None,
            start: Time::ZERO,
            after: &[],
            background: false,
            class: None,
        }
    }
}

/// A job whose ranks have their nodes and NICs.
#[derive(Clone)]
struct Placed<'a> {
    workload: &'a Workload,
    schedules: Schedules<'a>,
    start: Time,
    after: &'a [JobId],
    background: bool,
    class: TrafficClass,
    placement: Placement,
    /// For a job in a queue, those that it would have on an empty machine.
    sites: Vec<Site>,
}

/// How jobs share the machine.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// Each has its own nodes throughout.
    Together,
    /// Each gets its nodes when it starts, and gives them back when it ends.
    Queued,
    /// Each starts only when the one before it has left the machine idle.
    InTurn,
}

impl<'a> Placed<'a> {
    /// By rank.
    fn programs(&self) -> impl Iterator<Item = &'a Program> + use<'a> {
        let workload = self.workload;
        workload.all_ranks().map(|rank| workload.program(rank))
    }

    /// Those on other nodes, if they can differ: only there can other ranks come to share a fabric of GPUs.
    fn schedules_on(&self, machine: &Machine, nodes: &[NodeId]) -> Option<Schedules<'a>> {
        machine.settings().has_domains().then(|| schedules(machine, self.workload, nodes))
    }
}

/// Jobs on a machine under given policies.
#[derive(Clone)]
pub struct Simulation<'a> {
    config: NetworkConfig,
    jobs: Vec<Placed<'a>>,
    order: Order,
    /// Whether its times will be set beside those of several jobs together, and so need the same methods.
    is_reference: bool,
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
        queue::check_order(jobs)?;
        let at_once = queue::nodes_at_once(jobs, &wishes, settings.node_ranks);
        let machine = Machine::with_working_nodes(settings, at_once)?;
        let is_drawn = |(_, placement): &placement::Wish| matches!(placement, Placement::Policy(_));
        let is_short =
            jobs.len() > 1 && wishes.iter().any(is_drawn) && at_once > machine.working_nodes();
        let numbered: Vec<_> = (0..).map(JobId).zip(wishes.iter().cloned()).collect();
        let together = match jobs.iter().all(|job| job.after.is_empty()) {
            true if is_short => placement::place(&machine, &numbered).ok(),
            true => Some(placement::place(&machine, &numbered)?),
            false => None,
        };
        let is_queued = together.is_none();
        let nodes = together.map_or_else(|| queue::place_apart(&machine, jobs, &numbered), Ok)?;
        let sites = if is_queued {
            nodes.iter().map(|own| sites::own_sites(&machine, own.clone())).collect()
        } else {
            sites::sites(&machine, &nodes)
        };

        let anywhere = (is_queued && wishes.iter().any(is_drawn)).then(|| {
            let reach = queue::reach(&machine, &wishes, &nodes, at_once);
            ("a job that waits for free nodes".to_owned(), reach)
        });
        let (shares, classes) = traffic_classes(settings, jobs)?;
        let placed = jobs.iter().zip(classes).zip(&nodes).zip(wishes).zip(sites);
        let placed = placed.map(|((((job, class), nodes), (workload, placement)), sites)| Placed {
            workload,
            schedules: schedules(&machine, workload, nodes),
            start: job.start,
            after: job.after,
            background: job.background,
            class,
            placement,
            sites,
        });
        let jobs: Vec<_> = placed.collect();
        let named = (0..).map(|job| format!("job {job}")).zip(nodes);
        let (mut config, mut warnings) =
            setup::configure(machine, &named.chain(anywhere).collect::<Vec<_>>(), &shares)?;
        let settings = &config.machine.settings;
        if !settings.has_gpus()
            && settings.node_ranks > 1
            && jobs.iter().any(|job| job.schedules.has_channels())
        {
            warnings.push(
                "NCCL runs on nodes without a fabric for their GPUs, so those copy through the hosts' memory; \
                 for NVLink, set gpu.fabric or take a GPU machine such as `dgx-h100`".to_owned(),
            );
        }
        if is_queued && config.machine.settings.ideal_latency.is_some() {
            // A job's end shows only at the end of its window, and the next may send at once.
            config.grid = Grid::new(Time(1));
        }
        let order = if is_queued { Order::Queued } else { Order::Together };
        Ok(Self { config, jobs, order, is_reference: false, warnings, estimate: OnceLock::new() })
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

    /// Whether any rank's program is a graph, in which times can decide the order of operations.
    pub fn has_graphs(&self) -> bool {
        self.jobs.iter().flat_map(Placed::programs).any(|program| program.graph.is_some())
    }

    /// The same with each job on the nodes that it had in a run, for [`alone`](Self::alone) and [`in_turn`](Self::in_turn).
    /// Only a job that waited in a queue can have had others.
    pub fn placed_as_in(mut self, outcome: &Outcome) -> Self {
        let ranks = outcome.ranks.chunk_by(|a, b| a.job == b.job);
        for (job, ranks) in self.jobs.iter_mut().zip(ranks).filter(|_| self.order == Order::Queued)
        {
            let (machine, nodes): (_, Vec<_>) =
                (&self.config.machine, ranks.iter().map(|rank| rank.node).collect());
            if let Some(schedules) = job.schedules_on(machine, &nodes) {
                job.schedules = schedules;
            }
            job.sites = sites::own_sites(machine, nodes);
        }
        self
    }

    /// One job by itself and once, on the same nodes and with the same start.
    ///
    /// # Panics
    /// If there is no such job.
    pub fn alone(&self, job: JobId) -> Self {
        self.once(std::slice::from_ref(&self.jobs[job.index()]), Order::Together)
    }

    /// Every job by itself and once, one after another, so that the machine is built only once.
    ///
    /// A job's completion time is as [`alone`](Self::alone), unless the routing goes by the time or by its own memory.
    pub fn in_turn(&self) -> Self {
        self.once(&self.jobs, Order::InTurn)
    }

    fn once(&self, jobs: &[Placed<'a>], order: Order) -> Self {
        Self {
            config: self.config.clone(),
            jobs: jobs.iter().map(|job| Placed { background: false, ..job.clone() }).collect(),
            order,
            is_reference: self.jobs.len() > 1,
            warnings: self.warnings.clone(),
            estimate: OnceLock::new(),
        }
    }

    /// Whether the fast model is asked for, and could skip half the work. If not, it is the packet model.
    fn skips(&self) -> bool {
        self.settings().model == Model::Fast && self.estimate().is_mostly_skippable()
    }

    /// Whether skips, or jobs that move to other nodes, keep the machine in one shard.
    fn is_indivisible(&self) -> bool {
        self.order == Order::Queued || self.skips() || self.settings().has_domains()
    }

    /// Replays the jobs. Up to `threads` threads are used while that pays; the outcome does not depend on them.
    pub fn run(&self, threads: usize, observer: &mut dyn Observer) -> Result<Outcome, RunError> {
        let nodes = self.jobs.iter().map(|job| job.sites.len() as u64).sum::<u64>()
            / u64::from(self.settings().node_ranks);
        let shards = shards_for(self.machine(), threads, nodes, || self.estimate().packets);
        self.run_in_shards(shards, observer)
    }
}

/// To NCCL, all that one inner fabric joins is a node.
fn schedules<'a>(machine: &Machine, workload: &'a Workload, nodes: &[NodeId]) -> Schedules<'a> {
    let settings = machine.settings();
    let is_nccl =
        settings.algorithms.for_workload(workload).library() == tracewind_workload::Library::Nccl;
    Schedules::on(&machine.hardware(nodes), workload, &settings.algorithms, |rank| {
        if is_nccl { settings.domain(nodes[rank.index()]) } else { nodes[rank.index()].0 }
    })
}

/// The claims of the traffic classes that the jobs have, and each job's class.
fn traffic_classes(
    settings: &Settings,
    jobs: &[Job],
) -> Result<(Vec<Share>, Vec<TrafficClass>), SetupError> {
    let (mut names, mut shares, mut classes) = (Vec::new(), Vec::new(), Vec::new());
    for name in jobs.iter().map(|job| job.class.unwrap_or(NORMAL)) {
        if !names.contains(&name) {
            let unknown = |error| {
                SetupError::Machine(format!(
                    "{error}; class.priority and class.weight name the classes"
                ))
            };
            shares.push(settings.share_of(name).map_err(unknown)?);
            names.push(name);
        }
        if names.len() > MAX_CLASSES {
            return Err(SetupError::Traffic(format!(
                "the jobs have more than {MAX_CLASSES} traffic classes, which is the limit"
            )));
        }
        classes
            .push(TrafficClass(names.iter().position(|known| *known == name).unwrap_or(0) as u8));
    }
    // The ideal model has no queues to divide.
    if settings.model == Model::Ideal {
        return Ok((vec![Share::NORMAL], vec![TrafficClass::default(); jobs.len()]));
    }
    Ok((shares, classes))
}
