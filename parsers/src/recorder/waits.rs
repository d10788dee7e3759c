//! Ties each of OpenSHMEM's waits to the writes that satisfied it, and a lock to its last holder.
//!
//! The writes to a word are replayed in the order of their issue, until the wait's test passes.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use ahash::AHashMap;
use tracewind_workload::{Builder, Rank};

use super::record::{Kind, MISSHAPEN, Record, choose, natural};
use crate::error::Parsed;
use crate::mpi::Handle;

/// A record of some rank's log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Event {
    pub(super) rank: Rank,
    pub(super) position: u32,
}

impl Event {
    pub(super) fn key(self) -> Handle {
        Handle::from(self.rank.0) << 32 | Handle::from(self.position)
    }
}

#[derive(Default)]
pub(super) struct Links {
    awaiting: AHashMap<Event, Rank>,
    awaited: AHashMap<Event, Vec<Event>>,
}

impl Links {
    /// Who waits for a write, or for a lock that is given up.
    pub(super) fn awaiting(&self, write: Event) -> Option<Rank> {
        self.awaiting.get(&write).copied()
    }

    pub(super) fn awaited(&self, wait: Event) -> &[Event] {
        self.awaited.get(&wait).map_or(&[], Vec::as_slice)
    }

    /// A write that an earlier wait of the rank has seen needs no second link.
    fn add(&mut self, write: Event, wait: Event) {
        if self.awaiting.insert(write, wait.rank).is_none() {
            self.awaited.entry(wait).or_default().push(write);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Sets,
    Adds,
    /// It leaves a value that was not recorded.
    Changes,
}

#[derive(Clone, Copy)]
struct Write {
    issued: i64,
    event: Event,
    location: i64,
    span: i64,
    effect: Effect,
    value: i64,
}

/// What a wait asks of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Test {
    /// The sum of 1, 2 and 4 if less, equal and greater pass.
    outcomes: i64,
    operand: i64,
    signed: bool,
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

struct Wait {
    ended: i64,
    event: Event,
    location: i64,
    width: i64,
    test: Test,
    /// The word as the wait began, and as it ended.
    before: i64,
    after: i64,
}

/// A word that somebody waits on.
#[derive(Default)]
struct Word {
    writes: Vec<Write>,
    /// How many of them earlier waits have used up, and the value that those left.
    used: usize,
    value: Option<i64>,
    last_test: Option<Test>,
}

#[derive(Default)]
struct Memory {
    host: String,
    writes: Vec<Write>,
    waits: Vec<Wait>,
}

/// When a lock was taken, by which record, and the record that gave it up.
type Holding = (i64, Event, Option<Event>);

/// The writes, waits and locks of a job.
pub(super) struct History {
    memories: Vec<Memory>,
    locks: BTreeMap<i64, Vec<Holding>>,
}

impl History {
    pub(super) fn new(hosts: Vec<String>) -> Self {
        let memories = hosts.into_iter().map(|host| Memory { host, ..Memory::default() }).collect();
        Self { memories, locks: BTreeMap::new() }
    }

    pub(super) fn observe(&mut self, rank: Rank, record: Record) -> Parsed<()> {
        let event = Event { rank, position: record.position };
        match (record.kind, record.numbers) {
            (Kind::ShmemAccess, [_, _, _, _, 0]) => {}
            (
                Kind::ShmemAccess,
                &[_, _, target, _, effect @ 1..=3, issued, location, span, value],
            ) => {
                let effect = choose(&[Effect::Sets, Effect::Adds, Effect::Changes], effect - 1)?;
                let memory = self.memories.get_mut(natural::<usize>(target)?);
                let write = Write { issued, event, location, span, effect, value };
                memory.ok_or_else(|| format!("the job has no PE {target}"))?.writes.push(write);
            }
            (
                Kind::ShmemWait,
                &[ended, location, width @ 1..=8, signed, outcomes, operand, before, after],
            ) => {
                let test = Test { outcomes, operand, signed: signed != 0 };
                let wait = Wait { ended, event, location, width, test, before, after };
                self.memories[rank.index()].waits.push(wait);
            }
            (Kind::ShmemLock, &[0, lock]) => {
                let latest = self.locks.get_mut(&lock).and_then(|holdings| holdings.last_mut());
                let held = latest.filter(|(_, taken, freed)| taken.rank == rank && freed.is_none());
                held.into_iter().for_each(|(.., freed)| *freed = Some(event));
            }
            (Kind::ShmemLock, &[taken, lock]) => {
                self.locks.entry(lock).or_default().push((taken, event, None))
            }
            (Kind::ShmemAccess | Kind::ShmemWait | Kind::ShmemLock, _) => Err(MISSHAPEN)?,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn resolve(mut self, job: &mut Builder) -> Links {
        let mut links = Links::default();
        for holdings in self.locks.values_mut() {
            holdings.sort_unstable();
            for pair in holdings.windows(2) {
                if let [(_, _, Some(freed)), (_, taken, _)] = *pair
                    && freed.rank != taken.rank
                {
                    links.add(freed, taken);
                }
            }
        }
        for memory in &self.memories {
            let mut words = memory.words();
            let is_far =
                |write: &Write| self.memories[write.event.rank.index()].host != memory.host;
            for wait in &memory.waits {
                let word = words.entry((wait.location, wait.width)).or_default();
                word.satisfy(wait, is_far, &mut links, job);
            }
        }
        links
    }
}

impl Memory {
    /// The words that are waited on, by location and width, each with its writes in order.
    fn words(&self) -> BTreeMap<(i64, i64), Word> {
        let mut words: BTreeMap<_, _> =
            self.waits.iter().map(|wait| ((wait.location, wait.width), Word::default())).collect();
        for write in &self.writes {
            let (from, to) = (write.location, write.location.saturating_add(write.span.max(0)));
            for (&(location, width), word) in words.range_mut((from.saturating_sub(7), 0)..(to, 0))
            {
                if (location, width) == (from, write.span) {
                    word.writes.push(*write);
                } else if location.saturating_add(width) > from && to > from {
                    word.writes.push(Write { effect: Effect::Changes, ..*write });
                }
            }
        }
        // A stable sort, so that one PE's writes of the same instant keep their order.
        words.values_mut().for_each(|word| word.writes.sort_by_key(|write| write.issued));
        words
    }
}

impl Word {
    fn satisfy(
        &mut self,
        wait: &Wait,
        is_far: impl Fn(&Write) -> bool,
        links: &mut Links,
        job: &mut Builder,
    ) {
        let was_blocked = !wait.test.passes(wait.before);
        // The same test again means that the PE has reset the word itself, which no log shows.
        let is_new_test = self.last_test.replace(wait.test) != Some(wait.test);
        if !was_blocked && is_new_test && self.value.is_some_and(|value| wait.test.passes(value)) {
            return;
        }
        let fresh = &self.writes[self.used..];
        let mut issued = fresh.partition_point(|write| write.issued <= wait.ended);
        // Another host's clock may be ahead.
        if issued == 0 && was_blocked && fresh.first().is_some_and(is_far) {
            issued = 1;
        }
        let fresh = &fresh[..issued];
        if fresh.is_empty() {
            let what = "waits for a value that no recorded write brought hold nobody up";
            return job.assume(what, was_blocked.into());
        }
        let mut starts = self.value.into_iter().chain([0, wait.before]);
        let found = starts.find_map(|start| replay(fresh, start, wait));
        let (count, value) = found.unwrap_or((fresh.len(), wait.after));
        let last = fresh[count - 1];
        let is_guess = fresh.len() > 1 && (found.is_none() || last.effect == Effect::Changes);
        job.assume("of several writes, the one that satisfied a wait is inferred", is_guess.into());
        // A sum needs all its terms, and so does a mask.
        let needed =
            if last.effect == Effect::Sets { &fresh[count - 1..count] } else { &fresh[..count] };
        needed.iter().for_each(|write| links.add(write.event, wait.event));
        (self.used, self.value) = (self.used + count, Some(value));
    }
}

/// How many of `writes` it takes for a word that holds `start` to pass the wait's test, and the
/// value then. A sum must also come to what the wait saw, or else `start` is wrong.
fn replay(writes: &[Write], start: i64, wait: &Wait) -> Option<(usize, i64)> {
    let spare = 64 - 8 * wait.width;
    let (mut value, mut passed) = (start, None);
    for (at, write) in writes.iter().enumerate() {
        value = match write.effect {
            Effect::Sets => write.value,
            Effect::Adds => value.wrapping_add(write.value) << spare >> spare,
            // The writes of one PE arrive in order, so its first will do. Those of several make a mask.
            Effect::Changes if writes.iter().all(|it| it.event.rank == write.event.rank) => {
                wait.after
            }
            Effect::Changes => return None,
        };
        passed = passed.or(wait.test.passes(value).then_some((at + 1, value)));
        if passed.is_some() && (write.effect != Effect::Adds || value == wait.after) {
            return passed;
        }
    }
    None
}
