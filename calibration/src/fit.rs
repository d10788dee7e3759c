//! Turns measurements into settings, and sets each beside its replay.
//!
//! Times are in picoseconds, and a *pace* is the picoseconds that a byte takes.

mod eager;
mod links;
mod nccl;
mod path;
mod tune;
mod usual;

use tracewind_sim::{Family, SettingError, Settings};
use tracewind_workload::{Bandwidth, Bytes, Time};

use crate::replay::Replayer;
use crate::survey::{Series, Survey, survey, survey_nccl};
use crate::{Benchmark, Distance, Experiment, FitError, Measurements, median};

const MOST_PASSES: usize = 8;
/// An error above this is remarked on.
const FAR_OFF: f64 = 0.25;

/// A fitted machine.
#[derive(Clone, Debug)]
pub struct Fit {
    /// Its settings.
    pub settings: Settings,
    /// How near it comes to each experiment.
    pub comparisons: Vec<Comparison>,
    /// What was assumed, left out or not measured.
    pub remarks: Vec<String>,
}

/// An experiment, as measured and as replayed.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// What ran.
    pub experiment: Experiment,
    /// The files that had it.
    pub sources: Vec<String>,
    /// One for each size.
    pub rows: Vec<Row>,
}

/// The time of one step of a benchmark.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The size of its messages.
    pub bytes: Bytes,
    /// The median of the runs.
    pub measured: Time,
    /// On the fitted machine; `None` if it is too large to replay.
    pub fitted: Option<Time>,
}

impl Row {
    /// By what share the fitted time is too long.
    pub fn error(&self) -> Option<f64> {
        Some(self.fitted?.0 as f64 / self.measured.0 as f64 - 1.0)
    }
}

impl Comparison {
    /// The median of the rows' unsigned errors.
    pub fn median_error(&self) -> Option<f64> {
        median(self.rows.iter().filter_map(Row::error).map(f64::abs))
    }

    /// Says so if it is far off, as a whole or at some sizes.
    fn miss(&self, is_nccl: bool) -> Option<String> {
        let experiment = self.experiment;
        let errors = self.rows.iter().filter_map(|row| Some((row.error()?, row.bytes)));
        let missed = errors.filter(|(error, _)| error.abs() > FAR_OFF);
        let (worst, size) = missed.clone().max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))?;
        let Experiment { benchmark, distance, ranks, .. } = experiment;
        let cause = match (benchmark, distance, ranks) {
            _ if is_nccl => "",
            (Benchmark::Ring, Distance::Node, 3..) if worst > 0.0 => {
                ". The benchmark sends the same buffers again and again from the caches, whereas a replay's \
                 messages share the node's memory, as a program's new data does"
            }
            _ if self.median_error()? > FAR_OFF => {
                return Some(format!(
                    "the {experiment} is not reproduced: check that it ran there, on idle cores, and that the machine \
                     has the right topology and `mpi.library`"
                ));
            }
            _ => "",
        };
        Some(format!(
            "the {experiment} is missed by over {:.0}% at {} of its {} sizes, most at {size}: {:+.0}% in time{cause}",
            100.0 * FAR_OFF,
            missed.count(),
            self.rows.len(),
            100.0 * worst
        ))
    }
}

struct Fitter<'a> {
    measured: &'a Measurements,
    survey: &'a Survey,
    /// The machine before the fit.
    base: &'a Settings,
    settings: Settings,
    kept: &'a [&'a str],
    replayer: Replayer,
    /// Whether MPI's benchmarks have given the links their rate.
    has_link_rate: bool,
    remarks: Vec<String>,
}

/// Changes `base` as far as the measurements tell, but for the settings whose keys are `kept`.
pub fn fit(measured: &Measurements, base: &Settings, kept: &[&str]) -> Result<Fit, FitError> {
    let mut remarks = measured.remarks.clone();
    let node_ranks = base.get("node.ranks")?.parse().unwrap_or(1);
    // In a tree, the next switch with nodes is two switches further.
    let is_tree = matches!(base.family(), Family::FatTree | Family::DragonflyPlus | Family::Graph);
    let switch: Time = base.get("switch.latency")?.parse().unwrap_or_default();
    let step = switch * if is_tree { 2 } else { 1 };
    let of_nccl = survey_nccl(measured, &mut remarks);
    let is_of_gpus = has_gpus(base) || !of_nccl.is_empty();
    let survey = survey(measured, node_ranks, step, is_of_gpus, &mut remarks);
    if survey.is_empty() && of_nccl.is_empty() {
        return Err(FitError::Nothing(remarks));
    }
    // The NICs of a node decide the machine's shape, and so its distances.
    let settings = nccl::with_gpu_nodes(base, &of_nccl, kept, &mut remarks)?;
    let furthest = survey.keys().map(|it| it.distance).max().unwrap_or(Distance::Node);
    let replayer = Replayer::new(&settings, furthest)?;
    let completed = usual::with_short_messages(&survey, &replayer, &settings, &mut remarks)?;
    let mut fitter = Fitter {
        measured,
        survey: &completed,
        base,
        settings,
        kept,
        replayer,
        has_link_rate: false,
        remarks,
    };
    if !survey.is_empty() {
        fitter.fit_all()?;
    }
    fitter.fit_nccl(&of_nccl)?;

    let compare = |((&experiment, series), is_nccl): ((&Experiment, &Series), bool)| {
        let row = |(bytes, measured): (Bytes, f64)| {
            let fitted = match is_nccl {
                true => nccl::replay(&fitter.settings, &experiment, series, bytes)?,
                false => fitter.replay(&experiment, bytes)?,
            };
            Ok(Row { bytes, measured: time(measured), fitted: fitted.map(time) })
        };
        let rows = series.points().map(row).collect::<Result<_, FitError>>()?;
        Ok(Comparison { experiment, sources: series.sources.clone(), rows })
    };
    let all = survey
        .iter()
        .zip(std::iter::repeat(false))
        .chain(of_nccl.iter().zip(std::iter::repeat(true)));
    let comparisons: Vec<_> = all.map(compare).collect::<Result<_, FitError>>()?;
    let misses = comparisons.iter().enumerate().filter_map(|(at, it)| it.miss(at >= survey.len()));
    fitter.remarks.extend(misses);
    Ok(Fit { settings: fitter.settings, comparisons, remarks: fitter.remarks })
}

impl<'a> Fitter<'a> {
    fn fit_all(&mut self) -> Result<(), FitError> {
        if let Some(ranks) = self.measured.node_ranks {
            self.set("node.ranks", ranks)?;
        }
        self.fit_node_ranks()?;
        if let Some(library) = self.measured.library {
            self.set("mpi.library", library)?;
        }
        // A machine has one protocol, and that of the network matters more.
        let network = Distance::ALL[1..].iter().filter_map(|&distance| self.path(distance));
        let network = network.min_by_key(|path| path.ping_pong.is_none());
        let memory = self.path(Distance::Node);
        let is_measured = network.as_ref().is_some_and(|path| path.ping_pong.is_some());
        let protocol =
            network.as_ref().or(memory.as_ref().filter(|_| self.is_default("nic.delay")));
        match &network {
            Some(path) => self.fit_pace(path)?,
            None => self.remarks.push(
                "no ping-pong or stream of two ranks ran between nodes, so the network is not fitted".to_owned(),
            ),
        }
        let latency = protocol.filter(|_| !is_measured).and_then(|_| self.present_latency());
        if let Some(path) = &memory {
            self.fit_pace(path)?;
        }
        if memory.is_none() {
            self.keep_memory_overhead()?;
        }
        if let Some(path) = protocol {
            self.fit_protocol(path)?;
        }
        if let Some(path) =
            memory.as_ref().filter(|_| protocol.is_none_or(|it| it.distance > Distance::Node))
        {
            self.fit_memory_overhead(path)?;
        }
        for path in network.iter().chain(&memory) {
            self.fit_delay(path)?;
        }
        if let Some(path) = &network {
            // Where the nearest two nodes are on different switches, each of these moves the other.
            for _ in 0..MOST_PASSES {
                if !self.fit_distances(path.distance)? || !self.fit_delay(path)? {
                    break;
                }
            }
            self.fit_message_rate()?;
        }
        if let Some(latency) = latency {
            self.keep_latency(&latency, network.is_some())?;
        }
        self.complete_node(network.is_some())?;
        self.fit_collectives()
    }

    /// A machine that has one rank to a node gets as many as its collectives ran with.
    fn fit_node_ranks(&mut self) -> Result<(), FitError> {
        let collectives = self.find(|it| matches!(it.benchmark, Benchmark::Collective(_)));
        let most = collectives.iter().map(|(it, _)| it.node_ranks).max();
        let is_open = self.is_default("node.ranks") && !self.kept.contains(&"node.ranks");
        if let Some(ranks @ 2..) = most.filter(|_| is_open && self.measured.node_ranks.is_none()) {
            self.set("node.ranks", ranks)?;
            self.remarks.push(format!(
                "a node is taken to hold {ranks} ranks, as in the collectives; node.ranks says otherwise"
            ));
        }
        Ok(())
    }

    fn find(&self, wanted: impl Fn(&Experiment) -> bool) -> Vec<(Experiment, &'a Series)> {
        let all = self.survey.iter().map(|(&experiment, series)| (experiment, series));
        all.filter(|(experiment, _)| wanted(experiment)).collect()
    }

    fn of_pair(&self, benchmark: Benchmark, distance: Distance) -> Option<&'a Series> {
        self.survey.get(&Experiment::pair(benchmark, distance))
    }

    fn replay(&self, experiment: &Experiment, bytes: Bytes) -> Result<Option<f64>, FitError> {
        self.replayer.time(&self.settings, experiment, bytes)
    }

    /// For each size that can be replayed, by how much the replay is quicker than what was measured.
    fn missing(
        &self,
        experiment: &Experiment,
        series: &Series,
    ) -> Result<Vec<(Bytes, f64)>, FitError> {
        let mut points = Vec::new();
        for (size, measured) in series.points() {
            points.extend(self.replay(experiment, size)?.map(|time| (size, measured - time)));
        }
        Ok(points)
    }

    fn set(&mut self, key: &str, value: impl ToString) -> Result<(), SettingError> {
        set(&mut self.settings, self.kept, key, value)
    }

    /// The points of a list of costs in the machine before the fit, unless they are for another eager limit.
    fn earlier_costs(&self, key: &str) -> Vec<(Bytes, f64)> {
        let is_valid = self.base.get("mpi.eager_limit") == self.settings.get("mpi.eager_limit");
        let list = self.base.get(key).ok().filter(|_| is_valid).unwrap_or_default();
        let point = |text: &str| {
            let (size, time) = text.split_once(": ")?;
            Some((size.parse().ok()?, time.parse::<Time>().ok()?.0 as f64))
        };
        list.split('"').filter_map(point).collect()
    }

    /// Adds a remark, unless an earlier pass has.
    fn remark(&mut self, remark: String) {
        if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }

    /// A setting's value, or `None` if it is `auto`.
    fn get<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.settings.get(key).ok()?.parse().ok()
    }

    fn has_gpus(&self) -> bool {
        has_gpus(&self.settings)
    }

    fn time_of(&self, key: &str) -> f64 {
        self.get::<Time>(key).unwrap_or_default().0 as f64
    }

    fn size_of(&self, key: &str) -> Bytes {
        self.get(key).unwrap_or_default()
    }

    fn pace_of(&self, key: &str) -> Option<f64> {
        self.get::<Bandwidth>(key).map(|rate| 1e12 / rate.bytes_per_second())
    }
}

fn set(
    settings: &mut Settings,
    kept: &[&str],
    key: &str,
    value: impl ToString,
) -> Result<(), SettingError> {
    if kept.contains(&key) { Ok(()) } else { settings.set(key, &value.to_string()) }
}

fn has_gpus(settings: &Settings) -> bool {
    settings.get("gpu.fabric").is_ok_and(|fabric| fabric != "none")
}

fn time(picoseconds: f64) -> Time {
    Time(picoseconds.round() as u64)
}

/// As a setting's value, to the nanosecond. What is below zero becomes zero.
fn nanoseconds(picoseconds: f64) -> String {
    format!("{:.0} ns", picoseconds.max(0.0) / 1e3)
}

/// A pace as a setting's value, to five digits.
fn rate(pace: f64) -> String {
    let rounded: f64 = format!("{:.4e}", 1e6 / pace).parse().unwrap_or_default();
    format!("{rounded} MB/s")
}

/// The points with a step at the eager limit, so that no line joins the times on its two sides.
fn with_step(points: &[(Bytes, f64)], limit: Bytes) -> Vec<(Bytes, f64)> {
    let (below, above) = points.split_at(points.partition_point(|&(size, _)| size <= limit));
    let Some((last, next)) = below.last().zip(above.first()) else { return points.to_vec() };
    let mut points = [below, &[(limit, last.1), (Bytes(limit.0 + 1), next.1)], above].concat();
    points.dedup_by_key(|(size, _)| *size);
    points
}

/// The value at `size` on straight lines between the points, which are level beyond their ends.
fn interpolate(points: &[(Bytes, f64)], size: Bytes) -> f64 {
    let (below, above) = points.split_at(points.partition_point(|point| point.0 <= size));
    match (below.last(), above.first()) {
        (Some(&(low, first)), Some(&(high, second))) => {
            first + (second - first) * (size.0 - low.0) as f64 / (high.0 - low.0) as f64
        }
        (low, high) => low.or(high).map_or(0.0, |point| point.1),
    }
}

/// The points, and beyond their last size the `earlier` ones, moved up or down to join them.
fn continued(points: &[(Bytes, f64)], earlier: &[(Bytes, f64)]) -> Vec<(Bytes, f64)> {
    let Some(&(last, time)) = points.last() else { return earlier.to_vec() };
    let shift = time.max(0.0) - interpolate(earlier, last);
    let beyond =
        earlier.iter().filter(|point| point.0 > last).map(|&(size, it)| (size, it + shift));
    points.iter().copied().chain(beyond).collect()
}

/// A list of sizes and times as a setting's value, without the points within a level stretch.
fn costs(points: &[(Bytes, f64)]) -> String {
    let times: Vec<_> = points.iter().map(|&(_, time)| nanoseconds(time)).collect();
    if times.iter().all(|time| *time == nanoseconds(0.0)) {
        return "[]".to_owned();
    }
    let is_level = |at: usize| {
        let around = &times[at.saturating_sub(1)..times.len().min(at + 2)];
        at > 0 && around.iter().all(|time| *time == times[at])
    };
    let kept = (0..points.len()).filter(|&at| !is_level(at));
    kept.map(|at| format!("{}: {}", points[at].0, times[at])).collect::<Vec<_>>().join(", ")
}
