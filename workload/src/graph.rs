//! Explicit dependencies among one rank's operations.

use crate::hints::prefetch;
use crate::ids::OpId;
use crate::{compact, leb128};

/// A dependency: operation `to` may not start before the edge's source has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The operation that waits.
    pub to: OpId,
    /// It waits only for the source to start.
    pub on_start: bool,
}

/// The order of a rank's operations, and the CPUs on which they take turns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    /// Per operation, its CPU. Those past the end of the list are on CPU 0.
    cpus: Vec<u8>,
    /// The same for its NIC.
    nics: Vec<u8>,
    /// Per operation, where its edges begin in `edges`.
    starts: Vec<u32>,
    /// Most edges lead to a neighbour, so each is its distance in LEB128, nearly always one byte:
    /// `on_start` in the lowest bit, then the sign.
    edges: Vec<u8>,
    /// One past the furthest operation that an edge leads to.
    reach: u64,
    has_edges_on_start: bool,
}

#[derive(Clone)]
struct Successors<'a> {
    op: OpId,
    bytes: &'a [u8],
}

impl Iterator for Successors<'_> {
    type Item = Edge;

    #[inline(always)]
    fn next(&mut self) -> Option<Edge> {
        let code = leb128::read(&mut self.bytes)?;
        let to = OpId(compact::at_distance(self.op.0, (code >> 1) as u32));
        Some(Edge { to, on_start: code & 1 != 0 })
    }
}

impl Graph {
    /// The most bytes of edges, which `starts` can index.
    const EDGE_LIMIT: usize = u32::MAX as usize;

    /// No operations yet, and room for `ops` of them in a chain.
    pub fn with_capacity(ops: usize) -> Self {
        Self { starts: Vec::with_capacity(ops), edges: Vec::with_capacity(ops), ..Self::default() }
    }

    /// Adds the next operation.
    #[inline]
    pub fn push(&mut self, cpu: u8) {
        if cpu > 0 {
            self.cpus.resize(self.starts.len(), 0);
            self.cpus.push(cpu);
        }
        self.starts.push(self.edges.len() as u32);
    }

    /// Adds an edge that leaves the latest operation.
    #[inline]
    pub fn connect(&mut self, Edge { to, on_start }: Edge) {
        self.reach = self.reach.max(u64::from(to.0) + 1);
        self.has_edges_on_start |= on_start;
        let distance = compact::distance(self.starts.len().wrapping_sub(1) as u32, to.0);
        leb128::write(&mut self.edges, u64::from(distance) << 1 | u64::from(on_start));
    }

    /// The CPU on which `op` takes its turn.
    #[inline]
    pub fn cpu(&self, op: OpId) -> u8 {
        self.cpus.get(op.index()).copied().unwrap_or(0)
    }

    /// The NIC that a send or receive asks for, unless the rank leaves that to the machine.
    #[inline]
    pub fn nic(&self, op: OpId) -> Option<u8> {
        (!self.nics.is_empty()).then(|| self.nics.get(op.index()).copied().unwrap_or(0))
    }

    /// Per operation, its NIC. Those past the end of the list use NIC 0.
    pub fn nics(&self) -> &[u8] {
        &self.nics
    }

    /// Replaces [`nics`](Self::nics).
    pub fn set_nics(&mut self, nics: Vec<u8>) {
        self.nics = nics;
    }

    /// The highest CPU in use.
    pub(crate) fn last_cpu(&self) -> u8 {
        self.cpus.iter().copied().max().unwrap_or(0)
    }

    /// The edges that leave `op`.
    #[inline(always)]
    pub fn successors(&self, op: OpId) -> impl Iterator<Item = Edge> + Clone + '_ {
        let end = self.starts.get(op.index() + 1).map_or(self.edges.len(), |&end| end as usize);
        Successors { op, bytes: &self.edges[self.starts[op.index()] as usize..end] }
    }

    /// Fetches where an operation's edges begin, and in a second step the edges.
    #[inline(always)]
    pub(crate) fn prefetch(&self, op: OpId, is_second: bool) {
        match self.starts.get(op.index()) {
            Some(&start) if is_second => prefetch(&self.edges, start as usize),
            _ => prefetch(&self.starts, op.index()),
        }
    }

    #[inline]
    pub(crate) fn has_edges_on_start(&self) -> bool {
        self.has_edges_on_start
    }

    /// Per operation, how many edges lead to it.
    pub(crate) fn in_degrees(&self) -> Vec<u32> {
        let mut degrees = vec![0; self.starts.len()];
        for op in self.ops() {
            self.successors(op).for_each(|edge| degrees[edge.to.index()] += 1);
        }
        degrees
    }

    /// The memory that it holds, in bytes.
    pub fn footprint(&self) -> usize {
        self.cpus.capacity()
            + self.nics.capacity()
            + self.starts.capacity() * size_of::<u32>()
            + self.edges.capacity()
    }

    pub(crate) fn ops(&self) -> impl DoubleEndedIterator<Item = OpId> + ExactSizeIterator + use<> {
        (0..self.starts.len() as u32).map(OpId)
    }

    /// Whether it is a graph of exactly `ops` operations.
    pub(crate) fn spans(&self, ops: usize) -> bool {
        self.starts.len() == ops && self.reach <= ops as u64 && self.edges.len() <= Self::EDGE_LIMIT
    }

    pub(crate) fn trim(&mut self) {
        compact::trim(&mut self.cpus);
        compact::trim(&mut self.nics);
        compact::trim(&mut self.edges);
    }

    /// An operation that, through the edges, requires itself.
    pub(crate) fn on_cycle(&self) -> Option<OpId> {
        let mut missing = self.in_degrees();
        let mut free: Vec<OpId> = self.ops().filter(|op| missing[op.index()] == 0).collect();
        while let Some(op) = free.pop() {
            for edge in self.successors(op) {
                missing[edge.to.index()] -= 1;
                free.extend((missing[edge.to.index()] == 0).then_some(edge.to));
            }
        }
        // Whatever is left has a predecessor that is left, so going back far enough ends on a cycle.
        let left = || self.ops().filter(|op| missing[op.index()] > 0);
        let mut predecessor = vec![OpId(0); missing.len()];
        for op in left() {
            self.successors(op).for_each(|edge| predecessor[edge.to.index()] = op);
        }
        Some(self.ops().fold(left().next()?, |op, _| predecessor[op.index()]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_gives_back_what_was_put_in(ops: Vec<(u8, Vec<(u32, u8, bool)>)>) {
            let edge = |&(to, shift, on_start): &(u32, u8, bool)| Edge { to: OpId(to >> (shift % 32)), on_start };
            let mut graph = Graph::default();
            for (cpu, edges) in &ops {
                graph.push(cpu % 3);
                edges.iter().for_each(|parts| graph.connect(edge(parts)));
            }
            for (op, (cpu, edges)) in (0..).map(OpId).zip(&ops) {
                prop_assert_eq!(graph.cpu(op), cpu % 3);
                prop_assert!(graph.successors(op).eq(edges.iter().map(edge)));
            }
        }
    }
}
