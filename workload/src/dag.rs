//! The message DAG: one program per rank, with every receive bound to its send.

use std::collections::BTreeMap;

use crate::collective::{Collective, Library, Sizes};
use crate::graph::Graph;
use crate::ids::{CollectiveId, CommId, OpId, Rank};
use crate::origin::Origin;
use crate::scaling::Scaling;
use crate::units::{Bytes, Time};

/// One step of a rank's program.
///
/// A `blocking` operation starts and waits for itself; any other is ended by a later [`Op::Wait`],
/// or never. `line` is where the trace has it (a line or a record number, 0 if nowhere), for messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are explained once, on the type and its variants")]
pub enum Op {
    /// Recorded computation, which `compute.scale` stretches.
    Compute(Time),
    /// Computation counted in flops, held as its time at 1 Gflop/s; `node.speed` applies too.
    Flops(Time),
    /// Computation on a GPU, as its arithmetic and the memory that it touches. The GPU's settings give its time.
    Kernel { flops: u64, bytes: Bytes },
    /// A pause that no setting stretches.
    Sleep(Time),
    /// A pause until this long after the job's start, stretched like computation.
    Until(Time),
    /// A two-sided send. `recv` is its [`Op::Recv`] on rank `to`.
    Send { to: Rank, recv: Partner, bytes: Bytes, mode: SendMode, blocking: bool, line: u32 },
    /// A receive, bound to operation `send` of rank `from`.
    Recv { from: Rank, send: OpId, blocking: bool, line: u32 },
    /// A one-sided operation on `target`'s memory. `watcher` is the [`Op::Watch`] there that it satisfies.
    Remote {
        access: Access,
        target: Rank,
        watcher: Partner,
        bytes: Bytes,
        blocking: bool,
        line: u32,
    },
    /// Blocks until operation `write` of rank `from`, an [`Op::Remote`], has been delivered here.
    Watch { from: Rank, write: OpId, line: u32 },
    /// This rank's part, as `member` of the communicator, in a collective.
    Collective { id: CollectiveId, member: u32, blocking: bool, line: u32 },
    /// Ends, in order, the `count` operations from `first` on. Each is an earlier non-blocking one,
    /// and is waited for at most once. A wait for none only parts the computation before it from that after it.
    Wait { first: OpId, count: u32, line: u32 },
}

const _: () = assert!(size_of::<Op>() == 24);

impl Op {
    /// Where the trace has it; 0 if nowhere.
    pub(crate) fn line(&self) -> u32 {
        match *self {
            Self::Compute(_)
            | Self::Flops(_)
            | Self::Kernel { .. }
            | Self::Sleep(_)
            | Self::Until(_) => 0,
            Self::Send { line, .. }
            | Self::Recv { line, .. }
            | Self::Remote { line, .. }
            | Self::Watch { line, .. }
            | Self::Collective { line, .. }
            | Self::Wait { line, .. } => line,
        }
    }

    /// A kernel's time where there is no machine: that on the default GPU, which does 989 flops in a picosecond and
    /// moves 3.35 bytes.
    pub(crate) fn nominal(flops: u64, bytes: Bytes) -> Time {
        Time(flops / 989).max(Time((bytes.0 as f64 / 3.35) as u64)).min(Time::LIMIT)
    }

    /// Whether only an [`Op::Wait`] makes its rank wait for it.
    #[inline]
    pub(crate) fn is_request(&self) -> bool {
        matches!(
            self,
            Self::Send { blocking: false, .. }
                | Self::Recv { blocking: false, .. }
                | Self::Remote { blocking: false, .. }
                | Self::Collective { blocking: false, .. }
        )
    }

    /// Whether it involves another rank.
    #[inline]
    pub(crate) fn communicates(&self) -> bool {
        !matches!(
            self,
            Self::Compute(_)
                | Self::Flops(_)
                | Self::Kernel { .. }
                | Self::Sleep(_)
                | Self::Until(_)
                | Self::Wait { .. }
        )
    }

    /// Whether it is a send, a receive or a watch whose far end is not known.
    #[inline]
    pub(crate) fn is_unbound(&self) -> bool {
        matches!(
            self,
            Self::Send { recv: Partner::NONE, .. }
                | Self::Recv { send: UNBOUND, .. }
                | Self::Watch { write: UNBOUND, .. }
        )
    }

    pub(crate) fn has_tag(&self) -> bool {
        matches!(self, Self::Send { mode, .. } if *mode != SendMode::Unposted)
    }
}

/// Stands for the far end of a receive or a watch until that is known.
pub(crate) const UNBOUND: OpId = OpId(u32::MAX);

/// The operation at the far end of a message, if there is one: an `Option<OpId>` in four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partner(u32);

impl Partner {
    /// Nobody receives or watches for the message.
    pub const NONE: Self = Self(u32::MAX);

    /// The operation, if any.
    #[inline]
    pub fn get(self) -> Option<OpId> {
        (self != Self::NONE).then_some(OpId(self.0))
    }
}

impl From<OpId> for Partner {
    fn from(op: OpId) -> Self {
        Self(op.0)
    }
}

/// When a send lets its data go, and when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Eager up to `mpi.eager_limit`, rendezvous above it.
    Standard,
    /// Rendezvous at any size.
    Synchronous,
    /// Eager at any size.
    Buffered,
    /// From a format without receive posts: never a handshake, but above the eager limit the sender
    /// is held until the last byte has left.
    Unposted,
}

/// What a one-sided operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The data goes to the target, and an acknowledgement returns.
    Put,
    /// A request goes to the target, and the data returns.
    Get,
    /// The operand goes to the target, and as many bytes return.
    Atomic,
    /// An active message: it goes to the target, and ends for the sender at once.
    ActiveMessage,
}

/// What one rank does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The operations, which run in order unless there is a `graph`.
    pub ops: Vec<Op>,
    /// Dependencies that replace program order. There is then no [`Op::Wait`], and `blocking`
    /// has no meaning.
    pub graph: Option<Graph>,
}

/// How often each remark applies.
pub type Notes = BTreeMap<String, u64>;

pub(crate) fn note(notes: &mut Notes, what: &str, count: u64) {
    match notes.get_mut(what) {
        Some(total) => *total = total.saturating_add(count),
        None if count > 0 => drop(notes.insert(what.to_owned(), count)),
        None => {}
    }
}

/// A job's communication and computation, ready to replay on any machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    pub(crate) programs: Vec<Program>,
    pub(crate) communicators: Vec<Vec<Rank>>,
    pub(crate) collectives: Vec<Collective>,
    pub(crate) hosts: Option<Vec<u32>>,
    pub(crate) format: String,
    pub(crate) library: Option<Library>,
    pub(crate) assumed: Notes,
    pub(crate) ignored: Notes,
    pub(crate) origin: Origin,
    pub(crate) scaling: Option<Box<Scaling>>,
}

impl Workload {
    /// The number of ranks.
    #[inline]
    pub fn ranks(&self) -> u32 {
        self.scaling.as_ref().map_or(self.programs.len() as u32, |scaling| scaling.ranks())
    }

    /// The ranks, in order.
    pub fn all_ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.ranks()).map(Rank)
    }

    /// The programs, by [recorded rank](Self::recorded_rank).
    pub fn programs(&self) -> &[Program] {
        &self.programs
    }

    /// The program that a rank runs. If the workload is [scaled](Self::scaled), it names the far ends that the
    /// recorded rank had, and [`op`](Self::op) gives this one's.
    #[inline]
    pub fn program(&self, rank: Rank) -> &Program {
        &self.programs[self.recorded_rank(rank).index()]
    }

    /// One of a rank's operations.
    #[inline]
    pub fn op(&self, rank: Rank, id: OpId) -> Op {
        match &self.scaling {
            None => self.programs[rank.index()].ops[id.index()],
            Some(scaling) => scaling.relocate(rank, id, self.program(rank).ops[id.index()]),
        }
    }

    /// All of a rank's operations.
    #[inline]
    pub fn ops(&self, rank: Rank) -> impl ExactSizeIterator<Item = Op> {
        let scaling = self.scaling.as_deref();
        self.program(rank).ops.iter().enumerate().map(move |(id, &op)| match scaling {
            Some(scaling) if op.communicates() => scaling.relocate(rank, OpId(id as u32), op),
            _ => op,
        })
    }

    /// The ranks of a communicator, by member number.
    pub fn members(&self, comm: CommId) -> &[Rank] {
        &self.communicators[comm.index()]
    }

    /// Every communicator's ranks, by [`CommId`].
    pub fn communicators(&self) -> &[Vec<Rank>] {
        &self.communicators
    }

    /// Every collective call, by [`CollectiveId`].
    pub fn collectives(&self) -> &[Collective] {
        &self.collectives
    }

    /// The host of each rank, numbered from 0 in order of first use, where the trace recorded it.
    pub fn hosts(&self) -> Option<&[u32]> {
        self.hosts.as_deref()
    }

    /// The format that the workload was read from, or `generator`.
    pub fn format(&self) -> &str {
        &self.format
    }

    /// The library that its collectives were made for, where the trace tells.
    pub fn library(&self) -> Option<Library> {
        self.library
    }

    /// What the trace could not tell, and was decided at load.
    pub fn assumed(&self) -> &Notes {
        &self.assumed
    }

    /// Calls in the trace that the replay does not model.
    pub fn ignored(&self) -> &Notes {
        &self.ignored
    }

    /// About the memory that it holds.
    pub fn footprint(&self) -> Bytes {
        let programs = self.programs.iter().map(|program| {
            let graph = program.graph.as_ref().map_or(0, Graph::footprint);
            size_of::<Program>() + size_of_val(&program.ops[..]) + graph
        });
        let tags = self.origin.tags.iter().map(|tags| size_of_val(&tags[..]));
        let tags = tags.chain(self.origin.contexts.changes.iter().map(|it| size_of_val(&it[..])));
        let collectives = self.collectives.iter().map(|call| match &call.sizes {
            Sizes::Uniform(_) => size_of::<Collective>(),
            Sizes::PerMember(sizes) | Sizes::PerPair(sizes) => {
                size_of::<Collective>() + size_of_val(&sizes[..])
            }
        });
        let scaling = self.scaling.iter().map(|scaling| scaling.footprint());
        Bytes(programs.chain(tags).chain(collectives).chain(scaling).sum::<usize>() as u64)
    }

    /// What leads from its operations back to the trace.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    #[inline]
    pub(crate) fn op_mut(&mut self, rank: Rank, op: OpId) -> &mut Op {
        &mut self.programs[rank.index()].ops[op.index()]
    }

    pub(crate) fn place(&self, rank: Rank, op: OpId) -> String {
        let recorded = self.recorded_rank(rank);
        let place = self.origin.place(recorded, self.op(rank, op).line());
        if self.is_scaled() { format!("rank {rank}, which acts as {place},") } else { place }
    }

    pub(crate) fn tag(&self, rank: Rank, send: OpId) -> Option<u32> {
        let rank = self.recorded_rank(rank);
        let (send, before) = self.programs[rank.index()].ops.get(..=send.index())?.split_last()?;
        let number = before.iter().filter(|op| op.has_tag()).count();
        self.origin.tags.get(rank.index())?.get(number).copied().filter(|_| send.has_tag())
    }
}
