//! The critical path, the timeline and the report.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::support::{SHIFT, SMALL_SHIFT, Scratch, assert_close, number, repository, succeed};

/// Rank 2 computes for a millisecond before it sends to rank 0, and rank 1 sends at once.
const LONE_SLOW_RANK: &str = "num_ranks 3\n\
    rank 0 {\na: recv 8b from 1 tag 0\nb: recv 8b from 2 tag 0\n}\n\
    rank 1 {\na: send 8b to 0 tag 0\n}\n\
    rank 2 {\na: calc 1000000\nb: send 8b to 0 tag 0\nb requires a\n}\n";

fn events(scratch: &Scratch, line: &str) -> Vec<Value> {
    scratch.ok(&format!("timeline {line} --out t.json --force"));
    let mut timeline: Value = serde_json::from_str(&scratch.read("t.json")).unwrap();
    serde_json::from_value(timeline["traceEvents"].take()).unwrap()
}

#[test]
fn a_lone_slow_rank_is_the_critical_path() {
    let scratch = Scratch::new();
    let row = scratch.write("slow.goal", LONE_SLOW_RANK).json("run slow.goal");
    assert_eq!(
        (&row["critical_compute_ns"], &row["critical_queueing_ns"]),
        (&1e6.into(), &0.0.into())
    );

    let events = events(&scratch, "slow.goal");
    let path: Vec<_> = events.iter().filter(|event| event["cat"] == "critical").collect();
    assert_eq!(
        path.iter().map(|slice| &slice["name"]).collect::<Vec<_>>(),
        ["rank 2", "send 2 → 0", "rank 0"]
    );
    assert_close(
        &row["completion_time_ns"],
        path.iter().map(|slice| 1e3 * number(&slice["dur"])).sum(),
        1.0,
    );
}

#[test]
fn a_sender_that_waits_for_its_data_to_leave_shows_that_on_the_critical_path() {
    let scratch = Scratch::new();
    scratch.write("t.txt", "0 send 1 0 4194304 6\n0 compute 1000000\n1 recv 0 0 4194304 6\n");
    let events = events(&scratch, "t.txt");
    let data =
        events.iter().find(|it| it["cat"] == "critical" && it["name"] == "send 0 → 1").unwrap();
    // 1,024 packets of 4,128 bytes at 12,500 bytes a microsecond.
    assert_close(&data["dur"], 1024.0 * 4128.0 / 12_500.0, 0.01);
}

#[test]
fn under_an_adversarial_shift_global_links_are_hottest_and_valiant_shrinks_the_queueing() {
    let scratch = Scratch::new();
    let runs = scratch.rows(&format!("compare {SHIFT} --routing minimal,valiant --out out"));
    for run in &runs {
        let parts = run
            .iter()
            .filter(|(name, _)| name.starts_with("critical_"))
            .map(|(_, time)| number(time));
        assert_close(&run["completion_time_ns"], parts.sum(), 1e-6);
    }
    let queueing = |run: usize| number(&runs[run]["critical_queueing_ns"]);
    assert!(
        queueing(0) > 0.5 * number(&runs[0]["completion_time_ns"])
            && queueing(1) < 0.5 * queueing(0)
    );

    let mut links: Vec<_> =
        scratch.table("out/links").into_iter().filter(|link| link["run"] == 0).collect();
    links.sort_by(|a, b| number(&b["utilisation"]).total_cmp(&number(&a["utilisation"])));
    assert!(
        links[..9]
            .iter()
            .all(|link| link["class"] == "global" && number(&link["utilisation"]) > 0.95)
    );
}

#[test]
fn every_arrow_has_both_ends_however_the_timeline_is_cut() {
    let scratch = Scratch::new();
    let workload = "gen:alltoall,ranks=8,bytes=16KiB";
    for (cut, expected) in
        [("", Some(8 * 7)), ("--ranks 1-3,6", Some(4 * 3)), ("--from 500ns --to 10us", None)]
    {
        let events = events(&scratch, &format!("{workload} {cut}"));
        let mut arrows = BTreeMap::<u64, Vec<&Value>>::new();
        for end in events.iter().filter(|event| event["ph"] == "s" || event["ph"] == "f") {
            arrows.entry(end["id"].as_u64().unwrap()).or_default().push(end);
            let holds = |slice: &Value| {
                slice["ph"] == "X" && ["pid", "tid", "ts"].iter().all(|&key| slice[key] == end[key])
            };
            assert!(events.iter().any(holds), "no slice holds {end}");
        }
        for ends in arrows.values() {
            assert!(
                matches!(ends[..], [start, end] if start["ph"] == "s" && end["ph"] == "f" && number(&start["ts"]) < number(&end["ts"]))
            );
        }
        match expected {
            Some(messages) => assert_eq!(arrows.len(), messages),
            None => {
                assert!((1..8 * 7).contains(&arrows.len()));
                assert!(
                    events
                        .iter()
                        .filter_map(|event| event["ts"].as_f64())
                        .all(|time| (0.5..=10.0).contains(&time))
                );
            }
        }
    }
    scratch.refuses(
        &format!("timeline {workload} --ranks 8-9 --out none.json"),
        2,
        &["empty", "8 ranks"],
    );
    assert!(!scratch.path("none.json").exists());
}

#[test]
fn a_report_is_made_from_saved_results_alone() {
    let scratch = Scratch::new();
    scratch
        .write("slow.goal", LONE_SLOW_RANK)
        .ok("compare 'slow.goal@name=</script><b>' --model all --out out --report");
    let first = scratch.read("out/report.html");
    std::fs::remove_file(scratch.path("slow.goal")).unwrap();
    scratch.ok("report out");
    assert!(first == scratch.read("out/report.html") && !first.contains("</script><b>"));

    scratch.refuses("report nowhere", 2, &["nowhere"]);
    scratch.write("out/links.parquet", "cut off").refuses("report out", 2, &["links.parquet"]);
    let later =
        scratch.read("out/results.json").replace("\"schema_version\": 1", "\"schema_version\": 2");
    scratch.write("out/results.json", later).refuses("report out", 2, &["later Tracewind"]);
}

#[test]
fn results_of_the_first_schema_still_open() {
    let scratch = Scratch::new();
    for entry in std::fs::read_dir(repository().join("tests/results-v1")).unwrap().flatten() {
        scratch.write(&entry.file_name().to_string_lossy(), std::fs::read(entry.path()).unwrap());
    }
    scratch.ok("report .");
    let time = scratch.table("runs")[0]["completion_time_ns"].to_string();
    assert!(scratch.read("report.html").contains(&format!("\"completion_time_ns\":{time}")));
}

#[test]
#[ignore = "needs Chromium, and Python with Playwright and Polars"]
fn the_report_works_offline_and_shows_the_numbers_of_the_tables() {
    let scratch = Scratch::new();
    let name = "<script>alert(1)</script>";
    scratch.write(name, LONE_SLOW_RANK).write(
        "s.toml",
        "workloads = ['gen:shift,ranks=72,by=8', 'gen:alltoall,ranks=16']\nrouting = ['minimal', 'ugal']\n\
         placement = ['linear', 'random']\nbaseline = { routing = 'minimal', placement = 'linear' }\n\
         vary.link.global.latency = ['300 ns', '1 us']\nprices.switch = 100\n",
    );
    let lines = [
        format!("compare '{name}' --job {SMALL_SHIFT} --routing minimal,valiant,ugal --seeds 3"),
        "compare gen:alltoall,ranks=16 --machine dragonfly,fat-tree,hyperx".to_owned(),
        "compare gen:shift,ranks=1000,by=50,bytes=16KiB --machine dragonfly,fat-tree,hyperx"
            .to_owned(),
        format!("run '{name}' --model ideal --set ideal.latency=1us --set ideal.bandwidth=inf"),
        "curve uniform --loads 0.2,0.6,1 --routing minimal,valiant".to_owned(),
        "compare gen:alltoall,ranks=20 --machine dragonfly-plus,torus,slim-fly,leonardo".to_owned(),
        format!(
            "run gen:alltoall,ranks=16 --machine {}/fixtures/fabrics/cluster.txt",
            repository().display()
        ),
        "curve uniform --loads 0.2,0.6 --no-saturation".to_owned(),
        "curve shift,by=8 --loads 0.9,1 --routing minimal".to_owned(),
        "sensitivity gen:alltoall,ranks=16".to_owned(),
        "study s.toml".to_owned(),
    ];
    let mut check = Command::new("python3");
    check.arg(repository().join("tests/report_in_browser.py"));
    for (number, line) in lines.iter().enumerate() {
        scratch.ok(&format!("{line} --out {number} --report"));
        check.arg(scratch.path(&number.to_string()));
    }
    assert_eq!(
        succeed(&mut check).lines().filter(|line| line.ends_with(": ok")).count(),
        lines.len()
    );
}
