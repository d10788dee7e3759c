//! What a workload holds, in numbers.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::collective::{Collective, CollectiveKind, Sizes};
use crate::dag::{Access, Notes, Op, Workload};
use crate::ids::Rank;
use crate::units::{Bytes, Time};

/// Counts over a whole workload. Messages are the application's own, to self too, and not those
/// that collectives become.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    /// The format that was read, or `generator`.
    pub format: String,
    /// Processes or UPC threads.
    pub ranks: u32,
    /// Two-sided sends.
    pub p2p_messages: u64,
    /// Their bytes.
    pub p2p_bytes: u64,
    /// One-sided writes.
    pub puts: u64,
    /// Their bytes.
    pub put_bytes: u64,
    /// One-sided reads.
    pub gets: u64,
    /// Their bytes.
    pub get_bytes: u64,
    /// Remote atomic operations.
    pub atomics: u64,
    /// Active messages.
    pub active_messages: u64,
    /// Collective calls, each counted once for all its members.
    pub collectives: u64,
    /// The bytes that their members have for each other, whatever algorithm then moves them: a block once
    /// for each other member that needs it, and a reduction's vector once for each that gives it away.
    pub collective_bytes: u64,
    /// The same by kind, without the kinds that have none.
    pub collective_bytes_by_kind: BTreeMap<&'static str, u64>,
    /// Operations of all ranks.
    pub operations: u64,
    /// The same by kind.
    pub operation_mix: BTreeMap<&'static str, u64>,
    /// Two-sided and one-sided messages by size, without the empty classes.
    pub message_sizes: Vec<SizeClass>,
    /// How evenly the ranks compute.
    pub compute: ComputeBalance,
    /// What the trace could not tell, and how often.
    pub assumed: Notes,
    /// What the replay does not model, and how often.
    pub ignored: Notes,
}

/// The messages whose size lies between two powers of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SizeClass {
    /// The least size in the class.
    pub min_bytes: u64,
    /// The greatest size in the class.
    pub max_bytes: u64,
    /// How many there are.
    pub messages: u64,
    /// Their bytes.
    pub bytes: u64,
}

/// The ranks' total computation, with flops at 1 Gflop/s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ComputeBalance {
    /// Of the idlest rank.
    pub min_ns: f64,
    /// Of the average rank.
    pub mean_ns: f64,
    /// Of the busiest rank.
    pub max_ns: f64,
    /// The busiest over the average; 1 is perfect balance.
    pub imbalance: f64,
}

/// One cell of the traffic matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traffic {
    /// Where the data comes from: for a get, the target.
    pub from: Rank,
    /// Where it goes.
    pub to: Rank,
    /// Sends and one-sided operations.
    pub messages: u64,
    /// Their bytes.
    pub bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    bytes: u64,
}

impl Tally {
    #[inline]
    fn add(&mut self, bytes: Bytes) {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(bytes.0);
    }
}

impl Workload {
    /// Counts what the workload holds.
    pub fn summary(&self) -> Summary {
        let [mut sends, mut puts, mut gets, mut atomics, mut active] = [Tally::default(); 5];
        let [mut computes, mut pauses, mut receives, mut watches, mut waits] = [0; 5];
        let mut classes = [Tally::default(); 65];
        let mut computed = Vec::with_capacity(self.ranks() as usize);
        for program in self.all_ranks().map(|rank| self.program(rank)) {
            let mut total = Time::ZERO;
            for op in &program.ops {
                let mut message = |kind: &mut Tally, bytes: Bytes| {
                    kind.add(bytes);
                    classes[(u64::BITS - bytes.0.leading_zeros()) as usize].add(bytes);
                };
                match *op {
                    Op::Compute(time) | Op::Flops(time) => {
                        computes += 1;
                        total += time;
                    }
                    Op::Kernel { flops, bytes } => {
                        computes += 1;
                        total += Op::nominal(flops, bytes);
                    }
                    Op::Sleep(_) | Op::Until(_) => pauses += 1,
                    Op::Send { bytes, .. } => message(&mut sends, bytes),
                    Op::Remote { access, bytes, .. } => match access {
                        Access::Put => message(&mut puts, bytes),
                        Access::Get => message(&mut gets, bytes),
                        Access::Atomic => message(&mut atomics, bytes),
                        Access::ActiveMessage => message(&mut active, bytes),
                    },
                    Op::Recv { .. } => receives += 1,
                    Op::Watch { .. } => watches += 1,
                    Op::Wait { count: 0, .. } => {}
                    Op::Wait { .. } => waits += 1,
                    Op::Collective { .. } => {}
                }
            }
            computed.push(total.as_ns());
        }
        let mut operation_mix = BTreeMap::from([
            ("compute", computes),
            ("pause", pauses),
            ("send", sends.count),
            ("recv", receives),
            ("put", puts.count),
            ("get", gets.count),
            ("atomic", atomics.count),
            ("active_message", active.count),
            ("watch", watches),
            ("wait", waits),
        ]);
        let mut by_kind = BTreeMap::<_, u64>::new();
        for call in &self.collectives {
            let members = self.members(call.comm).len();
            *operation_mix.entry(call.kind.name()).or_default() += members as u64;
            let total = by_kind.entry(call.kind.name()).or_default();
            *total = total.saturating_add(payload(call, members));
        }
        by_kind.retain(|_, bytes| *bytes > 0);
        operation_mix.retain(|_, count| *count > 0);
        let class = |(bits, tally): (u32, Tally)| SizeClass {
            min_bytes: (1 << bits) / 2,
            max_bytes: (1 << bits) - 1,
            messages: tally.count,
            bytes: tally.bytes,
        };
        Summary {
            format: self.format.clone(),
            ranks: self.ranks(),
            p2p_messages: sends.count,
            p2p_bytes: sends.bytes,
            puts: puts.count,
            put_bytes: puts.bytes,
            gets: gets.count,
            get_bytes: gets.bytes,
            atomics: atomics.count,
            active_messages: active.count,
            collectives: self.collectives.len() as u64,
            collective_bytes: by_kind.values().copied().fold(0, u64::saturating_add),
            collective_bytes_by_kind: by_kind,
            operations: operation_mix.values().sum(),
            operation_mix,
            message_sizes: (0..)
                .zip(classes)
                .filter(|(_, tally)| tally.count > 0)
                .map(class)
                .collect(),
            compute: ComputeBalance::of(&computed),
            assumed: self.assumed.clone(),
            ignored: self.ignored.clone(),
        }
    }

    /// The application's own messages per pair of ranks that has any, ordered by `from`, then `to`.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.traffic_in_order().collect()
    }

    /// The same, worked out one sender at a time.
    pub fn traffic_in_order(&self) -> impl Iterator<Item = Traffic> {
        // A get is in the program of the rank that its data goes to.
        let mut gets = vec![Vec::new(); self.ranks() as usize];
        for rank in self.all_ranks() {
            for op in self.ops(rank) {
                if let Op::Remote { access: Access::Get, target, bytes, .. } = op {
                    gets[target.index()].push((rank, bytes));
                }
            }
        }
        let mut cells = vec![Tally::default(); self.ranks() as usize];
        self.all_ranks().zip(gets).flat_map(move |(from, gets)| {
            let pushes = self.ops(from).filter_map(|op| match op {
                Op::Remote { access: Access::Get, .. } => None,
                Op::Send { to, bytes, .. } | Op::Remote { target: to, bytes, .. } => {
                    Some((to, bytes))
                }
                _ => None,
            });
            let mut peers = Vec::new();
            for (to, bytes) in pushes.chain(gets) {
                peers.extend((cells[to.index()].count == 0).then_some(to));
                cells[to.index()].add(bytes);
            }
            peers.sort_unstable();
            let pair = |to: Rank| {
                let Tally { count, bytes } = std::mem::take(&mut cells[to.index()]);
                Traffic { from, to, messages: count, bytes }
            };
            peers.into_iter().map(pair).collect::<Vec<_>>()
        })
    }
}

/// See [`Summary::collective_bytes`].
fn payload(call: &Collective, members: usize) -> u64 {
    use CollectiveKind::*;
    let sum = |blocks: &[Bytes]| blocks.iter().map(|block| u128::from(block.0)).sum::<u128>();
    let (count, others) = (members as u128, members as u128 - 1);
    let (all, of_root) = match &call.sizes {
        Sizes::Uniform(block) => (u128::from(block.0) * count, block.0.into()),
        Sizes::PerMember(blocks) => (sum(blocks), u128::from(blocks[call.root as usize].0)),
        Sizes::PerPair(blocks) => {
            let kept: u128 =
                blocks.chunks(members).zip(0..).map(|(row, at)| sum(&row[at..=at])).sum();
            return (sum(blocks) - kept).try_into().unwrap_or(u64::MAX);
        }
    };
    let bytes = match call.kind {
        _ if others == 0 => 0,
        Barrier => 0,
        Broadcast | Reduce | Gather | Scatter | Scan => all - of_root,
        Allreduce => all,
        Allgather | Alltoall | ReduceScatter => all * others,
    };
    bytes.try_into().unwrap_or(u64::MAX)
}

impl ComputeBalance {
    fn of(ranks: &[f64]) -> Self {
        let mean_ns = ranks.iter().sum::<f64>() / ranks.len().max(1) as f64;
        let max_ns = ranks.iter().copied().fold(0.0, f64::max);
        let min_ns = ranks.iter().copied().fold(max_ns, f64::min);
        Self {
            min_ns,
            mean_ns,
            max_ns,
            imbalance: if mean_ns > 0.0 { max_ns / mean_ns } else { 1.0 },
        }
    }
}
