//! Routing by a subnet manager's forwarding tables, on one virtual lane.

use std::sync::Arc;

use crate::machine::{Forwarding, Nodes};
use crate::policy::{Channels, Move, Route, Routing, Spread, View};

pub(super) struct ByTable {
    pub(super) tables: Arc<Forwarding>,
    pub(super) nodes: Arc<Nodes>,
}

impl Routing for ByTable {
    fn channels(&self) -> Channels {
        Channels { local: 1, global: 1 }
    }

    fn hop_bound(&self) -> u32 {
        self.tables.longest
    }

    fn senses(&self) -> bool {
        false
    }

    fn spread(&self) -> Spread {
        Spread::OnePath
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        Move {
            port: self.tables.port(view.router(), self.nodes.number(route.destination_nic())),
            class: 0,
        }
    }
}
