//! The messages in flight. A packet carries only a label; the rest of its message travels beside it.

use std::ops::{Index, IndexMut};

use tracewind_workload::Time;
use tracewind_workload::hints::prefetch;

use super::Leaving;
use crate::ids::{Label, ShardId};
use crate::network::{Packet, Role};

#[derive(Clone, Copy)]
pub(crate) struct InFlight<M> {
    pub(super) message: M,
    /// Until the message has left, the least that it will be.
    pub(super) left: Leaving,
}

/// The packets of a message that have arrived. It is kept apart, since every packet touches it.
#[derive(Clone, Copy, Default)]
struct Assembly {
    /// The packets so far, less all that there are once the first has come.
    balance: u32,
    has_first: bool,
    latest: Time,
    serialisation: Time,
}

/// What one shard tells another of the messages between them.
pub(crate) enum Letter<M> {
    /// The message's last packet has left.
    Announce(Label, InFlight<M>),
    /// The label is free again.
    Release(Label),
}

/// A label is given out by the sender's shard, and has the same place in the receiver's tables.
pub(super) struct Messages<M> {
    table: Vec<InFlight<M>>,
    assemblies: Vec<Assembly>,
    free: Vec<Label>,
    /// Labels of this shard are those that leave its number when divided by the number of shards.
    next_label: Label,
    shard: ShardId,
    /// By the shard that they are for.
    pub(super) letters: Vec<Vec<Letter<M>>>,
}

impl<M: Copy> Messages<M> {
    pub(super) fn new(shard: ShardId, shards: usize) -> Self {
        Self {
            table: Vec::new(),
            assemblies: Vec::new(),
            free: Vec::new(),
            next_label: Label(shard.0),
            shard,
            letters: (0..shards).map(|_| Vec::new()).collect(),
        }
    }

    /// A label whose entry is for the caller to fill in place, since a copy on the way would stall the processor.
    #[inline(always)]
    pub(super) fn allocate(&mut self, filler: &M) -> Label {
        if let Some(label) = self.free.pop() {
            return label;
        }
        let label = self.next_label;
        self.next_label.0 += self.letters.len() as u32;
        self.put(label, InFlight { message: *filler, left: Leaving::default() });
        label
    }

    #[inline(never)]
    fn put(&mut self, label: Label, message: InFlight<M>) {
        if label.index() >= self.table.len() {
            self.table.resize(label.index() + 1, message);
        }
        self[label] = message;
    }

    #[inline(always)]
    fn assembly(&mut self, label: Label) -> &mut Assembly {
        if label.index() >= self.assemblies.len() {
            self.assemblies.resize(label.index() + 1, Assembly::default());
        }
        &mut self.assemblies[label.index()]
    }

    /// Of a message of `all` packets, how many have arrived, and when the latest did. Both counts wrap.
    pub(super) fn arrived(&self, label: Label, all: u32) -> (u32, Time) {
        let assembly = self.assemblies.get(label.index()).copied().unwrap_or_default();
        (assembly.balance.wrapping_add(if assembly.has_first { all } else { 0 }), assembly.latest)
    }

    /// Counts packets that will never be sent. They must not be the message's last.
    pub(super) fn count_as_arrived(&mut self, label: Label, packets: u32) {
        let assembly = self.assembly(label);
        assembly.balance = assembly.balance.wrapping_add(packets);
    }

    /// Counts a packet. If it completes its message, returns when that arrives, and its packets' time on links.
    #[inline(always)]
    pub(super) fn assemble(&mut self, packet: &Packet) -> Option<(Time, Time)> {
        let (slowest, is_first) = (Time(packet.slowest.into()), packet.role == Role::First);
        if is_first && packet.following == 0 {
            return Some((packet.tail, slowest));
        }
        let assembly = self.assembly(packet.label);
        let all = if is_first { packet.following.wrapping_add(1) } else { 0 };
        assembly.balance = assembly.balance.wrapping_add(1).wrapping_sub(all);
        assembly.has_first |= is_first;
        assembly.latest = assembly.latest.max(packet.tail);
        assembly.serialisation.0 += slowest.0;
        (assembly.has_first && assembly.balance == 0).then(|| {
            let Assembly { latest, serialisation, .. } = std::mem::take(assembly);
            (latest, serialisation)
        })
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, packet: &Packet) {
        prefetch(&self.assemblies, packet.label.index());
        // One that is not the last would fetch its message in vain.
        prefetch(&self.table, if packet.following == 0 { packet.label.index() } else { 0 });
    }

    #[inline(always)]
    pub(super) fn prefetch_label(&self, label: Label) {
        prefetch(&self.table, label.index());
    }

    /// The most that have been in flight at once.
    #[inline(always)]
    pub(super) fn peak(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    pub(super) fn get(&self, label: Label) -> Option<&InFlight<M>> {
        self.table.get(label.index())
    }

    /// Makes a message known to the shard that receives it.
    #[inline(always)]
    pub(super) fn announce(&mut self, label: Label, shard: ShardId) {
        if shard != self.shard {
            let letter = Letter::Announce(label, self[label]);
            self.letters[shard.index()].push(letter);
        }
    }

    /// Hands a delivered message's label back to the shard that sent it.
    #[inline(always)]
    pub(super) fn release(&mut self, label: Label, shard: ShardId) {
        if shard == self.shard {
            self.free.push(label)
        } else {
            self.letters[shard.index()].push(Letter::Release(label))
        }
    }

    pub(super) fn read(&mut self, letters: &mut Vec<Letter<M>>) {
        for letter in letters.drain(..) {
            match letter {
                Letter::Release(label) => self.free.push(label),
                Letter::Announce(label, message) => self.put(label, message),
            }
        }
    }
}

impl<M> Index<Label> for Messages<M> {
    type Output = InFlight<M>;

    #[inline(always)]
    fn index(&self, label: Label) -> &InFlight<M> {
        &self.table[label.index()]
    }
}

impl<M> IndexMut<Label> for Messages<M> {
    #[inline(always)]
    fn index_mut(&mut self, label: Label) -> &mut InFlight<M> {
        &mut self.table[label.index()]
    }
}
