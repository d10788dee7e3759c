//! Works out where each table was measured, and merges the runs of one experiment.

use std::collections::BTreeMap;

use tracewind_workload::{Bytes, Time};

use crate::{Benchmark, Distance, Experiment, Measurements, Setup, Table, median};

/// Up to this size a message's time is latency.
pub(crate) const SHORT: Bytes = Bytes(64);
/// No network has a ping-pong as quick as this.
const QUICKEST_NETWORK: Time = Time::from_ns(750);
/// Ping-pongs whose latencies differ by less than this factor are runs at one distance.
const SAME_DISTANCE: f64 = 1.1;
/// Runs that differ by more than this factor are remarked on.
const DISAGREEING: f64 = 1.5;
/// A ping-pong's first row that is slower than the next by this factor includes the time to connect.
const COLD_START: f64 = 2.0;

/// All runs of one experiment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series {
    pub(crate) sources: Vec<String>,
    /// The median at each size, in picoseconds. There is at least one.
    pub(crate) times: BTreeMap<Bytes, f64>,
}

impl Series {
    pub(crate) fn points(&self) -> impl DoubleEndedIterator<Item = (Bytes, f64)> + Clone {
        self.times.iter().map(|(&size, &time)| (size, time))
    }

    pub(crate) fn smallest(&self) -> (Bytes, f64) {
        self.points().next().unwrap_or_default()
    }

    pub(crate) fn largest(&self) -> (Bytes, f64) {
        self.points().next_back().unwrap_or_default()
    }

    /// The time of the largest size up to `size`, or else of the smallest.
    pub(crate) fn up_to(&self, size: Bytes) -> f64 {
        self.times.range(..=size).next_back().map_or(self.smallest().1, |(_, &time)| time)
    }
}

pub(crate) type Survey = BTreeMap<Experiment, Series>;

/// `node_ranks` is that of the machine, which holds for a table that does not say otherwise, and `step` the least that a further distance adds there.
pub(crate) fn survey(
    measured: &Measurements,
    node_ranks: u32,
    step: Time,
    has_gpus: bool,
    remarks: &mut Vec<String>,
) -> Survey {
    let mut tables: Vec<_> = measured.tables.iter().filter(|it| !it.times.is_empty()).collect();
    for table @ Table { source, benchmark, .. } in &measured.on_gpus {
        if has_gpus && stated_distance(table) == Some(Distance::Node) {
            tables.push(table);
            continue;
        }
        let is_needed = measured.tables.iter().all(|it| it.benchmark != *benchmark);
        let verdict = if is_needed { "is taken for the hosts'" } else { "is left out" };
        remarks.push(format!("{source}: the {benchmark} of buffers on a GPU {verdict}"));
        tables.extend(is_needed.then_some(table));
    }
    // IMB-P2P's ping-pong has many pairs at once.
    let is_of_one_pair = |it: &&Table| it.benchmark == Benchmark::PingPong && it.ranks <= Some(2);
    let (ping_pongs, others) = tables.into_iter().partition(is_of_one_pair);
    let ping_pongs = place_ping_pongs(ping_pongs, step, remarks);
    let mut runs = BTreeMap::<Experiment, Vec<&Table>>::new();
    for &(table, distance) in &ping_pongs {
        runs.entry(Experiment::pair(table.benchmark, distance)).or_default().push(table);
    }
    let others: Vec<&Table> = others;
    for table in others {
        match place(table, &ping_pongs, node_ranks) {
            Ok(experiment) => runs.entry(experiment).or_default().push(table),
            Err(cause) => {
                remarks.push(format!(
                    "{}: the {} is left out: {cause}",
                    table.source, table.benchmark
                ));
            }
        }
    }
    if has_gpus {
        leave_out_host_memory(&mut runs, &measured.on_gpus, remarks);
    }
    let disagreements =
        runs.iter().filter_map(|(experiment, tables)| disagreement(experiment, tables));
    remarks.extend(
        disagreements.map(|it| it + "; if they ran in different places, say so with @distance"),
    );
    remarks.dedup();
    let mut survey: Survey =
        runs.into_iter().map(|(experiment, tables)| (experiment, merge(&tables))).collect();
    let ping_pongs = survey.iter_mut().filter(|it| it.0.benchmark == Benchmark::PingPong);
    remarks.extend(ping_pongs.filter_map(|(_, series)| drop_cold_start(series)));
    survey
}

/// The ranks of a GPU node reach each other over the GPUs' fabric, of which buffers on the host tell nothing.
fn leave_out_host_memory(
    runs: &mut BTreeMap<Experiment, Vec<&Table>>,
    on_gpus: &[Table],
    remarks: &mut Vec<String>,
) {
    for (experiment, tables) in runs.iter_mut().filter(|it| it.0.distance == Distance::Node) {
        for Table { source, .. } in tables.extract_if(.., |table| !on_gpus.contains(table)) {
            remarks.push(format!(
                "{source}: the {experiment} is left out, since its buffers were on the host and the machine's \
                 ranks are GPUs"
            ));
        }
    }
    runs.retain(|_, tables| !tables.is_empty());
}

/// Takes out the first row if it is far slower than the next, and says so.
fn drop_cold_start(series: &mut Series) -> Option<String> {
    let ((size, first), (_, second)) = (series.smallest(), series.points().nth(1)?);
    (first > second * COLD_START).then(|| {
        series.times.remove(&size);
        let (sources, factor) = (series.sources.join(", "), first / second);
        format!(
            "{sources}: the row of {size} takes {factor:.1} times as long as the next, so it is \
             left out as a cold start"
        )
    })
}

/// Those of nccl-tests, which say where they ran.
pub(crate) fn survey_nccl(measured: &Measurements, remarks: &mut Vec<String>) -> Survey {
    let mut runs = BTreeMap::<Experiment, Vec<&Table>>::new();
    for table in measured.nccl.iter().filter(|table| !table.times.is_empty()) {
        let (ranks, nodes) = (table.ranks.unwrap_or(2), table.setup.nodes.unwrap_or(1).max(1));
        let distance = if nodes == 1 { Distance::Node } else { Distance::Switch };
        let experiment = Experiment {
            distance,
            benchmark: table.benchmark,
            ranks,
            node_ranks: ranks.div_ceil(nodes),
        };
        runs.entry(experiment).or_default().push(table);
    }
    remarks.extend(runs.iter().filter_map(|(experiment, tables)| disagreement(experiment, tables)));
    runs.into_iter().map(|(experiment, tables)| (experiment, merge(&tables))).collect()
}

/// Says so if the runs of an experiment differ much at its longest size.
fn disagreement(experiment: &Experiment, tables: &[&Table]) -> Option<String> {
    let size = tables.iter().filter_map(|table| table.times.keys().next_back()).min()?;
    let runs = || tables.iter().filter_map(|table| Some((*table.times.get(size)?, &table.source)));
    let ((quick, first), (slow, second)) = (runs().min()?, runs().max()?);
    (slow > quick.scaled(DISAGREEING)).then(|| {
        format!(
            "the runs of the {experiment} disagree: {size} take {quick:.2} in {first} and {slow:.2} in {second}. \
             Their median is fitted"
        )
    })
}

fn merge(tables: &[&Table]) -> Series {
    let mut times = BTreeMap::<Bytes, Vec<f64>>::new();
    for (&size, time) in tables.iter().flat_map(|table| &table.times) {
        times.entry(size).or_default().push(time.0 as f64);
    }
    let mut sources: Vec<_> = tables.iter().map(|table| table.source.clone()).collect();
    sources.sort();
    sources.dedup();
    let times = times.into_iter().filter_map(|(size, times)| Some((size, median(times)?)));
    Series { sources, times: times.collect() }
}

/// The median time of short messages, or else that of the shortest.
fn latency(table: &Table) -> Time {
    let short =
        table.times.iter().enumerate().filter(|&(nth, (&size, _))| nth == 0 || size <= SHORT);
    Time(median(short.map(|(_, (_, time))| time.0 as f64)).unwrap_or_default() as u64)
}

fn stated_distance(table: &Table) -> Option<Distance> {
    let is_on_one_node = table.setup.nodes == Some(1) || is_on_first_node(table);
    table.setup.distance.or(is_on_one_node.then_some(Distance::Node))
}

/// Whether its ranks are only the first of a job, as in IMB's smaller tables, and fit into the first of several nodes.
fn is_on_first_node(table: &Table) -> bool {
    let Setup { ranks, nodes, .. } = table.setup;
    let node_ranks = ranks.zip(nodes.filter(|&it| it > 1)).map(|(all, nodes)| all.div_ceil(nodes));
    table.ranks.is_some_and(|own| Some(own) <= node_ranks)
}

/// Those that do not say their distance are taken in the order of their latencies.
fn place_ping_pongs<'a>(
    mut tables: Vec<&'a Table>,
    step: Time,
    remarks: &mut Vec<String>,
) -> Vec<(&'a Table, Distance)> {
    tables.sort_by_key(|table| latency(table));
    let mut placed = Vec::new();
    // The distance of the latest between nodes, and the least latency at that distance.
    let mut nearer: Option<(Distance, Time)> = None;
    for table in tables {
        let (name, time) = (&table.source, latency(table));
        let quickest = table.times.values().copied().min().unwrap_or_default();
        let distance = stated_distance(table).unwrap_or_else(|| match nearer {
            _ if quickest < QUICKEST_NETWORK => {
                remarks.push(format!(
                    "{name}: {quickest:.2} is too quick for a network, so this ping-pong is taken to \
                     have stayed on the same node; if it did not, add @distance=switch"
                ));
                Distance::Node
            }
            None => {
                if table.setup.ranks > table.ranks {
                    remarks.push(format!(
                        "{name}: the job had more ranks than the ping-pong's two, which may have \
                         been on the same node; if they were, add @distance=node"
                    ));
                }
                Distance::Switch
            }
            Some((distance, least)) if time < least.scaled(SAME_DISTANCE).max(least + step) => distance,
            Some((distance, least)) => {
                let next =
                    if distance == Distance::Switch { Distance::Group } else { Distance::Global };
                remarks.push(format!(
                    "{name}: {time:.2} is slower than {least:.2}, so this ping-pong is taken to be \
                     {}; @distance says otherwise",
                    next.description()
                ));
                next
            }
        });
        if table.setup.distance.is_none() && is_on_first_node(table) {
            remarks.push(format!(
                "{name}: the job filled its nodes in order, so the ping-pong's two ranks shared one; if they did \
                 not, add @distance=switch"
            ));
        }
        if distance > Distance::Node && nearer.is_none_or(|(latest, _)| latest < distance) {
            nearer = Some((distance, time));
        }
        placed.push((table, distance));
    }
    placed
}

fn place(
    table: &Table,
    ping_pongs: &[(&Table, Distance)],
    machine_node_ranks: u32,
) -> Result<Experiment, &'static str> {
    let benchmark = table.benchmark;
    let ranks = table.ranks.ok_or("add @ranks=N@nodes=N to the file's name")?;
    if ranks < 2 || benchmark.is_of_pairs() && ranks % 2 == 1 {
        return Err("its ranks do not pair up");
    }
    let stated = stated_distance(table);
    let node_ranks =
        match (stated, table.setup.nodes) {
            (Some(Distance::Node), _) => ranks,
            (_, Some(nodes)) if ranks > 2 => {
                table.setup.ranks.unwrap_or(ranks).div_ceil(nodes.max(1))
            }
            (None, _) if ranks == 2 || benchmark.is_of_pairs() => {
                if shared_a_node(table, ping_pongs) { ranks } else { ranks / 2 }
            }
            _ if ranks == 2 || benchmark.is_of_pairs() => ranks / 2,
            _ if machine_node_ranks > 1 => machine_node_ranks,
            _ => return Err("add @nodes=N to the file's name"),
        };
    let nearest = ping_pongs.iter().map(|it| it.1).filter(|it| *it > Distance::Node).min();
    let distance = match ranks.div_ceil(node_ranks) {
        1 => Distance::Node,
        2 => stated.or(nearest).unwrap_or(Distance::Switch),
        _ => Distance::Switch,
    };
    Ok(Experiment { distance, benchmark, ranks, node_ranks: node_ranks.min(ranks) })
}

/// A table goes with the ping-pong whose long messages are most like its own, first of all in its own file.
fn shared_a_node(table: &Table, ping_pongs: &[(&Table, Distance)]) -> bool {
    let per_byte = |table: &Table| {
        let messages = table.benchmark.streamed(table.ranks.unwrap_or(2)).unwrap_or(1);
        let (size, time) = table.times.last_key_value()?;
        Some(time.0 as f64 / messages as f64 / size.0.max(1) as f64)
    };
    let unlikeness = |&(other, distance): &(&Table, Distance)| {
        let ratio = per_byte(table).zip(per_byte(other)).map_or(1.0, |(own, other)| own / other);
        // Only a single stream runs at the rate of a ping-pong. Anything else is taken to have used the network.
        let is_comparable =
            matches!((table.benchmark, table.ranks), (Benchmark::Stream(_), Some(2)));
        let by_rate = if is_comparable { (ratio.ln().abs() * 1e3) as u64 } else { 0 };
        (other.source != table.source, by_rate, distance == Distance::Node)
    };
    ping_pongs.iter().min_by_key(|it| unlikeness(it)).is_some_and(|it| it.1 == Distance::Node)
}
