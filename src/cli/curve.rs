//! `tracewind curve`

use tracewind::workload::Time;
use tracewind::{Curve, Error, Result, json_rows};

use super::options::{Choices, Destination, Threads};
use super::print::{self, decimal, percent, text, time};
use super::progress;

/// Measure latency and throughput against offered load, in an open loop
///
/// Each option for the machine and the policies takes a list, and each combination gives one curve.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind curve uniform --loads 0.1,0.5,0.9
  tracewind curve shift,by=8 --loads 0.05:0.5:0.05 --routing minimal,valiant --out curves --report")]
#[command(
    mut_arg("format", |it| it.hide(true)),
    mut_arg("placement", |it| it.hide(true)),
    mut_arg("model", |it| it.hide(true))
)]
pub(super) struct Args {
    /// A traffic pattern; see `tracewind list patterns`
    pattern: String,
    /// Fractions of the link rate: a list, or FIRST:LAST:STEP
    #[arg(long, value_delimiter = ',', default_value = "0.1:1:0.1")]
    loads: Vec<String>,
    /// The least size of a machine that sizes itself
    #[arg(long, value_name = "N", default_value_t = 64)]
    nodes: u32,
    /// How long traffic flows before it is measured, such as "20 us"
    #[arg(long, value_name = "TIME")]
    warm_up: Option<Time>,
    /// How long it is measured
    #[arg(long, value_name = "TIME")]
    measure: Option<Time>,
    /// Measure only these loads, and do not look for the saturation load
    #[arg(long)]
    no_saturation: bool,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    threads: Threads,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let curve = Curve {
            pattern: self.pattern.trim_start_matches("gen:").to_owned(),
            grid: self.choices.grid()?,
            loads: self.loads.iter().map(|text| loads(text)).collect::<Result<Vec<_>>>()?.concat(),
            nodes: self.nodes,
            warm_up: self.warm_up,
            measure: self.measure,
            saturation: !self.no_saturation,
        };
        let output = self.destination.output();
        let curves =
            progress::shown(|listener| curve.run(self.threads.limit(), output.as_ref(), listener))?;
        curves.notes.iter().for_each(print::note);
        self.destination.finish()?;
        let rows = json_rows(&curves.points);
        if self.destination.json {
            return print::json(rows);
        }

        curves
            .machines
            .iter()
            .try_for_each(|machine| print::out(format_args!("Machine: {machine}")))?;
        for rows in rows.chunk_by(|a, b| a["run"] == b["run"]) {
            let (name, load) = (text(&rows[0]["label"]), &rows[0]["saturation_load"]);
            let saturation = match load.as_f64() {
                None => String::new(),
                Some(1.0) => " does not saturate".to_owned(),
                Some(_) => format!(" saturates at a load of {}", decimal(load)),
            };
            let table = print::table(
                0,
                rows,
                &[
                    ("offered", &|row| decimal(&row["offered_load"])),
                    ("accepted", &|row| decimal(&row["accepted_load"])),
                    ("mean latency", &|row| time(&row["latency_mean_ns"])),
                    ("99th percentile", &|row| time(&row["latency_p99_ns"])),
                    ("non-minimal", &|row| percent(&row["nonminimal_share"])),
                    ("", &|row| if row["saturated"] == true { "saturated" } else { "" }.to_owned()),
                ],
            );
            print::out(format_args!("\n{} under {name}{saturation}\n\n{table}", curve.pattern))?;
        }
        Ok(())
    }
}

/// One load, or a range of them.
fn loads(text: &str) -> Result<Vec<f64>> {
    let numbers: Option<Vec<f64>> = text.split(':').map(|part| part.trim().parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[load]) => Ok(vec![load]),
        Some(&[first, last, step])
            if 0.0 < first && first <= last && last <= 1.0 && step >= 1e-4 =>
        {
            // Rounded, so that three steps of 0.1 are 0.3.
            let at = |index: u32| ((first + step * f64::from(index)) * 1e9).round() / 1e9;
            Ok((0..).map(at).take_while(|&load| load <= last).collect())
        }
        _ => Err(Error::Invalid(format!(
            "--loads: `{text}` is neither a fraction of the link rate such as 0.5, nor a range such as 0.1:0.9:0.2"
        ))),
    }
}
