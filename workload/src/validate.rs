//! The invariants that the simulator relies on, checked for whatever comes from outside.

use crate::collective::{Collective, CollectiveKind, Sizes};
use crate::dag::{Op, Program, Workload};
use crate::error::BuildError;
use crate::graph::Graph;
use crate::ids::{CommId, OpId, Rank};
use crate::units::{Bytes, Time};

pub(crate) const TOO_LONG: &str = "a duration passes the limit of 53 days";

#[inline]
pub(crate) fn check_message(peer: Rank, ranks: u32, bytes: Bytes) -> Result<(), String> {
    #[cold]
    fn cause(peer: Rank, ranks: u32, bytes: Bytes) -> String {
        if bytes > Bytes::LIMIT {
            format!("a message of {} bytes passes the limit of {}", bytes.0, Bytes::LIMIT)
        } else if peer.0 >= Rank::LIMIT {
            format!("rank {peer} passes the limit of {} ranks", Rank::LIMIT)
        } else {
            format!("it names rank {peer}, but the last rank is {}", ranks - 1)
        }
    }
    if peer.0 < ranks && bytes <= Bytes::LIMIT { Ok(()) } else { Err(cause(peer, ranks, bytes)) }
}

impl Collective {
    pub(crate) fn validate(&self, members: usize) -> Result<(), String> {
        use CollectiveKind::{Allgather, Alltoall, Gather, ReduceScatter, Scatter};
        let Self { kind, root, .. } = *self;
        if root as usize >= members || (root > 0 && !kind.is_rooted()) {
            return Err(format!("{kind} among {members} members cannot have root {root}"));
        }
        let (sizes, fit) = match &self.sizes {
            Sizes::Uniform(size) => (std::slice::from_ref(size), true),
            Sizes::PerMember(sizes) => {
                let blocks =
                    matches!(kind, Gather | Scatter | Allgather | Alltoall | ReduceScatter);
                (&sizes[..], blocks && sizes.len() == members)
            }
            Sizes::PerPair(sizes) => {
                (&sizes[..], kind == Alltoall && sizes.len() == members * members)
            }
        };
        if !fit {
            return Err(format!(
                "{kind} among {members} members cannot have {} sizes",
                sizes.len()
            ));
        }
        sizes.iter().try_for_each(|&size| check_message(Rank(0), 1, size))
    }
}

impl Graph {
    fn fits(&self, ops: &[Op]) -> bool {
        self.spans(ops.len()) && !ops.iter().any(|op| matches!(op, Op::Wait { .. }))
    }
}

impl Workload {
    /// The number of ranks, which is known before their programs are.
    pub(crate) fn world_size(&self) -> u32 {
        self.communicators.first().map_or(0, |world| world.len().try_into().unwrap_or(u32::MAX))
    }

    /// All that can be told of a program without looking at another.
    pub(crate) fn validate_program(&self, rank: Rank, program: &Program) -> Result<(), BuildError> {
        self.validate_program_with(rank, program, |_, _| Ok(()))
    }

    /// The same, with a further check of each communication in the same pass.
    #[inline]
    pub(crate) fn validate_program_with(
        &self,
        rank: Rank,
        program: &Program,
        mut check: impl FnMut(OpId, &Op) -> Result<(), &'static str>,
    ) -> Result<(), BuildError> {
        let (Program { ops, graph }, ranks) = (program, self.world_size());
        if ops.len() > i32::MAX as usize {
            return Err(self.origin.invalid(rank, 0, "it passes the limit of 2^31 operations"));
        }
        if graph.as_ref().is_some_and(|graph| !graph.fits(ops)) {
            return Err(self.origin.invalid(rank, 0, "its graph does not fit its operations"));
        }
        let mut pending = vec![false; ops.len()];
        for (id, op) in (0..).map(OpId).zip(ops) {
            let refuse = |cause: &str| Err(self.origin.invalid(rank, op.line(), cause));
            let (peer, bytes) = match *op {
                Op::Compute(time) | Op::Flops(time) | Op::Sleep(time) | Op::Until(time) => {
                    if time > Time::LIMIT { return refuse(TOO_LONG) } else { continue }
                }
                Op::Kernel { .. } => continue,
                Op::Wait { first, count, .. } => {
                    let range = pending.get_mut(first.index()..first.index() + count as usize);
                    if range.is_some_and(|range| range.iter_mut().all(std::mem::take)) {
                        continue;
                    }
                    return refuse("it waits for a request that is not pending");
                }
                Op::Send { to, bytes, .. } | Op::Remote { target: to, bytes, .. } => (to, bytes),
                Op::Recv { from, .. } | Op::Watch { from, .. } => (from, Bytes(0)),
                Op::Collective { .. } => (rank, Bytes(0)),
            };
            if let Err(cause) = check_message(peer, ranks, bytes) {
                return refuse(&cause);
            }
            check(id, op).or_else(refuse)?;
            pending[id.index()] = op.is_request();
        }
        Ok(())
    }

    pub(crate) fn validate_groups(&self) -> Result<(), BuildError> {
        let ranks = self.world_size();
        if !(1..=Rank::LIMIT).contains(&ranks) {
            return Err(BuildError::Ranks(ranks.into()));
        }
        let invalid = |place, cause: &str| Err(BuildError::Invalid { place, cause: cause.into() });
        if !self.members(CommId::WORLD).iter().copied().eq((0..ranks).map(Rank)) {
            return invalid("communicator 0".into(), "it is not the world");
        }
        let mut latest = vec![usize::MAX; ranks as usize];
        for (comm, members) in self.communicators.iter().enumerate() {
            let is_new = |rank: &Rank| {
                latest
                    .get_mut(rank.index())
                    .is_some_and(|seen| std::mem::replace(seen, comm) != comm)
            };
            if !members.iter().all(is_new) {
                let cause = "it lists a rank twice, or one that the job does not have";
                return invalid(format!("communicator {comm}"), cause);
            }
        }
        if let Some(hosts) = &self.hosts {
            let counted = hosts.iter().try_fold(0, |n, &host| (host <= n).then(|| n.max(host + 1)));
            if hosts.len() != ranks as usize || counted.is_none() {
                return invalid(
                    "hosts".into(),
                    "there must be one per rank, numbered by first use",
                );
            }
        }
        Ok(())
    }
}
