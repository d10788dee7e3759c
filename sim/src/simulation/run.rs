//! Runs a simulation: starts and restarts its jobs, keeps the observer informed, and gathers the outcome.

mod deadlock;

use std::cell::OnceCell;

use tracewind_workload::{Instant, Schedules, Stall, Time};

use super::queue::{Admitted, Queue};
use super::sites::own_sites;
use super::{Order, Simulation};
use crate::engine::Engine;
use crate::fabric::{Fabric, FastFabric, PacketFabric, UnsharedFabric, in_trains};
use crate::ids::ShardId;
use crate::latency::LatencyLog;
use crate::network::{Counts, Layout, link_records};
use crate::policy::conformance::walk;
use crate::protocol::{
    Calls, Chain, Directory, End, GlobalRank, JobPlan, LocalRank, Location, Log, Message, Protocol,
    Site,
};
use crate::replay::ReplayShard;
use crate::{JobId, JobRecord, MessageRecord, Observer, Outcome, Progress, RunError};

/// How far a job has come.
#[derive(Clone, Copy, Default)]
struct Passes {
    /// When its first pass began, and how long it had been ready by then.
    start: Time,
    wait: Time,
    /// When the first of the jobs began that it had to wait for, directly or not. Their critical path leads on into its own.
    path_start: Time,
    /// When its present pass began; `None` before the first, and once it has ended for good.
    began: Option<Time>,
    count: u32,
    /// The length of those passes together.
    total: Time,
    end: End,
}

struct Run<'a, F: Fabric<Message>> {
    simulation: &'a Simulation<'a>,
    directory: &'a Directory<'a>,
    layout: &'a Layout,
    engine: Engine<ReplayShard<'a, F>>,
    passes: Vec<Passes>,
    queue: Option<Queue<'a>>,
    /// By job, the schedules for the nodes that the queue has given it.
    schedules: &'a [OnceCell<Schedules<'a>>],
    /// With a queue: the latest end of a job, and that job's `path_start`. A job's arrival counts as an end.
    latest: (Chain, Time),
    /// The jobs that are not background jobs, and have not ended.
    running: usize,
    /// The jobs that have started a pass and not ended it.
    under_way: usize,
    /// Records that are held back, since an earlier one may yet come.
    undelivered: Vec<MessageRecord>,
    /// When to look next for packets that are stuck.
    next_watch: Time,
}

impl Simulation<'_> {
    pub(crate) fn run_in_shards(
        &self,
        shards: usize,
        observer: &mut dyn Observer,
    ) -> Result<Outcome, RunError> {
        let (config, settings) = (&self.config, self.settings());
        let layout = &Layout::new(&config.machine, if self.is_indivisible() { 1 } else { shards });
        // Beside a background job, a deadlock would never let the run fall quiet.
        if self.jobs.iter().any(|job| job.background) && config.may_deadlock() {
            self.walk()?;
        }
        let has_calls =
            observer.wants_calls() || observer.wants_messages() || observer.wants_spans();
        let calls = has_calls.then(|| {
            let has_steps = !observer.wants_messages() && self.memory_of_steps().is_some();
            Calls::new(self.jobs.iter().map(|job| job.workload), has_steps)
        });
        if let Some(calls) = calls.as_ref().filter(|_| observer.wants_messages()) {
            observer.calls(&calls.records());
        }
        let directory = &self.directory(layout, calls);
        let (ranks, schedules) =
            (directory.locations.len(), &vec![OnceCell::new(); self.jobs.len()]);
        match settings.ideal_latency.zip(settings.ideal_bandwidth) {
            Some((latency, bandwidth)) => {
                let fabric = |_| UnsharedFabric::new(config.grid, settings, latency, bandwidth);
                Run::new(self, directory, layout, schedules, fabric, observer).complete(observer)
            }
            None if self.skips() => {
                let has_background = self.jobs.iter().any(|job| job.background);
                let trains = in_trains(config).filter(|_| self.estimate().gains_by_trains());
                let config = trains.as_ref().unwrap_or(config);
                let is_only_job = self.jobs.len() == 1 && !self.is_reference;
                let fabric =
                    |_| FastFabric::new(config, layout, is_only_job, has_background, ranks);
                Run::new(self, directory, layout, schedules, fabric, observer).complete(observer)
            }
            None => {
                let fabric =
                    |shard| PacketFabric::new(config, layout, shard, ranks / layout.shards().len());
                Run::new(self, directory, layout, schedules, fabric, observer).complete(observer)
            }
        }
    }

    /// Looks for a cycle of channels among the jobs' nodes.
    fn walk(&self) -> Result<(), RunError> {
        let sites = self.jobs.iter().flat_map(|job| &job.sites);
        let mut nodes: Vec<_> = sites.map(|site| self.machine().nodes.owner(site.nic).0).collect();
        nodes.sort_unstable();
        nodes.dedup();
        walk(&self.config, &nodes).map_err(RunError::Policy)
    }

    /// What it takes to split the critical path by call, if that is done.
    pub(super) fn memory_of_steps(&self) -> Option<u64> {
        let foreground = self.jobs.iter().filter(|job| !job.background).map(|job| job.workload);
        Calls::memory_of_steps(foreground).filter(|_| self.settings().critical_path)
    }

    fn directory(&self, layout: &Layout, calls: Option<Calls>) -> Directory<'_> {
        let mut directory = Directory {
            config: &self.config,
            jobs: Vec::new(),
            calls,
            locations: Vec::new(),
            shards: Vec::new(),
            // Without background jobs or a queue nothing depends on when a job ends, and the run just goes on until all is quiet.
            watched: self.order == Order::Queued || self.jobs.iter().any(|job| job.background),
        };
        let mut counts = vec![0; layout.shards().len()];
        for job in &self.jobs {
            let first_rank = GlobalRank(directory.locations.len() as u32);
            directory.jobs.push(JobPlan {
                workload: job.workload,
                schedules: &job.schedules,
                first_rank,
                class: job.class,
                is_foreground: !job.background,
            });
            for &site in &job.sites {
                let shard = layout.shard(site.nic.router());
                directory
                    .locations
                    .push(Location { site, local: LocalRank(counts[shard.index()]) });
                directory.shards.push(shard);
                counts[shard.index()] += 1;
            }
        }
        directory
    }
}

impl<'a, F: Fabric<Message>> Run<'a, F> {
    fn new(
        simulation: &'a Simulation<'a>,
        directory: &'a Directory<'a>,
        layout: &'a Layout,
        schedules: &'a [OnceCell<Schedules<'a>>],
        fabric: impl Fn(ShardId) -> F,
        observer: &dyn Observer,
    ) -> Self {
        let log = Log {
            messages: observer.wants_messages().then(Vec::new),
            spans: observer.wants_spans().then(Vec::new),
        };
        let shards = layout
            .shards()
            .map(|shard| ReplayShard::new(directory, shard, fabric(shard), log.clone()));
        let jobs = simulation.jobs.len();
        let mut run = Self {
            simulation,
            directory,
            layout,
            engine: Engine::new(
                simulation.config.grid,
                shards.collect(),
                if directory.watched { jobs } else { 0 },
            ),
            passes: vec![Passes::default(); jobs],
            queue: (simulation.order == Order::Queued)
                .then(|| Queue::new(simulation.machine(), &simulation.jobs)),
            schedules,
            latest: Default::default(),
            running: simulation.jobs.iter().filter(|job| !job.background).count(),
            under_way: 0,
            undelivered: Vec::new(),
            next_watch: Time::ZERO,
        };
        let at_once = if simulation.order == Order::InTurn { 1 } else { jobs };
        for (job, placed) in (0..).map(JobId).zip(&simulation.jobs) {
            let passes = &mut run.passes[job.index()];
            passes.start = placed.start;
            passes.path_start = placed.start;
            if run.queue.is_some() && !placed.background {
                if placed.start > Time::ZERO {
                    run.engine.shards[0].protocol.watch_until(job, placed.start);
                }
            } else if job.index() < at_once {
                run.start(job, Chain::starting_at(placed.start));
            }
        }
        run.admit();
        run
    }

    fn complete(mut self, observer: &mut dyn Observer) -> Result<Outcome, RunError> {
        let ops = self.foreground().flat_map(|job| self.simulation.jobs[job.index()].programs());
        let ops = ops.map(|program| program.ops.len() as u64).sum();
        loop {
            self.engine.advance(Time::LIMIT);
            if let Some(wrong) = self.protocols().filter_map(Protocol::wrong_move).min() {
                return Err(RunError::Policy(wrong.cause.clone()));
            }
            let quiet = match self.engine.next_time() {
                None if self.has_waiting_packets() => Vec::new(),
                None if self.simulation.order == Order::InTurn => vec![self.turn()],
                None if !self.directory.watched => self.foreground().collect(),
                _ => self.engine.take_quiet_jobs(),
            };
            quiet.into_iter().try_for_each(|job| self.end_pass(job))?;
            self.admit();
            self.flush(observer);
            if self.running == 0 {
                return Ok(self.outcome());
            }
            match self.engine.next_time() {
                None if self.pauses() => return Err(RunError::PauseDeadlock(self.engine.now())),
                None => return Err(self.deadlock()),
                Some(next) if next >= Time::LIMIT => return Err(RunError::TooLong),
                _ => {}
            }
            if self.engine.begin_stretch() {
                self.watch_pauses()?;
                self.watch_credits()?;
                if !observer.progress(self.progress(ops)) {
                    return Err(RunError::Cancelled);
                }
            }
        }
    }

    fn protocols(&self) -> impl Iterator<Item = &Protocol<'a, F>> {
        self.engine.shards.iter().map(|shard| &shard.protocol)
    }

    fn counts(&self) -> Counts {
        self.protocols().map(|protocol| protocol.fabric.counts()).sum()
    }

    fn has_waiting_packets(&mut self) -> bool {
        let mut outputs =
            self.engine.shards.iter_mut().filter_map(|shard| shard.protocol.fabric.outputs());
        outputs.any(|outputs| outputs.has_waiting())
    }

    /// The time up to which the nodes have been simulated.
    fn now(&self) -> Time {
        self.engine.now() - self.simulation.config.skew
    }

    fn foreground(&self) -> impl Iterator<Item = JobId> {
        let jobs = (0..).map(JobId).zip(&self.simulation.jobs);
        jobs.filter(|(_, job)| !job.background).map(|(id, _)| id)
    }

    fn start(&mut self, job: JobId, at: Chain) {
        self.passes[job.index()].began = Some(at.time());
        self.under_way += 1;
        let now = self.now();
        self.engine.shards.iter_mut().for_each(|shard| shard.start(job, at, now));
    }

    /// Starts the jobs of the queue whose turn has come.
    fn admit(&mut self) {
        while let Some(Admitted { job, ready, nodes }) = self.queue.as_mut().and_then(Queue::admit)
        {
            // The job became ready up to a window ago. It loses no time, unless its first message would have left by now.
            let (mut at, path_start) = self.latest;
            at.wait_until(self.now() - self.simulation.settings().overhead);
            let passes = &mut self.passes[job.index()];
            passes.start = at.time();
            passes.wait = self.latest.0.time() - ready;
            passes.path_start = path_start;
            let placed = &self.simulation.jobs[job.index()];
            let schedules = match placed.schedules_on(self.simulation.machine(), &nodes) {
                Some(own) => self.schedules[job.index()].get_or_init(|| own),
                None => &placed.schedules,
            };
            let sites = own_sites(self.simulation.machine(), nodes);
            self.engine.shards[0].protocol.move_job(job, &sites, schedules);
            self.renew(&sites);
            self.start(job, at);
        }
    }

    /// Spares a job that is about to start on these sites what earlier ones have left behind.
    fn renew(&mut self, sites: &[Site]) {
        let nodes = &self.simulation.machine().nodes;
        for own in sites.chunk_by(|a, b| a.node == b.node) {
            for &nic in nodes.nics_of(own[0].node) {
                let shard = self.layout.shard(nic.router());
                self.engine.shards[shard.index()].protocol.fabric.renew(nic);
            }
        }
        if self.under_way == 0 {
            self.engine.shards.iter_mut().for_each(|shard| shard.protocol.fabric.restart_draws());
        }
    }

    /// Tells the queue, if there is one, that a job has ended or that its time has come.
    fn note_in_queue(
        &mut self,
        job: JobId,
        at: Chain,
        path_start: Time,
        note: fn(&mut Queue<'a>, JobId, Time),
    ) {
        if let Some(queue) = &mut self.queue {
            if at.time() >= self.latest.0.time() {
                self.latest = (at, path_start);
            }
            note(queue, job, self.latest.0.time());
        }
    }

    /// The job that has the machine, where they take turns.
    fn turn(&self) -> JobId {
        JobId((self.passes.len() - self.running) as u32)
    }

    /// The job starts as far into a window as it would by itself.
    fn start_next_turn(&mut self, idle: Time) {
        let (job, grid) = (self.turn(), self.simulation.config.grid);
        let own = self.simulation.jobs[job.index()].start;
        let idle = grid.end(grid.window(idle.max(self.engine.now())));
        self.renew(&self.simulation.jobs[job.index()].sites);
        self.start(job, Chain::starting_at(idle + (own - grid.start(grid.window(own)))));
    }

    /// Deals with a job that has nothing left under way: it has ended, or is stuck.
    fn end_pass(&mut self, job: JobId) -> Result<(), RunError> {
        let placed = &self.simulation.jobs[job.index()];
        let Some(began) = self.passes[job.index()].began else {
            if self.passes[job.index()].count == 0 {
                self.note_in_queue(
                    job,
                    Chain::starting_at(placed.start),
                    placed.start,
                    Queue::arrive,
                );
            }
            return Ok(());
        };
        let mut stuck: Vec<_> =
            self.engine.shards.iter_mut().flat_map(|shard| shard.stuck(job)).collect();
        if !stuck.is_empty() {
            stuck.sort_unstable();
            return Err(RunError::Stall { job, stall: Stall::new(placed.workload, &stuck) });
        }
        let ends = self.protocols().map(|protocol| protocol.ledger.ends[job.index()]);
        let end = ends.max_by_key(End::key).unwrap_or_default();
        if end.time() >= Time::LIMIT {
            return Err(RunError::TooLong);
        }
        let passes = &mut self.passes[job.index()];
        passes.began = None;
        self.under_way -= 1;
        passes.count += 1;
        passes.total += end.time() - began;
        passes.end = end;
        let path_start = passes.path_start;
        if !placed.background {
            self.running -= 1;
            self.note_in_queue(job, end.chain, path_start, Queue::end);
            if self.simulation.order == Order::InTurn && self.running > 0 {
                self.start_next_turn(end.time());
            }
        } else if end.time() > began {
            // A job that takes no time puts no load on anything, however often it is repeated.
            self.start(job, Chain::starting_at(self.now()));
        }
        Ok(())
    }

    /// Hands the observer the records that lie before all those to come.
    fn flush(&mut self, observer: &mut dyn Observer) {
        let mut spans = Vec::new();
        for shard in &mut self.engine.shards {
            let log = &mut shard.protocol.ledger.log;
            log.messages.iter_mut().for_each(|own| self.undelivered.append(own));
            log.spans.iter_mut().for_each(|own| spans.append(own));
        }
        self.undelivered.sort_unstable_by_key(|message| (message.delivered, message.id));
        let now = if self.running == 0 { Time(u64::MAX) } else { self.now() };
        let delivered = self.undelivered.partition_point(|message| message.delivered < now);
        if delivered > 0 {
            observer.messages(self.undelivered.drain(..delivered).as_slice());
        }
        if !spans.is_empty() {
            spans.sort_unstable_by_key(|(window, span)| (*window, span.job, span.rank, span.start));
            observer.spans(&spans.into_iter().map(|(_, span)| span).collect::<Vec<_>>());
        }
    }

    /// `ops` are those of the jobs that are not background jobs.
    fn progress(&self, ops: u64) -> Progress {
        let ops_done = |job| self.engine.shards.iter().map(move |shard| shard.ops_done(job));
        let done = self.foreground().flat_map(ops_done).sum::<u64>() as f64;
        let expected = self.simulation.estimate().packets;
        let packets = self.counts().packets - self.counts().without_news;
        let (packets, ops) = (packets.min(expected) as f64, ops as f64 + 1.0);
        // How often a background job repeats is only a guess, so then the packets do not outweigh the operations.
        let done = match expected as f64 {
            expected if self.directory.watched && expected > 0.0 => {
                (done / ops + packets / expected) / 2.0
            }
            expected => (done + packets) / (ops + expected),
        };
        Progress { now: self.now(), done }
    }

    fn outcome(&mut self) -> Outcome {
        let (machine, settings) = (self.simulation.machine(), self.simulation.settings());
        let last_job = self
            .foreground()
            .max_by_key(|job| self.passes[job.index()].end.key())
            .unwrap_or_default();
        let end = self.passes[last_job.index()].end;
        // A watched run stops with its last job, and any other only once the network is empty.
        let has_late_answers = !self.directory.watched
            && (self.simulation.config.is_acknowledged
                || self.protocols().any(Protocol::counts_messages));
        let outputs: Option<Vec<_>> =
            self.engine.shards.iter_mut().map(|shard| shard.protocol.fabric.outputs()).collect();
        let (links, load) = outputs.map_or_else(Default::default, |outputs| {
            link_records(machine, self.layout, outputs, end.time(), has_late_answers)
        });
        let jobs = self.passes.iter().map(|passes| JobRecord {
            start: passes.start,
            wait: passes.wait,
            completion_time: passes.total.0.checked_div(passes.count.into()).map(Time),
            passes: passes.count,
            last_rank: passes.end.rank,
        });
        let ranks = (self.directory.locations.iter().zip(&self.directory.shards))
            .map(|(location, shard)| self.engine.shards[shard.index()].record(location.local));
        let switches = self.engine.shards[0].protocol.fabric.routing_switches().iter();
        let (counts, start) = (self.counts(), self.passes[last_job.index()].path_start);
        let ledgers: Vec<_> = self.protocols().map(|protocol| &protocol.ledger.calls).collect();
        Outcome {
            calls: self
                .directory
                .calls
                .as_ref()
                .map(|calls| calls.measured(&ledgers, last_job, start, &end.chain))
                .unwrap_or_default(),
            completion_time: end.time(),
            messages: self.protocols().map(|protocol| protocol.ledger.delivered).sum(),
            packets: counts.packets,
            packet_hops: counts.hops,
            nonminimal_packets: counts.nonminimal,
            marks: counts.marked,
            drops: counts.drops,
            retransmissions: counts.retransmissions,
            paused: links.iter().filter(|_| self.pauses()).map(|link| link.stalled).sum(),
            throttled: self
                .protocols()
                .map(|protocol| protocol.ledger.throttled + protocol.fabric.paced())
                .sum(),
            overloaded: self.protocols().map(|protocol| protocol.fabric.overloaded()).sum(),
            switches: switches.copied().filter(|switch| switch.at <= end.time()).collect(),
            latency: LatencyLog::summarise(
                self.protocols().map(|protocol| &protocol.ledger.latency),
            ),
            critical_path: settings.critical_path.then(|| end.chain.critical_path(start)),
            jobs: jobs.collect(),
            ranks: ranks.collect(),
            links,
            load,
        }
    }
}
