//! Merges the calls of a rank's threads into one sequence.
//!
//! A call begins its operations at the time at which it was entered, and waits for them at the time at
//! which it returned. Threads compute side by side, so the rank computes as much as the busiest of them.

use std::ops::Range;

use tracewind_workload::Time;

use super::Job;
use super::process::Process;
use super::record::{Kind, MISSHAPEN, Record};
use crate::error::Parsed;

/// The calls since a second thread made one. Times are nanoseconds on the wall.
#[derive(Default)]
pub(super) struct Threads {
    calls: Vec<Call>,
    records: Vec<(Kind, u32, Range<usize>)>,
    numbers: Vec<i64>,
}

struct Call {
    position: u32,
    is_main: bool,
    /// The thread computed for `gap`, somewhere between its last return, if it had one, and `entered`.
    since: Option<u64>,
    gap: Time,
    entered: u64,
    returned: u64,
    records: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    Computes,
    Enters,
    Returns,
}

impl Threads {
    /// Keeps a record for [`replay`](Self::replay), unless the rank has had only one thread so far.
    pub(super) fn keep(&mut self, record: &Record) -> Parsed<bool> {
        let (position, next) = (record.position, self.records.len());
        match (record.kind, record.numbers, self.calls.last_mut()) {
            (Kind::Thread, &[is_main, since, entered, returned], _) => {
                if !(0 <= since && since <= entered && entered <= returned) {
                    return Err(MISSHAPEN.into());
                }
                let [since, entered, returned] = [since, entered, returned].map(|time| time as u64);
                let (is_main, since) = (is_main != 0, (since > 0).then_some(since));
                self.calls.push(Call {
                    position,
                    is_main,
                    since,
                    gap: record.gap,
                    entered,
                    returned,
                    records: next..next,
                });
            }
            (_, _, None) => return Ok(false),
            (kind, numbers, Some(call)) => {
                call.gap += record.gap;
                call.records.end = next + 1;
                self.records.push((
                    kind,
                    position,
                    self.numbers.len()..self.numbers.len() + numbers.len(),
                ));
                self.numbers.extend(numbers);
            }
        }
        Ok(true)
    }

    pub(super) fn replay(self, process: &mut Process, job: &mut Job) -> Parsed<()> {
        let others = self.calls.iter().filter(|call| !call.is_main).count();
        let what = "the calls of a rank's threads keep their recorded order";
        job.recording.job.assume(what, others as u64);

        // What came before the main thread's last return is in the log already.
        let mut now =
            self.calls.iter().find(|call| call.is_main).and_then(|call| call.since).unwrap_or(0);
        let mut moments = Vec::with_capacity(3 * self.calls.len());
        for (number, call) in self.calls.iter().enumerate() {
            let times = [
                (call.start(), Moment::Computes),
                (call.entered, Moment::Enters),
                (call.returned, Moment::Returns),
            ];
            moments.extend(times.map(|(time, moment)| (time, number, moment)));
        }
        moments.sort_unstable();
        let (mut computing, mut unfinished) =
            (Vec::<(usize, f64)>::new(), vec![Vec::new(); self.calls.len()]);
        let mut work = 0.0;
        for (at, &(time, number, moment)) in moments.iter().enumerate() {
            let call = &self.calls[number];
            work += computing.iter().map(|&(_, rate)| rate).fold(0.0, f64::max)
                * time.saturating_sub(now) as f64;
            now = now.max(time);
            if moment == Moment::Computes {
                computing.push((
                    number,
                    call.gap.0 as f64 / (call.entered - call.start()).max(1) as f64,
                ));
                continue;
            }
            process.compute(call.position, Time(std::mem::take(&mut work) as u64), Time::ZERO);
            let records = &self.records[call.records.clone()];
            let (first, last) =
                records.split_at(records.iter().take_while(|record| !is_ending(record.0)).count());
            if moment == Moment::Enters {
                computing.retain(|&(other, _)| other != number);
                let is_alone = moments[at + 1].1 == number;
                process.unfinished = (!is_alone).then(Vec::new);
                self.read(first, process, job)?;
                unfinished[number] = process.unfinished.take().unwrap_or_default();
            } else {
                std::mem::take(&mut unfinished[number])
                    .into_iter()
                    .for_each(|entries| process.log.end(entries));
                self.read(last, process, job)?;
            }
        }
        Ok(())
    }

    fn read(
        &self,
        records: &[(Kind, u32, Range<usize>)],
        process: &mut Process,
        job: &mut Job,
    ) -> Parsed<()> {
        records.iter().try_for_each(|&(kind, position, ref numbers)| {
            let record =
                Record { kind, position, gap: Time::ZERO, numbers: &self.numbers[numbers.clone()] };
            process.read(record, job).map_err(|cause| format!("record {position}: {cause}"))
        })
    }
}

impl Call {
    fn start(&self) -> u64 {
        self.since.unwrap_or(self.entered.saturating_sub(self.gap.0 / Time::from_ns(1).0))
    }
}

/// Whether a record tells what a call had waited for as it returned.
fn is_ending(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        Complete
            | TestedBefore
            | Received
            | Probe
            | Detach
            | Arrived
            | Flush
            | Fetched
            | Sync
            | Lock
            | Unlock
            | Epoch
            | ShmemWait
            | ShmemLock
            | End
    )
}
