//! What a rank can do whose order is given by dependencies.

use super::{Call, Message, RankBuilder, Request, Selector};
use crate::dag::{Access, Op};
use crate::graph::{Edge, Graph};
use crate::ids::{OpId, Rank};
use crate::units::{Bytes, Time};

/// Appends to a rank whose operations are ordered only by their dependencies. Those on one `cpu`
/// take turns.
#[derive(Debug)]
pub struct GraphBuilder<'a>(RankBuilder<'a>);

impl<'a> GraphBuilder<'a> {
    #[inline]
    pub(super) fn new(rank: RankBuilder<'a>) -> Self {
        Self(rank)
    }

    /// Says where the trace has the operations that follow, for messages.
    #[inline]
    pub fn at(self, line: u32) -> Self {
        Self(self.0.at(line))
    }

    /// A computation.
    #[inline]
    pub fn compute(&mut self, time: Time, cpu: u8) -> OpId {
        self.graph().cpus.push(cpu);
        self.0.push(Op::Compute(time)).op
    }

    /// A computation on a GPU, whose time follows from its arithmetic and the memory that it touches.
    pub fn kernel(&mut self, flops: u64, bytes: Bytes, cpu: u8) -> OpId {
        self.graph().cpus.push(cpu);
        self.0.push(Op::Kernel { flops, bytes }).op
    }

    /// A pause until `time` after the job's start.
    pub fn until(&mut self, time: Time, cpu: u8) -> OpId {
        self.graph().cpus.push(cpu);
        self.0.push(Op::Until(time)).op
    }

    /// A send.
    #[inline]
    pub fn send(&mut self, message: Message, cpu: u8) -> OpId {
        self.graph().cpus.push(cpu);
        self.0.send(message).op
    }

    /// A receive.
    #[inline]
    pub fn recv(&mut self, selector: Selector, cpu: u8) -> OpId {
        self.graph().cpus.push(cpu);
        self.0.recv(selector).op
    }

    /// Makes the latest send or receive use this NIC of its node. If all of a rank's use NIC 0, the machine chooses.
    #[inline]
    pub fn through_nic(&mut self, nic: u8) {
        if nic > 0 {
            let graph = self.graph();
            graph.nics.resize(graph.cpus.len().saturating_sub(1), 0);
            graph.nics.push(nic);
        }
    }

    /// A one-sided operation. What it returns can be given to [`Builder::link`](super::Builder::link).
    pub fn remote(&mut self, access: Access, target: Rank, bytes: Bytes, cpu: u8) -> Request {
        self.graph().cpus.push(cpu);
        self.0.remote(access, target, bytes)
    }

    /// A wait for the one-sided operation that [`Builder::link`](super::Builder::link) names.
    pub fn watch(&mut self) -> Request {
        self.graph().cpus.push(0);
        self.0.watch()
    }

    /// This rank's part in the communicator's next collective. They are matched in the order written.
    pub fn collective(&mut self, call: Call, cpu: u8) -> OpId {
        self.graph().cpus.push(cpu);
        self.0.collective(call).op
    }

    /// `op` starts after `first` has ended or, if `on_start`, after it has started.
    #[inline]
    pub fn requires(&mut self, op: OpId, first: OpId, on_start: bool) {
        let graph = self.graph();
        if op.max(first).index() < graph.cpus.len() {
            graph.edges.push((first, Edge { to: op, on_start }));
        } else {
            self.0.refuse("a dependency names an operation that the rank does not have".into());
        }
    }

    #[inline]
    fn graph(&mut self) -> &mut GraphDraft {
        let (graphs, rank) = (&mut self.0.job.graphs, self.0.rank.index());
        if rank >= graphs.len() {
            graphs.resize_with(rank + 1, Option::default);
        }
        graphs[rank].get_or_insert_default()
    }
}

/// A graph whose edges come in any order.
#[derive(Debug, Default)]
pub(super) struct GraphDraft {
    cpus: Vec<u8>,
    nics: Vec<u8>,
    edges: Vec<(OpId, Edge)>,
}

impl GraphDraft {
    pub(super) fn finish(mut self) -> Graph {
        self.edges.sort_by_key(|&(from, _)| from);
        let mut edges = self.edges.into_iter().peekable();
        let mut graph = Graph::with_capacity(self.cpus.len());
        for (op, cpu) in (0..).map(OpId).zip(self.cpus) {
            graph.push(cpu);
            while let Some((_, edge)) = edges.next_if(|&(from, _)| from == op) {
                graph.connect(edge);
            }
        }
        graph.set_nics(self.nics);
        graph.trim();
        graph
    }
}
