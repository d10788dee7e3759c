//! Runs a simulation: starts and restarts its jobs, keeps the observer informed, and gathers the outcome.

use tracewind_workload::{Stall, Time};

use super::Simulation;
use crate::engine::{Engine, Hosts};
use crate::latency::LatencyLog;
use crate::network::Layout;
use crate::replay::{Cast, End, Log, Replay, Seat};
use crate::{JobId, JobRecord, Observer, Outcome, Progress, RunError};

/// An incast is dense while it fills the buffers, and sparse long before it has delivered this many.
const TRIAL_PACKETS: u64 = 8192;

/// How far a job has come.
#[derive(Clone, Copy, Default)]
struct Career {
    /// When its present pass began; `None` once it has ended for good.
    began: Option<Time>,
    passes: u32,
    /// The length of those passes together.
    total: Time,
    end: End,
}

struct Run<'a> {
    simulation: &'a Simulation<'a>,
    engine: Engine<'a, Replay<'a>>,
    careers: Vec<Career>,
}

impl Simulation<'_> {
    /// A `trial` gives up, before the observer has had any record, if it stays dense for its first packets.
    pub(crate) fn run_in_shards(
        &self,
        shards: usize,
        mut trial: bool,
        observer: &mut dyn Observer,
    ) -> Result<Option<Outcome>, RunError> {
        let layout = Layout::new(&self.plan.machine, shards);
        let (mut casts, mut seats, mut counts) = (Vec::new(), Vec::new(), vec![0; shards]);
        for job in &self.jobs {
            casts.push(Cast {
                workload: job.workload,
                schedules: &job.schedules,
                first_seat: seats.len() as u32,
            });
            seats.extend(job.seats.iter().map(|&(node, address)| {
                let shard = layout.home(address.router()).0;
                counts[usize::from(shard)] += 1;
                Seat { node, address, shard, local: counts[usize::from(shard)] - 1 }
            }));
        }
        let log = Log {
            messages: observer.wants_messages().then(Vec::new),
            spans: observer.wants_spans().then(Vec::new),
        };
        // Without background jobs nothing depends on when a job ends, and the run just goes on until all is quiet.
        let watch = self.jobs.iter().any(|job| job.background);
        let engine = Engine::new(&self.plan, &layout, |shard| {
            Replay::new(&self.plan, &layout, shard, &casts, &seats, watch, log.clone())
        });

        let mut run =
            Run { simulation: self, engine, careers: vec![Career::default(); self.jobs.len()] };
        for (job, placed) in (0..).map(JobId).zip(&self.jobs) {
            run.start(job, placed.start);
        }
        loop {
            run.engine.advance(Time::LIMIT);
            trial &= run.engine.is_dense();
            if !trial {
                run.flush(observer);
            } else if run.engine.tally().packets >= TRIAL_PACKETS {
                return Ok(None);
            }
            let next = run.engine.next_time();
            if watch || next.is_none() {
                run.settle()?;
            }
            if run.foreground().all(|job| run.careers[job.index()].began.is_none()) {
                run.flush(observer);
                return Ok(Some(run.outcome(&seats)));
            }
            match run.engine.next_time() {
                None => return Err(RunError::Deadlock(run.engine.now())),
                Some(next) if next >= Time::LIMIT => return Err(RunError::TooLong),
                _ if !observer.progress(run.progress(watch)) => return Err(RunError::Cancelled),
                _ => {}
            }
        }
    }
}

impl<'a> Run<'a> {
    fn replays(&self) -> impl Iterator<Item = &Replay<'a>> {
        self.engine.shards.iter().map(|shard| &shard.hosts)
    }

    fn foreground(&self) -> impl Iterator<Item = JobId> {
        (0..)
            .map(JobId)
            .zip(&self.simulation.jobs)
            .filter(|(_, job)| !job.background)
            .map(|(id, _)| id)
    }

    fn start(&mut self, job: JobId, at: Time) {
        self.careers[job.index()].began = Some(at);
        self.engine.shards.iter_mut().for_each(|shard| shard.hosts.start(job, at));
    }

    /// Deals with the jobs that have nothing left under way: they have ended, or are stuck.
    fn settle(&mut self) -> Result<(), RunError> {
        for (job, placed) in (0..).map(JobId).zip(&self.simulation.jobs) {
            let quiet = self.replays().map(|replay| replay.live[job.index()]).sum::<i64>() == 0;
            let Some(began) = self.careers[job.index()].began.filter(|_| quiet) else { continue };
            let mut stuck: Vec<_> = self.replays().flat_map(|replay| replay.stuck(job)).collect();
            if !stuck.is_empty() {
                stuck.sort_unstable();
                return Err(RunError::Stall { job, stall: Stall::new(placed.workload, &stuck) });
            }
            let end = self
                .replays()
                .map(|replay| replay.ends[job.index()])
                .max_by_key(End::key)
                .unwrap_or_default();
            let career = &mut self.careers[job.index()];
            *career = Career {
                began: None,
                passes: career.passes + 1,
                total: career.total + (end.time() - began),
                end,
            };
            // A job that takes no time puts no load on anything, however often it is repeated.
            if placed.background && end.time() > began {
                self.start(job, self.engine.now());
            } else {
                // Keeps the engine from pausing for this job again.
                self.engine.shards[0].hosts.live[job.index()] += 1;
            }
        }
        Ok(())
    }

    /// Hands the observer the records so far. They all lie before those to come, so sorting each batch sorts the whole.
    fn flush(&mut self, observer: &mut dyn Observer) {
        let (mut messages, mut spans) = (Vec::new(), Vec::new());
        for shard in &mut self.engine.shards {
            shard.hosts.log.messages.iter_mut().for_each(|own| messages.append(own));
            shard.hosts.log.spans.iter_mut().for_each(|own| spans.append(own));
        }
        if !messages.is_empty() {
            messages.sort_unstable_by_key(|message| (message.delivered, message.id));
            observer.messages(&messages);
        }
        if !spans.is_empty() {
            spans.sort_unstable_by_key(|(known, span)| (*known, span.job, span.rank, span.start));
            observer.spans(&spans.into_iter().map(|(_, span)| span).collect::<Vec<_>>());
        }
    }

    fn progress(&self, with_background: bool) -> Progress {
        let (mut done, mut total) = (0, 1);
        for job in self.foreground() {
            done += self.replays().map(|replay| replay.ops_done(job)).sum::<u64>();
            total += self.simulation.jobs[job.index()]
                .workload
                .programs()
                .iter()
                .map(|program| program.ops.len() as u64)
                .sum::<u64>();
        }
        if !with_background {
            done += self.engine.tally().packets.min(self.simulation.packets());
            total = total.saturating_add(self.simulation.packets());
        }
        Progress { now: self.engine.now(), done: done as f64 / total as f64 }
    }

    fn outcome(&mut self, seats: &[Seat]) -> Outcome {
        let settings = self.simulation.settings();
        let end = self
            .foreground()
            .map(|job| self.careers[job.index()].end)
            .max_by_key(End::key)
            .unwrap_or_default();
        let (links, load) = if settings.ideal_latency.is_some() {
            Default::default()
        } else {
            self.engine.links(end.time())
        };
        let tally = self.engine.tally();
        let job = |(career, placed): (&Career, &super::Placed)| JobRecord {
            start: placed.start,
            completion_time: career.total.0.checked_div(career.passes.into()).map(Time),
            passes: career.passes,
            last_rank: career.end.rank,
        };
        Outcome {
            completion_time: end.time(),
            messages: self.replays().map(|replay| replay.delivered).sum(),
            packets: tally.packets,
            packet_hops: tally.hops,
            nonminimal_packets: tally.nonminimal,
            marks: tally.marked,
            throttled: self.replays().map(Replay::throttled).sum(),
            overloaded: self.replays().map(|replay| replay.nics().overloaded).sum(),
            switches: self.engine.routing_switches().to_vec(),
            latency: LatencyLog::summarise(self.replays().map(|replay| &replay.latency)),
            critical_path: settings.critical_path.then(|| end.critical_path()),
            jobs: self.careers.iter().zip(&self.simulation.jobs).map(job).collect(),
            ranks: seats
                .iter()
                .map(|seat| self.engine.shards[usize::from(seat.shard)].hosts.record(seat))
                .collect(),
            links,
            load,
        }
    }
}
