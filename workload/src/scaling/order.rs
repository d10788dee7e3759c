//! Whether ranks pass messages on, which decides how they may be repeated.
//!
//! Where even ranks send first and odd ones receive first, two odd ones side by side would wait for each other.

use super::ScaleError;
use super::exchanges::Exchanges;
use super::grid::{Axes, DIMENSIONS, Grid};
use crate::dag::Workload;
use crate::ids::Rank;

/// The dimensions along which even and odd ranks differ in that.
pub(super) fn alternation(
    workload: &Workload,
    grid: &Grid,
    exchanges: &Exchanges,
) -> Result<Axes, ScaleError> {
    let relays: Vec<_> =
        workload.all_ranks().map(|rank| exchanges.relays(rank, workload.program(rank))).collect();
    let agree = |a: Rank, b: Rank| {
        let mut both = relays[a.index()].iter().zip(&relays[b.index()]);
        both.all(|(a, b)| a.zip(*b).is_none_or(|(a, b)| a == b))
    };
    let mut alternates = Axes::default();
    for axis in (0..DIMENSIONS).filter(|&axis| grid.can_grow(axis)) {
        let repeats_after = |distance| {
            let offset = std::array::from_fn(|it| if it == axis { distance } else { 0 });
            (workload.all_ranks())
                .all(|rank| grid.neighbour(rank, offset).is_none_or(|other| agree(rank, other)))
        };
        alternates[axis] = !repeats_after(1);
        let mut steps = relays.iter().flat_map(|own| own.iter().zip(exchanges.offsets()));
        let has_relays = steps.any(|(&relays, offset)| relays == Some(true) && offset[axis] != 0);
        let has_one_inner_rank = !grid.periodic[axis] && grid.widths[axis] == 2 * grid.reach + 1;
        let cause = if has_one_inner_rank && (has_relays || alternates[axis]) {
            format!(
                "in its {grid} a rank receives before it sends on, and one inner rank does not show whether all \
                 do or every other; record it with {} ranks along each dimension",
                2 * grid.reach + 2
            )
        } else if alternates[axis] && !repeats_after(2) {
            format!(
                "in its {grid} some ranks receive before they send on and others do not, as when a token goes \
                 round, and not in a pattern that repeats"
            )
        } else {
            continue;
        };
        return Err(ScaleError::NoGrid(cause));
    }
    Ok(alternates)
}
