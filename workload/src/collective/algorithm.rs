//! The algorithms' names, and the settings that choose among them.

use super::{CollectiveKind, Library};
use crate::dag::Workload;
use crate::names::{UnknownName, named_enum};

named_enum! {
    /// A way to carry out a collective. [`Algorithms::names`] tells which suit each kind.
    pub enum Algorithm as "algorithm" {
        /// A ring whose parts are whole elements.
        AlignedRing = "aligned-ring",
        /// A binary tree.
        Binary = "binary",
        /// A binomial tree, with one child served at a time and the farthest subtree the largest.
        Binomial = "binomial",
        /// Bruck's algorithm.
        Bruck = "bruck",
        /// Recursive halving that starts with the nearest peer.
        Butterfly = "butterfly",
        /// Each member passes the whole vector to the next.
        Chain = "chain",
        /// Every send is posted at once, from the previous member down.
        Descending = "descending",
        /// A signal to the member 1, 2, 4... ahead.
        Dissemination = "dissemination",
        /// Members whose numbers differ in one bit swap their running totals.
        Exchange = "exchange",
        /// A gather at the first member, then a broadcast.
        GatherBroadcast = "gather-broadcast",
        /// Rabenseifner's allreduce, in which surplus members first swap halves with a neighbour.
        HalvingDoubling = "halving-doubling",
        /// Recursive doubling, for which the last members report to the first.
        Hypercube = "hypercube",
        /// A binary tree that keeps the members' order.
        InOrderBinary = "in-order-binary",
        /// A 4-nomial tree.
        Knomial = "knomial",
        /// Within each node, and between one leader of each.
        Leaders = "leaders",
        /// As `leaders`, but the root's node is served by the root and not by its leader.
        LeadersAndRoot = "leaders-and-root",
        /// Straight to or from each peer, all at once; for a scan, a chain.
        Linear = "linear",
        /// The root asks one member after another for its block.
        LinearSync = "linear-sync",
        /// As `linear`, without the empty blocks.
        LinearV = "linear-v",
        /// NCCL's all-to-all: groups of up to eight members send to several other groups at a time.
        NcclGroups = "nccl-groups",
        /// NCCL's rings, one for each channel, in slices.
        NcclRing = "nccl-ring",
        /// NCCL's two binary trees over the nodes, with a chain within each, in slices.
        NcclTree = "nccl-tree",
        /// Pairs of blocks go to the left and the right neighbour in turn.
        NeighborExchange = "neighbor-exchange",
        /// One peer in each round, from the next member up.
        Pairwise = "pairwise",
        /// One peer in each round, with which the member swaps blocks.
        PairwiseXor = "pairwise-xor",
        /// A chain, in segments.
        Pipeline = "pipeline",
        /// A binary tree, in segments.
        PipelinedBinary = "pipelined-binary",
        /// A ring in which long blocks go in pieces of the shortest one's size.
        PipelinedRing = "pipelined-ring",
        /// Recursive halving, then recursive doubling.
        Rabenseifner = "rabenseifner",
        /// Recursive doubling.
        RecursiveDoubling = "recursive-doubling",
        /// Recursive halving.
        RecursiveHalving = "recursive-halving",
        /// A reduction to the first member, then a broadcast.
        ReduceBroadcast = "reduce-broadcast",
        /// Rabenseifner's allreduce, with parts of whole elements.
        ReduceScatterAllgather = "reduce-scatter-allgather",
        /// Recursive halving, then a binomial gather.
        ReduceScatterGather = "reduce-scatter-gather",
        /// A reduction to the first member, then a scatter.
        ReduceThenScatter = "reduce-then-scatter",
        /// A binomial tree, with all children served at once and the nearest subtree the largest.
        ReverseBinomial = "reverse-binomial",
        /// Parts go round a ring.
        Ring = "ring",
        /// A binomial scatter, then an allgather by recursive doubling.
        ScatterDoubling = "scatter-doubling",
        /// A binomial scatter of parts that are rounded up, then a ring allgather.
        ScatterRing = "scatter-ring",
        /// Half the vector goes down each side of a binary tree, and the sides swap.
        SplitBinary = "split-binary",
        /// 32 peers in each round, from the previous member down.
        Throttled = "throttled",
    }
}

impl Algorithm {
    /// Whether it is one of NCCL's.
    pub(super) fn has_channels(self) -> bool {
        matches!(self, Self::NcclGroups | Self::NcclRing | Self::NcclTree)
    }
}

/// A kind of collective's setting, its description, and its algorithms.
struct Choice {
    key: &'static str,
    description: &'static str,
    algorithms: &'static [Algorithm],
}

/// In the order of [`CollectiveKind`].
const CHOICES: [Choice; CollectiveKind::ALL.len()] = {
    use Algorithm::*;
    macro_rules! choice {
        ($kind:literal: $($algorithm:ident),+) => {
            Choice {
                key: concat!("collective.", $kind),
                description: concat!("The algorithm of every ", $kind, "; `auto` follows `mpi.library`."),
                algorithms: &[$($algorithm),+],
            }
        };
    }
    [
        choice!("barrier": Dissemination, RecursiveDoubling, Binomial, Linear, Hypercube, Leaders, NcclRing, NcclTree),
        choice!("broadcast": Binomial, Linear, Ring, ScatterRing, ScatterDoubling, ReverseBinomial,
            Knomial, Binary, SplitBinary, Chain, Pipeline, PipelinedBinary, Leaders, LeadersAndRoot, NcclRing),
        choice!("reduce": Binomial, Linear, Ring, ReduceScatterGather, Binary, InOrderBinary, Chain,
            Pipeline, PipelinedBinary, Leaders, LeadersAndRoot, NcclRing),
        choice!("allreduce": RecursiveDoubling, Rabenseifner, Ring, Binomial, Linear,
            ReduceScatterAllgather, HalvingDoubling, AlignedRing, ReduceBroadcast, Leaders, NcclRing, NcclTree),
        choice!("gather": Binomial, Linear, LinearV, LinearSync),
        choice!("scatter": Binomial, Linear, LinearV),
        choice!("allgather": RecursiveDoubling, Ring, PipelinedRing, Bruck, Linear, NeighborExchange, GatherBroadcast, NcclRing),
        choice!("alltoall": Bruck, Linear, Pairwise, PairwiseXor, Throttled, Descending, NcclGroups),
        choice!("reduce_scatter": RecursiveHalving, Pairwise, Ring, Butterfly, RecursiveDoubling,
            ReduceThenScatter, NcclRing),
        choice!("scan": RecursiveDoubling, Linear, Exchange, Leaders),
    ]
};

const LIBRARY_KEY: &str = "mpi.library";

/// How each collective's algorithm is chosen: by a library's rules, unless its kind has one set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Algorithms {
    /// `None` leaves it to the workload.
    library: Option<Library>,
    overrides: [Option<Algorithm>; CHOICES.len()],
}

impl From<Library> for Algorithms {
    fn from(library: Library) -> Self {
        Self { library: Some(library), overrides: Default::default() }
    }
}

impl Algorithms {
    /// The library whose rules choose, for a workload that names none.
    pub fn library(&self) -> Library {
        self.library.unwrap_or(Library::Mpich)
    }

    /// The same with a workload's own library, unless one is set.
    pub fn for_workload(self, workload: &Workload) -> Self {
        Self { library: self.library.or(workload.library()), ..self }
    }

    /// The settings' keys and descriptions.
    pub fn keys() -> impl Iterator<Item = (&'static str, &'static str)> {
        let library = "Whose rules choose the collectives' algorithms: mpich, cray, openmpi, openmpi-3, nccl or textbook; `auto` is mpich, or nccl for a training trace that used it.";
        let kinds = CHOICES.iter().map(|choice| (choice.key, choice.description));
        [(LIBRARY_KEY, library)].into_iter().chain(kinds)
    }

    /// The algorithms of one kind of collective.
    pub fn names(kind: CollectiveKind) -> impl Iterator<Item = &'static str> {
        CHOICES[kind as usize].algorithms.iter().map(|algorithm| algorithm.name())
    }

    /// Chooses the library, or else an algorithm or `auto` for the collective that has this key.
    pub fn set(&mut self, key: &str, name: &str) -> Result<(), UnknownName> {
        if key == LIBRARY_KEY {
            self.library = if name == "auto" { None } else { Some(name.parse()?) };
            return Ok(());
        }
        let kind = Self::kind(key)?;
        let chosen = CHOICES[kind as usize].algorithms.iter().find(|known| known.name() == name);
        if chosen.is_none() && name != "auto" {
            return Err(UnknownName::new("algorithm", name, Self::names(kind).chain(["auto"])));
        }
        self.overrides[kind as usize] = chosen.copied();
        Ok(())
    }

    /// The value of the setting that has this key.
    pub fn get(&self, key: &str) -> Result<&'static str, UnknownName> {
        if key == LIBRARY_KEY {
            return Ok(self.library.map_or("auto", Library::name));
        }
        Ok(self.overridden(Self::kind(key)?).map_or("auto", Algorithm::name))
    }

    pub(super) fn overridden(&self, kind: CollectiveKind) -> Option<Algorithm> {
        self.overrides[kind as usize]
    }

    fn kind(key: &str) -> Result<CollectiveKind, UnknownName> {
        key.trim_start_matches("collective.").parse()
    }
}
