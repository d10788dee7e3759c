//! A quick proof that a graph issues two operations in the order in which they were given.

use crate::{Graph, OpId};

/// The forest in which each operation hangs under its latest earlier predecessor, as nested intervals.
pub(super) struct Ancestry {
    /// Per operation, its number in preorder and the size of its subtree.
    spans: Vec<(u32, u32)>,
    is_free: Vec<bool>,
}

impl Ancestry {
    pub(super) fn of(graph: &Graph) -> Self {
        let ops = graph.ops().len();
        // One more entry stands for the parent of the roots.
        let mut parents = vec![ops; ops];
        let mut is_free = vec![true; ops];
        for op in graph.ops() {
            for edge in graph.successors(op) {
                is_free[edge.to.index()] = false;
                if edge.to > op {
                    parents[edge.to.index()] = op.index();
                }
            }
        }
        let mut spans = vec![(0, 1); ops + 1];
        for op in (0..ops).rev() {
            // For now, the first number counts from the parent's.
            spans[op].0 = spans[parents[op]].1;
            spans[parents[op]].1 += spans[op].1;
        }
        for op in 0..ops {
            spans[op].0 += spans[parents[op]].0;
        }
        Self { spans, is_free }
    }

    /// Whether `later` certainly does not start before `earlier`. `false` proves nothing.
    pub(super) fn orders(&self, earlier: OpId, later: OpId) -> bool {
        let (first, size) = self.spans[earlier.index()];
        self.is_free[earlier.index()]
            || (first..first + size).contains(&self.spans[later.index()].0)
    }
}
