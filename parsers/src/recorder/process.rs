//! One rank, as its log is read. The C file that writes a record lists its numbers.

use std::ops::Range;
use std::sync::Arc;

use tracewind_workload::{Builder, Rank, Time};

use super::Job;
use super::calls::Calls;
use super::memory::Memory;
use super::partitions::Partitions;
use super::record::{Kind, Record, natural, text, time};
use super::windows::Windows;
use crate::error::Parsed;
use crate::mpi::{Action, Log};
use crate::waits::Event;

pub(super) struct Process {
    pub(super) rank: Rank,
    pub(super) log: Log,
    pub(super) by_cpu: bool,
    pub(super) calls: Calls,
    pub(super) partitions: Partitions,
    pub(super) windows: Windows,
    pub(super) memory: Memory,
    /// While other threads call during this call: the entries that it has begun, and waits for as it returns.
    pub(super) unfinished: Option<Vec<Range<usize>>>,
    clock: Time,
}

impl Process {
    pub(super) fn new(rank: Rank, file: Arc<str>, by_cpu: bool) -> Self {
        let mut log = Log::new(file);
        log.start(Some(Time::ZERO));
        let (calls, partitions, windows, memory, unfinished, clock) = Default::default();
        Self { rank, log, by_cpu, calls, partitions, windows, memory, unfinished, clock }
    }

    /// Computation, with a part that was sleep, before the record at `position`.
    pub(super) fn compute(&mut self, position: u32, gap: Time, slept: Time) {
        self.clock += gap;
        self.log.enter(position, self.clock);
        self.memory.pass(gap, slept);
    }

    pub(super) fn read(&mut self, record: Record, job: &mut Job) -> Parsed<()> {
        use Kind::*;
        let slept = if let (Slept, &[slept]) = (record.kind, record.numbers) {
            time(slept)?
        } else {
            Time::ZERO
        };
        self.compute(record.position, record.gap, slept);
        let builder = &mut job.recording.job;
        match (record.kind, record.numbers) {
            (End, &[wall, cpu]) => self.remark_on_clock(wall, cpu, builder),
            (Note, [0, what @ ..]) => builder.ignore(&text(what), 1),
            (Note, [1, what @ ..]) => builder.assume(&text(what), 1),
            (Spin, &[polls]) => builder.assume(
                "failed polls in a tight loop that ends in success are waiting",
                natural(polls)?,
            ),
            (Thread, []) => builder
                .assume("calls on other threads join the rank's in the order of their return", 1),
            (Slept, [_]) => {}
            (Phase, [_]) => self.log.call(Action::Boundary),
            (Fetched, &[number, value, ended]) => self.fetched(number, value, ended),
            (Window | Access | Flush | Fence | Epoch | Sync | Lock | Unlock, numbers) => {
                self.one_sided(record.kind, numbers, job)?
            }
            (
                ShmemAccess | ShmemQuiet | ShmemWait | ShmemLock | ShmemCollective | TeamCollective,
                numbers,
            ) => self.shmem(record.kind, numbers, job)?,
            (Partitioned | Ready | Arrived, numbers) => {
                self.memory.interrupt();
                self.partitioned(record.kind, numbers, job)?
            }
            (kind, numbers) => self.two_sided(kind, numbers, job)?,
        }
        Ok(())
    }

    pub(super) fn finish(mut self, job: &mut Job) -> Log {
        self.memory.polls.finish(
            self.rank,
            &mut self.log,
            &mut job.history,
            &mut job.recording.job,
        );
        self.log
    }

    /// A place in the log for a wait or its cause.
    pub(super) fn mark(&mut self) -> Event {
        Event { rank: self.rank, entry: self.log.mark() }
    }

    /// Operations that run side by side, and that the call waits for.
    pub(super) fn block(&mut self, mut parts: Vec<Action>) {
        match &mut self.unfinished {
            Some(unfinished) => unfinished.push(self.log.begin(parts)),
            None if parts.len() == 1 => self.log.call(parts.remove(0)),
            None => {
                let entries = self.log.begin(parts);
                self.log.end(entries);
            }
        }
    }

    /// A rank spins while it waits, so one that has a core to itself uses it throughout.
    fn remark_on_clock(&self, wall: i64, cpu: i64, job: &mut Builder) {
        let was_off_core = wall > 100_000_000 && cpu < wall / 5 * 4;
        if self.by_cpu {
            job.assume("a rank's computation is its CPU time", 1);
        } else if was_off_core {
            let what = "a rank was off its core for over a fifth of the run, \
                        and that time counts as computation (see `record --clock`)";
            job.assume(what, 1);
        }
    }
}
