//! A message as the transport takes it, and the word that it has left.

use tracewind_workload::{Bytes, Time};

use crate::ids::{Address, Label, NicId, TrafficClass};

/// A message's place in its NIC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Behind the earlier messages of its flow: those from the same sender to the same receiver.
    Flow,
    /// One packet, which goes before data.
    Control,
    /// An acknowledgement, or the answer to a mark. It goes before data.
    Answer,
    /// A packet that is sent again. It goes before data.
    Again,
    /// One packet, behind all earlier ones in its queue.
    Fifo,
}

/// A message, as its sender describes it.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
    pub(crate) label: Label,
    pub(crate) nic: NicId,
    pub(crate) to: Address,
    /// Any number that tells the NIC's receivers apart.
    pub(crate) receiver: u32,
    /// The bytes that have yet to leave.
    pub(crate) left: Bytes,
    /// The rank's position on its node. Senders take turns.
    pub(crate) sender: u16,
    pub(crate) order: Order,
    pub(crate) class: TrafficClass,
    /// For its [`Departure`].
    pub(crate) reports_leaving: bool,
}

/// A message's last packet has been granted the link.
#[derive(Clone, Copy)]
pub(crate) struct Departure {
    pub(crate) label: Label,
    pub(crate) nic: NicId,
    pub(crate) to: Address,
    /// When the last byte will have left.
    pub(crate) at: Time,
    /// The time that the message lost to other messages, per-message work and rate control.
    pub(crate) nic_wait: Time,
    /// The time that its NIC spent meanwhile on packets that were lost.
    pub(crate) recovery: Time,
    /// Whether its sender wants to hear of it.
    pub(crate) is_reported: bool,
}

impl Outgoing {
    /// A packet without data that the transport itself sends.
    pub(super) fn own(nic: NicId, to: Address, class: TrafficClass, order: Order) -> Self {
        Self {
            label: Label::default(),
            nic,
            to,
            receiver: 0,
            left: Bytes(0),
            sender: 0,
            order,
            class,
            reports_leaving: false,
        }
    }

    #[inline(always)]
    pub(super) fn departure(&self, at: Time, nic_wait: Time, recovery: Time) -> Departure {
        let &Self { label, nic, to, reports_leaving, .. } = self;
        Departure { label, nic, to, at, nic_wait, recovery, is_reported: reports_leaving }
    }

    /// Whether it is data, which takes turns and costs the NIC its work for a message.
    #[inline(always)]
    pub(super) fn is_data(&self) -> bool {
        matches!(self.order, Order::Flow | Order::Fifo)
    }
}
