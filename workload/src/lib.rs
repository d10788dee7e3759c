//! What a job does, apart from any machine: the message DAG and the ways to build one.
//!
//! This crate does no I/O and knows no trace format and no network.

mod collective;
mod dag;
mod ids;
mod names;
mod units;

pub use collective::{Collective, CollectiveKind, Sizes};
pub use dag::{Access, Edge, Graph, Notes, Op, Partner, Program, SendMode, Workload};
pub use ids::{CollectiveId, CommId, OpId, Rank};
pub use names::UnknownName;
pub use units::{Bandwidth, Bytes, QuantityError, Time};
