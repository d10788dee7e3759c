//! Recovers a collective's sizes from the totals sent and received, which is all that OTF2 keeps.

use tracewind_workload::{Builder, Bytes, Call, CollectiveKind, Share};

use crate::mpi::creation;

/// One member's record of a collective.
pub(super) struct Part {
    pub(super) operation: u8,
    pub(super) members: u64,
    pub(super) member: u32,
    pub(super) root: u32,
    pub(super) sent: u64,
    pub(super) received: u64,
    pub(super) counts_per_member: bool,
}

impl Part {
    /// `None` for the freeing of a handle, and for operations that are unknown.
    pub(super) fn call(&self, job: &mut Builder) -> Option<Call> {
        use CollectiveKind::*;
        let Self { members, member, root, sent, received, .. } = *self;
        let own = |bytes| Share::Own(Bytes(bytes));
        // The root's totals differ between tracers; those of the others are plain.
        let leaf = |bytes| if member == root { Share::Unknown } else { own(bytes) };
        // A vector has one size, so one member's word is enough.
        let vector = |speaker: u32, bytes| {
            if member == speaker { Share::Same(Bytes(bytes)) } else { Share::Unknown }
        };
        let beside_root = u32::from(root == 0);
        let (kind, share) = match self.operation {
            0 => (Barrier, Share::Unknown),
            1 => (Broadcast, vector(beside_root, received)),
            2 | 3 => (Gather, leaf(sent)),
            4 | 5 => (Scatter, leaf(received)),
            6 | 7 => (Allgather, own(self.single(sent, members, job))),
            8 => (Alltoall, own(self.single(sent, members, job))),
            9 | 10 => {
                job.assume("an alltoallv's total is spread evenly over the peers", 1);
                (Alltoall, own(sent.div_ceil(members)))
            }
            11 => (Allreduce, vector(0, self.single(sent, members, job))),
            12 => (Reduce, vector(beside_root, sent)),
            13 | 16 => (ReduceScatter, own(self.single(received, members, job))),
            14 | 15 if !self.counts_per_member => (Scan, vector(0, sent)),
            // Member 0 sends to all, or to all others.
            14 => (Scan, vector(0, sent / (members - u64::from(received == 0)).max(1))),
            15 => (Scan, vector(0, sent / (members - 1).max(1))),
            17 | 21 => return Some(creation()),
            _ => return None,
        };
        Some(
            Call::new(kind, share)
                .root(root)
                .varying(matches!(self.operation, 3 | 5 | 7 | 9 | 10 | 13)),
        )
    }

    /// One block of `total`. In place, Score-P counts one member less, and does not say so.
    fn single(&self, total: u64, members: u64, job: &mut Builder) -> u64 {
        if !self.counts_per_member {
            job.assume(
                "the tracer has no name: a collective's size is taken for that of one block",
                1,
            );
            return total;
        }
        let fits = |unit| {
            [members, members - 1]
                .into_iter()
                .find(|&count| count > 0 && total.is_multiple_of(count * unit))
        };
        let count = fits(4).or(fits(1)).unwrap_or(members);
        job.assume("a collective's total fits a call in place", (count != members).into());
        total / count
    }
}
