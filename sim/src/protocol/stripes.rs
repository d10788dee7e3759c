//! Which of a node's NICs a message takes, if not just its rank's.
//!
//! A trace may name one. Otherwise a long message between ranks that each have several to themselves is spread
//! over those, in stripes.

use ahash::AHashMap;
use tracewind_workload::{Bytes, Rank, Time};

use super::message::{Flags, Message, Purpose};
use super::{LocalRank, Protocol, Site};
use crate::fabric::{Arrival, Envelope, Fabric, Leaving};
use crate::{MessageId, MessageKind};

/// The messages of which some stripes have left, or have arrived: how many, and the latest.
#[derive(Default)]
pub(super) struct Stripes {
    left: AHashMap<MessageId, (u8, Leaving)>,
    arrived: AHashMap<MessageId, (u8, Arrival)>,
}

/// Counts one stripe, and returns what `merge` makes of all once it is the last.
fn join<T: Copy>(
    seen: &mut AHashMap<MessageId, (u8, T)>,
    message: &Message,
    stripe: T,
    merge: fn(T, T) -> T,
) -> Option<T> {
    let (count, merged) = seen
        .remove(&message.id())
        .map_or((1, stripe), |(count, so_far)| (count + 1, merge(so_far, stripe)));
    if count < message.stripes {
        seen.insert(message.id(), (count, merged));
    }
    (count == message.stripes).then_some(merged)
}

impl Stripes {
    #[inline(never)]
    pub(super) fn leave(&mut self, message: &Message, left: Leaving) -> Option<Leaving> {
        join(&mut self.left, message, left, |a, b| if b.at > a.at { b } else { a })
    }

    #[inline(never)]
    pub(super) fn arrive(&mut self, message: &Message, arrival: Arrival) -> Option<Arrival> {
        join(&mut self.arrived, message, arrival, |a, b| {
            let mut latest = if b.at > a.at { b } else { a };
            latest.left.at = a.left.at.max(b.left.at);
            latest
        })
    }
}

impl<F: Fabric<Message>> Protocol<'_, F> {
    /// Moves a message to the NICs that its send and its receive name, and returns whether either does.
    #[inline(never)]
    pub(super) fn use_named_nics(
        &self,
        rank: LocalRank,
        envelope: &mut Envelope,
        message: &Message,
    ) -> bool {
        let Purpose::Operation { origin, target, .. } = message.purpose else { return false };
        let state = &self.ranks[rank.index()];
        let workload = self.jobs[state.job.index()].workload;
        let is_answer =
            matches!(message.kind, MessageKind::Clear | MessageKind::Ack | MessageKind::Reply);
        let [own, far] =
            if is_answer { [target.get(), Some(origin)] } else { [Some(origin), target.get()] };
        let mut is_named = false;
        for (nic, rank, op) in
            [(&mut envelope.from, message.from, own), (&mut envelope.to, message.to, far)]
        {
            let graph = workload.program(Rank(rank.0 - state.first_rank.0)).graph.as_ref();
            if let Some(named) = graph.zip(op).and_then(|(graph, op)| graph.nic(op)) {
                *nic = self.nodes.nic(self.nodes.owner(*nic).0, named.into());
                is_named = true;
            }
        }
        is_named
    }

    /// Sends a message in stripes of whole packets, if it is one for that.
    #[inline(never)]
    pub(super) fn stripe(
        &mut self,
        at: Time,
        whole: &Envelope,
        message: &mut Message,
        mut sites: [Site; 2],
    ) -> bool {
        // NCCL keeps to a GPU's own NICs.
        if let Some(wanted) =
            self.settings.stripes.filter(|_| !message.flags.has(Flags::IN_CHANNEL))
        {
            for site in &mut sites {
                site.nic_stride = if wanted > site.nics.into() { 1 } else { site.nic_stride };
                site.nics = wanted.min(self.nodes.nics_of(site.node).len() as u32) as u8;
            }
        }
        let [from, to] = sites;
        let payload = self.settings.payload.0;
        let packets = whole.bytes.0.div_ceil(payload);
        let stripes = packets.min(from.nics.min(to.nics).into());
        if stripes < 2
            || whole.within_node
            || self.settings.stripe_above.0.is_none_or(|limit| whole.bytes <= limit)
        {
            return false;
        }
        message.stripes = stripes as u8;
        let (nodes, graph) = (self.nodes, self.graph);
        let ends = [from, to].map(|site| (site, nodes.owner(site.nic).1));
        let pairs = (0..stripes as u32).map(|stripe| {
            let nics = ends.map(|(site, first)| {
                nodes.nic(site.node, first + stripe * u32::from(site.nic_stride))
            });
            let [from, to] =
                nics.map(|nic| graph.nic_link(nic).bandwidth.bytes_per_second() as u64);
            (nics, u128::from(from.min(to)).max(1))
        });
        // Each stripe's share is that of its slower NIC in their rates.
        let (all, mut rates, mut sent) = (pairs.clone().map(|it| it.1).sum::<u128>(), 0, 0);
        for ([from, to], rate) in pairs {
            rates += rate;
            let end = ((u128::from(packets) * rates / all) as u64 * payload).min(whole.bytes.0);
            let bytes = Bytes(end - std::mem::replace(&mut sent, end));
            self.fabric.send(at, &Envelope { from, to, bytes, ..*whole }, message);
        }
        true
    }
}
