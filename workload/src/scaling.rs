//! Weak scaling: a larger grid of ranks, each of which acts as a recorded one in the like position.
//!
//! The new ranks share the recorded programs. Only the far ends of their operations differ, and those are worked out
//! as each operation starts.

mod exchanges;
mod grid;
mod groups;
mod infer;
mod order;
mod resize;
#[cfg(test)]
mod tests;

use exchanges::Exchanges;
use groups::Groups;
use infer::Reached;
use resize::{Repetition, Resized};

use crate::dag::{Op, Workload, note};
use crate::ids::{OpId, Rank};

/// Why a workload cannot be scaled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScaleError {
    /// Its ranks do not exchange with their neighbours in a grid.
    #[error("it cannot be scaled: {0}")]
    NoGrid(String),
    /// Its grid cannot have that many ranks.
    #[error("its {grid} cannot grow to {ranks} ranks: {rule}; the nearest that fit are {nearest}")]
    Size {
        /// The recorded grid.
        grid: String,
        /// What was asked for.
        ranks: u32,
        /// What a size has to be.
        rule: String,
        /// The sizes below and above that fit.
        nearest: String,
    },
    /// The scaled workload would pass a limit.
    #[error("{0}")]
    Limit(String),
}

/// What leads from a scaled rank's place to its operations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scaling {
    grid: Resized,
    /// By rank, the recorded one that it acts as.
    recorded: Vec<Rank>,
    exchanges: Exchanges,
    groups: Groups,
}

impl Workload {
    /// The same job on `ranks` ranks, with as much work and as many neighbours for each.
    ///
    /// What was inferred is among the result's [assumptions](Self::assumed).
    pub fn scaled(mut self, ranks: u32) -> Result<Self, ScaleError> {
        if ranks == self.ranks() {
            return Ok(self);
        }
        if !(1..=Rank::LIMIT).contains(&ranks) {
            return Err(ScaleError::Limit(crate::BuildError::Ranks(ranks.into()).to_string()));
        }
        if self.scaling.is_some() {
            return Err(ScaleError::Limit("a workload can be scaled only once".into()));
        }
        let (recorded, reached) = infer::grid(&self)?;
        let exchanges = Exchanges::new(&self, &recorded);
        let may_go_round = order::refuse_rings(&self, &recorded, &exchanges)?;
        let alternates = order::alternation(&self, &recorded, &exchanges)?;
        let grid = Resized::new(
            recorded,
            ranks,
            Repetition { are_alike: exchanges.are_alike(), alternates },
        )?;
        order::refuse_turns(&self, &grid)?;
        let groups = Groups::grow(&mut self, &grid)?;
        let what = format!("scaled from a {} to {}", grid.recorded, grid.scaled.widths_text());
        note(&mut self.assumed, &what, ranks.into());
        for (applies, doubt) in [
            (
                reached == Reached::World,
                "every recorded rank sends to every other, which is taken for a halo; an all-to-all would have more peers",
            ),
            (
                reached == Reached::Row,
                "every recorded rank sends to its whole row, which is taken for a halo; an all-to-all there would have more peers",
            ),
            (
                may_go_round,
                "the steps of a shift stay as many as were recorded; those of a loop all the way round a ring would grow",
            ),
        ] {
            note(&mut self.assumed, doubt, if applies { ranks.into() } else { 0 });
        }
        self.hosts = None;
        let recorded = (0..ranks).map(|rank| grid.recorded_rank(Rank(rank))).collect();
        self.scaling = Some(Box::new(Scaling { grid, recorded, exchanges, groups }));
        Ok(self)
    }

    /// Whether its ranks share the programs of a smaller job.
    #[inline]
    pub fn is_scaled(&self) -> bool {
        self.scaling.is_some()
    }

    /// The rank of the trace that `rank` acts as. That is itself unless the workload is scaled.
    #[inline]
    pub fn recorded_rank(&self, rank: Rank) -> Rank {
        self.scaling.as_ref().map_or(rank, |scaling| scaling.recorded[rank.index()])
    }
}

impl Scaling {
    pub(crate) fn ranks(&self) -> u32 {
        self.recorded.len() as u32
    }

    pub(crate) fn footprint(&self) -> usize {
        size_of_val(&self.recorded[..]) + self.exchanges.footprint()
    }

    /// Gives an operation of the recorded program the far end that it has for `rank`.
    #[inline(never)]
    pub(crate) fn relocate(&self, rank: Rank, id: OpId, mut op: Op) -> Op {
        let far_end = || {
            let (step, position) = self.exchanges.of(self.recorded[rank.index()], id);
            let peer = self.grid.scaled.neighbour(rank, self.exchanges.offset(step));
            let peer = peer.expect("a rank has the neighbours of the one that it acts as");
            (peer, self.recorded[peer.index()], step, position)
        };
        match &mut op {
            Op::Send { to, recv: sink, .. } | Op::Remote { target: to, watcher: sink, .. } => {
                let (peer, recorded, step, position) = far_end();
                *to = peer;
                if sink.get().is_some() {
                    *sink = self.exchanges.sink(recorded, step, position).into();
                }
            }
            Op::Recv { from, send: source, .. } | Op::Watch { from, write: source, .. } => {
                let (peer, recorded, step, position) = far_end();
                *from = peer;
                *source = self.exchanges.source(recorded, step, position);
            }
            Op::Collective { id, member, .. } => {
                (*id, *member) = self.groups.part_of(&self.grid, rank, *id);
            }
            _ => {}
        }
        op
    }
}
