//! The logs that `tracewind record` has each rank write: MPI and OpenSHMEM calls, as numbers.

mod calls;
mod communicators;
mod memory;
mod partitions;
mod process;
mod record;
mod shmem;
mod sites;
mod threads;
mod windows;

use std::collections::BTreeMap;

use tracewind_workload::{Builder, Losses, Rank, Workload};

use crate::error::{Cause, LoadError};
use crate::input::File;
use crate::mpi::{self, Recording};
use crate::waits::History;
use communicators::Communicators;
use partitions::Transfers;
use process::Process;
use record::{Header, Kind, MAGIC, Records};
use sites::{Sites, Symbols};
use threads::Threads;

pub(crate) fn recognises(head: &[u8]) -> bool {
    head.starts_with(&MAGIC[..6])
}

/// What the logs of a job have in common.
struct Job {
    recording: Recording,
    communicators: Communicators,
    history: History,
    transfers: Transfers,
}

pub(crate) fn read(files: &[File], job: Builder) -> Result<Workload, LoadError> {
    let files = by_rank(files)?;
    let mut recording = Recording::new(job, files.len() as u64)?;
    recording.job.repair(Losses { pending_receives: true, ..Losses::default() });
    recording.job.hosts(files.iter().map(|(_, header)| &header.host));
    let history = History::new(files.iter().map(|(_, header)| header.host.clone()).collect());
    let (communicators, transfers) = Default::default();
    let mut job = Job { recording, communicators, history, transfers };

    // What one rank waited for changes the log of another. Without such waits, each is lowered as it is read.
    let mut has_waits = false;
    for (file, _) in &files {
        has_waits = has_waits || record::kinds(&file.bytes()?).any(Kind::may_wait_for_others);
    }
    let (mut logs, mut symbols) = (Vec::new(), Symbols::default());
    for (rank, (file, header)) in (0..).map(Rank).zip(&files) {
        let (mut process, mut threads) =
            (Process::new(rank, file.name(), header.by_cpu), Threads::default());
        let mut sites = Sites::default();
        visit(file, |record| {
            let is_site = sites.read(&record, rank, &mut symbols, &mut job.recording.job)?;
            if is_site || threads.keep(&record)? { Ok(()) } else { process.read(record, &mut job) }
        })?;
        threads.replay(&mut process, &mut job).map_err(|cause| LoadError::at(file, cause))?;
        let log = process.finish(&mut job);
        if has_waits { logs.push(log) } else { job.recording.add(log)? }
    }
    let Job { mut recording, history, transfers, .. } = job;
    if has_waits {
        let mut links = recording.resolve_probes(&mut logs);
        links.extend(history.resolve(&mut recording.job));
        links.extend(transfers.resolve());
        mpi::link(&mut logs, links);
        logs.into_iter().try_for_each(|log| recording.add(log))?;
    }
    recording.finish()
}

/// The log of rank 0 stands for those beside it too.
fn with_siblings(files: &[File]) -> Vec<File> {
    match files {
        [one] if &*one.name() == "rank-0.log" => {
            (0..).map_while(|rank| one.refer(&format!("rank-{rank}.log"))).collect()
        }
        _ => files.to_vec(),
    }
}

/// Exactly one log for each rank of one job.
fn by_rank(files: &[File]) -> Result<Vec<(File, Header)>, LoadError> {
    let mut logs = BTreeMap::<_, (File, Header)>::new();
    for file in with_siblings(files) {
        let (header, _) = Records::open(&file.head()?).map_err(|why| LoadError::at(&file, why))?;
        let first = logs.values().next();
        let other = logs.get(&header.rank).or(first.filter(|(_, it)| it.ranks != header.ranks));
        if let Some((other, _)) = other {
            let hint = "Record one job at a time. If there is one, the launcher belongs to \
                        another MPI than the program, or the program spawns processes.";
            let cause = format!("{} and {} are of different jobs", other.name(), file.name());
            return Err(LoadError::from(cause).hint(hint));
        }
        logs.insert(header.rank, (file, header));
    }
    let ranks = logs.values().next().map_or(1, |(_, header)| header.ranks);
    if let Some(rank) = (0..ranks).find(|rank| !logs.contains_key(rank)) {
        let hint = "Either it could not be written, or the rank ran without the recorder: every \
                    host must see the folder, and get LD_PRELOAD and TRACEWIND_RECORD.";
        let cause = Cause::Unfinished(format!("the log of rank {rank} of {ranks} is missing"));
        return Err(LoadError::from(cause).hint(hint));
    }
    Ok(logs.into_values().collect())
}

/// Hands each record of a log to `visitor`, and refuses a log that lacks its end.
fn visit(
    file: &File,
    mut visitor: impl FnMut(record::Record) -> Result<(), String>,
) -> Result<(), LoadError> {
    let bytes = file.bytes()?;
    let (header, mut records) = Records::open(&bytes).map_err(|why| LoadError::at(file, why))?;
    loop {
        let at = records.position + 1;
        let malformed = |cause| LoadError::at(file, format!("record {at}: {cause}"));
        let Some(record) = records.next().map_err(malformed)? else {
            let cause = format!(
                "the log stops before rank {} reaches MPI_Finalize or shmem_finalize",
                header.rank
            );
            return Err(LoadError::at(file, Cause::Unfinished(cause)));
        };
        let is_last = record.kind == Kind::End;
        visitor(record).map_err(malformed)?;
        if is_last {
            return records.finish().map_err(malformed);
        }
    }
}
