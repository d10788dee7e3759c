//! MPICH's choices, from `maint/tuning/coll/{ch4,mpir}/generic.json` of release 4.0.
//!
//! Operations are taken to be built in and commutative, and buffers not to be in place.

use super::Algorithm::*;
use super::{ANY, CollectiveKind, Condition, Fallback, KIB, Table, table};

pub(super) const TABLES: &[Table] = &[
    table!(Barrier if Nonblocking => Dissemination),
    table!(Barrier if SharedNodes => Leaders),
    table!(Barrier => Dissemination),
    table!(Broadcast if Nonblocking & SharedNodes => Leaders),
    table! { Broadcast if Nonblocking & PowerOfTwo, by Total;
        8 => [(ANY, Binomial)];
        ANY => [(12 * KIB, Binomial), (512 * KIB, ScatterDoubling), (ANY, ScatterRing)];
    },
    table! { Broadcast if Nonblocking, by Total;
        8 => [(ANY, Binomial)];
        ANY => [(12 * KIB, Binomial), (ANY, ScatterRing)];
    },
    table! { Broadcast if SharedNodes, by Total;
        8 => [(ANY, Leaders)];
        ANY => [(12 * KIB, Leaders)];
    },
    table! { Broadcast if SharedNodes & PowerOfTwo, by Total; ANY => [(512 * KIB, LeadersAndRoot)]; },
    table! { Broadcast if PowerOfTwo, by Total;
        8 => [(ANY, Binomial)];
        ANY => [(12 * KIB + 1, Binomial), (512 * KIB + 1, ScatterDoubling), (ANY, ScatterRing)];
    },
    table! { Broadcast, by Total;
        8 => [(ANY, Binomial)];
        ANY => [(12 * KIB + 1, Binomial), (ANY, ScatterRing)];
    },
    table!(Reduce if Nonblocking & SharedNodes => LeadersAndRoot),
    table! { Reduce if SharedNodes, by Total; ANY => [(2 * KIB + 1, LeadersAndRoot), (ANY, Leaders)]; },
    table! { Reduce, by Total; ANY => [(2 * KIB + 1, Binomial), (ANY, ReduceScatterGather)]; },
    table! { Allreduce if Nonblocking, by Total;
        ANY => [(2 * KIB + 1, RecursiveDoubling), (ANY, ReduceScatterAllgather)];
    },
    table!(Allreduce if SeveralSharedNodes => Leaders),
    table! { Allreduce, by Total; ANY => [(9, RecursiveDoubling), (ANY, ReduceScatterAllgather)]; },
    table!(Gather if Varying => LinearV),
    table!(Gather => Binomial),
    table!(Scatter if Varying => LinearV),
    table!(Scatter => Binomial),
    table! { Allgather if Uneven & PowerOfTwo, by Total;
        ANY => [(512 * KIB, RecursiveDoubling), (ANY, PipelinedRing)];
    },
    table! { Allgather if Uneven, by Total; ANY => [(80 * KIB, Bruck), (ANY, PipelinedRing)]; },
    table! { Allgather if PowerOfTwo, by Total; ANY => [(512 * KIB, RecursiveDoubling), (ANY, Ring)]; },
    table! { Allgather, by Total; ANY => [(80 * KIB, Bruck), (ANY, Ring)]; },
    table!(Alltoall if Varying => Throttled),
    // The file says "fewer than 8" here, and the library reads that as "at most 8".
    table! { Alltoall if Nonblocking, by Block;
        9 => [];
        ANY => [(2 * KIB + 1, Bruck)];
    },
    table! { Alltoall, by Block;
        9 => [(32 * KIB + 1, Throttled), (ANY, PairwiseXor)];
        ANY => [(257, Bruck), (32 * KIB + 1, Throttled), (ANY, PairwiseXor)];
    },
    table! { ReduceScatter, by Total; ANY => [(512 * KIB, RecursiveHalving), (ANY, Pairwise)]; },
    table!(Scan if ConsecutiveNodes => Leaders),
    table!(Scan => Exchange),
];

pub(super) const FALLBACKS: &[Fallback] = {
    use {CollectiveKind::*, Condition::*};
    &[
        (Reduce, ReduceScatterGather, FewerElementsThanPowerOfTwo, Binomial),
        (Allreduce, ReduceScatterAllgather, FewerElementsThanPowerOfTwo, RecursiveDoubling),
        (Alltoall, PairwiseXor, NoPowerOfTwo, Pairwise),
    ]
};
