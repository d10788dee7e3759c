//! What a job does, apart from any machine: the message DAG and the ways to build one.
//!
//! This crate does no I/O and knows no trace format and no network.

mod builder;
mod call_table;
mod collective;
mod compact;
mod context;
mod dag;
mod error;
mod free_run;
mod generator;
mod graph;
#[doc(hidden)]
pub mod hints;
mod ids;
mod interpreter;
#[doc(hidden)]
pub mod leb128;
mod memory;
mod names;
mod origin;
mod pattern;
mod phase;
mod restore;
mod retain;
mod scaling;
mod spec;
mod stall;
mod summary;
mod units;
mod validate;
mod window;

pub use builder::{
    Builder, Call, GraphBuilder, Losses, Message, RankBuilder, Request, Selector, Share,
};
pub use call_table::{CallId, CallName, CallTable, CallTotals};
pub use collective::{
    Algorithm, AlgorithmUse, Algorithms, Channels, Collective, CollectiveKind, Copies, Hardware,
    Library, Round, Rounds, Schedules, Sends, Sizes, StepCosts, Transfer, Work,
};
pub use context::{Context, ContextId, Contexts};
pub use dag::{Access, Notes, Op, Partner, Program, SendMode, Workload};
pub use error::BuildError;
pub use generator::{generate, generate_within, generators};
pub use graph::{Edge, Graph};
pub use ids::{CollectiveId, CommId, OpId, Rank};
pub use interpreter::{Awaited, Instant, Instants, Process, Runtime, Started, WaitAll};
pub use memory::OutOfMemory;
pub use names::UnknownName;
pub use origin::Origin;
pub use pattern::{Geometry, Pattern};
pub use phase::PhaseError;
pub use restore::{Preamble, Restorer};
pub use scaling::ScaleError;
pub use spec::GeneratorError;
pub use stall::Stall;
pub use summary::{ComputeBalance, SizeClass, Summary, Traffic};
pub use units::{Bandwidth, Bytes, QuantityError, Time};
pub use window::{Window, WindowError};
