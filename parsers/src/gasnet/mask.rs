//! What a process's `GASNET_TRACEMASK` has hidden.

use tracewind_workload::Builder;

use super::line::natural;

/// The letters that a process traces, and what its closing statistics say of the others.
#[derive(Default)]
pub(super) struct Mask {
    /// `None` is the default, which has all.
    letters: Option<Box<[u8]>>,
    has_statistics: bool,
    atomics: u64,
    collectives: u64,
}

impl Mask {
    pub(super) fn set(&mut self, letters: &[u8]) {
        self.letters = Some(letters.to_ascii_uppercase().into());
    }

    pub(super) fn has(&self, letter: u8) -> bool {
        self.letters.as_ref().is_none_or(|all| all.contains(&letter) != all.contains(&b'^'))
    }

    /// Takes a line of the footer, such as `COLL_REDUCE_NB: 4 avg/min/max/total ...`.
    pub(super) fn count(&mut self, text: &[u8]) {
        let Some(colon) = memchr::memchr(b':', text) else { return };
        let (name, count) = (&text[..colon], natural(&text[colon + 1..], "").unwrap_or(0));
        let is_bookkeeping =
            name.ends_with(b"_ALLOC") || name.ends_with(b"_FREE") || name.ends_with(b" cnt");
        self.has_statistics |= name == b"Total gets";
        if name.starts_with(b"RATOMIC_") {
            self.atomics = self.atomics.saturating_add(count);
        } else if name.starts_with(b"COLL_")
            && !name.starts_with(b"COLL_BARRIER")
            && !is_bookkeeping
        {
            self.collectives = self.collectives.saturating_add(count);
        }
    }

    pub(super) fn report(&self, is_ex: bool, job: &mut Builder) {
        let mut report = |letters: &[u8], what: &str, count: u64| {
            if !letters.iter().all(|&letter| self.has(letter)) {
                job.assume(&format!("GASNET_TRACEMASK lacks {what}; record with {RECIPE}"), count);
            }
        };
        let known = |count| if self.has_statistics { count } else { 1 };
        report(b"GPB", "G, P or B, so gets, puts or barriers are missing", 1);
        report(b"W", "W, so any collectives are missing", known(self.collectives));
        report(
            b"R",
            "R, so any remote atomics are missing",
            if is_ex { known(self.atomics) } else { 0 },
        );
        let what = "A, so any RPCs, locks and other active messages are missing, and waiting for them is computation";
        report(b"A", what, 1);
    }
}

const RECIPE: &str = "GPSBWNHRODAX";
