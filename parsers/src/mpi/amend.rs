//! Changes to a [`Log`] that rest on what happened later, or on other ranks.

use std::ops::{Range, RangeInclusive};

use tracewind_workload::{Access, Bytes, SendMode, Time};

use super::{Action, Entry, Handle, Log, SPIN, Scope};
use crate::waits::{Event, Link};

impl Log {
    /// The number that the next entry will have.
    pub(crate) fn next_entry(&self) -> usize {
        self.entries.len()
    }

    /// Adds an entry that does nothing, as a place for others to refer to.
    pub(crate) fn mark(&mut self) -> usize {
        self.push(Action::Nothing, true)
    }

    /// Computation that a call does beside communicating.
    pub(crate) fn work(&mut self, time: Time) {
        self.compute += time;
    }

    /// Takes back an entry's operation, with any wait for it.
    pub(crate) fn erase(&mut self, entry: usize) {
        self.entries[entry].action = Action::Nothing;
    }

    /// Moves these waits behind the computation since them, unless any other entry follows them. Returns whether it has.
    pub(crate) fn postpone(&mut self, waits: Range<usize>) -> bool {
        let moves = !waits.is_empty() && waits.end == self.entries.len() && self.compute >= SPIN;
        for entry in waits.filter(|_| moves) {
            let wait = std::mem::replace(&mut self.entries[entry].action, Action::Nothing);
            self.call(wait);
        }
        moves
    }

    /// Replaces the computation before these entries by `time` before the last.
    pub(crate) fn set_computation(&mut self, entries: RangeInclusive<usize>, time: Time) {
        self.entries[entries.clone()].iter_mut().for_each(|entry| entry.compute = Time::ZERO);
        self.entries[*entries.end()].compute = time;
    }

    /// Waits until the buffered sends of one communicator or all have left the buffer. A library
    /// sends from there in standard mode, so that is when such a send would end.
    pub(crate) fn detach(&mut self, only: Option<Scope>) {
        let mut sends = Vec::new();
        self.buffered.retain(|&at| {
            let Entry { action: Action::Send { scope, mode, .. }, blocking, .. } =
                &mut self.entries[at]
            else {
                return false;
            };
            let stays = only.is_some_and(|only| only != *scope);
            if !stays {
                *mode = SendMode::Standard;
                *blocking = false;
                sends.push(at);
            }
            stays
        });
        let Some(&first) = sends.first() else { return };
        for entry in &mut self.entries[first..] {
            if matches!(entry.action, Action::Wait(at) if sends.binary_search(&at).is_ok()) {
                entry.action = Action::Nothing;
            }
        }
        sends.into_iter().for_each(|at| self.call(Action::Wait(at)));
    }

    /// Puts each action after the entry that it names. Those for one entry keep their order.
    ///
    /// Word of a send goes before it, as its envelope does, and so does not wait behind its data.
    fn insert(&mut self, mut actions: Vec<(usize, Action, bool)>) {
        if actions.is_empty() {
            return;
        }
        // The computation at the end must not move to the first new entry.
        self.mark();
        actions.sort_by_key(|&(after, ..)| after);
        let old = std::mem::take(&mut self.entries);
        self.entries.reserve_exact(old.len() + actions.len());
        let (mut moved, mut actions) =
            (Vec::with_capacity(old.len()), actions.into_iter().peekable());
        for (at, mut entry) in old.into_iter().enumerate() {
            if let Action::Wait(earlier) = &mut entry.action {
                *earlier = moved[*earlier];
            }
            self.position = entry.position;
            let send = if let Action::Send { .. } = entry.action {
                self.compute = entry.compute;
                Some(entry)
            } else {
                moved.push(self.entries.len());
                self.entries.push(entry);
                None
            };
            while let Some((_, action, blocking)) = actions.next_if(|&(after, ..)| after == at) {
                let entries = self.begin([action]);
                if blocking {
                    self.end(entries);
                }
            }
            if let Some(send) = send {
                moved.push(self.entries.len());
                self.entries.push(Entry { compute: std::mem::take(&mut self.compute), ..send });
            }
        }
    }
}

/// Makes the ranks of `logs` wait as `links` say.
///
/// A rank watches a write to its own memory arrive. Of anything else it hears by an empty message.
pub(crate) fn link(logs: &mut [Log], mut links: Vec<Link>) {
    // A cause that an earlier wait of the rank has seen needs no second link.
    links.sort_unstable_by_key(|link| (link.cause, link.wait));
    links.dedup_by_key(|link| (link.cause, link.wait.rank));
    // The key of a write must follow it at once.
    links.sort_by_key(|link| !link.is_delivered);
    let mut insertions = vec![Vec::new(); logs.len()];
    let mut add = |after: Event, action, blocking| {
        insertions[after.rank.index()].push((after.entry, action, blocking));
    };
    let keyed = || (0..).zip(&links).map(|(key, link): (Handle, _)| (key, link));
    for (key, &Link { cause, wait, is_delivered, .. }) in keyed() {
        if !is_delivered {
            let (access, target, bytes) = (Access::ActiveMessage, wait.rank.0, Bytes(0));
            add(cause, Action::Remote { scope: Scope::World, access, target, bytes }, false);
        }
        add(cause, Action::Watched(key), false);
    }
    keyed().for_each(|(key, link)| add(link.wait, Action::Watch(key), false));
    let mut repeats: Vec<_> =
        links.iter().filter_map(|link| Some((link.wait, link.repeats?))).collect();
    repeats.sort_unstable();
    repeats.dedup();
    for (wait, entry) in repeats {
        add(wait, logs[wait.rank.index()].entries[entry].action.clone(), true);
    }
    logs.iter_mut().zip(insertions).for_each(|(log, actions)| log.insert(actions));
}
