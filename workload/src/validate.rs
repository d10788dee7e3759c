//! The invariants that the simulator relies on, checked for whatever comes from outside.

use crate::{
    BuildError, Bytes, Collective, CollectiveKind, CommId, Graph, Notes, Op, OpId, Origin, Program,
    Rank, Sizes, Time, Workload,
};

pub(crate) const TOO_LONG: &str = "a duration passes the limit of 53 days";

/// A stored workload, not yet trusted. The fields are what [`Workload`]'s accessors return.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "each field is explained on its accessor")]
pub struct Parts {
    pub programs: Vec<Program>,
    pub communicators: Vec<Vec<Rank>>,
    pub collectives: Vec<Collective>,
    pub hosts: Option<Vec<u32>>,
    pub format: String,
    pub assumed: Notes,
    pub ignored: Notes,
    pub origin: Origin,
}

impl TryFrom<Parts> for Workload {
    type Error = BuildError;

    fn try_from(parts: Parts) -> Result<Self, BuildError> {
        let Parts { programs, communicators, collectives, hosts, format, assumed, ignored, origin } =
            parts;
        let workload =
            Self { programs, communicators, collectives, hosts, format, assumed, ignored, origin };
        for (collective, id) in workload.collectives.iter().zip(0..) {
            let members = workload.communicators.get(collective.comm.index()).map_or(0, Vec::len);
            let place = || format!("collective {id}");
            collective
                .validate(members)
                .map_err(|cause| BuildError::Invalid { place: place(), cause })?;
        }
        workload.validate_programs()?;
        workload.validate_bonds()?;
        Ok(workload)
    }
}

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

impl CollectiveKind {
    pub(crate) fn is_rooted(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce | Self::Gather | Self::Scatter)
    }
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
        self.cpus.len() == ops.len()
            && self.offsets.len() == ops.len() + 1
            && self.offsets[0] == 0
            && self.offsets.is_sorted()
            && self.offsets[ops.len()] as usize == self.edges.len()
            && self.edges.iter().all(|edge| edge.to.index() < ops.len())
            && ops.iter().all(|op| matches!(op, Op::Compute(_) | Op::Send { .. } | Op::Recv { .. }))
    }
}

impl Workload {
    /// Every communicator's ranks, by [`CommId`].
    pub fn communicators(&self) -> &[Vec<Rank>] {
        &self.communicators
    }

    /// All that can be told of a program without looking at another.
    pub(crate) fn validate_programs(&self) -> Result<(), BuildError> {
        let ranks = self.ranks();
        if !(1..=Rank::LIMIT).contains(&ranks) {
            return Err(BuildError::Ranks(ranks.into()));
        }
        self.validate_groups()?;
        let mut waited = Vec::new();
        for (rank, Program { ops, graph }) in (0..).map(Rank).zip(&self.programs) {
            if ops.len() > i32::MAX as usize {
                return Err(self.origin.invalid(rank, 0, "it passes the limit of 2^31 operations"));
            }
            if graph.as_ref().is_some_and(|graph| !graph.fits(ops)) {
                return Err(self.origin.invalid(rank, 0, "its graph does not fit its operations"));
            }
            waited.clear();
            for op in ops {
                let verdict = match *op {
                    Op::Compute(time) | Op::Flops(time) | Op::Sleep(time) | Op::Until(time) => {
                        if time > Time::LIMIT {
                            Err(TOO_LONG.into())
                        } else {
                            Ok(())
                        }
                    }
                    Op::Send { to, bytes, .. } | Op::Remote { target: to, bytes, .. } => {
                        check_message(to, ranks, bytes)
                    }
                    Op::Recv { from, .. } | Op::Watch { from, .. } => {
                        check_message(from, ranks, Bytes(0))
                    }
                    Op::Collective { .. } => Ok(()),
                    Op::Wait { first, count, .. } => {
                        match waited.get_mut(first.index()..first.index() + count as usize) {
                            Some(range) if count > 0 && !range.contains(&true) => {
                                range.fill(true);
                                Ok(())
                            }
                            _ => Err("it waits for a request that is not pending".into()),
                        }
                    }
                };
                verdict.map_err(|cause| self.origin.invalid(rank, op.line(), cause))?;
                waited.push(!op.is_request());
            }
        }
        Ok(())
    }

    fn validate_groups(&self) -> Result<(), BuildError> {
        let invalid = |place, cause: &str| Err(BuildError::Invalid { place, cause: cause.into() });
        let world = self.communicators.get(CommId::WORLD.index());
        if !world.is_some_and(|world| world.iter().copied().eq((0..self.ranks()).map(Rank))) {
            return invalid("communicator 0".into(), "it is not the world");
        }
        let mut latest = vec![usize::MAX; self.programs.len()];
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
            if hosts.len() != self.programs.len() || counted.is_none() {
                return invalid(
                    "hosts".into(),
                    "there must be one per rank, numbered by first use",
                );
            }
        }
        Ok(())
    }

    /// Far ends point back, and every member is in each of its collectives once, in one order.
    fn validate_bonds(&self) -> Result<(), BuildError> {
        // Following each bond would be a cache miss. Instead sources add a hash of it and sinks take
        // it off; with a random key, nothing is left only if both name the same bonds.
        let key = ahash::RandomState::new();
        let end = |rank: Rank, op: OpId| u64::from(rank.0) << 32 | u64::from(op.0);
        let mut balances = [0u64; 2];
        let mut book = |op: &Op, source: u64, sink: u64, sign: i64| {
            let balance =
                &mut balances[usize::from(matches!(op, Op::Send { .. } | Op::Recv { .. }))];
            *balance = balance.wrapping_add(key.hash_one((source, sink)).wrapping_mul(sign as u64));
        };
        let mut entered = vec![0; self.collectives.len()];
        let mut latest = vec![None; self.communicators.len()];
        for (rank, program) in (0..).map(Rank).zip(&self.programs) {
            for (id, op) in (0..).map(OpId).zip(&program.ops) {
                let sound = match *op {
                    Op::Send { to, recv: sink, .. }
                    | Op::Remote { target: to, watcher: sink, .. } => {
                        if let Some(sink) = sink.get() {
                            book(op, end(rank, id), end(to, sink), 1);
                        }
                        true
                    }
                    Op::Recv { from, send: source, .. } | Op::Watch { from, write: source, .. } => {
                        book(op, end(from, source), end(rank, id), -1);
                        true
                    }
                    Op::Collective { id, member, .. } => self
                        .collectives
                        .get(id.index())
                        .is_some_and(|&Collective { comm, .. }| {
                            entered[id.index()] += 1;
                            self.members(comm).get(member as usize) == Some(&rank)
                                && latest[comm.index()].replace((rank, id)) < Some((rank, id))
                        }),
                    _ => true,
                };
                if !sound {
                    return Err(self.origin.invalid(
                        rank,
                        op.line(),
                        "it has no such part in that collective",
                    ));
                }
            }
        }
        let mut calls = self.collectives.iter().zip(entered);
        if balances != [0, 0]
            || calls.any(|(call, entered)| self.members(call.comm).len() != entered)
        {
            let cause = "a message or a collective lacks a counterpart".into();
            return Err(BuildError::Invalid { place: "the workload".into(), cause });
        }
        Ok(())
    }
}
