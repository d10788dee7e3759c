//! A stretch of windows with a thread for each shard.

use std::sync::{Mutex, RwLock};

use super::barrier::Barrier;
use super::{Activity, Engine, Partition, Shard, Shared};
use crate::events::{Grid, WindowId};
use crate::ids::ShardId;

const UNPOISONED: &str = "no thread panics while it holds a lock";

/// What a shard tells all others after a window.
#[derive(Default)]
struct Status {
    next: WindowId,
    events: usize,
    raised: bool,
    changes: Vec<Activity>,
}

/// What one shard leaves for the others after a window.
#[repr(align(128))]
struct Outbox<M> {
    status: RwLock<Status>,
    /// By the shard that it is for.
    mail: Vec<Mutex<M>>,
}

impl<S: Shard> Engine<S> {
    pub(super) fn advance_in_parallel(&mut self, last: WindowId, least_density: f32) {
        let (count, first, start, grid) =
            (self.shards.len(), self.next_window(), &self.shared, self.grid);
        let outbox = |_| Outbox {
            status: RwLock::default(),
            mail: (0..count).map(|_| Mutex::default()).collect(),
        };
        // Windows use two sets in turn, so that one barrier a window is enough.
        let outboxes: [Vec<_>; 2] = std::array::from_fn(|_| (0..count).map(outbox).collect());
        let barrier = Barrier::new(count);

        let work = |own: usize, shard: &mut S| -> Shared {
            let (mut place, mut shared, mut window) = (barrier.place(), start.clone(), first);
            let mut statuses = Vec::new();
            for outboxes in outboxes.iter().cycle() {
                if window > last
                    || shared.events_left == 0
                    || shared.density < least_density
                    || !shared.quiet.is_empty()
                {
                    break;
                }
                simulate_and_post(shard, grid, window, &outboxes[own]);
                if !place.wait() {
                    break;
                }
                for outbox in
                    outboxes.iter().filter(|&outbox| !std::ptr::eq(outbox, &outboxes[own]))
                {
                    shard.fabric_mut().receive(&mut outbox.mail[own].lock().expect(UNPOISONED));
                }
                statuses
                    .extend(outboxes.iter().map(|outbox| outbox.status.read().expect(UNPOISONED)));
                let events = statuses.iter().map(|status| status.events).sum();
                if shared.note(
                    grid.end(window),
                    events,
                    statuses.iter().any(|status| status.raised),
                ) {
                    shard.fabric_mut().signal(shared.raised, shared.now);
                }
                shared.count(statuses.iter().flat_map(|status| &status.changes));
                window =
                    statuses.drain(..).map(|status| status.next).min().unwrap_or(WindowId::NEVER);
            }
            shared
        };

        let (own, others) = self.shards.split_first_mut().expect("there is a shard");
        self.shared = std::thread::scope(|scope| {
            for (shard, index) in others.iter_mut().zip(1..) {
                let work = &work;
                scope.spawn(move || work(index, shard));
            }
            work(0, own)
        });
    }
}

fn simulate_and_post<S: Shard>(
    shard: &mut S,
    grid: Grid,
    window: WindowId,
    outbox: &Outbox<<S::Fabric as Partition>::Mail>,
) {
    shard.simulate(window);
    let mut next = shard.fabric().next_window();
    for (mail, to) in outbox.mail.iter().zip((0..).map(ShardId)) {
        if shard.fabric().has_mail(to) {
            let first = shard.fabric_mut().post(to, &mut mail.lock().expect(UNPOISONED));
            next = first.map_or(next, |first| grid.window(first).min(next));
        }
    }
    let status = &mut *outbox.status.write().expect(UNPOISONED);
    status.next = next;
    status.events = shard.fabric().events();
    status.raised = shard.fabric().is_raised();
    status.changes.clear();
    shard.take_activity(&mut status.changes);
}
