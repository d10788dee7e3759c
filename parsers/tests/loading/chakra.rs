//! Chakra traces, written here byte by byte.

use tracewind_workload::{Bytes, CollectiveKind, Library, OpId, Rank, Sizes, leb128};

use crate::*;

fn number(field: u64, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    [field << 3, value].into_iter().for_each(|it| leb128::write(&mut bytes, it));
    bytes
}

fn framed(content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    leb128::write(&mut bytes, content.len() as u64);
    [&bytes, content].concat()
}

fn nested(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    leb128::write(&mut bytes, field << 3 | 2);
    [bytes, framed(content.as_ref())].concat()
}

/// Attributes are written `name=value`, and `micros` is the duration.
fn node(id: u64, kind: u64, after: &[u64], attributes: &str) -> Vec<u8> {
    let attribute = |(name, value): (&str, &str)| match name {
        "micros" => number(7, value.parse().unwrap()),
        "pg_name" => nested(10, [nested(1, name), nested(29, value)].concat()),
        _ => {
            nested(10, [nested(1, name), number(9, value.parse::<i64>().unwrap() as u64)].concat())
        }
    };
    let attributes =
        attributes.split_whitespace().filter_map(|it| it.split_once('=')).map(attribute);
    let fields =
        [number(1, id), number(3, kind)].into_iter().chain(after.iter().map(|&it| number(5, it)));
    framed(&fields.chain(attributes).flatten().collect::<Vec<_>>())
}

fn file(rank: u32, nodes: &[Vec<u8>]) -> (String, Vec<u8>) {
    (format!("job.{rank}.et"), [framed(&nested(1, "1.0.0")), nodes.concat()].concat())
}

/// Four ranks in two groups, of which the even ones send to the odd ones.
pub(crate) fn job() -> Files {
    let rank = |rank: u32| {
        let message = match rank % 2 {
            0 => node(5, 5, &[2], &format!("comm_size=700 comm_dst={} comm_tag=3", rank + 1)),
            _ => node(5, 6, &[], &format!("comm_src={} comm_tag=3", rank - 1)),
        };
        file(
            rank,
            &[
                node(2, 4, &[9], "num_ops=5000 tensor_size=64"),
                node(9, 7, &[7], &format!("comm_type=7 comm_size=4000 pg_name={}", 1 + rank % 2)),
                node(7, 4, &[], "micros=3"),
                node(4, 7, &[2], "comm_type=2 comm_size=100"),
                message,
            ],
        )
    };
    (0..4)
        .map(rank)
        .chain([("job.json".into(), br#"{"1": [0, 2], "2": [1, 3]}"#.to_vec())])
        .collect()
}

fn sizes(workload: &Workload) -> Vec<(CollectiveKind, Vec<u32>, Sizes)> {
    let members = |comm| workload.members(comm).iter().map(|rank| rank.0).collect();
    workload.collectives().iter().map(|it| (it.kind, members(it.comm), it.sizes.clone())).collect()
}

fn refusal(files: &Files, ranks: Option<u32>) -> String {
    load(folder(files).path(), &LoadOptions { ranks, ..Default::default() })
        .unwrap_err()
        .to_string()
}

#[test]
fn sizes_are_of_a_ranks_input_and_dependencies_may_point_forward() {
    let folder = folder(&job());
    let workload = open(folder.path()).unwrap();
    assert_eq!((workload.format(), workload.library()), ("chakra", Some(Library::Nccl)));
    let expected = [
        (CollectiveKind::ReduceScatter, vec![0, 2], Sizes::Uniform(Bytes(2000))),
        (CollectiveKind::Allgather, vec![0, 1, 2, 3], Sizes::Uniform(Bytes(100))),
        (CollectiveKind::ReduceScatter, vec![1, 3], Sizes::Uniform(Bytes(2000))),
    ];
    assert_eq!(sizes(&workload), expected);
    assert_eq!(workload.op(Rank(0), OpId(0)), Op::Compute(Time::from_ns(3000)));
    assert_eq!(workload.op(Rank(0), OpId(2)), Op::Kernel { flops: 5000, bytes: Bytes(64) });
    assert_eq!(workload.summary().p2p_bytes, 1400);
    assert!(workload.assumed().keys().all(|note| !note.contains("nothing waits")));
    assert!(open(&folder.path().join("job.2.et")).unwrap().programs() == workload.programs());
    let again = parse(native(&workload)).unwrap();
    assert!(again.programs() == workload.programs() && again.library() == workload.library());
}

#[test]
fn missing_ranks_are_refused_unless_one_stands_for_all() {
    let mut files = job();
    files.remove(3);
    assert!(refusal(&files, None).contains("rank 3 has none"));
    assert!(refusal(&files, Some(8)).contains("is a send or a receive"));
    let unused = ("job.json".into(), br#"{"9": [2, 3]}"#.to_vec());
    assert!(refusal(&vec![file(0, &[]), file(1, &[]), unused], None).contains("rank 2 has none"));

    let nodes = [
        node(1, 7, &[], "comm_type=0 comm_size=64 pg_name=a"),
        node(2, 7, &[1], "comm_type=6 comm_size=64"),
    ];
    let files =
        vec![file(1, &nodes), ("job.json".into(), br#"{"a": [1, 3], "b": [5, 7]}"#.to_vec())];
    assert!(refusal(&files, Some(6)).contains("a multiple of 4"));
    let workload =
        load(folder(&files).path(), &LoadOptions { ranks: Some(8), ..Default::default() }).unwrap();
    let groups: Vec<_> = sizes(&workload).into_iter().map(|it| it.1).collect();
    assert_eq!(groups, [vec![0, 2], (0..8).collect(), vec![1, 3], vec![4, 6], vec![5, 7]]);
    assert_eq!(sizes(&workload)[1].2, Sizes::Uniform(Bytes(8)));
    assert!(refusal(&vec![file(0, &nodes[1..1]), file(2, &[])], None).contains("rank 1 has none"));
    assert!(
        refusal(&vec![file(0, &[node(1, 7, &[], "comm_type=0 comm_size=8")])], None)
            .contains("only one rank")
    );
}

#[test]
fn the_group_that_reaches_across_the_recorded_job_grows_with_it() {
    let nodes = [
        node(1, 7, &[], "comm_type=0 comm_size=64 pg_name=tensor"),
        node(2, 7, &[1], "comm_type=2 comm_size=60 pg_name=data"),
    ];
    let with = |rank: u32| {
        let (first, column) = (rank / 2 * 2, rank % 2);
        let groups = format!(
            r#"{{"tensor": [{first}, {}], "data": [{column}, {}]}}"#,
            first + 1,
            column + 2
        );
        vec![file(rank, &nodes), ("job.json".into(), groups.into_bytes())]
    };
    let options = LoadOptions { ranks: Some(6), ..Default::default() };
    let workload = load(folder(&with(3)).path(), &options).unwrap();
    let groups: Vec<_> = sizes(&workload).into_iter().map(|it| it.1).collect();
    assert_eq!(groups, [vec![0, 1], vec![0, 2, 4], vec![1, 3, 5], vec![2, 3], vec![4, 5]]);
    assert_eq!(sizes(&workload)[1].2, Sizes::Uniform(Bytes(40)));
}

#[test]
fn copies_that_cannot_fit_are_refused_and_so_is_their_native_file() {
    let nodes: Vec<_> = (1..100).map(|id| node(id, 7, &[], "comm_type=0 comm_size=64")).collect();
    let trace = folder(&[file(0, &nodes)]);
    // 99,000 operations take 24 bytes each.
    let within = |megabytes: u64| LoadOptions {
        ranks: Some(1000),
        memory: Some(Bytes(megabytes << 20)),
        ..Default::default()
    };
    refused(load(trace.path(), &within(2)), &["it needs about"]);
    let saved = folder(&[("t.tw", native(&load(trace.path(), &within(8)).unwrap()))]);
    refused(load(&saved.path().join("t.tw"), &within(2)), &["t.tw", "it needs about"]);
}

#[test]
fn a_larger_job_gathers_the_same_tensor_in_smaller_shards() {
    let nodes = [2, 3].map(|kind| node(kind, 7, &[], &format!("comm_type={kind} comm_size=64")));
    let files = vec![file(1, &nodes), ("job.json".into(), br#"{"a": [1, 3]}"#.to_vec())];
    let workload =
        load(folder(&files).path(), &LoadOptions { ranks: Some(8), ..Default::default() }).unwrap();
    let shards: Vec<_> = sizes(&workload).into_iter().map(|it| it.2).collect();
    assert_eq!(shards, [Sizes::Uniform(Bytes(32)), Sizes::Uniform(Bytes(32))]);
}

#[test]
fn a_trace_in_which_nothing_waits_for_a_collective_says_so() {
    let nodes = [
        node(1, 4, &[], "is_cpu_op=1 micros=9"),
        node(2, 4, &[1], "micros=5"),
        node(3, 7, &[1], "comm_type=0 comm_size=8"),
    ];
    // A generator's graph is complete as it is.
    let generated = open(folder(&[file(0, &nodes), file(1, &nodes)]).path()).unwrap();
    assert!(!assumes(&generated, "launched before it"));

    let metadata = framed(&nested(2, [nested(1, "schema"), nested(29, "1.0.1")].concat()));
    let converted = |rank| (format!("job.{rank}.et"), [metadata.clone(), nodes.concat()].concat());
    let workload = open(folder(&[0, 1].map(converted)).path()).unwrap();
    let count =
        |part| workload.assumed().iter().find(|(note, _)| note.contains(part)).map(|it| *it.1);
    assert_eq!(
        (count("nothing waits for the collectives"), count("launched before it")),
        (Some(2), Some(2))
    );
}

#[test]
fn faults_are_named_with_their_record() {
    for (nodes, cause) in [
        (vec![node(1, 4, &[2], ""), node(2, 4, &[1], "")], "record 1: node 1 can never start"),
        (vec![node(1, 4, &[], ""), node(2, 4, &[8], "")], "record 2: node 2 depends on node 8"),
        (
            vec![node(1, 4, &[], ""), node(1, 4, &[], "")],
            "record 2: node 1 has the id of an earlier one",
        ),
        (vec![node(1, 5, &[], "comm_size=8")], "record 1: it has no `comm_dst`"),
        (
            vec![node(1, 7, &[], "comm_type=0 comm_size=-8")],
            "record 1: its `comm_size` is negative",
        ),
        (
            vec![node(1, 7, &[], "comm_type=0 comm_size=8 pg_name=7")],
            "record 1: the ranks of group `7`",
        ),
        (vec![node(1, 4, &[], "micros=1")[..4].to_vec()], "record 1: the file ends within it"),
        (vec![vec![0xff; 9], vec![1]], "the limit is"),
    ] {
        let error = refusal(&vec![file(0, &nodes)], None);
        assert!(error.contains("job.0.et") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_send_needs_its_size() {
    let files =
        vec![file(0, &[node(1, 5, &[], "comm_dst=1")]), file(1, &[node(1, 6, &[], "comm_src=0")])];
    assert!(refusal(&files, None).contains("the send has no `comm_size`"));
}

#[test]
fn a_pipelines_next_microbatch_does_not_wait_for_the_way_back_of_the_one_before() {
    // Two stages of two ranks. Each pass of a microbatch ends in an allreduce within the stage.
    let rank = |rank: u32| {
        let (group, peer) = (format!("comm_type=0 comm_size=8 pg_name={}", 1 + rank / 2), rank ^ 2);
        let microbatch = |nth: u64| {
            let (id, message) = (10 * nth, format!("comm_size=8 comm_tag={nth}"));
            let (send, receive) =
                (format!("{message} comm_dst={peer}"), format!("{message} comm_src={peer}"));
            let kinds = match rank / 2 {
                0 => [(7, &group), (5, &send), (6, &receive), (7, &group)],
                _ => [(6, &receive), (7, &group), (7, &group), (5, &send)],
            };
            let nodes = kinds.into_iter().zip(id + 1..);
            Vec::from_iter(nodes.map(|((kind, attributes), own)| {
                node(own, kind, &Vec::from_iter((own > id + 1).then(|| own - 1)), attributes)
            }))
        };
        file(rank, &[microbatch(0), microbatch(1)].concat())
    };
    let groups = ("job.json".into(), br#"{"1": [0, 1], "2": [2, 3]}"#.to_vec());
    let workload = open(folder(&Vec::from_iter((0..4).map(rank).chain([groups]))).path()).unwrap();
    assert_eq!(workload.check(), Ok(()));
    let graph = workload.program(Rank(0)).graph.as_ref().unwrap();
    let leads = |first, then| graph.successors(OpId(first)).any(|edge| edge.to == OpId(then));
    // The two forward passes are operations 0 and 4, and the backward ones 3 and 7.
    assert!(leads(0, 4) && leads(4, 3) && leads(3, 7) && !leads(3, 4));
}

#[test]
fn a_list_of_groups_that_have_no_names_is_passed_over() {
    let list = r#"['[{"pg_id": 1, "backend_config": "cuda:nccl", "ranks": {"0": 0, "1": 1}}]']"#;
    let init = [number(1, 1), nested(2, "## process_group:init ##"), nested(8, nested(1, list))];
    let nodes = [framed(&init.concat()), node(2, 7, &[], "comm_type=0 comm_size=64")];
    let workload = open(folder(&[file(0, &nodes), file(1, &nodes)]).path()).unwrap();
    let expected = (CollectiveKind::Allreduce, vec![0, 1], Sizes::Uniform(Bytes(64)));
    assert_eq!(sizes(&workload), [expected]);
}
