//! What the readers of training traces share: each rank's file becomes a graph, and the graphs become a job.

mod groups;

use std::sync::Arc;

use groups::Communicators;
pub(crate) use groups::Group;
use tracewind_workload::{
    Builder, Bytes, Call, CollectiveKind, CommId, Message, Notes, OpId, Rank, Selector, SendMode,
    Share, Time, Workload, id,
};

use crate::error::{LoadError, Parsed};
use crate::input::File;

/// The most operations that copies of one rank may come to.
const MOST_COPIED: u64 = 1 << 28;
const MOST_GROUPS: usize = 1 << 14;
const STAND_IN: &str =
    "give every rank's file, or add @ranks=N to let one rank stand for all N of a symmetric job";

id! {
    /// A node's position in its rank's graph.
    pub(crate) NodeId
}

/// One rank's file. Its nodes are in an order in which they could run.
pub(crate) struct RankGraph {
    pub(crate) file: File,
    pub(crate) rank: u32,
    /// The size of the job, if the file states it.
    pub(crate) world: Option<u32>,
    pub(crate) groups: Vec<Group>,
    pub(crate) nodes: Vec<Node>,
    /// The second waits for the first. They are in the order of the second.
    pub(crate) edges: Vec<[NodeId; 2]>,
    pub(crate) assumed: Notes,
    pub(crate) ignored: Notes,
}

pub(crate) struct Node {
    /// Its number in the file.
    pub(crate) record: u32,
    /// Nodes on one processor take turns.
    pub(crate) processor: u8,
    pub(crate) work: Work,
}

/// Peers are ranks of the job, a root is a member of the group, and a group is one of the rank's.
#[derive(Clone)]
pub(crate) enum Work {
    Compute(Time),
    /// What a collective takes to start, or a mere meeting of dependencies.
    Delay(Time),
    Until(Time),
    Kernel {
        flops: u64,
        bytes: Bytes,
    },
    /// `input` is all that this rank gives. `splits` divide that of an all-to-all.
    Collective {
        kind: CollectiveKind,
        group: usize,
        input: Bytes,
        splits: Option<Vec<Bytes>>,
        root: Option<u32>,
    },
    Send {
        to: u32,
        group: usize,
        tag: u32,
        bytes: Bytes,
        mode: SendMode,
    },
    Receive {
        from: Option<u32>,
        group: usize,
        tag: u32,
    },
}

pub(crate) fn count(notes: &mut Notes, what: &str) {
    match notes.get_mut(what) {
        Some(count) => *count += 1,
        None => _ = notes.insert(what.to_owned(), 1),
    }
}

impl RankGraph {
    pub(crate) fn new(file: &File, rank: u32) -> Self {
        let [assumed, ignored] = Default::default();
        Self {
            file: file.clone(),
            rank,
            world: None,
            groups: Vec::new(),
            nodes: Vec::new(),
            edges: Vec::new(),
            assumed,
            ignored,
        }
    }

    pub(crate) fn push(&mut self, node: Node, after: impl IntoIterator<Item = NodeId>) -> NodeId {
        let id = NodeId(self.nodes.len() as u32);
        self.nodes.push(node);
        self.edges.extend(after.into_iter().map(|first| [first, id]));
        id
    }

    pub(crate) fn add_group(&mut self, group: Group) -> Parsed<usize> {
        self.groups.push(group);
        if self.groups.len() > MOST_GROUPS {
            return Err(format!("the rank has more than {MOST_GROUPS} groups"));
        }
        Ok(self.groups.len() - 1)
    }

    pub(crate) fn is_everyone(&self, group: usize) -> bool {
        self.groups[group]
            .members
            .as_ref()
            .is_none_or(|members| Some(members.len() as u32) == self.world)
    }

    /// Whether the network could hold up any of its computation.
    fn waits_for_others(&self) -> bool {
        let is_answered =
            |node: &Node| matches!(node.work, Work::Collective { .. } | Work::Receive { .. });
        let mut is_held: Vec<_> = self.nodes.iter().map(is_answered).collect();
        self.edges.iter().any(|&[first, then]| {
            is_held[then.index()] |= is_held[first.index()];
            is_held[first.index()]
                && matches!(self.nodes[then.index()].work, Work::Compute(_) | Work::Kernel { .. })
        })
    }

    fn collectives(&self) -> impl Iterator<Item = &Group> {
        self.nodes.iter().filter_map(|node| match node.work {
            Work::Collective { group, .. } => Some(&self.groups[group]),
            _ => None,
        })
    }

    fn computes(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| matches!(node.work, Work::Kernel { .. } | Work::Compute(Time(1..))))
    }
}

/// Makes the job of all `graphs`, or if `ranks` asks for more or other ranks than they have, of copies of the first.
pub(crate) fn assemble(
    mut graphs: Vec<RankGraph>,
    ranks: Option<u32>,
    mut job: Builder,
) -> Result<Workload, LoadError> {
    let first = graphs[0].rank;
    graphs.sort_by_key(|graph| graph.rank);
    if let Some([one, other]) = graphs.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
        let cause = format!(
            "{} is of rank {} too; name one file, or give each trace a folder",
            one.file, one.rank
        );
        return Err(LoadError::at(&other.file, cause));
    }
    let world = match (size_of_job(&graphs), ranks) {
        (Ok(world), _) if ranks.is_none_or(|ranks| ranks == world) => world,
        (Err(error), None) => return Err(error),
        (recorded, ranks) => {
            graphs.retain(|graph| graph.rank == first);
            let graph = &mut graphs[0];
            graph.world = recorded.ok().or(graph.world);
            return copy(graph, ranks.unwrap_or(1), job);
        }
    };
    job.grow(world.into());
    let mut communicators = Communicators::default();
    for graph in &graphs {
        write(graph, graph.rank, &mut communicators, &mut job)?;
    }
    finish(&graphs, job)
}

fn size_of_job(graphs: &[RankGraph]) -> Result<u32, LoadError> {
    let mut stated = graphs.iter().filter_map(|graph| Some((graph.world?, &graph.file)));
    let first = stated.next();
    if let Some(((size, file), (other, other_file))) =
        first.zip(stated.find(|it| Some(it.0) != first.map(|it| it.0)))
    {
        return Err(LoadError::at(
            other_file,
            format!("it is of a job of {other} ranks, but {file} of one of {size}"),
        ));
    }
    let members = graphs
        .iter()
        .flat_map(|graph| &graph.groups)
        .flat_map(|group| group.members.iter().flat_map(|it| it.iter()));
    let highest = members.chain(graphs.iter().map(|graph| &graph.rank)).max().copied().unwrap_or(0);
    let world = first.map_or(0, |it| it.0).max(highest.saturating_add(1));
    if let Some(missing) =
        (0..world).find(|&rank| graphs.get(rank as usize).is_none_or(|it| it.rank != rank))
    {
        let cause = format!(
            "the job has {world} ranks, and the files of only {} are there: rank {missing} has none",
            graphs.len()
        );
        return Err(LoadError::from(cause).hint(STAND_IN));
    }
    if first.is_none() && world == 1 && graphs[0].collectives().any(|group| group.members.is_none())
    {
        return Err(
            LoadError::from("it has collectives, but the file of only one rank").hint(STAND_IN)
        );
    }
    Ok(world)
}

fn copy(graph: &mut RankGraph, ranks: u32, mut job: Builder) -> Result<Workload, LoadError> {
    let message = graph
        .nodes
        .iter()
        .find(|node| matches!(node.work, Work::Send { .. } | Work::Receive { .. }));
    if let Some(node) = message {
        let cause = format!(
            "record {} is a send or a receive, so this rank cannot stand for all",
            node.record
        );
        return Err(LoadError::at(&graph.file, cause));
    }
    if u64::from(ranks) * (graph.nodes.len() + graph.edges.len() / 8) as u64 > MOST_COPIED {
        return Err(format!(
            "{ranks} copies of it would pass the limit of {MOST_COPIED} operations"
        )
        .into());
    }
    for group in &mut graph.groups {
        group.members.take_if(|members| Some(members.len() as u32) == graph.world);
    }
    for node in &mut graph.nodes {
        if let Work::Collective { kind, group, input, splits, .. } = &mut node.work {
            *splits = None;
            // A larger job has the same model, and so smaller shards of it.
            if let (CollectiveKind::Allgather, None, Some(world)) =
                (kind, &graph.groups[*group].members, graph.world)
            {
                input.0 = input.0.saturating_mul(world.into()).div_ceil(ranks.into());
            }
        }
    }
    job.grow(ranks.into());
    job.assume(&format!("rank {} stands for every rank", graph.rank), ranks.into());
    let mut communicators = Communicators::default();
    for rank in 0..ranks {
        write(graph, rank, &mut communicators, &mut job)?;
    }
    finish(std::slice::from_ref(graph), job)
}

fn finish(graphs: &[RankGraph], mut job: Builder) -> Result<Workload, LoadError> {
    for graph in graphs {
        graph.assumed.iter().for_each(|(what, &count)| job.assume(what, count));
        graph.ignored.iter().for_each(|(what, &count)| job.ignore(what, count));
    }
    if graphs.iter().any(RankGraph::computes) && !graphs.iter().any(RankGraph::waits_for_others) {
        let collectives = graphs.iter().map(|graph| graph.collectives().count() as u64).sum();
        job.assume("nothing waits for the collectives, so no network can matter unless they outlast all computation", collectives);
    }
    Ok(job.finish()?)
}

/// Gives `rank` the operations of `graph`, which may be another rank's.
fn write(
    graph: &RankGraph,
    rank: u32,
    communicators: &mut Communicators,
    job: &mut Builder,
) -> Result<(), LoadError> {
    let name: Arc<str> = graph.file.to_string().into();
    job.file(Rank(rank), &name);
    let mut known = vec![None; graph.groups.len()];
    for Node { record, processor, work } in &graph.nodes {
        let blame = |cause: String| LoadError::at(&graph.file, format!("record {record}: {cause}"));
        let comm = match *work {
            Work::Collective { group, .. }
            | Work::Send { group, .. }
            | Work::Receive { group, .. } => {
                let mut find = || communicators.find(&graph.groups[group], graph.rank, rank, job);
                let comm = known[group].map_or_else(|| find().map_err(blame), Ok)?;
                *known[group].insert(comm)
            }
            _ => CommId::WORLD,
        };
        let members = job.size(comm);
        let mut own = job.graph(Rank(rank)).at(*record);
        match *work {
            Work::Compute(time) | Work::Delay(time) => own.compute(time, *processor),
            Work::Until(time) => own.until(time, *processor),
            Work::Kernel { flops, bytes } => own.kernel(flops, bytes, *processor),
            Work::Collective { kind, input, ref splits, root, .. } => {
                let share = splits.clone().map_or_else(|| share(kind, input, members), Share::Each);
                let call = Call::new(kind, share).comm(comm);
                own.collective(
                    match root {
                        Some(root) => call.root(root),
                        None => call,
                    },
                    *processor,
                )
            }
            Work::Send { to, tag, bytes, mode, .. } => {
                own.send(Message::to(Rank(to), bytes).tag(tag).comm(comm).mode(mode), *processor)
            }
            Work::Receive { from, tag, .. } => {
                let source = from.map_or(Selector::ANY_SOURCE, |from| Rank(from).into());
                own.recv(source.tag(tag).comm(comm), *processor)
            }
        };
    }
    let mut own = job.graph(Rank(rank));
    graph.edges.iter().for_each(|[first, then]| own.requires(OpId(then.0), OpId(first.0), false));
    job.close(Rank(rank));
    Ok(job.status()?)
}

/// What a rank's whole input means for a collective of so many members.
fn share(kind: CollectiveKind, input: Bytes, members: u32) -> Share {
    use CollectiveKind::*;
    let block = Bytes((input.0 / u64::from(members)).max(input.0.min(1)));
    match kind {
        Barrier => Share::Unknown,
        Scatter if input.0 == 0 => Share::Unknown,
        Allgather | Gather => Share::Own(input),
        Alltoall => Share::Own(block),
        ReduceScatter | Scatter => Share::Same(block),
        Allreduce | Broadcast | Reduce | Scan => Share::Same(input),
    }
}
