//! A stretch of windows with a thread for each shard.

use std::sync::{Mutex, RwLock};

use super::barrier::Barrier;
use super::{Course, Engine, Hosts, Shard, any_zero};
use crate::network::{Clock, Freight, Window};

const UNPOISONED: &str = "no thread panics while it holds a lock";

/// What a shard tells all others after a window.
#[derive(Default)]
struct Bulletin {
    next: Window,
    events: usize,
    raised: bool,
    watched: Vec<i64>,
}

/// What one shard leaves for the others after a window.
#[repr(align(128))]
struct Desk<L> {
    bulletin: RwLock<Bulletin>,
    /// By the shard that it is for.
    mail: Vec<Mutex<(Freight, Vec<L>)>>,
}

impl<'a, H: Hosts<'a>> Engine<'a, H> {
    pub(super) fn advance_in_parallel(&mut self, last: Window, least_density: f32) {
        let (count, first, start, clock) =
            (self.shards.len(), self.next_window(), self.course, self.plan.clock);
        let desk = |_| Desk {
            bulletin: RwLock::default(),
            mail: (0..count).map(|_| Mutex::new((Freight::default(), Vec::new()))).collect(),
        };
        // Windows use two sets in turn, so that one barrier a window is enough.
        let desks: [Vec<Desk<H::Letter>>; 2] =
            std::array::from_fn(|_| (0..count).map(desk).collect());
        let barrier = Barrier::new(count);

        let work = |own: usize, shard: &mut Shard<H>| -> Course {
            let (mut place, mut course, mut window) = (barrier.place(), start, first);
            for desks in desks.iter().cycle() {
                if window > last || course.events_left == 0 || course.density < least_density {
                    break;
                }
                shard.step_and_publish(clock, window, own, &desks[own]);
                if !place.wait() {
                    break;
                }
                for desk in desks.iter().filter(|&desk| !std::ptr::eq(desk, &desks[own])) {
                    let (freight, letters) = &mut *desk.mail[own].lock().expect(UNPOISONED);
                    shard.hosts.nics_mut().post.unload(freight);
                    shard.hosts.read(std::mem::take(letters));
                }
                let bulletins: Vec<_> =
                    desks.iter().map(|desk| desk.bulletin.read().expect(UNPOISONED)).collect();
                let events = bulletins.iter().map(|bulletin| bulletin.events).sum();
                if course.note(
                    clock.start(Window(window.0 + 1)),
                    events,
                    bulletins.iter().any(|bulletin| bulletin.raised),
                ) {
                    shard.routing.signal(course.raised, course.now);
                }
                if any_zero(bulletins.iter().map(|bulletin| &bulletin.watched[..])) {
                    break;
                }
                window =
                    bulletins.iter().map(|bulletin| bulletin.next).min().unwrap_or(Window::NEVER);
            }
            course
        };

        let (own, others) = self.shards.split_first_mut().expect("there is a shard");
        self.course = std::thread::scope(|scope| {
            for (shard, index) in others.iter_mut().zip(1..) {
                let work = &work;
                scope.spawn(move || work(index, shard));
            }
            work(0, own)
        });
    }
}

impl<'a, H: Hosts<'a>> Shard<H> {
    fn step_and_publish(
        &mut self,
        clock: Clock,
        window: Window,
        own: usize,
        desk: &Desk<H::Letter>,
    ) {
        let (events, raised) = self.step(clock, window);
        let mut next = self.hosts.nics().next_window();
        for (to, mail) in desk.mail.iter().enumerate().filter(|&(to, _)| to != own) {
            let (freight, letters) = &mut *mail.lock().expect(UNPOISONED);
            std::mem::swap(freight, self.freight_for(to));
            *letters = self.hosts.letters_for(to);
            next = freight.first().map_or(next, |first| clock.window(first).min(next));
        }
        let bulletin = &mut *desk.bulletin.write().expect(UNPOISONED);
        (bulletin.next, bulletin.events, bulletin.raised) = (next, events, raised);
        self.hosts.watched().clone_into(&mut bulletin.watched);
    }
}
