//! One window's events, in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tracewind_workload::Time;

use super::{Calendar, Key};

/// The events for which memory is fetched together.
pub(super) const BATCH: usize = 8;

/// An event's key, and where it is.
type Entry = (Key, u32);

/// Events with equal keys keep the order in which they were made. They always come from one router or
/// node, so that order is the same however the machine is shared among threads.
pub(crate) struct Agenda<T> {
    units: u64,
    events: Vec<(Key, T)>,
    order: Vec<Entry>,
    done: usize,
    /// Where the next batch begins, if memory is fetched ahead.
    next_batch: usize,
    /// Events that were made while the window was being worked through.
    #[allow(
        clippy::box_collection,
        reason = "calls on the heap must not make the compiler reload the other fields"
    )]
    late: Box<BinaryHeap<Reverse<Entry>>>,
    first_late: Entry,
    starts: Vec<u32>,
}

impl<T> Agenda<T> {
    const NO_ENTRY: Entry = (Key::LAST, u32::MAX);

    pub(crate) fn new(units: usize) -> Self {
        Self {
            units: units.max(1) as u64,
            events: Vec::new(),
            order: Vec::new(),
            done: 0,
            next_batch: usize::MAX,
            late: Box::default(),
            first_late: Self::NO_ENTRY,
            starts: Vec::new(),
        }
    }

    /// Takes over the present window's events.
    #[inline]
    pub(crate) fn open(&mut self, calendar: &mut Calendar<T>, in_batches: bool) {
        calendar.take(&mut self.events);
        self.done = 0;
        self.next_batch = if in_batches && self.events.len() > 12 * BATCH { 0 } else { usize::MAX };
        if self.events.len() < 12 {
            self.order.clear();
            self.order.extend(self.events.iter().zip(0..).map(|(event, index)| (event.0, index)));
        } else {
            self.spread();
        }
        if self.order.len() > 1 {
            insertion_sort(&mut self.order);
        }
    }

    /// Sorts by the keys' top bits, into more buckets than there are events. That leaves little to
    /// compare, and a comparison is a branch that cannot be predicted.
    #[inline(never)]
    fn spread(&mut self) {
        let last_key = ((self.units - 1) << Key::UNIT) | ((1 << Key::UNIT) - 1);
        let shift = (last_key / self.events.len() as u64).ilog2();
        self.starts.clear();
        self.starts.resize((last_key >> shift) as usize + 1, 0);
        self.order.resize(self.events.len(), Self::NO_ENTRY);
        let (starts, order) = (&mut self.starts[..], &mut self.order[..]);
        for (key, _) in &self.events {
            starts[(key.0 >> shift) as usize] += 1;
        }
        starts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        for (index, (key, _)) in self.events.iter().enumerate() {
            let place = &mut starts[(key.0 >> shift) as usize];
            order[*place as usize] = (*key, index as u32);
            *place += 1;
        }
    }

    /// Adds an event to the open window, or to the calendar if it is later.
    #[inline(always)]
    pub(crate) fn schedule(&mut self, calendar: &mut Calendar<T>, at: Time, key: Key, event: T) {
        let Some(key) = calendar.key_now(at, key) else { return calendar.push(at, key, event) };
        let entry = (key, self.events.len() as u32);
        self.late.push(Reverse(entry));
        self.events.push((key, event));
        self.first_late = self.first_late.min(entry);
    }

    /// The next event's key.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<Key> {
        let next = self.order.get(self.done).map_or(Key::LAST, |entry| entry.0);
        Some(next.min(self.first_late.0)).filter(|&key| key != Key::LAST)
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Key, &T)> {
        let (key, index) = match self.order.get(self.done) {
            Some(&next) if next.0 <= self.first_late.0 => {
                self.done += 1;
                next
            }
            _ if self.first_late.0 == Key::LAST => return None,
            _ => std::mem::replace(
                &mut self.first_late,
                drop_first(&mut self.late).unwrap_or(Self::NO_ENTRY),
            ),
        };
        Some((key, &self.events[index as usize].1))
    }

    /// Hands over events while they are of this kind and `before` a key, until `stop` gives something or a batch ends.
    /// No late event may be of this kind.
    #[inline(always)]
    pub(crate) fn pop_while<S>(
        &mut self,
        kind: u8,
        before: Key,
        mut stop: impl FnMut(Key, &mut T) -> Option<S>,
    ) -> Option<S> {
        let end = self.order.len().min(self.next_batch.max(self.done + 1));
        let before = before.min(self.first_late.0);
        let (mut entries, mut stopped) = (self.order.get(self.done..end)?, None);
        let events = &mut self.events[..];
        while let [(key, index), rest @ ..] = entries
            && *key < before
            && key.kind() == kind
        {
            entries = rest;
            if let Some(why) = stop(*key, &mut events[*index as usize].1) {
                stopped = Some(why);
                break;
            }
        }
        self.done = end - entries.len();
        stopped
    }

    /// The event at which [`pop_while`](Self::pop_while) has just been stopped.
    #[inline]
    pub(crate) fn last(&self) -> (Key, &T) {
        let (key, index) = self.order[self.done - 1];
        (key, &self.events[index as usize].1)
    }

    /// Whether it is time to fetch memory for the events to come.
    #[inline]
    pub(crate) fn is_at_batch(&self) -> bool {
        self.done >= self.next_batch
    }

    /// The places in the order of the batch that is so many after the next.
    #[inline]
    fn places(&self, ahead: usize) -> std::ops::Range<usize> {
        let first = self.next_batch + ahead * BATCH;
        first..(first + BATCH).min(self.order.len())
    }

    /// That batch's events.
    #[inline]
    pub(crate) fn batch(&self, ahead: usize) -> impl Iterator<Item = (Key, &T)> {
        self.places(ahead)
            .map(|place| (self.order[place].0, &self.events[self.order[place].1 as usize].1))
    }

    /// Fetches that batch's events.
    #[inline]
    pub(super) fn prefetch(&self, ahead: usize) {
        self.places(ahead)
            .for_each(|place| crate::slab::prefetch(&self.events, self.order[place].1 as usize));
    }

    #[inline]
    pub(super) fn begin_batch(&mut self) {
        self.next_batch += BATCH;
    }

    /// The events that the window has had.
    pub(crate) fn len(&self) -> usize {
        self.events.len()
    }
}

/// Returns the new first.
#[inline(never)]
fn drop_first(heap: &mut BinaryHeap<Reverse<Entry>>) -> Option<Entry> {
    heap.pop();
    heap.peek().map(|first| first.0)
}

/// Quick on entries that are nearly in order. On others it gives way to a general sort.
#[inline(never)]
fn insertion_sort(entries: &mut [Entry]) {
    let (mut greatest, mut moves_left) = (Key::default(), 6 * entries.len());
    for next in 0..entries.len() {
        let entry = entries[next];
        if entry.0 >= greatest {
            greatest = entry.0;
            continue;
        }
        let mut place = next;
        while place > 0 && entries[place - 1].0 > entry.0 {
            entries[place] = entries[place - 1];
            place -= 1;
        }
        entries[place] = entry;
        match moves_left.checked_sub(next - place) {
            Some(left) => moves_left = left,
            None => return entries.sort_unstable(),
        }
    }
}
