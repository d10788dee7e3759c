//! What a send says, and what a receive asks for.

use super::envelope::ANY;
use crate::dag::SendMode;
use crate::ids::{CommId, Rank};
use crate::units::Bytes;

/// What a send says: `Message::to(Rank(3), Bytes(64)).tag(7)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub(super) to: Rank,
    pub(super) bytes: Bytes,
    pub(super) tag: u32,
    pub(super) comm: CommId,
    pub(super) mode: SendMode,
}

impl Message {
    /// A standard send with tag 0 in the world. `to` is a rank of the job in any communicator.
    pub fn to(to: Rank, bytes: Bytes) -> Self {
        Self { to, bytes, tag: 0, comm: CommId::WORLD, mode: SendMode::Standard }
    }

    /// The same with another tag, below `u32::MAX`.
    pub fn tag(self, tag: u32) -> Self {
        Self { tag, ..self }
    }

    /// The same in another communicator.
    pub fn comm(self, comm: CommId) -> Self {
        Self { comm, ..self }
    }

    /// The same in another mode.
    pub fn mode(self, mode: SendMode) -> Self {
        Self { mode, ..self }
    }
}

/// Which messages a receive accepts: `Selector::from(Rank(2)).tag(7)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    pub(super) from: u32,
    pub(super) tag: u32,
    pub(super) comm: CommId,
}

/// Those from this rank of the job, with tag 0 in the world.
impl From<Rank> for Selector {
    fn from(from: Rank) -> Self {
        // A rank that looks like the wildcard must stay a rank, and be refused as one.
        Self { from: from.0.min(ANY - 1), ..Self::ANY_SOURCE }
    }
}

impl Selector {
    /// Those from any rank, with tag 0 in the world.
    pub const ANY_SOURCE: Self = Self { from: ANY, tag: 0, comm: CommId::WORLD };

    /// The same with another tag, below `u32::MAX`.
    pub fn tag(self, tag: u32) -> Self {
        Self { tag, ..self }
    }

    /// The same with any tag.
    pub fn any_tag(self) -> Self {
        self.tag(ANY)
    }

    /// The same in another communicator.
    pub fn comm(self, comm: CommId) -> Self {
        Self { comm, ..self }
    }
}
