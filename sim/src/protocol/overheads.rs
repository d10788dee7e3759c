//! The CPU time that a message costs each of its ends.

use tracewind_workload::{Awaited, Bytes, Rank, SendMode, Time};

use super::message::{Flags, Message};
use super::{LocalRank, Protocol};
use crate::Settings;

/// Those of a receive, which do not depend on the size.
#[derive(Clone, Copy, Default)]
pub(super) struct Overheads {
    between_nodes: Time,
    within_node: Time,
}

impl Overheads {
    pub(super) fn new(settings: &Settings) -> Self {
        let within_node = settings.memory_overhead.unwrap_or(settings.overhead);
        Self { between_nodes: settings.overhead, within_node }
    }

    #[inline(always)]
    pub(super) fn of_receiving(self, awaited: Awaited) -> Time {
        if awaited == Awaited::ReceiveWithinNode { self.within_node } else { self.between_nodes }
    }
}

impl<F> Protocol<'_, F> {
    /// That of a send of this size and mode, or else of a one-sided operation. The receiver is looked up only where
    /// that matters, since it is seldom in the cache.
    #[inline(always)]
    pub(super) fn cost_of_sending(
        &self,
        rank: LocalRank,
        to: impl FnOnce() -> Rank,
        send: Option<(Bytes, SendMode)>,
    ) -> Time {
        let settings = self.settings;
        if let Some(overhead) = settings.memory_overhead {
            let state = &self.ranks[rank.index()];
            let far = self.locations[state.first_rank.index() + to().index()].site.node;
            if settings.domain(state.site.node) == settings.domain(far) {
                return overhead;
            }
        }
        let Some((bytes, mode)) = send else { return settings.overhead };
        match settings.eager_cost.of(bytes) {
            copy if copy > Time::ZERO && settings.is_eager(bytes, mode) => settings.overhead + copy,
            _ => settings.overhead,
        }
    }

    /// Whether `mpi.eager_cost` and `mpi.rendezvous_cost` apply to it.
    #[inline(always)]
    pub(super) fn has_mpi_costs(&self, message: &Message) -> bool {
        self.settings.memory_overhead.is_none() || !message.flags.has(Flags::WITHIN_NODE)
    }
}
