//! One replay as a timeline for Perfetto, in the Trace Event Format.

use std::collections::HashMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::Path;

use serde_json::{Value, json};
use tracewind_sim::{
    Activity, JobId, MessageKind, MessageRecord, Observer, Outcome, Progress, Span,
};
use tracewind_workload::{Bytes, CallId, OutOfMemory, Rank, Time};

use crate::error::{Error, Result, refuse};
use crate::memory::available_memory;
use crate::results::{check_file, write_file};
use crate::study::Study;
use crate::work::{Event, Listener, threads};

/// The most slices and arrows. Perfetto's page runs out of memory not far above.
const LIMIT: usize = 3_000_000;
/// The critical path has this process to itself, and the jobs follow.
const PATH: u32 = 1;

/// The part of a replay that a timeline shows.
///
/// ```
/// use tracewind::{Study, Timeline};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("timeline.json");
/// let first_four = Timeline { ranks: vec![0..=3], ..Timeline::default() };
/// let study = Study::new("gen:alltoall,ranks=8,bytes=16KiB")?;
/// assert_eq!(first_four.write(&study, &path, false, &|_| ())?, 4 * 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// The ranks, in every job; none means all.
    pub ranks: Vec<RangeInclusive<u32>>,
    /// When it begins.
    pub from: Time,
    /// When it ends, if before the replay does.
    pub to: Option<Time>,
    /// The most threads to use; by default one per core.
    pub threads: Option<NonZeroUsize>,
}

impl Timeline {
    /// Replays a study of one run, and writes its timeline to `path`. Returns how many messages that shows.
    pub fn write(
        &self,
        study: &Study,
        path: &Path,
        force: bool,
        listener: Listener,
    ) -> Result<usize> {
        if self.to.is_some_and(|to| to <= self.from) {
            refuse!("the timeline must end after it begins");
        }
        check_file(path, force)?;
        let replay = study.only_replay(path, listener)?;
        replay.check_memory(false, available_memory())?;
        let workloads = replay.workloads()?;
        let simulation = replay.simulation(&workloads)?;
        let mut recorder = Recorder {
            view: self,
            listener,
            spans: Vec::new(),
            messages: Vec::new(),
            arrows: 0,
            room: Bytes(available_memory().0.saturating_sub(simulation.estimate().memory.0)),
            done: 0.0,
            shortage: None,
        };
        let outcome = simulation.run(threads(self.threads), &mut recorder);
        if let Some(shortage) = recorder.shortage {
            return Err(Error::from(shortage).within("the record of the replay's messages"));
        }
        if recorder.is_full() {
            refuse!(
                "the timeline has over {LIMIT} slices and messages; choose fewer ranks or a shorter span"
            );
        }
        let outcome = outcome?;
        if self.from > outcome.completion_time || !outcome.ranks.iter().any(|it| self.has(it.rank))
        {
            let (ranks, end) = (outcome.ranks.len(), outcome.completion_time);
            refuse!("the timeline would be empty: the replay has {ranks} ranks, and ends at {end}");
        }
        let names: Vec<_> = replay.jobs.iter().map(|job| job.name()).collect();
        write_file(path, |out| recorder.write(&names, &outcome, out))?;
        Ok(recorder.arrows)
    }

    fn has(&self, rank: Rank) -> bool {
        self.ranks.is_empty() || self.ranks.iter().any(|range| range.contains(&rank.0))
    }

    /// The part of a stretch of time that is shown.
    fn clip(&self, start: Time, end: Time) -> Option<(Time, Time)> {
        let (start, end) = (start.max(self.from), end.min(self.to.unwrap_or(end)));
        (start < end).then_some((start, end))
    }

    /// An arrow is drawn only if both of its ends are in view.
    fn has_arrow(&self, message: &MessageRecord) -> bool {
        let in_time =
            self.from <= message.issued && self.to.is_none_or(|to| message.delivered <= to);
        in_time && self.has(message.from) && self.has(message.to)
    }
}

struct Recorder<'a> {
    view: &'a Timeline,
    listener: Listener<'a>,
    /// Those in view.
    spans: Vec<Span>,
    /// All from the start of the view on, since the critical path may pass through any.
    messages: Vec<MessageRecord>,
    arrows: usize,
    /// The memory that the replay leaves for `messages`.
    room: Bytes,
    /// The share of the replay that is over.
    done: f64,
    shortage: Option<OutOfMemory>,
}

impl Observer for Recorder<'_> {
    fn progress(&mut self, Progress { now, done }: Progress) -> bool {
        (self.listener)(Event::Progress { finished: 0, runs: 1, done, now: Some(now) });
        self.done = done;
        !self.is_full() && self.shortage.is_none()
    }

    fn wants_messages(&self) -> bool {
        true
    }

    fn messages(&mut self, messages: &[MessageRecord]) {
        // A growing vector takes up to twice its length.
        let held = (2 * (self.messages.len() + messages.len()) * size_of::<MessageRecord>()) as u64;
        if held > self.room.0 || self.shortage.is_some() {
            let whole = if self.done > 0.0 { (held as f64 / self.done) as u64 } else { held };
            self.shortage.get_or_insert(OutOfMemory { needed: Bytes(whole), available: self.room });
            return;
        }
        self.arrows += messages.iter().filter(|message| self.view.has_arrow(message)).count();
        self.messages.extend(messages.iter().filter(|message| message.delivered >= self.view.from));
    }

    fn wants_spans(&self) -> bool {
        true
    }

    fn spans(&mut self, spans: &[Span]) {
        self.spans.extend(spans.iter().filter(|span| self.view.has(span.rank)).filter_map(
            |span| {
                let (start, end) = self.view.clip(span.start, span.end)?;
                Some(Span { start, end, ..*span })
            },
        ));
    }
}

/// A process and a thread. Both count from 1, since Perfetto gives 0 a meaning of its own.
#[derive(Clone, Copy)]
struct Track(u32, u32);

impl Track {
    fn of(job: JobId, rank: Rank) -> Self {
        Self(PATH + 1 + job.0, 1 + rank.0)
    }

    fn event(self, phase: &str, name: &str, mut fields: Value) -> Value {
        for (key, value) in [
            ("ph", json!(phase)),
            ("name", json!(name)),
            ("pid", json!(self.0)),
            ("tid", json!(self.1)),
        ] {
            fields[key] = value;
        }
        fields
    }

    fn slice(self, name: &str, category: &str, (start, end): (Time, Time), args: Value) -> Value {
        // Perfetto keeps nanoseconds. Rounding the ends, and not the length, keeps neighbours from overlapping.
        let length = (end.0 / 1000 - start.0 / 1000) as f64 / 1e3;
        self.event(
            "X",
            name,
            json!({"cat": category, "ts": microseconds(start), "dur": length, "args": args}),
        )
    }
}

fn microseconds(time: Time) -> f64 {
    (time.0 / 1000) as f64 / 1e3
}

impl Recorder<'_> {
    fn is_full(&self) -> bool {
        self.spans.len() + self.arrows > LIMIT
    }

    /// The positions in `messages` of the critical path's, rising. A cause is delivered before its effect.
    fn critical_messages(&self, outcome: &Outcome) -> Vec<usize> {
        let mut wanted = outcome.critical_path.and_then(|path| path.last_message);
        let mut chain = Vec::new();
        for (index, message) in self.messages.iter().enumerate().rev() {
            if Some(message.id) == wanted {
                chain.push(index);
                wanted = message.cause;
            }
        }
        chain.reverse();
        chain
    }

    /// The critical path as slices: its messages, and between them the rank that it runs on.
    fn critical_path(&self, chain: &[usize], outcome: &Outcome) -> Vec<Value> {
        let on_rank = |job: JobId, rank: Rank| {
            (format!("rank {rank}"), json!({"job": job.0, "rank": rank.0}))
        };
        let (mut stretches, mut now) = (Vec::new(), Time::ZERO);
        let chain = || chain.iter().map(|&index| &self.messages[index]);
        // A clear-to-send leads only to its data. If that is not on the path, its sender has waited for it to leave.
        let on_path: HashMap<_, _> = chain().map(|it| (it.id, it)).collect();
        let cleared = self.messages.iter().filter_map(|data| {
            let clear = on_path.get(&data.cause?).filter(|it| it.kind == MessageKind::Clear)?;
            (data.issued == clear.delivered && !on_path.contains_key(&data.id))
                .then_some((clear.id, data))
        });
        let cleared: HashMap<_, _> = cleared.collect();
        for message in chain() {
            let leaving = cleared.get(&message.id).map(|&it| (it, it.sent));
            for (message, end) in [(message, message.delivered)].into_iter().chain(leaving) {
                stretches.push((now, message.issued, on_rank(message.job, message.from)));
                let name = format!("{} {} → {}", message.kind, message.from, message.to);
                stretches.push((message.issued, end, (name, describe(message, outcome))));
                now = end;
            }
        }
        let ends_last = |job: &tracewind_sim::JobRecord| {
            job.completion_time.map(|it| job.start + it) == Some(outcome.completion_time)
        };
        if let Some((job, record)) =
            (0..).map(JobId).zip(&outcome.jobs).find(|(_, job)| ends_last(job))
        {
            stretches.push((now, outcome.completion_time, on_rank(job, record.last_rank)));
        }
        let slice = |(start, end, (name, args)): (_, _, (String, _))| {
            Some(Track(PATH, 1).slice(&name, "critical", self.view.clip(start, end)?, args))
        };
        stretches.into_iter().filter_map(slice).collect()
    }

    fn write(&self, jobs: &[&str], outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
        let mut separator = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n";
        let mut emit =
            |event: Value| write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"));
        let name = |track: Track, what: &str, name: &str| {
            track.event("M", what, json!({"args": {"name": name}}))
        };

        let chain = self.critical_messages(outcome);
        if outcome.critical_path.is_some() {
            emit(name(Track(PATH, 1), "process_name", "critical path"))?;
            emit(name(Track(PATH, 1), "thread_name", "critical path"))?;
            self.critical_path(&chain, outcome).into_iter().try_for_each(&mut emit)?;
        }
        for (job, text) in (0..).map(JobId).zip(jobs) {
            emit(name(Track::of(job, Rank(0)), "process_name", text))?;
        }
        for record in outcome.ranks.iter().filter(|record| self.view.has(record.rank)) {
            let text = format!("rank {} (node {})", record.rank, record.node);
            emit(name(Track::of(record.job, record.rank), "thread_name", &text))?;
        }
        for span in &self.spans {
            let args = with_call(json!({"activity": span.activity.name()}), span.call, outcome);
            let call = &outcome.calls[span.call.index()].name;
            let name = match (span.activity, &call.site) {
                (Activity::Compute | Activity::Idle, _) => span.activity.name().to_owned(),
                (_, Some(site)) if !call.is_block => format!("{} at {site}", call.operation),
                _ => call.operation.to_string(),
            };
            emit(Track::of(span.job, span.rank).slice(
                &name,
                "activity",
                (span.start, span.end),
                args,
            ))?;
        }
        for (index, message) in
            self.messages.iter().enumerate().filter(|(_, it)| self.view.has_arrow(it))
        {
            let category =
                if chain.binary_search(&index).is_ok() { "message,critical" } else { "message" };
            let leaves =
                ("s", message.from, message.issued, format!("{} to {}", message.kind, message.to));
            let arrives = (
                "f",
                message.to,
                message.delivered,
                format!("{} from {}", message.kind, message.from),
            );
            for (phase, rank, time, name) in [leaves, arrives] {
                // An arrow ends on a slice, and the rank may have none at that moment.
                let track = Track::of(message.job, rank);
                emit(track.slice(&name, category, (time, time), describe(message, outcome)))?;
                let fields =
                    json!({"cat": category, "id": index + 1, "ts": microseconds(time), "bp": "e"});
                emit(track.event(phase, message.kind.name(), fields))?;
            }
        }
        writeln!(out, "\n]}}")
    }
}

fn describe(message: &MessageRecord, outcome: &Outcome) -> Value {
    let latency = (message.delivered - message.issued).as_ns();
    with_call(json!({"bytes": message.bytes.0, "latency_ns": latency}), message.call, outcome)
}

/// The arguments of a slice, with what is known of its call.
fn with_call(mut args: Value, call: CallId, outcome: &Outcome) -> Value {
    let name = &outcome.calls[call.index()].name;
    for (key, text) in [
        ("operation", Some(&name.operation)),
        ("site", name.site.as_ref()),
        ("phase", name.phase.as_ref()),
    ] {
        if let Some(text) = text {
            args[key] = json!(**text);
        }
    }
    args
}
