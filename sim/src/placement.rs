//! Which node each rank runs on.

use ahash::AHashMap;
use rand::seq::SliceRandom;
use tracewind_workload::{UnknownName, Workload, named_enum};

use crate::random::{Purpose, Stream};
use crate::{JobId, Machine, NodeId, SetupError};

/// So many jobs each draw their own order of nodes. Later ones go on in the last, or the time would be quadratic.
pub(crate) const OWN_DRAWS: usize = 64;

named_enum! {
    /// A rule for placing a job. Each takes whole nodes that no earlier job has, and fills them in rank order.
    pub enum PlacementPolicy as "placement" {
        /// The lowest nodes, in order.
        Linear = "linear",
        /// Nodes drawn from the whole machine.
        Random = "random",
        /// Routers drawn from the whole machine, each filled in order.
        RandomRouters = "random-routers",
        /// Groups (pods of a fat-tree, lines of a HyperX) drawn at random, each filled in order.
        RandomGroups = "random-groups",
        /// One node from each group in turn.
        RoundRobin = "round-robin",
        /// The lowest nodes, with ranks together that shared a host when the trace was recorded.
        Recorded = "recorded",
    }
}

impl PlacementPolicy {
    /// Whether each job draws its own order of the nodes.
    pub(crate) fn is_random(self) -> bool {
        matches!(self, Self::Random | Self::RandomRouters | Self::RandomGroups)
    }
}

/// Where a job's ranks run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// By a rule.
    Policy(PlacementPolicy),
    /// On these nodes, one for each rank. Jobs placed so may share a node, within `node.ranks`.
    Nodes(Vec<NodeId>),
    /// On these hosts of a [`Graph`](crate::Graph), in order. Each takes `node.ranks` ranks if that uses them all,
    /// and otherwise the ranks are spread evenly.
    Hosts(Vec<String>),
}

/// A job, and where it is to run.
pub(crate) type Wish<'a> = (&'a Workload, Placement);

/// The node of each rank of a job that is placed on these hosts.
fn on_hosts(machine: &Machine, hosts: &[String], ranks: u32) -> Result<Vec<NodeId>, SetupError> {
    let names = machine.names().hosts();
    let known: AHashMap<_, _> = names.iter().map(String::as_str).zip((0..).map(NodeId)).collect();
    // Either side may have the domain that the other leaves out. A short name counts if only one host has it.
    fn short(name: &str) -> &str {
        name.split('.').next().unwrap_or(name)
    }
    let mut by_short_name = AHashMap::new();
    for (name, node) in names.iter().zip((0..).map(NodeId)) {
        by_short_name.entry(short(name)).and_modify(|only| *only = None).or_insert(Some(node));
    }
    let node = |host: &String| {
        let shortened = || *by_short_name.get(host.as_str())?;
        let exact = known.get(host.as_str()).or_else(|| known.get(short(host)));
        exact.copied().or_else(shortened).ok_or_else(|| {
            let hint = match UnknownName::nearest(host, names.iter().map(String::as_str)) {
                Some(nearest) => format!("; did you mean `{nearest}`?"),
                None if names.is_empty() => {
                    "; only a machine from a fabric's file has host names".into()
                }
                None => format!("; its hosts are `{}` and so on", names[0]),
            };
            SetupError::Traffic(format!("the machine has no host `{host}`{hint}"))
        })
    };
    let nodes = hosts.iter().map(node).collect::<Result<Vec<_>, _>>()?;
    let (count, full) = (nodes.len().max(1) as u32, machine.settings.node_ranks);
    let share = |position: u32| match ranks.div_ceil(full) == count {
        true => full,
        false => ranks / count + u32::from(position < ranks % count),
    };
    let each = nodes.into_iter().zip(0..).flat_map(|(node, at)| vec![node; share(at) as usize]);
    Ok(each.take(ranks as usize).collect())
}

/// The nodes that a machine must have for these jobs.
pub(crate) fn nodes_needed(jobs: &[Wish], node_ranks: u32) -> u32 {
    let (mut named, mut drawn) = (Vec::new(), 0u32);
    for (workload, placement) in jobs {
        match (placement, workload.hosts()) {
            (Placement::Nodes(nodes), _) => named.extend(nodes.iter().map(|node| node.0)),
            (Placement::Policy(PlacementPolicy::Recorded), Some(hosts)) => {
                drawn = drawn.saturating_add(hosts.iter().max().map_or(0, |last| last + 1));
            }
            _ => drawn = drawn.saturating_add(workload.ranks().div_ceil(node_ranks)),
        }
    }
    named.sort_unstable();
    named.dedup();
    drawn
        .saturating_add(named.len() as u32)
        .max(named.last().map_or(0, |last| last.saturating_add(1)))
}

/// The node of every rank of every job.
pub(crate) fn place(
    machine: &Machine,
    jobs: &[(JobId, Wish)],
) -> Result<Vec<Vec<NodeId>>, SetupError> {
    let node_ranks = machine.settings.node_ranks;
    let (ids, mut jobs): (Vec<_>, Vec<_>) = jobs.iter().cloned().unzip();
    for (workload, placement) in &mut jobs {
        if let Placement::Hosts(hosts) = placement {
            *placement = Placement::Nodes(on_hosts(machine, hosts, workload.ranks())?);
        }
    }
    for (id, (_, placement)) in ids.iter().zip(&jobs) {
        if let Placement::Nodes(nodes) = placement
            && let Some(rank) = nodes.iter().position(|node| node.0 >= machine.nodes())
        {
            return Err(SetupError::Traffic(format!(
                "the placement of job {id} puts rank {rank} on node {}, but the machine is a {machine}, whose last node is {}",
                nodes[rank],
                machine.nodes() - 1
            )));
        }
    }
    let needed = nodes_needed(&jobs, node_ranks);
    if needed > machine.nodes() {
        let ranks: u64 = jobs.iter().map(|(workload, _)| u64::from(workload.ranks())).sum();
        let remedy = match machine.settings.family() {
            crate::Family::Graph => "use fewer ranks",
            _ => "enlarge the topology, leave its sizes at `auto`",
        };
        return Err(SetupError::Traffic(format!(
            "{ranks} ranks as placed need {needed} nodes at node.ranks = {node_ranks}, and the machine is a {machine}; \
             {remedy}, or raise node.ranks"
        )));
    }

    // Named nodes are set aside first, so that no rule takes them.
    let mut ranks_on = vec![0u32; machine.nodes() as usize];
    let mut placed = vec![Vec::new(); jobs.len()];
    for (job, (workload, placement)) in jobs.iter().enumerate() {
        let Placement::Nodes(nodes) = placement else { continue };
        if nodes.len() != workload.ranks() as usize {
            return Err(SetupError::Traffic(format!(
                "the placement of job {} needs one node for each of its {} ranks, and has {}",
                ids[job],
                workload.ranks(),
                nodes.len()
            )));
        }
        nodes.iter().for_each(|node| ranks_on[node.index()] += 1);
        placed[job].clone_from(nodes);
    }
    let mut orders = AHashMap::new();
    for (job, (workload, placement)) in jobs.iter().enumerate() {
        let Placement::Policy(policy) = *placement else { continue };
        if job < OWN_DRAWS {
            orders.remove(&policy);
        }
        let order =
            orders.entry(policy).or_insert_with(|| order(machine, policy, ids[job].0).into_iter());
        let wanted = nodes_needed(&jobs[job..=job], node_ranks) as usize;
        let free: Vec<_> = order
            .filter(|&node| ranks_on[node.index()] == 0 && machine.is_working(node))
            .take(wanted)
            .collect();
        if free.len() < wanted {
            return Err(SetupError::Traffic(format!(
                "job {} needs {wanted} nodes, and the failed routers leave only {} for it",
                ids[job],
                free.len()
            )));
        }
        if policy == PlacementPolicy::Recorded && workload.hosts().is_none() {
            return Err(SetupError::Mismatch(format!(
                "placement `recorded` needs the ranks' hosts, which the workload of job {} does not hold; use `linear`",
                ids[job]
            )));
        }
        placed[job] = fill(machine, workload, policy, &free);
        placed[job].iter().for_each(|node| ranks_on[node.index()] += 1);
    }
    match ranks_on.iter().enumerate().max_by_key(|&(_, ranks)| ranks) {
        Some((node, &ranks)) if ranks > node_ranks => Err(SetupError::Traffic(format!(
            "the placement puts {ranks} ranks on node {}, and node.ranks is {node_ranks}; set node.ranks = {ranks}",
            machine.names().of_node(NodeId(node as u32))
        ))),
        _ => Ok(placed),
    }
}

/// The node of each rank of a job that a policy has given these nodes.
pub(crate) fn fill(
    machine: &Machine,
    workload: &Workload,
    policy: PlacementPolicy,
    nodes: &[NodeId],
) -> Vec<NodeId> {
    match (policy, workload.hosts()) {
        (PlacementPolicy::Recorded, Some(hosts)) => {
            hosts.iter().map(|&host| nodes[host as usize]).collect()
        }
        _ => (0..workload.ranks())
            .map(|rank| nodes[(rank / machine.settings.node_ranks) as usize])
            .collect(),
    }
}

/// Every node, in the order in which `policy` takes them.
pub(crate) fn order(machine: &Machine, policy: PlacementPolicy, job: u32) -> Vec<NodeId> {
    let nodes = &machine.nodes;
    // The nodes whose homes lie in each run of so many routers.
    let blocks = |routers: u32| {
        let mut blocks = vec![Vec::new(); machine.wiring().leaves().div_ceil(routers) as usize];
        nodes.all().for_each(|node| blocks[(nodes.home(node).0 / routers) as usize].push(node));
        blocks.retain(|block| !block.is_empty());
        blocks
    };
    let mut random = Stream::new(machine.settings.seed, Purpose::Placement, job);
    let group = machine.wiring().leaves_per_group();
    match policy {
        PlacementPolicy::Linear | PlacementPolicy::Recorded => nodes.all().collect(),
        PlacementPolicy::Random => {
            let mut order: Vec<_> = nodes.all().collect();
            order.shuffle(random.generator());
            order
        }
        PlacementPolicy::RandomRouters | PlacementPolicy::RandomGroups => {
            let mut blocks =
                blocks(if policy == PlacementPolicy::RandomGroups { group } else { 1 });
            blocks.shuffle(random.generator());
            blocks.concat()
        }
        PlacementPolicy::RoundRobin => {
            let turns = blocks(group).into_iter().flat_map(|block| block.into_iter().enumerate());
            let mut turns: Vec<_> = turns.collect();
            turns.sort_by_key(|&(turn, _)| turn);
            turns.into_iter().map(|(_, node)| node).collect()
        }
    }
}
