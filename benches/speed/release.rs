//! This build against release 0.1.0, whose command `RELEASE` names.

use std::ffi::OsStr;

use crate::Outcome;
use crate::process::{Cost, back_to_back, geometric_mean, once, other_build, traces, tracewind};

/// The settings under which this build simulates what that release does by default.
const SAME_MODEL: &str = "mpi.library=textbook node.memory.bandwidth=400Gb/s \
                          node.memory.rank_bandwidth=inf node.stripe_above=none \
                          node.sum_bandwidth=inf node.copy_bandwidth=inf";

const GENERATED: [&str; 5] = [
    "gen:uniform,ranks=1056,bytes=64KiB,messages=50,gap=10168ns routing=minimal",
    "gen:incast,ranks=1056,bytes=1MiB routing=minimal",
    "gen:shift,ranks=1056,by=128,bytes=1MiB routing=minimal",
    "gen:shift,ranks=1056,by=128,bytes=1MiB routing=ugal",
    "gen:alltoall,ranks=1024,bytes=32KiB routing=ugal collective.alltoall=linear",
];

pub(crate) fn compare() -> Outcome {
    let Some(release) = std::env::var_os("RELEASE") else {
        println!("skipped: set RELEASE to the path of release 0.1.0's command");
        return Ok(());
    };
    let folder = tempfile::tempdir()?;
    let native = folder.path().join("trace.tw");
    let (mut as_given, mut from_native) = (Vec::new(), Vec::new());
    for trace in traces()? {
        let mut convert = other_build(&release, "convert --force");
        if once(convert.arg(&trace).arg(&native)).is_err() {
            continue;
        }
        let name = trace.file_name().unwrap_or_default().display();
        let costs = both(&release, native.as_ref(), "routing=ugal")?;
        from_native.push(print(costs, &format!("{name}, native")));
        let is_native = trace.to_string_lossy().trim_end_matches(".zst").ends_with(".tw");
        if !is_native && once(tracewind("inspect").arg(&trace)).is_ok() {
            let costs = both(&release, trace.as_ref(), "routing=ugal")?;
            as_given.push(print(costs, &name.to_string()));
        }
    }
    println!(
        "geometric means: {:.2} x from native files, {:.2} x from the others",
        geometric_mean(&from_native),
        geometric_mean(&as_given)
    );
    // 0.1.0 has no Ethernet, so the same permutation without acknowledgements stands for it.
    let words = "run gen:shift,ranks=1024,bytes=2MB --machine fat-tree --placement random --json --threads 1 \
                 topology.down=8x8x16 link.latency=1us switch.latency=0 packet.header=64B";
    let ethernet =
        "routing=spray congestion=nscc switch.flow_control=trim switch.store_and_forward=true";
    let commands = [
        other_build(&release, &format!("{words} routing=random")),
        tracewind(&format!("{words} {ethernet}")),
    ];
    print(back_to_back(commands)?, "a permutation under nscc, against random");
    for case in GENERATED {
        let (workload, settings) = case.split_once(' ').ok_or("no settings")?;
        print(both(&release, workload.as_ref(), settings)?, case);
    }
    Ok(())
}

fn both(release: &OsStr, workload: &OsStr, settings: &str) -> Outcome<[Cost; 2]> {
    let words = format!("run {settings} --json --threads 1");
    let mut commands = [other_build(release, &words), tracewind(&format!("{words} {SAME_MODEL}"))];
    for command in &mut commands {
        command.arg(workload);
    }
    back_to_back(commands)
}

/// Returns how many times as quick this build is.
fn print([old, new]: [Cost; 2], name: &str) -> f64 {
    println!(
        "{:7.3} s {:4.0} MiB, now {:7.3} s {:4.0} MiB  {:4.2} x  {:5.2} M messages/s  result {:+.3}%  {name}",
        old.cpu,
        old.mebibytes,
        new.cpu,
        new.mebibytes,
        old.cpu / new.cpu,
        new.messages / new.cpu / 1e6,
        (new.completion_ns / old.completion_ns - 1.0) * 100.0
    );
    old.cpu / new.cpu
}
