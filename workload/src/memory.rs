//! Work that is too large for the memory that there is.

use byte_unit::{Byte, UnitType};

use crate::units::Bytes;

/// Work that was refused before it began, since it would not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it needs about {} of memory, and only {} can be used", rounded(*.needed), rounded(*.available))]
pub struct OutOfMemory {
    /// What the work would take.
    pub needed: Bytes,
    /// What there is.
    pub available: Bytes,
}

impl OutOfMemory {
    /// Refuses work that needs more than is available.
    pub fn check(needed: Bytes, available: Bytes) -> Result<(), Self> {
        if needed > available { Err(Self { needed, available }) } else { Ok(()) }
    }
}

fn rounded(size: Bytes) -> String {
    format!("{:.1}", Byte::from_u64(size.0).get_appropriate_unit(UnitType::Binary))
}
