//! A time that depends on a message's size.

use tracewind_workload::{Bytes, Time};

use super::value::{Limited, Value};

/// Measured times in order of size: straight lines between them, and level beyond. None is no cost.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Costs(Vec<Point>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Point {
    size: Bytes,
    time: Time,
    /// Picoseconds for each further byte, up to the next point.
    slope: f64,
}

impl Costs {
    #[inline]
    pub(crate) fn of(&self, bytes: Bytes) -> Time {
        match self.0.first() {
            None => Time::ZERO,
            Some(first) if bytes <= first.size => first.time,
            Some(_) => self.interpolate(bytes),
        }
    }

    fn interpolate(&self, bytes: Bytes) -> Time {
        let Point { size, time, slope } = self.0[self.0.partition_point(|it| it.size <= bytes) - 1];
        Time((time.0 as f64 + (bytes.0 - size.0) as f64 * slope + 0.5) as u64)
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
        let mut points: Vec<_> =
            points.into_iter().map(|(size, time)| Point { size, time, slope: 0.0 }).collect();
        for next in 1..points.len() {
            let (low, high) = (points[next - 1], points[next]);
            if low.size >= high.size {
                return Err(format!("the sizes must rise, but {} follows {}", high.size, low.size));
            }
            let rise = high.time.0 as f64 - low.time.0 as f64;
            points[next - 1].slope = rise / (high.size.0 - low.size.0) as f64;
        }
        Ok(Self(points))
    }

    fn print(&self) -> String {
        self.0.iter().map(|point| (point.size, point.time)).collect::<Vec<_>>().print()
    }
}

impl Limited<Time> for Costs {
    fn check(&self, low: &Time, high: &Time) -> Result<(), String> {
        self.0.iter().try_for_each(|point| point.time.check(low, high))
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
