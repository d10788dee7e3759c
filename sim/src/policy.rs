//! Your own routing, queueing scheme or congestion control.
//!
//! Implement [`Routing`], [`QueueingScheme`], or one of [`Control`], [`Pacing`] and [`Admission`]. Name it in a [`Policies`] value, and install that. Every
//! [`Settings`](crate::Settings) then takes the name. [`check`] runs the tests that the built-in routings pass.

pub(crate) mod conformance;
mod guard;
mod registry;
mod routers;
mod setting;

pub use conformance::{Violation, check};
pub use registry::{InstallError, Policies, congestion_policies, queueing_schemes};
pub(crate) use registry::{Named, OwnRouting, installed};
pub use routers::{Link, Routers};
pub use setting::Setting;

pub use crate::congestion::{Admission, Control, Feedback, HeldMessage, Marking, Pacing, Path};
pub use crate::ids::Address;
pub use crate::network::{Channels, Move, PortState, Route, Routing, Spread, Survey, View};
pub use crate::queueing::{Crossing, QueueingScheme};
pub use crate::topology::{Dragonfly, GroupId, Hop};
