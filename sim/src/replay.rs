//! The causal replay of one shard's ranks. It knows MPI and PGAS, and no topology.
//!
//! A rank's clock may run ahead of the simulation through computation and finished waits. Before it does
//! anything that others could see, it sets a timer and lets the simulation catch up.

mod collective;
mod graph;
mod ledger;
mod lookahead;
mod message;
mod program;
mod protocol;
mod transport;

use ahash::AHashMap;
use tracewind_workload::{CollectiveId, Op, OpId, Rank, Schedules, Time, Workload};

use collective::{Early, Running};
use graph::GraphState;
pub(crate) use ledger::{End, Log};
use ledger::{Path, Strand};
use message::{Letter, Message, Messages, Waiter};

use crate::congestion::Admission;
use crate::engine::Hosts;
use crate::ids::Address;
use crate::latency::LatencyLog;
use crate::network::{Layout, Pace, Plan};
use crate::node::{Happening, Nics, Overload, Source};
use crate::slab::Slab;
use crate::{Activity, JobId, LinkClass, NodeId, RankRecord, Settings};

/// Where a rank is. The seats of all jobs are numbered in one sequence.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) node: NodeId,
    pub(crate) address: Address,
    pub(crate) shard: u8,
    /// The rank's number within its shard.
    pub(crate) local: u32,
}

/// A job, and the first of its seats.
#[derive(Clone, Copy)]
pub(crate) struct Cast<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) schedules: &'a Schedules<'a>,
    pub(crate) first_seat: u32,
}

/// Ranks are numbered within the shard, messages by their label.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// The rank's program starts.
    Start(u32),
    /// The simulation has caught up with the rank's clock.
    Resume(u32),
    /// Likewise with that of a running collective.
    Progress(u32),
    /// An operation of a graph leaves its CPU.
    Worked(u32, OpId),
    /// The message's time of issue has come.
    Issue(u32),
    /// The throttle lets the message's sender go on.
    Admitted(u32),
    /// The proxy has the message.
    HandedOver(u32),
    Sent(u32),
    Delivered(u32),
}

/// Bits of an operation's state.
const POSTED: u8 = 1;
const DONE: u8 = 2;
/// A request to send waits for the receive.
const REQUESTED: u8 = 4;

struct RankState<'a> {
    job: JobId,
    rank: Rank,
    seat: u32,
    source: Source,
    ops: &'a [Op],
    states: Vec<u8>,
    next_op: u32,
    /// Whether the next operation's overhead has been spent.
    paid: bool,
    finished: bool,
    /// The operations of the last wait, and how many things the rank still waits for.
    awaited: std::ops::Range<u32>,
    pending: u32,
    /// The blocking collective that it is in, and its place among the running ones.
    collective: Option<(CollectiveId, u32)>,
    strand: Strand,
    /// When the job's present pass began.
    origin: Time,
    messages_made: u64,
    /// When it will have answered its handshakes, and copied its messages within the node.
    copying_until: Time,
    /// When it can take in a message after its last eager send.
    turning_until: Time,
    activities: [Time; Activity::ALL.len()],
    graph: Option<Box<GraphState<'a>>>,
}

pub(crate) struct Replay<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    jobs: &'a [Cast<'a>],
    seats: &'a [Seat],
    nics: Nics<'a, Event>,
    /// By link class.
    paces: [Pace; 3],
    ranks: Vec<RankState<'a>>,
    messages: Messages,
    /// Requests to send, by the rank and the receive that they wait for.
    requests: AHashMap<(u32, OpId), Message>,
    running: Slab<Option<Running<'a>>>,
    /// The places of non-blocking collectives among the running ones, by rank.
    in_background: AHashMap<(u32, CollectiveId), u32>,
    /// What has come for a round before its rank reached it.
    early: AHashMap<(u32, CollectiveId, u32), Early>,
    admission: Option<Admission>,
    overload: Option<Overload>,
    /// Per job, its timers and messages, less those that came from other shards and have ended here.
    /// Over all shards they add up to zero when the job has ended or is stuck.
    pub(crate) live: Vec<i64>,
    /// Whether the engine has to pause when that happens.
    watch: bool,
    /// Per job, its latest end of a rank or a message so far.
    pub(crate) ends: Vec<End>,
    pub(crate) delivered: u64,
    throttled: Time,
    pub(crate) latency: LatencyLog,
    pub(crate) log: Log,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        layout: &Layout,
        shard: u8,
        jobs: &'a [Cast<'a>],
        seats: &'a [Seat],
        watch: bool,
        log: Log,
    ) -> Self {
        let (machine, mut ranks) = (&plan.machine, Vec::new());
        for (job, cast) in (0..).map(JobId).zip(jobs) {
            for (rank, program) in (0..).map(Rank).zip(cast.workload.programs()) {
                let seat = &seats[(cast.first_seat + rank.0) as usize];
                if seat.shard == shard {
                    ranks.push(RankState {
                        job,
                        rank,
                        seat: cast.first_seat + rank.0,
                        source: Source {
                            node: layout.node_home(machine, seat.node).1,
                            nic: machine.owner(seat.address).1,
                        },
                        ops: &program.ops,
                        states: Vec::new(),
                        next_op: 0,
                        paid: false,
                        finished: false,
                        awaited: 0..0,
                        pending: 0,
                        collective: None,
                        strand: Strand::default(),
                        origin: Time::ZERO,
                        messages_made: 0,
                        copying_until: Time::ZERO,
                        turning_until: Time::ZERO,
                        activities: Default::default(),
                        graph: program.graph.as_ref().map(|graph| Box::new(GraphState::new(graph))),
                    });
                }
            }
        }
        let (nics, settings) = (Nics::new(plan, layout, shard), &machine.settings);
        Self {
            plan,
            settings,
            jobs,
            seats,
            paces: std::array::from_fn(|class| Pace::new(machine.bandwidth(LinkClass::ALL[class]))),
            messages: Messages::new(shard, layout.shards()),
            requests: AHashMap::new(),
            running: Slab::default(),
            in_background: AHashMap::new(),
            early: AHashMap::new(),
            admission: Admission::new(settings, ranks.len(), nics.nodes()),
            overload: Overload::new(settings, ranks.len(), nics.outputs.ports.len()),
            live: vec![0; jobs.len()],
            watch,
            ends: vec![End::default(); jobs.len()],
            delivered: 0,
            throttled: Time::ZERO,
            latency: LatencyLog::new(),
            log,
            nics,
            ranks,
        }
    }

    /// The numbers in this shard of a job's ranks.
    fn ranks_of(&self, job: JobId) -> std::ops::Range<u32> {
        let before = |job: u32| self.ranks.partition_point(|rank| rank.job.0 < job) as u32;
        before(job.0)..before(job.0 + 1)
    }

    /// Starts a job, or starts it again, at a time that has not been simulated.
    pub(crate) fn start(&mut self, job: JobId, at: Time) {
        for rank in self.ranks_of(job) {
            let state = &mut self.ranks[rank as usize];
            state.states = vec![0; state.ops.len()];
            (state.next_op, state.finished, state.awaited, state.origin) = (0, false, 0..0, at);
            self.timer(rank, at, Event::Start(rank));
        }
    }

    /// The job's unfinished ranks, each with an operation that it is blocked on.
    pub(crate) fn stuck(&self, job: JobId) -> impl Iterator<Item = (Rank, OpId)> {
        self.ranks_of(job)
            .map(|rank| &self.ranks[rank as usize])
            .filter(|state| !state.finished)
            .map(|state| {
                let (mut candidates, begun) = if state.graph.is_some() {
                    (0..state.ops.len() as u32, POSTED)
                } else {
                    (state.awaited.clone(), 0)
                };
                let blocked =
                    candidates.find(|&op| state.states[op as usize] & (DONE | begun) == begun);
                (state.rank, OpId(blocked.unwrap_or(0)))
            })
    }

    /// The operations of a job that have been reached.
    pub(crate) fn ops_done(&self, job: JobId) -> u64 {
        self.ranks_of(job).map(|rank| u64::from(self.ranks[rank as usize].next_op)).sum()
    }

    pub(crate) fn throttled(&self) -> Time {
        self.throttled + self.nics.paced
    }

    pub(crate) fn record(&self, seat: &Seat) -> RankRecord {
        let RankState { job, rank, strand, activities, .. } = self.ranks[seat.local as usize];
        RankRecord { job, rank, node: seat.node, finish: strand.clock, activities }
    }

    /// Makes `event` happen at a rank's node.
    #[inline]
    fn timer(&mut self, rank: u32, at: Time, event: Event) {
        let state = &self.ranks[rank as usize];
        self.live[state.job.index()] += 1;
        // A message's sender is told that it has left before its delivery frees it.
        let kind = Nics::<Event>::USER_KIND
            + if matches!(event, Event::Sent(_) | Event::Admitted(_)) { 0 } else { 2 };
        self.nics.schedule(at, Source { nic: 0, ..state.source }, kind, event);
    }

    /// Tells whoever waits that one of its messages, or a collective, has ended at `strand`'s time.
    #[inline]
    fn complete(&mut self, rank: u32, waiter: Waiter, strand: Strand) {
        match waiter {
            Waiter::Nobody => {}
            Waiter::Op(op) if self.ranks[rank as usize].graph.is_some() => {
                self.complete_in_graph(rank, op, strand)
            }
            Waiter::Op(op) => self.complete_in_program(rank, op, strand),
            Waiter::Round(id, round) => self.receive_in_round(rank, id, round, strand),
            Waiter::Running(running) => self.end_in_round(running, strand, false),
        }
    }

    /// Handles a timer, and returns its job.
    #[inline]
    fn attend(&mut self, event: Event) -> JobId {
        let job = match event {
            Event::Start(rank) | Event::Resume(rank) | Event::Worked(rank, _) => {
                self.ranks[rank as usize].job
            }
            Event::Progress(running) => {
                let rank = self.owner_of(running);
                self.ranks[rank as usize].job
            }
            Event::Issue(label)
            | Event::Admitted(label)
            | Event::HandedOver(label)
            | Event::Sent(label)
            | Event::Delivered(label) => self.messages[label].job,
        };
        match event {
            Event::Start(rank) => {
                self.spend_until(rank, self.nics.now, Activity::Idle);
                self.ranks[rank as usize].strand.path = Path::starting_at(self.nics.now);
                if self.ranks[rank as usize].graph.is_some() {
                    self.start_graph(rank)
                } else {
                    self.run(rank)
                }
            }
            Event::Resume(rank) => self.run(rank),
            Event::Progress(running) => self.progress(running),
            Event::Worked(rank, op) => self.end_work(rank, op),
            Event::Issue(label) => self.launch(label),
            Event::Admitted(label) => self.release_sender(label),
            Event::HandedOver(label) => self.request_slot(label),
            Event::Sent(label) => self.sent(label),
            Event::Delivered(label) => self.deliver(label),
        }
        job
    }
}

impl<'a> Hosts<'a> for Replay<'a> {
    type Event = Event;
    type Letter = Letter;

    fn nics(&self) -> &Nics<'a, Event> {
        &self.nics
    }

    fn nics_mut(&mut self) -> &mut Nics<'a, Event> {
        &mut self.nics
    }

    fn simulate(&mut self) {
        while let Some(happening) = self.nics.next() {
            match happening {
                Happening::Batch => self.prefetch(),
                Happening::Departure(departure) => self.depart(departure),
                // A delivery is not a timer: the message has been live since it was made, and now ends.
                Happening::Event(event) => {
                    let job = self.attend(event);
                    self.live[job.index()] -= 1;
                }
            }
        }
    }

    fn absorb(&mut self) {
        self.reassemble();
    }

    fn letters_for(&mut self, shard: usize) -> Vec<Letter> {
        self.messages.letters_for(shard)
    }

    fn read(&mut self, letters: Vec<Letter>) {
        self.messages.read(letters);
    }

    fn watched(&self) -> &[i64] {
        if self.watch { &self.live } else { &[] }
    }
}
