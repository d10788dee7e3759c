//! DCQCN, by the rules of Zhu et al. (SIGCOMM 2015). Its timers are worked out when the rate is next needed.

use tracewind_workload::Time;

use super::{Control, Feedback, Marking, Path};
use crate::Settings;

/// The increases that only recover, before any raises the target.
const FAST_RECOVERY: u32 = 5;
/// The bytes that count as one period of the timer.
const BYTE_COUNTER: u64 = 10_000_000;
/// The faster increase, in steps of the ordinary one.
const HYPER: f64 = 10.0;
const LEAST_RATE: f64 = 0.001;
/// The lengths between which switches mark, unless they hold less. They are NVIDIA's.
const QUEUES: [f64; 2] = [150e3, 1500e3];

/// Rates are shares of the NIC's.
#[derive(Clone)]
pub(super) struct Dcqcn {
    /// Picoseconds for a byte at the full rate.
    byte_time: f64,
    gain: f64,
    step: f64,
    period: Time,
    interval: Time,
    rate: f64,
    target: f64,
    /// How congested the path has lately been.
    alpha: f64,
    latest_cut: Option<Time>,
    /// When the timer next runs out.
    next_period: Time,
    periods: u32,
    /// The bytes since the latest cut.
    sent: u64,
}

impl Dcqcn {
    pub(super) fn new(settings: &Settings, path: Path) -> Self {
        Self {
            byte_time: 1e12 / path.bandwidth.bytes_per_second(),
            gain: settings.dcqcn_gain,
            step: settings.dcqcn_step,
            period: settings.dcqcn_period,
            interval: settings.dcqcn_interval,
            rate: 1.0,
            target: 1.0,
            alpha: 1.0,
            latest_cut: None,
            next_period: Time::LIMIT,
            periods: 0,
            sent: 0,
        }
    }

    fn increase(&mut self) {
        let counts = [self.periods, (self.sent / BYTE_COUNTER) as u32];
        let steps = match counts.map(|count| count > FAST_RECOVERY) {
            [false, false] => 0.0,
            [true, true] => HYPER,
            _ => 1.0,
        };
        self.target = (self.target + steps * self.step).min(1.0);
        self.rate = (self.rate + self.target) / 2.0;
        if self.rate > 1.0 - LEAST_RATE {
            self.rate = 1.0;
        }
    }

    fn catch_up(&mut self, now: Time) {
        if now < self.next_period {
            return;
        }
        let periods = (now - self.next_period).0 / self.period.0 + 1;
        self.next_period += self.period * periods;
        self.alpha *= (1.0 - self.gain).powf(periods as f64);
        for _ in 0..periods {
            if self.rate == 1.0 {
                break;
            }
            self.periods += 1;
            self.increase();
        }
    }
}

impl Control for Dcqcn {
    fn marking(&self, path: Path) -> Marking {
        let [least, most] = QUEUES.map(|bytes| (bytes * (path.queue / QUEUES[1]).min(1.0)) as u64);
        Marking::ByLength { least, most }
    }

    fn sent(&mut self, now: Time, bytes: u32) -> Time {
        self.catch_up(now);
        if self.rate == 1.0 {
            return Time::ZERO;
        }
        let gap = Time((f64::from(bytes) * self.byte_time / self.rate) as u64);
        self.sent += u64::from(bytes);
        if self.sent % BYTE_COUNTER < u64::from(bytes) {
            self.increase();
        }
        gap
    }

    fn acknowledged(&mut self, &Feedback { now, marked, .. }: &Feedback) {
        if !marked || self.latest_cut.is_some_and(|cut| now < cut + self.interval) {
            return;
        }
        self.catch_up(now);
        // As in NVIDIA's NICs, cuts in a row keep the target of the first.
        if self.periods > 0 {
            self.target = self.rate;
        }
        self.rate = (self.rate * (1.0 - self.alpha / 2.0)).max(LEAST_RATE);
        self.alpha = (1.0 - self.gain) * self.alpha + self.gain;
        self.latest_cut = Some(now);
        self.next_period = now + self.period;
        self.periods = 0;
        self.sent = 0;
    }

    fn is_at_rest(&self) -> bool {
        self.rate == 1.0
    }
}

#[cfg(test)]
mod tests {
    use tracewind_workload::Bandwidth;

    use super::*;

    #[test]
    fn one_notice_halves_the_rate_and_each_period_then_halves_what_is_missing() {
        let path = Path {
            round_trip: 1e6,
            bandwidth_delay: 1e3,
            bandwidth: Bandwidth::from_bytes_per_second(1e9),
            packet: 1e3,
            payload: 1e3,
            queue: 1e5,
        };
        let mut flow = Dcqcn::new(&Settings::default(), path);
        let at = |microseconds: u64| Time::from_ns(1000 * microseconds);
        assert_eq!(flow.sent(at(0), 1000), Time::ZERO);
        // The second notice comes within the interval, and does not count.
        for now in [at(10), at(20)] {
            let round_trip = Time::ZERO;
            flow.acknowledged(&Feedback {
                now,
                bytes: 0,
                in_flight: 0,
                round_trip,
                marked: true,
                senders: 1,
            });
        }
        for (period, rate) in [(0, 0.5), (1, 0.75), (2, 0.875), (4, 0.96875)] {
            assert_eq!(flow.sent(at(11 + 55 * period), 1000), Time((1e6 / rate) as u64));
        }
    }
}
