//! The sizes of collectives, from their arguments.

use tracewind_workload::{Call, CollectiveKind, Share};

use super::calls::{Rank, scope};
use super::record::Record;
use crate::error::Parsed;
use crate::mpi::{Across, Action, Handle};

const TYPE_NULL: i64 = 1;

impl Rank {
    /// Returns whether the call is a collective.
    pub(super) fn collective(&mut self, name: &str, record: &Record) -> Parsed<bool> {
        use CollectiveKind::*;
        if let Some((comm, across)) = self.across(name, record)? {
            self.log.call(Action::Across(scope(comm), across.into()));
            return Ok(true);
        }
        let same = |count, datatype| self.types.bytes(count, datatype).map(Share::Same);
        let each = |counts: &[i64], types: &mut dyn Iterator<Item = i64>| {
            let sizes = counts
                .iter()
                .zip(types)
                .map(|(&count, datatype)| self.types.bytes(count, datatype));
            sizes.collect::<Parsed<_>>().map(Share::Each)
        };
        let list = |counts: &[i64], datatype| each(counts, &mut std::iter::repeat(datatype));
        // Sizes come from the side that MPI_IN_PLACE leaves meaningful.
        let (kind, share, root, comm) = match (name, &record.numbers[..], &record.lists[..]) {
            ("Barrier", &[comm], _) => (Barrier, Share::Unknown, 0, comm),
            ("Bcast", &[count, datatype, root, comm], _) => {
                (Broadcast, same(count, datatype)?, root, comm)
            }
            ("Reduce", &[count, datatype, _, root, comm], _) => {
                (Reduce, same(count, datatype)?, root, comm)
            }
            ("Allreduce", &[count, datatype, _, comm], _) => {
                (Allreduce, same(count, datatype)?, 0, comm)
            }
            ("Scan" | "Exscan", &[count, datatype, _, comm], _) => {
                (Scan, same(count, datatype)?, 0, comm)
            }
            (
                "Gather" | "Scatter",
                &[me, count, datatype, root, comm, root_count, root_type],
                _,
            ) => {
                let share =
                    if me == root { same(root_count, root_type) } else { same(count, datatype) };
                (if name == "Gather" { Gather } else { Scatter }, share?, root, comm)
            }
            ("Gatherv", &[me, _, _, _, root, comm, datatype], [counts, _])
            | ("Scatterv", &[me, _, datatype, _, _, root, comm], [counts, _]) => {
                let share = if me == root { list(counts, datatype)? } else { Share::Unknown };
                (if name == "Gatherv" { Gather } else { Scatter }, share, root, comm)
            }
            ("Allgather", &[_, _, count, datatype, comm], _) => {
                (Allgather, same(count, datatype)?, 0, comm)
            }
            ("Alltoall", &[_, _, count, datatype, comm], _) => {
                (Alltoall, same(count, datatype)?, 0, comm)
            }
            ("Allgatherv", &[.., datatype, comm], [counts, _]) => {
                (Allgather, list(counts, datatype)?, 0, comm)
            }
            ("Alltoallv", &[_, send_type, recv_type, comm], [sent, _, received, _]) => {
                let in_place = sent.is_empty() || send_type <= TYPE_NULL;
                (
                    Alltoall,
                    if in_place { list(received, recv_type) } else { list(sent, send_type) }?,
                    0,
                    comm,
                )
            }
            ("Alltoallw", &[_, comm], [sent, _, send_types, received, _, recv_types]) => {
                let (counts, types) =
                    if sent.is_empty() { (received, recv_types) } else { (sent, send_types) };
                (Alltoall, each(counts, &mut types.iter().copied())?, 0, comm)
            }
            ("Reduce_scatter", &[_, datatype, _, comm], [counts]) => {
                (ReduceScatter, list(counts, datatype)?, 0, comm)
            }
            _ => return Ok(false),
        };
        let root = root.try_into().map_err(|_| format!("the root {root} is negative"))?;
        self.log.call(Action::collective(scope(comm), Call::new(kind, share).root(root).into()));
        Ok(true)
    }

    /// One on an inter-communicator. There each side has its own sizes, and nothing is in place.
    fn across(&self, name: &str, record: &Record) -> Parsed<Option<(i64, Across)>> {
        use CollectiveKind::*;
        let (kind, count, datatype, root, comm) = match (name, &record.numbers[..]) {
            ("Barrier", &[comm]) => (Barrier, 0, 0, None, comm),
            ("Bcast", &[count, datatype, root, comm]) => {
                (Broadcast, count, datatype, Some(root), comm)
            }
            ("Reduce", &[count, datatype, _, root, comm]) => {
                (Reduce, count, datatype, Some(root), comm)
            }
            ("Allreduce", &[count, datatype, _, comm]) => (Allreduce, count, datatype, None, comm),
            ("Gather", &[_, count, datatype, root, comm, ..])
            | ("Gatherv", &[_, _, count, datatype, root, comm, _]) => {
                (Gather, count, datatype, Some(root), comm)
            }
            ("Scatter", &[_, count, datatype, root, comm, ..])
            | ("Scatterv", &[.., count, datatype, root, comm]) => {
                (Scatter, count, datatype, Some(root), comm)
            }
            ("Allgatherv", &[_, count, datatype, _, comm]) => {
                (Allgather, count, datatype, None, comm)
            }
            ("Allgather" | "Alltoall", &[count, datatype, _, _, comm]) => {
                (Alltoall, count, datatype, None, comm)
            }
            ("Alltoallv" | "Alltoallw" | "Reduce_scatter", &[.., comm]) if self.is_inter(comm) => {
                return Err(
                    "on an inter-communicator, DUMPI's counts are not those of the remote group"
                        .into(),
                );
            }
            _ => return Ok(None),
        };
        if !self.is_inter(comm) {
            return Ok(None);
        }
        // The root's own group gives a negative root, and counts that mean nothing.
        let (is_idle, root) =
            (root.is_some_and(|root| root < 0), root.and_then(|root| root.try_into().ok()));
        let share =
            if is_idle { Share::Unknown } else { Share::Own(self.types.bytes(count, datatype)?) };
        Ok(Some((comm, Across { kind, root, share })))
    }

    fn is_inter(&self, comm: i64) -> bool {
        self.comms.get(&(comm as Handle)) == Some(&true)
    }
}
