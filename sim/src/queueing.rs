//! Queueing schemes: which of a port's queues a packet goes to.

use std::sync::Arc;

use strength_reduce::{StrengthReducedU32, StrengthReducedU64};

use crate::ids::Address;
use crate::machine::{Nodes, Routes};
use crate::{Family, Machine, Model, Queueing, RouterId, SetupError};

/// A queue of one deadlock class at one port, with its own credits: a virtual channel.
///
/// Where lanes are per NIC this is the class and that NIC; otherwise it counts a port's lanes from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lane(pub(crate) u32);

/// The bits of a lane that name its NIC.
const NIC_BITS: u32 = 24;

#[derive(Clone)]
pub(crate) struct Queues {
    scheme: Queueing,
    /// Queues per class.
    count: u32,
    routes: Routes,
    nodes: Arc<Nodes>,
    /// The NICs of a Dragonfly group, and by router its group.
    by_group: StrengthReducedU32,
    groups: Arc<[u32]>,
    by_count: StrengthReducedU32,
    by_nics: StrengthReducedU64,
}

impl Queues {
    pub(crate) fn new(machine: &Machine) -> Result<Self, SetupError> {
        let settings = &machine.settings;
        if settings.queueing == Queueing::H2lq
            && !matches!(settings.family, Family::Dragonfly | Family::DragonflyPlus)
        {
            return Err(SetupError::Mismatch(format!(
                "queueing `h2lq` sorts packets by Dragonfly group, and this is a {}; use `bbq` or `dbbm`",
                settings.family
            )));
        }
        let scheme =
            if settings.model == Model::Ideal { Queueing::VoqNet } else { settings.queueing };
        let count =
            if matches!(scheme, Queueing::Single | Queueing::VoqNet) { 1 } else { settings.queues };
        let wiring = machine.wiring();
        Ok(Self {
            scheme,
            count,
            routes: machine.routes().clone(),
            nodes: machine.nodes.clone(),
            by_group: StrengthReducedU32::new(wiring.leaves_per_group() * wiring.terminals()),
            groups: machine
                .routers()
                .filter(|_| scheme == Queueing::H2lq)
                .map(|it| wiring.block(it))
                .collect(),
            by_count: StrengthReducedU32::new(count),
            by_nics: StrengthReducedU64::new(machine.nodes.nic_count().into()),
        })
    }

    /// Queues per class, or `None` if there is one for every NIC.
    pub(crate) fn per_class(&self) -> Option<u32> {
        (self.scheme != Queueing::VoqNet).then_some(self.count)
    }

    /// The first of a virtual channel's lanes.
    #[inline]
    pub(crate) fn first_lane(&self, channel: u8) -> Lane {
        Lane(u32::from(channel) * self.per_class().unwrap_or(1 << NIC_BITS))
    }

    #[inline]
    pub(crate) fn channel_of(&self, lane: Lane) -> u8 {
        match self.scheme {
            Queueing::Single => lane.0 as u8,
            Queueing::VoqNet => (lane.0 >> NIC_BITS) as u8,
            _ => (lane.0 / self.by_count) as u8,
        }
    }

    /// Where lanes are per NIC, that of this one.
    #[inline]
    pub(crate) fn lane_of(&self, nic: Address) -> Lane {
        Lane(self.nodes.number(nic))
    }

    /// The lane of a packet on the link from `here` to `next`. For a NIC's link both are its router.
    #[inline(always)]
    pub(crate) fn lane(
        &self,
        class: u8,
        from: Address,
        to: Address,
        here: RouterId,
        next: impl FnOnce() -> RouterId,
    ) -> Lane {
        if self.scheme == Queueing::Single {
            Lane(class.into())
        } else {
            self.spread(class, from, to, here, next())
        }
    }

    #[inline(never)]
    fn spread(
        &self,
        class: u8,
        from: Address,
        to: Address,
        here: RouterId,
        next: RouterId,
    ) -> Lane {
        let number = |nic| self.nodes.number(nic);
        let band = |nic| (u64::from(number(nic)) * u64::from(self.count) / self.by_nics) as u32;
        let key = match self.scheme {
            Queueing::VoqNet => return Lane(u32::from(class) << NIC_BITS | number(to)),
            Queueing::Bbq => band(to),
            Queueing::Flow2Sl => self.count + band(to) - band(from),
            Queueing::Vftree => from.router().0 + to.router().0,
            Queueing::Obqa if next == to.router() => to.port(),
            Queueing::Obqa => self.routes.direct_port(next, to),
            Queueing::H2lq => match self.groups[to.router().index()] {
                group if group == self.groups[here.index()] => number(to) % self.by_group,
                group => group,
            },
            Queueing::Single | Queueing::Dbbm => number(to),
        };
        Lane(u32::from(class) * self.count + key % self.by_count)
    }
}
