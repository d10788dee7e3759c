//! One shard of a replay: its ranks' programs, above the protocol, above a fabric.

use tracewind_workload::hints::prefetch;
use tracewind_workload::{Instant, OpId, Process, Program, Rank, Time};

use crate::JobId;
use crate::engine::{Activity, Shard};
use crate::events::WindowId;
use crate::fabric::Fabric;
use crate::ids::ShardId;
use crate::protocol::{Chain, Directory, Log, Message, Protocol, RankRuntime, Wakeup};

#[repr(align(64))]
struct Running<'a> {
    process: Process<Chain>,
    program: &'a Program,
}

pub(crate) struct ReplayShard<'a, F> {
    pub(crate) protocol: Protocol<'a, F>,
    /// By local rank.
    ranks: Vec<Running<'a>>,
}

impl<'a, F: Fabric<Message>> ReplayShard<'a, F> {
    pub(crate) fn new(directory: &'a Directory<'a>, shard: ShardId, fabric: F, log: Log) -> Self {
        let protocol = Protocol::new(directory, shard, fabric, log);
        let ranks = protocol.ranks().map(|(job, rank)| Running {
            process: Process::new(&Program::default(), Chain::default()),
            program: directory.jobs[job.index()].workload.program(rank),
        });
        Self { ranks: ranks.collect(), protocol }
    }

    /// Starts a job, or starts it again. The simulation has come up to `now`, before which it must send nothing.
    pub(crate) fn start(&mut self, job: JobId, at: Chain, now: Time) {
        for rank in self.protocol.ranks_of(job) {
            let running = &mut self.ranks[rank.index()];
            running.process = Process::new(running.program, at);
            self.protocol.start(rank, at.time(), now);
        }
    }

    /// The job's unfinished ranks, each with an operation that it is blocked on.
    pub(crate) fn stuck(&mut self, job: JobId) -> impl Iterator<Item = (Rank, OpId)> {
        self.protocol.ranks_of(job).filter_map(|rank| {
            let number = self.protocol.unfinished(rank)?;
            Some((number, self.ranks[rank.index()].process.blocked_on().unwrap_or_default()))
        })
    }

    /// The operations of a job that are through.
    pub(crate) fn ops_done(&self, job: JobId) -> u64 {
        self.protocol
            .ranks_of(job)
            .map(|rank| u64::from(self.ranks[rank.index()].process.progress()))
            .sum()
    }
}

impl<F: Fabric<Message>> Shard for ReplayShard<'_, F> {
    type Fabric = F;

    #[inline(always)]
    fn fabric(&self) -> &F {
        &self.protocol.fabric
    }

    #[inline(always)]
    fn fabric_mut(&mut self) -> &mut F {
        &mut self.protocol.fabric
    }

    #[inline(never)]
    fn simulate(&mut self, window: WindowId) {
        self.protocol.open(window);
        while let Some((rank, wakeup)) = self.protocol.next() {
            if let Some(later) = self.protocol.upcoming() {
                prefetch(&self.ranks, later.index());
            }
            let Running { process, program } = &mut self.ranks[rank.index()];
            let runtime = &mut RankRuntime { protocol: &mut self.protocol, rank };
            match &wakeup {
                Wakeup::Resume => process.resume(program, runtime),
                Wakeup::Complete { op, awaited, end } => {
                    process.complete(program, *op, *awaited, end, runtime)
                }
                Wakeup::Admit { op, ended, at } => process.admit(program, *op, *ended, at, runtime),
                Wakeup::Offer { op, request } => {
                    self.protocol.answer(rank, *op, *request, process.pending_since(*op))
                }
            }
        }
    }

    fn take_activity(&mut self, changes: &mut Vec<Activity>) {
        self.protocol.take_activity(changes);
    }
}
