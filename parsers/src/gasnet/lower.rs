//! Turns each node's events into the programs of its threads.

use std::collections::VecDeque;

use tracewind_workload::{
    Access, BuildError, Builder, Bytes, Call, CollectiveKind, CommId, Rank, Request, Time, Workload,
};

use super::active::{Channel, Messages};
use super::gaps::{Entries, Entry, Gaps, is_blocking};
use super::ranks::identify;
use super::teams::{Peer, Team, Teams};
use super::{Awaited, Completion, Dump, Event, Kind, Node, SPIN};
use crate::error::{Cause, LoadError, Parsed};
use crate::options::GapRule;

/// A runtime that yields does so after at least this many polls, and is back within a slice of the scheduler.
const POLLS_BEFORE_YIELD: u32 = 8;
const YIELD: Time = Time::from_ns(10_000_000);

const TEAMS: &str = "Only detail lines name the team of a collective: if the program has teams, \
    record again with GASNET_TRACEMASK=GPSBWNHRODAX.";

/// What the dump leaves open, as the user is told.
#[derive(Clone, Copy)]
enum Guess {
    Handle,
    Gap,
    Spin,
    NoWaits,
    Peer,
    Root,
    ThreadTarget,
    ThreadArrival,
    Handler,
    Polling,
    Broadcast,
}

fn guesses(rule: GapRule) -> [&'static str; 11] {
    [
        "a wait for one of several handles ends the oldest",
        match rule {
            GapRule::Subtract => {
                "the gap after a blocking call, less that call's usual time, is computation"
            }
            GapRule::Keep => {
                "the gap after a blocking call is computation, the call's own time included"
            }
            GapRule::Drop => "the gap after a blocking call holds no computation",
        },
        "failed polls that only spin or yield are waiting",
        "GASNET_TRACEMASK lacks S, so the waits are missing: non-blocking operations end at the next \
         barrier, and waiting counts as computation; record again with GASNET_TRACEMASK=GPSBWNHRODAX",
        "a strided transfer goes to the latest peer; add D to GASNET_TRACEMASK to record its own",
        "a collective's root is member 0; add D to GASNET_TRACEMASK to record it",
        "peers are processes: a thread addresses the thread of its own position there",
        "a thread that does not log a barrier enters it right after its last operation",
        "a rank waits for each active message where it ran the handler",
        "a rank that handled a message promptly was polling for it; add X to GASNET_TRACEMASK to record that",
        "waits for handles that no line made: GASNet before 2022.9 does not log its broadcasts, which are \
         replayed only as far as A in GASNET_TRACEMASK shows their messages",
    ]
}

struct Lowering {
    job: Builder,
    rule: GapRule,
    gaps: Gaps,
    messages: Messages,
    /// Per node, the ranks of its threads.
    ranks: Vec<Vec<Rank>>,
    /// Per team, its communicator and its nodes, if all are known.
    teams: Vec<Option<(CommId, Vec<u32>)>>,
    guessed: [u64; 11],
}

/// A thread's progress.
#[derive(Default)]
struct Thread {
    rank: Rank,
    /// The time of its latest event.
    clock: Option<Time>,
    /// That event, and the collective that it entered.
    latest: Option<(Kind, Option<Entry>)>,
    latest_peer: Option<u32>,
    /// Its failed polls in quick succession.
    spins: u32,
    /// Its time in polls for active messages, from its latest call to its clock.
    spun: Time,
    /// Each request with whether it closes its handle, which may stand for a whole region.
    handles: VecDeque<(Request, bool)>,
    in_region: bool,
    puts: Vec<Request>,
    gets: Vec<Request>,
    barrier: Option<Request>,
    /// GASNet-1's non-blocking ones.
    collectives: VecDeque<Request>,
    /// A blocking collective, during which it may run handlers.
    entered: Option<Request>,
}

/// What a node's dump can tell.
#[derive(Clone, Copy)]
struct Traits {
    number: u32,
    is_ex: bool,
    logs_waits: bool,
    logs_polls: bool,
    hides_broadcasts: bool,
    runs_handlers: bool,
}

pub(super) fn lower(mut dump: Dump, rule: GapRule) -> Result<Workload, LoadError> {
    let ranks = identify(&mut dump)?;
    let Dump { mut job, nodes, teams: Teams { numbers, mut members }, .. } = dump;
    job.grow(ranks.iter().map(|threads| threads.len() as u64).sum());
    let mut hosts = vec![None; job.ranks() as usize];
    for (node, threads) in nodes.iter().zip(&ranks) {
        for (&rank, (file, host)) in threads.iter().zip(node.header.iter().cycle()) {
            job.file(rank, file);
            hosts[rank.index()] = Some(host);
        }
    }
    job.hosts(hosts);

    let mut teams = vec![None; numbers.len() + 1];
    teams[0] = Some((CommId::WORLD, (0..nodes.len() as u32).collect()));
    members.retain(|(peer, _)| peer.team != Team(0));
    members.sort_unstable_by_key(|&(peer, node)| (peer.team.0, peer.member, node));
    members.dedup();
    for team in members.chunk_by(|a, b| a.0.team == b.0.team) {
        if team.iter().zip(0..).all(|((peer, _), member)| peer.member == member) {
            let members =
                team.iter().flat_map(|&(_, node)| &ranks[node as usize]).copied().collect();
            let nodes = team.iter().map(|&(_, node)| node).collect();
            teams[team[0].0.team.0 as usize] = Some((job.communicator(members), nodes));
        }
    }

    let gaps = if rule == GapRule::Subtract { Gaps::measure(&nodes) } else { Gaps::default() };
    let mut lowering =
        Lowering { job, rule, gaps, messages: Messages::default(), ranks, teams, guessed: [0; 11] };
    lowering.messages = Messages::pair(&nodes, |node, kind| lowering.channel(node, kind).ok()?);
    for (number, node) in (0..).zip(nodes) {
        lowering.node(number, node)?;
    }
    let Lowering { mut job, messages, guessed, .. } = lowering;
    messages.link(&mut job);
    guesses(rule).into_iter().zip(guessed).for_each(|(what, count)| job.assume(what, count));
    job.finish().map_err(LoadError::from).map_err(|error| match error.cause() {
        Cause::Build(BuildError::Mismatch(_)) | Cause::Stall(_) => error.hint(TEAMS),
        _ => error,
    })
}

/// For each run of a handler, last first: when the wait began in which it ran, if it ran in one.
fn enclosing_calls(node: &Node) -> Vec<Option<Time>> {
    let (mut next, mut calls) = (vec![None; node.threads.len()], Vec::new());
    for event in node.events.iter().rev() {
        let next = &mut next[event.thread as usize];
        match event.kind {
            Kind::Handler { .. } => calls.push(next.filter(|&start| start <= event.time)),
            Kind::Wait { .. } => *next = Some(event.start()),
            Kind::Message { .. } => {}
            _ => *next = None,
        }
    }
    calls
}

impl Lowering {
    fn node(&mut self, number: u32, node: Node) -> Result<(), LoadError> {
        let thread = |&rank| Thread { rank, ..Thread::default() };
        let mut threads: Vec<Thread> = self.ranks[number as usize].iter().map(thread).collect();
        let mut entries = Entries::of(number);
        let mut calls = if node.has_messages { enclosing_calls(&node) } else { Vec::new() };
        let traits = Traits {
            number,
            is_ex: node.is_ex,
            logs_waits: node.mask.has(b'S'),
            logs_polls: node.mask.has(b'X'),
            hides_broadcasts: node.hides_broadcasts,
            runs_handlers: !calls.is_empty(),
        };
        for event in &node.events {
            let thread = &mut threads[event.thread as usize];
            self.job.locate(thread.rank, event.line, event.context);
            if !event.kind.is_nested() {
                if let Some(collective) = thread.entered.take() {
                    // The wait is part of the thread's last call.
                    self.job.rank(thread.rank).at(event.line - 1).wait(collective);
                }
                self.compute(thread, event, entries.see(event), node.yields);
            }
            match event.kind {
                Kind::Handler { .. } => self.handle(traits, thread, event, calls.pop().flatten()),
                _ => self.event(traits, &mut threads, event),
            }
            .map_err(|cause| {
                let file = node.header.as_ref().map_or("", |(file, _)| file);
                format!("{file}:{}: {cause}", event.line)
            })?;
        }
        for thread in threads {
            self.job.rank(thread.rank).wait_all(thread.entered);
            self.job.close(thread.rank);
        }
        Ok(self.job.status()?)
    }

    #[inline]
    fn guess(&mut self, guess: Guess, applies: bool) {
        self.guessed[guess as usize] += u64::from(applies);
    }

    /// Adds the computation between the thread's latest event and this one.
    #[inline]
    fn compute(&mut self, thread: &mut Thread, event: &Event, entry: Option<Entry>, yields: bool) {
        let gap = thread.clock.map_or(Time::ZERO, |clock| event.start() - clock);
        thread.clock = thread.clock.max(Some(event.time));
        thread.spun = Time::ZERO;
        let spins = std::mem::take(&mut thread.spins);
        let is_idle = gap < SPIN || yields && spins >= POLLS_BEFORE_YIELD && gap < YIELD;
        let time = match (thread.latest.replace((event.kind, entry)), event.kind) {
            (_, Kind::Start) => Time::ZERO,
            (Some((Kind::Poll { success: false, .. }, _)), Kind::Poll { .. }) if is_idle => {
                thread.spins = spins.saturating_add(1);
                self.guess(Guess::Spin, true);
                Time::ZERO
            }
            (Some((call, entry)), _) if is_blocking(call) => {
                self.guess(Guess::Gap, true);
                self.gaps.computation(self.rule, gap, call, entry)
            }
            _ => gap,
        };
        self.job.rank(thread.rank).at(event.line).compute(time);
    }

    /// The channel of an active message or of its handler.
    fn channel(&self, node: u32, kind: Kind) -> Parsed<Option<Channel>> {
        Ok(match kind {
            Kind::Message { peer, handler, .. } => Some((node, self.node_of(peer)?, handler)),
            Kind::Handler { peer, handler, .. } => Some((self.node_of(peer)?, node, handler)),
            _ => None,
        })
    }

    /// Computes up to a handler, and waits for its message. It may run in a wait that began at `call`.
    fn handle(
        &mut self,
        node: Traits,
        thread: &mut Thread,
        event: &Event,
        call: Option<Time>,
    ) -> Parsed<()> {
        let (Kind::Handler { spun, .. }, Some(channel)) =
            (event.kind, self.channel(node.number, event.kind)?)
        else {
            return Ok(());
        };
        let Self { job, messages, guessed, gaps, rule, .. } = self;
        messages.handle(channel, |delay| {
            let mut program = job.rank(thread.rank).at(event.line);
            let since = |time| thread.clock.map_or(Time::ZERO, |clock| time - clock);
            let gap = since(call.unwrap_or(event.time - (spun - thread.spun)));
            // A handler may run within a blocking call. The gap after that is then judged as a whole, at the next call.
            let gap = match thread.latest {
                Some((latest @ Kind::Remote { .. }, _)) if is_blocking(latest) => {
                    let computation = |gap| gaps.computation(*rule, gap, latest, None);
                    let has_returned = computation(since(event.time)) > Time::ZERO;
                    guessed[Guess::Gap as usize] += u64::from(has_returned);
                    has_returned.then(|| computation(gap))
                }
                Some((latest, _)) if is_blocking(latest) => None,
                _ => Some(gap),
            };
            if let Some(gap) = gap {
                thread.latest.take_if(|(latest, _)| is_blocking(*latest));
                thread.spun = spun;
                let is_known = call.is_some() || node.logs_polls;
                guessed[Guess::Polling as usize] += u64::from(!is_known);
                program.compute(if is_known { gap } else { delay.computation(gap) });
                thread.clock = thread.clock.max(Some(event.time));
            }
            guessed[Guess::Handler as usize] += 1;
            program.watch()
        });
        Ok(())
    }

    fn event(&mut self, traits: Traits, threads: &mut [Thread], event: &Event) -> Parsed<()> {
        let Traits { number: node, logs_waits, .. } = traits;
        let thread = &mut threads[event.thread as usize];
        match event.kind {
            Kind::Remote { access, completion, peer, bytes, .. } => {
                self.guess(Guess::Peer, peer.is_none());
                self.guess(Guess::NoWaits, !logs_waits && completion != Completion::Blocking);
                let next = (node + 1) % self.ranks.len() as u32;
                let peer =
                    peer.map_or(Ok(thread.latest_peer.unwrap_or(next)), |peer| self.node_of(peer))?;
                thread.latest_peer = Some(peer).filter(|&peer| peer != node).or(thread.latest_peer);
                let target = self.target(peer, event);
                let mut program = self.job.rank(thread.rank).at(event.line);
                if completion == Completion::Blocking {
                    program.remote(access, target, bytes);
                    return Ok(());
                }
                let request = program.iremote(access, target, bytes);
                match (completion, access) {
                    (Completion::Handle, _) => thread.handles.push_back((request, true)),
                    _ if thread.in_region => thread.handles.push_back((request, false)),
                    (_, Access::Get) => thread.gets.push(request),
                    _ => thread.puts.push(request),
                }
            }
            Kind::Message { peer, handler, bytes, .. } => {
                let peer = self.node_of(peer)?;
                let Self { job, messages, ranks, .. } = self;
                messages.send((node, peer, handler), |handling| {
                    let peers = &ranks[peer as usize];
                    let target = peers[handling.unwrap_or(event.thread) as usize % peers.len()];
                    job.rank(thread.rank).at(event.line).remote(
                        Access::ActiveMessage,
                        target,
                        bytes,
                    )
                });
            }
            Kind::Notify | Kind::Collective { .. } => self.gather(traits, threads, event)?,
            Kind::Wait { awaited: Awaited::Barrier, .. }
            | Kind::Poll { awaited: Awaited::Barrier, success: true } => {
                for thread in threads {
                    self.wait(thread, Awaited::Barrier, event.line);
                    thread.clock = thread.clock.max(Some(event.time));
                }
            }
            Kind::Wait { awaited, .. } | Kind::Poll { awaited, success: true } => {
                let is_unknown = awaited == Awaited::OneHandle && thread.handles.is_empty();
                self.guess(Guess::Broadcast, is_unknown && traits.hides_broadcasts);
                self.wait(thread, awaited, event.line)
            }
            Kind::BeginRegion => thread.in_region = true,
            Kind::EndRegion => {
                thread.in_region = false;
                thread.handles.back_mut().into_iter().for_each(|(_, closes)| *closes = true);
            }
            Kind::Poll { success: false, .. } | Kind::Handler { .. } | Kind::Start | Kind::Exit => {
            }
        }
        Ok(())
    }

    /// One thread logs a barrier or a collective for all threads of its process.
    fn gather(&mut self, traits: Traits, threads: &mut [Thread], event: &Event) -> Parsed<()> {
        let Traits { is_ex, logs_waits, runs_handlers, .. } = traits;
        let call = match event.kind {
            Kind::Collective { kind, root, bytes, .. } => self.call(kind, root, bytes)?,
            _ => Call::barrier(),
        };
        for (thread, number) in threads.iter_mut().zip(0..) {
            let is_silent = number != event.thread;
            self.guess(Guess::ThreadArrival, is_silent);
            if is_silent {
                thread.clock = thread.clock.max(Some(event.time));
                thread.latest = Some((event.kind, None));
            }
            if !logs_waits {
                self.wait(thread, Awaited::AllHandles, event.line);
                self.wait(thread, Awaited::AllImplicit, event.line);
            }
            let mut program = self.job.rank(thread.rank).at(event.line);
            program.wait_all(thread.entered.take());
            match event.kind {
                Kind::Notify => {
                    program.wait_all(thread.barrier.take());
                    thread.barrier = Some(program.icollective(call.clone()));
                }
                Kind::Collective { blocking: false, .. } if !is_ex && !is_silent => {
                    thread.collectives.push_back(program.icollective(call.clone()));
                }
                Kind::Collective { blocking: false, .. } if logs_waits && !is_silent => {
                    thread.handles.push_back((program.icollective(call.clone()), true));
                }
                _ if runs_handlers => thread.entered = Some(program.icollective(call.clone())),
                _ => drop(program.collective(call.clone())),
            }
        }
        Ok(())
    }

    fn call(&mut self, kind: CollectiveKind, mut root: Peer, bytes: Bytes) -> Parsed<Call> {
        use CollectiveKind::{Broadcast, Gather, Reduce, Scatter};
        if root.member == Peer::UNKNOWN {
            self.guess(Guess::Root, matches!(kind, Broadcast | Reduce | Gather | Scatter));
            root.member = 0;
        }
        let rank = self.ranks[self.node_of(root)? as usize][0];
        let comm = self.team(root.team)?.0;
        Ok(Call::new(kind, bytes).comm(comm).root(self.job.member_number(comm, rank).unwrap_or(0)))
    }

    #[inline]
    fn wait(&mut self, thread: &mut Thread, awaited: Awaited, line: u32) {
        let mut program = self.job.rank(thread.rank).at(line);
        match awaited {
            Awaited::OneHandle => {
                let count = thread
                    .handles
                    .iter()
                    .position(|&(_, closes)| closes)
                    .map_or(0, |last| last + 1);
                program.wait_all(thread.handles.drain(..count).map(|(request, _)| request));
                self.guess(Guess::Handle, !thread.handles.is_empty());
            }
            Awaited::AllHandles => {
                program.wait_all(thread.handles.drain(..).map(|(request, _)| request))
            }
            Awaited::ImplicitPuts => program.wait_all(thread.puts.drain(..)),
            Awaited::ImplicitGets => program.wait_all(thread.gets.drain(..)),
            Awaited::AllImplicit => {
                program.wait_all(thread.puts.drain(..).chain(thread.gets.drain(..)))
            }
            Awaited::OneCollective => {
                program.wait_all(thread.collectives.pop_front());
                self.guess(Guess::Handle, !thread.collectives.is_empty());
            }
            Awaited::AllCollectives => program.wait_all(thread.collectives.drain(..)),
            Awaited::Injection => {}
            Awaited::Barrier => program.wait_all(thread.barrier.take()),
        }
    }

    #[inline]
    fn team(&self, team: Team) -> Parsed<&(CommId, Vec<u32>)> {
        let unknown =
            || "the dump does not name this team's members; add W and O to GASNET_TRACEMASK".into();
        self.teams[team.0 as usize].as_ref().ok_or_else(unknown)
    }

    #[inline]
    fn node_of(&self, Peer { team, member }: Peer) -> Parsed<u32> {
        let (_, nodes) = self.team(team)?;
        nodes
            .get(member as usize)
            .copied()
            .ok_or_else(|| format!("there is no peer {member} among {}", nodes.len()))
    }

    #[inline]
    fn target(&mut self, node: u32, event: &Event) -> Rank {
        match self.ranks[node as usize][..] {
            [only] => only,
            ref threads => {
                let target = threads[event.thread as usize % threads.len()];
                self.guess(Guess::ThreadTarget, true);
                target
            }
        }
    }
}
