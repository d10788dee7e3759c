//! Runs every algorithm on labelled data, and checks who ends up with whose.

use std::collections::BTreeSet;

use super::*;
use crate::CommId;
use CollectiveKind::*;

/// Calls `check` for every algorithm of `kind`, for 1 to 33 members and every root.
fn for_each_schedule(
    kind: CollectiveKind,
    sizes: fn(u32) -> Sizes,
    check: impl Fn(Schedule, &str),
) {
    for name in Algorithms::names(kind) {
        let mut algorithms = Algorithms::default();
        algorithms.set(kind.name(), name).unwrap();
        for members in 1..=33 {
            for root in 0..members {
                let collective = Collective { kind, comm: CommId(0), root, sizes: sizes(members) };
                let case = format!("{kind} by {name}, {members} members, root {root}");
                check(Schedule::new(&collective, members, &algorithms), &case);
            }
        }
    }
}

/// The messages of each round, as sender, receiver, payload and size, with every receive accounted for.
fn rounds(schedule: Schedule) -> Vec<Vec<(u32, u32, Payload, Bytes)>> {
    let everybody = 0..schedule.members.count;
    let of_round = |round| {
        let parts: Vec<_> =
            everybody.clone().map(|member| schedule.round(member, round)).collect::<Option<_>>()?;
        let mut messages = Vec::new();
        for part in &parts {
            for nth in 0..part.peers() {
                if let Some((to, payload)) = part.message(part.member, nth) {
                    assert_ne!(to, part.member);
                    messages.push((part.member, to, payload, part.send(nth).unwrap().bytes));
                }
            }
        }
        for part in &parts {
            assert_eq!(
                part.receives() as usize,
                messages.iter().filter(|sent| sent.1 == part.member).count()
            );
        }
        Some(messages)
    };
    (0..).map_while(of_round).collect()
}

/// Per member and part of the data, the set of members whose input it holds, as bits.
fn contributions(
    schedule: Schedule,
    case: &str,
    input: impl Fn(u32, u32) -> bool,
) -> Vec<Vec<u64>> {
    let Members { count, parts, kind, .. } = schedule.members;
    let mut held: Vec<Vec<u64>> = (0..count)
        .map(|member| (0..parts).map(|part| u64::from(input(member, part)) << member).collect())
        .collect();
    for round in rounds(schedule) {
        let before = held.clone();
        for (from, to, payload, _) in round {
            let Payload::Parts { first, count } = payload else { panic!("{case}") };
            for part in (first..first + count).map(|part| (part % parts) as usize) {
                let (sent, own) = (before[from as usize][part], &mut held[to as usize][part]);
                assert_ne!(sent, 0, "{case}: {from} sends what it does not have");
                // A value is either combined with a disjoint one, or replaced by a fuller one.
                assert!(
                    kind == Barrier || sent & *own == 0 || sent & *own == *own,
                    "{case}: counted twice"
                );
                *own |= sent;
            }
        }
    }
    held
}

fn vector(_: u32) -> Sizes {
    Sizes::Uniform(Bytes(1000))
}

fn uneven(members: u32) -> Sizes {
    Sizes::PerMember((0..members).map(|member| Bytes(1 << member)).collect())
}

#[test]
fn reductions_combine_every_input_exactly_once() {
    for kind in [Barrier, Reduce, Allreduce, ReduceScatter, Scan] {
        for_each_schedule(kind, vector, |schedule, case| {
            let Members { count, root, .. } = schedule.members;
            for (member, parts) in (0..).zip(contributions(schedule, case, |_, _| true)) {
                let inputs = if kind == Scan { member + 1 } else { count };
                for (part, held) in (0..).zip(parts) {
                    let wanted = (kind != Reduce || member == root)
                        && (kind != ReduceScatter || part == member);
                    assert!(
                        !wanted || held == (1 << inputs) - 1,
                        "{case}: member {member}, part {part}"
                    );
                }
            }
        });
    }
}

#[test]
fn blocks_reach_those_who_need_them() {
    for kind in [Broadcast, Scatter, Gather, Allgather] {
        for_each_schedule(
            kind,
            if kind == Broadcast { vector } else { uneven },
            |schedule, case| {
                let root = schedule.members.root;
                let owner = |part| if matches!(kind, Broadcast | Scatter) { root } else { part };
                for (member, parts) in
                    (0..).zip(contributions(schedule, case, |member, part| member == owner(part)))
                {
                    for (part, held) in (0..).zip(parts) {
                        let wanted = (kind != Gather || member == root)
                            && (kind != Scatter || part == member);
                        assert!(
                            !wanted || held == 1 << owner(part),
                            "{case}: member {member}, part {part}"
                        );
                    }
                }
                // Block m has 2^m bytes, so a message's size spells out the blocks in it.
                for (_, _, payload, bytes) in rounds(schedule).concat() {
                    if let (Payload::Parts { first, count }, true) = (payload, kind != Broadcast) {
                        let blocks =
                            (first..first + count).map(|part| 1 << (part % schedule.members.count));
                        assert_eq!(bytes.0, blocks.sum::<u64>(), "{case}");
                    }
                }
            },
        );
    }
}

#[test]
fn an_all_to_all_delivers_every_block() {
    let per_pair =
        |members: u32| Sizes::PerPair((1..=u64::from(members * members)).map(Bytes).collect());
    for sizes in [vector, uneven, per_pair] {
        for_each_schedule(Alltoall, sizes, |schedule, case| {
            let everybody = || 0..schedule.members.count;
            let mut held: Vec<BTreeSet<_>> =
                everybody().map(|from| everybody().map(|to| (from, to)).collect()).collect();
            for round in rounds(schedule) {
                let mut arrivals = Vec::new();
                for (from, to, payload, bytes) in round {
                    let blocks = match payload {
                        Payload::Bit(bit) => schedule.forwarded(from, bit).collect(),
                        _ => vec![(from, to)],
                    };
                    assert_eq!(
                        bytes.0,
                        blocks.iter().map(|&(from, to)| schedule.block(from, to).0).sum::<u64>(),
                        "{case}"
                    );
                    assert!(blocks.iter().all(|block| held[from as usize].remove(block)), "{case}");
                    arrivals.push((to, blocks));
                }
                arrivals.into_iter().for_each(|(to, blocks)| held[to as usize].extend(blocks));
            }
            for (to, blocks) in (0..).zip(held) {
                assert_eq!(blocks, everybody().map(|from| (from, to)).collect(), "{case}");
            }
        });
    }
}

/// The steps and bytes per member that Thakur, Rabenseifner and Gropp give for a power of two.
#[test]
fn default_algorithms_cost_what_the_literature_says() {
    for (kind, size, steps, bytes) in [
        (Barrier, 0, 4, 0),
        (Allreduce, 2048, 4, 4 * 2048),
        (Allreduce, 16_000, 8, 2 * 15_000),
        (Allgather, 100, 4, 1500),
        (Allgather, 100_000, 15, 1_500_000),
        (Alltoall, 256, 4, 4 * 8 * 256),
        (Alltoall, 257, 15, 15 * 257),
        (ReduceScatter, 100, 4, 1500),
    ] {
        let collective =
            Collective { kind, comm: CommId(0), root: 0, sizes: Sizes::Uniform(Bytes(size)) };
        let sends: Vec<_> =
            Schedule::new(&collective, 16, &Algorithms::default()).sends(5).collect();
        assert_eq!(
            (sends.len(), sends.iter().map(|send| send.bytes.0).sum()),
            (steps, bytes),
            "{kind} of {size}"
        );
    }
}
