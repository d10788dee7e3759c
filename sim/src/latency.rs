//! Collects latencies in bounded memory.

use tracewind_workload::Time;

use crate::Latencies;

/// A latency's bucket is its exponent and seven bits of its fraction, so it is within 0.4% of the bucket's middle.
/// That takes a tenth of the instructions of a histogram library, on a path that every packet takes.
const DROPPED_BITS: u32 = 45;
const ONE: u64 = 1f64.to_bits();

pub(crate) struct LatencyLog {
    counts: Vec<u64>,
    total: u128,
    /// Exact, where the counts know only a bucket.
    least: Time,
    most: Time,
}

#[inline]
fn bucket(latency: Time) -> usize {
    ((((latency.0 as i64).max(1) as f64).to_bits() - ONE) >> DROPPED_BITS) as usize
}

fn middle(bucket: usize) -> Time {
    Time(f64::from_bits(ONE + ((2 * bucket as u64 + 1) << (DROPPED_BITS - 1))) as u64)
}

impl LatencyLog {
    pub(crate) fn new() -> Self {
        Self { counts: vec![0], total: 0, least: Time(u64::MAX), most: Time::ZERO }
    }

    #[inline]
    pub(crate) fn record(&mut self, latency: Time) {
        if latency < self.least || latency > self.most {
            self.widen(latency, latency);
        }
        self.counts[bucket(latency)] += 1;
        self.total += u128::from(latency.0);
    }

    #[cold]
    fn widen(&mut self, least: Time, most: Time) {
        self.least = self.least.min(least);
        self.most = self.most.max(most);
        self.counts.resize(bucket(self.most) + 1, 0);
    }

    pub(crate) fn summarise<'a>(logs: impl Iterator<Item = &'a Self>) -> Latencies {
        let mut all = Self::new();
        for log in logs {
            all.widen(log.least, log.most);
            all.counts.iter_mut().zip(&log.counts).for_each(|(sum, count)| *sum += count);
            all.total += log.total;
        }
        let mut count = 0;
        for up_to in &mut all.counts {
            count += *up_to;
            *up_to = count;
        }
        let Some(mean) = all.total.checked_div(count.into()) else { return Latencies::default() };
        let quantiles =
            (0..20).map(|step| f64::from(step) / 20.0).chain([0.98, 0.99, 0.995, 0.999, 1.0]);
        let at = |quantile| match quantile {
            0.0 => all.least,
            1.0 => all.most,
            _ => {
                let below = |&up_to: &u64| (up_to as f64) < quantile * count as f64;
                middle(all.counts.partition_point(below)).clamp(all.least, all.most)
            }
        };
        Latencies {
            mean: Time(mean as u64),
            quantiles: quantiles.map(|quantile| (quantile, at(quantile))).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_of_evenly_spaced_latencies_lie_on_their_line() {
        let mut logs = [LatencyLog::new(), LatencyLog::new(), LatencyLog::new()];
        (0..=10_000).for_each(|step| logs[step as usize % 2].record(Time(1_000_003 * step)));
        let Latencies { mean, quantiles } = LatencyLog::summarise(logs.iter());
        assert_eq!(mean, Time(1_000_003 * 5000));
        for (quantile, latency) in quantiles {
            let exact = quantile * 1_000_003e4;
            assert!((latency.0 as f64 - exact).abs() <= 0.005 * exact, "{quantile}: {latency}");
        }
    }
}
