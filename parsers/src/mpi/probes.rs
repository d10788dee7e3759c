//! Makes a probe wait for the message that it found.

use ahash::AHashMap;
use tracewind_workload::{Bytes, Rank, SendMode};

use super::{Action, Log, Recording, Scope};
use crate::waits::{Event, Link};

/// Up to this size, a message comes whole with its envelope on any network.
const SHORT: Bytes = Bytes(4096);

/// Messages match in order if they agree in scope, sender, receiver and tag.
type Channel = (Scope, Rank, Rank, u32);

struct Probe {
    event: Event,
    /// The entry of the receive that takes the message.
    receive: Option<usize>,
}

impl Recording {
    /// `logs` are those of all ranks, in scopes that are defined for all.
    ///
    /// A short message is received at its probe. Of any other, the returned links tell the prober.
    pub(crate) fn resolve_probes(&self, logs: &mut [Log]) -> Vec<Link> {
        let mut probes = AHashMap::new();
        for (rank, log) in (0..).map(Rank).zip(&*logs) {
            self.find_probes(rank, log, &mut probes);
        }
        if probes.is_empty() {
            return Vec::new();
        }
        let (mut links, mut short) = (Vec::new(), Vec::new());
        for (rank, log) in (0..).map(Rank).zip(&*logs) {
            let mut counts = AHashMap::new();
            for (entry, sent) in log.entries.iter().enumerate().filter(|(_, sent)| !sent.cancelled)
            {
                let Action::Send { scope, to, tag, bytes, mode } = sent.action else { continue };
                let Some(to) = self.rank_of(rank, scope, to) else { continue };
                let channel = (scope, rank, to, tag);
                let count: &mut u64 = counts.entry(channel).or_default();
                *count += 1;
                match probes.remove(&(channel, *count - 1)) {
                    Some(Probe { event, receive: Some(receive) })
                        if bytes <= SHORT && mode != SendMode::Synchronous =>
                    {
                        short.push((event, receive));
                    }
                    Some(probe) if to != rank => {
                        links.push(Link::new(Event { rank, entry }, probe.event))
                    }
                    _ => {}
                }
            }
        }
        for (probe, receive) in short {
            let entries = &mut logs[probe.rank.index()].entries;
            entries[probe.entry].action =
                std::mem::replace(&mut entries[receive].action, Action::Nothing);
        }
        links
    }

    /// The first probe of each message, by its channel and its number there.
    fn find_probes(&self, rank: Rank, log: &Log, probes: &mut AHashMap<(Channel, u64), Probe>) {
        let mut received: AHashMap<Channel, u64> = AHashMap::new();
        for (entry, call) in log.entries.iter().enumerate().filter(|(_, call)| !call.cancelled) {
            let (Action::Probe { scope, from, tag }
            | Action::Recv { scope, from: Some(from), tag: Some(tag) }) = call.action
            else {
                continue;
            };
            let Some(from) = self.rank_of(rank, scope, from) else { continue };
            let channel = (scope, from, rank, tag);
            let count = received.entry(channel).or_default();
            if let Action::Probe { .. } = call.action {
                let event = Event { rank, entry };
                probes.entry((channel, *count)).or_insert(Probe { event, receive: None });
            } else {
                probes.entry((channel, *count)).and_modify(|probe| probe.receive = Some(entry));
                *count += 1;
            }
        }
    }
}
