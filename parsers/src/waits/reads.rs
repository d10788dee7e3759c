//! Ties a read, whose condition only the program knows, to the writes that made the value it saw.

use ahash::{AHashMap, AHashSet};
use tracewind_workload::Rank;

use super::{Effect, Event, Findings, INFERRED, Instant, Link, NO_WRITE, Word, Write, wrapped_sum};

/// How many later writes may have been under way when a read took its value.
const OVERTAKEN: usize = 4096;

pub(super) struct Read {
    /// Where it has ended.
    pub(super) event: Event,
    pub(super) ended: Instant,
    /// The entry that issued it.
    pub(super) issue: usize,
    pub(super) word: Word,
    pub(super) value: i64,
    /// What it added, if it is a fetch-and-add.
    pub(super) term: i64,
    pub(super) is_atomic: bool,
    /// Whether failed polls came before it.
    pub(super) was_blocked: bool,
}

/// A rank brings its view of its own window up to date, and then reads it by loads that no log shows.
pub(super) struct Refresh {
    pub(super) event: Event,
    pub(super) ended: Instant,
    pub(super) was_blocked: bool,
    /// Whether the rank looks again before it communicates in another way.
    pub(super) goes_on: bool,
}

/// The writes to one word, in the order of their issue.
struct Timeline<'a> {
    writes: &'a [Write],
    /// What each left.
    values: Vec<Option<i64>>,
    /// For each write so far, how many its rank had seen the effect of.
    informed: Vec<usize>,
    /// The same for each rank now.
    seen: AHashMap<Rank, usize>,
    /// The writes whose terms have been taken out again, and what is left of the last of them.
    taken: (usize, i64),
}

/// `reads` are those of one word, in the order of their end.
pub(super) fn resolve(reads: &[Read], writes: &[Write], findings: &mut Findings) {
    let Some(first) = reads.first() else { return };
    let is_before_all = writes.first().is_none_or(|write| first.ended < write.issued);
    let mut value = Some(if is_before_all { first.value } else { 0 });
    let left = |write: &Write| {
        value = match write.effect {
            Effect::Sets(value) => Some(value),
            Effect::Adds(term) => {
                write.found.or(value).map(|old| wrapped_sum(old, term, write.word.width))
            }
            Effect::Changes => None,
        };
        value
    };
    let values = writes.iter().map(left).collect();
    let mut timeline =
        Timeline { writes, values, informed: Vec::new(), seen: AHashMap::new(), taken: (0, 0) };
    for read in reads {
        let issued = timeline.advance(read.ended);
        let causes = match read.term {
            ..=-1 => timeline.take(read, issued),
            1.. if !timeline.is_last_to_count(read, issued) => continue,
            _ => timeline.causes(read, issued, findings),
        };
        let is_far = read.word.region.home != read.event.rank;
        let repeats = (read.was_blocked && is_far).then_some(read.issue);
        let others = causes.into_iter().filter(|write| write.event.rank != read.event.rank);
        findings.links.extend(others.map(|write| Link { repeats, ..write.link(read.event) }));
    }
}

impl<'a> Timeline<'a> {
    /// Returns how many writes had been issued by then.
    fn advance(&mut self, until: Instant) -> usize {
        while let Some(write) =
            self.writes.get(self.informed.len()).filter(|write| write.issued <= until)
        {
            self.informed.push(self.seen.get(&write.event.rank).copied().unwrap_or(0));
        }
        self.informed.len()
    }

    /// The write that left the value, and if that is a term, the other terms that it does not follow from.
    fn causes(&mut self, read: &Read, issued: usize, findings: &mut Findings) -> Vec<&'a Write> {
        let seen = self.seen.entry(read.event.rank).or_default();
        let mut recent = (*seen..issued).rev().take(OVERTAKEN);
        let count = match recent.find(|&at| self.values[at] == Some(read.value)) {
            Some(at) => at + 1,
            None if issued == *seen
                || matches!(self.writes[issued - 1].effect, Effect::Sets(_)) =>
            {
                findings.job.assume(NO_WRITE, read.was_blocked.into());
                return Vec::new();
            }
            None => {
                findings.job.assume(INFERRED, (read.was_blocked && issued > *seen + 1).into());
                issued
            }
        };
        let mut known = std::mem::replace(seen, count);
        let (mut causes, mut writers, mut at) = (Vec::new(), AHashSet::new(), count);
        while at > known {
            at -= 1;
            let write = &self.writes[at];
            causes.extend(writers.insert(write.event.rank).then_some(write));
            known =
                if let Effect::Sets(_) = write.effect { at } else { known.max(self.informed[at]) };
        }
        causes
    }

    /// An event's wait or a semaphore's takes out what the earliest posts put in, however many more had come.
    fn take(&mut self, read: &Read, issued: usize) -> Vec<&'a Write> {
        let (mut causes, (next, spare)) = (Vec::new(), &mut self.taken);
        if read.value < read.term.saturating_neg() {
            return causes;
        }
        *spare = spare.saturating_add(read.term);
        while *spare < 0 && *next < issued {
            if let Effect::Adds(term @ 1..) | Effect::Sets(term @ 1..) = self.writes[*next].effect {
                causes.push(&self.writes[*next]);
                *spare += term;
            }
            *next += 1;
        }
        *spare = (*spare).max(0);
        causes
    }

    /// Drawing from a counter is no waiting. But the rank that resets it next has found that all have come.
    fn is_last_to_count(&self, read: &Read, issued: usize) -> bool {
        self.writes.get(issued).is_some_and(|next| {
            next.event.rank == read.event.rank
                && matches!(next.effect, Effect::Sets(_) | Effect::Adds(..0))
        })
    }
}

/// A rank that spun waited for all that had been written to it by then. One that looked only once is
/// taken to have found the oldest flag that it had not seen.
pub(super) fn resolve_refreshes(
    refreshes: &[Refresh],
    mut writes: &[Write],
    findings: &mut Findings,
) {
    let (mut has_spun, mut has_found) = (false, false);
    for &Refresh { event, ended, was_blocked, goes_on } in refreshes {
        let issued = &writes[..writes.partition_point(|write| write.issued <= ended)];
        let is_flag = |write: &Write| write.event.rank != event.rank && write.word.width <= 8;
        let flag = issued.iter().position(is_flag).filter(|_| !was_blocked);
        let (seen, rest) = writes.split_at(flag.map_or(issued.len(), |at| at + 1));
        let mut writers = AHashSet::from([event.rank]);
        let latest = seen.iter().rev().filter(|write| writers.insert(write.event.rank));
        findings.links.extend(latest.map(|write| write.link(event)));
        has_spun = has_spun || was_blocked;
        has_found = has_found || writers.len() > 1;
        if !goes_on {
            let guess = "a rank that spins on its own window waits for all that was written there meanwhile";
            let what = if std::mem::take(&mut has_found) { guess } else { NO_WRITE };
            findings.job.assume(what, std::mem::take(&mut has_spun).into());
        }
        writes = rest;
    }
}
