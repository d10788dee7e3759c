//! What routers and NICs send each other, and its way into the right shard's calendar.

use tracewind_workload::Time;

use super::{Calendar, Clock, Key, Packet, Port, Window, Wire};
use crate::LinkClass;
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
    arrivals: Vec<(Time, Key, Arrival)>,
    credits: Vec<(Time, Key, Credit)>,
}

impl Freight {
    /// When the first of it is due.
    pub(crate) fn first(&self) -> Option<Time> {
        self.arrivals
            .iter()
            .map(|event| event.0)
            .chain(self.credits.iter().map(|event| event.0))
            .min()
    }
}

pub(crate) struct Post {
    pub(crate) shard: u8,
    pub(super) events: Calendar<Arrival>,
    pub(super) credits: Calendar<Credit>,
    pub(crate) nic_credits: Calendar<Credit>,
    pub(crate) deliveries: Vec<Delivery>,
    /// By the shard that it is for.
    pub(crate) freight: Vec<Freight>,
}

impl Post {
    pub(crate) fn new(clock: Clock, shard: u8, shards: usize) -> Self {
        Self {
            shard,
            events: Calendar::new(clock),
            credits: Calendar::new(clock),
            nic_credits: Calendar::new(clock),
            deliveries: Vec::new(),
            freight: (0..shards).map(|_| Freight::default()).collect(),
        }
    }

    /// Lets a packet arrive at a router's port.
    #[inline(always)]
    pub(crate) fn send(&mut self, shard: u8, port: Key, at: Time, lane: Lane, packet: Packet) {
        let (key, arrival) = (port.of_kind(kind::ARRIVAL), Arrival { packet, lane });
        if shard == self.shard {
            self.events.push(at, key, arrival);
        } else {
            self.freight[usize::from(shard)].arrivals.push((at, key, arrival));
        }
    }

    /// Tells the far end of `input` that a packet's last byte leaves the buffer at `freed`.
    #[inline(always)]
    pub(super) fn credit(&mut self, input: &Port, wire: &Wire, freed: Time, credit: Credit) {
        let at = Time(freed.0 + wire.delay.0);
        if input.peer_shard() == self.shard {
            let from_nic = wire.class == LinkClass::Node;
            std::hint::select_unpredictable(from_nic, &mut self.nic_credits, &mut self.credits)
                .push(at, input.peer(), credit);
        } else {
            self.freight[usize::from(input.peer_shard())].credits.push((at, input.peer(), credit));
        }
    }

    /// Empties another shard's freight into the calendars.
    pub(crate) fn unload(&mut self, freight: &mut Freight) {
        freight
            .arrivals
            .drain(..)
            .for_each(|(at, key, arrival)| self.events.push(at, key, arrival));
        freight.credits.drain(..).for_each(|(at, key, credit)| self.credits.push(at, key, credit));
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
