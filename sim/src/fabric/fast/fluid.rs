//! Long messages as a fluid: all their packets but the last leave at a rate, and none of those is simulated.
//!
//! That is exact while no link is offered more than it can carry. Where one is, the links' loads give a rough rate.

mod backlog;
mod contention;
mod links;
mod nic;

use std::collections::BTreeSet;

use ahash::AHashMap;
use tracewind_workload::{Bytes, Time, id};

use backlog::Backlog;
use contention::Contention;
use links::{Hindrance, Links, Paths};
use nic::Nic;

use super::LONG_MESSAGE;
use crate::LinkClass;
use crate::fabric::Envelope;
use crate::fabric::packets::Outlet;
use crate::ids::{Label, NicId};
use crate::network::{Counts, Layout, NetworkConfig, Outputs, Pace, PortId, Spread};
use crate::policy::installed;
use crate::slab::Slab;

id! {
    /// A message that leaves as a fluid, or waits behind one that does.
    pub(super) FluidId
}

/// Acknowledgements take no link's time beside a fluid, so they may have at most one byte for so many of data.
const DATA_PER_ANSWER: u64 = 32;

/// A NIC, the sending rank's position and the receiver.
type Flow = (NicId, u16, u32);

#[derive(Default)]
struct Message {
    label: Label,
    flow: Flow,
    outlet: Outlet,
    /// Its NIC's work when it came.
    work_before: Time,
    /// When its turn came.
    start: Time,
    behind: Option<FluidId>,
    /// `None` within a node.
    paths: Option<Paths>,
}

/// The part of a message that has left as a fluid.
pub(super) struct Sent {
    pub(super) label: Label,
    /// When the rest is to follow.
    pub(super) at: Time,
    pub(super) bytes: Bytes,
    pub(super) nic_wait: Time,
}

/// Its times are by the nodes' clock.
pub(super) struct Fluid<'a> {
    config: &'a NetworkConfig,
    layout: &'a Layout,
    messages: Slab<FluidId, Message>,
    /// The last message of each flow.
    flows: AHashMap<Flow, FluidId>,
    /// By NIC, with its entry in `ends`.
    nics: Vec<(Nic, Option<Time>)>,
    ends: BTreeSet<(Time, NicId)>,
    /// Made for the first message between nodes.
    links: Option<Links<'a>>,
    /// The messages between nodes whose turn has come.
    in_network: usize,
    contention: Contention,
    backlog: Backlog,
    pub(super) counts: Counts,
}

impl<'a> Fluid<'a> {
    /// `None` where even a lone message may be slower than its links, or shorter than a window.
    pub(super) fn new(config: &'a NetworkConfig, layout: &'a Layout) -> Option<Self> {
        let (machine, settings) = (&config.machine, &config.machine.settings);
        let fastest = Pace::new(machine.extremes(LinkClass::Node).fastest);
        // A few drawn paths do not tell how much of a message crosses one slow link.
        let paths_tell = config.spread == Spread::OnePath || !machine.has_mixed_rates();
        // A fluid is a pause to the switches, after which a flowlet may move.
        let has_flowlets = settings.routing.as_deref() == Some("flowlet");
        let answers_are_small = config.packets_per_answer().is_none_or(|packets| {
            packets.saturating_mul(config.full_packet.into()) >= settings.header.0 * DATA_PER_ANSWER
        });
        // A fluid's NIC shares its link evenly, and never waits to start a message.
        let nics_are_plain = config.classes.of_jobs() == 1
            && settings
                .message_rate
                .is_none_or(|rate| 1e12 / rate <= fastest.time_for(config.full_packet).0 as f64);
        let is_plain = config.keeps_links_busy()
            && nics_are_plain
            && paths_tell
            && !has_flowlets
            && answers_are_small
            && settings.overload_messages.or(settings.overload_ranks).is_none()
            && installed().routing_called(settings.routing.as_deref()).is_none()
            && fastest.time_for(config.full_packet) * (LONG_MESSAGE - 1) >= config.grid.width;
        is_plain.then(|| Self {
            config,
            layout,
            messages: Slab::default(),
            flows: AHashMap::new(),
            nics: Vec::new(),
            ends: BTreeSet::new(),
            links: None,
            in_network: 0,
            contention: Contention::default(),
            backlog: Backlog::default(),
            counts: Counts::default(),
        })
    }

    /// If a link is contended, it will stay so until about then.
    pub(super) fn contended_until(&self) -> Option<Time> {
        self.contention.until
    }

    /// If a fluid is under way beside a backlog of short messages, that lasts at least until then.
    pub(super) fn backlogged_until(&self, now: Time) -> Option<Time> {
        Some(self.backlog.until).filter(|&until| until > now && !self.ends.is_empty())
    }

    pub(super) fn is_in_network(&self) -> bool {
        self.in_network > 0
    }

    /// When a message ends next, or the links are to be shared out.
    pub(super) fn next_time(&self) -> Option<Time> {
        let end = self.ends.first().map(|end| end.0);
        end.into_iter().chain(self.contention.due().map(|(_, at)| at)).min()
    }

    /// Takes a message if it is long, or has to take turns with others. If not, it leaves its NIC the time for it.
    pub(super) fn take(
        &mut self,
        at: Time,
        label: Label,
        envelope: &Envelope,
        outlet: Outlet,
        outputs: &Outputs,
    ) -> bool {
        let id = outlet.nic;
        self.nics.resize_with(self.nics.len().max(id.index() + 1), Default::default);
        let (nic, flow) = (&mut self.nics[id.index()].0, (id, envelope.sender, envelope.receiver));
        let start = nic.advance(at);
        let is_taken = outlet.leading + 1 >= LONG_MESSAGE
            || !nic.is_idle() && (outlet.leading > 0 || self.flows.contains_key(&flow));
        if is_taken {
            let work_before = nic.work() - (start - at);
            let message = self.messages.reuse(Message::default);
            let (from, to, pace) = (envelope.from, envelope.to, outlet.pace);
            let paths = (!envelope.within_node && outlet.leading > 0).then(|| {
                let mut paths = self.messages[message].paths.take().unwrap_or_default();
                (paths.nic, paths.from, paths.to, paths.pace) = (id, from, to, pace);
                paths
            });
            self.messages[message] =
                Message { label, flow, outlet, work_before, start, behind: None, paths };
            match self.flows.insert(flow, message) {
                Some(last) => self.messages[last].behind = Some(message),
                None => self.begin(start, message, outputs),
            }
        } else {
            nic.pause(outlet.leading_time() + outlet.last);
            if !envelope.within_node {
                self.backlog.note_receiving(at, envelope.to, outlet);
            }
        }
        if !self.nics[id.index()].0.is_idle() {
            self.backlog.note(at, start, outlet);
        }
        self.schedule(id);
        is_taken
    }

    fn begin(&mut self, at: Time, id: FluidId, outputs: &Outputs) {
        let message = &mut self.messages[id];
        let (outlet, time) = (message.outlet, message.outlet.leading_time());
        message.start = at;
        self.nics[outlet.nic.index()].0.begin(message.flow.1, id, time);
        let Some(paths) = &mut message.paths else { return };
        let links = self.links.get_or_insert_with(|| Links::new(self.config, self.layout, outputs));
        self.in_network += 1;
        // The shortest message on a shared link says how soon its rate has to be known.
        let fewest = links.open(at, paths, outlet.leading);
        let time = fewest.map_or(time, |leading| Outlet { leading, ..outlet }.leading_time());
        if let Some(packets) = fewest {
            self.contention.note_sharing(at + time, packets * self.config.train_length());
        }
        self.contention.note_start(at, time, self.packet_time(outlet), self.in_network);
    }

    /// That of a real packet, also where they go in trains.
    fn packet_time(&self, outlet: Outlet) -> Time {
        Time(outlet.full.0 / self.config.train_length())
    }

    fn schedule(&mut self, id: NicId) {
        let (nic, listed) = &mut self.nics[id.index()];
        if let Some(end) = std::mem::replace(listed, nic.next_end()) {
            self.ends.remove(&(end, id));
        }
        self.ends.extend(listed.map(|end| (end, id)));
    }

    /// Goes on until the next message's end, if that is `before` this time. Its last packet is then to be sent.
    pub(super) fn next_end(&mut self, before: Time, outputs: &mut Outputs) -> Option<Sent> {
        while let Some((since, at)) = self.contention.due()
            && Some(at) == self.next_time()
            && at < before
        {
            self.share_out(since, at);
        }
        let &(at, id) = self.ends.first().filter(|end| end.0 < before)?;
        let nic = &mut self.nics[id.index()].0;
        nic.advance(at);
        let ended = nic.end()?;
        let Message { flow, outlet, start, behind, .. } = self.messages[ended];
        let sent = self.finish(at, ended, outlet.leading, outputs);
        let nic = &mut self.nics[id.index()].0;
        nic.pause(outlet.last);
        match behind {
            Some(next) => self.begin(at, next, outputs),
            None if nic.is_idle() => nic.slowdown = 1.0,
            None => {}
        }
        if behind.is_none() {
            self.flows.remove(&flow);
        }
        self.contention.note_end(at, at - start, self.packet_time(outlet), self.in_network);
        self.schedule(id);
        Some(sent)
    }

    /// Takes away a message of which so many `packets` have left, and counts them on its paths.
    fn finish(&mut self, at: Time, id: FluidId, packets: u64, outputs: &mut Outputs) -> Sent {
        self.messages.remove(id);
        let Message { label, outlet, work_before, start, ref paths, .. } = self.messages[id];
        if let Some((paths, links)) = paths.as_ref().zip(self.links.as_mut()) {
            links.close(paths);
            self.in_network -= 1;
            let bytes = packets as f64 * f64::from(self.config.full_packet);
            let [start, end] = [start, at].map(|time| time + self.config.skew);
            let mut carry = |port: PortId, share: f64| {
                outputs.carry(port, (bytes * share).round() as u64, start, end)
            };
            carry(outlet.port, 1.0);
            paths.ports().iter().for_each(|&port| carry(port, paths.share()));
            let answers = packets / self.config.packets_per_answer().unwrap_or(u64::MAX);
            let all = (packets + answers) as f64 * paths.share();
            self.counts.packets += packets + answers;
            self.counts.without_news += answers;
            self.counts.hops += (all * paths.ports().len() as f64).round() as u64;
            self.counts.nonminimal += (all * f64::from(paths.detours())) as u64;
        }
        let work = self.nics[outlet.nic.index()].0.work() - work_before;
        let bytes = Bytes(packets * outlet.payload);
        Sent { label, at, bytes, nic_wait: work - outlet.full * packets }
    }

    /// Works out the NICs' rates, which hold from the first change on, `since`.
    fn share_out(&mut self, since: Time, now: Time) {
        let nics: Vec<_> = self.ends.iter().map(|end| end.1).collect();
        let shares = nics.iter().flat_map(|nic| self.nics[nic.index()].0.messages());
        let mut taken: Vec<_> = shares
            .filter_map(|(id, share, _)| Some((id, self.messages[id].paths.take()?, share)))
            .collect();
        let mut all: Vec<_> = taken.iter_mut().map(|(_, paths, share)| (paths, *share)).collect();
        let hindrances = self.links.as_mut().map(|links| links.share_out(now, &mut all));
        let hindrances = hindrances.unwrap_or_default();
        for nic in &nics {
            let nic = &mut self.nics[nic.index()].0;
            nic.advance(since);
            nic.slowdown = 1.0;
        }
        let mut contended = Vec::new();
        for ((id, paths, _), &hindrance) in taken.into_iter().zip(&hindrances) {
            if let Hindrance::Contended { slowdown } = hindrance {
                // A NIC's messages take turns, so the slowest holds back the others.
                let nic = &mut self.nics[paths.nic.index()].0;
                nic.slowdown = nic.slowdown.max(slowdown);
                contended.push(paths.nic);
            }
            self.messages[id].paths = Some(paths);
        }
        nics.into_iter().for_each(|nic| self.schedule(nic));
        let first_end = contended.iter().filter_map(|nic| self.nics[nic.index()].1).min();
        self.contention = Contention::found(&hindrances, first_end);
    }

    /// Takes away all messages, each flow's in their order. What is left of them is then to be sent.
    pub(super) fn drain(&mut self, now: Time, outputs: &mut Outputs) -> Vec<Sent> {
        let mut all = Vec::new();
        for (_, nic) in std::mem::take(&mut self.ends) {
            self.nics[nic.index()].0.advance(now);
            for (id, _, left) in self.nics[nic.index()].0.messages().collect::<Vec<_>>() {
                let Message { outlet, mut behind, .. } = self.messages[id];
                // The packet under way is finished, or all NICs would go on in step.
                let (full, left) = (outlet.full.0.max(1), left.0);
                let (at, unsent) = (now + Time(left % full), left / full);
                all.push(self.finish(at, id, outlet.leading.saturating_sub(unsent), outputs));
                while let Some(next) = behind {
                    behind = self.messages[next].behind;
                    self.messages[next].paths = None;
                    all.push(self.finish(at, next, 0, outputs));
                }
            }
            self.nics[nic.index()] = Default::default();
        }
        self.flows.clear();
        self.contention = Contention::default();
        all
    }
}
