//! Finds where a rising curve passes some levels, from few of its points.
//!
//! Without contention, completion time is the longest of many paths, each a straight line in the latency and in
//! the time per byte. So the curve is made of straight pieces, and a secant through two points of one piece is exact.

use crate::error::Result;

/// The most points that one search measures.
const MOST_POINTS: usize = 10;
/// A point counts as on a level if it misses it by less than this share of the level.
const NEAR: f64 = 0.005;
/// The most that a step goes beyond the furthest point, as a factor, and the factor if the curve is flat so far.
const LONGEST_STEP: f64 = 100.0;
const BLIND_STEP: f64 = 16.0;

/// How much worse the network was made, and the share by which the completion time rose.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub(super) change: f64,
    pub(super) cost: f64,
}

/// The measured points in order of their change, from the origin on.
pub(super) struct Search(Vec<Point>);

fn secant(a: Point, b: Point, level: f64) -> f64 {
    a.change + (level - a.cost) * (b.change - a.change) / (b.cost - a.cost)
}

impl Search {
    /// Measures at `first`, and then wherever it helps most to place `levels`, but never beyond `limit`.
    pub(super) fn run(
        levels: &[f64],
        first: f64,
        limit: f64,
        mut cost_at: impl FnMut(f64) -> Result<f64>,
    ) -> Result<Self> {
        let mut search = Self(vec![Point { change: 0.0, cost: 0.0 }]);
        let mut next = Some(first.min(limit)).filter(|&change| change > 0.0);
        while let Some(change) = next.filter(|_| search.0.len() <= MOST_POINTS) {
            let at = search.0.partition_point(|point| point.change < change);
            search.0.insert(at, Point { change, cost: cost_at(change)? });
            next = search.next(levels, limit);
        }
        Ok(search)
    }

    pub(super) fn points(&self) -> &[Point] {
        &self.0
    }

    /// The first point that reaches `level`, and the one before it.
    pub(super) fn around(&self, level: f64) -> Option<[Point; 2]> {
        self.0.array_windows().copied().find(|[_, after]| after.cost >= level * (1.0 - NEAR))
    }

    /// The change that costs `level`, if any that was measured does.
    pub(super) fn crossing(&self, level: f64) -> Option<f64> {
        self.around(level).map(|[before, after]| secant(before, after, level))
    }

    /// By what share of `level` the nearer of the points around it misses it; 0 if it is never reached.
    pub(super) fn miss(&self, level: f64) -> f64 {
        let miss = |point: Point| (point.cost / level - 1.0).abs();
        self.around(level).map_or(0.0, |[before, after]| miss(before).min(miss(after)))
    }

    fn next(&self, levels: &[f64], limit: f64) -> Option<f64> {
        let highest = levels.iter().copied().reduce(f64::max)?;
        let &[before, last] = self.0.last_chunk()?;
        if self.around(highest).is_none() && last.change < limit {
            let ahead = match last.cost > before.cost {
                true => secant(before, last, highest).min(last.change * LONGEST_STEP),
                false => last.change * BLIND_STEP,
            };
            return Some(ahead.min(limit));
        }
        let worst =
            levels.iter().copied().max_by(|&a, &b| self.miss(a).total_cmp(&self.miss(b)))?;
        (self.miss(worst) > NEAR).then(|| self.between(worst))?
    }

    /// The best guess at the change that costs `level`, strictly between the points around it.
    fn between(&self, level: f64) -> Option<f64> {
        let [before, after] = self.around(level)?;
        let mut rising: Vec<_> = self.0.iter().copied().filter(|point| point.cost > 0.0).collect();
        // A curve that starts flat leaves the origin on no piece that crosses a level.
        if before.cost > 0.0 || before.change == 0.0 {
            rising.push(self.0[0]);
        }
        rising.sort_by(|a, b| (a.cost - level).abs().total_cmp(&(b.cost - level).abs()));
        let guess = rising.first_chunk().map(|&[a, b]| secant(a, b, level));
        let chord = (before.cost > 0.0).then(|| secant(before, after, level));
        let middle = (before.change + after.change) / 2.0;
        let mut guesses = guess.into_iter().chain(chord).chain([middle]);
        guesses.find(|&change| before.change < change && change < after.change)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LEVELS: [f64; 3] = [0.01, 0.05, 0.1];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_line_after_some_slack_is_found(slack in 0.0..0.5f64, slope in 0.2..50.0f64) {
            let cost = |change: f64| Ok(slope * (change - slack).max(0.0));
            let search = Search::run(&LEVELS, 0.02, 1.1, cost).unwrap();
            prop_assert!(search.points().len() <= MOST_POINTS + 1);
            for level in LEVELS {
                let ratio = search.crossing(level).unwrap() / (slack + level / slope);
                prop_assert!((ratio - 1.0).abs() < 0.01, "{level}: {:?}", search.points());
            }
        }
    }

    #[test]
    fn a_flat_curve_passes_no_level() {
        let search = Search::run(&LEVELS, 1e-3, 1.0, |_| Ok(0.0)).unwrap();
        assert_eq!(search.points().last().unwrap().change, 1.0);
        assert_eq!(LEVELS.map(|level| search.crossing(level)), [None; 3]);
    }
}
