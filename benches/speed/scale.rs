//! Hard shapes of workload, large machines, threads and many runs.

use std::fmt::Write;

use crate::Outcome;
use crate::process::{back_to_back, both_ways, library, once, run, tracewind, uniform};

pub(crate) fn shapes() -> Outcome {
    [
        // Mostly idle, on a small machine and on a large one.
        "gen:allreduce,ranks=16,bytes=8,compute=1ms,iterations=20000",
        "gen:allreduce,ranks=16,bytes=8,compute=1ms,iterations=20000 topology.nodes_per_router=8",
        "gen:random-access,ranks=1024,updates=2000",
        "gen:shift,ranks=4,bytes=10GB",
        "gen:incast,ranks=1056,bytes=4MB",
        "gen:shift,ranks=1056,by=128 routing=valiant",
        "gen:stencil,dims=16x16x16,iterations=4 machine=hyperx",
        "gen:alltoall,ranks=4096,bytes=1KiB",
    ]
    .into_iter()
    .try_for_each(both_ways)
}

pub(crate) fn sizes() -> Outcome {
    let [small, large] = back_to_back([
        uniform(0.5, 1056, 1000, "routing=minimal"),
        uniform(0.5, 16_512, 64, "routing=minimal"),
    ])?;
    println!(
        "16,512 nodes: {:.1} M hops/s, {:.2} of the rate on 1,056, in {:.0} MiB",
        large.rate(),
        large.rate() / small.rate(),
        large.mebibytes
    );
    let [start, tiny, help] = back_to_back([
        run("gen:shift,ranks=16512,bytes=0"),
        run("gen:shift,ranks=4,bytes=8"),
        tracewind("--help"),
    ])?;
    println!("an empty message from each of 16,512 nodes: {:.3} s", start.wall);
    println!("a tiny run: {:.1} ms; --help: {:.1} ms", tiny.wall * 1e3, help.wall * 1e3);

    let halo =
        |iterations| run(&format!("gen:stencil,dims=8x8x8,bytes=30kB,iterations={iterations}"));
    let [short, long] = back_to_back([halo(10), halo(100)])?;
    println!(
        "ten times the trace: {:.1} x the time; {:.0} MiB, then {:.0}",
        long.cpu / short.cpu,
        short.mebibytes,
        long.mebibytes
    );

    let huge = once(&mut run("gen:stencil,dims=64x64x64,bytes=100kB"))?;
    println!(
        "a halo exchange on 262,656 nodes: {:.0} s, {:.1} M hops/s, {:.0} MiB",
        huge.cpu,
        huge.rate(),
        huge.mebibytes
    );
    Ok(())
}

/// 4,000 switches of 4 hosts, each linked to others that a hash picks, from the file to the end of one exchange.
pub(crate) fn graphs() -> Outcome {
    const SWITCHES: u64 = 4000;
    let file = tempfile::NamedTempFile::new()?;
    for degree in [8, 32, 60] {
        let mut edges = String::new();
        for link in 0..SWITCHES * degree / 2 {
            let (own, hash) = (link % SWITCHES, xxhash_rust::xxh3::xxh3_64(&link.to_le_bytes()));
            writeln!(edges, "s{own} s{}", (own + 1 + hash % (SWITCHES - 1)) % SWITCHES)?;
        }
        (0..4 * SWITCHES).try_for_each(|host| writeln!(edges, "h{host} s{}", host / 4))?;
        std::fs::write(&file, edges)?;
        for routing in ["adaptive", "shortest", "up-down"] {
            let path = file.path().display();
            let cost = once(&mut run(&format!(
                "gen:shift,ranks=16000,by=777,bytes=8 machine={path} routing={routing}"
            )))?;
            println!(
                "{:5.2} s  {:4.0} MiB  {degree} links on a switch, {routing}",
                cost.cpu, cost.mebibytes
            );
        }
    }
    Ok(())
}

pub(crate) fn threads() -> Outcome {
    for workload in [
        "gen:stencil,dims=32x32x16,bytes=100kB,iterations=4 placement=random",
        "gen:alltoall,ranks=1056,bytes=8KiB",
        // Sparse at first, and then dense.
        "gen:allreduce,ranks=16,bytes=8,iterations=2000 --job gen:alltoall,ranks=1024,bytes=8KiB@start=20ms",
        "gen:incast,ranks=1056,bytes=4MB",
        "traces/mg-A-64.tar.zst",
    ] {
        let [one, two] = back_to_back(
            [1, 2].map(|threads| tracewind(&format!("run {workload} --json --threads {threads}"))),
        )?;
        println!(
            "one thread {:6.3} s  two {:6.3} s  {:4.2} x  {workload}",
            one.wall,
            two.wall,
            one.wall / two.wall
        );
    }
    Ok(())
}

pub(crate) fn studies() -> Outcome {
    const WORKLOAD: &str = "gen:alltoall,ranks=64,bytes=16KiB";
    let folder = tempfile::tempdir()?;
    let study = |threads| {
        let mut command = tracewind(&format!(
            "compare {WORKLOAD} --seeds 1000 --threads {threads} --force --out"
        ));
        command.arg(folder.path().join("results"));
        command
    };
    let [alone, one, two] =
        back_to_back([library(&format!("{WORKLOAD} seeds=1000"))?, study(1), study(2)])?;
    println!(
        "1,000 replays alone: {:.2} s; as a study with its tables: {:.2} s, {:.2} x",
        alone.cpu,
        one.cpu,
        one.cpu / alone.cpu
    );
    println!("two cores: {:.2} x as fast as one", one.wall / two.wall);
    Ok(())
}
