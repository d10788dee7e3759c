//! What recording costs, and how well a calibrated replay predicts real runs on two ranks.
//!
//! `cargo bench --bench recording -- [overhead] [prediction] [mpich] [hosts]`; see docs/validation.md.
//! It needs Open MPI, MPICH, LAMMPS and two idle cores, and `hosts` needs root.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const TRACEWIND: &str = env!("CARGO_BIN_EXE_tracewind");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ROUNDS: usize = 9;
/// Two latencies that differ by less than this factor are those of cores that are equally far apart.
const ALIKE: f64 = 1.4;
const HOSTS_RATE: &str = "1gbit";
const LAMMPS: &str = "lmp -log none -screen none -var cells 12 -var steps 1000 -in melt.lammps";

struct Bench {
    folder: tempfile::TempDir,
    mpi: &'static str,
    /// Whether each rank has a host of its own, in a network namespace.
    has_hosts: bool,
}

impl Bench {
    fn new(mpi: &'static str) -> Outcome<Self> {
        let bench = Self { folder: tempfile::tempdir()?, mpi, has_hosts: false };
        for path in [
            "benches/recording/span.c",
            "benches/recording/probe.h",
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
        let mpi = self.mpi;
        let launcher = match (self.has_hosts, mpi) {
            (false, _) => "-bind-to core",
            (true, "openmpi") => "-x LD_PRELOAD -x TRACEWIND_RECORD -map-by node -bind-to none",
            (true, _) => "-ppn 1",
        };
        let hosts = format!("{ROOT}/fixtures/recorder/programs/hosts.sh");
        let hosts = (self.has_hosts && line.contains("MPIRUN")).then_some([&*hosts, HOSTS_RATE]);
        let line = line.replace("MPIRUN", &format!("mpirun.{mpi} {launcher} -np 2"));
        let words = line.split(' ').map(|word| if word == "tracewind" { TRACEWIND } else { word });
        let mut words = hosts.into_iter().flatten().chain(words);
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

    /// Seconds from `MPI_Init` to `MPI_Finalize`, unrecorded, and the latency meanwhile.
    fn span(&self, program: &str) -> Outcome<(f64, Option<f64>)> {
        let span = self.folder.path().join("span.so");
        let output = self.run(&format!("MPIRUN env LD_PRELOAD={} {program}", span.display()))?;
        Ok((figures(&output, "span ").reduce(f64::max).ok_or("no span")?, latency(&output)))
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

/// The numbers that follow `label` at the starts of lines.
fn figures<'a>(output: &'a str, label: &'a str) -> impl Iterator<Item = f64> + 'a {
    let figure =
        move |line: &str| line.trim().strip_prefix(label)?.split_whitespace().next()?.parse().ok();
    output.lines().filter_map(figure)
}

fn are_alike(a: f64, b: f64) -> bool {
    a.max(b) < ALIKE * a.min(b)
}

/// That of a program's probes, unless it changed while the program ran.
fn latency(output: &str) -> Option<f64> {
    let probes: Vec<_> = figures(output, "probe ").collect();
    let [first, last] = probes[..] else { return None };
    are_alike(first, last).then_some((first + last) / 2.0)
}

/// One program's runs, each with the latency that it saw.
#[derive(Default)]
struct Runs {
    measured: Vec<(f64, Option<f64>)>,
    /// With the seconds of computation.
    predicted: Vec<([f64; 2], f64)>,
}

/// Every round calibrates, measures and records anew.
///
/// A hypervisor may move the cores apart at any time, which makes another machine of them. So a recording is
/// replayed on the latest calibration that saw its latency, and set beside the runs that saw it too.
fn prediction(bench: &Bench) -> Outcome {
    let brevity = if bench.has_hosts { 100 } else { 4 };
    let own = ["power", "jacobi", "query", "transpose", "sweep", "shift"]
        .map(|name| (name, format!("./programs {name} {brevity}")));
    let has_lammps = bench.mpi == "openmpi" && !bench.has_hosts;
    let lammps = has_lammps.then(|| ("LAMMPS", LAMMPS.to_owned()));
    let programs = own.into_iter().chain(lammps).map(|it| (it, Runs::default()));
    let (mut programs, mut calibrations): (Vec<_>, Vec<_>) = (programs.collect(), Vec::new());
    for round in 0..if bench.has_hosts { 3 } else { ROUNDS } {
        let table = bench.run(&format!("tracewind calibrate -o {round}.toml -- MPIRUN"))?;
        calibrations.push(figures(&table, "8 ").next().ok_or("no ping-pong")?);
        for ((name, program), runs) in &mut programs {
            // LAMMPS has no probes, and hardly feels the latency.
            let or_latest =
                |seen: Option<f64>| seen.or((*name == "LAMMPS").then_some(calibrations[round]));
            let (measured, seen) = bench.span(program)?;
            runs.measured.push((measured, or_latest(seen)));
            let output =
                bench.run(&format!("tracewind record --force -o trace -- MPIRUN {program}"))?;
            let Some(seen) = or_latest(latency(&output)) else { continue };
            let Some(machine) = calibrations.iter().rposition(|&it| are_alike(it, seen)) else {
                continue;
            };
            let line = format!("run trace --machine {machine}.toml --placement recorded");
            let predicted = bench.figure(&line, "/completion_time_ns")?;
            let computing = bench.figure("inspect trace", "/compute/mean_ns")?;
            eprintln!("{name}: {measured:.3} s, predicted {predicted:.3} s at {seen:.2} us");
            runs.predicted.push(([predicted, computing], seen));
        }
    }
    println!("| Program | Communicating | Recordings | Error |\n|---|---|---|---|");
    for ((name, _), runs) in programs {
        let beside_runs = |&(times, seen): &([f64; 2], f64)| {
            let alike =
                runs.measured.iter().filter(|it| it.1.is_some_and(|it| are_alike(it, seen)));
            let measured: Vec<_> = alike.map(|it| it.0).collect();
            let measured = (!measured.is_empty()).then(|| spread(measured)[1])?;
            Some(times.map(|time| time / measured))
        };
        let shares: Vec<_> = runs.predicted.iter().filter_map(beside_runs).collect();
        if shares.is_empty() {
            println!("| {name} | | 0 | |");
            continue;
        }
        let communicating = 100.0 * (1.0 - spread(shares.iter().map(|it| it[1]))[1]);
        let error = percent(shares.iter().map(|it| it[0]));
        println!("| {name} | {communicating:.0}% | {} | {error} |", shares.len());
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
    for mpi in ["openmpi", "mpich"].into_iter().filter(|_| wants("hosts")) {
        prediction(&Bench { has_hosts: true, ..Bench::new(mpi)? })?;
    }
    Ok(())
}
