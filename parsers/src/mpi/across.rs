//! Inter-communicators. Each is replayed as one communicator of its two groups, one after the other.

use std::ops::Range;

use tracewind_workload::{Builder, Bytes, Call, CollectiveKind, Share};

/// Where the two groups lie, as one member sees them.
#[derive(Clone, Copy)]
pub(crate) struct Sides {
    /// The members of the first group, and of both.
    first: u32,
    pub(crate) all: u32,
    is_first: bool,
}

impl Sides {
    pub(crate) fn new(first: u32, all: u32, member: u32) -> Self {
        Self { first, all, is_first: member < first }
    }

    pub(crate) fn remote(self) -> Range<u32> {
        if self.is_first { self.first..self.all } else { 0..self.first }
    }

    pub(crate) fn local(self) -> Range<u32> {
        Self { is_first: !self.is_first, ..self }.remote()
    }
}

/// One member's part in a collective between the two groups.
#[derive(Clone, Debug)]
pub(crate) struct Across {
    pub(crate) kind: CollectiveKind,
    /// Its number in the remote group. The root's own group does not name it.
    pub(crate) root: Option<u32>,
    /// The member's own block or vector, or for an all-to-all what it sends to each remote member.
    pub(crate) share: Share,
}

impl Across {
    /// The collective of both groups that moves the same data, or else the nearest to it.
    pub(super) fn call(&self, sides: Sides, job: &mut Builder) -> Call {
        use CollectiveKind::*;
        let own = if let Share::Same(own) | Share::Own(own) = self.share { own } else { Bytes(0) };
        let call = match self.kind {
            Barrier => Call::barrier(),
            Gather | Scatter => {
                Call::new(self.kind, Share::Own(self.root.map_or(Bytes(0), |_| own))).varying(true)
            }
            Allgather | Alltoall => {
                let mut sizes = vec![Bytes(0); sides.all as usize];
                for (nth, member) in sides.remote().enumerate() {
                    sizes[member as usize] = match &self.share {
                        Share::Each(each) => each.get(nth).copied().unwrap_or_default(),
                        _ => own,
                    };
                }
                Call::new(Alltoall, Share::Each(sizes))
            }
            kind => {
                job.assume(
                    "a broadcast or reduction between two groups runs among both together",
                    1,
                );
                let share = match kind {
                    ReduceScatter => Share::Own(own),
                    Broadcast | Reduce if self.root.is_none() => Share::Unknown,
                    _ => Share::Same(own),
                };
                Call::new(kind, share)
            }
        };
        match self.root {
            Some(root) => call.root(root.saturating_add(sides.remote().start)),
            None => call,
        }
    }
}
