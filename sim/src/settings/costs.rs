//! A time that depends on a message's size.

use tracewind_workload::{Bytes, Time};

use super::value::{Limited, Value};

/// Measured times in order of size: straight lines between them, and level beyond. None is no cost.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Costs(Vec<(Bytes, Time)>);

impl Costs {
    #[inline]
    pub(crate) fn of(&self, bytes: Bytes) -> Time {
        if self.0.is_empty() { Time::ZERO } else { self.interpolate(bytes) }
    }

    fn interpolate(&self, bytes: Bytes) -> Time {
        let above = self.0.partition_point(|&(size, _)| size <= bytes);
        let (low, start) = self.0[above.saturating_sub(1)];
        match self.0.get(above) {
            Some(&(high, end)) if above > 0 => {
                let share = (bytes.0 - low.0) as f64 / (high.0 - low.0) as f64;
                start + (end - start).scaled(share) - (start - end).scaled(share)
            }
            _ => start,
        }
    }
}

impl Value for (Bytes, Time) {
    fn read(text: &str) -> Result<Self, String> {
        let (size, time) = text.split_once(':').ok_or_else(|| {
            format!("`{text}` is not a size and its time such as `4 KiB: 300 ns`")
        })?;
        Ok((Value::read(size.trim())?, Value::read(time.trim())?))
    }

    fn print(&self) -> String {
        format!("\"{}: {}\"", self.0, self.1)
    }
}

impl Value for Costs {
    fn read(text: &str) -> Result<Self, String> {
        let points: Vec<(Bytes, Time)> = Value::read(text)?;
        match points.windows(2).find(|pair| pair[0].0 >= pair[1].0) {
            Some(pair) => {
                Err(format!("the sizes must rise, but {} follows {}", pair[1].0, pair[0].0))
            }
            None => Ok(Self(points)),
        }
    }

    fn print(&self) -> String {
        self.0.print()
    }
}

impl Limited<Time> for Costs {
    fn check(&self, low: &Time, high: &Time) -> Result<(), String> {
        self.0.iter().try_for_each(|(_, time)| time.check(low, high))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_lie_on_straight_lines_and_stay_level_beyond_the_ends() {
        let costs = Costs::read("100 B: 10 ns, 200 B: 50 ns, 1 kB: 42 ns").unwrap();
        for (bytes, nanoseconds) in
            [(0, 10), (100, 10), (125, 20), (200, 50), (600, 46), (9999, 42)]
        {
            assert_eq!(costs.of(Bytes(bytes)), Time::from_ns(nanoseconds), "{bytes}");
        }
        assert_eq!(Costs::read(&costs.print()), Ok(costs));
        assert!(Costs::read("2 B: 1 ns, 1 B: 1 ns").unwrap_err().contains("must rise"));
    }
}
