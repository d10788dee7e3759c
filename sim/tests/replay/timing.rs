//! Times on an idle machine, to the picosecond.

use tracewind_sim::{Activity, LinkClass, RunError};
use tracewind_workload::{Call, CollectiveKind, SendMode};

use super::*;

/// Headers included.
fn wire_bytes(bytes: u64) -> u64 {
    bytes + 32 * bytes.div_ceil(4096).max(1)
}

/// Node 0 to node 14 of the 72-node Dragonfly is local, global, local.
const FAR: [u32; 2] = [0, 14];
const FAR_LATENCY: Time = Time::from_ns(30 + 30 + 300 + 30 + 30 + 4 * 100);

#[test]
fn an_idle_path_takes_its_latencies_and_the_slowest_links_rate_once() {
    let paths = [
        (1, ns(2 * 30 + 100), false),
        (2, ns(3 * 30 + 2 * 100), false),
        (FAR[1], FAR_LATENCY, true),
    ];
    for variant in [
        "routing=minimal",
        "routing=ugal",
        "switch.voq=false routing=minimal",
        "model=ideal",
        "queueing=voq-net routing=minimal",
    ] {
        for (global_rate, slowdown) in [("100Gb/s", 1), ("25Gb/s", 4), ("400Gb/s", 1)] {
            for bytes in [0, 1, 4095, 4096, 4097, 30_000, 1 << 20] {
                // A long message on a slow link is congestion, which UGAL goes round.
                for (node, latency, global) in
                    paths.into_iter().filter(|_| slowdown == 1 || variant != "routing=ugal")
                {
                    let words = format!(
                        "{DRAGONFLY_72} {variant} link.global.bandwidth={global_rate} mpi.eager_limit=1MiB"
                    );
                    let outcome =
                        run_jobs(&words, &[on(&streams(&[(0, 1)], 1, bytes), &[0, node])]);
                    // The ideal model has no bottleneck but the NICs.
                    let global = global && variant != "model=ideal";
                    let wire =
                        latency + BYTE * wire_bytes(bytes) * if global { slowdown } else { 1 };
                    assert_eq!(
                        outcome.completion_time,
                        ns(400) + wire + ns(400),
                        "{words}, {bytes} B to node {node}"
                    );
                    assert!(
                        outcome.latency.mean == wire
                            && outcome
                                .latency
                                .quantiles
                                .iter()
                                .all(|&(_, latency)| latency == wire)
                    );
                    let path = outcome.critical_path.unwrap();
                    assert_eq!(
                        (path.overhead, path.wire),
                        (ns(800), wire),
                        "{words}, {bytes} B to node {node}"
                    );
                }
            }
        }
    }
}

#[test]
fn above_the_eager_limit_a_handshake_crosses_first_and_the_sender_stays() {
    let control = FAR_LATENCY + BYTE * 32;
    for (bytes, handshake) in [(65_536, Time::ZERO), (65_537, control * 2)] {
        let outcome = run_jobs(DRAGONFLY_72, &[on(&streams(&[(0, 1)], 1, bytes), &FAR)]);
        let left = ns(400) + handshake + BYTE * wire_bytes(bytes);
        assert_eq!(outcome.ranks[0].finish, if handshake > Time::ZERO { left } else { ns(400) });
        assert_eq!(outcome.completion_time, left + FAR_LATENCY + ns(400));
    }
}

#[test]
fn a_late_receive_holds_a_rendezvous_but_not_an_eager_send() {
    for (mode, expected) in
        [(SendMode::Standard, ns(400)), (SendMode::Synchronous, ns(50_000 + 1000 + 1))]
    {
        let mut job = Builder::new(2);
        job.rank(Rank(0)).send(Message::to(Rank(1), Bytes(10)).mode(mode));
        job.rank(Rank(1)).compute(ns(50_000));
        job.rank(Rank(1)).recv(Selector::from(Rank(0)));
        let outcome =
            run("model=ideal ideal.latency=1us ideal.bandwidth=10GB/s", &job.finish().unwrap());
        assert_eq!(outcome.ranks[0].finish, expected);
    }
}

#[test]
fn sizes_past_four_gibibytes_keep_their_time() {
    let outcome = run(
        "model=ideal ideal.latency=0 ideal.bandwidth=1GB/s node.overhead=0",
        &streams(&[(0, 1)], 1, (1 << 32) + 1),
    );
    assert_eq!(outcome.completion_time, ns((1 << 32) + 1));
}

#[test]
fn the_ideal_model_shares_only_the_two_nics() {
    let alone = run_generated("model=ideal topology.global_links_per_router=2", "incast,ranks=2")
        .completion_time;
    // Eight ranks of a group share one global link, which the ideal fabric does not notice.
    let shift = run_generated("model=ideal", "shift,ranks=72,by=8").completion_time;
    assert_within(ratio(shift, alone), 1.0..=1.04, "shift");
    let incast = run_generated("model=ideal", "incast,ranks=9").completion_time;
    assert_within(ratio(incast, FULL_PACKET * 256 * 8), 1.0..=1.01, "incast");
}

#[test]
fn collectives_take_their_rounds() {
    let fixed = "model=ideal ideal.latency=1us ideal.bandwidth=inf node.overhead=0";
    for (kind, algorithm, rounds) in [
        (CollectiveKind::Barrier, "auto", 4),
        (CollectiveKind::Broadcast, "binomial", 4),
        (CollectiveKind::Broadcast, "linear", 1),
        (CollectiveKind::Allreduce, "recursive-doubling", 4),
        (CollectiveKind::Allreduce, "rabenseifner", 8),
        (CollectiveKind::Allreduce, "ring", 30),
        (CollectiveKind::Alltoall, "linear", 1),
        (CollectiveKind::Alltoall, "pairwise", 15),
        (CollectiveKind::Scan, "linear", 15),
    ] {
        let mut job = Builder::new(16);
        (0..16).for_each(|rank| _ = job.rank(Rank(rank)).collective(Call::new(kind, Bytes(0))));
        let outcome =
            run(&format!("{fixed} collective.{kind}={algorithm}"), &job.finish().unwrap());
        assert_eq!(outcome.completion_time, ns(1000) * rounds, "{kind} by {algorithm}");
    }
}

#[test]
fn a_non_blocking_collective_overlaps_computation() {
    let mut job = Builder::new(8);
    for rank in (0..8).map(Rank) {
        let request =
            job.rank(rank).icollective(Call::new(CollectiveKind::Allreduce, Bytes(1 << 20)));
        job.rank(rank).compute(ns(5_000_000));
        job.rank(rank).wait(request);
    }
    assert_eq!(run("", &job.finish().unwrap()).completion_time, ns(5_000_000));
}

#[test]
fn a_lone_slow_rank_is_the_critical_path() {
    let mut job = Builder::new(16);
    for rank in (0..16).map(Rank) {
        job.rank(rank).compute(if rank == Rank(11) { ns(2_000_000) } else { ns(1000) });
        job.rank(rank).collective(Call::barrier());
    }
    let workload = job.finish().unwrap();
    for (scale, compute) in [(1.0, ns(2_000_000)), (0.5, ns(1_000_000))] {
        let outcome = run(&format!("compute.scale={scale}"), &workload);
        assert_eq!(outcome.critical_path.unwrap().compute, compute);
        assert!(outcome.ranks.iter().all(|rank| rank.finish > compute));
        assert_eq!(outcome.ranks[11].activities[Activity::Compute as usize], compute);
    }
}

#[test]
fn links_carry_exactly_the_bytes_sent() {
    let outcome =
        run_generated("routing=minimal mpi.eager_limit=1MiB", "shift,ranks=72,by=8,bytes=100kB");
    let total = |class| {
        outcome
            .links
            .iter()
            .filter(|link| link.class == class)
            .map(|link| link.bytes.0)
            .sum::<u64>()
    };
    assert_eq!(total(LinkClass::Node), 2 * 72 * wire_bytes(100_000));
    assert_eq!(total(LinkClass::Global), 72 * wire_bytes(100_000));
    assert!(outcome.links.iter().all(|link| link.busy == BYTE * link.bytes.0));
    for (class, series) in &outcome.load.classes {
        assert_eq!(series.iter().map(|load| load.busy).sum::<Time>(), BYTE * total(*class));
    }
}

#[test]
fn large_sends_that_wait_for_each_other_are_a_stall() {
    let mut job = Builder::new(2);
    for (rank, other) in [(Rank(0), Rank(1)), (Rank(1), Rank(0))] {
        job.rank(rank).send(Message::to(other, Bytes(1 << 20)));
        job.rank(rank).recv(Selector::from(other));
    }
    let (workload, noise) = (job.finish().unwrap(), generate("uniform,ranks=4").unwrap());
    let jobs = [Job::new(&workload), Job { background: true, ..Job::new(&noise) }];
    for jobs in [&jobs[..1], &jobs] {
        let error = Simulation::new(&settings(""), jobs).unwrap().run(1, &mut ()).unwrap_err();
        assert!(
            matches!(error, RunError::Stall { .. }) && error.to_string().contains("cycle"),
            "{error}"
        );
    }
}

#[test]
fn a_run_past_the_time_limit_is_an_error() {
    let workload = generate("shift,ranks=2,compute=1000s").unwrap();
    let simulation =
        Simulation::new(&settings("compute.scale=1e9"), &[Job::new(&workload)]).unwrap();
    assert!(matches!(simulation.run(1, &mut ()), Err(RunError::TooLong)));
}
