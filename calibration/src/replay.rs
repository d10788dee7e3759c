//! Replays experiments on a machine.

use std::collections::{BTreeMap, BTreeSet};

use tracewind_sim::{
    Job, Machine, NodeId, Observer, Outcome, Placement, Progress, RunError, Settings, Simulation,
};
use tracewind_workload::{Bytes, CollectiveKind};

use crate::{Benchmark, Distance, Experiment, FitError};

/// A replay of more packets than this would take more than a second or so.
const MOST_PACKETS: u64 = 1 << 21;
/// The same for messages, which take memory too.
const MOST_MESSAGES: u64 = 1 << 19;
const MOST_RANKS: u64 = 1 << 14;
/// A run reports its progress so often in about that time.
const MOST_REPORTS: u32 = 100;
/// A machine that sizes itself is given so many nodes, so that it has every distance.
const NODES: u32 = 128;

/// Knows on which nodes a benchmark is taken to have run.
#[derive(Clone, Debug)]
pub(crate) struct Replayer {
    /// Those that are like most. The first shares its switch if any does.
    nodes: Vec<NodeId>,
    /// The node at each distance from the first.
    peers: BTreeMap<Distance, NodeId>,
    /// The sizes of the machine that has those nodes, where it sizes itself.
    topology: Vec<(&'static str, String)>,
    /// The NICs of such a node.
    pub(crate) nics: u32,
    has_shared_switch: bool,
}

impl Replayer {
    /// Finds the nodes by the switches that a message to them passes, up to the `furthest` distance.
    pub(crate) fn new(settings: &Settings, furthest: Distance) -> Result<Self, FitError> {
        let settings = settings.clone().with("node.ranks", 1)?;
        let machine = Machine::new(&settings, NODES).or_else(|_| Machine::new(&settings, 1))?;
        let mut topology = Vec::new();
        for (key, _) in Settings::keys().filter(|(key, _)| key.starts_with("topology.")) {
            if settings.get(key)? != machine.settings().get(key)? {
                topology.push((key, machine.settings().get(key)?));
            }
        }
        let mut by_switch = BTreeMap::<_, Vec<_>>::new();
        for node in machine.usual_nodes() {
            by_switch.entry(machine.routers_of(node).next()).or_default().push(node);
        }
        let mut switches: Vec<_> = by_switch.into_values().collect();
        let shared = switches.iter().position(|nodes| nodes.len() > 1);
        switches.rotate_left(shared.unwrap_or(0));
        let nodes = switches.concat();
        let nics = nodes.first().map_or(1, |&node| machine.routers_of(node).len() as u32);
        let has_shared_switch = shared.is_some();
        let mut replayer =
            Self { nodes, peers: BTreeMap::new(), topology, nics, has_shared_switch };
        // On a machine with one node to a switch, neighbours stand for those that share one.
        let Some(&next) = replayer.nodes.get(1).filter(|_| furthest > Distance::Switch) else {
            return Ok(replayer);
        };

        let count = switches.len();
        let positions = (0..=count.ilog2()).flat_map(|power| [1 << power, count - (1 << power)]);
        // Of equally many hops, the lowest switch is the likeliest to be in the same group.
        let positions: BTreeSet<_> = positions.filter(|at| (1..count).contains(at)).collect();
        let mut by_hops = BTreeMap::new();
        for node in std::iter::once(next).chain(positions.into_iter().map(|at| switches[at][0])) {
            replayer.peers.insert(Distance::Global, node);
            let ping = Experiment::pair(Benchmark::PingPong, Distance::Global);
            by_hops.entry(replayer.run(&settings, &ping, Bytes(0))?.packet_hops).or_insert(node);
        }
        let group = by_hops.values().nth(1).map(|&node| (Distance::Group, node));
        let global = by_hops.values().next_back().map(|&node| (Distance::Global, node));
        replayer.peers = group.into_iter().chain(global).collect();
        Ok(replayer)
    }

    /// Whether a pair at this distance has no link between switches on its way.
    pub(crate) fn shares_a_switch(&self, distance: Distance) -> bool {
        self.has_shared_switch && distance == Distance::Switch
    }

    /// The picoseconds that the benchmark would report, unless it is too large to replay.
    pub(crate) fn time(
        &self,
        settings: &Settings,
        experiment: &Experiment,
        bytes: Bytes,
    ) -> Result<Option<f64>, FitError> {
        let payload = settings.get("packet.payload")?.parse().unwrap_or(Bytes(1));
        if !is_affordable(experiment, bytes, payload) {
            return Ok(None);
        }
        let outcome = self.run(settings, experiment, bytes)?;
        Ok(Some(match experiment.benchmark {
            Benchmark::Ring | Benchmark::Collective(_) => {
                let sum: f64 = outcome.ranks.iter().map(|rank| rank.finish.0 as f64).sum();
                sum / f64::from(experiment.ranks)
            }
            // The answer sets out on arrival, while the sender may still wait for an acknowledgement.
            Benchmark::PingPong => outcome.ranks[experiment.ranks as usize / 2..]
                .iter()
                .map(|rank| rank.finish.0 as f64)
                .fold(0.0, f64::max),
            _ => outcome.completion_time.0 as f64,
        }))
    }

    fn run(
        &self,
        settings: &Settings,
        experiment: &Experiment,
        bytes: Bytes,
    ) -> Result<Outcome, FitError> {
        let mut settings = settings.clone();
        // A rank on a GPU node has only its own share of the NICs, however many run there.
        if settings.get("gpu.fabric")? == "none"
            || settings.get("node.ranks")?.parse().unwrap_or(1) < experiment.node_ranks
        {
            settings.set("node.ranks", &experiment.node_ranks.to_string())?;
        }
        settings.set("statistics.load", "false")?;
        if experiment.nodes() <= 2 {
            self.topology.iter().try_for_each(|(key, value)| settings.set(key, value))?;
        }
        let peer = self.peers.get(&experiment.distance);
        let are_known = (experiment.nodes() <= 2 || self.topology.is_empty())
            && experiment.nodes() as usize <= self.nodes.len();
        let node = |rank| match (rank / experiment.node_ranks, peer) {
            (1, Some(&peer)) => peer,
            (nth, _) if are_known => self.nodes[nth as usize],
            (nth, _) => NodeId(nth),
        };
        let placement = Some(Placement::Nodes((0..experiment.ranks).map(node).collect()));
        let workload = experiment.workload(bytes)?;
        let job = Job { placement, ..Job::new(&workload) };
        Ok(Simulation::new(&settings, &[job])?.run(1, &mut ())?)
    }
}

/// The picoseconds that nccl-tests would report for a whole array of `size`, by the fast model.
/// `None` if that would simulate more than so many packets.
pub fn nccl_time(
    settings: &Settings,
    experiment: &Experiment,
    size: Bytes,
    most_packets: u64,
) -> Result<Option<f64>, FitError> {
    replay_nccl(settings, experiment, size, most_packets, None)
}

/// The same, but a replay that may take more packets is tried for a while. A ring's seldom does.
pub(crate) fn try_nccl_time(
    settings: &Settings,
    experiment: &Experiment,
    size: Bytes,
    most_packets: u64,
) -> Result<Option<f64>, FitError> {
    replay_nccl(
        settings,
        experiment,
        size,
        most_packets,
        Some(Trial { reports_left: MOST_REPORTS }),
    )
}

/// Ends a run after a fixed amount of work.
struct Trial {
    reports_left: u32,
}

impl Observer for Trial {
    fn progress(&mut self, _: Progress) -> bool {
        self.reports_left = self.reports_left.saturating_sub(1);
        self.reports_left > 0
    }
}

fn replay_nccl(
    settings: &Settings,
    experiment: &Experiment,
    size: Bytes,
    most_packets: u64,
    trial: Option<Trial>,
) -> Result<Option<f64>, FitError> {
    use CollectiveKind::*;
    if u64::from(experiment.ranks).pow(2) > most_packets {
        return Ok(None);
    }
    let is_in_blocks =
        matches!(experiment.benchmark, Benchmark::Collective(Allgather | Alltoall | ReduceScatter));
    let workload = experiment
        .workload(Bytes(size.0 / if is_in_blocks { experiment.ranks.into() } else { 1 }))?;
    let settings = settings
        .clone()
        .with("mpi.library", "nccl")?
        .with("model", "fast")?
        .with("statistics.load", false)?;
    let nodes = (0..experiment.ranks).map(|rank| NodeId(rank / experiment.node_ranks));
    let job = Job { placement: Some(Placement::Nodes(nodes.collect())), ..Job::new(&workload) };
    let simulation = Simulation::new(&settings, &[job])?;
    let estimate = simulation.estimate();
    let outcome = match trial {
        _ if estimate.packets.saturating_sub(estimate.surely_skippable) <= most_packets => {
            simulation.run(1, &mut ())
        }
        Some(mut trial) => simulation.run(1, &mut trial),
        None => return Ok(None),
    };
    match outcome {
        Err(RunError::Cancelled) => Ok(None),
        outcome => Ok(Some(outcome?.completion_time.0 as f64)),
    }
}

fn is_affordable(experiment: &Experiment, bytes: Bytes, payload: Bytes) -> bool {
    use CollectiveKind::*;
    let ranks = u64::from(experiment.ranks);
    let messages = experiment.streamed().unwrap_or(match experiment.benchmark {
        Benchmark::Collective(Alltoall | Allgather) => ranks * ranks,
        Benchmark::Collective(_) => ranks * u64::from(ranks.ilog2()),
        _ => ranks,
    });
    ranks <= MOST_RANKS
        && messages <= MOST_MESSAGES
        && messages.saturating_mul(bytes.0 / payload.0 + 1) <= MOST_PACKETS
}
