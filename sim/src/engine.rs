//! Drives the shards of a machine through windows of simulated time, on one thread or several.

mod barrier;
mod links;
mod parallel;

use tracewind_workload::Time;

use crate::network::{Clock, Freight, Layout, Plan, Routing, Switches, Tally, Window};
use crate::node::Nics;
use crate::{RoutingSwitch, routing};

/// Events to simulate before the caller gets a look: some ten milliseconds of work.
const STRETCH: usize = 1 << 18;
/// Events per window and shard from which threads gain more than they lose in waiting for each other.
const DENSE: f32 = 48.0;

/// The source and sink of one shard's traffic.
pub(crate) trait Hosts<'a>: Send {
    type Event: Copy;
    /// What the hosts of one shard tell those of another, beside the packets.
    type Letter: Send;

    fn nics(&self) -> &Nics<'a, Self::Event>;

    fn nics_mut(&mut self) -> &mut Nics<'a, Self::Event>;

    /// Works through the window that the NICs have open.
    fn simulate(&mut self);

    /// Takes the packets that the routers have just let out.
    fn absorb(&mut self);

    fn letters_for(&mut self, _shard: usize) -> Vec<Self::Letter> {
        Vec::new()
    }

    fn read(&mut self, _letters: Vec<Self::Letter>) {}

    /// Counters to watch. The engine pauses when one of them adds up to zero over all shards.
    fn watched(&self) -> &[i64] {
        &[]
    }
}

pub(crate) struct Shard<H> {
    pub(crate) hosts: H,
    switches: Switches,
    routing: Box<dyn Routing>,
}

impl<'a, H: Hosts<'a>> Shard<H> {
    /// Simulates a window, nodes first. Returns the events, and the routing's bit.
    #[inline]
    fn step(&mut self, clock: Clock, window: Window) -> (usize, bool) {
        let start = Time(clock.width.0 * window.0);
        let mut events = 0;
        if self.hosts.nics_mut().open(window, start) {
            self.hosts.simulate();
            events = self.hosts.nics().events();
        }
        let post = &mut self.hosts.nics_mut().post;
        self.switches.crossbars.outputs.open(start);
        events += self.switches.simulate(&mut *self.routing, post);
        if !post.deliveries.is_empty() {
            self.hosts.absorb();
        }
        (events, self.routing.end_window(&self.switches.crossbars, Time(start.0 + clock.width.0)))
    }

    fn freight_for<'s>(&'s mut self, shard: usize) -> &'s mut Freight
    where
        'a: 's,
    {
        &mut self.hosts.nics_mut().post.freight[shard]
    }
}

/// What is decided between windows. Every thread keeps its own copy, and all come to the same decisions.
#[derive(Clone, Copy)]
struct Course {
    /// The end of the last window.
    now: Time,
    /// A running mean of the events in a window.
    density: f32,
    /// The OR of the routings' bits.
    raised: bool,
    events_left: usize,
    /// Over all events, the sum of the events in their window, up to a cap; and their number.
    company: (usize, usize),
}

impl Course {
    /// Takes in a window that all shards have simulated. Returns whether the routings have to be told of a change.
    #[inline]
    fn note(&mut self, end: Time, events: usize, raised: bool) -> bool {
        self.now = end;
        self.company =
            (self.company.0 + events * events.min(4 * DENSE as usize), self.company.1 + events);
        self.density += (events as f32 - self.density) / 64.0;
        self.events_left = self.events_left.saturating_sub(events + 1);
        std::mem::replace(&mut self.raised, raised) != raised
    }
}

pub(crate) struct Engine<'a, H> {
    pub(crate) shards: Vec<Shard<H>>,
    plan: &'a Plan,
    layout: &'a Layout,
    course: Course,
}

impl<'a, H: Hosts<'a>> Engine<'a, H> {
    pub(crate) fn new(plan: &'a Plan, layout: &'a Layout, mut hosts: impl FnMut(u8) -> H) -> Self {
        let shards = (0..layout.shards() as u8).map(|shard| Shard {
            hosts: hosts(shard),
            switches: Switches::new(plan, layout, shard),
            routing: routing::build(&plan.machine).expect("the routing was resolved"),
        });
        let course = Course {
            now: Time::ZERO,
            density: 0.0,
            raised: false,
            events_left: 0,
            company: (0, 0),
        };
        Self { shards: shards.collect(), plan, layout, course }
    }

    /// The end of the last window that was simulated.
    pub(crate) fn now(&self) -> Time {
        self.course.now
    }

    #[inline]
    fn next_window(&self) -> Window {
        self.shards
            .iter()
            .map(|shard| shard.hosts.nics().next_window())
            .min()
            .unwrap_or(Window::NEVER)
    }

    /// When the next thing happens, to the window. `None` if nothing ever will.
    pub(crate) fn next_time(&self) -> Option<Time> {
        Some(self.next_window())
            .filter(|&window| window != Window::NEVER)
            .map(|window| self.plan.clock.start(window))
    }

    /// Simulates a stretch of the windows that begin by `until`. It ends early when a watched counter is zero.
    pub(crate) fn advance(&mut self, until: Time) {
        let (last, shards) = (self.plan.clock.window(until), self.shards.len());
        let threshold = if shards > 1 { DENSE * shards as f32 } else { f32::INFINITY };
        self.course.events_left = STRETCH * shards;
        if self.course.density >= threshold {
            // Threads stay on a little longer than they came, so that they do not come and go all the time.
            return self.advance_in_parallel(last, threshold / 2.0);
        }
        while self.course.events_left > 0 && self.course.density < threshold {
            let window = self.next_window();
            if window > last {
                return;
            }
            let (mut events, mut raised) = (0, false);
            for shard in &mut self.shards {
                let step = shard.step(self.plan.clock, window);
                (events, raised) = (events + step.0, raised | step.1);
            }
            if shards > 1 {
                self.exchange();
            }
            if self.course.note(self.plan.clock.start(Window(window.0 + 1)), events, raised) {
                self.shards
                    .iter_mut()
                    .for_each(|shard| shard.routing.signal(raised, self.course.now));
            }
            if any_zero(self.shards.iter().map(|shard| shard.hosts.watched())) {
                return;
            }
        }
    }

    /// Whether most windows so far, and the latest ones, are those that threads would be quicker at.
    pub(crate) fn is_dense(&self) -> bool {
        let Course { company: (sum, events), density, .. } = self.course;
        sum > 3 * DENSE as usize * events && density >= 2.0 * DENSE
    }

    fn exchange(&mut self) {
        for from in 0..self.shards.len() {
            for to in 0..self.shards.len() {
                if let Ok([sender, receiver]) = self.shards.get_disjoint_mut([from, to]) {
                    receiver.hosts.nics_mut().post.unload(sender.freight_for(to));
                    receiver.hosts.read(sender.hosts.letters_for(to));
                }
            }
        }
    }

    pub(crate) fn tally(&self) -> Tally {
        self.shards.iter().map(|shard| shard.switches.crossbars.tally).fold(
            Tally::default(),
            |sum, tally| Tally {
                packets: sum.packets + tally.packets,
                hops: sum.hops + tally.hops,
                nonminimal: sum.nonminimal + tally.nonminimal,
                marked: sum.marked + tally.marked,
            },
        )
    }

    pub(crate) fn routing_switches(&self) -> &[RoutingSwitch] {
        self.shards[0].routing.switches()
    }
}

/// Whether any counter adds up to zero over the shards.
#[inline]
fn any_zero<'c>(shards: impl Iterator<Item = &'c [i64]> + Clone) -> bool {
    let counters = shards.clone().next().map_or(0, <[i64]>::len);
    (0..counters).any(|counter| shards.clone().map(|counters| counters[counter]).sum::<i64>() == 0)
}

/// The shards for a run of about `packets` packets among `nodes` nodes, given at most `threads`.
pub(crate) fn shards_for(
    plan: &Plan,
    threads: usize,
    nodes: u64,
    packets: impl FnOnce() -> u64,
) -> usize {
    if threads < 2
        || nodes < 512
        || plan.machine.settings.model != crate::Model::Packet
        || packets() < 500_000
    {
        return 1;
    }
    // Threads wait for each other by spinning, so there must be a core for each.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    threads.min(cores).min(nodes as usize / 256).min(16)
}
