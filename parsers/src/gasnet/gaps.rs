//! Estimates how long each blocking call took in the recording, which no line says.

use ahash::AHashMap;
use tracewind_workload::{Bytes, CollectiveKind, Time};

use super::teams::Team;
use super::{Awaited, Completion, Event, Kind, Node};

/// No recorded network is taken to be slower than this. Without the bound, a loop that computes
/// after every call would lose all its computation.
const SLOWEST_LATENCY: Time = Time::from_ns(100_000);
const SLOWEST_BYTE: Time = Time::from_ns(1);

/// Blocking calls that should take equally long.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Class {
    what: u8,
    local: bool,
    size_bits: u32,
}

/// The class of a blocking call, and the longest that it can have taken.
fn classify(kind: Kind, nodes: u64) -> Option<(Class, Time)> {
    let (what, local, Bytes(bytes), messages) = match kind {
        Kind::Remote { access, completion: Completion::Blocking, local, bytes, .. } => {
            (access as u8, local, bytes, 1)
        }
        Kind::Collective { kind, blocking: true, bytes, .. } => {
            use CollectiveKind::{Allgather, Alltoall, Gather, Scatter};
            let blocks = if let Gather | Scatter | Allgather | Alltoall = kind { nodes } else { 1 };
            (16 + kind as u8, false, Bytes(bytes.0 * blocks), u64::from(nodes.ilog2()) + 1)
        }
        _ => return None,
    };
    let latency = if local { Time::ZERO } else { SLOWEST_LATENCY };
    let class = Class { what, local, size_bits: u64::BITS - bytes.leading_zeros() };
    Some((class, (latency + SLOWEST_BYTE * bytes) * messages))
}

pub(super) fn is_blocking(kind: Kind) -> bool {
    classify(kind, 1).is_some()
}

/// Follows one node's entries into blocking collectives. Clocks differ between nodes, so an entry
/// is measured from the end of the latest barrier.
#[derive(Default)]
pub(super) struct Entries {
    origin: Option<Time>,
    counts: AHashMap<Team, u32>,
}

/// Which collective of which team, and when this node entered it.
pub(super) type Entry = ((Team, u32), Time);

impl Entries {
    #[inline]
    pub(super) fn see(&mut self, event: &Event) -> Option<Entry> {
        let origin = *self.origin.get_or_insert(event.time);
        match event.kind {
            Kind::Start
            | Kind::Wait { awaited: Awaited::Barrier, .. }
            | Kind::Poll { awaited: Awaited::Barrier, success: true } => {
                self.origin = Some(event.time)
            }
            Kind::Collective { blocking: true, root, .. } => {
                let count = self.counts.entry(root.team).or_default();
                *count += 1;
                return Some(((root.team, *count), event.time - origin));
            }
            _ => {}
        }
        None
    }
}

#[derive(Default)]
pub(super) struct Gaps {
    nodes: u64,
    /// The median gap after each class of call.
    usual: AHashMap<Class, Time>,
    last_entries: AHashMap<(Team, u32), Time>,
}

impl Gaps {
    pub(super) fn measure(nodes: &[Node]) -> Self {
        let mut gaps = Self { nodes: nodes.len() as u64, ..Self::default() };
        for node in nodes {
            let mut entries = Entries::default();
            for (call, time) in node.events.iter().filter_map(|event| entries.see(event)) {
                let last = gaps.last_entries.entry(call).or_default();
                *last = time.max(*last);
            }
        }
        let mut samples: AHashMap<Class, Vec<Time>> = AHashMap::new();
        for node in nodes {
            let mut entries = Entries::default();
            let mut previous: Vec<Option<(&Event, Option<Entry>)>> = vec![None; node.threads.len()];
            for event in node.events.iter().filter(|event| !event.kind.is_nested()) {
                let latest = previous[event.thread as usize].replace((event, entries.see(event)));
                if let Some((call, entry)) = latest
                    && let Some((class, _)) = classify(call.kind, gaps.nodes)
                {
                    samples
                        .entry(class)
                        .or_default()
                        .push(gaps.without_skew(event.start() - call.time, entry));
                }
            }
        }
        for (class, mut times) in samples {
            let middle = (times.len() - 1) / 2;
            gaps.usual.insert(class, *times.select_nth_unstable(middle).1);
        }
        gaps
    }

    /// The computation in the `gap` after a blocking call.
    pub(super) fn computation(&self, gap: Time, call: Kind, entry: Option<Entry>) -> Time {
        let Some((class, longest)) = classify(call, self.nodes) else { return gap };
        self.without_skew(gap, entry)
            - self.usual.get(&class).map_or(longest, |&usual| usual.min(longest))
    }

    /// Takes off the wait for a collective's last member, unless the node went on before that came.
    fn without_skew(&self, gap: Time, entry: Option<Entry>) -> Time {
        let skew = entry.and_then(|(call, own)| Some(*self.last_entries.get(&call)? - own));
        skew.filter(|&skew| skew <= gap + SLOWEST_LATENCY).map_or(gap, |skew| gap - skew)
    }
}
