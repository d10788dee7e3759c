//! The one way to make a [`Workload`]: say what each rank does, and let matching do the rest.

mod ancestry;
mod calls;
mod envelope;
mod matching;
mod queues;
mod race;
mod rank;
mod repair;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use calls::{Call, Share};
pub use envelope::Request;
pub use rank::{GraphBuilder, Message, RankBuilder, Selector};
pub use repair::Losses;

use crate::dag::{UNBOUND, note};
use crate::origin::Origin;
use crate::{
    CommId, Edge, Graph, Notes, Op, OpId, Partner, Program, Rank, SendMode, Stall, Time, Workload,
};
use calls::Calls;
use envelope::Envelope;

/// Why a workload could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// An operation makes no sense, or passes a limit.
    #[error("{place}: {cause}")]
    Invalid {
        /// The rank, with file and line where known.
        place: String,
        /// What is wrong there.
        cause: String,
    },
    /// Two members of a communicator disagree on a collective.
    #[error("collectives do not match: {0}")]
    Mismatch(String),
    /// More ranks than [`Rank::LIMIT`], or none.
    #[error("a workload has 1 to {limit} ranks, not {0}", limit = Rank::LIMIT)]
    Ranks(u64),
    /// Somebody waits for what never happens.
    #[error(transparent)]
    Stall(#[from] Stall),
}

/// Collects each rank's operations, and binds them into a [`Workload`].
///
/// Ranks may be written in any order, or in turns. The first mistake is kept and returned by
/// [`finish`](Self::finish), so that no other call can fail.
///
/// ```
/// use tracewind_workload::{Builder, Bytes, Call, CollectiveKind, Message, Rank, Selector, Time};
///
/// let mut job = Builder::new(4);
/// for r in 0..4 {
///     let mut rank = job.rank(Rank(r));
///     let halo = rank.irecv(Selector::from(Rank((r + 3) % 4)).tag(7));
///     rank.send(Message::to(Rank((r + 1) % 4), Bytes(4096)).tag(7));
///     rank.compute(Time::from_ns(500));
///     rank.wait(halo);
///     rank.collective(Call::new(CollectiveKind::Allreduce, Bytes(8)));
/// }
/// let workload = job.finish()?;
/// workload.check()?;
/// assert_eq!(workload.summary().p2p_bytes, 4 * 4096);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Builder {
    drafts: Vec<Draft>,
    /// Per destination, the sends in the order given. It may outgrow `drafts` until the end.
    inboxes: Vec<Vec<Envelope>>,
    calls: Calls,
    /// Operations that are taken out again at the end.
    dropped: Vec<Request>,
    origin: Origin,
    hosts: Option<Vec<u32>>,
    format: String,
    assumed: Notes,
    ignored: Notes,
    lenient: bool,
    losses: Losses,
    time_zero: Time,
    error: Option<BuildError>,
}

/// A program before matching.
#[derive(Debug, Default)]
struct Draft {
    ops: Vec<Op>,
    tags: Vec<u32>,
    receives: Vec<Envelope>,
    graph: Option<Box<GraphDraft>>,
}

#[derive(Debug, Default)]
struct GraphDraft {
    cpus: Vec<u8>,
    edges: Vec<(OpId, Edge)>,
}

impl Builder {
    /// A job of `ranks` ranks, which do nothing yet.
    pub fn new(ranks: u32) -> Self {
        let mut builder = Self { format: "generator".into(), ..Self::default() };
        builder.grow(ranks.into());
        builder
    }

    /// Makes the job at least `ranks` ranks large, for traces that do not state their size.
    pub fn grow(&mut self, ranks: u64) {
        if ranks > u64::from(Rank::LIMIT) {
            self.fail(BuildError::Ranks(ranks));
        } else if ranks > u64::from(self.ranks()) {
            self.drafts.resize_with(ranks as usize, Draft::default);
        }
    }

    /// The number of ranks so far.
    #[inline]
    pub fn ranks(&self) -> u32 {
        self.drafts.len() as u32
    }

    /// Appends to the program of `rank`.
    #[inline]
    pub fn rank(&mut self, rank: Rank) -> RankBuilder<'_> {
        RankBuilder::new(self, rank)
    }

    /// Appends to a program whose order is given by dependencies alone.
    #[inline]
    pub fn graph(&mut self, rank: Rank) -> GraphBuilder<'_> {
        GraphBuilder::new(self.rank(rank))
    }

    /// A new communicator with these ranks as members 0, 1, and so on.
    pub fn communicator(&mut self, members: Vec<Rank>) -> CommId {
        self.calls.add_communicator(members)
    }

    /// The rank that is `member` of `comm`, if there is one.
    #[inline]
    pub fn member(&self, comm: CommId, member: u32) -> Option<Rank> {
        match comm {
            CommId::WORLD => (member < self.ranks()).then_some(Rank(member)),
            _ => self.calls.members(comm).get(member as usize).copied(),
        }
    }

    /// The member number of `rank` in `comm`, if it has one.
    #[inline]
    pub fn seat(&self, comm: CommId, rank: Rank) -> Option<u32> {
        match comm {
            CommId::WORLD => (rank.0 < self.ranks()).then_some(rank.0),
            _ => self.calls.seat(comm, rank),
        }
    }

    /// The number of members of `comm`.
    pub fn size(&self, comm: CommId) -> u32 {
        match comm {
            CommId::WORLD => self.ranks(),
            _ => self.calls.members(comm).len() as u32,
        }
    }

    /// Binds a [`watch`](RankBuilder::watch) to the one-sided operation that satisfies it, or an
    /// [`arrival`](RankBuilder::arrival) to a send of mode [`SendMode::Unposted`].
    pub fn link(&mut self, source: Request, sink: Request) {
        let far_end = match self.op(source) {
            Some(Op::Send { to, recv: far @ Partner::NONE, mode: SendMode::Unposted, .. })
            | Some(Op::Remote { target: to, watcher: far @ Partner::NONE, .. })
                if *to == sink.rank =>
            {
                Some(far)
            }
            _ => None,
        };
        let free = far_end.map(|far| *far = sink.op.into()).is_some();
        let is_send = matches!(self.op(source), Some(Op::Send { .. }));
        match self.op(sink) {
            Some(Op::Recv { from, send: far @ UNBOUND, .. }) if free && is_send => {
                (*from, *far) = (source.rank, source.op);
            }
            Some(Op::Watch { from, write: far @ UNBOUND, .. }) if free && !is_send => {
                (*from, *far) = (source.rank, source.op);
            }
            op => {
                let line = op.map_or(0, |op| op.line());
                let cause = "the awaited message goes to another rank, or is awaited already";
                self.fail(self.origin.invalid(sink.rank, line, cause));
            }
        }
    }

    /// Takes back a send or a receive, with any wait for it.
    pub fn cancel(&mut self, request: Request) {
        match self.op(request) {
            Some(Op::Send { .. } | Op::Recv { .. }) => self.dropped.push(request),
            _ => self.fail(self.origin.invalid(request.rank, 0, "only a message can be cancelled")),
        }
    }

    /// Notes a decision that the trace left open, taken `count` times.
    pub fn assume(&mut self, what: &str, count: u64) {
        note(&mut self.assumed, what, count);
    }

    /// Notes `count` calls that the replay does not model.
    pub fn ignore(&mut self, what: &str, count: u64) {
        note(&mut self.ignored, what, count);
    }

    /// Records where the ranks ran: one name or number per rank, equal for those on one host.
    pub fn hosts<H: std::hash::Hash + Eq>(&mut self, hosts: impl IntoIterator<Item = H>) {
        let mut numbers = ahash::AHashMap::new();
        let number = |host| {
            let next = numbers.len() as u32;
            *numbers.entry(host).or_insert(next)
        };
        self.hosts = Some(hosts.into_iter().map(number).collect());
    }

    /// Names the format. If it is `binary`, messages speak of records rather than lines.
    pub fn format(&mut self, name: &str, binary: bool) {
        self.format = name.into();
        self.origin.binary = binary;
    }

    /// Names the file that holds the lines of `rank`, for messages.
    pub fn file(&mut self, rank: Rank, name: &Arc<str>) {
        if rank.0 < self.ranks() {
            self.origin.files.resize(self.drafts.len(), None);
            self.origin.files[rank.index()] = Some(name.clone());
        }
    }

    /// Starts the job at this time on the clock of [`RankBuilder::until`].
    pub fn start_at(&mut self, time: Time) {
        self.time_zero = time;
    }

    /// Drops and counts the operations that have no counterpart, rather than refusing them.
    pub fn lenient(&mut self, lenient: bool) {
        self.lenient = lenient;
    }

    /// Lets matching mend these losses, and count what it did under `assumed`.
    pub fn repair(&mut self, losses: Losses) {
        self.losses = losses;
    }

    /// The first mistake so far, so that a reader can stop early.
    #[inline(always)]
    pub fn status(&self) -> Result<(), BuildError> {
        if let Some(error) = &self.error { Err(error.clone()) } else { Ok(()) }
    }

    /// Matches receives with sends and the members' parts of collectives with each other.
    ///
    /// A cycle of waits is found here only if a wildcard needs a replay; see [`Workload::check`].
    pub fn finish(mut self) -> Result<Workload, BuildError> {
        self.status()?;
        let mut receives = Vec::with_capacity(self.drafts.len());
        let mut programs = Vec::with_capacity(self.drafts.len());
        for mut draft in self.drafts {
            if self.time_zero > Time::ZERO {
                for op in &mut draft.ops {
                    if let Op::Until(time) = op {
                        *time = *time - self.time_zero;
                    }
                }
            }
            draft.ops.shrink_to_fit();
            draft.tags.shrink_to_fit();
            let graph = draft.graph.map(|graph| graph.finish());
            programs.push(Program { ops: draft.ops, graph });
            receives.push(draft.receives);
            self.origin.tags.push(draft.tags);
        }
        let mut workload = Workload {
            programs,
            hosts: self.hosts,
            format: self.format,
            assumed: self.assumed,
            ignored: self.ignored,
            origin: self.origin,
            ..Workload::default()
        };
        let incomplete = self.calls.finish(&mut workload)?;
        workload.validate_groups()?;
        for (rank, program) in (0..).map(Rank).zip(&workload.programs) {
            workload.validate_program(rank, program)?;
        }
        let loose = matching::Loose {
            sends: self.inboxes,
            receives,
            collectives: incomplete,
            dropped: self.dropped,
            losses: self.losses,
        };
        matching::bind(&mut workload, loose, self.lenient)?;
        Ok(workload)
    }

    fn op(&mut self, request: Request) -> Option<&mut Op> {
        self.drafts.get_mut(request.rank.index())?.ops.get_mut(request.op.index())
    }

    #[cold]
    fn fail(&mut self, error: BuildError) {
        self.error.get_or_insert(error);
    }
}

impl GraphDraft {
    fn finish(mut self) -> Graph {
        self.edges.sort_by_key(|&(from, _)| from);
        let mut edges = self.edges.into_iter().peekable();
        let mut graph = Graph::with_capacity(self.cpus.len());
        for (op, cpu) in (0..).map(OpId).zip(self.cpus) {
            graph.push(cpu);
            while let Some((_, edge)) = edges.next_if(|&(from, _)| from == op) {
                graph.connect(edge);
            }
        }
        graph.shrink_to_fit();
        graph
    }
}
