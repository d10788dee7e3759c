//! Puts each collective, send and receive together from the events that describe it.

use std::fmt;
use std::ops::Range;

use ahash::AHashMap;
use serde_json::Value;
use tracewind_workload::{Bytes, CollectiveKind, SendMode};

use super::Nanoseconds;
use super::arguments::{Arguments, list, ranks, width};
use super::events::{Event, Kind};
use crate::error::Parsed;
use crate::training::{Group, RankGraph, Work, count};

/// What a connection of NCCL's holds, so that its sender need not wait for the receiver.
const NCCL_BUFFER: Bytes = Bytes(4 << 20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Collective(CollectiveKind),
    Send,
    Receive,
}

/// The events of one call. At least one of the last two is there.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub(super) record: u32,
    pub(super) thread: i64,
    pub(super) span: Range<Nanoseconds>,
    pub(super) operation: Operation,
    pub(super) entry: Option<&'a Arguments>,
    pub(super) parameters: Option<&'a Arguments>,
    pub(super) annotation: Option<&'a Arguments>,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Collective(kind) => kind.name(),
            Self::Send => "send",
            Self::Receive => "recv",
        })
    }
}

/// `None` for what moves no data of its own.
pub(super) fn operation(name: &str) -> Parsed<Option<Operation>> {
    use {CollectiveKind::*, Operation::*};
    let plain = name.to_ascii_lowercase().replace('_', "");
    let known = [
        ("barrier", Some(Collective(Barrier))),
        ("reducescatter", Some(Collective(ReduceScatter))),
        ("allgather", Some(Collective(Allgather))),
        ("allreduce", Some(Collective(Allreduce))),
        ("alltoall", Some(Collective(Alltoall))),
        ("broadcast", Some(Collective(Broadcast))),
        ("reduce", Some(Collective(Reduce))),
        ("gather", Some(Collective(Gather))),
        ("scatter", Some(Collective(Scatter))),
        ("send", Some(Send)),
        ("recv", Some(Receive)),
        ("wait", None),
        ("init", None),
        ("coalesced", None),
    ];
    let found = known.into_iter().find(|(part, _)| plain.contains(part));
    found.map(|it| it.1).ok_or_else(|| format!("`{name:.60}` is no known collective"))
}

/// The calls in the order of their start, and the spans in which the program waits for one of NCCL's.
pub(super) fn find<'a>(
    events: &'a [Event],
    lenient: bool,
    graph: &mut RankGraph,
) -> Parsed<(Vec<Call<'a>>, Vec<Range<Nanoseconds>>)> {
    let (mut calls, mut waits) = (Vec::<Option<Call>>::new(), Vec::new());
    // By thread, the latest of each kind that may enclose what follows.
    let (mut entries, mut open_calls, mut open_waits) =
        (AHashMap::new(), AHashMap::<i64, usize>::new(), AHashMap::new());
    for Event { record, thread, span, kind } in events {
        let (args, name) = match kind {
            Kind::Entry(args) => {
                entries.insert(*thread, (&**args, span.end));
                continue;
            }
            Kind::Parameters(args) => (&**args, args.collective.as_str().unwrap_or("wait")),
            Kind::Annotation(args) => (&**args, &*args.name),
            _ => continue,
        };
        let entry = entries.get(thread).filter(|(_, end)| span.start < *end).map(|it| it.0);
        if entry.is_some_and(|entry| entry.name.contains("monitored_barrier")) {
            count(
                &mut graph.ignored,
                "messages of monitored_barrier, whose time counts as computation",
            );
            continue;
        }
        let is_annotation = matches!(kind, Kind::Annotation(_));
        // Old releases do not name these, so one is a wait only until an annotation shows within it.
        if let Some((index, _)) =
            open_waits.remove(thread).filter(|&(_, end)| is_annotation && span.start < end)
        {
            waits[index] = None;
        }
        // Its event has the shape of the dense tensor, and not the rows that are sent.
        if name.contains("sparse") {
            if !lenient {
                return Err(format!(
                    "record {record}: the profile has no size for `{name:.60}`; trace.lenient=true leaves it out"
                ));
            }
            count(&mut graph.ignored, "collectives of sparse tensors");
            continue;
        }
        let operation = match operation(name) {
            Ok(Some(operation)) => operation,
            Ok(None) if name == "wait" => {
                open_waits.insert(*thread, (waits.len(), span.end));
                waits.push(Some(span.clone()));
                continue;
            }
            Ok(None) => continue,
            Err(_) if lenient => {
                count(&mut graph.ignored, "collectives of no known kind");
                continue;
            }
            Err(cause) => return Err(format!("record {record}: {cause}")),
        };
        let outer = open_calls.get(thread).map(|&index| &mut calls[index]);
        match outer.filter(|outer| {
            outer.as_ref().is_some_and(|it| span.end <= it.span.end && it.annotation.is_none())
        }) {
            Some(Some(outer)) if is_annotation => {
                outer.annotation = Some(args);
                continue;
            }
            // A barrier is made of the allreduce within it.
            Some(outer) => *outer = None,
            None => {}
        }
        open_calls.insert(*thread, calls.len());
        calls.push(Some(Call {
            record: *record,
            thread: *thread,
            span: span.clone(),
            operation,
            entry,
            parameters: (!is_annotation).then_some(args),
            annotation: is_annotation.then_some(args),
        }));
    }
    Ok((calls.into_iter().flatten().collect(), waits.into_iter().flatten().collect()))
}

impl Call<'_> {
    pub(super) fn is_gloo(&self) -> bool {
        self.annotation.is_some_and(|it| it.name.starts_with("gloo:"))
    }

    /// Its position among the rank's groups, if it names one.
    pub(super) fn group(&self, graph: &mut RankGraph) -> Parsed<Option<usize>> {
        let Some((args, name)) =
            self.parameters.and_then(|args| Some((args, args.group.as_str()?)))
        else {
            return Ok(None);
        };
        if let Some(known) = graph.groups.iter().position(|group| *group.name == *name) {
            return Ok(Some(known));
        }
        let members = ranks(&args.members).ok_or_else(|| {
            format!("the ranks of group `{name:.60}` are not in the file, or are cut short")
        })?;
        graph.add_group(Group::new(name, &members)).map(Some)
    }

    pub(super) fn work(&self, group: usize, graph: &mut RankGraph) -> Parsed<Work> {
        let members = graph.groups[group].members.clone();
        let size =
            members.as_ref().map_or(graph.world.unwrap_or(1), |members| members.len() as u32);
        let is_scatter = self.operation == Operation::Collective(CollectiveKind::Scatter);
        let counted = self.parameters.and_then(|args| {
            Some((args, if is_scatter { &args.elements_out } else { &args.elements_in }.as_u64()?))
        });
        let input = match (counted, self.operation) {
            (_, Operation::Collective(CollectiveKind::Barrier) | Operation::Receive) => Some(0),
            (Some((args, elements)), _) => Some(elements.saturating_mul(width(&args.dtype)?)),
            (None, _) => self
                .annotation
                .map(Arguments::input_bytes)
                .transpose()?
                .flatten()
                .or(is_scatter.then_some(0)),
        };
        let input = input.ok_or_else(|| {
            format!("the {} has no size; profile with record_shapes=True", self.operation)
        })?;
        let input = Bytes(input.saturating_mul(if is_scatter && counted.is_some() {
            size.into()
        } else {
            1
        }));
        let scalar = |index| self.entry.and_then(|entry| entry.scalar(index));
        let peer = |stated: fn(&Arguments) -> &Value| {
            // An annotation ends in the peer, as in `nccl:send 0->1`.
            let named = || self.annotation?.name.rsplit_once(['>', '-'])?.1.parse().ok();
            let member = scalar(2)
                .filter(|_| self.entry.is_some_and(|it| !it.name.contains("any")))
                .or_else(named);
            let of_member = |member: u32| {
                members.as_ref().map_or(Some(member), |it| it.get(member as usize).copied())
            };
            self.parameters
                .and_then(|args| stated(args).as_u64()?.try_into().ok())
                .or_else(|| of_member(member?))
        };
        let is_wildcard = self.entry.is_some_and(|entry| entry.name.contains("any_source"));
        let tag = scalar(if is_wildcard { 2 } else { 3 }).filter(|_| self.is_gloo()).unwrap_or(0);
        let no_peer =
            || format!("the {} names no peer; profile with record_shapes=True", self.operation);
        Ok(match self.operation {
            Operation::Send => {
                let mode = if self.is_gloo() || input > NCCL_BUFFER {
                    SendMode::Standard
                } else {
                    SendMode::Buffered
                };
                Work::Send {
                    to: peer(|it| &it.destination).ok_or_else(no_peer)?,
                    group,
                    tag,
                    bytes: input,
                    mode,
                }
            }
            Operation::Receive if is_wildcard => Work::Receive { from: None, group, tag },
            Operation::Receive => {
                Work::Receive { from: Some(peer(|it| &it.source).ok_or_else(no_peer)?), group, tag }
            }
            Operation::Collective(kind) => {
                let root = scalar(if kind == CollectiveKind::Broadcast { 2 } else { 3 })
                    .filter(|_| kind.is_rooted());
                if kind.is_rooted() && root.is_none() {
                    count(&mut graph.assumed, "a collective's root is its group's first member");
                }
                let splits = (kind == CollectiveKind::Alltoall)
                    .then(|| self.splits(input, size, graph))
                    .flatten();
                Work::Collective { kind, group, input, splits, root }
            }
        })
    }

    /// The file counts rows, which are scaled to the input.
    fn splits(&self, input: Bytes, members: u32, graph: &mut RankGraph) -> Option<Vec<Bytes>> {
        let of_entry = self
            .entry
            .filter(|entry| entry.name.contains("alltoall_base"))
            .map(|entry| &entry.scalars[4]);
        let stated = self.parameters.map(|args| &args.splits).into_iter().chain(of_entry);
        let rows =
            stated.clone().find_map(list::<u64>).filter(|rows| rows.len() == members as usize);
        if rows.is_none() && !stated.into_iter().any(|it| it == "[]") {
            count(&mut graph.assumed, "an all-to-all sends equal parts to all");
        }
        let all = rows.iter().flatten().map(|&rows| u128::from(rows)).sum::<u128>().max(1);
        Some(
            rows?
                .into_iter()
                .map(|rows| Bytes((u128::from(input.0) * u128::from(rows) / all) as u64))
                .collect(),
        )
    }
}
