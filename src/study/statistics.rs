//! Means over groups of rows, with their 95% intervals.

use polars::prelude::{DataFrame, PolarsResult};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::results::{ids, reals, table};

/// For each value of `key`, in order of first appearance, the mean of each of `columns` under its own name.
/// Nulls are left out.
#[expect(deprecated, reason = "lazy aggregation would double the time of the first build")]
pub(super) fn means(frame: &DataFrame, key: &str, columns: &[&str]) -> PolarsResult<DataFrame> {
    let mut means = frame.group_by_stable([key])?.select(columns.iter().copied()).mean()?;
    means.set_column_names(&[&[key], columns].concat())?;
    Ok(means)
}

/// For each value of `key` that has values in `column`: their `count` and `mean`, and with two or
/// more the `low` and `high` end of the mean's 95% interval, by Student's t.
#[expect(deprecated, reason = "lazy aggregation would double the time of the first build")]
pub(super) fn intervals(frame: &DataFrame, key: &str, column: &str) -> PolarsResult<DataFrame> {
    let known = frame.select([key, column])?.drop_nulls(Some(&[column]))?;
    let groups = known.group_by_stable([key])?.select([column]);
    let mut found = groups.mean()?;
    for more in [groups.count()?, groups.std(1)?] {
        found.with_column(more[1].clone())?;
    }
    found.set_column_names(&[key, "mean", "count", "deviation"])?;

    let (means, counts) = (reals(&found, "mean")?, ids(&found, "count")?);
    let deviations = reals(&found, "deviation")?;
    let ends = |row: usize| {
        let (mean, count) = (means[row]?, f64::from(counts[row]?));
        let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
        let half = student.inverse_cdf(0.975) * deviations[row]? / count.sqrt();
        Some((mean - half, mean + half))
    };
    let ends: Vec<_> = (0..found.height()).map(ends).collect();
    let ends = table!(ends in ends => "low": ends.map(|it| it.0), "high": ends.map(|it| it.1));
    found.drop("deviation")?.hstack(ends.to_frame().columns())
}

#[cfg(test)]
mod tests {
    use polars::df;

    use super::*;

    #[test]
    fn the_interval_is_students() {
        let values = [Some(1.0), Some(2.0), Some(3.0), Some(4.0), Some(5.0), Some(7.0), None, None];
        let frame = df!("key" => [4u32, 4, 4, 4, 4, 2, 2, 9], "value" => values).unwrap();
        let found = intervals(&frame, "key", "value").unwrap();
        assert_eq!(ids(&found, "count").unwrap(), [Some(5), Some(1)]);
        assert_eq!(reals(&found, "mean").unwrap(), [Some(3.0), Some(7.0)]);
        // The standard deviation is the root of 2.5, and tables give t = 2.776 for four degrees of freedom.
        let half = 2.776 * (2.5_f64 / 5.0).sqrt();
        for (end, expected) in [("low", 3.0 - half), ("high", 3.0 + half)] {
            let ends = reals(&found, end).unwrap();
            assert!((ends[0].unwrap() - expected).abs() < 1e-3 && ends[1].is_none());
        }
    }
}
