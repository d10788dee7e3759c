//! Puts a stored workload together again, without trusting it.

use std::sync::Arc;

use crate::collective::Collective;
use crate::context::Contexts;
use crate::dag::{Notes, Op, Program, Workload};
use crate::error::BuildError;
use crate::graph::Graph;
use crate::ids::{CollectiveId, OpId, Rank};
use crate::origin::Origin;

/// What a stored workload says ahead of its programs. The fields are what [`Workload`]'s accessors
/// and its [`Origin`] return.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "each field is explained on its accessor")]
pub struct Preamble {
    pub communicators: Vec<Vec<Rank>>,
    pub collectives: Vec<Collective>,
    pub hosts: Option<Vec<u32>>,
    pub format: String,
    pub library: Option<crate::Library>,
    pub assumed: Notes,
    pub ignored: Notes,
    pub binary: bool,
}

/// Takes a workload's programs in rank order, and checks each while it is still in the cache.
#[derive(Debug)]
pub struct Restorer {
    workload: Workload,
    /// Following each bond would be a cache miss. Instead sources add a hash of it and sinks take it
    /// off; with a random key, nothing is left only if both name the same bonds.
    key: ahash::RandomState,
    /// That sum for one-sided bonds, and for two-sided ones.
    balances: [u64; 2],
    /// Per collective, the members so far.
    entered: Vec<usize>,
    /// Per communicator, the latest entry into one of its collectives.
    latest: Vec<Option<(Rank, CollectiveId)>>,
}

impl Restorer {
    /// Checks the preamble.
    pub fn new(preamble: Preamble) -> Result<Self, BuildError> {
        let Preamble {
            communicators,
            collectives,
            hosts,
            format,
            library,
            assumed,
            ignored,
            binary,
        } = preamble;
        let (programs, origin) = (Vec::new(), Origin { binary, ..Origin::default() });
        let workload = Workload {
            programs,
            communicators,
            collectives,
            hosts,
            format,
            library,
            assumed,
            ignored,
            origin,
            scaling: None,
        };
        workload.validate_groups()?;
        for (collective, id) in workload.collectives.iter().zip(0..) {
            let members = workload.communicators.get(collective.comm.index()).map_or(0, Vec::len);
            let place = || format!("collective {id}");
            collective
                .validate(members)
                .map_err(|cause| BuildError::Invalid { place: place(), cause })?;
        }
        Ok(Self {
            key: ahash::RandomState::new(),
            balances: [0; 2],
            entered: vec![0; workload.collectives.len()],
            latest: vec![None; workload.communicators.len()],
            workload,
        })
    }

    /// The rank whose program comes next, until the world is complete.
    pub fn next_rank(&self) -> Option<Rank> {
        Some(Rank(self.workload.ranks())).filter(|rank| rank.0 < self.workload.world_size())
    }

    /// Checks and adds the next rank's program, with its part of the [`Origin`].
    pub fn push(
        &mut self,
        mut program: Program,
        file: Option<Arc<str>>,
        tags: Vec<u32>,
    ) -> Result<(), BuildError> {
        let rank = Rank(self.workload.ranks());
        self.workload.origin.files.push(file);
        self.workload.origin.tags.push(tags);
        self.check_and_book(rank, &program)?;
        program.graph.iter_mut().for_each(Graph::trim);
        self.workload.programs.push(program);
        Ok(())
    }

    /// Checks and adds the contexts of all ranks' calls.
    pub fn set_contexts(&mut self, contexts: Contexts) -> Result<(), BuildError> {
        if !contexts.is_sound(self.workload.world_size()) {
            let cause = "the sites of its calls are out of order, or not defined".into();
            return Err(BuildError::Invalid { place: "the workload".into(), cause });
        }
        self.workload.origin.contexts = contexts;
        Ok(())
    }

    /// Checks that far ends point back, and that every collective has all its members.
    pub fn finish(self) -> Result<Workload, BuildError> {
        let workload = self.workload;
        let mut calls = workload.collectives.iter().zip(self.entered);
        if workload.ranks() != workload.world_size()
            || self.balances != [0, 0]
            || calls.any(|(call, entered)| workload.members(call.comm).len() != entered)
        {
            let cause = "a message or a collective lacks a counterpart".into();
            return Err(BuildError::Invalid { place: "the workload".into(), cause });
        }
        Ok(workload)
    }

    fn check_and_book(&mut self, rank: Rank, program: &Program) -> Result<(), BuildError> {
        let Self { workload, key, balances, entered, latest } = self;
        let end = |rank: Rank, op: OpId| u64::from(rank.0) << 32 | u64::from(op.0);
        let hash = |source, sink| key.hash_one(u128::from(source) << 64 | u128::from(sink));
        workload.validate_program_with(rank, program, |id, op| {
            let balance =
                &mut balances[usize::from(matches!(op, Op::Send { .. } | Op::Recv { .. }))];
            match *op {
                Op::Send { to, recv: sink, .. } | Op::Remote { target: to, watcher: sink, .. } => {
                    if let Some(sink) = sink.get() {
                        *balance = balance.wrapping_add(hash(end(rank, id), end(to, sink)));
                    }
                }
                Op::Recv { from, send: source, .. } | Op::Watch { from, write: source, .. } => {
                    *balance = balance.wrapping_sub(hash(end(from, source), end(rank, id)));
                }
                Op::Collective { id, member, .. } => {
                    // A member enters each of its collectives once, and all in one order.
                    let is_sound = workload.collectives.get(id.index()).is_some_and(|call| {
                        entered[id.index()] += 1;
                        workload.members(call.comm).get(member as usize) == Some(&rank)
                            && latest[call.comm.index()].replace((rank, id)) < Some((rank, id))
                    });
                    if !is_sound {
                        return Err("it has no such part in that collective");
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }
}
