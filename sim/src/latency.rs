//! Collects latencies in bounded memory.

use hdrhistogram::Histogram;
use tracewind_workload::Time;

use crate::Latencies;

pub(crate) struct LatencyLog {
    histogram: Histogram<u64>,
    total: u128,
    /// Exact, where the histogram knows only a bucket.
    least: Time,
    most: Time,
}

impl LatencyLog {
    pub(crate) fn new() -> Self {
        Self {
            histogram: Histogram::new(2).expect("two figures are allowed"),
            total: 0,
            least: Time(u64::MAX),
            most: Time::ZERO,
        }
    }

    #[inline]
    pub(crate) fn record(&mut self, latency: Time) {
        // The histogram grows as needed, up to far more than a run can last.
        _ = self.histogram.record(latency.0);
        self.total += u128::from(latency.0);
        (self.least, self.most) = (self.least.min(latency), self.most.max(latency));
    }

    pub(crate) fn summarise<'a>(logs: impl Iterator<Item = &'a Self>) -> Latencies {
        let mut all = Self::new();
        for log in logs {
            _ = all.histogram.add(&log.histogram);
            all.total += log.total;
            (all.least, all.most) = (all.least.min(log.least), all.most.max(log.most));
        }
        let Some(mean) = all.total.checked_div(all.histogram.len().into()) else {
            return Latencies::default();
        };
        let quantiles =
            (0..20).map(|step| f64::from(step) / 20.0).chain([0.98, 0.99, 0.995, 0.999, 1.0]);
        let at = |quantile| match quantile {
            0.0 => all.least,
            1.0 => all.most,
            _ => Time(all.histogram.median_equivalent(all.histogram.value_at_quantile(quantile)))
                .clamp(all.least, all.most),
        };
        Latencies {
            mean: Time(mean as u64),
            quantiles: quantiles.map(|quantile| (quantile, at(quantile))).collect(),
        }
    }
}
