//! Fits GPU nodes to the times of nccl-tests.

use tracewind_sim::Settings;
use tracewind_workload::{Bytes, CollectiveKind};

use super::{Fitter, nanoseconds, rate};
use crate::replay::nccl_time;
use crate::survey::{Series, Survey};
use crate::{Benchmark, Distance, Experiment, FitError, median};

/// The packets that one replay may take.
pub(super) const MOST_PACKETS: u64 = 1 << 22;
/// Up to this size a collective's time is latency, and from that one on it is bandwidth.
const SHORT: Bytes = Bytes(1 << 10);
const LONG: Bytes = Bytes(32 << 20);
const PASSES: usize = 4;
/// Errors of a fitted rate: one that is good enough, and one that is remarked on.
const CLOSE: f64 = 0.002;
const MISSED: f64 = 0.05;

impl Fitter<'_> {
    pub(super) fn fit_nccl(&mut self, survey: &Survey) -> Result<(), FitError> {
        let Some(gpus) = survey.keys().map(|it| it.node_ranks).max() else { return Ok(()) };
        if self.settings.get("gpu.fabric")? == "none" {
            self.set("gpu.fabric", "switched")?;
            self.set("node.ranks", gpus)?;
            if self.get::<u32>("node.nics") == Some(1) && !self.kept.contains(&"node.nics") {
                self.set("node.nics", gpus)?;
                self.remarks.push(format!(
                    "a node is taken to have {gpus} GPUs, each with a NIC; --machine, or node.ranks and node.nics, say otherwise"
                ));
            }
        } else if self.get::<u32>("node.ranks") < Some(gpus) {
            self.set("node.ranks", gpus)?;
        }
        // An allreduce says most about rings and trees, and the smallest job is the quickest to replay.
        let best = |is_within: bool| {
            let own = survey.iter().filter(|(it, _)| (it.distance == Distance::Node) == is_within);
            own.min_by_key(|(it, _)| {
                (it.benchmark != Benchmark::Collective(CollectiveKind::Allreduce), it.ranks)
            })
        };
        match best(true) {
            Some((experiment, series)) => self.fit_rate(experiment, series)?,
            None if gpus > 1 => self
                .remarks
                .push("no test of NCCL ran on one node, so gpu.bandwidth is not fitted".to_owned()),
            None => {}
        }
        let Some((experiment, series)) = best(false) else { return Ok(()) };
        self.fit_proxy(experiment, series)?;
        self.fit_rate(experiment, series)?;
        self.choose_protocols(experiment, series)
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

    /// That of the links between nodes, or of the fabric within one.
    fn fit_rate(&mut self, experiment: &Experiment, series: &Series) -> Result<(), FitError> {
        let key = if experiment.distance == Distance::Node {
            "gpu.bandwidth"
        } else {
            "link.bandwidth_scale"
        };
        let ratio_of = |settings: &Settings| {
            let long = series.points().rev().filter(|&(size, _)| size >= LONG);
            Self::ratios(settings, experiment, long).next().transpose()
        };
        let Some(mut ratio) = ratio_of(&self.settings)? else {
            let remark = format!(
                "the {experiment} tells no rate, as no size from {LONG} up can be replayed"
            );
            self.remarks.push(remark);
            return Ok(());
        };
        for _ in (0..PASSES).filter(|_| !self.kept.contains(&key)) {
            let value = match self.get::<f64>(key) {
                _ if (ratio - 1.0).abs() < CLOSE => break,
                Some(scale) => format!("{:.4}", scale * ratio),
                None => rate(self.pace_of(key).unwrap_or(1.0) / ratio),
            };
            let changed = self.settings.clone().with(key, value)?;
            let next = ratio_of(&changed)?.unwrap_or(ratio);
            // A rate that does not bound the time must not be made to stand for what does.
            if ratio > 1.0 && next > ratio.sqrt() {
                break;
            }
            (self.settings, ratio) = (changed, next);
        }
        if (ratio - 1.0).abs() > MISSED {
            self.remarks.push(format!(
                "the longest {experiment} takes {ratio:.2} times as long as was measured, and {key} is not the cause: \
                 check gpu.bandwidth and node.nics, and that NCCL did not sum within switches"
            ));
        }
        Ok(())
    }

    fn fit_proxy(&mut self, experiment: &Experiment, series: &Series) -> Result<(), FitError> {
        let overhead = self.time_of("nccl.overhead");
        let ratio = |overhead: f64| {
            let settings = self.settings.clone().with("nccl.overhead", nanoseconds(overhead))?;
            let short = series.points().filter(|&(size, _)| size <= SHORT);
            Ok::<_, FitError>(median(
                Self::ratios(&settings, experiment, short).collect::<Result<Vec<_>, _>>()?,
            ))
        };
        let step = 10e6;
        match (ratio(overhead)?, ratio(overhead + step)?) {
            (Some(own), Some(other)) if other > own => {
                self.set(
                    "nccl.overhead",
                    nanoseconds(overhead + step * (1.0 - own) / (other - own)),
                )?;
            }
            _ => self.remarks.push(format!(
                "nccl.overhead is not fitted: that takes a collective between nodes, with a size of up to {SHORT}"
            )),
        }
        Ok(())
    }

    /// NCCL turns LL128 off on hardware that it does not know to be safe for it.
    fn choose_protocols(
        &mut self,
        experiment: &Experiment,
        series: &Series,
    ) -> Result<(), FitError> {
        let error = |has_ll128: bool| {
            let settings = self.settings.clone().with("nccl.ll128", has_ll128)?;
            let middle = series.points().filter(|&(size, _)| size > SHORT && size < LONG);
            Self::ratios(&settings, experiment, middle)
                .map(|ratio| Ok(ratio?.ln().abs()))
                .sum::<Result<f64, FitError>>()
        };
        if error(false)? < error(true)? {
            self.set("nccl.ll128", false)?;
        }
        Ok(())
    }
}
