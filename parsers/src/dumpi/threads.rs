//! A rank of which several threads make calls.

use std::collections::BTreeMap;

use tracewind_workload::Time;

use super::calls::Rank;
use super::layouts::LAYOUTS;
use super::record::{RankFile, Record};
use crate::error::Parsed;
use crate::mpi::{self, Log, threads};

struct Reader<'a> {
    rank: &'a mut Rank,
    /// Each with its position.
    records: Vec<(u32, Record)>,
}

impl threads::Reader for Reader<'_> {
    fn log(&mut self) -> &mut Log {
        &mut self.rank.log
    }

    fn read(&mut self, call: usize) -> Parsed<()> {
        let (position, record) = &self.records[call];
        self.rank.read(*position, record).map(drop)
    }
}

/// Reads all of a file into `rank`, and returns how many calls were not those of its first thread.
pub(super) fn read(mut file: RankFile, rank: &mut Rank) -> Parsed<u64> {
    let (mut records, mut record) = (Vec::new(), Record::default());
    let name = |record: &Record| LAYOUTS[record.id].0;
    while file.next(&mut record)? {
        records.extend(
            (!name(&record).starts_with("Function_")).then(|| (file.position, record.clone())),
        );
        if name(&record) == "Finalize" {
            break;
        }
    }
    let main = records.first().map_or(0, |(_, record)| record.thread);
    let mut by_thread = BTreeMap::<_, Vec<_>>::new();
    records.iter().for_each(|(_, record)| by_thread.entry(record.thread).or_default().push(record));
    let span = |record: &Record| record.span.unwrap_or_default();
    let mut work = Vec::new();
    // A thread that only polls makes progress for the others, and is not at work in between.
    let polls = |record: &&Record| {
        name(record).starts_with("Test") || matches!(name(record), "Iprobe" | "Wtime")
    };
    for (_, calls) in
        by_thread.iter().filter(|(thread, calls)| **thread == main || !calls.iter().all(polls))
    {
        work.extend(calls.windows(2).map(|pair| (span(pair[0]).1, span(pair[1]).0)));
        work.extend(calls.iter().filter(|call| mpi::is_work(name(call))).map(|call| span(call)));
    }
    let others = records.len() - by_thread.get(&main).map_or(0, Vec::len);
    let end = records
        .last()
        .filter(|(_, last)| name(last) == "Finalize")
        .map_or(Time(u64::MAX), |it| span(&it.1).0);
    let calls: Vec<_> =
        records.iter().map(|(_, it)| (span(it).0.min(end), span(it).1.min(end))).collect();
    threads::merge(&mut Reader { rank, records }, &calls, &work)?;
    Ok(others as u64)
}
