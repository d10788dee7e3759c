//! Reads the rate and the eager limit off a ping-pong.

use tracewind_workload::Bytes;

use crate::survey::Series;
use crate::{Distance, median};

/// Messages of this size and more show a path's rate.
pub(super) const LONG: Bytes = Bytes(128 << 10);
/// Steps at smaller sizes come from inline data, and not from a handshake.
const LEAST_LIMIT: Bytes = Bytes(1024);
/// A size has reached the level of long messages at this share of it.
const LEVEL: f64 = 0.85;

/// The sizes from `least` to 16 times that with their times, and the size before if there is only one.
fn stretch(ping_pong: &Series, least: Bytes) -> Vec<(f64, f64)> {
    let sizes = ping_pong.times.range(least..=Bytes(16 * least.0));
    let before = ping_pong.times.range(..least).next_back().filter(|_| sizes.clone().count() == 1);
    before.into_iter().chain(sizes).map(|(size, &time)| (size.0 as f64, time)).collect()
}

/// The median of the slopes between points, which one disturbed point does not move.
fn slope(points: &[(f64, f64)]) -> Option<f64> {
    let slopes = points.iter().enumerate().flat_map(|(nth, high)| {
        points[..nth].iter().map(move |low| (high.1 - low.1) / (high.0 - low.0))
    });
    median(slopes).filter(|&slope| slope > 0.0)
}

/// That of the longest messages.
pub(super) fn pace(ping_pong: &Series) -> Option<f64> {
    slope(&stretch(ping_pong, LONG.max(Bytes(ping_pong.largest().0.0 / 16))))
}

/// The eager limit, if the times show one. A `handshake` takes at least that long.
///
/// Beyond its bytes' time on the wire, an eager message takes longer as it grows, since it is copied. One with a
/// handshake does not. So the limit is where that time jumps by a handshake, or else where it stops growing.
/// Within a node the caches blur both, and only a jump that is also a fifth of the time counts.
pub(super) fn limit(ping_pong: &Series, handshake: f64, distance: Distance) -> Option<Bytes> {
    // In the times of still longer messages, a few microseconds are lost in the noise.
    let long = stretch(ping_pong, LONG);
    let pace = slope(&long)?;
    let beyond: Vec<_> =
        ping_pong.points().map(|(size, time)| (size, time - size.0 as f64 * pace)).collect();
    let level = median(long.iter().map(|(size, time)| time - size * pace))?;
    let least = ping_pong.smallest().1 + handshake / 2.0;
    let candidates =
        || (2..beyond.len()).filter(|&at| beyond[at].0 > LEAST_LIMIT && beyond[at].1 >= least);
    let jumps = |&at: &usize| {
        let [first, second, third] = [at - 2, at - 1, at].map(|at| beyond[at]);
        let growth = (second.1 - first.1).max(0.0) / (second.0.0 - first.0.0) as f64;
        let jump = third.1 - second.1 - growth * (third.0.0 - second.0.0) as f64;
        let is_clear = distance > Distance::Node || jump >= ping_pong.up_to(third.0) / 5.0;
        third.0 <= LONG && jump >= handshake * 0.75 && is_clear
    };
    let is_level = |at: usize| distance > Distance::Node && beyond[at].1 >= level * LEVEL;
    let first = candidates().find(|at| jumps(at) || is_level(*at))?;
    Some(beyond[first - 1].0.max(Bytes(beyond[first].0.0 / 2)))
}
