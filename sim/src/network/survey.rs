//! What a routing sees of all its routers between windows.

use tracewind_workload::Time;

use super::Switches;
use crate::RouterId;

/// The routers of one instance of a routing, read-only, at the end of a window.
///
/// An instance has whole groups of a Dragonfly, and whole pods of a fat-tree.
pub struct Survey<'a>(pub(super) &'a Switches);

/// One output's congestion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortState {
    /// As [`View::load`](super::View::load). It is 0 unless the routing [senses](super::Routing::senses).
    pub load: u64,
    /// The packets that wait for it.
    pub waiting: u32,
}

impl Survey<'_> {
    /// The window's end.
    #[inline]
    pub fn now(&self) -> Time {
        self.0.events.end()
    }

    /// `None` if the router is another instance's, or has no such port.
    #[inline]
    pub fn port(&self, router: RouterId, port: u32) -> Option<PortState> {
        let (id, outputs) = (self.0.port(router, port)?, &self.0.outputs);
        let load = if outputs.used.is_empty() { 0 } else { outputs.load(id) };
        Some(PortState { load, waiting: outputs.ports[id.index()].waiting })
    }
}
