//! The connections of a shard's NICs. One joins a pair of NICs in one traffic class, in one direction.

use std::collections::VecDeque;

use ahash::AHashMap;
use tracewind_workload::Time;

use super::outstanding::{Outstanding, Unanswered};
use super::receiver::Receiver;
use super::recovery::RecoveryTimes;
use super::reps::Recycled;
use crate::Recovery;
use crate::congestion::{Control, Maker};
use crate::ids::{Address, AnswerId, ConnectionId, NicId, TrafficClass, TransferId};
use crate::network::{Answer, NetworkConfig, Sequence, Spread};
use crate::slab::Slab;

/// A NIC of this shard, and the NIC at the far end.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pair {
    pub(super) nic: NicId,
    pub(super) peer: Address,
    pub(super) class: TrafficClass,
}

struct Unlimited;

impl Control for Unlimited {}

/// The sending end.
pub(super) struct Connection {
    pub(super) pair: Pair,
    pub(super) control: Box<dyn Control>,
    pub(super) outstanding: Outstanding,
    pub(super) recycled: Recycled,
    /// The transfers that have a packet ready, in turn.
    pub(super) waiting: VecDeque<TransferId>,
    /// Whether a packet of it is on offer to the NIC, or an event will come when its pace allows the next.
    pub(super) is_due: bool,
    pub(super) next_start: Time,
    /// Since when its window or its pace has held it back.
    pub(super) held_since: Option<Time>,
    /// Whether its latest packet asked for an answer. If not, none may come, so the window cannot hold the next.
    pub(super) has_asked: bool,
    pub(super) has_timer: bool,
    /// The time-outs since anything was acknowledged.
    pub(super) timeouts: u8,
    /// How often its NIC had been renewed when its control was made.
    renewals: u32,
}

impl Connection {
    fn forget(&mut self, control: Box<dyn Control>, renewals: u32) {
        self.control = control;
        self.renewals = renewals;
        self.recycled.clear();
        self.next_start = Time::ZERO;
        self.timeouts = 0;
    }
}

/// What a transfer is to its connection.
#[derive(Clone, Copy)]
pub(super) enum Carried {
    Data(ConnectionId),
    Again(ConnectionId, Sequence, Unanswered),
    Answer(AnswerId),
}

#[derive(Clone, Copy)]
enum Sender {
    Open(ConnectionId),
    /// Only its next packet's number is kept.
    Closed(Sequence),
}

pub(super) struct Connections {
    pub(super) open: Slab<ConnectionId, Connection>,
    senders: AHashMap<Pair, Sender>,
    pub(super) receivers: AHashMap<Pair, Receiver>,
    /// By traffic class and NIC, the connections that are sending to it.
    pub(super) active: Vec<Vec<u32>>,
    /// By NIC, how often a new job has had it.
    renewals: Vec<u32>,
    /// Those that are about to be sent, or to be read.
    pub(super) answers: Slab<AnswerId, (Pair, Answer)>,
    /// By transfer.
    carried: Vec<Carried>,
    pub(super) recovery: RecoveryTimes,
    policy: Maker<dyn Control>,
    pub(super) rules: Rules,
}

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) recovery: Recovery,
    /// `None` where nothing can be lost.
    pub(super) timeout: Option<Time>,
    pub(super) acknowledge_every: u32,
    pub(super) idle_round_trip: Time,
    pub(super) recycles_entropy: bool,
}

impl Connections {
    pub(super) fn new(
        config: &NetworkConfig,
        nics: usize,
        policy: Option<Maker<dyn Control>>,
    ) -> Self {
        let settings = &config.machine.settings;
        Self {
            open: Slab::default(),
            senders: AHashMap::new(),
            receivers: AHashMap::new(),
            active: vec![vec![0; nics]; config.classes.of_jobs() as usize],
            renewals: vec![0; nics],
            answers: Slab::default(),
            carried: Vec::new(),
            recovery: RecoveryTimes::new(nics),
            policy: policy.unwrap_or_else(|| Box::new(|| Box::new(Unlimited))),
            rules: Rules {
                recovery: settings
                    .recovery
                    .filter(|_| !config.has_credits())
                    .unwrap_or(Recovery::Selective),
                timeout: config.timeout(),
                acknowledge_every: settings.acknowledge_every.0 as u32,
                idle_round_trip: config.idle_round_trip(),
                recycles_entropy: config.spread == Spread::Recycled,
            },
        }
    }

    pub(super) fn find(&self, pair: Pair) -> Option<ConnectionId> {
        match self.senders.get(&pair)? {
            Sender::Open(id) => Some(*id),
            Sender::Closed(_) => None,
        }
    }

    pub(super) fn renew(&mut self, nic: NicId) {
        self.renewals[nic.index()] += 1;
    }

    pub(super) fn find_or_open(&mut self, pair: Pair) -> ConnectionId {
        let renewals = self.renewals[pair.nic.index()];
        let sender = self.senders.entry(pair).or_insert(Sender::Closed(0));
        let next = match *sender {
            Sender::Open(id) => {
                if self.open[id].renewals != renewals {
                    self.open[id].forget((self.policy)(), renewals);
                }
                return id;
            }
            Sender::Closed(next) => next,
        };
        let id = self.open.reuse(|| Connection {
            pair,
            control: (self.policy)(),
            outstanding: Outstanding::default(),
            recycled: Recycled::default(),
            waiting: VecDeque::new(),
            is_due: false,
            next_start: Time::ZERO,
            held_since: None,
            has_asked: true,
            has_timer: false,
            timeouts: 0,
            renewals,
        });
        *sender = Sender::Open(id);
        let connection = &mut self.open[id];
        connection.pair = pair;
        connection.outstanding.restart(next);
        connection.held_since = None;
        connection.forget((self.policy)(), renewals);
        id
    }

    /// Frees a connection that has nothing to send, unless it has something to wait for or to remember.
    pub(super) fn close_if_idle(&mut self, id: ConnectionId) {
        let connection = &self.open[id];
        if connection.outstanding.is_empty()
            && !connection.has_timer
            && connection.control.is_at_rest()
        {
            self.senders.insert(connection.pair, Sender::Closed(connection.outstanding.next()));
            self.open.remove(id);
        }
    }

    pub(super) fn carried(&self, transfer: TransferId) -> Carried {
        self.carried[transfer.index()]
    }

    pub(super) fn set_carried(&mut self, transfer: TransferId, carried: Carried) {
        self.carried.resize(self.carried.len().max(transfer.index() + 1), carried);
        self.carried[transfer.index()] = carried;
    }
}
