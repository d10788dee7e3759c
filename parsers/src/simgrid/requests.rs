//! Turns a rank's actions into operations, once it is known which requests each wait ends.

use std::collections::VecDeque;

use ahash::AHashMap;
use tracewind_workload::{Builder, Call, Rank, RankBuilder, Time};

use super::action::{Action, Key, Posted};
use super::naming::Naming;

/// Which actions a reading holds back, besides those whose meaning is still open.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Keeping {
    /// A waitall with room for all pending requests ends them at once.
    #[default]
    Nothing,
    /// A waitall is held back, so that it can leave out the requests that a later wait or test names.
    Waitalls,
    /// Nothing is lowered before the whole trace is read.
    Everything,
}

/// The actions that a rank has not lowered yet, since later waits tell what earlier ones meant.
///
/// It stays empty for as long as it is plain which requests each wait ends.
#[derive(Default)]
pub(super) struct Backlog {
    pub(super) actions: Vec<(u32, Action)>,
    /// Those of its collectives, which are kept apart so that an action is plain to copy.
    pub(super) calls: VecDeque<Call>,
    /// The pending requests while `actions` is empty, the oldest first.
    open: VecDeque<(Key, Posted)>,
    /// The number of pending requests among `actions`.
    pending: u32,
    /// The waits so far do not account exactly for the requests.
    is_vague: bool,
    pub(super) keeping: Keeping,
    has_lowered_waitall: bool,
    /// Whether a wait or a test may have named a request that a waitall ended at once.
    pub(super) has_ended_too_much: bool,
    /// The line of the latest action.
    pub(super) line: u32,
}

impl Backlog {
    /// Enough actions to be worth lowering, and few enough to stay in the cache.
    const BATCH: usize = 2048;
    /// More requests than this would take too long to search.
    const MOST_OPEN: usize = 128;

    #[inline(always)]
    pub(super) fn is_held(&self) -> bool {
        self.keeping == Keeping::Everything
    }

    #[inline(always)]
    pub(super) fn push(&mut self, job: &mut Builder, rank: Rank, line: u32, action: &Action) {
        self.line = line;
        if !self.actions.is_empty() || self.is_held() || !self.lower_now(job, rank, action) {
            self.keep(job, rank, action);
        }
    }

    /// Lowers an action unless later ones may change its meaning, and returns whether it has.
    #[inline(always)]
    fn lower_now(&mut self, job: &mut Builder, rank: Rank, action: &Action) -> bool {
        let program = &mut job.rank(rank).at(self.line);
        if let Action::Wait(key) = *action {
            let mut keys = self.open.iter().map(|open| open.0);
            // The old syntax means the latest request, and the new the oldest that fits.
            let position = match key {
                Some(_) => keys.position(|it| it == key),
                None => keys.rposition(|it| it == key),
            };
            let named = match position {
                Some(0) => self.open.pop_front(),
                _ => position.and_then(|position| self.open.remove(position)),
            };
            return named.map(|(_, posted)| wait(program, posted)).is_some();
        }
        if let Action::WaitSome(count) = *action
            && self.keeping == Keeping::Nothing
            && count.is_none_or(|count| count as usize >= self.open.len())
        {
            self.has_lowered_waitall = true;
            self.open.drain(..).for_each(|(_, posted)| wait(program, posted));
            return true;
        }
        self.open.len() < Self::MOST_OPEN
            && start(program, action, &mut self.calls, |key, posted| {
                self.open.push_back((key, posted))
            })
    }

    /// Adds an action. Those before it are lowered if every request among them has ended.
    #[inline(never)]
    fn keep(&mut self, job: &mut Builder, rank: Rank, action: &Action) {
        self.keep_open();
        let ended = match *action {
            Action::Flops(time) => match self.actions.last_mut() {
                Some((_, Action::Flops(before))) if *before + time <= Time::LIMIT => {
                    return *before += time;
                }
                _ => 0,
            },
            Action::Sleep(_) => 0,
            Action::Wait(_) => 1,
            Action::WaitSome(count) => count.unwrap_or(self.pending),
            Action::Test(_) | Action::Poll => u32::MAX,
            _ => {
                if self.actions.len() >= Self::BATCH
                    && self.pending == 0
                    && !self.is_vague
                    && !self.is_held()
                {
                    let naming = Naming::of(&self.actions);
                    // A wait that names no request was counted as ending one.
                    self.is_vague = naming.stray > 0;
                    if !self.is_vague {
                        self.lower_by(naming, job, rank);
                        return self.push(job, rank, self.line, action);
                    }
                }
                self.pending += u32::from(action.posts().is_some());
                0
            }
        };
        self.is_vague |= ended > self.pending;
        self.pending = self.pending.saturating_sub(ended);
        self.actions.push((self.line, *action));
    }

    /// Makes the open requests the first actions.
    #[inline(always)]
    fn keep_open(&mut self) {
        while let Some((key, posted)) = self.open.pop_front() {
            self.actions.push((self.line, Action::Posted(key, posted)));
            self.pending += 1;
        }
    }

    /// Moves the rank's actions into the job.
    pub(super) fn lower(&mut self, job: &mut Builder, rank: Rank) {
        self.keep_open();
        self.lower_by(Naming::of(&self.actions), job, rank);
    }

    fn lower_by(&mut self, naming: Naming, job: &mut Builder, rank: Rank) {
        let Self { actions, calls, .. } = self;
        let Naming { ends, stray, has_missed, .. } = naming;
        self.has_ended_too_much |= has_missed && self.has_lowered_waitall;
        // For each action a list of the requests that it ends: the first, and by request the next.
        let mut first_ended = vec![None; if ends.is_empty() { 0 } else { actions.len() }];
        let mut next_ended = vec![None; ends.len()];
        for (request, end) in ends.iter().enumerate().rev() {
            next_ended[request] = end.and_then(|end| first_ended[end].replace(request as u32));
        }
        let mut requests = Vec::with_capacity(ends.len());
        let (mut unnamed, mut lost) = (VecDeque::new(), AHashMap::<_, VecDeque<_>>::new());
        let (mut guesses, mut polled) = (0, 0);
        for (at, (line, action)) in actions.iter().enumerate() {
            let program = &mut job.rank(rank).at(*line);
            let post = |_, posted| {
                if ends.get(requests.len()).is_none_or(Option::is_none) {
                    unnamed.push_back(posted);
                }
                requests.push(posted);
            };
            match *action {
                Action::PostLost(from) => {
                    lost.entry(from).or_default().push_back(program.irecv(from.into()))
                }
                Action::AwaitLost(from) => {
                    program.wait_all(lost.get_mut(&from).and_then(VecDeque::pop_front))
                }
                Action::Wait(_) | Action::Test(_) | Action::Poll => {
                    let (mut ended, mut next) = (0, first_ended.get(at).copied().flatten());
                    while let Some(request) = next.map(|request| request as usize) {
                        wait(program, requests[request]);
                        next = next_ended[request];
                        ended += 1;
                    }
                    polled += if matches!(action, Action::Poll) { ended } else { 0 };
                }
                Action::WaitSome(count) => {
                    let count =
                        count.map_or(unnamed.len(), |count| unnamed.len().min(count as usize));
                    guesses += u64::from(count < unnamed.len() && count > 0);
                    unnamed.drain(..count).for_each(|posted| wait(program, posted));
                }
                _ => _ = start(program, action, calls, post),
            }
        }
        actions.clear();
        job.assume("a waitall or waitany that covers only some requests ends the oldest", guesses);
        job.assume(
            "a request ends at the last testall, testany or testsome that may be its own",
            polled,
        );
        let endless = unnamed.into_iter().filter(|[first, _]| first.is_some()).count() as u64;
        job.assume("requests that no recorded wait ends hold nobody up", endless);
        job.ignore("waits that name no pending request", stray);
    }
}

/// Lowers an action whose meaning depends on no other, and returns whether it is one.
#[inline(always)]
fn start(
    program: &mut RankBuilder,
    action: &Action,
    calls: &mut VecDeque<Call>,
    post: impl FnOnce(Key, Posted),
) -> bool {
    let mut exchange = |message: Option<_>, selector| {
        [Some(program.irecv(selector)), message.map(|message| program.isend(message))]
    };
    let mut posted: Posted = [None; 2];
    match *action {
        Action::Flops(time) => program.flops(time),
        Action::Sleep(time) => program.sleep(time),
        Action::Send(message) => _ = message.map(|message| program.send(message)),
        Action::Recv(selector) => _ = program.recv(selector),
        Action::Collective => _ = calls.pop_front().map(|call| program.collective(call)),
        Action::SendRecv(message, selector) => {
            let both = exchange(message, selector);
            wait(program, both)
        }
        Action::Isend(message, _) => posted[0] = message.map(|message| program.isend(message)),
        Action::Irecv(selector, _) => posted[0] = Some(program.irecv(selector)),
        Action::Icollective(_) => {
            posted[0] = calls.pop_front().map(|call| program.icollective(call))
        }
        Action::IsendRecv(message, selector) => posted = exchange(message, selector),
        Action::Posted(_, earlier) => posted = earlier,
        Action::PostLost(_)
        | Action::AwaitLost(_)
        | Action::Wait(_)
        | Action::Test(_)
        | Action::Poll
        | Action::WaitSome(_) => return false,
    }
    if let Some(key) = action.posts() {
        post(key, posted);
    }
    true
}

#[inline(always)]
fn wait(program: &mut RankBuilder, posted: Posted) {
    for request in posted.into_iter().flatten() {
        program.wait(request);
    }
}
