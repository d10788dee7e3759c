//! One-sided operations, manycore nodes and admission control.

use tracewind_sim::Activity;
use tracewind_workload::Access;

use super::*;

/// Between two nodes of one router.
const NEAR: Time = Time::from_ns(30 + 100 + 30);
const ONE_ROUTER: &str = "topology.kind=hyperx topology.widths=1 topology.nodes_per_router=2";
const FREE_COPIES: &str = "node.memory.bandwidth=inf node.memory.rank_bandwidth=inf \
                           node.sum_bandwidth=inf node.copy_bandwidth=inf";

/// Each of a node's `ranks` ranks puts `count` blocks to its peer on a second node, and then waits.
fn puts(ranks: u32, count: u32, bytes: u64) -> Workload {
    let mut job = Builder::new(2 * ranks);
    for own in 0..ranks {
        let mut rank = job.rank(Rank(own));
        let requests: Vec<_> = (0..count)
            .map(|_| rank.iremote(Access::Put, Rank(ranks + own), Bytes(bytes)))
            .collect();
        rank.wait_all(requests);
    }
    job.finish().unwrap()
}

/// Two leaves share eight nodes of two NICs. Ranks on the same rail meet at their leaf, and others at a spine.
#[test]
fn a_message_leaves_its_rail_only_if_its_two_nics_are_on_different_ones() {
    let words =
        "topology.kind=fat-tree topology.down=4x2 node.nics=2 topology.rails=2 node.ranks=2";
    let routers_passed = |pair| {
        let workload = streams(&[pair, (3, 2)], 1, 0);
        run_jobs(words, &[on(&workload, &[0, 0, 7, 7])]).packet_hops
    };
    assert_eq!([(0, 2), (1, 3), (0, 3), (1, 2)].map(routers_passed), [1, 1, 3, 3]);

    // The stripes of a rank that has both NICs keep to their rails, and take half the time.
    let outcome = run_jobs(words, &[on(&streams(&[(0, 1)], 1, 8 << 20), &[0, 7])]);
    assert_eq!(outcome.packet_hops, outcome.packets);
    assert_within(ratio(outcome.completion_time, FULL_PACKET * 1024), 1.0..=1.03, "two rails");
}

#[test]
fn a_blocking_one_sided_operation_costs_one_round_trip() {
    for (access, data) in [(Access::Get, 1000), (Access::Put, 1000), (Access::Atomic, 2000)] {
        for model in ["packet", "ideal"] {
            let mut job = Builder::new(2);
            job.rank(Rank(0)).remote(access, Rank(1), Bytes(1000));
            job.rank(Rank(1)).compute(ns(100));
            let outcome = run(&format!("{ONE_ROUTER} model={model}"), &job.finish().unwrap());
            assert_eq!(
                outcome.completion_time,
                ns(400) + NEAR * 2 + BYTE * (data + 2 * 32),
                "{access:?}"
            );
            assert_eq!(outcome.ranks[1].finish, ns(100), "the target takes no part");
        }
    }
}

#[test]
fn a_watch_ends_when_its_put_is_delivered() {
    let mut job = Builder::new(2);
    job.rank(Rank(0)).compute(ns(5000));
    let (put, watch) =
        (job.rank(Rank(0)).remote(Access::Put, Rank(1), Bytes(8)), job.rank(Rank(1)).watch());
    job.link(put, watch);
    assert_eq!(
        run(ONE_ROUTER, &job.finish().unwrap()).ranks[1].finish,
        ns(5400) + NEAR + BYTE * 40
    );
}

#[test]
fn ranks_share_a_nic_equally_and_two_nics_double_that() {
    for (ranks, nics) in [(1, 1), (4, 1), (6, 1), (4, 2), (6, 2)] {
        let outcome = run(
            &format!("{ONE_ROUTER} node.ranks={ranks} node.nics={nics}"),
            &puts(ranks, 1, 4 << 20),
        );
        for rank in &outcome.ranks[..ranks as usize] {
            let share = ratio(FULL_PACKET * 1024, rank.finish) * f64::from(ranks) / f64::from(nics);
            assert_within(share, 0.99..=1.01, &format!("{ranks} ranks on {nics} NICs"));
        }
    }
}

#[test]
fn a_nics_message_rate_and_cost_are_shared_by_its_ranks() {
    for (limit, each) in
        [("nic.message_rate=2e6", ns(500)), ("nic.message_cost=300ns", ns(300) + BYTE * 40)]
    {
        let outcome = run(&format!("{ONE_ROUTER} node.ranks=4 {limit}"), &puts(4, 500, 8));
        outcome.ranks[..4]
            .iter()
            .for_each(|rank| assert_within(ratio(rank.finish, each * 2000), 0.99..=1.01, limit));
    }
}

#[test]
fn messages_within_a_node_share_its_memory_and_use_no_link() {
    let words = "node.ranks=4 node.memory.bandwidth=50GB/s node.memory.rank_bandwidth=inf";
    let one = run(words, &streams(&[(0, 1)], 1, 50_000));
    assert_eq!(one.completion_time, ns(400 + 100 + 1000 + 400));
    let two = run(words, &streams(&[(0, 1), (2, 3)], 1, 50_000));
    assert_eq!(two.completion_time, ns(400 + 100 + 2000 + 400));
    assert!(two.packets == 0 && two.links.iter().all(|link| link.bytes == Bytes(0)));
}

#[test]
fn a_window_gives_its_bytes_per_round_trip_up_to_the_link_rate() {
    let round_trip = ns(2 * (2 * 2000 + 100)) + FULL_PACKET + BYTE * 32;
    for window in [1, 4, 16, 64] {
        for (policy, limit) in
            [("throttle", "per_rank"), ("proxy", "per_rank"), ("throttle", "per_node")]
        {
            let words = format!(
                "{ONE_ROUTER} link.latency=2us node.overhead=0 congestion={policy} \
                 throttle.per_rank=auto throttle.per_node=auto throttle.{limit}={window}"
            );
            let outcome = run(&words, &puts(1, 4096, 4096));
            let expected = ratio(FULL_PACKET * window, round_trip).min(1.0);
            assert_within(
                ratio(FULL_PACKET * 4096, outcome.completion_time) / expected,
                0.99..=1.0,
                &words,
            );
            assert_eq!(
                outcome.ranks[0].activities[Activity::Throttled as usize] > Time::ZERO,
                policy == "throttle"
            );
        }
    }
}

#[test]
fn without_the_overload_model_no_throttle_beats_none() {
    for workload in [
        puts(8, 64, 4096),
        puts(8, 8, 100_000),
        streams(&[(0, 8), (1, 9), (2, 10), (11, 3)], 50, 20_000),
    ] {
        let words = format!("{ONE_ROUTER} node.ranks=8");
        let free = run(&words, &workload);
        assert_eq!(free.overloaded, Time::ZERO);
        for limit in ["per_rank=1", "per_rank=8", "per_node=3", "active_ranks=2"] {
            for policy in ["throttle", "proxy"] {
                let held = run(&format!("{words} congestion={policy} throttle.{limit}"), &workload);
                assert!(held.completion_time >= free.completion_time, "{policy} {limit}");
            }
        }
    }
}

#[test]
fn with_the_overload_model_a_cap_at_the_knee_gains_the_overload_factor() {
    let time = |limits| {
        let words =
            format!("{ONE_ROUTER} node.ranks=8 node.overhead=0 congestion=throttle {limits}");
        run(&words, &puts(8, 1000, 4096)).completion_time
    };
    let knee = "nic.overload.messages=8 nic.overload.alpha=1";
    let gain = ratio(
        time(format!("{knee} throttle.per_rank=4")),
        time(format!("{knee} throttle.per_rank=1")),
    );
    assert_within(gain, 3.9..=4.0, "32 messages against 8");
    let knee = "nic.overload.ranks=4 nic.overload.beta=1";
    let gain = ratio(time(knee.to_owned()), time(format!("{knee} throttle.active_ranks=4")));
    assert_within(gain, 1.95..=2.0, "8 ranks against 4");
}

#[test]
fn copying_costs_each_rank_its_own_time() {
    let time = |words: &str, pairs, count, bytes| {
        let words = format!("node.ranks=4 {FREE_COPIES} {words}");
        run(&words, &streams(pairs, count, bytes)).completion_time
    };
    assert_eq!(
        time("node.memory.rank_bandwidth=1GB/s", &[(0, 1), (2, 3)], 2, 100_000),
        ns(400 + 2 * 100 + 200_000 + 100 + 400)
    );
    let costs = "mpi.eager_cost=0B:0ns,60kB:60us mpi.rendezvous_cost=7us";
    assert_eq!(time(costs, &[(0, 1)], 1, 50_000), ns(400 + 50_000 + 100 + 400));
    assert_eq!(time(costs, &[(0, 1)], 3, 100_000), ns(400 + 3 * 7000 + 3 * 100 + 400));
    // What the sends' CPU time covers of the copies does not make a stream quicker than those.
    let partly_paid = "node.memory.rank_bandwidth=1GB/s mpi.eager_cost=0B:20us";
    assert_eq!(time(partly_paid, &[(0, 1)], 10, 50_000), ns(400 + 10 * 50_000 + 100 + 400));
}

#[test]
fn a_message_within_a_node_has_its_own_overhead() {
    let words = format!("node.ranks=2 {FREE_COPIES} node.memory.overhead=30ns");
    assert_eq!(run(&words, &streams(&[(0, 1)], 1, 8)).completion_time, ns(30 + 100 + 30));
    let costly = format!("{words} mpi.eager_cost=0B:5us mpi.rendezvous_cost=5us");
    for (bytes, crossings) in [(8, 1), (1 << 20, 3)] {
        let time = run(&costly, &streams(&[(0, 1)], 1, bytes)).completion_time;
        assert_eq!(time, ns(30 + 100 * crossings + 30), "{bytes}");
    }
    let allreduce = |words: &str, ranks: u32| {
        run_generated(words, &format!("allreduce,ranks={ranks},bytes=8")).completion_time
    };
    assert_eq!(allreduce(&words, 2), ns(30 + 100 + 30));
    // Four ranks reduce and broadcast within their nodes, and the leaders' exchange costs what it did.
    let shared = format!("node.ranks=2 {FREE_COPIES}");
    assert_eq!(allreduce(&shared, 4) - allreduce(&words, 4), ns(4 * (400 - 30)));
}

#[test]
fn only_a_rank_that_has_just_sent_has_to_turn_around() {
    let words = format!("node.ranks=2 {FREE_COPIES} node.memory.turnaround=8B:3us");
    let time = |pairs| run(&words, &streams(pairs, 1, 8)).completion_time;
    assert_eq!(time(&[(0, 1)]), ns(400 + 100 + 400));
    assert_eq!(time(&[(0, 1), (1, 0)]), ns(400 + 3000 + 400));
    let allreduce =
        run_generated(&format!("{words} mpi.collective_cost=50ns"), "allreduce,ranks=2,bytes=8");
    assert_eq!(allreduce.completion_time, ns(50 + 400 + 3000 + 400));
}
