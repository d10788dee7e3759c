//! The traces of PyTorch's profiler.

mod gloo;
mod host_waits;
mod writers;

use tracewind_workload::{Bytes, CollectiveKind, Library, OpId, Rank, Sizes};

use crate::*;

/// An event at so many microseconds after a time in 2023, where a double has no room for its decimals.
fn event(category: &str, name: &str, thread: u32, [start, length]: [u32; 2], args: &str) -> String {
    let time =
        format!(r#""ts": {}.001, "dur": {length}"#, 1_694_128_201_000_000 + u64::from(start));
    format!(
        r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": 1, "tid": {thread}, {time}, "args": {{{args}}}}}"#
    )
}

/// A launch that takes no time, and its kernel.
fn kernel(name: &str, stream: u32, launch: u32, span: [u32; 2]) -> String {
    let args = format!(r#""correlation": {launch}, "stream": {stream}"#);
    [
        event("cuda_runtime", "cudaLaunchKernel", 1, [launch, 0], &args),
        event("kernel", name, stream, span, &args),
    ]
    .join(",\n")
}

fn wait(at: u32, waiter: u32, stream: i32) -> String {
    let args = format!(
        r#""correlation": {at}, "stream": {waiter}, "wait_on_stream": {stream}, "wait_on_cuda_event_record_corr_id": {at}"#
    );
    let call = event("cuda_runtime", "cudaStreamWaitEvent", 1, [at, 0], &args);
    [call, event("cuda_sync", "Stream Wait Event", waiter, [at, 0], &args)].join(",")
}

fn parameters(name: &str, span: [u32; 2], more: &str) -> String {
    let args = format!(
        r#""Collective name": "{name}", "In msg nelems": 800, "dtype": "BFloat16", "Process Group Name": "0"{more}"#
    );
    event("cpu_op", "record_param_comms", 1, span, &args)
}

fn file(rank: u32, events: &[String]) -> (String, Vec<u8>) {
    let info = format!(
        r#"{{"rank": {rank}, "world_size": 2, "pg_config": [{{"pg_name": "0", "ranks": [0, 1]}}]}}"#
    );
    let json = format!(
        "{{\"schemaVersion\": 1, \"traceEvents\": [\n{}\n], \"distributedInfo\": {info}}}",
        events.join(",\n")
    );
    (format!("rank{rank}.json"), json.into_bytes())
}

/// A gradient, its reduction behind other work, a wait, and the update.
pub(crate) fn job() -> Files {
    let events = [
        kernel("gradient", 7, 10, [10, 100]),
        parameters("_reduce_scatter_base", [20, 9], ""),
        event("user_annotation", "nccl:_reduce_scatter_base", 1, [21, 7], ""),
        kernel("ncclDevKernel_ReduceScatter", 20, 25, [110, 40]),
        kernel("other", 7, 30, [110, 500]),
        parameters("wait", [40, 1], ""),
        kernel("update", 7, 50, [610, 30]),
        event("cuda_runtime", "cudaDeviceSynchronize", 1, [60, 582], r#""correlation": 60"#),
    ];
    vec![file(0, &events), file(1, &events)]
}

/// The longest path through rank 0 in microseconds, if its collectives take so many.
fn length(workload: &Workload, collective: f64) -> f64 {
    let program = workload.program(Rank(0));
    let mut starts = vec![0.0; program.ops.len() + 1];
    for (id, op) in program.ops.iter().enumerate() {
        let end = starts[id]
            + match op {
                Op::Compute(time) | Op::Until(time) => time.as_ns() / 1e3,
                _ => collective,
            };
        let successors = program.graph.as_ref().unwrap().successors(OpId(id as u32));
        successors
            .map(|edge| edge.to.index())
            .chain([program.ops.len()])
            .for_each(|to| starts[to] = end.max(starts[to]));
    }
    starts[program.ops.len()]
}

#[test]
fn a_hidden_collective_shows_on_a_slower_network() {
    let workload = open(folder(&job()).path()).unwrap();
    assert_eq!((workload.format(), workload.library()), ("kineto", Some(Library::Nccl)));
    let [call] = workload.collectives() else { panic!("there is one call") };
    assert_eq!(
        (call.kind, &call.sizes),
        (CollectiveKind::ReduceScatter, &Sizes::Uniform(Bytes(800)))
    );
    assert_eq!(
        (length(&workload, 40.0), length(&workload, 2000.0)),
        (632.0, 100.0 + 2000.0 + 30.0 + 2.0)
    );
    assert_eq!(workload.assumed().values().collect::<Vec<_>>(), [&2, &2]);
}

#[test]
fn a_rank_that_does_not_know_a_scatters_size_cannot_stand_for_all() {
    let events = [
        event("user_annotation", "nccl:scatter", 1, [21, 7], ""),
        kernel("ncclDevKernel_SendRecv", 20, 25, [30, 40]),
    ];
    let options = LoadOptions { ranks: Some(8), ..LoadOptions::default() };
    refused(load(folder(&[file(0, &events)]).path(), &options), &["scatter", "root"]);
}

#[test]
fn only_a_wait_that_is_not_exact_is_inferred() {
    let length_with = |stream| {
        let events = [
            wait(0, 20, 7),
            parameters("allreduce", [1, 5], ""),
            kernel("ncclKernel", 20, 2, [2, 100]),
            wait(7, 7, stream),
            kernel("update", 7, 9, [102, 30]),
        ];
        length(&on_both_ranks(&events), 1000.0)
    };
    assert_eq!([20, -1, 13].map(length_with), [2.0 + 1000.0 + 30.0, 1032.0, 1002.0]);
}

#[test]
fn a_second_threads_wait_leaves_the_first_its_work() {
    let events = [
        parameters("allreduce", [0, 5], ""),
        kernel("ncclKernel", 20, 2, [2, 6000]),
        event("cuda_runtime", "cudaEventSynchronize", 2, [10, 5995], r#""correlation": 10"#),
        event("cpu_op", "aten::mm", 1, [10, 7000], ""),
    ];
    assert_eq!(length(&on_both_ranks(&events), 100.0), 7010.0);
}

#[test]
fn a_wait_passes_through_a_stream_that_has_no_work() {
    let events = [
        parameters("_allgather_base", [0, 5], ""),
        kernel("ncclDevKernel_AllGather", 20, 2, [2, 6]),
        wait(6, 13, 20),
        wait(7, 7, 13),
        kernel("forward", 7, 9, [9, 30]),
    ];
    let workload = on_both_ranks(&events);
    assert_eq!(length(&workload, 1000.0), 2.0 + 1000.0 + 30.0);
    assert!(workload.assumed().is_empty());
}

#[test]
fn a_wait_right_after_a_collective_is_for_that_one_and_not_for_an_older() {
    let events = [
        parameters("allreduce", [0, 5], ""),
        kernel("ncclKernel", 20, 1, [1, 3]),
        kernel("gradient", 7, 10, [10, 20]),
        parameters("allreduce", [40, 5], ""),
        kernel("ncclKernel", 21, 41, [41, 3]),
        parameters("wait", [46, 1], ""),
        kernel("next", 7, 50, [50, 20]),
    ];
    let workload = on_both_ranks(&events);
    assert_eq!(length(&workload, 1000.0), 41.0 + 1000.0 + 20.0);
}

#[test]
fn collectives_without_kernels_are_nccls_with_all_their_tensors_and_nothing_waits_for_them() {
    let shapes = r#""Input Dims": [[100], [20, 2]], "Input type": ["float", "double"]"#;
    let events = [0, 10, 20]
        .map(|at| event("user_annotation", "nccl:allreduce_coalesced", 1, [at, 5], shapes));
    let workload = on_both_ranks(&events);
    assert_eq!(
        (workload.library(), &workload.collectives()[2].sizes),
        (Some(Library::Nccl), &Sizes::Uniform(Bytes(720)))
    );
    for part in ["nothing waits for the collectives", "kernel is not in the profile"] {
        assert!(
            workload.assumed().iter().any(|(note, &count)| note.contains(part) && count == 6),
            "{part}"
        );
    }
}

#[test]
fn the_hosts_wait_is_no_computation() {
    let events = [
        event(
            "user_annotation",
            "nccl:all_reduce",
            1,
            [0, 5],
            r#""Input Dims": [[3, 5]], "Input type": ["long int"]"#,
        ),
        kernel("ncclKernel_AllReduce", 20, 2, [2, 9000]),
        event("cuda_runtime", "cudaStreamSynchronize", 1, [10, 8995], r#""correlation": 10"#),
        event("cpu_op", "aten::add", 1, [9005, 20], ""),
    ];
    let workload = on_both_ranks(&events);
    assert_eq!(workload.collectives()[0].sizes, Sizes::Uniform(Bytes(120)));
    assert_eq!(length(&workload, 100.0), 2.0 + 100.0 + 3.0 + 20.0);
}

fn on_both_ranks(events: &[String]) -> Workload {
    open(folder(&[file(0, events), file(1, events)]).path()).unwrap()
}

#[test]
fn freeing_memory_and_a_full_queue_are_waits_too() {
    let collective = [parameters("allreduce", [0, 5], ""), kernel("ncclKernel", 20, 2, [2, 9000])];
    let free = event("cuda_runtime", "cudaFree", 1, [10, 8995], r#""correlation": 10"#);
    assert_eq!(
        length(&on_both_ranks(&[&collective[..], &[free]].concat()), 100.0),
        2.0 + 100.0 + 3.0
    );

    let queued = (0..1000).map(|nth| kernel("update", 7, 10 + nth, [9002 + nth, 1]));
    let args = r#""correlation": 2000, "stream": 7"#;
    let blocked = [
        event("cuda_runtime", "cudaLaunchKernel", 1, [2000, 7003], args),
        event("kernel", "update", 7, [10_002, 1], args),
    ];
    let events: Vec<_> = collective.into_iter().chain(queued).chain(blocked).collect();
    assert_eq!(length(&on_both_ranks(&events), 3000.0), 2.0 + 3000.0 + 1001.0);
}

#[test]
fn a_wait_is_for_an_older_collective_if_the_latest_had_not_ended() {
    let workload = on_both_ranks(&[
        parameters("allreduce", [0, 5], ""),
        kernel("ncclKernel", 20, 1, [1, 3]),
        parameters("allreduce", [40, 5], ""),
        kernel("ncclKernel", 21, 41, [41, 300]),
        parameters("wait", [46, 1], ""),
        kernel("next", 7, 50, [50, 500]),
    ]);
    assert_eq!(length(&workload, 1000.0), 1.0 + 1000.0 + 500.0);
}

#[test]
fn a_collective_follows_one_that_was_waited_for() {
    let workload = on_both_ranks(&[
        parameters("allreduce", [0, 5], ""),
        kernel("ncclKernel", 20, 1, [1, 3]),
        parameters("wait", [6, 1], ""),
        parameters("allreduce", [40, 5], ""),
        kernel("ncclKernel", 21, 41, [41, 3]),
        kernel("other", 7, 50, [50, 1]),
    ]);
    assert_eq!(length(&workload, 1000.0), 1.0 + 2.0 * 1000.0);
}

/// An allreduce of Gloo's that a worker runs from `start` for 900 µs.
#[test]
fn a_rank_that_stands_for_all_keeps_what_it_gives_to_itself() {
    let call = parameters("all_to_allv", [0, 5], r#", "In split size": "[7, 1]""#);
    let options = LoadOptions { ranks: Some(2), ..LoadOptions::default() };
    let workload = load(folder(&[file(0, &[call])]).path(), &options).unwrap();
    let pairs = [1400, 200, 200, 1400].map(Bytes);
    assert_eq!(workload.collectives()[0].sizes, Sizes::PerPair(pairs.into()));
}

#[test]
fn a_batch_of_sends_and_receives_runs_at_once() {
    let rank = |rank: u32| {
        let peer = format!(r#", "Dst Rank": {0}, "Src Rank": {0}"#, 1 - rank);
        file(
            rank,
            &[
                parameters("recv", [0, 2], &peer),
                parameters("send", [3, 2], &peer),
                kernel("ncclDevKernel_SendRecv", 20, 8, [8, 50]),
            ],
        )
    };
    let workload = open(folder(&[rank(0), rank(1)]).path()).unwrap();
    assert_eq!((workload.summary().p2p_bytes, length(&workload, 70.0)), (3200, 78.0));
}

#[test]
fn ranks_start_as_they_were_recorded_whatever_their_clocks() {
    let rank = |rank, clock: u32, start: u32| {
        let call = parameters("allreduce", [clock + start, 5], "");
        file(
            rank,
            &[
                call,
                kernel("ncclKernel", 20, clock + start + 1, [clock + start + 1, 500 - start]),
                event("cpu_op", "end", 1, [clock + 600, 1], ""),
            ],
        )
    };
    for clock in [0, 50_000] {
        let workload = open(folder(&[rank(0, 0, 0), rank(1, clock, 300)]).path()).unwrap();
        assert_eq!(workload.op(Rank(1), OpId(0)), Op::Until(Time::from_ns(300_000)));
    }
}

#[test]
fn clocks_are_aligned_through_groups_that_do_not_hold_all_ranks() {
    // Two hosts of two ranks. The second's clock is 300 µs ahead, and its last rank begins 20 µs late.
    let files = (0..4).map(|rank| {
        let skew = 300 * (rank / 2);
        let mut events = Vec::new();
        for (start, group) in [(20, [rank & 2, rank | 1]), (500, [rank & 1, rank | 2])] {
            let at = skew + start + if (rank, start) == (3, 20) { 20 } else { 0 };
            let args = format!(
                r#""Collective name": "allreduce", "In msg nelems": 8, "dtype": "Float", "Process Group Name": "{group:?}", "Process Group Ranks": "{group:?}""#
            );
            events.push(event("cpu_op", "record_param_comms", 1, [at, 5], &args));
            events.push(kernel("ncclKernel", 20, at + 1, [at + 1, skew + start + 99 - at]));
        }
        let info = format!(r#"{{"rank": {rank}, "world_size": 4}}"#);
        let json = format!(r#"{{"traceEvents": [{}], "distributedInfo": {info}}}"#, events.join(","));
        (format!("rank{rank}.json"), json.into_bytes())
    });
    let workload = open(folder(&files.collect::<Files>()).path()).unwrap();
    let starts: Vec<_> = workload.programs().iter().map(|program| program.ops[0]).collect();
    assert_eq!(starts, [0, 0, 0, 20_000].map(|ns| Op::Until(Time::from_ns(ns))));
}

#[test]
fn a_host_that_blocks_in_a_wait_does_not_compute() {
    let events = [
        parameters("allreduce", [0, 5], ""),
        kernel("ncclKernel", 20, 2, [2, 50_000]),
        parameters("wait", [10, 50_000], ""),
        event("cpu_op", "aten::add", 1, [50_010, 30], ""),
    ];
    assert_eq!(length(&on_both_ranks(&events), 100.0), 2.0 + 100.0 + 8.0 + 30.0);
}

#[test]
fn kernels_that_communicate_without_nccl_are_counted() {
    let workload = on_both_ranks(&[kernel("void two_shot_all_reduce_kernel<float>", 7, 0, [1, 9])]);
    assert!(
        workload.ignored().iter().any(|(what, &count)| what.contains("without NCCL") && count == 2)
    );
}

#[test]
fn one_step_of_several_is_read_whatever_bytes_its_functions_names_have() {
    let step = |step: u32| {
        let events = [
            event("python_function", "a\u{1}b", 1, [0, 1], ""),
            event("cpu_op", "aten::add", 1, [0, step], ""),
        ];
        [0, 1].map(|rank| (format!("rank{rank}_step{step}.json"), file(rank, &events).1))
    };
    let folder = folder(&[10, 20, 30].map(step).concat());
    assert_eq!(length(&open(&folder.path().join("rank1_step20.json")).unwrap(), 0.0), 20.0);
}

#[test]
fn what_cannot_be_replayed_is_refused_with_its_place() {
    let whole = job().remove(0).1;
    for (bytes, cause) in [
        (whole.clone(), "rank 1 has none"),
        (whole[..300].to_vec(), "EOF while parsing"),
        (
            file(0, &[kernel("ncclKernel", 20, 1, [1, 1])]).1,
            "record 2: no call describes this kernel",
        ),
        (
            file(0, &[event("user_annotation", "nccl:all_reduce", 1, [0, 1], "")]).1,
            "record 1: the allreduce has no size",
        ),
        (
            file(0, &[parameters("shuffle", [0, 1], "")]).1,
            "record 1: `shuffle` is no known collective",
        ),
        (br#"{"schema": "1.1.0-chakra.0.0.4", "nodes": []}"#.to_vec(), "has no times"),
    ] {
        let error = parse(bytes).unwrap_err().to_string();
        assert!(error.contains("trace") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_copy_from_pageable_memory_that_waited_for_its_stream_is_no_computation() {
    let args = r#""correlation": 10, "stream": 7"#;
    let events = [
        parameters("allreduce", [0, 5], ""),
        kernel("ncclKernel", 7, 2, [2, 9000]),
        event("cuda_runtime", "cudaMemcpyAsync", 1, [10, 9000], args),
        event("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 7, [9002, 5], args),
        event("cpu_op", "aten::add", 1, [9010, 20], ""),
    ];
    assert_eq!(length(&on_both_ranks(&events), 100.0), 2.0 + 100.0 + 8.0 + 20.0);
}

#[test]
fn kernels_that_overlap_on_a_stream_take_as_long_as_they_did() {
    let overlapping = (0..100).map(|nth| kernel("gemm", 7, nth, [5 + 15 * nth, 20]));
    let within = kernel("short", 7, 100, [1500, 2]);
    let events: Vec<_> = overlapping.chain([within]).collect();
    assert_eq!(length(&on_both_ranks(&events), 0.0), 5.0 + 15.0 * 99.0 + 20.0);
}
