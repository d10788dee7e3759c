//! Lets several threads write the ranks of one job.

use super::Builder;
use crate::dag::{Op, note};

impl Builder {
    /// A builder for some ranks of this job, which [`absorb`](Self::absorb) takes in again. It may use this one's
    /// communicators in messages and collectives, but can make none.
    pub fn part(&self) -> Self {
        let mut part = Self { deferred_calls: Some(Vec::new()), ..Self::default() };
        part.workload.origin.binary = self.workload.origin.binary;
        part
    }

    /// Takes in a [`part`](Self::part), as if its ranks had been written here. None of them may have been.
    pub fn absorb(&mut self, mut part: Self) {
        self.grow(part.ranks().into());
        let (own, theirs) = (&mut self.workload, &mut part.workload);
        for (rank, program) in theirs.programs.iter_mut().enumerate() {
            if !program.ops.is_empty() {
                own.programs[rank] = std::mem::take(program);
                own.origin.tags[rank] = std::mem::take(&mut theirs.origin.tags[rank]);
                self.receives[rank] = std::mem::take(&mut part.receives[rank]);
            }
        }
        move_some(&mut own.origin.files, &mut theirs.origin.files);
        own.origin.files.resize(own.programs.len(), None);
        move_some(&mut self.graphs, &mut part.graphs);
        self.sends.resize_with(self.sends.len().max(part.sends.len()), Default::default);
        self.sends.iter_mut().zip(&part.sends).for_each(|(own, later)| own.append(later));
        theirs.assumed.iter().for_each(|(what, &count)| note(&mut own.assumed, what, count));
        theirs.ignored.iter().for_each(|(what, &count)| note(&mut own.ignored, what, count));
        self.dropped.append(&mut part.dropped);
        self.has_links |= part.has_links;

        for (request, call) in part.deferred_calls.into_iter().flatten() {
            let line = self.workload.op(request.rank, request.op).line();
            match self.calls.enter(request.rank, line, call, &self.workload.origin) {
                Ok(entered) => {
                    if let Some(Op::Collective { id, member, .. }) = self.op(request) {
                        (*id, *member) = entered;
                    }
                }
                Err(error) => return self.fail(error),
            }
        }
        part.error.into_iter().for_each(|error| self.fail(error));
    }
}

/// Moves the entries that are there to the same places of another list.
fn move_some<T>(to: &mut Vec<Option<T>>, from: &mut [Option<T>]) {
    to.resize_with(to.len().max(from.len()), || None);
    for (to, from) in to.iter_mut().zip(from).filter(|(_, from)| from.is_some()) {
        *to = from.take();
    }
}
