//! The size of a message, from its count and the id of its datatype.

use tracewind_workload::{Builder, Bytes, Rank};

use super::Reader;
use super::numbers::{natural, times};
use crate::error::Parsed;
use crate::options::SimgridSyntax::{Tagged, TaggedBytes};

/// Bytes per element, by type id, as SimGrid has them on x86-64.
#[rustfmt::skip]
const SIZES: [u8; 60] = [
    8, 4, 1, 2, 8, 4, 1, 8, 1, 1, 2, 4, 8, 8, 16, 4, 1, 1, 2, 4, 8, 1, 2, 4, 8,
    8, 16, 32, 8, 8, 8, 16, 16, 8, 8, 8, 16, 16, 4, 4, 8, 16, 8, 16, 16, 4, 2, 4, 8, 16,
    32, 1, 8, 16, 32, 0, 0, 1, 8, 8,
];
/// Every release counts the types up to this one in elements. Up to 3.28, the others were counted in bytes.
pub(super) const LAST_BASIC: f64 = 6.0;
pub(super) const DERIVED: f64 = -1.0;

/// What the counts of the other types tell of the release.
#[derive(Default)]
pub(super) struct Counts {
    pub(super) may_be_bytes: u64,
    pub(super) are_elements: bool,
}

impl Counts {
    pub(super) fn report(&self, job: &mut Builder) {
        let what = "counts are of elements; `trace.simgrid_syntax=tagged-bytes` reads those of SimGrid 3.20 to 3.28";
        job.assume(what, if self.are_elements { 0 } else { self.may_be_bytes });
    }
}

impl Reader<'_> {
    /// The size of `count` elements.
    #[inline]
    pub(super) fn bytes(&mut self, rank: Rank, count: f64, type_id: Option<&f64>) -> Parsed<Bytes> {
        times(count, self.element(rank, &[count], type_id)?)
    }

    /// The bytes that each unit of `counts` stands for.
    #[inline]
    pub(super) fn element(
        &mut self,
        rank: Rank,
        counts: &[f64],
        type_id: Option<&f64>,
    ) -> Parsed<u64> {
        match type_id {
            None => Ok(if self.ranks[rank.index()].doubles { 8 } else { 1 }),
            Some(&id) if (0.0..=LAST_BASIC).contains(&id) => {
                Ok(SIZES[natural(id, "a datatype")? as usize].into())
            }
            Some(&id) => self.other_element(counts, id),
        }
    }

    fn other_element(&mut self, counts: &[f64], id: f64) -> Parsed<u64> {
        let is_empty = counts.iter().all(|&count| count == 0.0);
        if id == DERIVED {
            let size = self.options.simgrid_derived_size;
            return match size {
                _ if is_empty || self.options.simgrid_syntax == TaggedBytes || self.syntax() != Tagged => Ok(1),
                Some(size) => {
                    self.job.assume("a derived datatype has the size `trace.simgrid_derived_size`", 1);
                    Ok(size.0)
                }
                None => Err("the datatype is a derived one, whose size SimGrid does not record; give it \
                    with `trace.simgrid_derived_size`, or record with `tracewind record`. A trace of \
                    SimGrid 3.20 to 3.28 has it, and needs `trace.simgrid_syntax=tagged-bytes`"
                    .into()),
            };
        }
        let size = SIZES.get(natural(id, "a datatype")? as usize);
        let size = u64::from(*size.ok_or_else(|| format!("unknown datatype {id}"))?);
        if self.options.simgrid_syntax == TaggedBytes {
            return Ok(1);
        }
        if size > 1 && !is_empty && self.options.simgrid_syntax != Tagged {
            self.counts.may_be_bytes += 1;
            self.counts.are_elements |=
                counts.iter().any(|&count| !(count as u64).is_multiple_of(size));
        }
        Ok(size)
    }
}
