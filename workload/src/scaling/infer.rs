//! Finds the grid in which a workload's messages all go to neighbours.

use std::array::from_fn;

use ahash::AHashSet;

use super::ScaleError;
use super::grid::{DIMENSIONS, Grid, Offset, factorings};
use crate::collective::{Library, Sizes};
use crate::dag::{Op, Workload};
use crate::ids::Rank;

/// Halos that are wider than two ranks' domains are not known in practice.
const LONGEST_REACH: u32 = 2;

/// What a rank's neighbours fill, as its peers in an all-to-all would too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reached {
    World,
    Row,
    Neighbours,
}

/// The grid with the nearest neighbours, and then the fewest dimensions, that explains every message and communicator.
///
/// One that can grow in every dimension goes first.
pub(super) fn grid(workload: &Workload) -> Result<(Grid, Reached), ScaleError> {
    let refuse = |cause: &str| Err(ScaleError::NoGrid(cause.into()));
    if workload.collectives.iter().any(|call| matches!(call.sizes, Sizes::PerPair(_))) {
        return refuse("an all-to-all has a size for each pair of ranks, and new pairs have none");
    }
    let peers: Vec<_> = workload.all_ranks().map(|rank| peers(workload, rank)).collect();
    if workload.library() == Some(Library::Nccl) && peers.iter().all(Vec::is_empty) {
        return refuse(
            "a training trace is scaled as it is read; give the profiler's or Chakra's own files",
        );
    }
    if peers.iter().all(Vec::is_empty) {
        return refuse(
            "its ranks exchange no messages outside collectives, so nothing shows a grid",
        );
    }
    let shapes = (1..=LONGEST_REACH).flat_map(|reach| {
        let widths = (1..=DIMENSIONS).flat_map(|count| factorings(workload.ranks(), count));
        widths.map(move |widths| Grid {
            widths: from_fn(|axis| widths.get(axis).copied().unwrap_or(1)),
            periodic: Default::default(),
            reach,
        })
    });
    let mut used: Vec<_> = workload.collectives.iter().map(|call| call.comm).collect();
    used.sort_unstable();
    used.dedup();
    let is_complete = peers.iter().all(|own| own.len() + 1 == peers.len());
    let with_reached = |grid: Grid| {
        let is_short_ring = |axis: usize| grid.periodic[axis] && grid.widths[axis] == 3;
        let fills_row = grid.reach > 1 && grid.reaches_a_whole_row()
            || has_folded_row(&grid, &peers, is_short_ring);
        let reached = if fills_row { Reached::Row } else { Reached::Neighbours };
        (grid, if is_complete { Reached::World } else { reached })
    };
    let (mut objection, mut with_narrow) = (None, None);
    for grid in shapes.filter_map(|shape| fit(shape, &peers)) {
        let misfit = used.iter().find(|&&comm| grid.span(workload.members(comm)).is_none());
        let is_narrow = |axis: usize| grid.widths[axis] > 1 && !grid.can_grow(axis);
        let cause = match misfit {
            _ if !(0..DIMENSIONS).any(|axis| grid.can_grow(axis))
                || is_complete && (0..DIMENSIONS).any(is_narrow) =>
            {
                let doubt = if is_complete {
                    "every rank sends to every other. If that is no all-to-all, "
                } else {
                    ""
                };
                let which = if is_complete { "each" } else { "a" };
                let width = 2 * grid.reach + 1;
                let further =
                    if grid.reach == 1 { ", or 5 if neighbours are two away" } else { "" };
                format!(
                    "{doubt}its ranks form a {grid}; record it with at least {width} ranks along {which} dimension{further}"
                )
            }
            Some(comm) => {
                format!("its ranks form a {grid}, of which communicator {comm} is no row or plane")
            }
            None if has_folded_row(&grid, &peers, is_narrow) => format!(
                "its ranks form a {grid}, with diagonal neighbours in only some planes, as when each sends to a \
                 whole longer row; record an all-to-all as a collective, and a halo on a wider grid"
            ),
            // A grid with neighbours two away also looks like one of twice the dimensions, half of them narrow.
            None if (0..DIMENSIONS).any(is_narrow) => {
                with_narrow.get_or_insert(grid);
                continue;
            }
            None => return Ok(with_reached(grid)),
        };
        // Where the nearest neighbours already explain the messages, a longer reach would only misread them.
        if objection.as_ref().is_some_and(|&(reach, _)| reach < grid.reach) {
            break;
        }
        objection.get_or_insert((grid.reach, cause));
    }
    match with_narrow {
        Some(grid) => Ok(with_reached(grid)),
        None => refuse(&objection.map_or_else(|| irregularity(&peers), |(_, cause)| cause)),
    }
}

/// Whether two dimensions in a row, of which one `is_short`, may be a longer one that is folded: messages go
/// diagonally in their plane, and not in some other. A halo has diagonals in all planes or none.
fn has_folded_row(grid: &Grid, peers: &[Vec<Rank>], is_short: impl Fn(usize) -> bool) -> bool {
    let offsets = offsets(grid, peers);
    let has_diagonal = |a: usize, b: usize| offsets.iter().any(|it| it[a] != 0 && it[b] != 0);
    let dimensions = grid.widths.iter().filter(|&&width| width > 1).count();
    (1..dimensions).any(|b| (is_short(b - 1) || is_short(b)) && has_diagonal(b - 1, b))
        && (1..dimensions).any(|b| (0..b).any(|a| !has_diagonal(a, b)))
}

fn pairs(peers: &[Vec<Rank>]) -> impl Iterator<Item = (Rank, Rank)> {
    (0..).map(Rank).zip(peers).flat_map(|(from, peers)| peers.iter().map(move |&to| (from, to)))
}

/// The directions in which any rank sends.
fn offsets(grid: &Grid, peers: &[Vec<Rank>]) -> AHashSet<Offset> {
    pairs(peers).map(|(from, to)| grid.offset(from, to)).collect()
}

/// The other ranks that a rank sends to or accesses.
fn peers(workload: &Workload, rank: Rank) -> Vec<Rank> {
    let peers = workload.program(rank).ops.iter().filter_map(|op| match *op {
        Op::Send { to, .. } | Op::Remote { target: to, .. } => Some(to).filter(|&to| to != rank),
        _ => None,
    });
    peers.collect::<AHashSet<_>>().into_iter().collect()
}

/// The grid with its periodic edges, if every rank sends in the same directions as far as it has neighbours there.
fn fit(mut grid: Grid, peers: &[Vec<Rank>]) -> Option<Grid> {
    let open = grid;
    for (from, to) in pairs(peers) {
        for (axis, distance) in open.offset(from, to).map(i32::unsigned_abs).into_iter().enumerate()
        {
            if distance > grid.reach {
                let is_wrapped = grid.widths[axis] - distance <= grid.reach && grid.can_grow(axis);
                grid.periodic[axis] = is_wrapped.then_some(true)?;
            }
        }
    }
    let offsets = offsets(&grid, peers);
    let is_regular = (0..).map(Rank).zip(peers).all(|(rank, peers)| {
        offsets.iter().filter(|&&offset| grid.neighbour(rank, offset).is_some()).count()
            == peers.len()
    });
    is_regular.then_some(grid)
}

fn irregularity(peers: &[Vec<Rank>]) -> String {
    let (rank, most) = peers
        .iter()
        .enumerate()
        .rev()
        .max_by_key(|(_, peers)| peers.len())
        .expect("there are ranks");
    let mut shown = most.clone();
    shown.sort_unstable();
    let listed: Vec<_> = shown.iter().take(12).map(Rank::to_string).collect();
    format!(
        "in no grid of one to four dimensions do all its ranks send to their neighbours alone, and alike \
         (rank {rank} sends to {} ranks: {}{}). If only its start or end is irregular, leave that out with `trace.window`",
        shown.len(),
        listed.join(", "),
        if shown.len() > listed.len() { ", ..." } else { "" },
    )
}
