//! Damaged traces are refused, or load into a workload that keeps every invariant.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use xxhash_rust::xxh3::xxh3_64;

use crate::*;

const SPLICES: [&[u8]; 10] = [
    b"",
    b"0",
    b"1",
    b"-1",
    b" ",
    b"\n",
    b"4294967295",
    b"99999999999999999999",
    b"\xff\xff\xff\x7f",
    b"\0",
];

fn survive(files: Files, repair: fn(&mut Vec<u8>)) {
    let config = ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    };
    let edit = (
        any::<prop::sample::Index>(),
        0..5usize,
        prop::sample::select(&SPLICES[..]),
        any::<Option<u8>>(),
    );
    let mutations = (0..files.len(), prop::collection::vec(edit, 1..4), any::<bool>());
    let folder = folder(&files);
    let outcome = TestRunner::new(config).run(&mutations, |(file, edits, lenient)| {
        let (name, clean) = &files[file];
        let mut bytes = clean.clone();
        for (at, length, splice, byte) in edits {
            let at = at.index(bytes.len());
            match byte {
                Some(byte) => bytes[at] = byte,
                None => {
                    drop(bytes.splice(at..bytes.len().min(at + length), splice.iter().copied()))
                }
            }
        }
        repair(&mut bytes);
        fs::write(folder.path().join(name), bytes)?;
        let outcome = open_with(folder.path(), &[("trace.lenient", &lenient.to_string())]);
        fs::write(folder.path().join(name), clean)?;
        match outcome {
            Ok(workload) => {
                prop_assert!(parse(native(&workload))?.programs() == workload.programs())
            }
            Err(error) if error.is_stall() => prop_assert!(error.to_string().contains("rank")),
            Err(error) => {
                prop_assert!(error.to_string().contains(&*folder.path().to_string_lossy()))
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn vef() {
    survive(files_of("vef/worked.vef"), |_| {});
}

#[test]
fn simgrid() {
    survive(files_of("simgrid/calls-4"), |_| {});
}

#[test]
fn goal() {
    survive(files_of("goal/incast-any-source.goal"), |_| {});
}

#[test]
fn gasnet() {
    survive(files_of("gasnet/g1-allops-4.tar.zst"), |_| {});
    survive(files_of("gasnet/g1-pthreads-4x2.tar.zst"), |_| {});
    survive(files_of("upcxx/rpc-GPSBWNHRODA.tar.zst"), |_| {});
}

#[test]
fn dumpi() {
    survive(files_of("dumpi/calls-4"), |_| {});
}

#[test]
fn otf2() {
    survive(files_of("otf2/calls"), |_| {});
}

#[test]
fn chakra() {
    survive(crate::chakra::job(), |_| {});
}

#[test]
fn kineto() {
    survive(crate::kineto::job(), |_| {});
    survive(files_of("kineto/gloo.tar.zst"), |_| {});
}

#[test]
fn recorder() {
    survive(files_of("recorder/calls-4"), |_| {});
    survive(files_of("recorder/waits-4"), |_| {});
    for name in ["ticket_lock", "window_lock", "long_probe", "partitions", "two_threads"] {
        survive(files_of(&format!("recorder/{name}-2")), |_| {});
    }
}

#[test]
fn native_with_a_right_checksum() {
    for name in ["otf2/calls", "goal/irequires-overlap.goal"] {
        survive(vec![("trace".into(), native(&open(&fixture(name)).unwrap()))], |bytes| {
            let (content, checksum) = bytes.split_last_chunk_mut().unwrap();
            *checksum = xxh3_64(content).to_le_bytes();
        });
    }
}
