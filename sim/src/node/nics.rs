//! NICs, and the nodes' event loop.
//!
//! A node has a port for each NIC, and one more for its shared memory. All take turns in the same way.

mod transmit;

use tracewind_workload::{Bytes, Time};

use super::flow::Flows;
use crate::congestion::Rates;
use crate::ids::Address;
use crate::network::{
    Agenda, Calendar, Credit, Delivery, General, Home, Key, Layout, Lookahead, Outputs, Peer, Plan,
    PortId, Post, Route, Service, Window, Wire,
};
use crate::queueing::Lane;
use crate::slab::prefetch;
use crate::{Congestion, LinkClass, Model};

/// A NIC, or with the next number a node's shared memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Source {
    /// The node, numbered within its shard.
    pub(crate) node: u32,
    pub(crate) nic: u32,
}

/// A message's place in its NIC.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// A control packet, which goes before data.
    Urgent,
    /// Behind the earlier messages of the flow with this key.
    Flow(u64),
    /// One packet, created at this stamp, behind all earlier ones in its queue. Its departure is not reported.
    Fifo(u32),
}

pub(crate) struct Transmission {
    pub(crate) source: Source,
    /// Senders take turns.
    pub(crate) sender: u32,
    pub(crate) to: Address,
    pub(crate) bytes: Bytes,
    pub(crate) order: Order,
    /// Its packets' label.
    pub(crate) label: u32,
}

/// A message's last packet has been granted the link.
#[derive(Clone, Copy)]
pub(crate) struct Departure {
    pub(crate) label: u32,
    /// When the last byte will have left.
    pub(crate) at: Time,
    /// The time that the message lost to other messages, per-message work and rate control.
    pub(crate) nic_wait: Time,
}

/// What the nodes' user has to attend to.
pub(crate) enum Happening<E> {
    Event(E),
    Departure(Departure),
    /// Now is the time to fetch memory for [`Nics::upcoming`] events.
    Batch,
}

#[derive(Clone, Copy)]
enum Event<E> {
    Credit(Lane, u32),
    /// The port has fallen idle.
    Wake,
    /// A paced flow may go on.
    Resume(u32),
    /// A marked packet has come from there.
    Marked(Address),
    /// A notification has come from there.
    Notified(Address),
    User(E),
}

#[derive(Clone, Copy)]
struct Nic {
    address: Address,
    flows: u32,
    urgent: u32,
    /// A flow that has the port to itself, and so has not queued its next packet.
    streaming: Option<u32>,
    /// The earliest start of the next message, by the message rate.
    next_message: Time,
    /// All the time that it has been, or is booked to be, at work.
    work: Time,
    /// The overload model's factor.
    slowdown: f64,
}

/// `E` is the user's own kind of event.
pub(crate) struct Nics<'a, E> {
    pub(crate) post: Post,
    pub(crate) outputs: Outputs,
    pub(crate) now: Time,
    /// The time that rate control held messages back.
    pub(crate) paced: Time,
    /// The time that the overload model added.
    pub(crate) overloaded: Time,
    plan: &'a Plan,
    /// NICs on a node.
    per_node: u32,
    /// The memories' ports come after all NICs', to stay out of their cache lines.
    first_memory: u32,
    nics: Vec<Nic>,
    flows: Flows,
    rates: Option<Rates>,
    departures: Vec<Departure>,
    /// The least time between the starts of two messages.
    message_gap: Time,
    ideal: bool,
    /// Where a message can take no time at all, all nodes are simulated as one.
    as_one: bool,
    plenty: u32,
    calendar: Calendar<Event<E>>,
    agenda: Agenda<Event<E>>,
    lookahead: Lookahead,
    credits: Vec<(Key, Credit)>,
    /// Whether the present window is being worked through.
    open: bool,
}

impl<'a, E: Copy> Nics<'a, E> {
    /// The first kind that is left to the user. At one instant, lower kinds happen first.
    pub(crate) const USER_KIND: u8 = 2;

    pub(crate) fn new(plan: &'a Plan, layout: &Layout, shard: u8) -> Self {
        let (machine, settings) = (&plan.machine, &plan.machine.settings);
        let leaves =
            layout.routers(shard).iter().take_while(|router| router.0 < machine.wiring().leaves());
        let nodes: Vec<_> = (leaves.zip(0..))
            .flat_map(|(&router, unit)| {
                (0..machine.nodes_per_router())
                    .map(move |node| (router, unit, node * settings.nics))
            })
            .collect();
        let capacity = plan.capacity(LinkClass::Node);
        let link = Wire {
            ample: plan.ample(LinkClass::Node),
            ..Wire::new(
                LinkClass::Node,
                machine.bandwidth(LinkClass::Node),
                machine.latency(LinkClass::Node),
                capacity,
            )
        };
        // Its class keeps it out of the node links' statistics.
        let memory =
            Wire::new(LinkClass::Local, settings.memory_bandwidth, Time::ZERO, Wire::UNLIMITED);
        let units =
            nodes.iter().map(|&(_, unit, first)| (link, unit, first..first + settings.nics));
        let units = units.chain([(memory, 0, 0..nodes.len() as u32)]);
        let units = units.map(|(wire, unit, ports)| {
            ports.map(move |port| (wire, Peer { home: Home::new(shard, unit), port }))
        });
        let idle = |address| Nic {
            address,
            flows: 0,
            urgent: 0,
            streaming: None,
            next_message: Time::ZERO,
            work: Time::ZERO,
            slowdown: 1.0,
        };
        Self {
            post: Post::new(plan, layout, shard),
            outputs: Outputs::new(plan, 1, false, units),
            now: Time::ZERO,
            paced: Time::ZERO,
            overloaded: Time::ZERO,
            plan,
            per_node: settings.nics,
            nics: (nodes.iter())
                .flat_map(|&(router, _, first)| {
                    (first..first + settings.nics).map(move |port| Address::new(router, port))
                })
                .chain(nodes.iter().map(|_| Address::default()))
                .map(idle)
                .collect(),
            first_memory: nodes.len() as u32 * settings.nics,
            flows: Flows::default(),
            rates: (settings.congestion == Congestion::Ecn).then(|| Rates::new(settings)),
            departures: Vec::new(),
            message_gap: settings
                .message_rate
                .map_or(Time::ZERO, |rate| Time((1e12 / rate).round() as u64)),
            ideal: settings.model == Model::Ideal,
            as_one: settings.ideal_latency.is_some(),
            plenty: plan.plenty(Time::ZERO),
            calendar: Calendar::new(plan.clock),
            agenda: Agenda::new(if settings.ideal_latency.is_some() { 1 } else { nodes.len() }),
            credits: Vec::new(),
            lookahead: Lookahead::default(),
            open: false,
        }
    }

    pub(crate) fn nodes(&self) -> usize {
        self.nics.len() / (self.per_node as usize + 1)
    }

    #[inline]
    pub(crate) fn port(&self, source: Source) -> PortId {
        PortId(if source.nic == self.per_node {
            self.first_memory + source.node
        } else {
            source.node * self.per_node + source.nic
        })
    }

    #[inline]
    pub(crate) fn address(&self, source: Source) -> Address {
        self.nics[self.port(source).index()].address
    }

    pub(crate) fn slow_down(&mut self, port: PortId, factor: f64) {
        self.nics[port.index()].slowdown = factor;
    }

    /// Makes `event` happen at a node. Only the node itself may ask for a time within the open window.
    #[inline(always)]
    pub(crate) fn schedule(&mut self, at: Time, place: Source, kind: u8, event: E) {
        let node = if self.as_one { 0 } else { place.node };
        // A time past the limit ends the run, and must not overflow on the way.
        self.plan_event(
            at.min(Time::LIMIT * 2),
            Key::new(node, place.nic).of_kind(kind),
            Event::User(event),
        );
    }

    #[inline(always)]
    fn plan_event(&mut self, at: Time, key: Key, event: Event<E>) {
        if self.open {
            self.agenda.schedule(&mut self.calendar, at, key, event)
        } else {
            self.calendar.push(at, key, event)
        }
    }

    #[inline]
    pub(crate) fn next_window(&self) -> Window {
        self.calendar.next().min(self.post.next())
    }

    /// Begins a window, and returns whether [`next`](Self::next) has anything to work through.
    #[inline]
    pub(crate) fn open(&mut self, window: Window, start: Time) -> bool {
        self.post.advance(window);
        self.calendar.advance(window);
        if self.post.nic_credits.is_due() {
            self.post.nic_credits.take(&mut self.credits);
            self.outputs.refund_early(&mut self.credits, self.plenty);
            for &(key, Credit { lane, bytes }) in &self.credits {
                self.calendar.push_now(key, Event::Credit(lane, bytes as u32));
            }
        }
        self.open = self.calendar.is_due();
        if self.open {
            self.agenda.open(&mut self.calendar, self.outputs.outgrows_cache());
            self.outputs.open(start);
            self.rates.iter_mut().for_each(|rates| rates.forget(start));
        }
        self.open
    }

    /// The next thing for the user in the open window. `None` closes it.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Option<Happening<E>> {
        loop {
            if let Some(departure) = self.departures.pop() {
                return Some(Happening::Departure(departure));
            }
            if self.agenda.is_at_batch() {
                self.prefetch();
                return Some(Happening::Batch);
            }
            let Some((key, &event)) = self.agenda.pop() else {
                self.open = false;
                return None;
            };

            self.now = self.calendar.time_of(key);
            let source = Source { node: key.unit(), nic: key.port() };
            match event {
                Event::User(event) => return Some(Happening::Event(event)),
                Event::Credit(lane, bytes) => {
                    self.outputs.refund::<General>(self.port(source), lane, bytes)
                }
                Event::Wake => {
                    let port = self.port(source);
                    self.outputs.ports[port.index()].service = Service::OnDemand;
                    self.stream(port);
                }
                Event::Resume(flow) => self.enqueue_next(flow),
                Event::Marked(from) => self.notify(source, from),
                Event::Notified(to) => {
                    let from = self.address(source);
                    self.rates.iter_mut().for_each(|rates| rates.notify(from, to, self.now));
                }
            }
            if self.outputs.needs_service(self.port(source)) {
                self.serve(source);
            }
        }
    }

    #[inline(never)]
    fn prefetch(&mut self) {
        for (key, _) in self.agenda.batch(4) {
            let port = self.port(Source { node: key.unit(), nic: key.port() }).index();
            prefetch(&self.nics, port);
            prefetch(&self.nics, port + 1);
        }
        let grants = |key: Key| key.kind() < Self::USER_KIND;
        self.outputs.prefetch(
            &mut self.agenda,
            &mut self.lookahead,
            grants,
            |key, _| key.port(),
            |packet| self.flows.slab.prefetch(packet.route.via.0),
        );
    }

    /// The user's events in the batch that is so many after the one that has just begun.
    #[inline]
    pub(crate) fn upcoming(&self, ahead: usize) -> impl Iterator<Item = E> {
        self.agenda.batch(ahead - 1).filter_map(|(.., event)| {
            if let Event::User(event) = event { Some(*event) } else { None }
        })
    }

    /// The events of the last window.
    pub(crate) fn events(&self) -> usize {
        self.agenda.len()
    }

    /// Takes in a packet from the fabric, and returns whether it is the user's.
    #[inline]
    pub(crate) fn receive(&mut self, delivery: &Delivery) -> bool {
        let route = &delivery.packet.route;
        if route.has(Route::MARKED | Route::NOTIFICATION) {
            let event = if route.has(Route::MARKED) {
                Event::Marked(route.from)
            } else {
                Event::Notified(route.from)
            };
            self.plan_event(delivery.at, delivery.nic.of_kind(1), event);
        }
        !route.has(Route::NOTIFICATION)
    }
}
