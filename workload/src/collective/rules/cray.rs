//! Where HPE Cray MPICH 8.1 departs from MPICH, by the defaults of the variables that `intro_mpi` lists.
//!
//! Its source is closed, so these are the nearest of our algorithms.

use super::Algorithm::*;
use super::{ANY, KIB, Table, table};

pub(super) const TABLES: &[Table] = &[
    // MPICH_BCAST_ONLY_TREE, with radixes of 4 between nodes and within them.
    table!(Broadcast if Blocking & SeveralSharedNodes => Leaders),
    table!(Broadcast if Blocking => Knomial),
    // MPICH_ALLREDUCE_MAX_SMP_SIZE. The limit for recursive doubling is that of MPICH 3.
    table! { Allreduce if Blocking & SeveralSharedNodes, by Total; ANY => [(256 * KIB, Leaders)]; },
    table! { Allreduce if Blocking, by Total;
        ANY => [(2 * KIB + 1, RecursiveDoubling), (ANY, ReduceScatterAllgather)];
    },
    // MPICH_ALLGATHER_VSHORT_MSG.
    table! { Allgather if Blocking, by Block;
        513 => [(8 * KIB + 1, GatherBroadcast), (ANY, Ring)];
        ANY => [(16 * KIB + 1, GatherBroadcast), (ANY, Ring)];
    },
    table!(Alltoall if Varying => Throttled),
    // MPICH_ALLTOALL_SHORT_MSG.
    table! { Alltoall if Blocking, by Block;
        1025 => [(513, Bruck)];
        65_537 => [(257, Bruck)];
        131_073 => [(129, Bruck), (257, Throttled)];
        ANY => [(65, Bruck), (257, Throttled)];
    },
];
