//! One window's events, in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Calendar, Clock, Key};

const TIME_BUCKETS: usize = 64;

/// Events with equal keys keep the order in which they were made. They always come from one router or
/// node, so that order is the same however the machine is shared among threads.
pub(crate) struct Agenda<T> {
    events: Vec<(Key, T)>,
    order: Vec<(Key, u32)>,
    done: usize,
    /// Events that were made while the window was being worked through.
    late: BinaryHeap<Reverse<(Key, u32)>>,
    first_late: Key,
    scratch: Vec<(Key, u32)>,
    starts: Vec<u32>,
    bucket_shift: u32,
}

impl<T: Copy> Agenda<T> {
    pub(crate) fn new(units: usize, clock: Clock) -> Self {
        Self {
            events: Vec::new(),
            order: Vec::new(),
            done: 0,
            late: BinaryHeap::new(),
            first_late: Key::LAST,
            scratch: Vec::new(),
            starts: vec![0; units],
            bucket_shift: clock
                .width()
                .0
                .next_power_of_two()
                .ilog2()
                .saturating_sub(TIME_BUCKETS.ilog2()),
        }
    }

    /// Takes over the present window's events.
    #[inline]
    pub(crate) fn open(&mut self, calendar: &mut Calendar<(Key, T)>) {
        calendar.take(&mut self.events);
        self.done = 0;
        if self.events.len() < 24.max(self.starts.len() / 16) {
            self.order.clear();
            self.order.extend(self.events.iter().zip(0..).map(|(event, index)| (event.0, index)));
            self.order.sort_unstable();
        } else {
            self.sort_many();
        }
    }

    /// Two counting passes, by rough time and by unit, leave little for an insertion sort to move.
    /// That is several times quicker than comparing, whose branches cannot be predicted.
    fn sort_many(&mut self) {
        let Self { events, order, scratch, starts, bucket_shift, .. } = self;
        let bucket = |key: Key| (key.offset() >> *bucket_shift) as usize % TIME_BUCKETS;
        let mut buckets = [0; TIME_BUCKETS];
        starts.fill(0);
        for (key, _) in events.iter() {
            buckets[bucket(*key)] += 1;
            starts[key.unit() as usize] += 1;
        }
        for counts in [&mut buckets[..], &mut starts[..]] {
            counts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        }
        scratch.resize(events.len(), Default::default());
        order.resize(events.len(), Default::default());
        for ((key, _), index) in events.iter().zip(0..) {
            let place = &mut buckets[bucket(*key)];
            scratch[*place as usize] = (*key, index);
            *place += 1;
        }
        for &entry in scratch.iter() {
            let place = &mut starts[entry.0.unit() as usize];
            order[*place as usize] = entry;
            *place += 1;
        }

        let mut moves_left = 8 * order.len();
        for next in 1..order.len() {
            let mut place = next;
            while place > 0 && order[place - 1].0 > order[place].0 {
                order.swap(place - 1, place);
                place -= 1;
            }
            match moves_left.checked_sub(next - place) {
                Some(left) => moves_left = left,
                None => return order.sort_unstable(),
            }
        }
    }

    /// Adds an event to the open window.
    #[inline]
    pub(crate) fn add(&mut self, key: Key, event: T) {
        self.late.push(Reverse((key, self.events.len() as u32)));
        self.events.push((key, event));
        self.first_late = self.first_late.min(key);
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Key, T)> {
        let index = match self.order.get(self.done) {
            Some(&(key, index)) if key <= self.first_late => {
                self.done += 1;
                index
            }
            _ => self.pop_late()?,
        };
        Some(self.events[index as usize])
    }

    fn pop_late(&mut self) -> Option<u32> {
        let Reverse((_, index)) = self.late.pop()?;
        self.first_late = self.late.peek().map_or(Key::LAST, |next| next.0.0);
        Some(index)
    }

    /// The events that the window has had.
    pub(crate) fn len(&self) -> usize {
        self.events.len()
    }
}
