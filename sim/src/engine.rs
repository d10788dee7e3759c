//! Drives the shards of a machine through windows of simulated time, on one thread or several.

mod barrier;
mod parallel;

use tracewind_workload::Time;

use crate::JobId;
use crate::events::{Grid, WindowId};
use crate::ids::ShardId;

/// Events to simulate before the caller gets a look: some ten milliseconds of work.
const STRETCH: usize = 1 << 18;
/// Events per window and shard from which threads gain more than they lose in waiting for each other.
const DENSE: f32 = 40.0;

/// One shard's part of a fabric, as the engine sees it between windows.
pub(crate) trait Partition: Send {
    /// What it has for another shard.
    type Mail: Default + Send;

    /// The first window in which it has something to do.
    fn next_window(&self) -> WindowId;

    /// Whether it has nothing to do, but for its routing's alarms.
    fn is_idle(&self) -> bool {
        self.next_window() == WindowId::NEVER
    }

    /// About how many events its latest window had.
    fn events(&self) -> usize;

    /// A fabric that is always one shard has none.
    fn has_mail(&self, _to: ShardId) -> bool {
        false
    }

    /// Fills `mail`, which is empty, and returns when the first of it is due.
    fn post(&mut self, _to: ShardId, _mail: &mut Self::Mail) -> Option<Time> {
        None
    }

    /// Empties `mail`.
    fn receive(&mut self, _mail: &mut Self::Mail) {}

    /// The bit that its routing sends to all shards.
    fn is_raised(&self) -> bool;

    /// Learns that the OR of all shards' bits has changed.
    fn signal(&mut self, raised: bool, at: Time);
}

/// A change in the number of a job's timers and messages.
pub(crate) type Activity = (JobId, i64);

/// A part of a fabric, with the sources and sinks of its traffic.
pub(crate) trait Shard: Send {
    type Fabric: Partition;

    fn fabric(&self) -> &Self::Fabric;

    fn fabric_mut(&mut self) -> &mut Self::Fabric;

    fn simulate(&mut self, window: WindowId);

    /// Takes away the changes that it has counted, if any job is watched.
    fn take_activity(&mut self, _changes: &mut Vec<Activity>) {}
}

/// What is decided between windows. Every thread keeps its own copy, and all come to the same decisions.
#[derive(Clone, Default)]
struct Shared {
    /// The end of the last window.
    now: Time,
    /// A running mean of the events in a window.
    density: f32,
    /// The OR of the routings' bits.
    raised: bool,
    events_left: usize,
    /// Per watched job, its timers and messages.
    active: Vec<i64>,
    /// The watched jobs that have just come to have none.
    quiet: Vec<JobId>,
}

impl Shared {
    /// Takes in a window that all shards have simulated. Returns whether the routings have to be told of a change.
    #[inline(always)]
    fn note(&mut self, end: Time, events: usize, raised: bool) -> bool {
        self.now = end;
        self.density += (events as f32 - self.density) / 64.0;
        self.events_left = self.events_left.saturating_sub(events + 1);
        std::mem::replace(&mut self.raised, raised) != raised
    }

    /// The same as [`Engine::advance`], without the bookkeeping for other shards and for watched jobs.
    fn advance_alone(&mut self, shard: &mut impl Shard, grid: Grid, last: WindowId) {
        let (mut events, mut window) = (0, None);
        while let next = shard.fabric().next_window()
            && next <= last
            && events < self.events_left
        {
            shard.simulate(next);
            window = Some(next);
            events += shard.fabric().events() + 1;
            if shard.fabric().is_raised() != self.raised {
                self.raised = !self.raised;
                shard.fabric_mut().signal(self.raised, grid.end(next));
            }
        }
        self.now = window.map_or(self.now, |window| grid.end(window));
        self.events_left = self.events_left.saturating_sub(events);
    }

    /// Takes in all shards' changes of one window.
    fn count<'c>(&mut self, changes: impl Iterator<Item = &'c Activity> + Clone) {
        changes.clone().for_each(|&(job, change)| self.active[job.index()] += change);
        self.quiet.extend(changes.map(|&(job, _)| job).filter(|job| self.active[job.index()] == 0));
    }
}

pub(crate) struct Engine<S: Shard> {
    pub(crate) shards: Vec<S>,
    grid: Grid,
    shared: Shared,
    mail: <S::Fabric as Partition>::Mail,
    changes: Vec<Activity>,
}

impl<S: Shard> Engine<S> {
    /// It pauses whenever one of the first `watched_jobs` falls quiet.
    pub(crate) fn new(grid: Grid, shards: Vec<S>, watched_jobs: usize) -> Self {
        let events_left = STRETCH * shards.len();
        let shared = Shared { events_left, active: vec![0; watched_jobs], ..Shared::default() };
        Self { shards, grid, shared, mail: Default::default(), changes: Vec::new() }
    }

    /// The end of the last window that was simulated.
    pub(crate) fn now(&self) -> Time {
        self.shared.now
    }

    #[inline(always)]
    fn next_window(&self) -> WindowId {
        self.shards
            .iter()
            .map(|shard| shard.fabric().next_window())
            .min()
            .unwrap_or(WindowId::NEVER)
    }

    /// When the next thing happens, to the window. `None` if nothing ever will.
    pub(crate) fn next_time(&self) -> Option<Time> {
        let is_idle = self.shards.iter().all(|shard| shard.fabric().is_idle());
        (!is_idle).then(|| self.grid.start(self.next_window()))
    }

    /// The watched jobs that have had nothing under way since the latest window, in order.
    pub(crate) fn take_quiet_jobs(&mut self) -> Vec<JobId> {
        let mut quiet = std::mem::take(&mut self.shared.quiet);
        quiet.sort_unstable();
        quiet.dedup();
        quiet
    }

    /// Begins the next stretch of work, and says so, if the last is over.
    pub(crate) fn begin_stretch(&mut self) -> bool {
        let is_over = self.shared.events_left == 0;
        if is_over {
            self.shared.events_left = STRETCH * self.shards.len();
        }
        is_over
    }

    /// Simulates windows that begin by `until`, while the stretch lasts. It pauses when a watched job falls quiet.
    pub(crate) fn advance(&mut self, until: Time) {
        let (last, shards) = (self.grid.window(until), self.shards.len());
        let threshold = if shards > 1 { DENSE * shards as f32 } else { f32::INFINITY };
        self.count_activity();
        if self.shared.density >= threshold {
            // Threads stay on a little longer than they came, so that they do not come and go all the time.
            return self.advance_in_parallel(last, threshold / 2.0);
        }
        if let [shard] = &mut self.shards[..]
            && self.shared.active.is_empty()
        {
            return self.shared.advance_alone(shard, self.grid, last);
        }
        while self.shared.events_left > 0 && self.shared.density < threshold {
            let window = self.next_window();
            if window > last {
                return;
            }
            let (mut events, mut raised) = (0, false);
            for shard in &mut self.shards {
                if shard.fabric().next_window() == window {
                    shard.simulate(window);
                    events += shard.fabric().events();
                }
                raised |= shard.fabric().is_raised();
            }
            if shards > 1 {
                self.exchange();
            }
            if self.shared.note(Time(self.grid.width.0 * (window.0 + 1)), events, raised) {
                let now = self.shared.now;
                self.shards.iter_mut().for_each(|shard| shard.fabric_mut().signal(raised, now));
            }
            if !self.shared.active.is_empty() && self.count_activity() {
                return;
            }
        }
    }

    /// Returns whether a watched job is quiet.
    fn count_activity(&mut self) -> bool {
        self.changes.clear();
        self.shards.iter_mut().for_each(|shard| shard.take_activity(&mut self.changes));
        self.shared.count(self.changes.iter());
        !self.shared.quiet.is_empty()
    }

    fn exchange(&mut self) {
        for from in 0..self.shards.len() {
            for to in (0..self.shards.len() as u32).map(ShardId) {
                if self.shards[from].fabric().has_mail(to) {
                    self.shards[from].fabric_mut().post(to, &mut self.mail);
                    self.shards[to.index()].fabric_mut().receive(&mut self.mail);
                }
            }
        }
    }
}
