//! Accounts for time: what each rank spends it on, and what the critical path is made of.
//!
//! Every rank and message carries the totals of the chain that led to it. Whoever is woken takes over
//! the totals of what woke it. So the critical path needs no history, however long the run.

use std::cmp::Reverse;

use tracewind_workload::{Rank, Time};

use super::Replay;
use crate::{Activity, CriticalPath, MessageId, MessageRecord, Span};

/// The parts of a chain. What they leave of its length is queueing in the network.
#[derive(Clone, Copy, Default)]
pub(super) struct Path {
    pub(super) compute: Time,
    pub(super) overhead: Time,
    pub(super) nic_wait: Time,
    pub(super) wire: Time,
    /// The number of the chain's last message; they count from 1.
    pub(super) last_message: u64,
}

impl Path {
    pub(super) const fn starting_at(start: Time) -> Self {
        Self {
            compute: start,
            overhead: Time::ZERO,
            nic_wait: Time::ZERO,
            wire: Time::ZERO,
            last_message: 0,
        }
    }

    pub(super) fn last_message(&self) -> Option<MessageId> {
        (self.last_message != 0).then_some(MessageId(self.last_message))
    }
}

/// A point in time, and the chain that leads to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Strand {
    pub(super) clock: Time,
    pub(super) path: Path,
}

impl Strand {
    pub(super) const ZERO: Self = Self { clock: Time::ZERO, path: Path::starting_at(Time::ZERO) };

    #[inline]
    pub(super) fn pay(&mut self, overhead: Time) {
        self.clock += overhead;
        self.path.overhead += overhead;
    }

    /// Goes on to `until`. Of the time between, `wire` and then `nic_wait` take what they can.
    #[inline]
    pub(super) fn travel(mut self, until: Time, wire: Time, nic_wait: Time) -> Self {
        let wire = wire.min(until - self.clock);
        self.path.wire += wire;
        self.path.nic_wait += nic_wait.min(until - self.clock - wire);
        self.clock = until;
        self
    }
}

/// The end of a rank or of a message.
#[derive(Clone, Copy, Default)]
pub(crate) struct End {
    strand: Strand,
    pub(crate) rank: Rank,
}

impl End {
    pub(crate) fn time(&self) -> Time {
        self.strand.clock
    }

    /// The latest end is the greatest, and among those the lowest rank's.
    pub(crate) fn key(&self) -> impl Ord + use<> {
        (self.strand.clock, Reverse(self.rank))
    }

    pub(crate) fn critical_path(&self) -> CriticalPath {
        let Path { compute, overhead, nic_wait, wire, .. } = self.strand.path;
        let queueing = self.time() - compute - overhead - nic_wait - wire;
        CriticalPath {
            compute,
            overhead,
            nic_wait,
            wire,
            queueing,
            last_message: self.strand.path.last_message(),
        }
    }
}

/// Records for the observer, where it wants them.
#[derive(Clone, Default)]
pub(crate) struct Log {
    pub(crate) messages: Option<Vec<MessageRecord>>,
    /// Each with the time at which it became known.
    pub(crate) spans: Option<Vec<(Time, Span)>>,
}

impl Replay<'_> {
    /// Moves a rank's clock on to `until`, and leaves its path to the caller.
    #[inline]
    pub(super) fn spend_until(&mut self, rank: u32, until: Time, activity: Activity) {
        let state = &mut self.ranks[rank as usize];
        let start = state.strand.clock;
        if until > start {
            state.activities[activity as usize] += until - start;
            state.strand.clock = until;
            if let Some(spans) = &mut self.log.spans {
                spans.push((
                    self.nics.now,
                    Span { job: state.job, rank: state.rank, activity, start, end: until },
                ));
            }
        }
    }

    /// Keeps a rank busy with its own work.
    #[inline]
    pub(super) fn work(&mut self, rank: u32, time: Time, activity: Activity) {
        self.spend_until(rank, self.ranks[rank as usize].strand.clock + time, activity);
        let path = &mut self.ranks[rank as usize].strand.path;
        *if activity == Activity::Overhead { &mut path.overhead } else { &mut path.compute } +=
            time;
    }

    /// Lets a rank wait until `cause`, if that is later than its own clock.
    #[inline]
    pub(super) fn wait_for(&mut self, rank: u32, cause: Strand, activity: Activity) {
        if cause.clock > self.ranks[rank as usize].strand.clock {
            self.spend_until(rank, cause.clock, activity);
            self.ranks[rank as usize].strand.path = cause.path;
        }
    }

    /// Notes that a rank has finished, or that a message has reached it.
    #[inline]
    pub(super) fn note_end(&mut self, rank: u32, strand: Strand) {
        let state = &self.ranks[rank as usize];
        let (end, latest) = (End { strand, rank: state.rank }, &mut self.ends[state.job.index()]);
        if end.key() > latest.key() {
            *latest = end;
        }
    }

    pub(super) fn finish(&mut self, rank: u32) {
        self.ranks[rank as usize].finished = true;
        self.note_end(rank, self.ranks[rank as usize].strand);
    }
}
