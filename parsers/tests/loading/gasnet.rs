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
        (1000, "(S) TRY_SYNCNB: success = 0"),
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
        "c10000 iPut1:5000000000 iGet1:8 iPut1:9 c20000 w3 c30000 w1 ibarrier ActiveMessage1:4 c40000 w8"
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
    assert!(assumes(&no_waits, "lacks S") && assumes(&no_waits, "GASNET_TRACEMASK=GPSBWNH"));
}

#[test]
fn a_hex_dump_may_hold_any_text_and_an_event_may_not() {
    let after_put =
        |line: &str| parse(dump(G1, &[&[(1, &format!("(P) PUT: sz = 16,  node = 0\n{line}"))]]));
    let hex = "  0x10:  30 20 31 73 3e 20 28 50 29 20 50 55 54 3a 20 73   0 1s> (P) PUT: s";
    assert_eq!(after_put(hex).unwrap().summary().puts, 1);
    refused(after_put("0 7.0000 (P) PUT: sz = 16,  node = 0"), &["trace:5", "torn"]);
}
