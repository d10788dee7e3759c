//! Turns measured message times into the settings of a machine.
//!
//! In a replay a message of s bytes takes, from the start of its send to the end of its receive,
//!
//! - up to the eager limit: 2 overhead + latency + s / eager bandwidth + s / bandwidth;
//! - above it: 2 overhead + 3 latency + rendezvous cost + s / bandwidth.
//!
//! So a line is fitted to the times on each side of the limit, and solved for the settings.

use std::fmt;
use std::str::FromStr;

use crate::RecordError;

/// What begins the lines of `c/calibrate.c`. A launcher may put a tag before it.
const MARK: &str = "tracewind-calibrate ";
/// The way between two hosts is taken to be two links and a switch, with packets of this shape.
const SWITCH_LATENCY: f64 = 100e-9;
const PAYLOAD: f64 = 4096.0;
const HEADER: f64 = 32.0;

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
    eager: Line,
    rendezvous: Line,
    /// Sizes, and half their round trips.
    trips: Vec<(f64, f64)>,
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
        let per_byte = ((weight * xy - x * y) / (weight * xx - x * x)).max(0.0);
        let start = (y - per_byte * x) / weight;
        let line = if start < 0.0 {
            Self { start: 0.0, per_byte: xy / xx }
        } else {
            Self { start, per_byte }
        };
        (points.len() > 1).then_some(line)
    }

    fn at(self, size: f64) -> f64 {
        self.start + size * self.per_byte
    }
}

impl Path {
    fn new(eager_limit: f64, overhead: f64, trips: Vec<(f64, f64)>) -> Option<Self> {
        let (small, large): (Vec<_>, Vec<_>) = trips.iter().partition(|trip| trip.0 <= eager_limit);
        let (eager, rendezvous) = (Line::fit(&small), Line::fit(&large));
        let (eager, rendezvous) = (eager.or(rendezvous)?, rendezvous.or(eager)?);
        let overhead = overhead.min(eager.start / 2.0);
        (rendezvous.per_byte > 0.0).then_some(Self {
            eager_limit,
            overhead,
            eager,
            rendezvous,
            trips,
        })
    }

    fn latency(&self, overhead: f64) -> f64 {
        (self.eager.start - 2.0 * overhead).max(0.0)
    }

    fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n# {name}\n#   bytes  measured    fitted (half a round trip, in us)")?;
        self.trips.iter().try_for_each(|&(size, time)| {
            let line = if size <= self.eager_limit { self.eager } else { self.rendezvous };
            writeln!(f, "# {size:7} {:9.2} {:9.2}", time * 1e6, line.at(size) * 1e6)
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
        let path = |name| match (&figures(name, "eager")[..], &figures(name, "overhead")[..]) {
            ([], []) => Ok(None),
            (&[(limit, _)], &[(_, overhead)]) => Path::new(limit, overhead, figures(name, "trip"))
                .map(Some)
                .ok_or(RecordError::Measurement("the times do not grow with the size")),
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

impl fmt::Display for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds: f64| format!("\"{:.0} ns\"", seconds * 1e9);
        let rate = |per_byte: f64| match per_byte > 0.0 {
            true => format!("\"{:.3} MB/s\"", 1e-6 / per_byte),
            false => "\"inf\"".to_owned(),
        };
        // A machine has one protocol and one overhead, and the network's matter more.
        let Some(main) = self.network.as_ref().or(self.memory.as_ref()) else { return Ok(()) };
        let (overhead, latency) = (main.overhead, main.latency(main.overhead));

        writeln!(f, "# Measured by `tracewind calibrate`. What is not here keeps its default.")?;
        if self.network.is_none() {
            writeln!(
                f,
                "# All ranks were on one host, so the links and switches are not measured."
            )?;
        }
        writeln!(f, "\n[node]\nranks = {}\noverhead = {}", self.ranks, time(overhead))?;
        if let Some(memory) = &self.memory {
            let per_byte = memory.rendezvous.per_byte;
            // How many ranks' worth of copying the host does at once.
            let (size, ring) = self.ring;
            let together = (self.ranks * memory.rendezvous.at(size) / ring).max(1.0);
            writeln!(f, "memory.latency = {}", time(memory.latency(overhead)))?;
            writeln!(f, "memory.rank_bandwidth = {}", rate(per_byte))?;
            writeln!(f, "memory.bandwidth = {}", rate(per_byte / together))?;
        }
        let handshake = main.rendezvous.start - 2.0 * overhead - 3.0 * latency;
        writeln!(f, "\n[mpi]\neager_limit = \"{} B\"", main.eager_limit)?;
        writeln!(f, "eager_bandwidth = {}", rate(main.eager.per_byte - main.rendezvous.per_byte))?;
        writeln!(f, "rendezvous_cost = {}", time(handshake.max(0.0)))?;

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
