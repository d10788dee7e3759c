//! The fast model against the packet model: its error, and how much quicker it is.

use crate::Outcome;
use crate::process::{Cost, back_to_back, geometric_mean, once, run, traces};

const VICTIM: &str =
    "gen:shift,ranks=16,bytes=256MiB --background gen:incast,ranks=24,bytes=1GiB placement=random";

/// A name, the workload, the family and the routings.
const CASES: &[(&str, &str, &str, &[&str])] = &[
    ("Shift, 1,024 × 1 MiB", "gen:shift,ranks=1024,by=32,bytes=1MiB", "fat-tree", &["d-mod-k"]),
    (
        "Shift, 342 × 32 MiB",
        "gen:shift,ranks=342,by=18,bytes=32MiB",
        "dragonfly",
        &["minimal", "valiant", "adaptive"],
    ),
    ("Shift, 20 × 1 GiB", "gen:shift,ranks=20,by=8,bytes=1GiB", "dragonfly", &["adaptive", "ugal"]),
    ("Shift, 27 × 1 GiB", "gen:shift,ranks=27,by=3,bytes=1GiB", "hyperx", &["dor", "omniwar"]),
    (
        "Random pairs, 128 × 256 MiB",
        "gen:shift,ranks=128,bytes=256MiB placement=random",
        "fat-tree",
        &["d-mod-k", "most-credits"],
    ),
    ("Random targets, 256 × 64 MiB", "gen:uniform,ranks=256,bytes=64MiB", "hyperx", &["dimwar"]),
    ("Victim of 16 × 256 MiB beside an incast", VICTIM, "dragonfly", &["minimal", "adaptive"]),
    ("Allreduce, 32 × 1 GiB", "gen:allreduce,ranks=32,bytes=1GiB", "fat-tree", &["d-mod-k"]),
    ("Allreduce, 32 × 1 GiB", "gen:allreduce,ranks=32,bytes=1GiB", "dragonfly", &["adaptive"]),
    ("All-to-all, 48 × 8 MiB a pair", "gen:alltoall,ranks=48,bytes=8MiB", "dragonfly", &["ugal"]),
    ("Stencil, 64 × 512 MiB", "gen:stencil,dims=4x4x4,bytes=512MiB", "hyperx", &["omniwar"]),
];

/// These do not count towards the mean.
const FURTHER_CASES: &[&str] = &[
    "gen:allreduce,ranks=16,bytes=256MiB machine=fat-tree mpi.library=nccl",
    "traces/ft-A-64.tar.zst machine=aries-like",
    "traces/cg-A-16.tar.zst machine=aries-like",
    "traces/mg-A-64.tar.zst machine=aries-like",
    "traces/mg-A-64.tar.zst machine=aries-like compute.scale=0.1",
];

/// By packets it would take hours.
const WHOLE_MACHINE: &str = "gen:allreduce,ranks=9472,bytes=1GiB machine=slingshot-like model=fast";

/// Any VEF file among the `TRACES` is a further case.
pub(crate) fn against_packets() -> Outcome {
    let recordings =
        traces()?.into_iter().filter(|path| path.extension().is_some_and(|it| it == "vef"));
    let recordings: Vec<_> = recordings.map(|path| path.display().to_string()).collect();
    let recorded = recordings.iter().map(|path| (&**path, &**path, "dragonfly", &["adaptive"][..]));
    println!(
        "| Case | Machine | Routing | `packet` | Error of `fast` | Times as quick | With `fast.rough_share=1` | Times as quick |"
    );
    let mut all = [Vec::new(), Vec::new()];
    for (name, workload, machine, routings) in CASES.iter().copied().chain(recorded) {
        for routing in routings {
            let case = format!("{workload} machine={machine} routing={routing}");
            let both = compare(&format!("{name} | {machine} | `{routing}`"), &case)?;
            all.iter_mut().zip(both).for_each(|(all, figures)| all.push(figures));
        }
    }
    for figures in all {
        let (mut errors, ratios): (Vec<_>, Vec<_>) =
            figures.into_iter().map(|(error, ratio)| (error.abs(), ratio)).unzip();
        errors.sort_by(f64::total_cmp);
        println!(
            "median error {:.1}%, worst {:.1}%, {:.1} times as quick",
            errors[errors.len() / 2],
            errors[errors.len() - 1],
            geometric_mean(&ratios)
        );
    }
    for case in FURTHER_CASES {
        compare(case, case)?;
    }
    let Cost { cpu, mebibytes, .. } = once(&mut run(WHOLE_MACHINE))?;
    println!("{WHOLE_MACHINE}: {cpu:.1} s, {mebibytes:.0} MiB");
    Ok(())
}

/// Prints a row, and returns the error in percent and the gain: by default, and with rough rates throughout.
fn compare(name: &str, case: &str) -> Outcome<[(f64, f64); 2]> {
    let packet = once(&mut run(case))?;
    let fast = ["", "fast.rough_share=1"].map(|words| run(&format!("{case} model=fast {words}")));
    let figures = back_to_back(fast)?.map(|fast| {
        (100.0 * (fast.completion_ns / packet.completion_ns - 1.0), packet.cpu / fast.cpu)
    });
    let cells = figures.map(|(error, ratio)| format!("{error:+.1}% | {ratio:.1}")).join(" | ");
    println!("| {name} | {:.2} ms | {cells} |", packet.completion_ns / 1e6);
    Ok(figures)
}
