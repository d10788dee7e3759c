//! Takes operations out of a workload.

use crate::compact;
use crate::dag::{Op, Partner, Workload};
use crate::ids::{CollectiveId, OpId, Rank};
use crate::units::Time;

impl Workload {
    /// Replaces each operation by what `keep` returns, which must keep or drop the two ends of a
    /// message, and all parts of a collective, together. Waits shrink to what is left.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(Rank, OpId, Op) -> Option<Op>) {
        let mut used = vec![false; self.collectives.len()];
        // Per rank and old operation, how many operations are kept before it.
        let mut moves: Vec<Vec<u32>> = Vec::with_capacity(self.programs.len());
        for (rank, program) in (0..).map(Rank).zip(&mut self.programs) {
            let mut before = Vec::with_capacity(program.ops.len());
            let mut ops = Vec::with_capacity(program.ops.len());
            let tags = self.origin.tags.get_mut(rank.index());
            let mut old_tags = tags.as_deref().into_iter().flatten();
            let mut new_tags = Vec::new();
            for (id, &op) in (0..).map(OpId).zip(&program.ops) {
                before.push(ops.len() as u32);
                let tag = op.has_tag().then(|| old_tags.next()).flatten();
                match keep(rank, id, op) {
                    Some(Op::Wait { first, count: count @ 1.., line }) => {
                        let start = before[first.index()];
                        let count = before[first.index() + count as usize] - start;
                        ops.extend((count > 0).then_some(Op::Wait {
                            first: OpId(start),
                            count,
                            line,
                        }));
                    }
                    Some(op) => {
                        if let Op::Collective { id, .. } = op {
                            used[id.index()] = true;
                        }
                        new_tags.extend(tag);
                        ops.push(op);
                    }
                    // A vertex stays, to pass on the order between its neighbours.
                    None => ops.extend(program.graph.as_ref().map(|_| Op::Compute(Time::ZERO))),
                }
            }
            compact::trim(&mut ops);
            compact::trim(&mut new_tags);
            program.ops = ops;
            if let Some(tags) = tags {
                *tags = new_tags;
            }
            moves.push(before);
        }

        let count = |kept: &mut u32, &used| Some(std::mem::replace(kept, *kept + u32::from(used)));
        let ids: Vec<u32> = used.iter().scan(0, count).collect();
        let mut used = used.into_iter();
        self.collectives.retain(|_| used.next() == Some(true));
        let moved = |rank: Rank, op: OpId| OpId(moves[rank.index()][op.index()]);
        for op in self.programs.iter_mut().flat_map(|program| &mut program.ops) {
            match op {
                Op::Send { to, recv: far, .. } | Op::Remote { target: to, watcher: far, .. } => {
                    *far = far.get().map_or(Partner::NONE, |far| moved(*to, far).into());
                }
                Op::Recv { from, send: far, .. } | Op::Watch { from, write: far, .. } => {
                    *far = moved(*from, *far);
                }
                Op::Collective { id, .. } => *id = CollectiveId(ids[id.index()]),
                _ => {}
            }
        }
    }
}
