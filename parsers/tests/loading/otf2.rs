//! An archive that the OTF2 library wrote from `fixtures/otf2/make.py`.

use tracewind_workload::{Bytes, Rank, SendMode, Sizes};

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
fn what_the_tracer_did_or_missed_is_told() {
    let workload = open(&fixture("otf2/calls")).unwrap();
    // The script's 1 + 2 + 4 + 8 us, without the second in which the buffer is written out.
    assert_eq!(computed(&workload, 0), Time::from_ns(15_000));
    let ignored = |words| workload.ignored().iter().find(|(what, _)| what.contains(words));
    assert_eq!(["buffer", "other threads"].map(|words| *ignored(words).unwrap().1), [4, 1]);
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
