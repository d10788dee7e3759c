//! What recording costs, and how well a calibrated replay predicts real runs on two ranks.
//!
//! `cargo bench --bench recording -- [overhead] [prediction] [mpich]`; see docs/validation.md.
//! It needs Open MPI, LAMMPS and two idle cores.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const TRACEWIND: &str = env!("CARGO_BIN_EXE_tracewind");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ROUNDS: usize = 9;
const LAMMPS: &str = "lmp -log none -screen none -var cells 12 -var steps 1000 -in melt.lammps";

struct Bench {
    folder: tempfile::TempDir,
    mpi: &'static str,
}

impl Bench {
    fn new(mpi: &'static str) -> Outcome<Self> {
        let bench = Self { folder: tempfile::tempdir()?, mpi };
        for path in [
            "benches/recording/span.c",
            "benches/recording/programs.c",
            "fixtures/recorder/programs/melt.lammps",
        ] {
            let name = Path::new(path).file_name().ok_or("no name")?;
            std::fs::copy(Path::new(ROOT).join(path), bench.folder.path().join(name))?;
        }
        bench.run(&format!("mpicc.{mpi} -O2 -shared -fPIC span.c -o span.so"))?;
        bench.run(&format!("mpicc.{mpi} -O3 programs.c -o programs -lm"))?;
        Ok(bench)
    }

    /// The output of a command, in which `MPIRUN` starts two ranks.
    fn run(&self, line: &str) -> Outcome<String> {
        let line = line.replace("MPIRUN", &format!("mpirun.{} -bind-to core -np 2", self.mpi));
        let mut words =
            line.split(' ').map(|word| if word == "tracewind" { TRACEWIND } else { word });
        let settings = include_str!("../../fixtures/recorder/programs/loopback.env");
        let output = Command::new(words.next().ok_or("no command")?)
            .args(words)
            .envs(settings.lines().filter_map(|line| line.split_once('=')))
            .current_dir(&self.folder)
            .output()?;
        if !output.status.success() {
            return Err(format!("{line}: {}", String::from_utf8_lossy(&output.stderr)).into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    fn seconds(&self, line: &str) -> Outcome<f64> {
        let start = Instant::now();
        self.run(line).map(|_| start.elapsed().as_secs_f64())
    }

    /// Seconds from `MPI_Init` to `MPI_Finalize`, unrecorded.
    fn span(&self, program: &str) -> Outcome<f64> {
        let output = self.run(&format!("MPIRUN env LD_PRELOAD=./span.so {program}"))?;
        let spans = output.lines().filter_map(|line| line.strip_prefix("span ")?.parse().ok());
        Ok(spans.reduce(f64::max).ok_or("no span")?)
    }

    fn figure(&self, line: &str, pointer: &str) -> Outcome<f64> {
        let json: Value = serde_json::from_str(&self.run(&format!("tracewind {line} --json"))?)?;
        Ok(json.pointer(pointer).and_then(Value::as_f64).ok_or("no such figure")? / 1e9)
    }
}

/// The least, the median and the most.
fn spread(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    [0, values.len() / 2, values.len() - 1].map(|at| values[at])
}

fn percent(ratios: impl IntoIterator<Item = f64>) -> String {
    let [least, median, most] = spread(ratios).map(|ratio| (ratio - 1.0) * 100.0);
    format!("{median:+.1}% ({least:+.0} to {most:+.0})")
}

/// Whole commands, so that the start and the writing of the trace count too.
fn overhead(bench: &Bench) -> Outcome {
    let plain = format!("MPIRUN {LAMMPS}");
    let recorded = format!("tracewind record --force -o trace -- {plain}");
    bench.run(&recorded)?;
    let pair = |_| Ok([bench.seconds(&plain)?, bench.seconds(&recorded)?]);
    let pairs: Vec<_> = (0..ROUNDS).map(pair).collect::<Outcome<_>>()?;
    let [plain, recorded] = [0, 1].map(|at| spread(pairs.iter().map(|pair| pair[at]))[1]);
    let cost = percent(pairs.iter().map(|[plain, recorded]| recorded / plain));
    println!("LAMMPS takes {plain:.3} s, and {recorded:.3} s recorded: {cost}\n");
    Ok(())
}

/// Every round calibrates, measures and records anew.
///
/// A calibration holds only for the machine that it saw, and a hypervisor may move the cores apart at
/// any time. The median leaves out the rounds in which it did.
fn prediction(bench: &Bench) -> Outcome {
    let own = ["power", "jacobi", "query", "transpose", "sweep", "shift"]
        .map(|name| (name, format!("./programs {name}")));
    let lammps = (bench.mpi == "openmpi").then(|| ("LAMMPS", LAMMPS.to_owned()));
    let mut programs: Vec<_> = own.into_iter().chain(lammps).map(|it| (it, Vec::new())).collect();
    for _ in 0..ROUNDS {
        bench.run("tracewind calibrate --force -o machine.toml -- MPIRUN")?;
        for ((name, program), samples) in &mut programs {
            let measured = bench.span(program)?;
            bench.run(&format!("tracewind record --force -o trace -- MPIRUN {program}"))?;
            let predicted =
                bench.figure("run trace --machine machine.toml", "/completion_time_ns")?;
            let computing = bench.figure("inspect trace", "/compute/mean_ns")?;
            eprintln!("{name}: {measured:.3} s, predicted {predicted:.3} s");
            samples.push([measured, predicted, computing]);
        }
    }
    println!("| Program | Communicating | Measured | Error |\n|---|---|---|---|");
    for ((name, _), samples) in programs {
        let measured = spread(samples.iter().map(|[measured, ..]| *measured))[1];
        let computing = spread(samples.iter().map(|[measured, _, computing]| computing / measured));
        let error = percent(samples.iter().map(|[measured, predicted, _]| predicted / measured));
        println!("| {name} | {:.0}% | {measured:.2} s | {error} |", 100.0 * (1.0 - computing[1]));
    }
    Ok(())
}

fn main() -> Outcome {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wants = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    if wants("overhead") {
        overhead(&Bench::new("openmpi")?)?;
    }
    if wants("prediction") {
        prediction(&Bench::new("openmpi")?)?;
    }
    if wants("mpich") {
        prediction(&Bench::new("mpich")?)?;
    }
    Ok(())
}
