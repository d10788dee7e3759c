//! What routers and NICs send each other, and its way into the right shard's calendar.

use tracewind_workload::Time;

use super::{Calendar, Clock, Key, Packet, Port, Window};
use crate::queueing::Lane;

/// The kinds of a router's events, in the order in which those of one instant happen.
pub(super) mod kind {
    pub(crate) const CREDIT: u8 = 0;
    /// An output falls idle.
    pub(crate) const WAKE: u8 = 1;
    /// The input that an idle output waits for is free.
    pub(crate) const RETRY: u8 = 2;
    /// A packet has left the head of a FIFO.
    pub(crate) const ADVANCE: u8 = 3;
    pub(crate) const ARRIVAL: u8 = 4;
}

/// A packet on a lane. Events that are not arrivals use the lane and the size alone.
#[derive(Clone, Copy, Default)]
pub(crate) struct Arrival {
    pub(crate) packet: Packet,
    pub(crate) lane: Lane,
}

/// Buffer space that has become free.
#[derive(Clone, Copy)]
pub(crate) struct Credit {
    pub(crate) key: Key,
    pub(crate) lane: Lane,
    pub(crate) bytes: u32,
}

/// A packet that has left the fabric.
#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    /// When its last byte reaches the NIC.
    pub(crate) at: Time,
    /// The node and the NIC.
    pub(crate) nic: Key,
    pub(crate) packet: Packet,
}

/// What one shard's routers have for another's.
#[derive(Default)]
pub(crate) struct Freight {
    arrivals: Vec<(Window, (Key, Arrival))>,
    credits: Vec<(Window, Credit)>,
}

impl Freight {
    pub(crate) fn first_window(&self) -> Window {
        let windows = self
            .arrivals
            .iter()
            .map(|event| event.0)
            .chain(self.credits.iter().map(|event| event.0));
        windows.min().unwrap_or(Window::NEVER)
    }
}

pub(crate) struct Post {
    pub(crate) clock: Clock,
    pub(crate) shard: u8,
    pub(super) events: Calendar<(Key, Arrival)>,
    pub(super) credits: Calendar<Credit>,
    pub(crate) nic_credits: Calendar<Credit>,
    pub(crate) deliveries: Vec<Delivery>,
    /// By the shard that it is for.
    pub(crate) freight: Vec<Freight>,
}

impl Post {
    pub(crate) fn new(clock: Clock, shard: u8, shards: usize) -> Self {
        Self {
            clock,
            shard,
            events: Calendar::default(),
            credits: Calendar::default(),
            nic_credits: Calendar::default(),
            deliveries: Vec::new(),
            freight: (0..shards).map(|_| Freight::default()).collect(),
        }
    }

    /// Lets a packet arrive at a router's port.
    #[inline(always)]
    pub(crate) fn send(&mut self, shard: u8, port: Key, at: Time, lane: Lane, packet: Packet) {
        let (window, key) = self.clock.locate(at, port.of_kind(kind::ARRIVAL));
        let event = (key, Arrival { packet, lane });
        if shard == self.shard {
            self.events.push(window, event);
        } else {
            self.freight[usize::from(shard)].arrivals.push((window, event));
        }
    }

    /// Tells the far end of `input` that a packet's last byte leaves the buffer at `freed`.
    #[inline(always)]
    pub(super) fn credit(&mut self, input: &Port, freed: Time, lane: Lane, bytes: u32) {
        let (window, key) = self.clock.locate(Time(freed.0 + input.delay.0), input.peer);
        let credit = Credit { key, lane, bytes };
        if input.peer_shard == self.shard {
            let from_nic = input.class == crate::LinkClass::Node;
            std::hint::select_unpredictable(from_nic, &mut self.nic_credits, &mut self.credits)
                .push(window, credit);
        } else {
            self.freight[usize::from(input.peer_shard)].credits.push((window, credit));
        }
    }

    /// Empties another shard's freight into the calendars.
    pub(crate) fn unload(&mut self, freight: &mut Freight) {
        freight.arrivals.drain(..).for_each(|(window, event)| self.events.push(window, event));
        freight.credits.drain(..).for_each(|(window, credit)| self.credits.push(window, credit));
    }

    #[inline]
    pub(crate) fn advance(&mut self, window: Window) {
        self.events.advance(window);
        self.credits.advance(window);
        self.nic_credits.advance(window);
    }

    #[inline]
    pub(crate) fn next(&self) -> Window {
        self.events.next().min(self.credits.next()).min(self.nic_credits.next())
    }
}
