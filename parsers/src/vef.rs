//! VEF: each record is a send or a collective, and names the one event that it follows.

mod messages;

use std::collections::hash_map::Entry;

use ahash::AHashMap;
use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, tag_no_case};
use nom::character::complete::char;
use nom::combinator::{opt, value};
use nom::sequence::preceded;
use tracewind_workload::{
    Builder, Bytes, Call, CollectiveKind, CommId, Message, Rank, Request, SendMode, Share, Stall,
    Time, Workload,
};

use crate::error::{LoadError, Parsed};
use crate::input::File;
use crate::text::{Fields, Lines, statements, u64};
use messages::Messages;

pub(crate) fn recognises(head: &[String]) -> bool {
    statements(head).next().is_some_and(|line| Fields(line.as_bytes()).try_take(magic()).is_some())
}

fn magic<'a>() -> impl Parser<&'a [u8], Output = &'a [u8], Error = ()> {
    alt((tag("VEF3"), tag("VEF2"), tag("VEF")))
}

pub(crate) fn read(file: &File, job: Builder) -> Result<Workload, LoadError> {
    let mut lines = Lines::without_comments(file)?;
    let header = lines.next()?.map_or(Err("the file is empty".into()), |(_, line)| header(line));
    let (tasks, stated, tick) = header.map_err(|cause| lines.error(cause))?;
    let mut reader = Reader { job, tick, ..Reader::default() };
    reader.job.grow(tasks);
    reader.job.status().map_err(|error| lines.error(error))?;
    let name = file.name();
    (0..reader.job.ranks()).for_each(|task| reader.job.file(Rank(task), &name));
    reader.tasks.resize_with(tasks as usize, Task::default);

    while let Some((number, line)) = lines.next()? {
        reader.record(number, Fields(line)).map_err(|cause| lines.error(cause))?;
        reader.job.status()?;
    }
    let found = [reader.messages.count, reader.comms.len(), reader.calls.len(), reader.parts];
    let names = ["point-to-point records", "communicators", "collectives", "collective records"];
    for ((name, stated), found) in names.into_iter().zip(stated).zip(found) {
        if stated != found as u64 {
            let cause = if stated > found as u64 { ": it is cut off" } else { "" };
            return Err(lines.error(format!(
                "the header states {stated} {name}, but the file has {found}{cause}"
            )));
        }
    }
    reader.finish()
}

/// The number of tasks, the four counts, and the length of a tick.
fn header(line: &[u8]) -> Parsed<(u64, [u64; 4], Time)> {
    let mut fields = Fields(line);
    fields.take("a header that begins with VEF3", magic())?;
    let tasks = fields.natural("the number of tasks")?;
    let mut counts = [0; 4];
    for count in &mut counts {
        *count = fields.natural("a count of records")?;
    }
    fields.take("a flag", alt((tag("0"), tag("1"), tag_no_case("true"), tag_no_case("false"))))?;
    let tick = if fields.is_empty() { 1000 } else { fields.natural("picoseconds per tick")? };
    fields.end()?;
    if tick == 0 {
        return Err("a tick of the clock cannot be 0 ps".into());
    }
    Ok((tasks, counts, Time(tick)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reference {
    None,
    Message(u64),
    Collective(u64),
}

#[derive(Default)]
struct Task {
    started: bool,
    /// The latest collective, until the next record tells whether it blocks.
    entering: Option<(u64, u32, Call)>,
    /// Collectives that the task went on from, until a record waits for them.
    pending: AHashMap<u64, Request>,
}

#[derive(Default)]
struct Reader {
    job: Builder,
    tick: Time,
    tasks: Vec<Task>,
    comms: AHashMap<u64, CommId>,
    /// Per collective, its communicator and its position there.
    calls: AHashMap<u64, (CommId, u32)>,
    /// Per task and communicator, the collectives entered.
    entered: AHashMap<(Rank, CommId), u32>,
    disorder: Option<String>,
    parts: usize,
    messages: Messages,
    start: Option<Time>,
}

impl Reader {
    fn record(&mut self, line: u32, mut fields: Fields) -> Parsed<()> {
        if let Some(id) = fields.try_take(u64) {
            let (task, to) = (self.task(&mut fields)?, self.task(&mut fields)?);
            let bytes = Bytes(fields.natural("a size in bytes")?);
            self.follow(task, line, fields)?;
            let message = Message::to(to, bytes).mode(SendMode::Unposted);
            let is_marker = task == to && bytes == Bytes(0);
            let request = (!is_marker).then(|| self.job.rank(task).at(line).send(message));
            self.messages.add(&mut self.job, id, task, request)
        } else if let Some(id) = fields.try_take(preceded(char('G'), u64)) {
            self.collective(id, line, fields)
        } else {
            let id = fields.take("a record or a communicator", preceded(char('C'), u64))?;
            self.communicator(id, fields)
        }
    }

    fn task(&self, fields: &mut Fields) -> Parsed<Rank> {
        let (task, tasks) = (fields.natural("a task")?, self.job.ranks());
        if task < tasks {
            Ok(Rank(task))
        } else {
            Err(format!("there is no task {task} among {tasks}"))
        }
    }

    fn communicator(&mut self, id: u64, mut fields: Fields) -> Parsed<()> {
        let mut members = Vec::new();
        while !fields.is_empty() {
            members.push(self.task(&mut fields)?);
        }
        let is_world =
            self.comms.is_empty() && members.iter().copied().eq((0..self.job.ranks()).map(Rank));
        let comm = if is_world { CommId::WORLD } else { self.job.communicator(members) };
        match self.comms.insert(id, comm) {
            Some(_) => Err(format!("communicator C{id} is defined twice")),
            None => Ok(()),
        }
    }

    fn collective(&mut self, id: u64, line: u32, mut fields: Fields) -> Parsed<()> {
        use CollectiveKind::*;
        let name = fields.take("a communicator", preceded(opt(char('C')), u64))?;
        let comm =
            *self.comms.get(&name).ok_or_else(|| format!("communicator C{name} is not defined"))?;
        let code: u64 = fields.natural("an operation code")?;
        let task = self.task(&mut fields)?;
        let (sent, received) = (fields.natural("bytes sent")?, fields.natural("bytes received")?);
        let vector = Share::Same(Bytes(u64::max(sent, received)));
        let (kind, share, is_root) = match code {
            0 => (Broadcast, vector, sent > 0),
            1 => (Reduce, vector, received > 0),
            2 => (Allreduce, vector, false),
            3 => (Gather, Share::Own(Bytes(sent)), received > 0),
            4 => (Scatter, Share::Own(Bytes(received)), sent > 0),
            5 => (Allgather, Share::Own(Bytes(sent)), false),
            6 => (Barrier, Share::Unknown, false),
            7 if received == 1 => {
                self.job.assume("an alltoallv's total is spread evenly over the peers", 1);
                let peers = self.job.size(comm).max(1).into();
                (Alltoall, Share::Own(Bytes(sent.div_ceil(peers))), false)
            }
            7 => (Alltoall, Share::Own(Bytes(sent)), false),
            _ => {
                return Err(format!(
                    "collective operation {code} is unknown; the codes are 0 to 7"
                ));
            }
        };
        let member = self
            .job
            .member_number(comm, task)
            .ok_or_else(|| format!("task {task} is not in C{name}"))?;
        let call = Call::new(kind, share).comm(comm);
        self.follow(task, line, fields)?;
        self.tasks[task.index()].entering =
            Some((id, line, if is_root { call.root(member) } else { call }));
        self.parts += 1;

        let entered = self.entered.entry((task, comm)).or_default();
        *entered += 1;
        match self.calls.entry(id) {
            Entry::Vacant(first) => drop(first.insert((comm, *entered))),
            Entry::Occupied(first) if first.get().0 != comm => {
                return Err(format!("G{id} is on another communicator for another task"));
            }
            Entry::Occupied(first) if first.get().1 != *entered => {
                let theirs = first.get().1;
                self.disorder.get_or_insert(format!(
                    "rank {task} (line {line}) waits in G{id} as collective {entered} of C{name}, \
                     for ranks that have it as collective {theirs}"
                ));
            }
            Entry::Occupied(_) => {}
        }
        Ok(())
    }

    /// Lowers the three fields that say when a record happens.
    fn follow(&mut self, rank: Rank, line: u32, mut fields: Fields) -> Parsed<()> {
        let code = fields.take(
            "a dependency code from 0 to 7",
            u64.map_opt(|code| (code < 8).then_some(code % 4)),
        )?;
        let delay = self.tick * fields.natural("a delay")?;
        let reference = alt((
            u64.map(Reference::Message),
            preceded(char('G'), u64).map(Reference::Collective),
            value(Reference::None, tag("-1")),
        ));
        let reference = fields.take("a reference such as 17, G17 or -1", reference)?;
        fields.end()?;

        let task = &mut self.tasks[rank.index()];
        let mut blocked = false;
        if let Some((id, line, call)) = task.entering.take() {
            let mut program = self.job.rank(rank).at(line);
            blocked = code == 3 && reference == Reference::Collective(id);
            if blocked {
                program.collective(call);
            } else {
                task.pending.insert(id, program.icollective(call));
            }
        }
        let is_first = !std::mem::replace(&mut task.started, true);
        let mut program = self.job.rank(rank).at(line);
        match (code, reference) {
            (0, _) => {
                if is_first {
                    self.start = Some(self.start.map_or(delay, |start| start.min(delay)));
                }
                program.until(delay);
                return Ok(());
            }
            (1, Reference::Message(id)) if self.messages.sender(id) == Some(rank) => {}
            (1, Reference::Message(id)) => {
                return Err(format!("it follows message {id}, which task {rank} has not sent"));
            }
            (2, Reference::Message(id)) => {
                let arrival = program.arrival();
                self.messages.wait(&mut self.job, id, arrival)?;
            }
            (3, Reference::Collective(_)) if blocked => {}
            (3, Reference::Collective(id)) => {
                let entered = |&(comm, turn)| self.entered.get(&(rank, comm)) >= Some(&turn);
                if !self.calls.get(&id).is_some_and(entered) {
                    return Err(format!("it follows G{id}, which task {rank} has not entered"));
                }
                program.wait_all(task.pending.remove(&id));
            }
            (3, _) => return Err("dependency code 3 needs a collective, such as G17".into()),
            _ => return Err(format!("dependency code {code} needs the id of a message")),
        }
        self.job.rank(rank).at(line).compute(delay);
        Ok(())
    }

    fn finish(mut self) -> Result<Workload, LoadError> {
        if let Some(step) = self.disorder {
            return Err(
                Stall::because("collectives are entered in different orders", vec![step]).into()
            );
        }
        for (rank, task) in (0..).map(Rank).zip(self.tasks) {
            if let Some((_, line, call)) = task.entering {
                self.job.rank(rank).at(line).collective(call);
            }
        }
        drop(self.messages);
        self.job.start_at(self.start.unwrap_or_default());
        Ok(self.job.finish()?)
    }
}
