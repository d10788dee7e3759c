//! One shard of a replay: its ranks' programs, above the protocol, above a fabric.

use tracewind_workload::hints::prefetch;
use tracewind_workload::{Awaited, Instant, Instants, OpId, Process, Program, Rank, Time};

use crate::engine::{Activity, Shard};
use crate::events::WindowId;
use crate::fabric::Fabric;
use crate::ids::ShardId;
use crate::protocol::{
    Account, Chain, Directory, LocalRank, Log, Message, Programs, Protocol, RankRuntime, Wakeup,
};
use crate::{JobId, RankRecord};

#[repr(align(64))]
struct Running<'a> {
    process: Process<Chain>,
    program: &'a Program,
    account: Account<'a>,
}

struct Ranks<'a> {
    /// By local rank.
    running: Vec<Running<'a>>,
    instants: Instants<Chain>,
}

pub(crate) struct ReplayShard<'a, F> {
    pub(crate) protocol: Protocol<'a, F>,
    ranks: Ranks<'a>,
}

impl<'a, F: Fabric<Message>> ReplayShard<'a, F> {
    pub(crate) fn new(directory: &'a Directory<'a>, shard: ShardId, fabric: F, log: Log) -> Self {
        let protocol = Protocol::new(directory, shard, fabric, log);
        let mut instants = Instants::default();
        let running = protocol.ranks().zip(0..).map(|((job, rank), local)| Running {
            process: Process::new(&Program::default(), Chain::default(), &mut instants),
            program: directory.jobs[job.index()].workload.program(rank),
            account: protocol.account(LocalRank(local)),
        });
        Self { ranks: Ranks { running: running.collect(), instants }, protocol }
    }

    /// Starts a job, or starts it again. The simulation has come up to `now`, before which it must send nothing.
    pub(crate) fn start(&mut self, job: JobId, at: Chain, now: Time) {
        for rank in self.protocol.ranks_of(job) {
            let Running { process, program, account } = &mut self.ranks.running[rank.index()];
            process.restart(program, at, &mut self.ranks.instants);
            account.start(at.time());
            self.protocol.start(rank, at.time().max(now));
        }
    }

    /// The job's unfinished ranks, each with an operation that it is blocked on.
    pub(crate) fn stuck(&mut self, job: JobId) -> impl Iterator<Item = (Rank, OpId)> {
        self.protocol.ranks_of(job).filter_map(|rank| {
            let Running { process, account, .. } = &mut self.ranks.running[rank.index()];
            (!account.finished)
                .then(|| (self.protocol.number(rank), process.blocked_on().unwrap_or_default()))
        })
    }

    /// The operations of a job that are through.
    pub(crate) fn ops_done(&self, job: JobId) -> u64 {
        self.protocol
            .ranks_of(job)
            .map(|rank| u64::from(self.ranks.running[rank.index()].process.progress()))
            .sum()
    }

    pub(crate) fn record(&self, rank: LocalRank) -> RankRecord {
        self.protocol.record(rank, &self.ranks.running[rank.index()].account)
    }
}

impl<'a, F: Fabric<Message>> Programs<'a, F> for Ranks<'a> {
    #[inline(never)]
    fn wake(&mut self, protocol: &mut Protocol<'a, F>, rank: LocalRank, wakeup: &Wakeup) {
        let (Running { process, program, account }, instants) =
            (&mut self.running[rank.index()], &mut self.instants);
        let runtime = &mut RankRuntime { protocol, account, rank };
        match *wakeup {
            Wakeup::Start => {
                runtime.begin();
                process.resume(program, instants, runtime);
            }
            Wakeup::Resume => process.resume(program, instants, runtime),
            Wakeup::Complete { op, awaited, ref end } => {
                process.complete(program, (op, awaited), end, instants, runtime)
            }
            Wakeup::Admit { op, ended, ref at } => {
                process.admit(program, (op, ended), at, instants, runtime)
            }
            Wakeup::Offer { op, request } => {
                protocol.answer(rank, op, request, process.pending(op, instants))
            }
        }
    }

    #[inline(always)]
    fn complete(
        &mut self,
        protocol: &mut Protocol<'a, F>,
        rank: LocalRank,
        op: (OpId, Awaited),
        end: &Chain,
    ) {
        let Running { process, program, account } = &mut self.running[rank.index()];
        let runtime = &mut RankRuntime { protocol, account, rank };
        process.complete(program, op, end, &mut self.instants, runtime);
    }

    #[inline(always)]
    fn prefetch(&self, rank: LocalRank) {
        prefetch(&self.running, rank.index());
    }

    #[inline(always)]
    fn prefetch_for(&self, rank: LocalRank, op: Option<OpId>, is_second: bool) {
        let Running { process, program, .. } = &self.running[rank.index()];
        process.prefetch(program, op.unwrap_or_default(), is_second);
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
        self.protocol.run(&mut self.ranks);
    }

    fn take_activity(&mut self, changes: &mut Vec<Activity>) {
        self.protocol.take_activity(changes);
    }
}
