//! Congestion control on whole messages: which of a node's may enter the network.

use tracewind_workload::{Bytes, Time};

use crate::NodeId;
use crate::protocol::ParkedId;

/// A message that waits to be admitted. Handshakes, answers and messages within a node never do.
#[derive(Debug)]
#[non_exhaustive]
pub struct HeldMessage {
    /// Its sender's position among the ranks of the node, below `node.ranks`.
    pub rank: u32,
    /// The node that it is for.
    pub to: NodeId,
    /// Its size.
    pub bytes: Bytes,
    pub(crate) id: ParkedId,
}

/// The admission control of one node.
pub trait Admission: Send {
    /// If a server issues the messages, what handing one over takes. Its rank then goes on. Otherwise it waits.
    fn handoff(&self) -> Option<Time> {
        None
    }

    /// Takes a message to keep until it may go.
    fn request(&mut self, message: HeldMessage);

    /// One of a rank's messages has completed at its far end.
    fn completed(&mut self, rank: u32);

    /// The next message that may go. After each request and completion it is asked until there is none.
    /// If the node has no message in flight, one that waits has to go.
    fn admit(&mut self) -> Option<HeldMessage>;
}
