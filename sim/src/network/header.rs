//! What an acknowledged transport writes into its packets. Switches carry it, and read none of it.

use tracewind_workload::Time;

use crate::ids::TrafficClass;

/// A packet's position among those of its connection.
pub(crate) type Sequence = u64;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// That of the connection's data.
    pub(crate) class: TrafficClass,
    pub(crate) content: Content,
}

#[derive(Clone, Copy)]
pub(crate) enum Content {
    Data(Segment),
    Answer(Answer),
}

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) sequence: Sequence,
    pub(crate) sent: Time,
    /// It is to be acknowledged at once.
    pub(crate) asks: bool,
    /// The sender has more for this receiver.
    pub(crate) has_more: bool,
}

/// An acknowledgement, or a report of loss. It echoes the packet that led to it.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub(crate) sequence: Sequence,
    pub(crate) sent: Time,
    pub(crate) entropy: u8,
    pub(crate) marked: bool,
    /// That packet was trimmed, or came after a gap that the receiver does not allow.
    pub(crate) is_negative: bool,
    /// All packets before this one have arrived.
    pub(crate) cumulative: Sequence,
    /// Bit n tells whether packet `end - 1 - n` has.
    pub(crate) end: Sequence,
    pub(crate) bitmap: u64,
    /// The connections that are sending to the receiver.
    pub(crate) senders: u32,
}
