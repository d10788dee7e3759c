//! GASNet's trace files, which are what `upcrun -trace` writes.
//!
//! Threads, teams and the usual length of blocking calls are known only at the end, so the lines
//! first become compact events, and those are lowered afterwards.

mod active;
mod gaps;
mod line;
mod lower;
mod mask;
mod message;
mod parts;
mod ranks;
mod teams;

use std::sync::Arc;

use ahash::AHashMap;
use tracewind_workload::{
    Access, Builder, Bytes, CollectiveKind, Context, ContextId, Rank, Time, Workload,
};

use crate::error::{LoadError, Parsed};
use crate::input::File;
use crate::options::LoadOptions;
use crate::text::Lines;
use line::Line;
use mask::Mask;
use teams::{Peer, Teams};

/// What a process's first line begins with.
const FIRST_WORD: &[u8] = b"Program ";

/// Polls closer together than this are a spin. The tracer takes a few microseconds over each line.
const SPIN: Time = Time::from_ns(10_000);

const ONE_FILE_EACH: &str = "Give the folder that holds every process's file. To record again, put \
    `%` in GASNET_TRACEFILE, so that each process has a file of its own, and unset GASNET_TRACENODES.";
const CUT_OFF: &str = "Record again and let the program exit normally; with GASNET_TRACEFLUSH=1 a \
    killed run keeps its last lines. `trace.lenient=true` replays what there is.";

pub(crate) fn recognises(head: &[String]) -> bool {
    head.iter().take(20).any(|line| match Line::parse(line.as_bytes()) {
        Ok(Line::Header { text, .. }) => text.starts_with(FIRST_WORD),
        Ok(Line::Event { .. }) => true,
        _ => false,
    })
}

/// How an operation ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Completion {
    Blocking,
    /// By a wait on its handle.
    Handle,
    /// By a wait on all such operations.
    Implicit,
}

/// What a wait or a poll is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Awaited {
    OneHandle,
    AllHandles,
    ImplicitPuts,
    ImplicitGets,
    AllImplicit,
    /// The return of a non-blocking call, in which the library has handed its data to the network.
    Injection,
    /// GASNet-1's collectives have handles of their own kind.
    OneCollective,
    AllCollectives,
    Barrier,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// `local` ones go through memory. A strided one has no peer until its detail line.
    Remote {
        access: Access,
        completion: Completion,
        local: bool,
        peer: Option<Peer>,
        bytes: Bytes,
    },
    /// An active message. A handler sends a reply in the middle of whatever the thread was doing.
    /// One that is not replayed only keeps messages and their handlers in step.
    Message {
        peer: Peer,
        handler: u8,
        bytes: Bytes,
        is_reply: bool,
        is_replayed: bool,
    },
    /// A handler begins. Since its latest call, the thread has polled for `spun`.
    Handler {
        peer: Peer,
        handler: u8,
        spun: Time,
        is_replayed: bool,
    },
    Collective {
        kind: CollectiveKind,
        blocking: bool,
        root: Peer,
        bytes: Bytes,
    },
    Notify,
    /// A wait that ends now.
    Wait {
        awaited: Awaited,
        length: Time,
    },
    Poll {
        awaited: Awaited,
        success: bool,
    },
    /// The implicit operations from here on will become one handle.
    BeginRegion,
    EndRegion,
    /// The thread's program begins.
    Start,
    Exit,
}

#[derive(Clone, Copy, Debug)]
struct Event {
    time: Time,
    line: u32,
    /// An index into its node's threads.
    thread: u32,
    context: ContextId,
    kind: Kind,
}

impl Kind {
    /// Whether it can happen within another call.
    fn is_nested(self) -> bool {
        matches!(
            self,
            Self::Handler { .. }
                | Self::Message { is_reply: true, .. }
                | Self::Message { is_replayed: false, .. }
        )
    }
}

impl Event {
    /// When the thread stopped computing.
    fn start(&self) -> Time {
        if let Kind::Wait { length, .. } = self.kind { self.time - length } else { self.time }
    }
}

/// A process.
#[derive(Default)]
struct Node {
    /// Its file and host, from its first line.
    header: Option<(Arc<str>, Box<[u8]>)>,
    /// The processes of its job, as its header states them.
    job_size: Option<u64>,
    is_ex: bool,
    /// GASNet-EX before 2022.9, which logs no `gex_Coll_BroadcastNB`.
    hides_broadcasts: bool,
    /// Whether processes on one host reach one another by load and store.
    has_bypass: bool,
    /// Whether its runtime gives up the core after some polls in vain.
    yields: bool,
    /// Whether its events include active messages or their handlers.
    has_messages: bool,
    mask: Mask,
    exited: bool,
    events: Vec<Event>,
    threads: Vec<Thread>,
    /// Positions in `threads`, by pthread id.
    tokens: AHashMap<u32, u32>,
}

#[derive(Default)]
struct Thread {
    /// The UPC thread that it says it is.
    rank: Option<Rank>,
    reading: message::State,
}

#[derive(Default)]
struct Dump {
    job: Builder,
    nodes: Vec<Node>,
    /// The UPC threads that the identity lines speak of.
    threads: u32,
    teams: Teams,
    /// By source position.
    contexts: AHashMap<Box<[u8]>, ContextId>,
}

pub(crate) fn read(
    files: &[File],
    job: Builder,
    options: &LoadOptions,
) -> Result<Workload, LoadError> {
    let mut dump = parts::read(Dump { job, ..Dump::default() }, files, options.lenient)?;
    let mut sizes = dump.nodes.iter().filter_map(|node| node.header.as_ref().zip(node.job_size));
    if let Some(((first, _), size)) = sizes.next()
        && let Some(((other, _), other_size)) = sizes.find(|&(_, other)| other != size)
    {
        let cause =
            format!("{first} is of a job of {size} processes, and {other} of one of {other_size}");
        return Err(LoadError::from(cause).hint("Remove the files of the earlier run."));
    }
    let missing = || dump.nodes.iter().enumerate().filter(|(_, node)| node.header.is_none());
    if let Some((first, _)) = missing().next() {
        let (count, nodes) = (missing().count(), dump.nodes.len());
        let cause = format!(
            "the files of {count} of {nodes} ranks are missing, first that of rank {first}"
        );
        return Err(LoadError::from(cause).hint(ONE_FILE_EACH));
    }
    dump.report();
    lower::lower(dump, options.gasnet_gap)
}

impl Dump {
    /// Tells of the traffic that the way of recording has hidden.
    fn report(&mut self) {
        let mut processes = AHashMap::<_, u32>::new();
        let host = |node: &Node| node.header.as_ref().map(|(_, host)| host.clone());
        self.nodes.iter().for_each(|node| *processes.entry(host(node)).or_default() += 1);
        for node in &self.nodes {
            node.mask.report(node.is_ex, &mut self.job);
            let what = "ranks ran with shared-memory bypass, which hides a UPC program's traffic within a host";
            self.job.assume(what, (node.has_bypass && processes[&host(node)] > 1).into());
        }
    }

    fn read(&mut self, file: &File, lenient: bool) -> Result<(), LoadError> {
        let (mut lines, name) = (Lines::open(file)?, file.name());
        let mut begun = Vec::new();
        while let Some((number, line)) = lines.next()? {
            let parsed = Line::parse(line);
            if let Ok(Line::Header { node, text } | Line::Event { node, text, .. }) = parsed {
                let begins =
                    matches!(parsed, Ok(Line::Header { .. })) && text.starts_with(FIRST_WORD);
                if let Err(cause) = self.admit(node, begins, &mut begun) {
                    return Err(lines.error(cause).hint(ONE_FILE_EACH));
                }
            }
            if let Err(cause) = parsed.and_then(|line| self.line(&name, number, line)) {
                // A bad last line is one that was cut off, which the missing footer reports.
                let error = lines.error(cause);
                if lines.next()?.is_some() {
                    return Err(error);
                }
            }
        }
        if begun.is_empty() {
            return Err(lines.error("the file holds no GASNet header"));
        }
        for &node in &begun {
            // All nodes' events are held at once, so they move to lists without spare room.
            let events = &mut self.nodes[node as usize].events;
            *events = events.split_off(0);
        }
        begun.retain(|&node| !self.nodes[node as usize].exited);
        if let (Some(node), false) = (begun.first(), lenient) {
            let footer = "its closing `Total application run time`";
            let cause = format!("the dump is cut off: rank {node} lacks {footer}");
            return Err(lines.error(cause).hint(CUT_OFF));
        }
        self.job.assume("lenient: ranks whose dump is cut off end early", begun.len() as u64);
        Ok(())
    }

    /// Every node's lines follow its one header. `begun` are the nodes whose headers this file has.
    #[inline]
    fn admit(&mut self, node: u32, begins: bool, begun: &mut Vec<u32>) -> Parsed<()> {
        let is_known = self.nodes.get(node as usize).is_some_and(|node| node.header.is_some());
        match (begins, is_known, begun.first()) {
            (false, true, _) => Ok(()),
            (true, false, _) => self.expect_nodes(u64::from(node) + 1).map(|()| begun.push(node)),
            (true, true, _) => {
                Err(format!("rank {node} begins twice: these are files of two runs"))
            }
            (false, false, None) => {
                Err(format!("rank {node} has no header: the file's start is lost or overwritten"))
            }
            (false, false, Some(other)) => Err(format!(
                "rank {node} has no header in the file of rank {other}: the ranks overwrote one \
                 shared file"
            )),
        }
    }

    fn line(&mut self, file: &Arc<str>, number: u32, line: Line) -> Parsed<()> {
        match line {
            Line::Continuation => Ok(()),
            Line::Header { node, text } => self.header(file, number, node, text),
            Line::Event { node, token, time, source, letter, text } => {
                let context = self.context(source);
                let Node { tokens, threads, .. } = &mut self.nodes[node as usize];
                let thread = *tokens.entry(token).or_insert_with(|| {
                    threads.push(Thread::default());
                    threads.len() as u32 - 1
                });
                self.message(
                    node,
                    Event { time, line: number, thread, context, kind: Kind::Start },
                    letter,
                    text,
                )
            }
        }
    }

    /// That of a source position such as `app.c:109`, which may be empty.
    #[inline]
    fn context(&mut self, source: &[u8]) -> ContextId {
        if source.is_empty() {
            return ContextId::default();
        }
        self.contexts.get(source).copied().unwrap_or_else(|| {
            let site = Some(String::from_utf8_lossy(source).into());
            let context = self.job.context(Context { site, ..Context::default() });
            *self.contexts.entry(source.into()).or_insert(context)
        })
    }

    fn expect_nodes(&mut self, count: u64) -> Parsed<()> {
        if count > u64::from(Rank::LIMIT) {
            return Err(format!("{count} ranks pass the limit of {}", Rank::LIMIT));
        }
        self.nodes.resize_with(self.nodes.len().max(count as usize), Node::default);
        Ok(())
    }

    fn state_size(&mut self, node: u32, text: &[u8]) -> Parsed<()> {
        let size = line::natural(text, "the number of nodes")?;
        self.nodes[node as usize].job_size = Some(size);
        self.expect_nodes(size)
    }

    fn header(&mut self, file: &Arc<str>, line: u32, number: u32, text: &[u8]) -> Parsed<()> {
        let node = &mut self.nodes[number as usize];
        if text.starts_with(FIRST_WORD) {
            let host = line::word_after(text, "starting on").unwrap_or_default();
            node.header = Some((file.clone(), host.into()));
        } else if let Some(size) = text.strip_prefix(b"gasnet_nodes():") {
            self.state_size(number, size)?;
        } else if let Some(size) = text.strip_prefix(b"gex_System_QueryJobSize():") {
            node.is_ex = true;
            self.state_size(number, size)?;
        } else if let Some(mask) = text.strip_prefix(b"GASNET_TRACEMASK:") {
            node.mask.set(mask);
        } else if let Some(release) = text.strip_prefix(b"GASNET_CONFIG_STRING: RELEASE=") {
            let mut numbers =
                release.split(|&byte| byte == b'.').map(|part| line::natural(part, "").ok());
            let date = numbers.next().flatten().zip(numbers.next().flatten());
            node.hides_broadcasts = date.is_some_and(|date| ((2017, 0)..(2022, 9)).contains(&date));
            node.has_bypass = line::after(text, ",pshm,").is_some();
        } else if let Some(time) = text.strip_prefix(b"Total application run time:") {
            node.exited = true;
            if let Some(time) = line::duration(time) {
                node.events.push(Event {
                    time,
                    line,
                    thread: 0,
                    context: ContextId::default(),
                    kind: Kind::Exit,
                });
            }
        } else if node.exited {
            node.mask.count(text);
        }
        Ok(())
    }
}
