//! Fits GPU nodes to the times of nccl-tests.

use tracewind_sim::Settings;
use tracewind_workload::{Bytes, CollectiveKind};

use super::{Fitter, has_gpus, nanoseconds, rate, set};
use crate::replay::{nccl_time, try_nccl_time};
use crate::survey::{Series, Survey};
use crate::{Benchmark, Distance, Experiment, FitError, median};

/// The packets that one replay may take.
const MOST_PACKETS: u64 = 1 << 22;
/// Up to this size a collective's time is latency, and from that one on it is bandwidth.
const SHORT: Bytes = Bytes(1 << 10);
const LONG: Bytes = Bytes(32 << 20);
/// The shares of a step's missing time that may be the proxy thread's. The first wins a tie.
const PROXY_SHARES: [f64; 4] = [0.0, 0.25, 0.5, 1.0];
const PASSES: usize = 8;
/// The rates within a GPU's own fabric and beyond it.
const INNER: &str = "gpu.bandwidth";
const LINKS: &str = "link.bandwidth_scale";
/// If a replay takes less than this share of the measured time, a rate is lowered until it bounds that.
const FAR_TOO_QUICK: f64 = 0.85;
/// Errors of a fitted rate: one that is good enough, and one that is remarked on.
const CLOSE: f64 = 0.002;
const MISSED: f64 = 0.05;

/// The machine, with nodes that these tests can have run on.
pub(super) fn with_gpu_nodes(
    base: &Settings,
    survey: &Survey,
    kept: &[&str],
    remarks: &mut Vec<String>,
) -> Result<Settings, FitError> {
    let mut settings = base.clone();
    let Some(gpus) = survey.keys().map(|it| it.node_ranks).max() else { return Ok(settings) };
    if !has_gpus(base) {
        set(&mut settings, kept, "gpu.fabric", "switched")?;
        set(&mut settings, kept, "node.ranks", gpus)?;
        if base.get("node.nics")? == "1" && !kept.contains(&"node.nics") {
            set(&mut settings, kept, "node.nics", gpus)?;
            remarks.push(format!(
                "a node is taken to have {gpus} GPUs, each with a NIC; --machine, or node.ranks and node.nics, say otherwise"
            ));
        }
    } else if base.get("node.ranks")?.parse().ok() < Some(gpus) {
        set(&mut settings, kept, "node.ranks", gpus)?;
    }
    Ok(settings)
}

/// The time of one size of a series, if it can be replayed. The longest tells the rate best, and gets more effort.
pub(super) fn replay(
    settings: &Settings,
    experiment: &Experiment,
    series: &Series,
    size: Bytes,
) -> Result<Option<f64>, FitError> {
    let time = if size == series.largest().0 { try_nccl_time } else { nccl_time };
    time(settings, experiment, size, MOST_PACKETS)
}

impl Fitter<'_> {
    pub(super) fn fit_nccl(&mut self, survey: &Survey) -> Result<(), FitError> {
        // An allreduce says most about rings and trees, and the smallest job is the quickest to replay.
        let domain = self.get("gpu.domain_nodes").unwrap_or(1);
        let best = |is_within: bool| {
            let own = survey.iter().filter(|(it, _)| (it.nodes() <= domain) == is_within);
            own.min_by_key(|(it, _)| {
                (it.benchmark != Benchmark::Collective(CollectiveKind::Allreduce), it.ranks)
            })
        };
        match best(true) {
            Some((experiment, series)) => {
                self.fit_rate(INNER, experiment, series)?;
                if series.smallest().0 < LONG {
                    self.remarks.push(format!(
                        "only the rate is fitted to the {experiment}; its shorter sizes take NCCL's usual latencies"
                    ));
                }
            }
            None if survey.keys().any(|it| it.node_ranks > 1)
                && self.path(Distance::Node).is_none() =>
            {
                self.remarks.push(
                    "no test of NCCL ran on one node, so gpu.bandwidth is not fitted".to_owned(),
                )
            }
            None => {}
        }
        let Some((experiment, series)) = best(false) else {
            if self.has_link_rate && self.has_gpus() {
                self.remarks.push(
                    "NCCL uses the same links, so its times follow their rate too".to_owned(),
                );
            }
            return Ok(());
        };
        let scale = |fitter: &Self| fitter.get::<f64>(LINKS).unwrap_or(1.0);
        let before = scale(self);
        // The time of a step is judged by sizes that feel the rate too, and then has its own effect on long ones.
        let remarks = self.remarks.len();
        self.fit_rate(LINKS, experiment, series)?;
        self.remarks.truncate(remarks);
        self.fit_steps(experiment, series)?;
        self.fit_rate(LINKS, experiment, series)?;
        if scale(self) > before.max(1.0) + MISSED && self.has_known_links() {
            self.remarks.push(format!(
                "the links come out {:.2} times as quick as the machine says: check their rate, and that NCCL did \
                 not sum within switches",
                scale(self)
            ));
        }
        Ok(())
    }

    /// For each of these sizes that can be replayed, the replay's time over the measured one.
    fn ratios(
        settings: &Settings,
        experiment: &Experiment,
        points: impl Iterator<Item = (Bytes, f64)>,
    ) -> impl Iterator<Item = Result<f64, FitError>> {
        points.filter_map(|(size, measured)| {
            nccl_time(settings, experiment, size, MOST_PACKETS)
                .map(|time| Some(time? / measured))
                .transpose()
        })
    }

    /// Fits [`INNER`] or [`LINKS`] to the longest size that can be replayed.
    fn fit_rate(
        &mut self,
        key: &str,
        experiment: &Experiment,
        series: &Series,
    ) -> Result<(), FitError> {
        let ratio_at = |settings: &Settings, (size, measured): (Bytes, f64)| {
            replay(settings, experiment, series, size).map(|time| Some(time? / measured))
        };
        let mut long = series.points().rev().filter(|&(size, _)| size >= LONG);
        let replayed =
            |point| Some(ratio_at(&self.settings, point).transpose()?.map(|it| (point, it)));
        let Some((point, mut ratio)) = long.find_map(replayed).transpose()? else {
            let remark = format!(
                "the {experiment} tells no rate, as no size from {LONG} up can be replayed"
            );
            self.remarks.push(remark);
            return Ok(());
        };
        let is_mpis = key == LINKS && self.has_link_rate;
        let mut factor = ratio;
        for _ in (0..PASSES).filter(|_| !self.kept.contains(&key) && !is_mpis) {
            let value = match self.get::<f64>(key) {
                _ if (ratio - 1.0).abs() < CLOSE => break,
                Some(scale) => format!("{:.4}", scale * factor),
                None => rate(self.pace_of(key).unwrap_or(1.0) / factor),
            };
            let changed = self.settings.clone().with(key, value)?;
            let next = ratio_at(&changed, point)?.unwrap_or(ratio);
            // A rate that does not bound the time must not be made to stand for what does.
            if next.ln() / ratio.ln() <= 0.5 {
                (self.settings, ratio, factor) = (changed, next, next);
            } else if ratio < FAR_TOO_QUICK {
                factor /= 2.0;
            } else {
                break;
            }
        }
        let miss = format!(
            "the {experiment} takes {ratio:.2} times as long at {} as was measured",
            point.0
        );
        if (ratio - 1.0).abs() > MISSED && is_mpis {
            self.remarks.push(format!(
                "{miss}, since the links have the rate of MPI's benchmarks: check that both ran on one network, and \
                 gpu.bandwidth and node.nics"
            ));
        } else if (ratio - 1.0).abs() > MISSED {
            self.remarks.push(format!(
                "{miss}, and {key} is not the cause: check gpu.bandwidth and node.nics, and that NCCL did not sum \
                 within switches"
            ));
        }
        Ok(())
    }

    /// Short sizes tell how long a step between nodes takes. The middle ones, which have many steps under way,
    /// tell how much of that occupies the proxy thread, and whether NCCL has turned LL128 off.
    fn fit_steps(&mut self, experiment: &Experiment, series: &Series) -> Result<(), FitError> {
        if series.smallest().0 > SHORT {
            self.remarks.push(format!(
                "nccl.overhead is not fitted: that takes a collective between nodes, with a size of up to {SHORT}"
            ));
        }
        let (start, mut tried) = (self.settings.clone(), Vec::new());
        let (mut best, mut least) = (start.clone(), f64::INFINITY);
        for has_ll128 in [self.get("nccl.ll128").unwrap_or(true), false] {
            for share in PROXY_SHARES {
                self.settings = start.clone();
                self.set("nccl.ll128", has_ll128)?;
                let overhead = self.time_of("nccl.overhead");
                let missing = self.missing_in("nccl.overhead", experiment, series)?;
                self.set("nccl.overhead", nanoseconds(overhead + missing.min(share * missing)))?;
                let delay = self.time_of("nccl.delay")
                    + self.missing_in("nccl.delay", experiment, series)?;
                self.set("nccl.delay", nanoseconds(delay))?;
                if !tried.contains(&self.settings) {
                    tried.push(self.settings.clone());
                    if let Some(error) = self.middle_error(least, experiment, series)? {
                        (best, least) = (self.settings.clone(), error);
                    }
                }
            }
        }
        self.settings = best;
        Ok(())
    }

    /// The sum of the middle sizes' errors, if it is `below` this. Stopping early spares the longest replays.
    fn middle_error(
        &self,
        below: f64,
        experiment: &Experiment,
        series: &Series,
    ) -> Result<Option<f64>, FitError> {
        let middle = series.points().filter(|&(size, _)| size > SHORT && size < LONG);
        let mut sum = 0.0;
        for ratio in Self::ratios(&self.settings, experiment, middle) {
            sum += ratio?.ln().abs();
            if sum >= below {
                return Ok(None);
            }
        }
        Ok((sum < below).then_some(sum))
    }

    /// What would have to be added to a setting for the short sizes to take their measured time.
    fn missing_in(
        &self,
        key: &str,
        experiment: &Experiment,
        series: &Series,
    ) -> Result<f64, FitError> {
        let ratio = |added: f64| {
            let settings =
                self.settings.clone().with(key, nanoseconds(self.time_of(key) + added))?;
            let short = series.points().filter(|&(size, _)| size <= SHORT);
            let ratios =
                Self::ratios(&settings, experiment, short).collect::<Result<Vec<_>, _>>()?;
            Ok::<_, FitError>(median(ratios))
        };
        let step = 10e6;
        Ok(match (ratio(0.0)?, ratio(step)?) {
            (Some(own), Some(other)) if other > own => step * (1.0 - own) / (other - own),
            _ => 0.0,
        })
    }
}
