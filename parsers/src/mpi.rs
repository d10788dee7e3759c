//! MPI's bookkeeping, for every format that records calls with their handles.
//!
//! A reader writes each rank's calls into a [`Log`], which knows the rank's clock and requests.
//! A [`Recording`] of all logs then works out the communicators and lowers the calls.

mod across;
mod amend;
mod groups;
mod lower;
mod probes;
pub(crate) mod threads;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;
use tracewind_workload::{Access, Bytes, Call, SendMode, Time};

pub(crate) use across::{Across, Sides};
pub(crate) use amend::link;
pub(crate) use groups::GroupOp;
pub(crate) use lower::{Recording, creation};

/// A loop that does nothing but poll gets round in less than this, the tracer's own time included.
const SPIN: Time = Time::from_ns(1_000);

/// That of the messages of neighbourhood collectives. It is above any tag that a program can use.
pub(crate) const NEIGHBOUR_TAG: u32 = 1 << 31;

/// Whether the time in a call, named without its `MPI_`, is the program's own work.
pub(crate) fn is_work(call: &str) -> bool {
    call.starts_with("File_")
        || matches!(call, "Pack" | "Unpack" | "Pack_external" | "Unpack_external" | "Reduce_local")
}

/// A request or a group, by the number that the trace gives it. Numbers may be reused.
pub(crate) type Handle = u64;

/// What ranks in a call are relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    World,
    /// `MPI_COMM_SELF`.
    Own,
    Comm(Handle),
    Window(Handle),
}

/// What a call does. Peers and roots are members of the scope.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Send {
        scope: Scope,
        to: u32,
        tag: u32,
        bytes: Bytes,
        mode: SendMode,
    },
    /// `None` is the wildcard.
    Recv {
        scope: Scope,
        from: Option<u32>,
        tag: Option<u32>,
    },
    /// A probe that has found a message. It counts only after [`Recording::resolve_probes`].
    Probe {
        scope: Scope,
        from: u32,
        tag: u32,
    },
    Remote {
        scope: Scope,
        access: Access,
        target: u32,
        bytes: Bytes,
    },
    Collective(Scope, Box<Call>),
    /// A collective with a count of 0.
    EmptyCollective,
    Across(Scope, Box<Across>),
    /// Any creation of a communicator: those with one colour join, ordered by key. `None` joins none.
    Create {
        parent: Scope,
        new: Option<Handle>,
        how: Box<Creation>,
    },
    /// What the rank was told of a communicator that no recorded call made: its size, or its own number there.
    Describe {
        comm: Handle,
        size: Option<u32>,
        member: Option<u32>,
    },
    /// The handle of a communicator no longer means it.
    Free(Handle),
    /// Makes `window` address the members of `comm`.
    Expose {
        comm: Scope,
        window: Handle,
    },
    Group(Handle, Box<GroupOp>),
    /// Tells each rank of a group that an epoch of a window opens or closes.
    Signal {
        window: Handle,
        group: Handle,
        opens: bool,
    },
    /// Waits for that from each rank of a group.
    Await {
        window: Handle,
        group: Handle,
        opens: bool,
    },
    /// Gives a key to the entry before it, which is a one-sided operation.
    Watched(Handle),
    /// Waits until the operation with that key has been delivered here.
    Watch(Handle),
    /// Ends the request made by this earlier entry of the log.
    Wait(usize),
    /// The end of a phase.
    Boundary,
    /// A request that only its completion describes.
    Undescribed,
    /// A message to or from the null process, or a request that is not communication.
    Nothing,
}

#[derive(Clone, Debug)]
pub(crate) enum Creation {
    Split {
        colour: i64,
        key: i64,
    },
    /// Keeps the order, and any Cartesian shape.
    Duplicate,
    Group(Handle),
    Cartesian(Vec<u32>),
    /// Keeps these dimensions of a Cartesian communicator.
    Slice(Vec<bool>),
    /// An inter-communicator. Only the `leader` knows the other group's, as a member of `bridge`.
    Inter {
        leader: u32,
        bridge: Scope,
        remote_leader: u32,
        tag: i64,
    },
    /// The two groups of an inter-communicator as one, the `high` one last.
    Merge {
        high: bool,
    },
}

/// What MPI said of a completed request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Status {
    pub(crate) source: Option<u32>,
    pub(crate) tag: Option<u32>,
    pub(crate) cancelled: bool,
}

#[derive(Debug)]
struct Entry {
    /// The computation before it.
    compute: Time,
    position: u32,
    blocking: bool,
    cancelled: bool,
    action: Action,
}

/// The time between failed polls.
#[derive(Debug, Default)]
struct Spin {
    /// The gaps that were too short for work. They were waiting if a poll then succeeds.
    short: Time,
    since_poll: Time,
}

/// One rank's calls.
#[derive(Debug, Default)]
pub(crate) struct Log {
    file: Arc<str>,
    entries: Vec<Entry>,
    position: u32,
    /// When the latest call returned.
    clock: Option<Time>,
    /// Computation that no entry holds yet.
    compute: Time,
    /// Set while only polls have failed since the latest entry.
    spin: Option<Spin>,
    spins: u64,
    /// The entries of each request. An MPI library may hand out one handle for several requests
    /// that are complete at birth.
    pending: AHashMap<Handle, VecDeque<Range<usize>>>,
    persistent: AHashMap<Handle, Vec<Action>>,
    /// The buffered sends that no detach has waited for.
    buffered: Vec<usize>,
    /// Per window, the one-sided operations that nothing has waited for, by target and entry.
    unflushed: AHashMap<Scope, AHashMap<u32, Vec<usize>>>,
}

impl Log {
    pub(crate) fn new(file: Arc<str>) -> Self {
        Self { file, ..Self::default() }
    }

    /// Forgets all time so far: the program begins at `time`, or else with its next call.
    pub(crate) fn start(&mut self, time: Option<Time>) {
        self.clock = time;
        self.compute = Time::ZERO;
    }

    /// A call begins. The time since the last one returned is computation.
    pub(crate) fn enter(&mut self, position: u32, time: Time) {
        self.position = position;
        let gap = self.clock.map_or(Time::ZERO, |clock| time - clock);
        *self.spin.as_mut().map_or(&mut self.compute, |spin| &mut spin.since_poll) += gap;
        self.leave(time);
    }

    /// The call returns. The time inside it is not replayed.
    pub(crate) fn leave(&mut self, time: Time) {
        self.clock = self.clock.max(Some(time));
    }

    /// The current call is a test or a probe. Say so before what it completes.
    pub(crate) fn poll(&mut self, success: bool) {
        let Spin { mut short, since_poll } = self.spin.take().unwrap_or_default();
        *if since_poll < SPIN { &mut short } else { &mut self.compute } += since_poll;
        self.spins += u64::from(success && short > Time::ZERO);
        self.spin = (!success).then_some(Spin { short, since_poll: Time::ZERO });
    }

    /// A blocking call.
    pub(crate) fn call(&mut self, action: Action) {
        self.push(action, true);
    }

    /// A non-blocking call.
    pub(crate) fn post(&mut self, request: Handle, action: Action) {
        self.post_all(request, [action]);
    }

    /// A non-blocking call that stands for several operations.
    pub(crate) fn post_all(&mut self, request: Handle, actions: impl IntoIterator<Item = Action>) {
        let entries = self.begin(actions);
        self.pending.entry(request).or_default().push_back(entries);
    }

    /// Starts operations that have no request, for [`end`](Self::end).
    pub(crate) fn begin(&mut self, actions: impl IntoIterator<Item = Action>) -> Range<usize> {
        let first = self.entries.len();
        actions.into_iter().for_each(|action| _ = self.push(action, false));
        first..self.entries.len()
    }

    /// Waits for the operations of these entries.
    pub(crate) fn end(&mut self, entries: Range<usize>) {
        entries.for_each(|at| self.call(Action::Wait(at)));
    }

    /// A send and a receive that run side by side, and end together.
    pub(crate) fn exchange(&mut self, send: Action, recv: Action) {
        let entries = self.begin([recv, send]);
        self.end(entries);
    }

    /// Makes a persistent request.
    pub(crate) fn prepare(&mut self, request: Handle, action: Action) {
        self.prepare_all(request, vec![action]);
    }

    /// Makes a persistent request that stands for several operations.
    pub(crate) fn prepare_all(&mut self, request: Handle, actions: Vec<Action>) {
        self.persistent.insert(request, actions);
    }

    /// A request goes on under another handle.
    pub(crate) fn rename(&mut self, old: Handle, new: Handle) {
        if let Some(actions) = self.persistent.remove(&old) {
            self.persistent.insert(new, actions);
        } else if let Some(entries) = self.take(old) {
            self.pending.entry(new).or_default().push_back(entries);
        }
    }

    /// The communicator of a request that is one receive.
    pub(crate) fn scope_of(&mut self, request: Handle) -> Option<Scope> {
        if let Action::Recv { scope, .. } = self.oldest(request)?.action {
            Some(scope)
        } else {
            None
        }
    }

    /// Starts a persistent request. Returns whether there is one.
    pub(crate) fn activate(&mut self, request: Handle) -> bool {
        self.persistent.get(&request).cloned().map(|all| self.post_all(request, all)).is_some()
    }

    /// What a persistent request does, if that is one operation.
    pub(crate) fn prepared(&self, request: Handle) -> Option<&Action> {
        self.persistent.get(&request).filter(|actions| actions.len() == 1)?.first()
    }

    /// Says what an [`Action::Undescribed`] request was. Returns whether there is one.
    pub(crate) fn describe(&mut self, request: Handle, action: Action) -> bool {
        self.oldest(request).map(|entry| entry.action = action).is_some()
    }

    /// The same for a request that has left room for several operations.
    pub(crate) fn describe_all(&mut self, request: Handle, actions: Vec<Action>) {
        let entries = self.pending.get(&request).and_then(VecDeque::front).cloned();
        for (at, action) in entries.into_iter().flatten().zip(actions) {
            self.entries[at].action = action;
        }
    }

    /// Asks to cancel a request, which is taken to succeed unless its status denies it.
    pub(crate) fn cancel(&mut self, request: Handle) {
        self.oldest(request).into_iter().for_each(|entry| entry.cancelled = true);
    }

    /// Denies it for a request that no wait will end.
    pub(crate) fn fail_to_cancel(&mut self, request: Handle) {
        self.oldest(request).into_iter().for_each(|entry| entry.cancelled = false);
    }

    /// A wait or a test ends a request. A null or inactive one is no error.
    pub(crate) fn complete(&mut self, request: Handle, status: Option<Status>) {
        let Some(entries) = self.take(request) else { return };
        // Libraries leave the status of a compound request undefined.
        if let ([entry], Some(status)) = (&mut self.entries[entries.clone()], status) {
            entry.cancelled &= status.cancelled;
            entry.action.pin(status);
        }
        self.end(entries);
    }

    /// Whether a recorded call made this request.
    pub(crate) fn knows(&self, request: Handle) -> bool {
        self.pending.contains_key(&request) || self.persistent.contains_key(&request)
    }

    /// Gives up a request, which goes on unawaited.
    pub(crate) fn free(&mut self, request: Handle) {
        self.take(request);
        self.persistent.remove(&request);
    }

    /// A one-sided operation that only a flush of its window ends. With a `request`, that can too.
    pub(crate) fn access(&mut self, request: Option<Handle>, action: Action) {
        let Action::Remote { scope, target, .. } = action else { return };
        let at = self.push(action, false);
        self.unflushed.entry(scope).or_default().entry(target).or_default().push(at);
        request
            .into_iter()
            .for_each(|request| self.pending.entry(request).or_default().push_back(at..at + 1));
    }

    /// Waits for the one-sided operations on one window or all, to one target or all.
    pub(crate) fn flush(&mut self, window: Option<Scope>, target: Option<u32>) {
        let mut ended: Vec<usize> = match (window, target) {
            (Some(window), Some(target)) => self
                .unflushed
                .get_mut(&window)
                .and_then(|targets| targets.remove(&target))
                .unwrap_or_default(),
            (Some(window), None) => self
                .unflushed
                .remove(&window)
                .into_iter()
                .flatten()
                .flat_map(|(_, all)| all)
                .collect(),
            (None, _) => self
                .unflushed
                .drain()
                .flat_map(|(_, targets)| targets)
                .flat_map(|(_, all)| all)
                .collect(),
        };
        ended.sort_unstable();
        ended.into_iter().for_each(|at| self.call(Action::Wait(at)));
    }

    fn oldest(&mut self, request: Handle) -> Option<&mut Entry> {
        let entries = self.pending.get(&request)?.front()?;
        self.entries[entries.clone()].first_mut()
    }

    fn take(&mut self, request: Handle) -> Option<Range<usize>> {
        let queue = self.pending.get_mut(&request)?;
        let at = queue.pop_front();
        if queue.is_empty() {
            self.pending.remove(&request);
        }
        at
    }

    fn push(&mut self, action: Action, blocking: bool) -> usize {
        if let Action::Send { mode: SendMode::Buffered, .. } = action {
            self.buffered.push(self.entries.len());
        }
        let compute = std::mem::take(&mut self.compute)
            + self.spin.take().map_or(Time::ZERO, |it| it.short + it.since_poll);
        self.entries.push(Entry {
            compute,
            position: self.position,
            blocking,
            cancelled: false,
            action,
        });
        self.entries.len() - 1
    }
}

impl Action {
    /// One of MPI's collectives, from a trace that has its true count.
    pub(crate) fn collective(scope: Scope, call: Box<Call>) -> Self {
        if call.is_empty() { Self::EmptyCollective } else { Self::Collective(scope, call) }
    }

    /// Replaces a receive's wildcards by what it really received.
    pub(crate) fn pin(&mut self, status: Status) {
        match self {
            // MPICH's null process has the number of DUMPI's wildcard, and leaves no source.
            Self::Recv { from: None, .. } if status.source.is_none() => *self = Self::Nothing,
            Self::Recv { from, tag, .. } => {
                *from = from.or(status.source);
                *tag = tag.or(status.tag);
            }
            _ => {}
        }
    }
}
