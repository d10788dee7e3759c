//! Says who waits for whom when a workload cannot complete.

use std::collections::BTreeMap;
use std::fmt;

use crate::collective::CollectiveKind;
use crate::dag::{Op, SendMode, UNBOUND, Workload};
use crate::graph::Graph;
use crate::ids::{CollectiveId, OpId, Rank};

/// The steps that a message spells out, however long the chain.
const STEPS_SHOWN: usize = 8;

/// A workload cannot complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stall {
    cause: &'static str,
    steps: Vec<String>,
    collective: bool,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the workload cannot complete: {}", self.cause)?;
        self.steps.iter().try_for_each(|step| write!(f, "\n  {step}"))
    }
}

impl std::error::Error for Stall {}

impl Stall {
    /// Explains a replay that ended with each of these ranks blocked on that operation: the send,
    /// receive, watch or collective itself, not the wait for it.
    pub fn new(workload: &Workload, stuck: &[(Rank, OpId)]) -> Self {
        let mut blocked = BTreeMap::new();
        for &(rank, op) in stuck {
            if rank.0 >= workload.ranks() {
                continue;
            }
            let program = workload.program(rank);
            if let Some(op) = program.graph.as_ref().and_then(Graph::on_cycle) {
                let (place, nth) = (workload.place(rank, op), op.0 + 1);
                let step =
                    format!("{place} has an operation that requires itself: its number {nth}");
                return Self::because("dependencies form a cycle", vec![step]);
            }
            if op.index() < program.ops.len() {
                blocked.entry(rank).or_insert(op);
            }
        }
        let mut waits = Waits { workload, blocked, laggards: BTreeMap::new() };
        let (chain, is_cycle) = waits.chain();
        let skipped = chain.len().saturating_sub(STEPS_SHOWN);
        let mut steps: Vec<String> =
            chain[skipped..].iter().map(|&(rank, peer)| waits.describe(rank, peer)).collect();
        if skipped > 0 {
            steps.insert(0, format!("after {skipped} ranks that each wait for the next,"));
        }
        if !is_cycle {
            // The chain's end may wait for any rank, so the others are part of the picture.
            let is_new = |rank: &Rank| chain.iter().all(|(other, _)| other != rank);
            let others: Vec<Rank> =
                waits.blocked.keys().copied().take(STEPS_SHOWN).filter(is_new).collect();
            for rank in others.into_iter().take(3) {
                let peer = waits.awaited(rank);
                steps.push(format!("meanwhile {}", waits.describe(rank, peer)));
            }
        }
        if waits.blocked.len() > chain.len() {
            steps.push(format!("{} ranks in all are blocked", waits.blocked.len()));
        }
        let ops = || chain.iter().map(|(rank, _)| workload.op(*rank, waits.blocked[rank]));
        if ops().any(|op| matches!(op, Op::Send { mode: SendMode::Standard, .. })) {
            steps.push(
                "a send above `mpi.eager_limit` waits for its receive; a higher limit lets it go"
                    .into(),
            );
        }
        let collective = ops().any(|op| matches!(op, Op::Collective { .. }));
        let cause = if is_cycle { "ranks wait in a cycle" } else { "a rank waits in vain" };
        Self { cause, steps, collective }
    }

    /// Whether a collective is part of the cause.
    pub fn involves_collective(&self) -> bool {
        self.collective
    }

    /// A stall that a reader found itself: the cause, and a line for each rank involved.
    pub fn because(cause: &'static str, steps: Vec<String>) -> Self {
        Self { cause, steps, collective: false }
    }

    pub(crate) fn never_entered(workload: &Workload, id: CollectiveId) -> Self {
        let call = &workload.collectives[id.index()];
        let entries =
            workload.members(call.comm).iter().map(|&rank| (rank, entry(workload, rank, id)));
        let (present, absent): (Vec<_>, Vec<_>) = entries.partition(|(_, op)| op.is_some());
        let mut steps = Vec::new();
        if let ([(rank, Some(op)), ..], [(missing, _), ..]) = (&present[..], &absent[..]) {
            steps.push(format!(
                "{} waits in {} on communicator {} for {}, which never enters it",
                workload.place(*rank, *op),
                call.kind,
                call.comm,
                workload.origin.place(*missing, 0),
            ));
        }
        steps.push(format!("{} of {} members enter", present.len(), present.len() + absent.len()));
        Self { cause: "a collective lacks a member", steps, collective: true }
    }
}

struct Waits<'a> {
    workload: &'a Workload,
    blocked: BTreeMap<Rank, OpId>,
    /// Per collective, a member that has not reached it.
    laggards: BTreeMap<CollectiveId, Option<Rank>>,
}

impl Waits<'_> {
    /// Ranks, each with the one that it waits for, and whether they close a cycle.
    fn chain(&mut self) -> (Vec<(Rank, Option<Rank>)>, bool) {
        let mut chain = Vec::new();
        let mut positions = BTreeMap::new();
        let mut next = self.blocked.keys().next().copied();
        while let Some(rank) = next.filter(|rank| self.blocked.contains_key(rank)) {
            if let Some(start) = positions.insert(rank, chain.len()) {
                return (chain.split_off(start), true);
            }
            next = self.awaited(rank);
            chain.push((rank, next));
        }
        (chain, false)
    }

    fn awaited(&mut self, rank: Rank) -> Option<Rank> {
        match self.workload.op(rank, self.blocked[&rank]) {
            Op::Recv { from, send: UNBOUND, .. } if from == rank => None,
            Op::Watch { write: UNBOUND, .. } => None,
            Op::Recv { from, .. } | Op::Watch { from, .. } => Some(from),
            Op::Send { to, recv, .. } => recv.get().map(|_| to),
            Op::Collective { id, .. } => {
                if !self.laggards.contains_key(&id) {
                    self.laggards.insert(id, self.laggard(id));
                }
                self.laggards[&id]
            }
            _ => None,
        }
    }

    fn laggard(&self, id: CollectiveId) -> Option<Rank> {
        let call = &self.workload.collectives[id.index()];
        let members = self.workload.members(call.comm);
        let from_root = matches!(call.kind, CollectiveKind::Broadcast | CollectiveKind::Scatter);
        let root = from_root.then(|| &members[call.root as usize]);
        let is_behind = |rank: &&Rank| {
            self.blocked.get(rank).is_some_and(|&op| {
                let ops = &self.workload.program(**rank).ops;
                let covers = |wait: &Op| {
                    matches!(*wait, Op::Wait { first, count, .. } if (first.0..first.0 + count).contains(&op.0))
                };
                let at = ops.iter().position(covers).unwrap_or(op.index());
                entry(self.workload, **rank, id).is_none_or(|entry| entry.index() > at)
            })
        };
        root.into_iter().chain(members).find(is_behind).copied()
    }

    fn describe(&self, rank: Rank, peer: Option<Rank>) -> String {
        let (workload, op) = (self.workload, self.blocked[&rank]);
        let tag = |rank, send| {
            workload.tag(rank, send).map_or(String::new(), |tag| format!(" (tag {tag})"))
        };
        let what = match workload.op(rank, op) {
            Op::Recv { send: UNBOUND, .. } => match peer {
                Some(peer) => format!("waits to receive from rank {peer}"),
                None => "waits to receive a message that is never sent".into(),
            },
            Op::Watch { write: UNBOUND, .. } => "waits for a write that is never made".into(),
            Op::Recv { from, send, .. } => {
                format!("waits to receive from {}{}", workload.place(from, send), tag(from, send))
            }
            Op::Watch { from, write, .. } => {
                format!("waits for a write by {}", workload.place(from, write))
            }
            Op::Send { to, recv, bytes, .. } => {
                let receiver = recv.get().map_or_else(
                    || format!("rank {to}, which never receives it"),
                    |recv| workload.place(to, recv),
                );
                format!("waits to send {bytes}{} to {receiver}", tag(rank, op))
            }
            Op::Collective { id, .. } => {
                let call = &workload.collectives[id.index()];
                let peer = peer.map_or(String::new(), |peer| format!(" for rank {peer}"));
                format!("waits in {} on communicator {}{peer}", call.kind, call.comm)
            }
            _ => format!("never ends its operation {op}"),
        };
        format!("{} {what}", workload.place(rank, op))
    }
}

fn entry(workload: &Workload, rank: Rank, call: CollectiveId) -> Option<OpId> {
    let mut ops = workload.ops(rank);
    let at = ops.position(|op| matches!(op, Op::Collective { id, .. } if id == call))?;
    Some(OpId(at as u32))
}
