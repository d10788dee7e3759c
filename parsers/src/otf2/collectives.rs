//! Recovers a collective's sizes from the totals sent and received, which is all that OTF2 keeps.

use ahash::{AHashMap, AHashSet};
use tracewind_workload::{Builder, Bytes, Call, CollectiveKind, Share};

use super::definitions::Tracer;
use crate::mpi::{Across, creation};
use crate::options::InPlace;

/// OTF2's collective operations, in the order of their numbers: the kind, and whether it is a v-form.
const OPERATIONS: [(CollectiveKind, bool); 17] = {
    use CollectiveKind::*;
    [
        (Barrier, false),
        (Broadcast, false),
        (Gather, false),
        (Gather, true),
        (Scatter, false),
        (Scatter, true),
        (Allgather, false),
        (Allgather, true),
        (Alltoall, false),
        (Alltoall, true),
        (Alltoall, true),
        (Allreduce, false),
        (Reduce, false),
        (ReduceScatter, true),
        (Scan, false),
        (Scan, false),
        (ReduceScatter, false),
    ]
};
const EXSCAN: u8 = 15;
/// Below so many bytes, it hardly matters whether a block was in place.
const SMALL: u64 = 256;
/// The operations that make a communicator or a window, without and with memory.
const CREATIONS: [u8; 2] = [17, 21];

/// One member's record of a collective.
pub(super) struct Part {
    pub(super) operation: u8,
    /// Of an inter-communicator, those of the remote group.
    pub(super) members: u64,
    pub(super) member: u32,
    pub(super) root: Option<u32>,
    pub(super) sent: u64,
    pub(super) received: u64,
}

pub(super) fn kind_of(operation: u8) -> Option<CollectiveKind> {
    OPERATIONS.get(usize::from(operation)).map(|&(kind, _)| kind)
}

/// Whether it is an alltoallv or an alltoallw.
pub(super) fn has_size_for_each_peer(operation: u8) -> bool {
    OPERATIONS.get(usize::from(operation)) == Some(&(CollectiveKind::Alltoall, true))
}

impl Part {
    /// The total that holds a block for each member, if the collective has one.
    fn total(&self) -> Option<u64> {
        use CollectiveKind::*;
        match OPERATIONS.get(usize::from(self.operation))? {
            (Allgather, true) => Some(self.sent),
            (Allgather | Allreduce | ReduceScatter, _) | (Alltoall, false) => Some(self.received),
            _ => None,
        }
    }

    /// The block of a rooted collective, away from the root, whose totals differ between tracers.
    fn leaf(&self) -> Option<u64> {
        self.root.filter(|&root| root != self.member).map(|_| self.sent.max(self.received))
    }

    /// Whether Score-P's totals show a count of 0, which every member then sees.
    pub(super) fn is_empty(&self) -> bool {
        use CollectiveKind::*;
        let operation = OPERATIONS.get(usize::from(self.operation));
        (self.sent, self.received) == (0, 0)
            && self.members > 1
            && matches!(operation, Some((kind, false)) if !matches!(kind, Barrier | Gather | Scatter))
    }

    /// `None` for the freeing of a handle, and for operations that are unknown. `block` gives the block in a total.
    pub(super) fn call(
        &self,
        tracer: Tracer,
        job: &mut Builder,
        block: impl FnOnce(u64, &mut Builder) -> u64,
    ) -> Option<Call> {
        use CollectiveKind::*;
        let Some(&(kind, varying)) = OPERATIONS.get(usize::from(self.operation)) else {
            return CREATIONS.contains(&self.operation).then(creation);
        };
        let Self { members, member, sent, received, .. } = *self;
        let (own, same) = (|bytes| Share::Own(Bytes(bytes)), |bytes| Share::Same(Bytes(bytes)));
        // Where all have one size, one member's word is enough.
        let speaker = match (kind, self.root) {
            (Broadcast, Some(root)) if tracer == Tracer::Converter => root,
            (_, root) => u32::from(root == Some(0)),
        };
        let share = match (kind, self.total()) {
            (Barrier, _) => Share::Unknown,
            // EZTrace has the sum of all blocks on the other side, at every member.
            (Gather, _) if tracer == Tracer::EzTrace => {
                self.leaf().map_or(Share::Unknown, |_| own(sent))
            }
            (Scatter, _) if tracer == Tracer::EzTrace => {
                self.leaf().map_or(Share::Unknown, |_| own(received))
            }
            (ReduceScatter, Some(total)) if tracer == Tracer::EzTrace && varying => {
                job.assume(
                    "EZTrace records only the whole of a reduce-scatter, which is cut evenly",
                    1,
                );
                own(total / members)
            }
            (Gather | Scatter, _) => self.leaf().map_or(Share::Unknown, own),
            (Alltoall, None) => {
                job.assume(
                    "an alltoallv's total is spread over the peers, by what each receives",
                    1,
                );
                Share::Totals { sent: Bytes(sent), received: Bytes(received) }
            }
            (_, Some(total)) if varying => own(block(total, job)),
            _ if member != speaker => Share::Unknown,
            // EZTrace leaves one side of some collectives empty.
            (_, Some(total)) => {
                same(block(if tracer == Tracer::EzTrace { sent.max(total) } else { total }, job))
            }
            (Scan, _) if tracer == Tracer::EzTrace => same(sent),
            // Member 0 sends to all, or to all others.
            (Scan, _) => {
                same(sent / (members - u64::from(received == 0 || self.operation == EXSCAN)).max(1))
            }
            (Broadcast, _) => same(received),
            _ => same(sent),
        };
        Some(Call::new(kind, share).root(self.root.unwrap_or(0)).varying(varying))
    }

    /// The same between the groups of an inter-communicator, where nothing is in place.
    pub(super) fn across(&self) -> Across {
        let bytes = match (self.root, self.total()) {
            (Some(_), _) => self.sent.max(self.received),
            (None, Some(_)) if kind_of(self.operation) == Some(CollectiveKind::ReduceScatter) => {
                self.received / self.members
            }
            (None, _) => self.sent.div_ceil(self.members),
        };
        let kind = kind_of(self.operation).unwrap_or(CollectiveKind::Barrier);
        Across { kind, root: self.root, share: Share::Own(Bytes(bytes)) }
    }

    /// The blocks that a total may hold if the call was not in place, and if it was.
    fn readings(&self, total: u64) -> [Option<u64>; 2] {
        let fitting = |unit| {
            [self.members, self.members - 1].map(|count| {
                (count > 0 && total.is_multiple_of(count * unit)).then(|| total / count)
            })
        };
        // Nearly every type is a multiple of four bytes.
        Some(fitting(4)).filter(|readings| *readings != [None, None]).unwrap_or_else(|| fitting(1))
    }

    /// Whether its total fits both readings.
    pub(super) fn is_doubtful(&self) -> bool {
        self.total().is_some_and(|total| total > 0 && !self.readings(total).contains(&None))
    }

    /// One block of `total`. In place, Score-P counts one member less, and does not say so.
    /// A doubtful total comes with `evidence`, unless a setting decides.
    pub(super) fn block(
        &self,
        total: u64,
        in_place: InPlace,
        evidence: Option<&Evidence>,
        job: &mut Builder,
    ) -> u64 {
        let (plain, short, evidence) = match (self.readings(total), in_place, evidence) {
            ([Some(plain), Some(short)], _, Some(evidence)) => (plain, short, evidence),
            ([_, Some(short)], InPlace::Always, _) => return short,
            ([None, Some(short)], InPlace::Auto, _) => {
                // Blocks of single bytes could have the same total.
                let is_open = total.is_multiple_of(self.members) && short >= SMALL;
                job.assume(&guess(true), is_open.into());
                return short;
            }
            _ => return total / self.members,
        };
        match [plain, short].map(|block| evidence.blocks.contains(&block)) {
            [true, false] => return plain,
            [false, true] => return short,
            _ => {}
        }
        let is_in_place = match evidence.habits.get(&self.operation) {
            Some(&[plainly, in_place]) if plainly != in_place => in_place,
            // Programs like round sizes.
            _ => plain >= SMALL && roughness(short) < roughness(plain),
        };
        job.assume(&guess(is_in_place), 1);
        if is_in_place { short } else { plain }
    }
}

fn guess(is_in_place: bool) -> String {
    let (taken, other) = if is_in_place { ("", "never") } else { ("not ", "always") };
    format!(
        "a collective whose total fits both is taken as {taken}in place; `trace.otf2_in_place={other}` gives the other size"
    )
}

/// What is left of a number without its factors of 2 and 5.
fn roughness(number: u64) -> u64 {
    let mut rest = number >> number.trailing_zeros();
    while rest.is_multiple_of(5) {
        rest /= 5;
    }
    rest
}

/// What those of a rank's collectives that have only one reading tell of the others.
#[derive(Default)]
pub(super) struct Evidence {
    blocks: AHashSet<u64>,
    /// By operation, whether it was ever called not in place, and in place.
    habits: AHashMap<u8, [bool; 2]>,
}

impl Evidence {
    pub(super) fn add(&mut self, part: &Part) {
        let is_roots_broadcast = kind_of(part.operation) == Some(CollectiveKind::Broadcast);
        let is_roots_reduction = kind_of(part.operation) == Some(CollectiveKind::Reduce);
        let of_root =
            is_roots_broadcast.then_some(part.received).or(is_roots_reduction.then_some(part.sent));
        self.blocks.extend(part.leaf().or(of_root));
        let Some(total) = part.total().filter(|_| part.members > 1) else { return };
        if let readings @ ([Some(block), None] | [None, Some(block)]) = part.readings(total) {
            self.blocks.insert(block);
            self.habits.entry(part.operation).or_default()[usize::from(readings[0].is_none())] =
                true;
        }
    }
}
