//! The nodes of one shard: their NICs and shared memory. They carry messages, and know nothing of MPI.

mod flow;
mod nics;
mod overload;
mod shortcut;

pub(crate) use nics::{Departure, Happening, Nics, Order, Source, Transmission};
pub(crate) use overload::Overload;
