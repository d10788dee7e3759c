//! Archives that the OTF2 library wrote, each in the manner of some tracer.

use tracewind_workload::{Bytes, CallTable, Rank, SendMode, Sizes};

use crate::*;

#[test]
fn the_calls_are_those_of_the_script() {
    let workload = open(&fixture("otf2/calls/traces.otf2")).unwrap();
    assert_eq!(
        outline(&workload, 1),
        "c1000 ir0 is2:5368709120 w1 c2000 w2 is0:100 r2 w6 r3 broadcast iallreduce c4000 gather w11 \
         iPut2:512 iGet0:256 iAtomic0:8 w15-17 barrier c8000"
    );
    assert!(matches!(workload.programs()[1].ops[2], Op::Send { mode: SendMode::Synchronous, .. }));
    let call = |kind| workload.collectives().iter().find(|call| call.kind.name() == kind).unwrap();
    let broadcast = call("broadcast");
    assert_eq!(workload.members(broadcast.comm)[broadcast.root as usize], Rank(1));
    assert_eq!(broadcast.sizes, Sizes::Uniform(Bytes(64)));
    assert_eq!(call("allreduce").sizes, Sizes::Uniform(Bytes(24)));
    assert!(
        matches!(&call("gather").sizes, Sizes::PerMember(sizes) if sizes[1..] == [20, 30, 40].map(Bytes))
    );
    assert_eq!(workload.ignored()["cancelled requests"], 4);
    assert_eq!(workload.hosts(), Some(&[0, 0, 1, 1][..]));
}

#[test]
fn a_call_of_several_events_counts_once() {
    let table = CallTable::new(&open(&fixture("otf2/calls")).unwrap());
    let calls = table.calls().iter().filter(|call| &*call.name.operation == "sendrecv");
    // One of each rank. Rank 0 has two threads, and so no names for its calls.
    assert_eq!(calls.map(|call| call.count).sum::<u64>(), 3);
}

#[test]
fn what_the_tracer_did_or_missed_is_told() {
    let workload = open(&fixture("otf2/calls")).unwrap();
    // The script's 1 + 2 + 4 + 8 us, without the second in which the buffer is written out.
    assert_eq!(computed(&workload, 1), Time::from_ns(15_000));
    // Beside a second thread, the 20 gaps of 0.3 us between polls are work too.
    assert_eq!(computed(&workload, 0), Time::from_ns(21_000));
    let ignored = |words| workload.ignored().iter().find(|(what, _)| what.contains(words));
    assert_eq!(*ignored("buffer").unwrap().1, 4);
    // One of each rank, and one of a second thread.
    assert_eq!(workload.summary().puts, 5);
    assert!(assumes(&workload, "switched off"));
}

#[test]
fn a_missing_file_is_named() {
    for missing in ["traces.def", "traces/2.evt", "traces/2.def"] {
        let mut files = files_of("otf2/calls");
        files.retain(|(name, _)| name != missing);
        refused(open(folder(&files).path()), &[missing, "missing"]);
    }
}

fn case_with(name: &str, settings: &[(&str, &str)]) -> Workload {
    open_with(&fixture(&format!("otf2/{name}.tar.zst")), settings).unwrap()
}

fn case(name: &str) -> Workload {
    case_with(name, &[])
}

/// The size of each collective that has one for all.
fn blocks(workload: &Workload) -> Vec<u64> {
    let block = |sizes: &Sizes| if let Sizes::Uniform(block) = sizes { block.0 } else { u64::MAX };
    workload.collectives().iter().map(|call| block(&call.sizes)).collect()
}

#[test]
fn a_collective_in_place_has_its_own_size() {
    let guessed = case("inplace-4");
    assert!(blocks(&guessed) == [1 << 20] && assumes(&guessed, "trace.otf2_in_place=never"));
    assert_eq!(blocks(&case_with("inplace-4", &[("trace.otf2_in_place", "never")])), [768 << 10]);
    // A broadcast tells the size of the first allreduce, and the small allgather the habit of the large one.
    assert_eq!(blocks(&case("told-in-place")), [768 << 10, 768 << 10, 8, 12 * 77]);
}

#[test]
fn a_programs_own_function_is_no_call_whatever_its_name() {
    let workload = case("own-names");
    assert_eq!(computed(&workload, 0), Time::from_ns(20_000_000));
    assert!(assumes(&workload, "trace.otf2_in_place=never"));
}

#[test]
fn a_converted_dumpi_trace_has_its_sizes() {
    assert_eq!(blocks(&case("converted-from-dumpi")), [1 << 20, 8]);
}

#[test]
fn taus_plain_sends_complete_and_its_collectives_synchronise() {
    let workload = case("tau-exchange-1MiB");
    let calls: Vec<_> = outline(&workload, 0)
        .split(' ')
        .filter(|it| !it.starts_with('c'))
        .map(String::from)
        .collect();
    assert_eq!(calls, ["is1:1048576", "r1", "barrier"]);
    assert!(assumes(&workload, "barrier of all ranks"));
}

#[test]
fn work_between_polls_is_kept() {
    assert!(computed(&case("overlap-40us"), 1) >= Time::from_ns(100_000_000));
}

#[test]
fn a_second_thread_sends_and_a_device_does_not() {
    for (name, copies) in [("send-on-second-thread", None), ("host-thread-device-copy", Some(&2))] {
        let summary = case(name).summary();
        assert_eq!((summary.p2p_messages, summary.p2p_bytes, summary.puts), (1, 800, 0));
        assert_eq!(summary.ignored.get("copies to and from devices"), copies);
    }
    // The main thread waits for a worker's exchange in a barrier, which is no work.
    let crossing = case("threads");
    assert_eq!(outline(&crossing, 0), "c1000 ir1 s1:1048576 w1 c3000");
}

#[test]
fn an_inter_communicator_joins_its_groups() {
    let workload = case("inter");
    assert!(outline(&workload, 2).contains("s3:24") && outline(&workload, 3).contains("r2"));
    let bytes = workload.summary().collective_bytes_by_kind;
    assert_eq!([bytes["gather"], bytes["alltoall"]], [2 * 80, 2 * 3 * 2 * 16]);
}

#[test]
fn an_epoch_of_a_window_orders_origin_and_target() {
    let workload = case("epoch");
    assert_eq!(outline(&workload, 0), "watch1 iPut1:32 w1 ActiveMessage1:0");
    assert_eq!(outline(&workload, 1), "ActiveMessage0:0 watch0");
}

#[test]
fn calling_contexts_are_calls_too() {
    assert_eq!(outline(&case("unwound"), 0), "c1000000 is1:64 r1 w1");
}

#[test]
fn a_neighbourhood_collective_is_a_halo_if_the_archive_has_its_grid() {
    let workload = case("neighbours");
    assert_eq!(
        outline(&workload, 0),
        "ir4 ir3 ir1 is4:100 is3:100 is1:100 w0-5 ir4 ir3 ir1 is4:200 is3:200 is1:200 c1000000 w7-12"
    );
    // Twelve links round the rows and eight between them, both ways.
    assert_eq!(workload.summary().p2p_bytes, 2 * (12 + 8) * (100 + 200));
    assert!(workload.collectives().is_empty());
    let on_a_graph = fixture("otf2/graph-neighbours.tar.zst");
    refused(open(&on_a_graph), &["record 4", "neighbourhood collective"]);
    assert!(case_with("graph-neighbours", &[("trace.lenient", "true")]).collectives().is_empty());
}

#[test]
fn an_alltoallv_keeps_an_incast() {
    let workload = case("incast");
    let [even, uneven] = workload.collectives() else { panic!("there are two calls") };
    assert_eq!(even.sizes, Sizes::PerMember([Bytes(150); 4].into()));
    assert_eq!(uneven.sizes, Sizes::PerPair([400, 200, 0, 0].map(Bytes).repeat(4).into()));
}

#[test]
fn a_collective_with_a_count_of_zero_holds_nobody_up() {
    let workload = case("count-of-zero");
    assert_eq!(outline(&workload, 1), "barrier broadcast");
    assert_eq!(workload.ignored().values().sum::<u64>(), 4);
}

#[test]
fn eztraces_sums_of_all_blocks_are_no_blocks() {
    let bytes = case("eztrace-v-forms").summary().collective_bytes_by_kind;
    let of_others = 800 + 2400 + 3200;
    assert_eq!(
        [bytes["gather"], bytes["scatter"], bytes["reduce_scatter"]],
        [of_others, of_others, 3 * 8000]
    );
}

#[test]
fn a_converted_wildcard_receives() {
    assert_eq!(outline(&case("converted-wildcard"), 0), "r1");
}

#[test]
fn taus_collectives_take_their_time_where_barriers_of_all_would_deadlock() {
    let workload = case("tau-rows");
    assert!(workload.check().is_ok() && assumes(&workload, "recorded time"));
    assert_eq!(computed(&workload, 3), Time::from_ns(1_000_000));
}
