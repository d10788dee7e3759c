//! Congestion control: what holds a sender back before credits do.

mod admission;
mod ecn;

pub(crate) use admission::Admission;
pub(crate) use ecn::{Marker, Rates};
