//! Tracewind against other simulators.

use std::fs;
use std::io::ErrorKind;
use std::process::Command;

use serde_json::Value;

use crate::Outcome;
use crate::process::{back_to_back, geometric_mean, once, run, traces, tracewind, uniform};

/// The same machine and load for 1,000 cycles, with packets of one phit, which is CAMINOS at its quickest.
const CAMINOS_RUN: &str = "Configuration {
    topology: Dragonfly { servers_per_router: 4, global_ports_per_router: 4 },
    link_classes: [LinkClass { delay: 10 }, LinkClass { delay: 100 }, LinkClass { delay: 1 }],
    routing: WeighedShortest { class_weight: [1, 100] },
    router: Basic {
        virtual_channels: 4, buffer_size: 256, output_buffer_size: 32, flit_size: 1, delay: 0,
        virtual_channel_policies: [EnforceFlowControl, Hops, Random],
        bubble: false, intransit_priority: false, allow_request_busy_port: true, output_prioritize_lowest_label: false,
    },
    traffic: HomogeneousTraffic { pattern: Uniform, servers: 1056, load: 0.5, message_size: 1 },
    maximum_packet_size: 1, warmup: 500, measured: 500, random_seed: 1,
}";

/// It makes 528,000 packets, of which some 495,000 have crossed their 3.70 routers when it stops.
const CAMINOS_HOPS: f64 = 495_000.0 * 3.70;

/// 1,056 hosts as a Dragonfly, in SimGrid's terms.
const SIMGRID_PLATFORM: &str = r#"<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="dragonfly" topology="DRAGONFLY" topo_parameters="11,4;2,1;12,1;4" sharing_policy="SPLITDUPLEX"
           prefix="node" suffix="" radical="0-1055" speed="1Gf" bw="12.5GBps" lat="100ns"/>
</platform>"#;

fn is_installed(program: &str, how: &str) -> bool {
    let missing = Command::new(program)
        .arg("--help")
        .output()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound);
    if missing {
        println!("skipped: `{program}` is not on the PATH; {how}");
    }
    !missing
}

pub(crate) fn caminos() -> Outcome {
    if !is_installed("caminos", "run `cargo install caminos --version 0.6.3 --locked`") {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("dragonfly.cfg"), CAMINOS_RUN)?;
    let mut peer = Command::new("caminos");
    peer.current_dir(&folder).args(["dragonfly.cfg", "--results=out"]);
    let replay = |messages| run(&format!("gen:uniform,ranks=1056,{messages} routing=minimal"));
    let [mut peer, open_loop, packets, messages, long] = back_to_back([
        peer,
        uniform(0.5, 1056, 1000, "routing=minimal"),
        replay("bytes=4KiB,messages=500,gap=260ns"),
        replay("bytes=16KiB,messages=200,gap=2242ns"),
        replay("bytes=64KiB,messages=50,gap=10168ns"),
    ])?;
    peer.hops = CAMINOS_HOPS;
    for (name, cost) in [
        ("CAMINOS 0.6.3", peer),
        ("the same open-loop traffic", open_loop),
        ("an MPI replay at half load, messages of 16 packets", long),
        ("the same, messages of four packets", messages),
        ("the same, messages of one packet", packets),
    ] {
        println!(
            "{:6.2} M hops/s  {:5.1} x  {:4.0} MiB  {name}",
            cost.rate(),
            cost.rate() / peer.rate(),
            cost.mebibytes
        );
    }
    Ok(())
}

/// Replays every SimGrid trace of 64 ranks or more.
pub(crate) fn simgrid() -> Outcome {
    if !is_installed("smpirun", "install SimGrid (Debian's libsimgrid-dev)") {
        return Ok(());
    }
    let mut ratios = Vec::new();
    for archive in traces()?.iter().filter(|path| path.to_string_lossy().ends_with(".tar.zst")) {
        // A process starts with its parent's peak of memory, so this one loads no trace itself.
        let facts = tracewind("inspect --json").arg(archive).output()?.stdout;
        let facts: Value = serde_json::from_slice(&facts).unwrap_or_default();
        let ranks = facts["ranks"].as_u64().unwrap_or(0);
        if facts["format"] != "simgrid" || ranks < 64 {
            continue;
        }
        let folder = tempfile::tempdir()?;
        once(
            Command::new("tar")
                .args(["--strip-components=1", "-xf"])
                .arg(archive)
                .arg("-C")
                .arg(folder.path()),
        )?;
        fs::write(folder.path().join("platform.xml"), SIMGRID_PLATFORM)?;
        fs::write(
            folder.path().join("hosts"),
            (0..ranks).map(|host| format!("node{host}\n")).collect::<String>(),
        )?;
        // It keeps every rank's file open.
        let script = format!(
            "ulimit -n 8192; exec smpirun -np {ranks} -platform platform.xml -hostfile hosts -replay index.txt -no-privatize \
             --cfg=network/model:CM02 --cfg=network/crosstraffic:0 --cfg=network/TCP-gamma:0 --cfg=smpi/host-speed:1Gf"
        );
        let name = archive.file_name().unwrap_or_default().display();
        let mut peer = Command::new("sh");
        peer.current_dir(&folder).args(["-c", &script]);
        if once(&mut peer).is_err() {
            println!("SimGrid does not replay {name}");
            continue;
        }
        let mut own = tracewind("run topology.nodes_per_router=4 --json --threads 1");
        own.arg(folder.path().join("index.txt"));
        let [peer, own] = back_to_back([peer, own])?;
        println!(
            "SimGrid {:6.2} s  Tracewind {:6.3} s  {:6.1} x  {:5.2} M messages/s  {name}",
            peer.cpu,
            own.cpu,
            peer.cpu / own.cpu,
            own.messages / own.cpu / 1e6
        );
        ratios.push(peer.cpu / own.cpu);
    }
    println!("geometric mean {:.1} x", geometric_mean(&ratios));
    Ok(())
}
