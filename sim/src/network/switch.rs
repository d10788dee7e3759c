//! The routers of one shard.
//!
//! A packet is routed when its first byte arrives (in a FIFO, when it becomes the head) and is granted
//! its output and credits. It starts on the link, and leaves its buffer, `switch.latency` later. Times
//! here are those of the grant; the switch's latency is part of each port's delay.

mod build;
mod contention;
mod crossbar;

pub(crate) use crossbar::Crossbars;
use crossbar::Hop;

use super::fifo::Fifos;
use super::post::{Arrival, kind};
use super::{Agenda, Credit, General, Key, Lanes, Lookahead, Packet, Post, Route, Routing};
use crate::congestion::Marker;
use crate::ids::Address;
use crate::topology::Topology;

/// What is known of the switches when their code is compiled.
pub(super) trait Kind: Lanes {
    const FIFO: bool = false;
}

/// Virtual output queues, with a fixed number of lanes.
pub(super) struct Common;
struct Fifo;

impl Lanes for Common {
    const FIXED: bool = true;
}

impl Lanes for Fifo {}
impl Kind for Common {}
impl Kind for General {}

impl Kind for Fifo {
    const FIFO: bool = true;
}

/// Counts of delivered packets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) packets: u64,
    pub(crate) hops: u64,
    pub(crate) nonminimal: u64,
    pub(crate) marked: u64,
}

pub(crate) struct Switches {
    pub(crate) crossbars: Crossbars,
    topology: Topology,
    lookahead: Lookahead,
    fifos: Option<Fifos>,
    marker: Option<Marker>,
    oldest_first: bool,
    /// More credits than a lane can use in one window.
    plenty: u32,
    /// The least key of an exit's event.
    exits: Key,
    agenda: Agenda<Arrival>,
    credits: Vec<(Key, Credit)>,
}

impl Switches {
    /// Simulates the post's present window, and returns its number of events.
    #[inline]
    pub(crate) fn simulate(&mut self, routing: &mut dyn Routing, post: &mut Post) -> usize {
        if post.credits.is_due() {
            self.return_credits(post);
        }
        if !post.events.is_due() {
            return 0;
        }
        self.agenda.open(&mut post.events, self.crossbars.outputs.outgrows_cache());
        match (self.fifos.is_some(), self.crossbars.queues.per_class()) {
            (true, _) => self.step::<_, Fifo>(routing, post),
            (false, None) => self.step::<_, General>(routing, post),
            (false, Some(_)) => routing.forward(self, post),
        }
        self.agenda.len()
    }

    pub(super) fn step<R: Routing + ?Sized, K: Kind>(&mut self, routing: &mut R, post: &mut Post) {
        while let Some(next) = self.agenda.peek() {
            self.prefetch();
            if !K::FIFO && next.kind() == kind::ARRIVAL {
                if next < self.exits {
                    self.pass_arrivals::<R, K, false>(routing, post);
                } else {
                    self.pass_arrivals::<R, K, true>(routing, post);
                }
            } else if let Some((key, &event)) = self.agenda.pop() {
                let now = post.events.time_of(key);
                let head = match key.kind() {
                    kind::ARRIVAL if K::FIFO => self.buffer(now, key, &event).then_some(event),
                    _ => self.attend::<K>(post, now, key, &event),
                };
                if let Some(head) = head.filter(|_| K::FIFO) {
                    self.offer_head::<R, K>(routing, post, (now, key), head);
                }
            }
        }
    }

    #[inline(always)]
    fn prefetch(&mut self) {
        if self.agenda.is_at_batch() {
            self.prefetch_batch();
        }
    }

    #[inline(never)]
    fn prefetch_batch(&mut self) {
        let wiring = self.topology.wiring();
        let guess = |key: Key, Arrival { packet: Packet { route, .. }, .. }: &Arrival| {
            let here = self.crossbars.routers[key.unit() as usize].id;
            match key.kind() {
                kind::ARRIVAL if route.to.router() == here => route.to.port(),
                kind::ARRIVAL if route.via == here || route.via == Route::DIRECT => {
                    wiring.direct_port(here, route.to)
                }
                kind::ARRIVAL => wiring.direct_port(here, Address::new(route.via, 0)),
                _ => key.port(),
            }
        };
        self.crossbars.outputs.prefetch(
            &mut self.agenda,
            &mut self.lookahead,
            |key| key.kind() != kind::ARRIVAL,
            guess,
            |_| (),
        );
    }

    /// Sends on arrivals until one has to wait, or something else is next.
    ///
    /// This is the hottest loop. Within it `self` goes to no other function, so the compiler need not reload its fields.
    #[inline(never)]
    fn pass_arrivals<R: Routing + ?Sized, K: Kind, const EXITS: bool>(
        &mut self,
        routing: &mut R,
        post: &mut Post,
    ) {
        let (crossbars, before) = (&mut self.crossbars, if EXITS { Key::LAST } else { self.exits });
        let held = self.agenda.pop_while(
            kind::ARRIVAL,
            before,
            #[inline(always)]
            |key, arrival| {
                let now = post.events.time_of(key);
                let hop = crossbars.route::<R, K>(routing, (now, key), arrival, EXITS, false);
                let Some(counted) = crossbars.claim::<K>(&hop) else {
                    return Some((hop.output, hop.lane));
                };
                crossbars.forward::<K>(post, &hop, counted);
                None
            },
        );
        if let Some((output, lane)) = held {
            let (input, &arrival) = self.agenda.last();
            let now = post.events.time_of(input);
            self.hold::<K>(
                post,
                &Hop { now, input, arrival: &arrival, output, lane, exits: EXITS },
            );
        }
    }
}
