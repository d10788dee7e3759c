//! Mends envelopes that a recorder is known to garble, where the other end shows how.

use ahash::{AHashMap, AHashSet};

use super::envelope::{ANY, Envelope, Inbox, Request};
use crate::dag::{Op, Workload, note};
use crate::ids::Rank;

/// What the recorder may have garbled in this trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// A non-blocking receive from the null process looks like one from any source.
    pub null_sources: bool,
    /// Some sends and receives have tag 0 in place of their own.
    pub tags: bool,
    /// The program may have ended with receives that it posted in vain.
    pub pending_receives: bool,
}

impl Losses {
    /// Mends the envelopes of the messages to one rank, and adds its null receives to `dropped`.
    pub(super) fn repair(
        self,
        workload: &mut Workload,
        to: Rank,
        Inbox { sends, receives }: &mut Inbox,
        dropped: &mut Vec<Request>,
    ) {
        if self.null_sources {
            let before = dropped.len();
            drop_null_receives(workload, to, sends, receives, dropped);
            let what =
                "receives from any source that no send is left for are from the null process";
            note(&mut workload.assumed, what, (dropped.len() - before) as u64);
        }
        if self.tags && !receives.iter().any(Envelope::is_wildcard) {
            let what = "messages whose tag is lost at one end match in order";
            note(&mut workload.assumed, what, forget_tags(sends, receives));
        }
    }
}

/// Of the receives that found no send, drops those that their rank never waits for.
pub(super) fn drop_pending(
    workload: &mut Workload,
    to: Rank,
    unmatched: &mut Vec<Envelope>,
    dropped: &mut Vec<Request>,
) {
    let ops = &workload.programs[to.index()].ops;
    let mut pending: Vec<_> = ops.iter().map(Op::is_request).collect();
    for op in ops {
        if let Op::Wait { first, count, .. } = *op {
            pending[first.index()..][..count as usize].fill(false);
        }
    }
    let before = dropped.len();
    let in_vain = unmatched.extract_if(.., |recv| pending[recv.op.index()]);
    dropped.extend(in_vain.map(|recv| Request { rank: to, op: recv.op }));
    let what = "receives that nobody waits for and nobody sends to";
    note(&mut workload.ignored, what, (dropped.len() - before) as u64);
}

/// Per source and tag, the sends less the receives that name both.
fn surplus(sends: &[Envelope], receives: &[Envelope]) -> AHashMap<(u32, u32), i64> {
    let mut surplus = AHashMap::new();
    let named = receives.iter().filter(|recv| !recv.is_wildcard());
    for (end, change) in sends.iter().map(|send| (send, 1)).chain(named.map(|recv| (recv, -1))) {
        *surplus.entry((end.from, end.tag)).or_default() += change;
    }
    surplus
}

fn drop_null_receives(
    workload: &Workload,
    to: Rank,
    sends: &[Envelope],
    receives: &mut Vec<Envelope>,
    dropped: &mut Vec<Request>,
) {
    let is_doubtful = |recv: &Envelope| recv.from == ANY && workload.op(to, recv.op).is_request();
    let certain = receives.iter().filter(|recv| !is_doubtful(recv)).count();
    if certain == receives.len() {
        return;
    }
    let mut spare_tags = AHashSet::new();
    if sends.len() > certain {
        let spare = surplus(sends, receives).into_iter().filter(|&(_, count)| count > 0);
        spare_tags.extend(spare.map(|((_, tag), _)| tag).chain([ANY]));
    }
    let null = receives.extract_if(.., |recv| is_doubtful(recv) && !spare_tags.contains(&recv.tag));
    dropped.extend(null.map(|recv| Request { rank: to, op: recv.op }));
}

/// Where a source's messages add up in all but not under tag 0, gives tag 0 to all whose own tag
/// does not add up either. Returns how many those are.
fn forget_tags(sends: &mut [Envelope], receives: &mut [Envelope]) -> u64 {
    let mut surplus = surplus(sends, receives);
    surplus.retain(|_, count| *count != 0);
    let mut totals: AHashMap<u32, i64> = AHashMap::new();
    surplus.iter().for_each(|(&(from, _), count)| *totals.entry(from).or_default() += count);
    let is_odd = |from, tag| surplus.contains_key(&(from, tag));
    let is_lost = |end: &&mut Envelope| {
        end.tag != 0 && is_odd(end.from, end.tag) && is_odd(end.from, 0) && totals[&end.from] == 0
    };
    sends.iter_mut().chain(receives).filter(is_lost).map(|end| end.tag = 0).count() as u64
}
