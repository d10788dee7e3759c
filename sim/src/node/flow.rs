//! Flows: the messages from one rank to one destination, which leave in order and are cut into packets as they do.

use std::collections::VecDeque;

use ahash::AHashMap;
use tracewind_workload::{Bytes, Time};

use super::Source;
use super::shortcut::Shortcut;
use crate::ids::Address;
use crate::slab::Slab;

/// A message that has not wholly left.
#[derive(Clone, Copy, Default)]
pub(super) struct Sending {
    pub(super) label: u32,
    /// When its packets count as born, if that is not when they leave. Such a message's departure is not reported.
    pub(super) born: Option<u32>,
    pub(super) left: Bytes,
    pub(super) begun: bool,
    /// The NIC's work before the message was issued, and on the message itself.
    pub(super) work: Time,
    /// The time that rate control held it back.
    pub(super) paced: Time,
}

/// Only a flow's next packet waits for the port. Its successor then joins the end of the rank's line,
/// which is how a rank's destinations take turns.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Flow {
    pub(super) key: u64,
    pub(super) source: Source,
    pub(super) sender: u32,
    pub(super) to: Address,
    pub(super) shortcut: Option<Shortcut>,
    pub(super) message: Sending,
    pub(super) later: VecDeque<Sending>,
}

#[derive(Default)]
pub(super) struct Flows {
    pub(super) slab: Slab<Flow>,
    open: AHashMap<u64, u32>,
}

impl Flows {
    /// The flow with this key, and whether it is new and has to be filled in.
    #[inline]
    pub(super) fn find(&mut self, key: u64) -> (u32, bool) {
        let mut new = false;
        let id = *self.open.entry(key).or_insert_with(|| {
            new = true;
            self.slab.reuse()
        });
        (id, new)
    }

    #[inline]
    pub(super) fn close(&mut self, id: u32) {
        self.open.remove(&self.slab[id].key);
        self.slab.release(id);
    }
}
