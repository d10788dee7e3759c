//! The best known algorithms, by size alone.

use super::Algorithm::*;
use super::{ANY, KIB, Table, table};

pub(super) const TABLES: &[Table] = &[
    table!(Barrier => Dissemination),
    table!(Broadcast => Binomial),
    table!(Reduce => Binomial),
    table! { Allreduce, by Total; ANY => [(2 * KIB + 1, RecursiveDoubling), (ANY, Rabenseifner)]; },
    table!(Gather => Binomial),
    table!(Scatter => Binomial),
    table! { Allgather, by Total; ANY => [(512 * KIB + 1, RecursiveDoubling), (ANY, Ring)]; },
    table!(Alltoall if Uneven => Linear),
    table! { Alltoall, by Block;
        8 => [(ANY, Linear)];
        ANY => [(257, Bruck), (ANY, Linear)];
    },
    table! { ReduceScatter, by Total; ANY => [(512 * KIB + 1, RecursiveHalving), (ANY, Pairwise)]; },
    table!(Scan => RecursiveDoubling),
];
