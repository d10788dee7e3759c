//! How a workload's completion time follows the network's latency and bandwidth.

mod search;

use std::num::NonZeroUsize;
use std::sync::Arc;

use polars::prelude::DataFrame;
use tracewind_sim::{Observer, Outcome, Progress};
use tracewind_workload::{Bandwidth, Bytes, Time, Workload};

use crate::error::{Error, Result, refuse};
use crate::input::Config;
use crate::memory::available_memory;
use crate::results::{Draft, Kind, Manifest, Output, Tables, fixed_settings, table};
use crate::study::{Replay, Study};
use crate::work::{Event, Interrupt, Listener, in_parallel, threads};
use search::Search;

/// The rises in completion time whose causes are looked for, in per cent.
const COSTS: [u32; 3] = [1, 5, 10];
const ADDED_LATENCY: &str = "nic.added_latency";
/// The ranges of the settings that are changed.
const MOST_ADDED: Time = Time::from_ns(1_000_000_000);
const LEAST_SCALE: f64 = 1e-4;
/// Links are made at most so many times slower.
const MOST_SLOWED: f64 = 1000.0;
/// A tolerance is remarked on if no replay came within this share of its cost.
const LOOSE: f64 = 0.1;

/// Replays a workload on ever worse networks, to find what it tolerates. It takes at most 21 replays.
///
/// ```
/// use tracewind::{Sensitivity, Study};
///
/// let study = Study::new("gen:allreduce,ranks=16,bytes=8")?;
/// let found = Sensitivity::default().run(&study, &|_| ())?;
/// let [one, _, ten] = found.tolerances;
/// assert!(one.latency_ns < ten.latency_ns);
/// # Ok::<(), tracewind::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Sensitivity {
    /// The most threads to use; by default one per core.
    pub threads: Option<NonZeroUsize>,
    /// Where to keep the tables.
    pub output: Option<Output>,
    /// Stops the replays when it is raised.
    pub interrupt: Interrupt,
}

/// What a [`Sensitivity`] measured.
#[derive(Clone, Debug)]
pub struct Sensitivities {
    /// The time on the machine as it is.
    pub completion_time_ns: f64,
    /// What costs 1%, 5% and 10%.
    pub tolerances: [Tolerance; COSTS.len()],
    /// The `sensitivity` table: the points of both curves.
    pub points: DataFrame,
    /// The machine, in a line.
    pub machine: String,
    /// Warnings and assumptions.
    pub notes: Vec<String>,
}

/// The changes that each raise the completion time by one share. `None` if no change that was tried does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The rise, in per cent.
    pub percent: u32,
    /// The latency that is added to every message between nodes.
    pub latency_ns: Option<f64>,
    /// The share of every link's bandwidth that is lost.
    pub bandwidth_loss: Option<f64>,
}

/// What is made worse. Its change is in nanoseconds, or is the share by which a byte takes longer.
#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Latency,
    Bandwidth,
}

impl Quantity {
    const ALL: [Self; 2] = [Self::Latency, Self::Bandwidth];

    fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Bandwidth => "bandwidth",
        }
    }

    /// The change to try first, and the largest.
    fn range(self, replay: &Replay, unchanged: &Outcome) -> Result<(f64, f64)> {
        let config = &replay.config;
        let (time, highest) = (running_time(replay, unchanged), level(COSTS[COSTS.len() - 1]));
        Ok(match self {
            // A job lasts until its messages arrive, so a latency beyond its time is sure to show.
            Self::Latency => {
                let per_rank = unchanged.messages as f64 / unchanged.ranks.len().max(1) as f64;
                let room = (MOST_ADDED - config.get(ADDED_LATENCY).parse()?).as_ns();
                (highest * time / per_rank.max(1.0), ((1.0 + highest) * time).min(room))
            }
            Self::Bandwidth => {
                (highest, (bandwidth_scale(config) / LEAST_SCALE).min(MOST_SLOWED) - 1.0)
            }
        })
    }

    fn worsen(self, config: &mut Config, change: f64) -> Result<()> {
        match (self, config.get("ideal.bandwidth").parse::<Bandwidth>()) {
            (Self::Latency, _) => {
                let added =
                    config.get(ADDED_LATENCY).parse::<Time>()? + Time::from_ns(1).scaled(change);
                config.set(ADDED_LATENCY, &format!("{}ps", added.min(MOST_ADDED).0))
            }
            (Self::Bandwidth, Ok(Bandwidth::INFINITE)) => Ok(()),
            (Self::Bandwidth, Ok(ideal)) => {
                let rate = ideal.bytes_per_second() / (1.0 + change);
                config.set("ideal.bandwidth", &format!("{rate} B/s"))
            }
            (Self::Bandwidth, Err(_)) => {
                let scale = (bandwidth_scale(config) / (1.0 + change)).max(LEAST_SCALE);
                config.set("link.bandwidth_scale", &scale.to_string())
            }
        }
    }

    /// A change as users are told of it.
    fn describe(self, change: f64) -> String {
        match self {
            Self::Latency => format!("{:.3} more latency", Time::from_ns(1).scaled(change)),
            Self::Bandwidth => format!("{:.1}% less bandwidth", 100.0 * bandwidth_loss(change)),
        }
    }
}

fn level(percent: u32) -> f64 {
    f64::from(percent) / 100.0
}

fn bandwidth_scale(config: &Config) -> f64 {
    config.get("link.bandwidth_scale").parse().expect("the scale is a number")
}

fn bandwidth_loss(change: f64) -> f64 {
    change / (1.0 + change)
}

/// The nanoseconds from the first start of a job that is not background to the end. Costs are shares of that.
fn running_time(replay: &Replay, outcome: &Outcome) -> f64 {
    let jobs = replay.jobs.iter().zip(&outcome.jobs).filter(|(job, _)| !job.background);
    let start = jobs.map(|(_, record)| record.start).min();
    (outcome.completion_time - start.unwrap_or_default()).as_ns()
}

/// Tells a listener how far the replay in progress has come.
struct Reporter<'a>(Listener<'a>, &'a Interrupt);

impl Observer for Reporter<'_> {
    fn wants_calls(&self) -> bool {
        false
    }

    fn progress(&mut self, Progress { now, done }: Progress) -> bool {
        (self.0)(Event::Progress { finished: 0, runs: 1, done, now: Some(now) });
        !self.1.is_raised()
    }
}

impl Sensitivity {
    /// Measures both curves of a study of one run, and writes them to the output if there is one.
    pub fn run(&self, study: &Study, listener: Listener) -> Result<Sensitivities> {
        study.grid.check_single()?;
        self.output.iter().try_for_each(Output::check)?;
        let plan = study.plan(listener)?;
        self.output.iter().try_for_each(|output| output.spare(plan.inputs()))?;
        let lock = self.output.as_ref().map(Output::lock).transpose()?;
        let (mut notes, machine) = (plan.notes(), plan.machines().concat());
        let replay = plan.into_only_replay()?;
        let workloads = replay.workloads()?;
        let (unchanged, searches) = self.search(&replay, &workloads, listener)?;

        let curves = || Quantity::ALL.into_iter().zip(&searches);
        // Links that take a share longer cost one job at most that share, unless packets time out.
        let is_bounded =
            workloads.len() == 1 && replay.config.get("switch.flow_control") == "credits";
        notes.extend(curves().flat_map(|(quantity, search)| doubts(quantity, search, is_bounded)));
        let rows = curves().flat_map(|(it, search)| search.points().iter().map(move |at| (it, at)));
        let (rows, time): (Vec<_>, _) = (rows.collect(), unchanged.completion_time.as_ns());
        let points = table!(&(quantity, point) in rows =>
            "quantity": quantity.name(),
            "added_latency_ns": if quantity == Quantity::Latency { point.change } else { 0.0 },
            "bandwidth_loss": if quantity == Quantity::Bandwidth { bandwidth_loss(point.change) } else { 0.0 },
            "completion_time_ns": time + running_time(&replay, &unchanged) * point.cost,
            "cost": point.cost,
        );
        let tolerances = COSTS.map(|percent| Tolerance {
            percent,
            latency_ns: searches[0].crossing(level(percent)),
            bandwidth_loss: searches[1].crossing(level(percent)).map(|change| {
                bandwidth_loss(if is_bounded { change.max(level(percent)) } else { change })
            }),
        });
        let points = points.to_frame();
        let found = Sensitivities { completion_time_ns: time, tolerances, points, machine, notes };
        if let Some(lock) = lock {
            let mut draft = Draft::new(&lock)?;
            draft.table("sensitivity", &found.points)?;
            draft.table("tolerance", &found.tolerance_table())?;
            replay.write_settings(&mut draft, 0, "sensitivity")?;
            draft.publish(&found.manifest(study), None)?;
            lock.discard_work();
        }
        Ok(found)
    }

    /// The unchanged replay, and a search for each quantity.
    fn search(
        &self,
        replay: &Replay,
        workloads: &[Arc<Workload>],
        listener: Listener,
    ) -> Result<(Outcome, Vec<Search>)> {
        let (memory, threads) = (available_memory(), threads(self.threads));
        replay.check_memory(false, memory)?;
        let run = |replay: &Replay, threads| {
            self.interrupt.check()?;
            Result::<_>::Ok(
                replay
                    .simulation(workloads)?
                    .run(threads, &mut Reporter(listener, &self.interrupt))?,
            )
        };
        let unchanged = run(replay, threads)?;
        let time = running_time(replay, &unchanged);
        if time == 0.0 {
            refuse!("the workload takes no time here, so no change costs a share of it");
        }
        let fit = if replay.check_memory(false, Bytes(memory.0 / 3)).is_ok() { 2 } else { 1 };
        let at_once = threads.min(fit);
        let searches = in_parallel(&Quantity::ALL, at_once, |&quantity, _| {
            let worsened = |change| {
                let mut worse = replay.clone();
                quantity.worsen(&mut worse.config, change).map(|()| worse)
            };
            let (first, mut limit) = quantity.range(replay, &unchanged)?;
            // A link can be only so slow, and some may be slow already.
            while limit > first && worsened(limit)?.simulation(workloads).is_err() {
                limit /= 2.0;
            }
            Search::run(&COSTS.map(level), first, limit, |change| {
                let worse = worsened(change)?;
                let blame =
                    |error: Error| error.within(&format!("with {}", quantity.describe(change)));
                let outcome = run(&worse, threads / at_once).map_err(blame)?;
                Ok(running_time(replay, &outcome) / time - 1.0)
            })
        })?;
        Ok((unchanged, searches))
    }
}

impl Sensitivities {
    fn manifest(&self, study: &Study) -> Manifest {
        let mut manifest = Manifest::new(Kind::Sensitivity, study.title());
        manifest.settings = fixed_settings(&study.grid);
        manifest.notes.clone_from(&self.notes);
        manifest
    }

    /// What was measured of `study`, as a results folder would hold it.
    pub fn tables(&self, study: &Study) -> Tables {
        let mut tables = Tables::in_memory(self.manifest(study));
        tables.hold("sensitivity", self.points.clone());
        tables.hold("tolerance", self.tolerance_table());
        tables
    }

    /// The `tolerance` table: a row for each of [`tolerances`](Self::tolerances).
    pub fn tolerance_table(&self) -> DataFrame {
        let rows = table!(it in self.tolerances =>
            "cost": level(it.percent),
            "added_latency_ns": it.latency_ns,
            "bandwidth_loss": it.bandwidth_loss,
            "topology": self.machine.clone(),
        );
        rows.to_frame()
    }
}

/// Where the replays leave a tolerance open, or contradict each other.
fn doubts(quantity: Quantity, search: &Search, is_bounded: bool) -> Vec<String> {
    let mut doubts = Vec::new();
    for percent in COSTS {
        let Some([before, after]) = search.around(level(percent)) else {
            let most = quantity.describe(search.points().last().map_or(0.0, |point| point.change));
            doubts.push(format!("Even {most} costs less than {percent}%."));
            break;
        };
        let [low, high] = [before, after].map(|point| quantity.describe(point.change));
        if search.miss(level(percent)) > LOOSE && low != high {
            doubts.push(format!(
                "The tolerance for {percent}% is rough: it lies between {low} and {high}."
            ));
        }
    }
    let (_, fall) = search.points().iter().fold((0.0, 0.0), |(highest, fall), point| {
        (point.cost.max(highest), f64::max(fall, (highest - point.cost) / (1.0 + highest)))
    });
    if fall > level(COSTS[0]) / 2.0 {
        doubts.push(format!(
            "A worse {} once saved the job {:.1}% of its time, since messages then met in another order. Costs of \
             that size are noise.",
            quantity.name(),
            100.0 * fall
        ));
    }
    let excess = search.points().iter().map(|it| it.cost - it.change).fold(0.0, f64::max);
    if quantity == Quantity::Bandwidth && is_bounded && excess > level(COSTS[0]) / 2.0 {
        doubts.push(format!(
            "A loss of bandwidth once cost {:.1}% more than the slower links can explain. Costs of that size are noise.",
            100.0 * excess
        ));
    }
    doubts
}
