//! Turns one file's records into a graph, with the order that a GPU gives them and that the file leaves out.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ahash::AHashMap;
use tracewind_workload::{Bytes, Notes, SendMode, Time};

use super::Groups;
use super::records::{Kind, Record, Records};
use crate::LoadOptions;
use crate::error::{LoadError, Parsed};
use crate::input::File;
use crate::training::{Group, Node, NodeId, RankGraph, Work, count};

const COMMUNICATION: u8 = 0;
const MEMORY: u8 = 1;
/// The processors from this one on are the host's threads and the GPU's streams.
const FIRST_COMPUTING: u8 = 2;

struct Lowering<'a> {
    graph: RankGraph,
    known: [&'a Groups; 2],
    used: AHashMap<&'a str, usize>,
    element: u64,
}

/// `named` is the number of ranks that the `groups` name.
pub(super) fn lower(
    file: &File,
    rank: u32,
    all: Records,
    (groups, named): (&Groups, Option<u32>),
    options: &LoadOptions,
) -> Result<RankGraph, LoadError> {
    let Records { is_from_stage, has_version, world, groups: own, records } = &all;
    let own = own.iter().map(|group| (group.name.clone(), group.clone())).collect();
    let element = options.chakra_element_size.filter(|_| *is_from_stage);
    let graph = RankGraph { world: world.or(named), ..RankGraph::new(file, rank) };
    let mut lowering = Lowering {
        graph,
        known: [&own, groups],
        used: AHashMap::new(),
        element: element.map_or(1, |it| it.0),
    };
    if *is_from_stage && element.is_none() {
        count(
            &mut lowering.graph.assumed,
            "STAGE counts elements, each taken as 1 B; set trace.chakra_element_size, to 2 B for BF16",
        );
    }

    let is_recorded = !has_version && records.iter().any(|record| record.is_on_host);
    let (mut ids, mut latest, mut processors) = (AHashMap::new(), AHashMap::new(), AHashMap::new());
    let mut latest_kernel = None;
    for index in order(records, options.lenient, &mut lowering.graph.ignored)? {
        let record = &records[index];
        let work =
            lowering.work(record).map_err(|cause| format!("record {}: {cause}", index + 1))?;
        let (graph, next) = (&mut lowering.graph, processors.len());
        let mut after: Vec<NodeId> =
            record.after.iter().filter_map(|id| ids.get(id).copied()).collect();
        let id = NodeId(graph.nodes.len() as u32);
        let mut infer = |first: Option<NodeId>, what| {
            if let Some(first) = first.filter(|first| !after.contains(first)) {
                after.push(first);
                count(&mut graph.assumed, what);
            }
        };
        if let Some(stream) = record.stream.filter(|_| !record.is_on_host) {
            infer(latest.insert(stream, id), "a stream runs its work in the order of the ids");
        }
        let processor = match (&work, record.kind) {
            (Work::Collective { .. }, _) => {
                infer(
                    latest_kernel.filter(|_| is_recorded),
                    "a collective waits for the kernel that was launched before it",
                );
                COMMUNICATION
            }
            (_, Kind::Send | Kind::Receive | Kind::Other) => COMMUNICATION,
            (_, Kind::Memory) => MEMORY,
            _ => {
                latest_kernel = if record.is_on_host { latest_kernel } else { Some(id) };
                let own = *processors.entry((record.is_on_host, record.stream)).or_insert(next);
                FIRST_COMPUTING + (own % usize::from(u8::MAX - FIRST_COMPUTING)) as u8
            }
        };
        ids.insert(
            record.id,
            graph.push(Node { record: index as u32 + 1, processor, work }, after),
        );
    }
    Ok(lowering.graph)
}

/// The records in an order in which they could run, with the lowest id first wherever there is a choice.
pub(super) fn order(
    records: &[Record],
    lenient: bool,
    ignored: &mut Notes,
) -> Result<Vec<usize>, LoadError> {
    let blame = |index: usize, cause: String| {
        LoadError::from(format!("record {}: node {} {cause}", index + 1, records[index].id))
    };
    let mut indices = AHashMap::with_capacity(records.len());
    for (index, record) in records.iter().enumerate() {
        if indices.insert(record.id, index).is_some() {
            return Err(blame(index, "has the id of an earlier one".into()));
        }
    }
    let (mut missing, mut successors) =
        (vec![0usize; records.len()], vec![Vec::new(); records.len()]);
    for (index, record) in records.iter().enumerate() {
        for id in &record.after {
            match indices.get(id) {
                Some(&first) => {
                    missing[index] += 1;
                    successors[first].push(index);
                }
                None if lenient => count(ignored, "dependencies on nodes that are not in the file"),
                None => {
                    let error =
                        blame(index, format!("depends on node {id}, which is not in the file"));
                    return Err(error.hint(
                        "the file may be cut off; trace.lenient=true drops such dependencies",
                    ));
                }
            }
        }
    }
    let entry = |index: usize| Reverse((records[index].id, index));
    let mut ready: BinaryHeap<_> =
        (0..records.len()).filter(|&index| missing[index] == 0).map(entry).collect();
    let mut order = Vec::with_capacity(records.len());
    while let Some(Reverse((_, index))) = ready.pop() {
        order.push(index);
        for &then in &successors[index] {
            missing[then] -= 1;
            ready.extend((missing[then] == 0).then(|| entry(then)));
        }
    }
    match missing.iter().position(|&missing| missing > 0) {
        Some(index) => {
            Err(blame(index, "can never start, as its `data_deps` lead to a cycle".into()))
        }
        None => Ok(order),
    }
}

impl<'a> Lowering<'a> {
    fn work(&mut self, record: &'a Record) -> Parsed<Work> {
        let bytes = Bytes(record.size.saturating_mul(self.element));
        let recorded = Work::Compute(Time(record.microseconds.saturating_mul(1_000_000)));
        let peer = |name| {
            record.peer.ok_or_else(|| format!("it has no `{name}`; PyTorch's converter leaves out the peer, but the profiler's own trace has it"))
        };
        Ok(match record.kind {
            Kind::Other => Work::Delay(Time::ZERO),
            Kind::Compute | Kind::Memory if record.microseconds > 0 || record.is_on_host => {
                recorded
            }
            Kind::Compute if record.flops == 0 && bytes.0 == 0 => recorded,
            Kind::Compute | Kind::Memory => {
                count(
                    &mut self.graph.assumed,
                    "a node without a duration takes the roofline of gpu.speed and gpu.memory_bandwidth",
                );
                Work::Kernel { flops: record.flops, bytes }
            }
            Kind::Collective(None) if record.is_on_host => recorded,
            Kind::Collective(None) => return Err("the collective has no `comm_type`".into()),
            Kind::Collective(Some(kind)) => {
                if kind.is_rooted() {
                    count(
                        &mut self.graph.assumed,
                        "a collective's root is its group's first member",
                    );
                }
                if record.spans_some_dimensions {
                    return Err("its `involved_dim` names its members by a topology of ASTRA-sim's; write the trace with `pg_name`".into());
                }
                Work::Collective {
                    kind,
                    group: self.group(record.group.as_deref())?,
                    input: bytes,
                    splits: None,
                    root: None,
                }
            }
            // ASTRA-sim lets a send end without its receive, and graphs rely on that.
            Kind::Send => Work::Send {
                to: peer("comm_dst")?,
                group: self.everyone()?,
                tag: record.tag,
                bytes,
                mode: SendMode::Buffered,
            },
            Kind::Receive => Work::Receive {
                from: Some(peer("comm_src")?),
                group: self.everyone()?,
                tag: record.tag,
            },
        })
    }

    /// The peers of sends and receives are ranks of the job, even where group `0` has only some.
    fn everyone(&mut self) -> Parsed<usize> {
        let known = self.used.get("").copied();
        let group = known.map_or_else(|| self.graph.add_group(Group::world()), Ok)?;
        self.used.insert("", group);
        Ok(group)
    }

    fn group(&mut self, name: Option<&'a str>) -> Parsed<usize> {
        let name = name.filter(|name| !name.is_empty()).unwrap_or("0");
        if let Some(&known) = self.used.get(name) {
            return Ok(known);
        }
        let listed = self.known.iter().find_map(|groups| groups.get(name)).cloned();
        let unknown = || {
            format!(
                "the ranks of group `{name:.60}` are not in the trace, nor in a file PREFIX.json beside it"
            )
        };
        let group = self
            .graph
            .add_group(listed.or_else(|| (name == "0").then(Group::world)).ok_or_else(unknown)?)?;
        self.used.insert(name, group);
        Ok(group)
    }
}
