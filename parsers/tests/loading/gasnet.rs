//! GASNet dumps: the samples' own counts, and which time is computation.

use crate::*;

/// A dump of one file. Each event is its time in microseconds and its message.
fn dump(release: &str, nodes: &[&[(u32, &str)]]) -> String {
    let mut text = String::new();
    for (node, events) in nodes.iter().enumerate() {
        text += &format!(
            "{node}> Program a (pid=1) starting on h{node} at: noon\n{node}> {release}: {}\n",
            nodes.len()
        );
        let magic = format!(
            "(U) GASNET_TRACE_MAGIC: I am thread {node} of {0}, on node {node} of {0}",
            nodes.len()
        );
        for (time, message) in [(0, magic.as_str())].iter().chain(*events) {
            text += &format!("{node} 7.{time:06}s> [a b] c:d.upc:3] {message}\n");
        }
        text += &format!(
            "{node}> Total application run time: 7.{:06}s\n",
            events.last().map_or(0, |last| last.0)
        );
    }
    text
}

const G1: &str = "gasnet_nodes()";
const EX: &str = "gex_System_QueryJobSize()";

#[test]
fn bytes_per_peer_are_those_the_programs_counted() {
    for (name, threads) in [
        ("g1-allops-4", 1),
        ("ex-atomics-teams-4", 1),
        ("g1-pthreads-4x2", 2),
        ("g1-halo-4-nomagic", 1),
    ] {
        let workload = open(&fixture(&format!("gasnet/{name}.tar.zst"))).unwrap();
        assert_program_counts(&workload, &fixture(&format!("gasnet/{name}.csv")), threads);
    }
}

#[test]
fn teams_have_their_members_in_order_and_collectives_their_roots() {
    let workload = open(&fixture("gasnet/ex-atomics-teams-4.tar.zst")).unwrap();
    let teams: Vec<Vec<u32>> = workload.communicators()[1..]
        .iter()
        .map(|team| team.iter().map(|rank| rank.0).collect())
        .collect();
    assert_eq!(teams, [[2, 0], [3, 1]]);
    let rooted = workload.collectives().iter().filter(|call| call.root > 0);
    assert_eq!(
        rooted.map(|call| (call.kind.name(), call.root)).collect::<Vec<_>>(),
        [("broadcast", 1), ("reduce", 2)]
    );
    assert_eq!(workload.summary().atomics, 12);
}

#[test]
fn waiting_and_spinning_are_not_computation() {
    let events = [
        (10, "(P) PUT_NB: sz = 5000000000,  node = 1"),
        (10, "(D) PUT_NB: (1,0x0) <- 0x0 (5000000000 bytes): 00"),
        (10, "(G) GET_NBI: sz = 8,  node = 1"),
        (10, "(P) PUT_NBI: sz = 9,  node = 1"),
        (900, "(S) WAIT_SYNCNBI_PUTS: waittime = 870.000us"),
        (930, "(S) TRY_SYNCNB: success = 0"),
        (935, "(S) TRY_SYNCNB: success = 0"),
        (1095, "(S) TRY_SYNCNB: success = 0"),
        (1100, "(S) TRY_SYNCNB: success = 1"),
        (1100, "(B) BARRIER_NOTIFY(team=GASNET_TEAM_ALL,id=0,flags=1)"),
        (1500, "(A) AMREPLY_SHORT: dest=1 handler=200 args: 0x00000001"),
        (1600, "(A) AMREQUEST_SHORT: dest=1 handler=64 args: 0x00000001"),
        (2000, "(B) BARRIER_WAIT: waittime = 860.000us"),
    ];
    let barrier = [
        (0, "(B) BARRIER(team=GASNET_TEAM_ALL,id=0,flags=1)"),
        (50, "(B) BARRIER: single-phase barrier time = 50.000us"),
    ];
    let workload = parse(dump(G1, &[&events, &barrier])).unwrap();
    assert_eq!(
        outline(&workload, 0),
        "c10000 iPut1:5000000000 iGet1:8 iPut1:9 c20000 w3 c190000 w1 ibarrier ActiveMessage1:4 c40000 w8"
    );
    assert_eq!(outline(&workload, 1), "ibarrier w0");
    assert_eq!(workload.hosts(), Some(&[0, 1][..]));
}

#[test]
fn a_region_is_one_handle_and_the_librarys_own_are_none() {
    let events = [
        "(S) BEGIN_NBI_ACCESSREGION",
        "(P) PUT_NBI: sz = 1,  peer = TM0:1",
        "(P) PUT_NBI: sz = 2,  peer = TM0:1",
        "(S) END_NBI_ACCESSREGION: numops = 4",
        "(G) GETS_NB_BULK: sz = 3",
        "(G) GET_NB: sz = 3,  peer = TM0:0",
        "(S) BEGIN_NBI_ACCESSREGION",
        "(S) WAIT_SYNCNB: waittime = 0.000us",
        "(S) END_NBI_ACCESSREGION: numops = 3",
        "(A) PREP_REQUEST_MEDIUM: dest=TM0:1 client_buf=0x0 least_payload=0",
        "(A) COMMIT_REQUEST_MEDIUM: handler=130 nbytes=70 args:",
        "(S) WAIT_SYNCNB: waittime = 0.000us",
    ];
    let workload = parse(dump(EX, &[&events.map(|message| (0, message)), &[]])).unwrap();
    assert_eq!(outline(&workload, 0), "iPut1:1 iPut1:2 iGet0:3 ActiveMessage1:70 w0-1");
}

#[test]
fn the_gap_after_a_blocking_call_follows_the_rule() {
    let computation = |times: [u32; 5], rule| {
        let events = times.map(|time| (time, "(G) GET: sz = 0,  node = 1"));
        computed(&parse_with(dump(G1, &[&events, &[]]), &[("trace.gasnet_gap", rule)]).unwrap(), 0)
            .as_ns()
            / 1e3
    };
    // Each get takes 40 us, and 500 us of computation follow one.
    let times = [0, 40, 80, 620, 660];
    assert_eq!(
        ["subtract", "keep", "drop"].map(|rule| computation(times, rule)),
        [500.0, 660.0, 0.0]
    );
    // Computation after every call does not pass for the call's own time, beyond 100 us.
    assert_eq!(computation([0, 5000, 10_000, 15_000, 20_000], "subtract"), 4.0 * 4900.0);
}

#[test]
fn the_wait_for_a_collectives_last_member_is_not_computation() {
    let node = |entry| {
        [(entry, "(W) COLL_EXCHANGE: sz = 8"), (9050, "(S) WAIT_SYNCNBI_ALL: waittime = 0.000us")]
    };
    let workload = parse(dump(G1, &[&node(1000), &node(9000)])).unwrap();
    assert_eq!(
        [0, 1].map(|rank| outline(&workload, rank)),
        ["c1000000 alltoall", "c9000000 alltoall"]
    );
}

#[test]
fn a_non_blocking_collective_of_gasnet_1_overlaps_the_work_until_its_wait() {
    let node = [
        (1000, "(W) COLL_BROADCAST_NB: sz = 8"),
        (2000, "(W) COLL_EXCHANGE_NB: sz = 8"),
        (5000, "(X) COLL_WAIT_SYNC: waittime = 2000.000us"),
        (6000, "(X) COLL_TRY_SYNC: success = 0"),
        (7000, "(X) COLL_TRY_SYNC_ALL: success = 1"),
    ];
    assert_eq!(
        outline(&parse(dump(G1, &[&node, &node])).unwrap(), 1),
        "c1000000 ibroadcast c1000000 ialltoall c1000000 w1 c2000000 w3"
    );
}

#[test]
fn the_time_in_which_the_library_sends_a_puts_pieces_is_not_computation() {
    let computation = |opened: u32| {
        let node = [
            (0, "(P) PUT_NB: sz = 131072,  peer = TM0:0"),
            (opened, "(S) BEGIN_NBI_ACCESSREGION"),
            (900, "(S) END_NBI_ACCESSREGION: numops = 5"),
            (1000, "(S) WAIT_SYNCNB: waittime = 0.000us"),
        ];
        computed(&parse(dump(EX, &[&node])).unwrap(), 0)
    };
    // A region that opens long after the put is the program's own.
    assert_eq!([20, 800].map(computation), [100_000, 1_000_000].map(Time::from_ns));
}

#[test]
fn an_incomplete_recording_says_how_to_record_again() {
    let files = files_of("gasnet/g1-allops-4.tar.zst");
    refused(open(folder(&files[..3]).path()), &["1 of 4 ranks", "rank 3", "GASNET_TRACEFILE"]);
    refused(parse(&files[0].1), &["3 of 4 ranks", "GASNET_TRACENODES"]);

    let mut cut = files.clone();
    let at = memchr::memmem::find(&cut[2].1, b"PUT_NB: sz").unwrap();
    cut[2].1.truncate(at + 9);
    refused(open(folder(&cut).path()), &["trace-2:", "cut off", "GASNET_TRACEFLUSH"]);
    assert!(assumes(
        &open_with(folder(&cut).path(), &[("trace.lenient", "true")]).unwrap(),
        "cut off"
    ));

    let overwritten = [&files[3].1[..3000], &files[0].1[3000..]].concat();
    refused(parse(overwritten), &["one shared file"]);

    let no_waits = open(&fixture("gasnet/g1-halo-4-nomagic.tar.zst")).unwrap();
    assert!(assumes(&no_waits, "lacks S") && assumes(&no_waits, "GASNET_TRACEMASK=GPSBWNHRODAX"));
}

#[test]
fn a_hex_dump_may_hold_any_text_and_an_event_may_not() {
    let after_put =
        |line: &str| parse(dump(G1, &[&[(1, &format!("(P) PUT: sz = 16,  node = 0\n{line}"))]]));
    let hex = "  0x10:  30 20 31 73 3e 20 28 50 29 20 50 55 54 3a 20 73   0 1s> (P) PUT: s";
    assert_eq!(after_put(hex).unwrap().summary().puts, 1);
    refused(after_put("0 7.0000 (P) PUT: sz = 16,  node = 0"), &["trace:5", "torn"]);
}

/// A real trace of `fixtures/upcxx/program.cpp`, by mode and mask.
fn upcxx(name: &str) -> Workload {
    let packing = if name.starts_with("coll") { "xz" } else { "zst" };
    open(&fixture(&format!("upcxx/{name}.tar.{packing}"))).unwrap()
}

/// A rank's operations, but for computation and with a bare `w` for each wait.
fn communication(workload: &Workload, rank: usize) -> String {
    let outline = outline(workload, rank);
    let kept = outline.split(' ').filter(|word| !word.starts_with('c'));
    let bare = |word: &'_ str| word.starts_with('w') && !word.starts_with("watch");
    kept.map(|word| if bare(word) { "w" } else { word }).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_reduction_to_all_is_one_handle_and_counts_elements_before_2022_9() {
    let workload = upcxx("rma-GPSBWNH");
    let each_is_awaited = "iPut1:131072 w iGet1:131072 w ".repeat(10);
    assert!(
        communication(&workload, 0).contains(&each_is_awaited),
        "{}",
        communication(&workload, 0)
    );
    let reductions =
        workload.collectives().iter().filter(|call| call.kind.name().ends_with("reduce"));
    let described: Vec<_> =
        reductions.map(|call| format!("{} {:?}", call.kind, call.sizes)).collect();
    assert_eq!(described, ["allreduce Uniform(Bytes(8))"; 3]);
    assert!(
        !assumes(&workload, "bypass") && !assumes(&workload, "broadcasts"),
        "{:?}",
        workload.assumed()
    );

    let floats = [
        "(W) COLL_REDUCE_ALL_NB: cnt = 10",
        "(D) COLL_REDUCE_ALL_NB: dt = 10*FLT, op = ADD",
        "(W) COLL_REDUCE_NB: cnt = 10",
        "(D) COLL_REDUCE_NB: root = TM0:0, dt = 10*FLT, op = ADD",
        "(W) COLL_REDUCE_NB: cnt = 10",
        "(W) COLL_REDUCE_ALL_NB: bytes = 24",
        "(W) COLL_REDUCE_NB: bytes = 24",
    ];
    let workload = parse(dump(EX, &[&floats.map(|message| (0, message))])).unwrap();
    let sizes: Vec<_> =
        workload.collectives().iter().map(|call| format!("{:?}", call.sizes)).collect();
    assert_eq!(sizes, [40, 80, 24, 24].map(|bytes| format!("Uniform(Bytes({bytes}))")));
}

#[test]
fn a_broadcast_without_a_line_is_replayed_from_its_messages_or_reported() {
    let workload = upcxx("coll-GPSBWNHRODA");
    let sent = |op: &Op| match *op {
        Op::Remote { bytes, watcher, .. } if bytes.0 > 1000 && watcher.get().is_some() => bytes.0,
        _ => 0,
    };
    // Three pieces, each with five arguments of four bytes.
    assert_eq!(workload.programs()[0].ops.iter().map(sent).sum::<u64>(), (128 << 10) + 3 * 20);
    // Rank 0 works for 500 ms. Rank 1 spins and yields meanwhile.
    assert!(computed(&workload, 0).as_ns() > 500e6 && computed(&workload, 1).as_ns() < 100e6);
    assert!(assumes(&upcxx("coll-GPSBWNH"), "does not log its broadcasts"));
}

#[test]
fn a_mask_that_hides_traffic_is_reported() {
    assert!(assumes(&upcxx("rpc-GPSBWNH"), "lacks A, so any RPCs"));
    let complete = upcxx("rpc-GPSBWNHRODA");
    assert!(!assumes(&complete, "lacks"), "{:?}", complete.assumed());
    // The footer counts the atomics that the mask hid.
    let masked = |(name, text): &(String, Vec<u8>)| {
        let text = String::from_utf8_lossy(text)
            .replace("GASNET_TRACEMASK: GPRS", "GASNET_TRACEMASK: GPS");
        (
            name.clone(),
            text.lines().filter(|line| !line.contains(" (R) ")).collect::<Vec<_>>().join("\n"),
        )
    };
    let files: Vec<_> = files_of("gasnet/ex-atomics-teams-4.tar.zst").iter().map(masked).collect();
    let workload = open(folder(&files).path()).unwrap();
    let hidden = workload.assumed().iter().find(|(what, _)| what.contains("lacks R"));
    assert_eq!(hidden.map(|(_, &count)| count), Some(12));
}

#[test]
fn a_reply_waits_for_its_request_and_the_asker_for_the_reply() {
    let request = "(A) AMREQUEST_SHORT: dest=1 handler=200 args: 0x00000001";
    let answered = "(A) AMREPLY_SHORT_HANDLER: src=1 handler=201 args:";
    let barrier = (0, "(B) BARRIER: single-phase barrier time = 0.000us");
    // Node 1 computes for 9 ms before it polls, and the asker for 2 ms before it does.
    let server = [
        barrier,
        (9000, "(A) AMREQUEST_SHORT_HANDLER: src=0 handler=200 args: 0x00000001"),
        (9001, "(A) AMREPLY_SHORT: dest=0 handler=201 args:"),
    ];
    let outlines = |asker: &[(u32, &str)], mask: &str| {
        let text = dump(G1, &[asker, &server])
            .replace("noon\n", &format!("noon\n0> GASNET_TRACEMASK: {mask}\n"));
        let workload = parse(text).unwrap();
        [0, 1].map(|rank| outline(&workload, rank))
    };
    let served = "c9000000 watch0 ActiveMessage0:0 c1000";
    assert_eq!(
        outlines(&[barrier, (10, request), (9001, answered)], "GPSBA"),
        ["c10000 ActiveMessage1:4 watch1", served]
    );
    let polls = (2010..9001).step_by(5).map(|time| (time, "(X) AMPOLL"));
    let polling: Vec<_> =
        [barrier, (10, request)].into_iter().chain(polls).chain([(9001, answered)]).collect();
    assert_eq!(outlines(&polling, "GPSBAX"), ["c10000 ActiveMessage1:4 c2000000 watch1", served]);
}

#[test]
fn any_number_of_threads_gives_the_same_workload_and_the_same_error() {
    // Blank lines make each file large enough for a thread of its own.
    let padded = |mut files: Files| {
        files.iter_mut().for_each(|(_, bytes)| bytes.resize(bytes.len() + (2 << 20), b'\n'));
        files
    };
    for name in ["g1-allops-4", "g1-pthreads-4x2", "ex-atomics-teams-4"] {
        let files = files_of(&format!("gasnet/{name}.tar.zst"));
        assert!(on_any_threads(&padded(files.clone())) == on_any_threads(&files), "{name}");
    }

    let files = padded(files_of("gasnet/g1-allops-4.tar.zst"));
    let late = files.iter().position(|(_, bytes)| bytes.starts_with(b"2")).unwrap();
    let text = String::from_utf8_lossy(&files[late].1);
    for (wrong, cause) in [
        (text.replacen("sz = ", "sz = x", 9).into_bytes(), "expected a size"),
        (text.replace("Total application", "").into_bytes(), "rank 2 lacks"),
        (files[late - 1].1.clone(), "rank 1 begins twice"),
    ] {
        let mut files = files.clone();
        files[late].1 = wrong;
        let error = on_any_threads(&files).map(drop).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

/// A dump whose mask has the polls.
fn with_polls(nodes: &[&[(u32, &str)]]) -> Workload {
    parse(dump(G1, nodes).replace("noon\n", "noon\n0> GASNET_TRACEMASK: GPSBAX\n")).unwrap()
}

const REQUEST: &str = "(A) AMREQUEST_SHORT: dest=1 handler=200 args: 0x00000001";
const HANDLER: &str = "(A) AMREQUEST_SHORT_HANDLER: src=0 handler=200 args: 0x00000001";

#[test]
fn polling_is_no_computation_after_a_blocking_put_nor_before_a_pause() {
    let polls = |from, to| (from..to).step_by(5).map(|time| (time, "(X) AMPOLL"));
    let computation = |waiter: Vec<(u32, &str)>| {
        computed(&with_polls(&[&[(9000, REQUEST)], &[&waiter[..], &[(9000, HANDLER)]].concat()]), 1)
    };
    let put = (0, "(P) PUT: sz = 8,  node = 0");
    assert_eq!(computation([put].into_iter().chain(polls(5, 9000)).collect()), Time::ZERO);
    // Only the pause between two polls, from 8,000 to 8,500 us, is computation.
    assert_eq!(
        computation(polls(0, 8001).chain(polls(8500, 9000)).collect()),
        Time::from_ns(500_000)
    );
}

#[test]
fn a_member_of_a_rooted_collective_waits_only_for_those_it_needs() {
    let computation = |name: &str, entries: [u32; 2]| {
        let call = format!("(W) COLL_{name}: sz = 8");
        let node = |entry| [(entry, &*call), (9000, "(S) WAIT_SYNCNBI_ALL: waittime = 0.000us")];
        let workload = parse(dump(G1, &[&node(entries[0]), &node(entries[1])])).unwrap();
        [0, 1].map(|rank| (computed(&workload, rank).as_ns() / 1e6).round())
    };
    // One rank enters at once and the other after 9 ms. The early one computed meanwhile, unless it had to wait.
    for name in ["BROADCAST", "SCATTER"] {
        assert_eq!(computation(name, [0, 9000]), [9.0, 9.0], "{name}");
        assert_eq!(computation(name, [9000, 0]), [9.0, 0.0], "{name}");
    }
    assert_eq!(computation("GATHER", [0, 9000]), [0.0, 9.0]);
    assert_eq!(computation("GATHER", [9000, 0]), [9.0, 9.0]);
}

#[test]
fn files_of_jobs_of_two_sizes_are_refused() {
    let file = |size: usize, node: usize| {
        let text = dump(G1, &vec![&[][..]; size]);
        let own = text.lines().filter(|line| line.starts_with(&node.to_string()));
        (format!("trace-{node}"), own.map(|line| format!("{line}\n")).collect::<String>())
    };
    let files = [file(2, 0), file(2, 1), file(3, 2)];
    refused(open(folder(&files).path()), &["trace-0", "2 processes", "trace-2", "earlier run"]);
}
