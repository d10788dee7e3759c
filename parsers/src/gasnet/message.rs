//! Turns the message of a line into an event.

use nom::Parser;
use nom::bytes::complete::take_till1;
use nom::combinator::opt;
use tracewind_workload::{Access, Bytes, CollectiveKind, Rank, Time};

use super::line::{after, assigned, duration, natural, word_after};
use super::teams::{Peer, Team};
use super::{Awaited, Completion, Dump, Event, Kind, SPIN};
use crate::error::Parsed;
use crate::text::{Fields, excerpt, u32};

/// Lower numbers are GASNet's own handlers, which carry operations that have their own lines.
const FIRST_CLIENT_HANDLER: u8 = 128;
/// From here up to the client's, they carry collectives.
const FIRST_COLLECTIVE_HANDLER: u8 = 112;
/// How soon after a strided transfer GASNet-EX logs the plain one that it became.
const NESTED: Time = Time::from_ns(10_000);

/// How soon after a non-blocking transfer the library opens a region for its pieces. It may log the data first.
const OWN_REGION: Time = Time::from_ns(100_000);

/// What one thread's earlier lines mean for the next.
#[derive(Default)]
pub(super) struct State {
    /// The event that a detail line may add to.
    incomplete: Option<usize>,
    /// Inside an access region: whether it holds an operation yet. The library opens empty ones.
    region: Option<bool>,
    /// When its latest call began, if that is a non-blocking transfer.
    injecting: Option<Time>,
    /// Where a prepared active message will go.
    prepared: Option<Peer>,
    /// The team that is being split, and so that of the library's next collective.
    splitting: Option<Team>,
    /// The elements of the latest collective, if it is a reduction whose line counts those.
    elements: Option<u64>,
    /// When it last polled for active messages, and how long it has done so since its latest call.
    latest_poll: Option<Time>,
    spun: Time,
    /// The handles that nothing has ended, and whether a collective that has a line may be under way.
    handles: u64,
    in_collective: bool,
}

impl State {
    /// Those that later lines may refer to.
    pub(super) fn teams(&mut self) -> impl Iterator<Item = &mut Team> {
        self.prepared.iter_mut().map(|peer| &mut peer.team).chain(&mut self.splitting)
    }

    /// It polls, or runs a handler in a poll.
    fn poll(&mut self, time: Time) {
        let gap = self.latest_poll.replace(time).map(|latest| time - latest);
        self.spun += gap.filter(|&gap| gap < SPIN).unwrap_or_default();
    }

    fn follow(&mut self, kind: Kind) {
        if !kind.is_nested() {
            self.latest_poll = None;
            self.spun = Time::ZERO;
        }
        match kind {
            Kind::Handler { .. } | Kind::Message { .. } => return,
            Kind::Remote { completion: Completion::Handle, .. }
            | Kind::Collective { blocking: false, .. }
            | Kind::EndRegion => self.handles += 1,
            Kind::Wait { awaited, .. } | Kind::Poll { awaited, success: true } => match awaited {
                Awaited::OneHandle => self.handles = self.handles.saturating_sub(1),
                Awaited::AllHandles => self.handles = 0,
                _ => {}
            },
            _ => {}
        }
        let begins =
            matches!(kind, Kind::Collective { kind, .. } if kind != CollectiveKind::Barrier);
        self.in_collective = begins || self.in_collective && self.handles > 0;
    }
}

/// The text of a line, split after its first word, and who logged it when.
#[derive(Clone, Copy)]
struct Message<'a> {
    node: u32,
    event: Event,
    name: &'a [u8],
    rest: &'a [u8],
}

impl Dump {
    /// `event` is all but its kind.
    pub(super) fn message(
        &mut self,
        node: u32,
        event: Event,
        letter: u8,
        text: &[u8],
    ) -> Parsed<()> {
        match letter {
            b'L' | b'C' => return Ok(()),
            b'X' if !text.starts_with(b"COLL_") => {
                self.state(node, event).poll(event.time);
                return Ok(());
            }
            _ => {}
        }
        let length = text.iter().position(|byte| !(byte.is_ascii_alphanumeric() || *byte == b'_'));
        let (name, rest) = text.split_at(length.unwrap_or(text.len()));
        let message = Message { node, event, name, rest };
        let kind = match letter {
            b'G' | b'P' => self.transfer(message)?,
            b'S' => self.sync(message)?,
            b'X' => collective_sync(name, rest)?,
            b'B' => self.barrier(name, rest)?,
            b'W' | b'O' => self.collective(message)?,
            b'R' => Some(self.atomic(name, rest)?),
            b'A' => self.active_message(message)?,
            b'D' => self.detail(message).map(|()| None)?,
            _ => self.remark(message, text)?,
        };
        let Some(kind) = kind else { return Ok(()) };
        let node = &mut self.nodes[node as usize];
        let state = &mut node.threads[event.thread as usize].reading;
        if let (Some(used @ false), Kind::Remote { completion: Completion::Implicit, .. }) =
            (&mut state.region, kind)
        {
            *used = true;
            node.events.push(Event { kind: Kind::BeginRegion, ..event });
        }
        let is_incomplete =
            matches!(kind, Kind::Collective { .. } | Kind::Remote { peer: None, .. });
        if !kind.is_nested() {
            state.incomplete = is_incomplete.then_some(node.events.len());
            let injects = matches!(kind, Kind::Remote { completion: Completion::Handle, .. });
            state.injecting = injects.then_some(event.time);
        }
        state.follow(kind);
        node.events.push(Event { kind, ..event });
        Ok(())
    }

    fn state(&mut self, node: u32, event: Event) -> &mut State {
        &mut self.nodes[node as usize].threads[event.thread as usize].reading
    }

    fn transfer(&mut self, message: Message) -> Parsed<Option<Kind>> {
        let Message { node, event, name, rest } = message;
        let mut parts = name.split(|&byte| byte == b'_');
        let (mut access, is_strided) = match parts.next().unwrap_or_default() {
            [b'P', b'U', b'T', shape @ ..] if shape.len() <= 1 => (Access::Put, !shape.is_empty()),
            [b'G', b'E', b'T', shape @ ..] if shape.len() <= 1 => (Access::Get, !shape.is_empty()),
            b"MEMSET" => (Access::Atomic, false),
            _ => return Ok(self.unmodelled(name)),
        };
        let (mut completion, mut local) = (Completion::Blocking, false);
        for part in parts {
            match part {
                b"NB" => completion = Completion::Handle,
                b"NBI" => completion = Completion::Implicit,
                b"LOCAL" => local = true,
                b"BULK" | b"VAL" => {}
                // The statistics of the strided algorithms, whose transfer has its own line.
                _ => return Ok(None),
            }
        }
        let rest = assigned(rest);
        let mut bytes = size(rest)?;
        let peer = if is_strided { None } else { Some(self.teams.peer(assigned(rest))?) };
        if name.starts_with(b"MEMSET") {
            self.job
                .assume("a memset is a small request and its reply, counted among the atomics", 1);
            access = Access::Atomic;
            bytes = Bytes(8);
        }
        if let Some(at) = self.state(node, event).incomplete
            && let process = &mut self.nodes[node as usize]
            && let Event {
                time,
                kind: Kind::Remote { access: outer, bytes: whole, peer: target, .. },
                ..
            } = &mut process.events[at]
            && process.is_ex
            && peer.is_some()
            && (*outer, *whole, target.or(peer)) == (access, bytes, peer)
            && event.time - *time <= NESTED
        {
            *target = peer;
            self.state(node, event).incomplete = None;
            self.job.assume(
                "a plain transfer that repeats the strided one just before it is counted once",
                1,
            );
            return Ok(None);
        }
        Ok(Some(Kind::Remote { access, completion, local, peer, bytes }))
    }

    fn sync(&mut self, message: Message) -> Parsed<Option<Kind>> {
        let Message { node, event, name, rest } = message;
        let State { region, injecting, .. } = self.state(node, event);
        match name {
            b"BEGIN_NBI_ACCESSREGION" => {
                region.get_or_insert(false);
                injecting.take_if(|since| event.time - *since > OWN_REGION);
            }
            b"END_NBI_ACCESSREGION" if region.take() == Some(true) => {
                return Ok(Some(Kind::EndRegion));
            }
            b"END_NBI_ACCESSREGION" => {
                let awaited = Awaited::Injection;
                return Ok(
                    injecting.map(|since| Kind::Wait { awaited, length: event.time - since })
                );
            }
            _ => {}
        }
        // Only the library itself waits inside a region.
        if region.is_some() {
            return Ok(None);
        }
        let mut parts = name.split(|&byte| byte == b'_');
        let verb = parts.next().unwrap_or_default();
        let awaited = match (parts.next().unwrap_or_default(), parts.next().unwrap_or_default()) {
            (b"SYNCNB", b"ALL") => Awaited::AllHandles,
            (b"SYNCNB", _) => Awaited::OneHandle,
            (b"SYNCNBI", b"PUTS") => Awaited::ImplicitPuts,
            (b"SYNCNBI", b"GETS") => Awaited::ImplicitGets,
            (b"SYNCNBI", _) => Awaited::AllImplicit,
            _ => return Ok(self.unmodelled(name)),
        };
        if verb == b"WAIT" { wait(awaited, rest) } else { poll(awaited, rest) }.map(Some)
    }

    fn barrier(&mut self, name: &[u8], rest: &[u8]) -> Parsed<Option<Kind>> {
        Ok(Some(match name {
            b"BARRIER_NOTIFY" | b"BARRIER" if rest.starts_with(b"(") => {
                if after(rest, "team=").is_some_and(|team| self.teams.at(team) != Team(0)) {
                    return Err(
                        "the barrier is on a team whose members the dump does not name".into()
                    );
                }
                Kind::Notify
            }
            b"BARRIER_WAIT" | b"BARRIER" => wait(Awaited::Barrier, rest)?,
            b"BARRIER_TRY" => poll(Awaited::Barrier, rest)?,
            b"COLL_BARRIER" | b"COLL_BARRIER_NB" | b"Blocking" | b"Non" => Kind::Collective {
                kind: CollectiveKind::Barrier,
                blocking: matches!(name, b"COLL_BARRIER" | b"Blocking"),
                root: Peer { team: self.teams.at(assigned(rest)), member: 0 },
                bytes: Bytes(0),
            },
            b"BARRIER_NOTIFYWAIT" | b"BARRIER_ASYNC_COMPLETION" => return Ok(None),
            _ => return Ok(self.unmodelled(name)),
        }))
    }

    fn collective(&mut self, message: Message) -> Parsed<Option<Kind>> {
        let Message { node, event, name, rest } = message;
        let Some(name) = name.strip_prefix(b"COLL_") else {
            let peer = match name {
                b"Team" => Some(rest.trim_ascii_start()),
                b"gex_TM_Split" | b"gex_TM_Create" => after(rest, "result="),
                _ => return Ok(None),
            };
            let parent = after(rest, "parent=").filter(|_| peer.is_none());
            self.state(node, event).splitting = parent.map(|parent| self.teams.at(parent));
            if let Some(Ok(peer)) = peer.map(|peer| self.teams.peer(peer)) {
                self.teams.members.push((peer, node));
            }
            return Ok(None);
        };
        let plain = name.strip_suffix(b"_NB").unwrap_or(name);
        let kind = match plain.strip_suffix(b"_M").unwrap_or(plain) {
            b"BROADCAST" => CollectiveKind::Broadcast,
            b"SCATTER" => CollectiveKind::Scatter,
            b"GATHER" => CollectiveKind::Gather,
            b"GATHER_ALL" => CollectiveKind::Allgather,
            b"EXCHANGE" => CollectiveKind::Alltoall,
            b"REDUCE" => CollectiveKind::Reduce,
            b"REDUCE_ALL" => CollectiveKind::Allreduce,
            b"SCAN" => CollectiveKind::Scan,
            _ => return Ok(self.unmodelled(name)),
        };
        // GASNet-1 logs the wait for a collective under the mask letter of polls.
        let process = &self.nodes[node as usize];
        let blocking = plain == name || !process.is_ex && !process.mask.has(b'X');
        let team = self.state(node, event).splitting.unwrap_or_default();
        let root = Peer { team, member: Peer::UNKNOWN };
        let mut bytes = size(assigned(rest))?;
        // Up to 2022.3 a reduction counts elements, and one to all logs the plain one that it begins with.
        let elements = after(rest, "cnt").map(|_| bytes.0);
        if let Some(count) = elements {
            let State { incomplete, elements: before, .. } = *self.state(node, event);
            let latest = incomplete.map(|at| self.nodes[node as usize].events[at].kind);
            if let Some(Kind::Collective { kind: CollectiveKind::Allreduce, .. }) = latest
                && (kind, before) == (CollectiveKind::Reduce, elements)
            {
                self.state(node, event).elements = None;
                return Ok(None);
            }
            let what = "a reduction's elements have 8 bytes; add D to GASNET_TRACEMASK to record their type";
            self.job.assume(what, (!self.nodes[node as usize].mask.has(b'D')).into());
            bytes = Bytes(count.saturating_mul(8));
        }
        self.state(node, event).elements = elements;
        Ok(Some(Kind::Collective { kind, blocking, root, bytes }))
    }

    fn atomic(&mut self, name: &[u8], rest: &[u8]) -> Parsed<Kind> {
        let completion = if name.starts_with(b"RATOMIC_NBI") {
            Completion::Implicit
        } else {
            Completion::Handle
        };
        let bytes = Bytes(if name.ends_with(b"32") || name.ends_with(b"FLT") { 4 } else { 8 });
        let peer = Some(self.teams.peer(after(rest, "(").unwrap_or_default())?);
        let local = after(rest, " CPU ").is_some();
        Ok(Kind::Remote { access: Access::Atomic, completion, local, peer, bytes })
    }

    fn active_message(&mut self, message: Message) -> Parsed<Option<Kind>> {
        let Message { node, event, name, rest } = message;
        if let (true, Some(peer)) = (name.starts_with(b"PREP_"), after(rest, "dest=")) {
            self.state(node, event).prepared = Some(self.teams.peer(peer)?);
        }
        let has_handler = name.starts_with(b"COMMIT_") || name.starts_with(b"AMRE");
        let Some(handler) = has_handler.then(|| after(rest, "handler=")).flatten() else {
            return Ok(None);
        };
        let handler = natural(handler, "a handler")?;
        let handler =
            u8::try_from(handler).map_err(|_| format!("there is no handler {handler}"))?;
        // A broadcast that has no line of its own can be replayed as the messages that carried it.
        let is_clients = handler >= FIRST_CLIENT_HANDLER;
        let is_needed =
            self.nodes[node as usize].hides_broadcasts && handler >= FIRST_COLLECTIVE_HANDLER;
        if !is_clients && !is_needed {
            return Ok(None);
        }
        self.nodes[node as usize].has_messages = true;
        if name.ends_with(b"_HANDLER") {
            let peer = self.teams.peer(after(rest, "src=").ok_or("the handler has no source")?)?;
            let state = self.state(node, event);
            if state.latest_poll.is_some() {
                state.poll(event.time);
            }
            let spun = state.spun;
            return Ok(Some(Kind::Handler { peer, handler, spun, is_replayed: true }));
        }
        let peer = match after(rest, "dest=") {
            Some(peer) => self.teams.peer(peer)?,
            None => self
                .state(node, event)
                .prepared
                .take()
                .ok_or("the active message has no destination")?,
        };
        let arguments =
            after(rest, "args:").unwrap_or_default().iter().filter(|&&byte| byte == b'x').count();
        let payload = after(rest, "nbytes=").map_or(Ok(Bytes(0)), size)?;
        let (bytes, is_reply) =
            (Bytes(payload.0 + 4 * arguments as u64), after(name, "REPLY").is_some());
        let is_replayed = is_clients || !self.state(node, event).in_collective;
        Ok(Some(Kind::Message { peer, handler, bytes, is_reply, is_replayed }))
    }

    /// Only detail lines have a strided transfer's peer, and a collective's team and root.
    fn detail(&mut self, message: Message) -> Parsed<()> {
        let Message { node, event, name, rest } = message;
        let Some(at) = self.state(node, event).incomplete else { return Ok(()) };
        let mut kind = self.nodes[node as usize].events[at].kind;
        match &mut kind {
            Kind::Remote { peer: peer @ None, .. } if name.ends_with(b"_BULK") => {
                let text = after(rest, "node=").or(after(rest, "peer="));
                *peer = text.map(|text| self.teams.peer(text)).transpose()?;
            }
            Kind::Collective { root, bytes, .. } if name.starts_with(b"COLL_") => {
                if let Some((count, name)) = self.state(node, event).elements.zip(after(rest, "*"))
                {
                    let is_short =
                        [b"I32", b"U32", b"FLT"].iter().any(|short| name.starts_with(*short));
                    *bytes = Bytes(count.saturating_mul(if is_short { 4 } else { 8 }));
                    let what = "an element of a reduction's own type has 8 bytes";
                    self.job.assume(what, name.starts_with(b"USER").into());
                }
                let pair = rest
                    .split(|&byte| byte == b'(')
                    .skip(1)
                    .find(|text| !text.starts_with(b"nbytes"));
                if let Some(Ok(named)) =
                    after(rest, "root =").or(pair).map(|text| self.teams.peer(text))
                {
                    *root = named;
                } else if let Some(team) = after(rest, "team =") {
                    root.team = self.teams.at(team);
                }
            }
            _ => {}
        }
        self.nodes[node as usize].events[at].kind = kind;
        Ok(())
    }

    fn remark(&mut self, message: Message, text: &[u8]) -> Parsed<Option<Kind>> {
        let Message { node, event, name, .. } = message;
        if let b"GET_LOCAL" | b"PUT_LOCAL" = name {
            self.job.ignore("UPC accesses by load and store, which name no peer", 1);
        } else if text.starts_with(b"gasnet_getenv(GASNET_SUPERNODE_MAXSIZE) => '1'") {
            self.nodes[node as usize].has_bypass = false;
        } else if text.starts_with(b"ENV parameter: UPCXX_OVERSUBSCRIBED") {
            self.nodes[node as usize].yields = assigned(text).starts_with(b"YES");
        } else if let Some(mask) = word_after(text, "Setting GASNET_TRACEMASK to:") {
            let what =
                "GASNET_TRACEMASK was narrowed during the run; what it hid counts as computation";
            self.job.assume(what, (!b"GPSB".iter().all(|letter| mask.contains(letter))).into());
        } else if let Some(identity) = after(text, "GASNET_TRACE_MAGIC") {
            let numbers = after(identity, "I am thread").unwrap_or_default();
            let (_, (rank, _, threads)) =
                (u32, opt(take_till1(|byte: u8| byte.is_ascii_digit())), u32)
                    .parse_complete(numbers)
                    .map_err(|_| "expected `I am thread T of N`")?;
            if rank >= threads || threads > Rank::LIMIT {
                return Err(format!(
                    "there is no thread {rank} of {threads}; the limit is {}",
                    Rank::LIMIT
                ));
            }
            self.threads = self.threads.max(threads);
            let thread = &mut self.nodes[node as usize].threads[event.thread as usize];
            return Ok(thread.rank.replace(Rank(rank)).is_none().then_some(Kind::Start));
        }
        Ok(None)
    }

    fn unmodelled(&mut self, name: &[u8]) -> Option<Kind> {
        self.job.ignore(&excerpt(name), 1);
        None
    }
}

#[inline]
fn size(text: &[u8]) -> Parsed<Bytes> {
    match Bytes(natural(text, "a size")?) {
        bytes if bytes > Bytes::LIMIT => {
            Err(format!("{} bytes pass the limit of {}", bytes.0, Bytes::LIMIT))
        }
        bytes => Ok(bytes),
    }
}

/// A wait or a poll for GASNet-1's collectives.
fn collective_sync(name: &[u8], rest: &[u8]) -> Parsed<Option<Kind>> {
    let awaited =
        if name.ends_with(b"_ALL") { Awaited::AllCollectives } else { Awaited::OneCollective };
    match name {
        _ if name.starts_with(b"COLL_WAIT_SYNC") => wait(awaited, rest).map(Some),
        _ if name.starts_with(b"COLL_TRY_SYNC") => poll(awaited, rest).map(Some),
        _ => Ok(None),
    }
}

fn wait(awaited: Awaited, rest: &[u8]) -> Parsed<Kind> {
    let text = assigned(rest);
    let length = duration(text).ok_or_else(|| Fields(text).expected("a time such as 52.337us"))?;
    Ok(Kind::Wait { awaited, length })
}

fn poll(awaited: Awaited, rest: &[u8]) -> Parsed<Kind> {
    Ok(Kind::Poll { awaited, success: natural(assigned(rest), "0 or 1")? != 0 })
}
