//! Waiting is a dependency, and work is work. `waiting.c` says what each program takes.
//!
//! The programs and the recorder both go by CPU time, so that a busy machine changes little.

use super::libraries::Mpi;
use super::*;

const FAMILIES: [Mpi; 2] = [Mpi::OpenMpi4, Mpi::Mpich5];

fn milliseconds(bench: &Bench, options: &str) -> f64 {
    number(&bench.0.json(&format!("run 'my trace' {options}"))["completion_time_ns"]) / 1e6
}

/// Nothing can make it shorter, but the loops and the recorder add a little.
#[track_caller]
pub(super) fn assert_takes(bench: &Bench, least: f64, options: &str, name: &str) {
    let time = milliseconds(bench, options);
    assert!(least * 0.99 < time && time < least * 1.25, "{name} takes {time} ms for {least}");
}

/// Each program has its ranks and its time in milliseconds.
fn assert_times(libraries: &[Mpi], programs: &[(&str, u32, f64)]) {
    for &mpi in libraries {
        let bench = mpi.compile("waiting.c");
        for &(name, ranks, time) in programs {
            bench.record(&format!("--clock cpu {}", mpi.job(ranks, name)));
            assert_takes(&bench, time, "", &format!("{name} under {mpi:?}"));
        }
    }
}

#[test]
#[ignore = "needs Open MPI 4 and MPICH 5"]
fn a_poll_that_succeeds_waits_for_its_write() {
    let tokens =
        [("token_by_atomic", 8, 400.0), ("token_by_get", 4, 400.0), ("token_by_load", 4, 400.0)];
    assert_times(&FAMILIES, &tokens);
    assert_times(&FAMILIES, &[("token_by_flush", 4, 400.0)]);
    assert_times(
        &FAMILIES,
        &[("late_reader", 2, 100.0), ("working_poller", 2, 150.0), ("counter", 3, 40.0)],
    );
}

#[test]
#[ignore = "needs Open MPI 4 and MPICH 5"]
fn failed_polls_are_not_replayed_but_repeated_reads_are() {
    for mpi in FAMILIES {
        let bench = mpi.compile("waiting.c");
        let record = |name| bench.record(&format!("--clock cpu {}", mpi.job(2, name))).0;
        assert!(record("remote_spin").summary().atomics <= 4);
        assert_takes(&bench, 50.0, "--set 'link.latency=3 us'", "remote_spin");
        assert_eq!(record("same_word").summary().atomics, 1000);
        // Every read, and the one write.
        assert_eq!(record("working_reader").summary().atomics, 500 + 1);
    }
}

#[test]
#[ignore = "needs Open MPI 4 and MPICH 5"]
fn calls_wait_only_as_long_as_they_do_in_the_library() {
    assert_times(
        &FAMILIES,
        &[("empty_collective", 2, 50.0), ("late_cancel", 2, 100.0), ("spin_then_wait", 2, 100.0)],
    );
    for mpi in FAMILIES {
        let bench = mpi.compile("waiting.c");
        bench.record(&format!("--clock cpu {}", mpi.job(2, "local_flush")));
        let slow = "--set node.ranks=1 --set link.bandwidth=100MB/s";
        assert_takes(&bench, 50.0 + 41.9, slow, "local_flush");
        bench.record(&format!("--clock cpu {}", mpi.job(2, "tests_for_progress")));
        assert_takes(&bench, 50.0, slow, "tests_for_progress");
        bench.record(&format!("--clock cpu {}", mpi.job(2, "short_requests")));
        assert_takes(&bench, 50.0, "--set node.ranks=1 --set link.latency=50us", "short_requests");
    }
}

#[test]
#[ignore = "needs Open MPI 5 and MPICH 5"]
fn persistent_collectives_are_matched_in_the_order_of_their_making() {
    assert_times(&[Mpi::OpenMpi5, Mpi::Mpich5], &[("started_in_any_order", 2, 100.0)]);
}

#[test]
#[ignore = "needs Open MPI 4 and MPICH 5"]
fn locks_keep_others_out() {
    assert_times(
        &FAMILIES,
        &[("ticket_lock", 4, 200.0), ("window_lock", 4, 200.0), ("shared_lock", 3, 50.0)],
    );
    // Open MPI 4 itself crashes on a compare-and-swap in shared memory.
    assert_times(&[Mpi::Mpich5], &[("swap_lock", 4, 200.0)]);
}

#[test]
#[ignore = "needs Open MPI 4 and 5, and MPICH 4 and 5"]
fn probes_partitions_and_buffers_are_waited_for() {
    assert_times(
        &FAMILIES,
        &[("short_probe", 2, 200.0), ("long_probe", 2, 200.0), ("detach", 2, 250.0)],
    );
    assert_times(&[Mpi::Mpich4, Mpi::OpenMpi5, Mpi::Mpich5], &[("partitions", 2, 200.0)]);
    for mpi in [Mpi::OpenMpi4, Mpi::OpenMpi5] {
        let (workload, _) = mpi.compile("waiting.c").record(&mpi.job(2, "buffered_restart"));
        assert_eq!(received(&workload, 1), [(0, 100_000); 5]);
    }
}

#[test]
#[ignore = "needs Open MPI 4 and MPICH 5"]
fn threads_neither_erase_work_nor_block_one_another() {
    assert_times(&FAMILIES, &[("progress_thread", 1, 300.0)]);
    for mpi in FAMILIES {
        let bench = mpi.compile("waiting.c");
        let computed = |workload: &Workload| workload.summary().compute.min_ns / 1e6;
        let (workload, _) =
            bench.record(&format!("--clock wall {}", mpi.job(1, "progress_thread")));
        assert!((297.0..375.0).contains(&computed(&workload)), "{}", computed(&workload));

        let (workload, _) = bench.record(&format!("--clock cpu {}", mpi.job(2, "two_threads")));
        assert_eq!(
            [0, 1].map(|rank| received(&workload, rank)),
            [1, 0].map(|from| [(from, 1 << 20); 10])
        );
        assert!((49.0..62.0).contains(&computed(&workload)), "{}", computed(&workload));
    }
}

/// The recorder times a few messages and the program a hundred, with whatever else shares the cache.
#[test]
#[ignore = "needs Open MPI 4 and MPICH 5"]
fn packing_is_computation() {
    for mpi in FAMILIES {
        let bench = mpi.compile("waiting.c");
        for (name, share) in
            [("packing", 0.6..1.7), ("transposing", 0.5..2.0), ("in_order", 0.0..0.5)]
        {
            let mut ratios = [(); 5].map(|()| {
                let (workload, ended) = bench.record(&format!("--clock cpu {}", mpi.job(1, name)));
                let taken: f64 = ended.out.lines().next().unwrap().parse().unwrap();
                let after_setup =
                    workload.programs()[0].ops.iter().skip_while(|op| matches!(op, Op::Compute(_)));
                let computed = after_setup
                    .map(|op| if let Op::Compute(time) = op { time.as_ns() } else { 0.0 });
                computed.sum::<f64>() / 1e6 / taken
            });
            ratios.sort_by(f64::total_cmp);
            assert!(share.contains(&ratios[2]), "{name} under {mpi:?}: {ratios:?}");
        }
    }
}

#[test]
#[ignore = "needs Open MPI 4 and MPICH 5"]
fn collectives_between_two_groups_keep_their_data() {
    for mpi in FAMILIES {
        let (workload, _) = mpi.compile("waiting.c").record(&mpi.job(3, "two_groups"));
        let expected = [
            "alltoall 012 0 [0, 4, 4, 3, 0, 0, 3, 0, 0]",
            "broadcast 20 0 [1001]",
            "gather 012 0 [1002]",
        ];
        assert_eq!(collectives(&workload), expected);
    }
}

#[test]
fn saved_logs_take_as_long_as_their_programs_say() {
    let scratch = Scratch::new();
    for name in ["ticket_lock", "window_lock", "long_probe", "partitions"] {
        let run =
            scratch.json(&format!("run '{}/fixtures/recorder/{name}-2'", repository().display()));
        assert!((200e6..205e6).contains(&number(&run["completion_time_ns"])), "{name}: {run}");
    }
    assert_eq!(received(&saved_logs("two_threads-2"), 0), [(1, 1 << 20); 10]);
}

#[test]
fn word_of_a_probed_message_goes_before_its_data() {
    let workload = saved_logs("long_probe-2");
    let first = ops(&workload).find(|(_, op)| matches!(op, Op::Send { .. } | Op::Remote { .. }));
    assert!(
        matches!(first, Some((_, Op::Remote { access: Access::ActiveMessage, .. }))),
        "{first:?}"
    );
}

#[test]
#[ignore = "needs Open MPI"]
fn a_long_blocking_put_of_openshmem_does_not_overlap_the_work_after_it() {
    let bench = Bench::new();
    fs::rename(bench.compile("oshcc", "puts.c").0.path("my app"), bench.0.path("app")).unwrap();
    let (workload, _) = bench.record("--clock cpu -- oshrun --mca memory ^patcher -np 2 ./app");
    assert_takes(&bench, 41.9 + 50.0, "--set node.ranks=1 --set link.bandwidth=100MB/s", "puts");
    // PE 0's ends a put too.
    let table = tracewind::workload::CallTable::new(&workload);
    let barriers = table.calls().iter().filter(|call| &*call.name.operation == "shmem_barrier_all");
    assert_eq!(barriers.map(|call| call.count).sum::<u64>(), 2);
}

#[test]
fn a_upcxx_rpc_takes_a_round_trip() {
    let trace = |name: &str| format!("{}/fixtures/upcxx/{name}.tar.zst", repository().display());
    let scratch = Scratch::new();
    let time = |name, latency: u32| {
        let ideal =
            format!("--model ideal --set ideal.bandwidth=inf --set 'ideal.latency={latency} us'");
        let run = scratch.json(&format!(
            "run '{}' {ideal} --set compute.scale=0 --set node.overhead=0 \
             --set node.sum_bandwidth=inf --set node.copy_bandwidth=inf",
            trace(name)
        ));
        number(&run["completion_time_ns"]) / 1e3 / f64::from(latency)
    };
    // One fetch and ten RPCs are 22 trips that the mask without A hides, and so are the 20 transfers' 40.
    let (hidden, chores) = (time("rpc-GPSBWNH", 10), time("rma-GPSBWNH", 10) - 40.0);
    assert_eq!(hidden, chores);
    let shown = time("rpc-GPSBWNHRODA", 10) - hidden;
    assert!((20.0..=33.0).contains(&shown), "{shown} trips");
}
