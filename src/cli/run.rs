//! `tracewind run`

use tracewind::{Execution, Result, Results, json_rows};

use super::options::{Choices, Jobs};
use super::print::{self, Row, count, decimal, percent, text, time};
use super::replay::Replays;

/// Replay a workload once
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind run trace.tar.zst --routing minimal --out results
  tracewind run gen:stencil,dims=8x8x8 --machine hyperx --set \"link.latency=50 ns\" --json
  tracewind run trace.tar.zst@placement=random --background gen:incast,ranks=32@placement=random")]
pub(super) struct Args {
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    replays: Replays,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let study = self.jobs.study(&self.choices)?;
        study.grid.check_single()?;
        let execution = Execution {
            without_summary: true,
            without_calls: self.replays.destination.json,
            ..Execution::default()
        };
        self.replays.carry_out(&study, execution, |results, _| {
            let row = json_rows(&results.runs).swap_remove(0);
            if self.replays.destination.json { print::json(row) } else { describe(&row, results) }
        })
    }
}

fn describe(row: &Row, results: &Results) -> Result<()> {
    let list = |parts: Vec<String>| parts.join(", ");
    let unless_zero = |name: &str, show: fn(&serde_json::Value) -> String| {
        if row[name].as_f64() > Some(0.0) { show(&row[name]) } else { String::new() }
    };
    let parts = |parts: &[(&str, &str)]| {
        let is_rare = |column: &str| {
            matches!(column, "critical_recovery_ns" | "critical_memory_ns" | "critical_start_ns")
        };
        let known = parts.iter().filter(|(column, _)| {
            row[*column].as_f64().is_some_and(|ns| ns > 0.0 || !is_rare(column))
        });
        list(known.map(|(column, name)| format!("{name} {}", time(&row[*column]))).collect())
    };
    let switch = |&(at, hot): &(f64, bool)| {
        format!("to {} at {}", if hot { "saop" } else { "sadp" }, time(&at.into()))
    };
    let policies = ["routing", "queueing", "congestion", "placement", "model", "seed"];
    let ranks = if row["ranks"] == 1 { "rank" } else { "ranks" };
    let lines = [
        ("workload", format!("{} ({} {ranks})", text(&row["workload"]), count(&row["ranks"]))),
        ("machine", text(&row["topology"])),
        ("policies", list(policies.map(|key| format!("{key} {}", text(&row[key]))).to_vec())),
        ("completion time", time(&row["completion_time_ns"])),
        ("communication", percent(&row["communication_share"])),
        (
            "critical path",
            parts(&[
                ("critical_compute_ns", "compute"),
                ("critical_overhead_ns", "overhead"),
                ("critical_nic_wait_ns", "NIC wait"),
                ("critical_wire_ns", "wire"),
                ("critical_queueing_ns", "queueing"),
                ("critical_recovery_ns", "recovery"),
                ("critical_memory_ns", "shared memory"),
                ("critical_start_ns", "before the start"),
            ]),
        ),
        ("collectives", text(&row["collectives"])),
        ("messages", count(&row["messages"])),
        ("latency", parts(&[("latency_mean_ns", "mean"), ("latency_p99_ns", "99th percentile")])),
        ("packets", count(&row["packets"])),
        ("non-minimal", percent(&row["nonminimal_share"])),
        ("busiest link", percent(&row["max_link_utilisation"])),
        (
            if row["paused_ns"].as_f64() > Some(0.0) { "paused" } else { "stalled for credit" },
            unless_zero("stalled_ns", time),
        ),
        ("dropped or trimmed", unless_zero("drops", count)),
        ("sent again", unless_zero("retransmissions", count)),
        ("congestion marks", unless_zero("marks", count)),
        ("throttled", unless_zero("throttled_ns", time)),
        ("routing switched", list(results.switches[0].iter().map(switch).collect())),
    ];
    let lines = lines.into_iter().filter(|(_, value)| !value.is_empty());
    print::out(print::columns(2, lines.map(|(name, value)| vec![name.to_owned(), value])))?;

    describe_calls(results)?;
    if results.jobs.height() > 1 {
        let jobs = print::table(
            2,
            &json_rows(&results.jobs),
            &[
                ("job", &|job| {
                    text(&job["name"])
                        + if job["background"] == true { " (background)" } else { "" }
                }),
                ("placement", &|job| text(&job["placement"])),
                ("start", &|job| time(&job["start_ns"])),
                ("waited", &|job| {
                    if job["wait_ns"].as_f64() > Some(0.0) {
                        time(&job["wait_ns"])
                    } else {
                        String::new()
                    }
                }),
                ("time", &|job| time(&job["completion_time_ns"])),
                ("alone", &|job| time(&job["alone_time_ns"])),
                ("slowdown", &|job| decimal(&job["slowdown"])),
            ],
        );
        print::out(format_args!("\n{jobs}"))?;
    }
    results.remarks.iter().flatten().try_for_each(|remark| print::out(format_args!("\n{remark}")))
}

fn describe_calls(results: &Results) -> Result<()> {
    let calls = json_rows(&results.costliest_calls);
    if calls.is_empty() {
        return Ok(());
    }
    let has_jobs = results.jobs.height() > 1;
    let has_sites = calls.iter().any(|call| !call["site"].is_null());
    let table = print::table(
        1 + usize::from(has_jobs) + usize::from(has_sites),
        &calls,
        &[
            ("job", &|call| if has_jobs { text(&call["job"]) } else { String::new() }),
            ("call", &|call| text(&call["operation"])),
            ("site", &|call| text(&call["site"])),
            ("count", &|call| count(&call["count"])),
            ("time of all ranks", &|call| time(&call["time_ns"])),
            ("late peer", &|call| time(&call["late_peer_ns"])),
            ("network", &|call| time(&call["network_ns"])),
            ("on critical path", &|call| time(&call["critical_ns"])),
        ],
    );
    print::out(format_args!("\n{table}"))
}
