//! What a trace tells of its calls beside what they do: their names, their sites and their phases.

use std::sync::Arc;

use crate::ids::Rank;

crate::id! {
    /// A position in [`Contexts::all`]. The default is that of a call of which nothing is told.
    pub ContextId
}

/// What the trace tells of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context {
    /// The function that was called, in lower case and without `MPI_`.
    pub operation: Option<Arc<str>>,
    /// Where the program called it.
    pub site: Option<Arc<str>>,
    /// The phase that the program was in.
    pub phase: Option<Arc<str>>,
}

impl Context {
    /// The operation of a function such as `MPI_Allreduce`. A form with large counts is the same operation.
    pub fn operation_of(function: &str) -> Arc<str> {
        let name = function.strip_prefix("MPI_").map(|it| it.strip_suffix("_c").unwrap_or(it));
        name.unwrap_or(function).to_lowercase().into()
    }
}

/// The contexts of a workload's calls. Both lists are empty if the trace tells of none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contexts {
    /// Each one once, the empty one first.
    pub all: Vec<Context>,
    /// Per rank, in rising order, the lines of the trace from which on its calls have another context.
    pub changes: Vec<Vec<(u32, ContextId)>>,
}

impl Contexts {
    pub(crate) fn is_sound(&self, ranks: u32) -> bool {
        let is_sound = |changes: &Vec<(u32, ContextId)>| {
            changes.is_sorted_by_key(|&(line, _)| line)
                && changes.iter().all(|(_, id)| id.index() < self.all.len())
        };
        *self == Self::default()
            || self.all.first() == Some(&Context::default())
                && self.changes.len() == ranks as usize
                && self.changes.iter().all(is_sound)
    }

    /// Finds the context of a rank's lines. It is quick for lines that lie near each other.
    pub(crate) fn finder(&self, rank: Rank) -> impl FnMut(u32) -> ContextId {
        let changes = self.changes.get(rank.index()).map_or(&[][..], Vec::as_slice);
        let mut passed = changes.len();
        move |line| {
            let fits = |passed: usize| {
                changes[..passed].last().is_none_or(|&(from, _)| from <= line)
                    && changes.get(passed).is_none_or(|&(from, _)| from > line)
            };
            passed = [passed, passed.saturating_sub(1)]
                .into_iter()
                .find(|&near| fits(near))
                .unwrap_or_else(|| changes.partition_point(|&(from, _)| from <= line));
            changes[..passed].last().map_or(ContextId::default(), |&(_, id)| id)
        }
    }
}
