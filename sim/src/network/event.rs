//! What can happen at a router and its nodes.

use tracewind_workload::id;

use super::{PacketId, PortId};
use crate::ids::{Address, AnswerId, ConnectionId, NicId, TimerId, TransferId};
use crate::queueing::Lane;

/// The kinds of a router's events, in the order in which those of one instant happen.
pub(super) mod kind {
    pub(crate) const CREDIT: u8 = 0;
    pub(crate) const IDLE: u8 = 1;
    pub(crate) const RETRY: u8 = 2;
    pub(crate) const ADVANCE: u8 = 3;
    pub(crate) const ARRIVAL: u8 = 4;
}

id! {
    /// A credit's position among those that are due in the open window.
    pub(crate) CreditId
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// A packet's first byte reaches the port that the key names.
    Arrival(PacketId),
    Credit(CreditId),
    /// An output falls idle.
    Idle(PortId),
    /// The input that an idle output waits for is free.
    Retry(PortId),
    /// A packet has left the head of this FIFO of the port that the key names.
    Advance(Lane),
}

const _: () = assert!(size_of::<Event>() == 8);

/// An event that the network keeps for the layers above it.
#[derive(Clone, Copy)]
pub(crate) enum NodeEvent {
    /// A credit reaches a NIC.
    Credit(CreditId),
    /// Rate control lets a transfer go on.
    Paced(TransferId),
    /// A NIC's link falls idle.
    Idle(NicId),
    /// A marked packet from there reaches the NIC that the key names.
    Marked(Address),
    /// Likewise a notification.
    Notified(Address),
    /// A connection's pace lets it go on.
    Resume(ConnectionId),
    /// A packet of a connection may have gone unanswered for too long.
    Timeout(ConnectionId),
    /// A packet has come that is to be answered.
    Answer(AnswerId),
    /// An answer has come.
    Answered(AnswerId),
    /// A message is handed to its NIC.
    Submit(TransferId),
    Timer(TimerId),
}

impl NodeEvent {
    /// At one instant, a NIC's events with a lower step happen first.
    #[inline(always)]
    pub(super) fn step(self) -> u8 {
        match self {
            Self::Credit(_) | Self::Paced(_) | Self::Resume(_) => 0,
            Self::Idle(_)
            | Self::Marked(_)
            | Self::Notified(_)
            | Self::Answer(_)
            | Self::Answered(_) => 1,
            Self::Submit(_) | Self::Timer(_) | Self::Timeout(_) => 2,
        }
    }
}
