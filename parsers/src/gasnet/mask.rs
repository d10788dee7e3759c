//! What a process's `GASNET_TRACEMASK` has hidden.

use tracewind_workload::Builder;

use super::line::{after, natural};

const RECIPE: &str = "GPSBWNHRODAX";
const COLLECTIVES: [&str; 6] =
    ["COLL_BROADCAST", "COLL_SCATTER", "COLL_GATHER", "COLL_EXCHANGE", "COLL_REDUCE", "COLL_SCAN"];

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
        self.has_statistics |= text.starts_with(b"Total gets:");
        let total = match text {
            _ if text.starts_with(b"RATOMIC_") => &mut self.atomics,
            _ if COLLECTIVES.iter().any(|name| text.starts_with(name.as_bytes())) => {
                &mut self.collectives
            }
            _ => return,
        };
        let count = after(text, ":").and_then(|count| natural(count, "a count").ok());
        *total = total.saturating_add(count.unwrap_or(0));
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
