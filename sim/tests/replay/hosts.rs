//! What the hosts add: delays, and a collective's sums and copies.

use super::*;

const ONE_ROUTER: &str = "topology.kind=hyperx topology.widths=1 topology.nodes_per_router=2";
/// Messages take no time, so that only sums and copies are left. A byte takes 1 ns in a sum.
const FREE_MESSAGES: &str = "model=ideal ideal.latency=0 ideal.bandwidth=inf node.overhead=0 \
                             node.sum_bandwidth=1GB/s node.copy_bandwidth=inf";

#[test]
fn a_stream_pays_a_delay_once_and_cpu_time_for_each_message() {
    let time = |words: &str, count| {
        let words = format!("{ONE_ROUTER} {words}");
        run(&words, &streams(&[(0, 1)], count, 1000)).completion_time
    };
    for count in [1, 64] {
        for (ranks, delay, other) in
            [(1, "nic.delay", "node.memory.delay"), (2, "node.memory.delay", "nic.delay")]
        {
            let plain = time(&format!("node.ranks={ranks}"), count);
            let with = |key| time(&format!("node.ranks={ranks} {key}=0B:1us,2kB:5us"), count);
            assert_eq!(with(delay), plain + ns(3000));
            assert_eq!(with(other), plain);
        }
        assert_eq!(time("mpi.eager_cost=0B:3us", count), time("", count) + ns(3000) * count.into());
    }
}

#[test]
fn a_send_above_the_inject_limit_ends_with_its_acknowledgement() {
    let time = |words: &str| {
        let words = format!(
            "model=ideal ideal.latency=1us ideal.bandwidth=inf node.overhead=0 node.copy_bandwidth=inf collective.alltoall=pairwise {words}"
        );
        run_generated(&words, "alltoall,ranks=5,bytes=1000").completion_time
    };
    // Four steps, which take a round trip each if the sender waits.
    assert_eq!(time("mpi.inject_limit=1000B"), ns(4000));
    assert_eq!(time("mpi.inject_limit=999B"), ns(8000));
    for words in ["node.ranks=5", "mpi.eager_limit=0"] {
        assert_eq!(time(&format!("{words} mpi.inject_limit=0")), time(words), "{words}");
    }
}

#[test]
fn an_acknowledgement_has_no_delay_of_the_hosts() {
    let ends = |words: &str| {
        let words = format!("{ONE_ROUTER} node.overhead=0 {words}");
        let outcome = run(&words, &streams(&[(0, 1)], 1, 1000));
        [outcome.ranks[0].finish, outcome.ranks[1].finish]
    };
    let [_, received] = ends("nic.delay=0B:5us");
    let way_back =
        run(&format!("{ONE_ROUTER} node.overhead=0"), &streams(&[(1, 0)], 1, 0)).completion_time;
    assert_eq!(ends("nic.delay=0B:5us mpi.inject_limit=192B"), [received + way_back, received]);
}

#[test]
fn a_handshake_has_the_delay_of_an_empty_message() {
    let time = |words| run(words, &streams(&[(0, 1)], 1, 1 << 20)).completion_time;
    assert_eq!(time("nic.delay=0B:1us,1kB:5us"), time("") + ns(1000 + 1000 + 5000));
}

#[test]
fn reductions_take_the_sums_of_their_textbook_costs() {
    // Thakur, Rabenseifner and Gropp (2005), in vectors among 16 members.
    for (algorithm, vectors) in [
        ("recursive-doubling", 4.0),
        ("binomial", 4.0),
        ("rabenseifner", 15.0 / 16.0),
        ("reduce-scatter-allgather", 15.0 / 16.0),
        ("halving-doubling", 15.0 / 16.0),
        ("ring", 15.0 / 16.0),
        ("linear", 15.0),
    ] {
        let words = format!("{FREE_MESSAGES} collective.allreduce={algorithm}");
        let outcome = run_generated(&words, "allreduce,ranks=16,bytes=16000");
        assert_eq!(outcome.completion_time, ns(16_000).scaled(vectors), "{algorithm}");
    }
}

#[test]
fn a_rank_copies_its_own_block_and_brucks_algorithm_all_blocks() {
    let words = format!("{FREE_MESSAGES} node.copy_bandwidth=1GB/s");
    // Two rotations of 16 blocks, and four rounds that each pack and unpack 8.
    let bruck = ns(1000) * (2 * 16 + 4 * 2 * 8) + ns(20) * (16 + 4 * 8);
    for (algorithm, time) in [("pairwise", ns(1070)), ("linear", ns(1070)), ("bruck", bruck)] {
        let words = format!("{words} mpi.own_block_cost=0B:70ns collective.alltoall={algorithm}");
        let outcome = run_generated(&words, "alltoall,ranks=16,bytes=1000");
        assert_eq!(outcome.completion_time, time, "{algorithm}");
    }
}

#[test]
fn a_nodes_leader_has_the_memory_to_itself() {
    let time = |sums: &str| {
        let words = format!(
            "node.ranks=2 node.memory.bandwidth=1GB/s node.memory.cache=0 node.sum_bandwidth={sums}"
        );
        run_generated(&words, "allreduce,ranks=4,bytes=8").completion_time
    };
    // One sum on the way to the leader, and one between the two leaders.
    assert_eq!(time("1GB/s") - time("inf"), ns(2 * 8));
}

#[test]
fn the_sums_of_a_full_node_share_its_memory_beyond_the_cache() {
    let time = |sums: &str, cache: &str| {
        let words = format!(
            "node.ranks=16 node.memory.bandwidth=32GB/s node.copy_bandwidth=inf \
             collective.allreduce=recursive-doubling node.sum_bandwidth={sums} node.memory.cache={cache}"
        );
        run_generated(&words, "allreduce,ranks=16,bytes=1MB").completion_time
    };
    // Four sums of 1 MB at a rank's own rate, or what is not in the cache at its 2 GB/s of the memory's.
    for (sums, cache, microseconds) in [
        ("1GB/s", "0", 4000),
        ("50GB/s", "0", 2000),
        ("50GB/s", "500kB", 1000),
        ("4GB/s", "1MB", 1000),
    ] {
        let expected = ns(1000 * microseconds);
        assert_within(ratio(time(sums, cache) - time("inf", cache), expected), 0.98..=1.02, sums);
    }
}

#[test]
fn a_librarys_collective_ends_only_when_its_blocks_have_left() {
    let mut job = Builder::new(2);
    let call = tracewind_workload::Call::new(
        tracewind_workload::CollectiveKind::Broadcast,
        Bytes(32 << 10),
    );
    (0..2).for_each(|rank| _ = job.rank(Rank(rank)).collective(call.clone().root(0)));
    let workload = job.finish().unwrap();
    for (library, wire) in [("mpich", FULL_PACKET * 8), ("textbook", Time::ZERO)] {
        let outcome = run(&format!("mpi.library={library} node.overhead=100ns"), &workload);
        assert_eq!(outcome.ranks[0].finish, ns(100) + wire, "{library}");
    }
}
