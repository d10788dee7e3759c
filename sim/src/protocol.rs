//! What operations mean on a machine: eager and rendezvous sends, one-sided operations, collectives as
//! messages, and admission control. It knows MPI and PGAS, and no topology.

mod account;
mod admission;
mod calls;
mod chain;
mod collective;
mod deliver;
mod early;
mod gpus;
mod issue;
mod ledger;
mod message;
mod ordering;
mod overheads;
mod overload;
mod rates;
mod runtime;
mod stripes;

use std::collections::VecDeque;

use ahash::AHashMap;
use tracewind_workload::hints::prefetch;
use tracewind_workload::{Awaited, CollectiveId, OpId, Rank, Schedules, Time, Workload, id};

pub(crate) use account::Account;
use admission::Gates;
use calls::CallLedger;
pub(crate) use calls::Calls;
pub(crate) use chain::Chain;
use collective::Collectives;
use gpus::Gpus;
use ledger::Ledger;
pub(crate) use ledger::{End, Log};
pub(crate) use message::Message;
use ordering::WriteOrder;
use overheads::Overheads;
use overload::Overload;
use rates::Rates;
pub(crate) use runtime::RankRuntime;
use stripes::Stripes;

use crate::congestion::Mechanism;
use crate::engine::Activity;
use crate::events::WindowId;
use crate::fabric::{Fabric, Notice, Upcoming};
use crate::ids::{Address, ShardId, TimerId, TrafficClass};
use crate::machine::{Nodes, PortGraph};
use crate::network::{NetworkConfig, WrongMove};
use crate::slab::{Maybe, Slab};
use crate::{JobId, NodeId, Settings};

/// The messages that a rank may date ahead in one go. Then it lets the simulation catch up, which bounds the memory.
const MOST_AHEAD: u32 = 32;
const MOST_AHEAD_AMONG_MANY: u32 = 8;
/// Among so many ranks, a message that is dated further ahead than this would leave the cache before it is sent.
const MANY_RANKS: usize = 256;
const LEAD_AMONG_MANY: Time = Time::from_ns(8000);

id! {
    /// A rank's position among those of all jobs.
    pub(crate) GlobalRank
}

id! {
    /// A rank's position among those of its shard.
    pub(crate) LocalRank
}

id! {
    /// A message that the protocol keeps until something else has happened.
    pub(crate) ParkedId
}

id! {
    /// A rank's part in a collective that is under way.
    pub(crate) MemberId
}

/// Where a rank runs.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub(crate) node: NodeId,
    /// Its first NIC.
    pub(crate) nic: Address,
    /// Its position among the ranks of its node.
    pub(crate) slot: u16,
    /// The NICs over which it spreads long messages, and the steps from each to the next among its node's.
    pub(crate) nics: u8,
    pub(crate) nic_stride: u8,
}

#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub(crate) site: Site,
    pub(crate) local: LocalRank,
}

/// A job as every shard knows it.
#[derive(Clone, Copy)]
pub(crate) struct JobPlan<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) schedules: &'a Schedules<'a>,
    pub(crate) first_rank: GlobalRank,
    pub(crate) class: TrafficClass,
    /// Whether the critical path may run through it.
    pub(crate) is_foreground: bool,
}

/// What all shards know of a run.
pub(crate) struct Directory<'a> {
    pub(crate) config: &'a NetworkConfig,
    pub(crate) jobs: Vec<JobPlan<'a>>,
    /// Unless nobody wants time by call.
    pub(crate) calls: Option<Calls>,
    /// By global rank.
    pub(crate) locations: Vec<Location>,
    pub(crate) shards: Vec<ShardId>,
    /// Whether the engine has to know at once when a job ends. Ranks then do not run ahead.
    pub(crate) watched: bool,
}

#[derive(Clone, Copy)]
enum Timer {
    /// The rank's job starts.
    Start,
    /// The simulation has caught up with the rank's clock.
    Resume,
    /// Likewise with that of its part in a collective.
    Post(MemberId),
    /// The message's time of issue has come, or the proxy has it.
    Issue(ParkedId),
    /// The message's time has come to take its turn at a GPU.
    Turn(ParkedId),
    /// It has crossed the GPUs' fabric, which it left at this time.
    Arrive(ParkedId, Time),
    /// A request to send has met its receive.
    Match(ParkedId),
    /// One of the rank's messages has completed at its far end.
    Release,
    /// A message has arrived, which a watched job has to last for.
    Linger,
}

/// What a rank's program has to learn.
#[derive(Clone, Copy)]
pub(crate) enum Wakeup {
    /// Its job starts.
    Start,
    Resume,
    Complete {
        op: OpId,
        awaited: Awaited,
        end: Chain,
    },
    Admit {
        op: OpId,
        ended: bool,
        at: Chain,
    },
    /// A request to send has come for this receive. It is for [`Protocol::answer`].
    Offer {
        op: OpId,
        request: ParkedId,
    },
}

/// The programs of a shard's ranks, which call the protocol in turn.
pub(crate) trait Programs<'a, F> {
    fn wake(&mut self, protocol: &mut Protocol<'a, F>, rank: LocalRank, wakeup: &Wakeup);

    /// The same as [`Wakeup::Complete`], which is spared the queue.
    fn complete(
        &mut self,
        protocol: &mut Protocol<'a, F>,
        rank: LocalRank,
        op: (OpId, Awaited),
        end: &Chain,
    );

    fn prefetch(&self, rank: LocalRank);

    /// The two further steps, for the end of an operation or for going on.
    fn prefetch_for(&self, rank: LocalRank, op: Option<OpId>, is_second: bool);
}

#[repr(align(64))]
struct RankState {
    site: Site,
    id: GlobalRank,
    /// That of its job's rank 0.
    first_rank: GlobalRank,
    job: JobId,
    class: TrafficClass,
    /// The messages that it has made.
    serial: u32,
    /// The requests to send that wait for it to post their receives.
    early_requests: u32,
    /// When it can take in a message after its last send within the node.
    turning_until: Time,
    /// The collective that it entered while it was in no other.
    collective: (CollectiveId, Maybe<MemberId>),
    /// The messages that have come for rounds of collectives ahead of it.
    early_messages: u32,
    /// When it will have answered its handshakes, and copied its messages within the node.
    copying_until: Time,
    /// Whether others watch for any of its writes, once that has been looked up.
    is_watched: Option<bool>,
    /// The ranks of its job on its node, itself too.
    sharers: u16,
}

pub(crate) struct Protocol<'a, F> {
    pub(crate) fabric: F,
    pub(crate) ledger: Ledger,
    settings: &'a Settings,
    nodes: &'a Nodes,
    graph: &'a PortGraph,
    jobs: Vec<JobPlan<'a>>,
    locations: Vec<Location>,
    calls: Option<&'a Calls>,
    ranks: Vec<RankState>,
    wakeups: VecDeque<(LocalRank, Wakeup)>,
    /// Room for the ranks whose memory is being fetched.
    soon: Vec<(LocalRank, Option<OpId>)>,
    timers: Slab<TimerId, (LocalRank, Timer)>,
    parked: Slab<ParkedId, Message>,
    /// Requests to send, by the receive that they wait for.
    requests: AHashMap<(LocalRank, OpId), ParkedId>,
    collectives: Collectives<'a>,
    admission: Option<Gates>,
    /// The first time that it has left a node stuck.
    wrong_admission: Option<WrongMove>,
    overload: Option<Overload>,
    write_order: WriteOrder,
    stripes: Stripes,
    gpus: Option<Box<Gpus>>,
    rates: Rates,
    overheads: Overheads,
    /// How many more messages may be dated ahead, and how many after each notice.
    budget: u32,
    most_ahead: u32,
    /// How far ahead of the simulation a rank may communicate, and the time up to which that is.
    lead: Time,
    horizon: Time,
    /// If jobs are watched, the changes in their timers and messages.
    activity: Option<Vec<Activity>>,
    /// The factor on computation that is counted in flops.
    flops_scale: f64,
    has_scaled_jobs: bool,
    /// Whether every message between nodes goes straight to its rank's NIC.
    is_plain: bool,
}

impl<'a, F: Fabric<Message>> Protocol<'a, F> {
    pub(crate) fn new(directory: &'a Directory<'a>, shard: ShardId, fabric: F, log: Log) -> Self {
        let Directory { config, jobs, calls, locations, shards, watched } = directory;
        let (settings, nodes) = (&config.machine.settings, &*config.machine.nodes);
        let admission = Gates::new(Mechanism::of(config));
        let is_proxied = admission.as_ref().is_some_and(|gates| gates.handoff.is_some());
        let mut ranks = Vec::new();
        let (mut ops_before, mut own_ops) = (0, 0);
        for (job, plan) in (0..).map(JobId).zip(jobs) {
            let ids = (plan.first_rank.0..).map(GlobalRank).take(plan.workload.ranks() as usize);
            let has_steps = calls.as_ref().is_some_and(|it| it.has_steps) && plan.is_foreground;
            for (id, rank) in ids.clone().zip(plan.workload.all_ranks()).filter(|_| has_steps) {
                let ops = plan.workload.program(rank).ops.len() as u64 + 1;
                ops_before += if shards[id.index()] < shard { ops } else { 0 };
                own_ops += if shards[id.index()] == shard { ops } else { 0 };
            }
            let ids = ids.filter(|id| shards[id.index()] == shard);
            let node = |id: GlobalRank| locations[id.index()].site.node;
            let mut sharers = AHashMap::<NodeId, u16>::new();
            ids.clone().for_each(|id| *sharers.entry(node(id)).or_default() += 1);
            ranks.extend(ids.map(|id| RankState {
                site: locations[id.index()].site,
                id,
                first_rank: plan.first_rank,
                job,
                class: plan.class,
                serial: 0,
                early_requests: 0,
                turning_until: Time::ZERO,
                collective: Default::default(),
                early_messages: 0,
                copying_until: Time::ZERO,
                is_watched: None,
                sharers: sharers[&node(id)],
            }));
        }
        let overload = Overload::new(settings, ranks.len(), is_proxied);
        let gpus = Gpus::new(settings, jobs, F::SHARES);
        Self {
            is_plain: admission.is_none()
                && overload.is_none()
                && gpus.is_none()
                && nodes.nic_count() == nodes.count(),
            fabric,
            ledger: Ledger::new(
                jobs.len(),
                CallLedger::new(calls.as_ref(), ops_before, own_ops),
                log,
            ),
            calls: calls.as_ref(),
            settings,
            nodes,
            graph: &config.machine.graph,
            jobs: jobs.clone(),
            locations: locations.clone(),
            wakeups: VecDeque::new(),
            soon: Vec::new(),
            timers: Slab::default(),
            parked: Slab::default(),
            requests: AHashMap::new(),
            collectives: Collectives::default(),
            overload,
            admission,
            wrong_admission: None,
            write_order: WriteOrder::default(),
            stripes: Stripes::default(),
            gpus,
            rates: Rates::new(settings, F::SHARES),
            overheads: Overheads::new(settings),
            budget: 0,
            most_ahead: if locations.len() < MANY_RANKS {
                MOST_AHEAD
            } else {
                MOST_AHEAD_AMONG_MANY
            },
            lead: match locations.len() {
                _ if *watched => Time::ZERO,
                ..MANY_RANKS => Time(u64::MAX),
                _ => LEAD_AMONG_MANY,
            },
            horizon: Time::ZERO,
            activity: watched.then(Vec::new),
            has_scaled_jobs: jobs.iter().any(|job| job.workload.is_scaled()),
            flops_scale: settings.compute_scale / settings.speed.0,
            ranks,
        }
    }

    /// Every rank of this shard, with its job and its number there.
    pub(crate) fn ranks(&self) -> impl Iterator<Item = (JobId, Rank)> {
        self.ranks.iter().map(|state| (state.job, state.rank()))
    }

    pub(crate) fn ranks_of(&self, job: JobId) -> impl Iterator<Item = LocalRank> + use<F> {
        let before = |job: u32| self.ranks.partition_point(|rank| rank.job.0 < job) as u32;
        (before(job.0)..before(job.0 + 1)).map(LocalRank)
    }

    /// Has a rank woken at the start of a pass of its job.
    pub(crate) fn start(&mut self, rank: LocalRank, at: Time) {
        self.set_timer(rank, at, Timer::Start);
    }

    /// Has a job that has not started fall quiet at this time. All its ranks have to be in this shard.
    pub(crate) fn watch_until(&mut self, job: JobId, at: Time) {
        self.ranks_of(job).take(1).for_each(|rank| self.set_timer(rank, at, Timer::Linger));
    }

    /// Gives such a job its nodes.
    pub(crate) fn move_job(&mut self, job: JobId, sites: &[Site], schedules: &'a Schedules<'a>) {
        self.jobs[job.index()].schedules = schedules;
        for (rank, &site) in self.ranks_of(job).zip(sites) {
            let state = &mut self.ranks[rank.index()];
            state.site = site;
            self.locations[state.id.index()].site = site;
        }
    }

    /// The rank's number in its job.
    pub(crate) fn number(&self, rank: LocalRank) -> Rank {
        self.ranks[rank.index()].rank()
    }

    /// The first mistake of a policy that is not built in.
    pub(crate) fn wrong_move(&self) -> Option<&WrongMove> {
        self.fabric.wrong_move().into_iter().chain(&self.wrong_admission).min()
    }

    pub(crate) fn take_activity(&mut self, changes: &mut Vec<Activity>) {
        self.activity.iter_mut().for_each(|own| changes.append(own));
    }

    #[inline(always)]
    pub(crate) fn open(&mut self, window: WindowId) {
        self.ledger.window = window;
        self.fabric.open(window);
    }

    /// Simulates the open window, and hands `programs` whatever a rank's program has to learn.
    #[inline(always)]
    pub(crate) fn run(&mut self, programs: &mut impl Programs<'a, F>) {
        while let Some(notice) = self.fabric.next() {
            self.budget = self.most_ahead;
            self.horizon = self.fabric.now() + self.lead;
            match notice {
                Notice::Timer(timer) => self.ring(timer),
                Notice::Left(label, left) => self.left(label, left),
                Notice::Arrived(label, arrival) => self.arrived(label, arrival, programs),
                Notice::Upcoming => self.prefetch(programs),
            }
            while let Some((rank, wakeup)) = self.wakeups.pop_front() {
                programs.wake(self, rank, &wakeup);
            }
        }
    }

    /// Fetches the memory of the ranks that the next notices are for. Each step needs what the one before has fetched.
    #[inline(never)]
    fn prefetch(&mut self, programs: &impl Programs<'a, F>) {
        let mut soon = std::mem::take(&mut self.soon);
        self.fabric.upcoming(|upcoming| match upcoming {
            Upcoming::Message(message) => soon.push((self.local(message.to), message.awaited())),
            Upcoming::Timer(id) => soon.push((self.timers[id].0, None)),
        });
        for &(rank, _) in &soon {
            prefetch(&self.ranks, rank.index());
            programs.prefetch(rank);
        }
        for is_second in [false, true] {
            for &(rank, op) in &soon {
                self.prefetch_member(rank, is_second);
                programs.prefetch_for(rank, op, is_second);
            }
        }
        soon.clear();
        self.soon = soon;
    }

    #[inline(always)]
    fn local(&self, rank: GlobalRank) -> LocalRank {
        self.locations[rank.index()].local
    }

    /// Counts a timer or a message of the rank's job as begun, or as ended.
    #[inline(always)]
    fn count_activity(&mut self, rank: LocalRank, change: i64) {
        if let Some(activity) = &mut self.activity {
            let job = self.ranks[rank.index()].job;
            match activity.last_mut() {
                Some(latest) if latest.0 == job => latest.1 += change,
                _ => activity.push((job, change)),
            }
        }
    }

    #[inline(never)]
    fn set_timer(&mut self, rank: LocalRank, at: Time, timer: Timer) {
        self.count_activity(rank, 1);
        let id = self.timers.insert((rank, timer));
        self.fabric.set_timer(at, self.ranks[rank.index()].site.nic, id);
    }

    #[inline(never)]
    fn ring(&mut self, id: TimerId) {
        let (rank, timer) = *self.timers.remove(id);
        self.count_activity(rank, -1);
        match timer {
            Timer::Start => self.wakeups.push_back((rank, Wakeup::Start)),
            Timer::Resume => self.wakeups.push_back((rank, Wakeup::Resume)),
            Timer::Post(member) => self.advance_collective(member),
            Timer::Issue(message) => self.issue_parked(rank, message),
            Timer::Turn(message) => self.take_turn(rank, message),
            Timer::Arrive(message, left) => self.arrive_at_gpu(message, left),
            Timer::Match(request) => self.pin_and_clear(rank, request),
            Timer::Release => self.release(rank),
            Timer::Linger => {}
        }
    }
}

impl RankState {
    #[inline]
    fn rank(&self) -> Rank {
        Rank(self.id.0 - self.first_rank.0)
    }
}
