//! Collects latencies in bounded memory.

use hdrhistogram::Histogram;
use tracewind_workload::Time;

use crate::Latencies;

pub(crate) struct LatencyLog {
    histogram: Histogram<u64>,
    total: u128,
}

impl LatencyLog {
    pub(crate) fn new() -> Self {
        Self { histogram: Histogram::new(2).expect("two figures are allowed"), total: 0 }
    }

    #[inline]
    pub(crate) fn record(&mut self, latency: Time) {
        // The histogram grows as needed, up to far more than a run can last.
        _ = self.histogram.record(latency.0);
        self.total += u128::from(latency.0);
    }

    pub(crate) fn summarise<'a>(logs: impl Iterator<Item = &'a Self>) -> Latencies {
        let mut all = Self::new();
        for log in logs {
            _ = all.histogram.add(&log.histogram);
            all.total += log.total;
        }
        let Some(mean) = all.total.checked_div(all.histogram.len().into()) else {
            return Latencies::default();
        };
        let quantiles =
            (0..20).map(|step| f64::from(step) / 20.0).chain([0.98, 0.99, 0.995, 0.999, 1.0]);
        let at = |quantile| {
            Time(all.histogram.median_equivalent(all.histogram.value_at_quantile(quantile)))
        };
        Latencies {
            mean: Time(mean as u64),
            quantiles: quantiles.map(|quantile| (quantile, at(quantile))).collect(),
        }
    }
}
