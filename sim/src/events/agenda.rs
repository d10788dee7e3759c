//! One window's events, in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Key;

/// Fewer events than this are sorted by insertion alone.
const FEW: usize = 12;

pub(super) struct Agenda<E> {
    events: Vec<(Key, E)>,
    next: usize,
    /// The key of the first late event.
    first_late: Key,
    /// Events that were made while the window was being worked through, each with its place in `late_events`.
    late: BinaryHeap<Reverse<(Key, u32)>>,
    late_events: Vec<E>,
    /// Above every key.
    bound: Key,
    scratch: Vec<(Key, E)>,
    starts: Vec<u32>,
}

impl<E: Copy> Agenda<E> {
    pub(super) fn new(bound: Key) -> Self {
        Self {
            events: Vec::new(),
            next: 0,
            first_late: Key::LAST,
            late: BinaryHeap::new(),
            late_events: Vec::new(),
            bound,
            scratch: Vec::new(),
            starts: Vec::new(),
        }
    }

    /// The events, to be replaced by those of the next window.
    #[inline(always)]
    pub(super) fn list(&mut self) -> &mut Vec<(Key, E)> {
        &mut self.events
    }

    #[inline(always)]
    pub(super) fn sort(&mut self) {
        self.next = 0;
        if self.events.len() > 1 {
            if self.events.len() >= FEW {
                self.spread();
            }
            insertion_sort(&mut self.events);
        }
    }

    /// Sorts by the keys' top bits, into more buckets than there are events. That leaves little to
    /// compare, and a comparison is a branch that cannot be predicted.
    #[inline(never)]
    fn spread(&mut self) {
        let shift = (self.bound.0 / self.events.len() as u64).ilog2();
        self.starts.clear();
        self.starts.resize((self.bound.0 >> shift) as usize + 1, 0);
        self.scratch.resize(self.events.len(), self.events[0]);
        let (starts, sorted) = (&mut self.starts[..], &mut self.scratch[..]);
        for (key, _) in &self.events {
            starts[(key.0 >> shift) as usize] += 1;
        }
        starts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        for event in &self.events {
            let place = &mut starts[(event.0.0 >> shift) as usize];
            sorted[*place as usize] = *event;
            *place += 1;
        }
        std::mem::swap(&mut self.events, &mut self.scratch);
    }

    #[inline(never)]
    pub(super) fn push_late(&mut self, key: Key, event: E) {
        self.late.push(Reverse((key, self.late_events.len() as u32)));
        self.late_events.push(event);
        self.first_late = self.first_late.min(key);
    }

    /// Makes an event the next, in the place of the one that is being handled. Returns whether that was free.
    #[inline(always)]
    fn push_next(&mut self, key: Key, event: E) -> bool {
        let Some(place) = self.events.get_mut(self.next.wrapping_sub(1)) else { return false };
        *place = (key, event);
        self.next -= 1;
        true
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Key, E)> {
        if self.first_late != Key::LAST {
            self.merge_late();
        }
        let event = *self.events.get(self.next)?;
        self.next += 1;
        Some(event)
    }

    /// Makes the first late event the next, if its turn has come.
    #[inline(always)]
    fn merge_late(&mut self) {
        if self.events.get(self.next).is_none_or(|next| next.0 > self.first_late) {
            self.take_late();
        }
    }

    #[inline(never)]
    fn take_late(&mut self) {
        let Some(Reverse((key, place))) = self.late.pop() else { return };
        let event = self.late_events[place as usize];
        self.first_late = self.late.peek().map_or(Key::LAST, |first| first.0.0);
        if self.late.is_empty() {
            self.late_events.clear();
        }
        if !self.push_next(key, event) {
            self.events.insert(0, (key, event));
        }
    }

    /// The events that have not been handled, without the late ones.
    #[inline(always)]
    pub(super) fn upcoming(&self) -> &[(Key, E)] {
        &self.events[self.next..]
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.events.len()
    }
}

/// Quick on events that are few or nearly in order. On others it gives way to a general sort.
#[inline(never)]
fn insertion_sort<E: Copy>(events: &mut [(Key, E)]) {
    let (mut greatest, mut moves_left) = (Key::default(), 8 * events.len());
    for next in 0..events.len() {
        let event = events[next];
        if event.0 >= greatest {
            greatest = event.0;
            continue;
        }
        let mut place = next;
        while place > 0 && events[place - 1].0 > event.0 {
            events[place] = events[place - 1];
            place -= 1;
        }
        events[place] = event;
        match moves_left.checked_sub(next - place) {
            Some(left) => moves_left = left,
            None => return events.sort_by_key(|event| event.0),
        }
    }
}
