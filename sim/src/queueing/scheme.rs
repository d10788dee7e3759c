//! What a queueing scheme is asked, and the built-in ones.

use strength_reduce::{StrengthReducedU32, StrengthReducedU64};

use super::Queues;
use crate::ids::Address;
use crate::{Machine, Queueing, RouterId};

/// Chooses among the `queueing.queues` queues that each virtual channel has at a port.
pub trait QueueingScheme: Send + Sync {
    /// A number whose remainder by the number of queues is the packet's queue at the link's far end.
    /// It may be asked several times, and has to give the same answer.
    fn queue(&self, crossing: &Crossing) -> u32;
}

/// A packet that is about to cross a link.
pub struct Crossing<'a> {
    pub(super) queues: &'a Queues,
    pub(super) from: Address,
    pub(super) to: Address,
    pub(super) here: RouterId,
    pub(super) next: RouterId,
}

impl Crossing<'_> {
    /// The number of the NIC that sent it.
    #[inline]
    pub fn source(&self) -> u32 {
        self.queues.nodes.number(self.from)
    }

    /// The number of the NIC that it is for.
    #[inline]
    pub fn destination(&self) -> u32 {
        self.queues.nodes.number(self.to)
    }

    /// The first of those NICs' routers.
    #[inline]
    pub fn source_router(&self) -> RouterId {
        self.from.router()
    }

    /// The second.
    #[inline]
    pub fn destination_router(&self) -> RouterId {
        self.to.router()
    }

    /// The router that the link leaves. For a NIC's link it is that NIC's router.
    #[inline]
    pub fn router(&self) -> RouterId {
        self.here
    }

    /// The output that a minimal path takes at the link's far end.
    #[inline]
    pub fn next_port(&self) -> u32 {
        match self.next == self.to.router() {
            true => self.to.port(),
            false => self.queues.routes.direct_port(self.next, self.to),
        }
    }
}

pub(super) struct BuiltIn {
    scheme: Queueing,
    count: u32,
    by_nics: StrengthReducedU64,
    /// The NICs of a Dragonfly group, and by router its group.
    by_group: StrengthReducedU32,
    groups: Vec<u32>,
}

impl BuiltIn {
    pub(super) fn new(scheme: Queueing, count: u32, machine: &Machine) -> Self {
        let wiring = machine.wiring();
        let grouped = machine.routers().filter(|_| scheme == Queueing::H2lq);
        Self {
            scheme,
            count,
            by_nics: StrengthReducedU64::new(machine.nodes.nic_count().into()),
            by_group: StrengthReducedU32::new(wiring.leaves_per_group() * wiring.terminals()),
            groups: grouped.map(|router| wiring.block(router)).collect(),
        }
    }
}

impl QueueingScheme for BuiltIn {
    fn queue(&self, packet: &Crossing) -> u32 {
        let band = |nic| (u64::from(nic) * u64::from(self.count) / self.by_nics) as u32;
        match self.scheme {
            Queueing::Bbq => band(packet.destination()),
            Queueing::Flow2Sl => self.count + band(packet.destination()) - band(packet.source()),
            Queueing::Vftree => packet.source_router().0 + packet.destination_router().0,
            Queueing::Obqa => packet.next_port(),
            Queueing::H2lq => match self.groups[packet.destination_router().index()] {
                group if group == self.groups[packet.router().index()] => {
                    packet.destination() % self.by_group
                }
                group => group,
            },
            Queueing::Single | Queueing::Dbbm | Queueing::VoqNet => packet.destination(),
        }
    }
}
