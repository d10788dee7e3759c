//! The shape of the scaled grid, and which recorded position each of its positions is like.

use std::array::from_fn;

use super::ScaleError;
use super::grid::{Axes, DIMENSIONS, Grid, Point, factorings};
use crate::ids::Rank;

/// One dimension grows by at most this many times the factor of another.
const MOST_UNEVEN: f64 = 2.0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Resized {
    pub(super) recorded: Grid,
    pub(super) scaled: Grid,
    axes: [Axis; DIMENSIONS],
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Axis {
    /// By scaled coordinate, the recorded one, and how many before it have the same.
    likenesses: Vec<(u32, u32)>,
    /// By recorded coordinate, the scaled ones.
    copies: Vec<Vec<u32>>,
}

/// How the recorded ranks may be repeated.
#[derive(Clone, Copy)]
pub(super) struct Repetition {
    /// Unless their exchanges are, a rank needs the very neighbours that it had. Then only whole periods can repeat.
    pub(super) are_alike: bool,
    /// Where even and odd ranks have to stay in turn.
    pub(super) alternates: Axes,
}

impl Resized {
    pub(super) fn new(
        recorded: Grid,
        ranks: u32,
        repetition: Repetition,
    ) -> Result<Self, ScaleError> {
        let Repetition { are_alike, alternates } = repetition;
        let shape = |ranks| shape(&recorded, ranks, repetition);
        let Some(widths) = shape(ranks) else {
            let text = |ranks| {
                Some(format!("{ranks} ({})", recorded.with_widths(shape(ranks)?).widths_text()))
            };
            let nearest = [(1..ranks).rev().find_map(text), (ranks..=Rank::LIMIT).find_map(text)];
            let rule = if are_alike {
                format!(
                    "a dimension that changes needs at least {} ranks, and none may grow over twice as much as another",
                    2 * recorded.reach + 1
                )
            } else {
                "its ranks differ in how many messages they exchange, so only periodic dimensions can grow, by whole \
                 and nearly equal factors"
                    .to_owned()
            };
            let parity = if alternates.contains(&true) {
                "its even and odd ranks take turns, so a width grows by an even number; "
            } else {
                ""
            };
            let rule = format!("{parity}{rule}");
            let nearest = nearest.into_iter().flatten().collect::<Vec<_>>().join(" and ");
            return Err(ScaleError::Size { grid: recorded.to_string(), ranks, rule, nearest });
        };
        let axes = from_fn(|axis| Axis::new(&recorded, axis, widths[axis], alternates[axis]));
        Ok(Self { recorded, scaled: recorded.with_widths(widths), axes })
    }

    pub(super) fn recorded_rank(&self, rank: Rank) -> Rank {
        let point = self.scaled.point(rank);
        self.recorded.rank(from_fn(|axis| self.likeness(axis, point[axis]).0))
    }

    /// The recorded coordinate that a scaled one is like, and the scaled one's position among its [`copies`](Self::copies).
    #[inline]
    pub(super) fn likeness(&self, axis: usize, coordinate: u32) -> (u32, u32) {
        self.axes[axis].likenesses[coordinate as usize]
    }

    /// The scaled coordinates that are like a recorded one.
    #[inline]
    pub(super) fn copies(&self, axis: usize, coordinate: u32) -> &[u32] {
        &self.axes[axis].copies[coordinate as usize]
    }
}

impl Axis {
    /// Edges stay edges. What lies between repeats in order, and in pairs if it `alternates`.
    fn new(recorded: &Grid, axis: usize, width: u32, alternates: bool) -> Self {
        let own = recorded.widths[axis];
        let edge = if recorded.periodic[axis] || width == own { 0 } else { recorded.reach };
        let inner = own - 2 * edge;
        let period = if alternates && width != own { inner - inner % 2 } else { inner };
        let mut copies = vec![Vec::new(); own as usize];
        let likenesses = (0..width).map(|coordinate| {
            let like = match coordinate {
                _ if coordinate < edge => coordinate,
                _ if coordinate >= width - edge => own - (width - coordinate),
                _ => edge + (coordinate - edge) % period,
            };
            let copies: &mut Vec<u32> = &mut copies[like as usize];
            copies.push(coordinate);
            (like, copies.len() as u32 - 1)
        });
        Self { likenesses: likenesses.collect(), copies }
    }
}

/// The widths for so many ranks that are most nearly in the recorded proportions.
fn shape(
    recorded: &Grid,
    ranks: u32,
    Repetition { are_alike, alternates }: Repetition,
) -> Option<Point> {
    let grows = |axis: &usize| recorded.can_grow(*axis) && (are_alike || recorded.periodic[*axis]);
    let (growing, fixed): (Vec<_>, Vec<_>) = (0..DIMENSIONS).partition(grows);
    let fixed: u32 = fixed.iter().map(|&axis| recorded.widths[axis]).product();
    if growing.is_empty() || !ranks.is_multiple_of(fixed) {
        return (ranks == recorded.ranks()).then_some(recorded.widths);
    }
    let fitting = factorings(ranks / fixed, growing.len()).into_iter().filter_map(|chosen| {
        let (mut widths, mut least, mut most) = (recorded.widths, f64::INFINITY, 0.0f64);
        for (&axis, width) in growing.iter().zip(chosen) {
            if width <= 2 * recorded.reach
                || !are_alike && !width.is_multiple_of(widths[axis])
                || alternates[axis] && width % 2 != widths[axis] % 2
            {
                return None;
            }
            let factor = f64::from(width) / f64::from(widths[axis]);
            least = least.min(factor);
            most = most.max(factor);
            widths[axis] = width;
        }
        (most <= MOST_UNEVEN * least).then_some((most / least, widths))
    });
    // The first of equals has its largest width last, as `MPI_Dims_create` would give it.
    fitting.min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, widths)| widths)
}
