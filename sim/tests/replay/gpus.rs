//! GPU nodes and NCCL's collectives, against closed forms.

use tracewind_sim::{LinkEnd, Preset};
use tracewind_workload::{Call, CollectiveKind, Message, Selector, Share};

use super::*;

const GIB: u64 = 1 << 30;
/// What a NIC of 400 Gb/s carries beside its headers, in GB/s.
const NIC: f64 = 50.0 * 4096.0 / 4126.0;

fn on_dgx(words: &str, workload: &Workload) -> Outcome {
    let mut settings = Preset::DgxH100.settings().with("mpi.library", "nccl").unwrap();
    for (key, value) in words.split_whitespace().filter_map(|word| word.split_once('=')) {
        settings.set(key, value).unwrap();
    }
    Simulation::new(&settings, &[Job::new(workload)]).unwrap().run(1, &mut ()).unwrap()
}

fn collective(kind: CollectiveKind, ranks: u32, bytes: u64) -> Workload {
    let mut job = Builder::new(ranks);
    (0..ranks).for_each(|rank| _ = job.rank(Rank(rank)).collective(Call::new(kind, Bytes(bytes))));
    job.finish().unwrap()
}

/// As nccl-tests reports it for a whole array of this size, in GB/s.
fn bus_bandwidth(words: &str, kind: CollectiveKind, ranks: u32, bytes: u64) -> f64 {
    let others = f64::from(ranks - 1) / f64::from(ranks);
    let (size, factor) = match kind {
        CollectiveKind::Allreduce => (bytes, 2.0 * others),
        CollectiveKind::Broadcast | CollectiveKind::Reduce => (bytes, 1.0),
        _ => (bytes / u64::from(ranks), others),
    };
    bytes as f64 * factor / on_dgx(words, &collective(kind, ranks, size)).completion_time.as_ns()
}

#[test]
fn a_rings_bus_bandwidth_is_that_of_nvlink_or_of_all_nics() {
    use CollectiveKind::*;
    for (words, ranks, bytes, expected) in [
        ("", 8, 4 * GIB, 370.0),
        ("gpu.fabric=direct gpu.bandwidth=240GB/s node.ranks=4", 4, 4 * GIB, 240.0),
        ("gpu.domain_nodes=2", 16, 8 * GIB, 370.0),
        ("gpu.bandwidth=200GB/s", 16, 2 * GIB, 200.0),
        ("gpu.fabric=direct gpu.bandwidth=200GB/s", 24, 3 * GIB, 200.0),
        ("gpu.bandwidth=720GB/s model=fast", 24, 8 * GIB, 8.0 * NIC),
        ("node.nics=2 topology.rails=2", 24, GIB, 2.0 * NIC),
        ("node.nics=4 topology.rails=4", 12, GIB, 2.0 * NIC),
        ("node.ranks=1 node.nics=1 topology.rails=1", 5, GIB / 2, NIC),
    ] {
        for kind in [Allreduce, Allgather, ReduceScatter] {
            let words = format!("{words} collective.allreduce=nccl-ring");
            let share = bus_bandwidth(&words, kind, ranks, bytes) / expected;
            assert_within(share, 0.97..=1.001, &format!("{kind} {words}"));
        }
    }
    for kind in [Broadcast, Reduce] {
        assert_within(bus_bandwidth("", kind, 8, 16 * GIB) / 370.0, 0.97..=1.15, "a chain");
    }
}

#[test]
fn a_short_ring_takes_a_latency_and_its_bytes_in_each_step() {
    // LL doubles the bytes. NCCL's own estimate has 6.6 us to start and 0.6 us a step.
    let outcome = on_dgx("gpu.bandwidth=10GB/s", &collective(CollectiveKind::Allreduce, 8, 8000));
    assert_eq!(outcome.completion_time, ns(6600 + 14 * (600 + 200)));
    // The same where the data has many channels. LL128 takes 14 us to start and 1.9 us a step.
    let outcome = on_dgx("", &collective(CollectiveKind::Allreduce, 8, 8 << 20));
    let step = 1900.0 + f64::from(1 << 20) * 128.0 / 120.0 / 370.0;
    assert_within(outcome.completion_time.as_ns() / (14e3 + 14.0 * step), 0.99..=1.01, "LL128");
}

#[test]
fn a_longer_allreduce_is_no_quicker_where_nccl_changes_its_algorithm() {
    for ranks in [16, 24, 64] {
        let time = |mebibytes: u64| {
            on_dgx("", &collective(CollectiveKind::Allreduce, ranks, mebibytes << 20))
                .completion_time
        };
        let times = [16, 20, 24, 40, 48, 64, 80].map(time);
        assert!(times.is_sorted(), "{ranks} ranks: {times:?}");
    }
}

#[test]
fn two_trees_carry_half_of_what_the_nics_can() {
    let words = "collective.allreduce=nccl-tree node.ranks=1 node.nics=1 topology.rails=1 topology.down=8x2";
    let time = on_dgx(words, &collective(CollectiveKind::Allreduce, 8, GIB)).completion_time;
    assert_within(GIB as f64 / time.as_ns() / (NIC / 2.0), 0.95..=1.0, "the rate");
}

#[test]
fn an_all_to_all_is_bound_by_each_gpus_nic() {
    for ranks in [16, 32] {
        let expected = NIC * f64::from(ranks - 1) / f64::from(ranks - 8);
        let share = bus_bandwidth("", CollectiveKind::Alltoall, ranks, GIB / 4) / expected;
        assert_within(share, 0.97..=1.001, &format!("{ranks} ranks"));
    }
}

/// Nodes of four GPUs and two NICs, whose proxy threads are so slow that nothing else counts.
const SLOW_PROXIES: &str =
    "node.ranks=4 node.nics=2 topology.rails=2 gpu.relay=false nccl.ll128=false nccl.overhead=1ms";

#[test]
fn a_proxy_thread_posts_the_sends_and_the_receives_of_its_nics_channels() {
    // LL gives a channel to each 4 KiB of a block. Each has a send and a receive in each of 63 steps, on two threads.
    for channels in [1, 2, 4] {
        let outcome =
            on_dgx(SLOW_PROXIES, &collective(CollectiveKind::Allgather, 64, channels * 4096));
        let share = outcome.completion_time.as_ns() / (63e6 * channels as f64);
        assert_within(share, 0.93..=1.03, &format!("{channels} channels"));
    }
}

#[test]
fn an_all_to_all_takes_a_send_and_a_receive_for_each_chunk() {
    let outcome = on_dgx(SLOW_PROXIES, &collective(CollectiveKind::Alltoall, 32, 1 << 20));
    // Each GPU sends 28 blocks to other nodes, and receives as many.
    assert_within(outcome.completion_time.as_ns() / (56.0 * 8e6), 0.99..=1.02, "8 chunks each");
}

#[test]
fn single_sends_and_scatters_go_by_the_proxy_thread_too() {
    let time = |words, workload| on_dgx(words, workload).completion_time.as_ns();
    let (send, scatter) = (sends(8, &[(0, 4)]), collective(CollectiveKind::Scatter, 8, 1 << 20));
    assert_within(time(SLOW_PROXIES, &send) / 763e6, 1.0..=1.001, "763 chunks of 128 KiB");
    assert_within(time(SLOW_PROXIES, &scatter) / 32e6, 1.0..=1.01, "8 chunks for each of 4 GPUs");
    assert_eq!(time("nic.delay=0B:1ms", &sends(16, &[(0, 8)])), time("", &sends(16, &[(0, 8)])));
}

#[test]
fn a_node_with_one_gpu_makes_nccl_plan_with_one_nic() {
    // With LL128, `tuning.cc` expects 14 + 2 (7 x 1.9 + 4) us and 16/9 MiB at 36.7 GB/s, which is 99 us.
    let outcome = on_dgx("", &collective(CollectiveKind::Allreduce, 9, 1 << 20));
    assert_within(outcome.completion_time.as_ns() / 99e3, 0.8..=1.25, "NCCL's estimate");
}

#[test]
fn limits_that_are_never_reached_change_little() {
    for (kind, bytes) in [(CollectiveKind::Alltoall, 1024), (CollectiveKind::Allreduce, 16 << 20)] {
        let time = |words| on_dgx(words, &collective(kind, 32, bytes)).completion_time;
        for words in [
            "nic.overload.messages=100000",
            "congestion=throttle throttle.per_rank=auto throttle.per_node=100000",
        ] {
            assert_within(ratio(time(words), time("")), 0.98..=1.05, words);
        }
    }
}

/// Each pair sends 100 MB.
fn sends(ranks: u32, pairs: &[(u32, u32)]) -> Workload {
    let mut job = Builder::new(ranks);
    for &(from, to) in pairs {
        job.rank(Rank(to)).irecv(Selector::from(Rank(from)));
        job.rank(Rank(from)).isend(Message::to(Rank(to), Bytes(100_000_000)));
    }
    job.finish().unwrap()
}

#[test]
fn an_mpi_program_shares_ports_or_links_of_the_inner_fabric() {
    let (fan_out, fan_in) = ([(0, 1), (0, 2), (0, 3)], [(1, 0), (2, 0), (3, 0)]);
    for (fabric, pairs, milliseconds) in [
        ("switched", &fan_out[..1], 1.0),
        ("switched", &fan_out, 3.0),
        ("switched", &fan_in, 3.0),
        ("switched", &[(0, 1), (1, 0), (2, 3)], 1.0),
        ("switched", &[(0, 0)], 0.5),
        ("switched", &[(0, 0), (0, 1)], 1.0),
        ("direct", &fan_out[..1], 3.0),
        ("direct", &fan_in, 3.0),
    ] {
        let rates = "gpu.bandwidth=100GB/s gpu.memory_bandwidth=400GB/s";
        let words = format!("mpi.library=mpich node.ranks=4 {rates} gpu.fabric={fabric}");
        let outcome = on_dgx(&words, &sends(4, pairs));
        assert_within(outcome.completion_time.as_ns() / 1e6 / milliseconds, 1.0..=1.005, fabric);
        assert_eq!(outcome.packets, 0);
    }
}

#[test]
fn a_relayed_message_stays_on_its_receivers_rail() {
    for (words, crosses_spine) in
        [("", false), ("gpu.relay=false", true), ("mpi.library=mpich", true)]
    {
        let outcome = on_dgx(&format!("topology.down=4x8 {words}"), &sends(16, &[(1, 14)]));
        let between_switches = outcome.links.iter().filter(|link| {
            matches!((link.from, link.to), (LinkEnd::Router(_), LinkEnd::Router(_)))
                && link.bytes.0 > 1000
        });
        assert_eq!(between_switches.count() > 0, crosses_spine, "{words}");
        assert_within(1e8 / outcome.completion_time.as_ns() / NIC, 0.98..=1.0, words);
    }
}

#[test]
fn a_gpu_with_two_nics_relays_both_stripes() {
    for (relay, hops) in [(true, 1), (false, 3)] {
        let outcome = on_dgx(&format!("node.ranks=4 gpu.relay={relay}"), &sends(8, &[(1, 6)]));
        // The handshake is not relayed.
        assert_eq!((outcome.packet_hops + 10) / outcome.packets, hops);
        assert_within(1e8 / outcome.completion_time.as_ns() / NIC, 1.9..=2.0, "two NICs");
    }
}

#[test]
fn uneven_parts_take_what_even_ones_do_and_nccl_never_sums_on_the_host() {
    use CollectiveKind::*;
    for kind in [Allgather, ReduceScatter] {
        let mut job = Builder::new(16);
        let blocks: Vec<_> = (0..16).map(|rank| Bytes((63 + 2 * (rank % 2)) << 20)).collect();
        for rank in 0..16 {
            job.rank(Rank(rank)).collective(Call::new(kind, Share::Each(blocks.clone())));
        }
        let time = on_dgx("", &job.finish().unwrap()).completion_time.as_ns();
        assert_within(GIB as f64 * 15.0 / 16.0 / time / 370.0, 0.93..=1.0, kind.name());
    }
    let by_sends = bus_bandwidth("collective.allreduce=ring", Allreduce, 8, 4 * GIB);
    assert_within(by_sends / 370.0, 0.98..=1.0, "a ring of sends");
}

#[test]
fn an_mpi_program_copies_its_own_block_in_the_gpus_memory() {
    let outcome = on_dgx("mpi.library=mpich", &collective(CollectiveKind::Alltoall, 8, GIB));
    let expected = GIB as f64 * (7.0 / 370.0 + 2.0 / 3350.0);
    assert_within(outcome.completion_time.as_ns() / expected, 1.0..=1.005, "all-to-all");
}

#[test]
fn a_kernel_takes_the_longer_of_its_arithmetic_and_its_memory_traffic() {
    let mut job = Builder::new(1);
    job.graph(Rank(0)).kernel(3_000_000_000, Bytes(1000), 0);
    job.graph(Rank(0)).kernel(1000, Bytes(4_000_000), 0);
    let outcome = on_dgx("gpu.speed=1Tflop/s gpu.memory_bandwidth=2GB/s", &job.finish().unwrap());
    assert_eq!(outcome.completion_time, ns(3_000_000 + 2_000_000));
}

#[test]
fn a_gpu_without_a_rank_relays_nothing() {
    let outcome = on_dgx("", &sends(9, &[(8, 1), (8, 2), (8, 3)]));
    assert_within(3e8 / outcome.completion_time.as_ns() / NIC, 0.98..=1.0, "one NIC");
}

#[test]
fn without_a_machine_a_kernel_takes_its_time_on_the_default_gpu() {
    let mut job = Builder::new(1);
    job.graph(Rank(0)).kernel(989_000_000_000, Bytes(1000), 0);
    job.graph(Rank(0)).kernel(1000, Bytes(6_700_000_000), 0);
    let workload = job.finish().unwrap();
    for time in [workload.summary().compute.max_ns, run("", &workload).completion_time.as_ns()] {
        assert_within(time / 3e6, 0.9999..=1.0001, "kernels");
    }
    let middle = workload.window("500us..2ms".parse().unwrap()).unwrap();
    assert_within(run("", &middle).completion_time.as_ns() / 1.5e6, 0.9999..=1.0001, "window");
}
