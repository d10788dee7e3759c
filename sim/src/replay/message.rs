//! The messages in flight. A packet carries only a label; the rest of its message travels beside it.

use std::ops::{Index, IndexMut};

use tracewind_workload::{Bytes, CollectiveId, OpId, Time};

use super::ledger::Strand;
use crate::slab::prefetch;
use crate::{JobId, MessageKind};

/// Who, at one end of a message, waits for it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Waiter {
    #[default]
    Nobody,
    Op(OpId),
    /// A round of a collective, which the receiver may not have reached.
    Round(CollectiveId, u32),
    /// The sender's running collective.
    Running(u32),
}

#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub(super) kind: MessageKind,
    pub(super) job: JobId,
    /// Seats.
    pub(super) from: u32,
    pub(super) to: u32,
    /// The size of the data, which a request or a handshake only speaks of.
    pub(super) bytes: Bytes,
    pub(super) origin: Waiter,
    pub(super) target: Waiter,
    /// Its sender's CPU has copied it.
    pub(super) eager: bool,
    /// Its origin waits until the last byte has left.
    pub(super) ends_on_leaving: bool,
    /// It, or the message that it answers, counts as in flight until the answer is in.
    pub(super) counted: bool,
    /// It waits for admission.
    pub(super) held: bool,
    /// Its sender waits with it.
    pub(super) holds_sender: bool,
    pub(super) number: u64,
    pub(super) issued: Strand,
    pub(super) sent: Time,
    pub(super) nic_wait: Time,
}

impl Message {
    pub(super) const BLANK: Self = Self {
        kind: MessageKind::Send,
        job: JobId(0),
        from: 0,
        to: 0,
        bytes: Bytes(0),
        origin: Waiter::Nobody,
        target: Waiter::Nobody,
        eager: false,
        ends_on_leaving: false,
        counted: false,
        held: false,
        holds_sender: false,
        number: 0,
        issued: Strand::ZERO,
        sent: Time::ZERO,
        nic_wait: Time::ZERO,
    };

    #[inline]
    pub(super) fn is_control(&self) -> bool {
        matches!(self.kind, MessageKind::Request | MessageKind::Clear | MessageKind::Ack)
    }

    /// The bytes that it carries.
    #[inline]
    pub(super) fn payload(&self) -> Bytes {
        if self.is_control() || self.kind == MessageKind::Get { Bytes(0) } else { self.bytes }
    }

    /// The message that goes back for this one.
    #[inline]
    pub(super) fn answer(&self, kind: MessageKind, issued: Strand) -> Self {
        let &Self { job, from, to, bytes, origin, target, counted, .. } = self;
        Self {
            kind,
            job,
            from: to,
            to: from,
            bytes,
            origin: target,
            target: origin,
            counted,
            issued,
            ..Self::BLANK
        }
    }
}

/// The packets of a message that have arrived. It is kept apart, since every packet touches it.
#[derive(Clone, Copy, Default)]
pub(super) struct Assembly {
    /// One more than the bytes still to come, once the message is known here, which is before its last packet
    /// comes. Until then it is zero or less.
    missing: i64,
    /// When the last byte so far arrives, and the routers and global links on that packet's path.
    pub(super) last: (Time, u8, u8),
}

impl Assembly {
    /// Counts a packet, and returns whether it was the last.
    #[inline]
    pub(super) fn add(&mut self, bytes: u64, last: (Time, u8, u8)) -> bool {
        self.missing -= bytes as i64;
        self.last = self.last.max(last);
        self.missing == 1
    }
}

pub(crate) enum Letter {
    Announce(u32, Message),
    Free(u32),
}

/// A label is given out by the sender's shard, and has the same place in the receiver's tables.
pub(super) struct Messages {
    table: Vec<Message>,
    assemblies: Vec<Assembly>,
    free: Vec<u32>,
    /// Labels of this shard are those that leave its number when divided by the number of shards.
    next_label: u32,
    shard: u8,
    letters: Vec<Vec<Letter>>,
}

impl Messages {
    pub(super) fn new(shard: u8, shards: usize) -> Self {
        let letters = (0..shards).map(|_| Vec::new()).collect();
        Self {
            table: Vec::new(),
            assemblies: Vec::new(),
            free: Vec::new(),
            next_label: shard.into(),
            shard,
            letters,
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, message: Message) -> u32 {
        let label = self.free.pop().unwrap_or_else(|| {
            self.next_label += self.letters.len() as u32;
            self.next_label - self.letters.len() as u32
        });
        self.make_room(label);
        self[label] = message;
        label
    }

    #[inline]
    fn make_room(&mut self, label: u32) {
        if label as usize >= self.table.len() {
            self.table.resize(label as usize + 1, Message::BLANK);
            self.assemblies.resize(label as usize + 1, Assembly::default());
        }
    }

    #[inline]
    pub(super) fn assembly(&mut self, label: u32) -> &mut Assembly {
        self.make_room(label);
        &mut self.assemblies[label as usize]
    }

    #[inline]
    fn expect(&mut self, label: u32) {
        self.assemblies[label as usize].missing += self[label].payload().0 as i64 + 1;
    }

    #[inline]
    pub(super) fn prefetch(&self, label: u32) {
        prefetch(&self.table, label as usize);
        self.prefetch_assembly(label);
    }

    #[inline]
    pub(super) fn prefetch_assembly(&self, label: u32) {
        prefetch(&self.assemblies, label as usize);
    }

    /// Makes a message known to the shard that receives it.
    #[inline]
    pub(super) fn announce(&mut self, label: u32, shard: u8) {
        if shard == self.shard {
            self.expect(label);
        } else {
            self.letters[usize::from(shard)]
                .push(Letter::Announce(label, self.table[label as usize]));
        }
    }

    /// Takes out a delivered message, and hands its label back to the shard that sent it.
    #[inline]
    pub(super) fn remove(&mut self, label: u32, shard: u8) -> (Message, Assembly) {
        if shard == self.shard {
            self.free.push(label)
        } else {
            self.letters[usize::from(shard)].push(Letter::Free(label))
        }
        (self[label], std::mem::take(&mut self.assemblies[label as usize]))
    }

    pub(super) fn letters_for(&mut self, shard: usize) -> Vec<Letter> {
        let letters = &mut self.letters[shard];
        std::mem::replace(letters, Vec::with_capacity(letters.len()))
    }

    pub(super) fn read(&mut self, letters: Vec<Letter>) {
        for letter in letters {
            match letter {
                Letter::Free(label) => self.free.push(label),
                Letter::Announce(label, message) => {
                    self.make_room(label);
                    self[label] = message;
                    self.expect(label);
                }
            }
        }
    }
}

impl Index<u32> for Messages {
    type Output = Message;

    #[inline]
    fn index(&self, label: u32) -> &Message {
        &self.table[label as usize]
    }
}

impl IndexMut<u32> for Messages {
    #[inline]
    fn index_mut(&mut self, label: u32) -> &mut Message {
        &mut self.table[label as usize]
    }
}
