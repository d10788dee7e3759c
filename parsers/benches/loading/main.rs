//! Compares loading with `wc -w`, in CPU seconds of whole processes run back to back.
//!
//! `cargo bench -p tracewind-parsers -- [FORMAT...]`

mod traces;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use tracewind_parsers::{LoadOptions, load, save};
use tracewind_workload::{Graph, Workload};

type Outcome<T> = Result<T, Box<dyn Error>>;

const TRACES: [(&str, traces::Writer, u64); 4] = [
    ("gasnet", traces::gasnet, 500),
    ("simgrid", traces::simgrid, 200),
    ("vef", traces::vef, 200),
    ("goal", traces::goal, 200),
];

fn main() -> Outcome<()> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [task, path] = &arguments[..]
        && let "--inspect" | "--load" = task.as_str()
    {
        let workload = load(path.as_ref(), &LoadOptions::default())?;
        if task == "--inspect" {
            workload.check()?;
            std::hint::black_box(workload.summary());
        }
        return Ok(());
    }
    println!("format      MB  wc -w s  inspect s  / wc -w  native s  inspect / native  bytes / op");
    for (format, write, megabytes) in TRACES {
        if arguments.is_empty() || arguments.iter().any(|wanted| wanted == format) {
            let (folder, native) = (tempfile::tempdir()?, tempfile::NamedTempFile::new()?);
            write(folder.path(), megabytes)?;
            measure(format, folder.path(), native.path())?;
        }
    }
    Ok(())
}

fn measure(format: &str, folder: &Path, native: &Path) -> Outcome<()> {
    let files: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Outcome<_>>()?;
    let bytes: u64 = files.iter().map(|file| Ok(fs::metadata(file)?.len())).sum::<Outcome<_>>()?;
    let workload = load(folder, &LoadOptions::default())?;
    save(&workload, fs::File::create(native)?)?;
    let per_op = bytes_per_op(workload);

    let this = std::env::current_exe()?;
    let mut best = [f64::INFINITY; 3];
    for _ in 0..3 {
        let times = [
            seconds(Command::new("wc").env("LC_ALL", "C").arg("-w").args(&files))?,
            seconds(Command::new(&this).arg("--inspect").arg(folder))?,
            seconds(Command::new(&this).arg("--load").arg(native))?,
        ];
        best = [0, 1, 2].map(|at| best[at].min(times[at]));
    }
    let [count, inspect, native] = best;
    println!(
        "{format:8}{:6}{count:9.2}{inspect:11.2}{:9.2}{native:10.3}{:18.1}{per_op:12.1}",
        bytes / 1_000_000,
        inspect / count,
        inspect / native,
    );
    Ok(())
}

fn seconds(command: &mut Command) -> Outcome<f64> {
    let spent = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN);
        usage.map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
    };
    let before = spent()?;
    if !command.stdout(Stdio::null()).status()?.success() {
        return Err(format!("{command:?} failed").into());
    }
    Ok((spent()? - before) as f64 / 1e6)
}

fn bytes_per_op(workload: Workload) -> f64 {
    fn held<T>(items: &Vec<T>) -> usize {
        items.capacity() * size_of::<T>()
    }
    let (mut ops, mut bytes) = (0, size_of_val(workload.collectives()));
    bytes += workload.origin().tags.iter().map(held).sum::<usize>();
    for program in workload.programs() {
        ops += program.ops.len();
        bytes += held(&program.ops);
        bytes += program.graph.as_ref().map_or(0, Graph::footprint);
    }
    bytes as f64 / ops as f64
}
