//! The packet-level fabric: ports, credits, switches, and the events between them.
//!
//! Simulated time is cut into windows no longer than the quickest hop, so that nothing a router does
//! can reach another within the window. Each window is then worked through router by router.

mod agenda;
mod arbiter;
mod calendar;
mod fifo;
mod layout;
mod outputs;
mod packet;
mod plan;
mod port;
mod post;
mod routing;
mod series;
mod switch;

pub(crate) use agenda::Agenda;
pub(crate) use arbiter::{URGENT, Waiting};
pub(crate) use calendar::{Calendar, Clock, Key, Window};
pub(crate) use layout::{Home, Layout};
pub(crate) use outputs::{General, Lanes, Lookahead, Outputs};
pub(crate) use packet::{Packet, Route};
pub(crate) use plan::{Channels, Plan};
pub(crate) use port::{Pace, Peer, Port, PortId, Service, Wire};
pub(crate) use post::{Credit, Delivery, Freight, Post};
pub(crate) use routing::{Move, Routing, View};
pub(crate) use series::Series;
pub(crate) use switch::{Crossbars, Switches, Tally};
