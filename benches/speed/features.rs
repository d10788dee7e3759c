//! What each routing, policy, algorithm and output costs.

use std::fmt::Write;

use tracewind::sim::{Congestion, Family, Queueing, routings as all_routings};
use tracewind::workload::{Algorithms, CollectiveKind};

use crate::Outcome;
use crate::process::{back_to_back, both_ways, run, tracewind, uniform};

/// In three dimensions, Valiant routing on 1,000 routers would be saturated at a load of 0.4.
const TORUS: &str = "torus topology.dimensions=4";

/// Uniform traffic at a load that Valiant routing can still carry, against Dragonfly `minimal` with default settings.
fn against_minimal(settings: &str) -> Outcome {
    // Reading tables takes as long as a short run.
    let microseconds = if settings.contains("topology.tables") { 2500 } else { 250 };
    let nodes = if settings.contains("machine=") { 1000 } else { 1056 };
    let [minimal, own] = back_to_back([
        uniform(0.4, 1056, microseconds, "routing=minimal"),
        uniform(0.4, nodes, microseconds, settings),
    ])?;
    println!(
        "{:5.1} M hops/s  {:4.2} of minimal  {:4.0} MiB  {settings}",
        own.rate(),
        own.rate() / minimal.rate(),
        own.mebibytes
    );
    Ok(())
}

pub(crate) fn routings() -> Outcome {
    all_routings().try_for_each(|routing| match routing.family {
        Family::Dragonfly => against_minimal(&format!("routing={}", routing.name)),
        Family::Torus => against_minimal(&format!("machine={TORUS} routing={}", routing.name)),
        // Any machine is a graph.
        Family::Graph if routing.name == "table" => by_table(),
        Family::Graph => against_minimal(&format!("machine=fat-tree routing={}", routing.name)),
        family => against_minimal(&format!("machine={family} routing={}", routing.name)),
    })?;
    ["dragonfly", "fat-tree", "hyperx", TORUS].iter().try_for_each(|machine| {
        against_minimal(&format!("machine={machine} link.failed.share=0.02"))
    })
}

/// 32 leaves of 32 hosts below 32 spines, with the tables of D-mod-K.
fn by_table() -> Outcome {
    let (mut ports, mut tables) = (String::new(), String::new());
    for (leaf, other) in (0..32).flat_map(|leaf| (0..32).map(move |other| (leaf, other))) {
        let host = 1 + 32 * leaf + other;
        let down = (format!("SW 0 {} 0xa{leaf:02}", other + 1), format!("CA {host} 1 0xc{host}"));
        let up = (
            format!("SW 0 {} 0xa{leaf:02}", other + 33),
            format!("SW 0 {} 0xb{other:02}", leaf + 1),
        );
        for (a, b) in [down, up] {
            writeln!(ports, "{a} 4x EDR - {b} ( '' - '' )\n{b} 4x EDR - {a} ( '' - '' )")?;
        }
    }
    for (level, switch) in
        ['a', 'b'].into_iter().flat_map(|it| (0..32).map(move |switch| (it, switch)))
    {
        writeln!(tables, "Unicast lids [0-1024] of switch Lid 0 guid 0x{level}{switch:02}")?;
        for host in 0..1024 {
            let port = match level {
                'a' if host / 32 == switch => host % 32,
                'a' => 32 + host % 32,
                _ => host / 32,
            };
            writeln!(tables, "{:#06x} {}", host + 1, port + 1)?;
        }
    }
    let folder = tempfile::tempdir()?;
    let paths = ["ports", "tables"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], ports)?;
    std::fs::write(&paths[1], tables)?;
    let [ports, tables] = paths.map(|path| path.display().to_string());
    against_minimal(&format!("routing=table machine={ports} topology.tables={tables}"))
}

pub(crate) fn policies() -> Outcome {
    let schemes = Queueing::ALL.iter().map(|scheme| format!("queueing={scheme}"));
    let others = [
        "congestion=ecn",
        "queueing=dbbm congestion=ecn",
        "switch.voq=false",
        "switch.arbitration=oldest-first",
    ];
    schemes
        .chain(others.map(str::to_owned))
        .try_for_each(|policy| against_minimal(&format!("routing=minimal {policy}")))?;
    for congestion in Congestion::ALL {
        both_ways(&format!(
            "gen:upc-alltoall,ranks=1024 machine=manycore congestion={congestion}"
        ))?;
    }
    ["model=packet", "model=ideal", "model=ideal ideal.latency=1us ideal.bandwidth=100Gb/s"]
        .iter()
        .try_for_each(|model| both_ways(&format!("traces/mg-A-64.tar.zst {model}")))
}

pub(crate) fn collectives() -> Outcome {
    for (kind, sizes) in [
        (
            CollectiveKind::Allreduce,
            ["ranks=30,bytes=8,iterations=1000", "ranks=1000,bytes=256KiB"],
        ),
        (CollectiveKind::Alltoall, ["ranks=30,bytes=8,iterations=500", "ranks=700,bytes=1KiB"]),
    ] {
        for (algorithm, size) in
            Algorithms::names(kind).flat_map(|name| sizes.map(|size| (name, size)))
        {
            both_ways(&format!("gen:{kind},{size} collective.{kind}={algorithm}"))?;
        }
    }
    Ok(())
}

pub(crate) fn statistics() -> Outcome {
    let folder = tempfile::tempdir()?;
    for workload in
        ["gen:uniform,ranks=1056,bytes=16KiB,messages=200,gap=2242ns", "traces/mg-A-64.tar.zst"]
    {
        let saving = |options: &str| {
            let mut command =
                tracewind(&format!("run {workload} --json --threads 1 --force {options} --out"));
            command.arg(folder.path().join("results"));
            command
        };
        let costs = back_to_back([
            run(&format!("{workload} statistics.load=false statistics.critical_path=false")),
            run(&format!("{workload} statistics.critical_path=false")),
            run(workload),
            saving(""),
            saving("--report"),
            saving("--messages"),
        ])?;
        println!("{workload}");
        let names = [
            "no statistics",
            "load and latency",
            "and the critical path (the default)",
            "and Parquet",
            "and the report",
            "Parquet with every message",
        ];
        for (name, cost) in names.iter().zip(costs) {
            println!("  {:6.3} s  {:4.2} x  {name}", cost.cpu, cost.cpu / costs[0].cpu);
        }
    }
    Ok(())
}
