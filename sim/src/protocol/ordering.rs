//! A write that its target watches for is seen only after the earlier writes from the same rank.
//!
//! Programs signal that way that their data is in place, and runtimes keep that order whatever the routing.

use std::collections::BTreeMap;

use ahash::AHashMap;
use tracewind_workload::{Op, Rank, Time};

use super::message::{Message, Purpose};
use super::{Chain, GlobalRank, LocalRank, Protocol};
use crate::fabric::Fabric;

/// The writes from one rank to another, at the target.
#[derive(Default)]
struct Stream {
    /// How many have arrived without a gap, and the latest of those.
    complete: u32,
    latest: Chain,
    /// The arrivals beyond the gap, by position.
    beyond: BTreeMap<u32, (Chain, Option<Box<Watched>>)>,
}

/// A write that is watched for, and so is kept until its turn.
struct Watched {
    message: Message,
    sent: Time,
}

#[derive(Default)]
pub(super) struct WriteOrder {
    issued: AHashMap<(LocalRank, Rank), u32>,
    streams: AHashMap<(LocalRank, GlobalRank), Stream>,
}

impl<F: Fabric<Message>> Protocol<'_, F> {
    /// The position of a rank's next write to another, or 0 if nobody watches for any of its writes.
    pub(super) fn number_write(&mut self, rank: LocalRank, to: Rank) -> u32 {
        let state = &mut self.ranks[rank.index()];
        let program = self.jobs[state.job.index()].workload.program(state.rank());
        let is_watched =
            |op: &Op| matches!(op, Op::Remote { watcher, .. } if watcher.get().is_some());
        if !*state.is_watched.get_or_insert_with(|| program.ops.iter().any(is_watched)) {
            return 0;
        }
        let issued = self.write_order.issued.entry((rank, to)).or_default();
        *issued += 1;
        *issued
    }

    #[inline(never)]
    pub(super) fn deliver_in_order(
        &mut self,
        rank: LocalRank,
        message: &Message,
        sent: Time,
        end: &Chain,
    ) {
        let Purpose::Operation { target, position, .. } = message.purpose else { return };
        let watched = target.get().map(|_| Box::new(Watched { message: *message, sent }));
        if watched.is_none() {
            self.deliver(rank, message, sent, end);
        }
        let stream = self.write_order.streams.entry((rank, message.from)).or_default();
        stream.beyond.insert(position, (*end, watched));
        let mut seen = Vec::new();
        while let Some(next) =
            stream.beyond.first_entry().filter(|next| *next.key() == stream.complete + 1)
        {
            let (end, watched) = next.remove();
            stream.complete += 1;
            stream.latest = *end.later(&stream.latest);
            seen.extend(watched.map(|watched| (watched, stream.latest)));
        }
        for (watched, end) in seen {
            self.deliver(rank, &watched.message, watched.sent, &end);
        }
    }
}
