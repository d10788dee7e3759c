//! Hands locks on in the order of the recording.

use std::collections::BTreeMap;

use tracewind_workload::{Rank, Time};

use super::{Event, Instant, Link, Space};

/// A rank that computes for this long while it holds a lock has a critical section.
pub(crate) const CRITICAL: Time = Time::from_ns(20_000);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Shared,
    Exclusive,
}

/// The time from asking for a lock to giving it up.
#[derive(Clone)]
pub(crate) struct Holding {
    pub(crate) space: Space,
    /// Which lock of the space; `None` stands for all.
    pub(crate) lock: Option<i64>,
    pub(crate) mode: Mode,
    /// When it was asked for, if it says something that a shorter holding was under way then.
    pub(crate) asked: Option<Instant>,
    /// The returns of the calls in which the rank may have waited. A library need not take the lock in the first.
    pub(crate) waits: Vec<(Instant, usize)>,
    /// When the rank began to give it up, and where it has.
    pub(crate) released: (Instant, Event),
    /// Whether the rank did more than one access while it held the lock.
    pub(crate) is_long: bool,
}

impl Holding {
    fn rank(&self) -> Rank {
        self.released.1.rank
    }

    /// Programs lock around every access, in an order that is chance. So a short holding only keeps out
    /// those that it really kept waiting.
    fn keeps_out(&self, later: &Self) -> bool {
        self.rank() != later.rank()
            && (self.is_long || later.asked.is_some_and(|asked| asked < self.released.0))
    }

    fn link(&self, later: &Self) -> Option<Link> {
        let &(_, entry) = later.waits.iter().find(|&&(returned, _)| returned > self.released.0)?;
        Some(Link::new(self.released.1, Event { rank: later.rank(), entry }))
    }
}

pub(super) fn resolve(mut holdings: Vec<Holding>, links: &mut Vec<Link>) {
    holdings.sort_by_key(|holding| holding.released.0);
    let exclusive = holdings.iter().filter(|holding| holding.mode == Mode::Exclusive);
    let mut locks: BTreeMap<_, _> = exclusive.map(|it| ((it.space, it.lock), Vec::new())).collect();
    for holding in &holdings {
        let (first, last) =
            holding.lock.map_or((None, Some(i64::MAX)), |lock| (Some(lock), Some(lock)));
        let held = locks.range_mut((holding.space, first)..=(holding.space, last));
        held.for_each(|(_, all)| all.push(holding));
    }
    for all in locks.into_values() {
        // The latest exclusive holding, the latest long one, and the shared ones since the former.
        let (mut latest, mut long, mut shared) = (None, None, Vec::new());
        for holding in all {
            let mut earlier: Vec<&Holding> = latest.into_iter().chain(long).collect();
            if holding.mode == Mode::Exclusive {
                earlier.append(&mut shared);
                latest = Some(holding);
                long = if holding.is_long { Some(holding) } else { long };
            } else {
                shared.push(holding);
            }
            links.extend(
                earlier
                    .into_iter()
                    .filter(|it| it.keeps_out(holding))
                    .filter_map(|it| it.link(holding)),
            );
        }
    }
}
