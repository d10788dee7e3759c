//! What matching sees of a message.

use crate::compact;
use crate::dag::{Op, Workload};
use crate::ids::{CommId, OpId, Rank};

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

    /// Its position in that rank's program, by which a graph's dependencies name it.
    pub fn op(self) -> OpId {
        self.op
    }
}

/// One end of a message. `op` is the sender's or the receiver's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

/// A list of envelopes, each stored as its distance from the one before. All of a trace's are held
/// until it ends, and so they take about four bytes each rather than sixteen.
#[derive(Debug, Default)]
pub(super) struct Envelopes {
    /// Per envelope, a byte with two bits for the width of each field, and then the fields. Coding
    /// them takes no branch, since there is always room for the longest.
    bytes: Vec<u8>,
    used: usize,
    count: usize,
    last: [u32; 4],
}

impl Envelopes {
    const WIDTHS: [usize; 4] = [0, 1, 2, 4];
    const MASKS: [u32; 4] = [0, 0xff, 0xffff, u32::MAX];
    const LONGEST: usize = 17;

    #[inline(always)]
    pub(super) fn push(&mut self, Envelope { from, comm, tag, op }: Envelope) {
        if self.bytes.len() < self.used + Self::LONGEST {
            self.grow();
        }
        let record = &mut self.bytes[self.used..][..Self::LONGEST];
        let (mut classes, mut length) = (0, 1);
        for (last, field) in self.last.iter_mut().zip([from, comm.0, tag, op.0]) {
            let distance = compact::distance(std::mem::replace(last, field), field);
            let class =
                u8::from(distance > 0) + u8::from(distance > 0xff) + u8::from(distance > 0xffff);
            record[length..][..4].copy_from_slice(&distance.to_le_bytes());
            classes = classes >> 2 | class << 6;
            length += Self::WIDTHS[usize::from(class)];
        }
        record[0] = classes;
        self.used += length;
        self.count += 1;
    }

    /// Adds another list. Only its first envelope has to be coded anew.
    pub(super) fn append(&mut self, later: &Self) {
        let Some(first) = later.iter().next() else { return };
        self.push(first);
        let widths =
            (0..4).map(|field| Self::WIDTHS[usize::from(later.bytes[0] >> (2 * field) & 3)]);
        let rest = &later.bytes[1 + widths.sum::<usize>()..later.used];
        self.bytes.truncate(self.used);
        compact::make_room(&mut self.bytes, rest.len() + Self::LONGEST);
        self.bytes.extend_from_slice(rest);
        self.used = self.bytes.len();
        self.bytes.resize(self.used + Self::LONGEST, 0);
        self.count += later.count - 1;
        self.last = later.last;
    }

    #[cold]
    fn grow(&mut self) {
        compact::make_room(&mut self.bytes, Self::LONGEST);
        self.bytes.resize(self.bytes.capacity(), 0);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Envelope> {
        let (mut start, mut fields) = (0, [0; 4]);
        (0..self.count).map(move |_| {
            let record = &self.bytes[start..][..Self::LONGEST];
            let (mut classes, mut length) = (usize::from(record[0]), 1);
            for field in &mut fields {
                let bytes = record[length..].first_chunk().copied().unwrap_or_default();
                let distance = u32::from_le_bytes(bytes) & Self::MASKS[classes & 3];
                *field = compact::at_distance(*field, distance);
                length += Self::WIDTHS[classes & 3];
                classes >>= 2;
            }
            start += length;
            let [from, comm, tag, op] = fields;
            Envelope { from, comm: CommId(comm), tag, op: OpId(op) }
        })
    }
}

/// The ends of the messages to one rank that have no far end yet.
#[derive(Default)]
pub(super) struct Inbox {
    pub(super) sends: Vec<Envelope>,
    pub(super) receives: Vec<Envelope>,
}

/// Makes the two operations each other's far end.
#[inline]
pub(super) fn pair(workload: &mut Workload, send: Request, recv: Request) {
    if let Op::Send { recv: far, .. } = workload.op_mut(send.rank, send.op) {
        *far = recv.op.into();
    }
    if let Op::Recv { from, send: far, .. } = workload.op_mut(recv.rank, recv.op) {
        *from = send.rank;
        *far = send.op;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_list_gives_back_what_was_put_in(fields: Vec<[(u32, u8); 4]>, part in 1..9usize) {
            let envelope = |fields: &[(u32, u8); 4]| {
                let [from, comm, tag, op] = fields.map(|(bits, shift)| bits.unbounded_shr(u32::from(shift) % 40));
                Envelope { from, comm: CommId(comm), tag, op: OpId(op) }
            };
            let mut list = Envelopes::default();
            for chunk in fields.chunks(part) {
                let mut later = Envelopes::default();
                chunk[1..].iter().for_each(|fields| later.push(envelope(fields)));
                list.push(envelope(&chunk[0]));
                list.append(&later);
            }
            prop_assert!(list.iter().eq(fields.iter().map(envelope)));
        }
    }
}
