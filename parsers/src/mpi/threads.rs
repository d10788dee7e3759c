//! Merges the calls of a rank's threads into one [`Log`].
//!
//! A call starts its operations at the time at which it began, and waits for them at the time at which it
//! returned. That order was seen in the recording, so no thread keeps another from what it did there.

use tracewind_workload::{Builder, Time};

use super::{Action, Log};
use crate::error::Parsed;

/// From one time of the rank's clock to another.
pub(crate) type Span = (Time, Time);

/// A reader of calls, each of which it knows by a number.
pub(crate) trait Reader {
    fn log(&mut self) -> &mut Log;
    fn read(&mut self, call: usize) -> Parsed<()>;
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Enters,
    Returns,
    StartsWork,
    StopsWork,
}

/// Reads `calls` in the order of time. `work` is when some thread is at work outside any call.
/// The rank computes at all times but those at which a thread is in a call and none is at work.
pub(crate) fn merge(reader: &mut impl Reader, calls: &[Span], work: &[Span]) -> Parsed<()> {
    let mut changes = Vec::with_capacity(2 * (calls.len() + work.len()));
    for (spans, begins, ends) in
        [(calls, Change::Enters, Change::Returns), (work, Change::StartsWork, Change::StopsWork)]
    {
        for (number, &(start, stop)) in spans.iter().enumerate() {
            changes.extend([(start, number, begins), (stop.max(start), number, ends)]);
        }
    }
    changes.sort_unstable();
    let (mut in_calls, mut at_work, mut now) =
        (0, 0, changes.first().map_or(Time::ZERO, |it| it.0));
    let mut waits = vec![Vec::new(); calls.len()];
    for (at, &(time, number, change)) in changes.iter().enumerate() {
        if in_calls == 0 || at_work > 0 {
            reader.log().work(time - now);
        }
        now = time;
        match change {
            Change::StartsWork => at_work += 1,
            Change::StopsWork => at_work -= 1,
            Change::Enters => {
                in_calls += 1;
                let first = reader.log().entries.len();
                reader.read(number)?;
                let log = reader.log();
                // The log's own clock would take the gaps of several threads for those of one.
                log.clock = None;
                log.spin = None;
                if changes[at + 1] != (calls[number].1, number, Change::Returns) {
                    waits[number] = log.take_waits(first);
                }
            }
            Change::Returns => {
                in_calls -= 1;
                std::mem::take(&mut waits[number]).into_iter().for_each(|it| reader.log().call(it));
            }
        }
    }
    Ok(())
}

/// Says that `count` calls were merged into those of their rank's main thread.
pub(crate) fn report(job: &mut Builder, count: u64) {
    job.assume("the calls of a rank's threads keep their recorded order", count);
}

impl Log {
    /// Makes the entries from `first` on block nobody, and returns what then waits for them.
    fn take_waits(&mut self, first: usize) -> Vec<Action> {
        let entries = self.entries.iter_mut().enumerate().skip(first);
        let waits = entries.filter_map(|(at, entry)| match entry.action {
            Action::Wait(_) | Action::Await { .. } | Action::Probe { .. } => {
                Some(std::mem::replace(&mut entry.action, Action::Nothing))
            }
            Action::Send { .. }
            | Action::Recv { .. }
            | Action::Collective(..)
            | Action::Across(..) => std::mem::take(&mut entry.blocking).then_some(Action::Wait(at)),
            _ => None,
        });
        waits.collect()
    }
}
