//! The steps that each algorithm takes.

use super::data::{Cut, Data};
use super::nodes::Nodes;
use super::phase::{Butterfly, Content, Direct, Flow, Holding, Order, Phase, Survivors, Tree};
use super::pieces::Pieces;
use super::shape::Shape;
use super::{Algorithm, Algorithms, CollectiveKind, Library};

/// The peers that MPICH's throttled all-to-all has at a time.
const THROTTLE: u32 = 32;
/// A pipeline's segments have this size, unless that makes more than `MOST_SEGMENTS`.
const SEGMENT: u128 = 32 << 10;
const MOST_SEGMENTS: u128 = 1 << 16;

/// One phase in one group of members, or in the same way on several nodes.
#[derive(Clone, Debug)]
pub(super) struct Step {
    /// That of the collective which it is directly part of.
    pub(super) kind: CollectiveKind,
    pub(super) phase: Phase,
    pub(super) group: Group,
    pub(super) count: u32,
    /// The member of the group that the phase calls 0.
    pub(super) root: u32,
    pub(super) data: Data,
    /// Whether empty blocks are left out.
    pub(super) sparse: bool,
    /// The number that its first round has in the collective.
    pub(super) first_round: u32,
    /// For a ring whose parts are pieces of the members' blocks.
    pub(super) pieces: Option<Pieces>,
}

impl Step {
    /// The rounds of a member, as the phase numbers it.
    #[inline]
    pub(super) fn rounds(&self, member: u32) -> u32 {
        self.phase.rounds(if self.pieces.is_some() { self.data.parts } else { self.count }, member)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Group {
    All,
    Leaders,
    Node(u32),
    /// Each node that has as many members as the step, but for this one.
    Nodes {
        except: Option<u32>,
    },
}

/// A collective among some group: a call of the program, or one that an algorithm makes.
#[derive(Clone)]
pub(super) struct Task<'a> {
    pub(super) shape: Shape<'a>,
    pub(super) group: Group,
    pub(super) root: u32,
}

/// The algorithm that carries out `task`, and its steps.
pub(super) fn plan(task: &Task, algorithms: &Algorithms) -> (Algorithm, Vec<Step>) {
    let mut planner = Planner { algorithms, steps: Vec::new(), rounds: 0 };
    let overridden = algorithms.overridden(task.shape.kind);
    let algorithm = overridden.and_then(|algorithm| task.shape.suited(algorithm));
    let algorithm = algorithm.unwrap_or_else(|| algorithms.library().choose(&task.shape));
    planner.run(task, algorithm);
    (algorithm, planner.steps)
}

struct Planner<'a> {
    algorithms: &'a Algorithms,
    steps: Vec<Step>,
    rounds: u32,
}

impl Planner<'_> {
    /// A collective within another follows the library's rules, whatever is set for the program's own. NCCL has no such ones.
    fn nested(&mut self, task: &Task) {
        let library = Some(self.algorithms.library()).filter(|&it| it != Library::Nccl);
        self.run(task, library.unwrap_or(Library::Textbook).choose(&task.shape));
    }

    fn run(&mut self, task: &Task, algorithm: Algorithm) {
        use {Algorithm::*, CollectiveKind::*};
        let Shape { kind, members, varying, nodes, .. } = task.shape;
        match (algorithm, nodes) {
            _ if members == 1 || algorithm.has_channels() => {}
            (Leaders | LeadersAndRoot, Some(nodes)) => self.by_leaders(task, algorithm, nodes),
            (ReduceBroadcast, _) => {
                self.nested(&task.on_vector(Reduce));
                self.nested(&task.on_vector(Broadcast));
            }
            (ReduceThenScatter, _) => {
                self.nested(&task.on_vector(Reduce));
                self.nested(&task.on_blocks(Scatter));
            }
            (GatherBroadcast, _) => {
                self.nested(&task.on_blocks(Gather));
                self.nested(&task.on_vector(Broadcast));
            }
            (InOrderBinary, _) => self.in_order_reduce(task),
            (PipelinedRing, _) => {
                let (pieces, data) = Pieces::new(&task.shape.data, segment(task.shape.data.total));
                self.push(Step { data, pieces: Some(pieces), ..task.step(Phase::RingGather) });
            }
            _ => {
                let phases = phases(kind, algorithm, &task.shape, task.root);
                // A butterfly counts from the first member, wherever its result goes.
                let root = if algorithm == ReduceScatterGather { 0 } else { task.root };
                let data = data(algorithm, &task.shape, root);
                let sparse = algorithm == LinearV || kind == Alltoall && varying;
                for phase in phases {
                    self.push(Step { root, data: data.clone(), sparse, ..task.step(phase) });
                }
            }
        }
    }

    fn push(&mut self, step: Step) {
        let rounds = step.rounds(0);
        if rounds > 0 && step.count > 1 {
            self.steps.push(Step { first_round: self.rounds, ..step });
            self.rounds += rounds;
        }
    }

    fn single(&mut self, task: &Task, from: u32, to: u32) {
        if from != to {
            self.push(task.step(Phase::Single { from, to }));
        }
    }

    /// The tree's root is the last member, which hands the result over.
    fn in_order_reduce(&mut self, task: &Task) {
        self.push(task.step(Phase::Up(Tree::InOrder, Flow::Serial)));
        self.single(task, task.shape.members - 1, task.root);
    }

    /// MPICH's compositions.
    fn by_leaders(&mut self, task: &Task, algorithm: Algorithm, nodes: &Nodes) {
        use CollectiveKind::*;
        let (kind, root) = (task.shape.kind, nodes.places[task.root as usize]);
        let leaders = |root| Task { root, ..task.within(Group::Leaders, nodes.count()) };
        let home_size = nodes.ranks[root.node as usize].len() as u32;
        let home = Task { root: root.local, ..task.within(Group::Node(root.node), home_size) };
        let on_nodes = |planner: &mut Self, task: &Task, except| {
            for &size in &nodes.sizes {
                planner.nested(&task.within(Group::Nodes { except }, size));
            }
        };
        match (kind, algorithm) {
            (Broadcast, Algorithm::LeadersAndRoot) if root.local > 0 => {
                self.nested(&home);
                self.nested(&leaders(root.node));
                on_nodes(self, task, Some(root.node));
            }
            (Broadcast, _) => {
                self.single(&home, root.local, 0);
                self.nested(&leaders(root.node));
                on_nodes(self, task, None);
            }
            (Reduce, Algorithm::LeadersAndRoot) => {
                on_nodes(self, task, Some(root.node));
                self.nested(&leaders(root.node));
                self.nested(&home);
            }
            (Reduce, _) => {
                on_nodes(self, task, None);
                self.nested(&leaders(0));
                self.single(task, 0, task.root);
            }
            (Scan, _) => {
                on_nodes(self, task, None);
                for &size in &nodes.sizes {
                    self.single(&task.within(Group::Nodes { except: None }, size), size - 1, 0);
                }
                self.nested(&leaders(0));
                self.push(leaders(0).step(Phase::Shift));
                on_nodes(self, &task.on_vector(Broadcast), Some(0));
            }
            _ => {
                on_nodes(self, &task.on_vector(if kind == Barrier { kind } else { Reduce }), None);
                self.nested(&leaders(0));
                on_nodes(self, &task.on_vector(Broadcast), None);
            }
        }
    }
}

impl Task<'_> {
    fn step(&self, phase: Phase) -> Step {
        let Shape { kind, members: count, data, .. } = self.shape.clone();
        let (group, pieces) = (self.group, None);
        Step { kind, phase, group, count, root: 0, data, sparse: false, first_round: 0, pieces }
    }

    /// Another collective on the same blocks.
    fn on_blocks(&self, kind: CollectiveKind) -> Self {
        Self { shape: Shape { kind, ..self.shape.clone() }, ..*self }
    }

    /// Another collective on all the data as one vector.
    fn on_vector(&self, kind: CollectiveKind) -> Self {
        let data = Data::vector(self.shape.data.total, self.shape.members, Cut::Even);
        Self { shape: Shape { kind, data, varying: false, ..self.shape }, ..*self }
    }

    /// The same collective on a vector, among `members` that are not divided further.
    fn within(&self, group: Group, members: u32) -> Self {
        let data = Data::vector(self.shape.data.total, members, Cut::Even);
        Self { shape: Shape { members, data, nodes: None, ..self.shape }, group, root: 0 }
    }
}

fn segment(total: u128) -> u128 {
    SEGMENT.max(total.div_ceil(MOST_SEGMENTS))
}

/// How an algorithm cuts the data.
fn data(algorithm: Algorithm, shape: &Shape, root: u32) -> Data {
    use Algorithm::*;
    let (members, total) = (shape.members, shape.data.total);
    let survivors = 1 << members.ilog2();
    let rounded_up =
        |parts: u32| Data::vector(total, parts, Cut::Fixed(total.div_ceil(parts.into())));
    match algorithm {
        Rabenseifner => Data::vector(total, survivors, Cut::Even),
        ReduceScatterAllgather | ReduceScatterGather => {
            Data::vector(total, survivors, Cut::Elements)
        }
        HalvingDoubling => Data::vector(total, survivors, Cut::Halves),
        AlignedRing => Data { rotation: 1, ..Data::vector(total, members, Cut::Elements) },
        ScatterRing | ScatterDoubling => rounded_up(members),
        SplitBinary => rounded_up(2),
        Pipeline | PipelinedBinary => {
            let size = segment(total);
            Data::vector(total, total.div_ceil(size).max(1) as u32, Cut::Fixed(size))
        }
        Linear | Chain | Binary | Knomial | ReverseBinomial if shape.is_on_vector() => {
            rounded_up(1)
        }
        _ => Data { rotation: root, ..shape.data.clone() },
    }
}

fn phases(kind: CollectiveKind, algorithm: Algorithm, shape: &Shape, root: u32) -> Vec<Phase> {
    use self::Butterfly::*;
    use {Algorithm as A, CollectiveKind::*, Holding::*, Survivors::*};
    let among = |survivors, phases: &[self::Butterfly]| {
        phases.iter().map(|&phase| Phase::Butterfly(survivors, phase)).collect()
    };
    let tree = |tree, flow| match kind {
        Broadcast | Scatter | Scan => vec![Phase::Down(tree, flow)],
        Reduce | Gather => vec![Phase::Up(tree, flow)],
        _ => vec![Phase::Up(tree, flow), Phase::Down(tree, flow)],
    };
    let direct = |order, batch| {
        let content = match kind {
            Allgather => Content::SendersPart,
            ReduceScatter => Content::ReceiversPart,
            _ => Content::PairsBlock,
        };
        vec![Phase::Direct(Direct { order, batch, content })]
    };
    let (whole, scatter) = (Flow::Segments(1), Phase::Down(Tree::BINOMIAL, Flow::Blocks));
    let segments = || Flow::Segments(data(algorithm, shape, root).parts);
    match (kind, algorithm) {
        (Gather | Scatter, A::Binomial) => tree(Tree::BINOMIAL, Flow::Blocks),
        (Gather | Scatter, A::Linear | A::LinearV) => tree(Tree::Flat, Flow::Blocks),
        (Allgather | Alltoall, A::Linear) => direct(Order::Ascending, shape.members),
        (Scan, A::Linear) | (_, A::Chain) => tree(Tree::Chain, Flow::Serial),
        (_, A::Linear) => tree(Tree::Flat, whole),
        (_, A::LinearSync) => vec![Phase::Poll],
        (_, A::Binomial) => tree(Tree::BINOMIAL, Flow::Serial),
        (_, A::ReverseBinomial) => tree(Tree::ReverseBinomial, whole),
        (_, A::Knomial) => tree(Tree::Knomial(2), whole),
        (_, A::Binary) => tree(Tree::Binary, whole),
        (_, A::Pipeline) => tree(Tree::Chain, segments()),
        (_, A::PipelinedBinary) => tree(Tree::Binary, segments()),
        (_, A::SplitBinary) => vec![Phase::Down(Tree::Binary, Flow::Halves), Phase::SwapHalves],
        (_, A::ScatterDoubling) => vec![scatter, Phase::OpenDoubling],
        (Broadcast, A::Ring | A::ScatterRing) => vec![scatter, Phase::RingGather],
        (Reduce, A::Ring) => vec![Phase::RingReduce, Phase::Up(Tree::BINOMIAL, Flow::Blocks)],
        (Allgather, A::Ring) => vec![Phase::RingGather],
        (ReduceScatter, A::Ring) => vec![Phase::RingReduce],
        (_, A::Ring | A::AlignedRing) => vec![Phase::RingReduce, Phase::RingGather],
        (_, A::NeighborExchange) => vec![Phase::NeighborExchange],
        (_, A::Dissemination) => vec![Phase::Dissemination],
        (Allgather, A::Bruck) => vec![Phase::BruckGather],
        (_, A::Bruck) => vec![Phase::BruckExchange],
        (_, A::Pairwise) => direct(Order::Ascending, 1),
        (_, A::PairwiseXor) => direct(Order::Xor, 1),
        (_, A::Throttled) => direct(Order::Descending, THROTTLE),
        (_, A::Descending) => direct(Order::Descending, shape.members),
        (_, A::Exchange) => vec![Phase::OpenExchange],
        (Scan, A::RecursiveDoubling) => vec![Phase::Prefix],
        (ReduceScatter, A::RecursiveDoubling) => vec![Phase::OpenReduce],
        (Allgather, A::RecursiveDoubling) => among(Odd, &[FoldBlock, Doubling(Own), Unfold]),
        (_, A::RecursiveDoubling) => among(Odd, &[Fold, Exchange, Unfold]),
        (_, A::Hypercube) => among(First, &[Fold, Exchange, Unfold]),
        (_, A::RecursiveHalving) => among(Odd, &[Fold, Halving(Own), UnfoldBlock]),
        // Equal blocks can be put in mirrored order beforehand.
        (_, A::Butterfly) if !shape.varying && shape.members.is_power_of_two() => {
            among(Odd, &[Halving(MirroredBlocks)])
        }
        (_, A::Butterfly) => among(Odd, &[Fold, Halving(MirroredBlocks), Unmirror]),
        (_, A::Rabenseifner | A::ReduceScatterAllgather) => {
            among(Odd, &[Fold, Halving(MirroredPart), Doubling(MirroredPart), Unfold])
        }
        (_, A::HalvingDoubling) => {
            among(Even, &[FoldHalves, Halving(MirroredPart), Doubling(MirroredPart), Unfold])
        }
        (_, A::ReduceScatterGather) => among(Even, &[Fold, Halving(MirroredPart), Collect(root)]),
        _ => unreachable!("neither the settings nor the rules give a {kind} by {algorithm}"),
    }
}
