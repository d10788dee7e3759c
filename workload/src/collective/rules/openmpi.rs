//! Open MPI's choices, from `coll_tuned_decision_fixed.c` of release 4.1.
//!
//! Operations are taken to be commutative. Those rules ask for no segments, so that the library's pipeline
//! is a plain chain, and its segmented ring a plain ring.

use super::Algorithm::*;
use super::{ANY, CollectiveKind, Condition, Fallback, KIB, MIB, Table, table};

pub(super) const TABLES: &[Table] = &[
    // Non-blocking collectives belong to `libnbc`. These are the nearest to its algorithms.
    table!(Barrier if Nonblocking => Dissemination),
    table! { Broadcast if Nonblocking, by Total;
        5 => [(ANY, Linear)];
        ANY => [(ANY, ReverseBinomial)];
    },
    table! { Reduce if Nonblocking, by Total;
        3 => [(ANY, Binomial)];
        ANY => [(ANY, ReduceScatterGather)];
    },
    table! { Allreduce if Nonblocking, by Total;
        4 => [(ANY, Binomial)];
        ANY => [(64 * KIB, Binomial), (ANY, HalvingDoubling)];
    },
    table!(Gather if Nonblocking => Linear),
    table!(Scatter if Nonblocking => Linear),
    table!(Allgather if Nonblocking & Varying => Ring),
    table!(Allgather if Nonblocking => Linear),
    table!(Alltoall if Nonblocking => Linear),
    table!(ReduceScatter if Nonblocking => ReduceThenScatter),
    // Blocking ones.
    table! { Barrier, by Total;
        4 => [(ANY, Hypercube)];
        8 => [(ANY, Linear)];
        64 => [(ANY, Hypercube)];
        256 => [(ANY, Dissemination)];
        512 => [(ANY, Binomial)];
        1024 => [(ANY, Dissemination)];
        4096 => [(ANY, Binomial)];
        ANY => [(ANY, Dissemination)];
    },
    table! { Broadcast, by Total;
        4 => [(32, Chain), (256, Binary), (512, Chain), (KIB, Knomial), (32 * KIB, Linear),
            (128 * KIB, Binary), (256 * KIB, Chain), (512 * KIB, Linear), (MIB, ReverseBinomial),
            (ANY, Binary)];
        8 => [(64, Binary), (128, ReverseBinomial), (2 * KIB, Binary), (8 * KIB, ReverseBinomial),
            (MIB, Linear), (ANY, Chain)];
        16 => [(8, Knomial), (64, Binary), (4 * KIB, Knomial), (16 * KIB, Binary),
            (32 * KIB, ReverseBinomial), (ANY, Linear)];
        32 => [(4 * KIB, Knomial), (MIB, ReverseBinomial), (ANY, ScatterDoubling)];
        64 => [(2 * KIB, ReverseBinomial), (ANY, Knomial)];
        128 => [(ANY, Knomial)];
        256 => [(2, ReverseBinomial), (16 * KIB, Binary), (32 * KIB, Linear), (64 * KIB, Binary),
            (ANY, Knomial)];
        1024 => [(16 * KIB, Knomial), (32 * KIB, SplitBinary), (ANY, Knomial)];
        2048 => [(512 * KIB, Knomial), (ANY, ScatterDoubling)];
        4096 => [(256 * KIB, Knomial), (ANY, ScatterDoubling)];
        ANY => [(8 * KIB, Knomial), (16 * KIB, Binary), (256 * KIB, Knomial),
            (ANY, ScatterDoubling)];
    },
    table! { Reduce, by Total;
        4 => [(8, Linear), (16, Binary), (32, Chain), (256 * KIB, Linear), (ANY, Chain)];
        8 => [(4 * KIB, Binary), (64 * KIB, Chain), (256 * KIB, Binomial), (512 * KIB, Linear),
            (MIB, Binomial), (ANY, Linear)];
        16 => [(8 * KIB, Binary), (ANY, Binomial)];
        32 => [(4 * KIB, Binary), (ANY, Binomial)];
        256 => [(ANY, Binomial)];
        512 => [(8 * KIB, Binomial), (16 * KIB, InOrderBinary), (ANY, Binomial)];
        2048 => [(ANY, Binomial)];
        4096 => [(512, Binomial), (KIB, InOrderBinary), (8 * KIB, Binomial),
            (16 * KIB, InOrderBinary), (ANY, Binomial)];
        ANY => [(16, Binomial), (32, InOrderBinary), (KIB, Binomial), (2 * KIB, InOrderBinary),
            (8 * KIB, Binomial), (16 * KIB, InOrderBinary), (ANY, Binomial)];
    },
    table! { Allreduce, by Total;
        4 => [(8, AlignedRing), (4 * KIB, RecursiveDoubling), (8 * KIB, AlignedRing),
            (16 * KIB, RecursiveDoubling), (256 * KIB, AlignedRing), (ANY, HalvingDoubling)];
        8 => [(16, AlignedRing), (8 * KIB, RecursiveDoubling), (ANY, HalvingDoubling)];
        16 => [(8 * KIB, RecursiveDoubling), (ANY, HalvingDoubling)];
        32 => [(64, AlignedRing), (4 * KIB, RecursiveDoubling), (ANY, HalvingDoubling)];
        64 => [(128, AlignedRing), (ANY, HalvingDoubling)];
        128 => [(256 * KIB, RecursiveDoubling), (ANY, HalvingDoubling)];
        256 => [(128 * KIB, ReduceBroadcast), (256 * KIB, RecursiveDoubling),
            (ANY, HalvingDoubling)];
        512 => [(4 * KIB, ReduceBroadcast), (ANY, HalvingDoubling)];
        2048 => [(2 * KIB, ReduceBroadcast), (16 * KIB, RecursiveDoubling), (ANY, HalvingDoubling)];
        4096 => [(2 * KIB, ReduceBroadcast), (4 * KIB, AlignedRing), (16 * KIB, RecursiveDoubling),
            (ANY, HalvingDoubling)];
        ANY => [(2 * KIB, ReduceBroadcast), (16 * KIB, AlignedRing), (32 * KIB, RecursiveDoubling),
            (ANY, HalvingDoubling)];
    },
    table!(Gather if Varying => LinearV),
    table! { Gather, by Block;
        4 => [(2, LinearSync), (4, Linear), (32 * KIB, Binomial), (64 * KIB, Linear),
            (128 * KIB, Binomial), (ANY, LinearSync)];
        8 => [(KIB, Binomial), (8 * KIB, Linear), (32 * KIB, Binomial), (256 * KIB, Linear),
            (ANY, LinearSync)];
        256 => [(ANY, Binomial)];
        512 => [(2 * KIB, Binomial), (8 * KIB, Linear), (ANY, Binomial)];
        ANY => [(ANY, Binomial)];
    },
    table!(Scatter if Varying => LinearV),
    table! { Scatter, by Block;
        4 => [(ANY, Linear)];
        8 => [(2 * KIB, Binomial), (4 * KIB, Linear), (8 * KIB, Binomial), (ANY, Linear)];
        32 => [(16 * KIB, Binomial), (ANY, Linear)];
        64 => [(512, Binomial), (8 * KIB, Linear), (16 * KIB, Binomial), (ANY, Linear)];
        ANY => [(512, Binomial), (ANY, Linear)];
    },
    table! { Allgather if Varying, by Block;
        3 => [(ANY, Ring)];
        8 => [(256, GatherBroadcast), (4 * KIB, NeighborExchange), (8 * KIB, Ring),
            (16 * KIB, NeighborExchange), (256 * KIB, Bruck), (ANY, NeighborExchange)];
        16 => [(KIB, GatherBroadcast), (ANY, Bruck)];
        32 => [(128, GatherBroadcast), (256 * KIB, Bruck), (ANY, Ring)];
        64 => [(256, GatherBroadcast), (8 * KIB, Bruck), (ANY, Ring)];
        128 => [(256, GatherBroadcast), (4 * KIB, Bruck), (ANY, Ring)];
        256 => [(KIB, Bruck), (64 * KIB, NeighborExchange), (ANY, Ring)];
        512 => [(KIB, Bruck), (ANY, Ring)];
        1024 => [(512, Bruck), (KIB, GatherBroadcast), (4 * KIB, Bruck), (MIB, NeighborExchange),
            (ANY, Ring)];
        ANY => [(4 * KIB, Bruck), (ANY, NeighborExchange)];
    },
    table! { Allgather, by Block;
        3 => [(ANY, Ring)];
        32 => [(ANY, RecursiveDoubling)];
        64 => [(KIB, RecursiveDoubling), (64 * KIB, NeighborExchange), (ANY, Ring)];
        128 => [(512, RecursiveDoubling), (64 * KIB, NeighborExchange), (ANY, Ring)];
        256 => [(512, RecursiveDoubling), (128 * KIB, NeighborExchange), (512 * KIB, Ring),
            (MIB, NeighborExchange), (ANY, Ring)];
        512 => [(32, RecursiveDoubling), (128, Bruck), (KIB, RecursiveDoubling),
            (128 * KIB, NeighborExchange), (512 * KIB, Ring), (MIB, NeighborExchange), (ANY, Ring)];
        1024 => [(64, RecursiveDoubling), (256, Bruck), (2 * KIB, RecursiveDoubling),
            (ANY, NeighborExchange)];
        2048 => [(4, RecursiveDoubling), (8, Bruck), (16, RecursiveDoubling), (32, Bruck),
            (256, RecursiveDoubling), (512, Bruck), (4 * KIB, RecursiveDoubling),
            (ANY, NeighborExchange)];
        4096 => [(32, Bruck), (128, RecursiveDoubling), (512, Bruck), (4 * KIB, RecursiveDoubling),
            (ANY, NeighborExchange)];
        ANY => [(2, RecursiveDoubling), (8, Bruck), (16, RecursiveDoubling), (512, Bruck),
            (4 * KIB, RecursiveDoubling), (ANY, NeighborExchange)];
    },
    table! { Alltoall if Varying, by Block;
        4 => [(ANY, Pairwise)];
        64 => [(ANY, Linear)];
        128 => [(ANY, Pairwise)];
        256 => [(ANY, Linear)];
        1024 => [(ANY, Pairwise)];
        ANY => [(ANY, Linear)];
    },
    table! { Alltoall, by Block;
        3 => [(32 * KIB, Pairwise), (256 * KIB, Descending), (ANY, Pairwise)];
        8 => [(512 * KIB, Descending), (MIB, Pairwise), (ANY, Descending)];
        16 => [(ANY, Descending)];
        32 => [(4, Descending), (512, Bruck), (ANY, Descending)];
        64 => [(512, Bruck), (ANY, Descending)];
        256 => [(KIB, Bruck), (256 * KIB, Descending), (ANY, Pairwise)];
        512 => [(KIB, Bruck), (32 * KIB, Descending), (ANY, Pairwise)];
        1024 => [(512, Bruck), (256 * KIB, Descending), (ANY, Pairwise)];
        2048 => [(512, Bruck), (ANY, Descending)];
        4096 => [(KIB, Bruck), (ANY, Descending)];
        ANY => [(2 * KIB, Bruck), (ANY, Descending)];
    },
    table! { ReduceScatter if Varying, by Total;
        4 => [(64 * KIB, Ring), (128 * KIB, Butterfly), (ANY, Ring)];
        8 => [(8, ReduceThenScatter), (256 * KIB, RecursiveHalving), (ANY, Ring)];
        32 => [(256 * KIB, RecursiveHalving), (ANY, Ring)];
        64 => [(64, ReduceThenScatter), (2 * KIB, RecursiveHalving), (512 * KIB, Butterfly),
            (ANY, Ring)];
        128 => [(256, ReduceThenScatter), (512, RecursiveHalving), (2 * KIB, Butterfly),
            (4 * KIB, RecursiveHalving), (ANY, Butterfly)];
        256 => [(256, ReduceThenScatter), (512, RecursiveHalving), (ANY, Butterfly)];
        512 => [(256, ReduceThenScatter), (KIB, RecursiveHalving), (ANY, Butterfly)];
        1024 => [(512, ReduceThenScatter), (2 * KIB, RecursiveHalving), (8 * KIB, Butterfly),
            (16 * KIB, RecursiveHalving), (ANY, Butterfly)];
        2048 => [(512, ReduceThenScatter), (4 * KIB, RecursiveHalving), (16 * KIB, Butterfly),
            (32 * KIB, RecursiveHalving), (ANY, Butterfly)];
        4096 => [(512, ReduceThenScatter), (4 * KIB, RecursiveHalving), (ANY, Butterfly)];
        ANY => [(KIB, ReduceThenScatter), (8 * KIB, RecursiveHalving), (ANY, Butterfly)];
    },
    table! { ReduceScatter, by Block;
        4 => [(4, RecursiveDoubling), (8, Butterfly), (16, RecursiveHalving), (128, Butterfly),
            (256, RecursiveHalving), (4 * KIB, Butterfly), (8 * KIB, RecursiveHalving),
            (128 * KIB, Butterfly), (ANY, ReduceThenScatter)];
        8 => [(8, RecursiveHalving), (32, RecursiveDoubling), (256, Butterfly),
            (8 * KIB, RecursiveHalving), (16 * KIB, Butterfly), (MIB, RecursiveHalving),
            (ANY, ReduceThenScatter)];
        16 => [(4, ReduceThenScatter), (32, RecursiveHalving), (128, Butterfly),
            (512 * KIB, RecursiveHalving), (4 * MIB, ReduceThenScatter), (ANY, Butterfly)];
        32 => [(32, ReduceThenScatter), (512 * KIB, RecursiveHalving), (2 * MIB, ReduceThenScatter),
            (4 * MIB, RecursiveHalving), (ANY, Butterfly)];
        ANY => [(4, RecursiveHalving), (16, ReduceThenScatter), (64 * KIB, Butterfly),
            (256 * KIB, ReduceThenScatter), (ANY, Butterfly)];
    },
    table!(Scan => Linear),
];

pub(super) const FALLBACKS: &[Fallback] = {
    use {CollectiveKind::*, Condition::*};
    &[
        (Reduce, ReduceScatterGather, FewerElementsThanPowerOfTwo, Binomial),
        (Allreduce, AlignedRing, FewerElements, RecursiveDoubling),
        (Allreduce, HalvingDoubling, FewerElementsThanPowerOfTwo, Linear),
        (Allgather, RecursiveDoubling, NoPowerOfTwo, Bruck),
        (Allgather, NeighborExchange, OddMembers, Ring),
    ]
};
