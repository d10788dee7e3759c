//! Queueing schemes: which of a port's queues a packet goes to.

mod scheme;

use std::sync::Arc;

use strength_reduce::StrengthReducedU32;

use scheme::BuiltIn;
pub use scheme::{Crossing, QueueingScheme};

use crate::ids::Address;
use crate::machine::{Nodes, Routes};
use crate::policy::{Named, installed};
use crate::{Family, Machine, Model, Queueing, RouterId, SetupError};

/// A queue of one deadlock class at one port, with its own credits: a virtual channel.
///
/// Where lanes are per NIC this is the class and that NIC; otherwise it counts a port's lanes from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lane(pub(crate) u32);

/// The bits of a lane that name its NIC.
const NIC_BITS: u32 = 24;

/// How many queues a class has.
#[derive(Clone, Copy, PartialEq)]
enum Division {
    One,
    /// Those among which a scheme chooses.
    Several,
    PerNic,
}

#[derive(Clone)]
pub(crate) struct Queues {
    division: Division,
    scheme: Arc<dyn QueueingScheme>,
    /// Queues per class.
    count: u32,
    routes: Routes,
    nodes: Arc<Nodes>,
    by_count: StrengthReducedU32,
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
        let division = match settings.queueing.built_in() {
            _ if settings.model == Model::Ideal => Division::PerNic,
            Some(Queueing::VoqNet) => Division::PerNic,
            Some(Queueing::Single) => Division::One,
            _ => Division::Several,
        };
        let count = if division == Division::Several { settings.queues } else { 1 };
        let scheme = match settings.queueing {
            Named::BuiltIn(scheme) => Arc::new(BuiltIn::new(scheme, count, machine)),
            Named::Installed(name) => {
                installed().build_scheme(name, machine).map_err(SetupError::Mismatch)?
            }
        };
        Ok(Self {
            division,
            scheme,
            count,
            routes: machine.routes().clone(),
            nodes: machine.nodes.clone(),
            by_count: StrengthReducedU32::new(count),
        })
    }

    /// Queues per class, or `None` if there is one for every NIC.
    pub(crate) fn per_class(&self) -> Option<u32> {
        (self.division != Division::PerNic).then_some(self.count)
    }

    /// The first of a virtual channel's lanes.
    #[inline]
    pub(crate) fn first_lane(&self, channel: u8) -> Lane {
        Lane(u32::from(channel) * self.per_class().unwrap_or(1 << NIC_BITS))
    }

    #[inline]
    pub(crate) fn channel_of(&self, lane: Lane) -> u8 {
        match self.division {
            Division::One => lane.0 as u8,
            Division::PerNic => (lane.0 >> NIC_BITS) as u8,
            Division::Several => (lane.0 / self.by_count) as u8,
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
        if self.division == Division::One {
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
        if self.division == Division::PerNic {
            return Lane(u32::from(class) << NIC_BITS | self.nodes.number(to));
        }
        let key = self.scheme.queue(&Crossing { queues: self, from, to, here, next });
        Lane(u32::from(class) * self.count + key % self.by_count)
    }
}
