//! What matching sees of a message.

use crate::{CommId, Op, OpId, Rank, Workload};

/// The wildcard, as a source or a tag.
pub(super) const ANY: u32 = u32::MAX;

/// An operation that was added, to wait for or to refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub(crate) rank: Rank,
    pub(crate) op: OpId,
}

impl Request {
    /// The rank that made it.
    pub fn rank(self) -> Rank {
        self.rank
    }
}

/// One end of a message. `op` is the sender's or the receiver's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    pub(super) from: u32,
    pub(super) comm: CommId,
    pub(super) tag: u32,
    pub(super) op: OpId,
}

impl Envelope {
    pub(super) fn is_wildcard(&self) -> bool {
        self.from == ANY || self.tag == ANY
    }

    pub(super) fn accepts(&self, send: &Self) -> bool {
        self.comm == send.comm
            && [ANY, send.from].contains(&self.from)
            && [ANY, send.tag].contains(&self.tag)
    }

    pub(super) fn channel(&self) -> (u64, CommId) {
        (u64::from(self.from) << 32 | u64::from(self.tag), self.comm)
    }

    pub(super) fn sender(&self) -> Request {
        Request { rank: Rank(self.from), op: self.op }
    }
}

/// Makes the two operations each other's far end.
#[inline]
pub(super) fn pair(workload: &mut Workload, send: Request, recv: Request) {
    if let Op::Send { recv: far, .. } = workload.op_mut(send.rank, send.op) {
        *far = recv.op.into();
    }
    if let Op::Recv { from, send: far, .. } = workload.op_mut(recv.rank, recv.op) {
        (*from, *far) = (send.rank, send.op);
    }
}
