//! What waits for outputs, and whose turn it is.
//!
//! At a port, the lanes that have something take turns; within a lane, the inputs do. A router's arbiter
//! holds packets, and a NIC's holds transfers, with the ranks as its inputs.

use std::collections::VecDeque;

use tracewind_workload::hints::prefetch;
use tracewind_workload::id;

use crate::queueing::Lane;
use crate::slab::{Id, Maybe, Slab};

id! {
    /// What waits for one lane.
    pub(super) BacklogId
}

/// Something's request for an output.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request<I> {
    pub(crate) item: I,
    pub(crate) bytes: u32,
    /// Lower goes first, and equal ones take turns. It wraps, so only differences count.
    pub(crate) priority: u32,
    /// The port that it came in by, or the rank that sends it.
    pub(crate) input: u16,
    /// How often it has been passed over because its input was busy.
    pub(crate) passed_over: u16,
}

/// What is kept of a request while it is behind another of its input.
#[derive(Clone, Copy)]
struct Queued<I> {
    item: I,
    bytes: u32,
    priority: u32,
}

#[repr(align(64))]
struct Backlog<I> {
    /// The first request of each input, in the order in which they will be granted.
    turns: VecDeque<Request<I>>,
    lane: Lane,
    /// The lane's position among all lanes.
    slot: u32,
    bytes: u64,
    /// The next backlog in its port's ring; none while it is out of the ring for lack of credit.
    next: Maybe<BacklogId>,
}

/// The backlogs of one port that may have credit, as the last of a circular list.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ring(Maybe<BacklogId>);

/// The request whose turn it is.
pub(super) struct Head {
    pub(super) lane: Lane,
    pub(super) slot: usize,
    pub(super) bytes: u32,
}

/// How far [`Arbiter::prefer`] looks: at the first so many turns of the next so many lanes.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub(crate) lanes: usize,
    pub(crate) turns: usize,
}

impl Reach {
    pub(crate) const ALL: Self = Self { lanes: usize::MAX, turns: usize::MAX };
    /// A lane's first turn has its lowest priority.
    pub(crate) const HEADS: Self = Self { lanes: usize::MAX, turns: 1 };
}

pub(crate) struct Arbiter<I> {
    backlogs: Slab<BacklogId, Backlog<I>>,
    /// By item, the request behind it, unless it is the last of its input.
    queued: Vec<Queued<I>>,
    /// By backlog and input, the last item.
    lasts: Vec<Maybe<I>>,
    inputs: usize,
}

#[inline]
fn is_before(priority: u32, other: u32) -> bool {
    (priority.wrapping_sub(other) as i32) < 0
}

impl<I: Id> Backlog<I> {
    #[inline(always)]
    fn take_turn(&mut self, request: Request<I>) {
        if self.turns.back().is_some_and(|last| is_before(request.priority, last.priority)) {
            self.jump_the_queue(request);
        } else {
            self.turns.push_back(request);
        }
    }

    #[inline(never)]
    fn jump_the_queue(&mut self, request: Request<I>) {
        let place = self.turns.partition_point(|turn| !is_before(request.priority, turn.priority));
        self.turns.insert(place, request);
    }
}

impl<I: Id> Arbiter<I> {
    pub(crate) fn new(inputs: u32) -> Self {
        Self {
            backlogs: Slab::default(),
            queued: Vec::new(),
            lasts: Vec::new(),
            inputs: inputs as usize,
        }
    }

    /// Starts an empty backlog, outside any ring.
    #[inline(always)]
    pub(super) fn open(&mut self, lane: Lane, slot: usize) -> BacklogId {
        let id = self.backlogs.reuse(|| {
            self.lasts.resize(self.lasts.len() + self.inputs, Maybe::NONE);
            Backlog { turns: VecDeque::new(), lane, slot: 0, bytes: 0, next: Maybe::NONE }
        });
        let backlog = &mut self.backlogs[id];
        backlog.lane = lane;
        backlog.slot = slot as u32;
        id
    }

    pub(super) fn bytes(&self, id: BacklogId) -> u64 {
        self.backlogs[id].bytes
    }

    #[inline(always)]
    pub(super) fn push(&mut self, id: BacklogId, request: Request<I>) {
        let backlog = &mut self.backlogs[id];
        backlog.bytes += u64::from(request.bytes);
        let last = &mut self.lasts[id.index() * self.inputs + usize::from(request.input)];
        match std::mem::replace(last, Maybe::some(request.item)).get() {
            Some(before) => {
                let (before, Request { item, bytes, priority, .. }) =
                    (before.into() as usize, request);
                let queued = Queued { item, bytes, priority };
                if before >= self.queued.len() {
                    self.queued.resize(before + 1, queued);
                }
                self.queued[before] = queued;
            }
            None => backlog.take_turn(request),
        }
    }

    /// Puts a backlog at the end of the ring, unless it is in it.
    #[inline(always)]
    pub(super) fn join(&mut self, ring: &mut Ring, id: BacklogId) {
        if self.backlogs[id].next == Maybe::NONE {
            self.backlogs[id].next = match ring.0.get() {
                Some(last) => std::mem::replace(&mut self.backlogs[last].next, Maybe::some(id)),
                None => Maybe::some(id),
            };
            ring.0 = Maybe::some(id);
        }
    }

    /// The last backlog of a ring, and the first.
    #[inline(always)]
    fn ends(&self, ring: Ring) -> Option<(BacklogId, BacklogId)> {
        let last = ring.0.get()?;
        Some((last, self.backlogs[last].next.or(last)))
    }

    #[inline(always)]
    pub(super) fn peek(&self, ring: Ring) -> Option<Head> {
        let backlog = &self.backlogs[self.ends(ring)?.1];
        Some(Head {
            lane: backlog.lane,
            slot: backlog.slot as usize,
            bytes: backlog.turns.front()?.bytes,
        })
    }

    /// Takes the backlog whose turn it is out of the ring.
    #[inline(always)]
    pub(super) fn leave(&mut self, ring: &mut Ring) {
        let Some((last, first)) = self.ends(*ring) else { return };
        let second = std::mem::take(&mut self.backlogs[first].next);
        if first == last { *ring = Ring::default() } else { self.backlogs[last].next = second }
    }

    /// Takes the request whose turn it is. With it come the bytes left in its backlog, if that goes on.
    #[inline(always)]
    pub(super) fn pop(&mut self, ring: &mut Ring) -> Option<(Request<I>, Option<u64>)> {
        let (_, id) = self.ends(*ring)?;
        let backlog = &mut self.backlogs[id];
        let request = backlog.turns.pop_front()?;
        backlog.bytes -= u64::from(request.bytes);
        let last = &mut self.lasts[id.index() * self.inputs + usize::from(request.input)];
        if last.get().map(I::into) == Some(request.item.into()) {
            *last = Maybe::NONE;
        } else {
            let Queued { item, bytes, priority } = self.queued[request.item.into() as usize];
            prefetch(&self.queued, item.into() as usize);
            backlog.take_turn(Request {
                item,
                bytes,
                priority,
                input: request.input,
                passed_over: 0,
            });
        }
        if backlog.turns.is_empty() {
            self.leave(ring);
            self.backlogs.remove(id);
            return Some((request, None));
        }
        ring.0 = Maybe::some(id);
        Some((request, Some(backlog.bytes)))
    }

    /// Fetches one link of the chain from a ring to its next item, and at step 3 returns that.
    #[inline(always)]
    pub(super) fn prefetch(&self, ring: Ring, step: usize) -> Option<I> {
        let last = ring.0.get()?;
        let first = || self.backlogs[last].next.or(last);
        match step {
            0 => self.backlogs.prefetch(last),
            1 => self.backlogs.prefetch(first()),
            2 => {
                prefetch(self.backlogs[first()].turns.as_slices().0, 0);
                prefetch(&self.lasts, first().index() * self.inputs);
            }
            _ => {
                let item = self.backlogs[first()].turns.front()?.item;
                prefetch(&self.queued, item.into() as usize);
                return Some(item);
            }
        }
        None
    }

    /// The item that the ring's last backlog will grant next, for fetching its memory.
    #[inline(always)]
    pub(super) fn upcoming(&self, ring: Ring) -> Option<I> {
        Some(self.backlogs[ring.0.get()?].turns.front()?.item)
    }

    /// The first item of every input of every backlog.
    pub(super) fn heads(&self) -> impl Iterator<Item = I> {
        self.backlogs.all().iter().flat_map(|backlog| &backlog.turns).map(|turn| turn.item)
    }

    /// The latest item of a backlog's first input.
    pub(super) fn last(&self, id: BacklogId) -> Option<I> {
        self.lasts[id.index() * self.inputs].get()
    }

    /// Gives the turn to the lane with the least `place`. Equal ones take turns.
    #[inline]
    pub(super) fn prefer_lane<K: PartialOrd>(&self, ring: &mut Ring, place: impl Fn(Lane) -> K) {
        let Some((last, first)) = self.ends(*ring).filter(|(last, first)| last != first) else {
            return;
        };
        let (mut least, mut before) = (place(self.backlogs[first].lane), first);
        while before != last {
            let id = self.backlogs[before].next.or(before);
            let own = place(self.backlogs[id].lane);
            if own < least {
                least = own;
                ring.0 = Maybe::some(before);
            }
            before = id;
        }
    }

    /// Gives the turn to the request of the lowest priority within reach, passing
    /// over those that are not `eligible`. Returns whether any is.
    #[inline(never)]
    pub(crate) fn prefer(
        &mut self,
        ring: &mut Ring,
        Reach { lanes, turns: depth }: Reach,
        mut eligible: impl FnMut(&mut Request<I>) -> bool,
    ) -> bool {
        struct Best {
            priority: u32,
            before: BacklogId,
            id: BacklogId,
            position: usize,
        }
        let Some(last) = ring.0.get() else { return true };
        let (mut best, mut before) = (None::<Best>, last);
        for _ in 0..lanes {
            let id = self.backlogs[before].next.or(before);
            for (position, turn) in self.backlogs[id].turns.iter_mut().take(depth).enumerate() {
                if eligible(turn)
                    && best.as_ref().is_none_or(|best| is_before(turn.priority, best.priority))
                {
                    best = Some(Best { priority: turn.priority, before, id, position });
                }
            }
            before = id;
            if id == last {
                break;
            }
        }
        let Some(Best { before, id, position, .. }) = best else { return false };
        ring.0 = Maybe::some(before);
        let turns = &mut self.backlogs[id].turns;
        (0..position).rev().for_each(|earlier| turns.swap(earlier, earlier + 1));
        true
    }
}
