//! Turns measured message times into the settings of a machine.
//!
//! In a replay a message of s bytes takes, from the start of its send to the end of its receive,
//!
//! - up to the eager limit: 2 overhead + eager cost (s) + latency + s / bandwidth;
//! - above it: 2 overhead + 3 latency + rendezvous cost + s / bandwidth.
//!
//! Two eager ones that cross within a node take 2 overhead + eager cost (s) + turnaround (s). Eager times rise in
//! steps, so they are kept size by size. A line is fitted to the others.

use std::fmt;
use std::str::FromStr;

use crate::RecordError;

/// What begins the lines of `c/calibrate.c`. A launcher may put a tag before it.
const MARK: &str = "tracewind-calibrate ";
/// The way between two hosts is taken to be two links and a switch, with packets of this shape.
const SWITCH_LATENCY: f64 = 100e-9;
const PAYLOAD: f64 = 4096.0;
const HEADER: f64 = 32.0;
/// Ranks that all copy at once at this share of their own rate have not reached the memory's.
const UNHINDERED: f64 = 0.85;

/// A machine as measured. It prints as a machine file.
#[derive(Clone, Debug)]
pub struct Calibration {
    memory: Option<Path>,
    network: Option<Path>,
    /// The ranks on the first host.
    ranks: f64,
    /// A size, and the time in which all of them pass it on at once.
    ring: (f64, f64),
}

/// The times between two ranks, in seconds.
#[derive(Clone, Debug)]
struct Path {
    eager_limit: f64,
    overhead: f64,
    /// What an allreduce takes beyond its messages.
    collective_cost: f64,
    rendezvous: Line,
    samples: Vec<Sample>,
}

#[derive(Clone, Copy, Debug)]
struct Sample {
    size: f64,
    /// Half a round trip.
    one_way: f64,
    both_ways: f64,
}

#[derive(Clone, Copy, Debug)]
struct Line {
    start: f64,
    per_byte: f64,
}

impl Line {
    /// Least squares of the relative errors, so that small sizes count as much as large ones.
    fn fit(points: &[(f64, f64)]) -> Option<Self> {
        let sum = |term: fn(f64, f64) -> f64| {
            points.iter().map(|&(size, time)| term(size, time) / (time * time)).sum::<f64>()
        };
        let (weight, x, y) = (sum(|_, _| 1.0), sum(|x, _| x), sum(|_, y| y));
        let (xx, xy) = (sum(|x, _| x * x), sum(|x, y| x * y));
        let per_byte = (weight * xy - x * y) / (weight * xx - x * x);
        let start = (y - per_byte * x) / weight;
        let line = if start < 0.0 {
            Self { start: 0.0, per_byte: xy / xx }
        } else {
            Self { start, per_byte }
        };
        (line.per_byte > 0.0).then_some(line)
    }

    fn at(self, size: f64) -> f64 {
        self.start + size * self.per_byte
    }
}

impl Path {
    fn new(eager_limit: f64, overhead: f64, allreduce: f64, samples: Vec<Sample>) -> Option<Self> {
        // Where nearly all sizes are eager, the last two still give the bandwidth.
        let eager = samples.partition_point(|sample| sample.size <= eager_limit);
        let large = &samples[eager.min(samples.len().checked_sub(2)?)..];
        let times = large.iter().flat_map(|it| [(it.size, it.one_way), (it.size, it.both_ways)]);
        let quickest = samples.iter().map(|sample| sample.one_way).fold(f64::INFINITY, f64::min);
        Some(Self {
            eager_limit,
            overhead: overhead.min(quickest / 2.0),
            collective_cost: allreduce - samples[0].both_ways,
            rendezvous: Line::fit(&times.collect::<Vec<_>>())?,
            samples,
        })
    }

    fn eager(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.size <= self.eager_limit)
    }

    fn latency(&self, overhead: f64) -> f64 {
        let Sample { size, one_way, .. } = self.samples[0];
        let crossings = if size <= self.eager_limit { 1.0 } else { 3.0 };
        (one_way - 2.0 * overhead).max(0.0) / crossings
    }

    fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n# {name}, in us\n#   bytes   one way  both ways")?;
        self.samples.iter().try_for_each(|Sample { size, one_way, both_ways }| {
            writeln!(f, "# {size:7} {:9.2} {:10.2}", one_way * 1e6, both_ways * 1e6)
        })
    }
}

impl FromStr for Calibration {
    type Err = RecordError;

    /// Reads the measuring program's output.
    fn from_str(output: &str) -> Result<Self, RecordError> {
        let figures = |path: &str, what: &str| -> Vec<(f64, f64)> {
            let mark = format!("{MARK}{path} {what} ");
            let figure = |line: &str| {
                let (size, time) = line.split_once(&mark)?.1.trim().split_once(' ')?;
                Some((size.parse().ok()?, time.parse().ok()?))
            };
            output.lines().filter_map(figure).collect()
        };
        let samples = |path| {
            let times = figures(path, "trip").into_iter().zip(figures(path, "swap"));
            times.map(|((size, one_way), (_, both_ways))| Sample { size, one_way, both_ways })
        };
        let path = |name| match ["eager", "overhead", "allreduce"]
            .map(|what| figures(name, what))
            .concat()[..]
        {
            [] => Ok(None),
            [(limit, _), (_, overhead), (_, allreduce)] => {
                Path::new(limit, overhead, allreduce, samples(name).collect())
                    .map(Some)
                    .ok_or(RecordError::Measurement("the times do not grow with the size"))
            }
            _ => Err(RecordError::Measurement("the command must run the program once")),
        };
        let (memory, network) = (path("memory")?, path("network")?);
        match (&figures("host", "ranks")[..], &figures("host", "ring")[..]) {
            (&[(ranks, _)], &[ring]) if memory.is_some() || network.is_some() => {
                Ok(Self { memory, network, ranks, ring })
            }
            _ => Err(RecordError::Measurement(
                "it needs one job of at least two ranks, as from `mpirun -np 2` of the same MPI \
                 as the compiler, and no program after that",
            )),
        }
    }
}

impl Calibration {
    /// The seconds per byte that all of a host's ranks share, or zero if they do not hinder each other.
    fn shared_per_byte(&self, memory: &Path) -> f64 {
        let (size, ring) = self.ring;
        let speed = memory.rendezvous.at(size) / ring;
        let together = (self.ranks * speed).max(1.0);
        if speed < UNHINDERED { memory.rendezvous.per_byte / together } else { 0.0 }
    }
}

fn time(seconds: f64) -> String {
    format!("\"{:.0} ns\"", seconds.max(0.0) * 1e9)
}

fn rate(per_byte: f64) -> String {
    if per_byte > 0.0 { format!("\"{:.3} MB/s\"", 1e-6 / per_byte) } else { "\"inf\"".to_owned() }
}

fn costs(points: impl Iterator<Item = (f64, f64)>) -> String {
    let points: Vec<_> = points
        .map(|(size, time)| format!("\"{size} B: {:.0} ns\",", time.max(0.0) * 1e9))
        .collect();
    let lines = points.chunks(6).map(|line| format!("    {}\n", line.join(" ")));
    format!("[\n{}]", lines.collect::<String>())
}

impl fmt::Display for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A machine has one protocol and one overhead, and the network's matter more.
        let (main, on_the_way) = match (&self.network, &self.memory) {
            (Some(network), _) => (network, network.rendezvous.per_byte),
            (None, Some(memory)) => (memory, self.shared_per_byte(memory)),
            (None, None) => return Ok(()),
        };
        let (overhead, latency) = (main.overhead, main.latency(main.overhead));
        let eager_cost = |size: f64| {
            let nearest = main.eager().take_while(|sample| sample.size <= size).last();
            nearest.map_or(0.0, |it| it.one_way - 2.0 * overhead - latency - it.size * on_the_way)
        };

        writeln!(f, "# Measured by `tracewind calibrate`. What is not here keeps its default.")?;
        if self.network.is_none() {
            writeln!(
                f,
                "# All ranks were on one host, so the links and switches are not measured."
            )?;
        }
        writeln!(f, "\n[node]\nranks = {}\noverhead = {}", self.ranks, time(overhead))?;
        if let Some(memory) = &self.memory {
            writeln!(f, "memory.latency = {}", time(memory.latency(overhead)))?;
            writeln!(f, "memory.rank_bandwidth = {}", rate(memory.rendezvous.per_byte))?;
            writeln!(f, "memory.bandwidth = {}", rate(self.shared_per_byte(memory)))?;
            let turnaround = |it: &Sample| {
                (it.size, it.both_ways - 2.0 * overhead - eager_cost(it.size).max(0.0))
            };
            writeln!(f, "memory.turnaround = {}", costs(memory.eager().map(turnaround)))?;
        }
        let handshake = main.rendezvous.start - 2.0 * overhead - 3.0 * latency;
        writeln!(f, "\n[mpi]\neager_limit = \"{} B\"", main.eager_limit)?;
        writeln!(
            f,
            "eager_cost = {}",
            costs(main.eager().map(|it| (it.size, eager_cost(it.size))))
        )?;
        writeln!(f, "rendezvous_cost = {}", time(handshake))?;
        writeln!(f, "collective_cost = {}", time(main.collective_cost))?;

        if let Some(network) = &self.network {
            let per_byte = network.rendezvous.per_byte * PAYLOAD / (PAYLOAD + HEADER);
            let link = ((latency - SWITCH_LATENCY - HEADER * per_byte) / 2.0).max(1e-9);
            // Credits must not limit a link that was measured without such a limit.
            let buffer = (16.0 * latency / per_byte).max(262_144.0);
            writeln!(f, "\n[link]\nbandwidth = {}\nnode.latency = {}", rate(per_byte), time(link))?;
            writeln!(f, "\n[switch]\nlatency = {}", time(SWITCH_LATENCY))?;
            writeln!(f, "buffer = \"{:.0} KiB\"", buffer / 1024.0)?;
            writeln!(f, "\n[packet]\npayload = \"{PAYLOAD} B\"\nheader = \"{HEADER} B\"")?;
            network.describe("Between hosts", f)?;
        }
        self.memory.iter().try_for_each(|memory| memory.describe("Within a host", f))
    }
}
