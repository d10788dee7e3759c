//! The binary form, which `txt2bin` writes and LogGOPSim runs. It has no padding.

use nom::Parser;
use nom::bytes::complete::take;
use nom::number::complete::{le_u32, le_u64, u8};
use tracewind_workload::{Builder, Bytes, Message, OpId, Rank, Selector, Time, Workload};

use crate::error::{LoadError, Parsed};
use crate::input::File;
use crate::text::Miss;

const MAGIC: [u8; 8] = 4223u64.to_le_bytes();
/// What LogGOPSim leaves there once it has run a file in place.
const SPENT: [u8; 8] = 2342u64.to_le_bytes();
const OPERATION: usize = 39;
const ANY: u32 = u32::MAX;
const DAMAGED: &str = "the file is cut off or damaged";

pub(crate) fn recognises(head: &[u8]) -> bool {
    head.starts_with(&MAGIC) || head.starts_with(&SPENT)
}

pub(super) fn read(file: &File, mut job: Builder) -> Result<Workload, LoadError> {
    let bytes = file.bytes()?;
    let body = bytes
        .strip_prefix(&MAGIC)
        .ok_or("LogGOPSim has used the file up in a run; make it again with txt2bin")?;
    let (mut table, (ranks, _)) =
        (le_u32::<_, Miss>, take(2usize)).parse_complete(body).map_err(|_| DAMAGED)?;
    job.format("goal", true);
    job.grow(ranks.into());
    job.status()?;
    let (name, mut unread) = (file.name(), body.len());
    for rank in (0..ranks).map(Rank) {
        let (start, end);
        (table, (start, end)) =
            (le_u64::<_, Miss>, le_u64).parse_complete(table).map_err(|_| DAMAGED)?;
        // Blocks that overlap could make a small file hold any number of operations.
        let block = body.get(start as usize..end as usize).filter(|block| block.len() <= unread);
        let in_rank = |cause: String| format!("rank {rank}: {cause}");
        let block = block.ok_or_else(|| in_rank(DAMAGED.into()))?;
        unread -= block.len();
        job.file(rank, &name);
        if !block.is_empty() {
            read_rank(block, rank, &mut job).map_err(in_rank)?;
        }
        job.status()?;
        job.close(rank);
    }
    Ok(job.finish()?)
}

fn read_rank(block: &[u8], rank: Rank, job: &mut Builder) -> Parsed<()> {
    let (rest, (count, roots)) =
        (le_u32::<_, Miss>, le_u32).parse_complete(block).map_err(|_| DAMAGED)?;
    let rest = rest
        .get(4 * roots as usize..)
        .and_then(|it| it.split_at_checked(OPERATION * count as usize));
    let (operations, appendix) = rest.ok_or(DAMAGED)?;
    let (operations, appendix) = (operations.as_chunks::<OPERATION>().0, appendix.as_chunks().0);
    for (record, operation) in (1..).zip(operations) {
        let fields =
            (u8::<_, Miss>, le_u32, le_u64, le_u32, u8, u8).parse_complete(&operation[4..]);
        let (_, (kind, peer, size, tag, cpu, nic)) = fields.map_err(|_| DAMAGED)?;
        let mut graph = job.graph(rank).at(record);
        match kind {
            1 => graph.send(Message::to(Rank(peer), Bytes(size)).tag(tag), cpu),
            2 => {
                let selector = if peer == ANY { Selector::ANY_SOURCE } else { Rank(peer).into() };
                graph.recv(if tag == ANY { selector.any_tag() } else { selector.tag(tag) }, cpu)
            }
            3 => graph.compute(Time::from_ns(size), cpu),
            _ => return Err(format!("operation {record} is of the unknown kind {kind}")),
        };
        graph.through_nic(if kind == 3 { 0 } else { nic });
    }
    let mut unread = appendix.len();
    for (first, operation) in (0..).map(OpId).zip(operations) {
        // A count and a position in the appendix: of those that wait for its end, and for its start.
        for (on_start, list) in [(false, &operation[23..]), (true, &operation[31..])] {
            let (_, (count, at)) =
                (le_u32::<_, Miss>, le_u32).parse_complete(list).map_err(|_| DAMAGED)?;
            unread = unread.checked_sub(count as usize).ok_or(DAMAGED)?;
            for entry in (at as usize..).take(count as usize) {
                let later = OpId(u32::from_le_bytes(*appendix.get(entry).ok_or(DAMAGED)?));
                job.graph(rank).at(first.0 + 1).requires(later, first, on_start);
            }
        }
    }
    Ok(())
}
