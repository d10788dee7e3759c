//! The meaning of VEF, SimGrid and GOAL.

use tracewind_workload::{Bytes, Sizes};

use crate::*;

#[test]
fn vef_records_wait_then_delay_then_act() {
    let workload = open(&fixture("vef/worked.vef")).unwrap();
    // The earliest first record, at 50 ns, is time zero.
    assert_eq!(outline(&workload, 0), "u50 s1:1000 c20 s2:500 c10 r1 c60 barrier c25");
    assert_eq!(outline(&workload, 2), "u1950 r0 c70 barrier c15");
}

#[test]
fn vef_has_ticks_sparse_ids_repeated_waits_and_hidden_roots() {
    let workload = parse(
        "VEF3 3 3 1 2 4 0 500\nC7 2 1\n\
         900 1 2 5000000000 0 0 -1\n5 2 2 0 2 4 900\n6 2 2 0 2 4 900\n\
         G1 7 3 2 10 0 1 0 6\nG1 C7 3 1 20 30 1 0 900\n\
         G2 C7 7 2 64 1 3 2 G1\nG2 C7 7 1 64 1 1 2 900",
    )
    .unwrap();
    assert_eq!(outline(&workload, 2), "r1 c2 c2 gather c1 alltoall");
    assert_eq!(outline(&workload, 1), "s2:5000000000 igather c1 alltoall");
    let [gather, alltoall] = workload.collectives() else { panic!() };
    assert_eq!((gather.root, &gather.sizes), (1, &Sizes::PerMember([Bytes(10), Bytes(20)].into())));
    assert_eq!(alltoall.sizes, Sizes::Uniform(Bytes(32)));
}

#[test]
fn a_vef_wait_may_name_a_record_that_is_any_way_ahead() {
    // Task 0 waits twice for each message, before the file has it.
    const MESSAGES: u64 = 3000;
    for spacing in [1, 40, 1 << 40] {
        let id = |n: u64| 2 * MESSAGES + (MESSAGES - n) * spacing;
        let mut text = format!("VEF3 2 {} 0 0 0 0 1000\n", 3 * MESSAGES);
        text.extend((0..2 * MESSAGES).map(|n| format!("{n} 0 0 0 2 0 {}\n", id(n / 2))));
        text.extend((0..MESSAGES).map(|n| format!("{} 1 0 8 4 0 -1\n", id(n))));
        let workload = parse(text).unwrap();
        let send = |op: &Op| if let Op::Recv { send, .. } = op { send.0.into() } else { u64::MAX };
        assert!(workload.programs()[0].ops.iter().map(send).eq(0..MESSAGES));
    }
}

#[test]
fn bad_vef_names_line_and_cause() {
    let head = "VEF3 2 2 0 0 0 0 1000\n0 0 1 8 0 0 -1\n";
    for (tail, words, is_stall) in [
        ("", &["trace:2", "cut off"][..], false),
        ("1 1 1 0 2 x 0", &["trace:3", "a delay", "`x`"], false),
        ("1 1 2 0 2 0 0", &["trace:3", "no task 2"], false),
        ("0 1 1 0 2 0 0", &["trace:3", "has id 0 already"], false),
        ("1 1 1 0 1 0 0", &["trace:3", "has not sent"], false),
        ("1 0 0 0 2 0 0", &["trace:3", "another rank"], false),
        ("1 1 0 8 2 0 2\n2 0 0 0 1 0 0", &["trace:4", "another task's marker"], false),
        ("1 1 1 0 2 0 0\n2 0 0 0 2 0 0", &["trace:4", "as another task does"], false),
        ("1 1 1 0 2 0 7", &["rank 1 (trace:3)", "never sent"], true),
    ] {
        assert_eq!(refused(parse(format!("{head}{tail}")), words), is_stall, "{tail}");
    }
    let cycle = "VEF3 2 2 0 0 0 0 1000\n0 0 1 8 6 0 1\n1 1 0 8 6 0 0";
    assert!(refused(parse(cycle), &["cycle", "rank 0 (trace:2) waits to receive from rank 1"]));
}

/// The outline of rank 0, whose messages rank 1 answers.
fn simgrid(actions: &str) -> String {
    let mut text = String::from("1 init\n");
    for action in actions.split(", ") {
        text += &format!("0 {action}\n");
        match action.split_once(" 1 ") {
            Some(("isend", rest)) => text += &format!("1 recv 0 {rest}\n"),
            Some(("irecv", rest)) => text += &format!("1 send 0 {rest}\n"),
            _ => {}
        }
    }
    outline(&parse(text + "1 finalize").unwrap(), 0)
}

#[test]
fn simgrid_waits_end_the_right_requests() {
    // LULESH: the waitall is for the sends, since the receive is named later.
    assert_eq!(
        simgrid("irecv 1 5 1 0, isend 1 5 2 0, waitall 26, compute 9, wait 1 0 5"),
        "ir1 is1:16 w1 c9 w0"
    );
    // A request that a waitall ended is not the one that a later wait means.
    assert_eq!(
        simgrid("irecv 1 5 1, waitall 1, irecv 1 5 1, compute 9, wait 1 0 5"),
        "ir1 w0 ir1 c9 w2"
    );
    assert_eq!(
        simgrid("irecv 1 5 1, irecv 1 6 1, waitAny 2, compute 9, waitAny 2"),
        "ir1 ir1 w0 c9 w1"
    );
    // Only the last test succeeded, and none if a wait follows.
    assert_eq!(
        simgrid("irecv 1 5 1, test 1 0 5, compute 9, test 1 0 5, compute 3"),
        "ir1 c9 w0 c3"
    );
    assert_eq!(simgrid("irecv 1 5 1, test 1 0 5, compute 9, waitall 1"), "ir1 c9 w0");
    assert_eq!(simgrid("irecv 1 5 1, test 1 0 5, irecv 1 5 1, test 1 0 5"), "ir1 w0 ir1 w2");
    // Before 3.20 a wait is for the latest request.
    assert_eq!(simgrid("irecv 1 8, isend 1 8, wait, compute 9, wait"), "ir1 is1:8 w1 c9 w0");
}

#[test]
fn a_simgrid_wait_that_names_nothing_parts_no_other_from_its_request() {
    let steps = vec!["irecv 1 5 1, wait 1 0 5"; 3000].join(", ");
    let outline = simgrid(&format!("irecv 1 6 1, wait 1 0 9, {steps}, compute 9, wait 1 0 6"));
    assert!(outline.ends_with("c9 w0"));
}

#[test]
fn lines_keep_their_numbers_wherever_a_long_file_is_parted() {
    for ending in ["\n", "\r\n", "\r"] {
        for blanks in 0..26 {
            let steps = format!("0 compute 7{ending}0 barrier{ending}").repeat(4000);
            let text = format!("0 init{:blanks$}{ending}{steps}", "");
            assert_eq!(
                outline(&parse(format!("{text}0 finalize")).unwrap(), 0),
                ["c7 barrier"; 4000].join(" ")
            );
            refused(parse(format!("{text}0 compute x")), &["trace:8002"]);
        }
    }
}

#[test]
fn a_simgrid_test_has_failed_if_a_later_wait_needs_its_request() {
    let twice = "irecv 1 5 1, test 1 0 5, irecv 1 5 1, test 1 0 5, compute 9";
    for (waits, expected) in [
        ("wait 1 0 5, compute 3, wait 1 0 5", "ir1 ir1 c9 w0 c3 w1"),
        ("waitall 2", "ir1 ir1 c9 w0-1"),
        ("wait 1 0 5", "ir1 w0 ir1 c9 w2"),
        ("waitall 1", "ir1 w0 ir1 c9 w2"),
        ("irecv 1 5 1, wait 1 0 5, wait 1 0 5", "ir1 w0 ir1 c9 ir1 w2 w4"),
    ] {
        assert_eq!(simgrid(&format!("{twice}, {waits}")), expected, "{waits}");
    }
}

#[test]
fn a_simgrid_testall_ends_what_no_later_wait_or_test_does() {
    let posts = "irecv 1 5 1, isend 1 5 1";
    for (actions, expected) in [
        ("testall, compute 9, testall, compute 3", "c9 w0-1 c3"),
        ("testany, compute 9, waitall 2", "c9 w0-1"),
        ("testall, compute 9, wait 1 0 5", "w1 c9 w0"),
        ("testall, irecv 1 5 1, isend 1 5 1, compute 9, testall", "w0-1 ir1 is1:1 c9 w3-4"),
        ("testall, irecv 1 6 1, compute 9, waitall 1", "w0-1 ir1 c9 w3"),
        ("waitall 2, irecv 1 5 1, compute 9, testall", "w0-1 ir1 c9 w3"),
    ] {
        assert_eq!(simgrid(&format!("{posts}, {actions}")), format!("ir1 is1:1 {expected}"));
    }
    // MPI_Waitsome leaves no line.
    assert!(assumes(&parse("0 irecv 1 5 1 0\n1 send 0 5 1 0").unwrap(), "no recorded wait"));
}

#[test]
fn simgrids_receives_from_the_null_process_are_told_from_wildcards() {
    // A shift along a line of two ranks, as SimGrid 3.32 records it.
    let shift = "0 irecv -333 1 9 0\n0 isend 1 1 9 0\n0 waitall 2\n\
        1 irecv 0 1 9 0\n1 isend -333 1 9 0\n1 waitall 2\n";
    let workload = parse(shift).unwrap();
    assert_eq!([0, 1].map(|rank| outline(&workload, rank)), ["is1:72 w0", "ir0 w0"]);
    assert!(assumes(&workload, "null process") && !assumes(&workload, "wildcard"));

    let mixed = parse(format!("{shift}0 irecv -333 2 1 0\n0 waitall 1\n1 send 0 2 1 0")).unwrap();
    assert_eq!(outline(&mixed, 0), "is1:72 w0 ir1 w2");
    // A blocking receive from the null process leaves no line, so this one is a wildcard.
    assert!(refused(parse(format!("{shift}0 recv -333 2 1 0")), &["trace:7", "never sent"]));
    assert!(refused(parse("0 irecv -333 1 9 0\n0 waitall 1"), &["trace:1", "never sent"]));
}

#[test]
fn a_simgrid_sendrecv_meets_tagged_sends_and_receives() {
    let ends = "0 send 1 4 9 0\n1 sendRecv 5 2 9 0 0 0\n2 recv 1 4 5 0\n";
    let workload = parse(ends).unwrap();
    assert_eq!([1, 2].map(|rank| outline(&workload, rank)), ["ir0 is2:40 w0-1", "r1"]);
    assert!(assumes(&workload, "tag is lost"));
    assert!(refused(parse(format!("{ends}0 send 2 7 1 0\n2 recv 0 8 1 0")), &["tag 8"]));
}

#[test]
fn simgrids_reduce_scatter_block_has_a_zero_per_element() {
    for (elements, ints) in [(2, "0 0 1"), (5, "0 0 0 0 0 1")] {
        let workload = parse(format!("0 reducescatter {ints}\n1 reducescatter {ints}")).unwrap();
        assert_eq!(workload.collectives()[0].sizes, Sizes::Uniform(Bytes(4 * elements)));
    }
}

#[test]
fn a_long_simgrid_trace_treats_every_step_alike() {
    for step in [
        "irecv 1 5 1, isend 1 5 1, waitall 26, isend 1 6 1, wait 1 0 5, wait 0 1 6",
        "irecv 1 5 1, waitall 1",
    ] {
        let kinds = |steps: usize| {
            simgrid(&vec![step; steps].join(", ")).replace(|c: char| c.is_ascii_digit(), "")
        };
        assert_eq!(kinds(3000), vec![kinds(1); 3000].join(" "));
    }
}

#[test]
fn simgrids_syntax_is_told_from_any_line_or_set() {
    let bytes = |text: &str, syntax| {
        let workload = parse_with(text, &[("trace.simgrid_syntax", syntax)]).unwrap();
        (workload.summary().p2p_bytes, assumes(&workload, "simgrid_syntax"))
    };
    let ambiguous = "0 send 1 5 1\n1 recv 0 5 1\n";
    assert_eq!(bytes(ambiguous, "auto"), (1, true));
    assert_eq!(bytes(ambiguous, "untagged"), (20, false));
    assert_eq!(bytes(&format!("{ambiguous}1 waitAll"), "auto"), (20, false));
}

#[test]
fn simgrid_and_dumpi_agree_on_the_collectives_of_one_program() {
    let [simgrid, dumpi] =
        ["simgrid/calls-4", "dumpi/calls-4"].map(|name| open(&fixture(name)).unwrap());
    assert_eq!(simgrid.collectives()[..15], dumpi.collectives()[..15]);
}

#[test]
fn simgrid_reads_what_its_recorder_leaves_out() {
    let workload = parse(
        "0 gather 6 6 0 1 1\n1 gather 6 0 1 1\n0 send -333 0 9 0\n0 send 0 0 6e8 0\n0 recv 0 0 1 0",
    )
    .unwrap();
    assert_eq!(workload.collectives()[0].sizes, Sizes::Uniform(Bytes(24)));
    assert_eq!(outline(&workload, 0), "gather s0:4800000000 r0");
}

#[test]
fn the_lenient_mode_says_that_a_simgrid_trace_is_cut_off() {
    let cut = "0 init\n1 init\n0 finalize\n1 compute 5";
    let workload = parse_with(cut, &[("trace.lenient", "true")]).unwrap();
    assert_eq!(workload.assumed()["lenient: ranks without `finalize` end early"], 1);
}

#[test]
fn bad_simgrid_names_line_and_cause() {
    for (text, words, is_stall) in [
        ("0 init\n0 compute fast", &["trace:2", "`fast`"][..], false),
        ("0 init\n0 compute -4", &["trace:2", "negative"], false),
        ("0 init\n0 jump 4", &["trace:2", "unknown action `jump`"], false),
        ("0 init\n0 Put 1 4", &["trace:2", "too little"], false),
        ("0 init\n0 send 0 0 1 99", &["trace:2", "datatype 99"], false),
        ("0 init\n0 compute 5", &["trace:2", "cut off"], false),
        ("0 init\n0 send 4 0 1 0\n0 finalize", &["trace:2", "names rank 4"], false),
        ("0 allreduce 1 0\n1 barrier", &["trace:1", "trace:2", "sub-communicators"], false),
        ("0 alltoallv 1 1 1 1\n2 barrier", &["trace:1", "3 ranks"], false),
        ("0 comm_size 2\n0 barrier", &["states 2 ranks"], false),
        ("0 compute 1\n1 sendRecv 1 0 1 0 0 0", &["trace:2", "null process"], true),
        (
            "0 recv -333 0 1 0\n0 send 1 0 1 0\n1 recv 0 0 1 0\n1 send 0 0 1 0",
            &["rank 0 (trace:1)", "rank 1 (trace:3)"],
            true,
        ),
        ("0 init\n2 init\n0 finalize\n2 finalize", &["rank 1 of 3 is missing"], false),
        ("0 init\n1 init\n1 recv 0 3 1 0", &["rank 1 (trace:3)", "rank 0 (tag 3)"], true),
    ] {
        assert_eq!(refused(parse(text), words), is_stall, "{text}");
    }
}

#[test]
fn goal_keeps_dependencies_and_cpus() {
    let text = "/* two\nlines */ // and more\nnum_ranks 2\nrank 1 { }\nrank 0 {\n\
        a_1: calc 5 cpu 2 // why\nl1 : send 5000000000b to 1 nic 0\nl01: calc 7\na_1 irequires l1\nl01 requires l1\n}";
    let workload = parse(text).unwrap();
    assert_eq!(outline(&workload, 0), "c5 s1:5000000000 c7");
    let graph = workload.programs()[0].graph.as_ref().unwrap();
    let ops = [0, 1, 2].map(tracewind_workload::OpId);
    assert_eq!(ops.map(|op| graph.cpu(op)), [2, 0, 0]);
    let edges =
        |op| graph.successors(op).map(|edge| (edge.to.0, edge.on_start)).collect::<Vec<_>>();
    assert_eq!(ops.map(edges), [vec![], vec![(0, true), (2, false)], vec![]]);
    // The senders compute for 4, 3, 2 and 1 us first.
    assert_eq!(outline(&open(&fixture("goal/incast-any-source.goal")).unwrap(), 0), "r4 r3 r2 r1");
}

#[test]
fn goal_may_leave_out_any_rank_but_the_last() {
    let [first, last] = ["rank 0 {\nsend 8b to 5\n}\n", "rank 5 {\nrecv 8b from 0\n}\n"];
    let workload = parse(format!("num_ranks 6\n{first}{last}")).unwrap();
    assert_eq!((workload.ranks(), workload.assumed()["ranks without a block do nothing"]), (6, 4));
    refused(parse(format!("num_ranks 7\n{first}{last}")), &["cut off"]);
    refused(parse(format!("num_ranks 6\n{last}{first}")), &["cut off"]);
}

#[test]
fn bad_goal_names_line_and_cause() {
    for (body, words, is_stall) in [
        ("a: calc 1", &["trace:3", "cut off"][..], false),
        ("a: calc 1\na: calc 2\n}", &["trace:4", "twice"], false),
        ("a: calc 1\na requires b\n}", &["trace:4", "`b`"], false),
        ("send 8 to 0\n}", &["trace:3", "64b"], false),
        ("a: recv 8b from 0 tag 2\n}", &["trace:3", "tag 2"], true),
        ("a: calc 1\na requires a\n}", &["cycle"], true),
    ] {
        assert_eq!(
            refused(parse(format!("num_ranks 1\nrank 0 {{\n{body}")), words),
            is_stall,
            "{body}"
        );
    }
}

#[test]
fn a_window_keeps_whole_messages_and_clips_computation() {
    let text = "0 compute 1e4\n0 send 1 0 1 6\n0 compute 1e4\n0 send 1 0 2 6\n0 compute 1e4\n1 recv 0 0 1 6\n1 recv 0 0 2 6";
    let window = |span| parse_with(text, &[("trace.window", span)]);
    let middle = window("15 us..22 us").unwrap();
    assert_eq!([0, 1].map(|rank| outline(&middle, rank)), ["c5000 s1:2 c2000", "r0"]);
    assert_eq!(outline(&window("..50%").unwrap(), 0), "c10000 s1:1 c5000");
    assert!(!refused(window("1 s..2 s"), &["holds nothing", "30.000 us"]));
}

#[test]
fn every_option_reads_back_what_was_set() {
    let values = ["otf2", "true", "10 ms..75%", "2", "untagged", "drop", "8 KiB", "never"];
    let mut options = LoadOptions::default();
    for ((key, _), value) in LoadOptions::KEYS.iter().zip(values) {
        options.set(key, &LoadOptions::default().get(key)).unwrap();
        options.set(key, value).unwrap();
        assert_eq!(options.get(key), value);
        assert!(options.set(key, "nonsense").is_err());
    }
    assert!(options.set("trace.lenint", "true").unwrap_err().to_string().contains("trace.lenient"));
}
