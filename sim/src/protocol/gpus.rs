//! Messages between GPUs: over their inner fabric, through a neighbour's NIC, and by way of NCCL's proxy threads.
//!
//! Each port, link and thread serves whole messages in the order in which they come.

use ahash::AHashMap;
use tracewind_workload::{
    Bandwidth, Bytes, Library, Schedules, SendMode, Started, StepCosts, Time, Transfer,
};

use super::message::{Flags, Message, Purpose};
use super::{Chain, JobPlan, LocalRank, ParkedId, Protocol, Site, Timer};
use crate::fabric::{Arrival, Envelope, Fabric, Leaving};
use crate::ids::Address;
use crate::{GpuFabric, MessageKind, NodeId, Settings};

/// The receives that a proxy thread keeps posted on a connection.
const SLOTS: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Gpu(NodeId, u16);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Server {
    Output(Gpu),
    Input(Gpu),
    Link(Gpu, Gpu),
    Proxy(Gpu),
    /// The same thread in all-to-alls, whose work is counted when a block arrives.
    Chunks(Gpu),
}

pub(super) struct Gpus {
    busy_until: AHashMap<Server, Time>,
    is_direct: bool,
    /// That of a port, or of a direct link.
    bandwidth: Bandwidth,
    is_shared: bool,
}

impl Site {
    fn gpu(self) -> Gpu {
        Gpu(self.node, self.slot)
    }
}

impl Gpus {
    /// `None` if nothing in the run needs them.
    pub(super) fn new(settings: &Settings, jobs: &[JobPlan], is_shared: bool) -> Option<Box<Self>> {
        let is_direct = settings.gpu_fabric == GpuFabric::Direct;
        let links = if is_direct { settings.node_ranks * settings.gpu_domain_nodes - 1 } else { 1 };
        let rate = settings.gpu_bandwidth.bytes_per_second() / f64::from(links.max(1));
        let bandwidth = Bandwidth::from_bytes_per_second(rate);
        let uses_nccl = |job: &JobPlan| {
            job.schedules.library() == Library::Nccl || job.schedules.has_channels()
        };
        (settings.has_gpus() || jobs.iter().any(uses_nccl)).then(|| {
            Box::new(Self { busy_until: AHashMap::new(), is_direct, bandwidth, is_shared })
        })
    }

    /// When the server will have done a job that comes now.
    fn serve(&mut self, server: Server, now: Time, length: Time) -> Time {
        if !self.is_shared || length == Time::ZERO {
            return now + length;
        }
        let busy_until = self.busy_until.entry(server).or_default();
        *busy_until = now.max(*busy_until) + length;
        *busy_until
    }

    /// When the last byte will have left.
    fn carry(&mut self, from: Gpu, to: Gpu, now: Time, bytes: Bytes) -> Time {
        let length = self.bandwidth.time_for(bytes);
        if self.is_direct {
            return self.serve(Server::Link(from, to), now, length);
        }
        self.serve(Server::Output(from), now, length).max(self.serve(
            Server::Input(to),
            now,
            length,
        ))
    }

    /// The same in equal parts over the direct links to a node's other GPUs. NCCL searches for rings that load those
    /// links equally, with the step to the NIC. All of ours would take the same few links for that step.
    fn carry_to_all(&mut self, from: Gpu, gpus: u16, now: Time, bytes: Bytes) -> Time {
        let part = Bytes(bytes.0.div_ceil(u64::from(gpus - 1).max(1)));
        let others = (0..gpus).map(|slot| Gpu(from.0, slot)).filter(|&to| to != from);
        others.map(|to| self.carry(from, to, now, part)).max().unwrap_or(now)
    }
}

impl<F: Fabric<Message>> Protocol<'_, F> {
    /// Starts a send of one of NCCL's channels.
    #[inline(never)]
    pub(super) fn send_in_channel(
        &mut self,
        rank: LocalRank,
        transfer: Transfer,
        costs: StepCosts,
        purpose: Purpose,
        issued: &Chain,
    ) -> Started {
        let handshake =
            costs.are_sends && self.settings.needs_handshake(transfer.bytes, SendMode::Standard);
        let kind = if handshake { MessageKind::Request } else { MessageKind::Collective };
        let mut message = self.message(rank, transfer.to, kind, transfer.bytes, purpose, issued);
        message.flags.set(Flags::IN_CHANNEL, true);
        Started { ended: !handshake, held: self.issue(rank, message, true) }
    }

    fn sites(&self, message: &Message) -> [Site; 2] {
        [message.from, message.to].map(|rank| self.locations[rank.index()].site)
    }

    pub(super) fn is_inner(&self, message: &Message) -> bool {
        let [from, to] = self.sites(message).map(|site| self.settings.domain(site.node));
        self.settings.has_gpus() && from == to
    }

    fn schedules_of(&self, rank: LocalRank) -> &Schedules<'_> {
        self.jobs[self.ranks[rank.index()].job.index()].schedules
    }

    fn is_under_nccl(&self, rank: LocalRank) -> bool {
        self.schedules_of(rank).library() == Library::Nccl
    }

    fn relays(&self, rank: LocalRank) -> bool {
        self.settings.has_gpus() && self.settings.gpu_relay.unwrap_or(self.is_under_nccl(rank))
    }

    /// `None` unless the message has data of NCCL's.
    fn costs_of(&self, rank: LocalRank, message: &Message) -> Option<StepCosts> {
        let channels = match message.purpose {
            _ if message.is_control() || !message.flags.has(Flags::IN_CHANNEL) => return None,
            Purpose::Round { collective, .. } => self.schedules_of(rank).channels(collective),
            Purpose::Operation { .. } => None,
        };
        Some(channels.map_or(StepCosts::OF_SENDS, |channels| channels.costs()))
    }

    /// Keeps a message until its time has come, if it has to take its turn. Returns whether it has.
    #[inline(never)]
    pub(super) fn issue_from_gpu(&mut self, rank: LocalRank, message: &mut Message) -> bool {
        use MessageKind::{Collective, Request, Send};
        if self.is_under_nccl(rank)
            && matches!(message.kind, Send | Collective | Request)
            && !message.flags.has(Flags::IN_CHANNEL)
        {
            // It is an `ncclSend`, in a kernel of its own.
            message.flags.set(Flags::IN_CHANNEL, true);
            message.issued.pay(StepCosts::OF_SENDS.start);
        }
        let ([from, to], costs) = (self.sites(message), self.costs_of(rank, message));
        let is_far = from.node != to.node && !self.is_inner(message);
        if let Some(costs) = costs {
            message.issued.pay(if is_far {
                costs.network + self.settings.nccl_delay
            } else {
                costs.inner
            });
        }
        let takes_turn = if is_far {
            costs.is_some() || !message.is_control() && !self.counts_messages() && self.relays(rank)
        } else {
            self.settings.has_gpus()
        };
        if takes_turn {
            let parked = self.parked.insert(*message);
            self.set_timer(rank, message.issued.time, Timer::Turn(parked));
        }
        takes_turn
    }

    /// That time has come.
    pub(super) fn take_turn(&mut self, rank: LocalRank, id: ParkedId) {
        let mut message = *self.parked.remove(id);
        let ([from, to], now) = (self.sites(&message), message.issued.time);
        if !self.is_inner(&message) {
            let posted = self.post(rank, &message);
            message.issued.pay(posted - now);
            if self.counts_messages() {
                // The proxy thread waits for admission, and the GPU goes on.
                self.issue_counted(rank, &mut message, false);
            } else {
                self.launch(rank, &mut message, posted, Time::ZERO);
            }
            return;
        }
        message.flags.set(Flags::WITHIN_NODE, true);
        let rate = self.costs_of(rank, &message).map_or(Bandwidth::INFINITE, |it| it.channel_rate);
        let Some(gpus) = &mut self.gpus else { return };
        let left = if from.gpu() == to.gpu() {
            // A copy reads each byte, and writes it.
            now + self.settings.gpu_memory_bandwidth.time_for(message.payload()) * 2
        } else {
            let bytes = message.payload();
            gpus.carry(from.gpu(), to.gpu(), now, bytes).max(now + rate.time_for(bytes))
        };
        // A receiver on another node may have been simulated to the end of this window already.
        let (parked, receiver) = (self.parked.insert(message), self.local(message.to));
        self.set_timer(receiver, left + self.settings.gpu_latency, Timer::Arrive(parked, left));
        let mut end = message.issued;
        end.copy(left);
        if message.flags.has(Flags::ENDS_ON_LEAVING) {
            self.end_send(&message, &end);
        }
    }

    /// Has a proxy thread post a message's chunks. Returns when the NIC can begin, if it is not to run out of them.
    fn post(&mut self, rank: LocalRank, message: &Message) -> Time {
        let ([from, to], now) = (self.sites(message), message.issued.time);
        let Some(costs) = self.costs_of(rank, message) else { return now };
        let gpu = self.relay_of(rank, message).map_or(from.gpu(), |(gpu, _)| gpu);
        let each = self.settings.nccl_overhead;
        let wire = self.fabric.time_to_leave(from.nic, to.nic, message.bytes);
        let all = each * costs.chunks(message.bytes);
        // Only the first chunk counts if the thread keeps up with the wire, or if the receiver is charged for all.
        let length = if all <= wire || costs.is_paired { each } else { all };
        let Some(gpus) = &mut self.gpus else { return now };
        gpus.serve(Server::Proxy(gpu), now, length) - wire.min(length - each)
    }

    /// The receiver's proxy thread posts each piece too. It does so ahead, and holds one up only once it has fallen behind.
    #[inline(never)]
    pub(super) fn receive_by_proxy(
        &mut self,
        rank: LocalRank,
        message: &Message,
        mut end: Chain,
    ) -> Chain {
        let Some(costs) = self.costs_of(rank, message) else { return end };
        let ([_, to], each) = (self.sites(message), self.settings.nccl_overhead);
        let (server, since, pieces) = match costs {
            // The thread takes the chunks of all its sends and receives in turn, so they start together and end late.
            StepCosts { is_paired: true, .. } => (
                Server::Chunks(to.gpu()),
                message.issued.time - each * 2,
                2 * costs.chunks(message.bytes),
            ),
            StepCosts { are_sends: true, .. } => return end,
            _ => (Server::Proxy(to.gpu()), end.time - each * SLOTS, 1),
        };
        if let Some(gpus) = &mut self.gpus {
            end.pay(gpus.serve(server, since, each * pieces) - end.time);
        }
        end
    }

    pub(super) fn arrive_at_gpu(&mut self, id: ParkedId, left: Time) {
        let (message, at) = (*self.parked.remove(id), left + self.settings.gpu_latency);
        let (rank, left) = (self.local(message.to), Leaving { at: left, ..Leaving::default() });
        let end = self.end_of(rank, &message, &Arrival { at, left, wire: Time::ZERO });
        self.receive(rank, &message, left.at, &end);
    }

    /// The GPU that relays a message, if one does, and its NIC on the receiver's rail.
    fn relay_of(&self, rank: LocalRank, message: &Message) -> Option<(Gpu, Address)> {
        let [from, to] = self.sites(message);
        let rail = self.nodes.owner(to.nic).1;
        let nic = self.nodes.nic(from.node, rail);
        if nic == from.nic || message.is_control() || !self.relays(rank) {
            return None;
        }
        let (nics, ranks) = (self.nodes.nics_of(from.node).len() as u32, self.settings.node_ranks);
        let owner = match self.settings.binding {
            crate::Binding::Block => rail % nics * ranks / nics,
            crate::Binding::RoundRobin => rail % nics % ranks,
        };
        // It is that rank's proxy thread that drives the NIC.
        (owner < self.ranks[rank.index()].sharers.into())
            .then_some((Gpu(from.node, owner as u16), nic))
    }

    /// Keeps a message on its receiver's rail, by handing it to the GPU whose NIC is there. Returns when that NIC can begin.
    #[inline(never)]
    pub(super) fn relay(
        &mut self,
        rank: LocalRank,
        at: Time,
        envelope: &mut Envelope,
        message: &mut Message,
    ) -> Time {
        let Some((owner, nic)) = self.relay_of(rank, message) else { return at };
        let ([from, _], ranks) = (self.sites(message), self.settings.node_ranks);
        envelope.from = nic;
        let stripe = Bytes(envelope.bytes.0 / u64::from(from.nics));
        let wire = self.fabric.time_to_leave(nic, envelope.to, stripe);
        let Some(gpus) = &mut self.gpus else { return at };
        // NCCL's data crosses while it waits for the proxy thread.
        let is_nccls = message.flags.has(Flags::IN_CHANNEL);
        let ready = if is_nccls { at.min(self.fabric.now()) } else { at };
        let handed = if gpus.is_direct && is_nccls {
            gpus.carry_to_all(from.gpu(), ranks as u16, ready, envelope.bytes)
        } else {
            gpus.carry(from.gpu(), owner, ready, envelope.bytes)
        };
        // The NIC sends the first bytes while the last are on their way to it.
        let overlap = gpus.bandwidth.time_for(envelope.bytes).min(wire);
        let start = at.max(handed - overlap) + self.settings.gpu_latency;
        message.issued.copy(message.issued.time + (start - at));
        start
    }
}
