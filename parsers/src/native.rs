//! Tracewind's own format: the DAG as it lies in memory, in variable-length integers.

mod read;
mod write;

pub(crate) use read::read;
use tracewind_workload::{Access, CollectiveKind, SendMode};
pub use write::save;

/// The line ends and the high bit show a transfer that took the file for text.
const MAGIC: &[u8; 8] = b"\x89TWIND\r\n";
/// The second version has one more section, for the contexts of calls, and may name a library. A workload with neither is written in the first.
const PLAIN_VERSION: u8 = 1;
const VERSION: u8 = 2;

pub(crate) fn recognises(head: &[u8]) -> bool {
    head.starts_with(&MAGIC[..6])
}

/// An operation's first byte: its kind in the low four bits, then two flags and a variant.
mod code {
    pub(super) const COMPUTE: u8 = 0;
    pub(super) const FLOPS: u8 = 1;
    pub(super) const SLEEP: u8 = 2;
    pub(super) const UNTIL: u8 = 3;
    pub(super) const SEND: u8 = 4;
    pub(super) const RECV: u8 = 5;
    pub(super) const REMOTE: u8 = 6;
    pub(super) const WATCH: u8 = 7;
    pub(super) const COLLECTIVE: u8 = 8;
    pub(super) const WAIT: u8 = 9;
    pub(super) const KERNEL: u8 = 10;
    pub(super) const KIND: u8 = 15;
    pub(super) const BLOCKING: u8 = 16;
    /// On a duration: it is in nanoseconds rather than picoseconds.
    pub(super) const NANOSECONDS: u8 = 16;
    pub(super) const PARTNER: u8 = 32;
    pub(super) const VARIANT_SHIFT: u8 = 6;
}

/// What follows a rank's operations.
mod form {
    pub(super) const SEQUENCE: u8 = 0;
    pub(super) const GRAPH: u8 = 1;
    pub(super) const GRAPH_WITH_NICS: u8 = 2;
}

// Positions in these lists are part of the format.
const MODES: [SendMode; 4] =
    [SendMode::Standard, SendMode::Synchronous, SendMode::Buffered, SendMode::Unposted];
const ACCESSES: [Access; 4] = [Access::Put, Access::Get, Access::Atomic, Access::ActiveMessage];
const KINDS: [CollectiveKind; 10] = {
    use CollectiveKind::*;
    [
        Barrier,
        Broadcast,
        Reduce,
        Allreduce,
        Gather,
        Scatter,
        Allgather,
        Alltoall,
        ReduceScatter,
        Scan,
    ]
};
