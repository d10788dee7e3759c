//! Fits the way between two ranks, through the network or through memory.
//!
//! The rate comes from long messages, and the CPU's time from a stream. What is left of a ping-pong is delay.

use tracewind_workload::{Bytes, Time};

use super::eager::{self, LONG};
use super::{Fitter, continued, costs, interpolate, nanoseconds, rate, with_step};
use crate::survey::Series;
use crate::{Benchmark, Distance, Experiment, FitError};

/// Without a stream, the share of a short message's time that each CPU is taken to spend on it.
const OVERHEAD_SHARE: f64 = 1.0 / 8.0;
/// A stream that is slower than its path by this factor is bound by the CPU.
pub(super) const CPU_BOUND: f64 = 1.05;
/// A node gets its own CPU times if that takes so much off its ping-pong's worst error.
const WORTH_PARTING: f64 = 0.05;
/// Ranks that all copy at once at this share of their own rate have not reached the memory's.
const UNHINDERED: f64 = 0.85;

/// From this size on, a ping-pong grows by little more than its time on the wire. Below it, it does so only on a
/// path that is so many times slower than the machine's links.
const NEARLY_LONG: Bytes = Bytes(32 << 10);
const FAR_SLOWER: f64 = 10.0;

/// What two ranks have measured at one distance.
pub(super) struct Path<'a> {
    pub(super) distance: Distance,
    pub(super) ping_pong: Option<&'a Series>,
    pub(super) stream: Option<Stream<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    window: f64,
    times: &'a Series,
    /// The ping-pong at its distance, or else the path's.
    one_way: Option<&'a Series>,
}

impl Path<'_> {
    fn delay_key(&self) -> &'static str {
        if self.distance == Distance::Node { "node.memory.delay" } else { "nic.delay" }
    }

    /// For each size, the time from one message of the stream to the next.
    fn gaps(&self) -> Vec<(Bytes, f64)> {
        let Some(Stream { window, times, one_way }) = self.stream else { return Vec::new() };
        // The first message and the reply each cross in full. Within a node a stream's can be quicker.
        let most = if self.distance == Distance::Node { 0.5 } else { 0.95 };
        let gap = |size, time: f64| match one_way {
            Some(one_way) => {
                let ends = (one_way.up_to(size) + one_way.smallest().1).min(time * most);
                (time - ends) / (window - 1.0)
            }
            None => time / window,
        };
        times.points().map(|(size, time)| (size, gap(size, time))).collect()
    }

    /// The least of those of short messages.
    fn shortest_gap(&self) -> Option<f64> {
        let short = self.gaps().into_iter().filter(|(size, _)| *size <= Bytes(256));
        short.map(|(_, gap)| gap).reduce(f64::min)
    }

    /// The least time of its ping-pong.
    fn quickest(&self) -> Option<f64> {
        self.ping_pong?.times.values().copied().reduce(f64::min)
    }

    /// That of the quickest stream of long messages, less a handshake and the first and the last crossing.
    fn stream_pace(&self) -> Option<f64> {
        let Stream { window, times, one_way } = self.stream?;
        let crossings = one_way.map_or(0.0, |one_way| 4.0 * one_way.smallest().1);
        let pace = |(size, time): (&Bytes, &f64)| {
            (time - crossings.min(time / 10.0)) / window / size.0 as f64
        };
        times.times.range(LONG..).map(pace).reduce(f64::min)
    }

    /// The least that messages of up to `size` show.
    pub(super) fn pace_up_to(&self, size: Bytes) -> Option<f64> {
        let streamed = self.gaps().into_iter().filter(|it| it.0 <= size);
        let one_way = self.ping_pong.and_then(|one_way| last_slope(one_way, size));
        streamed.map(|(size, gap)| gap / size.0 as f64).reduce(f64::min).or(one_way)
    }

    fn pace(&self) -> Option<f64> {
        let (of_ping_pong, of_stream) = (self.ping_pong.and_then(eager::pace), self.stream_pace());
        // A stream within a node sends one buffer again and again, from the cache.
        if self.distance == Distance::Node {
            return of_ping_pong.or(of_stream);
        }
        let one_way = self.ping_pong.iter().flat_map(|it| it.times.range(LONG..));
        let paces = one_way.map(|(size, time)| time / size.0 as f64);
        of_stream.or(of_ping_pong).map(|pace| paces.fold(pace, f64::min))
    }
}

/// The pace between the last sizes of a ping-pong up to `size`.
fn last_slope(one_way: &Series, size: Bytes) -> Option<f64> {
    let last: Vec<_> = one_way.points().rev().filter(|it| it.0 <= size).take(3).collect();
    // A change of protocol makes one of the two slopes steeper.
    let slopes = last.windows(2).map(|it| (it[0].1 - it[1].1) / (it[0].0.0 - it[1].0.0) as f64);
    slopes.reduce(f64::min).filter(|&pace| pace > 0.0)
}

impl<'a> Fitter<'a> {
    /// A stream shows the CPU's time and the rate wherever in the network it ran.
    pub(super) fn path(&self, distance: Distance) -> Option<Path<'a>> {
        let is_alike =
            |it: &Experiment| (it.distance == Distance::Node) == (distance == Distance::Node);
        let streams = self.find(|it| is_alike(it) && it.ranks == 2);
        let streams = streams.into_iter().rev().filter_map(|(it, series)| match it.benchmark {
            Benchmark::Stream(window @ 2..) => Some((it.distance, f64::from(window), series)),
            _ => None,
        });
        let nearest = streams.min_by_key(|&(own, ..)| (own != distance, own));
        let ping_pong = self.of_pair(Benchmark::PingPong, distance);
        let stream = nearest.map(|(own, window, times)| {
            let one_way = self.of_pair(Benchmark::PingPong, own).or(ping_pong);
            Stream { window, times, one_way }
        });
        (ping_pong.is_some() || nearest.is_some_and(|(own, ..)| own == distance)).then_some(Path {
            distance,
            ping_pong,
            stream,
        })
    }

    /// Fits the rate, and clears the delays that will be fitted.
    pub(super) fn fit_pace(&mut self, path: &Path) -> Result<(), FitError> {
        let is_memory = path.distance == Distance::Node;
        if path.ping_pong.is_some() {
            self.set(path.delay_key(), "[]")?;
        }
        match path.pace().or_else(|| self.pace_of_short_table(path)) {
            Some(pace) if is_memory && self.has_gpus() => self.fit_gpu_rate(pace)?,
            Some(pace) if is_memory => self.fit_memory_rates(pace)?,
            Some(pace) => self.fit_links(path, pace)?,
            None => self.remarks.push(format!(
                "the rate {} is not fitted: that takes times that grow up to {LONG} or more",
                path.distance.description()
            )),
        }
        if is_memory && path.ping_pong.is_some() {
            self.set("node.memory.latency", "0 ns")?;
            self.set("node.memory.turnaround", "[]")?;
        }
        Ok(())
    }

    /// Fits the CPU's times and the eager limit.
    pub(super) fn fit_protocol(&mut self, path: &Path) -> Result<(), FitError> {
        self.fit_overhead(path)?;
        self.fit_eager_limit(path)?;
        self.fit_cpu_costs(path)
    }

    /// That between the last sizes of a ping-pong without long messages, if those are bound by the rate.
    fn pace_of_short_table(&self, path: &Path) -> Option<f64> {
        let one_way = path.ping_pong?;
        let (largest, link) = (one_way.largest().0, self.pace_of("link.node.bandwidth")?);
        let pace = last_slope(one_way, largest)?;
        (largest >= NEARLY_LONG || largest >= Bytes(1024) && pace > FAR_SLOWER * link)
            .then_some(pace)
    }

    /// Returns whether that has changed it.
    pub(super) fn fit_delay(&mut self, path: &Path) -> Result<bool, FitError> {
        let (key, before) = (path.delay_key(), self.settings.get(path.delay_key())?);
        if path.ping_pong.is_some() {
            self.set(key, "[]")?;
            let delays = continued(&self.delays(path)?, &self.earlier_costs(key));
            self.set(key, costs(&delays))?;
        }
        Ok(self.settings.get(key)? != before)
    }

    /// Two GPUs have a whole port between them, or one of their direct links.
    fn fit_gpu_rate(&mut self, pace: f64) -> Result<(), FitError> {
        let gpus: u32 = ["node.ranks", "gpu.domain_nodes"]
            .map(|key| self.get(key).unwrap_or(1))
            .iter()
            .product();
        let links = if self.settings.get("gpu.fabric")? == "direct" { gpus.max(2) - 1 } else { 1 };
        Ok(self.set("gpu.bandwidth", rate(pace / f64::from(links)))?)
    }

    fn fit_memory_rates(&mut self, pace: f64) -> Result<(), FitError> {
        self.set("node.memory.rank_bandwidth", rate(pace))?;
        let rings =
            self.find(|it| it.distance == Distance::Node && it.benchmark == Benchmark::Ring);
        let ring = rings.last().map(|(it, series)| (f64::from(it.ranks), series.largest()));
        let one_way = self.of_pair(Benchmark::PingPong, Distance::Node);
        let shared = self.pace_of("node.memory.bandwidth").unwrap_or_default();
        let shared = match (ring, one_way) {
            (Some((ranks, (size, time))), Some(one_way))
                if size >= LONG && one_way.times.contains_key(&size) =>
            {
                let speed = one_way.up_to(size) / time;
                // All that unhindered ranks tell is that the memory keeps up with them.
                if speed < UNHINDERED { pace / (ranks * speed) } else { shared.min(pace / ranks) }
            }
            _ => shared,
        };
        if shared > 0.0 {
            self.set("node.memory.bandwidth", rate(shared.min(pace)))?;
        }
        Ok(())
    }

    fn fit_overhead(&mut self, path: &Path) -> Result<(), FitError> {
        let overhead = match (path.shortest_gap(), path.quickest()) {
            (Some(gap), _) => gap,
            (None, Some(quickest)) if self.is_default("node.overhead") => {
                self.remarks.push(
                    "no stream of one pair has short messages, so `node.overhead` is a guess: an eighth of \
                     the latency. The output of osu_bw would tell it"
                        .to_owned(),
                );
                quickest * OVERHEAD_SHARE
            }
            _ => self.time_of("node.overhead"),
        };
        if path.distance == Distance::Node {
            self.set("node.memory.overhead", "auto")?;
        }
        self.set("mpi.eager_cost", "[]")?;
        self.set_overhead("node.overhead", overhead, path)
    }

    /// Gives messages within a node a CPU time of their own, if a stream tells it or the network's are too long.
    pub(super) fn fit_memory_overhead(&mut self, path: &Path) -> Result<(), FitError> {
        let key = "node.memory.overhead";
        let is_shared = self.is_default(key);
        let present = self.time_of(if is_shared { "node.overhead" } else { key });
        let before = self.most_too_slow(path)?;
        self.set_overhead(key, path.shortest_gap().unwrap_or(present), path)?;
        if is_shared
            && path.shortest_gap().is_none()
            && before - self.most_too_slow(path)? < WORTH_PARTING
        {
            self.set(key, "auto")?;
        }
        Ok(())
    }

    /// The largest share by which its ping-pong comes out too slow, which no delay can mend.
    fn most_too_slow(&self, path: &Path) -> Result<f64, FitError> {
        let Some(one_way) = path.ping_pong else { return Ok(0.0) };
        let missing =
            self.missing(&Experiment::pair(Benchmark::PingPong, path.distance), one_way)?;
        Ok(missing
            .iter()
            .map(|&(size, missing)| -missing / one_way.up_to(size))
            .fold(0.0, f64::max))
    }

    /// The two overheads have to fit into a ping-pong, beside its time on the way.
    fn set_overhead(&mut self, key: &str, overhead: f64, path: &Path) -> Result<(), FitError> {
        let Some(quickest) = path.quickest() else {
            return Ok(self.set(key, nanoseconds(overhead))?);
        };
        self.set(key, "0 ns")?;
        let ping = Experiment::pair(Benchmark::PingPong, path.distance);
        let on_the_way = self.replay(&ping, Bytes(0))?.unwrap_or_default();
        Ok(self.set(key, nanoseconds(overhead.min((quickest - on_the_way) / 2.0)))?)
    }

    fn fit_eager_limit(&mut self, path: &Path) -> Result<(), FitError> {
        let measured = self.measured.eager_limits.get(&path.distance).copied();
        let seen = || {
            let one_way = path.ping_pong?;
            let handshake = 2.0 * (one_way.smallest().1 - 2.0 * self.time_of("node.overhead"));
            eager::limit(one_way, handshake, path.distance)
        };
        match measured.or_else(seen) {
            Some(limit) => self.set("mpi.eager_limit", limit)?,
            None if self.kept.contains(&"mpi.eager_limit") => {}
            None => self.remarks.push(format!(
                "the times show no handshake, so `mpi.eager_limit` stays at {}",
                self.size_of("mpi.eager_limit")
            )),
        }
        Ok(())
    }

    /// Fits what a size costs the CPU, where that is what holds a stream up.
    fn fit_cpu_costs(&mut self, path: &Path) -> Result<(), FitError> {
        self.set("mpi.eager_cost", "[]")?;
        self.set("mpi.rendezvous_cost", "0 ns")?;
        let (overhead, limit) = (self.time_of("node.overhead"), self.size_of("mpi.eager_limit"));
        let (pace, delays) = (path.pace().unwrap_or_default(), self.delays(path)?);
        // No cost can be more than a ping-pong has room for.
        let room = |size| {
            let nearest = delays.iter().find(|(measured, _)| *measured >= size);
            nearest.map_or(f64::INFINITY, |&(_, delay)| delay.max(0.0))
        };
        let is_cpu_bound = |size: Bytes, gap: f64| gap > size.0 as f64 * pace * CPU_BOUND;
        let (eager, long): (Vec<_>, Vec<_>) = path.gaps().into_iter().partition(|it| it.0 <= limit);
        let (mut points, mut cost) = (Vec::new(), 0.0);
        let is_shared_memory = path.distance == Distance::Node && !self.has_gpus();
        let copy = |size: Bytes| if is_shared_memory { size.0 as f64 * pace } else { 0.0 };
        let earlier = self.earlier_costs("mpi.eager_cost");
        if path.stream.is_none() && path.distance > Distance::Node && earlier.is_empty() {
            // An eager send copies its data. That is part of what its size adds to a ping-pong, at any distance.
            let copy = self.pace_of("node.copy_bandwidth").unwrap_or_default();
            let within_node = self.of_pair(Benchmark::PingPong, Distance::Node);
            points.extend(delays.iter().filter(|it| it.0 <= limit).map(|&(size, _)| {
                let added =
                    within_node.map_or(f64::INFINITY, |it| it.up_to(size) - it.smallest().1);
                (size, (size.0 as f64 * copy).min(room(size) - room(Bytes(0))).min(added))
            }));
        }
        for (size, gap) in eager {
            // Where the link hides it, it is taken to stay as it was.
            cost =
                if is_cpu_bound(size, gap) { gap - overhead } else { (gap - overhead).min(cost) };
            points.push((size, cost));
        }
        let mut points = continued(&points, &earlier);
        // Within a node, the cost takes the place of the copying that the rate stands for.
        points.iter_mut().for_each(|(size, cost)| *cost = cost.min(room(*size) + copy(*size)));
        self.set("mpi.eager_cost", costs(&points))?;
        let cost = match long.first() {
            // Within a node a rank's handshakes take turns with its copies.
            Some(&(size, gap)) if is_cpu_bound(size, gap) => (gap - copy(size)).min(room(size)),
            Some(_) => 0.0,
            None => {
                let earlier: Time =
                    self.base.get("mpi.rendezvous_cost")?.parse().unwrap_or_default();
                (earlier.0 as f64).min(room(Bytes(limit.0.saturating_add(1))))
            }
        };
        Ok(self.set("mpi.rendezvous_cost", nanoseconds(cost))?)
    }

    /// For each size, the delay that would make the ping-pong take its measured time.
    fn delays(&self, path: &Path) -> Result<Vec<(Bytes, f64)>, FitError> {
        let ping = Experiment::pair(Benchmark::PingPong, path.distance);
        let limit = self.size_of("mpi.eager_limit");
        let Some(one_way) = path.ping_pong else { return Ok(Vec::new()) };
        let mut delays = self.missing(&ping, one_way)?;
        // The two messages of a handshake each have the first delay.
        let first =
            delays.first().map_or(0.0, |&(size, it)| if size <= limit { it } else { it / 3.0 });
        for (_, delay) in delays.iter_mut().filter(|(size, _)| *size > limit) {
            *delay -= 2.0 * first.max(0.0);
        }
        Ok(with_step(&delays, limit))
    }

    /// Fits what two messages that cross within a node take beyond one.
    pub(super) fn fit_turnaround(&mut self, swaps: &Series) -> Result<(), FitError> {
        let swap = Experiment::pair(Benchmark::Ring, Distance::Node);
        // With a turnaround that outlasts the message, a swap takes just that and the CPU's time.
        let long = (2.0 * swaps.largest().1).min(1e12).round();
        self.set("node.memory.turnaround", costs(&[(Bytes(0), long)]))?;
        let turnarounds = self.missing(&swap, swaps)?.into_iter();
        let points: Vec<_> = turnarounds.map(|(size, missing)| (size, long + missing)).collect();
        // It holds the time of the bytes too, so the step must not give a message that of a longer one.
        let mut stepped = with_step(&points, self.size_of("mpi.eager_limit"));
        stepped.iter_mut().for_each(|(size, time)| *time = time.min(interpolate(&points, *size)));
        let all = continued(&stepped, &self.earlier_costs("node.memory.turnaround"));
        Ok(self.set("node.memory.turnaround", costs(&all))?)
    }
}
