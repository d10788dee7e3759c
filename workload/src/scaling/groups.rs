//! Communicators and collectives of the scaled grid. Each recorded row or plane stands for all that are like it.

use std::array::from_fn;

use ahash::AHashMap;

use super::ScaleError;
use super::grid::{Axes, Grid, Point, number};
use super::resize::Resized;
use crate::collective::{Collective, CollectiveKind, Sizes};
use crate::dag::{Workload, note};
use crate::ids::{CollectiveId, CommId, Rank};

/// The most that the collectives of a scaled workload may take.
const MOST_BYTES: u64 = 8 << 30;

/// The copies of a recorded communicator. They have consecutive numbers, and so have the copies of each collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Family {
    first: CommId,
    /// The dimensions that each spans.
    axes: Axes,
    /// How many lie along each of the others.
    copies: Point,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Groups {
    families: Vec<Family>,
    /// By recorded collective, its first copy, and its communicator's position in `families`.
    calls: Vec<(CollectiveId, u32)>,
}

impl Family {
    fn count(&self) -> u32 {
        self.copies.iter().product()
    }
}

impl Groups {
    /// Replaces the workload's communicators and collectives.
    pub(super) fn grow(workload: &mut Workload, grid: &Resized) -> Result<Self, ScaleError> {
        let (mut families, mut positions, mut communicators) =
            (Vec::new(), AHashMap::new(), Vec::new());
        let mut is_in_order = Vec::new();
        let mut position_of = |comm: CommId, families: &mut Vec<Family>| {
            *positions.entry(comm).or_insert_with(|| {
                families.push(copy_communicator(grid, workload.members(comm), &mut communicators));
                is_in_order.push(workload.members(comm).is_sorted());
                families.len() as u32 - 1
            })
        };
        position_of(CommId::WORLD, &mut families);
        let (mut calls, mut count, mut bytes) = (Vec::new(), 0, 0);
        for call in &workload.collectives {
            let known = families.len();
            let position = position_of(call.comm, &mut families);
            let family = families[position as usize];
            let members: u32 = grid.scaled.widths_along(family.axes).iter().product();
            let listed =
                if matches!(call.sizes, Sizes::Uniform(_)) { 0 } else { 8 * u64::from(members) };
            let new_members = if families.len() > known { 4 * u64::from(members) } else { 0 };
            bytes +=
                u64::from(family.count()) * (size_of::<Collective>() as u64 + listed + new_members);
            if bytes > MOST_BYTES {
                let limit = crate::Bytes(MOST_BYTES);
                return Err(ScaleError::Limit(format!(
                    "its collectives would pass the limit of {limit}; scale a part of it with `trace.window`"
                )));
            }
            calls.push((CollectiveId(count), position));
            count += family.count();
        }

        let mut collectives = Vec::with_capacity(count as usize);
        for (call, &(_, position)) in workload.collectives.iter().zip(&calls) {
            let family = families[position as usize];
            let copies = (family.first.0..).map(CommId).take(family.count() as usize);
            let recorded = workload.members(call.comm);
            collectives.extend(copies.map(|comm| {
                let (root, sizes) =
                    copy_call(grid, call, recorded, &communicators[comm.index()], family.axes);
                Collective { kind: call.kind, comm, root, sizes }
            }));
        }
        use CollectiveKind::{Allgather, Alltoall, Gather, ReduceScatter, Scatter};
        let with_blocks = collectives.iter().filter(|call| {
            matches!(call.kind, Allgather | Alltoall | Gather | ReduceScatter | Scatter)
        });
        let what = "scaled: a collective keeps the size of each member's block, so its data grows with its members";
        note(&mut workload.assumed, what, with_blocks.count() as u64);
        let (mut reordered, mut repeated) = (0, 0);
        for (call, &(_, position)) in workload.collectives.iter().zip(&calls) {
            let axes = families[position as usize].axes;
            let wraps =
                axes.iter().zip(grid.recorded.periodic).any(|(&spans, periodic)| spans && periodic);
            let is_uneven =
                matches!(&call.sizes, Sizes::PerMember(all) if all.iter().any(|it| *it != all[0]));
            repeated += u64::from(wraps && is_uneven);
            reordered += u64::from(!is_in_order[position as usize]);
        }
        let what = "scaled: a collective's uneven blocks repeat along a periodic dimension, which is wrong if only certain ranks have them";
        note(&mut workload.assumed, what, repeated);
        let what = "scaled: a communicator's members come in the order of their ranks, though the recorded ones did not";
        note(&mut workload.assumed, what, reordered);
        workload.communicators = communicators;
        workload.collectives = collectives;
        Ok(Self { families, calls })
    }

    /// The copy of a recorded collective that `rank` takes part in, and its member number there.
    #[inline]
    pub(super) fn part_of(
        &self,
        grid: &Resized,
        rank: Rank,
        recorded: CollectiveId,
    ) -> (CollectiveId, u32) {
        let (first, position) = self.calls[recorded.index()];
        let (Family { axes, copies, .. }, point) =
            (self.families[position as usize], grid.scaled.point(rank));
        let copy = from_fn(|axis| if axes[axis] { 0 } else { grid.likeness(axis, point[axis]).1 });
        (CollectiveId(first.0 + number(copy, copies)), member(&grid.scaled, axes, point))
    }
}

/// Members are in the order of their ranks.
#[inline]
fn member(grid: &Grid, axes: Axes, point: Point) -> u32 {
    number(from_fn(|axis| if axes[axis] { point[axis] } else { 0 }), grid.widths_along(axes))
}

fn copy_communicator(
    grid: &Resized,
    recorded: &[Rank],
    communicators: &mut Vec<Vec<Rank>>,
) -> Family {
    let axes = grid.recorded.span(recorded).expect("the grid was chosen to fit the communicators");
    let place = grid.recorded.point(recorded[0]);
    let copies =
        from_fn(|axis| if axes[axis] { 1 } else { grid.copies(axis, place[axis]).len() as u32 });
    let family = Family { first: CommId(communicators.len() as u32), axes, copies };
    let points = |widths| {
        let all = grid.scaled.with_widths(widths);
        (0..all.ranks()).map(move |number| all.point(Rank(number)))
    };
    for copy in points(copies) {
        let members = points(grid.scaled.widths_along(axes)).map(|within| {
            grid.scaled.rank(from_fn(|axis| {
                if axes[axis] {
                    within[axis]
                } else {
                    grid.copies(axis, place[axis])[copy[axis] as usize]
                }
            }))
        });
        communicators.push(members.collect());
    }
    family
}

/// The root and the sizes of a collective in a copy of its communicator.
fn copy_call(
    grid: &Resized,
    call: &Collective,
    recorded: &[Rank],
    members: &[Rank],
    axes: Axes,
) -> (u32, Sizes) {
    let root = grid.recorded.point(recorded[call.root as usize]);
    // A smaller grid may have no rank like the root.
    let like_root = from_fn(|axis| grid.copies(axis, root[axis]).first().copied().unwrap_or(0));
    let sizes = match &call.sizes {
        Sizes::PerMember(blocks) => {
            let blocks: AHashMap<_, _> = recorded.iter().zip(blocks).collect();
            Sizes::PerMember(
                members.iter().map(|&rank| *blocks[&grid.recorded_rank(rank)]).collect(),
            )
        }
        sizes => sizes.clone(),
    };
    (if call.kind.is_rooted() { member(&grid.scaled, axes, like_root) } else { 0 }, sizes)
}
