//! `tracewind calibrate`

use std::path::PathBuf;

use tracewind::calibration::{Comparison, Distance, Measurements, ReadError, Row, Setup, fit};
use tracewind::sim::Preset;
use tracewind::workload::Time;
use tracewind::{
    Error, Result, changed_settings_file, read_measurements, spare_inputs, write_file,
};

use super::options::Overrides;
use super::print;
use super::record::Job;

/// Fit a machine file to the output of OSU, IMB or nccl-tests, or to a measurement of its own
#[derive(clap::Args)]
#[command(mut_arg("command", |it| it.required(false)))]
#[command(group = clap::ArgGroup::new("source").args(["from", "command"]).required(true).multiple(true))]
#[command(after_help = "\
The command is a launcher without a program. Give it a core for each rank, on one host or two.
A setting that you give with --set is kept, and not fitted.

Examples:
  tracewind calibrate --from osu_latency.out osu_bw.out -o cluster.toml
  tracewind calibrate --from near.out --from far.out@distance=global --machine slingshot-like
  tracewind calibrate -o here.toml -- mpirun -np 2
  tracewind calibrate -o cluster.toml --cc mpicc -- srun --nodes 2 --ntasks-per-node 32")]
#[command(mut_arg("format", |it| it.hide(true)))]
pub(super) struct Args {
    /// Files with the output of the OSU benchmarks, of IMB or of nccl-tests; repeatable
    ///
    /// Each may end in @distance=node|switch|group|global, and for collectives in @ranks=N and @nodes=N.
    #[arg(long, value_name = "FILE", num_args = 1..)]
    from: Vec<String>,
    /// The preset or machine file to start from [default: fat-tree, or dragonfly for one node]
    #[arg(long, value_name = "NAME|FILE")]
    machine: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// The machine file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "out")]
    force: bool,
    #[command(flatten)]
    job: Job,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let mut measurements = Measurements::default();
        let files = self.from.iter().map(|text| read_measurements(text, &mut measurements));
        let files = files.collect::<Result<Vec<_>>>()?;
        // On a fat-tree of any size the first two nodes share a switch, as a ping-pong's are taken to.
        let machine = self.machine.clone().unwrap_or_else(|| Preset::FatTree.to_string());
        let preset = machine.parse::<Preset>().ok();
        let grid = self.overrides.after(&[("machine", &vec![machine])])?;
        let (base, _) = grid.only()?;
        if let Some(out) = &self.out {
            spare_inputs([&**out], files.iter().map(|it| &**it).chain(grid.files()))?;
            self.job.check_output(out, self.force)?;
        }
        if self.job.is_given() {
            self.measure(&mut measurements)?;
        }

        let fit = fit(&measurements, &base, &self.overrides.keys())?;
        let of_family = || base.family().name().parse().unwrap_or(Preset::Dragonfly);
        let (mut settings, mut preset) = (fit.settings, preset.unwrap_or_else(of_family));
        let is_one_node = fit.comparisons.iter().all(|it| it.experiment.distance == Distance::Node);
        if is_one_node
            && self.machine.is_none()
            && !self.overrides.keys().contains(&"topology.kind")
        {
            preset = Preset::Dragonfly;
            settings.set("topology.kind", preset.name())?;
        }
        let summaries = fit.comparisons.iter().map(|it| format!("#   {}\n", summary(it)));
        let file = format!(
            "# Fitted by `tracewind calibrate` to:\n{}\n{}",
            summaries.collect::<String>(),
            changed_settings_file(preset, &settings)?
        );
        let tables = fit.comparisons.iter().map(table).collect::<Vec<_>>().join("\n\n");
        match &self.out {
            Some(out) => {
                write_file(out, |to| to.write_all(file.as_bytes()))?;
                print::out(tables)?;
            }
            None => {
                print::note(tables);
                print::out(file.trim_end())?;
            }
        }
        fit.remarks.iter().for_each(|remark| print::note(format_args!("note: {remark}")));
        self.out.iter().for_each(|out| print::note(format_args!("Wrote {}", out.display())));
        Ok(())
    }

    fn measure(&self, into: &mut Measurements) -> Result<()> {
        match into.read("this measurement", &self.job.launch().calibrate()?, Setup::default()) {
            Err(ReadError::NoTable(_)) => Err(Error::Invalid(
                "the measurement needs one job of at least two ranks, as from `mpirun -np 2` of \
                 the same MPI as the compiler, and no program after that"
                    .to_owned(),
            )),
            read => Ok(read?),
        }
    }
}

/// One line, whatever the files are called.
fn summary(comparison: &Comparison) -> String {
    let sources = print::text(&comparison.sources.join(", ").into());
    let error = comparison.median_error().map_or("too large to replay".to_owned(), |error| {
        format!("median error {:.1}%", 100.0 * error)
    });
    format!("{} ({sources}): {error}", comparison.experiment)
}

/// A stream's figures are rates, as the benchmarks print them.
fn table(comparison: &Comparison) -> String {
    let streamed = comparison.experiment.streamed();
    let unit = if streamed.is_some() { "MB/s" } else { "us" };
    let cells = |row: &Row| {
        let figure = |time: Time| match streamed {
            Some(messages) => messages as f64 * row.bytes.0 as f64 * 1e6 / time.0 as f64,
            None => time.0 as f64 / 1e6,
        };
        let (measured, fitted) = (figure(row.measured), row.fitted.map(figure));
        // Adding zero turns -0 into 0.
        let error = fitted.map(|fitted| (1e3 * (fitted / measured - 1.0)).round() / 10.0 + 0.0);
        vec![
            row.bytes.0.to_string(),
            format!("{measured:.2}"),
            fitted.map_or("not replayed".to_owned(), |fitted| format!("{fitted:.2}")),
            error.map(|error| format!("{error:+.1}%")).unwrap_or_default(),
        ]
    };
    let headings =
        vec!["bytes".into(), format!("measured {unit}"), format!("fitted {unit}"), "error".into()];
    let rows = std::iter::once(headings).chain(comparison.rows.iter().map(cells));
    format!("{}\n{}", summary(comparison), print::columns(0, rows))
}
