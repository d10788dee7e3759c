//! Prints a summary: for each case, the outcomes from fastest to slowest, and why.

use std::collections::HashSet;

use tracewind::{Result, Results, json_rows, why_no_winner};

use super::print::{self, Row, count, decimal, percent, text, time};

/// `against_baseline` adds speed-ups, which with one seed and no named baseline would only repeat the ratios.
pub(super) fn print(results: &Results, machines: &[String], against_baseline: bool) -> Result<()> {
    machines.iter().try_for_each(|machine| print::out(format_args!("Machine: {machine}")))?;
    let rows = json_rows(&results.summary);
    let shared = results.jobs.height() > results.runs.height() - results.failures.len();
    for (rows, remarks) in rows.chunk_by(|a, b| a["case"] == b["case"]).zip(&results.remarks) {
        let seeds = rows.iter().filter_map(|row| row["seeds"].as_u64()).max().unwrap_or_default();
        let over = if seeds > 1 {
            format!(" (means of {seeds} seeds, with 95% intervals)")
        } else {
            String::new()
        };
        print::out(format_args!("\n{}{over}\n", text(&rows[0]["case_name"])))?;

        let when = |wanted: bool, cell: String| if wanted { cell } else { String::new() };
        let against = format!("speed-up on {}", text(&rows[0]["baseline"]));
        let has_winner = why_no_winner(rows).is_none();
        print::out(print::table(
            1 + usize::from(has_winner),
            rows,
            &[
                ("#", &|row| when(has_winner, text(&row["place"]))),
                ("", &|row| text(&row["label"])),
                ("nodes", &|row| when(machines.len() > 1, text(&row["nodes"]))),
                ("time", &|row| time(&row["completion_time_ns"])),
                ("±", &half_interval),
                ("vs best", &|row| decimal(&row["ratio_to_best"])),
                (&against, &|row| when(against_baseline || seeds > 1, speedup(row))),
                ("slowdown", &|row| when(shared, decimal(&row["slowdown"]))),
                ("communication", &|row| percent(&row["communication_share"])),
                ("non-minimal", &|row| percent(&row["nonminimal_share"])),
                ("", &|row| when(row["within_noise"] == true, "within noise".to_owned())),
                ("failed", &failed),
            ],
        ))?;
        if !remarks.is_empty() {
            print::out(format_args!("\n{}", remarks.join("\n")))?;
        }
    }
    let overall = json_rows(&results.overall);
    print_overall(&overall)?;
    print_parts(&overall)
}

fn print_overall(rows: &[Row]) -> Result<()> {
    let workloads =
        rows.iter().filter_map(|row| row["workloads"].as_u64()).max().unwrap_or_default();
    if workloads < 2 || rows.len() < 2 {
        return Ok(());
    }
    let is_tie = rows.iter().all(|row| row["ratio_to_best"].as_f64().is_some_and(|it| it <= 1.005));
    let has_places = !rows[0]["place"].is_null() && !is_tie;
    let worst = |row: &Row| match row["worst_ratio"].is_null() {
        true => "did not finish them all".to_owned(),
        false => format!("{} on {}", decimal(&row["worst_ratio"]), text(&row["worst_workload"])),
    };
    let table = print::table(
        1 + usize::from(has_places),
        rows,
        &[
            ("#", &|row| if has_places { text(&row["place"]) } else { String::new() }),
            ("", &|row| text(&row["label"])),
            ("time", &|row| time(&row["completion_time_ns"])),
            ("vs best", &|row| with_interval(row, ["ratio_to_best", "ratio_low", "ratio_high"])),
            ("cost", &cost),
            ("worst case", &worst),
            ("failed runs", &failed),
        ],
    );
    print::out(format_args!("\nOver all {workloads} workloads (geometric means)\n\n{table}"))
}

/// What each machine is built of, if there are several or they have prices.
fn print_parts(rows: &[Row]) -> Result<()> {
    let mut seen = HashSet::new();
    let parts = |row: &Row| {
        ["machine", "topology", "nics", "local_cables", "global_cables"].map(|it| text(&row[it]))
    };
    let machines: Vec<_> = rows
        .iter()
        .filter(|row| !row["topology"].is_null() && seen.insert(parts(row)))
        .cloned()
        .collect();
    if machines.len() < 2 && machines.iter().all(|row| row["cost"].is_null()) {
        return Ok(());
    }
    // Machines of one name differ by a setting, which the label of their best row has.
    let names: HashSet<_> = machines.iter().map(|row| text(&row["machine"])).collect();
    let name = if names.len() < machines.len() { "label" } else { "machine" };
    let table = print::table(
        1,
        &machines,
        &[
            ("machine", &|row| text(&row[name])),
            ("nodes", &|row| count(&row["nodes"])),
            ("switches", &|row| count(&row["switches"])),
            ("NICs", &|row| count(&row["nics"])),
            ("node cables", &|row| count(&row["node_cables"])),
            ("local cables", &|row| count(&row["local_cables"])),
            ("global cables", &|row| count(&row["global_cables"])),
            ("cost", &cost),
        ],
    );
    print::out(format_args!("\n{table}"))
}

fn failed(row: &Row) -> String {
    if row["failed"] == 0 { String::new() } else { text(&row["failed"]) }
}

fn cost(row: &Row) -> String {
    row["cost"]
        .as_f64()
        .map(|cost| format!("{:.2}", indicatif::HumanFloatCount(cost)))
        .unwrap_or_default()
}

fn half_interval(row: &Row) -> String {
    let ends = row["completion_time_high_ns"].as_f64().zip(row["completion_time_ns"].as_f64());
    time(&ends.map(|(high, mean)| high - mean).into())
}

fn speedup(row: &Row) -> String {
    match row["label"] == row["baseline"] {
        true => decimal(&row["speedup"]),
        false => with_interval(row, ["speedup", "speedup_low", "speedup_high"]),
    }
}

fn with_interval(row: &Row, columns: [&str; 3]) -> String {
    let [value, low, high] = columns.map(|name| decimal(&row[name]));
    if low.is_empty() { value } else { format!("{value} [{low}, {high}]") }
}
