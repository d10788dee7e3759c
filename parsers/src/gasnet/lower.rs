//! Turns each node's events into the programs of its threads.

use std::collections::VecDeque;

use tracewind_workload::{
    Access, BuildError, Builder, Bytes, Call, CollectiveKind, CommId, Rank, Request, Time, Workload,
};

use super::gaps::{Entries, Entry, Gaps, is_blocking};
use super::teams::{Peer, Team, Teams};
use super::{Awaited, Completion, Dump, Event, Kind, Node};
use crate::error::{Cause, LoadError, Parsed};
use crate::options::GapRule;

/// Polls closer together than this are a spin, even one that yields the processor.
const SPIN: Time = Time::from_ns(500_000);

const TEAMS: &str = "Only detail lines name the team of a collective: if the program has teams, \
    record again with GASNET_TRACEMASK=GPSBWNHROD.";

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
}

fn guesses(rule: GapRule) -> [&'static str; 9] {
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
        "the time between a failed poll and the next is waiting",
        "GASNET_TRACEMASK lacks S, so the waits are missing: non-blocking operations end at the next \
         barrier, and waiting counts as computation; record again with GASNET_TRACEMASK=GPSBWNH",
        "a strided transfer goes to the latest peer; add D to GASNET_TRACEMASK to record its own",
        "a collective's root is member 0; add D to GASNET_TRACEMASK to record it",
        "peers are processes: a thread addresses the thread of its own position there",
        "a thread that does not log a barrier enters it right after its last operation",
        "nobody waits for a client's active message, since the dump does not say who did",
    ]
}

struct Lowering {
    job: Builder,
    rule: GapRule,
    gaps: Gaps,
    /// Per node, the ranks of its threads.
    ranks: Vec<Vec<Rank>>,
    /// Per team, its communicator and its nodes, if all are known.
    teams: Vec<Option<(CommId, Vec<u32>)>>,
    guessed: [u64; 9],
}

/// A thread's progress.
#[derive(Default)]
struct Strand {
    rank: Rank,
    /// The time of its latest event.
    clock: Option<Time>,
    /// That event, and the collective that it entered.
    latest: Option<(Kind, Option<Entry>)>,
    latest_peer: Option<u32>,
    /// Each request with whether it closes its handle, which may stand for a whole region.
    handles: VecDeque<(Request, bool)>,
    in_region: bool,
    puts: Vec<Request>,
    gets: Vec<Request>,
    barrier: Option<Request>,
}

pub(super) fn lower(mut dump: Dump, rule: GapRule) -> Result<Workload, LoadError> {
    let ranks = identify(&mut dump)?;
    let Dump { mut job, nodes, teams: Teams { numbers, mut seats }, .. } = dump;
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
    seats.retain(|(seat, _)| seat.team != Team(0));
    seats.sort_unstable_by_key(|&(seat, node)| (seat.team.0, seat.member, node));
    seats.dedup();
    for team in seats.chunk_by(|a, b| a.0.team == b.0.team) {
        if team.iter().zip(0..).all(|((seat, _), member)| seat.member == member) {
            let members =
                team.iter().flat_map(|&(_, node)| &ranks[node as usize]).copied().collect();
            let nodes = team.iter().map(|&(_, node)| node).collect();
            teams[team[0].0.team.0 as usize] = Some((job.communicator(members), nodes));
        }
    }

    let gaps = if rule == GapRule::Subtract { Gaps::measure(&nodes) } else { Gaps::default() };
    let mut lowering = Lowering { job, rule, gaps, ranks, teams, guessed: [0; 9] };
    for (number, node) in (0..).zip(nodes) {
        lowering.node(number, node)?;
    }
    let Lowering { mut job, guessed, .. } = lowering;
    guesses(rule).into_iter().zip(guessed).for_each(|(what, count)| job.assume(what, count));
    job.finish().map_err(LoadError::from).map_err(|error| match error.cause() {
        Cause::Build(BuildError::Mismatch(_)) | Cause::Stall(_) => error.hint(TEAMS),
        _ => error,
    })
}

/// Gives every node its ranks, renumbers the events' threads to match, and cuts off the start-up.
fn identify(dump: &mut Dump) -> Result<Vec<Vec<Rank>>, LoadError> {
    let mut seen = vec![false; dump.threads as usize];
    let mut all = Vec::with_capacity(dump.nodes.len());
    for (number, node) in (0..).zip(&mut dump.nodes) {
        let mut ranks: Vec<Rank> = node.threads.iter().filter_map(|thread| thread.rank).collect();
        ranks.sort_unstable();
        if let Some(twice) =
            ranks.iter().find(|rank| std::mem::replace(&mut seen[rank.index()], true))
        {
            return Err(format!("two threads say that they are thread {twice}").into());
        }
        if dump.threads == 0 {
            ranks.push(Rank(number));
            dump.job
                .assume("no line marks the end of start-up: a rank begins with its first call", 1);
            dump.job.assume(
                "no line names the threads: those of a process are one rank",
                (node.threads.len() > 1).into(),
            );
        } else if let Some(start) =
            node.events.iter().position(|event| matches!(event.kind, Kind::Start))
        {
            let calls = node.events.drain(..start).filter(|event| {
                matches!(event.kind, Kind::Remote { .. } | Kind::Collective { .. } | Kind::Notify)
            });
            dump.job.ignore("calls during the runtime's start-up", calls.count() as u64);
        } else {
            return Err(format!(
                "process {number} has no GASNET_TRACE_MAGIC line, though others have"
            )
            .into());
        }
        // A thread with no name, such as one that runs handlers, acts for the first.
        let position = |thread: &super::Thread| ranks.binary_search(&thread.rank?).ok();
        let positions: Vec<u32> =
            node.threads.iter().map(|thread| position(thread).unwrap_or(0) as u32).collect();
        for event in &mut node.events {
            event.thread = positions.get(event.thread as usize).copied().unwrap_or(0);
        }
        node.threads.resize_with(ranks.len(), Default::default);
        all.push(ranks);
    }
    match seen.iter().position(|&seen| !seen) {
        Some(rank) => {
            Err(format!("thread {rank} of {} is missing from the dump", seen.len()).into())
        }
        None => Ok(all),
    }
}

impl Lowering {
    fn node(&mut self, number: u32, node: Node) -> Result<(), LoadError> {
        let strand = |&rank| Strand { rank, ..Strand::default() };
        let mut strands: Vec<Strand> = self.ranks[number as usize].iter().map(strand).collect();
        let mut entries = Entries::default();
        for event in &node.events {
            if !matches!(event.kind, Kind::Reply { .. }) {
                self.compute(&mut strands[event.thread as usize], event, entries.see(event));
            }
            self.event(number, node.logs_waits, &mut strands, event).map_err(|cause| {
                let file = node.header.as_ref().map_or("", |(file, _)| file);
                format!("{file}:{}: {cause}", event.line)
            })?;
        }
        strands.iter().for_each(|strand| self.job.close(strand.rank));
        Ok(self.job.status()?)
    }

    #[inline]
    fn guess(&mut self, guess: Guess, applies: bool) {
        self.guessed[guess as usize] += u64::from(applies);
    }

    /// Adds the computation between the thread's latest event and this one.
    #[inline]
    fn compute(&mut self, strand: &mut Strand, event: &Event, entry: Option<Entry>) {
        let gap = strand.clock.map_or(Time::ZERO, |clock| event.start() - clock);
        strand.clock = strand.clock.max(Some(event.time));
        let time = match (strand.latest.replace((event.kind, entry)), event.kind) {
            (_, Kind::Start) => Time::ZERO,
            (Some((Kind::Poll { success: false, .. }, _)), Kind::Poll { .. }) if gap < SPIN => {
                self.guess(Guess::Spin, true);
                Time::ZERO
            }
            (Some((call, entry)), _) if is_blocking(call) => {
                self.guess(Guess::Gap, true);
                match self.rule {
                    GapRule::Subtract => self.gaps.computation(gap, call, entry),
                    GapRule::Keep => gap,
                    GapRule::Drop => Time::ZERO,
                }
            }
            _ => gap,
        };
        self.job.rank(strand.rank).at(event.line).compute(time);
    }

    fn event(
        &mut self,
        node: u32,
        logs_waits: bool,
        strands: &mut [Strand],
        event: &Event,
    ) -> Parsed<()> {
        let strand = &mut strands[event.thread as usize];
        match event.kind {
            Kind::Remote { access, completion, peer, bytes, .. } => {
                self.guess(Guess::Peer, peer.is_none());
                self.guess(Guess::Handler, access == Access::ActiveMessage);
                self.guess(Guess::NoWaits, !logs_waits && completion != Completion::Blocking);
                let next = (node + 1) % self.ranks.len() as u32;
                let peer =
                    peer.map_or(Ok(strand.latest_peer.unwrap_or(next)), |peer| self.node_of(peer))?;
                strand.latest_peer = Some(peer).filter(|&peer| peer != node).or(strand.latest_peer);
                let target = self.target(peer, event);
                let mut program = self.job.rank(strand.rank).at(event.line);
                if completion == Completion::Blocking {
                    program.remote(access, target, bytes);
                    return Ok(());
                }
                let request = program.iremote(access, target, bytes);
                match (completion, access) {
                    (Completion::Handle, _) => strand.handles.push_back((request, true)),
                    _ if strand.in_region => strand.handles.push_back((request, false)),
                    (_, Access::Get) => strand.gets.push(request),
                    _ => strand.puts.push(request),
                }
            }
            Kind::Reply { peer, bytes } => {
                let target = self.target(self.node_of(peer)?, event);
                self.job.rank(strand.rank).at(event.line).remote(
                    Access::ActiveMessage,
                    target,
                    bytes,
                );
            }
            Kind::Notify | Kind::Collective { .. } => self.gather(logs_waits, strands, event)?,
            Kind::Wait { awaited: Awaited::Barrier, .. }
            | Kind::Poll { awaited: Awaited::Barrier, success: true } => {
                for strand in strands {
                    self.wait(strand, Awaited::Barrier, event.line);
                    strand.clock = strand.clock.max(Some(event.time));
                }
            }
            Kind::Wait { awaited, .. } | Kind::Poll { awaited, success: true } => {
                self.wait(strand, awaited, event.line)
            }
            Kind::BeginRegion => strand.in_region = true,
            Kind::EndRegion => {
                strand.in_region = false;
                strand.handles.back_mut().into_iter().for_each(|(_, closes)| *closes = true);
            }
            Kind::Poll { success: false, .. } | Kind::Start | Kind::Exit => {}
        }
        Ok(())
    }

    /// One thread logs a barrier or a collective for all threads of its process.
    fn gather(&mut self, logs_waits: bool, strands: &mut [Strand], event: &Event) -> Parsed<()> {
        let call = match event.kind {
            Kind::Collective { kind, root, bytes, .. } => self.call(kind, root, bytes)?,
            _ => Call::barrier(),
        };
        for (strand, thread) in strands.iter_mut().zip(0..) {
            let is_silent = thread != event.thread;
            self.guess(Guess::ThreadArrival, is_silent);
            if is_silent {
                (strand.clock, strand.latest) =
                    (strand.clock.max(Some(event.time)), Some((event.kind, None)));
            }
            if !logs_waits {
                self.wait(strand, Awaited::AllHandles, event.line);
                self.wait(strand, Awaited::AllImplicit, event.line);
            }
            let mut program = self.job.rank(strand.rank).at(event.line);
            match event.kind {
                Kind::Notify => {
                    program.wait_all(strand.barrier.take());
                    strand.barrier = Some(program.icollective(call.clone()));
                }
                Kind::Collective { blocking: false, .. } if logs_waits && !is_silent => {
                    strand.handles.push_back((program.icollective(call.clone()), true));
                }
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
        Ok(Call::new(kind, bytes).comm(comm).root(self.job.seat(comm, rank).unwrap_or(0)))
    }

    #[inline]
    fn wait(&mut self, strand: &mut Strand, awaited: Awaited, line: u32) {
        let mut program = self.job.rank(strand.rank).at(line);
        match awaited {
            Awaited::OneHandle => {
                let count = strand
                    .handles
                    .iter()
                    .position(|&(_, closes)| closes)
                    .map_or(0, |last| last + 1);
                program.wait_all(strand.handles.drain(..count).map(|(request, _)| request));
                self.guess(Guess::Handle, !strand.handles.is_empty());
            }
            Awaited::AllHandles => {
                program.wait_all(strand.handles.drain(..).map(|(request, _)| request))
            }
            Awaited::ImplicitPuts => program.wait_all(strand.puts.drain(..)),
            Awaited::ImplicitGets => program.wait_all(strand.gets.drain(..)),
            Awaited::AllImplicit => {
                program.wait_all(strand.puts.drain(..).chain(strand.gets.drain(..)))
            }
            Awaited::Barrier => program.wait_all(strand.barrier.take()),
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
