//! Joins the ranks' graphs into a job, or copies one of them for all.

use std::sync::Arc;

use tracewind_workload::{
    Builder, Bytes, Call, CollectiveKind, CommId, Message, OpId, OutOfMemory, Rank, Selector,
    Share, Workload,
};

use super::groups::Communicators;
use super::{Node, RankGraph, Work};
use crate::LoadOptions;
use crate::error::LoadError;

/// The most operations that copies of one rank may come to.
const MOST_COPIED: u64 = 1 << 28;
/// What a copy takes while it is loaded.
const BYTES_PER_NODE: u64 = 44;
const BYTES_PER_EDGE: u64 = 4;
const STAND_IN: &str =
    "give every rank's file, or add @ranks=N to let one rank stand for all N of a symmetric job";

/// Makes the job of all `graphs`, or if `ranks` asks for more or other ranks than they have, of copies of the first.
pub(crate) fn assemble(
    mut graphs: Vec<RankGraph>,
    &LoadOptions { ranks, memory, .. }: &LoadOptions,
    mut job: Builder,
) -> Result<Workload, LoadError> {
    let first = graphs[0].rank;
    graphs.sort_by_key(|graph| graph.rank);
    if let Some([one, other]) = graphs.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
        let cause = format!(
            "{} is of rank {} too; give each trace a folder of its own",
            one.file, one.rank
        );
        return Err(LoadError::at(&other.file, cause));
    }
    let world = match (size_of_job(&graphs), ranks) {
        (Ok(world), _) if ranks.is_none_or(|ranks| ranks == world) => world,
        (Err(error), None) => return Err(error),
        (recorded, ranks) => {
            job.ignore(
                "files of other ranks, and so the waits for those that are late",
                graphs.len() as u64 - 1,
            );
            graphs.retain(|graph| graph.rank == first);
            let graph = &mut graphs[0];
            graph.world = recorded.ok().or(graph.world);
            return copy(graph, ranks.unwrap_or(1), memory, job);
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
    // Ranks may share one list of a group's members.
    let mut seen = ahash::AHashSet::new();
    let lists = graphs.iter().flat_map(|graph| &graph.groups).flat_map(|group| &group.members);
    let members = lists.filter(|list| seen.insert(list.as_ptr())).flat_map(|list| list.iter());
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

fn copy(
    graph: &mut RankGraph,
    ranks: u32,
    memory: Option<Bytes>,
    mut job: Builder,
) -> Result<Workload, LoadError> {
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
    let is_sizeless = |node: &&Node| {
        matches!(node.work, Work::Collective { kind: CollectiveKind::Scatter, input: Bytes(0), .. })
    };
    if let Some(Node { record, .. }) = graph.nodes.iter().find(is_sizeless) {
        let cause = format!("record {record} is a scatter, whose size only its root has");
        return Err(
            LoadError::at(&graph.file, cause).hint("Give the root's file to stand for all.")
        );
    }
    if u64::from(ranks) * (graph.nodes.len() + graph.edges.len() / 8) as u64 > MOST_COPIED {
        return Err(format!(
            "{ranks} copies of it would pass the limit of {MOST_COPIED} operations"
        )
        .into());
    }
    let each =
        graph.nodes.len() as u64 * BYTES_PER_NODE + graph.edges.len() as u64 * BYTES_PER_EDGE;
    OutOfMemory::check(Bytes(each * u64::from(ranks)), memory.unwrap_or(Bytes(u64::MAX)))?;
    for group in &mut graph.groups {
        group.members.take_if(|members| Some(members.len() as u32) == graph.world);
    }
    let grows = resize_groups(graph, ranks, &mut job)?;
    for node in &mut graph.nodes {
        if let Work::Collective { kind, group, input, splits, .. } = &mut node.work {
            let is_everyone = graph.groups[*group].members.is_none();
            if splits.take_if(|splits| !is_everyone || splits.len() != ranks as usize).is_some() {
                job.assume("the uneven parts of an all-to-all are made even", 1);
            }
            match (kind, grows[*group], graph.world) {
                // A larger job has the same model, and so smaller shards of it.
                (CollectiveKind::Allgather | CollectiveKind::Gather, true, Some(world)) => {
                    input.0 = input.0.saturating_mul(world.into()).div_ceil(ranks.into());
                }
                (CollectiveKind::Allgather | CollectiveKind::Gather, true, None) => {
                    job.assume(
                        "the recorded job's size is unknown, so a gather or an allgather keeps its shard",
                        1,
                    );
                }
                _ => {}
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

/// Lets the groups that reach across the recorded job reach across one of `ranks`. Returns for each whether it does.
fn resize_groups(
    graph: &mut RankGraph,
    ranks: u32,
    job: &mut Builder,
) -> Result<Vec<bool>, LoadError> {
    let used: ahash::AHashSet<_> = graph.collectives().cloned().collect();
    let (mut grows, mut widest) = (Vec::new(), None);
    for group in &mut graph.groups {
        let is_used = used.contains(group);
        grows.push(match graph.world.filter(|&world| is_used && world != ranks) {
            Some(world) => {
                let grows = group
                    .resize(graph.rank, world, ranks)
                    .map_err(|cause| LoadError::at(&graph.file, cause))?;
                let change = if grows { "change their size with it" } else { "keep their size" };
                let reach = if grows { "reach" } else { "do not reach" };
                job.assume(
                    &format!(
                        "groups that {reach} across the recorded job of {world} ranks {change}"
                    ),
                    1,
                );
                grows
            }
            None => group.members.is_none(),
        });
        widest = widest.max(is_used.then(|| group.span().unwrap_or(ranks.into())));
    }
    if let Some(span) = widest.filter(|&span| span < u64::from(ranks)) {
        job.assume(
            &format!("no group joins the job's parts of {span} ranks, so they never communicate"),
            u64::from(ranks) / span,
        );
    }
    Ok(grows)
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
                // A copy gives as much to the rank that is so many ahead of it.
                let turned = splits.clone().map(|mut splits| {
                    let ahead = (rank + members - graph.rank % members) as usize;
                    let steps = ahead % splits.len().max(1);
                    splits.rotate_right(if rank == graph.rank { 0 } else { steps });
                    splits
                });
                let share = turned.map_or_else(|| share(kind, input, members), Share::Each);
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
