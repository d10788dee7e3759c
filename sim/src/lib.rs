//! Replays workloads on a simulated interconnect, packet by packet.
//!
//! [`Settings`] describe a machine and its policies, a [`Simulation`] replays jobs on it, and a [`Sweep`]
//! loads it with open-loop traffic. This crate does no I/O.

mod congestion;
mod engine;
mod error;
mod events;
mod fabric;
mod graph;
mod ids;
mod latency;
mod machine;
mod network;
mod nic;
mod placement;
pub mod policy;
mod protocol;
mod queueing;
mod random;
mod records;
mod replay;
mod routing;
mod settings;
mod setup;
mod simulation;
mod slab;
mod sweep;
mod topology;
mod transport;

pub use error::{RunError, SetupError};
pub use graph::{
    Adapter, Cable, ForwardingTable, ForwardingTables, Graph, LinkSpec, Switch, SwitchPort,
};
pub use ids::{JobId, NodeId, RouterId};
pub use machine::{Facts, Machine, Parts};
pub use placement::{Placement, PlacementPolicy};
pub use records::*;
pub use routing::{RoutingInfo, routings};
pub use settings::{
    Arbitration, Arrangement, Binding, Congestion, Family, FlowControlKind, GpuFabric, Model,
    Preset, Queueing, Recovery, SettingError, Settings,
};
pub use simulation::{Estimate, Job, Simulation};
pub use sweep::Sweep;
pub use topology::{LinkClass, Shape};
