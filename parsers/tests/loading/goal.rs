//! GOAL as ATLAHS, Schedgen and `txt2bin` write it.

use tracewind_workload::OpId;

use crate::*;

fn two_ranks(first: &str, second: &str) -> Result<Workload, LoadError> {
    parse(format!("num_ranks 2\nrank 0 {{\n{first}\n}}\nrank 1 {{\n{second}\n}}\n"))
}

#[test]
fn large_tags_stay_apart_and_all_ones_is_the_wildcard() {
    // The two tags are equal in their low 32 bits.
    let sends = "send 1b to 1 tag 5000001000 cpu 2 nic 0\nsend 2b to 1 tag 705033704";
    let workload =
        two_ranks(sends, "recv 2b from 0 tag 705033704\nrecv 1b from 0 tag 5000001000").unwrap();
    assert!(matches!(workload.programs()[1].ops[0], Op::Recv { send: OpId(1), .. }));
    for any in ["-1", "4294967295", "18446744073709551615"] {
        let workload = two_ranks("send 4b to 1 tag 5", &format!("recv 4b from {any} tag {any}"));
        assert_eq!(outline(&workload.unwrap(), 1), "r0");
    }
}

#[test]
fn large_cpu_numbers_stay_apart() {
    let workload =
        two_ranks("calc 1 cpu 256\ncalc 1\ncalc 1 cpu 512\ncalc 1 cpu 256\ncalc 1 cpu 1", "")
            .unwrap();
    let graph = workload.programs()[0].graph.as_ref().unwrap();
    let cpus: Vec<_> = (0..5).map(|op| graph.cpu(OpId(op))).collect();
    assert_eq!(cpus[0], cpus[3]);
    assert_eq!(cpus.iter().collect::<std::collections::HashSet<_>>().len(), 4);
    let many: String = (0..300).map(|cpu| format!("calc 1 cpu {cpu}\n")).collect();
    assert_eq!(
        two_ranks(&many, "").unwrap().assumed()["a rank's CPUs beyond 256 share the others"],
        44
    );
}

#[test]
fn nics_are_kept_in_the_native_format_too() {
    let text = open(&fixture("goal/nics.goal")).unwrap();
    for workload in [parse(native(&text)).unwrap(), text] {
        for program in workload.programs() {
            let graph = program.graph.as_ref().unwrap();
            assert!((0..4).all(|op| graph.nic(OpId(op)) == Some(op as u8)));
        }
    }
}

/// A rank's block, from each operation's kind, peer, size, tag, CPU and NIC, and those that wait for its end and start.
fn block(operations: &[([u64; 6], [&[u32]; 2])]) -> Vec<u8> {
    let (mut bytes, mut appendix) =
        ([operations.len() as u32, 1, 0].map(u32::to_le_bytes).concat(), Vec::new());
    for (fields, lists) in operations {
        bytes.extend([0; 4]);
        fields
            .iter()
            .zip([1, 4, 8, 4, 1, 1])
            .for_each(|(it, width)| bytes.extend(&it.to_le_bytes()[..width]));
        for list in lists {
            bytes.extend(
                [list.len(), appendix.len() / 4].map(|it| (it as u32).to_le_bytes()).concat(),
            );
            appendix.extend(list.iter().flat_map(|it| it.to_le_bytes()));
        }
    }
    [bytes, appendix].concat()
}

#[test]
fn a_binary_schedule_is_its_text() {
    let any = u32::MAX.into();
    let blocks = [
        block(&[
            ([3, 0, 70, 0, 1, 0], [&[1], &[2]]),
            ([1, 1, 5 << 30, 7, 0, 2], [&[], &[]]),
            ([3, 0, 9, 0, 0, 0], [&[], &[]]),
        ]),
        block(&[([2, any, 8, any, 0, 0], [&[], &[]])]),
    ];
    let edges =
        [38, 38 + blocks[0].len(), 38 + blocks[0].len() + blocks[1].len()].map(|it| it as u64);
    let table = [edges[0], edges[1], edges[1], edges[2]].map(u64::to_le_bytes).concat();
    let file = [&4223u64.to_le_bytes()[..], &[2, 0, 0, 0, 1, 2], &table, &blocks.concat()].concat();
    let text = "a: calc 70 cpu 1\nb: send 5368709120b to 1 tag 7 nic 2\nc: calc 9\nb requires a\nc irequires a";
    let [binary, text] =
        [parse(&file), two_ranks(text, "recv 8b from -1 tag -1")].map(Result::unwrap);
    for rank in 0..2 {
        assert_eq!(outline(&binary, rank), outline(&text, rank));
        assert_eq!(binary.programs()[rank].graph, text.programs()[rank].graph);
    }
    (8..file.len()).for_each(|length| assert!(!refused(parse(&file[..length]), &["cut off"])));
    refused(parse([&2342u64.to_le_bytes(), &file[8..]].concat()), &["txt2bin"]);
}

#[test]
#[ignore = "needs ../shared/samples"]
fn the_files_of_txt2bin_are_their_text_twins() {
    for name in ["tiny", "binary_tree_32"] {
        let path = |kind| {
            fixture(&format!("../../shared/samples/public/ai/goal-binary/{name}.{kind}.zst"))
        };
        let [binary, text] = ["bin", "goal"].map(|kind| open(&path(kind)).unwrap());
        assert_eq!(binary.summary(), text.summary());
        for (rank, (own, other)) in binary.programs().iter().zip(text.programs()).enumerate() {
            assert_eq!(outline(&binary, rank), outline(&text, rank));
            assert_eq!(own.graph, other.graph);
        }
    }
}
