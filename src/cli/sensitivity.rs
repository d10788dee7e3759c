//! `tracewind sensitivity`

use serde_json::{Map, Value, json};
use tracewind::{Result, Sensitivity, Tolerance, json_rows};

use super::options::{Choices, Destination, Jobs, Threads};
use super::print::{self, percent, time};
use super::progress;

/// Find how much latency and how much loss of bandwidth a workload tolerates
///
/// It replays the workload at most 21 times, and tells what costs 1%, 5% and 10% of the completion time.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind sensitivity trace.tar.zst --machine fat-tree
  tracewind sensitivity gen:allreduce,ranks=256 --out tolerance --report")]
pub(super) struct Args {
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    threads: Threads,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let study = self.jobs.study(&self.choices)?;
        let sensitivity = Sensitivity {
            threads: self.threads.limit(),
            output: self.destination.output(),
            ..Sensitivity::default()
        };
        let found = progress::shown(|listener| sensitivity.run(&study, listener))?;
        found.notes.iter().for_each(print::note);
        self.destination.finish()?;
        let points = json_rows(&found.points);
        if self.destination.json {
            let by_cost = |value: fn(&Tolerance) -> Option<f64>| -> Map<String, Value> {
                found
                    .tolerances
                    .iter()
                    .map(|it| (it.percent.to_string(), value(it).into()))
                    .collect()
            };
            return print::json(json!({
                "topology": found.machine,
                "completion_time_ns": found.completion_time_ns,
                "latency_tolerance_ns": by_cost(|it| it.latency_ns),
                "bandwidth_tolerance": by_cost(|it| it.bandwidth_loss),
                "points": points,
            }));
        }

        let took = time(&found.completion_time_ns.into());
        print::out(format_args!("Machine: {}\nCompletion time: {took}\n", found.machine))?;
        let or_unreached =
            |cell: String| if cell.is_empty() { "not reached".to_owned() } else { cell };
        print::out(print::table(
            0,
            &json_rows(&found.tolerance_table()),
            &[
                ("cost", &|row| percent(&row["cost"])),
                ("added latency", &|row| or_unreached(time(&row["added_latency_ns"]))),
                ("bandwidth lost", &|row| or_unreached(percent(&row["bandwidth_loss"]))),
            ],
        ))?;
        for curve in points.chunk_by(|a, b| a["quantity"] == b["quantity"]) {
            let change: print::Column = match curve[0]["quantity"] == "latency" {
                true => ("added latency", &|row| time(&row["added_latency_ns"])),
                false => ("bandwidth lost", &|row| percent(&row["bandwidth_loss"])),
            };
            let table = print::table(
                0,
                curve,
                &[
                    change,
                    ("time", &|row| time(&row["completion_time_ns"])),
                    ("cost", &|row| percent(&row["cost"])),
                ],
            );
            print::out(format_args!("\n{table}"))?;
        }
        Ok(())
    }
}
