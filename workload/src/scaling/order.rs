//! Whether ranks pass messages on, which decides how they may be repeated.
//!
//! Where even ranks send first and odd ones receive first, two odd ones side by side would wait for each other.

use std::collections::BTreeMap;

use super::ScaleError;
use super::exchanges::Exchanges;
use super::grid::{Axes, DIMENSIONS, Grid, Offset};
use super::resize::Resized;
use crate::dag::Workload;
use crate::ids::Rank;

/// On a shorter ring, too many counts of messages are a multiple of its steps by chance.
const SHORTEST_RING: u32 = 4;
/// On a shorter one, a sweep is too like a halo of three or four fields to be refused.
const SHORTEST_SWEEP: u32 = 6;

/// Refuses what may be a collective that is written as sends round a ring. Its steps would have to grow with the ring.
///
/// Returns whether there is a doubt: it has one step more, like Cannon's algorithm, or goes round both ways. That is
/// too often a plain shift or a halo to be refused.
pub(super) fn refuse_rings(
    workload: &Workload,
    grid: &Grid,
    exchanges: &Exchanges,
) -> Result<bool, ScaleError> {
    if has_sweeps(workload, grid, exchanges, SHORTEST_SWEEP) {
        return Err(ScaleError::NoGrid(format!(
            "in its {grid} most messages go one way as many times in a row as there are other ranks in a row, as \
             in the sweeps of NAS BT and SP, whose steps would grow with the grid. If they do not, record it with \
             another width"
        )));
    }
    let mut is_doubtful = has_sweeps(workload, grid, exchanges, SHORTEST_RING);
    for (position, offset) in exchanges.offsets().iter().enumerate() {
        let axes: Vec<_> = (0..DIMENSIONS).filter(|&axis| offset[axis] != 0).collect();
        let [axis] = axes[..] else { continue };
        let steps = grid.widths[axis] as usize - 1;
        let goes_round = |steps, both_ways| {
            grid.periodic[axis]
                && workload.all_ranks().all(|rank| {
                    let [forth, back] = exchanges.sent(rank, position);
                    forth > 0
                        && forth.is_multiple_of(steps)
                        && back == if both_ways { forth } else { 0 }
                })
        };
        let is_only_ring = grid.widths[axis] == grid.ranks() && grid.ranks() >= SHORTEST_RING;
        is_doubtful |= goes_round(steps + 1, false) || is_only_ring && goes_round(steps, true);
        if grid.widths[axis] >= SHORTEST_RING && goes_round(steps, false) {
            return Err(ScaleError::NoGrid(format!(
                "in its {grid} every rank sends one way a multiple of {steps} times, as in a ring allreduce, \
                 whose steps would grow with the ring. Record it as a collective, or if it is none, with \
                 another number of steps"
            )));
        }
    }
    Ok(is_doubtful)
}

/// Refuses collectives whose root goes through all members in turn, where the members become more or fewer.
pub(super) fn refuse_turns(workload: &Workload, grid: &Resized) -> Result<(), ScaleError> {
    let mut roots = BTreeMap::<_, Vec<u32>>::new();
    for call in workload.collectives.iter().filter(|call| call.kind.is_rooted()) {
        roots.entry((call.comm, call.kind)).or_default().push(call.root);
    }
    for ((comm, kind), mut roots) in roots {
        let members = workload.members(comm);
        let count = members.len() as u32;
        roots.dedup();
        let changes = grid
            .recorded
            .span(members)
            .is_some_and(|axes| grid.recorded.widths_along(axes) != grid.scaled.widths_along(axes));
        // A loop that begins again, or a stray call, makes a step of another length.
        let mostly_steps_by = |step: u32| {
            let steps = roots.windows(2).filter(|pair| (pair[0] + step) % count == pair[1]).count();
            steps + 1 >= count as usize && 4 * steps >= 3 * (roots.len() - 1)
        };
        if changes && (mostly_steps_by(1) || mostly_steps_by(count - 1)) {
            return Err(ScaleError::NoGrid(format!(
                "the {count} members of a communicator are the root of a {kind} in turn, as in SUMMA, so the number \
                 of calls would grow with its {}. If that is only at its start or end, leave it out with `trace.window`",
                grid.recorded
            )));
        }
    }
    Ok(())
}

/// Whether every rank sends most of its messages in runs that go once round a ring of at least this width.
fn has_sweeps(workload: &Workload, grid: &Grid, exchanges: &Exchanges, least: u32) -> bool {
    let goes_round = |&(offset, length): &(Offset, usize)| {
        let mut rings = (0..DIMENSIONS).filter(|&axis| offset[axis] != 0 && grid.periodic[axis]);
        rings.any(|axis| grid.widths[axis] >= least && grid.widths[axis] as usize == length + 1)
    };
    workload.all_ranks().all(|rank| {
        let runs = exchanges.runs(rank);
        let [all, round] = [false, true].map(|only_round| {
            runs.iter().filter(|run| !only_round || goes_round(run)).map(|run| run.1).sum::<usize>()
        });
        runs.len() > 1 && 2 * round > all
    })
}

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
        let steps = relays.iter().flat_map(|own| own.iter().zip(exchanges.offsets()));
        let relayed = steps.filter(|&(&relays, _)| relays == Some(true));
        let furthest = relayed.map(|(_, offset)| offset[axis].unsigned_abs()).max().unwrap_or(0);
        // An order shows only in two inner ranks, of which one sends to the other.
        let distance = furthest.max(alternates[axis].into());
        let least = 2 * grid.reach + distance + 1;
        let cause = if distance > 0 && !grid.periodic[axis] && grid.widths[axis] < least {
            format!(
                "in its {grid} a rank receives before it sends on, and the inner ranks are too few to show whether \
                 all do or every other; record it with {least} ranks along each dimension"
            )
        } else if alternates[axis] && !repeats_after(2) {
            let is_odd_ring = grid.periodic[axis] && grid.widths[axis] % 2 == 1;
            let advice = ". If even and odd ranks take turns, record it with even widths";
            format!(
                "in its {grid} some ranks receive before they send on and others do not, as when a token goes \
                 round, and not in a pattern that repeats{}",
                if is_odd_ring { advice } else { "" }
            )
        } else {
            continue;
        };
        return Err(ScaleError::NoGrid(cause));
    }
    Ok(alternates)
}
