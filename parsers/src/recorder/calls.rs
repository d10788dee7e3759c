//! What the records of MPI calls mean. The C file that writes a record lists its numbers.

use std::sync::Arc;

use ahash::AHashMap;
use tracewind_workload::{Access, Builder, Call, Rank, SendMode, Time};

use super::communicators::{Communicators, View, group};
use super::record::{self, Kind, MISSHAPEN, Record, choose, natural, size, text};
use super::requests::{Issue, Requests};
use super::waits::Links;
use crate::error::Parsed;
use crate::mpi::{Action, GroupOp, Handle, Log, Recording, Scope, creation};

const ANY: i64 = -1;
/// Above any tag that a program can use.
const NEIGHBOUR_TAG: u32 = 1 << 31;
/// The group of all ranks.
const EVERYBODY: Handle = 0;

/// One rank, as its log is read.
pub(super) struct Process {
    pub(super) rank: Rank,
    pub(super) log: Log,
    pub(super) requests: Requests,
    clock: Time,
    by_cpu: bool,
    communicators: AHashMap<i64, View>,
    /// A window's puts, and apart from them the accesses that fetch, since a local flush ends only those.
    windows: AHashMap<i64, [Handle; 2]>,
    /// Per window, the group that it accesses (`true`) or is exposed to.
    epochs: AHashMap<(Handle, bool), Handle>,
    handles: Handle,
}

impl Process {
    pub(super) fn new(rank: Rank, file: Arc<str>, by_cpu: bool) -> Self {
        let mut log = Log::new(file);
        log.start(Some(Time::ZERO));
        let communicators = [(0, View::of(Scope::World)), (1, View::of(Scope::Own))].into();
        let (requests, windows, epochs) = Default::default();
        let clock = Time::ZERO;
        Self { rank, log, requests, clock, by_cpu, communicators, windows, epochs, handles: 0 }
    }

    pub(super) fn read(
        &mut self,
        record: Record,
        recording: &mut Recording,
        communicators: &mut Communicators,
        links: &Links,
    ) -> Parsed<()> {
        self.clock += record.gap;
        self.log.enter(record.position, self.clock);
        let (log, job) = (&mut self.log, &mut recording.job);
        match (record.kind, record.numbers) {
            (Kind::End, &[wall, cpu]) => self.remark_on_clock(wall, cpu, job),
            (Kind::Note, [0, what @ ..]) => job.ignore(&text(what), 1),
            (Kind::Note, [1, what @ ..]) => job.assume(&text(what), 1),
            (Kind::Spin, &[polls]) => job.assume(
                "failed polls in a tight loop that ends in success are waiting",
                natural(polls)?,
            ),
            (Kind::Thread, []) => {
                job.assume("calls on other threads join the rank's in the order of their return", 1)
            }
            (Kind::Start, requests) => {
                requests.iter().try_for_each(|&request| self.requests.start(log, request))?
            }
            (Kind::Complete, numbers) if numbers.len() % 4 == 0 => {
                numbers.as_chunks().0.iter().for_each(|&ended| self.requests.complete(log, ended))
            }
            (Kind::Free, &[request, 0]) => self.requests.free(log, request),
            (Kind::Free, &[request, 1]) => self.requests.cancel(log, request),
            (Kind::Rename, &[message, request]) => self.requests.rename(message, request),
            (
                Kind::Messages | Kind::Neighbours | Kind::Collective,
                &[how, request, comm, ref rest @ ..],
            ) => {
                let view = self.view(comm)?;
                let parts = operation(record.kind, view, rest, job)?;
                self.requests.issue(&mut self.log, Issue::new(how, request)?, view, parts);
            }
            (Kind::Communicator, &[how, request, makers, made, ref groups @ ..]) => {
                let parent = (makers != made).then(|| self.view(makers)).transpose()?;
                if !groups.is_empty() {
                    let parent = parent.map(|view| view.scope);
                    let view = communicators.join(self.rank, parent, groups, recording)?;
                    self.communicators.insert(made, view);
                }
                let view = self.view(makers)?;
                let parts = vec![Action::Collective(view.scope, creation().into())];
                self.requests.issue(&mut self.log, Issue::new(how, request)?, view, parts);
            }
            (Kind::Window | Kind::Access | Kind::Flush | Kind::Fence | Kind::Epoch, numbers) => {
                self.one_sided(record.kind, numbers)?
            }
            _ => self.shmem(&record, recording, communicators, links)?,
        }
        Ok(())
    }

    /// A rank spins while it waits, so one that has a core to itself uses it throughout.
    fn remark_on_clock(&self, wall: i64, cpu: i64, job: &mut Builder) {
        let was_off_core = wall > 100_000_000 && cpu < wall / 5 * 4;
        if self.by_cpu {
            job.assume("a rank's computation is its CPU time", 1);
        } else if was_off_core {
            let what = "a rank was off its core for over a fifth of the run, \
                        and that time counts as computation (see `record --clock`)";
            job.assume(what, 1);
        }
    }

    fn view(&self, comm: i64) -> Parsed<View> {
        let unknown = "no recorded call made its communicator; \
                       those of sessions, and of spawned or connected processes, are not supported";
        Ok(*self.communicators.get(&comm).ok_or(unknown)?)
    }

    fn window(&self, window: i64) -> Parsed<[Handle; 2]> {
        Ok(*self.windows.get(&window).ok_or("no recorded call made its window")?)
    }

    fn handle(&mut self) -> Handle {
        self.handles += 1;
        self.handles
    }

    fn flush(&mut self, halves: &[Handle], target: Option<u32>) {
        halves.iter().for_each(|&half| self.log.flush(Some(Scope::Window(half)), target));
    }

    fn one_sided(&mut self, kind: Kind, numbers: &[i64]) -> Parsed<()> {
        let barrier = |window| Action::Collective(Scope::Window(window), Call::barrier().into());
        match (kind, numbers) {
            (Kind::Window, &[comm, window]) => {
                let (comm, halves) = (self.view(comm)?.scope, [self.handle(), self.handle()]);
                self.windows.insert(window, halves);
                halves
                    .into_iter()
                    .for_each(|window| self.log.call(Action::Expose { comm, window }));
                self.log.call(Action::Group(EVERYBODY, GroupOp::Of(Scope::World).into()));
                self.log.call(barrier(halves[0]));
            }
            (Kind::Access, &[how, request, window, access, target, bytes]) => {
                let Ok(target) = target.try_into() else { return Ok(()) };
                let access = record::access(access)?;
                let scope = Scope::Window(self.window(window)?[usize::from(access != Access::Put)]);
                let part = (how != 0).then(|| self.requests.part_of(request, View::of(scope)));
                self.log
                    .access(part, Action::Remote { scope, access, target, bytes: size(bytes)? });
            }
            (Kind::Flush, &[window, target, local]) => {
                self.flush(&self.window(window)?[usize::from(local != 0)..], target.try_into().ok())
            }
            (Kind::Fence, &[window]) => {
                let halves = self.window(window)?;
                self.flush(&halves, None);
                self.log.call(barrier(halves[0]));
            }
            (Kind::Epoch, &[window, is_origin, ref members @ ..]) => {
                self.epoch(self.window(window)?, is_origin != 0, members)?
            }
            _ => return Err(MISSHAPEN.into()),
        }
        Ok(())
    }

    /// Post, start, complete and wait. The two that open an epoch have its members.
    fn epoch(&mut self, halves: [Handle; 2], is_origin: bool, mut members: &[i64]) -> Parsed<()> {
        let (window, opens) = (halves[0], !members.is_empty());
        let group = if opens {
            let run = |rank: Rank| [rank.0.into(), rank.0.into(), 1];
            let runs = group(&mut members)?.into_iter().map(run).collect();
            let group = self.handle();
            self.log.call(Action::Group(group, GroupOp::Include(EVERYBODY, runs).into()));
            self.epochs.insert((window, is_origin), group);
            group
        } else {
            if is_origin {
                self.flush(&halves, None);
            }
            self.epochs.remove(&(window, is_origin)).ok_or("it closes an epoch that is not open")?
        };
        self.log.call(if is_origin == opens {
            Action::Await { window, group, opens }
        } else {
            Action::Signal { window, group, opens }
        });
        Ok(())
    }
}

/// What a call that can block, be posted or be persistent consists of.
fn operation(kind: Kind, view: View, numbers: &[i64], job: &mut Builder) -> Parsed<Vec<Action>> {
    match kind {
        Kind::Collective if view.remote.is_some() => {
            job.ignore("the data of collectives on inter-communicators, which become barriers", 1);
            Ok(vec![Action::Collective(view.scope, Call::barrier().into())])
        }
        Kind::Collective => Ok(vec![Action::Collective(view.scope, record::collective(numbers)?)]),
        Kind::Neighbours => {
            job.assume("a neighbourhood collective is a message to each neighbour", 1);
            messages(view, numbers, NEIGHBOUR_TAG)
        }
        _ => messages(view, numbers, 0),
    }
}

/// The receives, and then the sends.
fn messages(view: View, numbers: &[i64], first_tag: u32) -> Parsed<Vec<Action>> {
    let &[mode, sends, ref rest @ ..] = numbers else { return Err(MISSHAPEN.into()) };
    let mode = choose(&[SendMode::Standard, SendMode::Synchronous, SendMode::Buffered], mode)?;
    let split = rest.split_at_checked(natural::<usize>(sends)?.saturating_mul(3));
    let Some((sends, (receives, []))) = split.map(|(a, b)| (a.as_chunks().0, b.as_chunks())) else {
        return Err(MISSHAPEN.into());
    };
    let (scope, tag) = (view.scope, |tag| natural(tag).map(|tag: u32| tag | first_tag));
    let receives = receives.iter().map(|&[from, number]| match from {
        ..ANY => Ok(Action::Nothing),
        _ => Ok(Action::Recv { scope, from: view.peer(from), tag: tag(number).ok() }),
    });
    let sends = sends.iter().map(|&[to, number, bytes]| match view.peer(to) {
        None => Ok(Action::Nothing),
        Some(to) => Ok(Action::Send { scope, to, tag: tag(number)?, bytes: size(bytes)?, mode }),
    });
    receives.chain(sends).collect()
}
