//! NCCL's choices. What it has no collective for, PyTorch makes of sends and receives.

use super::Algorithm::*;
use super::{ANY, Table, table};

pub(super) const TABLES: &[Table] = &[
    table!(Barrier if TreeIsQuicker => NcclTree),
    table!(Barrier => NcclRing),
    table!(Broadcast => NcclRing),
    table!(Reduce => NcclRing),
    table!(Allreduce if TreeIsQuicker => NcclTree),
    table!(Allreduce => NcclRing),
    table!(Gather => LinearV),
    table!(Scatter => LinearV),
    // PyTorch makes an uneven one of broadcasts along the rings, which load each link as the mean block would.
    table!(Allgather => NcclRing),
    table!(Alltoall => NcclGroups),
    table!(ReduceScatter => NcclRing),
    table!(Scan => Exchange),
];
