//! Prints a summary: for each case, the outcomes from fastest to slowest, and why.

use tracewind::{Result, Results, json_rows, why_no_winner};

use super::print::{self, Row, decimal, percent, text, time};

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
                ("failed", &|row| when(row["failed"] != 0, text(&row["failed"]))),
            ],
        ))?;
        if !remarks.is_empty() {
            print::out(format_args!("\n{}", remarks.join("\n")))?;
        }
    }
    Ok(())
}

fn half_interval(row: &Row) -> String {
    let ends = row["completion_time_high_ns"].as_f64().zip(row["completion_time_ns"].as_f64());
    time(&ends.map(|(high, mean)| high - mean).into())
}

fn speedup(row: &Row) -> String {
    let [value, low, high] =
        ["speedup", "speedup_low", "speedup_high"].map(|name| decimal(&row[name]));
    if low.is_empty() || row["label"] == row["baseline"] {
        value
    } else {
        format!("{value} [{low}, {high}]")
    }
}
