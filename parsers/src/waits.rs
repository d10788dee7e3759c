//! Works out what ranks waited for in one another's memory: flags, counters, events and locks.
//!
//! A reader tells a [`History`] of all ranks' writes, reads and locks, with times from a clock that they
//! share. The result is a list of [`Link`]s. Each leads from something that began to something that
//! ended later, so that together with the program's messages they form no cycle.

mod conditions;
mod locks;
mod polls;
mod reads;

use std::collections::BTreeMap;

use ahash::{AHashMap, AHashSet};
use tracewind_workload::{Builder, Rank};

pub(crate) use conditions::{Test, Wait};
pub(crate) use locks::{CRITICAL, Holding, Mode};
pub(crate) use polls::{Fetch, Polls};
use reads::{Read, Refresh};

/// The most bytes that count as one word.
pub(crate) const WIDEST: i64 = 64;

const NO_WRITE: &str = "waits for a value that no recorded write brought hold nobody up";
const INFERRED: &str = "of several writes, the one that satisfied a wait is inferred";

/// Nanoseconds on the clock that ranks share.
pub(crate) type Instant = i64;

/// An entry of some rank's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Event {
    pub(crate) rank: Rank,
    pub(crate) entry: usize,
}

/// After `wait`, its rank goes on only once `cause` has happened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub(crate) cause: Event,
    pub(crate) wait: Event,
    /// Whether the cause is a one-sided operation on the memory of the rank that waits.
    pub(crate) is_delivered: bool,
    /// The entry of a poll that the rank then makes once more, to see the change from afar.
    pub(crate) repeats: Option<usize>,
}

impl Link {
    pub(crate) fn new(cause: Event, wait: Event) -> Self {
        Self { cause, wait, is_delivered: false, repeats: None }
    }
}

/// Memory that a set of ranks expose to one another: a window, or OpenSHMEM's symmetric memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Space(pub(crate) u32);

/// One rank's part of a space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Region {
    pub(crate) space: Space,
    pub(crate) home: Rank,
}

/// A stretch of a region. Its offset counts the region's units, and its width bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Word {
    pub(crate) region: Region,
    pub(crate) offset: i64,
    pub(crate) width: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Sets(i64),
    Adds(i64),
    /// It leaves a value that was not recorded.
    Changes,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Write {
    pub(crate) event: Event,
    pub(crate) issued: Instant,
    pub(crate) word: Word,
    pub(crate) effect: Effect,
    /// What it fetched.
    pub(crate) found: Option<i64>,
}

impl Write {
    fn link(&self, wait: Event) -> Link {
        Link { is_delivered: self.word.region.home == wait.rank, ..Link::new(self.event, wait) }
    }
}

/// What the ranks of a job did in one another's memory.
#[derive(Default)]
pub(crate) struct History {
    /// By rank.
    hosts: Vec<String>,
    regions: BTreeMap<Region, Uses>,
    /// The bytes of a region's unit, where that is not 1.
    units: AHashMap<Region, i64>,
    /// The offsets that some rank has polled, on whichever rank.
    flags: AHashSet<(Space, i64)>,
    holdings: Vec<Holding>,
}

/// What was done in one region.
#[derive(Default)]
struct Uses {
    writes: Vec<Write>,
    reads: Vec<Read>,
    waits: Vec<Wait>,
    refreshes: Vec<Refresh>,
}

/// The links found so far, and the job that is told of guesses.
struct Findings<'a> {
    links: Vec<Link>,
    job: &'a mut Builder,
}

impl History {
    pub(crate) fn new(hosts: Vec<String>) -> Self {
        Self { hosts, ..Self::default() }
    }

    pub(crate) fn set_unit(&mut self, region: Region, bytes: i64) {
        if bytes > 1 {
            self.units.insert(region, bytes);
        }
    }

    pub(crate) fn write(&mut self, write: Write) {
        self.uses(write.word.region).writes.push(write);
    }

    pub(crate) fn hold(&mut self, holding: Holding) {
        self.holdings.push(holding);
    }

    pub(crate) fn wait(&mut self, wait: Wait) {
        self.uses(wait.word.region).waits.push(wait);
    }

    fn uses(&mut self, region: Region) -> &mut Uses {
        self.regions.entry(region).or_default()
    }

    /// What the history leaves open is noted in `job`.
    pub(crate) fn resolve(self, job: &mut Builder) -> Vec<Link> {
        let mut findings = Findings { links: Vec::new(), job };
        locks::resolve(self.holdings, &mut findings.links);
        for (region, mut uses) in self.regions {
            let unit = self.units.get(&region).copied().unwrap_or(1);
            // A plain read of data that nobody polls is ordered by other means.
            uses.reads.retain(|read| {
                read.is_atomic || self.flags.contains(&(region.space, read.word.offset))
            });
            // The sorts are stable, so that one rank's calls of the same instant keep their order.
            uses.writes.sort_by_key(|write| write.issued);
            uses.reads.sort_by_key(|read| read.ended);
            reads::resolve_refreshes(&uses.refreshes, &uses.writes, &mut findings);
            let host = |rank: Rank| self.hosts.get(rank.index());
            for word in uses.words(unit).into_values() {
                let is_far = |write: &Write| host(write.event.rank) != host(region.home);
                conditions::resolve(&word.waits, &word.writes, is_far, &mut findings);
                reads::resolve(&word.reads, &word.writes, &mut findings);
            }
        }
        findings.links
    }
}

impl Uses {
    /// The words that are read or waited on, by first byte and width, each with the writes that touch it.
    fn words(self, unit: i64) -> BTreeMap<(i64, i64), Uses> {
        let mut words = BTreeMap::<_, Uses>::new();
        let key = |word: Word| (word.offset.saturating_mul(unit), word.width);
        self.reads
            .into_iter()
            .for_each(|read| words.entry(key(read.word)).or_default().reads.push(read));
        self.waits
            .into_iter()
            .for_each(|wait| words.entry(key(wait.word)).or_default().waits.push(wait));
        for write in self.writes.into_iter().filter(|write| write.word.width > 0) {
            let (from, span) = key(write.word);
            let near = (from.saturating_sub(WIDEST), 0)..(from.saturating_add(span), 0);
            for (&(start, width), word) in words.range_mut(near) {
                if (start, width) == (from, span) {
                    word.writes.push(write);
                } else if start.saturating_add(width) > from {
                    word.writes.push(Write { effect: Effect::Changes, found: None, ..write });
                }
            }
        }
        words
    }
}

/// A sum as a word of this many bytes holds it.
fn wrapped_sum(a: i64, b: i64, width: i64) -> i64 {
    let spare = 64 - 8 * width.clamp(1, 8);
    a.wrapping_add(b) << spare >> spare
}
