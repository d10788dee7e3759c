//! Traces as people save, pack and move them; and the limits.

use std::io::Write;

use crate::*;

const TEXTS: [&str; 4] = [
    "vef/worked.vef",
    "goal/irequires-overlap.goal",
    "simgrid/calls-4",
    "gasnet/g1-pthreads-4x2.tar.zst",
];
const BINARIES: [&str; 2] = ["dumpi/calls-4", "otf2/calls"];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut encoder =
        lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(1)).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// As `zstd --long=31` packs a pipe.
fn long_zstd(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(files: &Files) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive
            .start_file(format!("top/{name}"), zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn tar(files: &Files, top: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, format!("{top}{name}"), &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

/// All that a replay depends on.
fn essence(workload: Workload) -> impl PartialEq + std::fmt::Debug {
    let outlines: Vec<_> =
        (0..workload.ranks() as usize).map(|rank| outline(&workload, rank)).collect();
    (outlines, workload.collectives().to_vec(), workload.summary())
}

#[test]
fn text_means_the_same_however_it_was_saved() {
    let savings: [fn(String) -> Vec<u8>; 8] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.replace(' ', "\t").into(),
        |text| format!("\n\n{}", text.replace('\n', "\n \n")).into(),
        |text| text.replace('\n', " \t\n  ").into(),
        |text| text.trim_end().into(),
    ];
    for name in TEXTS {
        let clean = essence(open(&fixture(name)).unwrap());
        for (number, saving) in savings.iter().enumerate() {
            let mut files = files_of(name);
            files
                .iter_mut()
                .for_each(|(_, bytes)| *bytes = saving(String::from_utf8(bytes.clone()).unwrap()));
            assert_eq!(
                essence(open(folder(&files).path()).unwrap()),
                clean,
                "{name}, way {number}"
            );
        }
    }
}

#[test]
fn a_trace_means_the_same_however_it_was_packed() {
    for name in TEXTS.into_iter().chain(BINARIES) {
        let clean = native(&open(&fixture(name)).unwrap());
        let mut files = files_of(name);
        let compressed: Files =
            files.iter().map(|(name, bytes)| (format!("{name}.gz"), gzip(bytes))).collect();
        files.push((format!("._{}", files[0].0.replace('/', "")), files[0].1.clone()));
        files.extend([
            (".DS_Store".into(), vec![0, 1]),
            ("README".into(), b"4 ranks of a test\n".to_vec()),
        ]);
        let outcomes = [
            open(folder(&files).path()),
            open(folder(&compressed).path()),
            parse(tar(&compressed, "")),
            parse(gzip(&tar(&files, "./top/"))),
            parse(zstd::encode_all(&tar(&files, "")[..], 1).unwrap()),
            parse_with(gzip(&clean), &[]),
            parse(xz(&tar(&files, ""))),
            parse(zip(&files)),
            parse(long_zstd(&tar(&files, ""))),
        ];
        for (number, outcome) in outcomes.into_iter().enumerate() {
            assert!(native(&outcome.unwrap()) == clean, "{name}, way {number}");
        }
    }
}

#[test]
fn a_setting_that_comes_too_late_for_a_native_trace_is_listed() {
    let folder = folder(&[("t", native(&open(&fixture("dumpi/calls-4")).unwrap()))]);
    let lists = |key, value| {
        let workload = open_with(&folder.path().join("t"), &[(key, value)]).unwrap();
        workload.ignored().keys().any(|what| what.contains(key))
    };
    assert!(lists("trace.gasnet_gap", "keep") && !lists("trace.lenient", "true"));
}

#[test]
fn a_moved_index_finds_its_files_and_a_lost_one_is_missed() {
    let mut files = files_of("simgrid/calls-4");
    files[0].1 = String::from_utf8_lossy(&files[0].1)
        .replace("trace_files", "/home/gone/run/trace_files")
        .into();
    assert_eq!(open(&folder(&files).path().join("trace")).unwrap().ranks(), 4);
    refused(open(folder(&files[..4]).path()), &["trace:4", "rank-4.txt", "missing"]);
    files[4].1.clear();
    refused(open(folder(&files[1..]).path()), &["rank-4.txt", "empty"]);
}

/// An index, and three ranks that only their collective ties together.
fn three_ranks() -> Files {
    let rank = |r| {
        (
            format!("files/7.5_rank-{}.txt", r + 1),
            format!("{r} init\n{r} allreduce 1 0 0\n{r} finalize\n"),
        )
    };
    let ranks: Vec<_> = (0..3).map(rank).collect();
    let index = ranks.iter().map(|(name, _)| format!("{name}\n")).collect();
    [("index".to_owned(), index)]
        .into_iter()
        .chain(ranks)
        .map(|(name, text)| (name, text.into()))
        .collect()
}

#[test]
fn no_simgrid_rank_is_lost_in_silence() {
    let mut files = three_ranks();
    // An earlier run on more ranks has left this behind.
    files.push(("files/3.1_rank-4.txt".into(), "3 init\n3 finalize\n".into()));
    assert_eq!(open(&folder(&files).path().join("index")).unwrap().ranks(), 3);

    let mut files = three_ranks();
    refused(open(&folder(&files).path().join(&files[1].0)), &["rank 1 is left out", "rank-2.txt"]);
    assert!(parse(&files[1].1).unwrap().assumed().keys().any(|it| it.contains("single rank")));
    files[0].1.truncate(2 * "files/7.5_rank-1.txt\n".len());
    for cut in [
        open(&folder(&files).path().join("index")),
        open(folder(&files).path()),
        parse(tar(&files, "")),
    ] {
        refused(cut, &["rank 2 is left out", "rank-3.txt"]);
    }

    let mut files = three_ranks().split_off(1);
    let (name, text) = files[2].clone();
    files[2] = (format!("{name}.xz"), xz(&text));
    assert_eq!(open(folder(&files).path()).unwrap().ranks(), 3);
    files[2] = (format!("{name}.bz2"), b"BZh91AY".to_vec());
    refused(open(folder(&files).path()), &["rank-3.txt.bz2", "bzip2"]);
    files[2] = (format!("{name}.zip"), zip(&vec![(name, text)]));
    refused(open(folder(&files).path()), &["rank-3.txt.zip", "archive"]);
}

#[test]
#[cfg(unix)]
fn links_are_followed_and_one_that_leads_nowhere_matters_only_in_the_trace() {
    let mut files = three_ranks().split_off(1);
    let name = std::mem::replace(&mut files[2].0, ".store/last".into());
    for (target, is_there) in [("../.store/last", true), ("../gone", false)] {
        let place = folder(&files);
        std::os::unix::fs::symlink(target, place.path().join(&name)).unwrap();
        std::os::unix::fs::symlink("nowhere", place.path().join("latest")).unwrap();
        let mut archive = tar::Builder::new(Vec::new());
        archive.follow_symlinks(false);
        archive.append_dir_all("run", place.path()).unwrap();
        for outcome in [open(place.path()), parse(archive.into_inner().unwrap())] {
            if is_there {
                assert_eq!(outcome.unwrap().ranks(), 3);
            } else {
                refused(outcome, &["rank-3.txt"]);
            }
        }
    }
}

#[test]
fn comments_change_nothing() {
    for name in &TEXTS[..3] {
        let clean = essence(open(&fixture(name)).unwrap());
        for mark in ["#", "//"] {
            let mut files = files_of(name);
            for (_, bytes) in &mut files {
                let text =
                    String::from_utf8_lossy(bytes).replace('\n', &format!(" {mark} 5 notes\n"));
                *bytes = format!("{mark} made by hand\n{text}").into();
            }
            assert_eq!(essence(open(folder(&files).path()).unwrap()), clean, "{name} with {mark}");
        }
    }
}

#[test]
fn what_is_not_one_trace_says_so() {
    refused(open(&fixture("nowhere")), &["nowhere", "No such file"]);
    refused(open(&fixture("goal")), &["several traces", "incast-any-source.goal"]);
    refused(open(tempfile::tempdir().unwrap().path()), &["no trace"]);
    refused(parse(""), &["trace", "empty"]);
    refused(open("/dev/zero".as_ref()), &["no known trace format"]);
    refused(parse("hello"), &["line 1", "`hello`"]);
    refused(parse(b"PK\x03\x04"), &["zip archive is cut off"]);
    refused(parse(b"BZh91AY"), &["bzip2"]);
    for format in tracewind_parsers::Format::ALL {
        assert!(!refused(parse_with("hello", &[("trace.format", format.name())]), &["trace"]));
    }
}

#[test]
fn a_cut_off_file_is_never_a_shorter_run() {
    let whole = |name| native(&open(&fixture(name)).unwrap());
    let mut traces: Vec<Files> = TEXTS.into_iter().chain(BINARIES).map(files_of).collect();
    let archive = tar(&files_of("simgrid/calls-4")[1..].to_vec(), "");
    traces.extend(
        [whole("dumpi/calls-4"), gzip(&archive), archive]
            .map(|bytes| vec![("trace".into(), bytes)]),
    );
    for files in traces {
        let path = folder(&files);
        let path = |name| path.path().join(name);
        let root = path(if files[0].0 == "trace" { "trace" } else { "" });
        let clean = essence(open(&root).unwrap());
        for (name, bytes) in files.iter().rev().take(2).chain(&files[..1]) {
            for length in
                (0..bytes.len()).step_by(bytes.len() / 150 + 1).chain((0..bytes.len()).step_by(512))
            {
                fs::write(path(name), &bytes[..length]).unwrap();
                if let Ok(workload) = open(&root) {
                    assert_eq!(essence(workload), clean, "{name} cut to {length} bytes");
                }
            }
            fs::write(path(name), bytes).unwrap();
        }
    }
}

#[test]
fn the_native_format_notices_damage_and_other_versions() {
    let bytes = native(&open(&fixture("otf2/calls")).unwrap());
    assert_eq!(parse(&bytes).unwrap().format(), "native");
    let changed = |at: usize| parse([&bytes[..at], &[bytes[at] ^ 2], &bytes[at + 1..]].concat());
    refused(changed(8), &["version 0"]);
    refused(changed(bytes.len() / 2), &["checksum"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    for ranks in [
        "VEF3 4000000000 0 0 0 0 0 1000",
        "num_ranks 1048577",
        "2000000 init",
        "2000000> Program a",
        "0> Program a\n0> gasnet_nodes(): 2000000\n0> x",
    ] {
        refused(parse(ranks), &["trace:", "1048576"]);
    }
    for size in [
        "0 send 0 0 2e11 0",
        "num_ranks 1\nrank 0 {\nsend 1099511627777b to 0",
        "VEF3 1 1 0 0 0 0 1\n0 0 0 9999999999999 0 0 -1",
    ] {
        refused(parse(size), &["trace:", "1 TiB"]);
    }
    refused(parse([b"0 init\n", &vec![b'7'; 33 << 20][..]].concat()), &["trace:2", "32 MiB"]);
    let comments = zstd::encode_all(format!("# {:1000}\n", "").repeat(8000).as_bytes(), 1).unwrap();
    let bomb = [zstd::encode_all(&b"0 init\n"[..], 1).unwrap(), comments.repeat(1000)].concat();
    refused(parse(bomb), &["500-fold expansion"]);
}

#[test]
fn ten_thousand_rank_files_load_with_few_descriptors() {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    setrlimit(RLIMIT_NOFILE, 1024, getrlimit(RLIMIT_NOFILE).unwrap().1).unwrap();
    let file = |r: u32| {
        let text = format!(
            "{r} init\n{r} sendRecv 1 {} 1 {} 0 0\n{r} finalize",
            (r + 1) % 10_000,
            (r + 9999) % 10_000
        );
        (format!("rank-{r}.txt"), text)
    };
    let summary =
        open(folder(&(0..10_000).map(file).collect::<Vec<_>>()).path()).unwrap().summary();
    assert_eq!((summary.ranks, summary.p2p_bytes), (10_000, 80_000));
}
