//! The order in which a group runs those of its collectives that no dependency orders.
//!
//! All members have to keep one order. That of the ids alone would hold a pipeline's next microbatch back until the
//! one before has been to the last stage and back. So a collective that follows fewer messages goes first.

use ahash::AHashMap;

use crate::training::{NodeId, RankGraph, Work, count};

/// A node of the whole job, in which the members' parts of a collective are one.
#[derive(Clone, Copy)]
struct Vertex(u32);

/// Makes each collective wait for the one before it in its group.
pub(super) fn chain_collectives(graphs: &mut [RankGraph]) {
    let has_receives = (graphs.iter().flat_map(|graph| &graph.nodes))
        .any(|node| matches!(node.work, Work::Receive { .. }));
    let depths = has_receives.then(|| depths(graphs));
    for (rank, graph) in graphs.iter_mut().enumerate() {
        let depth = |id: NodeId| depths.as_ref().map_or(0, |all| all[rank][id.index()]);
        let collectives = (0..).map(NodeId).zip(&graph.nodes).filter_map(|(id, node)| {
            let Work::Collective { group, .. } = node.work else { return None };
            Some((group, depth(id), id))
        });
        let mut turns: Vec<_> = collectives.collect();
        turns.sort_unstable();
        let pairs = turns.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let edges = pairs.map(|pair| [pair[0].2, pair[1].2]);
        let new: Vec<_> = edges.filter(|&edge| !graph.has_edge(edge)).collect();
        for edge in new {
            count(&mut graph.assumed, "a group runs its collectives one after another");
            graph.edges.push(edge);
        }
        graph.edges.sort_by_key(|&[_, then]| then);
    }
}

/// By rank and node, the most messages on any chain that leads to it.
///
/// No dependency leads to a lower depth, so ordering by it makes no cycle.
fn depths(graphs: &[RankGraph]) -> Vec<Vec<u32>> {
    let (vertices, count) = vertices(graphs);
    // Each has the messages that it adds.
    let mut edges = Vec::new();
    let mut channels = AHashMap::<_, [Vec<Vertex>; 2]>::new();
    for (graph, own) in graphs.iter().zip(&vertices) {
        edges.extend(graph.edges.iter().map(|edge| (edge.map(|id| own[id.index()]), 0)));
        for (node, &vertex) in graph.nodes.iter().zip(own) {
            let (channel, end) = match node.work {
                Work::Send { to, tag, .. } => ((graph.rank, to, tag), 0),
                Work::Receive { from: Some(from), tag, .. } => ((from, graph.rank, tag), 1),
                _ => continue,
            };
            channels.entry(channel).or_default()[end].push(vertex);
        }
    }
    for [sends, receives] in channels.into_values() {
        edges.extend(sends.into_iter().zip(receives).map(|ends| (ends.into(), 1)));
    }
    let depths = longest_paths(edges, count);
    vertices.iter().map(|own| own.iter().map(|it| depths[it.0 as usize]).collect()).collect()
}

/// By rank and node, with their number. The n-th collectives of a group's members are one.
fn vertices(graphs: &[RankGraph]) -> (Vec<Vec<Vertex>>, usize) {
    let (mut count, mut collectives) = (0, AHashMap::new());
    let mut next = || {
        count += 1;
        Vertex(count - 1)
    };
    let of_rank = |graph| {
        let RankGraph { nodes, groups, .. }: &RankGraph = graph;
        let mut entered = vec![0u32; groups.len()];
        let vertices = nodes.iter().map(|node| match node.work {
            Work::Collective { group: index, .. } => {
                entered[index] += 1;
                let group = &groups[index];
                let first = group.members.as_ref().map_or(0, |members| members[0]);
                *collectives.entry((&group.name, first, entered[index])).or_insert_with(&mut next)
            }
            _ => next(),
        });
        vertices.collect()
    };
    let vertices = graphs.iter().map(of_rank).collect();
    (vertices, count as usize)
}

/// What lies on or behind a cycle has no true length, but then the job cannot end anyway.
fn longest_paths(mut edges: Vec<([Vertex; 2], u32)>, count: usize) -> Vec<u32> {
    edges.sort_unstable_by_key(|([first, _], _)| first.0);
    let (mut missing, mut lengths) = (vec![0u32; count], vec![0; count]);
    edges.iter().for_each(|([_, then], _)| missing[then.0 as usize] += 1);
    let mut ready: Vec<_> = (0..count).filter(|&vertex| missing[vertex] == 0).collect();
    while let Some(vertex) = ready.pop() {
        let later = &edges[edges.partition_point(|([first, _], _)| (first.0 as usize) < vertex)..];
        for &([_, then], added) in later.iter().take_while(|(ends, _)| ends[0].0 as usize == vertex)
        {
            let then = then.0 as usize;
            lengths[then] = lengths[then].max(lengths[vertex] + added);
            missing[then] -= 1;
            ready.extend((missing[then] == 0).then_some(then));
        }
    }
    lengths
}
