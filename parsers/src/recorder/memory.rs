//! What MPI's and OpenSHMEM's one-sided operations and locks tell of waiting.

use ahash::{AHashMap, AHashSet};
use tracewind_workload::{Access, Time};

use super::Job;
use super::process::Process;
use super::record::MISSHAPEN;
use crate::error::Parsed;
use crate::waits::{
    CRITICAL, Effect, Event, Fetch, Holding, Instant, Mode, Polls, Region, Space, WIDEST, Word,
    Write,
};

/// A lock that is held.
pub(super) struct Held {
    mode: Mode,
    pub(super) asked: Instant,
    /// The entry that asked for it.
    first: usize,
    waits: Vec<(Instant, usize)>,
    pub(super) accesses: usize,
    /// Whether an access followed the end of another.
    has_steps: bool,
    /// The rank's totals as it took the lock.
    before: Totals,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    work: Time,
    /// Calls that are not one-sided.
    other_calls: u64,
}

#[derive(Default)]
pub(super) struct Memory {
    pub(super) polls: Polls,
    /// The fetches whose values are still to come, by the log's numbers for them.
    fetches: AHashMap<i64, usize>,
    /// The requests of one-sided operations.
    pub(super) requests: AHashSet<i64>,
    /// By space and lock; `None` stands for all.
    pub(super) locks: AHashMap<(Space, Option<i64>), Held>,
    totals: Totals,
}

impl Memory {
    pub(super) fn pass(&mut self, gap: Time, slept: Time) {
        self.totals.work += self.polls.pass(gap, slept) + slept;
    }

    /// The rank communicates by other means.
    pub(super) fn interrupt(&mut self) {
        self.polls.interrupt();
        self.totals.other_calls += 1;
    }

    pub(super) fn ends_access(&mut self, request: i64) -> bool {
        !self.requests.is_empty() && self.requests.remove(&request)
    }

    fn held(&mut self, space: Space, lock: i64) -> Option<&mut Held> {
        let lock = Some(lock).filter(|&lock| self.locks.contains_key(&(space, Some(lock))));
        self.locks.get_mut(&(space, lock))
    }
}

impl Process {
    /// What the operation at `entry` does to memory: its effect, the time of its issue, its offset, span
    /// and operand, and if it fetches a word, the value that it expects and the log's number for it.
    pub(super) fn accessed(
        &mut self,
        entry: usize,
        access: Access,
        region: Region,
        numbers: &[i64],
        job: &mut Job,
    ) -> Parsed<()> {
        if let Some(held) = self.memory.held(region.space, region.home.0.into()) {
            held.has_steps |= held.waits.len() > 1;
            held.accesses += 1;
        }
        let (code, issued, offset, width, operand, fetch) = match *numbers {
            [] | [0] => {
                self.memory.polls.interrupt();
                return Ok(());
            }
            [code, issued, offset, width, operand, ref fetch @ ..] => {
                (code, issued, offset, width, operand, fetch)
            }
            _ => return Err(MISSHAPEN.into()),
        };
        let effect = match code {
            0 | 5 => None,
            1 | 4 => Some(Effect::Sets(operand)),
            2 => Some(Effect::Adds(operand)),
            3 => Some(Effect::Changes),
            _ => return Err(MISSHAPEN.into()),
        };
        let word = Word { region, offset, width };
        match *fetch {
            [] => {
                self.memory.polls.interrupt();
                let (event, found) = (Event { rank: self.rank, entry }, None);
                effect.into_iter().for_each(|effect| {
                    job.history.write(Write { event, issued, word, effect, found })
                });
            }
            [expected, number] if (1..=WIDEST).contains(&width) => {
                let (is_atomic, expected) =
                    (access == Access::Atomic || code == 5, (code == 4).then_some(expected));
                let fetch = self
                    .memory
                    .polls
                    .fetch(entry, Fetch { issued, word, is_atomic, effect, expected });
                self.memory.fetches.insert(number, fetch);
            }
            _ => return Err(MISSHAPEN.into()),
        }
        Ok(())
    }

    pub(super) fn fetched(&mut self, number: i64, value: i64, ended: Instant) {
        if let Some(fetch) = self.memory.fetches.remove(&number) {
            self.memory.polls.fetched(fetch, value, ended, self.log.mark());
        }
    }

    /// The rank has asked for a lock from entry `first` on, and the call has returned.
    pub(super) fn locked(
        &mut self,
        space: Space,
        lock: Option<i64>,
        mode: Mode,
        first: usize,
        [asked, returned]: [Instant; 2],
    ) {
        let (waits, before) = (vec![(returned, self.log.mark())], self.memory.totals);
        self.memory.locks.insert(
            (space, lock),
            Held { mode, asked, first, waits, accesses: 0, has_steps: false, before },
        );
    }

    /// A flush has returned, which it cannot before the rank has the lock.
    pub(super) fn flushed(&mut self, space: Space, lock: i64, returned: Instant) {
        if let Some(held) = self.memory.held(space, lock).filter(|held| held.waits.len() == 1) {
            held.waits.push((returned, self.log.mark()));
        }
    }

    /// The rank gives a lock up. It is a `mutex` if the program takes it only for a critical section.
    pub(super) fn unlocked(
        &mut self,
        space: Space,
        lock: Option<i64>,
        [entered, returned]: [Instant; 2],
        is_mutex: bool,
    ) {
        let Some(mut held) = self.memory.locks.remove(&(space, lock)) else { return };
        let (event, now) = (self.mark(), self.memory.totals);
        held.waits.push((returned, event.entry));
        let is_long = is_mutex
            || held.has_steps
            || now.work - held.before.work >= CRITICAL
            || now.other_calls > held.before.other_calls;
        // Ranks that share cores keep one another waiting by chance.
        let asked = (!self.by_cpu).then_some(held.asked);
        let holding = Holding {
            space,
            lock,
            mode: held.mode,
            asked,
            waits: held.waits,
            released: (entered, event),
            is_long,
        };
        self.memory.polls.held(holding, held.first, held.accesses);
    }
}
