//! The HyperX's routings.

mod dimension_order;
mod weighted;

pub(super) use dimension_order::{clos_ad, dor, ugal, valiant};
pub(super) use weighted::{dimwar, omniwar};
