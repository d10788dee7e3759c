//! Groups a workload's operations into calls: those of one operation, site and phase.

use std::sync::Arc;

use ahash::AHashMap;

use crate::collective::{CollectiveKind, Sizes};
use crate::context::Context;
use crate::dag::{Access, Op, Workload};
use crate::ids::{OpId, Rank};

crate::id! {
    /// A position in a list of calls.
    pub CallId
}

/// A text trace with more lines than this has blocks of lines for its sites.
const MOST_LINES: u32 = 1000;

/// The operations that are no collectives. The first two are no calls of a library.
const PLAIN: [&str; 13] = [
    "compute",
    "sleep",
    "send",
    "isend",
    "recv",
    "irecv",
    "put",
    "get",
    "atomic",
    "active_message",
    "wait_until",
    "wait",
    "waitall",
];
/// The position of `wait`, which `waitall` follows.
const WAIT: usize = 11;
/// With four forms of each collective: with and without an `i` before it, and a `v` after it.
const OPERATIONS: usize = PLAIN.len() + 4 * CollectiveKind::ALL.len();
const RECENT: usize = 2048;
const START: &str = "start";

/// What tells one call from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CallName {
    /// A function in lower case and without `MPI_`; or `compute`, `sleep`, or `start` for the wait for the job's start.
    pub operation: Arc<str>,
    /// Where the program or the trace has it. Computation has the site of the call that ends it.
    pub site: Option<Arc<str>>,
    /// The phase that the program was in.
    pub phase: Option<Arc<str>>,
    /// Whether the site is a block of a trace's lines, or one line of many ranks' files. Neither is one call of the program.
    pub is_block: bool,
}

impl CallName {
    /// Whether it is a call of the communication library.
    pub fn communicates(&self) -> bool {
        ![PLAIN[0], PLAIN[1], START].contains(&&*self.operation)
    }
}

/// A call, with its totals over all ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallTotals {
    /// Which one it is.
    pub name: CallName,
    /// How often it is made.
    pub count: u64,
    /// What it sends, puts or gets. In a collective that is each member's own vector or blocks.
    pub bytes: u64,
}

/// A workload's calls, and to which of them each operation belongs.
#[derive(Clone, Debug)]
pub struct CallTable {
    calls: Vec<CallTotals>,
    /// By recorded rank and operation.
    ids: Vec<Vec<CallId>>,
}

/// Where contexts come from.
enum Sites {
    Recorded,
    /// A text trace's lines, in blocks of `width`. The `file` is that of all ranks.
    Lines {
        width: u32,
        file: Option<Arc<str>>,
    },
    Unknown,
}

impl Sites {
    fn new(workload: &Workload) -> Self {
        let origin = &workload.origin;
        if !origin.contexts.all.is_empty() {
            return Self::Recorded;
        }
        let lines = workload
            .programs
            .iter()
            .filter_map(|it| it.ops.iter().rev().map(Op::line).find(|&line| line > 0));
        // A generator has no lines, and looking for them would take a pass over all its operations.
        if origin.binary || origin.files.iter().all(Option::is_none) {
            return Self::Unknown;
        }
        let last = lines.max().unwrap_or_default();
        let width = (0..8).map(|digits| 10u32.pow(digits)).find(|width| last / width < MOST_LINES);
        let first = origin.files[0].clone();
        let file = first.filter(|_| origin.files.iter().all(|file| *file == origin.files[0]));
        Self::Lines { width: width.unwrap_or(u32::MAX), file }
    }

    /// Lines are numbered by their block, from 1.
    fn context(&self, workload: &Workload, number: u32) -> Context {
        let (width, file) = match self {
            Self::Recorded => return workload.origin.contexts.all[number as usize].clone(),
            Self::Lines { width, file } if number > 0 => (u64::from(*width), file),
            _ => return Context::default(),
        };
        let first = u64::from(number - 1) * width;
        let site = match (file, width) {
            (Some(file), 1) => format!("{file}:{first}"),
            (Some(file), _) => format!("{file}:{}-{}", first.max(1), first + width - 1),
            (None, 1) => format!("line {first}"),
            (None, _) => format!("lines {}-{}", first.max(1), first + width - 1),
        };
        Context { site: Some(site.into()), ..Context::default() }
    }
}

/// Numbers the calls as they are met.
struct Numbering<'a> {
    workload: &'a Workload,
    sites: Sites,
    calls: Vec<CallTotals>,
    by_name: AHashMap<CallName, CallId>,
    /// By the number of a context and an operation.
    by_number: AHashMap<u64, CallId>,
    /// The same, for the latest that had these low bits.
    recent: [(u64, CallId); RECENT],
}

impl Numbering<'_> {
    #[inline(always)]
    fn call(&mut self, context: u32, operation: usize) -> CallId {
        let number = u64::from(context) * OPERATIONS as u64 + operation as u64;
        let place = number as usize % RECENT;
        if self.recent[place].0 != number {
            self.recent[place] = (number, self.look_up(number, context, operation));
        }
        self.recent[place].1
    }

    #[inline(never)]
    fn look_up(&mut self, number: u64, context: u32, operation: usize) -> CallId {
        self.by_number.get(&number).copied().unwrap_or_else(|| {
            let id = self.add(context, operation);
            self.by_number.insert(number, id);
            id
        })
    }

    #[cold]
    fn add(&mut self, context: u32, operation: usize) -> CallId {
        let Context { operation: named, site, phase } = self.sites.context(self.workload, context);
        let name = CallName {
            operation: named
                .filter(|_| operation > 1)
                .unwrap_or_else(|| operation_name(operation).into()),
            site,
            phase,
            is_block: matches!(
                self.sites,
                Sites::Lines { width: 2.., .. } | Sites::Lines { file: None, .. }
            ),
        };
        *self.by_name.entry(name.clone()).or_insert_with(|| {
            self.calls.push(CallTotals { name, count: 0, bytes: 0 });
            CallId(self.calls.len() as u32 - 1)
        })
    }

    /// The call of each of a rank's operations. They count for so many `copies` of the rank.
    fn program(&mut self, rank: Rank, copies: u64) -> Vec<CallId> {
        let workload = self.workload;
        let program = workload.program(rank);
        let is_graph = program.graph.is_some();
        let mut find = workload.origin.contexts.finder(workload.recorded_rank(rank));
        let mut ids = Vec::with_capacity(program.ops.len());
        crate::hints::populate(&ids);
        ids.resize(program.ops.len(), CallTable::START);
        // Going backwards, computation finds the context of the call that ends it.
        let (mut context, mut next) = (find(u32::MAX).0, (0, CallTable::START, false));
        for (at, (op, id)) in program.ops.iter().zip(&mut ids).enumerate().rev() {
            let (mut operation, bytes, line) = describe(op, is_graph, || {
                describe_collective(workload, workload.op(rank, OpId(at as u32)))
            });
            if operation == WAIT && line > 0 && has_wait_beside(&program.ops, at, line) {
                operation = WAIT + 1;
            }
            match self.sites {
                _ if line == 0 => context = if is_graph { 0 } else { context },
                Sites::Recorded => context = find(line).0,
                Sites::Lines { width, .. } => context = line / width + 1,
                Sites::Unknown => {}
            }
            *id = self.call(context, operation);
            // The operations of one line are one call, with any packing between them. So are a barrier and the
            // waits with which it begins.
            let (next_line, next_id, is_barrier) = next;
            let is_before_barrier = is_barrier && matches!(op, Op::Wait { .. });
            let is_same = line > 0 && *id == next_id && (line == next_line || is_before_barrier);
            if line > 0 {
                next = (line, *id, matches!(op, Op::Collective { blocking: true, .. }));
            }
            let call = &mut self.calls[id.index()];
            call.count += if is_same { 0 } else { copies };
            call.bytes = call.bytes.saturating_add(bytes.saturating_mul(copies));
        }
        ids
    }
}

/// A call that ends requests which were not made in a row is several waits.
fn has_wait_beside(ops: &[Op], at: usize, own_line: u32) -> bool {
    let mut beside = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| ops.get(at));
    beside.any(|op| matches!(*op, Op::Wait { line, .. } if line == own_line))
}

/// An operation's number among the [`OPERATIONS`], its bytes and its line.
#[inline(always)]
fn describe(
    op: &Op,
    is_graph: bool,
    collective: impl FnOnce() -> (usize, u64),
) -> (usize, u64, u32) {
    let posted = |blocking: bool| usize::from(!blocking && !is_graph);
    match *op {
        Op::Compute(_) | Op::Flops(_) | Op::Kernel { .. } => (0, 0, 0),
        Op::Sleep(_) | Op::Until(_) => (1, 0, 0),
        Op::Send { bytes, blocking, line, .. } => (2 + posted(blocking), bytes.0, line),
        Op::Recv { blocking, line, .. } => (4 + posted(blocking), 0, line),
        Op::Remote { access: Access::Put, bytes, line, .. } => (6, bytes.0, line),
        Op::Remote { access: Access::Get, bytes, line, .. } => (7, bytes.0, line),
        Op::Remote { access: Access::Atomic, bytes, line, .. } => (8, bytes.0, line),
        Op::Remote { access: Access::ActiveMessage, bytes, line, .. } => (9, bytes.0, line),
        Op::Watch { line, .. } => (10, 0, line),
        Op::Wait { count, line, .. } => (WAIT + usize::from(count > 1), 0, line),
        Op::Collective { blocking, line, .. } => {
            let (operation, bytes) = collective();
            (operation + posted(blocking), bytes, line)
        }
    }
}

/// The number of a collective's blocking form, and the member's bytes.
#[inline(never)]
fn describe_collective(workload: &Workload, op: Op) -> (usize, u64) {
    let Op::Collective { id, member, .. } = op else {
        unreachable!("scaling keeps an operation's kind")
    };
    let (call, member) = (&workload.collectives[id.index()], member as usize);
    let members = workload.members(call.comm).len();
    let peers = if call.kind == CollectiveKind::Alltoall { members as u64 - 1 } else { 1 };
    let bytes = match &call.sizes {
        Sizes::Uniform(size) => size.0.saturating_mul(peers),
        Sizes::PerMember(sizes) => sizes[member].0.saturating_mul(peers),
        Sizes::PerPair(sizes) => {
            let row = &sizes[member * members..][..members];
            row.iter().map(|size| size.0).sum::<u64>() - row[member].0
        }
    };
    let varies =
        !matches!(call.sizes, Sizes::Uniform(_)) && call.kind != CollectiveKind::ReduceScatter;
    (PLAIN.len() + 4 * call.kind as usize + 2 * usize::from(varies), bytes)
}

fn operation_name(operation: usize) -> String {
    let Some(form) = operation.checked_sub(PLAIN.len()) else { return PLAIN[operation].to_owned() };
    let kind = CollectiveKind::ALL[form / 4];
    let name = if kind == CollectiveKind::Broadcast { "bcast" } else { kind.name() };
    format!("{}{name}{}", ["", "i"][form % 2], ["", "v"][form / 2 % 2])
}

impl CallTable {
    /// The wait for the job's start, which no operation belongs to.
    pub const START: CallId = CallId(0);

    /// Takes one pass over the workload's programs.
    pub fn new(workload: &Workload) -> Self {
        let name = CallName { operation: START.into(), site: None, phase: None, is_block: false };
        let mut numbering = Numbering {
            workload,
            sites: Sites::new(workload),
            calls: vec![CallTotals { name, count: 0, bytes: 0 }],
            by_name: AHashMap::new(),
            by_number: AHashMap::new(),
            recent: [(u64::MAX, CallTable::START); RECENT],
        };
        // For each program, a rank that runs it, and how many do.
        let mut runners = vec![(Rank(0), 0); workload.programs.len()];
        for rank in workload.all_ranks() {
            let runner = &mut runners[workload.recorded_rank(rank).index()];
            *runner = (rank, runner.1 + 1);
        }
        let ids = runners.into_iter().map(|(rank, copies)| match copies {
            0 => Vec::new(),
            _ => numbering.program(rank, copies),
        });
        Self { ids: ids.collect(), calls: numbering.calls }
    }

    /// The calls, by [`CallId`].
    pub fn calls(&self) -> &[CallTotals] {
        &self.calls
    }

    /// The call of each operation of a [recorded rank](Workload::recorded_rank).
    pub fn of_rank(&self, recorded: Rank) -> &[CallId] {
        &self.ids[recorded.index()]
    }
}
