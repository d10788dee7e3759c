//! Times, sizes and rates, and how users write them.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::str::FromStr;

use byte_unit::Byte;

/// A quantity that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct QuantityError {
    text: String,
    expected: String,
}

impl QuantityError {
    fn new(text: &str, expected: &str) -> Self {
        Self { text: text.to_owned(), expected: expected.to_owned() }
    }
}

/// The text with a unit that is spelt out, such as `usec`, `GByte/s` or `4096 bytes`, as its symbol.
fn abbreviated(text: &str) -> String {
    const SYMBOLS: [(&str, &str); 18] = [
        ("pico", "p"),
        ("nano", "n"),
        ("micro", "u"),
        ("milli", "m"),
        ("kilo", "k"),
        ("mega", "M"),
        ("giga", "G"),
        ("tera", "T"),
        ("seconds", "s"),
        ("second", "s"),
        ("secs", "s"),
        ("sec", "s"),
        ("bytes", "B"),
        ("byte", "B"),
        ("Bytes", "B"),
        ("Byte", "B"),
        ("Bit", "bit"),
        ("bits", "bit"),
    ];
    // Each of the words has one of these letters, and the usual symbols have none.
    if !text.contains(['a', 'c', 'e', 'l', 't']) {
        return text.trim().to_owned();
    }
    SYMBOLS.iter().fold(text.trim().to_owned(), |text, (word, symbol)| text.replace(word, symbol))
}

/// An instant or a duration in picoseconds. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

const TIME_UNITS: [(&str, u64); 5] =
    [("s", 1_000_000_000_000), ("ms", 1_000_000_000), ("us", 1_000_000), ("ns", 1_000), ("ps", 1)];

impl Time {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// The longest replay, 53 days. Anything later is refused, which leaves room to add without overflow.
    pub const LIMIT: Self = Self(1 << 62);

    /// A whole number of nanoseconds.
    #[inline]
    pub const fn from_ns(ns: u64) -> Self {
        Self(ns.saturating_mul(1_000))
    }

    /// The time in nanoseconds, as the result tables hold it.
    pub fn as_ns(self) -> f64 {
        self.0 as f64 / 1e3
    }

    /// The time multiplied by `factor`, to the nearest picosecond.
    #[inline]
    pub fn scaled(self, factor: f64) -> Self {
        // A float holds only 53 bits, so the common case must not pass through one.
        if factor == 1.0 { self } else { Self((self.0 as f64 * factor + 0.5) as u64) }
    }
}

impl Add for Time {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Time {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Time {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Time {
    type Output = Self;
    #[inline]
    fn mul(self, times: u64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl Sum for Time {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, Add::add)
    }
}

impl FromStr for Time {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ascii = text.trim().replace(['µ', 'μ'], "u");
        let ascii = abbreviated(&ascii);
        if ascii == "0" {
            return Ok(Self::ZERO);
        }
        TIME_UNITS
            .iter()
            .find_map(|&(unit, ps)| {
                Some(ascii.strip_suffix(unit)?.trim().parse::<f64>().ok()? * ps as f64)
            })
            .filter(|ps| (0.0..=Self::LIMIT.0 as f64).contains(ps))
            .map(|ps| Self(ps.round() as u64))
            .ok_or_else(|| {
                QuantityError::new(text, "a time of at most 53 days with its unit (ps, ns, us, ms or s), such as `30 ns`")
            })
    }
}

/// Exact by default; `{:.3}` rounds to three decimals of the largest unit that fits.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, ps) =
            TIME_UNITS.into_iter().find(|&(_, ps)| self.0 >= ps).unwrap_or(("ns", 1_000));
        let value = self.0 as f64 / ps as f64;
        match f.precision() {
            Some(decimals) => write!(f, "{value:.decimals$} {unit}"),
            None => write!(f, "{value} {unit}"),
        }
    }
}

/// A size in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub u64);

impl Bytes {
    /// The largest single message, 1 TiB.
    pub const LIMIT: Self = Self(1 << 40);
}

impl FromStr for Bytes {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = abbreviated(text);
        // To an MPI user `64K` is 65,536, and to others 64,000.
        if let Some(number) = size.strip_suffix(['k', 'K', 'm', 'M', 'g', 'G', 't', 'T'])
            && number.trim().parse::<f64>().is_ok()
        {
            let prefix = size[number.len()..].to_uppercase();
            let [binary, decimal] =
                [format!("{prefix}iB"), format!("{}B", prefix.replace('K', "k"))].map(|unit| {
                    let bytes =
                        Byte::parse_str(format!("{number}{unit}"), false).unwrap_or_default();
                    format!("`{number}{unit}` for {} bytes", bytes.as_u64())
                });
            return Err(QuantityError::new(
                text,
                &format!("a clear size: write {binary}, or {decimal}"),
            ));
        }
        // `64kb` would be read as bits, which nobody means for a size.
        Byte::parse_str(&size, false)
            .ok()
            .filter(|_| !size.contains('b'))
            .map(|size| Self(size.as_u64()))
            .ok_or_else(|| QuantityError::new(text, "a size such as `512 B`, `100 kB` or `4 KiB`"))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = Byte::from_u64(self.0).get_exact_unit(false);
        write!(f, "{value} {unit}")
    }
}

/// A rate of transfer, which may be infinite.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Bandwidth {
    bytes_per_second: f64,
}

impl Bandwidth {
    /// Any size takes no time.
    pub const INFINITE: Self = Self::from_bytes_per_second(f64::INFINITY);

    /// A rate in bytes per second.
    pub const fn from_bytes_per_second(bytes_per_second: f64) -> Self {
        Self { bytes_per_second }
    }

    /// The rate in bytes per second.
    pub const fn bytes_per_second(self) -> f64 {
        self.bytes_per_second
    }

    /// How long `bytes` take at this rate, to the nearest picosecond.
    pub fn time_for(self, bytes: Bytes) -> Time {
        Time((bytes.0 as f64 * (1e12 / self.bytes_per_second) + 0.5) as u64)
    }
}

impl FromStr for Bandwidth {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rate = abbreviated(text);
        if rate == "inf" {
            return Ok(Self::INFINITE);
        }
        rate.strip_suffix("/s")
            .or_else(|| rate.strip_suffix("ps"))
            // Without a `b` or a `B` it could be bits or bytes.
            .filter(|size| size.contains(['b', 'B']))
            .and_then(|size| Byte::parse_str(size, false).ok())
            .filter(|size| size.as_u64() > 0)
            .map(|size| Self::from_bytes_per_second(size.as_u64() as f64))
            .ok_or_else(|| {
                QuantityError::new(text, "a rate above zero such as `100 Gb/s` or `12.5 GB/s`")
            })
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.bytes_per_second.is_infinite() {
            f.write_str("inf")
        } else {
            write!(f, "{} Gb/s", self.bytes_per_second * 8.0 / 1e9)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quantities_read_as_people_write_them() {
        assert_eq!("30 ns".parse(), Ok(Time(30_000)));
        assert_eq!(" 1.5µs ".parse(), Ok(Time(1_500_000)));
        assert_eq!("2e-3 s".parse(), Ok(Time(2_000_000_000)));
        assert_eq!("100kB".parse(), Ok(Bytes(100_000)));
        assert_eq!("1.5 KiB".parse(), Ok(Bytes(1536)));
        assert_eq!("4096".parse(), Ok(Bytes(4096)));
        for time in ["2 usec", "2usecs", "2 microseconds", "2000 nsec", "0.002 msec", "2e-6 sec"] {
            assert_eq!(time.parse(), Ok(Time(2_000_000)), "{time}");
        }
        for size in ["4096 bytes", "4096 Byte", "4 KiByte", "4.096 kilobytes", "4Ki"] {
            assert_eq!(size.parse(), Ok(Bytes(4096)), "{size}");
        }
        for rate in [
            "100 Gb/s",
            "100Gbps",
            "100 Gbit/s",
            "12.5 GB/s",
            "12.5 GByte/s",
            "12.5 Gbytes/sec",
            "100 GBit/s",
        ] {
            assert_eq!(rate.parse::<Bandwidth>().unwrap().time_for(Bytes(1)), Time(80), "{rate}");
        }
    }

    #[test]
    fn doubtful_quantities_are_refused() {
        for time in ["30", "-1 ns", "nan ns", "inf s", "1,5 us", "ns", ""] {
            assert!(time.parse::<Time>().is_err(), "{time}");
        }
        let error = "64K".parse::<Bytes>().unwrap_err().to_string();
        assert!(error.contains("`64KiB` for 65536 bytes, or `64kB` for 64000 bytes"), "{error}");
        for size in ["64k", "1 M", "2g", "64kb", "8 bits", "-1 B", "1,5 kB", "4 KiBs", ""] {
            assert!(size.parse::<Bytes>().is_err(), "{size}");
        }
        for rate in ["100", "100 G/s", "0 Gb/s", "100 Gb"] {
            assert!(rate.parse::<Bandwidth>().is_err(), "{rate}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn printed_quantities_read_back(value in 1u64..1 << 46) {
            prop_assert_eq!(Time(value).to_string().parse(), Ok(Time(value)));
            prop_assert_eq!(Bytes(value).to_string().parse(), Ok(Bytes(value)));
            let rate = Bandwidth::from_bytes_per_second(value as f64);
            prop_assert_eq!(rate.to_string().parse(), Ok(rate));
        }
    }
}
