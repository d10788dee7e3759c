//! What routers and NICs send each other, and its way into the right shard's calendar.

use std::hint::select_unpredictable;

use tracewind_workload::Time;

use super::{Calendar, Home, Key, Layout, Packet, Peer, Plan, Window, Wire};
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

/// Buffer space that has become free or, below zero, that an uncounted packet has taken.
#[derive(Clone, Copy)]
pub(crate) struct Credit {
    pub(crate) lane: Lane,
    pub(crate) bytes: i32,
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
    shard: u8,
    /// By router.
    homes: Vec<Home>,
    /// See [`Plan::first_exit`].
    first_exit: u32,
    pub(super) events: Calendar<Arrival>,
    pub(super) credits: Calendar<Credit>,
    pub(crate) nic_credits: Calendar<Credit>,
    pub(crate) deliveries: Vec<Delivery>,
    /// By the shard that it is for.
    pub(crate) freight: Vec<Freight>,
}

impl Post {
    pub(crate) fn new(plan: &Plan, layout: &Layout, shard: u8) -> Self {
        let clock = plan.clock;
        Self {
            shard,
            homes: layout.homes.clone(),
            first_exit: plan.first_exit(layout),
            events: Calendar::new(clock),
            credits: Calendar::new(clock),
            nic_credits: Calendar::new(clock),
            deliveries: Vec::new(),
            freight: (0..layout.shards()).map(|_| Freight::default()).collect(),
        }
    }

    /// Lets a packet arrive at a router's port.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        peer: Peer,
        at: Time,
        lane: Lane,
        packet: &Packet,
    ) -> &mut Packet {
        let last = self.homes[packet.route.to.router().index()] == peer.home;
        let unit = peer.home.unit() + select_unpredictable(last, self.first_exit, 0);
        let (key, arrival) = (Key::new(unit, peer.port).of_kind(kind::ARRIVAL), || Arrival {
            packet: *packet,
            lane,
        });
        if peer.home.shard() == self.shard {
            &mut self.events.push_with(at, key, arrival).packet
        } else {
            &mut self.freight[usize::from(peer.home.shard())]
                .arrivals
                .push_mut((at, key, arrival()))
                .2
                .packet
        }
    }

    /// Tells the far end of an input that a packet's last byte leaves the buffer at `freed`.
    #[inline(always)]
    pub(super) fn credit(&mut self, peer: Peer, wire: &Wire, freed: Time, credit: Credit) {
        let at = Time(freed.0 + wire.delay.0);
        if peer.home.shard() == self.shard {
            let from_nic = wire.class == LinkClass::Node;
            select_unpredictable(from_nic, &mut self.nic_credits, &mut self.credits).push(
                at,
                peer.key(),
                credit,
            );
        } else {
            self.freight[usize::from(peer.home.shard())].credits.push((at, peer.key(), credit));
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
