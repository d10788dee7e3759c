//! The port graph that every topology compiles to: routers, their ports, and the link that leaves each.

use tracewind_workload::{Bandwidth, Time};

use crate::topology::Wiring;
use crate::{LinkClass, RouterId, Settings};

/// What many links have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LinkKind {
    pub(crate) class: LinkClass,
    pub(crate) bandwidth: Bandwidth,
    pub(crate) latency: Time,
    /// Whether it runs below the rate of its class.
    pub(crate) slow: bool,
}

/// A port of a router.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RouterPort {
    pub(crate) router: RouterId,
    pub(crate) port: u32,
}

/// One direction of a link that leaves a router.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    /// `None` for a NIC.
    pub(crate) far: Option<RouterPort>,
    pub(crate) kind: &'a LinkKind,
}

/// What a port is joined to. Kinds are positions in the graph's list.
#[derive(Clone, Copy)]
enum Socket {
    Unused,
    Nic { kind: u8 },
    Router { kind: u8, port: u16, router: RouterId },
}

pub(crate) struct PortGraph {
    /// Per router, where its ports begin, and at last their number.
    first_ports: Vec<u32>,
    sockets: Vec<Socket>,
    /// Each class at its own rate, and then slow.
    kinds: Vec<LinkKind>,
    /// The kinds that some link has.
    used: Vec<bool>,
}

impl PortGraph {
    pub(super) fn new(wiring: &dyn Wiring, settings: &Settings) -> Self {
        let kind = |class, slow| {
            let rate = settings.bandwidth(class).bytes_per_second();
            let rate = if slow { rate * settings.slow_rate } else { rate };
            LinkKind {
                class,
                bandwidth: Bandwidth::from_bytes_per_second(rate),
                latency: settings.latency(class),
                slow,
            }
        };
        let kinds = [false, true]
            .into_iter()
            .flat_map(|slow| LinkClass::ALL.iter().map(move |&class| kind(class, slow)));
        let kinds: Vec<_> = kinds.collect();
        let mut graph = Self {
            first_ports: vec![0],
            sockets: Vec::new(),
            used: vec![false; kinds.len()],
            kinds,
        };
        for router in (0..wiring.routers()).map(RouterId) {
            let nics = if router.0 < wiring.leaves() { wiring.terminals() } else { 0 };
            graph.sockets.extend((0..nics).map(|_| Socket::Nic { kind: LinkClass::Node as u8 }));
            graph.sockets.extend((nics..wiring.ports(router)).map(|port| {
                match wiring.far_end(router, port) {
                    Some(far) => Socket::Router {
                        kind: far.class as u8,
                        port: far.port as u16,
                        router: far.router,
                    },
                    None => Socket::Unused,
                }
            }));
            graph.first_ports.push(graph.sockets.len() as u32);
        }
        for socket in &graph.sockets {
            if let Socket::Nic { kind } | Socket::Router { kind, .. } = *socket {
                graph.used[usize::from(kind)] = true;
            }
        }
        graph
    }

    /// Makes the link that leaves a port slow.
    pub(super) fn slow_down(&mut self, RouterPort { router, port }: RouterPort) {
        let place = (self.first_ports[router.index()] + port) as usize;
        if let Socket::Router { kind, .. } = &mut self.sockets[place] {
            *kind = self.kinds[usize::from(*kind)].class as u8 + LinkClass::ALL.len() as u8;
            self.used[usize::from(*kind)] = true;
        }
    }

    pub(crate) fn routers(&self) -> impl Iterator<Item = RouterId> + use<> {
        (0..self.first_ports.len() as u32 - 1).map(RouterId)
    }

    pub(crate) fn ports(&self, router: RouterId) -> u32 {
        self.first_ports[router.index() + 1] - self.first_ports[router.index()]
    }

    /// The most ports on one router.
    pub(crate) fn radix(&self) -> u32 {
        self.routers().map(|router| self.ports(router)).max().unwrap_or(0)
    }

    /// The link that leaves `port`, unless that is unused.
    #[inline]
    pub(crate) fn link(&self, router: RouterId, port: u32) -> Option<Link<'_>> {
        let (kind, far) = match self.sockets[(self.first_ports[router.index()] + port) as usize] {
            Socket::Unused => return None,
            Socket::Nic { kind } => (kind, None),
            Socket::Router { kind, port, router } => {
                (kind, Some(RouterPort { router, port: port.into() }))
            }
        };
        Some(Link { far, kind: &self.kinds[usize::from(kind)] })
    }

    /// The kinds of link that the machine has.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &LinkKind> {
        self.kinds.iter().zip(&self.used).filter_map(|(kind, &used)| used.then_some(kind))
    }

    /// Both ends of each cable from a router to another.
    pub(crate) fn cables_of(&self, router: RouterId) -> impl Iterator<Item = [RouterPort; 2]> {
        (0..self.ports(router)).filter_map(move |port| {
            Some([RouterPort { router, port }, self.link(router, port)?.far?])
        })
    }

    /// Every cable between routers, once.
    pub(crate) fn cables(&self) -> impl Iterator<Item = [RouterPort; 2]> {
        self.routers()
            .flat_map(|router| self.cables_of(router))
            .filter(|[near, far]| near.router < far.router)
    }
}
