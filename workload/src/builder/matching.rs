//! Binds receives to sends by communicator, source, tag and order, and settles what is left over.

use ahash::AHashMap;

use super::ancestry::Ancestry;
use super::race::Race;
use super::{Request, UNBOUND, note};
use crate::{CollectiveId, CommId, Op, OpId, Rank, SendMode, Stall, Workload};

/// The wildcard, as a source or a tag.
pub(super) const ANY: u32 = u32::MAX;

/// What matching sees of a send or a receive. `op` is the sender's or the receiver's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    pub(super) from: u32,
    pub(super) comm: CommId,
    pub(super) tag: u32,
    pub(super) op: OpId,
}

impl Envelope {
    pub(super) fn is_wildcard(&self) -> bool {
        self.from == ANY || self.tag == ANY
    }

    fn accepts(&self, send: &Self) -> bool {
        self.comm == send.comm
            && [ANY, send.from].contains(&self.from)
            && [ANY, send.tag].contains(&self.tag)
    }

    fn channel(&self) -> (u64, CommId) {
        (u64::from(self.from) << 32 | u64::from(self.tag), self.comm)
    }

    pub(super) fn sender(&self) -> Request {
        Request { rank: Rank(self.from), op: self.op }
    }
}

/// The ends that are not tied yet. Sends and receives are both listed by receiving rank.
pub(super) struct Loose {
    pub(super) sends: Vec<Vec<Envelope>>,
    pub(super) receives: Vec<Vec<Envelope>>,
    pub(super) collectives: Vec<CollectiveId>,
    pub(super) dropped: Vec<Request>,
}

pub(super) fn bind(workload: &mut Workload, loose: Loose, lenient: bool) -> Result<(), Stall> {
    let Loose { mut sends, mut receives, collectives, mut dropped } = loose;
    sends.resize_with(receives.len(), Vec::new);
    dropped.sort_unstable();
    if !dropped.is_empty() {
        let kept = |request| dropped.binary_search(&request).is_err();
        for (to, (sends, receives)) in (0..).zip(sends.iter_mut().zip(&mut receives)) {
            sends.retain(|send| kept(send.sender()));
            receives.retain(|recv| kept(Request { rank: Rank(to), op: recv.op }));
        }
    }
    if let (Some(&id), false) = (collectives.first(), lenient) {
        return Err(Stall::never_entered(workload, id));
    }

    let ancestries: Vec<_> =
        workload.programs.iter().map(|program| program.graph.as_ref().map(Ancestry::of)).collect();
    let has_graphs = ancestries.iter().any(Option::is_some);
    let in_order = |rank: u32, earlier: OpId, later: OpId| {
        ancestries[rank as usize].as_ref().is_none_or(|graph| graph.orders(earlier, later))
    };
    let mut race = Race::default();
    let mut queues = Queues::default();
    for (to, (sends, receives)) in (0..).map(Rank).zip(sends.iter_mut().zip(&mut receives)) {
        // A graph's order of issue, like the winner of a wildcard, may show only in a replay.
        let mut is_race = receives.iter().any(Envelope::is_wildcard);
        if !has_graphs && !is_race {
            queues.drain_orderly(workload, to, sends, receives);
        }
        if has_graphs {
            queues.fill(receives);
            is_race |= !queues.neighbours(receives).all(|(a, b)| in_order(to.0, a.op, b.op));
        }
        queues.fill(sends);
        is_race |=
            has_graphs && !queues.neighbours(sends).all(|(a, b)| in_order(a.from, a.op, b.op));
        if is_race {
            race.enter(to, sends, receives);
        } else {
            queues.drain(workload, to, sends, receives);
        }
    }
    drop(ancestries);
    let mut absent = vec![false; workload.collectives.len()];
    collectives.iter().for_each(|id| absent[id.index()] = true);
    let stuck = race.run(workload, &dropped, &absent, lenient, &mut sends, &mut receives);

    // A replay that got stuck also leaves receives whose sends exist, and those are not the cause.
    for (to, (sends, receives)) in (0..).map(Rank).zip(sends.iter().zip(&receives)) {
        if let Some(&recv) = receives.first().filter(|_| !lenient)
            && !sends.iter().any(|send| recv.accepts(send))
        {
            return Err(no_send(workload, to, recv, sends));
        }
    }
    if !stuck.is_empty() {
        return Err(Stall::new(workload, &stuck));
    }
    let unreceived = sends.iter().flatten().map(Envelope::sender);
    settle(workload, unreceived.collect(), dropped, &absent, lenient)
}

/// Refuses or drops whatever still has no far end, and takes out cancelled operations.
fn settle(
    workload: &mut Workload,
    unreceived: Vec<Request>,
    mut dropped: Vec<Request>,
    absent: &[bool],
    lenient: bool,
) -> Result<(), Stall> {
    let mut unsent = Vec::new();
    for (rank, program) in (0..).map(Rank).zip(&workload.programs) {
        for (op, step) in (0..).map(OpId).zip(&program.ops) {
            if let Op::Recv { send: UNBOUND, .. } | Op::Watch { write: UNBOUND, .. } = step
                && dropped.binary_search(&Request { rank, op }).is_err()
            {
                unsent.push(Request { rank, op });
            }
        }
    }
    if lenient {
        let calls = absent.iter().filter(|&&absent| absent).count();
        for (what, count) in [
            ("lenient: receives without a send dropped", unsent.len()),
            ("lenient: sends without a receive dropped", unreceived.len()),
            ("lenient: collectives that a member never enters dropped", calls),
        ] {
            note(&mut workload.assumed, what, count as u64);
        }
        dropped.extend(unsent.iter().chain(&unreceived));
        dropped.sort_unstable();
    } else {
        let synchronous = |send: &&Request| {
            matches!(workload.op(send.rank, send.op), Op::Send { mode: SendMode::Synchronous, .. })
        };
        if let Some(end) = unsent.first().or(unreceived.iter().find(synchronous)) {
            return Err(Stall::new(workload, &[(end.rank, end.op)]));
        }
        let what = "sends that nobody receives are delivered all the same";
        note(&mut workload.assumed, what, unreceived.len() as u64);
    }
    if !dropped.is_empty() || absent.contains(&true) {
        workload.retain(|rank, op, step| match step {
            Op::Collective { id, .. } => (!absent[id.index()]).then_some(step),
            _ => dropped.binary_search(&Request { rank, op }).is_err().then_some(step),
        });
    }
    Ok(())
}

fn no_send(workload: &Workload, to: Rank, envelope: Envelope, unreceived: &[Envelope]) -> Stall {
    let describe = |Envelope { from, comm, tag, .. }| {
        let from = if from == ANY { "any rank".into() } else { format!("rank {from}") };
        let tag = if tag == ANY { "any tag".into() } else { format!("tag {tag}") };
        let comm =
            if comm == CommId::WORLD { String::new() } else { format!(", communicator {comm}") };
        format!("from {from} ({tag}{comm})")
    };
    let place = workload.place(to, envelope.op);
    let mut steps =
        vec![format!("{place} waits to receive {}, which is never sent", describe(envelope))];
    let near = unreceived.iter().find(|send| send.from == envelope.from).or(unreceived.first());
    if let Some(&send) = near {
        let place = workload.place(Rank(send.from), send.op);
        steps.push(format!("it never receives the message {} of {place}", describe(send)));
    }
    Stall::because("a receive has no send", steps)
}

/// Makes the two operations each other's far end.
#[inline]
pub(super) fn pair(workload: &mut Workload, send: Request, recv: Request) {
    if let Op::Send { recv: far, .. } = workload.op_mut(send.rank, send.op) {
        *far = recv.op.into();
    }
    if let Op::Recv { from, send: far, .. } = workload.op_mut(recv.rank, recv.op) {
        (*from, *far) = (send.rank, send.op);
    }
}

/// One rank's incoming sends, as a linked list per channel or per source.
#[derive(Default)]
struct Queues {
    heads: AHashMap<(u64, CommId), u32>,
    /// The heads of the lists per source.
    oldest: Vec<u32>,
    next: Vec<u32>,
    pairs: Vec<(Request, OpId)>,
}

impl Queues {
    const END: u32 = u32::MAX;
    const TAKEN: u32 = u32::MAX - 1;
    const LOOK_AHEAD: usize = 8;

    fn fill(&mut self, sends: &[Envelope]) {
        self.heads.clear();
        // Clearing costs as much as the table is large, which one busy rank must not pass on to all.
        self.heads.shrink_to(4 * sends.len());
        self.next.resize(sends.len(), Self::END);
        for (at, send) in sends.iter().enumerate().rev() {
            self.next[at] = self.heads.insert(send.channel(), at as u32).unwrap_or(Self::END);
        }
    }

    /// Each of the envelopes just filled in, with the next on its channel.
    fn neighbours<'a>(
        &self,
        all: &'a [Envelope],
    ) -> impl Iterator<Item = (&'a Envelope, &'a Envelope)> {
        all.iter()
            .zip(&self.next)
            .filter_map(|(first, &next)| Some((first, all.get(next as usize)?)))
    }

    /// Pairs receives for as long as each finds its send among its source's oldest few. Nearly all
    /// do, and need no table of channels, which outgrows the cache if tags are never reused.
    fn drain_orderly(
        &mut self,
        workload: &mut Workload,
        to: Rank,
        sends: &mut Vec<Envelope>,
        receives: &mut Vec<Envelope>,
    ) {
        self.oldest.resize(workload.programs.len(), Self::END);
        self.next.resize(sends.len(), Self::END);
        for (at, send) in sends.iter().enumerate().rev() {
            self.next[at] = std::mem::replace(&mut self.oldest[send.from as usize], at as u32);
        }
        'receives: for recv in receives.iter() {
            let (mut previous, mut at) = (None, self.oldest[recv.from as usize] as usize);
            for _ in 0..Self::LOOK_AHEAD {
                let Some(send) = sends.get(at) else { break };
                if recv.accepts(send) {
                    let next = std::mem::replace(&mut self.next[at], Self::TAKEN);
                    *previous.map_or(&mut self.oldest[recv.from as usize], |at: usize| {
                        &mut self.next[at]
                    }) = next;
                    self.pairs.push((send.sender(), recv.op));
                    continue 'receives;
                }
                (previous, at) = (Some(at), self.next[at] as usize);
            }
            break;
        }
        sends.iter().for_each(|send| self.oldest[send.from as usize] = Self::END);
        receives.drain(..self.pairs.len());
        self.commit(workload, to, sends);
    }

    /// Pairs what it can, and leaves the rest in the two lists.
    fn drain(
        &mut self,
        workload: &mut Workload,
        to: Rank,
        sends: &mut Vec<Envelope>,
        receives: &mut Vec<Envelope>,
    ) {
        receives.retain(|recv| match self.heads.get_mut(&recv.channel()) {
            Some(head) if *head != Self::END => {
                let at = *head as usize;
                *head = std::mem::replace(&mut self.next[at], Self::TAKEN);
                self.pairs.push((sends[at].sender(), recv.op));
                false
            }
            _ => true,
        });
        self.commit(workload, to, sends);
        sends.shrink_to_fit();
        receives.shrink_to_fit();
    }

    /// Writes the pairs into the operations, and takes their sends off the list.
    fn commit(&mut self, workload: &mut Workload, to: Rank, sends: &mut Vec<Envelope>) {
        // Each send is a cache miss, and in a loop of their own the misses overlap.
        for (send, op) in self.pairs.drain(..) {
            pair(workload, send, Request { rank: to, op });
        }
        let mut next = self.next.iter();
        sends.retain(|_| next.next() != Some(&Self::TAKEN));
    }
}
