//! What is documented of each system. All else is fitted to its point-to-point rows, or is a default.

use std::collections::BTreeMap;

use tracewind_calibration::{Benchmark, Distance, Fit, Measurements, Setup, Table, fit};
use tracewind_sim::Settings;
use tracewind_workload::{Bytes, Time};

use crate::Outcome;
use crate::records::Record;

pub(crate) struct System {
    pub(crate) name: &'static str,
    pub(crate) file: &'static str,
    /// A file with more rows to predict.
    pub(crate) further: Option<&'static str>,
    /// Settings as `key=value` words. A node's memory has a third of its peak rate.
    hardware: &'static [&'static str],
    /// Whether jobs get nodes from all over a Dragonfly.
    pub(crate) is_scattered: bool,
}

/// It stands for a non-blocking fat-tree too, where the places of the nodes are unknown.
const ONE_SWITCH: &str = "topology.kind=fat-tree topology.down=64";
const OPEN_MPI: &str = "mpi.library=openmpi";
const CSD3: &str = "mpi.library=openmpi-3 node.memory.bandwidth=94GB/s";
const SLINGSHOT: &str = "mpi.library=cray link.bandwidth=200Gb/s link.latency=10ns link.global.latency=150ns \
                         switch.latency=350ns packet.payload=2KiB packet.header=60B congestion=pairwise";
/// Its NIC takes up to 192 B with the command. A longer send ends on its acknowledgement.
const SLINGSHOT_11: &str = "topology.nodes_per_router=4 topology.routers_per_group=32 \
                            topology.global_links_per_router=15 topology.groups=24 node.nics=4 \
                            mpi.inject_limit=192B";
const ARCHER2: &str = "topology.nodes_per_router=8 topology.routers_per_group=16 \
                       topology.global_links_per_router=12 topology.groups=46 node.nics=2 \
                       link.node.bandwidth=100Gb/s node.memory.bandwidth=137GB/s";
const ARIES: &str = "topology.nodes_per_router=64 topology.routers_per_group=1 \
                     topology.global_links_per_router=0 topology.groups=1";
/// The ping-pongs of its collectives' service level show that a node's ranks all use one of its two cards.
const LEONARDO: &str = "topology.kind=dragonfly-plus topology.nodes_per_router=20 \
                        topology.leaves_per_group=9 topology.spines_per_group=18 \
                        topology.global_links_per_router=18 topology.groups=19 link.bandwidth=200Gb/s \
                        link.latency=10ns link.global.latency=150ns switch.latency=130ns \
                        node.memory.bandwidth=68GB/s";

const fn system(
    name: &'static str,
    file: &'static str,
    hardware: &'static [&'static str],
) -> System {
    System { name, file, further: None, hardware, is_scattered: false }
}

const fn scattered(system: System) -> System {
    System { is_scattered: true, ..system }
}

pub(crate) const SYSTEMS: [System; 10] = [
    system("CSD3, InfiniBand", "csd3-ib", &[ONE_SWITCH, CSD3]),
    system("CSD3, RoCE", "csd3-roce", &[ONE_SWITCH, CSD3]),
    system("DEEP-EST", "deep-est", &[ONE_SWITCH, OPEN_MPI]),
    system("Azure HC44", "azure-hc44", &[ONE_SWITCH]),
    system("Piz Daint", "daint", &[ARIES]),
    system("MareNostrum 5", "marenostrum5", &[ONE_SWITCH, OPEN_MPI]),
    scattered(system("ARCHER2", "archer2", &[SLINGSHOT, ARCHER2])),
    scattered(system(
        "LUMI",
        "lumi-2024",
        &[SLINGSHOT, SLINGSHOT_11, "node.memory.bandwidth=68GB/s"],
    )),
    scattered(system(
        "Alps",
        "alps-2024",
        &[SLINGSHOT, SLINGSHOT_11, "node.memory.bandwidth=680GB/s"],
    )),
    scattered(System {
        further: Some("leonardo"),
        ..system("Leonardo", "leonardo-2024", &[LEONARDO, OPEN_MPI])
    }),
];

impl System {
    pub(crate) fn hardware(&self) -> Outcome<Settings> {
        let mut settings = Settings::default();
        let words = self.hardware.iter().flat_map(|words| words.split_whitespace());
        for (key, value) in words.filter_map(|word| word.split_once('=')) {
            settings.set(key, value)?;
        }
        Ok(settings)
    }

    /// Whether the machine is fitted to this row.
    pub(crate) fn fits(&self, record: &Record) -> bool {
        let is_stand_in = record.benchmark == "allgather" && record.variant == "ring";
        is_stand_in || record.kind() == Some(Benchmark::PingPong) || record.benchmark == "osu_bw"
    }

    /// Collectives on one node say nothing of a network, and nor does a ring that stays mostly within nodes.
    /// Piz Daint's second run was more disturbed still than its first.
    pub(crate) fn predicts(&self, record: &Record) -> bool {
        record.nodes > 1 && record.kind() != Some(Benchmark::Ring) && record.variant != "run2"
    }

    pub(crate) fn fit(&self, records: &[&Record]) -> Outcome<Fit> {
        let (hardware, mut tables) = (self.hardware()?, BTreeMap::new());
        let copying: tracewind_workload::Bandwidth =
            hardware.get("node.copy_bandwidth")?.parse()?;
        for record in records {
            let (bytes, time) =
                (Bytes(record.bytes), Time::from_ns(1000).scaled(record.microseconds()));
            let (benchmark, time) = match record.kind() {
                // MareNostrum has no ping-pong. A step of its ring allgather stands in.
                Some(Benchmark::Collective(_)) | None => {
                    let steps = f64::from(record.ranks() - 1);
                    (Benchmark::PingPong, (time - copying.time_for(bytes)).scaled(1.0 / steps))
                }
                Some(benchmark) => (benchmark, time),
            };
            let distance = record.distance().or(Some(Distance::Switch));
            let table = tables.entry((benchmark, &record.variant)).or_insert_with(|| Table {
                source: self.file.to_owned(),
                benchmark,
                ranks: Some(2),
                setup: Setup { distance, ..Setup::default() },
                times: BTreeMap::new(),
            });
            table.times.insert(bytes, time);
        }
        let mut measurements = Measurements::default();
        measurements.tables.extend(tables.into_values());
        Ok(fit(&measurements, &hardware, &[])?)
    }
}
