//! The CPU time that a message costs each of its ends.

use tracewind_workload::{Awaited, Bytes, SendMode, Time};

use crate::Settings;

/// The part that does not depend on the size.
#[derive(Clone, Copy, Default)]
pub(super) struct Overheads {
    pub(super) between_nodes: Time,
    pub(super) within_node: Time,
}

impl Overheads {
    pub(super) fn new(settings: &Settings) -> Self {
        let within_node = settings.memory_overhead.unwrap_or(settings.overhead);
        Self { between_nodes: settings.overhead, within_node }
    }

    #[inline(always)]
    pub(super) fn of_receiving(self, awaited: Awaited) -> Time {
        if awaited == Awaited::ReceiveWithinNode { self.within_node } else { self.between_nodes }
    }
}

/// What its size adds to a send.
#[inline(always)]
pub(super) fn eager_cost(settings: &Settings, bytes: Bytes, mode: SendMode) -> Time {
    match settings.eager_cost.of(bytes) {
        copy if copy > Time::ZERO && settings.is_eager(bytes, mode) => copy,
        _ => Time::ZERO,
    }
}
