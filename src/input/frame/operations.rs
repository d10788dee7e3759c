//! A workload as a frame with one record for each operation.

use ahash::AHashMap;
use polars::prelude::DataType;
use polars_arrow::array::{Array, ListArray, PrimitiveArray, Utf8ViewArray};
use tracewind_workload::{
    Access, BuildError, Builder, Bytes, Call, CollectiveKind, CommId, Message, OpId, Rank, Request,
    Selector, Time, UnknownName, Workload,
};

use super::{Cells, Frame};
use crate::error::{Error, Failure, Fault, Result, refuse};

const COLUMNS: [&str; 10] =
    ["rank", "op", "peer", "bytes", "tag", "time_ns", "comm", "id", "after", "cpu"];

/// A workload as a frame of operations. Each rank takes its own in order, unless the frame has a column `after`,
/// whose dependencies then give the only order.
///
/// ```
/// use tracewind::polars::df;
/// use tracewind::{Frame, Operations};
///
/// let records = df!("rank" => [0, 1], "op" => ["send", "recv"], "peer" => [1, 0], "bytes" => [64, 64])?;
/// let frame = Frame { name: "ping".to_owned(), records };
/// let workload = Operations { frame, ranks: None, communicators: Vec::new() }.build()?;
/// assert_eq!(workload.summary().p2p_bytes, 64);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Operations {
    /// The operations.
    pub frame: Frame,
    /// The size of the job; by default one more than the highest `rank`.
    pub ranks: Option<u32>,
    /// The members of the communicators that the column `comm` numbers from 0.
    pub communicators: Vec<Vec<u32>>,
}

#[derive(Clone, Copy)]
enum Verb {
    Compute,
    Wait,
    Send,
    Recv,
    Remote(Access),
    Collective(CollectiveKind),
}

const VERBS: [(&str, Verb); 7] = [
    ("compute", Verb::Compute),
    ("wait", Verb::Wait),
    ("send", Verb::Send),
    ("recv", Verb::Recv),
    ("put", Verb::Remote(Access::Put)),
    ("get", Verb::Remote(Access::Get)),
    ("atomic", Verb::Remote(Access::Atomic)),
];

/// The verb, and whether it blocks. As in MPI, an `i` before its name says that it does not.
#[inline]
fn verb(name: &str) -> Result<(Verb, bool)> {
    let (stem, blocks) = name.strip_prefix('i').map_or((name, true), |stem| (stem, false));
    let known = VERBS.iter().find(|verb| verb.0 == stem).map(|verb| verb.1);
    match known.or_else(|| stem.parse().ok().map(Verb::Collective)) {
        Some(verb) if blocks || !matches!(verb, Verb::Compute | Verb::Wait) => Ok((verb, blocks)),
        _ => {
            let collectives = CollectiveKind::ALL.iter().map(|kind| kind.name());
            let names = VERBS.iter().map(|verb| verb.0).chain(collectives);
            Err(UnknownName::new("operation", name, names).into())
        }
    }
}

/// What a record asks for.
enum Action {
    Compute(Time),
    Wait,
    Send(Message),
    Recv(Selector),
    Remote(Access, Rank, Bytes),
    Collective(Call),
}

type Integers = Cells<PrimitiveArray<i64>>;

/// The ids in the column `after`, and the lists that they are in unless each record has just one.
type Dependencies = (PrimitiveArray<i64>, Option<ListArray<i64>>);

struct Columns {
    rank: Integers,
    op: Cells<Utf8ViewArray>,
    peer: Integers,
    bytes: Integers,
    tag: Integers,
    time: Cells<PrimitiveArray<f64>>,
    comm: Integers,
    id: Integers,
    cpu: Integers,
    communicators: Vec<CommId>,
}

impl Columns {
    /// A record's rank and action, and whether that blocks.
    #[inline]
    fn read(&self, index: usize, job: &Builder) -> Result<(Rank, Action, bool)> {
        let rank = Rank(self.rank.required_below(index, job.ranks())?);
        let (verb, blocks) = verb(self.op.required(index)?)?;
        if !matches!(verb, Verb::Compute) && self.time.get(index).is_some_and(|ns| ns != 0.0) {
            refuse!("only `compute` has a `time_ns`");
        }
        let peer = || self.peer.required_below(index, job.ranks()).map(Rank);
        let tag = || Result::<_>::Ok(self.tag.below(index, u32::MAX)?.unwrap_or(0));
        let bytes = || match self.bytes.required(index)? {
            bytes @ 0.. => Ok(Bytes(bytes as u64)),
            bytes => refuse!("`bytes` is {bytes}, and cannot be negative"),
        };
        let comm = || match self.comm.get(index) {
            None => Ok(CommId::WORLD),
            Some(number) => match self.communicators.get(number as usize) {
                Some(&comm) if job.member_number(comm, rank).is_some() => Ok(comm),
                Some(_) => refuse!("rank {rank} is not in communicator {number}"),
                None => refuse!(
                    "`comm` is {number}, and there are {} communicators",
                    self.communicators.len()
                ),
            },
        };
        let member = |peer: Rank| match job.member_number(comm()?, peer) {
            Some(_) => Ok(peer),
            None => refuse!("the peer, rank {peer}, is not in the communicator"),
        };
        let action = match verb {
            Verb::Compute => match self.time.required(index)? {
                ns @ 0.0.. => Action::Compute(Time::from_ns(1).scaled(ns)),
                ns => refuse!("`time_ns` is {ns}, and has to be 0 or more"),
            },
            Verb::Wait => Action::Wait,
            Verb::Send => {
                Action::Send(Message::to(member(peer()?)?, bytes()?).tag(tag()?).comm(comm()?))
            }
            Verb::Recv => {
                let from =
                    self.peer.below(index, job.ranks())?.map(Rank).map(member).transpose()?;
                let from = from.map_or(Selector::ANY_SOURCE, Selector::from);
                Action::Recv(from.tag(tag()?).comm(comm()?))
            }
            Verb::Remote(access) => Action::Remote(access, peer()?, bytes()?),
            Verb::Collective(CollectiveKind::Barrier) => {
                Action::Collective(Call::barrier().comm(comm()?))
            }
            Verb::Collective(kind) => {
                let call = Call::new(kind, bytes()?).comm(comm()?);
                Action::Collective(match self.peer.below(index, job.ranks())? {
                    None => call,
                    Some(root) => match job.member_number(comm()?, Rank(root)) {
                        Some(member) => call.root(member),
                        None => refuse!("the root, rank {root}, is not in the communicator"),
                    },
                })
            }
        };
        Ok((rank, action, blocks))
    }
}

/// A rank's non-blocking operations that have not been waited for, each after its record's index.
#[derive(Clone, Default)]
struct Outstanding {
    named: AHashMap<i64, (usize, Request)>,
    unnamed: Vec<(usize, Request)>,
}

impl Operations {
    /// Matches the messages and collectives, as the reader of a trace does.
    pub fn build(&self) -> Result<Workload> {
        let frame = &self.frame;
        frame.check(&COLUMNS)?;
        let rank = frame.integers("rank")?;
        let highest = || rank.array.iter().flat_map(|it| it.non_null_values_iter()).max();
        let ranks = self.ranks.unwrap_or_else(|| {
            highest().unwrap_or(0).clamp(0, i64::from(Rank::LIMIT) - 1) as u32 + 1
        });
        if !(1..=Rank::LIMIT).contains(&ranks) {
            return Err(self.refusal(BuildError::Ranks(ranks.into())));
        }
        let mut job = Builder::new(ranks);
        job.format("frame", true);
        let members =
            |ranks: &Vec<u32>| job.communicator(ranks.iter().copied().map(Rank).collect());
        let columns = Columns {
            communicators: self.communicators.iter().map(members).collect(),
            rank,
            op: frame.texts("op")?,
            peer: frame.integers("peer")?,
            bytes: frame.integers("bytes")?,
            tag: frame.integers("tag")?,
            time: frame.reals("time_ns")?,
            comm: frame.integers("comm")?,
            id: frame.integers("id")?,
            cpu: frame.integers("cpu")?,
        };
        if frame.records.column("after").is_ok() {
            self.write_graphs(&columns, &mut job)?;
        } else if columns.cpu.array.is_some() {
            refuse!("{}: a column `cpu` needs a column `after`", frame.name);
        } else {
            self.write_sequences(&columns, &mut job)?;
        }
        job.finish().map_err(|error| self.refusal(error))
    }

    fn refusal(&self, error: BuildError) -> Error {
        let fault = if matches!(error, BuildError::Stall(_)) { Fault::Stall } else { Fault::Input };
        Error::from(Failure { fault, cause: error.to_string() }).within(&self.frame.name)
    }

    fn write_sequences(&self, columns: &Columns, job: &mut Builder) -> Result<()> {
        let mut outstanding = vec![Outstanding::default(); job.ranks() as usize];
        self.frame.for_each(|index| {
            let (rank, action, blocks) = columns.read(index, job)?;
            let (own, id) = (&mut outstanding[rank.index()], columns.id.get(index));
            let mut rank = job.rank(rank).at(index as u32 + 1);
            let request = match (action, blocks, id) {
                (Action::Compute(time), ..) => {
                    rank.compute(time);
                    return Ok(());
                }
                (Action::Wait, _, Some(id)) => {
                    let Some((_, request)) = own.named.remove(&id) else {
                        refuse!("the rank has no unfinished operation whose `id` is {id}");
                    };
                    rank.wait(request);
                    return Ok(());
                }
                (Action::Wait, _, None) => {
                    // `drain` would keep the capacity, and walk all of it at every later wait.
                    own.unnamed.extend(std::mem::take(&mut own.named).into_values());
                    own.unnamed.sort_unstable_by_key(|&(index, _)| index);
                    rank.wait_all(own.unnamed.drain(..).map(|(_, request)| request));
                    return Ok(());
                }
                (Action::Send(message), true, _) => rank.send(message),
                (Action::Send(message), false, _) => rank.isend(message),
                (Action::Recv(selector), true, _) => rank.recv(selector),
                (Action::Recv(selector), false, _) => rank.irecv(selector),
                (Action::Remote(access, to, bytes), true, _) => rank.remote(access, to, bytes),
                (Action::Remote(access, to, bytes), false, _) => rank.iremote(access, to, bytes),
                (Action::Collective(call), true, _) => rank.collective(call),
                (Action::Collective(call), false, _) => rank.icollective(call),
            };
            match id {
                _ if blocks => {}
                None => own.unnamed.push((index, request)),
                Some(id) if own.named.insert(id, (index, request)).is_some() => {
                    refuse!("the rank has an unfinished operation whose `id` is {id} already")
                }
                Some(_) => {}
            }
            Ok(())
        })
    }

    fn write_graphs(&self, columns: &Columns, job: &mut Builder) -> Result<()> {
        let mut named = vec![AHashMap::<i64, OpId>::new(); job.ranks() as usize];
        let mut written = Vec::with_capacity(self.frame.records.height());
        self.frame.for_each(|index| {
            let (rank, action, blocks) = columns.read(index, job)?;
            let cpu = columns.cpu.below(index, 256)?.unwrap_or(0) as u8;
            let mut graph = job.graph(rank).at(index as u32 + 1);
            let op = match (action, blocks) {
                (Action::Wait, _) | (_, false) => refuse!(
                    "where `after` gives the order, nothing blocks, and there is no `{}`",
                    columns.op.required(index)?
                ),
                (Action::Compute(time), _) => graph.compute(time, cpu),
                (Action::Send(message), _) => graph.send(message, cpu),
                (Action::Recv(selector), _) => graph.recv(selector, cpu),
                (Action::Remote(access, to, bytes), _) => graph.remote(access, to, bytes, cpu).op(),
                (Action::Collective(call), _) => graph.collective(call, cpu),
            };
            written.push((rank, op));
            match columns.id.get(index) {
                Some(id) if named[rank.index()].insert(id, op).is_some() => {
                    refuse!("the rank has an operation whose `id` is {id} already")
                }
                _ => Ok(()),
            }
        })?;
        let Some((ids, lists)) = self.dependencies()? else { return Ok(()) };
        self.frame.for_each(|index| {
            let (rank, op) = written[index];
            let (start, end) = match &lists {
                None => (index, index + 1),
                Some(lists) if lists.is_null(index) => (0, 0),
                Some(lists) => lists.offsets().start_end(index),
            };
            for id in (start..end).filter(|&at| ids.is_valid(at)).map(|at| ids.value(at)) {
                let Some(&first) = named[rank.index()].get(&id) else {
                    refuse!("`after` has {id}, and rank {rank} has no operation with that `id`");
                };
                job.graph(rank).requires(op, first, false);
            }
            Ok(())
        })
    }

    fn dependencies(&self) -> Result<Option<Dependencies>> {
        let Some(column) = self.frame.column("after") else { return Ok(None) };
        let series = column.as_materialized_series().rechunk();
        Ok(match series.list() {
            Ok(lists) if *lists.inner_dtype() == DataType::Null => None,
            Ok(lists) => {
                let ids = self.frame.whole("after", &lists.get_inner())?;
                Some((ids, Some(lists.downcast_as_array().clone())))
            }
            Err(_) => Some((self.frame.whole("after", &series)?, None)),
        })
    }
}
