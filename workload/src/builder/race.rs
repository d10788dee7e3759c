//! Matching as an MPI library does it, in the order of a contention-free replay.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use ahash::AHashMap;

use super::envelope::{ANY, Envelope, Request, pair};
use crate::dag::{UNBOUND, note};
use crate::walk::{LATENCY, Walk};
use crate::{CommId, Op, OpId, Partner, Rank, Time, Workload};

/// The messages of the ranks whose matching depends on time.
#[derive(Default)]
pub(super) struct Race {
    ends: Vec<End>,
    channels: Vec<Channel>,
    /// The latest receiver's channels by source, tag and communicator, wildcards included.
    numbers: AHashMap<(u32, u32, CommId), u32>,
    wildcards: u64,
}

/// A send or a receive.
struct End {
    request: Request,
    channel: u32,
    is_send: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    Paired,
    /// The lenient mode went on without it.
    GivenUp,
}

struct Channel {
    to: Rank,
    envelope: Envelope,
    /// The channels with wildcards that accept its messages.
    wider: [Option<u32>; 3],
    /// Its sends less its receives: what wildcards may take without starving those.
    spare: i64,
    /// Receives that found no message, with their turn.
    posted: VecDeque<(u64, u32)>,
    /// Messages that found no receive. Some may have been taken through another channel since.
    arrived: VecDeque<u32>,
}

impl Race {
    /// Takes over the sends to `to`, and its receives.
    pub(super) fn enter(
        &mut self,
        to: Rank,
        sends: &mut Vec<Envelope>,
        receives: &mut Vec<Envelope>,
    ) {
        self.numbers = AHashMap::new();
        for recv in std::mem::take(receives) {
            self.wildcards += u64::from(recv.is_wildcard());
            self.add(to, recv, Request { rank: to, op: recv.op }, false);
        }
        for send in std::mem::take(sends) {
            self.add(to, send, send.sender(), true);
        }
        for (&(from, tag, comm), &channel) in self.numbers.iter().filter(|_| self.wildcards > 0) {
            let wider = [(ANY, tag), (from, ANY), (ANY, ANY)];
            self.channels[channel as usize].wider =
                wider.map(|(from, tag)| self.numbers.get(&(from, tag, comm)).copied());
        }
    }

    fn add(&mut self, to: Rank, envelope: Envelope, request: Request, is_send: bool) {
        let key = (envelope.from, envelope.tag, envelope.comm);
        let channel = *self.numbers.entry(key).or_insert_with(|| {
            let (posted, arrived) = Default::default();
            self.channels.push(Channel {
                to,
                envelope,
                wider: [None; 3],
                spare: 0,
                posted,
                arrived,
            });
            self.channels.len() as u32 - 1
        });
        self.channels[channel as usize].spare += if is_send { 1 } else { -1 };
        self.ends.push(End { request, channel, is_send, state: State::Open });
    }

    /// Replays and pairs. Returns where ranks are stuck, and adds what stays unpaired to the lists.
    pub(super) fn run(
        mut self,
        workload: &mut Workload,
        dropped: &[Request],
        absent: &[bool],
        lenient: bool,
        sends: &mut [Vec<Envelope>],
        receives: &mut [Vec<Envelope>],
    ) -> Vec<(Rank, OpId)> {
        if self.ends.is_empty() {
            return Vec::new();
        }
        let what = "wildcard receives take the earliest arrival of a contention-free replay";
        note(&mut workload.assumed, what, self.wildcards);
        let mut end_of: Vec<Vec<u32>> =
            workload.programs.iter().map(|program| vec![u32::MAX; program.ops.len()]).collect();
        for (End { request, .. }, end) in self.ends.iter().zip(0..) {
            end_of[request.rank.index()][request.op.index()] = end;
        }
        let mut walk = Walk::<Time>::new(workload);
        walk.excused.extend(dropped.iter().map(|request| (request.rank, request.op)));
        walk.absent = absent;

        // All that has not happened yet follows from an event in the heap, so its first is next.
        let mut events = BinaryHeap::new();
        let mut turn = 0;
        let stuck = loop {
            walk.run(workload, |rank, op, start| {
                let end = end_of[rank.index()][op.index()];
                if let Some(End { is_send, .. }) = self.ends.get(end as usize) {
                    let time = if *is_send { start + LATENCY } else { start };
                    events.push(Reverse((time, rank, op, end)));
                }
            });
            if let Some(Reverse((.., end))) = events.pop() {
                turn += 1;
                if let Some((send, recv)) = self.happen(end, turn) {
                    pair(workload, send, recv);
                    walk.wake(send.rank, send.op);
                    walk.wake(recv.rank, recv.op);
                }
                continue;
            }
            let stuck = walk.stuck(workload);
            let loose = |&&(rank, op): &&(Rank, OpId)| {
                let unpaired = matches!(
                    workload.op(rank, op),
                    Op::Send { recv: Partner::NONE, .. }
                        | Op::Recv { send: UNBOUND, .. }
                        | Op::Watch { write: UNBOUND, .. }
                );
                lenient && unpaired && !walk.excused.contains(&(rank, op))
            };
            // Giving up on one end may free the sender of another, so the hopeless go first.
            let end = |&(rank, op): &(Rank, OpId)| end_of[rank.index()][op.index()] as usize;
            let hope = |at: &&(Rank, OpId)| {
                self.ends.get(end(at)).map(|end| self.channels[end.channel as usize].spare)
            };
            let Some(at @ &(rank, op)) = stuck.iter().filter(loose).min_by_key(hope) else {
                break stuck;
            };
            if let Some(end) = self.ends.get_mut(end(at)) {
                end.state = State::GivenUp;
                let posted = &mut self.channels[end.channel as usize].posted;
                posted.retain(|&(_, other)| other != end_of[rank.index()][op.index()]);
            }
            walk.excused.insert((rank, op));
            walk.wake(rank, op);
        };
        for end in self.ends.iter().filter(|end| end.state != State::Paired) {
            let Channel { to, envelope, .. } = self.channels[end.channel as usize];
            let list = if end.is_send { &mut sends[to.index()] } else { &mut receives[to.index()] };
            list.push(Envelope { op: end.request.op, ..envelope });
        }
        stuck
    }

    /// A message arrives or a receive is posted. Returns the send and receive that this pairs.
    fn happen(&mut self, end: u32, turn: u64) -> Option<(Request, Request)> {
        let channel = self.ends[end as usize].channel;
        let (send, recv) = if self.ends[end as usize].is_send {
            let Channel { wider, spare, .. } = self.channels[channel as usize];
            let accepting = wider.into_iter().flatten().filter(|_| spare > 0).chain([channel]);
            let oldest =
                |channel: u32| Some((self.channels[channel as usize].posted.front()?.0, channel));
            let Some((_, winner)) = accepting.clone().filter_map(oldest).min() else {
                accepting.for_each(|other| self.channels[other as usize].arrived.push_back(end));
                return None;
            };
            (end, self.channels[winner as usize].posted.pop_front()?.1)
        } else {
            loop {
                let Some(send) = self.channels[channel as usize].arrived.pop_front() else {
                    self.channels[channel as usize].posted.push_back((turn, end));
                    return None;
                };
                let End { state, channel: own, .. } = self.ends[send as usize];
                if state == State::Open && (own == channel || self.channels[own as usize].spare > 0)
                {
                    break (send, end);
                }
            }
        };
        let [send, recv] = [send, recv].map(|end| {
            let end = &mut self.ends[end as usize];
            end.state = State::Paired;
            (end.request, end.channel as usize)
        });
        self.channels[send.1].spare -= i64::from(send.1 != recv.1);
        Some((send.0, recv.0))
    }
}
