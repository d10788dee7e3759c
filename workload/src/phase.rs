//! Cuts one of a program's phases from a workload.

use std::collections::BTreeSet;

use crate::call_table::CallTable;
use crate::dag::{Op, Workload, note};
use crate::ids::{OpId, Rank};
use crate::names::UnknownName;

/// Why a phase cannot be cut.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PhaseError {
    /// No call is in any phase.
    #[error("the trace has no phases; `tracewind record` takes them from MPI_Pcontrol")]
    NoPhases,
    /// No call is in this one.
    #[error(transparent)]
    Name(#[from] UnknownName),
    /// Ranks that share their programs cannot keep different parts of them.
    #[error("a phase has to be taken before the workload is scaled")]
    Scaled,
}

impl Workload {
    /// Keeps the computation of a phase; the messages that are sent in it, with their receives and waits; and the
    /// collectives that their first member enters in it. Two phases therefore share nothing.
    pub fn phase(mut self, name: &str) -> Result<Self, PhaseError> {
        if self.is_scaled() {
            return Err(PhaseError::Scaled);
        }
        let table = CallTable::new(&self);
        let phases = || table.calls().iter().map(|call| call.name.phase.as_deref());
        let known: BTreeSet<_> = phases().flatten().collect();
        if known.is_empty() {
            return Err(PhaseError::NoPhases);
        }
        if !known.contains(name) {
            return Err(UnknownName::new("phase", name, known).into());
        }
        let is_wanted: Vec<_> = phases().map(|phase| phase == Some(name)).collect();
        let is_within = |rank: Rank, op: OpId| is_wanted[table.of_rank(rank)[op.index()].index()];
        let (mut collectives, mut left_out) = (vec![None; self.collectives.len()], 0);
        self.retain(|rank, id, op| {
            let is_kept = match op {
                Op::Recv { from, send, .. } | Op::Watch { from, write: send, .. } => {
                    is_within(from, send)
                }
                Op::Collective { id: call, .. } => {
                    *collectives[call.index()].get_or_insert(is_within(rank, id))
                }
                Op::Wait { count: 1.., .. } => true,
                _ => is_within(rank, id),
            };
            left_out += u64::from(!is_kept);
            is_kept.then_some(op)
        });
        note(&mut self.ignored, &format!("operations outside the phase {name}"), left_out);
        Ok(self)
    }
}
