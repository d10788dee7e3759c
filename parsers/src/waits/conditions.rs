//! Ties a wait whose condition is known, as OpenSHMEM's are, to the writes that satisfied it.
//!
//! The writes to a word are replayed in the order of their issue, until the wait's test passes.

use std::cmp::Ordering;

use super::{Effect, Event, Findings, INFERRED, Instant, NO_WRITE, Word, Write, wrapped_sum};

/// What a wait asks of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Test {
    /// The sum of 1, 2 and 4 if less, equal and greater pass.
    pub(crate) outcomes: i64,
    pub(crate) operand: i64,
    pub(crate) signed: bool,
}

impl Test {
    fn passes(self, value: i64) -> bool {
        let order = match self.signed {
            true => value.cmp(&self.operand),
            false => (value as u64).cmp(&(self.operand as u64)),
        };
        let outcome = match order {
            Ordering::Less => 1,
            Ordering::Equal => 2,
            Ordering::Greater => 4,
        };
        self.outcomes & outcome != 0
    }
}

/// A rank's wait on a word of its own.
pub(crate) struct Wait {
    pub(crate) event: Event,
    pub(crate) ended: Instant,
    pub(crate) word: Word,
    pub(crate) test: Test,
    /// The word as the wait began, and as it ended.
    pub(crate) before: i64,
    pub(crate) after: i64,
}

/// `waits` and `writes` are those of one word, in order.
pub(super) fn resolve(
    waits: &[Wait],
    mut writes: &[Write],
    is_far: impl Fn(&Write) -> bool,
    findings: &mut Findings,
) {
    // What the writes that earlier waits have used up left in the word.
    let (mut value, mut last_test) = (None, None);
    for wait in waits {
        let was_blocked = !wait.test.passes(wait.before);
        // The same test again means that the rank has reset the word itself, which no log shows.
        let is_new_test = last_test.replace(wait.test) != Some(wait.test);
        if !was_blocked && is_new_test && value.is_some_and(|value| wait.test.passes(value)) {
            continue;
        }
        let mut issued = writes.partition_point(|write| write.issued <= wait.ended);
        // Another host's clock may be ahead.
        if issued == 0 && was_blocked && writes.first().is_some_and(&is_far) {
            issued = 1;
        }
        let fresh = &writes[..issued];
        if fresh.is_empty() {
            findings.job.assume(NO_WRITE, was_blocked.into());
            continue;
        }
        let found =
            value.into_iter().chain([0, wait.before]).find_map(|start| replay(fresh, start, wait));
        let (count, left) = found.unwrap_or((fresh.len(), wait.after));
        let last = fresh[count - 1];
        let is_guess = fresh.len() > 1 && (found.is_none() || last.effect == Effect::Changes);
        findings.job.assume(INFERRED, is_guess.into());
        // A sum needs all its terms, and so does a mask.
        let first = if let Effect::Sets(_) = last.effect { count - 1 } else { 0 };
        findings.links.extend(fresh[first..count].iter().map(|write| write.link(wait.event)));
        writes = &writes[count..];
        value = Some(left);
    }
}

/// How many of `writes` it takes for a word that holds `start` to pass the wait's test, and the
/// value then. A sum must also come to what the wait saw, or else `start` is wrong.
fn replay(writes: &[Write], start: i64, wait: &Wait) -> Option<(usize, i64)> {
    let (mut value, mut passed) = (start, None);
    for (at, write) in writes.iter().enumerate() {
        value = match write.effect {
            Effect::Sets(value) => value,
            Effect::Adds(term) => wrapped_sum(value, term, wait.word.width),
            // The writes of one rank arrive in order, so its first will do. Those of several make a mask.
            Effect::Changes if writes.iter().all(|it| it.event.rank == write.event.rank) => {
                wait.after
            }
            Effect::Changes => return None,
        };
        passed = passed.or(wait.test.passes(value).then_some((at + 1, value)));
        if passed.is_some() && (!matches!(write.effect, Effect::Adds(_)) || value == wait.after) {
            return passed;
        }
    }
    None
}
