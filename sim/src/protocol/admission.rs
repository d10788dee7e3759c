//! Keeps each node's admission control, and notices one that would hold its messages for ever.

use ahash::AHashMap;
use tracewind_workload::Time;

use super::ParkedId;
use crate::NodeId;
use crate::congestion::{Admission, HeldMessage, Maker, Mechanism};

pub(super) struct Gate {
    policy: Box<dyn Admission>,
    held: u32,
    in_flight: u32,
}

pub(super) struct Gates {
    make: Maker<dyn Admission>,
    /// What handing a message to a proxy takes, if there is one.
    pub(super) handoff: Option<Time>,
    nodes: AHashMap<NodeId, Gate>,
}

impl Gates {
    pub(super) fn new(mechanism: Mechanism) -> Option<Self> {
        let Mechanism::Admission(make) = mechanism else { return None };
        Some(Self { handoff: make().handoff(), make, nodes: AHashMap::new() })
    }

    pub(super) fn of(&mut self, node: NodeId) -> &mut Gate {
        self.nodes.entry(node).or_insert_with(|| Gate {
            policy: (self.make)(),
            held: 0,
            in_flight: 0,
        })
    }
}

impl Gate {
    pub(super) fn request(&mut self, message: HeldMessage) {
        self.held += 1;
        self.policy.request(message);
    }

    /// A message of the rank in this position has completed at its far end.
    pub(super) fn release(&mut self, slot: u16) {
        self.in_flight -= 1;
        self.policy.completed(slot.into());
    }

    /// The next message that may go. Call it until there is none after each request and release.
    pub(super) fn admit(&mut self) -> Option<ParkedId> {
        let message = self.policy.admit()?;
        self.held -= 1;
        self.in_flight += 1;
        Some(message.id)
    }

    /// Whether messages wait, and the policy may never be asked again.
    pub(super) fn is_stuck(&self) -> bool {
        self.held > 0 && self.in_flight == 0
    }
}
