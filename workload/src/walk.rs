//! A replay with no network: every rank runs until it needs something that has not started yet.

use std::collections::VecDeque;

use ahash::AHashSet;

use crate::collective::{CollectiveKind, Sizes};
use crate::dag::{Op, Partner, SendMode, UNBOUND, Workload};
use crate::graph::Graph;
use crate::ids::{CollectiveId, OpId, Rank};
use crate::stall::Stall;
use crate::units::{Bytes, Time};

/// The contention-free network that orders wildcards and windows: 1 us and 100 Gb/s.
pub(crate) const LATENCY: Time = Time::from_ns(1_000);
const TIME_PER_BYTE: Time = Time(80);

impl Workload {
    /// Whether the workload can complete, on a machine that buffers every standard send.
    pub fn check(&self) -> Result<(), Stall> {
        Walk::<Untimed>::complete(self).map(drop)
    }
}

/// When something happens.
pub(crate) trait Instant: Copy + Ord {
    const START: Self;
    const NEVER: Self;
    /// Whether durations count, and so are worth looking up.
    const TIMED: bool;
    fn after(self, time: Time) -> Self;

    #[inline]
    fn reached(self) -> Option<Self> {
        (self != Self::NEVER).then_some(self)
    }
}

impl Instant for Time {
    const START: Self = Self::ZERO;
    const NEVER: Self = Self(u64::MAX);
    const TIMED: bool = true;
    #[inline]
    fn after(self, time: Time) -> Self {
        (self + time).min(Self::LIMIT)
    }
}

/// Only whether it happens, in an eighth of the memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Untimed(bool);

impl Instant for Untimed {
    const START: Self = Self(true);
    const NEVER: Self = Self(false);
    const TIMED: bool = false;
    #[inline]
    fn after(self, _: Time) -> Self {
        self
    }
}

pub(crate) struct Walk<'a, T> {
    /// Per rank and operation, when it started.
    pub(crate) started: Vec<Vec<T>>,
    /// Per collective, the latest entry so far.
    pub(crate) latest_entry: Vec<T>,
    /// The latest end so far.
    pub(crate) finish: T,
    /// Operations without a far end that hold nobody up.
    pub(crate) excused: AHashSet<(Rank, OpId)>,
    /// The same for collectives, by id.
    pub(crate) absent: &'a [bool],
    /// If it is kept, the operations that blocked for want of a far end.
    pub(crate) halts: Option<Vec<(Rank, OpId)>>,
    cursors: Vec<Cursor<T>>,
    gatherings: Vec<Gathering<T>>,
    ready: VecDeque<(Rank, OpId)>,
}

struct Cursor<T> {
    next: u32,
    /// How many requests of the wait at `next` have ended.
    waited: u32,
    now: T,
    blocked_on: Option<OpId>,
    /// For a graph: per operation, the edges that it still waits for, or one of the states below.
    missing: Vec<u32>,
    /// For a graph: per operation, the latest edge so far.
    earliest: Vec<T>,
}

const BLOCKED: u32 = u32::MAX;
const ENDED: u32 = u32::MAX - 1;

/// The members who have entered a collective.
#[derive(Clone)]
struct Gathering<T> {
    /// Their operations, by member. Empty before the first entry and after the last.
    entries: Vec<OpId>,
    root_entry: T,
    /// All members below this one have entered.
    prefix: u32,
}

impl<T: Instant> Walk<'_, T> {
    pub(crate) fn new(workload: &Workload) -> Self {
        let mut ready = VecDeque::new();
        let mut cursors = Vec::with_capacity(workload.programs.len());
        for (rank, program) in (0..).map(Rank).zip(&workload.programs) {
            let missing = program.graph.as_ref().map_or(Vec::new(), Graph::in_degrees);
            let roots = (0..).map(OpId).zip(&missing).filter(|(_, missing)| **missing == 0);
            ready.extend(roots.map(|(op, _)| (rank, op)));
            if program.graph.is_none() {
                ready.push_back((rank, OpId(0)));
            }
            let earliest = vec![T::START; missing.len()];
            cursors.push(Cursor {
                next: 0,
                waited: 0,
                now: T::START,
                blocked_on: None,
                missing,
                earliest,
            });
        }
        let collectives = workload.collectives.len();
        Self {
            started: workload.programs.iter().map(|p| vec![T::NEVER; p.ops.len()]).collect(),
            latest_entry: vec![T::START; collectives],
            finish: T::START,
            excused: AHashSet::new(),
            absent: &[],
            halts: None,
            cursors,
            gatherings: vec![
                Gathering { entries: Vec::new(), root_entry: T::NEVER, prefix: 0 };
                collectives
            ],
            ready,
        }
    }

    /// Walks a finished workload to its end.
    pub(crate) fn complete(workload: &Workload) -> Result<Self, Stall> {
        let mut walk = Self::new(workload);
        walk.run(workload, |_, _, _| {});
        let stuck = walk.stuck(workload);
        if stuck.is_empty() { Ok(walk) } else { Err(Stall::new(workload, &stuck)) }
    }

    /// Runs until nobody can go on, and tells `loose` of each send or receive that starts unpaired.
    pub(crate) fn run(&mut self, workload: &Workload, mut loose: impl FnMut(Rank, OpId, T)) {
        while let Some((rank, op)) = self.ready.pop_front() {
            match &workload.programs[rank.index()].graph {
                None => self.run_sequence(workload, rank, &mut loose),
                Some(graph) => self.run_vertex(workload, graph, rank, op, &mut loose),
            }
        }
    }

    /// The operation on which each unfinished rank is blocked.
    pub(crate) fn stuck(&self, workload: &Workload) -> Vec<(Rank, OpId)> {
        let blocked_on = |cursor: &Cursor<T>| {
            let blocked = cursor.missing.iter().position(|&state| state == BLOCKED);
            let unfinished = || cursor.missing.iter().position(|&state| state != ENDED);
            cursor.blocked_on.or(blocked.or_else(unfinished).map(|op| OpId(op as u32)))
        };
        let ranks = (0..workload.ranks()).map(Rank).zip(&self.cursors);
        ranks.filter_map(|(rank, cursor)| Some((rank, blocked_on(cursor)?))).collect()
    }

    /// Whether `op` holds `rank` up.
    pub(crate) fn is_blocked(&self, rank: Rank, op: OpId) -> bool {
        let cursor = &self.cursors[rank.index()];
        cursor.blocked_on == Some(op) || cursor.missing.get(op.index()) == Some(&BLOCKED)
    }

    /// Has `rank` look again, if it is blocked on `op`.
    #[inline]
    pub(crate) fn wake(&mut self, rank: Rank, op: OpId) {
        let cursor = &mut self.cursors[rank.index()];
        if cursor.blocked_on == Some(op) {
            cursor.blocked_on = None;
            self.ready.push_back((rank, op));
        } else if let Some(state @ &mut BLOCKED) = cursor.missing.get_mut(op.index()) {
            *state = 0;
            self.ready.push_back((rank, op));
        }
    }

    fn run_sequence(
        &mut self,
        workload: &Workload,
        rank: Rank,
        loose: &mut impl FnMut(Rank, OpId, T),
    ) {
        let ops = &workload.programs[rank.index()].ops;
        let Cursor { mut next, mut waited, mut now, .. } = self.cursors[rank.index()];
        let mut blocked_on = None;
        'program: while let Some(op) = ops.get(next as usize) {
            self.start(workload, rank, OpId(next), op, now, loose);
            let awaited = match *op {
                Op::Wait { first, count, .. } => first.0 + waited..first.0 + count,
                _ if op.is_request() => 0..0,
                _ => next..next + 1,
            };
            for id in awaited.map(OpId) {
                let Some(end) = self.end(workload, rank, id, &ops[id.index()]) else {
                    blocked_on = Some(id);
                    self.halt(rank, id, &ops[id.index()]);
                    break 'program;
                };
                now = now.max(end);
                waited += 1;
            }
            (next, waited) = (next + 1, 0);
        }
        self.finish = self.finish.max(now);
        let cursor = &mut self.cursors[rank.index()];
        (cursor.next, cursor.waited, cursor.now, cursor.blocked_on) =
            (next, waited, now, blocked_on);
    }

    fn run_vertex(
        &mut self,
        workload: &Workload,
        graph: &Graph,
        rank: Rank,
        id: OpId,
        loose: &mut impl FnMut(Rank, OpId, T),
    ) {
        let op = &workload.programs[rank.index()].ops[id.index()];
        let start = self.cursors[rank.index()].earliest[id.index()];
        let is_new = self.start(workload, rank, id, op, start, loose);
        let end = self.end(workload, rank, id, op);
        self.finish = self.finish.max(end.unwrap_or(start));
        if end.is_none() {
            self.halt(rank, id, op);
        }
        let cursor = &mut self.cursors[rank.index()];
        cursor.missing[id.index()] = if end.is_some() { ENDED } else { BLOCKED };
        for edge in graph.successors(id) {
            let Some(time) = (if edge.on_start { is_new.then_some(start) } else { end }) else {
                continue;
            };
            // Ties go by position, so an edge against that order must not leave a tie.
            let time = time.after(Time(u64::from(edge.to < id)));
            let to = edge.to.index();
            cursor.earliest[to] = cursor.earliest[to].max(time);
            cursor.missing[to] -= 1;
            if cursor.missing[to] == 0 {
                // Staying with one rank keeps its graph in the cache.
                self.ready.push_front((rank, edge.to));
            }
        }
    }

    #[inline]
    fn halt(&mut self, rank: Rank, id: OpId, op: &Op) {
        if let Some(halts) = &mut self.halts
            && let Op::Send { recv: Partner::NONE, .. }
            | Op::Recv { send: UNBOUND, .. }
            | Op::Watch { write: UNBOUND, .. } = op
        {
            halts.push((rank, id));
        }
    }

    /// Starts an operation, unless it has started already. Returns whether it did.
    #[inline(always)]
    fn start(
        &mut self,
        workload: &Workload,
        rank: Rank,
        id: OpId,
        op: &Op,
        now: T,
        loose: &mut impl FnMut(Rank, OpId, T),
    ) -> bool {
        let started = &mut self.started[rank.index()][id.index()];
        if *started != T::NEVER {
            return false;
        }
        *started = now;
        match *op {
            Op::Send { recv: Partner::NONE, .. } | Op::Recv { send: UNBOUND, .. } => {
                loose(rank, id, now)
            }
            Op::Send { to, recv: far, .. } | Op::Remote { target: to, watcher: far, .. } => {
                if let Some(far) = far.get() {
                    self.wake(to, far);
                }
            }
            Op::Recv { from, send, .. } => self.wake(from, send),
            Op::Collective { id: call, member, .. } => self.enter(workload, call, member, id, now),
            _ => {}
        }
        true
    }

    /// When a started operation ends, if that is known yet.
    #[inline(always)]
    fn end(&self, workload: &Workload, rank: Rank, id: OpId, op: &Op) -> Option<T> {
        let start = self.started[rank.index()][id.index()];
        let far = |peer: Rank, op: OpId| match self.started[peer.index()].get(op.index()) {
            Some(start) => start.reached(),
            None => self.excused.contains(&(rank, id)).then_some(T::START),
        };
        let flight = |op: Option<&Op>| match op {
            Some(Op::Send { bytes, .. } | Op::Remote { bytes, .. }) if T::TIMED => transfer(*bytes),
            _ => Time::ZERO,
        };
        Some(match *op {
            Op::Compute(time) | Op::Flops(time) | Op::Sleep(time) => start.after(time),
            Op::Until(time) => start.max(T::START.after(time)),
            Op::Send { to, recv, mode: SendMode::Synchronous, .. } => {
                start.max(far(to, recv.get().unwrap_or(UNBOUND))?).after(flight(Some(op)))
            }
            Op::Send { .. } | Op::Wait { .. } => start,
            Op::Remote { .. } => start.after(flight(Some(op)) + LATENCY),
            Op::Recv { from, send, .. } | Op::Watch { from, write: send, .. } => {
                let sent = far(from, send)?;
                start.max(sent.after(flight(workload.programs[from.index()].ops.get(send.index()))))
            }
            Op::Collective { id, member, .. } => self.leave(workload, id, member, start)?,
        })
    }

    fn enter(&mut self, workload: &Workload, id: CollectiveId, member: u32, op: OpId, now: T) {
        let call = &workload.collectives[id.index()];
        let members = workload.members(call.comm);
        let n = members.len();
        self.latest_entry[id.index()] = self.latest_entry[id.index()].max(now);
        let gathering = &mut self.gatherings[id.index()];
        let mut entries = std::mem::take(&mut gathering.entries);
        entries.resize(n, UNBOUND);
        entries[member as usize] = op;
        if member == call.root {
            gathering.root_entry = now;
        }
        let before = gathering.prefix as usize;
        let prefix = before + entries[before..].iter().take_while(|&&op| op != UNBOUND).count();
        gathering.prefix = prefix as u32;
        let freed = match (call.kind, &call.sizes) {
            _ if prefix == n => 0..n,
            (CollectiveKind::Broadcast | CollectiveKind::Scatter, _) if member == call.root => 0..n,
            (_, Sizes::PerPair(_)) => 0..n,
            (CollectiveKind::Scan, _) => before..prefix,
            _ => 0..0,
        };
        for other in freed {
            self.wake(members[other], entries[other]);
        }
        if prefix < n {
            self.gatherings[id.index()].entries = entries;
        }
    }

    /// A member leaves once those whose data it needs have entered.
    fn leave(&self, workload: &Workload, id: CollectiveId, member: u32, start: T) -> Option<T> {
        let call = &workload.collectives[id.index()];
        let Gathering { entries, root_entry, prefix } = &self.gatherings[id.index()];
        let n = workload.members(call.comm).len();
        if self.absent.get(id.index()) == Some(&true) {
            return Some(start);
        }
        let mut latest = self.latest_entry[id.index()];
        match call.kind {
            CollectiveKind::Reduce | CollectiveKind::Gather if member != call.root => {
                return Some(start);
            }
            CollectiveKind::Broadcast | CollectiveKind::Scatter => {
                latest = root_entry.reached()?;
            }
            _ if *prefix as usize == n => {}
            CollectiveKind::Scan if member < *prefix => {}
            _ => {
                let Sizes::PerPair(sizes) = &call.sizes else { return None };
                let lacks = |from: usize| {
                    entries[from] == UNBOUND && sizes[from * n + member as usize] > Bytes(0)
                };
                if (*prefix as usize..n).any(lacks) {
                    return None;
                }
            }
        }
        let bytes = if let Sizes::Uniform(bytes) = call.sizes { bytes } else { Bytes(0) };
        Some(start.max(latest.after(transfer(bytes) * n.next_power_of_two().ilog2().into())))
    }
}

fn transfer(bytes: Bytes) -> Time {
    LATENCY + TIME_PER_BYTE * bytes.0
}
