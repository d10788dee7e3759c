//! A rank of which several threads communicate.

use std::ops::Range;

use super::{Process, is_work};
use crate::error::{LoadError, Parsed};
use crate::mpi::{Log, threads};
use crate::otf2::kinds::*;
use crate::otf2::regions::Region;
use crate::otf2::stream::{Fields, TIMESTAMP};
use crate::otf2::{Archive, Location};

/// A library call, or an event outside any.
struct Call<'a> {
    location: &'a Location,
    /// The records of its location before it.
    position: u32,
    ticks: (u64, u64),
    records: Range<usize>,
}

#[derive(Default)]
struct Calls<'a> {
    calls: Vec<Call<'a>>,
    records: Vec<(u8, Fields<'a>)>,
    /// When some thread is at work, in ticks.
    work: Vec<(u64, u64)>,
}

impl<'a> Calls<'a> {
    /// Adds a thread, and returns its first timestamp.
    fn add(&mut self, location: &'a Location, archive: &Archive) -> Parsed<u64> {
        let (mut first, mut now, mut position) = (None, 0, 0u32);
        // For each open region outside calls, whether it is idle; and how many are open in a call.
        let (mut regions, mut depth, mut is_working_call, mut has_team) =
            (Vec::new(), 0, false, true);
        archive.events(location, |kind, fields| {
            let was_in_call = depth > 0;
            match kind {
                TIMESTAMP => {
                    let next = now.max({ fields }.fixed()?);
                    let works = if was_in_call {
                        is_working_call
                    } else {
                        has_team && regions.last() != Some(&true)
                    };
                    self.work.extend((works && first.is_some()).then_some((now, next)));
                    first = first.or(Some(next));
                    now = next;
                }
                ENTER | CONTEXT_ENTER if was_in_call => depth += 1,
                ENTER | CONTEXT_ENTER => {
                    match archive.region(archive.entered(&location.local, kind, fields)?) {
                        Region::Call(name) => {
                            depth = 1;
                            is_working_call = is_work(name);
                        }
                        region => regions.push(matches!(region, Region::Idle)),
                    }
                }
                LEAVE | CONTEXT_LEAVE if was_in_call => depth -= 1,
                LEAVE | CONTEXT_LEAVE => drop(regions.pop()),
                // Between its teams a worker sleeps, with no region open. The thread that forks them goes on.
                TEAM_BEGIN => has_team = true,
                TEAM_END => has_team = location.is_main,
                _ => {}
            }
            let counts = is_two_sided(kind)
                || is_one_sided(kind)
                || matches!(kind, BUFFER_FLUSH | MEASUREMENT | RMA_WAIT_CHANGE);
            let start = self.records.len();
            if !was_in_call && (depth > 0 || counts) {
                self.calls.push(Call {
                    location,
                    position,
                    ticks: (now, now),
                    records: start..start,
                });
            }
            if let Some(call) =
                self.calls.last_mut().filter(|call| was_in_call || call.records.is_empty())
            {
                self.records.push((kind, fields));
                call.ticks.1 = now;
                call.records.end = start + 1;
            }
            // The tracer's pause is no work.
            if let (BUFFER_FLUSH, Some(call)) = (kind, self.calls.last_mut()) {
                now = now.max({ fields }.fixed()?);
                call.ticks.1 = now;
            }
            position = position.saturating_add((kind != TIMESTAMP && kind != ATTRIBUTES).into());
            Ok(())
        })?;
        Ok(first.unwrap_or(u64::MAX))
    }
}

struct Reader<'a> {
    process: Process<'a>,
    calls: Calls<'a>,
    origin: u64,
    /// The thread of the latest call.
    location: &'a Location,
}

impl threads::Reader for Reader<'_> {
    fn log(&mut self) -> &mut Log {
        &mut self.process.log
    }

    fn read(&mut self, call: usize) -> Parsed<()> {
        let (call, process) = (&self.calls.calls[call], &mut self.process);
        self.location = call.location;
        process.local = &call.location.local;
        process.position = call.position;
        process.ticks = Some((self.origin, call.ticks.0));
        process.call = "";
        process.depth = 0;
        let mut records = self.calls.records[call.records.clone()].iter();
        records.try_for_each(|&(kind, fields)| process.record(kind, fields))
    }
}

pub(super) fn read<'a>(mut process: Process<'a>, others: &'a [Location]) -> Result<Log, LoadError> {
    let (mut calls, mut origin) = (Calls::default(), u64::MAX);
    for location in [process.main].into_iter().chain(others) {
        let first = calls.add(location, process.archive);
        origin = origin.min(first.map_err(|cause| LoadError::at(&location.file, cause))?);
    }
    let merged = calls.calls.iter().filter(|call| !call.location.is_main).count();
    threads::report(&mut process.job.recording.job, merged as u64);

    // The program ends where the main thread enters MPI_Finalize.
    let is_last = |call: &&Call| {
        let Some(&(kind @ (ENTER | CONTEXT_ENTER), fields)) = calls.records.get(call.records.start)
        else {
            return false;
        };
        let region = process.archive.entered(&call.location.local, kind, fields);
        let region = region.map(|id| process.archive.region(id));
        matches!(region, Ok(Region::Call(name)) if name.ends_with("inalize"))
    };
    let end = calls.calls.iter().find(is_last).map_or(u64::MAX, |call| call.ticks.0);
    process.ticks = Some((origin, origin));
    let span =
        |&(start, stop): &(u64, u64)| (process.time(start.min(end)), process.time(stop.min(end)));
    let spans: Vec<_> = calls.calls.iter().map(|call| span(&call.ticks)).collect();
    let work: Vec<_> = calls.work.iter().map(span).collect();

    let mut reader = Reader { location: process.main, process, calls, origin };
    threads::merge(&mut reader, &spans, &work).map_err(|cause| {
        LoadError::at(&reader.location.file, format!("record {}: {cause}", reader.process.position))
    })?;
    Ok(reader.process.log)
}
