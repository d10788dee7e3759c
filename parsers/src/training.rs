//! What the readers of training traces share: the graph that each rank's file becomes.

mod assemble;
mod groups;

pub(crate) use assemble::assemble;
pub(crate) use groups::Group;
use tracewind_workload::{Bytes, CollectiveKind, Notes, SendMode, Time, id};

use crate::error::Parsed;
use crate::input::File;

const MOST_GROUPS: usize = 1 << 14;

id! {
    /// A node's position in its rank's graph.
    pub(crate) NodeId
}

/// One rank's file. Its nodes are in an order in which they could run, but that a collective may wait for a later one.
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

    pub(crate) fn has_edge(&self, edge: [NodeId; 2]) -> bool {
        let later = &self.edges[self.edges.partition_point(|other| other[1] < edge[1])..];
        later.iter().take_while(|other| other[1] == edge[1]).any(|other| *other == edge)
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
