//! One shard's totals and records: when each job ends, and what has been delivered.

use std::cmp::Reverse;

use tracewind_workload::{Rank, Time};

use super::calls::CallLedger;
use super::message::Message;
use super::{Chain, LocalRank, Protocol};
use crate::events::WindowId;
use crate::fabric::Fabric;
use crate::latency::LatencyLog;
use crate::{MessageRecord, Span};

/// The end of a rank or of a message.
#[derive(Clone, Copy, Default)]
pub(crate) struct End {
    pub(crate) chain: Chain,
    pub(crate) rank: Rank,
}

impl End {
    pub(crate) fn time(&self) -> Time {
        self.chain.time
    }

    /// The latest end is the greatest, and among those the lowest rank's.
    #[inline]
    pub(crate) fn key(&self) -> (Time, Reverse<Rank>) {
        (self.chain.time, Reverse(self.rank))
    }
}

/// Records for the observer, where it wants them.
#[derive(Clone, Default)]
pub(crate) struct Log {
    pub(crate) messages: Option<Vec<MessageRecord>>,
    /// Each with the window in which it became known.
    pub(crate) spans: Option<Vec<(WindowId, Span)>>,
}

/// One shard's totals.
pub(crate) struct Ledger {
    /// Per job, its latest end of a rank or a message so far.
    pub(crate) ends: Vec<End>,
    pub(crate) delivered: u64,
    /// The time that admission control has held messages back.
    pub(crate) throttled: Time,
    pub(crate) latency: LatencyLog,
    pub(crate) calls: CallLedger,
    pub(crate) log: Log,
    /// The one that is open.
    pub(super) window: WindowId,
}

impl Ledger {
    pub(super) fn new(jobs: usize, calls: CallLedger, log: Log) -> Self {
        Self {
            ends: vec![End::default(); jobs],
            delivered: 0,
            throttled: Time::ZERO,
            latency: LatencyLog::new(),
            calls,
            log,
            window: WindowId(0),
        }
    }
}

impl<F: Fabric<Message>> Protocol<'_, F> {
    /// Notes that a rank has finished, or that a message has reached it.
    #[inline(always)]
    pub(super) fn note_end(&mut self, rank: LocalRank, chain: &Chain, is_finish: bool) {
        let state = &self.ranks[rank.index()];
        let latest = &mut self.ledger.ends[state.job.index()];
        if chain.time < latest.time() {
            return;
        }
        let key = (chain.time, Reverse(state.rank()));
        // A rank that ends as a message arrives has waited for it, and its own chain says in which call.
        if key > latest.key() || is_finish && key == latest.key() {
            *latest = End { chain: *chain, rank: state.rank() };
        }
    }

    /// Notes a message that has reached `rank` by the end of `arrival`.
    #[inline(always)]
    pub(super) fn note_delivery(
        &mut self,
        rank: LocalRank,
        message: &Message,
        sent: Time,
        arrival: &Chain,
    ) {
        self.note_end(rank, arrival, false);
        if !message.is_control() {
            self.ledger.delivered += 1;
            if self.settings.load_statistics {
                self.ledger.latency.record(arrival.time - message.issued.time);
            }
        }
        if self.ledger.log.messages.is_some() {
            self.log_message(rank, *message, sent, arrival.time);
        }
    }

    #[inline(never)]
    fn log_message(&mut self, rank: LocalRank, message: Message, sent: Time, delivered: Time) {
        if let Some(calls) = self.calls {
            let call = self.call_of(calls, self.ranks[rank.index()].job, &message);
            let state = &self.ranks[rank.index()];
            self.ledger.log.messages.get_or_insert_default().push(MessageRecord {
                call,
                id: message.id(),
                cause: message.issued.last_message(),
                job: state.job,
                from: Rank(message.from.0 - state.first_rank.0),
                to: state.rank(),
                kind: message.kind,
                bytes: message.payload(),
                issued: message.issued.time,
                sent,
                delivered,
            });
        }
    }
}
